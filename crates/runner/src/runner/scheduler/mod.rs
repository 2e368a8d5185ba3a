//! The one thread that owns the model. Each turn of its loop steps all live sequences in one batch.
//!
//! Cancelling costs one flag for each sequence, read between batches. The slots share one context, so a single sequence
//! may use all of it. When it is full, the cached prefixes of free slots are evicted first. Then the youngest sequence
//! is preempted: it goes back to the queue, and its tokens are recomputed later.
//!
//! - `admission` gives slots to the sequences that wait.
//! - `offload` runs guides on worker threads.
//! - `bad_logits` finds the sequence that causes NaN, and moves it to the fallback device.

mod admission;
mod bad_logits;
mod offload;

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use bad_logits::FallbackScheduler;
use offload::Offloaded;
use railmask_protocol::{Fault, FaultKind};
use web_time::Instant;

use super::active::{Active, Outcome, Reading};
use super::draft::{Drafting, Speculator, Turn};
use super::prefill::PrefillBudget;
use super::sequence::Sequence;
use super::slots::Slots;
use super::workers::WorkerPool;
use super::{Fallback, Metrics, STACK_BYTES};
use crate::model::{BatchEntry, DecodeError, Decoder};

/// The most rows of logits for one sequence in a batch. A row can be a megabyte.
const MAX_LOGIT_ROWS: usize = 32;
/// How often the cancel flags are read while every running sequence is with a worker.
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(20);

pub(super) enum SchedulerCommand {
    Run(Box<Sequence>),
    /// Sequences that are to be admitted together. If they go on from earlier ones, they come first in the queue.
    RunTogether(Vec<Sequence>),
    /// A worker has processed a sequence's logits.
    Stepped(Active, Outcome),
    Stop,
}

/// Both ends of a scheduler's channel. Its workers answer through the sender.
pub(super) struct Inbox {
    sender: Sender<SchedulerCommand>,
    receiver: Receiver<SchedulerCommand>,
}

impl Inbox {
    pub fn new() -> (Sender<SchedulerCommand>, Self) {
        let (sender, receiver) = mpsc::channel();
        (sender.clone(), Self { sender, receiver })
    }
}

/// The [`RunnerOptions`](super::RunnerOptions) that make batches depend on timing.
#[derive(Clone, Copy)]
pub(super) struct Pacing {
    pub pass_time: Option<Duration>,
    pub guide_wait: Option<Duration>,
}

/// Owns the model, and steps the sequences of a [`Runner`](super::Runner).
pub struct Scheduler {
    slots: Slots,
    device: String,
    prefill_budget: PrefillBudget,
    speculator: Option<Speculator>,
    pacing: Pacing,
    /// How long a batch waits for workers. `None` runs guides on this thread.
    guide_wait: Option<Duration>,
    inbox: Inbox,
    is_stopping: bool,
    fallback_scheduler: FallbackScheduler,
    metrics: Arc<Metrics>,
    waiting: VecDeque<Box<Sequence>>,
    /// The sequences that have a slot and can go into a batch, the oldest first.
    active: Vec<Active>,
    offloaded: Vec<Offloaded>,
    workers: WorkerPool<SchedulerCommand>,
    admissions: u64,
    /// Something has happened that may let a waiting sequence in.
    may_admit: bool,
    /// The context was full, and no sequence has left since.
    context_was_full: bool,
    /// A sequence left in mid-prefill, so the KV cache holds tokens whose logits nobody has checked for NaN.
    has_unchecked_cache: bool,
    batch: Vec<BatchEntry>,
    /// Which entries of the batch are whose, by index in `active`.
    parts: Vec<(usize, Range<usize>)>,
    passes: u64,
}

/// Starts a scheduler's thread. If it cannot be started, sending to it fails.
pub(super) fn spawn(run: impl FnOnce() + Send + 'static) -> Option<JoinHandle<()>> {
    std::thread::Builder::new().name("scheduler".into()).stack_size(STACK_BYTES).spawn(run).ok()
}

impl Scheduler {
    pub(super) fn new(
        decoder: Box<dyn Decoder>,
        device: String,
        pacing: Pacing,
        drafting: Drafting,
        fallback: Option<Fallback>,
        metrics: Arc<Metrics>,
        inbox: Inbox,
    ) -> Self {
        let spare_cores = decoder.limits().spare_cores;
        Self {
            // Workers that are always waited for leave the results as independent of timing as none do.
            guide_wait: pacing.guide_wait.or((spare_cores > 0).then_some(Duration::MAX)),
            workers: WorkerPool::new(spare_cores, inbox.sender.clone()),
            prefill_budget: PrefillBudget::new(pacing.pass_time, decoder.limits().batch),
            speculator: Speculator::new(drafting, decoder.pass_costs(), pacing.pass_time.is_some()),
            slots: Slots::new(decoder),
            device,
            pacing,
            inbox,
            is_stopping: false,
            fallback_scheduler: fallback.map_or(FallbackScheduler::None, FallbackScheduler::Unloaded),
            metrics,
            waiting: VecDeque::new(),
            active: Vec::new(),
            offloaded: Vec::new(),
            admissions: 0,
            may_admit: false,
            context_was_full: false,
            has_unchecked_cache: false,
            batch: Vec::new(),
            parts: Vec::new(),
            passes: 0,
        }
    }

    /// Takes in the commands that have come, and decodes one batch. False if no sequence could go into one.
    pub fn turn(&mut self) -> bool {
        while let Ok(command) = self.inbox.receiver.try_recv() {
            self.handle(command);
        }
        self.remove_finished();
        self.admit();
        let has_batch = !self.active.is_empty() && !self.is_stopping;
        if has_batch {
            self.step();
            self.remove_finished();
        }
        has_batch
    }

    pub(super) fn run(mut self) {
        while !self.is_stopping {
            if !self.turn() && !self.is_stopping {
                let is_idle = self.offloaded.is_empty() && self.waiting.is_empty();
                self.receive(if is_idle { Duration::MAX } else { CANCEL_POLL_INTERVAL });
            }
        }
        self.fail_all();
        while !self.offloaded.is_empty() {
            self.receive(Duration::MAX);
            self.fail_all();
        }
        if let FallbackScheduler::Running(commands, Some(thread)) = self.fallback_scheduler {
            let _ = commands.send(SchedulerCommand::Stop);
            let _ = thread.join();
        }
    }

    /// Ends every sequence that is not with a worker, because the runner is shutting down.
    fn fail_all(&mut self) {
        let active = self.active.iter_mut().map(|active| &mut active.sequence);
        active.chain(&mut self.waiting).for_each(|sequence| sequence.fail(super::shutting_down()));
        self.remove_finished();
    }

    /// Waits for one command and handles it. False if none came in time.
    fn receive(&mut self, timeout: Duration) -> bool {
        self.workers.unblock();
        self.inbox.receiver.recv_timeout(timeout).map(|command| self.handle(command)).is_ok()
    }

    fn handle(&mut self, command: SchedulerCommand) {
        match command {
            SchedulerCommand::Run(sequence) => {
                self.waiting.push_back(sequence);
                self.may_admit = true;
            }
            SchedulerCommand::RunTogether(sequences) => {
                let overtaking = sequences.iter().filter(|sequence| sequence.has_begun()).count();
                self.waiting.extend(sequences.into_iter().map(Box::new));
                self.waiting.rotate_right(overtaking);
                self.may_admit = true;
            }
            SchedulerCommand::Stepped(active, outcome) => self.take_back(active, outcome),
            SchedulerCommand::Stop => self.is_stopping = true,
        }
    }

    /// Closes the sequences that have ended or been cancelled.
    fn remove_finished(&mut self) {
        while let Some(index) = self.active.iter().position(|active| active.sequence.is_over()) {
            let isolated = self.active[index].isolated;
            let sequence = self.remove(index);
            if isolated {
                // Any NaN that it left in the KV cache must not be blamed on the next isolated sequence.
                self.slots.wipe();
            }
            self.hand_over(*sequence);
        }
        while let Some(index) = self.waiting.iter().position(|sequence| sequence.is_over()) {
            self.waiting.remove(index).into_iter().for_each(|sequence| self.hand_over(*sequence));
            self.may_admit = true;
        }
        // A sequence that is with a worker is closed when it comes back, but others need not wait for its slot.
        while let Some(slot) = self.offloaded.iter_mut().filter(|it| it.cancel.is_set()).find_map(|it| it.slot.take()) {
            self.release(slot);
        }
    }

    /// Closes a sequence that has no slot. Those that go on in its place come first in the queue.
    fn hand_over(&mut self, sequence: Sequence) {
        let promised = self.running() + self.waiting.iter().filter(|waiting| waiting.has_begun()).count();
        let mut successors = sequence.hand_over(self.slots.limits().slots.saturating_sub(promised + 1)).into_iter();
        successors.next().into_iter().for_each(|first| self.waiting.push_front(Box::new(first)));
        // The others take spare slots, and so wait until each sequence that goes on in its own slot has got it.
        let begun = self.waiting.iter().take_while(|waiting| waiting.has_begun()).count();
        successors.rev().for_each(|other| self.waiting.insert(begun, Box::new(other)));
    }

    fn remove(&mut self, index: usize) -> Box<Sequence> {
        self.active[index].drop_draft(&mut self.slots);
        let Active { mut sequence, slot, .. } = self.active.remove(index);
        sequence.flush();
        self.has_unchecked_cache |= (1..sequence.prompt_len()).contains(&self.slots.len(slot));
        self.release(slot);
        sequence
    }

    fn release(&mut self, slot: usize) {
        self.slots.release(slot);
        self.metrics.busy_slots.subtract(1);
        (self.may_admit, self.context_was_full) = (true, false);
    }

    /// The number of slots in use.
    fn running(&self) -> usize {
        self.active.len() + self.offloaded.iter().filter(|offloaded| offloaded.slot.is_some()).count()
    }

    /// Decodes one batch. If the context is full, makes room for the next attempt instead.
    fn step(&mut self) {
        self.active.iter_mut().for_each(|active| active.drop_draft(&mut self.slots));
        self.fill_batch();
        self.workers.yield_to_model();
        let start = Instant::now();
        let decoded = catch_unwind(AssertUnwindSafe(|| self.slots.decode(&self.batch)));
        match decoded.unwrap_or_else(|_| Err(DecodeError::Failed("an internal error".into()))) {
            Ok(()) => {
                let pass_time = start.elapsed();
                self.prefill_budget.record(self.batch.len(), pass_time);
                self.passes += 1;
                self.metrics.forward_passes.add(1);
                self.metrics.evaluated_tokens.add(self.batch.len());
                self.dispatch_logits();
                self.speculator.iter_mut().for_each(|speculator| speculator.record(self.batch.len(), start.elapsed()));
                if let Some(guide_wait) = self.guide_wait {
                    self.run_guides(guide_wait.max(pass_time / 4));
                }
            }
            Err(DecodeError::Full) if self.retry_without_drafts() || self.slots.evict() => {}
            Err(DecodeError::Full) if self.running() > 1 => self.preempt_youngest(),
            Err(DecodeError::Full) => self.fail_batch("its context is full"),
            Err(DecodeError::Failed(reason)) => self.fail_batch(&reason),
        }
    }

    /// Has the next batch go without drafts. False if the last one had none, and so failed for another reason.
    fn retry_without_drafts(&mut self) -> bool {
        self.speculator.as_mut().is_some_and(Speculator::hold_back)
    }

    /// Takes the slot of the youngest sequence, which goes to the front of the queue now or when its worker is done.
    fn preempt_youngest(&mut self) {
        let youngest_active = self.active.last().map_or(0, |active| active.id);
        let younger = self.offloaded.iter_mut().filter(|it| it.slot.is_some() && it.id > youngest_active);
        if let Some(slot) = younger.max_by_key(|it| it.id).and_then(|it| it.slot.take()) {
            self.release(slot);
        } else {
            let youngest = self.remove(self.active.len() - 1);
            self.waiting.push_front(youngest);
        }
        self.context_was_full = true;
        self.metrics.preemptions.add(1);
    }

    fn fail_batch(&mut self, reason: &str) {
        let fault = Fault::new(FaultKind::Model, format!("the model failed on {}: {reason}", self.device));
        self.parts.iter().for_each(|&(index, _)| self.active[index].sequence.fail(fault.clone()));
        self.slots.wipe();
    }

    /// Builds the next batch. Every sequence that is decoding gets its one token; the others share the prefill budget.
    fn fill_batch(&mut self) {
        let limits = self.slots.limits();
        let unread = |active: &Active| {
            let end = active.sequence.tokens().len().min(active.sequence.first_logits_at() + MAX_LOGIT_ROWS);
            self.slots.len(active.slot)..end
        };
        self.parts.clear();
        match self.active.iter().position(|active| active.isolated) {
            Some(index) => self.parts.push((index, unread(&self.active[index]))),
            None => self.parts.extend(self.active.iter().map(unread).enumerate()),
        }
        // Shortest first, so that a short prompt does not wait for a long one. Every fourth pass goes by age instead,
        // so that the long one is not starved.
        if self.passes % 4 != 3 {
            self.parts.sort_by_key(|(_, positions)| positions.len());
        }
        let is_decoding = |index: usize, positions: &Range<usize>| {
            positions.start >= self.active[index].sequence.prompt_len() && positions.len() <= MAX_LOGIT_ROWS
        };
        let decoding = self.parts.iter().filter(|(index, positions)| is_decoding(*index, positions)).count();
        let mut spare = self.prefill_budget.tokens().min(limits.batch.saturating_sub(decoding));
        let is_small =
            matches!(&self.parts[..], [(_, positions)] if decoding == 1 && positions.len() < limits.min_batch);
        self.batch.clear();
        self.parts.retain_mut(|(index, range)| {
            let Active { sequence, slot, .. } = &self.active[*index];
            let own = usize::from(is_decoding(*index, range));
            // A checkpoint needs the batch to end there. The rows of logits of one step are not parted for it.
            let stop = self.slots.next_stop(*slot).filter(|&stop| stop <= sequence.first_logits_at());
            let count = range.len().min(own + spare).min(stop.map_or(usize::MAX, |stop| stop - range.start));
            spare -= count - own;
            let first = self.batch.len();
            self.batch.extend(range.clone().take(count).map(|position| BatchEntry {
                slot: *slot,
                token: sequence.tokens()[position],
                position,
                logits: position >= sequence.first_logits_at(),
            }));
            *range = first..self.batch.len();
            count > 0
        });
        let turn = Turn { prefill_tokens: self.prefill_budget.tokens(), guide_wait: self.guide_wait };
        let has_drafts = self.speculator.as_mut().is_some_and(|speculator| {
            speculator.add_drafts(&mut self.batch, &mut self.parts, &mut self.active, &self.slots, turn)
        });
        if is_small && !has_drafts {
            self.batch.truncate(1);
            self.parts[0].1 = 0..1;
        }
    }

    /// Gives each sequence of the batch its rows of logits. One that needs a worker keeps what it needs of them; any
    /// other takes its next steps at once. Either way NaN is found here, before it can reach another batch through the
    /// KV cache.
    fn dispatch_logits(&mut self) {
        let (is_shared, has_workers) = (self.parts.len() > 1, self.guide_wait.is_some());
        self.parts.sort_unstable_by_key(|&(index, _)| index);
        let mut parts = self.parts.iter().peekable();
        let readings = self.active.iter_mut().enumerate().filter_map(|(index, active)| {
            let entries = parts.next_if(|part| part.0 == index)?.1.clone();
            let rows = entries.filter(|&entry| self.batch[entry].logits);
            let rows = rows.map(|entry| (entry, active.sequence.row(self.slots.logits(entry)))).collect();
            Some(Reading::new(index, active, rows, has_workers))
        });
        let mut readings: Vec<Reading> = readings.collect();
        self.workers.expect(readings.iter().filter(|reading| reading.needs_worker).count());
        self.workers.for_each(readings.iter_mut().collect(), |reading| reading.read(is_shared));

        // A GPU may turn one sequence's NaN into finite nonsense for the others, so all are looked at before any takes
        // a token.
        let corrupted: Vec<_> = readings.iter().filter_map(|it| Some((it.index, it.corruption?))).collect();
        if !corrupted.is_empty() {
            self.active.iter_mut().for_each(Active::forget_logits);
            // A draft token may be the cause, which the output would never have had.
            if self.retry_without_drafts() {
                self.active
                    .iter_mut()
                    .filter(|active| active.has_draft)
                    .for_each(|active| active.sequence.stop_drafting());
                return self.slots.wipe();
            }
            return self.isolate_bad_logits(&corrupted, 0);
        }
        readings.iter_mut().for_each(|reading| reading.active.sequence.count_pass());
        readings.retain(Reading::has_rows);
        self.workers.for_each(readings.iter_mut().filter(|it| !it.needs_worker).collect(), Reading::take_steps);

        let (mut healthy, mut bad, mut must_wipe) = (0, Vec::new(), false);
        for Reading { index, active, bad_logits, .. } in readings {
            match bad_logits {
                Some(logits) if !active.has_logits() => bad.push((index, logits)),
                _ => {
                    // The steps before a bad row are taken first. That row then comes again, as the first of its batch.
                    must_wipe |= bad_logits.is_some();
                    healthy += 1;
                    self.may_admit |= std::mem::take(&mut active.isolated);
                }
            }
        }
        if !bad.is_empty() {
            return self.isolate_bad_logits(&bad, healthy);
        }
        self.has_unchecked_cache &= healthy == 0;
        if must_wipe {
            self.slots.wipe();
        }
    }
}
