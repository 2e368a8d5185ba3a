//! Where to save the state that cannot be rewound, and which checkpoints to keep.
//!
//! A recurrent layer has one state for all the tokens that it has read, and a sliding window forgets. So such a slot
//! can go back only to a position at which that part of it was saved. Checkpoints are taken at *marks*, where another
//! prompt is known or expected to branch off, and after every tenth of a sequence for the branches that nobody foresaw.

use std::sync::Arc;

use crate::model::{Checkpoint, CheckpointLimits};

/// The evenly spaced checkpoints of a sequence, where memory allows.
const SPACED_CHECKPOINTS: usize = 10;
/// A long conversation leaves a few checkpoints with each turn. Beyond this many in a slot, they are thinned.
const MAX_PER_SLOT: usize = 48;

#[derive(Default)]
struct SlotCheckpoints {
    /// Each with the number of tokens before it, in order. Slots with a common prefix share them.
    saved: Vec<(usize, Arc<Checkpoint>)>,
    /// The marks of the slot's latest sequence.
    marks: Vec<usize>,
    prompt_len: usize,
    /// Where a checkpoint was last taken, or found not to fit.
    last_attempt: usize,
    /// The value of `Checkpoints::clock` when the latest sequence began.
    began: u64,
}

pub(super) struct Checkpoints {
    /// `None` if the decoder takes no checkpoints.
    limits: Option<CheckpointLimits>,
    slots: Vec<SlotCheckpoints>,
    /// The bytes of the largest checkpoint so far.
    largest: usize,
    clock: u64,
}

impl Checkpoints {
    pub fn new(limits: Option<CheckpointLimits>, slots: usize) -> Self {
        Self { limits, slots: (0..slots).map(|_| SlotCheckpoints::default()).collect(), largest: 0, clock: 0 }
    }

    /// The slot's last checkpoint within its first `len` tokens, and its position.
    pub fn latest(&self, slot: usize, len: usize) -> Option<(usize, &Checkpoint)> {
        let found = self.slots[slot].saved.iter().rfind(|&&(position, _)| position <= len);
        found.map(|(position, checkpoint)| (*position, &**checkpoint))
    }

    /// Leaves `to` with the checkpoints within the first `len` tokens of `from`, which may be the same slot.
    pub fn share(&mut self, from: usize, to: usize, len: usize) {
        let kept = self.slots[from].saved.iter().filter(|&&(position, _)| position <= len);
        self.slots[to].saved = kept.cloned().collect();
        self.slots[to].last_attempt = self.latest(to, len).map_or(0, |(position, _)| position);
    }

    /// Notes that a sequence with these marks has got the slot.
    pub fn begin(&mut self, slot: usize, prompt_len: usize, marks: Vec<usize>) {
        self.clock += 1;
        let slot = &mut self.slots[slot];
        (slot.prompt_len, slot.marks, slot.began) = (prompt_len, marks, self.clock);
    }

    pub fn mark(&mut self, slot: usize, position: usize) {
        if !self.slots[slot].marks.contains(&position) {
            self.slots[slot].marks.push(position);
        }
    }

    /// The position of the next evenly spaced checkpoint. They are spaced to take at most half the memory.
    fn next_spaced(&self, slot: usize, len: usize) -> Option<usize> {
        let (limits, slot) = (self.limits?, &self.slots[slot]);
        let count = (limits.max_bytes / 2 / self.largest.max(1)).clamp(1, SPACED_CHECKPOINTS);
        Some(slot.last_attempt + (slot.prompt_len.max(len) / count).max(limits.min_spacing))
    }

    /// Where a slot of `len` tokens is next to end a batch, so that a checkpoint can be taken.
    pub fn next_stop(&self, slot: usize, len: usize) -> Option<usize> {
        let spaced = self.next_spaced(slot, len)?;
        self.slots[slot].marks.iter().copied().chain([spaced]).filter(|&position| position > len).min()
    }

    /// Whether a slot of `len` tokens is to be saved now.
    pub fn is_due(&self, slot: usize, len: usize) -> bool {
        let SlotCheckpoints { marks, last_attempt, .. } = &self.slots[slot];
        len > *last_attempt && self.next_spaced(slot, len).is_some_and(|spaced| len >= spaced || marks.contains(&len))
    }

    /// Keeps what the decoder gave for a slot of `len` tokens, and drops checkpoints until all fit.
    pub fn add(&mut self, slot: usize, len: usize, checkpoint: Option<Checkpoint>) {
        self.slots[slot].last_attempt = len;
        let Some((checkpoint, limits)) = checkpoint.zip(self.limits) else { return };
        self.largest = self.largest.max(checkpoint.bytes);
        self.slots[slot].saved.push((len, Arc::new(checkpoint)));
        if self.slots[slot].saved.len() > MAX_PER_SLOT {
            self.drop_least_useful(slot..slot + 1);
        }
        while self.bytes() > limits.max_bytes {
            self.drop_least_useful(0..self.slots.len());
        }
    }

    /// The memory of all checkpoints. Each slot counts its share of one that several hold.
    fn bytes(&self) -> usize {
        let all = self.slots.iter().flat_map(|slot| &slot.saved);
        all.map(|(_, checkpoint)| checkpoint.bytes.div_ceil(Arc::strong_count(checkpoint))).sum()
    }

    /// Drops one checkpoint of these slots: one that is not at a mark if there is any, from the slot that was begun
    /// longest ago, and there the one that saves the fewest tokens over the one before it.
    fn drop_least_useful(&mut self, slots: std::ops::Range<usize>) {
        let ranked = slots.flat_map(|slot| {
            let SlotCheckpoints { saved, marks, began, .. } = &self.slots[slot];
            saved.iter().enumerate().map(move |(index, (position, _))| {
                let gain = position - index.checked_sub(1).map_or(0, |before| saved[before].0);
                ((marks.contains(position), *began, gain), slot, index)
            })
        });
        if let Some((_, slot, index)) = ranked.min() {
            self.slots[slot].saved.remove(index);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Reads a prompt into an empty slot, with checkpoints of 100 bytes. Returns the positions of those that are kept.
    fn read(checkpoints: &mut Checkpoints, slot: usize, prompt_len: usize, marks: &[usize]) -> Vec<usize> {
        checkpoints.begin(slot, prompt_len, marks.to_vec());
        let mut len = 0;
        while let Some(stop) = checkpoints.next_stop(slot, len).filter(|&stop| stop < prompt_len) {
            len = stop;
            assert!(checkpoints.is_due(slot, len));
            checkpoints.add(slot, len, Some(Checkpoint { state: Box::new(()), bytes: 100 }));
            assert!(checkpoints.bytes() <= checkpoints.limits.unwrap().max_bytes);
        }
        checkpoints.slots[slot].saved.iter().map(|&(position, _)| position).collect()
    }

    fn with_room_for(count: usize) -> Checkpoints {
        Checkpoints::new(Some(CheckpointLimits { min_spacing: 32, max_bytes: 100 * count }), 3)
    }

    #[test]
    fn checkpoints_are_at_the_marks_and_at_most_a_tenth_apart() {
        assert_eq!(read(&mut with_room_for(99), 0, 100, &[40, 99]), [32, 40, 72, 99]);
        let positions = read(&mut with_room_for(99), 0, 1000, &[999]);
        assert_eq!(positions, [100, 200, 300, 400, 500, 600, 700, 800, 900, 999]);
    }

    #[test]
    fn when_memory_is_short_the_marks_of_the_latest_sequences_stay() {
        let mut checkpoints = with_room_for(4);
        assert_eq!(read(&mut checkpoints, 0, 1000, &[990, 999]), [100, 600, 990, 999]);
        assert_eq!(read(&mut checkpoints, 1, 1000, &[990, 999]), [990, 999]);
        assert_eq!(read(&mut checkpoints, 2, 1000, &[999]), [999]);
        assert_eq!(checkpoints.latest(0, 1000).map(|(position, _)| position), Some(990));
    }

    #[test]
    fn a_shared_checkpoint_counts_once() {
        let mut checkpoints = with_room_for(99);
        read(&mut checkpoints, 0, 100, &[99]);
        checkpoints.share(0, 1, 70);
        assert_eq!((checkpoints.bytes(), checkpoints.latest(1, 100).map(|(position, _)| position)), (400, Some(64)));
    }
}
