//! When a waiting sequence gets a slot.

use railmask_engine::TokenId;

use super::Scheduler;
use crate::runner::active::Active;
use crate::runner::slots::{MIN_SHARED_PREFIX, common_len};

/// The free tokens of context that each running sequence should have when another is admitted.
const ADMISSION_HEADROOM: usize = 32;
/// The most workers for each slot. It is more than one because a cancelled or preempted sequence loses its slot at
/// once, but keeps its worker until the guide returns.
const WORKERS_PER_SLOT: usize = 2;

impl Scheduler {
    /// Gives free slots to waiting sequences, first come first served.
    pub(super) fn admit(&mut self) {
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
}
