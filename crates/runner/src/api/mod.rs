//! The request bodies of each protocol, read into a [`Request`].
//!
//! A protocol's module takes the fields that are its own. What is left goes through [`request`], so Railmask's fields
//! for constraints and sampling work on every route. Clients send many fields that mean nothing here: one that could
//! change the result is honoured or refused.

pub mod anthropic;
mod completions;
mod constraint;
mod conversation;
mod fields;
mod messages;
pub mod ollama;
pub mod responses;
mod settings;
mod tools;
pub(crate) mod unsupported;

use railmask_protocol::{Prompt, Request};

pub use completions::{Route, template_request};
use constraint::OutputFormat;
pub use fields::{BadField, Fields};
pub use messages::chat;

pub const MAX_TOP_LOGPROBS: usize = 20;
/// The most warnings of each sort that a body gets.
const MAX_WARNINGS: usize = 20;

/// A parsed request body.
pub struct Body {
    /// One request for each prompt.
    pub requests: Vec<Request>,
    /// The number of outputs for each prompt.
    pub n: usize,
    pub stream: bool,
    pub include_usage: bool,
    /// The candidates to list with each token's log probability.
    pub logprobs: Option<usize>,
    pub echo: bool,
    pub steered_as_stop: Option<bool>,
    /// Whether the client asks that nothing is kept, so that there is no link to replay.
    pub is_private: bool,
    /// A warning for each field that has no effect.
    pub warnings: Vec<String>,
}

impl Body {
    /// A body that asks for one output. `request` has what the protocol's own fields said, and `fields` are the rest.
    fn single(
        mut fields: Fields,
        mut request: Request,
        format: Option<OutputFormat>,
        Warnings(mut warnings): Warnings,
    ) -> Result<Self, BadField> {
        let (stream, steered_as_stop) = (fields.take("stream")?.unwrap_or(false), fields.take("steered_as_stop")?);
        if fields.take("n")?.is_some_and(|n: usize| n != 1) {
            return Err(fields.bad("n", "must be 1 on this route; /v1/chat/completions gives several outputs"));
        }
        if let Prompt::Chat(chat) = &mut request.prompt {
            fields.update("chat_template_kwargs", &mut chat.template_kwargs)?;
            fields.update("continue_final_message", &mut chat.continue_final_message)?;
        }
        read_shared(&mut fields, format, &mut request)?;
        warnings.extend(unsupported::warnings(&fields));
        let requests = vec![request];
        Ok(Self {
            requests,
            n: 1,
            stream,
            include_usage: false,
            logprobs: None,
            echo: false,
            steered_as_stop,
            is_private: false,
            warnings,
        })
    }
}

/// What a protocol's own fields ask for in vain, where a refusal would only keep its clients from working.
#[derive(Default)]
struct Warnings(Vec<String>);

impl Warnings {
    fn add(&mut self, BadField { message, .. }: BadField) {
        self.0.extend((self.0.len() < MAX_WARNINGS).then_some(message));
    }
}

/// Reads the constraint, the style and the settings from the fields that are left once the prompt has been taken.
pub fn request(fields: &mut Fields, prompt: Prompt, defaults: &Request) -> Result<Request, BadField> {
    let mut request = Request { prompt, ..defaults.clone() };
    read_shared(fields, None, &mut request)?;
    Ok(request)
}

fn read_shared(fields: &mut Fields, format: Option<OutputFormat>, request: &mut Request) -> Result<(), BadField> {
    constraint::read(fields, format, request)?;
    settings::read(fields, &mut request.settings)?;
    unsupported::refuse(fields)
}

/// The candidates to list with each token, by `logprobs` and `top_logprobs` as a chat has them.
fn top_logprobs(fields: &mut Fields) -> Result<Option<usize>, BadField> {
    let (wanted, top) = (fields.take("logprobs")?.unwrap_or(false), candidates(fields)?);
    if !wanted && top > 0 {
        return Err(fields.bad("top_logprobs", "needs \"logprobs\": true"));
    }
    Ok(wanted.then_some(top))
}

fn candidates(fields: &mut Fields) -> Result<usize, BadField> {
    match fields.take("top_logprobs")?.unwrap_or(0) {
        top @ ..=MAX_TOP_LOGPROBS => Ok(top),
        _ => Err(fields.bad("top_logprobs", format_args!("may be at most {MAX_TOP_LOGPROBS}"))),
    }
}

#[cfg(test)]
mod tests;
