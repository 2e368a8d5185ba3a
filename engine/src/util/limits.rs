//! The sizes past which a constraint is refused. `docs/constraints.md` lists them for users.

use std::sync::atomic::{AtomicBool, Ordering};

/// The most states of one automaton.
pub(crate) const MAX_AUTOMATON_STATES: usize = 400_000;
/// The most transitions of one automaton; each is a range of characters.
pub(crate) const MAX_AUTOMATON_EDGES: usize = 4_000_000;
/// The most derivative steps while one pattern becomes an automaton.
pub(crate) const MAX_PATTERN_WORK: usize = 12_000_000;
/// The most parts of a grammar, a regex or a pattern. A name, a literal, a repeat or a byte of a regex is one; what
/// costs more counts as more.
pub(crate) const MAX_PARTS: usize = 500_000;
/// The deepest nesting of groups in a pattern.
pub(crate) const MAX_PATTERN_NESTING: usize = 100;
/// The most entries of the table that an automaton needs under both a least and a greatest length.
pub(crate) const MAX_LENGTH_TABLE: usize = 16_000_000;
/// The most bytes of a constraint's source.
pub(crate) const MAX_SOURCE_BYTES: usize = 64 << 20;
/// The deepest nesting of arrays and objects in a schema's text.
pub(crate) const MAX_SCHEMA_NESTING: usize = 4_096;
/// The most JSON values in a schema's text and the documents that it refers to.
pub(crate) const MAX_SCHEMA_VALUES: usize = 2_000_000;
/// The deepest nesting of `allOf`, `$ref` and the like that all apply to the same value.
pub(crate) const MAX_APPLICATOR_NESTING: usize = 128;
/// The most steps of normalising one schema.
pub(crate) const MAX_SCHEMA_WORK: usize = 16_000_000;
/// The most digits of a number in a schema, written out without an exponent.
pub(crate) const MAX_NUMBER_DIGITS: i64 = 5_000;
/// The most ways in which the conditions on one key or item can divide its values.
pub(crate) const MAX_VALUE_CASES: usize = 512;
/// The most states that remember the conditions of one object or array.
pub(crate) const MAX_CONDITION_STATES: usize = 20_000;
/// The most items that an array can be required to have if they must all differ.
pub(crate) const MAX_NEEDED_UNIQUE_ITEMS: usize = 1_000;
/// The most bytes of the shortest text of any part of a constraint. A part that needs more counts as impossible.
pub(crate) const MAX_SHORTEST_TEXT: u64 = 16 << 20;

/// The caller's flag for a compile that is no longer wanted. Once it is set, work fails as if past a limit, and
/// [`Constraint::compile_until`](crate::Constraint::compile_until) reports the true cause.
#[derive(Clone, Copy)]
pub(crate) struct CancelFlag<'a>(pub &'a AtomicBool);

impl CancelFlag<'_> {
    /// A flag that nobody can set.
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
