// Starts the bundle that build.js made, from V8's cache of its compiled code.
'use strict';

const { readFileSync } = require('fs');
const { Script } = require('vm');

const cachedData = readFileSync(`${__dirname}/bundle.cache`);
const script = new Script(readFileSync(`${__dirname}/bundle.js`, 'latin1'), { filename: 'express', cachedData });
script.runInThisContext()(require).serve(JSON.parse(process.argv[2]));
