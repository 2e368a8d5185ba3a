//! The tool-call format of the Hermes and Qwen3 models, which is also the one for a model that has none:
//!
//! ```text
//! <tool_call>
//! {"name": "get_weather", "arguments": {"city": "Oslo"}}
//! </tool_call>
//! ```

use railmask_protocol::{CallFormat, ToolCall};

/// The whole text of a call to the function `name`, with `arguments` as JSON text.
pub fn write(name: &str, arguments: &str) -> String {
    let call = ToolCall { id: String::new(), name: name.into(), arguments: arguments.into() };
    crate::write_calls(&CallFormat::default(), &[call])
}
