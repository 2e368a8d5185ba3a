//! The cache of one constraint's whole masks. Each is stored under its *mask key*: all that the mask depends on.
//!
//! A mask key comes again in each item of an array, and in each output under the same constraint. All guides of the
//! constraint read one table without a lock: its slots are written once. A table that fills up is replaced by a larger
//! one, and the largest by an empty one.

use std::fmt;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashSet};
use smallvec::SmallVec;

use super::token_set::{SparseWord, TokenSet};
use crate::util::memo::Identity;

const INITIAL_SLOTS: usize = 128;
/// The most memory that a table may keep alive, including the sets that it shares with the vocabulary's cache.
const MAX_BYTES: usize = 4 << 20;

/// The masks of one constraint over one vocabulary, shared by all of its guides.
pub(crate) struct MasksByKey {
    identity: Identity,
    current: Mutex<CurrentTable>,
}

/// The table that new masks are added to, with an account of its size.
#[derive(Default)]
struct CurrentTable {
    table: Option<Table>,
    entries: usize,
    bytes: usize,
    /// The addresses of the sets that `bytes` counts.
    sets: FxHashSet<usize>,
}

/// A hash table with open addressing, at most half full. Each slot has the hash of its mask key.
#[derive(Clone)]
struct Table(Arc<[OnceLock<Slot>]>);

type Slot = (u32, Arc<Entry>);

/// A cached mask: the union of `sets` and `words`.
pub(super) struct Entry {
    pub mask_key: Box<[u32]>,
    pub sets: SmallVec<[TokenSet; 3]>,
    pub words: Box<[SparseWord]>,
}

/// One guide's references to the tables that it reads without a lock. A table that has since been replaced is still
/// right, but lacks the later masks.
#[derive(Default)]
pub(super) struct TableHandles(SmallVec<[(Identity, Table); 1]>);

impl Default for MasksByKey {
    fn default() -> Self {
        Self { identity: Identity::fresh(), current: Mutex::default() }
    }
}

impl fmt::Debug for MasksByKey {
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
            if slot.get().is_none_or(|(stored, entry)| *stored == hash && *entry.mask_key == *mask_key) {
                return slot;
            }
            at = at.wrapping_add(1);
        }
    }

    /// Adds the entry unless its mask key is there already, and returns whether it did.
    fn insert(&self, (hash, entry): Slot) -> bool {
        self.slot(hash, &entry.mask_key).set((hash, entry)).is_ok()
    }
}

impl CurrentTable {
    fn table(&mut self) -> &Table {
        self.table.get_or_insert_with(|| Table::new(INITIAL_SLOTS))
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

impl TableHandles {
    #[inline]
    fn table(&mut self, masks: &MasksByKey) -> &mut Table {
        let at = self.0.iter().position(|handle| handle.0 == masks.identity).unwrap_or_else(|| {
            let mut current = masks.current.lock().unwrap_or_else(PoisonError::into_inner);
            self.0.push((masks.identity, current.table().clone()));
            self.0.len() - 1
        });
        &mut self.0[at].1
    }

    #[inline]
    pub fn find(&mut self, masks: &MasksByKey, mask_key: &[u32]) -> Option<&Entry> {
        self.table(masks).slot(hash(mask_key), mask_key).get().map(|slot| &*slot.1)
    }

    /// Adds a mask, unless another thread is adding one: computing this mask again costs less than waiting.
    pub fn insert(&mut self, masks: &MasksByKey, entry: Entry) {
        let handle = self.table(masks);
        let Ok(mut current) = masks.current.try_lock() else { return };
        current.insert(entry);
        if !Arc::ptr_eq(&handle.0, &current.table().0) {
            *handle = current.table().clone();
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
        let (masks, mut earlier, mut later) = (MasksByKey::default(), TableHandles::default(), TableHandles::default());
        (0..1_000).for_each(|number| earlier.insert(&masks, entry(number, 1)));
        for number in 0..1_000 {
            assert_eq!(*later.find(&masks, &[number]).unwrap().words, [(0, number)]);
        }
        assert!(later.find(&masks, &[1_000]).is_none());
        assert!(later.find(&MasksByKey::default(), &[0]).is_none());
    }

    #[test]
    fn a_full_table_starts_afresh() {
        let (masks, mut handles) = (MasksByKey::default(), TableHandles::default());
        (0..100).for_each(|number| handles.insert(&masks, entry(number, MAX_BYTES / 8 / 10)));
        assert!(handles.find(&masks, &[99]).is_some());
        assert!((0..100).filter(|&number| handles.find(&masks, &[number]).is_some()).count() <= 11);
    }
}
