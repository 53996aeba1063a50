// The conversation with the host: one frame with the app, then batches of requests.
'use strict';

const { access, existsSync, readSync, writeSync } = require('fs');
const { Writable } = require('stream');
const determinism = require('./determinism');
const { connect } = require('./exchange');
const project = require('./project');

const { parse, stringify } = JSON;
const { setImmediate } = globalThis;
const nextTurn = () => new Promise((resolve) => setImmediate(resolve));

const WARM_UP_PROJECT = {
  'src/app.js': `
    const express = require('express');
    const router = express.Router({ mergeParams: true });
    router.param('id', (req, res, next) => next());
    router.route('/:id').get((req, res) => res.json([req.query.q, req.get('host'), req.path]));
    router.post('/:id', async (req, res) => res.status(201).type('text/csv').send(req.body.name));
    router.delete('/:id', (req, res) => res.sendStatus(204));
    module.exports = express().disable('x-powered-by').use(express.json()).use('/items', router);`,
};

let logs = '';

function captureLogs() {
  const value = new Writable({
    write(chunk, _, done) {
      logs += chunk;
      done();
    },
  });
  Object.defineProperties(process, { stdout: { value }, stderr: { value } });
}

function takeLogs() {
  const text = logs;
  logs = '';
  return text;
}

function send(message) {
  const frame = Buffer.from(`size${stringify(message)}`);
  frame.writeUInt32LE(frame.length - 4);
  for (let sent = 0; sent < frame.length; ) sent += writeSync(0, frame, sent);
}

function read(size) {
  const bytes = Buffer.allocUnsafe(size);
  for (let filled = 0; filled < size; ) filled += readSync(0, bytes, filled, size - filled) || process.exit();
  return bytes;
}

const receive = () => parse(read(read(4).readUInt32LE()).toString());

async function answer(handle, request) {
  const reply = await handle(request);
  // What a handler does straight after replying still belongs to this request.
  await nextTurn();
  determinism.tick();
  reply.logs = takeLogs();
  return reply;
}

function prepare() {
  captureLogs();
  determinism.install();
  project.trimStackTraces();
  require('express');
}

function confine(seal) {
  // No thread can be started later, so the one for background work is started now.
  access('/', () => {});
  try {
    process.dlopen({ exports: {} }, seal);
  } catch (error) {
    // The seal is no addon, so Node complains even when it has done its work.
    if (existsSync('/')) throw error;
  }
  for (const name of Object.keys(process.env)) delete process.env[name];
}

exports.warmUp = async () => {
  prepare();
  const handle = connect(project.load(WARM_UP_PROJECT, []));
  const headers = [['content-type', 'application/json'], ['content-length', '12']];
  for (const method of ['GET', 'POST', 'DELETE', 'PUT']) {
    await answer(handle, { method, target: '/items/1?q=a', headers, body: '{"name":"a"}' });
  }
};

exports.serve = async ({ imports, ready, seal }) => {
  prepare();
  confine(seal);
  writeSync(0, ready);
  let stage = 'load_error';
  const stop = (message) => {
    send(message);
    process.exit(1);
  };
  process.on('uncaughtException', (error) => stop({ [stage]: project.describe(error) }));
  // With nothing left to wait for, a request that is still open will never be answered.
  process.on('beforeExit', () => stop('hung'));
  const handle = connect(project.load(receive(), imports));
  await nextTurn();
  send({ loaded: takeLogs() });
  stage = 'uncaught';
  for (;;) {
    for (const request of receive()) send({ reply: await answer(handle, request) });
  }
};
