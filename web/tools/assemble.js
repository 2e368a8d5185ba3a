// Completes what trunk has built: bundles the TypeScript and the style sheet, adds the runtime for a model, shrinks the
// module, trims the fonts, copies the examples and the lessons, gathers the licences of what was bundled, and compresses
// every file once, so that the runner never has to.

import { createHash } from "node:crypto";
import { copyFile, mkdir, readFile, readdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { env } from "node:process";
import { buffer } from "node:stream/consumers";
import { promisify } from "node:util";
import { constants, createBrotliCompress, gzip } from "node:zlib";

import { build } from "esbuild";
import subsetFont from "subset-font";
import { minify } from "terser";

import { addRuntime } from "./runtime.js";
import { cutAtSections, shrink } from "./shrink.js";

const site = env.TRUNK_STAGING_DIR ?? "dist";

/** @type {import("esbuild").Plugin} */
const modelApart = {
  name: "the model's module is fetched when it is wanted",
  setup: (build) => build.onResolve({ filter: /^\.\.\/model\// }, () => ({ path: "./model.js", external: true })),
};

const { metafile } = await build({
  entryPoints: { host: "host/index.ts", model: "model/index.ts", style: "style/index.css" },
  outdir: site,
  bundle: true,
  minify: true,
  format: "esm",
  target: ["chrome123", "firefox121", "safari17.5"],
  external: ["*.woff2"],
  define: { RUNTIME: JSON.stringify(await addRuntime(site)) },
  plugins: [modelApart],
  metafile: true,
});

// What wasm-bindgen wrote.
const glue = join(site, "page.js");
if (env.TRUNK_PROFILE === "release") await shrink(join(site, "page_bg.wasm"), glue);
await build({ entryPoints: [glue], outfile: glue, allowOverwrite: true, minify: true, format: "esm" });

// Terser chooses names that compress better than esbuild's, which saves about 2 KB.
for (const script of [join(site, "host.js"), glue]) {
  const { code } = await minify(await readFile(script, "utf8"), { module: true });
  await writeFile(script, /** @type {string} */ (code));
}

// A browser may keep a file of a plain server for hours without asking again. With the build's hash in every reference,
// a new page never runs with an old part.
const parts = ["style.css", "start.js", "start-worker.js", "host.js", "model.js", "page.js", "page_bg.wasm"];
const hash = createHash("sha256");
for (const name of parts) hash.update(await readFile(join(site, name)));
const version = hash.digest("hex").slice(0, 8);
for (const name of ["index.html", "start.js", "start-worker.js", "host.js"]) {
  const text = await readFile(join(site, name), "utf8");
  await writeFile(
    join(site, name),
    parts.reduce((text, part) => text.replaceAll(`${part}"`, `${part}?${version}"`), text),
  );
}

// A fifth of their full size. Any other character comes from the system's fonts.
const characters = String.fromCharCode(...Array.from({ length: 95 }, (_, at) => 32 + at), 0xa0) + "·…“”’‹›";
const fonts = { inter: { min: 400, max: 700 }, "jetbrains-mono": 400 };
const inputs = Object.keys(metafile.inputs);
for (const [name, wght] of Object.entries(fonts)) {
  const path = `node_modules/@fontsource-variable/${name}/files/${name}-latin-wght-normal.woff2`;
  /** @type {Parameters<typeof subsetFont>[2]} */
  const options = { targetFormat: "woff2", variationAxes: { wght }, noLayoutClosure: true };
  await writeFile(join(site, `${name}.woff2`), await subsetFont(await readFile(path), characters, options));
  inputs.push(path);
}

const packages = inputs.flatMap((path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? []);
let licences = "";
for (const folder of new Set(packages)) {
  licences += `${folder.split("node_modules/").at(-1)}\n\n${await readFile(join(folder, "LICENSE"), "utf8")}\n\n`;
}
await writeFile(join(site, "licences.txt"), licences);

for (const folder of ["gallery", "lessons"]) {
  await mkdir(join(site, folder), { recursive: true });
  for (const name of await readdir(folder)) {
    if (/\.(trace|lesson)\.json$/.test(name)) await copyFile(join(folder, name), join(site, folder, name));
  }
}

// The `Catalogue` of crates/protocol/src/site/catalogue.rs.
/** @type {{ id: string, title: string, summary: string, tests: unknown }[]} */
const examples = JSON.parse(await readFile("gallery/index.json", "utf8"));
/** @type {{ lessons: string[] }} */
const { lessons } = JSON.parse(await readFile("lessons/index.json", "utf8"));
/** @param {string} id */
async function listLesson(id) {
  const { title, summary } = JSON.parse(await readFile(`lessons/${id}.lesson.json`, "utf8"));
  return { id, title, summary };
}
const catalogue = {
  exported: false,
  examples: examples.map(({ id, title, summary, tests }) => ({ id, title, summary, tests })),
  lessons: await Promise.all(lessons.map(listLesson)),
  vocabularies: [],
};
await writeFile(join(site, "site.json"), JSON.stringify(catalogue));

/** @param {string} path */
async function compress(path) {
  const bytes = await readFile(path);
  await writeFile(`${path}.gz`, await promisify(gzip)(bytes, { level: 9 }));
  // A flush after each section of the module gives it entropy codes of its own, which saves about 17 KB.
  const brotli = createBrotliCompress({ flush: constants.BROTLI_OPERATION_FLUSH });
  for (const part of path.endsWith(".wasm") ? cutAtSections(bytes) : [bytes]) brotli.write(part);
  await writeFile(`${path}.br`, await buffer(brotli.end()));
}

// The runner has a model of its own, so it never sends the runtime.
const names = (await readdir(site, { recursive: true })).filter((name) => !name.startsWith("runtime-"));
await Promise.all(names.filter((name) => /\.(css|js|json|wasm)$/.test(name)).map((name) => compress(join(site, name))));
