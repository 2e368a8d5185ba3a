//! From a reply's parts back to the text that a model writes: the inverse of [`ReplyParser`](crate::ReplyParser).

use railmask_protocol::{Message, Thinking};

use crate::hermes;

/// The reasoning, content and tool calls of `reply` as one output. Without `thinking` the reasoning is left out.
pub fn write_reply(reply: &Message, thinking: Option<&Thinking>) -> String {
    let mut text = String::new();
    if let Some((Thinking { open, close }, thought)) = thinking.zip(reply.reasoning.as_deref()) {
        text.extend(open.iter().flat_map(|open| [open, "\n"]).chain([thought, "\n", close, "\n\n"]));
    }
    text += &reply.content;
    for (index, call) in reply.tool_calls.iter().enumerate() {
        let gap = if index > 0 || !reply.content.is_empty() { "\n" } else { "" };
        text.extend([gap, &hermes::write(&call.name, &call.arguments)]);
    }
    text
}
