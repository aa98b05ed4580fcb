// Notes which line opens each file and connection, and tells the harness of those that are left.
'use strict';
const fs = require('fs');
const net = require('net');
const mailbox = require('./mailbox.cjs');
const { appendFileSync, fstatSync } = fs;
const opened = new Map(); // by descriptor: which file it was, and the stack

function stack() {
  const { prepareStackTrace, stackTraceLimit } = Error;
  Object.assign(Error, { prepareStackTrace: (_, calls) => calls, stackTraceLimit: 40 });
  const calls = new Error().stack;
  Object.assign(Error, { prepareStackTrace, stackTraceLimit });
  return JSON.stringify(
    calls
      .filter((call) => call.getFileName() && call.getFileName() !== __filename)
      .map((call) => [call.getFunctionName() || '', call.getFileName(), call.getLineNumber()]),
  );
}

function identity(descriptor) {
  try {
    const { dev, ino } = fstatSync(descriptor);
    return `${dev} ${ino}`;
  } catch (error) {
    return null;
  }
}

// `watch` gets the call's arguments and a function to call with the descriptor. It may return one for the outcome.
function wrap(object, name, watch) {
  object[name] = new Proxy(object[name], {
    apply(original, self, given) {
      const frames = stack();
      const note = (descriptor) => identity(descriptor) && opened.set(descriptor, [identity(descriptor), frames]);
      const then = watch(given, note);
      const outcome = Reflect.apply(original, self, given);
      return then ? then(outcome) : outcome;
    },
  });
}

wrap(fs, 'open', (given, note) => {
  const done = given[given.length - 1];
  if (typeof done === 'function') given[given.length - 1] = (error, descriptor) => (note(descriptor), done(error, descriptor));
});
wrap(fs, 'openSync', (given, note) => (descriptor) => (note(descriptor), descriptor));
wrap(fs.promises, 'open', (given, note) => (promise) => promise.then((handle) => (note(handle.fd), handle)));
for (const name of ['createReadStream', 'createWriteStream']) wrap(fs, name, (given, note) => (stream) => stream.once('open', note));
wrap(net.Socket.prototype, 'connect', (given, note) => (socket) => socket.once('connect', () => note((socket._handle || {}).fd)));

mailbox.serve(() => {
  const counts = new Map();
  for (const [descriptor, [file, frames]] of opened) {
    if (identity(descriptor) === file) counts.set(frames, (counts.get(frames) || 0) + 1);
  }
  const fds = Array.from(counts, ([frames, count]) => [JSON.parse(frames), count]);
  appendFileSync(`${mailbox.stem()}.points`, `${JSON.stringify({ time: Date.now() / 1000, fds })}\n`);
  return {};
});
