//! The tool-call format of the Hermes and Qwen models, which every model is held to:
//!
//! ```text
//! <tool_call>
//! {"name": "get_weather", "arguments": {"city": "Oslo"}}
//! </tool_call>
//! ```
//!
//! A call is [`OPEN`], [`head`], the arguments, [`TAIL`] and [`CLOSE`].

/// The marker that opens a call.
pub const OPEN: &str = "<tool_call>";
/// The text between the arguments and the closing marker.
pub const TAIL: &str = "}\n";
/// The marker that closes a call.
pub const CLOSE: &str = "</tool_call>";

/// The text between the opening marker and the arguments of the function `name`.
pub fn head(name: &str) -> String {
    format!("\n{{\"name\": {}, \"arguments\": ", serde_json::Value::from(name))
}

/// The whole text of a call to the function `name`, with `arguments` as JSON text.
pub fn write(name: &str, arguments: &str) -> String {
    [OPEN, &head(name), arguments, TAIL, CLOSE].concat()
}
