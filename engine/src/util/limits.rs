//! The sizes past which a constraint is refused. `docs/constraints.md` lists them for users.

use std::sync::atomic::{AtomicBool, Ordering};

/// States of one automaton.
pub(crate) const AUTOMATON_STATES: usize = 400_000;
/// Transitions of one automaton; each is a range of characters.
pub(crate) const AUTOMATON_EDGES: usize = 4_000_000;
/// Derivative steps while one pattern becomes an automaton.
pub(crate) const PATTERN_WORK: usize = 12_000_000;
/// Parts of a grammar, a regex or a pattern. A name, a literal, a repeat or a byte of a regex is one; what costs more
/// counts as more.
pub(crate) const PARTS: usize = 500_000;
/// Groups inside groups in a pattern.
pub(crate) const PATTERN_NESTING: usize = 100;
/// Entries of the table that an automaton needs under both a least and a greatest length.
pub(crate) const LENGTH_TABLE: usize = 16_000_000;
/// Bytes of a constraint's source.
pub(crate) const SOURCE_BYTES: usize = 64 << 20;
/// Arrays and objects inside each other in a schema's text.
pub(crate) const SCHEMA_NESTING: usize = 4_096;
/// JSON values in a schema's text and the documents that it refers to.
pub(crate) const SCHEMA_VALUES: usize = 2_000_000;
/// `allOf`, `$ref` and the like inside each other, all applying to the same value.
pub(crate) const APPLICATOR_NESTING: usize = 128;
/// Steps of normalising one schema.
pub(crate) const SCHEMA_WORK: usize = 16_000_000;
/// Digits of a number in a schema, written out without an exponent.
pub(crate) const NUMBER_DIGITS: i64 = 5_000;
/// Ways in which the conditions on one key or item can divide its values.
pub(crate) const VALUE_CASES: usize = 512;
/// States that remember the conditions of one object or array.
pub(crate) const CONDITION_STATES: usize = 20_000;
/// Items that an array must have and that must all differ.
pub(crate) const NEEDED_UNIQUE_ITEMS: usize = 1_000;
/// Bytes of the shortest text of any part of a constraint. A part that needs more counts as impossible.
pub(crate) const SHORTEST_TEXT: u64 = 16 << 20;

/// The caller's flag for a compile that is no longer wanted. Once it is set, work fails as if past a limit, and
/// [`Constraint::compile_until`](crate::Constraint::compile_until) reports the true cause.
#[derive(Clone, Copy)]
pub(crate) struct CancelFlag<'a>(pub &'a AtomicBool);

impl CancelFlag<'_> {
    pub fn never() -> Self {
        static UNSET: AtomicBool = AtomicBool::new(false);
        Self(&UNSET)
    }

    #[inline]
    pub fn is_set(self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    pub fn check(self) -> Result<(), TooLarge> {
        TooLarge::check(self.is_set().into(), 0, "steps after it was stopped")
    }
}

/// A limit that was passed, as the end of the sentence "this needs more than…".
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TooLarge {
    pub limit: usize,
    pub unit: &'static str,
}

impl TooLarge {
    /// Fails if `amount` is past `limit`.
    pub fn check(amount: usize, limit: usize, unit: &'static str) -> Result<(), Self> {
        if amount > limit { Err(Self { limit, unit }) } else { Ok(()) }
    }
}

impl std::fmt::Display for TooLarge {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "more than {} {}", self.limit, self.unit)
    }
}
