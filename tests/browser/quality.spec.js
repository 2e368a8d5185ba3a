// What must hold on every view: access, safety and size.

import { readFileSync, readdirSync, statSync } from "node:fs";
import { join } from "node:path";

import AxeBuilder from "@axe-core/playwright";

import { site } from "./support/servers.js";
import { expect, test } from "./support/test.js";
import { tour } from "./support/views.js";

test("no view has a serious accessibility fault in either theme, or is wider than a phone", async ({
  playground,
  runner,
  page,
}) => {
  await tour(playground, runner, async (view, part = "body") => {
    for (const colorScheme of ["light", "dark"]) {
      await page.emulateMedia({ colorScheme });
      const axe = new AxeBuilder({ page }).setLegacyMode().include(part);
      // The themes differ in their colours alone.
      const { violations } = await (colorScheme === "dark" ? axe.withRules("color-contrast") : axe).analyze();
      const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
      expect
        .soft(
          serious.flatMap(({ id, nodes }) => nodes.map(({ html }) => `${id}: ${html}`)),
          `${view}, ${colorScheme}`,
        )
        .toEqual([]);
    }
    const size = page.viewportSize();
    await page.setViewportSize({ width: 320, height: 640 });
    expect.soft(await page.evaluate(() => document.documentElement.scrollWidth), view).toBe(320);
    await page.setViewportSize({ width: 1280, height: 720 });
    if (view === "recorded") await expect(playground.button("Code")).toBeInViewport({ ratio: 1 });
    await page.setViewportSize(size);
  });
});

test("the keyboard steps along the path, and leaves text boxes alone", async ({ playground, files, page }) => {
  await playground.open(files.url);
  const selected = playground.path.locator("[aria-selected=true]");
  await playground.path.getByRole("listbox").focus();
  for (const [key, step] of [
    ["End", (await playground.chips.count()) - 1],
    ["Home", 0],
    ["ArrowLeft", 0],
    ["ArrowRight", 1],
    ["ArrowRight", 2],
  ]) {
    await page.keyboard.press(key);
    await expect(selected).toHaveId(`step-${step}`);
  }
  await playground.prompt.press("ArrowRight");
  await playground.editor.press("ArrowRight");
  await page.keyboard.press("Tab");
  await expect(playground.editor).not.toBeFocused();
  await playground.button("Previous step").press("Enter");
  await expect(selected).toHaveId("step-1");

  await playground.after.locator(".candidate").first().press("Enter");
  await expect(playground.summary).toContainText("Manual");
});

test("the theme follows the system until it is switched", async ({ playground, files, page }) => {
  await page.emulateMedia({ colorScheme: "dark" });
  await playground.open(files.url);
  await expect(page.locator("body")).toHaveCSS("background-color", "rgb(15, 17, 24)");
  await playground.click("Switch between light and dark");
  await page.reload();
  await expect(page.locator("body")).toHaveCSS("background-color", "rgb(243, 244, 247)");
});

test("text from a user or a model stays text, under the runner's content security policy", async ({
  playground,
  runner,
  page,
}) => {
  const policy = (await fetch(runner.url)).headers.get("content-security-policy");
  expect(policy).toContain("default-src 'none'; script-src 'self' 'wasm-unsafe-eval';");
  await playground.connect(runner.url);
  const inPage = await page.locator("meta[http-equiv]").getAttribute("content");
  expect(policy).toContain(inPage.replace(/ https:[^;]*/, ""));

  const markup = "<b id=x>b</b>";
  const trace = JSON.parse(readFileSync(join(site, "gallery/rating.trace.json"), "utf8"));
  trace.header.prompt = trace.header.model.name = markup.replace("/", "");
  trace.header.request.constraint = { choice: [markup] };
  trace.steps = [{ ...trace.steps[0], token: { id: 1, bytes: markup } }];
  trace.steps[0].odds.before[0].token.bytes = `${markup}!`;
  trace.header.model.vocabulary_hash = "another";
  await playground.drop(`${markup}.trace.json`, JSON.stringify(trace));
  await expect(playground.chips).toHaveText([markup.replace(" ", "·")]);
  for (const [tab, shown] of [
    ["Automaton", "<b"],
    ["Text", markup],
    ["Code", markup],
  ]) {
    await playground.tab(tab);
    await expect(playground.details).toContainText(shown);
    await expect(page.locator("b")).toHaveCount(0);
  }
});

test("a first visit fetches under 1 MB, the vocabulary aside", () => {
  // The model's dialog is fetched on a click. The service worker is small enough to count.
  const names = readdirSync(site).filter((name) => /\.(br|woff2|html|svg)$/.test(name) && name !== "model.js.br");
  expect(names).toEqual(expect.arrayContaining(["page_bg.wasm.br", "site.json.br", "host.js.br"]));
  const files = [...names, "gallery/poem.trace.json.br"];
  expect(files.reduce((sum, name) => sum + statSync(join(site, name)).size, 0)).toBeLessThan(1_000_000);
});
