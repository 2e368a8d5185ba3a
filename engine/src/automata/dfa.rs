//! Deterministic automata over code points, with union, intersection and complement.
//!
//! An automaton is built whole when its constraint is compiled, unless it is [lazy](super::lazy). Either way each of
//! its states can be finished. Transitions are ranges of code points, not bytes: `\p{L}` is one step, not a tree of
//! UTF-8 sequences, and the same automaton serves raw text and JSON escapes (see [`super::decode`]).

use std::hash::Hash;
use std::sync::{Arc, LazyLock, OnceLock};

use super::ending_bound::PLAIN;
use super::lazy::{self, LazyDfa};
use super::table::Table;
use crate::util::context::CompileContext;
use crate::util::limits::{self, TooLarge};
use crate::util::memo::Identity;
use crate::util::sort::CompactSort;

pub(crate) type StateId = u32;

/// The length that no finite text has.
pub(crate) const UNBOUNDED: u32 = u32::MAX;
pub(crate) const LAST_CHAR: u32 = char::MAX as u32;

/// The code points `lo..=hi`, which hold no surrogate, lead to `to`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Edge {
    pub lo: u32,
    pub hi: u32,
    pub to: StateId,
}

/// A regular language. `None` is the empty one.
pub(crate) type Language = Option<Arc<Dfa>>;

/// An automaton in which every state can still reach acceptance. It starts in [`Dfa::START`].
#[derive(Debug)]
pub(crate) struct Dfa {
    identity: Identity,
    form: Form,
    plain_endings: OnceLock<bool>,
}

#[derive(Debug)]
enum Form {
    Whole(Table),
    Lazy(Box<LazyDfa>),
}

impl PartialEq for Dfa {
    fn eq(&self, other: &Self) -> bool {
        self.identity == other.identity
    }
}

impl Eq for Dfa {}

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

    fn new(form: Form) -> Arc<Self> {
        Arc::new(Self { identity: Identity::fresh(), form, plain_endings: OnceLock::new() })
    }

    /// The automaton with this table, which must be deterministic.
    pub(super) fn whole(table: Table) -> Arc<Self> {
        let is_universal = table.farthest == 0 && table.states().all(|state| table.is_total(state));
        if is_universal { Self::any() } else { Self::new(Form::Whole(table)) }
    }

    pub(super) fn lazy(lazy: LazyDfa) -> Arc<Self> {
        Self::new(Form::Lazy(Box::new(lazy)))
    }

    /// The automaton of every text.
    pub fn any() -> Arc<Self> {
        static ANY: LazyLock<Arc<Dfa>> = LazyLock::new(|| Dfa::new(Form::Whole(Table::any())));
        ANY.clone()
    }

    /// Builds the automaton whose states are the values reachable from `start`. `expand` lists a state's moves as
    /// disjoint ranges in increasing order, and says whether it accepts.
    pub fn explore<S: Clone + Eq + Hash>(
        cx: &CompileContext<'_>,
        start: S,
        mut expand: impl FnMut(&S, &mut Vec<(u32, u32, S)>) -> Result<bool, TooLarge>,
    ) -> Result<Language, TooLarge> {
        Ok(Table::explore(cx, start, &mut expand)?.map(|explored| Self::whole(explored.table)))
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
        matches!(&self.form, Form::Whole(table) if table.len() == 1 && table.is_universal(Self::START))
    }

    /// Whether its states are made as they are reached. Their ids then go beyond [`Self::state_count`], and there are
    /// too many to visit them all.
    pub fn is_lazy(&self) -> bool {
        self.as_lazy().is_some()
    }

    pub(super) fn as_lazy(&self) -> Option<&LazyDfa> {
        if let Form::Lazy(lazy) = &self.form { Some(lazy) } else { None }
    }

    /// Its states and edges; for a lazy automaton, those of its threads.
    pub(super) fn table(&self) -> &Table {
        match &self.form {
            Form::Whole(table) => table,
            Form::Lazy(lazy) => &lazy.nfa.table,
        }
    }

    fn is_complement(&self) -> bool {
        self.as_lazy().is_some_and(LazyDfa::is_complement)
    }

    /// Whether every state is known to have infinitely many ways to finish.
    pub fn is_endless(&self) -> bool {
        self.table().is_endless || self.is_complement()
    }

    /// The number of states, or of a lazy automaton's threads. No gap between the lengths of a state's endings is
    /// wider.
    pub fn state_count(&self) -> usize {
        self.table().len()
    }

    pub fn heap_bytes(&self) -> usize {
        self.table().heap_bytes()
    }

    /// Ranges of code points, with repeats. Two characters that none of them tells apart lead to the same state.
    pub fn ranges(&self) -> impl Iterator<Item = (u32, u32)> + '_ {
        let table = self.table();
        table.states().flat_map(|state| table.edges(state)).map(|edge| (edge.lo, edge.hi))
    }

    /// Calls `visit` with lists of disjoint edges, each in order, until it gives `None`. Two characters that lead to the
    /// same target, or to none, in each list lead to the same state from any state.
    pub fn try_each_edge_list(&self, visit: &mut dyn FnMut(&[Edge]) -> Option<()>) -> Option<()> {
        let table = self.table();
        table.states().try_for_each(|state| {
            if !self.is_lazy() {
                return visit(table.edges(state));
            }
            let mut edges = table.edges(state).to_vec();
            edges.compact_sort_by_key(|edge| (edge.to, edge.lo));
            edges.chunk_by(|a, b| a.to == b.to && a.hi < b.lo).try_for_each(&mut *visit)
        })
    }

    /// Whether every state is known to allow every character, as in a pattern that is not anchored.
    pub fn is_total(&self) -> bool {
        !self.is_lazy() && self.table().states().all(|state| self.table().is_total(state))
    }

    #[inline]
    pub fn edges(&self, state: StateId) -> &[Edge] {
        match &self.form {
            Form::Whole(table) => table.edges(state),
            Form::Lazy(lazy) => lazy.edges(state),
        }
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
        match &self.form {
            Form::Whole(table) => table.shortest(state),
            Form::Lazy(lazy) => lazy.distances(state).0,
        }
    }

    /// The most characters from `state` to acceptance, or [`UNBOUNDED`].
    #[inline]
    pub fn longest(&self, state: StateId) -> u32 {
        match &self.form {
            Form::Whole(table) => table.longest(state),
            Form::Lazy(lazy) => lazy.distances(state).1,
        }
    }

    /// No state has a larger [`Dfa::shortest`].
    pub fn farthest(&self) -> u32 {
        if self.is_complement() { 1 } else { self.table().farthest }
    }

    /// Whether every state is known to have a shortest ending in [`PLAIN`] characters.
    pub fn has_plain_endings(&self) -> bool {
        *self.plain_endings.get_or_init(|| {
            let table = self.table();
            let nears_end = |state| {
                let mut edges = table.edges(state).iter();
                edges.any(|edge| is_plain(edge) && table.shortest(edge.to) < table.shortest(state))
            };
            !self.is_complement() && table.states().all(|state| table.shortest(state) == 0 || nears_end(state))
        })
    }

    /// Whether a [`PLAIN`] character leads anywhere from `state`.
    pub fn has_plain_edge(&self, state: StateId) -> bool {
        self.edges(state).iter().any(is_plain)
    }

    /// Whether `state` can wait for any number of characters.
    pub fn loops(&self, state: StateId) -> bool {
        self.edges(state).iter().any(|edge| edge.to == state)
    }

    /// Whether every state is known to have an ending of each length from its shortest on.
    pub fn can_always_wait(&self) -> bool {
        let table = self.table();
        self.is_complement() || table.states().all(|state| table.edges(state).iter().any(|edge| edge.to == state))
    }

    pub fn matches(&self, text: &str) -> bool {
        text.chars().try_fold(Self::START, |state, char| self.next(state, char.into())).is_some_and(|s| self.accepts(s))
    }
}

fn is_plain(edge: &Edge) -> bool {
    PLAIN.iter().any(|&(lo, hi)| edge.lo <= hi.into() && edge.hi >= lo.into())
}

/// Cuts the code points from the first of `ranges` to the last into consecutive ranges that none of them divides.
pub(crate) fn intervals(ranges: impl IntoIterator<Item = (u32, u32)>) -> Vec<(u32, u32)> {
    let mut cuts: Vec<u32> = ranges.into_iter().flat_map(|(lo, hi)| [lo, hi + 1]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    cuts.windows(2).map(|pair| (pair[0], pair[1] - 1)).collect()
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
        _ => cx.cached(("product", op, a.identity, b.identity), || match a.is_lazy() || b.is_lazy() {
            true => lazy::combine(cx, op, a, b),
            false => product(cx, op, a, b),
        }),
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
pub(super) fn product(cx: &CompileContext<'_>, op: SetOp, a: &Dfa, b: &Dfa) -> Result<Language, TooLarge> {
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
        let grown = [a, b].into_iter().filter_map(Dfa::as_lazy).map(LazyDfa::grown_bytes).sum();
        TooLarge::check(grown, limits::MAX_EXPLORED_BYTES, "bytes of automaton states")?;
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
