//! A regular language cut to a range of lengths.
//!
//! The length is a register beside the automaton's state, so `maxLength: 100000` costs what `maxLength: 100` does.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::decode::Candidates;
use super::dfa::{Dfa, Edge, LAST_CHAR, Language, StateId, UNBOUNDED};
use crate::util::context::CompileContext;
use crate::util::limits::{self, TooLarge};
use crate::util::memory::Charge;

/// Inside a long lexeme, endings are compared with the known ones at lengths that are multiples of this.
pub(crate) const LENGTH_STRIDE: u32 = 8;

/// The greatest length of a text that has a limit on its tokens alone. It needs one for its length to be counted.
pub(crate) const COUNTED_ONLY: u32 = UNBOUNDED - 1;

/// The texts of an automaton that have `min..=max` characters. Never empty.
#[derive(Clone, Debug)]
pub(crate) struct LengthBoundedDfa {
    pub dfa: Arc<Dfa>,
    pub min: u32,
    /// [`UNBOUNDED`] if there is no greatest length.
    pub max: u32,
    /// Row `n` holds, for each state or thread, its shortest ending of at least `n` characters. Only narrow ranges need
    /// it: an automaton's ending lengths may have gaps, but none wider than its number of states.
    at_least: Option<Arc<(Vec<u32>, Charge)>>,
}

/// A state of a [`LengthBoundedDfa`]: the state of its DFA, and the number of characters read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct LengthBoundedState {
    pub state: StateId,
    pub length: u32,
}

impl LengthBoundedDfa {
    /// `None` if no text of the automaton has such a length.
    pub fn new(cx: &CompileContext<'_>, dfa: Arc<Dfa>, min: u32, max: u32) -> Result<Option<Self>, TooLarge> {
        if min > max || dfa.longest(Dfa::START) < min || u64::from(min) > limits::MAX_SHORTEST_TEXT {
            return Ok(None);
        }
        let min = if min <= dfa.shortest(Dfa::START) { 0 } else { min };
        let max = if max >= dfa.longest(Dfa::START) && max != COUNTED_ONLY { UNBOUNDED } else { max };
        let (count, threads) = (dfa.state_count(), dfa.table());
        let mut at_least = None;
        if min > 0 && max != UNBOUNDED && ((max - min) as usize) < count && !dfa.can_always_wait() {
            let entries = (min as usize + 1).saturating_mul(count);
            TooLarge::check(entries, limits::MAX_LENGTH_TABLE, "table entries")?;
            let charge = cx.charge(entries * size_of::<u32>())?;
            let mut table = Vec::with_capacity(entries);
            table.extend(threads.states().map(|state| threads.shortest(state)));
            for row in 0..min as usize {
                cx.check()?;
                for state in threads.states() {
                    let best = threads.edges(state).iter().map(|edge| table[row * count + edge.to as usize]).min();
                    table.push(best.map_or(UNBOUNDED, |best| best.saturating_add(1)));
                }
            }
            at_least = Some(Arc::new((table, charge)));
        }
        let automaton = Self { dfa, min, max, at_least };
        Ok(automaton.remaining(LengthBoundedState::default()).map(|_| automaton))
    }

    /// All of an automaton's texts.
    pub fn whole(dfa: Arc<Dfa>) -> Self {
        Self { dfa, min: 0, max: UNBOUNDED, at_least: None }
    }

    /// The language with its length bounds unrolled into states. It is exact for texts of up to `horizon` characters.
    pub fn unrolled(&self, cx: &CompileContext<'_>, horizon: u32) -> Result<Language, TooLarge> {
        let max = if self.max >= horizon { UNBOUNDED } else { self.max };
        if (self.min, max) == (0, UNBOUNDED) {
            return Ok(Some(self.dfa.clone()));
        }
        let Some(automaton) = Self::new(cx, self.dfa.clone(), self.min, max)? else { return Ok(None) };
        cx.cached(("unrolled", automaton.dfa.identity(), automaton.min, max), || {
            let longest_counted = if automaton.max == UNBOUNDED { automaton.min } else { automaton.max };
            Dfa::explore(cx, LengthBoundedState::default(), |&at, moves| {
                for (edge, next) in automaton.moves(at, 0, LAST_CHAR) {
                    moves.push((
                        edge.lo,
                        edge.hi,
                        LengthBoundedState { length: next.length.min(longest_counted), ..next },
                    ));
                }
                Ok(automaton.accepts(at))
            })
        })
    }

    /// Whether every state has infinitely many endings, so that excluding some texts never makes a prefix a dead end.
    pub fn is_endless(&self) -> bool {
        self.max == UNBOUNDED && self.dfa.is_endless()
    }

    /// Whether it has every text.
    pub fn is_any(&self) -> bool {
        self.dfa.is_any() && self.min == 0 && self.max == UNBOUNDED
    }

    /// The least length, and a bound on the greatest. `min` and `max` leave out what the automaton implies.
    pub fn lengths(&self) -> (u32, u32) {
        (self.remaining(LengthBoundedState::default()).unwrap_or(self.min), self.max.min(self.dfa.longest(Dfa::START)))
    }

    /// The number of texts, or `None` if there are more than `limit`.
    pub fn count(&self, limit: u64) -> Option<u64> {
        if self.max == UNBOUNDED && self.dfa.longest(Dfa::START) == UNBOUNDED {
            return None;
        }
        let mut total = 0;
        let mut ways = FxHashMap::from_iter([(LengthBoundedState::default(), 1u64)]);
        while !ways.is_empty() {
            let mut longer = FxHashMap::default();
            for (at, count) in ways {
                total += if self.accepts(at) { count } else { 0 };
                for (edge, next) in self.moves(at, 0, LAST_CHAR) {
                    *longer.entry(next).or_default() += count * u64::from(edge.hi - edge.lo + 1);
                }
            }
            // Every prefix leads to at least one text.
            if total + longer.values().sum::<u64>() > limit {
                return None;
            }
            ways = longer;
        }
        Some(total)
    }

    /// How many more characters are needed at the least, or `None` if no text of the automaton goes through `at`.
    #[inline]
    pub fn remaining(&self, at: LengthBoundedState) -> Option<u32> {
        let need = self.min.saturating_sub(at.length);
        let shortest = self.dfa.shortest(at.state);
        let remaining = match &self.at_least {
            _ if shortest >= need => shortest,
            _ if self.dfa.longest(at.state) < need => return None,
            Some(table) => {
                let row = &table.0[need as usize * self.dfa.state_count()..];
                self.dfa.as_lazy().map_or_else(|| row[at.state as usize], |lazy| lazy.least(at.state, row))
            }
            None => need,
        };
        (remaining != UNBOUNDED && at.length.saturating_add(remaining) <= self.max).then_some(remaining)
    }

    #[inline]
    pub fn next(&self, at: LengthBoundedState, char: u32) -> Option<LengthBoundedState> {
        self.enter(at, self.dfa.next(at.state, char)?)
    }

    /// The state after one more character that takes the DFA to `state`, if a text of the automaton goes through it.
    #[inline]
    pub fn enter(&self, at: LengthBoundedState, state: StateId) -> Option<LengthBoundedState> {
        let next = LengthBoundedState { state, length: at.length.saturating_add(1) };
        self.remaining(next).map(|_| next)
    }

    /// The characters of `lo..=hi` that may come next, as edges with the states that they lead to.
    pub fn moves(
        &self,
        at: LengthBoundedState,
        lo: u32,
        hi: u32,
    ) -> impl Iterator<Item = (Edge, LengthBoundedState)> + '_ {
        self.dfa.edges_within(at.state, lo, hi).filter_map(move |edge| Some((edge, self.enter(at, edge.to)?)))
    }

    /// The moves on the characters that an unfinished one can become.
    pub fn moves_among(
        &self,
        at: LengthBoundedState,
        candidates: Candidates,
    ) -> impl Iterator<Item = (Edge, LengthBoundedState)> + '_ {
        candidates.into_iter().filter(|(lo, hi)| lo <= hi).flat_map(move |(lo, hi)| self.moves(at, lo, hi))
    }

    #[inline]
    pub fn accepts(&self, at: LengthBoundedState) -> bool {
        self.dfa.accepts(at.state) && at.length >= self.min
    }

    /// A number for `at`. It is the same for states that differ only in a length that can no longer matter.
    pub fn state_number(&self, at: LengthBoundedState) -> u64 {
        let length = if self.max == UNBOUNDED { at.length.min(self.min) } else { at.length };
        u64::from(at.state) << 32 | u64::from(length)
    }

    /// Up to `limit` of the states after the start, the nearest first, of which no two have the same
    /// [window](Self::length_window) in the same DFA state.
    pub fn first_states(&self, horizon: u32, limit: usize) -> Vec<LengthBoundedState> {
        let (mut states, mut known, mut done) = (vec![LengthBoundedState::default()], FxHashSet::default(), 0);
        while let Some(&at) = states.get(done).filter(|_| states.len() <= limit) {
            let next = self.moves(at, 0, LAST_CHAR).map(|step| step.1);
            states.extend(next.filter(|&next| known.insert((next.state, self.length_window(next, horizon)))));
            done += 1;
        }
        states.into_iter().skip(1).take(limit).collect()
    }

    /// The characters still needed and still allowed, as far as the next `horizon` characters can tell. Two states with
    /// the same DFA state and the same window allow the same tokens.
    pub fn length_window(&self, at: LengthBoundedState, horizon: u32) -> (u32, u32) {
        let mut need = self.min.saturating_sub(at.length);
        let mut room = if self.max == UNBOUNDED { UNBOUNDED } else { self.max - at.length };
        if need <= self.dfa.shortest(at.state) {
            need = 0;
        }
        if self.dfa.is_any() {
            need = need.min(horizon + 1);
        }
        let slack = if need == 0 || self.dfa.is_any() { 0 } else { self.dfa.state_count() as u32 };
        if room >= horizon.max(need).saturating_add(self.dfa.farthest().max(slack)) {
            room = UNBOUNDED;
        }
        (need, room)
    }
}

/// The characters of `lo..=hi`, those first that look least odd in a text that the engine writes itself.
pub(crate) fn plainest_first(lo: u32, hi: u32) -> impl Iterator<Item = u32> {
    PLAINNESS.iter().flat_map(move |&(start, end)| start.max(lo)..=end.min(hi))
}

/// Orders characters as [`plainest_first`] does.
pub(crate) fn plainness(char: u32) -> (usize, u32) {
    (PLAINNESS.iter().position(|&(start, end)| (start..=end).contains(&char)).unwrap_or(usize::MAX), char)
}

/// Every code point but the surrogates, once, in the order of [`plainest_first`].
const PLAINNESS: [(u32, u32); 14] = [
    (0x61, 0x7A),
    (0x30, 0x39),
    (0x41, 0x5A),
    (0x23, 0x2F),
    (0x3A, 0x40),
    (0x5D, 0x60),
    (0x7B, 0x7E),
    (0x5B, 0x5B),
    (0x20, 0x22),
    (0x5C, 0x5C),
    (0xA1, 0xD7FF),
    (0x00, 0x1F),
    (0x7F, 0xA0),
    (0xE000, 0x10_FFFF),
];
