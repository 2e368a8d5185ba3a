//! Guides on worker threads, so that a slow one holds up no other sequence.
//!
//! A guide may take microseconds for a step, or seconds. So in a server, a sequence with a guide goes to a worker
//! thread with a copy of its logits, and the next batch waits for it only briefly. If it is late, it keeps its slot and
//! sits out batches until it is back.
//!
//! A GPU stands idle from the end of one pass to the start of the next, and leaves the cores idle in between. So with
//! spare cores, a worker fills a sequence's next mask during the pass. Afterwards the rows are read in parallel, where
//! they lie, and a worker gets only the token that was drawn.

use std::time::Duration;

use web_time::Instant;

use super::{Scheduler, SchedulerCommand};
use crate::runner::active::{Active, Outcome};
use crate::runner::generation::Cancel;

/// What the scheduler keeps of an [`Active`] sequence while a worker has it.
pub(super) struct Offloaded {
    pub id: u64,
    /// `None` once the sequence has been cancelled or preempted.
    pub slot: Option<usize>,
    pub cancel: Cancel,
    /// The next batch is waiting for it.
    is_awaited: bool,
    /// The row that its token was drawn from, if the worker has only that token. The budget may overrule the draw.
    row: Option<Row>,
}

/// Where a row of logits is.
enum Row {
    /// With the decoder, at this entry of the last batch.
    InBatch(usize),
    Copied(Vec<f32>),
}

impl Scheduler {
    /// Gives each sequence that has kept something of its logits to a worker, and waits at most `wait` for those to be
    /// back. Sequences that were late for an earlier batch are not waited for.
    pub(super) fn run_guides(&mut self, wait: Duration) {
        let ready = self.active.extract_if(.., |active| active.has_logits()).collect();
        self.offload(ready, true);
        let start = Instant::now();
        while self.offloaded.iter().any(|offloaded| offloaded.is_awaited) {
            if start.elapsed() < wait
                && let Some(command) = self.workers.spin(|| self.inbox.receiver.try_recv().ok())
            {
                self.handle(command);
            } else if !self.receive(wait.saturating_sub(start.elapsed())) {
                break;
            }
        }
        for late in &mut self.offloaded {
            late.is_awaited = false;
            if let Some(Row::InBatch(entry)) = late.row {
                late.row = Some(Row::Copied(self.slots.logits(entry).to_vec()));
            }
        }
    }

    fn offload(&mut self, sequences: Vec<Active>, is_awaited: bool) {
        let fills_ahead = self.slots.limits().spare_cores > 0;
        self.offloaded.extend(sequences.iter().map(|active| Offloaded {
            id: active.id,
            slot: Some(active.slot),
            cancel: active.sequence.cancel().clone(),
            is_awaited,
            row: active.drawn_from().map(Row::InBatch),
        }));
        self.workers.run(sequences.into_iter().map(|mut active| {
            move || {
                let outcome = active.take_steps();
                let next_mask = (fills_ahead && outcome == Outcome::Stepped).then(|| active.sequence.lend_guide());
                (SchedulerCommand::Stepped(active, outcome), next_mask.flatten())
            }
        }));
    }

    /// Takes a sequence back from its worker: into the next batch if it still has its slot, or else into the queue.
    pub(super) fn take_back(&mut self, mut active: Active, outcome: Outcome) {
        let Some(index) = self.offloaded.iter().position(|offloaded| offloaded.id == active.id) else { return };
        let Offloaded { slot, is_awaited, row, .. } = self.offloaded.swap_remove(index);
        match (outcome, row.filter(|_| slot.is_some())) {
            (Outcome::Stepped, _) if slot.is_some() => {
                return self.active.insert(self.active.partition_point(|older| older.id < active.id), active);
            }
            (Outcome::NeedsRow, Some(row)) => {
                active.keep_row(match &row {
                    Row::InBatch(entry) => self.slots.logits(*entry),
                    Row::Copied(logits) => logits,
                });
                return self.offload(vec![active], is_awaited);
            }
            _ => {}
        }
        let mut sequence = active.sequence;
        sequence.flush();
        slot.into_iter().for_each(|slot| self.release(slot));
        self.may_admit = true;
        match outcome {
            Outcome::Stepped | Outcome::NeedsRow => self.waiting.push_front(sequence),
            // The rows held no NaN, so no other sequence is harmed or to blame: no allowed token had a finite logit.
            Outcome::BadLogits(logits) => {
                self.metrics.non_finite_logits.add(1);
                self.fall_back_or_fail(sequence, logits);
            }
        }
    }
}
