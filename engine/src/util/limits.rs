//! The sizes past which a constraint is refused. `docs/constraints.md` lists them for users.

/// The most states of one automaton.
const MAX_AUTOMATON_STATES: usize = 400_000;
/// The most transitions of one automaton; each is a range of characters.
pub(crate) const MAX_AUTOMATON_EDGES: usize = 4_000_000;
/// The most bytes of states that lazy automata may make while one whole automaton is built from them.
pub(crate) const MAX_EXPLORED_BYTES: usize = 128 << 20;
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

/// The limits of a [`Compiler`](crate::Compiler). Those on sources, states and steps bound the time that a compile
/// takes; they can be lowered, and a value above the default counts as the default.
///
/// ```
/// let mut limits = railmask_engine::Limits::default();
/// limits.memory = 128 << 20;
/// let compiler = railmask_engine::Compiler::new(limits);
/// assert_eq!(compiler.limits().memory, 128 << 20);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// The most bytes for constraints, compiles in flight and cached masks together. A quarter is for the masks, and
    /// one constraint may take half. The default is 448 MiB.
    pub memory: usize,
    /// Whether a compile that does not fit `memory` is refused, as it is by default. Otherwise that limit only says
    /// when the caches evict.
    pub is_memory_strict: bool,
    /// The most whole constraints that are cached. The default is 1,024.
    pub cached_constraints: usize,
    /// The most bytes of one source. The default is 64 MiB.
    pub source_bytes: usize,
    /// The most states of one automaton. The default is 400,000.
    pub automaton_states: usize,
    /// The most steps while one regex or pattern becomes an automaton. The default is 12 million.
    pub pattern_steps: usize,
    /// The most steps of normalising one schema, beside 64 for each subschema. The default is 16 million.
    pub schema_steps: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            memory: 448 << 20,
            is_memory_strict: true,
            cached_constraints: 1024,
            source_bytes: MAX_SOURCE_BYTES,
            automaton_states: MAX_AUTOMATON_STATES,
            pattern_steps: MAX_PATTERN_WORK,
            schema_steps: MAX_SCHEMA_WORK,
        }
    }
}

impl Limits {
    /// These limits, with each that can only be lowered at most at its default.
    pub(crate) fn capped(self) -> Self {
        Self {
            source_bytes: self.source_bytes.min(MAX_SOURCE_BYTES),
            automaton_states: self.automaton_states.min(MAX_AUTOMATON_STATES),
            pattern_steps: self.pattern_steps.min(MAX_PATTERN_WORK),
            schema_steps: self.schema_steps.min(MAX_SCHEMA_WORK),
            ..self
        }
    }
}

/// A limit in bytes, for a message.
pub(crate) fn in_words(bytes: usize) -> String {
    if bytes >= 1 << 20 { format!("{} MiB", bytes >> 20) } else { format!("{bytes} bytes") }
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

impl From<TooLarge> for String {
    fn from(limit: TooLarge) -> Self {
        format!("it needs {limit}")
    }
}
