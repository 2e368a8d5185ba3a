//! The replies of each protocol, streamed and whole, and the guards in front of them. `tests/clients` has each
//! protocol's official client, and `src/api/tests.rs` what their bodies mean.

mod anthropic;
mod completions;
mod guards;
mod ollama;
mod reported;
mod responses;

use serde_json::{Value, json};

use crate::support::*;

const RESPONSES: &str = "/v1/responses";
const MESSAGES: &str = "/v1/messages";
const OLLAMA_CHAT: &str = "/api/chat";

/// Its arguments hold a number that a double cannot.
const BIG: &str = r#"{"n": 12345678901234567890123}"#;

fn big_schema() -> Value {
    object(json!({"n": {"type": "integer"}}))
}

fn call(name: &str, arguments: &str) -> String {
    format!("<tool_call>\n{{\"name\": \"{name}\", \"arguments\": {arguments}}}\n</tool_call>")
}

/// A reasoning model that wants to write this text.
fn thinker(text: &str) -> Served {
    let mut model = writes(text);
    let template = "{% for m in messages %}<|user|>{% if m.reasoning_content %}<think>{{ m.reasoning_content }}</think>\
                    {% endif %}{{ m.content }}<|end|>{% endfor %}{% if add_generation_prompt %}<|assistant|>{% endif %}";
    model.template = Some(template.into());
    Served::new(model)
}

/// A model that thinks, says something, and calls `rate` and then `big`.
fn busy_agent() -> Served {
    thinker(&format!("<think>Hm é.</think>So.{}\n{}", call("rate", r#"{"score": 4}"#), call("big", BIG)))
}

/// A model whose logits turn to NaN after two tokens.
fn failing() -> Served {
    Served::new(scripted(|_, output, logits| logits[97] = if output.len() < 2 { 20.0 } else { f32::NAN }))
}

/// The events of a stream, each of which must be named after its `type`.
#[track_caller]
fn typed_events(served: &Served, path: &str, body: &Value) -> Vec<Value> {
    let reply = served.post(path, &with(body.clone(), json!({"stream": true})));
    let events: Vec<Value> = reply.events().into_iter().map(|data| serde_json::from_str(data).unwrap()).collect();
    let names = reply.text().lines().filter_map(|line| line.strip_prefix("event: "));
    assert_eq!(Vec::from_iter(names), Vec::from_iter(events.iter().map(|event| text(&event["type"]))));
    events
}

/// The types of these events, with each run of one type as one.
fn stages(events: &[Value]) -> Vec<&str> {
    let mut stages = Vec::from_iter(events.iter().map(|event| text(&event["type"])));
    stages.dedup();
    stages
}

/// The texts at `pointer` in those of `values` that have one, joined.
fn joined(values: &[Value], pointer: &str) -> String {
    values.iter().filter_map(|value| value.pointer(pointer)?.as_str()).collect()
}

#[track_caller]
fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}
