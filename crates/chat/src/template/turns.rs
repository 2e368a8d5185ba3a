//! Rearranges a conversation for a template that would refuse it, or leave out a call or a result.

use std::collections::VecDeque;

use railmask_protocol::{Message, Role, ToolCall};

use super::system::add_paragraph;

/// What the assistant says between a tool's result and the user, where a template insists that it speaks. Some refuse
/// an empty message too.
const ACKNOWLEDGEMENT: &str = "Noted.";

/// A result is looked for among this many calls of a turn, which keeps the time linear in the conversation.
const MAX_CALLS_SEARCHED: usize = 1024;

/// The ids of calls that a template can show.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum IdStyle {
    #[default]
    Any,
    /// Nine letters and digits, as Mistral's.
    NineCharacters,
    /// `functions.NAME:INDEX`, as Kimi's, where the id is all that names the function.
    NameAndIndex,
}

impl IdStyle {
    /// The id to show for the conversation's call number `index`. It is the same in every later turn, so that the
    /// prompt's prefix stays cached.
    fn id(self, call: &ToolCall, index: usize) -> String {
        let is_short = call.id.len() == 9 && call.id.bytes().all(|byte| byte.is_ascii_alphanumeric());
        let is_named = call.id.starts_with(&format!("functions.{}:", call.name));
        match self {
            Self::NameAndIndex if !is_named => format!("functions.{}:{index}", call.name),
            _ if call.id.is_empty() || self == Self::NineCharacters && !is_short => format!("call{index:05}"),
            _ => call.id.clone(),
        }
    }
}

/// Gives each call an id in `style`, and each result the id of its call: the one that it names, or else the first that
/// has no result yet. With `adds_names`, a result gets its function's name too.
pub(super) fn link_results(messages: &mut [Message], style: IdStyle, adds_names: bool) {
    let (mut unanswered, mut count) = (VecDeque::new(), 0);
    for message in messages {
        if !message.tool_calls.is_empty() {
            unanswered.clear();
        }
        for call in &mut message.tool_calls {
            let id = style.id(call, count);
            unanswered.push_back((std::mem::replace(&mut call.id, id), call.id.clone(), call.name.clone()));
            count += 1;
        }
        if message.role == Role::Tool {
            let sent = message.tool_call_id.take().unwrap_or_default();
            let named = unanswered.iter().take(MAX_CALLS_SEARCHED).position(|(id, ..)| *id == sent);
            let call = named.or(sent.is_empty().then_some(0)).and_then(|index| unanswered.remove(index));
            let (id, name) = call.map(|(_, id, name)| (id, name)).unwrap_or_else(|| {
                let name = message.name.clone().unwrap_or_default();
                (style.id(&ToolCall { id: sent, name: name.clone(), ..ToolCall::default() }, count), name)
            });
            message.tool_call_id = Some(id);
            message.name = message.name.take().or(adds_names.then_some(name));
        }
    }
}

/// Makes a turn of several calls a turn for each, followed by its result.
pub(super) fn split_calls(messages: &mut Vec<Message>) {
    let mut rest = std::mem::take(messages).into_iter().peekable();
    while let Some(mut message) = rest.next() {
        if message.tool_calls.len() < 2 {
            messages.push(message);
            continue;
        }
        let mut results = VecDeque::from_iter(std::iter::from_fn(|| rest.next_if(|next| next.role == Role::Tool)));
        for call in std::mem::take(&mut message.tool_calls) {
            let answers = |result: &Message| result.tool_call_id.as_ref() == Some(&call.id);
            let result = results.iter().take(MAX_CALLS_SEARCHED).position(answers);
            let turn = std::mem::replace(&mut message, Message::new(Role::Assistant, ""));
            messages.push(Message { tool_calls: vec![call], ..turn });
            messages.extend(result.and_then(|index| results.remove(index)));
        }
        messages.extend(results);
    }
}

/// Makes calls the end of their message's text, as `write` gives it.
pub(super) fn inline_calls(messages: &mut [Message], write: impl Fn(&[ToolCall]) -> String) {
    for message in messages.iter_mut().filter(|message| !message.tool_calls.is_empty()) {
        let gap = if message.content.is_empty() { "" } else { "\n" };
        message.content.extend([gap, &write(&std::mem::take(&mut message.tool_calls))]);
    }
}

/// Makes each run of results a message of the user's.
pub(super) fn inline_results(messages: &mut Vec<Message>) {
    for message in std::mem::take(messages) {
        if message.role != Role::Tool {
            messages.push(message);
            continue;
        }
        let result = format!("<tool_response>\n{}\n</tool_response>", message.content);
        match messages.last_mut().filter(|last| last.role == Role::User) {
            Some(last) => last.content.extend(["\n", &result]),
            None => messages.push(Message::new(Role::User, result)),
        }
    }
}

/// Makes one message of those that the user, or the assistant before it calls, sends in a row.
pub(super) fn merge_repeated_roles(messages: &mut Vec<Message>) {
    for message in std::mem::take(messages) {
        let repeats = |last: &&mut Message| last.role == message.role && last.tool_calls.is_empty();
        match messages.last_mut().filter(repeats).filter(|last| matches!(last.role, Role::User | Role::Assistant)) {
            Some(last) => {
                add_paragraph(&mut last.content, &message.content);
                message.reasoning.iter().for_each(|more| add_paragraph(last.reasoning.get_or_insert_default(), more));
                last.tool_calls = message.tool_calls;
            }
            None => messages.push(message),
        }
    }
}

/// Lets the assistant speak before each message of the user's that follows a call or a result.
pub(super) fn answer_results(messages: &mut Vec<Message>) {
    for message in std::mem::take(messages) {
        let is_open = messages.last().is_some_and(|last| last.role == Role::Tool || !last.tool_calls.is_empty());
        if is_open && message.role == Role::User {
            messages.push(Message::new(Role::Assistant, ACKNOWLEDGEMENT));
        }
        messages.push(message);
    }
}

/// Moves the text that comes with calls to the end of their reasoning, where there is both.
pub(super) fn fold_content_into_reasoning(messages: &mut [Message]) {
    for message in messages.iter_mut().filter(|message| !message.tool_calls.is_empty()) {
        if let Some(reasoning) = &mut message.reasoning {
            add_paragraph(reasoning, &std::mem::take(&mut message.content));
        }
    }
}
