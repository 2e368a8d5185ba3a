//! Shares a grammar's [`Tables`] between its guides, within the compiler's memory for masks.
//!
//! A step that finds all its passages only reads. One that does not has the tables to itself while it adds them.

use std::fmt;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, RwLock, Weak};

use super::Env;
use super::tables::{Access, Tables};
use crate::util::memo::Identity;
use crate::util::memory::Pool;

/// Tables that have grown past this start afresh.
pub(super) const MAX_BYTES: usize = 32 << 20;

/// The tables of one grammar over one vocabulary.
pub(in crate::matcher::earley) struct SharedTables {
    identity: Identity,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    tables: RwLock<Tables>,
    /// Whether the tables were in use when their lease was evicted, so that the next step has to empty them.
    is_evicted: AtomicBool,
    /// How many steps are waiting for the lock, or writing. Warming lets them go first.
    urgent_steps: AtomicUsize,
}

/// Work on the tables. It gives `None` if it needs to write and cannot.
type Task<'t> = dyn FnMut(&mut Env<'_>, &mut Access<'_>) -> Option<()> + 't;

/// Counts one of the [`Shared::urgent_steps`] for as long as it lives.
struct Urgent<'s>(&'s AtomicUsize);

impl<'s> Urgent<'s> {
    fn new(count: &'s AtomicUsize) -> Self {
        count.fetch_add(1, Ordering::Relaxed);
        Self(count)
    }
}

impl Drop for Urgent<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Stands for the tables in the compiler's cache, and empties them when it is evicted.
struct Lease(Weak<Shared>);

impl Drop for Lease {
    fn drop(&mut self) {
        // Filling the tables can be what evicts them, so this must not wait for the lock.
        if let Some(shared) = self.0.upgrade() {
            let old = shared.tables.try_write().map(|mut tables| std::mem::take(&mut *tables)).ok();
            shared.is_evicted.store(old.is_none(), Ordering::Relaxed);
        }
    }
}

impl Default for SharedTables {
    fn default() -> Self {
        Self { identity: Identity::fresh(), shared: Arc::default() }
    }
}

impl fmt::Debug for SharedTables {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("SharedTables")
    }
}

impl SharedTables {
    /// Runs `task` with tables that it can only read and, if it gives `None`, again with tables that it can write.
    #[inline]
    pub(super) fn with(&self, mut env: Env<'_>, task: &mut Task<'_>) {
        let Shared { tables, is_evicted, urgent_steps } = &*self.shared;
        let wait = || {
            let _urgent = Urgent::new(urgent_steps);
            tables.read().ok()
        };
        let readable = tables.try_read().ok().or_else(wait).filter(|_| !is_evicted.load(Ordering::Relaxed));
        let readable = readable.filter(|it| it.identity.is_some() && it.follow == env.follow);
        if readable.and_then(|it| task(&mut env, &mut Access::Read(&it))).is_none() {
            let _urgent = Urgent::new(urgent_steps);
            self.write(&mut env, task);
        } else if env.store.output.text.is_empty() {
            // Each output that begins shows that the tables are still in use.
            self.renew_lease(env.pool);
        }
    }

    /// Runs a `task` that no step waits for with tables that it can write, once no step wants them.
    pub(super) fn write_when_idle(&self, env: &mut Env<'_>, task: &mut Task<'_>) {
        while self.shared.urgent_steps.load(Ordering::Relaxed) > 0 {
            std::thread::yield_now();
        }
        self.write(env, task);
    }

    fn write(&self, env: &mut Env<'_>, task: &mut Task<'_>) {
        let Shared { tables: lock, is_evicted, .. } = &*self.shared;
        let mut tables = lock.write().unwrap_or_else(std::sync::PoisonError::into_inner);
        // After a panic, what is in them may be half written.
        let is_spent = is_evicted.swap(false, Ordering::Relaxed) || lock.is_poisoned() || tables.bytes() > MAX_BYTES;
        let old = (is_spent || tables.follow != env.follow).then(|| std::mem::take(&mut *tables));
        lock.clear_poison();
        let is_new = tables.identity.is_none();
        if is_new {
            tables.initialise(env);
        }
        task(env, &mut Access::Write(&mut tables));
        tables.charge = env.pool.charge(tables.bytes());
        // The old tables are freed, and others evicted, after the lock is released.
        drop(tables);
        drop(old);
        if is_new {
            self.renew_lease(env.pool);
        }
        env.pool.trim();
    }

    /// Puts the lease into the cache, or marks it as used.
    fn renew_lease(&self, pool: &Pool) {
        pool.get_or(("grammar tables", self.identity), || (Arc::new(Lease(Arc::downgrade(&self.shared))), 0));
    }
}
