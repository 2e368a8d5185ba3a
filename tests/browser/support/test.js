// Playwright's `test`, with the servers and the page. Every test also fails on a script error, on anything that the
// content security policy blocks, and on a request to another host.

import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

import { test as base, expect } from "@playwright/test";

import { Playground } from "./playground.js";
import { Runner, example, fixture, railmask, serveFiles, site } from "./servers.js";

export { expect };

export const test = base.extend({
  /** The real runner with the default model, shared by all tests. */
  runner: [
    async ({}, use) => {
      const runner = await Runner.start();
      await use(runner);
      await runner.kill();
    },
    { scope: "worker" },
  ],

  /** The page on a plain file server. */
  files: [
    async ({}, use) => {
      const server = await serveFiles(site);
      await use(server);
      server.close();
    },
    { scope: "worker" },
  ],

  /** What `export-site` writes with a vocabulary, a trace and a lesson added, on the same kind of server. */
  exported: [
    async ({}, use) => {
      const cwd = mkdtempSync(join(tmpdir(), "railmask-"));
      execFileSync(example("tiny-model"), ["tiny.gguf"], { cwd });
      const added = [
        "--vocab",
        "tiny.gguf",
        "--trace",
        fixture("v1.trace.json"),
        "--lesson",
        fixture("v1.lesson.json"),
      ];
      execFileSync(railmask, ["export-site", "site", ...added], { cwd, stdio: "pipe" });
      const server = await serveFiles(join(cwd, "site"));
      await use({ ...server, folder: join(cwd, "site") });
      server.close();
      rmSync(cwd, { recursive: true });
    },
    { scope: "worker" },
  ],

  /** The folder that `export-site --model` writes, with the default model. */
  siteWithModel: [
    async ({}, use) => {
      const folder = mkdtempSync(join(tmpdir(), "railmask-"));
      execFileSync(railmask, ["export-site", folder, "--model"], { stdio: "pipe" });
      await use(folder);
      rmSync(folder, { recursive: true });
    },
    { scope: "worker" },
  ],

  /** Serves a folder for one test. */
  ownServer: async ({}, use) => {
    const started = [];
    await use(async (...options) => started[started.push(await serveFiles(...options)) - 1]);
    started.forEach((server) => server.close());
  },

  /** The hosts that a test stands in for, besides its own servers. */
  mockedHosts: [[], { option: true }],

  /** Starts a runner for one test. */
  ownRunner: async ({}, use) => {
    const started = [];
    await use(async (...flags) => started[started.push(await Runner.start(...flags)) - 1]);
    await Promise.all(started.map((runner) => runner.kill()));
  },

  /** Writes a tiny GGUF model, and gives its path. */
  tinyModel: async ({}, use, info) => {
    await use((...options) => {
      const path = info.outputPath("tiny.gguf");
      execFileSync(example("tiny-model"), [path, ...options]);
      return path;
    });
  },

  playground: async ({ page, context, mockedHosts }, use) => {
    const faults = [];
    context.on("weberror", (error) => faults.push(error.error().stack));
    context.on("console", (message) => {
      // The page handles a request that fails, but the browser logs it all the same.
      const network = /^(Failed to load resource|WebSocket connection)/.test(message.text());
      if (message.type() === "error" && !network) faults.push(message.text());
    });
    context.on("request", (request) => {
      if (mockedHosts.includes(new URL(request.url()).host)) return;
      if (!/^(blob:)?http:\/\/127\.0\.0\.1:/.test(request.url())) faults.push(`a request to ${request.url()}`);
    });
    await use(new Playground(page));
    expect(faults).toEqual([]);
  },
});
