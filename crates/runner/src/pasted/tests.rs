use serde_json::{Value, json};

use super::*;

const VALID: &str = r#"{"name": "Ada", "age": 34}"#;
const CUT: &str = r#"{"name": "Ada", "a"#;

fn person() -> Value {
    let properties = json!({"name": {"type": "string"}, "age": {"type": "integer", "maximum": 120}});
    json!({"type": "object", "properties": properties, "required": ["name", "age"], "additionalProperties": false})
}

fn chat(more: Value) -> Value {
    let mut body = json!({"messages": [{"role": "user", "content": "Who?"}]});
    body.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    body
}

fn report(body: &Value, reply: &str) -> Report {
    Pasted::parse(&body.to_string(), reply).unwrap().diagnose(&Compiler::shared()).unwrap().report
}

#[track_caller]
fn check(body: &Value, reply: &str, valid: bool, causes: &[&str]) -> Report {
    let report = report(body, reply);
    let found = Vec::from_iter(report.findings.iter().map(|finding| finding.cause.as_str()));
    assert_eq!((report.valid, found.as_slice()), (valid, causes), "{reply}\n{report:#?}");
    report
}

fn events(chunks: impl IntoIterator<Item = Value>) -> String {
    chunks.into_iter().map(|chunk| format!("data: {chunk}\r\n\r\n")).collect()
}

/// `text` in each server's reply, whole and streamed, with a request that it could answer.
fn shapes(text: &str, is_cut: bool) -> Vec<(Value, String)> {
    let (first, second) = text.split_at(5);
    let (reason, stop_type) = if is_cut { ("length", "limit") } else { ("stop", "eos") };
    let format = json!({"type": "json_schema", "json_schema": {"name": "p", "schema": person()}});
    let openai = chat(json!({"response_format": format, "max_tokens": 8}));
    let vllm = json!({"prompt": "Who?", "guided_json": person(), "max_tokens": 8});
    let llama =
        json!({"prompt": "Who?", "json_schema": person(), "n_predict": 8, "samplers": ["top_k"], "mirostat": 2});
    let options = json!({"num_predict": 8, "typical_p": 0.5});
    let ollama = chat(json!({"format": person(), "options": options}));
    let generate = json!({"prompt": "Who?", "format": person(), "options": options});
    let responses = json!({"input": "Who?", "max_output_tokens": 8, "text": {"format": {"type": "json_schema", "schema": person()}}});
    let response = json!({
        "object": "response", "status": if is_cut { "incomplete" } else { "completed" }, "error": null,
        "incomplete_details": is_cut.then(|| json!({"reason": "max_output_tokens"})), "text": {"format": {}},
        "output": [{"type": "message", "content": [{"type": "output_text", "text": text}]}],
    });
    let choice = |choice: Value| json!({"object": "chat.completion", "choices": [choice]});
    let lines = |chunks: [Value; 3]| chunks.map(|chunk| format!("{chunk}\n")).concat();
    vec![
        (openai.clone(), format!("{:#}", choice(json!({"message": {"content": text}, "finish_reason": reason})))),
        (
            openai,
            events([
                choice(json!({"index": 0, "delta": {"role": "assistant", "content": first}, "finish_reason": null})),
                choice(json!({"index": 1, "delta": {"content": "another output"}})),
                choice(json!({"index": 0, "delta": {"content": second}, "finish_reason": reason})),
                json!({"object": "chat.completion.chunk", "choices": [], "usage": {"completion_tokens": 8}}),
            ]) + "data: [DONE]\n",
        ),
        (vllm.clone(), choice(json!({"text": text, "finish_reason": reason, "stop_reason": null})).to_string()),
        (vllm, events([choice(json!({"text": first})), choice(json!({"text": second, "finish_reason": reason}))])),
        (llama.clone(), json!({"content": text, "stop": true, "stop_type": stop_type, "prompt": "Who?"}).to_string()),
        (
            llama,
            events([
                json!({"content": first, "stop": false}),
                json!({"content": second, "stop": true, "stopped_limit": is_cut}),
            ]),
        ),
        (ollama.clone(), json!({"message": {"content": text}, "done": true, "done_reason": reason}).to_string()),
        (
            ollama,
            lines([
                json!({"message": {"content": first}, "done": false}),
                json!({"message": {"content": second}, "done": false}),
                json!({"message": {"content": ""}, "done": true, "done_reason": reason}),
            ]),
        ),
        (generate, json!({"response": text, "done": true, "done_reason": reason, "context": [1]}).to_string()),
        (responses.clone(), response.to_string()),
        (
            responses,
            "event: response.output_text.delta\n".to_owned()
                + &events([
                    json!({"type": "response.output_text.delta", "delta": text}),
                    json!({"type": "response.completed", "response": response}),
                ]),
        ),
    ]
}

#[test]
fn every_servers_reply_gives_its_text_and_its_finish_reason() {
    for (body, reply) in shapes(VALID, false) {
        check(&body, &reply, true, &[]);
    }
    for (body, reply) in shapes(CUT, true) {
        let evidence = &check(&body, &reply, false, &["token_limit"]).findings[0].evidence;
        assert!(evidence.starts_with("It stops inside a key, and the request allowed 8 tokens"), "{evidence}");
    }
    for (body, reply) in shapes(CUT, false) {
        assert!(check(&body, &reply, false, &["early_end"]).findings[0].advice.contains("not known"));
    }
    check(&json!({"prompt": "Who?", "json_schema": person()}), &json!({"content": VALID}).to_string(), true, &[]);
}

#[test]
fn an_output_is_judged_by_the_schema_and_not_by_our_style() {
    let body = chat(json!({"json_schema": person()}));
    for output in ["{\"name\": \"Ada\", \"age\": 34}\r\n", "\n{\n    \"age\": 34.0,   \"n\\u0061me\": \"é\"\n}"] {
        check(&body, output, true, &[]);
    }
    check(&chat(json!({"regex": "yes|no"})), "yes\n", true, &[]);
}

#[test]
fn an_output_with_a_replys_members_is_still_an_output() {
    for output in [json!({"content": "a"}), json!({"choices": [{"text": "a"}], "model": "b"}), json!({"error": "c"})] {
        check(&json!({"prompt": "?", "json_schema": {"const": output}}), &output.to_string(), true, &[]);
    }
}

#[test]
fn the_usual_causes_are_named_where_they_begin() {
    let body = chat(json!({"json_schema": person(), "max_tokens": 8}));
    let spaces = " ".repeat(30);
    for (output, valid, causes) in [
        (format!("{{\"name\": \"Ada\", \"age\":»{spaces}"), false, &["whitespace", "early_end"][..]),
        (format!("{VALID}»{}", "\n".repeat(30)), true, &["whitespace"]),
        (format!("»```json\n{VALID}\n```\n"), false, &["fence"]),
        ("»Here:\n```\n{\"name\": 1}\n```".into(), false, &["prose_before", "fence", "keyword"]),
        (format!("»the person is {VALID}"), false, &["prose_before"]),
        (format!("»<think>{{hm}}</think>\n{VALID}"), false, &["reasoning"]),
        (format!("{VALID}»\nI hope that helps! {{}}"), false, &["prose_after"]),
        (r#"{"name": "Ada", "age": »"34"}"#.into(), false, &["keyword"]),
        (r#"{"name": "Ada"»}"#.into(), false, &["keyword"]),
        (r#"{"name": "Ada"»; "age": 34}"#.into(), false, &["no_match"]),
        (format!("{CUT}»"), false, &["early_end"]),
    ] {
        let report = check(&body, &output.replace('»', ""), valid, causes);
        assert_eq!(report.findings[0].offset, output.find('»'), "{output}");
    }
    check(&body, &format!("{{\n{spaces}\"name\": \"{spaces}\", \"age\": 1}}"), true, &[]);
    let dropped = &report(&body, r#"{"name": "Ada", "age": 340}"#).findings[0];
    assert_eq!((dropped.keyword.as_deref(), dropped.title.as_str()), (Some("maximum"), "The output breaks `maximum`"));
    assert!(report(&body, CUT).findings[0].evidence.ends_with("inside a key, and the request allowed 8 tokens."));
}

#[test]
fn calls_are_held_against_their_tools() {
    let tools = json!([{"type": "function", "function": {"name": "add", "parameters": person()}}]);
    let body = chat(json!({"tools": tools, "tool_choice": "required"}));
    let delta = |call: Value| json!({"object": "chunk", "choices": [{"delta": {"tool_calls": [call]}}]});
    let call = |name: &str, arguments: Value| {
        json!({"done": true, "message": {"tool_calls": [{"function": {"name": name, "arguments": arguments}}]}})
            .to_string()
    };
    check(&body, &call("add", json!({"age": 1, "name": "A"})), true, &[]);
    check(&body, &call("add", json!({"age": 1})), false, &["keyword"]);
    check(&body, &call("sub", json!({})), false, &["unknown_tool"]);
    check(&body, r#"{"name": "add", "arguments": {}}"#, false, &["call_in_content", "missing_call"]);
    let start = delta(json!({"index": 0, "function": {"name": "add", "arguments": CUT}}));
    let rest = delta(json!({"index": 0, "function": {"arguments": "ge\": 3}"}}));
    check(&body, &events([start.clone(), rest]), true, &[]);
    let broken = check(&body, &(events([start]) + "data: {\"obj"), false, &["early_end"]);
    assert!(broken.findings[0].evidence.contains("the stream breaks off"));
}

#[test]
fn an_error_or_half_a_reply_is_not_taken_for_an_output() {
    let body = chat(json!({"json_schema": person()}));
    let report = check(&body, r#"{"error": {"message": "no such model"}}"#, false, &["server_error"]);
    assert!(report.findings[0].evidence.contains("no such model"));
    let half = Pasted::parse(&body.to_string(), r#"{"id": "1", "object": "chat.completion", "choi"#);
    assert!(half.err().unwrap().message.starts_with("the reply: it was copied in part"));
}

#[test]
fn a_reply_is_known_even_if_the_schema_has_its_words_as_values() {
    let body = json!({"prompt": "State?", "format": {"enum": ["done", "error", "stop"]}});
    check(&body, &json!({"response": "\"done\"", "done": true}).to_string(), true, &[]);
}

#[test]
fn a_reply_with_text_around_it_is_not_taken_for_the_output() {
    let body = json!({"prompt": "Age?", "format": {"type": "integer"}}).to_string();
    let reply = json!({"response": "7", "done": true, "done_reason": "stop"});
    for pasted in [format!("```json\n{reply}\n```"), format!("HTTP/1.1 200 OK\n\n{reply}")] {
        assert!(Pasted::parse(&body, &pasted).is_err_and(|fault| fault.message.contains("other text around it")));
    }
}
