import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

import { defineConfig } from "@playwright/test";

import { FIREFOX_DOWNLOADS } from "./support/playground.js";

/** The browser that a variable names, or else the first of these on PATH. */
function find(variable, ...names) {
  const onPath = names.flatMap((name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name)));
  return process.env[variable] ?? onPath.find(existsSync);
}

const chromium = find("CHROMIUM", "chromium", "chromium-browser", "google-chrome");
if (!chromium) throw new Error("no Chromium on PATH: install it, or set CHROMIUM to its path");

export default defineConfig({
  projects: [
    { name: "tests", testMatch: "*.spec.js" },
    {
      name: "firefox",
      testMatch: "*.spec.js",
      grep: /@main/,
      // This channel drives a Firefox as it is released, over WebDriver BiDi.
      // Playwright stays at 1.64, since later versions send a command that Firefox ESR 153 lacks.
      use: {
        browserName: "firefox",
        channel: "moz-firefox",
        launchOptions: { executablePath: find("FIREFOX", "firefox-esr", "firefox"), downloadsPath: FIREFOX_DOWNLOADS },
      },
    },
    { name: "bench", testMatch: "bench.js" },
    { name: "screenshots", testMatch: "screenshots.js" },
  ],
  // llama.cpp's threads spin, so there is one model at a time.
  workers: 1,
  forbidOnly: Boolean(process.env.CI),
  reporter: "list",
  outputDir: "../../target/browser-tests",
  // These only bound a failure. No test depends on speed.
  timeout: 180_000,
  expect: { timeout: 60_000 },
  use: {
    actionTimeout: 60_000,
    // A test cannot see or stop what a service worker fetches. Those of working offline allow it.
    serviceWorkers: "block",
    viewport: { width: 1440, height: 900 },
    launchOptions: { executablePath: chromium, args: ["--disable-gpu", "--disable-quic"] },
  },
});
