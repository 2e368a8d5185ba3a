//! The tokens inside a broad lexeme, such as `[a-z ]+` or `.{0,80}`, without walking the whole trie.
//!
//! After a token's first character, most broad lexemes take any run of some classes for some time, and never take some
//! others. Tables of the vocabulary then accept or reject nearly all tokens 32 at a time, and only the few in between
//! are read.

use std::cell::Cell;

use smallvec::SmallVec;

use super::MaskIndex;
use super::table_reader::TableReader;
use super::tables::{SPACES, WIDE};
use crate::automata::dfa::{Edge, LAST_CHAR, UNBOUNDED};
use crate::automata::length_bounded::{LengthBoundedDfa, LengthBoundedState};
use crate::automata::reader::{Encoding, Reader};
use crate::util::bits::{self, ByteSet};
use crate::vocabulary::trie::TrieNode;
use crate::{TokenId, Vocabulary};

/// First characters that lead to fewer tokens than this are left to a walk.
const MANY_TOKENS: usize = 600;
/// So are those after which fewer letters than this are allowed, or allowed for fewer characters than that.
const MANY_LETTERS: usize = 14;
const LONG_RUN: u32 = 3;
/// A class joins a run if it leaves the run this long. Few tokens are longer.
const TRIAL_RUN: u32 = 14;
/// So few tokens are longer than this that they may as well be read.
pub(super) const RARE_LENGTH: u32 = 24;
/// Bounds on the search for classes. Passing them costs time later, never exactness.
const MAX_PLACES: usize = 160;
const MAX_STATES: usize = 400;
const MAX_EDGES: usize = 40_000;

type Places = SmallVec<[LengthBoundedState; 8]>;

/// Classes that lead from one place to the same next ones.
struct Group {
    classes: ByteSet,
    targets: Places,
    tokens: usize,
}

/// The tokens that start with one of the `first` classes.
pub(super) struct Sweep {
    first: ByteSet,
    /// Up to `run` characters of these classes are sure to be allowed after it.
    safe: ByteSet,
    run: u32,
    /// More characters than this are never allowed after it, if all are safe ones.
    longest_run: u32,
    /// No other classes are ever allowed after it.
    possible: ByteSet,
}

struct Analysis<'a> {
    automaton: &'a LengthBoundedDfa,
    /// The classes that stand for themselves in this encoding.
    literal: ByteSet,
    root: TrieNode<'a>,
    /// How many more edges the search for runs may look at.
    patience: Cell<usize>,
}

/// The parts of the vocabulary that are worth sweeping at this place.
pub(super) fn sweeps(reader: Reader<'_>, at: LengthBoundedState, root: TrieNode<'_>) -> Vec<Sweep> {
    let literal = match reader.encoding {
        Encoding::Utf8 => ByteSet::range(0, WIDE),
        Encoding::Json => ByteSet::range(b' ', WIDE).without(ByteSet::of(b"\"\\")),
    };
    let analysis = Analysis { automaton: reader.automaton, literal, root, patience: Cell::new(MAX_EDGES) };
    analysis
        .groups(&[at])
        .into_iter()
        .filter(|group| group.tokens >= MANY_TOKENS)
        .filter_map(|group| analysis.sweep(&group))
        .collect()
}

fn ascii(edge: Edge) -> ByteSet {
    if edge.lo < 0x80 { ByteSet::range(edge.lo as u8, edge.hi.min(0x7F) as u8) } else { ByteSet::EMPTY }
}

/// The first bytes of the characters in some classes.
fn lead_bytes(classes: ByteSet) -> ByteSet {
    if classes.contains(WIDE) {
        classes.union(ByteSet::range(0xC2, 0xF4)).without(ByteSet::of(&[WIDE]))
    } else {
        classes
    }
}

impl Analysis<'_> {
    /// The classes of which every character is allowed at `at`.
    fn allowed(&self, at: LengthBoundedState) -> ByteSet {
        let mut classes = ByteSet::EMPTY;
        // The first wide character that is not known to be allowed.
        let mut next = 0x80;
        for (edge, _) in self.automaton.moves(at, 0, LAST_CHAR) {
            classes = classes.union(ascii(edge));
            if edge.lo > next {
                let gaps = SPACES.iter().chain(&[(0xD800, 0xDFFF)]);
                if !gaps.into_iter().any(|&(lo, hi)| lo <= next && edge.lo <= hi + 1) {
                    break;
                }
            }
            next = next.max(edge.hi + 1);
        }
        if next > LAST_CHAR {
            classes.insert(WIDE);
        }
        classes.intersection(self.literal)
    }

    /// Adds to `targets` where the classes lead from `at`.
    fn follow(&self, at: LengthBoundedState, classes: ByteSet, targets: &mut Places) {
        let has_wide = classes.contains(WIDE);
        for (edge, next) in self.automaton.moves(at, 0, if has_wide { LAST_CHAR } else { 0x7F }) {
            if (!ascii(edge).intersection(classes).is_empty() || (has_wide && edge.hi >= 0x80))
                && !targets.contains(&next)
            {
                targets.push(next);
            }
        }
    }

    /// The classes that are allowed at all of the places, grouped by where they lead from the first; heaviest first.
    fn groups(&self, places: &[LengthBoundedState]) -> Vec<Group> {
        let allowed = places.iter().fold(self.literal, |all, &at| all.intersection(self.allowed(at)));
        let by_edge = self.automaton.moves(places[0], 0, 0x7F).map(|(edge, _)| ascii(edge));
        let mut groups: Vec<Group> = Vec::new();
        for classes in by_edge
            .chain([ByteSet::of(&[WIDE])])
            .map(|classes| classes.intersection(allowed))
            .filter(|classes| !classes.is_empty())
        {
            let mut targets = Places::new();
            self.follow(places[0], classes, &mut targets);
            let tokens = self.root.children(lead_bytes(classes)).map(|child| child.1.all_tokens().len()).sum();
            match groups.iter_mut().find(|group| group.targets == targets) {
                Some(group) => (group.classes, group.tokens) = (group.classes.union(classes), group.tokens + tokens),
                None => groups.push(Group { classes, targets, tokens }),
            }
        }
        // Half of all tokens start with a space, but hardly any has one further on.
        groups.sort_by_key(|group| std::cmp::Reverse((group.classes.intersection(LOWER_CASE).len(), group.tokens)));
        groups
    }

    /// For how many characters, up to `limit`, any run of the classes is allowed from all of the places.
    fn run(&self, places: &Places, classes: ByteSet, limit: u32) -> u32 {
        let (mut level, mut visited) = (places.clone(), 0);
        for length in 0..limit {
            visited += level.len();
            let edges = level.iter().map(|at| self.automaton.dfa.edges(at.state).len().min(0x80)).sum();
            self.patience.set(self.patience.get().saturating_sub(edges));
            if visited > MAX_PLACES
                || self.patience.get() == 0
                || level.iter().any(|&at| !classes.without(self.allowed(at)).is_empty())
            {
                return length;
            }
            let mut next = Places::new();
            level.iter().for_each(|&at| self.follow(at, classes, &mut next));
            let has_settled = next.iter().all(|new| level.iter().any(|old| old.state == new.state));
            let is_unbounded = |at: LengthBoundedState| {
                self.automaton.window(at, limit) == (0, UNBOUNDED) && at.length >= self.automaton.min
            };
            if next.is_empty() || (has_settled && is_unbounded(level[0])) {
                break;
            }
            level = next;
        }
        limit
    }

    fn sweep(&self, group: &Group) -> Option<Sweep> {
        let groups = self.groups(&group.targets);
        let mut candidates = groups.iter().map(|group| group.classes);
        let letters = candidates.clone().fold(ByteSet::EMPTY, ByteSet::union).intersection(LETTERS);
        let is_last = self.automaton.max - group.targets[0].length < LONG_RUN;
        if letters.len() < MANY_LETTERS && !is_last {
            return None;
        }
        let mut safe = candidates.next().unwrap_or_default();
        let wanted = self.run(&group.targets, safe, TRIAL_RUN);
        if (wanted < LONG_RUN || safe.is_empty()) && !is_last {
            return None;
        }
        for classes in candidates {
            if self.run(&group.targets, safe.union(classes), wanted) == wanted {
                safe = safe.union(classes);
            }
        }
        let run = self.run(&group.targets, safe, self.root.height()).max(wanted);
        let longest_run = if run < RARE_LENGTH { self.longest_run(&group.targets, safe) } else { UNBOUNDED };
        Some(Sweep { first: group.classes, safe, run, longest_run, possible: self.possible(&group.targets) })
    }

    /// A bound on the length of any run of the classes that is allowed from one of the places.
    fn longest_run(&self, places: &Places, classes: ByteSet) -> u32 {
        let (mut level, mut visited) = (places.clone(), 0);
        for length in 0..RARE_LENGTH {
            let mut next = Places::new();
            level.iter().for_each(|&at| self.follow(at, classes, &mut next));
            visited += next.len();
            if next.is_empty() {
                return length;
            }
            if visited > MAX_PLACES {
                break;
            }
            level = next;
        }
        UNBOUNDED
    }

    /// A superset of the classes of which some character is ever allowed after the places.
    fn possible(&self, places: &Places) -> ByteSet {
        let mut states: Vec<_> = places.iter().map(|at| at.state).collect();
        let mut known: rustc_hash::FxHashSet<_> = states.iter().copied().collect();
        let mut classes = ByteSet::EMPTY;
        while let Some(state) = states.pop() {
            for &edge in self.automaton.dfa.edges(state) {
                classes = classes.union(ascii(edge));
                if edge.hi >= 0x80 {
                    classes.insert(WIDE);
                }
                if edge.to != state && known.insert(edge.to) {
                    states.push(edge.to);
                }
            }
            if known.len() > MAX_STATES {
                return self.literal;
            }
        }
        classes.intersection(self.literal)
    }
}

const LOWER_CASE: ByteSet = ByteSet::of(b"abcdefghijklmnopqrstuvwxyz");
const LETTERS: ByteSet = LOWER_CASE.union(ByteSet::of(b"ABCDEFGHIJKLMNOPQRSTUVWXYZ"));

impl Sweep {
    /// Reads every token that could be text. Those of one character must be done.
    pub const EVERYTHING: Self = {
        let all = ByteSet::range(0, WIDE);
        Self { first: all, safe: ByteSet::EMPTY, run: 0, longest_run: UNBOUNDED, possible: all }
    };

    /// The first bytes of its tokens.
    pub fn bytes(&self) -> ByteSet {
        lead_bytes(self.first)
    }

    /// Adds to `mask` those of its tokens that stay inside the lexeme, which has `room` for so many characters. The
    /// tokens of at most `done` characters are there already.
    pub fn add_to(
        &self,
        mask: &mut [u32],
        vocabulary: &Vocabulary,
        table_reader: &mut TableReader<'_>,
        done: u32,
        room: u32,
    ) {
        let tables = &MaskIndex::of(vocabulary).tables;
        let (first, unsafe_class, impossible) =
            (tables.starting_with(self.first), tables.straying_from(self.safe), tables.straying_from(self.possible));
        let words = mask.len();
        let [first, unsafe_class, impossible, irregular] =
            [&first, &unsafe_class, &impossible, tables.irregular(table_reader.encoding())]
                .map(|table: &[u32]| &table[..words]);
        let [done, short, not_too_long, fitting] =
            [done, self.run + 1, self.longest_run.saturating_add(1), room].map(|chars| &tables.at_most(chars)[..words]);
        let mut doubtful = vec![0; words];
        for at in 0..words {
            let open = first[at] & !done[at];
            let sure = open & !unsafe_class[at] & short[at] & !irregular[at];
            let unsure = !impossible[at] & fitting[at] & (unsafe_class[at] | not_too_long[at]);
            mask[at] |= sure;
            doubtful[at] = open & !sure & (unsure | irregular[at]);
        }
        for (at, &word) in doubtful.iter().enumerate().filter(|word| *word.1 != 0) {
            for bit in bits::ones_of(word.into()) {
                let bytes = vocabulary.bytes((at * 32 + bit) as TokenId).unwrap_or_default();
                mask[at] |= u32::from(table_reader.read(bytes).is_some()) << bit;
            }
        }
    }
}
