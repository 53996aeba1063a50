// Bundles Express and the runner into one script, since a confined app can read no file, and caches its
// compiled code. Usage: node build.js FOLDER_WITH_NODE_MODULES
'use strict';

const fs = require('fs');
const { isBuiltin } = require('module');
const path = require('path');
const { Script } = require('vm');

const ids = new Map();
const definitions = [];

function resolve(name, from) {
  try {
    const isRunnersPackage = from.startsWith(__dirname) && !name.startsWith('.');
    const file = require.resolve(name, { paths: [isRunnersPackage ? process.argv[2] : path.dirname(from)] });
    // Newer Node versions prefer an ES wrapper that some packages put around their CommonJS entry.
    return file.replace(/require\.mjs$/, 'index.js');
  } catch {
    return null; // An optional dependency, or an example in a comment.
  }
}

const asCode = (value) => `JSON.parse(${JSON.stringify(JSON.stringify(value))})`;

function sourceOf(file) {
  const text = fs.readFileSync(file, 'utf8');
  if (file.endsWith('.json')) return `module.exports = ${asCode(JSON.parse(text))}`;
  if (!file.endsWith('/mime-types/index.js')) return text;
  // Working these tables out at every start is the largest cost of loading Express.
  const fill = (table) => `Object.assign(exports.${table}, ${asCode(require(file)[table])});`;
  return text.replace('populateMaps(exports.extensions, exports.types)', () => fill('extensions') + fill('types'));
}

function add(file) {
  if (ids.has(file)) return ids.get(file);
  const id = ids.size;
  ids.set(file, id);
  const source = sourceOf(file);
  const links = {};
  for (const [, name] of source.matchAll(/\brequire\(['"]([^'"]+)['"]\)/g)) {
    const target = isBuiltin(name) ? null : resolve(name, file);
    // Resolution climbs parent folders, where the user's own packages may lie.
    if (target && [__dirname, process.argv[2]].some((root) => target.startsWith(root + path.sep))) {
      links[name] = add(target);
    }
  }
  definitions[id] = `[${JSON.stringify(links)}, function (exports, require, module) {${source}\n}]`;
  return id;
}

function link(definitions, builtin) {
  const loaded = [];
  function load(id) {
    if (!loaded[id]) {
      const [links, define] = definitions[id];
      const module = (loaded[id] = { exports: {} });
      define.call(module.exports, module.exports, (name) => (name in links ? load(links[name]) : builtin(name)), module);
    }
    return loaded[id].exports;
  }
  return load(0);
}

add(path.join(__dirname, 'serving.js'));
// Plain ASCII loads faster, and takes half the memory.
const bundle = `((builtin) => (${link})([${definitions.join(',\n')}], builtin))`.replace(
  /[\u0080-\uffff]/g,
  (letter) => `\\u${letter.charCodeAt(0).toString(16).padStart(4, '0')}`,
);
const script = new Script(bundle, { filename: 'express' });
// The cache holds only the functions that have run.
script
  .runInThisContext()(require)
  .warmUp()
  .then(() => {
    fs.writeFileSync(path.join(__dirname, 'bundle.js'), bundle);
    fs.writeFileSync(path.join(__dirname, 'bundle.cache'), script.createCachedData());
  })
  .catch((error) => {
    fs.writeSync(2, `${error.stack}\n`);
    process.exit(1);
  });
