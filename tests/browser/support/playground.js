// The page as its user sees it.

import { mkdirSync, readdirSync, rmSync, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";

import { expect } from "@playwright/test";

import { root } from "./servers.js";

export const FIREFOX_DOWNLOADS = join(root, "target/firefox-downloads");

export class Playground {
  constructor(page) {
    this.page = page;
    const region = (name) => page.getByRole("region", { name, exact: true });
    this.constraint = region("Constraint");
    this.path = region("Token path");
    this.step = region("Step");
    this.details = region("Details");
    this.editor = page.getByRole("textbox", { name: "Constraint" });
    this.problems = this.constraint.getByRole("status");
    this.summary = this.path.locator(".summary");
    this.chips = this.path.locator("[role=option]:not(.next)");
    this.branches = region("Branches").locator(".branch");
    this.before = this.step.getByRole("group", { name: "Before the mask" });
    this.after = this.step.getByRole("group", { name: "After the mask" });
    this.output = page.getByRole("textbox", { name: "Output text" });
    this.prompt = page.getByRole("textbox", { name: "User message" });
    this.findings = this.details.locator(".finding");
    this.notice = page.locator(".notice");
    this.dialog = page.getByRole("dialog");
    this.vocabulary = page.getByRole("button", { name: /^Vocabulary/ });
  }

  button(name, within = this.page) {
    return within.getByRole("button", { name, exact: true });
  }

  async click(name, within) {
    await this.button(name, within).click();
  }

  /** Opens the page with no runner behind it. */
  async open(url) {
    await this.page.goto(url);
    await expect(this.problems).toContainText("Compiles");
  }

  /** Opens a runner's page, and waits for its vocabulary. */
  async connect(url) {
    await this.open(url);
    await expect(this.page.locator(".runner.connected")).toBeVisible();
    await expect(this.vocabulary).not.toContainText(/Loading| 257 tokens/);
  }

  /** Replaces the constraint. An object is a schema. */
  async write(source, kind = "JSON Schema") {
    await this.click(kind, this.constraint);
    await this.type(typeof source === "string" ? source : JSON.stringify(source, null, 2));
  }

  /** Types over all that is in the editor. */
  async type(text) {
    await this.editor.press("ControlOrMeta+a");
    await this.page.keyboard.insertText(text);
  }

  /** Sets boxes and menus by their labels. */
  async set(settings) {
    for (const [name, value] of Object.entries(settings)) {
      const control = (role) => this.page.getByRole(role, { name, exact: true });
      if (typeof value === "boolean") await control("checkbox").setChecked(value);
      else if (await control("combobox").count()) await control("combobox").selectOption(value);
      else await control("textbox").fill(String(value));
    }
  }

  /** Starts the model, and returns once its branch is there. */
  async start(prompt) {
    const branches = await this.branches.count();
    if (prompt) await this.prompt.fill(prompt);
    await this.click("Live");
    await this.click("Run");
    await expect(this.branches).toHaveCount(branches + 1);
  }

  async finished() {
    await expect(this.summary).toContainText(/finished|closed by the budget|cut at the token limit|failed/);
  }

  async run(prompt) {
    await this.start(prompt);
    await this.finished();
  }

  /** Pastes another server's reply. */
  async paste(body, reply) {
    await this.click("Recorded");
    await this.click("Replay from another server");
    await this.set({
      "Request body": JSON.stringify(body),
      Output: typeof reply === "string" ? reply : JSON.stringify(reply),
    });
    await this.click("Replay");
  }

  /** Has the runner's model read an output that it did not write. */
  async replay(body, reply) {
    await this.paste(body, reply);
    await expect(this.button("Stop")).toHaveCount(0);
    await expect(this.summary).toContainText(/recomputed.*valid$/);
  }

  /** Opens the list of documents, and gives its rows. */
  async documents() {
    await this.page.getByRole("button", { name: /^Documents/ }).click();
    await expect(this.dialog).not.toContainText("Loading");
    return this.dialog.getByRole("listitem");
  }

  /** Opens the document at this place in the list, in which the latest edit comes first. */
  async openDocument(place) {
    await this.click("Open", (await this.documents()).nth(place));
  }

  /** Returns once the browser's database holds this text. */
  async kept(text) {
    const stored = () =>
      new Promise((resolve) => {
        indexedDB.open("railmask").onsuccess = ({ target }) => {
          const request = target.result.transaction("kept").objectStore("kept").getAll();
          request.onsuccess = () => resolve(JSON.stringify(request.result));
        };
      });
    await expect.poll(() => this.page.evaluate(stored)).toContain(text);
  }

  async tab(name) {
    await this.details.getByRole("group", { name: "Tabs" }).getByRole("button", { name }).click();
  }

  async download(button) {
    if (this.page.context().browser().browserType().name() === "firefox") return this.downloadInFirefox(button);
    const [download] = await Promise.all([this.page.waitForEvent("download"), this.click(button)]);
    return readFile(await download.path(), "utf8");
  }

  /** Firefox saves a blob as any file, but Playwright is not told of it. */
  async downloadInFirefox(button) {
    const files = () => readdirSync(FIREFOX_DOWNLOADS).map((name) => join(FIREFOX_DOWNLOADS, name));
    mkdirSync(FIREFOX_DOWNLOADS, { recursive: true });
    files().forEach((file) => rmSync(file));
    await this.click(button);
    // Until it is whole, a file has an empty one and a .part beside it.
    await expect
      .poll(() => files().map((file) => !file.endsWith(".part") && statSync(file, { throwIfNoEntry: false })?.size > 0))
      .toEqual([true]);
    return readFile(files()[0], "utf8");
  }

  /** The selected path, as it is saved. */
  async trace() {
    return JSON.parse(await this.download("Save trace"));
  }

  async link() {
    await this.click("Share");
    const link = await this.dialog.getByRole("group", { name: "Link" }).textContent();
    await this.click("Close");
    return link;
  }

  /** Drops a file, given as a string or as bytes. */
  async drop(name, contents, onto = this.page.locator("body")) {
    await onto.evaluate(
      (target, [name, base64]) => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([Uint8Array.from(atob(base64), (byte) => byte.charCodeAt(0))], name));
        target.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true, composed: true, cancelable: true }));
      },
      [name, Buffer.from(contents).toString("base64")],
    );
  }

  async openVocabulary(file) {
    await this.vocabulary.click();
    await this.dialog.getByLabel("Open a vocabulary").setInputFiles(file);
  }

  /** Opens the dialog of the page's own model. */
  async models() {
    await this.page.locator(".own-model").click();
    await expect(this.dialog).toContainText("never leave the page");
  }

  /** Returns once the page's own model can be asked. */
  async modelReady() {
    await expect(this.page.locator(".runner.connected")).toContainText("WebAssembly");
    await expect(this.dialog).toHaveCount(0);
    await expect(this.vocabulary).not.toContainText(/Loading| 257 tokens/);
  }

  /** Runs the first model that the site offers. */
  async runSiteModel() {
    await this.models();
    await this.dialog.getByRole("button", { name: /Download \d+ MB and run it/ }).click();
    await this.modelReady();
  }

  async runModelFile(file) {
    await this.models();
    await this.dialog.getByLabel("Open a GGUF file").setInputFiles(file);
    await this.modelReady();
  }

  /** The value of one of the step's facts, such as "Allowed". */
  fact(name) {
    return this.step.locator(".fact", { has: this.page.locator("dt", { hasText: name }) }).locator("dd");
  }
}

/** The text of a trace's output. */
export function textOf({ steps }) {
  return Buffer.concat(
    steps.filter(({ token }) => !token.special).map(({ token }) => Buffer.from(token.bytes)),
  ).toString();
}

export const idsOf = ({ steps }) => steps.map(({ token }) => token.id);

/** An object schema in which every property is required. */
export const object = (properties) => ({ type: "object", properties, required: Object.keys(properties) });

export const POEM = object({ poem: { type: "string", minLength: 150, maxLength: 200 } });
export const SCORE = object({ score: { type: "integer", minimum: 1, maximum: 5 } });

/** The body of a chat request under a schema. */
export function chatBody(content, schema, more = {}) {
  const response_format = { type: "json_schema", json_schema: { name: "answer", schema } };
  return { model: "any", messages: [{ role: "user", content }], response_format, ...more };
}
