//! The memory of one compiler: its accounts and its caches.
//!
//! Whatever can be large holds a [`Charge`], which counts its bytes until it is dropped. So a value counts once and for
//! exactly as long as it lives, whether a cache, a constraint or a guide is what keeps it alive.
//!
//! The limit is divided into two [`Pool`]s, one for compiled constraints and one for masks. A compile therefore never
//! evicts a mask, and a step never waits for a large automaton to be freed.

use std::hash::Hash;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};

use super::limits::Limits;
use super::memo::{Key, Memo};

/// What an allocator takes for each allocation, beside the bytes that were asked for.
pub(crate) const ALLOCATION_BYTES: usize = 24;

/// A count of bytes. Those of one compile's account also count in its pool's.
#[derive(Debug, Default)]
pub(super) struct Account {
    bytes: AtomicUsize,
    pool: Option<Arc<Account>>,
}

impl Account {
    pub fn bytes(&self) -> usize {
        self.bytes.load(Ordering::Relaxed)
    }

    pub fn add(&self, bytes: usize) {
        self.try_add(bytes, usize::MAX);
    }

    /// Adds `bytes` unless that would take the pool past `ceiling`, and returns whether it did.
    pub fn try_add(&self, bytes: usize, ceiling: usize) -> bool {
        let sum = |used: usize| used.checked_add(bytes).filter(|&sum| sum <= ceiling);
        match &self.pool {
            None => self.bytes.fetch_update(Ordering::Relaxed, Ordering::Relaxed, sum).is_ok(),
            Some(pool) if pool.try_add(bytes, ceiling) => {
                self.bytes.fetch_add(bytes, Ordering::Relaxed);
                true
            }
            Some(_) => false,
        }
    }

    pub fn subtract(&self, bytes: usize) {
        self.bytes.fetch_sub(bytes, Ordering::Relaxed);
        self.pool.iter().for_each(|pool| pool.subtract(bytes));
    }
}

/// Bytes that count against a compiler's limit until this is dropped. The default counts nothing.
#[derive(Debug, Default)]
pub(crate) struct Charge(Option<(Arc<Account>, usize)>);

impl Charge {
    /// Takes over `bytes` that have been added to `account`.
    pub(super) fn new(account: &Arc<Account>, bytes: usize) -> Self {
        Self(Some((account.clone(), bytes)))
    }

    pub fn bytes(&self) -> usize {
        self.0.as_ref().map_or(0, |charge| charge.1)
    }

    /// Counts `more` bytes, whether or not they fit. The pool makes room for them when it is next trimmed.
    pub fn grow(&mut self, more: usize) {
        if let Some((account, bytes)) = &mut self.0 {
            account.add(more);
            *bytes += more;
        }
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        if let Some((account, bytes)) = &self.0 {
            account.subtract(*bytes);
        }
    }
}

/// A part of a compiler's memory, with the caches that are emptied to stay within it.
#[derive(Default)]
pub(crate) struct Pool {
    account: Arc<Account>,
    pub(super) capacity: usize,
    /// Whether the capacity holds for all that is alive. Otherwise it only bounds the caches.
    is_strict: bool,
    /// Where the capacity is not strict: the bytes that were in use when the caches last ran empty.
    pinned: AtomicUsize,
    /// Where it is strict: how often emptying the caches was not enough.
    overflows: AtomicUsize,
    pub values: Memo,
    /// Whole constraints, which are kept apart because their number has a limit too.
    pub constraints: Memo,
}

impl Pool {
    pub fn used(&self) -> usize {
        self.account.bytes()
    }

    /// An empty account within this pool.
    pub(super) fn open_account(&self) -> Arc<Account> {
        Arc::new(Account { bytes: AtomicUsize::new(0), pool: Some(self.account.clone()) })
    }

    /// Counts `bytes`, whether or not they fit. The next [`Self::trim`] makes room for them.
    pub fn charge(&self, bytes: usize) -> Charge {
        self.account.add(bytes);
        Charge::new(&self.account, bytes)
    }

    /// The value that [`Self::get_or`] has cached for `key`, if it is still there.
    pub fn get<V: Clone + 'static>(&self, key: impl Hash) -> Option<V> {
        self.values.get(&Key::new(&key)).map(|entry| entry.value())
    }

    /// The cached value for `key`, which starts with a name for this kind of value. `compute` also gives the bytes of
    /// the value that no [`Charge`] in it counts. It runs outside any lock, so it may use this cache.
    pub fn get_or<V: Clone + Send + Sync + 'static>(&self, key: impl Hash, compute: impl FnOnce() -> (V, usize)) -> V {
        let key = Key::new(&key);
        let entry = self.values.get(&key).unwrap_or_else(|| {
            let (value, bytes) = compute();
            let charge = self.charge(key.entry_bytes() + bytes);
            self.trim();
            self.values.insert(key, Box::new(value), bytes, charge)
        });
        entry.value()
    }

    /// Evicts until the pool is within its capacity, or its caches are empty.
    pub fn trim(&self) {
        let mut ceiling = self.capacity;
        if self.pinned.load(Ordering::Relaxed) > 0 {
            // However much the host keeps alive, the caches get a quarter of the capacity.
            let pinned = self.pinned.fetch_min(self.used(), Ordering::Relaxed);
            ceiling = ceiling.max(pinned.saturating_add(self.capacity / 4));
        }
        while self.used() > ceiling {
            if !self.advance_hand() {
                match self.is_strict {
                    true => drop(self.overflows.fetch_add(1, Ordering::Relaxed)),
                    false => self.pinned.store(self.used(), Ordering::Relaxed),
                }
                return;
            }
        }
    }

    /// A number that changes when those who hold evicted values should let go of them.
    #[inline]
    pub fn overflows(&self) -> usize {
        self.overflows.load(Ordering::Relaxed)
    }

    /// One step of eviction, in the cache with the older entry. Returns whether there was an entry.
    pub(super) fn advance_hand(&self) -> bool {
        match (self.values.oldest(), self.constraints.oldest()) {
            (Some(value), Some(constraint)) if constraint < value => self.constraints.advance_hand(),
            _ => self.values.advance_hand() || self.constraints.advance_hand(),
        }
    }

    /// Evicts all that is cached now.
    pub fn clear(&self) {
        for memo in [&self.constraints, &self.values] {
            // An entry that was used takes two steps. Those that other threads add meanwhile may stay.
            let _ = (0..2 * memo.len()).all(|_| memo.advance_hand());
        }
    }
}

/// All that a [`Compiler`](crate::Compiler) owns.
pub(crate) struct Memory {
    pub limits: Limits,
    pub compiled: Pool,
    pub masks: Pool,
}

impl Memory {
    pub fn new(limits: Limits) -> Arc<Self> {
        let pool = |capacity| Pool { capacity, is_strict: limits.is_memory_strict, ..Pool::default() };
        let for_masks = limits.memory / 4;
        Arc::new(Self { compiled: pool(limits.memory - for_masks), masks: pool(for_masks), limits })
    }

    /// The memory of [`Compiler::shared`](crate::Compiler::shared).
    pub fn shared() -> &'static Arc<Self> {
        static SHARED: LazyLock<Arc<Memory>> = LazyLock::new(|| {
            Memory::new(Limits { is_memory_strict: false, cached_constraints: 0, ..Limits::default() })
        });
        &SHARED
    }
}
