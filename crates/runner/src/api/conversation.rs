//! Builds messages from the blocks and items in which Anthropic's and OpenAI's newer APIs send a conversation.

use railmask_protocol::{Message, Role, ToolCall};

use super::{BadField, Fields, Warnings};

/// Messages, in which all that the assistant does between the turns of others is one message.
#[derive(Default)]
pub(super) struct Conversation(pub Vec<Message>);

impl Conversation {
    pub fn text(&mut self, role: Role, text: String) {
        match role {
            Role::Assistant => append(&mut self.assistant().content, &text),
            _ => self.0.push(Message::new(role, text)),
        }
    }

    pub fn reasoning(&mut self, text: &str) {
        if !text.is_empty() {
            append(self.assistant().reasoning.get_or_insert_default(), text);
        }
    }

    pub fn call(&mut self, call: ToolCall) {
        self.assistant().tool_calls.push(call);
    }

    pub fn result(&mut self, call_id: Option<String>, content: String) {
        self.0.push(Message { tool_call_id: call_id, ..Message::new(Role::Tool, content) });
    }

    fn assistant(&mut self) -> &mut Message {
        if self.0.last().is_none_or(|last| last.role != Role::Assistant) {
            self.0.push(Message::new(Role::Assistant, ""));
        }
        let last = self.0.len() - 1;
        &mut self.0[last]
    }
}

fn append(text: &mut String, more: &str) {
    if !text.is_empty() && !more.is_empty() {
        *text += "\n\n";
    }
    *text += more;
}

/// Whether the last message is a start of the assistant's answer, which Anthropic's and Ollama's APIs continue. One
/// that has no text is taken off.
pub(super) fn ends_in_prefill(messages: &mut Vec<Message>) -> bool {
    let is_open = |message: &Message| message.role == Role::Assistant && message.tool_calls.is_empty();
    messages.pop_if(|last| is_open(last) && last.content.is_empty());
    messages.last().is_some_and(is_open)
}

/// The refusal of a part of the type `kind`.
pub(super) fn not_text(part: &Fields, kind: &str) -> BadField {
    part.bad("type", format_args!("is {kind:?}, and only text can be read: no images, audio or files"))
}

/// What the model reads in place of a part of a tool's result that is not text. An agent sends that result again with
/// every later request, so a refusal would end its session.
pub(super) fn placeholder(part: &Fields, kind: &str, warnings: &mut Warnings) -> String {
    warnings.add(part.bad("type", format_args!("is {kind:?}; the model is only told that it cannot read this part")));
    "[This part of the result is not text, and you cannot read it.]".into()
}
