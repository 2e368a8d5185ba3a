//! One output as its client sees it: the course that it is to take, and the events that come back.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use railmask_engine::TokenId;
use railmask_protocol::{End, Fault, FinishReason, Step, Timings};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};

use super::Ticket;

/// How one output of a request goes. The default samples it from start to end, without odds.
///
/// The scheduler knows nothing of pausing, stepping, forking or replaying. Each is a course, and what makes them cheap
/// is that a slot still holds the tokens of the sequence that last used it.
#[derive(Clone, Debug, Default)]
pub struct Course {
    /// Added to the request's seed, to tell its outputs apart.
    pub choice: u32,
    /// Tokens that the output already has. They make no events.
    pub prefix: Vec<TokenId>,
    /// Whether the budget steered any of them.
    pub steered: bool,
    /// Tokens to take next, in place of the sampler's.
    pub given: Vec<Given>,
    /// What follows them.
    pub then: Then,
    /// Measure the odds of each step, with this many candidates.
    pub candidates: Option<usize>,
    /// Ask the model about the end token even where nothing else can follow.
    pub end_step: bool,
}

/// A token that does not come from the sampler.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Given {
    /// The user picked it.
    Chosen(TokenId),
    /// It was in an output that is being replayed.
    Replayed(TokenId),
    /// The same, and the budget had steered it.
    Steered(TokenId),
}

impl Given {
    /// The token.
    pub fn token(self) -> TokenId {
        let (Self::Chosen(token) | Self::Replayed(token) | Self::Steered(token)) = self;
        token
    }
}

/// What follows the given tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Then {
    /// The model goes on to the end.
    #[default]
    Sample,
    /// The model goes on until the output has this many tokens; there it is cancelled.
    PauseAt(usize),
    /// Nothing: the output ends with them.
    End,
}

/// What a [`Generation`] reports.
#[derive(Debug)]
pub enum Event {
    /// It took a token.
    Step(Taken),
    /// It is over, and holds neither a slot nor a ticket. This is its last event.
    Done(Done),
}

/// One token of an output.
#[derive(Debug)]
pub struct Taken {
    /// Its place in the output.
    pub index: usize,
    /// The token, and how it came to be taken.
    pub step: Step,
    /// The text that it adds: whole characters, and nothing that may turn out to be a stop string.
    pub text: String,
    /// It is an end token, and no part of the output.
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
}

impl Done {
    /// The end of a generation that never ran.
    pub(crate) fn unstarted(fault: Option<Fault>) -> Self {
        let reason = if fault.is_some() { FinishReason::Error } else { FinishReason::Cancelled };
        Self {
            end: End { reason, steered: false, fault, timings: Timings::default() },
            steered: false,
            cached_tokens: 0,
        }
    }
}

/// An output in progress. Dropping this cancels it.
pub struct Generation {
    /// The scheduler never waits for a reader. What can pile up here is bounded by the output's token limit.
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
}

impl Generation {
    /// The next event. Do not ask again after [`Event::Done`].
    pub async fn next(&mut self) -> Event {
        std::future::poll_fn(|context| self.poll(context)).await
    }

    pub(crate) fn poll(&mut self, context: &mut Context<'_>) -> Poll<Event> {
        let lost = || Event::Done(Done::unstarted(Some(super::shutting_down())));
        self.events.poll_recv(context).map(|event| event.unwrap_or_else(lost))
    }

    /// Its flag.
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
pub(super) struct Client {
    events: UnboundedSender<Event>,
    cancel: Cancel,
    ticket: Ticket,
    /// Steps that the reader has not been woken for.
    gathered: Vec<Taken>,
    interval: Duration,
    flushed: Option<Instant>,
}

impl Client {
    pub fn is_cancelled(&self) -> bool {
        self.cancel.0.load(Ordering::Relaxed)
    }

    pub fn gather(&mut self, taken: Taken) {
        self.gathered.push(taken);
    }

    /// The first steps go at once, and later ones when the interval has passed.
    pub fn flush_if_due(&mut self) {
        if self.flushed.is_none_or(|flushed| flushed.elapsed() >= self.interval) {
            self.flush();
        }
    }

    pub fn flush(&mut self) {
        for taken in self.gathered.drain(..) {
            let _ = self.events.send(Event::Step(taken));
            self.flushed = Some(Instant::now());
        }
    }

    pub fn close(mut self, done: Done) {
        self.flush();
        // In this order, whoever sees the end can have the ticket.
        drop(self.ticket);
        let _ = self.events.send(Event::Done(done));
    }
}

pub(super) fn channel(ticket: Ticket, interval: Duration) -> (Generation, Client) {
    let (sender, events) = unbounded_channel();
    let cancel = Cancel::default();
    let client =
        Client { events: sender, cancel: cancel.clone(), ticket, gathered: Vec::new(), interval, flushed: None };
    (Generation { events, cancel }, client)
}
