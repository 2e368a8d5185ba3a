// What serves the page: the real runner, or a plain file server.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { createServer } from "node:http";
import { extname, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../../..", import.meta.url));
export const site = join(root, "web/dist");
export const railmask = resolve(process.env.RAILMASK_BIN ?? join(root, "target/debug/railmask"));

export const fixture = (name) => join(root, "tests/browser/fixtures", name);

/** What the page lists before anything is added. */
export const catalogue = () => JSON.parse(readFileSync(join(site, "site.json"), "utf8"));

/** A cargo example, which `cargo test --workspace` builds. */
export const example = (name) => join(root, "target/debug/examples", name);

/** A public data file, or nothing if the data is not there. In CI it must be. */
export function dataFile(name) {
  const path = resolve(root, process.env.RAILMASK_DATA ?? "../shared", name);
  if (existsSync(path)) return path;
  if (process.env.CI === "true") throw new Error(`${path} is missing: set RAILMASK_DATA`);
}

export class Runner {
  static async start(...flags) {
    const runner = new Runner();
    runner.flags = flags;
    await runner.start();
    return runner;
  }

  /** Starts it, on the port that it had if it has run before. */
  async start() {
    const port = this.url ? new URL(this.url).port : "0";
    // One thread leaves the other cores to the browser.
    this.process = spawn(railmask, ["serve", "--port", port, "-t", "1", ...this.flags]);
    this.ended = once(this.process, "close");
    let log = "";
    // It names the playground's address once the model is loaded.
    this.url = await new Promise((ready, failed) => {
      for (const stream of [this.process.stdout, this.process.stderr]) {
        stream.on("data", (text) => {
          const url = /Playground: (http:\S+)\s/.exec((log += text))?.[1];
          if (url) ready(url);
        });
      }
      this.ended.then(() => failed(new Error(`the runner ended:\n${log}`)), failed);
    });
  }

  /** Ends it as a crash would. */
  async kill() {
    this.process.kill("SIGKILL");
    await this.ended;
  }

  async chat(body, key) {
    const headers = { "content-type": "application/json", ...(key && { authorization: `Bearer ${key}` }) };
    return fetch(`${this.url}v1/chat/completions`, { method: "POST", headers, body: JSON.stringify(body) });
  }
}

const MEDIA_TYPES = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".css": "text/css",
  ".wasm": "application/wasm",
  ".svg": "image/svg+xml",
};

/** Serves a folder under a sub-path, as a course's web server would. */
export async function serveFiles(folder, moreHeaders = {}) {
  const prefix = "/course/playground/";
  const asked = [];
  let held;
  const server = createServer(async ({ method, url }, response) => {
    const name = url.slice(prefix.length).split("?")[0] || "index.html";
    asked.push(`${method} ${url.slice(prefix.length)}`);
    const bytes = url.startsWith(prefix) && (await readFile(join(folder, name)).catch(() => {}));
    // As on many static hosts, a browser may keep each file for an hour without asking again.
    const headers = { "content-type": MEDIA_TYPES[extname(name)] ?? "text/plain", "cache-control": "max-age=3600" };
    response.writeHead(bytes ? 200 : 404, { ...headers, ...moreHeaders });
    const early = bytes && held?.pattern.test(name) ? bytes.length >> 1 : 0;
    if (early) {
      response.write(bytes.subarray(0, early));
      await held.released;
    }
    response.end(bytes ? bytes.subarray(early) : "not found");
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${server.address().port}${prefix}`,
    /** The method and the path of each request so far. */
    asked,
    /** Stops these files half way, as a slow network would, until the function that it returns is called. */
    holdHalfOf(pattern) {
      let release;
      held = { pattern, released: new Promise((resolve) => (release = resolve)) };
      return release;
    },
    close: () => server.close().closeAllConnections(),
  };
}
