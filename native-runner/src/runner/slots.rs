//! What each of the model's slots holds, so that a prefix is computed once.
//!
//! A slot keeps its tokens after its sequence has left. The next sequence starts from the longest run of its own tokens
//! that any slot holds, in use or not.
//!
//! Attention reads the context up to its last cell in use, whoever's that is. So a sequence that finds the model idle
//! has the other slots moved to a shelf, from which they come back when they are wanted.

use railmask_engine::TokenId;

use crate::model::{DecodeError, Decoder, Entry, Shape};

#[derive(Default)]
struct Slot {
    /// Exactly what the decoder holds for it.
    tokens: Vec<TokenId>,
    busy: bool,
    shelved: bool,
    /// When it was last given up.
    released: u64,
}

pub(super) struct Slots {
    decoder: Box<dyn Decoder>,
    slots: Vec<Slot>,
    clock: u64,
}

pub(super) fn common_len(a: &[TokenId], b: &[TokenId]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}

impl Slots {
    pub fn new(decoder: Box<dyn Decoder>) -> Self {
        Self { slots: (0..decoder.shape().slots).map(|_| Slot::default()).collect(), decoder, clock: 0 }
    }

    pub fn shape(&self) -> Shape {
        self.decoder.shape()
    }

    /// How many tokens a slot holds.
    pub fn len(&self, slot: usize) -> usize {
        self.slots[slot].tokens.len()
    }

    pub fn can_rewind(&self, slot: usize) -> bool {
        self.decoder.can_rewind(slot)
    }

    /// The slot from which most of `wanted` can be had, and how much. Of equals, one in the context, and free.
    pub fn best_source(&self, wanted: &[TokenId]) -> (usize, usize) {
        let usable = |(index, slot): (usize, &Slot)| {
            let common = common_len(&slot.tokens, wanted);
            (index, if common == slot.tokens.len() || self.decoder.can_rewind(index) { common } else { 0 })
        };
        let sources = self.slots.iter().enumerate().map(usable);
        sources
            .max_by_key(|&(index, len)| (len, !self.slots[index].shelved, !self.slots[index].busy))
            .unwrap_or_default()
    }

    /// Takes a free slot and makes it hold as much of the start of `wanted` as can be had without computing.
    pub fn acquire(&mut self, wanted: &[TokenId]) -> Option<usize> {
        let (source, len) = self.best_source(wanted);
        let slot = self.make_way(source, len)?;
        if len > 0 && self.slots[source].shelved {
            self.restore(source, slot, len);
        } else if len > 0 && slot != source {
            self.decoder.copy(source, slot, len);
            self.slots[slot].tokens.extend_from_slice(&wanted[..len]);
        } else {
            self.truncate(slot, len);
        }
        self.slots[slot].busy = true;
        Some(slot)
    }

    /// Clears the context for a sequence that starts with `wanted`, while no slot is in use.
    pub fn shelve_for(&mut self, wanted: &[TokenId]) {
        let (source, len) = self.best_source(wanted);
        let own = self.make_way(source, len);
        let resident: Vec<usize> = self.free_and_resident().collect();
        // Beside others, its own slot goes too: that comes back to the first cells.
        if resident.iter().any(|&slot| Some(slot) != own) && self.decoder.shelve(&resident) {
            resident.iter().for_each(|&slot| self.slots[slot].shelved = true);
        }
    }

    /// The slot for a sequence that gets `len` tokens from `source`: that one, or a free one, emptied.
    fn make_way(&mut self, source: usize, len: usize) -> Option<usize> {
        let stalest = self.free().min_by_key(|&slot| (self.len(slot) > 0, self.slots[slot].released))?;
        // A slot that holds mostly something else may be another conversation's, which will be back for it.
        let in_place = !self.slots[source].busy && len > 0 && 2 * len >= self.len(source);
        let slot = if in_place { source } else { stalest };
        if slot != source || len == 0 {
            self.truncate(slot, 0);
        }
        Some(slot)
    }

    /// Leaves `slot` with the first `len` tokens of the shelved `source`, or else empty.
    fn restore(&mut self, source: usize, slot: usize, len: usize) {
        let restored = self.decoder.restore(source, slot);
        if restored {
            self.slots[slot].tokens = self.slots[source].tokens.clone();
            self.slots[slot].shelved = false;
        }
        self.truncate(slot, if restored && self.can_rewind(slot) { len } else { 0 });
    }

    pub fn release(&mut self, slot: usize) {
        self.clock += 1;
        self.slots[slot].busy = false;
        self.slots[slot].released = self.clock;
    }

    /// Empties the stalest free slot that takes room in the context. False if there is none.
    pub fn evict(&mut self) -> bool {
        let stalest = self.free_and_resident().min_by_key(|&slot| self.slots[slot].released);
        stalest.map(|slot| self.truncate(slot, 0)).is_some()
    }

    /// Empties every slot, in use or not.
    pub fn wipe(&mut self) {
        self.decoder.wipe();
        for slot in &mut self.slots {
            slot.tokens.clear();
            slot.shelved = false;
        }
    }

    pub fn decode(&mut self, batch: &[Entry]) -> Result<(), DecodeError> {
        self.decoder.decode(batch)?;
        batch.iter().for_each(|entry| self.slots[entry.slot].tokens.push(entry.token));
        Ok(())
    }

    pub fn logits(&self, index: usize) -> &[f32] {
        self.decoder.logits(index)
    }

    fn free(&self) -> impl Iterator<Item = usize> {
        (0..self.slots.len()).filter(|&slot| !self.slots[slot].busy)
    }

    fn free_and_resident(&self) -> impl Iterator<Item = usize> {
        self.free().filter(|&slot| self.len(slot) > 0 && !self.slots[slot].shelved)
    }

    fn truncate(&mut self, slot: usize, len: usize) {
        if len < self.len(slot) {
            self.decoder.truncate(slot, len);
            self.slots[slot].tokens.truncate(len);
            self.slots[slot].shelved = false;
        }
    }
}
