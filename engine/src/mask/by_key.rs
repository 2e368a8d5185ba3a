//! The cache of one constraint's whole masks. Each is stored under its *mask key*: all that the mask depends on.
//!
//! A mask key comes again in each item of an array, and in each output under the same constraint. All guides of the
//! constraint read one table without a lock: its slots are written once. A table that fills up is replaced by a larger
//! one, and the largest by an empty one. The compiler's cache empties a table too, when it evicts its [`Lease`].

use std::fmt;
use std::hash::BuildHasher;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use rustc_hash::{FxBuildHasher, FxHashSet};
use smallvec::SmallVec;

use super::token_set::{SparseWord, TokenSet};
use crate::util::memo::{Identity, lock};
use crate::util::memory::{ALLOCATION_BYTES, Charge, Pool};
use crate::vocabulary::trie::Trie;

const INITIAL_SLOTS: usize = 128;
/// The memory that a table takes however few entries it has.
const LEASE_BYTES: usize = INITIAL_SLOTS * size_of::<OnceLock<Slot>>();
/// The most memory that a table may keep alive, including the sets that it shares with cached splits.
const MAX_BYTES: usize = 4 << 20;

/// The masks of one constraint over one vocabulary, shared by all of its guides.
pub(crate) struct MasksByKey {
    identity: Identity,
    current: Arc<Mutex<CurrentTable>>,
}

/// Stands for a table in the compiler's cache, and empties the table when it is evicted. It does not keep the table
/// alive, so a dropped constraint frees its masks at once.
struct Lease(Weak<Mutex<CurrentTable>>);

impl Drop for Lease {
    fn drop(&mut self) {
        // The old table is freed after the lock is released.
        drop(self.0.upgrade().map(|current| std::mem::take(&mut *lock(&current))));
    }
}

impl MasksByKey {
    /// Puts the table's lease into the cache, or marks it as used.
    fn renew_lease(&self, pool: &Pool) {
        pool.get_or(("masks by key", self.identity), || (Arc::new(Lease(Arc::downgrade(&self.current))), LEASE_BYTES));
    }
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
    /// The rests of the tokens that go on after the machine's end, which are for whatever follows it to allow.
    pub rests: Option<Arc<Trie>>,
    charge: Charge,
}

impl Entry {
    pub fn new(mask_key: &[u32], sets: SmallVec<[TokenSet; 3]>, words: &[SparseWord]) -> Self {
        Self { mask_key: mask_key.into(), sets, words: words.into(), rests: None, charge: Charge::default() }
    }
}

/// One guide's references to the tables that it reads without a lock. A table that has since been replaced is still
/// right, but lacks the later masks.
#[derive(Default)]
pub(super) struct TableHandles(SmallVec<[(Identity, Table); 1]>);

impl Default for MasksByKey {
    fn default() -> Self {
        Self { identity: Identity::fresh(), current: Arc::default() }
    }
}

impl fmt::Debug for MasksByKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MasksByKey").finish_non_exhaustive()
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

    fn insert(&mut self, pool: &Pool, mut entry: Entry) {
        let slots = self.table().0.len();
        if self.entries >= slots / 2 {
            let larger = Table::new(4 * slots);
            for slot in self.table().0.iter().filter_map(OnceLock::get) {
                larger.insert(slot.clone());
            }
            self.table = Some(larger);
        }
        let new_sets = entry.sets.iter().filter(|set| self.sets.insert(set.address()));
        let bytes = new_sets.map(TokenSet::heap_bytes).sum::<usize>()
            + size_of_val(&*entry.mask_key)
            + size_of_val(&*entry.words)
            + entry.rests.as_deref().map_or(0, |rests| rests.heap_bytes() + 4 * ALLOCATION_BYTES)
            + size_of::<Entry>()
            + 3 * ALLOCATION_BYTES
            + 8 * size_of::<OnceLock<Slot>>();
        self.bytes += bytes;
        entry.charge = pool.charge(bytes);
        self.entries += usize::from(self.table().insert((hash(&entry.mask_key), Arc::new(entry))));
    }
}

impl TableHandles {
    #[inline]
    fn table(&mut self, pool: &Pool, masks: &MasksByKey) -> &mut Table {
        let at = self.0.iter().position(|handle| handle.0 == masks.identity).unwrap_or_else(|| {
            let mut current = lock(&masks.current);
            self.0.push((masks.identity, current.table().clone()));
            let is_used = current.entries > 0;
            drop(current);
            if is_used {
                masks.renew_lease(pool);
            }
            self.0.len() - 1
        });
        &mut self.0[at].1
    }

    #[inline]
    pub fn find(&mut self, pool: &Pool, masks: &MasksByKey, mask_key: &[u32]) -> Option<&Entry> {
        self.table(pool, masks).slot(hash(mask_key), mask_key).get().map(|slot| &*slot.1)
    }

    /// Adds a mask, unless another thread is adding one: computing this mask again costs less than waiting.
    pub fn insert(&mut self, pool: &Pool, masks: &MasksByKey, entry: Entry) {
        let handle = self.table(pool, masks);
        let Ok(mut current) = masks.current.try_lock() else { return };
        let full = (current.bytes > MAX_BYTES).then(|| std::mem::take(&mut *current));
        current.insert(pool, entry);
        let is_first = current.entries == 1;
        let stale =
            (!Arc::ptr_eq(&handle.0, &current.table().0)).then(|| std::mem::replace(handle, current.table().clone()));
        // Freeing a table takes a while, and evicting may empty this one, so neither happens under the lock.
        drop(current);
        drop((full, stale));
        if is_first {
            masks.renew_lease(pool);
        }
        pool.trim();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Limits;
    use crate::util::memory::Memory;

    fn entry(number: u32, words: usize) -> Entry {
        Entry::new(&[number], SmallVec::new(), &vec![(0, number); words])
    }

    #[test]
    fn a_later_guide_finds_all_that_an_earlier_one_added() {
        let pool = &Memory::new(Limits::default()).masks;
        let (masks, mut earlier, mut later) = (MasksByKey::default(), TableHandles::default(), TableHandles::default());
        (0..1_000).for_each(|number| earlier.insert(pool, &masks, entry(number, 1)));
        for number in 0..1_000 {
            assert_eq!(*later.find(pool, &masks, &[number]).unwrap().words, [(0, number)]);
        }
        assert!(later.find(pool, &masks, &[1_000]).is_none());
        assert!(later.find(pool, &MasksByKey::default(), &[0]).is_none());
    }

    #[test]
    fn a_full_table_starts_afresh() {
        let pool = &Memory::new(Limits::default()).masks;
        let (masks, mut handles) = (MasksByKey::default(), TableHandles::default());
        (0..100).for_each(|number| handles.insert(pool, &masks, entry(number, MAX_BYTES / 8 / 10)));
        assert!(handles.find(pool, &masks, &[99]).is_some());
        assert!((0..100).filter(|&number| handles.find(pool, &masks, &[number]).is_some()).count() <= 11);
    }

    #[test]
    fn evicting_its_lease_empties_a_table() {
        let (pool, masks) = (&Memory::new(Limits::default()).masks, MasksByKey::default());
        TableHandles::default().insert(pool, &masks, entry(0, 1_000));
        assert!(pool.used() > 8_000 && TableHandles::default().find(pool, &masks, &[0]).is_some());
        pool.clear();
        assert!(pool.used() == 0 && TableHandles::default().find(pool, &masks, &[0]).is_none());
    }
}
