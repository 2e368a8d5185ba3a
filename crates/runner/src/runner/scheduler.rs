//! The one thread that owns the model. Each turn of its loop steps all live sequences in one batch.
//!
//! Cancelling costs one flag for each sequence, read between batches. The slots share one context, so a single sequence
//! may use all of it. When it is full, the cached prefixes of free slots are evicted first. Then the youngest sequence
//! is preempted: it goes back to the queue, and its tokens are recomputed later.
//!
//! A guide may take microseconds for a step, or seconds. So in a server, a sequence with a guide goes to a worker
//! thread with a copy of its logits, and the next batch waits for it only briefly. If it is late, it keeps its slot and
//! sits out batches until it is back.
//!
//! A GPU stands idle from the end of one pass to the start of the next, and leaves the cores idle in between. So with
//! spare cores, a worker fills a sequence's next mask during the pass. Afterwards the rows are read in parallel, where
//! they lie, and a worker gets only the token that was drawn.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use railmask_engine::TokenId;
use railmask_protocol::{Fault, FaultKind};
use web_time::Instant;

use super::active::{Active, Outcome, Reading};
use super::draft::{Drafting, Speculator, Turn};
use super::generation::Cancel;
use super::prefill::PrefillBudget;
use super::sequence::Sequence;
use super::slots::{MIN_SHARED_PREFIX, Slots, common_len};
use super::workers::WorkerPool;
use super::{Fallback, Metrics, STACK_BYTES};
use crate::model::{BatchEntry, DecodeError, Decoder};
use crate::sampling::BadLogits;

/// The free tokens of context that each running sequence should have when another is admitted.
const ADMISSION_HEADROOM: usize = 32;
/// The most rows of logits for one sequence in a batch. A row can be a megabyte.
const MAX_LOGIT_ROWS: usize = 32;
/// The most workers for each slot. It is more than one because a cancelled or preempted sequence loses its slot at
/// once, but keeps its worker until the guide returns.
const WORKERS_PER_SLOT: usize = 2;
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

/// What the scheduler keeps of an [`Active`] sequence while a worker has it.
struct Offloaded {
    id: u64,
    /// `None` once the sequence has been cancelled or preempted.
    slot: Option<usize>,
    cancel: Cancel,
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

/// The second scheduler, to which sequences with bad logits go.
enum FallbackScheduler {
    None,
    Unloaded(Fallback),
    Running(Sender<SchedulerCommand>, Option<JoinHandle<()>>),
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

    /// Gives free slots to waiting sequences, first come first served.
    fn admit(&mut self) {
        let held = self.context_was_full || self.active.iter().any(|active| active.isolated);
        if self.running() > 0 && (held || !std::mem::take(&mut self.may_admit)) {
            return;
        }
        let (slots, mut index) = (self.slots.limits().slots, 0);
        let spare_workers = WORKERS_PER_SLOT * slots - self.active.len() - self.offloaded.len();
        for _ in 0..spare_workers.min(slots - self.running()) {
            let Some(sequence) = self.waiting.get(index).filter(|sequence| self.has_room(sequence.tokens())) else {
                break;
            };
            let reusable = &sequence.tokens()[..sequence.first_logits_at()];
            if let Some((source, len)) = self.coming_prefix(reusable) {
                self.slots.mark(source, len);
                index += 1;
                self.may_admit = true;
                continue;
            }
            // Cache that may hold NaN is not swapped out, so that the next step shows the NaN.
            if self.running() == 0 && !self.has_unchecked_cache && !sequence.has_begun() {
                self.slots.swap_out_for(reusable);
            }
            let slot = self.slots.acquire(reusable, sequence.prompt_len(), sequence.branch_points());
            let Some((slot, mut sequence)) = slot.zip(self.waiting.remove(index)) else {
                break;
            };
            sequence.admit(self.slots.len(slot));
            self.metrics.cached_tokens.add(self.slots.len(slot));
            self.metrics.busy_slots.add(1);
            self.admissions += 1;
            self.active.push(Active::new(self.admissions, sequence, slot));
        }
    }

    /// Whether the context has room to admit a sequence of `tokens`. This is an estimate, which takes every common
    /// prefix to be shared; the decoder may still find the context full.
    fn has_room(&self, tokens: &[TokenId]) -> bool {
        let active = self.active.iter().map(|active| active.sequence.tokens());
        let offloaded = self.offloaded.iter().filter_map(|it| it.slot).map(|slot| self.slots.tokens(slot));
        let running: Vec<&[TokenId]> = active.chain(offloaded).collect();
        let all = || running.iter().copied().chain([tokens]);
        let needed: usize = all().map(|tokens| tokens.len() + ADMISSION_HEADROOM).sum();
        let shared = |(index, tokens): (usize, &[TokenId])| {
            running[..index].iter().map(|source| common_len(source, tokens)).max().unwrap_or(0)
        };
        let context = self.slots.limits().context;
        running.is_empty() || needed <= context || needed - all().enumerate().map(shared).sum::<usize>() <= context
    }

    /// The slot that is about to hold a longer prefix of `wanted` than any can give now, if one is, and that prefix's
    /// length.
    fn coming_prefix(&self, wanted: &[TokenId]) -> Option<(usize, usize)> {
        let (_, available) = self.slots.best_source(wanted);
        let prefixes = self.active.iter().map(|active| (active.slot, common_len(active.sequence.tokens(), wanted)));
        let coming = prefixes.filter(|&(slot, len)| len > self.slots.len(slot) && len >= available + MIN_SHARED_PREFIX);
        coming.max_by_key(|&(_, len)| len)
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

    /// Gives each sequence that has kept something of its logits to a worker, and waits at most `wait` for those to be
    /// back. Sequences that were late for an earlier batch are not waited for.
    fn run_guides(&mut self, wait: Duration) {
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
    fn take_back(&mut self, mut active: Active, outcome: Outcome) {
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

    /// Finds the sequence that caused bad logits. Attention multiplies other slots' cells by zero, and zero times NaN
    /// is NaN, so one sequence can corrupt the logits of all. The KV cache is therefore wiped, and unless only one
    /// sequence can be at fault, each takes its next step alone. One that has passed its logits to a worker is no
    /// suspect.
    fn isolate_bad_logits(&mut self, bad: &[(usize, BadLogits)], healthy: usize) {
        self.metrics.non_finite_logits.add(bad.len());
        self.slots.wipe();
        let only_suspect = !std::mem::take(&mut self.has_unchecked_cache) && healthy + 1 == self.active.len();
        match *bad {
            [(index, logits)] if only_suspect || self.active[index].isolated => {
                let sequence = self.remove(index);
                self.fall_back_or_fail(sequence, logits);
            }
            _ => self.active.iter_mut().for_each(|active| active.isolated = !active.has_logits()),
        }
    }

    /// Sends a sequence that causes bad logits to the fallback device, or fails it if there is none.
    fn fall_back_or_fail(&mut self, mut sequence: Box<Sequence>, logits: BadLogits) {
        let (step, device) = (sequence.output_len(), &self.device);
        let what = format!("the model gave {logits} at step {} on {device}", step + 1);
        if let Some(fallback_scheduler) = self.fallback_scheduler() {
            tracing::warn!("{what}; going on with the fallback device");
            match fallback_scheduler.send(SchedulerCommand::Run(sequence)) {
                Err(mpsc::SendError(SchedulerCommand::Run(returned))) => sequence = returned,
                _ => return,
            }
        }
        let message = format!(
            "{what}; the model or the device is at fault, not the constraint\n\
             help: `railmask doctor -m MODEL --prompt-file FILE`, with this prompt in FILE, tells which"
        );
        sequence.fail(Fault { step: Some(step as u32), ..Fault::new(FaultKind::Logits, message) });
        sequence.hand_over(0);
    }

    /// The channel to the fallback scheduler, which is started if need be and loads its model on its own thread.
    fn fallback_scheduler(&mut self) -> Option<&Sender<SchedulerCommand>> {
        self.fallback_scheduler = match std::mem::replace(&mut self.fallback_scheduler, FallbackScheduler::None) {
            FallbackScheduler::Unloaded(load) => {
                let (pacing, metrics) = (self.pacing, Arc::clone(&self.metrics));
                let (sender, inbox) = Inbox::new();
                let thread = spawn(move || match load() {
                    Ok((decoder, device)) => {
                        Self::new(decoder, device, pacing, Drafting::Lookup, None, metrics, inbox).run()
                    }
                    Err(reason) => {
                        while let Ok(SchedulerCommand::Run(mut sequence)) = inbox.receiver.recv() {
                            let message = format!("the logits were not finite, and the fallback failed: {reason}");
                            sequence.fail(Fault::new(FaultKind::Logits, message));
                            sequence.hand_over(0);
                        }
                    }
                });
                FallbackScheduler::Running(sender, thread)
            }
            other => other,
        };
        if let FallbackScheduler::Running(sender, _) = &self.fallback_scheduler { Some(sender) } else { None }
    }
}
