// Work that is kept, and links.

import { readFileSync } from "node:fs";

import { Playground, SCORE } from "./support/playground.js";
import { fixture } from "./support/servers.js";
import { expect, test } from "./support/test.js";

test("work survives a reload, and another tab cannot overwrite it", async ({ playground, files, page, context }) => {
  await playground.open(files.url);
  await playground.write("a+b", "Regex");
  await playground.write(SCORE);
  await playground.set({ "User message": "Mine.", Temperature: 0.25, Whitespace: "compact" });
  await playground.click("Manual");
  await playground.output.fill('{"sc');
  await playground.chips.nth(2).click();
  await page.reload();
  await expect(playground.output).toHaveValue('{"sc');
  await expect(playground.chips.nth(2)).toHaveAttribute("aria-selected", "true");
  await expect(playground.branches).toHaveCount(2);
  expect((await playground.trace()).header.request).toMatchObject({
    style: { whitespace: "compact" },
    settings: { temperature: 0.25 },
  });

  const other = new Playground(await context.newPage());
  await expect(async () => {
    await other.open(files.url);
    expect(await other.prompt.inputValue()).toBe("Mine.");
  }).toPass();
  await other.prompt.fill("The other tab's.");
  await other.page.reload();
  await page.reload();
  await expect(playground.prompt).toHaveValue("Mine.");
  await playground.click("Regex");
  await expect(playground.editor).toHaveText("a+b");
});

test("a permalink opens the same state elsewhere, and starts no model", async ({ playground, runner, browser }) => {
  await playground.connect(runner.url);
  await playground.write(SCORE);
  await playground.run("Rate the fog. 🌫");
  await playground.chips.nth(2).click();
  const [link, trace] = [await playground.link(), await playground.trace()];

  const stranger = new Playground(await browser.newPage());
  const sent = [];
  stranger.page.on("websocket", (socket) => socket.on("framesent", ({ payload }) => sent.push(payload)));
  await stranger.connect(link);
  await expect(stranger.prompt).toHaveValue("Rate the fog. 🌫");
  await expect(stranger.summary).toContainText(/^Recorded/);
  await expect(stranger.chips.nth(2)).toHaveAttribute("aria-selected", "true");
  expect(await stranger.trace()).toEqual(trace);
  expect(sent).toEqual([]);

  // The listener does hear a run that the visitor starts.
  await stranger.run();
  expect(sent).toHaveLength(1);
  await stranger.page.close();
});

test("a damaged link gets a message and loses no work", async ({ playground, files, page }) => {
  await playground.open(files.url);
  const link = await playground.link();
  await playground.prompt.fill("Mine.");
  for (const damaged of [link.slice(0, -20), link.replace("#v1=", "#v9="), `${files.url}#v1=%%%`]) {
    await page.goto(damaged);
    await expect(playground.notice).toContainText("damaged");
    await expect(playground.prompt).toHaveValue("Mine.");
    await playground.click("Dismiss");
  }
});

test("a path too long for a link keeps its tokens, and says that its probabilities are left out", async ({
  playground,
  files,
  page,
}) => {
  await playground.open(files.url);
  const trace = JSON.parse(readFileSync(fixture("v1.trace.json"), "utf8"));
  const step = (at) => ({
    token: { id: 1, bytes: "a" },
    kind: "free",
    odds: { ...trace.steps[0].odds, logprob: -Math.abs(Math.sin(at)), removed: Math.abs(Math.cos(at)) },
  });
  [trace.header.request.constraint, trace.steps] = [{ regex: "a+" }, Array.from({ length: 2000 }, (_, at) => step(at))];
  await playground.drop("long.trace.json", JSON.stringify(trace));
  await expect(playground.chips).toHaveCount(2000);
  await playground.click("Share");
  await expect(playground.dialog).toContainText("too long for its probabilities");
  await playground.click("Close");
  const link = await playground.link();
  expect(link.length).toBeLessThan(32_000);
  await page.goto(link);
  await expect(playground.path.locator(".chip.unmeasured")).toHaveCount(2000);
});

test("a permalink of version 1 still opens @main", async ({ playground, files }) => {
  await playground.open(files.url + readFileSync(fixture("permalink-v1.txt"), "utf8").trim());
  await expect(playground.editor).toContainText('"maximum": 5');
  await expect(playground.prompt).toHaveValue(/Cold soup/);
  await expect(playground.summary).toContainText(/^Recorded.*finished/);
  await expect(playground.before.locator(".masked .reason").first()).toBeVisible();
  await playground.tab("Tests");
  await expect(playground.details.locator(".verdict")).toHaveCount(3);
});

test("what version 1 kept in the browser still opens", async ({ playground, files, page, tinyModel }) => {
  await page.route("**/blank", (route) => route.fulfill({ contentType: "text/html", body: "" }));
  await page.goto(`${files.url}blank`);
  const kept = Object.entries(JSON.parse(readFileSync(fixture("storage-v1.json"), "utf8")));
  await page.evaluate(
    async ([kept, model]) => {
      localStorage.setItem("railmask.theme", "dark");
      localStorage.setItem("railmask.lessons.v1", " masks bytes");
      const request = indexedDB.open("railmask", 1);
      request.onupgradeneeded = () => {
        const table = request.result.createObjectStore("kept");
        for (const [key, value] of kept) table.put(JSON.stringify(value), key);
        const file = new Blob([Uint8Array.from(atob(model), (byte) => byte.charCodeAt(0))]);
        table.put(["mine.gguf", file], "railmask.vocabulary.v1");
      };
      await new Promise((resolve) => (request.onsuccess = resolve));
    },
    [kept, readFileSync(tinyModel(), "base64")],
  );

  await playground.open(files.url);
  await expect(playground.editor).toHaveText("ab+");
  await expect(playground.prompt).toHaveValue("Kept.");
  await expect(playground.output).toHaveValue("abb");
  await expect(playground.branches).toHaveText([/^Recordedab/, /^Manualfrom step 3/, /^Liveunconstrained/]);
  await expect(page.getByRole("textbox", { name: "Temperature" })).toHaveValue("0.25");
  await expect(page.locator("html")).toHaveAttribute("data-theme", "dark");
  await playground.tab("Tests");
  await expect(playground.details.locator(".verdict")).toHaveText(["✓ Passes"]);
  await playground.tab("Tokens");
  await expect(playground.details).toContainText("The vocabulary of mine.gguf");
  await playground.click("Choice");
  await expect(playground.editor).toHaveText("a draft");
  await playground.click("Lessons");
  await expect(playground.dialog.getByText("✓ Finished")).toHaveCount(2);
  await playground.click("Close");
  await expect((await playground.documents()).getByRole("textbox")).toHaveValue("My work");
  await expect(playground.notice).toHaveCount(0);
});
