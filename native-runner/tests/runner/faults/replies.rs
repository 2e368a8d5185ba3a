//! Replies in the wrong shape, and constraints that got lost on the way in.

use railmask_chat::hermes;
use serde_json::{Value, json};

use crate::scripted_model::Scripted;
use crate::support::*;

const ANSWER: &str = r#"{"score": 4}"#;
const MAY_THINK: &str = "{% if enable_thinking is defined and not enable_thinking %}{% endif %}{# <think> #}";

fn with_template(model: Scripted, tail: &str) -> Served {
    let mut model = model;
    model.template = Some(format!("{TEMPLATE}{tail}"));
    Served::new(model)
}

#[test]
fn thinking_is_free_and_the_content_alone_is_constrained() {
    // A script's output starts with what the template put after the role.
    let text = format!("<think>Not {{JSON}}.</think>\n\n{ANSWER}");
    for template in [MAY_THINK, "<think>"] {
        let answer =
            with_template(writes(&text), template).chat_both_ways(&ask(json!({"json_schema": score_schema()})));
        assert_eq!(
            (answer.reasoning.as_str(), answer.content.as_str(), answer.finish.as_str()),
            ("Not {JSON}.", ANSWER, "stop")
        );
    }
}

#[test]
fn content_is_valid_with_thinking_on_off_and_unset() {
    for template in [MAY_THINK, "<think>", ""] {
        for text in ["<think>Hm.</think>Plain text.", "Plain text.</think>Plain text."] {
            let served = with_template(writes(text), template);
            for think in [json!(true), json!(false), Value::Null] {
                let kwargs = json!({"enable_thinking": think});
                let body =
                    ask(json!({"json_schema": score_schema(), "chat_template_kwargs": kwargs, "max_tokens": 300}));
                let answer = served.chat_both_ways(&body);
                assert_valid(&score_schema(), &answer.content);
                assert!(think != false || answer.reasoning.is_empty(), "{answer:?}");
            }
        }
    }
}

#[test]
fn without_a_think_block_all_output_is_content() {
    let served = with_template(writes(ANSWER), MAY_THINK);
    for body in [ask(json!({"json_schema": score_schema(), "think": true})), ask(json!({}))] {
        let answer = served.chat_both_ways(&body);
        assert_eq!((answer.reasoning.as_str(), answer.content.as_str()), ("", ANSWER));
    }
}

#[test]
fn a_constraint_that_cannot_be_compiled_is_a_400_before_any_token() {
    let served = Served::new(babbles());
    let cases = [
        (json!({"grammar": "root ::= missing"}), "missing"),
        (json!({"guided_regex": "(a"}), "column"),
        (json!({"response_format": {"type": "structural_tag", "format": {"type": "tag"}}}), "/format"),
        (json!({"json_schema": {"properties": {"a": {"type": "strin"}}}}), "/properties/a/type"),
        (json!({"json_schema": {"$ref": "other.json"}}), "other.json"),
        (
            json!({"tools": [tool("fine", json!({})), tool("broken", json!({"type": "object", "required": 1}))]}),
            "\"broken\"",
        ),
    ];
    for (fields, named) in cases {
        assert_says(served.post(CHAT, &ask(fields.clone())).error(400), &[named]);
        assert_says(served.stream(&ask(fields)).error(400), &[named]);
    }
    assert_eq!(served.metric("forward_passes_total") + served.metric("tokens_generated_total"), 0);
}

#[test]
fn every_known_constraint_field_is_enforced_or_refused() {
    let (served, schema) = (Served::new(babbles()), json!({"type": "object", "enum": [{"a": 1}]}));
    let (regex, grammar) = (r#"\{"a":1\}"#, r#"root ::= "{\"a\":1}""#);
    let tag = json!({"type": "structural_tag", "format": {"type": "json_schema", "json_schema": schema}});
    let enforced = [
        json!({"response_format": tag}),
        json!({"structured_outputs": {"structural_tag": tag.to_string()}}),
        json!({"structural_tag": tag}),
        json!({"response_format": {"type": "json_schema", "json_schema": {"name": "a", "strict": true, "schema": schema}}}),
        json!({"response_format": {"type": "json_schema", "schema": schema}}),
        json!({"response_format": {"type": "json_object", "schema": schema}}),
        json!({"response_format": {"type": "json_object"}, "guided_json": schema}),
        json!({"response_format": {"type": "text"}, "json_schema": schema, "grammar": ""}),
        json!({"guided_json": schema.to_string(), "guided_decoding_backend": "outlines"}),
        json!({"guided_regex": regex}),
        json!({"guided_choice": ["{\"a\":1}"]}),
        json!({"guided_grammar": grammar}),
        json!({"grammar": grammar, "grammar_lazy": false, "grammar_triggers": []}),
        json!({"regex": regex}),
        json!({"structured_outputs": {"json": schema, "regex": null}}),
        json!({"structured_outputs": {"regex": regex}}),
        json!({"structured_outputs": {"choice": ["{\"a\":1}"]}}),
        json!({"structured_outputs": {"grammar": grammar}}),
    ];
    for fields in enforced {
        let fields = with(fields, json!({"whitespace": "compact"}));
        assert_eq!(served.chat(&ask(fields.clone())).content, r#"{"a":1}"#, "{fields}");
        let reply = served.post(COMPLETIONS, &with(fields, json!({"prompt": "a"}))).ok();
        assert_eq!(reply["choices"][0]["text"], r#"{"a":1}"#);
    }
    for fields in
        [json!({"response_format": {"type": "json_object"}}), json!({"structured_outputs": {"json_object": true}})]
    {
        assert_valid(&json!({"type": "object"}), &served.chat(&with(ask(fields), json!({"max_tokens": 30}))).content);
    }
    let refused = [
        (json!({"response_format": {"type": "structural"}}), "response_format.type"),
        (
            json!({"response_format": {"type": "json_schema", "json_schema": schema}}),
            "response_format.json_schema.schema",
        ),
        (json!({"response_format": {"type": "text", "schema": schema}}), "response_format.schema"),
        (json!({"response_format": "json"}), "response_format"),
        (json!({"structured_outputs": {"lark": "a"}}), "structured_outputs.lark"),
        (json!({"grammar": grammar, "grammar_lazy": true}), "grammar_lazy"),
        (json!({"grammar": grammar, "guided_regex": "a"}), "guided_regex"),
        (json!({"guided_jsno": schema}), "guided_jsno"),
        (json!({"responseFormat": {"type": "json_object"}}), "responseFormat"),
        (json!({"extra_body": {"guided_json": schema}}), "extra_body"),
        (json!({"format": schema}), "format"),
        (json!({"functions": [{"name": "f"}]}), "functions"),
    ];
    for (fields, param) in refused {
        let reply = served.stream(&ask(fields));
        assert_says(reply.error(400), &[param]);
        assert_eq!(reply.json()["error"]["param"], param);
    }
    let twice = r#"{"prompt": "a", "guided_regex": "a", "guided_regex": null}"#;
    assert_says(served.post(COMPLETIONS, &twice).error(400), &["twice"]);
}

/// `tests/clients` has the official client's stream helper rebuild such calls.
#[test]
fn every_streamed_tool_call_has_its_own_index() {
    let calls = [("rate", ANSWER), ("add", r#"{"name": "}", "admin": true}"#), ("rate", r#"{"score": 1}"#)];
    let served = Served::new(writes(&format!(
        "On it.\n{}",
        calls.map(|(name, arguments)| hermes::write(name, arguments)).join("\n")
    )));
    let body = ask(json!({"tools": [tool("rate", score_schema()), tool("add", person_schema())]}));
    let answer = served.chat_both_ways(&body);
    assert_eq!(answer.calls, calls.map(|(name, arguments)| (name.to_owned(), arguments.to_owned())));
    assert_eq!((answer.content.as_str(), answer.finish.as_str()), ("On it.", "tool_calls"));

    let (reply, mut ids) = (served.stream(&body), Vec::new());
    for chunk in reply.events().iter().filter_map(|event| serde_json::from_str::<Value>(event).ok()) {
        for call in chunk["choices"][0]["delta"]["tool_calls"].as_array().into_iter().flatten() {
            ids.extend(call["id"].as_str().map(str::to_owned));
            assert_eq!(call["index"], ids.len() - 1);
        }
    }
    ids.dedup();
    assert_eq!(ids.len(), 3);
}

#[test]
fn streamed_usage_is_one_last_chunk_with_no_choices() {
    let (served, body) = (Served::new(writes("abc")), ask(json!({"n": 2, "stream_options": {"include_usage": true}})));
    let reply = served.stream(&body);
    let events = reply.events();
    let [chunks @ .., usage, "[DONE]"] = &events[..] else { panic!("{events:?}") };
    let usage: Value = serde_json::from_str(usage).unwrap();
    assert_eq!(usage["choices"], json!([]));
    let counts =
        ["prompt_tokens", "completion_tokens", "total_tokens"].map(|name| usage["usage"][name].as_u64().unwrap());
    assert_eq!(counts, [8, 6, 14]);
    assert!(chunks.iter().all(|chunk| chunk.contains(r#""usage":null"#)));
    assert!(!served.stream(&ask(json!({}))).text().contains("usage"));
}

#[test]
fn keys_come_in_the_order_that_the_schema_has() {
    let schema = object(json!({"z": {"type": "null"}, "m": {"type": "null"}, "a": {"type": "null"}}));
    let served = Served::new(prefers(&[b'a'.into(), b'm'.into()]));
    let format = json!({"type": "json_schema", "json_schema": {"name": "order", "schema": schema}});
    let keys = |text: &str| assert_valid(&schema, text).as_object().unwrap().keys().cloned().collect::<String>();
    assert_eq!(keys(&served.chat(&ask(json!({"response_format": format}))).content), "zma");
    assert_eq!(keys(&served.chat(&ask(json!({"response_format": format, "key_order": "any"}))).content), "amz");
    let named = json!({"type": "function", "function": {"name": "f"}});
    assert_eq!(
        keys(&served.chat(&ask(json!({"tools": [tool("f", schema.clone())], "tool_choice": named}))).calls[0].1),
        "zma"
    );
}
