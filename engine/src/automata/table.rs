//! The states and edges of an automaton, deterministic or not, without the states that cannot accept.

use std::hash::Hash;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::dfa::{Dfa, Edge, LAST_CHAR, StateId, UNBOUNDED};
use crate::util::context::{CompileContext, Meter};
use crate::util::limits::{self, TooLarge};
use crate::util::memo::content_bytes;
use crate::util::memory::{ALLOCATION_BYTES, Charge};

/// The most bytes that building and trimming an automaton take for each state, beside the value that stands for it.
const STATE_BYTES: usize = 72;

/// Lists the moves of a state, and says whether it accepts.
type Expand<'a, S> = dyn FnMut(&S, &mut Vec<(u32, u32, S)>) -> Result<bool, TooLarge> + 'a;

/// An automaton that starts in state 0, with each state's distances to acceptance.
#[derive(Debug)]
pub(super) struct Table {
    states: Vec<StateInfo>,
    edges: Vec<Edge>,
    /// The largest [`Table::shortest`] of any state.
    pub farthest: u32,
    /// Whether every state has infinitely many ways to finish.
    pub is_endless: bool,
    _charge: Charge,
}

#[derive(Clone, Copy, Debug)]
struct StateInfo {
    edges: (u32, u32),
    shortest: u32,
    longest: u32,
}

/// The result of [`Table::explore`].
pub(super) struct Explored {
    pub table: Table,
    /// For each state, how many had been expanded before it, those that were dropped included.
    pub live: Vec<usize>,
}

impl Table {
    /// The table of every text.
    pub fn any() -> Self {
        let edges = vec![Edge { lo: 0, hi: 0xD7FF, to: 0 }, Edge { lo: 0xE000, hi: LAST_CHAR, to: 0 }];
        let states = vec![StateInfo { edges: (0, 2), shortest: 0, longest: UNBOUNDED }];
        Self { states, edges, farthest: 0, is_endless: true, _charge: Charge::default() }
    }

    /// The table whose states are the values reachable from `start`. `None` if none of them accepts. There is one copy
    /// of this code for each type of state, not for each caller.
    #[inline(never)]
    pub fn explore<S: Clone + Eq + Hash>(
        cx: &CompileContext<'_>,
        start: S,
        expand: &mut Expand<'_, S>,
    ) -> Result<Option<Explored>, TooLarge> {
        let mut ids = FxHashMap::from_iter([(start.clone(), 0)]);
        let mut queue = vec![start];
        let mut builder = TableBuilder::default();
        let mut moves = Vec::new();
        // The bytes of the states. Each is in `queue` and in `ids`, which may both be half empty.
        let (meter, mut state_bytes) = (cx.meter(), 0);
        while let Some(state) = queue.get(builder.accepting.len()) {
            let accepting = expand(state, &mut moves)?;
            meter.grow_to(state_bytes + builder.peak_bytes(moves.len()))?;
            for (lo, hi, target) in moves.drain(..) {
                let to = *ids.entry(target).or_insert_with_key(|target| {
                    let on_heap = if std::mem::needs_drop::<S>() { content_bytes(target) } else { 0 };
                    state_bytes += STATE_BYTES + 5 * size_of::<S>() + 3 * on_heap;
                    queue.push(target.clone());
                    queue.len() as StateId - 1
                });
                builder.add_edge(lo, hi, to);
            }
            builder.end_state(accepting);
            TooLarge::check(queue.len(), cx.limits.automaton_states, "automaton states")?;
            TooLarge::check(builder.edges.len(), limits::MAX_AUTOMATON_EDGES, "automaton transitions")?;
        }
        drop((ids, queue));
        Ok(builder.trim(meter))
    }

    pub fn len(&self) -> usize {
        self.states.len()
    }

    pub fn states(&self) -> Range<StateId> {
        0..self.len() as StateId
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(self.states.as_slice()) + size_of_val(self.edges.as_slice())
    }

    #[inline]
    pub fn edges(&self, state: StateId) -> &[Edge] {
        let (start, end) = self.states[state as usize].edges;
        &self.edges[start as usize..end as usize]
    }

    /// The fewest characters from `state` to acceptance.
    #[inline]
    pub fn shortest(&self, state: StateId) -> u32 {
        self.states[state as usize].shortest
    }

    /// The most characters from `state` to acceptance, or [`UNBOUNDED`].
    #[inline]
    pub fn longest(&self, state: StateId) -> u32 {
        self.states[state as usize].longest
    }

    /// Whether the edges of each state are disjoint and in order.
    pub fn is_deterministic(&self) -> bool {
        self.states().all(|state| self.edges(state).windows(2).all(|pair| pair[0].hi < pair[1].lo))
    }

    /// Whether every character leads somewhere from `state`, whose edges must be disjoint.
    pub fn is_total(&self, state: StateId) -> bool {
        self.edges(state).iter().map(|edge| edge.hi - edge.lo + 1).sum::<u32>() == LAST_CHAR + 1 - 0x800
    }

    /// Whether `state` accepts, and every character leads back to it alone.
    #[inline]
    pub fn is_universal(&self, state: StateId) -> bool {
        let loops = [Edge { lo: 0, hi: 0xD7FF, to: state }, Edge { lo: 0xE000, hi: LAST_CHAR, to: state }];
        self.shortest(state) == 0 && self.edges(state) == loops
    }
}

/// An automaton under construction, dead states included.
#[derive(Default)]
struct TableBuilder {
    accepting: Vec<bool>,
    /// Where each state's edges end.
    ends: Vec<u32>,
    edges: Vec<Edge>,
}

impl TableBuilder {
    fn add_edge(&mut self, lo: u32, hi: u32, to: StateId) {
        let first = self.ends.last().map_or(0, |&end| end as usize);
        for (lo, hi) in [(lo, hi.min(0xD7FF)), (lo.max(0xE000), hi)] {
            match self.edges[first..].last_mut() {
                _ if lo > hi => {}
                Some(last) if last.to == to && last.hi + 1 == lo => last.hi = hi,
                _ => self.edges.push(Edge { lo, hi, to }),
            }
        }
    }

    /// The most memory that the edges take, up to the end of trimming, once `moves` more have been added.
    fn peak_bytes(&self, moves: usize) -> usize {
        // Leaving out the surrogates can make two edges of one move.
        let edges = self.edges.len() + moves + 1;
        // The list is copied when it grows and when it shrinks. The index of the edges by target is smaller than a
        // copy.
        (edges.next_power_of_two() + edges) * size_of::<Edge>() + 4 * STATE_BYTES
    }

    fn end_state(&mut self, accepting: bool) {
        self.accepting.push(accepting);
        self.ends.push(self.edges.len() as u32);
    }

    fn edge_range(&self, state: usize) -> Range<usize> {
        state.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..self.ends[state] as usize
    }

    fn edges(&self, state: usize) -> &[Edge] {
        &self.edges[self.edge_range(state)]
    }

    /// Drops the states that cannot accept, and measures the others. `meter` has counted the memory so far.
    fn trim(mut self, meter: Meter<'_>) -> Option<Explored> {
        let (shortest, longest) = self.distances();
        if shortest[0] == UNBOUNDED {
            return None;
        }
        let live: Vec<usize> = (0..shortest.len()).filter(|&state| shortest[state] != UNBOUNDED).collect();
        let mut renamed = vec![UNBOUNDED; shortest.len()];
        for (new, &old) in live.iter().enumerate() {
            renamed[old] = new as StateId;
        }
        // The edges that stay are moved down in place.
        let (mut states, mut kept) = (Vec::with_capacity(live.len()), 0);
        for &old in &live {
            let start = kept;
            for at in self.edge_range(old) {
                let edge = Edge { to: renamed[self.edges[at].to as usize], ..self.edges[at] };
                self.edges[kept] = edge;
                kept += usize::from(edge.to != UNBOUNDED);
            }
            states.push(StateInfo {
                edges: (start as u32, kept as u32),
                shortest: shortest[old],
                longest: longest[old],
            });
        }
        let mut edges = self.edges;
        edges.truncate(kept);
        edges.shrink_to_fit();
        let bytes = size_of::<Dfa>() + size_of_val(&states[..]) + size_of_val(&edges[..]) + 3 * ALLOCATION_BYTES;
        let farthest = states.iter().map(|state| state.shortest).max().unwrap_or(0);
        let is_endless = states.iter().all(|state| state.longest == UNBOUNDED);
        Some(Explored { table: Table { states, edges, farthest, is_endless, _charge: meter.keep(bytes) }, live })
    }

    /// For each state, the fewest and the most characters to acceptance.
    fn distances(&self) -> (Vec<u32>, Vec<u32>) {
        let count = self.accepting.len();
        // The sources of all edges, grouped by target.
        let mut starts = vec![0u32; count + 1];
        self.edges.iter().for_each(|edge| starts[edge.to as usize] += 1);
        (1..=count).for_each(|state| starts[state] += starts[state - 1]);
        let mut sources = vec![0u32; self.edges.len()];
        for state in 0..count {
            for edge in self.edges(state) {
                starts[edge.to as usize] -= 1;
                sources[starts[edge.to as usize] as usize] = state as u32;
            }
        }
        let sources_of = |state: usize| sources[starts[state] as usize..starts[state + 1] as usize].iter();

        let mut shortest: Vec<u32> = self.accepting.iter().map(|&yes| if yes { 0 } else { UNBOUNDED }).collect();
        let mut queue: Vec<usize> = (0..count).filter(|&state| self.accepting[state]).collect();
        let mut next = 0;
        while let Some(&state) = queue.get(next) {
            next += 1;
            for &source in sources_of(state) {
                if shortest[source as usize] == UNBOUNDED {
                    shortest[source as usize] = shortest[state] + 1;
                    queue.push(source as usize);
                }
            }
        }

        // Peel off the states whose live successors are all measured. What remains reaches a cycle.
        let live_edges = |state| self.edges(state).iter().filter(|edge| shortest[edge.to as usize] != UNBOUNDED);
        let mut pending: Vec<usize> = (0..count).map(|state| live_edges(state).count()).collect();
        let mut longest = vec![UNBOUNDED; count];
        queue.retain(|&state| pending[state] == 0);
        while let Some(state) = queue.pop() {
            longest[state] = live_edges(state).map(|edge| longest[edge.to as usize] + 1).max().unwrap_or(0);
            for &source in sources_of(state) {
                pending[source as usize] -= 1;
                if pending[source as usize] == 0 {
                    queue.push(source as usize);
                }
            }
        }
        (shortest, longest)
    }
}
