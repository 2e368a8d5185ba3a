//! Works out from an automaton which runs of characters it takes, so that tables can decide most tokens.
//!
//! After a stem's first character, a broad lexeme takes any run of some *safe* classes for some time. A token that has
//! other classes is allowed only if the first of them is one that can follow such a run, and few tokens have those.
//!
//! The aim is that of llguidance's slicer, but the slices are not fixed in advance. Which classes count as safe is a
//! guess at what leaves the fewest tokens to be read; the mask is exact whatever the guess.

use rustc_hash::FxHashMap;

use super::char_classes::{CharClasses, Row, SpareRows, WIDE};
use super::class_tables::ClassTables;
use crate::automata::dfa::{StateId, UNBOUNDED};
use crate::automata::length_bounded::{LengthBoundedDfa, LengthBoundedState};
use crate::util::bits::ByteSet;
use crate::vocabulary::trie::TrieNode;

/// A slice has at least this many tokens. Smaller groups are left to a walk of the trie.
const MIN_SLICE_TOKENS: usize = 250;
/// A set of this many classes is *broad*, and so is one whose wide classes have this weight.
const MIN_BROAD_CLASSES: usize = 10;
const MIN_BROAD_WEIGHT: u32 = 1_000;
/// A slice whose longer runs are not all refused allows runs of at least this many characters.
const MIN_RUN: u32 = 3;
/// So few stems have more characters than this that they may as well be read.
const LONG_STEM_CHARS: u32 = 24;
/// The analysis of one state looks at no more moves than this. More tokens then have to be read.
const MAX_MOVES: usize = 40_000;
/// The same for a lazy automaton, which has to make and keep each state that is looked at.
const MAX_LAZY_MOVES: usize = 1_500;

const LETTERS: ByteSet = ByteSet::range(b'a', b'z').union(ByteSet::range(b'A', b'Z'));

/// The stems that start with one of the `first` classes, all of which are allowed, and what holds for their rest.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Slice {
    pub first: ByteSet,
    /// Up to `run` characters of these classes are allowed after the first character.
    pub safe: ByteSet,
    pub run: u32,
    /// More characters of the safe classes than this are never allowed there.
    pub longest_run: u32,
    /// The other classes that can follow a run of up to `run` safe characters, or any run if `longest_run` is finite.
    pub doubtful: ByteSet,
}

/// Finds the slices of the states of one lexeme.
pub(super) struct Analysis<'a> {
    pub automaton: &'a LengthBoundedDfa,
    pub classes: &'a CharClasses,
    pub tables: &'a ClassTables,
    /// The classes that stand for themselves in the lexeme's encoding.
    pub literal: ByteSet,
    /// Whether a bound on the length can rule out a token.
    pub is_bounded: bool,
    pub spare_rows: SpareRows,
}

/// A breadth-first search along the safe classes.
struct Search {
    slice: Slice,
    /// The states after `depth` safe characters, and the length of the text there.
    level: Vec<StateId>,
    depth: u32,
    length: u32,
    /// The latest depth at which each state was in `level`.
    depths: FxHashMap<StateId, u32>,
    /// Whether a state was left out of a level because it was in an earlier one.
    has_skipped: bool,
}

impl Analysis<'_> {
    /// The slices that are worth deciding by tables in the state `at`, for the stems below `node` that start with one
    /// of the `wanted` classes. If one has a wide class, together they have all wide classes that are allowed.
    pub fn slices(&self, at: LengthBoundedState, node: TrieNode<'_>, wanted: ByteSet) -> Vec<Slice> {
        let (length, mut moves_left) = (at.length.saturating_add(1), self.max_moves());
        let moves = self.moves(at.state, at.length).map(|(first, to)| (first.intersection(wanted), to));
        let (mut groups, mut slices): (Vec<_>, Vec<Slice>) = (moves.collect(), Vec::new());

        // Where letters lead to many states, as beside a list of words, those mostly have one slice between them.
        let has_letters = |group: &&(ByteSet, StateId)| !group.0.intersection(LETTERS).is_empty();
        let targets: Vec<StateId> = groups.iter().filter(has_letters).map(|group| group.1).collect();
        if targets.len() > 1 {
            let first = groups.iter().filter(has_letters).fold(ByteSet::EMPTY, |all, group| all.union(group.0));
            let slice = self.slice(first, targets, length, &mut moves_left);
            if slice.run >= LONG_STEM_CHARS && self.classes.weight(slice.doubtful) < self.classes.weight(slice.safe) / 8
            {
                groups.retain(|group| !has_letters(&group));
                slices.push(slice);
            }
        }

        let mut other_wide = ByteSet::EMPTY;
        for (first, to) in groups {
            let tokens: usize = node.children(first.without(WIDE)).map(|child| child.1.all_tokens().len()).sum();
            let is_large = tokens >= MIN_SLICE_TOKENS || self.is_broad(first.intersection(WIDE));
            let slice = is_large.then(|| self.slice(first, vec![to], length, &mut moves_left));
            match slice.filter(|slice| self.is_worthwhile(slice)) {
                Some(slice) => match slices.iter_mut().find(|known| Slice { first, ..**known } == slice) {
                    Some(known) => known.first = known.first.union(first),
                    None => slices.push(slice),
                },
                None => other_wide = other_wide.union(first.intersection(WIDE)),
            }
        }
        if !other_wide.is_empty() && slices.iter().any(|slice| !slice.first.intersection(WIDE).is_empty()) {
            let (safe, doubtful) = (ByteSet::EMPTY, ByteSet::EMPTY);
            slices.push(Slice { first: other_wide, safe, run: 0, longest_run: UNBOUNDED, doubtful });
        }
        slices
    }

    /// The slice of the stems that start with `first`, for a lexeme that is at `at` after it; if that is worthwhile.
    pub fn slice_after(&self, first: u8, at: LengthBoundedState) -> Option<Slice> {
        let slice = self.slice(ByteSet::of(&[first]), vec![at.state], at.length, &mut self.max_moves());
        self.is_worthwhile(&slice).then_some(slice)
    }

    fn max_moves(&self) -> usize {
        if self.automaton.dfa.is_lazy() { MAX_LAZY_MOVES } else { MAX_MOVES }
    }

    fn row(&self, state: StateId) -> &Row {
        self.classes.row(&self.automaton.dfa, state, &self.spare_rows)
    }

    fn is_broad(&self, classes: ByteSet) -> bool {
        classes.len() >= MIN_BROAD_CLASSES || self.classes.weight(classes.intersection(WIDE)) >= MIN_BROAD_WEIGHT
    }

    fn is_worthwhile(&self, slice: &Slice) -> bool {
        let is_exact = slice.longest_run <= slice.run;
        (self.is_broad(slice.safe) && (slice.run >= MIN_RUN || is_exact)) || (self.is_broad(slice.first) && is_exact)
    }

    fn is_viable(&self, state: StateId, length: u32) -> bool {
        !self.is_bounded || self.automaton.remaining(LengthBoundedState { state, length }).is_some()
    }

    /// The moves from `state` after a text of `length` characters.
    fn moves(&self, state: StateId, length: u32) -> impl Iterator<Item = (ByteSet, StateId)> {
        let moves = self.row(state).moves.iter();
        moves
            .filter(move |(_, to)| self.is_viable(*to, length.saturating_add(1)))
            .map(|&(classes, to)| (classes.intersection(self.literal), to))
    }

    fn allowed(&self, state: StateId, length: u32) -> ByteSet {
        self.moves(state, length).fold(ByteSet::EMPTY, |all, step| all.union(step.0))
    }

    /// The slice of the `first` classes, which lead to the `targets` at this length.
    fn slice(&self, first: ByteSet, targets: Vec<StateId>, length: u32, moves_left: &mut usize) -> Slice {
        let safe = targets.iter().fold(self.literal, |all, &state| all.intersection(self.allowed(state, length)));
        let slice = Slice { first, safe, run: UNBOUNDED, longest_run: UNBOUNDED, doubtful: ByteSet::EMPTY };
        let depths = targets.iter().map(|&state| (state, 0)).collect();
        let mut search = Search { slice, level: targets, depth: 0, length, depths, has_skipped: false };
        self.note_possible(&mut search);
        if !self.find_run(&mut search, moves_left) {
            search.slice.run = search.depth;
            self.find_longest_run(&mut search, moves_left);
        }
        // A run that reaches the greatest length is the longest, and so decides its tokens however short it is.
        if self.automaton.max != UNBOUNDED && search.slice.run >= self.automaton.max.saturating_sub(length) {
            search.slice.longest_run = search.slice.longest_run.min(search.slice.run);
        }
        Slice { doubtful: search.slice.doubtful.intersection(self.literal).without(search.slice.safe), ..search.slice }
    }

    fn note_possible(&self, search: &mut Search) {
        let rows = search.level.iter().map(|&state| self.row(state));
        search.slice.doubtful = rows.fold(search.slice.doubtful, |all, row| all.union(row.possible));
    }

    /// Goes on while every state of the level allows all safe classes, and gives up rare classes to keep that so.
    /// Returns whether the slice is finished. If not, its run ends at the level reached.
    fn find_run(&self, search: &mut Search, moves_left: &mut usize) -> bool {
        while !search.level.is_empty() {
            let longer_tokens = self.tables.count_longer(search.depth + 2);
            let (mut goes_on, length) = (true, search.length.saturating_add(1));
            let is_settled = self.advance(search, !self.is_bounded, moves_left, &mut |safe, classes, to| {
                let missing = safe.without(self.allowed(to, length));
                if missing.is_empty() || !goes_on {
                    return safe;
                }
                let [of_missing, of_classes] = [missing, classes].map(|set| self.classes.weight(set));
                goes_on = of_missing.min(of_classes) <= longer_tokens.min(self.classes.weight(safe) / 4);
                if goes_on { safe.without(if of_missing <= of_classes { missing } else { classes }) } else { safe }
            });
            if !goes_on || longer_tokens == 0 || *moves_left == 0 {
                return false;
            }
            if is_settled && self.is_bounded {
                // The same states come again and again, so only their lengths can end the run.
                let fits = |more: u32| search.level.iter().all(|&it| self.is_viable(it, length.saturating_add(more)));
                let more = (1..).take_while(|&more| self.tables.count_longer(search.depth + more) > 0 && fits(more));
                search.slice.run = search.depth + more.count() as u32;
                break;
            }
        }
        true
    }

    /// Looks for a bound on all runs, beyond the level at which some state refuses a safe class.
    fn find_longest_run(&self, search: &mut Search, moves_left: &mut usize) {
        while !search.has_skipped && *moves_left > 0 {
            let allowed =
                search.level.iter().fold(ByteSet::EMPTY, |all, &it| all.union(self.allowed(it, search.length)));
            let (Slice { safe, .. }, depth) = (search.slice, search.depth);
            let tokens = self.tables.count_longer(depth + 1) - self.tables.count_longer(depth + 2);
            let weight = self.classes.weight(allowed.intersection(safe));
            if weight <= tokens.min(self.classes.weight(safe) / 4) {
                (search.slice.safe, search.slice.longest_run) = (safe.without(allowed), depth);
                return;
            }
            if depth >= LONG_STEM_CHARS {
                return;
            }
            self.advance(search, false, moves_left, &mut |safe, _, _| safe);
        }
    }

    /// Takes the search one safe character further, and returns whether each new state was in the level before. For
    /// each move, `narrow` gets the safe classes, those of the move and its target, and gives the classes that stay safe.
    fn advance(
        &self,
        search: &mut Search,
        skips_known: bool,
        moves_left: &mut usize,
        narrow: &mut dyn FnMut(ByteSet, ByteSet, StateId) -> ByteSet,
    ) -> bool {
        let (depth, safe, mut is_settled) = (search.depth + 1, &mut search.slice.safe, true);
        for state in std::mem::take(&mut search.level) {
            for (classes, to) in self.moves(state, search.length) {
                *moves_left = moves_left.saturating_sub(1);
                let (classes, known) = (classes.intersection(*safe), search.depths.get(&to).copied());
                if classes.is_empty() || known == Some(depth) {
                    continue;
                }
                if skips_known && known.is_some() {
                    search.has_skipped = true;
                    continue;
                }
                *safe = narrow(*safe, classes, to);
                if !classes.intersection(*safe).is_empty() {
                    is_settled &= known == Some(depth - 1);
                    search.depths.insert(to, depth);
                    search.level.push(to);
                }
            }
        }
        (search.depth, search.length) = (depth, search.length.saturating_add(1));
        self.note_possible(search);
        is_settled
    }
}
