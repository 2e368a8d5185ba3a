//! Converts messages and tools to the values that a chat template expects, and to plain text where it does not support
//! them.

use railmask_protocol::{Message, Role, Tool, ToolCall};
use serde_json::{Value, json};

use super::jinja::spaced_json;
use crate::hermes;

/// JSON text as a value, or as a string if it is not JSON.
fn parsed(json: &str) -> Value {
    serde_json::from_str(json).unwrap_or_else(|_| json.into())
}

pub(super) fn tool_value(tool: &Tool) -> Value {
    let description = tool.description.as_deref().unwrap_or_default();
    let mut parameters = parsed(&tool.parameters);
    tidy_schema(&mut parameters);
    let function = json!({"name": tool.name, "description": description, "parameters": parameters});
    json!({"type": "function", "function": function})
}

/// Normalises a `required` that is null and a `properties` that is no object. The engine tolerates both, but templates
/// loop over them and fail.
fn tidy_schema(schema: &mut Value) {
    let Some(keywords) = schema.as_object_mut() else { return };
    if keywords.get("required").is_some_and(Value::is_null) {
        keywords.shift_remove("required");
    }
    match keywords.get_mut("properties") {
        Some(Value::Object(properties)) => properties.values_mut().for_each(tidy_schema),
        Some(empty) => *empty = json!({}),
        None => {}
    }
}

pub(super) fn message_value(message: &Message, in_parts: bool) -> Value {
    let content = if in_parts { json!([{"type": "text", "text": message.content}]) } else { json!(message.content) };
    let mut value = json!({"role": message.role, "content": content});
    let optional =
        [("name", &message.name), ("reasoning_content", &message.reasoning), ("tool_call_id", &message.tool_call_id)];
    for (key, text) in optional.into_iter().filter_map(|(key, text)| Some((key, text.as_deref()?))) {
        value[key] = text.into();
    }
    if !message.tool_calls.is_empty() {
        let call = |call: &ToolCall| {
            let function = json!({"name": call.name, "arguments": parsed(&call.arguments)});
            json!({"id": call.id, "type": "function", "function": function})
        };
        value["tool_calls"] = message.tool_calls.iter().map(call).collect();
    }
    value
}

/// Rewrites a conversation for a template that does not know tools, or not in the form that the runner enforces. The
/// calls and their results become text of assistant and user messages.
pub(super) fn inline_tool_calls(messages: &mut Vec<Message>) {
    let mut rewritten: Vec<Message> = Vec::with_capacity(messages.len() + 1);
    for mut message in messages.drain(..) {
        for call in std::mem::take(&mut message.tool_calls) {
            let gap = if message.content.is_empty() { "" } else { "\n" };
            message.content.extend([gap, &hermes::write(&call.name, &call.arguments)]);
        }
        if message.role == Role::Tool {
            let result = format!("<tool_response>\n{}\n</tool_response>", message.content);
            // Many templates insist that the user and the assistant take turns.
            match rewritten.last_mut().filter(|last| last.role == Role::User) {
                Some(last) => last.content.extend(["\n", &result]),
                None => rewritten.push(Message::new(Role::User, result)),
            }
        } else {
            rewritten.push(message);
        }
    }
    *messages = rewritten;
}

/// The system text that lists `tools`, for a template that cannot show them itself.
pub(super) fn describe_tools(tools: &[Tool]) -> String {
    let list: Vec<String> = tools.iter().map(|tool| spaced_json(&tool_value(tool)["function"])).collect();
    let example = hermes::write("the function's name", "{the arguments}");
    format!("You can call these functions:\n{}\n\nTo call one, write:\n{example}", list.join("\n"))
}

/// Moves a think block that a client left in an earlier answer to where templates look for it.
pub(super) fn extract_reasoning(message: &mut Message, open: &str, close: &str) {
    if message.role == Role::Assistant
        && message.reasoning.is_none()
        && let Some((thought, answer)) = message.content.split_once(close)
    {
        message.reasoning = Some(thought.trim().trim_start_matches(open).trim().to_owned());
        message.content = answer.trim_start().to_owned();
    }
}
