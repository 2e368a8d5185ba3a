//! Every field of a request is honoured, refused or warned about.

use railmask_chat::hermes;
use railmask_tiny_model::TinyModel;
use serde_json::{Value, json};

use crate::support::*;

fn warnings(served: &Served, more: Value) -> String {
    let body = with(ask(json!({"max_tokens": 60})), more);
    let whole = served.post(CHAT, &body).ok()["warnings"].take();
    let first: Value = serde_json::from_str(served.stream(&body).events()[0]).unwrap();
    assert_eq!(first["warnings"], whole);
    whole.as_array().map_or(String::new(), |all| Vec::from_iter(all.iter().map(|one| one.as_str().unwrap())).join("\n"))
}

#[test]
fn stop_ends_the_free_text_beside_tools_and_never_a_call() {
    let arguments = r#"{"name": "END", "admin": true}"#;
    let body = ask(json!({"tools": [tool("add", person_schema())], "stop": ["END", "\n\n"], "max_tokens": 200}));
    let answer = Served::new(writes("No need. END And more")).chat_both_ways(&body);
    assert_eq!((answer.content.as_str(), answer.finish.as_str()), ("No need. ", "stop"));
    let text = format!("So. {}Done.END And more", hermes::write("add", arguments));
    let answer = Served::new(writes(&text)).chat_both_ways(&body);
    assert_eq!((answer.content.as_str(), answer.finish.as_str()), ("So.Done.", "tool_calls"));
    assert_eq!(answer.calls, [("add".to_owned(), arguments.to_owned())]);
}

#[test]
fn a_field_that_would_change_the_result_is_refused_unless_it_is_neutral() {
    let served = Served::new(writes("Hi"));
    let cases = [
        ("prompt_logprobs", json!(0), Value::Null),
        ("typical_p", json!(0.9), json!(1.0)),
        ("mirostat", json!(2), json!(0)),
        ("dry_multiplier", json!(0.8), json!(0.0)),
        ("add_generation_prompt", json!(false), json!(true)),
        ("add_special_tokens", json!(true), json!(false)),
        ("include_stop_str_in_output", json!(true), json!(false)),
        ("modalities", json!(["text", "audio"]), json!(["text"])),
        ("options", json!({"temperature": 0}), json!({})),
        ("system", json!("Be brief."), json!("")),
        ("do_sample", json!(false), json!(true)),
        ("echo", json!(true), json!(false)),
    ];
    for (name, changing, neutral) in cases {
        assert_says(served.post(CHAT, &ask(json!({name: changing}))).error(400), &[name, "not supported"]);
        assert_eq!(warnings(&served, json!({name: neutral})), "");
    }
}

#[test]
fn n_probs_gives_log_probabilities() {
    let reply = Served::new(writes("Hi")).post(CHAT, &ask(json!({"n_probs": 3}))).ok();
    assert_eq!(reply["choices"][0]["logprobs"]["content"][0]["top_logprobs"].as_array().unwrap().len(), 3);
}

#[test]
fn repeat_last_n_is_the_window_of_the_penalties() {
    let served = Served::new(prefers(&b"abcd".map(u32::from)));
    let text = |window: i32| {
        let body = json!({"presence_penalty": 50, "repeat_last_n": window, "temperature": 0, "max_tokens": 4});
        served.chat(&ask(body)).content
    };
    assert_eq!([0, 1, 2, -1].map(text), ["aaaa", "abab", "abca", "abcd"]);
}

#[test]
fn warnings_reach_the_client() {
    let served = Served::new(writes("Hi"));
    let misspelt = object(json!({"a": {"type": "boolean", "maxLenght": 3}}));
    assert_says(warnings(&served, json!({"json_schema": misspelt})), &["in the constraint", "maxLenght", "maxLength"]);
    assert_says(warnings(&served, json!({"temprature": 0})), &["\"temprature\" is not known"]);
    assert_says(warnings(&served, json!({"stram": false})), &["\"stram\" is not known"]);
    assert_says(warnings(&served, json!({"guided_choice": ["a"], "stop": "."})), &["stop has no effect"]);
    assert_eq!(
        warnings(&served, json!({"json_schema": score_schema(), "user": "me", "thinking": false, "top_k": 9.0})),
        ""
    );
}

#[test]
fn a_sloppy_tool_is_taken_with_a_warning() {
    let served = Served::new(writes(&hermes::write("sloppy", "{}")));
    let schemas = [
        json!({"type": "object", "properties": {"q": {"type": "string", "required": false}}, "required": []}),
        json!({"type": "object", "properties": {"q": {"type": "string"}}, "required": null}),
        json!({"type": "object", "properties": []}),
    ];
    for schema in schemas {
        let more = json!({"tools": [tool("rate", score_schema()), tool("sloppy", schema)], "max_tokens": 100});
        assert_says(warnings(&served, more.clone()), &["in the parameters of the tool \"sloppy\""]);
        assert_eq!(served.chat(&ask(more)).calls, [("sloppy".to_owned(), "{}".to_owned())]);
    }
    assert_eq!(served.chat(&ask(json!({"tools": [tool("sloppy", json!([]))]}))).calls.len(), 1);
}

#[test]
fn the_sampling_settings_of_the_file_are_the_defaults() {
    let sampling = &[("temp", 0.0), ("top_k", 7.0), ("top_p", 0.5), ("min_p", 0.25), ("penalty_repeat", 1.5)];
    let served = Served::tiny(TinyModel { sampling, ..TinyModel::default() });
    let used = |settings: Value| {
        let run = served.socket().ask(start(1, None, with(settings, json!({"max_tokens": 12}))));
        (serde_json::to_value(&run.header.as_ref().unwrap().request.settings).unwrap(), run.tokens())
    };
    let (settings, tokens) = used(json!({"seed": 1}));
    let names = ["temperature", "top_k", "top_p", "min_p", "repeat_penalty", "repeat_last_n"];
    assert_eq!(json!(names.map(|name| &settings[name])), json!([0.0, 7, 0.5, 0.25, 1.5, 64]));
    assert_eq!(used(json!({"seed": 2})).1, tokens);
    let (settings, hotter) = used(json!({"seed": 2, "temperature": 5, "top_p": 1, "min_p": 0}));
    assert!(settings["temperature"] == 5.0 && settings["top_k"] == 7 && hotter != tokens);
}

#[test]
fn sampling_settings_of_the_file_that_cannot_be_followed_get_a_warning() {
    let workdir = Workdir::new(TinyModel { sampling: &[("top_p", 7.0), ("mirostat", 2.0)], ..TinyModel::default() });
    workdir
        .run("generate -m tiny.gguf --max-tokens 1 Hi", &[])
        .fails(0, &["top_p must be", "general.sampling.mirostat"]);
}
