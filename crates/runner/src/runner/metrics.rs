//! What the runner counts.

use std::sync::atomic::{AtomicU64, Ordering};

use railmask_protocol::FinishReason;

/// A number that any thread may change.
#[derive(Debug, Default)]
pub struct Counter(AtomicU64);

impl Counter {
    /// Its value.
    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }

    pub fn add(&self, amount: usize) {
        self.0.fetch_add(amount as u64, Ordering::Relaxed);
    }

    pub(super) fn subtract(&self, amount: usize) {
        self.0.fetch_sub(amount as u64, Ordering::Relaxed);
    }
}

/// The counters of a runner since its start.
#[derive(Debug, Default)]
pub struct Metrics {
    /// The slots that are in use now.
    pub busy_slots: Counter,
    /// Outputs that ended whole.
    pub stopped: Counter,
    /// Outputs that met their token limit.
    pub limited: Counter,
    /// Outputs that were cancelled or paused.
    pub cancelled: Counter,
    /// Outputs that failed.
    pub failed: Counter,
    /// Tokens that the model has read, of prompts and outputs.
    pub evaluated_tokens: Counter,
    /// Tokens that the model did not have to read, because a slot held them.
    pub cached_tokens: Counter,
    /// Tokens of outputs.
    pub generated_tokens: Counter,
    /// Tokens of outputs that a constraint forced.
    pub forced_tokens: Counter,
    /// Drafts that the model has verified.
    pub drafts: Counter,
    /// The guessed tokens of those drafts.
    pub drafted_tokens: Counter,
    /// Guessed tokens that became part of an output.
    pub accepted_tokens: Counter,
    /// Batches that the model has decoded.
    pub forward_passes: Counter,
    /// Rows of logits from which no token could be drawn.
    pub non_finite_logits: Counter,
    /// Times that a sequence gave up its slot because the context was full.
    pub preemptions: Counter,
    /// Constraints that were not in the cache.
    pub compiles: Counter,
}

impl Metrics {
    pub(super) fn count_output(&self, reason: FinishReason) {
        let counter = match reason {
            FinishReason::Stop => &self.stopped,
            FinishReason::Length => &self.limited,
            FinishReason::Cancelled => &self.cancelled,
            FinishReason::Error => &self.failed,
        };
        counter.add(1);
    }
}
