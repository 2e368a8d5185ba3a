// A model that runs in the page, with no runner behind it.

import { execFileSync } from "node:child_process";
import { readFileSync, truncateSync, writeFileSync } from "node:fs";

import { ANSWERS, Learner } from "./support/learner.js";
import { ISOLATING, PROMPT_TOKENS, claimCores, difference, nativeLogits, pageLogits } from "./support/logits.js";
import { SCORE, chatBody, idsOf, textOf } from "./support/playground.js";
import { railmask, site } from "./support/servers.js";
import { expect, test } from "./support/test.js";

/** That of `railmask doctor`. */
const TOLERANCE = 0.3;

test.describe("with a service worker", () => {
  test.use({ serviceWorkers: "allow" });

  test("an exported site writes a poem from a typed prompt and forks it, and again offline", async ({
    playground,
    page,
    siteWithModel,
    ownServer,
  }) => {
    const server = await ownServer(siteWithModel);
    await playground.open(server.url);
    await page.evaluate(() => navigator.serviceWorker.ready);
    await playground.models();
    await expect(playground.dialog).toContainText(/SmolLM2-135M-Instruct\s*Download 15\d MB/);
    expect(server.asked.filter((request) => /runtime-|models\//.test(request))).toEqual([]);
    await playground.click("Close");
    await playground.runSiteModel();

    const writeAndFork = async (prompt) => {
      await playground.run(prompt);
      const first = await playground.trace();
      expect(first.header.prompt).toContain(prompt);
      const branches = await playground.branches.count();
      await playground.chips.nth(8).click();
      await playground.after.getByRole("button").nth(3).click();
      await expect(playground.branches).toHaveCount(branches + 1);
      await playground.finished();
      const fork = await playground.trace();
      expect(idsOf(fork).slice(0, 8)).toEqual(idsOf(first).slice(0, 8));
      expect(fork.steps[8].chosen).toBe(true);
      for (const trace of [first, fork]) {
        const { length } = [...JSON.parse(textOf(trace)).poem];
        expect(length >= 150 && length <= 200, textOf(trace)).toBe(true);
      }
    };
    await writeAndFork("Write a poem about lighthouses.");
    expect(server.asked.filter((request) => !/^GET [\w./-]*(\?[0-9a-f]{8})?$/.test(request))).toEqual([]);

    server.close();
    await (await page.context().newCDPSession(page)).send("Network.clearBrowserCache");
    await page.reload();
    await playground.modelReady();
    await writeAndFork("Write a poem about snow.");

    const learner = new Learner(playground);
    for (const [title, [answer], prompt, form] of [
      ["Valid against right", ANSWERS.right, "How many legs has a spider?", /^\d{1,4}$/],
      ["From a regex to a mask", ANSWERS.automata, "Laugh once.", /^(ha)+!$/],
    ]) {
      await learner.start(title);
      await learner.asked(1);
      await learner.answer(answer);
      await learner.click("Try your own prompt");
      await expect(playground.prompt).toBeFocused();
      await playground.run(prompt);
      expect(textOf(await playground.trace())).toMatch(form);
    }

    const model = execFileSync(railmask, ["pull"], { encoding: "utf8" }).trim();
    expect(difference(await pageLogits(page, PROMPT_TOKENS), nativeLogits(model, PROMPT_TOKENS))).toBeLessThan(
      TOLERANCE,
    );
  });
});

test("a file's model pauses, steps, has a twin, diagnoses, and is kept until it is removed @main", async ({
  playground,
  page,
  files,
  tinyModel,
}) => {
  await playground.open(files.url);
  await playground.runModelFile(tinyModel());
  await playground.write("[a-z]{40}", "Regex");
  await playground.set({ "Max tokens": 60 });
  await playground.click("Live");
  await playground.click("Step");
  await expect(playground.chips).toHaveCount(1);
  await playground.click("Step");
  await expect(playground.chips).toHaveCount(2);
  await playground.click("Resume");
  await playground.finished();
  await playground.tab("Text");
  await expect(playground.details).toContainText(/[a-z]{40}/);
  await playground.tab("Diagnosis");
  const branches = await playground.branches.count();
  await playground.click("Compare unconstrained");
  await expect(playground.branches).toHaveCount(branches + 1);

  await playground.replay(chatBody("Score it.", SCORE), '{"score": 7}');
  await expect(playground.findings.first()).toContainText("maximum");

  await page.reload();
  await playground.modelReady();
  await playground.models();
  await playground.click("Remove it");
  await expect(page.locator(".own-model")).toHaveText("Run a model…");
  await expect(playground.button("Remove it")).toHaveCount(0);
  await page.reload();
  await playground.models();
  await expect(playground.dialog).not.toContainText("tiny");
});

test("with threads, a seed gives the native runner's output", async ({ playground, page, ownServer, tinyModel }) => {
  const model = tinyModel();
  await claimCores(page, 4);
  await playground.open((await ownServer(site, ISOLATING)).url);
  await playground.drop("tiny.gguf", readFileSync(model));
  await playground.click("Run it");
  await playground.dialog.getByRole("button", { name: /Run your file.*\d MB/ }).click();
  await playground.modelReady();
  await expect(page.locator(".runner")).toContainText("2 threads");
  await playground.write("[a-z]{12}", "Regex");
  await playground.run("Hello");
  const trace = await playground.trace();
  const input = JSON.stringify(trace.header.request);
  const native = execFileSync(railmask, ["generate", "-m", model, "--request", "-"], {
    input,
    encoding: "utf8",
    stdio: "pipe",
  });
  expect(textOf(trace)).toBe(native.trim());
});

test("a download shows its progress and can be cancelled", async ({ playground, page, siteWithModel, ownServer }) => {
  const server = await ownServer(siteWithModel);
  const release = server.holdHalfOf(/models\/\w+-0/);
  await playground.open(server.url);
  await playground.models();
  await playground.dialog.getByRole("button", { name: /Download/ }).click();
  await expect(playground.dialog).toContainText(/11 MB of 14\d MB/);
  await playground.click("Cancel");
  await expect(playground.dialog.getByRole("progressbar")).toHaveCount(0);
  release();
  await expect(playground.dialog.locator(".bad")).toHaveCount(0);
  await expect(page.locator(".own-model")).toHaveText("Run a model…");
  expect(server.asked.filter((request) => /runtime-|models\//.test(request))).toHaveLength(1);
});

test("a file that cannot be run is refused with its cause", async ({ playground, files, tinyModel }, info) => {
  const whole = readFileSync(tinyModel());
  const withNaN = readFileSync(tinyModel());
  const norm = withNaN.lastIndexOf(Buffer.from(new Float32Array(8).fill(1).buffer));
  withNaN.writeFloatLE(NaN, norm);
  await playground.open(files.url);
  await playground.models();
  for (const [name, contents, cause, size] of [
    ["notes", "hello", "it is not a GGUF file"],
    ["cut", whole.subarray(0, -1000), "not within the file bounds"],
    ["nan", withNaN, "holds NaN"],
    ["huge", whole, "has 3.0 GB, and this tab can hold", 3e9],
  ]) {
    const file = info.outputPath(`${name}.gguf`);
    writeFileSync(file, contents);
    if (size) truncateSync(file, size);
    await playground.dialog.getByLabel("Open a GGUF file").setInputFiles(file);
    await expect(playground.dialog.locator(".bad")).toContainText(new RegExp(`^${name} .*${cause}`));
  }
  await playground.dialog.getByLabel("Open a GGUF file").setInputFiles(tinyModel());
  await playground.modelReady();
});

test.describe("with a stand-in for the Hub", () => {
  test.use({ mockedHosts: ["huggingface.co"] });

  test("a name lists its files with their sizes, and one is fetched on a click", async ({
    playground,
    context,
    files,
    tinyModel,
  }) => {
    const [body, asked] = [readFileSync(tinyModel()), []];
    const tree = [
      { path: "README.md", size: 5 },
      { path: "<b>big.gguf", size: 9e9 },
      { path: "tiny Q8.gguf", size: body.length },
    ];
    await context.route("https://huggingface.co/**", (route) => {
      const { pathname } = new URL(route.request().url());
      asked.push(pathname);
      const reply = {
        "/api/models/ada/tiny/tree/main": { json: tree },
        "/ada/tiny/resolve/main/tiny%20Q8.gguf": { body },
      };
      return route.fulfill({
        headers: { "access-control-allow-origin": "*" },
        ...(reply[pathname] ?? { status: 401 }),
      });
    });
    await playground.open(files.url);
    await playground.models();
    for (const [name, said] of [
      ["tiny", "has the form owner/name"],
      ["ada/absent", "no public model ada/absent"],
      ["ada/tiny:Q2", "has no GGUF file"],
      [" https://huggingface.co/ada/tiny/tree/main ", "<b>big has 9.0 GB"],
    ]) {
      await playground.set({ "A GGUF model on the Hugging Face Hub": name });
      await playground.click("Look up");
      await expect(playground.dialog).toContainText(said);
    }
    expect(asked.filter((path) => path.includes("resolve"))).toEqual([]);
    await playground.dialog.getByRole("button", { name: /tiny Q8.*Download \d+ MB/ }).click();
    await playground.modelReady();
  });
});
