// Puts together what runs a model in the page: the runner, its worker, and llama.cpp.

import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { cp, readFile, readdir, rename } from "node:fs/promises";
import { join } from "node:path";
import { env } from "node:process";

import { build } from "esbuild";

/**
 * Writes the runtime's folder, whose name has a hash of its files. Returns the `RUNTIME` of `../model/runtime.ts`.
 * @param {string} site
 */
export async function addRuntime(site) {
  // scripts/llama-wasm.sh builds llama.cpp, and sets this.
  if (!env.RAILMASK_LLAMA_WASM) return null;
  const draft = join(site, "runtime");
  await cp(env.RAILMASK_LLAMA_WASM, draft, { recursive: true });

  const flags = "build --locked --profile web -p railmask-web-runner --features browser".split(" ");
  const built = execFileSync("cargo", [...flags, "--message-format", "json-render-diagnostics"], {
    encoding: "utf8",
    stdio: ["ignore", "pipe", "inherit"],
  });
  const { executable } = built
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line))
    .find((message) => message.executable);
  execFileSync("wasm-bindgen", ["--target", "web", "--no-typescript", "--out-dir", draft, executable]);
  await build({ entryPoints: ["model/worker.ts"], outdir: draft, bundle: true, minify: true, format: "esm" });

  /** @type {Record<string, number>} */
  const bytes = {};
  const hash = createHash("sha256");
  for (const name of (await readdir(draft)).filter((name) => /\.(js|wasm)$/.test(name)).sort()) {
    const contents = await readFile(join(draft, name));
    bytes[name] = contents.length;
    hash.update(contents);
  }
  const folder = `runtime-${hash.digest("hex").slice(0, 8)}`;
  await rename(draft, join(site, folder));
  return { folder, bytes };
}
