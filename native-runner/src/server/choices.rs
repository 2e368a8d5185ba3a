//! The outputs of one HTTP request, as one stream of updates. Dropping it cancels them all.

use std::sync::Arc;
use std::task::Poll;

use railmask_chat::{Delta, ReplyParser};
use railmask_protocol::{FinishReason, Step};

use super::error::ApiError;
use super::recent::Record;
use crate::cuts::Cuts;
use crate::runner::{Done, Event, Generation};

pub(super) struct Choice {
    generation: Option<Generation>,
    parser: ReplyParser,
    /// The choice's record among the recent requests, and the link that replays it.
    link: Option<(Arc<Record>, String)>,
    calls: usize,
    cuts: Cuts,
}

impl Choice {
    pub fn new(generation: Generation, parser: ReplyParser, link: Option<(Arc<Record>, String)>) -> Self {
        Self { generation: Some(generation), parser, link, calls: 0, cuts: Cuts::default() }
    }

    fn replay_url(&self) -> Option<String> {
        self.link.as_ref().map(|(_, url)| url.clone())
    }
}

impl Drop for Choice {
    fn drop(&mut self) {
        self.link.iter().for_each(|(record, _)| record.end(Done::unstarted(None).end));
    }
}

/// What one choice has gained.
pub(super) struct Update {
    pub index: usize,
    pub deltas: Vec<Delta>,
    /// How many tool calls the choice had made before these deltas.
    pub earlier_calls: usize,
    /// The step that the deltas come from, unless this update is the end.
    pub step: Option<Step>,
    pub finish: Option<Finish>,
}

pub(super) struct Finish {
    pub reason: &'static str,
    pub steered: bool,
    pub cuts: Cuts,
    pub replay_url: Option<String>,
}

#[derive(Default)]
pub(super) struct Usage {
    pub prompt: usize,
    pub cached: usize,
    pub completion: usize,
}

pub(super) struct Choices {
    pub all: Vec<Choice>,
    /// The number of choices for each prompt.
    pub n: usize,
    pub steered_as_stop: bool,
    pub usage: Usage,
}

impl Choices {
    /// The link that replays the first choice.
    pub fn replay_url(&self) -> Option<String> {
        self.all.first()?.replay_url()
    }

    /// The next update of any choice, or `None` once all have finished. A choice that fails fails the whole request.
    pub async fn next(&mut self) -> Option<Result<Update, ApiError>> {
        let (index, event) = std::future::poll_fn(|context| {
            let mut live =
                self.all.iter_mut().enumerate().filter_map(|(i, c)| Some((i, c.generation.as_mut()?))).peekable();
            if live.peek().is_none() {
                return Poll::Ready(None);
            }
            let ready = live.find_map(|(index, generation)| match generation.poll(context) {
                Poll::Ready(event) => Some((index, event)),
                Poll::Pending => None,
            });
            ready.map_or(Poll::Pending, |ready| Poll::Ready(Some(ready)))
        })
        .await?;
        Some(self.update(index, event))
    }

    fn update(&mut self, index: usize, event: Event) -> Result<Update, ApiError> {
        let choice = &mut self.all[index];
        let deltas = match &event {
            Event::Step(output) => choice.parser.push(&output.text),
            Event::Done(_) => choice.parser.finish(),
        };
        let earlier_calls = choice.calls;
        choice.calls += deltas.iter().filter(|delta| matches!(delta, Delta::Call(_))).count();
        let mut update = Update { index, deltas, earlier_calls, step: None, finish: None };
        match event {
            Event::Step(output) => {
                choice.link.iter().for_each(|(record, _)| record.add(&output));
                choice.cuts.add(&output.step, choice.calls);
                self.usage.completion += usize::from(!output.ends);
                update.step = (!output.ends).then_some(output.step);
            }
            Event::Done(Done { end, cached_tokens, .. }) => {
                choice.generation = None;
                choice.link.iter().for_each(|(record, _)| record.end(end.clone()));
                if let Some(fault) = end.fault {
                    let mut error = ApiError::from(fault);
                    error.replay_url = choice.replay_url();
                    return Err(error);
                }
                if index.is_multiple_of(self.n) {
                    self.usage.cached += cached_tokens;
                }
                let whole = end.reason == FinishReason::Stop || end.steered && self.steered_as_stop;
                let reason = match (whole, choice.calls) {
                    (false, _) => "length",
                    (true, 0) => "stop",
                    (true, _) => "tool_calls",
                };
                let cuts = std::mem::take(&mut choice.cuts);
                update.finish = Some(Finish { reason, steered: end.steered, cuts, replay_url: choice.replay_url() });
            }
        }
        Ok(update)
    }
}
