//! Deterministic automata over code points, with union, intersection and complement.
//!
//! An automaton is built whole when its constraint is compiled and never changes, so nothing can run out during a
//! generation. Transitions are ranges of code points, not bytes: `\p{L}` is one step, not a tree of UTF-8 sequences,
//! and the same automaton serves raw text and JSON escapes (see [`super::decode`]).

use std::hash::Hash;
use std::ops::Range;
use std::sync::{Arc, LazyLock, OnceLock};

use rustc_hash::FxHashMap;

use super::ending_bound::PLAIN;
use crate::util::context::{CompileContext, Meter};
use crate::util::limits::{self, TooLarge};
use crate::util::memo::{Identity, content_bytes};
use crate::util::memory::{ALLOCATION_BYTES, Charge};

pub(crate) type StateId = u32;

/// The length that no finite text has.
pub(crate) const UNBOUNDED: u32 = u32::MAX;
pub(crate) const LAST_CHAR: u32 = char::MAX as u32;
/// The most bytes that building and trimming an automaton take for each state, beside the value that stands for it.
const STATE_BYTES: usize = 72;

/// The code points `lo..=hi`, which hold no surrogate, lead to `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edge {
    pub lo: u32,
    pub hi: u32,
    pub to: StateId,
}

/// A regular language. `None` is the empty one.
pub(crate) type Language = Option<Arc<Dfa>>;

type Expand<'a, S> = dyn FnMut(&S, &mut Vec<(u32, u32, S)>) -> Result<bool, TooLarge> + 'a;

/// An automaton in which every state can still reach acceptance. It starts in [`Dfa::START`].
#[derive(Debug)]
pub(crate) struct Dfa {
    identity: Identity,
    states: Vec<StateInfo>,
    edges: Vec<Edge>,
    /// The largest [`Dfa::shortest`] of any state.
    farthest: u32,
    /// Whether every state has infinitely many ways to finish.
    endless: bool,
    plain_endings: OnceLock<bool>,
    _charge: Charge,
}

impl PartialEq for Dfa {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Eq for Dfa {}

#[derive(Clone, Copy, Debug)]
struct StateInfo {
    edges: (u32, u32),
    shortest: u32,
    longest: u32,
}

/// How [`combine`] joins two languages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum SetOp {
    And,
    Or,
    Minus,
}

impl SetOp {
    pub fn apply(self, left: bool, right: bool) -> bool {
        match self {
            Self::And => left && right,
            Self::Or => left || right,
            Self::Minus => left && !right,
        }
    }

    /// The result for two sets, if it is one of them or one of the `[empty, full]` sets. Each operand comes with
    /// whether it is known to be full or empty.
    pub fn shortcut<S: Clone>(
        self,
        left: (&S, Option<bool>),
        right: (&S, Option<bool>),
        [empty, full]: [S; 2],
    ) -> Option<S> {
        match (self, left.1, right.1) {
            (Self::And, Some(true), _) | (Self::Or, Some(false), _) => Some(right.0.clone()),
            (Self::And, _, Some(true)) | (Self::Or | Self::Minus, _, Some(false)) => Some(left.0.clone()),
            (Self::Or, Some(true), _) | (Self::Or, _, Some(true)) => Some(full),
            (_, Some(false), _) | (_, _, Some(_)) => Some(empty),
            _ => None,
        }
    }
}

impl Dfa {
    pub const START: StateId = 0;

    /// The automaton of every text.
    pub fn any() -> Arc<Self> {
        static ANY: LazyLock<Arc<Dfa>> = LazyLock::new(|| {
            let edges = vec![Edge { lo: 0, hi: 0xD7FF, to: 0 }, Edge { lo: 0xE000, hi: LAST_CHAR, to: 0 }];
            let states = vec![StateInfo { edges: (0, 2), shortest: 0, longest: UNBOUNDED }];
            Arc::new(Dfa {
                identity: Identity::fresh(),
                states,
                edges,
                farthest: 0,
                endless: true,
                plain_endings: true.into(),
                _charge: Charge::default(),
            })
        });
        ANY.clone()
    }

    /// Builds the automaton whose states are the values reachable from `start`. `expand` lists a state's moves as
    /// disjoint ranges in increasing order, and says whether it accepts.
    pub fn explore<S: Clone + Eq + Hash>(
        cx: &CompileContext<'_>,
        start: S,
        mut expand: impl FnMut(&S, &mut Vec<(u32, u32, S)>) -> Result<bool, TooLarge>,
    ) -> Result<Language, TooLarge> {
        Self::explore_with(cx, start, &mut expand)
    }

    /// [`Self::explore`], with one copy of its code for each type of state and not for each caller.
    #[inline(never)]
    fn explore_with<S: Clone + Eq + Hash>(
        cx: &CompileContext<'_>,
        start: S,
        expand: &mut Expand<'_, S>,
    ) -> Result<Language, TooLarge> {
        let mut ids = FxHashMap::from_iter([(start.clone(), 0)]);
        let mut queue = vec![start];
        let mut builder = DfaBuilder::default();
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

    /// The texts that lead to a state that passes `test`.
    pub fn ending_in(&self, cx: &CompileContext<'_>, test: &dyn Fn(StateId) -> bool) -> Result<Language, TooLarge> {
        Self::explore(cx, Self::START, |&state, moves| {
            moves.extend(self.edges(state).iter().map(|edge| (edge.lo, edge.hi, edge.to)));
            Ok(test(state))
        })
    }

    pub fn identity(&self) -> Identity {
        self.identity
    }

    pub fn is_any(&self) -> bool {
        self.states.len() == 1 && self.edges.len() == 2 && self.is_total(0)
    }

    pub fn is_endless(&self) -> bool {
        self.endless
    }

    pub fn state_count(&self) -> usize {
        self.states.len()
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(self.states.as_slice()) + size_of_val(self.edges.as_slice())
    }

    #[inline]
    pub fn edges(&self, state: StateId) -> &[Edge] {
        let (start, end) = self.states[state as usize].edges;
        &self.edges[start as usize..end as usize]
    }

    /// The edges of `state` that hold a code point of `lo..=hi`, cut to that range.
    pub fn edges_within(&self, state: StateId, lo: u32, hi: u32) -> impl Iterator<Item = Edge> + '_ {
        let edges = self.edges(state);
        edges[edges.partition_point(|edge| edge.hi < lo)..]
            .iter()
            .take_while(move |edge| edge.lo <= hi)
            .map(move |edge| Edge { lo: edge.lo.max(lo), hi: edge.hi.min(hi), to: edge.to })
    }

    #[inline]
    pub fn next(&self, state: StateId, char: u32) -> Option<StateId> {
        let edges = self.edges(state);
        edges.get(edges.partition_point(|edge| edge.hi < char)).filter(|edge| edge.lo <= char).map(|edge| edge.to)
    }

    #[inline]
    pub fn accepts(&self, state: StateId) -> bool {
        self.shortest(state) == 0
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

    /// The largest [`Dfa::shortest`] of any state.
    pub fn farthest(&self) -> u32 {
        self.farthest
    }

    /// Whether every state has a shortest ending in [`PLAIN`] characters.
    pub fn has_plain_endings(&self) -> bool {
        *self.plain_endings.get_or_init(|| {
            let mut unfinished = (0..self.states.len() as StateId).filter(|&state| !self.accepts(state));
            unfinished.all(|state| self.has_plain_edge(state, |next| self.shortest(next) < self.shortest(state)))
        })
    }

    /// Whether a [`PLAIN`] character leads from `state` to one that passes `test`.
    pub fn has_plain_edge(&self, state: StateId, test: impl Fn(StateId) -> bool) -> bool {
        PLAIN.iter().any(|&(lo, hi)| self.edges_within(state, lo.into(), hi.into()).any(|edge| test(edge.to)))
    }

    /// Whether `state` can wait for any number of characters.
    pub fn loops(&self, state: StateId) -> bool {
        self.edges(state).iter().any(|edge| edge.to == state)
    }

    pub fn matches(&self, text: &str) -> bool {
        text.chars().try_fold(Self::START, |state, char| self.next(state, char.into())).is_some_and(|s| self.accepts(s))
    }

    /// Whether every character leads somewhere from `state`.
    fn is_total(&self, state: StateId) -> bool {
        self.edges(state).iter().map(|edge| edge.hi - edge.lo + 1).sum::<u32>() == LAST_CHAR + 1 - 0x800
    }
}

/// Cuts the code points from the first of `ranges` to the last into consecutive ranges that none of them divides.
pub(crate) fn intervals(ranges: impl IntoIterator<Item = (u32, u32)>) -> Vec<(u32, u32)> {
    let mut cuts: Vec<u32> = ranges.into_iter().flat_map(|(lo, hi)| [lo, hi + 1]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    cuts.windows(2).map(|pair| (pair[0], pair[1] - 1)).collect()
}

/// An automaton under construction, dead states included.
#[derive(Default)]
struct DfaBuilder {
    accepting: Vec<bool>,
    /// Where each state's edges end.
    ends: Vec<u32>,
    edges: Vec<Edge>,
}

impl DfaBuilder {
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
    fn trim(mut self, meter: Meter<'_>) -> Language {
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
        let endless = states.iter().all(|state| state.longest == UNBOUNDED);
        let dfa = Dfa {
            identity: Identity::fresh(),
            states,
            edges,
            farthest,
            endless,
            plain_endings: OnceLock::new(),
            _charge: meter.keep(bytes),
        };
        let universal = farthest == 0 && (0..live.len()).all(|state| dfa.is_total(state as StateId));
        Some(if universal { Dfa::any() } else { Arc::new(dfa) })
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

/// Joins two languages. Results are cached, so that they keep their identity and with it their masks.
pub(crate) fn combine(
    cx: &CompileContext<'_>,
    op: SetOp,
    left: &Language,
    right: &Language,
) -> Result<Language, TooLarge> {
    let (Some(a), Some(b)) = (left, right) else {
        return Ok(if op.apply(left.is_some(), right.is_some()) {
            left.clone().or_else(|| right.clone())
        } else {
            None
        });
    };
    let same = a.identity == b.identity;
    match op {
        SetOp::And if same || b.is_any() => Ok(left.clone()),
        SetOp::And if a.is_any() => Ok(right.clone()),
        SetOp::Or if same || a.is_any() => Ok(left.clone()),
        SetOp::Or if b.is_any() => Ok(right.clone()),
        SetOp::Minus if same || b.is_any() => Ok(None),
        _ => cx.cached(("product", op, a.identity, b.identity), || product(cx, op, a, b)),
    }
}

/// The texts of `language` that have no shorter one as their start; or, with `goes_on`, all texts that start with one.
pub(crate) fn up_to_first_match(
    cx: &CompileContext<'_>,
    language: &Language,
    goes_on: bool,
) -> Result<Language, TooLarge> {
    let Some(dfa) = language else { return Ok(None) };
    cx.cached(("first match", dfa.identity, goes_on), || {
        Dfa::explore(cx, Dfa::START, |&state, moves| {
            match dfa.accepts(state) {
                true => moves.extend(goes_on.then_some((0, LAST_CHAR, state))),
                false => moves.extend(dfa.edges(state).iter().map(|edge| (edge.lo, edge.hi, edge.to))),
            }
            Ok(dfa.accepts(state))
        })
    })
}

/// The product construction: runs both automata side by side, with `None` for one that has failed.
fn product(cx: &CompileContext<'_>, op: SetOp, a: &Dfa, b: &Dfa) -> Result<Language, TooLarge> {
    /// Where `at` leads, and the last code point that leads there too. Drops the edges that lie before `at`.
    fn run_at(edges: &mut &[Edge], at: u32) -> (Option<StateId>, u32) {
        while edges.first().is_some_and(|edge| edge.hi < at) {
            *edges = &edges[1..];
        }
        match edges.first() {
            Some(edge) if edge.lo <= at => (Some(edge.to), edge.hi),
            Some(edge) => (None, edge.lo - 1),
            None => (None, LAST_CHAR),
        }
    }

    Dfa::explore(cx, (Some(Dfa::START), Some(Dfa::START)), |&(p, q), moves| {
        let (mut left, mut right) = (p.map_or(&[][..], |p| a.edges(p)), q.map_or(&[][..], |q| b.edges(q)));
        let mut at = 0;
        while at <= LAST_CHAR {
            let ((p, left_end), (q, right_end)) = (run_at(&mut left, at), run_at(&mut right, at));
            let end = left_end.min(right_end);
            if op.apply(p.is_some(), q.is_some()) || (op == SetOp::Minus && p.is_some()) {
                moves.push((at, end, (p, q)));
            }
            at = end + 1;
        }
        Ok(op.apply(p.is_some_and(|p| a.accepts(p)), q.is_some_and(|q| b.accepts(q))))
    })
}
