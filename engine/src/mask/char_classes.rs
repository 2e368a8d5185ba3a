//! An automaton seen through *classes* of characters, so that any set of characters that matters to it is a
//! [`ByteSet`].
//!
//! Each ASCII character is a class. The *wide* characters, those beyond ASCII, are divided into the few classes that the
//! automaton can tell apart: for `\p{Lu}\p{L}*` these are capitals, other letters and the rest.

use std::sync::{Arc, OnceLock};

use elsa::FrozenMap;
use rustc_hash::FxBuildHasher;

use super::class_tables::{ASCII, ClassTables, Position};
use crate::automata::dfa::{Dfa, Edge, LAST_CHAR, StateId};
use crate::util::bits::ByteSet;
use crate::util::memory::{ALLOCATION_BYTES, Pool};

const FIRST_WIDE_CLASS: u8 = 0x80;
pub(super) const WIDE: ByteSet = ByteSet::range(FIRST_WIDE_CLASS, u8::MAX);
/// Wide characters get no classes if the states divide them in more ways than this, as those of a long word list do.
const MAX_DIVISIONS: usize = 64;

/// The wide characters in consecutive ranges: the first character of each, and a number for its kind.
type Division = Vec<(u32, u32)>;

/// The rows of a lazy automaton that one analysis has needed.
pub(super) type SpareRows = FrozenMap<StateId, Box<Row>, FxBuildHasher>;

/// The classes of one automaton, and its moves on them.
pub(super) struct CharClasses {
    /// The kinds are the wide classes, counted from 0.
    wide: Division,
    /// A character of each wide class. Empty if there would be too many: all wide characters then form one class, which
    /// is in no [`Row::moves`].
    samples: Vec<u32>,
    /// By class: about how many tokens have it after their first character.
    weights: Vec<u32>,
    /// By state, each built on first use. A lazy automaton has more states than these.
    rows: Box<[OnceLock<Box<Row>>]>,
    /// Whether every state allows every character, as in a pattern that is not anchored.
    pub is_total: bool,
}

/// The moves of one state.
pub(super) struct Row {
    /// The classes of which some character may be allowed.
    pub possible: ByteSet,
    /// Each next state, with all the classes that lead to it.
    pub moves: Vec<(ByteSet, StateId)>,
}

impl CharClasses {
    /// From the cache in `pool`, or computed.
    pub fn shared(dfa: &Dfa, tables: &ClassTables, pool: &Pool) -> Arc<Self> {
        pool.get_or(("char classes", tables.identity(), dfa.identity()), || {
            let classes = Self::new(dfa, tables);
            // Rows are built later, so they are counted by an estimate.
            let row_bytes = size_of::<Row>() + 4 * size_of::<(ByteSet, StateId)>() + 2 * ALLOCATION_BYTES;
            let lists = size_of_val(&*classes.wide) + size_of_val(&*classes.weights) + size_of_val(&*classes.rows);
            (Arc::new(classes), size_of::<Self>() + lists + dfa.state_count() * row_bytes)
        })
    }

    fn new(dfa: &Dfa, tables: &ClassTables) -> Self {
        let (wide, samples) = wide_classes(dfa).unwrap_or_else(|| (vec![(0x80, 0)], Vec::new()));
        let mut weights: Vec<u32> = (0..0x80).map(|char| tables.count_later(char, char)).collect();
        weights.resize(weights.len() + samples.len().max(1), 0);
        for (lo, hi, class) in ranges(&wide) {
            weights[usize::from(class)] += tables.count_later(lo, hi);
        }
        let rows = (0..dfa.state_count()).map(|_| OnceLock::new()).collect();
        Self { wide, samples, weights, rows, is_total: dfa.is_total() }
    }

    pub fn all(&self) -> ByteSet {
        ByteSet::range(0, (self.weights.len() - 1) as u8)
    }

    /// Whether the automaton treats some wide characters differently from others.
    pub fn divides_wide(&self) -> bool {
        self.samples.len() != 1
    }

    /// About how many tokens have one of the classes after their first character, counted once for each class.
    pub fn weight(&self, classes: ByteSet) -> u32 {
        classes.iter().filter_map(|class| self.weights.get(usize::from(class))).sum()
    }

    /// `dfa` must be the automaton that these are the classes of. The rows that are not kept here go into `spare`.
    #[inline]
    pub fn row<'a>(&'a self, dfa: &Dfa, state: StateId, spare: &'a SpareRows) -> &'a Row {
        match self.rows.get(state as usize) {
            Some(row) => row.get_or_init(|| self.new_row(dfa, state)),
            None => spare.get(&state).unwrap_or_else(|| spare.insert(state, self.new_row(dfa, state))),
        }
    }

    fn new_row(&self, dfa: &Dfa, state: StateId) -> Box<Row> {
        let ascii = dfa.edges_within(state, 0, 0x7F).map(|edge| (edge.lo as u8, edge.hi as u8, edge.to));
        let wide = (FIRST_WIDE_CLASS..=u8::MAX).zip(&self.samples);
        let wide = wide.filter_map(|(class, &char)| Some((class, class, dfa.next(state, char)?)));
        let mut row = Row { possible: ByteSet::EMPTY, moves: Vec::new() };
        for (lo, hi, to) in ascii.chain(wide) {
            row.possible.insert_range(lo, hi);
            match row.moves.iter_mut().find(|known| known.1 == to) {
                Some(known) => known.0.insert_range(lo, hi),
                None => row.moves.push((ByteSet::range(lo, hi), to)),
            }
        }
        if self.samples.is_empty() {
            row.possible.insert(FIRST_WIDE_CLASS);
        }
        Box::new(row)
    }

    /// The tokens that have one of the classes at `position`.
    pub fn tokens_having(&self, tables: &ClassTables, pool: &Pool, position: Position, classes: ByteSet) -> Arc<[u32]> {
        let mut wide: Vec<(u32, u32)> = Vec::new();
        for (lo, hi, _) in ranges(&self.wide).filter(|range| classes.contains(range.2)) {
            match wide.last_mut() {
                Some(last) if last.1 + 1 == lo => last.1 = hi,
                _ => wide.push((lo, hi)),
            }
        }
        tables.having(pool, position, classes.intersection(ASCII), &wide)
    }
}

/// The first and the last character of each range, with its class.
fn ranges(wide: &Division) -> impl Iterator<Item = (u32, u32, u8)> {
    let ends = wide[1..].iter().map(|next| next.0 - 1).chain([LAST_CHAR]);
    wide.iter().zip(ends).map(|(&(lo, kind), hi)| (lo, hi, FIRST_WIDE_CLASS + kind as u8))
}

/// The coarsest division that no state divides further, with a character of each class. `None` if there are too many.
fn wide_classes(dfa: &Dfa) -> Option<(Division, Vec<u32>)> {
    let (mut classes, mut division, mut known) = (vec![(0x80, 0)], Division::new(), Vec::new());
    dfa.try_each_edge_list(&mut |edges| {
        divide(&edges[edges.partition_point(|edge| edge.hi < 0x80)..], &mut division)?;
        if division.len() > 1 && !known.contains(&division) {
            (known.len() < MAX_DIVISIONS).then_some(())?;
            classes = refine(&classes, &division)?;
            known.push(division.clone());
        }
        Some(())
    })?;
    let mut samples = Vec::new();
    for &(char, kind) in &classes {
        samples.extend((kind as usize == samples.len()).then_some(char));
    }
    Some((classes, samples))
}

/// Makes `division` that of the wide characters by where the `edges` lead, each of which has some.
fn divide(edges: &[Edge], division: &mut Division) -> Option<()> {
    division.clear();
    let (mut targets, mut next) = (Vec::new(), 0x80);
    for edge in edges {
        if edge.lo > next {
            extend(division, next, &mut targets, None)?;
        }
        extend(division, edge.lo.max(0x80), &mut targets, Some(edge.to))?;
        // Surrogates are no characters, and go with whatever stands before them.
        next = if edge.hi == 0xD7FF { 0xE000 } else { edge.hi + 1 };
    }
    if next <= LAST_CHAR { extend(division, next, &mut targets, None) } else { Some(()) }
}

/// The coarsest division that tells apart whatever one of the two does.
fn refine(mut left: &[(u32, u32)], mut right: &[(u32, u32)]) -> Option<Division> {
    let (mut division, mut pairs) = (Division::new(), Vec::new());
    loop {
        extend(&mut division, left[0].0.max(right[0].0), &mut pairs, (left[0].1, right[0].1))?;
        let [left_end, right_end] = [left, right].map(|ranges| ranges.get(1).map_or(u32::MAX, |next| next.0));
        if left_end.min(right_end) == u32::MAX {
            return Some(division);
        }
        (left, right) = (&left[usize::from(left_end <= right_end)..], &right[usize::from(right_end <= left_end)..]);
    }
}

/// Lets the characters from `start` on be of this kind. Kinds are numbered in the order in which they first come.
/// `None` if there are more kinds than wide classes.
fn extend<K: PartialEq>(division: &mut Division, start: u32, kinds: &mut Vec<K>, kind: K) -> Option<()> {
    let number = kinds.iter().position(|known| *known == kind).unwrap_or_else(|| {
        kinds.push(kind);
        kinds.len() - 1
    }) as u32;
    if division.last().is_none_or(|last| last.1 != number) {
        division.push((start, number));
    }
    (number <= u32::from(u8::MAX - FIRST_WIDE_CLASS)).then_some(())
}
