//! `tests/cases/requests.jsonl`: requests that agents send, against the default model.

use railmask::model::llama::LoadOptions;
use railmask::runner::RunnerOptions;
use railmask::server::ServerOptions;

use super::*;

const CASES: &str = include_str!("../../../../tests/cases/requests.jsonl");

/// Whether `reply` is what the case `id` expects.
fn is_expected(id: &str, reply: &Value) -> bool {
    let message = &reply["choices"][0]["message"];
    let is_weather = |arguments: &Value| ["Oslo", "Lima"].iter().any(|&city| *arguments == json!({"city": city}));
    let is_weather_text = |arguments: &str| serde_json::from_str(arguments).is_ok_and(|value| is_weather(&value));
    let calls_weather = |call: &Value| call["name"] == "weather" && is_weather_text(text(&call["arguments"]));
    match id {
        "system-message-mid-conversation" => ["yes", "no"].contains(&text(&message["content"])),
        "auto-with-one-sloppy-tool" => message["role"] == "assistant",
        "structural-tag-format" => {
            let inside =
                text(&message["content"]).strip_prefix("<ask=sky>").and_then(|rest| rest.strip_suffix("</ask>"));
            inside.is_some_and(is_weather_text)
        }
        "custom-tool-with-lark-grammar" => {
            let call = &message["tool_calls"][0];
            call["type"] == "custom" && ["on", "off"].contains(&text(&call["custom"]["input"]))
        }
        "tool-choice-allowed-tools" => message["tool_calls"]
            .as_array()
            .is_some_and(|calls| calls.iter().all(|call| calls_weather(&call["function"]))),
        "responses-api-with-function-tool" => {
            reply["output"][0]["type"] == "function_call" && calls_weather(&reply["output"][0])
        }
        "anthropic-messages-with-tool" => {
            reply["content"][0]["type"] == "tool_use" && is_weather(&reply["content"][0]["input"])
        }
        "continue-final-message" => text(&message["content"]).starts_with(" four"),
        _ => panic!("the case {id} has no check"),
    }
}

#[test]
fn each_request_gets_what_it_expects() {
    let (path, _turn) = default_model();
    let serve = |template: Option<String>| {
        let (mut model, decoder) = load(&path, LoadOptions::default());
        template.into_iter().for_each(|template| model.set_template(template));
        Served::with((model, decoder), RunnerOptions::default(), ServerOptions::default())
    };
    let plain = serve(None);
    for case in CASES.lines().map(|line| line.parse::<Value>().unwrap()) {
        let ask = |served: &Served| served.post(text(&case["path"]), &case["body"]).ok();
        let reply = match case["template"].as_str().map(|name| railmask_test_data::find(&format!("templates/{name}"))) {
            None => ask(&plain),
            Some(Some(template)) => ask(&serve(Some(std::fs::read_to_string(template).unwrap()))),
            Some(None) => continue,
        };
        assert!(is_expected(text(&case["id"]), &reply), "{}: {reply}", case["expect"]);
    }
}
