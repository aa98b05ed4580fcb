// What a Node that was running already is made to load: the hook, until the harness leaves.
'use strict';
const { existsSync, symlinkSync } = require('fs');
const { clearInterval, setInterval } = require('timers');

module.exports = (token, longestSeconds) => {
  const mailbox = require('./mailbox.cjs');
  mailbox.isVisit = true;
  const hook = require('./hook.cjs');
  const until = process.uptime() + longestSeconds;
  const timer = setInterval(() => {
    if (existsSync(`${__dirname}/stay`) && process.uptime() < until) return;
    try {
      [timer, mailbox.timer].forEach(clearInterval);
      for (const file of Object.keys(require.cache)) if (file.startsWith(`${__dirname}/`)) delete require.cache[file];
      hook.leave();
      symlinkSync('.', `${__dirname}/answers/${token}.left`);
    } catch (error) {
      // The harness has gone, with its folder.
    }
  }, 150).unref();
  symlinkSync('.', `${__dirname}/answers/${token}.arrived`);
};
