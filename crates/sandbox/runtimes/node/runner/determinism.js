// Gives every app the same clock and randomness, and makes its attempts to get out visible at once.
'use strict';

const crypto = require('crypto');
const net = require('net');

const START = Date.UTC(2026, 0, 1);
const RESOURCE_USAGE_FIELDS = `userCPUTime systemCPUTime maxRSS sharedMemorySize unsharedDataSize unsharedStackSize
  minorPageFault majorPageFault swappedOut fsRead fsWrite ipcSent ipcReceived signalsCount voluntaryContextSwitches
  involuntaryContextSwitches`.split(/\s+/);
let seconds = 0;
let state = 1;

function random() {
  state = (state * 48271) % 2147483647;
  return state / 2147483647;
}

function fill(view) {
  const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength);
  bytes.forEach((_, index) => (bytes[index] = random() * 256));
  return view;
}

const orCallback = (value, callback) => (callback ? process.nextTick(callback, null, value) : value);

const now = () => START + seconds * 1000;

function fixClock() {
  Date.now = now;
  globalThis.Date = new Proxy(Date, {
    apply: (Real) => new Real(now()).toString(),
    construct: (Real, parts, target) => Reflect.construct(Real, parts.length ? parts : [now()], target),
  });
  Date.prototype.constructor = Date;
  process.uptime = () => seconds;
  process.hrtime = ([since] = [0]) => [seconds - since, 0];
  process.hrtime.bigint = () => BigInt(seconds) * 1_000_000_000n;
  define('performance', { now: () => seconds * 1000, timeOrigin: START });
}

// These read the clock in native code, or through a reference to the original `Date.now`.
function fixDerivedClocks() {
  if (globalThis.Temporal) {
    const { Instant, Now } = Temporal;
    const instant = () => Instant.fromEpochMilliseconds(now());
    const zonedDateTimeISO = (timeZone = 'UTC') => instant().toZonedDateTimeISO(timeZone);
    Object.assign(Now, {
      instant,
      zonedDateTimeISO,
      plainDateTimeISO: (timeZone) => zonedDateTimeISO(timeZone).toPlainDateTime(),
      plainDateISO: (timeZone) => zonedDateTimeISO(timeZone).toPlainDate(),
      plainTimeISO: (timeZone) => zonedDateTimeISO(timeZone).toPlainTime(),
    });
  }
  const { prototype } = Intl.DateTimeFormat;
  const { formatToParts } = prototype;
  const getFormat = Object.getOwnPropertyDescriptor(prototype, 'format').get;
  Object.defineProperty(prototype, 'format', {
    get() {
      const format = getFormat.call(this);
      return (date = now()) => format(date);
    },
  });
  prototype.formatToParts = function (date = now()) {
    return formatToParts.call(this, date);
  };
  const eventTimes = new WeakMap();
  Object.defineProperty(Event.prototype, 'timeStamp', {
    get() {
      return eventTimes.getOrInsert(this, seconds * 1000);
    },
  });
  // Node loads this class on first access, which is slow.
  const construct = (Real, [bits, name, options], target) =>
    Reflect.construct(Real, [bits, name, { ...options, lastModified: options?.lastModified ?? now() }], target);
  Object.defineProperty(globalThis, 'File', {
    set: (value) => define('File', value),
    get() {
      define('File', new Proxy(require('buffer').File, { construct }));
      return File;
    },
  });
  const timerStarts = new Map();
  console.time = (label = 'default') => void timerStarts.getOrInsert(label, now());
  console.timeLog = (label = 'default', ...data) => {
    if (timerStarts.has(label)) console.log('%s: %dms', label, now() - timerStarts.get(label), ...data);
  };
  console.timeEnd = (label = 'default') => {
    console.timeLog(label);
    timerStarts.delete(label);
  };
}

function fixProcessStatistics() {
  const getCpuUsage = (previous) => ({ user: seconds * 1e6 - (previous?.user ?? 0), system: 0 });
  const memoryUsage = () => ({ rss: 2 ** 26, heapTotal: 2 ** 25, heapUsed: 2 ** 24, external: 0, arrayBuffers: 0 });
  Object.assign(process, {
    cpuUsage: getCpuUsage,
    threadCpuUsage: getCpuUsage,
    resourceUsage: () => Object.fromEntries(RESOURCE_USAGE_FIELDS.map((name) => [name, 0])),
    memoryUsage: Object.assign(memoryUsage, { rss: () => memoryUsage().rss }),
  });
  Object.defineProperties(process, { pid: { value: 1 }, ppid: { value: 0 } });
}

function fillRange(buffer, offset = 0, size = undefined) {
  const view = ArrayBuffer.isView(buffer) ? buffer : new Uint8Array(buffer);
  const elementSize = view.BYTES_PER_ELEMENT ?? 1;
  const bytes = new Uint8Array(view.buffer, view.byteOffset, view.byteLength).subarray(offset * elementSize);
  fill(size === undefined ? bytes : bytes.subarray(0, size * elementSize));
  return buffer;
}

function fixRandomness() {
  Math.random = random;
  const randomUUID = () =>
    'xxxxxxxx-xxxx-4xxx-8xxx-xxxxxxxxxxxx'.replace(/x/g, () => Math.floor(random() * 16).toString(16));
  const { generateKeySync } = crypto;
  // The original function validates the arguments, and determines the size.
  const createRandomKey = (type, options) => crypto.createSecretKey(fill(generateKeySync(type, options).export()));
  Object.assign(crypto, {
    randomUUID,
    randomUUIDv7() {
      const timestamp = now().toString(16).padStart(12, '0');
      return `${timestamp.slice(0, 8)}-${timestamp.slice(8)}-7${randomUUID().slice(15)}`;
    },
    randomFillSync: fillRange,
    randomFill: (...parts) => void orCallback(fillRange(...parts.slice(0, -1)), parts.at(-1)),
    generateKeySync: (type, options) => createRandomKey(type, options),
    generateKey: (type, options, callback) => void orCallback(createRandomKey(type, options), callback),
    randomBytes: (size, callback) => orCallback(fill(Buffer.alloc(size)), callback),
    randomInt(...parts) {
      const [max, min = 0] = parts.filter((part) => typeof part === 'number').reverse();
      return orCallback(min + Math.floor(random() * (max - min)), parts.find((part) => typeof part === 'function'));
    },
  });
  for (const name of ['prng', 'pseudoRandomBytes', 'rng']) {
    Object.defineProperty(crypto, name, { value: crypto.randomBytes });
  }
  define('crypto', {
    randomUUID,
    getRandomValues: fill,
    get subtle() {
      return crypto.subtle;
    },
  });
}

let cryptoModule;

// Returns a copy of the `crypto` module, because the original's `getRandomValues` and `webcrypto` are not configurable.
function getCryptoModule() {
  return (cryptoModule ??= Object.defineProperties(
    {},
    {
      ...Object.getOwnPropertyDescriptors(crypto),
      getRandomValues: { value: fill, enumerable: true },
      webcrypto: { value: globalThis.crypto, enumerable: true },
    },
  ));
}

exports.requireBuiltin = (name) => (name === 'crypto' ? getCryptoModule() : require(name));

// Node would open the socket some time later, perhaps after the last reply. This asks the kernel now.
function openSocket() {
  net._createServerHandle('127.0.0.1', 0, 4);
}

function define(name, value) {
  Object.defineProperty(globalThis, name, { value, configurable: true, writable: true });
}

// Built-in modules that are changed when an app first asks for one, since loading them costs time.
exports.onImport = {
  dgram: (dgram) => (dgram.createSocket = openSocket),
  dns(dns) {
    for (const api of [dns, dns.promises]) {
      for (const name of Object.keys(api)) if (/^(lookup|resolve|reverse)/.test(name)) api[name] = openSocket;
    }
  },
};

exports.tick = () => (seconds += 1);

exports.install = () => {
  fixClock();
  fixDerivedClocks();
  fixProcessStatistics();
  fixRandomness();
  const { getBuiltinModule } = process;
  process.getBuiltinModule = (name) => (/^(node:)?crypto$/.test(name) ? getCryptoModule() : getBuiltinModule(name));
  define('fetch', openSocket);
  net.Socket.prototype.connect = openSocket;
  // An app that also starts its own server means no harm.
  net.Server.prototype.listen = function () {
    return this;
  };
};
