//! The one thread that owns the model. Each turn of its loop steps all live sequences in one batch.
//!
//! Cancelling costs one flag for each sequence, read between batches. The slots share one context, so a single sequence
//! may use all of it. When it is full, the cached prefixes of free slots are evicted first. Then the youngest sequence
//! is preempted: it goes back to the queue, and its tokens are recomputed later.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use railmask_engine::TokenId;
use railmask_protocol::{Fault, FaultKind};

use super::prefill::PrefillBudget;
use super::sequence::Sequence;
use super::slots::{Slots, common_len};
use super::{Fallback, Metrics, STACK_BYTES};
use crate::model::{BatchEntry, DecodeError, Decoder};
use crate::sampling::BadLogits;

/// The free tokens of context that each running sequence should have when another is admitted.
const ADMISSION_HEADROOM: usize = 32;
/// A sequence waits for another to prefill their common prefix, if that saves it at least this many tokens.
const MIN_SHARED_PREFIX: usize = 8;
/// The most rows of logits for one sequence in a batch. A row can be a megabyte.
const MAX_LOGIT_ROWS: usize = 32;

pub(super) enum SchedulerCommand {
    Run(Box<Sequence>),
    Stop,
}

struct Active {
    sequence: Box<Sequence>,
    slot: usize,
    /// The sequence must take its next step in a batch of its own, to show whether it is the source of bad logits.
    isolated: bool,
}

/// The second scheduler, to which sequences with bad logits go.
enum FallbackScheduler {
    None,
    Unloaded(Fallback),
    Running(Sender<SchedulerCommand>, Option<JoinHandle<()>>),
}

pub(super) struct Scheduler {
    slots: Slots,
    device: String,
    prefill_budget: PrefillBudget,
    pass_time: Option<Duration>,
    fallback_scheduler: FallbackScheduler,
    metrics: Arc<Metrics>,
    waiting: VecDeque<Box<Sequence>>,
    /// The sequences that have a slot, the oldest first.
    active: Vec<Active>,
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
pub(super) fn spawn(
    run: impl FnOnce(Receiver<SchedulerCommand>) + Send + 'static,
) -> (Sender<SchedulerCommand>, Option<JoinHandle<()>>) {
    let (sender, commands) = mpsc::channel();
    let thread = std::thread::Builder::new().name("scheduler".into()).stack_size(STACK_BYTES);
    (sender, thread.spawn(move || run(commands)).ok())
}

impl Scheduler {
    pub fn new(
        decoder: Box<dyn Decoder>,
        device: String,
        pass_time: Option<Duration>,
        fallback: Option<Fallback>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            prefill_budget: PrefillBudget::new(pass_time, decoder.limits().batch),
            slots: Slots::new(decoder),
            device,
            pass_time,
            fallback_scheduler: fallback.map_or(FallbackScheduler::None, FallbackScheduler::Unloaded),
            metrics,
            waiting: VecDeque::new(),
            active: Vec::new(),
            may_admit: false,
            context_was_full: false,
            has_unchecked_cache: false,
            batch: Vec::new(),
            parts: Vec::new(),
            passes: 0,
        }
    }

    pub fn run(mut self, commands: &Receiver<SchedulerCommand>) {
        while self.receive(commands) {
            self.remove_finished();
            self.admit();
            if !self.active.is_empty() {
                self.step();
                self.remove_finished();
            }
        }
        let active = self.active.iter_mut().map(|active| &mut active.sequence);
        active.chain(&mut self.waiting).for_each(|sequence| sequence.fail(super::shutting_down()));
        self.remove_finished();
        if let FallbackScheduler::Running(commands, Some(thread)) = self.fallback_scheduler {
            let _ = commands.send(SchedulerCommand::Stop);
            let _ = thread.join();
        }
    }

    /// Takes in new sequences, and sleeps until there is one if there is nothing to do. False means stop.
    fn receive(&mut self, commands: &Receiver<SchedulerCommand>) -> bool {
        let idle = self.active.is_empty() && self.waiting.is_empty();
        for command in
            idle.then(|| commands.recv().unwrap_or(SchedulerCommand::Stop)).into_iter().chain(commands.try_iter())
        {
            let SchedulerCommand::Run(sequence) = command else { return false };
            self.waiting.push_back(sequence);
            self.may_admit = true;
        }
        true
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
            sequence.close();
        }
        while let Some(index) = self.waiting.iter().position(|sequence| sequence.is_over()) {
            self.waiting.remove(index).into_iter().for_each(|sequence| sequence.close());
            self.may_admit = true;
        }
    }

    fn remove(&mut self, index: usize) -> Box<Sequence> {
        let Active { mut sequence, slot, .. } = self.active.remove(index);
        sequence.flush();
        self.has_unchecked_cache |= (1..sequence.prompt_len()).contains(&self.slots.len(slot));
        self.slots.release(slot);
        self.metrics.busy_slots.subtract(1);
        (self.may_admit, self.context_was_full) = (true, false);
        sequence
    }

    /// Gives free slots to waiting sequences, first come first served.
    fn admit(&mut self) {
        let held = self.context_was_full || self.active.iter().any(|active| active.isolated);
        if !self.active.is_empty() && (held || !std::mem::take(&mut self.may_admit)) {
            return;
        }
        let mut index = 0;
        for _ in self.active.len()..self.slots.limits().slots {
            let Some(sequence) = self.waiting.get(index).filter(|sequence| self.has_room(sequence.tokens())) else {
                break;
            };
            let reusable = &sequence.tokens()[..sequence.first_logits_at()];
            if self.is_being_prefilled(reusable) {
                index += 1;
                self.may_admit = true;
                continue;
            }
            // Cache that may hold NaN is not swapped out, so that the next step shows the NaN.
            if self.active.is_empty() && !self.has_unchecked_cache {
                self.slots.swap_out_for(reusable);
            }
            let Some((slot, mut sequence)) = self.slots.acquire(reusable).zip(self.waiting.remove(index)) else {
                break;
            };
            sequence.admit(self.slots.len(slot));
            self.metrics.cached_tokens.add(self.slots.len(slot));
            self.metrics.busy_slots.add(1);
            self.active.push(Active { sequence, slot, isolated: false });
        }
    }

    /// Whether the context has room to admit a sequence of `tokens`. This is an estimate, which takes every common
    /// prefix to be shared; the decoder may still find the context full.
    fn has_room(&self, tokens: &[TokenId]) -> bool {
        let all: Vec<&[TokenId]> = self.active.iter().map(|active| active.sequence.tokens()).chain([tokens]).collect();
        let needed: usize = all.iter().map(|tokens| tokens.len() + ADMISSION_HEADROOM).sum();
        let shared = |index: usize| {
            let sources = self.active[..index].iter().filter(|source| self.slots.can_rewind(source.slot));
            sources.map(|source| common_len(source.sequence.tokens(), all[index])).max().unwrap_or(0)
        };
        let context = self.slots.limits().context;
        self.active.is_empty() || needed <= context || needed - (1..all.len()).map(shared).sum::<usize>() <= context
    }

    /// Whether a running sequence is about to have a longer prefix of `wanted` in its slot than any slot has now.
    fn is_being_prefilled(&self, wanted: &[TokenId]) -> bool {
        let (_, available) = self.slots.best_source(wanted);
        let mut sources = self.active.iter().filter(|active| self.slots.can_rewind(active.slot));
        sources.any(|active| common_len(active.sequence.tokens(), wanted) >= available + MIN_SHARED_PREFIX)
    }

    /// Decodes one batch. If the context is full, makes room for the next attempt instead.
    fn step(&mut self) {
        self.fill_batch();
        let start = Instant::now();
        let decoded = catch_unwind(AssertUnwindSafe(|| self.slots.decode(&self.batch)));
        match decoded.unwrap_or_else(|_| Err(DecodeError::Failed("an internal error".into()))) {
            Ok(()) => {
                self.prefill_budget.record(self.batch.len(), start.elapsed());
                self.passes += 1;
                self.metrics.forward_passes.add(1);
                self.metrics.evaluated_tokens.add(self.batch.len());
                self.dispatch_logits();
            }
            Err(DecodeError::Full) if self.slots.evict() => {}
            Err(DecodeError::Full) if self.active.len() > 1 => {
                let youngest = self.remove(self.active.len() - 1);
                self.waiting.push_front(youngest);
                self.context_was_full = true;
                self.metrics.preemptions.add(1);
            }
            Err(DecodeError::Full) => self.fail_batch("its context is full"),
            Err(DecodeError::Failed(reason)) => self.fail_batch(&reason),
        }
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
        if matches!(&self.parts[..], [(_, positions)] if decoding == 1 && positions.len() < limits.min_batch) {
            spare = 0;
        }
        self.batch.clear();
        self.parts.retain_mut(|(index, range)| {
            let Active { sequence, slot, .. } = &self.active[*index];
            let own = usize::from(is_decoding(*index, range));
            let count = range.len().min(own + spare);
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
    }

    /// The sequences of a shared batch whose last row is bad. A GPU may turn one sequence's NaN into finite nonsense
    /// for the others, so all are looked at before any takes a token.
    fn parts_with_bad_logits(&self) -> Vec<(usize, BadLogits)> {
        let shared = self.parts.iter().filter(|_| self.parts.len() > 1);
        let last_rows = shared.filter(|(_, entries)| self.batch[entries.end - 1].logits);
        let check = |&(index, ref entries): &(usize, Range<usize>)| {
            let logits = self.active[index].sequence.row(self.slots.logits(entries.end - 1));
            Some((index, BadLogits::find(logits)?))
        };
        last_rows.filter_map(check).collect()
    }

    /// Gives each sequence of the batch its rows of logits, from which it takes its next steps.
    fn dispatch_logits(&mut self) {
        let corrupted = self.parts_with_bad_logits();
        if !corrupted.is_empty() {
            return self.isolate_bad_logits(&corrupted, 0);
        }
        let (mut healthy, mut bad) = (0, Vec::new());
        for (index, entries) in &self.parts {
            let Active { sequence, isolated, .. } = &mut self.active[*index];
            sequence.count_pass();
            let mut rows = entries.clone().filter(|&entry| self.batch[entry].logits).peekable();
            if rows.peek().is_none() {
                continue;
            }
            let process_logits = || {
                rows.try_for_each(|row| {
                    if sequence.is_over() { Ok(()) } else { sequence.process_logits(self.slots.logits(row)) }
                })
            };
            match catch_unwind(AssertUnwindSafe(process_logits)) {
                Ok(Ok(())) => {
                    healthy += 1;
                    self.may_admit |= std::mem::take(isolated);
                }
                Ok(Err(logits)) => bad.push((*index, logits)),
                Err(_) => sequence.fail(super::internal_error()),
            }
        }
        if bad.is_empty() {
            self.has_unchecked_cache &= healthy == 0;
        } else {
            self.isolate_bad_logits(&bad, healthy);
        }
    }

    /// Finds the sequence that caused bad logits. Attention multiplies other slots' cells by zero, and zero times NaN
    /// is NaN, so one sequence can corrupt the logits of all. The KV cache is therefore wiped, and unless only one
    /// sequence can be at fault, each takes its next step alone.
    fn isolate_bad_logits(&mut self, bad: &[(usize, BadLogits)], healthy: usize) {
        self.metrics.non_finite_logits.add(bad.len());
        self.slots.wipe();
        let only_suspect = !std::mem::take(&mut self.has_unchecked_cache) && healthy + 1 == self.active.len();
        match *bad {
            [(index, logits)] if only_suspect || self.active[index].isolated => {
                let sequence = self.remove(index);
                self.fall_back_or_fail(sequence, logits);
            }
            _ => self.active.iter_mut().for_each(|active| active.isolated = true),
        }
    }

    /// Sends a sequence that causes bad logits to the fallback device, or fails it if there is none.
    fn fall_back_or_fail(&mut self, mut sequence: Box<Sequence>, logits: BadLogits) {
        let (step, device) = (sequence.output_len(), &self.device);
        let what = format!("the model gave {logits} at step {step} on {device}");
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
        sequence.close();
    }

    /// The channel to the fallback scheduler, which is started if need be and loads its model on its own thread.
    fn fallback_scheduler(&mut self) -> Option<&Sender<SchedulerCommand>> {
        self.fallback_scheduler = match std::mem::replace(&mut self.fallback_scheduler, FallbackScheduler::None) {
            FallbackScheduler::Unloaded(load) => {
                let (pass_time, metrics) = (self.pass_time, Arc::clone(&self.metrics));
                let (sender, thread) = spawn(move |commands| match load() {
                    Ok((decoder, device)) => Self::new(decoder, device, pass_time, None, metrics).run(&commands),
                    Err(reason) => {
                        while let Ok(SchedulerCommand::Run(mut sequence)) = commands.recv() {
                            let message = format!("the logits were not finite, and the fallback failed: {reason}");
                            sequence.fail(Fault::new(FaultKind::Logits, message));
                            sequence.close();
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
