// Records the gallery and the lessons' runs from the default model: `npm run record`, or `npm run record -- poem nan`
// for some of them. RAILMASK_BIN names the binary. Each folder's index.json lists the arguments for `railmask generate`.

import { execFileSync, spawnSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { argv, env, stdout } from "node:process";

/** @typedef {{ id: string, generate: string[], damaged?: boolean }} Recording */

const railmask = resolve(env.RAILMASK_BIN ?? "../target/debug/railmask");
/** @param {string} folder */
const index = (folder) => JSON.parse(readFileSync(join(folder, "index.json"), "utf8"));
/** @type {Record<string, Recording[]>} */
const folders = { gallery: index("gallery"), lessons: index("lessons").recordings };
const chosen = argv.slice(2);

const ids = Object.values(folders).flatMap((recordings) => recordings.map(({ id }) => id));
const unknown = chosen.find((id) => !ids.includes(id));
if (unknown) throw new Error(`no index.json has a recording "${unknown}"`);

/**
 * Copies the model, with NaN for its last number, which belongs to the final norm. The name goes into the trace.
 * @param {string} folder
 */
function damagedModel(folder) {
  const model = readFileSync(execFileSync(railmask, ["pull"], { encoding: "utf8" }).trim());
  model.writeFloatLE(NaN, model.length - 4);
  const path = join(folder, "SmolLM2-135M-with-one-NaN.gguf");
  writeFileSync(path, model);
  return path;
}

const scratch = mkdtempSync(join(tmpdir(), "railmask-"));
try {
  for (const [cwd, recordings] of Object.entries(folders)) {
    for (const { id, generate, damaged } of recordings) {
      if (chosen.length > 0 && !chosen.includes(id)) continue;
      stdout.write(`${id}: `);
      const model = damaged ? ["-m", damagedModel(scratch), "--device", "cpu"] : [];
      const flags = ["generate", "--trace", `${id}.trace.json`, ...model, ...generate];
      const { status } = spawnSync(railmask, flags, { cwd, stdio: "inherit" });
      if (status !== (damaged ? 3 : 0)) throw new Error(`recording ${id} ended with ${status}`);
    }
  }
} finally {
  rmSync(scratch, { recursive: true });
}
