//! A cache that threads share, and the identities that serve as its keys.
//!
//! One cache holds values of any type, so that they all compete for the same memory. It has no size of its own: a
//! [`Pool`](super::memory::Pool) evicts from it, by the *clock* (second chance) algorithm.
//!
//! Invariant: a lock is held for one operation on a map or a queue, and no value is computed or dropped under one.

use std::any::Any;
use std::collections::VecDeque;
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::memory::Charge;

/// The entries are spread over this many maps, so that threads seldom meet and no map takes long to grow.
const SHARDS: usize = 16;
/// The bytes that an entry takes beside its key and its value, with its places in the map and the queue.
const ENTRY_BYTES: usize = 256;

/// Names one immutable value for the life of the process. Unlike a hash of the content it cannot collide, so one
/// user's constraint can never be served another's mask. Later identities are greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Identity(u64);

impl Identity {
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Locks a mutex, whether or not a thread has panicked under it.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The key of an entry: all the bytes that a value feeds to a hasher. A derived [`Hash`] feeds different bytes for
/// different values of one type, so each use of the cache starts its keys with a name of its own.
pub(crate) struct Key {
    bytes: KeyBytes,
    pub hash: u64,
}

#[derive(Default)]
struct KeyBytes(SmallVec<[u8; 128]>);

impl Hasher for KeyBytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        FxBuildHasher.hash_one(&self.0[..])
    }
}

impl Key {
    pub fn new(value: &impl Hash) -> Self {
        let mut bytes = KeyBytes::default();
        value.hash(&mut bytes);
        Self { hash: bytes.finish(), bytes }
    }

    /// The memory that an entry with this key takes, without its value.
    pub fn entry_bytes(&self) -> usize {
        ENTRY_BYTES + self.bytes.0.len()
    }
}

/// The bytes of data in a value, those on the heap included: as many as it feeds to a hasher.
pub(crate) fn content_bytes(value: &impl Hash) -> usize {
    struct Count(usize);
    impl Hasher for Count {
        fn write(&mut self, bytes: &[u8]) {
            self.0 += bytes.len();
        }

        fn finish(&self) -> u64 {
            self.0 as u64
        }
    }
    let mut count = Count(0);
    value.hash(&mut count);
    count.0
}

pub(crate) type AnyValue = Box<dyn Any + Send + Sync>;

pub(crate) struct Entry {
    key: Box<[u8]>,
    hash: u64,
    value: AnyValue,
    /// The memory that computing the value took and kept.
    pub weight: usize,
    /// Whether it was looked up since the clock's hand last passed it.
    was_used: AtomicBool,
    _charge: Charge,
}

impl Entry {
    pub fn value<V: Clone + 'static>(&self) -> V {
        self.value.downcast_ref::<V>().expect("each name in the cache has one type of value").clone()
    }
}

/// Entries by the hash of their keys. Of two keys with the same hash, only the first is cached.
type Shard = FxHashMap<u64, Arc<Entry>>;

#[derive(Default)]
pub(crate) struct Memo {
    shards: Box<[Mutex<Shard>; SHARDS]>,
    /// The entries in the order in which the hand comes to them, each with the moment at which it joined the queue.
    queue: Mutex<VecDeque<(Identity, Arc<Entry>)>>,
}

impl Memo {
    fn shard(&self, hash: u64) -> MutexGuard<'_, Shard> {
        lock(&self.shards[hash as usize % SHARDS])
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Entry>> {
        let entry = self.shard(key.hash).get(&key.hash).cloned();
        let entry = entry.filter(|entry| *entry.key == *key.bytes.0)?;
        entry.was_used.store(true, Ordering::Relaxed);
        Some(entry)
    }

    /// Adds an entry. If another thread has added one for this key meanwhile, returns that one, so that all share it.
    pub fn insert(&self, Key { bytes, hash }: Key, value: AnyValue, weight: usize, charge: Charge) -> Arc<Entry> {
        let (key, was_used) = (bytes.0.into_boxed_slice(), AtomicBool::new(false));
        let new = Arc::new(Entry { key, hash, value, weight, was_used, _charge: charge });
        let stored = self.shard(hash).entry(hash).or_insert_with(|| new.clone()).clone();
        if Arc::ptr_eq(&stored, &new) {
            lock(&self.queue).push_back((Identity::fresh(), stored));
            return new;
        }
        if stored.key == new.key { stored } else { new }
    }

    pub fn len(&self) -> usize {
        lock(&self.queue).len()
    }

    /// When the entry under the hand joined the queue. `None` if there are no entries.
    pub fn oldest(&self) -> Option<Identity> {
        lock(&self.queue).front().map(|front| front.0)
    }

    /// Evicts the entry under the hand or, if it was used, gives it another round. Returns whether there was one.
    pub fn advance_hand(&self) -> bool {
        let mut queue = lock(&self.queue);
        let Some((_, entry)) = queue.pop_front() else { return false };
        if entry.was_used.swap(false, Ordering::Relaxed) {
            queue.push_back((Identity::fresh(), entry));
            return true;
        }
        if queue.len() < queue.capacity() / 8 {
            queue.shrink_to_fit();
        }
        drop(queue);
        // `entry` outlives the lock, so the value is dropped outside it.
        let mut shard = self.shard(entry.hash);
        shard.remove(&entry.hash);
        if shard.len() <= shard.capacity() / 8 {
            shard.shrink_to_fit();
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    fn insert(memo: &Memo, key: u32, value: impl Any + Send + Sync) -> Arc<Entry> {
        memo.insert(Key::new(&key), Box::new(value), 0, Charge::default())
    }

    #[test]
    fn keeps_what_is_used_and_forgets_the_rest() {
        let memo = Memo::default();
        for key in 0..1_000 {
            insert(&memo, key, key);
            assert_eq!(memo.get(&Key::new(&0u32)).unwrap().value::<u32>(), 0);
            while memo.len() > 10 {
                memo.advance_hand();
            }
        }
        assert!(memo.get(&Key::new(&1u32)).is_none());
    }

    #[test]
    fn the_first_value_for_a_key_is_the_one_that_all_get() {
        let memo = Memo::default();
        insert(&memo, 0, "first");
        assert_eq!((insert(&memo, 0, "second").value::<&str>(), memo.len()), ("first", 1));
    }

    #[test]
    fn the_cache_is_usable_while_an_evicted_value_is_being_dropped() {
        /// Its drop reports that it has begun, and lasts until the report is taken a second time.
        struct SlowDrop(mpsc::SyncSender<()>);
        impl Drop for SlowDrop {
            fn drop(&mut self) {
                (0..2).for_each(|_| self.0.send(()).unwrap());
            }
        }
        let (memo, (sender, reports)) = (Memo::default(), mpsc::sync_channel(0));
        insert(&memo, 0, SlowDrop(sender));
        std::thread::scope(|scope| {
            scope.spawn(|| memo.advance_hand());
            reports.recv().unwrap();
            assert_eq!(insert(&memo, 0, "new").value::<&str>(), "new");
            assert!(memo.advance_hand() && memo.len() == 0);
            reports.recv().unwrap();
        });
    }
}
