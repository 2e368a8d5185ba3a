//! What the tests share: models of three kinds, a server around each, and clients for it.

mod binary;
mod client;
mod models;
mod served;

use std::time::{Duration, Instant};

pub use binary::*;
pub use client::*;
pub use models::*;
use serde_json::{Value, json};
pub use served::*;

/// How long a test waits for anything. It is longer than anything takes on a busy machine, so only a test that would
/// hang gets there.
pub const TEST_TIMEOUT: Duration = Duration::from_secs(120);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < TEST_TIMEOUT, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// Holds a text against a validator that shares no code with the engine.
#[track_caller]
pub fn assert_valid(schema: &Value, text: &str) -> Value {
    let value: Value = serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text:?}"));
    assert!(jsonschema::is_valid(schema, &value), "{text:?} is not valid under {schema}");
    value
}

#[track_caller]
pub fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in {text:?}"));
}

/// An object in which every property is required.
pub fn object(properties: Value) -> Value {
    let required: Vec<&String> = properties.as_object().unwrap().keys().collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

pub fn score_schema() -> Value {
    object(json!({"score": {"type": "integer", "minimum": 1, "maximum": 5}}))
}

pub fn person_schema() -> Value {
    object(json!({"name": {"type": "string", "maxLength": 12}, "admin": {"type": "boolean"}}))
}

/// `base` with the members of `more`.
pub fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    base
}

/// The body of a chat request.
pub fn ask(more: Value) -> Value {
    with(json!({"model": "any", "messages": [{"role": "user", "content": "Hello"}], "seed": 1}), more)
}

pub fn tool(name: &str, parameters: Value) -> Value {
    json!({"type": "function", "function": {"name": name, "parameters": parameters}})
}
