// Builds the bundle that the server embeds. With --check, it fails if the committed one is stale.

import { existsSync, mkdirSync, readFileSync, readdirSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { build } from "esbuild";

const BUNDLE = "../crates/server/bundle";

function licenceNotices(inputs) {
  const folders = inputs.flatMap((path) => path.match(/^.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []);
  const notice = (folder) => {
    const { name, version } = JSON.parse(readFileSync(join(folder, "package.json")));
    const licence = readdirSync(folder).find((file) => /^licen[cs]e/i.test(file));
    return `${name} ${version}\n\n${readFileSync(join(folder, licence), "utf8").trim()}\n`;
  };
  const notices = [...new Set(folders)].sort().map(notice);
  return ["The web page includes these packages.\n", ...notices].join(`\n${"-".repeat(78)}\n`);
}

const { outputFiles, metafile } = await build({
  entryPoints: ["src/main.tsx", "src/styles/main.css"],
  entryNames: "app",
  outdir: BUNDLE,
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2023",
  legalComments: "none",
  metafile: true,
  write: false,
});

const files = [
  ...outputFiles.map(({ path, contents }) => [`${basename(path)}.gz`, Buffer.from(contents)]),
  ...["index.html", "icon.svg"].map((name) => [name, readFileSync(join("src", name))]),
  ["licences.txt", Buffer.from(licenceNotices(Object.keys(metafile.inputs)))],
];

for (const [name, contents] of files) {
  const path = join(BUNDLE, name);
  const isPacked = name.endsWith(".gz");
  // Compared unpacked, since versions of zlib pack differently.
  const stored = existsSync(path) && (isPacked ? gunzipSync(readFileSync(path)) : readFileSync(path));
  if (stored && contents.equals(stored)) continue;
  if (process.argv.includes("--check")) {
    console.error(`${path} is stale: run \`npm run build\` in web/`);
    process.exitCode = 1;
  } else {
    mkdirSync(BUNDLE, { recursive: true });
    writeFileSync(path, isPacked ? gzipSync(contents, { level: 9 }) : contents);
  }
}
