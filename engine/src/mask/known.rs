//! The masks that one constraint has had, by the mask keys that they were for.
//!
//! A mask key comes again in each item of an array, and in each output under the same constraint. All guides of the
//! constraint read one table without a lock: its slots are written once. A table that fills up is replaced by a larger
//! one, and the largest by an empty one.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashSet};
use smallvec::SmallVec;

use super::token_set::{TokenSet, Word};
use crate::util::memo::Identity;

const FIRST_SLOTS: usize = 128;
/// What a table may keep alive, the sets that it shares with the vocabulary's cache included.
const MAX_BYTES: usize = 4 << 20;

pub(crate) struct KnownMasks {
    identity: Identity,
    ledger: Mutex<Ledger>,
}

#[derive(Default)]
struct Ledger {
    table: Option<Table>,
    entries: usize,
    bytes: usize,
    /// The addresses of the sets that `bytes` counts.
    sets: FxHashSet<usize>,
}

/// Open addressing, at most half full. Each slot has the hash of its mask key.
#[derive(Clone)]
struct Table(Arc<[OnceLock<Slot>]>);

type Slot = (u32, Arc<Entry>);

pub(super) struct Entry {
    pub mask_key: Box<[u32]>,
    pub sets: SmallVec<[TokenSet; 3]>,
    pub words: Box<[Word]>,
}

/// The tables that one guide reads. One may have been replaced since; it is then right, but lacks the later masks.
#[derive(Default)]
pub(super) struct Views(SmallVec<[(Identity, Table); 1]>);

impl Default for KnownMasks {
    fn default() -> Self {
        Self { identity: Identity::fresh(), ledger: Mutex::default() }
    }
}

impl fmt::Debug for KnownMasks {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KnownMasks").finish_non_exhaustive()
    }
}

#[inline]
fn hash(mask_key: &[u32]) -> u32 {
    FxBuildHasher.hash_one(mask_key) as u32
}

impl Table {
    fn new(slots: usize) -> Self {
        Self((0..slots).map(|_| OnceLock::new()).collect())
    }

    /// The slot that has this mask key, or else the empty one where it belongs.
    #[inline]
    fn slot(&self, hash: u32, mask_key: &[u32]) -> &OnceLock<Slot> {
        let mut at = hash as usize;
        loop {
            let slot = &self.0[at & (self.0.len() - 1)];
            if slot.get().is_none_or(|(known, entry)| *known == hash && *entry.mask_key == *mask_key) {
                return slot;
            }
            at = at.wrapping_add(1);
        }
    }

    /// Whether it was new.
    fn insert(&self, (hash, entry): Slot) -> bool {
        self.slot(hash, &entry.mask_key).set((hash, entry)).is_ok()
    }
}

impl Ledger {
    fn table(&mut self) -> &Table {
        self.table.get_or_insert_with(|| Table::new(FIRST_SLOTS))
    }

    fn insert(&mut self, entry: Entry) {
        if self.bytes > MAX_BYTES {
            *self = Self::default();
        }
        let slots = self.table().0.len();
        if self.entries >= slots / 2 {
            let larger = Table::new(4 * slots);
            for slot in self.table().0.iter().filter_map(OnceLock::get) {
                larger.insert(slot.clone());
            }
            self.table = Some(larger);
        }
        let new_sets = entry.sets.iter().filter(|set| self.sets.insert(set.address()));
        self.bytes += new_sets.map(TokenSet::heap_bytes).sum::<usize>()
            + size_of_val(&*entry.mask_key)
            + size_of_val(&*entry.words)
            + size_of::<Entry>()
            + 8 * size_of::<OnceLock<Slot>>();
        self.entries += usize::from(self.table().insert((hash(&entry.mask_key), Arc::new(entry))));
    }
}

impl Views {
    #[inline]
    fn table(&mut self, known: &KnownMasks) -> &mut Table {
        let at = self.0.iter().position(|view| view.0 == known.identity).unwrap_or_else(|| {
            let mut ledger = known.ledger.lock().unwrap_or_else(PoisonError::into_inner);
            self.0.push((known.identity, ledger.table().clone()));
            self.0.len() - 1
        });
        &mut self.0[at].1
    }

    #[inline]
    pub fn find(&mut self, known: &KnownMasks, mask_key: &[u32]) -> Option<&Entry> {
        self.table(known).slot(hash(mask_key), mask_key).get().map(|slot| &*slot.1)
    }

    /// Does nothing while another thread is adding a mask: finding this one again costs less than waiting.
    pub fn insert(&mut self, known: &KnownMasks, entry: Entry) {
        let view = self.table(known);
        let Ok(mut ledger) = known.ledger.try_lock() else { return };
        ledger.insert(entry);
        if !Arc::ptr_eq(&view.0, &ledger.table().0) {
            *view = ledger.table().clone();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(number: u32, words: usize) -> Entry {
        Entry { mask_key: [number].into(), sets: SmallVec::new(), words: vec![(0, number); words].into() }
    }

    #[test]
    fn a_later_guide_finds_all_that_an_earlier_one_added() {
        let (known, mut earlier, mut later) = (KnownMasks::default(), Views::default(), Views::default());
        (0..1_000).for_each(|number| earlier.insert(&known, entry(number, 1)));
        for number in 0..1_000 {
            assert_eq!(*later.find(&known, &[number]).unwrap().words, [(0, number)]);
        }
        assert!(later.find(&known, &[1_000]).is_none());
        assert!(later.find(&KnownMasks::default(), &[0]).is_none());
    }

    #[test]
    fn a_full_table_starts_afresh() {
        let (known, mut views) = (KnownMasks::default(), Views::default());
        (0..100).for_each(|number| views.insert(&known, entry(number, MAX_BYTES / 8 / 10)));
        assert!(views.find(&known, &[99]).is_some());
        assert!((0..100).filter(|&number| views.find(&known, &[number]).is_some()).count() <= 11);
    }
}
