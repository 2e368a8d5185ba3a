//! The outputs of one HTTP request, as one stream of updates, whatever its protocol.
//!
//! All that can refuse a request happens in [`Choices::start`], before the first byte of the reply. When a client
//! leaves, hyper drops the handler or the stream, and with it the [`Choices`], which cancels the outputs.

use std::collections::HashSet;
use std::sync::Arc;
use std::task::Poll;

use axum::http::HeaderMap;
use railmask_chat::{Delta, ReplyParser};
use railmask_protocol::{FinishReason, LINK_PREFIX, Prompt, Step, Timings};
use serde_json::Value;

use super::App;
use super::error::ApiError;
use super::recent::{Record, random_id};
use crate::api::{BadField, Body};
use crate::custom_input::CustomInput;
use crate::cuts::Cuts;
use crate::runner::{Done, Event, Generation, GenerationPlan, PreparedRequest};

struct Choice {
    generation: Option<Generation>,
    prepared: Arc<PreparedRequest>,
    parser: ReplyParser,
    /// The choice's record among the recent requests, and the link that replays it.
    link: Option<(Arc<Record>, String)>,
    calls: usize,
    /// Present while the latest call is to a custom tool.
    custom_input: Option<CustomInput>,
    cuts: Cuts,
}

impl Choice {
    fn replay_url(&self) -> Option<String> {
        self.link.as_ref().map(|(_, url)| url.clone())
    }

    /// Counts a call. For one to a custom tool, puts its input in place of the arguments that hold it.
    fn follow(&mut self, delta: Delta, custom_tools: &HashSet<String>) -> Option<Delta> {
        match (&delta, &mut self.custom_input) {
            (Delta::Call(name), _) => {
                self.calls += 1;
                self.custom_input = custom_tools.contains(name).then(CustomInput::default);
            }
            (Delta::Arguments(json), Some(input)) => {
                return Some(input.push(json)).filter(|text| !text.is_empty()).map(Delta::Arguments);
            }
            _ => {}
        }
        Some(delta)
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
    /// The arguments of a call to a custom tool are its input, not JSON.
    pub deltas: Vec<Delta>,
    /// How many tool calls the choice had made before these deltas.
    pub earlier_calls: usize,
    /// The step that the deltas come from, unless this update is the end.
    pub step: Option<Step>,
    pub finish: Option<Finish>,
}

/// Why an output ended. Each protocol has its own words for these.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reason {
    Stop,
    ToolCalls,
    MaxTokens,
    ContextFull,
}

pub(super) struct Finish {
    pub reason: Reason,
    /// Whether the budget closed the output, which is then whole whatever the reason.
    pub steered: bool,
    /// The stop string that ended it.
    pub stop: Option<String>,
    pub timings: Timings,
    cuts: Cuts,
    confidence: Option<Value>,
    replay_url: Option<String>,
}

impl Finish {
    pub fn is_at_limit(&self) -> bool {
        matches!(self.reason, Reason::MaxTokens | Reason::ContextFull)
    }

    /// Whether the output may end in the middle of something.
    pub fn is_truncated(&self) -> bool {
        self.is_at_limit() && !self.steered
    }

    /// Gives `reply` Railmask's own fields.
    pub fn write_into(&self, reply: &mut Value) {
        reply["steered"] = self.steered.into();
        self.cuts.write_into(reply);
        self.confidence.iter().for_each(|confidence| reply["confidence"] = confidence.clone());
        self.replay_url.iter().for_each(|url| reply["replay_url"] = url.as_str().into());
    }
}

#[derive(Default)]
pub(super) struct Usage {
    pub prompt: usize,
    pub cached: usize,
    pub completion: usize,
    /// Of a single output: its tokens up to the last one of its reasoning.
    pub reasoning: usize,
    /// Those of the outputs that have ended, added up.
    pub timings: Timings,
}

/// What is known of a reply before its first token.
pub(super) struct Head {
    /// 32 hexadecimal digits.
    pub id: String,
    pub created: u64,
    pub model: String,
    /// The link that replays the first choice.
    pub replay_url: Option<String>,
    pub warnings: Vec<String>,
}

impl Head {
    /// Gives `reply` Railmask's own fields.
    pub fn write_into(&self, reply: &mut Value) {
        if !self.warnings.is_empty() {
            reply["warnings"] = self.warnings.clone().into();
        }
        self.replay_url.iter().for_each(|url| reply["replay_url"] = url.as_str().into());
    }
}

pub(super) struct Choices {
    all: Vec<Choice>,
    /// The number of choices for each prompt.
    n: usize,
    steered_as_stop: bool,
    /// The names of the custom tools.
    pub custom_tools: HashSet<String>,
    pub usage: Usage,
}

impl Choices {
    /// Starts the outputs that a body of `body_bytes` asks for.
    pub async fn start(
        app: &App,
        headers: &HeaderMap,
        body: Body,
        body_bytes: usize,
    ) -> Result<(Self, Head), ApiError> {
        let (runner, n) = (app.runner()?, body.n);
        let (count, created) = (body.requests.len() * n, super::now());
        if count > runner.capacity() {
            let message = format!("n asks for {count} outputs, and the slots and the queue hold {}", runner.capacity());
            return Err(BadField { name: "n".into(), message }.into());
        }
        let permits = (0..count).map(|_| runner.reserve()).collect::<Result<Vec<_>, _>>()?;
        let (mut requests, mut custom_tools) = (Vec::new(), HashSet::new());
        for request in body.requests {
            if let Prompt::Chat(chat) = &request.prompt {
                custom_tools.extend(chat.tools.iter().filter(|tool| tool.custom).map(|tool| tool.name.clone()));
            }
            requests.push(runner.prepare(request).await?);
        }

        let prompt = requests.iter().map(|prepared| prepared.prompt.len()).sum();
        let drafted = requests.iter().flat_map(|prepared| &prepared.draft).map(|draft| draft.tokens).sum();
        let usage = Usage { prompt, completion: drafted, ..Usage::default() };
        let steered_as_stop = body.steered_as_stop.unwrap_or(app.options.steered_as_stop);
        let id = random_id().unwrap_or_else(|| format!("{:032x}", fastrand::u128(..)));
        let recent = app.recent.as_ref().filter(|_| !body.is_private);
        let mut choices = Self { all: Vec::new(), n, steered_as_stop, custom_tools, usage };
        for (index, permit) in permits.into_iter().enumerate() {
            let (prepared, choice) = (&requests[index / n], (index % n) as u32);
            let plan = GenerationPlan { choice, candidates: body.logprobs, ..GenerationPlan::default() };
            let generation = runner.submit(prepared, plan, permit).await?;
            let record = recent.and_then(|recent| recent.open(&id, prepared, choice, created, body_bytes / n));
            let url =
                record.as_ref().map(|record| format!("{}{LINK_PREFIX}{}", app.access.page_url(headers), record.id));
            choices.all.push(Choice {
                generation: Some(generation),
                prepared: Arc::clone(prepared),
                parser: prepared.parser(),
                link: record.zip(url),
                calls: 0,
                custom_input: None,
                cuts: Cuts::default(),
            });
        }
        let mut warnings = body.warnings;
        for warning in requests.iter().flat_map(|prepared| prepared.warnings()) {
            warnings.extend((!warnings.contains(warning)).then(|| warning.clone()));
        }
        let head = Head {
            id,
            created,
            model: runner.model().info.name.clone(),
            replay_url: choices.all.first().and_then(Choice::replay_url),
            warnings,
        };
        Ok((choices, head))
    }

    /// The request of each choice.
    pub fn requests(&self) -> impl Iterator<Item = &PreparedRequest> {
        self.all.iter().map(|choice| &*choice.prepared)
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
        let deltas = deltas.into_iter().filter_map(|delta| choice.follow(delta, &self.custom_tools)).collect();
        let mut update = Update { index, deltas, earlier_calls, step: None, finish: None };
        match event {
            Event::Step(output) => {
                choice.link.iter().for_each(|(record, _)| record.add(&output));
                choice.cuts.add(&output.step, choice.calls);
                self.usage.completion += usize::from(!output.ends);
                if matches!(update.deltas.first(), Some(Delta::Reasoning(_))) {
                    self.usage.reasoning = self.usage.completion;
                }
                update.step = (!output.ends).then_some(output.step);
            }
            Event::Done(Done { end, cached_tokens, stop, confidence, .. }) => {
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
                self.usage.timings += end.timings;
                let whole = end.reason == FinishReason::Stop || end.steered && self.steered_as_stop;
                let PreparedRequest { request, limit, .. } = &*choice.prepared;
                let reason = match (whole, choice.calls) {
                    (false, _) if request.settings.max_tokens == Some(*limit as u32) => Reason::MaxTokens,
                    (false, _) => Reason::ContextFull,
                    (true, 0) => Reason::Stop,
                    (true, _) => Reason::ToolCalls,
                };
                let (cuts, replay_url) = (std::mem::take(&mut choice.cuts), choice.replay_url());
                update.finish = Some(Finish {
                    reason,
                    steered: end.steered,
                    stop,
                    timings: end.timings,
                    cuts,
                    confidence,
                    replay_url,
                });
            }
        }
        Ok(update)
    }
}
