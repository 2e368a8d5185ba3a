//! A bounded cache that threads share, and the identities that serve as its keys.

use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{PoisonError, RwLock};

use rustc_hash::FxHashMap;

/// Names one immutable value for the life of the process. Unlike a hash of the content it cannot collide, so one
/// user's constraint can never be served another's mask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Identity(u64);

impl Identity {
    pub fn fresh() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

/// A cache that keeps two generations of entries. When the young one is full the old one is dropped, and an entry that
/// is used moves to the young one, so what is in use survives and the total stays under `capacity`.
pub(crate) struct Memo<K, V> {
    generations: RwLock<Generations<K, V>>,
    capacity: usize,
}

struct Generations<K, V> {
    young: FxHashMap<K, (V, usize)>,
    old: FxHashMap<K, (V, usize)>,
    young_bytes: usize,
}

impl<K: Hash + Eq, V: Clone> Memo<K, V> {
    /// A cache of about `capacity` bytes.
    pub fn new(capacity: usize) -> Self {
        let generations = Generations { young: FxHashMap::default(), old: FxHashMap::default(), young_bytes: 0 };
        Self { generations: RwLock::new(generations), capacity }
    }

    /// The value for `key`. `compute` also gives its size in bytes; it runs outside the lock, so it may use this cache.
    pub fn get_or_try<E>(&self, key: K, compute: impl FnOnce() -> Result<(V, usize), E>) -> Result<V, E> {
        let old = {
            let generations = self.generations.read().unwrap_or_else(PoisonError::into_inner);
            if let Some((value, _)) = generations.young.get(&key) {
                return Ok(value.clone());
            }
            generations.old.get(&key).cloned()
        };
        let (value, bytes) = match old {
            Some(entry) => entry,
            None => compute()?,
        };
        let mut generations = self.generations.write().unwrap_or_else(PoisonError::into_inner);
        let charged = bytes + size_of::<(K, V)>() + 16;
        generations.young_bytes += charged;
        if generations.young_bytes > self.capacity / 2 {
            generations.old = std::mem::take(&mut generations.young);
            generations.young_bytes = charged;
        }
        Ok(generations.young.entry(key).or_insert((value, bytes)).0.clone())
    }

    /// Like [`Self::get_or_try`], for a computation that cannot fail.
    pub fn get_or(&self, key: K, compute: impl FnOnce() -> (V, usize)) -> V {
        let Ok(value) = self.get_or_try(key, || Ok::<_, std::convert::Infallible>(compute()));
        value
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keeps_what_is_used_and_forgets_the_rest() {
        let memo = Memo::new(10_000);
        memo.get_or(0, || ("first", 100));
        memo.get_or(1, || ("first", 100));
        for key in 2..1_000 {
            memo.get_or(key, || ("filler", 100));
            assert_eq!(memo.get_or(0, || ("again", 100)), "first");
        }
        assert_eq!(memo.get_or(1, || ("again", 100)), "again");
    }
}
