// Samples this thread's allocations and writes heap snapshots, whenever the harness asks.
'use strict';
const { appendFileSync, renameSync, writeFileSync } = require('fs');
const v8 = require('v8');
const mailbox = require('./mailbox.cjs');
const SAMPLE_BYTES = 4096;

// The profiler blames the caller for what inlined code allocates.
if (!mailbox.isVisit) {
  v8.setFlagsFromString('--no-turbo-inlining');
  if (parseInt(process.versions.v8, 10) >= 12) v8.setFlagsFromString('--no-maglev-inlining');
}

let session;
function call(method, parameters) {
  if (!session) {
    session = new (require('inspector').Session)();
    session.connect();
    call('HeapProfiler.startSampling', { samplingInterval: SAMPLE_BYTES });
  }
  let outcome;
  session.post(method, parameters, (error, result) => (outcome = result)); // at once, within one thread
  return outcome;
}

exports.leave = () => {
  if (!session) return;
  call('HeapProfiler.disable');
  session.disconnect();
};

function flatten(node, callers, stacks) {
  const { functionName, url, lineNumber } = node.callFrame;
  const frames = [[functionName, url, lineNumber + 1]].concat(callers);
  if (url.startsWith(__dirname)) return stacks;
  if (node.selfSize) stacks.push([frames, node.selfSize]);
  for (const child of node.children) flatten(child, frames, stacks);
  return stacks;
}

function snapshot(path) {
  writeFileSync(`${path}.new`, '', { mode: 0o600 });
  v8.writeHeapSnapshot(`${path}.new`);
  renameSync(`${path}.new`, path);
  // Idle connections must not time out because of our pause, with their next request already on its way.
  for (const handle of process._getActiveHandles()) if (handle._unrefTimer) handle._unrefTimer();
}

// A program that ends by itself may do so before the last snapshot is asked for.
let owed = null;
if (!mailbox.isVisit) process.on('exit', () => {
  try {
    if (owed) look(owed);
  } catch (error) {
    // Its exit code stays its own.
  }
});

// V8 refuses a getter that has a side effect. `length` is that of lru-cache 6.
const BOUND = `function () {
  const name = this[Symbol.toStringTag] || this.constructor.name;
  if (!/cache|lru/i.test(name)) return null;
  const bounds = [[this.size || this.length, this.max], [this.calculatedSize || this.size, this.maxSize]];
  const fullest = bounds.filter(([held, most]) => held > 0 && most < Infinity && most >= held);
  return fullest.length ? [name, this.itemCount || this.size, ...fullest.sort((a, b) => b[0] / b[1] - a[0] / a[1])[0]] : null;
}`;

function boundOf(id) {
  const found = call('HeapProfiler.getObjectByHeapObjectId', { objectId: String(id) });
  if (!found) return null;
  const { objectId } = found.result;
  const read = call('Runtime.callFunctionOn', { objectId, functionDeclaration: BOUND, returnByValue: true, throwOnSideEffect: true });
  call('Runtime.releaseObject', { objectId });
  return (read && !read.exceptionDetails && read.result.value) || null;
}

mailbox.serve((question) => {
  if (question.bounds) return { bounds: question.bounds.map(boundOf) };
  owed = question.is_last ? null : Object.assign({}, question, { snapshot: true, number: question.number + 1 });
  return look(question);
});

function look(question) {
  if (v8.getHeapStatistics().used_heap_size > question.largest_collected) {
    return { declined: 'collecting its heap would pause it for longer than --max-pause' };
  }
  const began = process.uptime();
  mailbox.collect();
  const isSlow = process.uptime() - began > question.longest_collection_s;
  const { used_heap_size: used, external_memory: external = 0 } = v8.getHeapStatistics();
  const stacks = flatten(call('HeapProfiler.getSamplingProfile').profile.head, [], []);
  const point = { time: Date.now() / 1000, live: used + external, stacks };
  appendFileSync(`${mailbox.stem()}.points`, `${JSON.stringify(point)}\n`);
  if (question.snapshot && (isSlow || used > question.largest)) writeFileSync(`${mailbox.stem()}.declined`, String(used));
  else if (question.snapshot) snapshot(`${mailbox.stem()}.${question.number}.heapsnapshot`);
  return { pause_s: process.uptime() - began };
}
