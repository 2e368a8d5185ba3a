//! Finds the tokens inside a permissive lexeme, such as `[a-z ]+` or `.{0,80}`, without walking the whole trie.
//!
//! After a token's first character, most such lexemes take any run of some character classes for some time, and never
//! take some others. The vocabulary's [class tables](super::class_tables) then accept or reject nearly all tokens 32 at
//! a time, and only the few in between are read.
//!
//! The aim is that of llguidance's slicer, but the slices are not fixed in advance: they are derived from the
//! automaton.

use std::cell::Cell;

use smallvec::SmallVec;

use super::MaskIndex;
use super::class_tables::{NON_ASCII, UNICODE_SPACES};
use super::table_reader::TableReader;
use crate::automata::dfa::{Edge, LAST_CHAR, UNBOUNDED};
use crate::automata::length_bounded::{LengthBoundedDfa, LengthBoundedState};
use crate::automata::reader::{Encoding, Reader};
use crate::util::bits::{self, ByteSet};
use crate::util::memory::Pool;
use crate::util::sort::CompactSort;
use crate::vocabulary::trie::TrieNode;
use crate::{TokenId, Vocabulary};

/// A slice has at least this many tokens. Smaller groups are left to a walk of the trie.
const MIN_SLICE_TOKENS: usize = 600;
/// A slice allows at least this many ASCII letters after its first character, unless the lexeme is about to end.
const MIN_LETTERS: usize = 14;
/// A slice allows a run of at least this many characters after its first, unless the lexeme is about to end.
const MIN_RUN: u32 = 3;
/// Classes are chosen as safe by trying runs of up to this many characters. Few tokens are longer.
const TRIAL_RUN: u32 = 14;
/// So few tokens have more characters than this that they may as well be read.
pub(super) const LONG_TOKEN_CHARS: u32 = 24;
/// This limit and the next two bound the analysis of an automaton. Past one, more tokens have to be read one by one,
/// but the mask is still exact.
const MAX_RUN_STATES: usize = 160;
const MAX_REACHABLE_STATES: usize = 400;
const MAX_EDGES: usize = 40_000;

type States = SmallVec<[LengthBoundedState; 8]>;

/// Classes that lead from one state to the same next states, with the number of tokens that start with them.
struct Group {
    classes: ByteSet,
    targets: States,
    tokens: usize,
}

/// The tokens that start with one of the `first` classes, with what the lexeme is known to allow in the rest of them.
pub(super) struct Slice {
    first: ByteSet,
    /// Up to `run` characters of these classes are sure to be allowed after the first character.
    safe: ByteSet,
    run: u32,
    /// More characters than this are never allowed after the first character, if all are safe ones.
    longest_run: u32,
    /// No other classes are ever allowed after the first character.
    possible: ByteSet,
}

/// Works out the slices of one state of an automaton.
struct Analysis<'a> {
    automaton: &'a LengthBoundedDfa,
    /// The classes that stand for themselves in this encoding.
    literal: ByteSet,
    root: TrieNode<'a>,
    /// How many more edges the search for runs may look at.
    edges_left: Cell<usize>,
}

/// The slices of the vocabulary that are worth deciding by tables in the state `at`. Other tokens are left to a walk.
pub(super) fn slices(reader: Reader<'_>, at: LengthBoundedState, root: TrieNode<'_>) -> Vec<Slice> {
    let literal = match reader.encoding {
        Encoding::Utf8 => ByteSet::range(0, NON_ASCII),
        Encoding::Json => ByteSet::range(b' ', NON_ASCII).without(ByteSet::of(b"\"\\")),
        Encoding::SingleQuoted => ByteSet::range(b' ', NON_ASCII).without(ByteSet::of(b"'\\")),
    };
    let analysis = Analysis { automaton: reader.automaton, literal, root, edges_left: Cell::new(MAX_EDGES) };
    analysis
        .groups(&[at])
        .into_iter()
        .filter(|group| group.tokens >= MIN_SLICE_TOKENS)
        .filter_map(|group| analysis.slice(&group))
        .collect()
}

/// The ASCII characters of an edge.
fn ascii(edge: Edge) -> ByteSet {
    if edge.lo < 0x80 { ByteSet::range(edge.lo as u8, edge.hi.min(0x7F) as u8) } else { ByteSet::EMPTY }
}

/// The first bytes of the characters in some classes.
fn lead_bytes(classes: ByteSet) -> ByteSet {
    if classes.contains(NON_ASCII) {
        classes.union(ByteSet::range(0xC2, 0xF4)).without(ByteSet::of(&[NON_ASCII]))
    } else {
        classes
    }
}

impl Analysis<'_> {
    /// The classes of which every character is allowed at `at`.
    fn allowed(&self, at: LengthBoundedState) -> ByteSet {
        let mut classes = ByteSet::EMPTY;
        // The first character beyond ASCII that is not known to be allowed.
        let mut next = 0x80;
        for (edge, _) in self.automaton.moves(at, 0, LAST_CHAR) {
            classes = classes.union(ascii(edge));
            if edge.lo > next {
                let gaps = UNICODE_SPACES.iter().chain(&[(0xD800, 0xDFFF)]);
                if !gaps.into_iter().any(|&(lo, hi)| lo <= next && edge.lo <= hi + 1) {
                    break;
                }
            }
            next = next.max(edge.hi + 1);
        }
        if next > LAST_CHAR {
            classes.insert(NON_ASCII);
        }
        classes.intersection(self.literal)
    }

    /// Adds to `targets` where the classes lead from `at`.
    fn follow(&self, at: LengthBoundedState, classes: ByteSet, targets: &mut States) {
        let has_non_ascii = classes.contains(NON_ASCII);
        for (edge, next) in self.automaton.moves(at, 0, if has_non_ascii { LAST_CHAR } else { 0x7F }) {
            if (!ascii(edge).intersection(classes).is_empty() || (has_non_ascii && edge.hi >= 0x80))
                && !targets.contains(&next)
            {
                targets.push(next);
            }
        }
    }

    /// The classes that are allowed at all of the states, grouped by where they lead from the first; those with the
    /// most lower-case letters first.
    fn groups(&self, states: &[LengthBoundedState]) -> Vec<Group> {
        let allowed = states.iter().fold(self.literal, |all, &at| all.intersection(self.allowed(at)));
        let by_edge = self.automaton.moves(states[0], 0, 0x7F).map(|(edge, _)| ascii(edge));
        let mut groups: Vec<Group> = Vec::new();
        for classes in by_edge
            .chain([ByteSet::of(&[NON_ASCII])])
            .map(|classes| classes.intersection(allowed))
            .filter(|classes| !classes.is_empty())
        {
            let mut targets = States::new();
            self.follow(states[0], classes, &mut targets);
            let tokens = self.root.children(lead_bytes(classes)).map(|child| child.1.all_tokens().len()).sum();
            match groups.iter_mut().find(|group| group.targets == targets) {
                Some(group) => (group.classes, group.tokens) = (group.classes.union(classes), group.tokens + tokens),
                None => groups.push(Group { classes, targets, tokens }),
            }
        }
        // Letters count before tokens: half of all tokens start with a space, but hardly any has one further on.
        groups.compact_sort_by_key(|group| {
            std::cmp::Reverse((group.classes.intersection(LOWER_CASE).len(), group.tokens))
        });
        groups
    }

    /// For how many characters, up to `limit`, any run of the classes is allowed from all of the states.
    fn run(&self, states: &States, classes: ByteSet, limit: u32) -> u32 {
        let (mut level, mut visited) = (states.clone(), 0);
        for length in 0..limit {
            visited += level.len();
            let edges = level.iter().map(|at| self.automaton.dfa.edges(at.state).len().min(0x80)).sum();
            self.edges_left.set(self.edges_left.get().saturating_sub(edges));
            if visited > MAX_RUN_STATES
                || self.edges_left.get() == 0
                || level.iter().any(|&at| !classes.without(self.allowed(at)).is_empty())
            {
                return length;
            }
            let mut next = States::new();
            level.iter().for_each(|&at| self.follow(at, classes, &mut next));
            let has_settled = next.iter().all(|new| level.iter().any(|old| old.state == new.state));
            let is_unbounded = |at: LengthBoundedState| {
                self.automaton.length_window(at, limit) == (0, UNBOUNDED) && at.length >= self.automaton.min
            };
            if next.is_empty() || (has_settled && is_unbounded(level[0])) {
                break;
            }
            level = next;
        }
        limit
    }

    /// The slice of the tokens that start with the group's classes, unless tables would decide too few of them.
    fn slice(&self, group: &Group) -> Option<Slice> {
        let groups = self.groups(&group.targets);
        let mut candidates = groups.iter().map(|group| group.classes);
        let letters = candidates.clone().fold(ByteSet::EMPTY, ByteSet::union).intersection(LETTERS);
        let is_last = self.automaton.max - group.targets[0].length < MIN_RUN;
        if letters.len() < MIN_LETTERS && !is_last {
            return None;
        }
        let mut safe = candidates.next().unwrap_or_default();
        let wanted = self.run(&group.targets, safe, TRIAL_RUN);
        if (wanted < MIN_RUN || safe.is_empty()) && !is_last {
            return None;
        }
        for classes in candidates {
            if self.run(&group.targets, safe.union(classes), wanted) == wanted {
                safe = safe.union(classes);
            }
        }
        let run = self.run(&group.targets, safe, self.root.height()).max(wanted);
        let longest_run = if run < LONG_TOKEN_CHARS { self.longest_run(&group.targets, safe) } else { UNBOUNDED };
        Some(Slice { first: group.classes, safe, run, longest_run, possible: self.possible(&group.targets) })
    }

    /// A bound on the length of any run of the classes that is allowed from one of the states.
    fn longest_run(&self, states: &States, classes: ByteSet) -> u32 {
        let (mut level, mut visited) = (states.clone(), 0);
        for length in 0..LONG_TOKEN_CHARS {
            let mut next = States::new();
            level.iter().for_each(|&at| self.follow(at, classes, &mut next));
            visited += next.len();
            if next.is_empty() {
                return length;
            }
            if visited > MAX_RUN_STATES {
                break;
            }
            level = next;
        }
        UNBOUNDED
    }

    /// A superset of the classes of which some character is ever allowed after the states.
    fn possible(&self, states: &States) -> ByteSet {
        let mut pending: Vec<_> = states.iter().map(|at| at.state).collect();
        let mut known: rustc_hash::FxHashSet<_> = pending.iter().copied().collect();
        let mut classes = ByteSet::EMPTY;
        while let Some(state) = pending.pop() {
            for &edge in self.automaton.dfa.edges(state) {
                classes = classes.union(ascii(edge));
                if edge.hi >= 0x80 {
                    classes.insert(NON_ASCII);
                }
                if edge.to != state && known.insert(edge.to) {
                    pending.push(edge.to);
                }
            }
            if known.len() > MAX_REACHABLE_STATES {
                return self.literal;
            }
        }
        classes.intersection(self.literal)
    }
}

const LOWER_CASE: ByteSet = ByteSet::of(b"abcdefghijklmnopqrstuvwxyz");
const LETTERS: ByteSet = LOWER_CASE.union(ByteSet::of(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ"));

impl Slice {
    /// The slice that assumes nothing, and so reads every token that could be text. The tokens of one character must be
    /// in the mask already.
    pub const EVERYTHING: Self = {
        let all = ByteSet::range(0, NON_ASCII);
        Self { first: all, safe: ByteSet::EMPTY, run: 0, longest_run: UNBOUNDED, possible: all }
    };

    /// The bytes that the slice's tokens start with.
    pub fn bytes(&self) -> ByteSet {
        lead_bytes(self.first)
    }

    /// Adds to `mask` those of the slice's tokens that stay inside the lexeme, which has `room` for so many characters.
    /// The tokens of at most `done` characters are there already.
    pub fn add_to(
        &self,
        mask: &mut [u32],
        vocabulary: &Vocabulary,
        pool: &Pool,
        table_reader: &mut TableReader<'_>,
        done: u32,
        room: u32,
    ) {
        let tables = &MaskIndex::of(vocabulary).tables;
        let (first, unsafe_class, impossible) = (
            tables.starting_with(pool, self.first),
            tables.continuing_outside(pool, self.safe),
            tables.continuing_outside(pool, self.possible),
        );
        let words = mask.len();
        let [first, unsafe_class, impossible, irregular] =
            [&first, &unsafe_class, &impossible, tables.irregular(table_reader.encoding())]
                .map(|table: &[u32]| &table[..words]);
        let [done, short, not_too_long, fitting] =
            [done, self.run + 1, self.longest_run.saturating_add(1), room].map(|chars| &tables.at_most(chars)[..words]);
        let mut to_read = vec![0; words];
        for at in 0..words {
            let open = first[at] & !done[at];
            let sure = open & !unsafe_class[at] & short[at] & !irregular[at];
            let unsure = !impossible[at] & fitting[at] & (unsafe_class[at] | not_too_long[at]);
            mask[at] |= sure;
            to_read[at] = open & !sure & (unsure | irregular[at]);
        }
        for (at, &word) in to_read.iter().enumerate().filter(|word| *word.1 != 0) {
            for bit in bits::ones_of(word.into()) {
                let bytes = vocabulary.bytes((at * 32 + bit) as TokenId).unwrap_or_default();
                mask[at] |= u32::from(table_reader.read(bytes).is_some()) << bit;
            }
        }
    }
}
