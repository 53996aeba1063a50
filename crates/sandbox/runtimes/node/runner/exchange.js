// Hands an Express app real request and response objects, with no socket behind them.
'use strict';

const { EventEmitter } = require('events');
const { IncomingMessage, ServerResponse } = require('http');

const HOP_BY_HOP = new Set(['connection', 'keep-alive', 'transfer-encoding']);

class Connection extends EventEmitter {
  readable = true;
  writable = true;
  remoteAddress = '127.0.0.1';
  chunks = [];

  constructor(onEnd) {
    super();
    this.onEnd = onEnd;
  }

  // Express drops the connection when a handler fails after it has begun to reply.
  destroy() {
    this.onEnd({ status: 500, headers: [], body: '' });
  }

  pause() {}
  resume() {}
  setTimeout() {}
}

function write(chunk, encoding) {
  if (!this._header) this._implicitHeader();
  if (chunk && typeof chunk !== 'function' && this._hasBody) {
    const isText = typeof chunk === 'string';
    this.socket.chunks.push(isText ? Buffer.from(chunk, typeof encoding === 'string' ? encoding : 'utf8') : chunk);
  }
  return true;
}

function end(chunk, encoding) {
  if (this.finished) return this;
  write.call(this, chunk, encoding);
  this.finished = true;
  const headers = [];
  for (const line of this._header.split('\r\n').slice(1, -2)) {
    const colon = line.indexOf(':');
    const name = line.slice(0, colon).toLowerCase();
    if (!HOP_BY_HOP.has(name)) headers.push([name, line.slice(colon + 2)]);
  }
  process.nextTick(() => {
    this.emit('finish');
    this.emit('close');
  });
  const status = Number(this._header.slice(9, 12));
  this.socket.onEnd({ status, headers, body: Buffer.concat(this.socket.chunks).toString() });
  return this;
}

// Express gives each request and response its own prototype, which is slow unless they were made with it.
function withPrototype(Base, prototype) {
  function Made(argument) {
    Base.call(this, argument);
  }
  Made.prototype = prototype ?? Base.prototype;
  return Made;
}

// Returns a function from a request to a promise of its reply.
exports.connect = (app) => {
  if (typeof app !== 'function') throw new TypeError('src/app.js must set `module.exports = app`');
  const Request = withPrototype(IncomingMessage, app.request);
  const Response = withPrototype(ServerResponse, app.response);
  Object.assign(ServerResponse.prototype, { write, end });
  return ({ method, target, headers, body }) =>
    new Promise((resolve) => {
      const request = new Request(new Connection(resolve));
      request.method = method;
      request.url = target;
      request.httpVersion = '1.1';
      request.httpVersionMajor = request.httpVersionMinor = 1;
      request.rawHeaders = headers.flat();
      request.headers = Object.fromEntries(headers);
      request.complete = true;
      if (body) request.push(body);
      request.push(null);
      const response = new Response(request);
      response.socket = request.socket;
      response.sendDate = false;
      app(request, response);
    });
};
