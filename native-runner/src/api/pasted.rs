//! A request and its output, copied from any OpenAI-compatible server, made ready to replay.

use railmask_protocol::{Composition, Message, Request, Role};

use super::{BadField, Body, Fields, Route, messages};

pub(crate) struct Pasted {
    /// The request; of a body with several prompts, the first.
    pub request: Request,
    reply: Message,
}

impl Pasted {
    /// `output` is the output itself, or the text of the whole reply.
    pub fn parse(body: &str, output: &str, defaults: &Request) -> Result<Self, BadField> {
        let route = if Fields::parse(body)?.text("prompt").is_some() { Route::Completion } else { Route::Chat };
        let mut request = Body::parse(body, route, defaults)?.requests.swap_remove(0);
        let reply = first_choice(output).unwrap_or_else(|| Message::new(Role::Assistant, output));
        // The other server had no budget, and its tokens may have been longer than this model's.
        request.settings.budget = false;
        // Nor did it describe the constraint to its model, unless the request says so.
        request.settings.schema_in_prompt.get_or_insert(false);
        request.settings.max_tokens = None;
        request.settings.think_budget = None;
        request.settings.draft_first = false;
        if reply.reasoning.is_some() {
            request.settings.think = Some(true);
        } else if !reply.content.contains("</think>") {
            request.settings.think = Some(false);
        }
        Ok(Self { request, reply })
    }

    /// The reply's content, without reasoning or tool calls.
    pub fn content(&self) -> &str {
        &self.reply.content
    }

    /// The output as this model would have written it.
    pub fn text(&self, composition: &Composition) -> String {
        railmask_chat::write_reply(&self.reply, composition)
    }
}

fn first_choice(reply: &str) -> Option<Message> {
    let mut reply = Fields::parse(reply).ok()?;
    // An output may well be a JSON object with "choices" of its own.
    reply.text("object").or(reply.text("usage")).or(reply.text("model"))?;
    let mut choice = reply.objects("choices").ok()?.into_iter().next()?;
    match choice.object("message").ok()? {
        Some(message) => messages::message(message).ok(),
        None => Some(Message::new(Role::Assistant, choice.require::<String>("text").ok()?)),
    }
}
