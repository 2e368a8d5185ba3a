//! Free text in which some strings may not occur, by the automaton of Aho and Corasick.

use std::rc::Rc;

use super::dfa::{Dfa, LAST_CHAR, Language};
use super::names::{NameCursor, Names};
use crate::util::context::{CompileContext, Meter};
use crate::util::limits::{self, TooLarge};
use crate::util::memory::ALLOCATION_BYTES;
use crate::util::sort::CompactSort;

/// A search for several strings at once. A state is the longest end of the text with which one of them begins.
pub(crate) struct Search<'a> {
    /// For each state, the characters that do not lead back to the start, in order.
    rows: Vec<Vec<(u32, usize)>>,
    /// For each state, the characters of the longest string that the text ends with, if it ends with any.
    found: Vec<Option<usize>>,
    meter: Meter<'a>,
}

impl<'a> Search<'a> {
    pub fn new(cx: &'a CompileContext<'a>, strings: &[Rc<str>]) -> Result<Self, TooLarge> {
        let mut strings = strings.to_vec();
        strings.compact_sort();
        strings.dedup();
        let meter = cx.meter();
        meter.add(Names::bytes_for(&strings))?;
        let (names, mut search, mut edges) = (Names::new(&strings), Self { rows: vec![], found: vec![], meter }, 0);
        // Breadth first: each prefix with its length, and the state of its longest proper end.
        let mut prefixes: Vec<(Option<NameCursor>, usize, usize)> = vec![(names.root(), 0, 0)];
        while let Some(&(prefix, length, fallback)) = prefixes.get(search.rows.len()) {
            let mut row = search.rows.get(fallback).cloned().unwrap_or_default();
            for (char, child) in prefix.iter().flat_map(|&prefix| names.children(prefix)) {
                let at = row.partition_point(|entry| entry.0 < char);
                let shorter = if row.get(at).is_some_and(|entry| entry.0 == char) { row.remove(at).1 } else { 0 };
                row.insert(at, (char, prefixes.len()));
                prefixes.push((Some(child), length + 1, shorter));
            }
            let own = prefix.and_then(|prefix| names.whole(prefix)).map(|_| length);
            search.found.push(own.or(search.found.get(fallback).copied().flatten()));
            edges += row.len();
            TooLarge::check(edges, limits::MAX_AUTOMATON_EDGES, "automaton transitions")?;
            // Each of the three lists may be half empty.
            search
                .meter
                .add(row.capacity() * size_of::<(u32, usize)>() + ALLOCATION_BYTES + 16 * size_of::<usize>())?;
            search.rows.push(row);
        }
        Ok(search)
    }

    /// The texts that hold none of the strings.
    pub fn avoiding(cx: &CompileContext<'_>, strings: &[Rc<str>]) -> Result<Language, TooLarge> {
        // The automata are shared, so that the masks of free text are worked out once for a vocabulary.
        cx.cached(("text without", strings), || Search::new(cx, strings)?.language(&|_| true, false))
    }

    /// The texts that end with the first of the strings that they hold.
    pub fn until_found(&self) -> Result<Language, TooLarge> {
        self.language(&|_| false, true)
    }

    /// The texts that hold none of the strings, and that do not stop in one of the sorted `states`.
    pub fn not_ending_in(&self, states: &[usize]) -> Result<Language, TooLarge> {
        self.language(&|state| states.binary_search(&state).is_err(), false)
    }

    /// The states after which `next` would finish one of the strings that has begun before it. After `a`, the first
    /// `aa` is not the one that is written next.
    pub fn states_that_run_into(&self, next: &str) -> Vec<usize> {
        let runs_into = |&state: &usize| {
            let mut state = state;
            next.chars().zip(1..).any(|(char, read)| {
                let row = &self.rows[state];
                state = row.binary_search_by_key(&char.into(), |entry| entry.0).map_or(0, |at| row[at].1);
                self.found[state] > Some(read)
            })
        };
        (1..self.rows.len()).filter(|&state| self.found[state].is_none()).filter(runs_into).collect()
    }

    pub fn state_count(&self) -> usize {
        self.rows.len()
    }

    fn language(&self, accepts: &dyn Fn(usize) -> bool, accepts_found: bool) -> Result<Language, TooLarge> {
        Dfa::explore(self.meter.cx, 0, |&state, moves| {
            if self.found[state].is_some() {
                return Ok(accepts_found);
            }
            let mut from = 0;
            for &(char, target) in &self.rows[state] {
                moves.extend((from < char).then(|| (from, char - 1, 0)));
                moves.push((char, char, target));
                from = char + 1;
            }
            moves.extend((from <= LAST_CHAR).then_some((from, LAST_CHAR, 0)));
            Ok(accepts(state))
        })
    }
}
