// Replies of other servers. The runner's own tests have each server's shapes and each cause.

import { chatBody, object, textOf } from "./support/playground.js";
import { expect, test } from "./support/test.js";

const PERSON = object({ name: { type: "string" }, age: { type: "integer" } });
const VALID = '{"age": 34, "name": "Ada"}';
const reply = (content, finish_reason) => ({
  object: "chat.completion",
  choices: [{ message: { content }, finish_reason }],
});

test.beforeEach(({ playground, runner }) => playground.connect(runner.url));

test("a cut output is put down to the other server's limit, and a run of whitespace is named @main", async ({
  playground,
  page,
}) => {
  const body = chatBody("Who?", PERSON, { max_tokens: 8 });
  await playground.replay(body, reply('{"name": "Ada", "a', "length"));
  await expect(playground.findings).toHaveText([
    /token limit.*It stops inside a key, and the request allowed 8 tokens/,
  ]);
  await expect(page.getByRole("textbox", { name: "Max tokens" })).toHaveValue("8");
  await playground.replay(body, `{"name": "Ada", "age":${" ".repeat(80)}`);
  await expect(playground.findings).toHaveText([/run of whitespace/, /ends too early.*cause is not known/]);
});

test("an invalid output is shown whole, with links to its step and its keyword", async ({ playground }) => {
  for (const [output, title, token, keyword] of [
    ['{"name": "Ada", "age": "34", "x": 1}', "breaks “type”", '"', "integer"],
    ['{"name": "Ada"}', "breaks “required”", "}", "required"],
    [`\`\`\`json\n${VALID}\n\`\`\``, "Markdown fence", "```"],
  ]) {
    await playground.replay(chatBody("Who?", PERSON), output);
    await expect(playground.summary).toContainText("not valid");
    expect(textOf(await playground.trace())).toBe(output);
    const [finding, failing] = [
      playground.findings.filter({ hasText: title }),
      playground.path.locator("[data-fails]"),
    ];
    await expect(failing).toContainText(token);
    await expect(playground.chips.last()).toHaveCSS("text-decoration-line", "line-through");
    const step = Number((await failing.getAttribute("id")).slice("step-".length)) + 1;
    await expect(playground.path.locator(".remark")).toHaveText([new RegExp(`^Fails at step ${step}\\D`)]);
    await playground.click(`Go to step ${step}`, finding);
    await expect(failing).toHaveAttribute("aria-selected", "true");
    if (!keyword) continue;
    await finding.getByRole("button", { name: "line" }).hover();
    await expect(playground.editor.locator(".cm-cause").filter({ hasText: keyword }).first()).toBeVisible();
  }
});

test("a valid output is valid in any layout and in any server's reply", async ({ playground }) => {
  const chunk = (content) => `data: ${JSON.stringify({ object: "chunk", choices: [{ delta: { content } }] })}\n\n`;
  for (const [body, pasted] of [
    [chatBody("Who?", PERSON), `${VALID}\n`],
    [chatBody("Who?", PERSON), `${chunk(VALID.slice(0, 9))}${chunk(VALID.slice(9))}data: [DONE]`],
    [{ prompt: "Who?", json_schema: PERSON }, { content: VALID }],
  ]) {
    await playground.replay(body, pasted);
    await expect(playground.summary).toContainText("· valid");
    const trace = await playground.trace();
    expect([textOf(trace), trace.steps.every(({ odds }) => odds.before.length > 1)]).toEqual([VALID, true]);
    await expect(playground.path.locator(".remark")).toHaveCount(0);
  }
});

test("a request with tools shows the call's constraint, which can be edited", async ({ playground }) => {
  const tools = [{ type: "function", function: { name: "add", parameters: PERSON } }];
  const message = { tool_calls: [{ function: { name: "add", arguments: VALID } }] };
  await playground.replay(
    { messages: [{ role: "user", content: "Who?" }], tools },
    { model: "any", choices: [{ message }] },
  );
  await expect(playground.summary).toContainText("· valid");
  await expect(playground.problems).toContainText("held to its tool's parameters");
  await playground.set({ "Parameters of tool 1": JSON.stringify(object({ age: { maximum: 30 } })) });
  await expect(playground.path.locator(".failure")).toContainText("maximum");
  await playground.set({ "Parameters of tool 1": '{"type": 1}' });
  await expect(playground.problems).toContainText("A tool's parameters cannot be used");
});

test("a finding about a call links to the step at which the call fails", async ({ playground }) => {
  const tools = [{ type: "function", function: { name: "add", parameters: PERSON } }];
  const message = { tool_calls: [{ function: { name: "add", arguments: '{"age": true, "name": "Ada"}' } }] };
  await playground.replay({ messages: [{ role: "user", content: "Who?" }], tools }, { choices: [{ message }] });
  await playground.findings.getByRole("button", { name: "Go to step" }).click();
  await expect(playground.path.locator("[aria-selected=true]")).toContainText("true");
});

test("a replay can be stopped, and keeps its whole text", async ({ playground }) => {
  const output = "ab ".repeat(1500).trim();
  await playground.paste({ prompt: "Hi", regex: "[a-z ]+" }, output);
  await playground.click("Stop");
  await expect(playground.summary).toContainText("valid");
  const trace = await playground.trace();
  expect([textOf(trace), trace.end.reason]).toEqual([output, "cancelled"]);
});
