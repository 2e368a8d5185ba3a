//! One output as its client sees it: the plan for generating it, and the events that come back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::Duration;

use railmask_engine::TokenId;
use railmask_protocol::{End, Fault, FinishReason, Settings, Step, Timings};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use web_time::Instant;

use super::QueuePermit;

/// How to generate one output of a request. The default samples it from start to end, without odds.
///
/// The scheduler knows nothing of pausing, stepping, forking or replaying. Each is expressed as a plan, and is cheap
/// because a slot still caches the tokens of the sequence that last used it.
#[derive(Clone, Debug, Default)]
pub struct GenerationPlan {
    /// Added to the request's seed, to tell its outputs apart.
    pub choice: u32,
    /// Which of the output's particles this is. Only the runner sets it.
    pub particle: Option<usize>,
    /// Tokens that the output already has. They make no events.
    pub prefix: Vec<TokenId>,
    /// Whether the budget steered any token of the prefix.
    pub steered: bool,
    /// Tokens to take next, in place of the sampler's.
    pub preset: Vec<PresetToken>,
    /// What happens after the preset tokens.
    pub continuation: Continuation,
    /// Measure the odds of each step, with this many candidates.
    pub candidates: Option<usize>,
    /// Ask the model about the end token even where nothing else can follow.
    pub end_step: bool,
}

impl GenerationPlan {
    /// The seed of this output of a request with these settings.
    pub(super) fn seed(&self, settings: &Settings) -> u64 {
        settings.seed.unwrap_or(0).wrapping_add(self.choice.into())
    }
}

/// A token that does not come from the sampler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PresetToken {
    /// The user picked the token.
    Chosen(TokenId),
    /// The token was in an output that is being replayed.
    Replayed(TokenId),
    /// The token is being replayed, and the budget had steered it.
    Steered(TokenId),
}

impl PresetToken {
    /// The token.
    pub fn token(self) -> TokenId {
        let (Self::Chosen(token) | Self::Replayed(token) | Self::Steered(token)) = self;
        token
    }
}

/// What happens after the preset tokens of a [`GenerationPlan`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Continuation {
    /// The model goes on to the end.
    #[default]
    Sample,
    /// The model goes on until the output has this many tokens; there it is cancelled.
    PauseAt(usize),
    /// The output ends with the preset tokens.
    End,
}

/// What a [`Generation`] reports.
#[derive(Debug)]
pub enum Event {
    /// The output has gained a token.
    Step(StepOutput),
    /// The generation is over, and holds neither a slot nor a permit. This is its last event.
    Done(Done),
}

/// One token of an output.
#[derive(Clone, Debug)]
pub struct StepOutput {
    /// The token's index in the output.
    pub index: usize,
    /// The token, and how it came to be taken.
    pub step: Step,
    /// The text that it adds: whole characters, and nothing that may turn out to be a stop string.
    pub text: String,
    /// Whether the token is an end token, and so no part of the output's text.
    pub ends: bool,
}

/// The end of a generation.
#[derive(Debug)]
pub struct Done {
    /// How it ended.
    pub end: End,
    /// Whether the budget has steered it, even if it did not get to its end.
    pub steered: bool,
    /// The tokens of the prompt that a slot already held.
    pub cached_tokens: usize,
    /// The stop string that ended it.
    pub stop: Option<String>,
    /// The `confidence` of its result, if the request asked for that.
    pub confidence: Option<serde_json::Value>,
    /// Of a particle: the logarithm of the weight of these steps.
    pub(super) log_weight: f64,
}

impl Done {
    /// The end of a generation that never ran.
    pub fn unstarted(fault: Option<Fault>) -> Self {
        let reason = if fault.is_some() { FinishReason::Error } else { FinishReason::Cancelled };
        Self {
            end: End { reason, steered: false, fault, timings: Timings::default() },
            steered: false,
            cached_tokens: 0,
            stop: None,
            confidence: None,
            log_weight: 0.0,
        }
    }
}

/// An output in progress. Dropping this cancels it.
pub struct Generation {
    /// Unbounded, so that the scheduler never waits for a reader. The output's token limit bounds what can pile up.
    events: UnboundedReceiver<Event>,
    cancel: Cancel,
}

/// The flag that cancels one output. It is that output's alone and is never cleared, so a cancel can neither be lost
/// nor hit another.
#[derive(Clone, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    /// Ends the output before the next batch. The events up to there still come.
    pub fn set(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_set(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

impl Generation {
    /// The next event. Do not ask again after [`Event::Done`].
    pub async fn next(&mut self) -> Event {
        std::future::poll_fn(|context| self.poll(context)).await
    }

    pub fn poll(&mut self, context: &mut Context<'_>) -> Poll<Event> {
        let lost = || Event::Done(Done::unstarted(Some(super::shutting_down())));
        self.events.poll_recv(context).map(|event| event.unwrap_or_else(lost))
    }

    /// The flag that cancels this generation.
    pub fn cancel(&self) -> &Cancel {
        &self.cancel
    }
}

impl Drop for Generation {
    fn drop(&mut self) {
        self.cancel.set();
    }
}

/// The scheduler's end of a [`Generation`].
pub(super) struct EventSender {
    events: UnboundedSender<Event>,
    cancel: Cancel,
    permit: Option<QueuePermit>,
    /// Steps that have not been sent yet. They go in groups, so that the reader is woken less often.
    buffered: Vec<StepOutput>,
    interval: Duration,
    flushed: Option<Instant>,
}

impl EventSender {
    pub fn cancel(&self) -> &Cancel {
        &self.cancel
    }

    /// A channel for a sequence that works for this one's, and is cancelled with it. Its steps come all at its end.
    pub fn child(&self) -> (UnboundedReceiver<Event>, Self) {
        let ((events, receiver), cancel) = (unbounded_channel(), self.cancel.clone());
        let (interval, flushed) = (Duration::MAX, Some(Instant::now()));
        (receiver, Self { events, cancel, permit: None, buffered: Vec::new(), interval, flushed })
    }

    pub fn buffer(&mut self, output: StepOutput) {
        self.buffered.push(output);
    }

    /// Sends the buffered steps if they are the first, or if the interval has passed since the last were sent.
    pub fn flush_if_due(&mut self) {
        if self.flushed.is_none_or(|flushed| flushed.elapsed() >= self.interval) {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        for output in self.buffered.drain(..) {
            let _ = self.events.send(Event::Step(output));
            self.flushed = Some(Instant::now());
        }
    }

    pub fn close(mut self, done: Done) {
        self.flush();
        // The permit is released first, so that a client that sees the end can start its next request at once.
        drop(self.permit);
        let _ = self.events.send(Event::Done(done));
    }
}

pub(super) fn channel(permit: QueuePermit, interval: Duration) -> (Generation, EventSender) {
    let (sender, events) = unbounded_channel();
    let (cancel, permit) = (Cancel::default(), Some(permit));
    let sender =
        EventSender { events: sender, cancel: cancel.clone(), permit, buffered: Vec::new(), interval, flushed: None };
    (Generation { events, cancel }, sender)
}
