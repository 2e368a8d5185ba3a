//! From a reply's parts back to the text that a model writes: the inverse of [`ReplyParser`](crate::ReplyParser).

use railmask_protocol::{CallFormat, Composition, Message, Thinking, ToolCall, Wrapper};

use crate::pattern;

/// The reasoning, content and tool calls of `reply` as one output. Without a think block the reasoning is left out.
pub fn write_reply(reply: &Message, composition: &Composition) -> String {
    let mut text = String::new();
    let gap = if composition.wrapper.is_some() { "" } else { "\n" };
    if let Some((Thinking { open, close }, thought)) = composition.thinking.as_ref().zip(reply.reasoning.as_deref()) {
        text.extend(open.iter().flat_map(|open| [open, gap]).chain([thought, gap, close, gap, gap]));
    }
    let format = composition.calls.as_ref().map(|calls| calls.format.clone()).unwrap_or_default();
    let wrapper = match (&composition.wrapper, reply.tool_calls.is_empty()) {
        (Some(_), false) if reply.content.is_empty() => None,
        (Some(wrapper), false) => format.preamble.as_ref().or(Some(wrapper)),
        (wrapper, _) => wrapper.as_ref(),
    };
    match wrapper {
        Some(Wrapper { open, close }) => text.extend([open.as_str(), &reply.content, close]),
        None if reply.content.is_empty() || reply.tool_calls.is_empty() => text += &reply.content,
        None => text.extend([&reply.content, "\n"]),
    }
    text + &write_calls(&format, &reply.tool_calls)
}

/// The calls of one reply, as a model writes them. Arguments that are not JSON stand as they are.
pub fn write_calls(format: &CallFormat, calls: &[ToolCall]) -> String {
    let (mut text, start) = (String::new(), format.starts.first().map_or("", String::as_str));
    let next = format.next.clone().unwrap_or_else(|| [&format.end, "\n", start].concat());
    for (index, call) in calls.iter().enumerate() {
        text += &pattern::fill(if index == 0 { start } else { &next }, &call.name, index);
        match format.markup.as_ref().zip(serde_json::from_str(&call.arguments).ok()) {
            Some((markup, arguments)) => text += &markup.write(&arguments),
            None => text += &call.arguments,
        }
    }
    text.extend(calls.len().checked_sub(1).map(|index| pattern::fill(&format.end, "", index)));
    text
}
