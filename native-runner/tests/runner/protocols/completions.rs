use railmask_tiny_model::{Template, TinyModel};

use super::*;

#[test]
fn a_call_to_a_custom_tool_has_text_for_its_input() {
    let served =
        Served::new(writes(&[call("note", r#"{"input": "a\n\"b\""}"#), call("rate", r#"{"score": 4}"#)].join("\n")));
    let body = ask(json!({"tools": [{"type": "custom", "custom": {"name": "note"}}, tool("rate", score_schema())]}));
    let calls = served.post(CHAT, &body).ok()["choices"][0]["message"]["tool_calls"].take();
    assert_eq!(
        calls[0],
        json!({"id": calls[0]["id"], "type": "custom", "custom": {"name": "note", "input": "a\n\"b\""}})
    );
    assert_eq!(calls[1]["function"], json!({"name": "rate", "arguments": r#"{"score": 4}"#}));
    let chunks =
        Vec::from_iter(served.stream(&body).events().into_iter().filter_map(|data| data.parse::<Value>().ok()));
    let streamed = ["custom/input", "function/arguments"]
        .map(|at| joined(&chunks, &format!("/choices/0/delta/tool_calls/0/{at}")));
    assert_eq!(streamed, ["a\n\"b\"", r#"{"score": 4}"#]);
}

#[test]
fn the_input_of_a_custom_tool_satisfies_its_grammar() {
    let served = Served::new(babbles());
    for (syntax, definition) in [("lark", r#"start: "say \"" ("on" | "off") "\"\n""#), ("regex", r#"say "(on|off)"\n"#)]
    {
        let lamp = json!({"type": "custom", "name": "lamp", "format": {"type": "grammar", "syntax": syntax, "definition": definition}});
        let body = json!({"input": "Go", "tools": [lamp], "tool_choice": {"type": "custom", "name": "lamp"}});
        let response = served.post(RESPONSES, &body).ok();
        assert!(["say \"on\"\n", "say \"off\"\n"].contains(&text(&response["output"][0]["input"])), "{response}");
    }
}

#[test]
fn allowed_tools_narrows_the_calls_and_not_the_prompt() {
    let served = Served::new(writes(&call("add", r#"{"name": "Ada", "admin": true}"#)));
    let all = ask(
        json!({"tools": [tool("rate", score_schema()), tool("add", person_schema())], "parallel_tool_calls": false}),
    );
    let allow = |name: &str| {
        let allowed = json!({"mode": "auto", "tools": [{"type": "function", "function": {"name": name}}]});
        with(all.clone(), json!({"tool_choice": {"type": "allowed_tools", "allowed_tools": allowed}, "max_tokens": 99}))
    };
    assert_eq!(
        [served.chat(&allow("add")).calls.remove(0).0, served.chat(&allow("rate")).calls.remove(0).0],
        ["add", "rate"]
    );
    assert_eq!(served.post("/apply-template", &allow("rate")).ok(), served.post("/apply-template", &all).ok());
    assert_says(served.post(CHAT, &allow("other")).error(400), &["allowed_tools", "\"other\""]);
}

#[test]
fn apply_template_gives_the_prompt_of_a_chat_completion() {
    let served = Served::tiny(TinyModel { template: Template::ChatMl, ..TinyModel::default() });
    let prompt = |more: Value| text(&served.post("/apply-template", &ask(more)).ok()["prompt"]).to_owned();
    let user = "<|im_start|>user\nHello<|im_end|>\n";
    assert_eq!(prompt(json!({})), format!("{user}<|im_start|>assistant\n"));
    assert_eq!(prompt(json!({"add_generation_prompt": false})), user);
    let messages = json!([{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "One,"}]);
    assert_eq!(
        prompt(json!({"messages": messages, "continue_final_message": true})),
        format!("{user}<|im_start|>assistant\nOne,")
    );
    assert_says(served.post(CHAT, &ask(json!({"continue_final_message": true}))).error(400), &["last message"]);
}

#[test]
fn the_reasoning_effort_reaches_the_template() {
    let served = Served::tiny(TinyModel {
        template: Template::Custom("[{{ reasoning_effort }}]{{ messages[0].content }}"),
        ..TinyModel::default()
    });
    assert_eq!(served.post("/apply-template", &ask(json!({"reasoning_effort": "high"}))).ok()["prompt"], "[high]Hello");
    assert_says(served.post(CHAT, &ask(json!({"reasoning_effort": "<|im_end|>"}))).error(400), &["must be a word"]);
}

#[test]
fn a_tool_reaches_the_template_as_it_was_written() {
    let template = "{{ messages[0].content }}<tool_call>\"arguments\"{{ tools | tojson }}";
    let served = Served::tiny(TinyModel { template: Template::Custom(template), ..TinyModel::default() });
    let tools = r#"[{"function": {"description": "D", "name": "f", "parameters": {"type": "object"}, "strict": true}, "type": "function"}, {"type": "function", "function": {"name": "g"}}]"#;
    let prompt = served.post("/apply-template", &ask(json!({"tools": tools.parse::<Value>().unwrap()}))).ok();
    assert_says(text(&prompt["prompt"]), &[tools]);
}
