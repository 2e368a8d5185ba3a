//! A reply says where a bound kept the model from writing what it wanted.

use railmask::model::llama::LoadOptions;
use railmask::runner::RunnerOptions;
use railmask::server::ServerOptions;
use railmask_chat::hermes;
use railmask_tiny_model::TinyModel;
use serde_json::{Value, json};

use crate::support::*;

/// The choice of a whole reply. The last chunk of the same reply, streamed, lists the same cuts.
#[track_caller]
fn choice(served: &Served, more: Value) -> Value {
    let body = with(ask(json!({"temperature": 0, "max_tokens": 150})), more);
    let choice = served.post(CHAT, &body).ok()["choices"][0].take();
    let stream = served.stream(&body);
    let last: Value = serde_json::from_str(stream.events().iter().rev().nth(1).unwrap()).unwrap();
    for name in ["cut", "cut_by", "cut_in_call"] {
        assert_eq!(last["choices"][0][name], choice[name]);
    }
    choice
}

#[test]
fn each_bound_that_masks_the_first_choice_is_listed_once() {
    let cases = [
        (json!({"type": "string", "maxLength": 8}), r#""San Francisco""#, "maxLength"),
        (json!({"type": "integer", "maximum": 100}), "250", "maximum"),
        (json!({"type": "array", "items": {"enum": ["x"]}, "maxItems": 2}), r#"["x","x","x","x"]"#, "maxItems"),
    ];
    for (schema, value, keyword) in cases {
        let served = Served::new(writes(&format!(r#"{{"a":{value}}}"#)));
        // Under compact whitespace all that follows the bound is forced, and with logprobs the steps are traced.
        for more in [json!({}), json!({"whitespace": "compact"}), json!({"whitespace": "compact", "logprobs": true})] {
            let choice = choice(&served, with(more, json!({"json_schema": object(json!({"a": schema}))})));
            assert_eq!((&choice["cut"], &choice["cut_by"]), (&json!(["/a"]), &json!([keyword])), "{choice}");
        }
    }
}

#[test]
fn a_value_that_just_fits_is_not_cut() {
    let schema = object(json!({"a": {"maxLength": 3}, "b": {"maximum": 25}, "c": {"maxItems": 1}}));
    let text = r#"{"a":"Rio","b":25,"c":[1]}"#;
    let choice = choice(&Served::new(writes(text)), json!({"json_schema": schema, "whitespace": "compact"}));
    assert_eq!((&choice["message"]["content"], &choice["cut"]), (&json!(text), &json!([])));
}

#[test]
fn the_model_is_asked_even_where_a_bound_ends_the_whole_output() {
    let served = Served::new(writes("250"));
    let cases = [
        (json!({"json_schema": {"type": "integer", "maximum": 100}}), "maximum"),
        (json!({"json_schema": {"type": "integer", "maximum": 100}, "max_tokens": 2}), "maximum"),
        (json!({"guided_regex": "[0-9]{1,2}"}), "repeat"),
    ];
    for (more, keyword) in cases {
        let choice = choice(&served, more);
        assert_eq!((&choice["message"]["content"], &choice["finish_reason"]), (&json!("25"), &json!("stop")));
        assert_eq!((&choice["cut"], &choice["cut_by"]), (&json!([""]), &json!([keyword])));
    }
}

#[test]
fn a_cut_in_a_tool_call_says_which_call() {
    let calls = [hermes::write("rate", r#"{"score":4}"#), hermes::write("rate", r#"{"score":9}"#)].join("\n");
    let choice = choice(&Served::new(writes(&calls)), json!({"tools": [tool("rate", score_schema())]}));
    assert_eq!(choice["message"]["tool_calls"].as_array().unwrap().len(), 2);
    let listed = ["cut", "cut_by", "cut_in_call"].map(|name| choice[name].clone());
    assert_eq!(listed, [json!(["/score"]), json!(["maximum"]), json!([1])]);
}

#[test]
fn the_real_model_is_seen_to_be_cut() {
    let (path, _turn) = default_model();
    let model = load(&path, LoadOptions { context: Some(512), ..LoadOptions::default() });
    let served = Served::with(model, RunnerOptions::default(), ServerOptions::default());
    let schema = object(json!({"city": {"type": "string", "maxLength": 8}}));
    let messages = json!([{"role": "user", "content": "She lives in San Francisco. Which city does she live in?"}]);
    let choice = choice(&served, json!({"json_schema": schema, "messages": messages}));
    assert_eq!((&choice["cut"], &choice["cut_by"]), (&json!(["/city"]), &json!(["maxLength"])), "{choice}");
    let city = |choice: Value| choice["message"]["content"].as_str().unwrap().parse::<Value>().unwrap()["city"].take();
    assert_eq!(city(choice), "San");
    let filled = self::choice(&served, json!({"json_schema": schema, "messages": messages, "mid_word_cuts": true}));
    assert_eq!(city(filled).as_str().unwrap().len(), 8);
}

#[test]
fn generate_tells_of_a_cut_on_standard_error_in_json_and_in_a_batch() {
    let workdir = Workdir::new(TinyModel::default());
    workdir.write("short.json", object(json!({"a": {"type": "string", "maxLength": 1}})));
    // Random weights never want to close a string.
    let command = "generate -m tiny.gguf --temperature 0 --schema short.json";
    let ran = workdir.run(command, &["Hello"]);
    ran.fails(0, &["warning: /a was cut by maxLength"]);
    workdir.write("in.jsonl", json!({"prompt": "Hello"}));
    workdir.run(command, &["--batch", "in.jsonl", "--out", "out.jsonl"]).fails(0, &[]);
    for line in [&workdir.run(command, &["--json", "Hello"]).lines()[0], &json_lines(&workdir.read("out.jsonl"))[0]] {
        assert_eq!((&line["cut"], &line["cut_by"]), (&json!(["/a"]), &json!(["maxLength"])));
    }
}
