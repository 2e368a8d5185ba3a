//! One compile in flight: the compiler's caches and limits, the memory taken so far, and the caller's stop flag.
//!
//! Memory is charged *before* it is allocated. Once a charge is refused or the flag is set, all further work fails as
//! if past a limit. Passes that put up with such a failure need not tell the causes apart, because
//! [`CompileContext::finish`] discards their result and reports the true one.

use std::cell::{Cell, OnceCell, RefCell};
use std::hash::Hash;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rustc_hash::FxHashSet;

use super::limits::{Limits, TooLarge, in_words};
use super::memo::{AnyValue, Entry, Key, Memo};
use super::memory::{Account, Charge, Memory};
use crate::{CompileError, CompileErrorKind, Diagnostic};

/// A compile is *small* while it has taken at most the memory limit divided by this. Only small ones may use the last
/// eighth of the pool, so that large constraints cannot lock them out.
const SMALL_DIVISOR: usize = 1024;
/// A cached value that is lighter than this does not count towards the share of a compile that reuses it.
const MIN_REUSED_BYTES: usize = 16 << 10;
/// A [`Meter`] charges at least this much at a time, so that it seldom touches the accounts that threads share.
const MIN_METER_STEP: usize = 4 << 10;

/// The stop flag of work that nobody can stop.
pub(crate) static NEVER_STOPPED: AtomicBool = AtomicBool::new(false);

pub(crate) struct CompileContext<'a> {
    pub memory: Arc<Memory>,
    pub limits: Limits,
    stop: &'a AtomicBool,
    is_lenient: bool,
    account: Arc<Account>,
    /// The weight of the cached values that were reused. It counts towards the share, so that whether a constraint is
    /// too large does not depend on what happens to be cached.
    reused_bytes: Cell<usize>,
    /// The hashes of the heavy entries that have been counted.
    counted: RefCell<FxHashSet<u64>>,
    failure: OnceCell<CompileError>,
}

impl<'a> CompileContext<'a> {
    pub fn new(memory: &Arc<Memory>, stop: &'a AtomicBool) -> Self {
        Self {
            memory: memory.clone(),
            limits: memory.limits,
            stop,
            is_lenient: false,
            account: memory.compiled.open_account(),
            reused_bytes: Cell::new(0),
            counted: RefCell::default(),
            failure: OnceCell::new(),
        }
    }

    /// For work that has no way to report a refusal. Its memory is counted, and always granted.
    pub fn lenient(memory: &Arc<Memory>) -> Self {
        Self {
            limits: Limits { is_memory_strict: false, ..Limits::default() },
            is_lenient: true,
            ..Self::new(memory, &NEVER_STOPPED)
        }
    }

    /// For the fixed tables that all compilers share, such as the formats. They count against no compiler.
    pub fn built_in() -> Self {
        Self::lenient(&Memory::new(Limits::default()))
    }

    /// Whether the result will be discarded, so that further work is of no use.
    #[inline]
    pub fn is_aborted(&self) -> bool {
        self.failure.get().is_some() || self.stop.load(Ordering::Relaxed)
    }

    pub fn check(&self) -> Result<(), TooLarge> {
        TooLarge::check(self.is_aborted().into(), 0, "steps after it was stopped")
    }

    /// The value of a step that is within the default limits whatever its input. If lower limits refuse it, so is the
    /// whole compile.
    pub fn or_abort<T>(&self, result: Result<T, impl std::fmt::Display>) -> Option<T> {
        if let Err(reason) = &result
            && !self.is_lenient
            && !self.is_aborted()
        {
            self.abort(
                CompileErrorKind::TooLarge,
                format!("a part of this constraint is too large: {reason}"),
                SIMPLIFY,
            );
        }
        result.ok()
    }

    fn abort(&self, kind: CompileErrorKind, message: String, help: &str) {
        self.failure.get_or_init(|| CompileError::new(kind, Diagnostic::new(message).help(help)));
    }

    /// The refusal that has aborted this compile, if one has.
    pub fn failure(&self) -> Result<(), CompileError> {
        self.failure.get().cloned().map_or(Ok(()), Err)
    }

    /// The outcome of the whole compile.
    pub fn finish<T>(&self, result: Result<T, CompileError>) -> Result<T, CompileError> {
        self.failure()?;
        result.map_err(|error| if self.is_aborted() { CompileError::stopped() } else { error })
    }

    /// Counts `bytes` for as long as the result lives, evicting to make room for them.
    pub fn charge(&self, bytes: usize) -> Result<Charge, TooLarge> {
        self.take(bytes).map(|()| Charge::new(&self.account, bytes))
    }

    /// A charge for memory that grows bit by bit.
    pub fn meter(&self) -> Meter<'_> {
        Meter { cx: self, bytes: Cell::new(0), taken: Cell::new(0) }
    }

    fn take(&self, bytes: usize) -> Result<(), TooLarge> {
        self.check_share(bytes)?;
        let pool = &self.memory.compiled;
        if !self.limits.is_memory_strict {
            self.account.add(bytes);
            pool.trim();
            return Ok(());
        }
        let is_small = self.account.bytes() + bytes <= self.limits.memory / SMALL_DIVISOR;
        let ceiling = if is_small { pool.capacity } else { pool.capacity - pool.capacity / 8 };
        while !self.account.try_add(bytes, ceiling) {
            if !pool.advance_hand() {
                let limit = in_words(self.limits.memory);
                let message = format!("other constraints are using too much of the memory limit of {limit}");
                self.abort(CompileErrorKind::OutOfMemory, message, "try again when they are done, or raise the limit");
                return self.check();
            }
        }
        Ok(())
    }

    /// The memory that this compile has taken or reused, and that is still alive.
    fn weight(&self) -> usize {
        self.account.bytes() + self.reused_bytes.get()
    }

    /// Fails unless this compile may go on, and take `more` bytes.
    fn check_share(&self, more: usize) -> Result<(), TooLarge> {
        let share = self.limits.memory / 2;
        if self.limits.is_memory_strict && self.weight().saturating_add(more) > share {
            let share = in_words(share);
            let message = format!("this constraint needs more than {share} of memory, which is half of the limit");
            self.abort(CompileErrorKind::TooLarge, message, SIMPLIFY);
        }
        self.check()
    }

    /// The compiler's cached value for `key`, which starts with a name for this kind of value. Equal automata are one
    /// in this way, and so are their masks. What is large in the value must hold its own [`Charge`].
    pub fn cached<V: Clone + Send + Sync + 'static, E>(
        &self,
        key: impl Hash,
        compute: impl FnOnce() -> Result<V, E>,
    ) -> Result<V, E> {
        self.cached_in(&self.memory.compiled.values, Key::new(&key), compute)
    }

    /// Like [`Self::cached`], in the given one of the compiler's caches.
    pub fn cached_in<V: Clone + Send + Sync + 'static, E>(
        &self,
        memo: &Memo,
        key: Key,
        compute: impl FnOnce() -> Result<V, E>,
    ) -> Result<V, E> {
        if let Some(entry) = self.reuse(memo, &key) {
            return Ok(entry.value());
        }
        let (before, charge) = (self.weight(), self.charge(key.entry_bytes()));
        let value = compute()?;
        Ok(match charge {
            Ok(charge) if !self.is_aborted() => self.store(memo, key, Box::new(value), before, charge).value(),
            _ => value,
        })
    }

    fn reuse(&self, memo: &Memo, key: &Key) -> Option<Arc<Entry>> {
        let entry = memo.get(key)?;
        if self.is_newly_counted(key, entry.weight) {
            self.reused_bytes.set(self.reused_bytes.get().saturating_add(entry.weight));
            // A failure is kept in `self`, and ends the compile at its next step.
            let _ = self.check_share(0);
        }
        Some(entry)
    }

    fn store(&self, memo: &Memo, key: Key, value: AnyValue, weight_before: usize, charge: Charge) -> Arc<Entry> {
        let weight = self.weight().saturating_sub(weight_before);
        self.is_newly_counted(&key, weight);
        memo.insert(key, value, weight, charge)
    }

    /// Notes that this compile uses an entry, and returns whether it is a heavy one that it had not used before.
    fn is_newly_counted(&self, key: &Key, weight: usize) -> bool {
        self.limits.is_memory_strict && weight >= MIN_REUSED_BYTES && self.counted.borrow_mut().insert(key.hash)
    }
}

const SIMPLIFY: &str = "lower the counts in its patterns, shorten its lists, or raise the limit";

/// Counts memory that grows during a compile, until it is dropped or becomes a [`Charge`].
pub(crate) struct Meter<'a> {
    pub cx: &'a CompileContext<'a>,
    bytes: Cell<usize>,
    /// What has been taken from the account, which is a little ahead of `bytes`.
    taken: Cell<usize>,
}

impl Meter<'_> {
    pub fn bytes(&self) -> usize {
        self.bytes.get()
    }

    #[inline]
    pub fn add(&self, bytes: usize) -> Result<(), TooLarge> {
        self.grow_to(self.bytes().saturating_add(bytes))
    }

    /// Counts `total` bytes in all, unless it counts more already.
    #[inline]
    pub fn grow_to(&self, total: usize) -> Result<(), TooLarge> {
        if total > self.taken.get() {
            let step = (total - self.taken.get()).max(MIN_METER_STEP + total / 32);
            self.cx.take(step)?;
            self.taken.set(self.taken.get() + step);
        }
        self.bytes.set(self.bytes().max(total));
        Ok(())
    }

    /// Goes on counting `bytes` of what has been counted, for a value that outlives the compile.
    pub fn keep(self, bytes: usize) -> Charge {
        let bytes = bytes.min(self.taken.get());
        self.taken.set(self.taken.get() - bytes);
        Charge::new(&self.cx.account, bytes)
    }

    pub fn keep_all(self) -> Charge {
        let bytes = self.bytes();
        self.keep(bytes)
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        self.cx.account.subtract(self.taken.get());
    }
}
