//! Prefix caching: tracks the tokens in each of the model's slots, so that a prefix is computed once.
//!
//! A slot keeps its tokens after its sequence has left. The next sequence starts from the longest run of its own tokens
//! that any slot holds, in use or not. Where a slot cannot be rewound to the end of that run, the sequence starts from
//! the slot's last [checkpoint](super::checkpoints) within it.
//!
//! Attention reads the context up to its last cell in use, whichever slot that belongs to. So when a sequence finds the
//! model idle, the other slots are swapped out, and they are swapped in again when their prefix is wanted.

use railmask_engine::TokenId;

use super::checkpoints::Checkpoints;
use crate::model::{BatchEntry, DecodeError, Decoder, DecoderLimits};

/// A prefix is worth waiting for, or a checkpoint, if it saves at least this many tokens.
pub(super) const MIN_SHARED_PREFIX: usize = 8;

#[derive(Default)]
struct Slot {
    /// Exactly the tokens that the decoder holds for this slot.
    tokens: Vec<TokenId>,
    busy: bool,
    swapped_out: bool,
    /// The value of `Slots::clock` when the slot was last released.
    released: u64,
}

pub(super) struct Slots {
    decoder: Box<dyn Decoder>,
    slots: Vec<Slot>,
    checkpoints: Checkpoints,
    clock: u64,
}

pub(super) fn common_len(a: &[TokenId], b: &[TokenId]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

impl Slots {
    pub fn new(decoder: Box<dyn Decoder>) -> Self {
        let count = decoder.limits().slots;
        let checkpoints = Checkpoints::new(decoder.checkpoint_limits(), count);
        Self { slots: (0..count).map(|_| Slot::default()).collect(), checkpoints, decoder, clock: 0 }
    }

    pub fn limits(&self) -> DecoderLimits {
        self.decoder.limits()
    }

    /// How many tokens a slot holds.
    pub fn len(&self, slot: usize) -> usize {
        self.slots[slot].tokens.len()
    }

    pub fn tokens(&self, slot: usize) -> &[TokenId] {
        &self.slots[slot].tokens
    }

    /// Whether the decoder can keep or copy a slot's first `len` tokens without a checkpoint.
    fn is_at_hand(&self, slot: usize, len: usize) -> bool {
        len == self.len(slot) || self.decoder.can_rewind(slot, len)
    }

    /// The slot with the longest reusable prefix of `wanted`, and that prefix's length. Ties go to a slot that is not
    /// swapped out, and then to a free one.
    pub fn best_source(&self, wanted: &[TokenId]) -> (usize, usize) {
        let usable = |(index, slot): (usize, &Slot)| {
            let common = common_len(&slot.tokens, wanted);
            let saved = || self.checkpoints.latest(index, common).map_or(0, |(position, _)| position);
            (index, if self.is_at_hand(index, common) { common } else { saved() })
        };
        let sources = self.slots.iter().enumerate().map(usable);
        sources
            .max_by_key(|&(index, len)| (len, !self.slots[index].swapped_out, !self.slots[index].busy))
            .unwrap_or_default()
    }

    /// Takes a free slot, and fills it with the longest cached prefix of `wanted`. The sequence's prompt has
    /// `prompt_len` tokens, and later prompts are expected to branch off it at `branch_points`.
    pub fn acquire(&mut self, wanted: &[TokenId], prompt_len: usize, branch_points: &[usize]) -> Option<usize> {
        let (source, len) = self.best_source(wanted);
        // Where this prompt leaves an earlier one, as after a common system message, a third is likely to as well.
        let common = self.slots.iter().map(|slot| common_len(&slot.tokens, wanted)).max();
        let branch = common.filter(|&common| common >= len + MIN_SHARED_PREFIX);
        let slot = self.pick_slot(source, len)?;
        if len > 0 && self.slots[source].swapped_out {
            self.swap_in(source, slot, len);
        } else if len > 0 {
            self.reuse(source, slot, &wanted[..len]);
        }
        self.slots[slot].busy = true;
        // The same prompt again needs all but its last token, which it reads for the logits.
        let marks = branch_points.iter().copied().chain(branch).chain([prompt_len - 1]);
        self.checkpoints.begin(slot, prompt_len, marks.collect());
        self.save_if_due(slot);
        Some(slot)
    }

    /// Leaves `slot` with this reusable prefix of `source`, or empty if the decoder has no room for it.
    fn reuse(&mut self, source: usize, slot: usize, prefix: &[TokenId]) {
        let len = prefix.len();
        let is_filled = if !self.is_at_hand(source, len) {
            let saved = self.checkpoints.latest(source, len).filter(|&(position, _)| position == len);
            saved.is_some_and(|(_, checkpoint)| self.decoder.restore(source, slot, len, checkpoint))
        } else if slot == source {
            return self.truncate(slot, len);
        } else {
            self.decoder.copy(source, slot, len)
        };
        self.checkpoints.share(source, slot, len);
        self.slots[slot].tokens = prefix.to_vec();
        if !is_filled {
            self.truncate(slot, 0);
        }
    }

    /// Whether tokens that a slot reads in its next batch can be cut off again without a checkpoint.
    pub fn can_take_back(&self, slot: usize) -> bool {
        self.len(slot) == 0 || self.decoder.can_rewind(slot, self.len(slot))
    }

    /// Leaves a slot with at most `len` tokens: with fewer only if a sliding window has moved on too far.
    pub fn take_back(&mut self, slot: usize, len: usize) {
        if len >= self.len(slot) || self.is_at_hand(slot, len) {
            return self.truncate(slot, len);
        }
        let saved = self.checkpoints.latest(slot, len).map_or(0, |(position, _)| position);
        let prefix = self.slots[slot].tokens[..saved].to_vec();
        if saved == 0 { self.truncate(slot, 0) } else { self.reuse(slot, slot, &prefix) }
    }

    /// Asks for a slot's first `len` tokens, some of which it has yet to read, to stay reusable.
    pub fn mark(&mut self, slot: usize, len: usize) {
        self.checkpoints.mark(slot, len);
    }

    /// The length at which a slot should next end a batch, for a checkpoint.
    pub fn next_stop(&self, slot: usize) -> Option<usize> {
        self.checkpoints.next_stop(slot, self.len(slot))
    }

    fn save_if_due(&mut self, slot: usize) {
        let len = self.len(slot);
        if self.checkpoints.is_due(slot, len) {
            self.checkpoints.add(slot, len, self.decoder.checkpoint(slot));
        }
    }

    /// Swaps out the cached slots, for a sequence that starts with `wanted`. No slot may be in use.
    pub fn swap_out_for(&mut self, wanted: &[TokenId]) {
        let (source, len) = self.best_source(wanted);
        let own = self.pick_slot(source, len);
        let resident: Vec<usize> = self.free_and_resident().collect();
        // If other slots are resident, the sequence's own is swapped out with them, so that it comes back to the first
        // cells.
        if resident.iter().any(|&slot| Some(slot) != own) && self.decoder.swap_out(&resident) {
            resident.iter().for_each(|&slot| self.slots[slot].swapped_out = true);
        }
    }

    /// Picks the slot for a sequence that reuses `len` tokens of `source`: `source` itself, or else the least recently
    /// used free slot, emptied.
    fn pick_slot(&mut self, source: usize, len: usize) -> Option<usize> {
        let least_recent = self.free().min_by_key(|&slot| (self.len(slot) > 0, self.slots[slot].released))?;
        // A slot that holds mostly other tokens may be another conversation's, which will want them again.
        let in_place = !self.slots[source].busy && len > 0 && 2 * len >= self.len(source);
        let slot = if in_place { source } else { least_recent };
        if slot != source || len == 0 {
            self.truncate(slot, 0);
        }
        Some(slot)
    }

    /// Leaves `slot` with the first `len` tokens of the swapped-out `source`, or empty if they cannot be swapped in.
    fn swap_in(&mut self, source: usize, slot: usize, len: usize) {
        let swapped_in = self.decoder.swap_in(source, slot);
        if swapped_in {
            self.slots[slot].tokens = self.slots[source].tokens.clone();
            self.slots[slot].swapped_out = false;
        }
        self.truncate(slot, if swapped_in && self.is_at_hand(slot, len) { len } else { 0 });
    }

    pub fn release(&mut self, slot: usize) {
        self.clock += 1;
        self.slots[slot].busy = false;
        self.slots[slot].released = self.clock;
    }

    /// Empties the least recently used free slot that takes room in the context. False if there is none.
    pub fn evict(&mut self) -> bool {
        let least_recent = self.free_and_resident().min_by_key(|&slot| self.slots[slot].released);
        least_recent.map(|slot| self.truncate(slot, 0)).is_some()
    }

    /// Empties every slot, in use or not.
    pub fn wipe(&mut self) {
        self.decoder.wipe();
        for (index, slot) in self.slots.iter_mut().enumerate() {
            self.checkpoints.share(index, index, 0);
            slot.tokens.clear();
            slot.swapped_out = false;
        }
    }

    pub fn decode(&mut self, batch: &[BatchEntry]) -> Result<(), DecodeError> {
        self.decoder.decode(batch)?;
        batch.iter().for_each(|entry| self.slots[entry.slot].tokens.push(entry.token));
        batch.chunk_by(|a, b| a.slot == b.slot).for_each(|entries| self.save_if_due(entries[0].slot));
        Ok(())
    }

    pub fn logits(&self, index: usize) -> &[f32] {
        self.decoder.logits(index)
    }

    fn free(&self) -> impl Iterator<Item = usize> {
        (0..self.slots.len()).filter(|&slot| !self.slots[slot].busy)
    }

    fn free_and_resident(&self) -> impl Iterator<Item = usize> {
        self.free().filter(|&slot| self.len(slot) > 0 && !self.slots[slot].swapped_out)
    }

    fn truncate(&mut self, slot: usize, len: usize) {
        if len < self.len(slot) {
            self.decoder.truncate(slot, len);
            self.checkpoints.share(slot, slot, len);
            self.slots[slot].tokens.truncate(len);
            self.slots[slot].swapped_out = false;
        }
    }
}
