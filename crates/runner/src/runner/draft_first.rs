//! Draft first: the model answers freely, and then writes the constrained answer with that draft in view.
//!
//! A constraint that asks for the result at once leaves a model no room to work it out (arXiv 2603.03305). The draft is
//! an output of its own, which is finished while the request is prepared. It then becomes a turn of the conversation, so
//! a trace holds it, and replaying or forking the answer does not write it again.

use std::sync::Arc;

use railmask_chat::Reply;
use railmask_protocol::{Chat, Fault, FinishReason, Message, Prompt, Request, Role, Settings};

use super::{Event, GenerationPlan, PreparedRequest, QueuePermit, Runner};

/// The most tokens of a draft, for a request that does not say.
const DEFAULT_MAX_TOKENS: u32 = 512;
/// What the model is asked after its draft.
const FOLLOW_UP: &str = "Now give your final answer.";

/// A free answer that the model has written ahead of the constrained one.
pub struct FirstDraft {
    pub text: String,
    pub tokens: usize,
    /// The time from getting a slot to the last token.
    pub millis: f64,
}

impl Runner {
    /// Writes the draft for a request that has been accepted, and prepares the answer that follows it.
    pub(super) async fn draft_first(self: &Arc<Self>, mut accepted: PreparedRequest) -> Result<PreparedRequest, Fault> {
        let mut request = Request::clone(&accepted.request);
        let Prompt::Chat(chat) = &mut request.prompt else { return Ok(accepted) };
        // The draft may take half of what the prompt leaves of the context.
        let room = (self.model.info.context as usize - accepted.prompt.len()).div_ceil(2) as u32;
        let max_tokens = request.settings.draft_first_tokens.unwrap_or(DEFAULT_MAX_TOKENS).min(room);
        let (draft, is_cut) = self.write_draft(chat, &request.settings, max_tokens).await?;
        (request.settings.draft_first, request.settings.draft_first_tokens) = (false, None);
        // A draft that is a valid answer has worked nothing out, and a small model that is asked again changes its mind.
        if accepted.answer.as_ref().is_some_and(|answer| answer.matches(draft.text.as_bytes())) {
            (accepted.request, accepted.draft) = (Arc::new(request), Some(draft));
            return Ok(accepted);
        }

        let follow_up = accepted.description.iter().fold(FOLLOW_UP.to_owned(), |text, more| text + " " + more);
        chat.messages.extend([Message::new(Role::Assistant, &draft.text), Message::new(Role::User, follow_up)]);
        request.settings.schema_in_prompt = Some(false);
        let mut prepared = self.prepare_with(request, true).await?;
        let cut = format!("the draft was cut at {max_tokens} tokens; draft_first_tokens and the context limit it");
        prepared.request_warnings = accepted.request_warnings.into_iter().chain(is_cut.then_some(cut)).collect();
        prepared.parser = prepared.parser.after_reasoning(&draft.text);
        prepared.draft = Some(draft);
        Ok(prepared)
    }

    /// The model's free reply to `chat`, and whether `max_tokens` cut it.
    async fn write_draft(
        self: &Arc<Self>,
        chat: &Chat,
        settings: &Settings,
        max_tokens: u32,
    ) -> Result<(FirstDraft, bool), Fault> {
        let settings = Settings {
            max_tokens: Some(max_tokens),
            think: Some(false),
            min_tokens: 0,
            stop: Vec::new(),
            ..settings.for_free_text()
        };
        let request = Request { prompt: Prompt::Chat(chat.clone()), settings, ..Request::default() };
        let prepared = Arc::new(self.prepare_with(request, true).await?);
        // The draft runs on the permit of the answer, which does not start before it has ended.
        let mut generation = self.submit(&prepared, GenerationPlan::default(), QueuePermit(None)).await?;
        let (mut parser, mut reply, mut tokens) = (prepared.parser(), Reply::default(), 0);
        let end = loop {
            match generation.next().await {
                Event::Step(output) => {
                    tokens += usize::from(!output.ends);
                    parser.push(&output.text).iter().for_each(|delta| reply.add(delta));
                }
                Event::Done(done) => break done.end,
            }
        };
        if let Some(fault) = end.fault {
            return Err(Fault { message: format!("in the draft: {}", fault.message), step: None, ..fault });
        }
        parser.finish().iter().for_each(|delta| reply.add(delta));
        // A model that always thinks may not have got past that.
        let text = if reply.content.trim().is_empty() { reply.reasoning } else { reply.content };
        let millis = end.timings.prompt_ms + end.timings.decode_ms;
        Ok((FirstDraft { text: text.trim().to_owned(), tokens, millis }, end.reason == FinishReason::Length))
    }
}
