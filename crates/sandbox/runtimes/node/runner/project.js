// Makes a project held in memory look like one on disk, to `require` and to `fs.readFileSync`.
'use strict';

const fs = require('fs');
const path = require('path');
const { compileFunction } = require('vm');
const { onImport, requireBuiltin } = require('./determinism');

const ROOT = '/project';
const PARAMETERS = ['exports', 'require', 'module', '__filename', '__dirname'];

const inProject = (from, name) => path.resolve(from, name).slice(ROOT.length + 1);

// Returns the exports of the project's entry file.
exports.load = (sources, imports) => {
  const files = new Map(Object.entries(sources));
  const modules = new Map();

  function load(file) {
    if (modules.has(file)) return modules.get(file).exports;
    const module = { exports: {} };
    const text = files.get(file).replace(/^\uFEFF/, '');
    modules.set(file, module);
    if (file.endsWith('.json')) return (module.exports = JSON.parse(text));
    const filename = `${ROOT}/${file}`;
    const folder = path.dirname(filename);
    const define = compileFunction(text, PARAMETERS, { filename });
    define.call(module.exports, module.exports, (name) => requireFrom(folder, name), module, filename, folder);
    return module.exports;
  }

  function requireFrom(folder, name) {
    if (name === 'express') return require('express');
    const builtin = name.replace(/^node:/, '');
    const [family] = builtin.split('/');
    if (imports.includes(family)) {
      onImport[family]?.(require(family));
      return requireBuiltin(builtin);
    }
    const stem = inProject(folder, name);
    const file = [stem, `${stem}.js`, `${stem}.json`, `${stem}/index.js`].find((option) => files.has(option));
    if (file && /^[./]/.test(name)) return load(file);
    const message = `Cannot find module '${name}' in the project or among the allowed imports`;
    throw Object.assign(new Error(message), { code: 'MODULE_NOT_FOUND' });
  }

  const { readFileSync } = fs;
  fs.readFileSync = (name, options) => {
    const text = typeof name === 'string' ? files.get(inProject(ROOT, name)) : undefined;
    if (text === undefined) return readFileSync(name, options);
    return typeof options === 'string' || options?.encoding ? text : Buffer.from(text);
  };
  return requireFrom(ROOT, './src/app.js');
};

// Stack traces hold the project's own frames only, so that they read the same on every host.
exports.trimStackTraces = () => {
  Error.prepareStackTrace = (error, frames) => {
    const own = frames.filter((frame) => frame.getFileName()?.startsWith(ROOT));
    return [Error.prototype.toString.call(error), ...own.map((frame) => `    at ${frame}`)].join('\n');
  };
};

exports.describe = (error) => String(error?.stack ?? error).replaceAll(`${ROOT}/`, '');
