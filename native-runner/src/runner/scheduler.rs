//! The one thread that owns the model. Each turn of its loop steps all live sequences in one batch.
//!
//! Cancelling costs one flag for each sequence, read between batches. The slots share one context, so a single sequence
//! may use all of it: when it is full, first what free slots remember goes, then the youngest sequence goes back to
//! the queue and is read again later.

use std::collections::VecDeque;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use railmask_engine::TokenId;
use railmask_protocol::{Fault, FaultKind};

use super::pace::Pace;
use super::sequence::Sequence;
use super::slots::{Slots, common_len};
use super::{Fallback, Metrics, STACK_BYTES};
use crate::model::{DecodeError, Decoder, Entry};
use crate::sampling::BadLogits;

/// The room that each sequence should have to grow when another is let in.
const HEADROOM: usize = 32;
/// A sequence waits for another to read their common prefix, if that saves it this many tokens.
const WORTH_WAITING: usize = 8;
/// The most rows of logits for one sequence in a batch. A row can be a megabyte.
const MAX_ROWS: usize = 32;

pub(super) enum Order {
    Run(Box<Sequence>),
    Stop,
}

struct Active {
    sequence: Box<Sequence>,
    slot: usize,
    /// It must take a step alone, to show whether it is the source of bad logits.
    on_trial: bool,
}

/// The second scheduler, to which sequences with bad logits go.
enum Refuge {
    None,
    Unloaded(Fallback),
    Running(Sender<Order>, Option<JoinHandle<()>>),
}

pub(super) struct Scheduler {
    slots: Slots,
    device: String,
    pace: Pace,
    pass_time: Option<Duration>,
    refuge: Refuge,
    metrics: Arc<Metrics>,
    waiting: VecDeque<Box<Sequence>>,
    /// The oldest first.
    active: Vec<Active>,
    /// Something has happened that may let a waiting sequence in.
    may_admit: bool,
    /// The context was full, and no sequence has left since.
    crowded: bool,
    /// A sequence has left tokens in the memory whose logits nobody has seen.
    unproven: bool,
    batch: Vec<Entry>,
    /// Which entries of the batch are whose, by index in `active`.
    parts: Vec<(usize, Range<usize>)>,
    passes: u64,
}

/// Starts a scheduler's thread. If it cannot be started, sending to it fails.
pub(super) fn spawn(run: impl FnOnce(Receiver<Order>) + Send + 'static) -> (Sender<Order>, Option<JoinHandle<()>>) {
    let (sender, orders) = mpsc::channel();
    let thread = std::thread::Builder::new().name("scheduler".into()).stack_size(STACK_BYTES);
    (sender, thread.spawn(move || run(orders)).ok())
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
            pace: Pace::new(pass_time, decoder.shape().batch),
            slots: Slots::new(decoder),
            device,
            pass_time,
            refuge: fallback.map_or(Refuge::None, Refuge::Unloaded),
            metrics,
            waiting: VecDeque::new(),
            active: Vec::new(),
            may_admit: false,
            crowded: false,
            unproven: false,
            batch: Vec::new(),
            parts: Vec::new(),
            passes: 0,
        }
    }

    pub fn run(mut self, orders: &Receiver<Order>) {
        while self.receive(orders) {
            self.retire();
            self.admit();
            if !self.active.is_empty() {
                self.step();
                self.retire();
            }
        }
        let active = self.active.iter_mut().map(|active| &mut active.sequence);
        active.chain(&mut self.waiting).for_each(|sequence| sequence.fail(super::shutting_down()));
        self.retire();
        if let Refuge::Running(orders, Some(thread)) = self.refuge {
            let _ = orders.send(Order::Stop);
            let _ = thread.join();
        }
    }

    /// Takes in new sequences, and sleeps until there is one if there is nothing to do. False means stop.
    fn receive(&mut self, orders: &Receiver<Order>) -> bool {
        let idle = self.active.is_empty() && self.waiting.is_empty();
        for order in idle.then(|| orders.recv().unwrap_or(Order::Stop)).into_iter().chain(orders.try_iter()) {
            let Order::Run(sequence) = order else { return false };
            self.waiting.push_back(sequence);
            self.may_admit = true;
        }
        true
    }

    /// Closes the sequences that have ended or been cancelled.
    fn retire(&mut self) {
        while let Some(index) = self.active.iter().position(|active| active.sequence.is_over()) {
            let on_trial = self.active[index].on_trial;
            let sequence = self.remove(index);
            if on_trial {
                // What it left must not be held against the next on trial.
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
        self.unproven |= (1..sequence.prompt_len()).contains(&self.slots.len(slot));
        self.slots.release(slot);
        self.metrics.busy_slots.subtract(1);
        (self.may_admit, self.crowded) = (true, false);
        sequence
    }

    /// Gives free slots to waiting sequences, first come first served.
    fn admit(&mut self) {
        let held = self.crowded || self.active.iter().any(|active| active.on_trial);
        if !self.active.is_empty() && (held || !std::mem::take(&mut self.may_admit)) {
            return;
        }
        let mut index = 0;
        for _ in self.active.len()..self.slots.shape().slots {
            let Some(sequence) = self.waiting.get(index).filter(|sequence| self.has_room(sequence.tokens())) else {
                break;
            };
            let reusable = &sequence.tokens()[..sequence.first_logits_at()];
            if self.is_being_read(reusable) {
                index += 1;
                self.may_admit = true;
                continue;
            }
            // Tokens that may hold NaN stay where the next step will show it.
            if self.active.is_empty() && !self.unproven {
                self.slots.shelve_for(reusable);
            }
            let Some((slot, mut sequence)) = self.slots.acquire(reusable).zip(self.waiting.remove(index)) else {
                break;
            };
            sequence.admit(self.slots.len(slot));
            self.metrics.cached_tokens.add(self.slots.len(slot));
            self.metrics.busy_slots.add(1);
            self.active.push(Active { sequence, slot, on_trial: false });
        }
    }

    /// An estimate, which takes every common prefix to be shared. The decoder has the last word.
    fn has_room(&self, tokens: &[TokenId]) -> bool {
        let all: Vec<&[TokenId]> = self.active.iter().map(|active| active.sequence.tokens()).chain([tokens]).collect();
        let needed: usize = all.iter().map(|tokens| tokens.len() + HEADROOM).sum();
        let shared = |index: usize| {
            let sources = self.active[..index].iter().filter(|source| self.slots.can_rewind(source.slot));
            sources.map(|source| common_len(source.sequence.tokens(), all[index])).max().unwrap_or(0)
        };
        let context = self.slots.shape().context;
        self.active.is_empty() || needed <= context || needed - (1..all.len()).map(shared).sum::<usize>() <= context
    }

    /// Whether a live sequence is about to have more of `wanted` in its slot than any slot has now.
    fn is_being_read(&self, wanted: &[TokenId]) -> bool {
        let (_, available) = self.slots.best_source(wanted);
        let mut sources = self.active.iter().filter(|active| self.slots.can_rewind(active.slot));
        sources.any(|active| common_len(active.sequence.tokens(), wanted) >= available + WORTH_WAITING)
    }

    fn step(&mut self) {
        self.fill_batch();
        let start = Instant::now();
        let decoded = catch_unwind(AssertUnwindSafe(|| self.slots.decode(&self.batch)));
        match decoded.unwrap_or_else(|_| Err(DecodeError::Failed("an internal error".into()))) {
            Ok(()) => {
                self.pace.record(self.batch.len(), start.elapsed());
                self.passes += 1;
                self.metrics.forward_passes.add(1);
                self.metrics.evaluated_tokens.add(self.batch.len());
                self.hand_out_logits();
            }
            Err(DecodeError::Full) if self.slots.evict() => {}
            Err(DecodeError::Full) if self.active.len() > 1 => {
                let youngest = self.remove(self.active.len() - 1);
                self.waiting.push_front(youngest);
                self.crowded = true;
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

    /// Every sequence that is decoding gets its one token. The rest share the tokens that the pace allows.
    fn fill_batch(&mut self) {
        let shape = self.slots.shape();
        let unread = |active: &Active| {
            let end = active.sequence.tokens().len().min(active.sequence.first_logits_at() + MAX_ROWS);
            self.slots.len(active.slot)..end
        };
        self.parts.clear();
        match self.active.iter().position(|active| active.on_trial) {
            Some(index) => self.parts.push((index, unread(&self.active[index]))),
            None => self.parts.extend(self.active.iter().map(unread).enumerate()),
        }
        // A short prompt need not wait for a long one; and with every fourth turn by age, the long one is not starved.
        if self.passes % 4 != 3 {
            self.parts.sort_by_key(|(_, positions)| positions.len());
        }
        let is_decoding = |index: usize, positions: &Range<usize>| {
            positions.start >= self.active[index].sequence.prompt_len() && positions.len() <= MAX_ROWS
        };
        let decoding = self.parts.iter().filter(|(index, positions)| is_decoding(*index, positions)).count();
        let mut spare = self.pace.tokens().min(shape.batch.saturating_sub(decoding));
        if matches!(&self.parts[..], [(_, positions)] if decoding == 1 && positions.len() < shape.least_batch) {
            spare = 0;
        }
        self.batch.clear();
        self.parts.retain_mut(|(index, range)| {
            let Active { sequence, slot, .. } = &self.active[*index];
            let own = usize::from(is_decoding(*index, range));
            let count = range.len().min(own + spare);
            spare -= count - own;
            let first = self.batch.len();
            self.batch.extend(range.clone().take(count).map(|position| Entry {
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
    fn spoilt_parts(&self) -> Vec<(usize, BadLogits)> {
        let shared = self.parts.iter().filter(|_| self.parts.len() > 1);
        let last_rows = shared.filter(|(_, entries)| self.batch[entries.end - 1].logits);
        let check = |&(index, ref entries): &(usize, Range<usize>)| {
            let logits = self.active[index].sequence.row(self.slots.logits(entries.end - 1));
            Some((index, BadLogits::find(logits)?))
        };
        last_rows.filter_map(check).collect()
    }

    fn hand_out_logits(&mut self) {
        let spoilt = self.spoilt_parts();
        if !spoilt.is_empty() {
            return self.find_culprit(&spoilt, 0);
        }
        let (mut sound, mut bad) = (0, Vec::new());
        for (index, entries) in &self.parts {
            let Active { sequence, on_trial, .. } = &mut self.active[*index];
            sequence.count_pass();
            let mut rows = entries.clone().filter(|&entry| self.batch[entry].logits).peekable();
            if rows.peek().is_none() {
                continue;
            }
            let absorb = || {
                rows.try_for_each(
                    |row| if sequence.is_over() { Ok(()) } else { sequence.absorb(self.slots.logits(row)) },
                )
            };
            match catch_unwind(AssertUnwindSafe(absorb)) {
                Ok(Ok(())) => {
                    sound += 1;
                    self.may_admit |= std::mem::take(on_trial);
                }
                Ok(Err(logits)) => bad.push((*index, logits)),
                Err(_) => sequence.fail(super::internal_error()),
            }
        }
        if bad.is_empty() {
            self.unproven &= sound == 0;
        } else {
            self.find_culprit(&bad, sound);
        }
    }

    /// Attention multiplies other slots' cells by zero, and zero times NaN is NaN: one sequence can spoil the logits of
    /// all. So the memory is wiped, and unless it is plain whose fault it was, each takes its next step alone.
    fn find_culprit(&mut self, bad: &[(usize, BadLogits)], sound: usize) {
        self.metrics.non_finite_logits.add(bad.len());
        self.slots.wipe();
        let only_suspect = !std::mem::take(&mut self.unproven) && sound + 1 == self.active.len();
        match *bad {
            [(index, logits)] if only_suspect || self.active[index].on_trial => {
                let sequence = self.remove(index);
                self.condemn(sequence, logits);
            }
            _ => self.active.iter_mut().for_each(|active| active.on_trial = true),
        }
    }

    fn condemn(&mut self, mut sequence: Box<Sequence>, logits: BadLogits) {
        let (step, device) = (sequence.written(), &self.device);
        let what = format!("the model gave {logits} at step {step} on {device}");
        if let Some(refuge) = self.refuge() {
            tracing::warn!("{what}; going on with the fallback device");
            match refuge.send(Order::Run(sequence)) {
                Err(mpsc::SendError(Order::Run(returned))) => sequence = returned,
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

    /// The second scheduler, started if need be. It loads its model on its own thread.
    fn refuge(&mut self) -> Option<&Sender<Order>> {
        self.refuge = match std::mem::replace(&mut self.refuge, Refuge::None) {
            Refuge::Unloaded(load) => {
                let (pass_time, metrics) = (self.pass_time, Arc::clone(&self.metrics));
                let (sender, thread) = spawn(move |orders| match load() {
                    Ok((decoder, device)) => Self::new(decoder, device, pass_time, None, metrics).run(&orders),
                    Err(reason) => {
                        while let Ok(Order::Run(mut sequence)) = orders.recv() {
                            let message = format!("the logits were not finite, and the fallback failed: {reason}");
                            sequence.fail(Fault::new(FaultKind::Logits, message));
                            sequence.close();
                        }
                    }
                });
                Refuge::Running(sender, thread)
            }
            other => other,
        };
        if let Refuge::Running(sender, _) = &self.refuge { Some(sender) } else { None }
    }
}
