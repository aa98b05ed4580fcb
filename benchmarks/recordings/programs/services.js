// Usage: node services.js FAMILY SECONDS SEED LEAK, where LEAK is the total of bytes to lose.
const [family, seconds, seed, leak] = process.argv.slice(2).map((word, index) => (index ? Number(word) : word));
const lost = [];
const held = [];
const work = {
  buffers() {
    held.push(Buffer.alloc(100000 + Math.floor(Math.random() * 100000 * (1 + (seed % 3))), 1));
    if (held.length > 20) held.shift();
  },
  collected() {
    held.push(Array.from({ length: 500 }, (_, id) => ({ id, name: `user ${id}` })));
    if (held.length > 60 + (seed % 3) * 40) {
      held.length = 0;
      global.gc();
    }
  },
}[family];
setInterval(() => {
  work();
  if (leak) lost.push(Buffer.allocUnsafeSlow(Math.floor(leak / seconds / 20)).fill(1));
}, 50);
setTimeout(() => process.exit(0), seconds * 1000);
