// `npm run screenshots`: every view in both themes, in target/screenshots, and the picture in the README.

import { join } from "node:path";

import { ANSWERS, Learner } from "./support/learner.js";
import { root } from "./support/servers.js";
import { expect, test } from "./support/test.js";
import { tour } from "./support/views.js";

const SCREENS = {
  laptop: { width: 1280, height: 720 },
  projector: { width: 1920, height: 1080 },
  phone: { width: 390, height: 844 },
  "small-phone": { width: 320, height: 640 },
};

test("every view", async ({ playground, runner, page }) => {
  await tour(playground, runner, async (view, part) => {
    for (const [screen, size] of Object.entries(SCREENS).reverse()) {
      await page.setViewportSize(size);
      for (const colorScheme of ["light", "dark"]) {
        if (screen !== "laptop" && part) continue;
        await page.emulateMedia({ colorScheme });
        const path = join(root, `target/screenshots/${screen}-${view}-${colorScheme}.png`);
        await (part ? page.locator(part).screenshot({ path }) : page.screenshot({ path, fullPage: true }));
      }
    }
  });
});

test("every step of every lesson, and the views for a class", async ({ playground, exported, page }) => {
  const shoot = async (name) => {
    // The panels beside the lesson fill in a moment after it.
    await page.waitForTimeout(400);
    await page.screenshot({ path: join(root, `target/screenshots/${name}.png`) });
  };
  for (const [id, answers] of Object.entries(ANSWERS)) {
    await playground.open(`${exported.url}#lesson=${id}`);
    await new Learner(playground).complete(answers, (step) => shoot(`lesson-${id}-${step}`));
  }
  for (const [view, size] of Object.entries({ present: SCREENS.projector, embed: { width: 860, height: 640 } })) {
    await page.setViewportSize(size);
    await page.goto(`${exported.url}?view=${view}#example=poem/51`);
    await expect(playground.before.locator(".reason").first()).toBeVisible();
    await shoot(view);
  }
});

test("every step of every lesson on a phone", async ({ playground, exported, page }) => {
  await page.setViewportSize(SCREENS.phone);
  for (const [id, answers] of Object.entries(ANSWERS)) {
    for (let step = 1; step <= answers.length; step++) {
      await page.goto(`${exported.url}#lesson=${id}/${step}`);
      await new Learner(playground).asked(step);
      await page.waitForTimeout(400);
      await page.screenshot({ path: join(root, `target/screenshots/phone-lesson-${id}-${step}.png`) });
    }
  }
});

test("each state of the page's own model", async ({ playground, page, siteWithModel, ownServer }) => {
  const shoot = async (name) => {
    for (const screen of ["small-phone", "phone", "laptop"]) {
      await page.setViewportSize(SCREENS[screen]);
      await page.screenshot({ path: join(root, `target/screenshots/model-${name}-${screen}.png`) });
    }
  };
  const server = await ownServer(siteWithModel);
  await playground.open(server.url);
  await playground.click("Live");
  await shoot("none");
  await playground.models();
  await playground.dialog.getByLabel("Open a GGUF file").setInputFiles(join(root, "README.md"));
  await expect(playground.dialog.locator(".bad")).toBeVisible();
  await shoot("refused");
  const release = server.holdHalfOf(/models\/\w+-2/);
  await playground.dialog.getByRole("button", { name: /Download/ }).click();
  await expect(playground.dialog).toContainText("53 MB of");
  await shoot("downloading");
  release();
  await playground.modelReady();
  await playground.run("Write a poem about lighthouses.");
  await playground.chips.nth(8).click();
  await playground.after.getByRole("button").nth(3).click();
  await playground.finished();
  await shoot("forked");
  await playground.models();
  await shoot("running");
});

test("the picture in the page on teaching", async ({ playground, exported, page }) => {
  await playground.open(`${exported.url}#lesson=masks/4`);
  await new Learner(playground).answer(["maria", "34"]);
  await expect(playground.details.locator(".cloud")).toBeVisible();
  await page.screenshot({ path: join(root, "docs/images/lesson.png") });
});

test.describe(() => {
  test.use({ deviceScaleFactor: 1.5 });

  test("the README's picture", async ({ playground, runner, page }) => {
    await playground.connect(runner.url);
    await playground.click("Live");
    const finding = playground.details.locator(".finding", { hasText: "maxLength" });
    await finding.getByRole("button", { name: "Go to step" }).click();
    await expect(playground.before.locator(".reason").first()).toContainText("maxLength");
    await playground.before.locator(".masked").first().hover();
    await expect(playground.editor.locator(".cm-cause").first()).toBeVisible();
    await page.screenshot({ path: join(root, "docs/images/playground.png") });
  });
});
