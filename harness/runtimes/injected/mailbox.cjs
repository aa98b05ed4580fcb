// The hooked side of mailbox.py. Every Node that the workload starts loads it, so it has no recent syntax,
// throws nothing, prints nothing and keeps no program alive.
'use strict';
// Taken now, before a test's mocks or an instrumentation can replace them.
const { readlinkSync, renameSync, symlinkSync } = require('fs');
const { setInterval } = require('timers');
const POLL_MS = 150;

function reply(question, handle) {
  const post = (answer) => {
    const path = exports.stem();
    symlinkSync(JSON.stringify(Object.assign(answer, { number: question.number })), `${path}.new`);
    renameSync(`${path}.new`, path);
  };
  if (question.takes_long) post({ busy: true });
  try {
    post(handle(question));
  } catch (error) {
    post({ declined: `the hook failed with ${error.code || error.name}` });
  }
}

// `handle` gets each new question to this process, and returns the answer.
exports.serve = (handle) => {
  let latest = null;
  exports.timer = setInterval(() => {
    try {
      const text = readlinkSync(`${__dirname}/question`);
      if (text === latest) return;
      latest = text;
      const question = JSON.parse(text);
      if (question.pids.includes(process.pid)) reply(question, handle);
    } catch (error) {
      // The harness notes that there is no answer.
    }
  }, POLL_MS).unref();
};

exports.stem = () => `${__dirname}/answers/${process.pid}-${readlinkSync('/proc/thread-self').split('/').pop()}`;

// A full collection, without leaving `gc` exposed to the program.
let collector;
exports.collect = () => {
  // The flag is the whole process's, and another thread may clear it between two of these lines.
  for (let tries = 0; !collector && tries < 20; tries++) {
    const find = () => require('vm').runInNewContext('typeof gc === "function" && gc');
    collector = find();
    if (!collector) {
      require('v8').setFlagsFromString('--expose-gc');
      collector = find();
      require('v8').setFlagsFromString('--no-expose-gc');
    }
  }
  collector();
};
