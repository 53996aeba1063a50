const assert = require('node:assert');
const supertest = require('supertest');
const app = require('./src/app');

async function testRequests() {
  const server = app.listen(0, '127.0.0.1');
  await require('node:events').once(server, 'listening');
  const client = supertest(server);
  for (const [{ method, target, headers, body }, status] of require('./requests.json')) {
    const request = client[method.toLowerCase()](target).set(Object.fromEntries(headers));
    const reply = await (body ? request.type('json').send(body) : request);
    assert.equal(reply.status, status, `${method} ${target}`);
  }
  server.close();
}

if (process.env.NODE_TEST_CONTEXT) require('node:test')('requests', testRequests);
else testRequests();
