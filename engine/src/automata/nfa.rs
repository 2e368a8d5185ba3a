//! Nondeterministic automata that know which of their states make others needless.
//!
//! A state is a *thread*: one way in which the text so far can have matched. A pattern has about as many threads as it
//! has characters once its counts are written out, where its deterministic automaton can have their product.
//!
//! Threads that differ only in how much is left of their counts have the same *shape*. Of two such, the one with at
//! least as much *slack* in every count accepts all that the other does. So a set of threads stays small, as an
//! antichain does, however many ways there are to divide a text among the repeats of `(\w{1,50} ?){1,100}`.

use std::cmp::Reverse;
use std::hash::Hash;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

use super::dfa::{Dfa, Edge, StateId};
use super::table::{Explored, Table};
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;
use crate::util::memory::{ALLOCATION_BYTES, Charge};
use crate::util::sort::CompactSort;

/// Beside a few for each shape, this many different sets of shapes may be alive at once.
const SPARE_SHAPE_SETS: usize = 1024;
/// The most edges that are followed to count those sets. It also bounds the size of one.
const MAX_SHAPE_WORK: usize = 2_000_000;

/// A set of threads, in the order that [`Nfa::prune`] gives.
pub(super) type Threads = SmallVec<[StateId; 4]>;
type Slack = SmallVec<[u32; 2]>;

/// The shape of a thread, as words that are equal for equal shapes, and the slack of its counts.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Outline {
    pub shape: Vec<u32>,
    pub slack: Slack,
}

/// Lists the moves of a thread, writes its outline, and says whether it accepts.
type Expand<'a, S> = dyn FnMut(&S, &mut Vec<(u32, u32, S)>, &mut Outline) -> Result<bool, TooLarge> + 'a;

/// An automaton in which every thread can reach acceptance. It starts in thread 0.
#[derive(Debug)]
pub(super) struct Nfa {
    pub table: Table,
    /// For each thread, the number of its shape, and its slack.
    ranks: Vec<(u32, Slack)>,
    shape_count: usize,
    _charge: Charge,
}

impl Nfa {
    /// The automaton whose threads are the values reachable from `start`. `None` if none of them accepts.
    pub fn explore<S: Clone + Eq + Hash>(
        cx: &CompileContext<'_>,
        start: S,
        expand: &mut Expand<'_, S>,
    ) -> Result<Option<Self>, TooLarge> {
        let (mut shapes, mut ranks, mut outline) = (FxHashMap::default(), Vec::new(), Outline::default());
        let (meter, mut rank_bytes) = (cx.meter(), 0);
        let explored = Table::explore(cx, start, &mut |thread, moves| {
            outline.shape.clear();
            let accepts = expand(thread, moves, &mut outline)?;
            let (next, slack) = (shapes.len() as u32, std::mem::take(&mut outline.slack));
            let shape = shapes.get(&outline.shape).copied().unwrap_or(next);
            if shape == next {
                meter.add(4 * size_of::<Outline>() + size_of_val(&outline.shape[..]))?;
                shapes.insert(outline.shape.clone(), next);
            }
            let spilled = if slack.spilled() { ALLOCATION_BYTES + 2 * size_of_val(&slack[..]) } else { 0 };
            rank_bytes += size_of::<(u32, Slack)>() + spilled;
            // The list may be half empty, and is copied at the end.
            meter.add(3 * size_of::<(u32, Slack)>() + spilled)?;
            ranks.push((shape, slack));
            Ok(accepts)
        })?;
        Ok(explored.map(|Explored { table, live }| Self {
            table,
            ranks: live.into_iter().map(|thread| std::mem::take(&mut ranks[thread])).collect(),
            shape_count: shapes.len(),
            _charge: meter.keep(rank_bytes),
        }))
    }

    /// The texts of both automata, neither of which is a lazy complement. `a` is lazy.
    pub fn intersection(cx: &CompileContext<'_>, a: &Dfa, b: &Dfa) -> Result<Option<Self>, TooLarge> {
        let mut work = 0;
        Self::explore(cx, (0, 0), &mut |&(p, q), moves, outline| {
            let theirs = b.table().edges(q);
            for ours in a.table().edges(p) {
                let first = if b.is_lazy() { 0 } else { theirs.partition_point(|edge| edge.hi < ours.lo) };
                for edge in theirs[first..].iter().take_while(|edge| b.is_lazy() || edge.lo <= ours.hi) {
                    let (lo, hi) = (ours.lo.max(edge.lo), ours.hi.min(edge.hi));
                    moves.extend((lo <= hi).then_some((lo, hi, (ours.to, edge.to))));
                    work += 1;
                }
            }
            TooLarge::check(work / 16, cx.limits.pattern_steps, "steps to become an automaton")?;
            outline.add(a, p);
            outline.add(b, q);
            Ok(a.table().shortest(p) == 0 && b.table().shortest(q) == 0)
        })
    }

    /// The texts of either automaton, neither of which is a lazy complement.
    pub fn union(cx: &CompileContext<'_>, a: &Dfa, b: &Dfa) -> Result<Option<Self>, TooLarge> {
        // A thread is one of `a` on side 0, or one of `b` on side 1. Side 2 has the start, which is both of theirs.
        Self::explore(cx, (2, 0), &mut |&(side, thread): &(u32, StateId), moves, outline| {
            outline.shape.push(side);
            let mut accepts = false;
            for (own, dfa) in [(0, a), (1, b)].into_iter().filter(|&(own, _)| side == own || side == 2) {
                moves.extend(dfa.table().edges(thread).iter().map(|edge| (edge.lo, edge.hi, (own, edge.to))));
                outline.add(dfa, thread);
                accepts |= dfa.table().shortest(thread) == 0;
            }
            Ok(accepts)
        })
    }

    /// Sorts a set of threads, and drops those that another makes needless.
    pub fn prune(&self, threads: &mut Threads) {
        if threads.len() < 2 {
            return;
        }
        if let Some(&universal) = threads.iter().find(|&&thread| self.table.is_universal(thread)) {
            return *threads = Threads::from_slice(&[universal]);
        }
        let rank = |thread: StateId| &self.ranks[thread as usize];
        threads.compact_sort_by_key(|&thread| (rank(thread).0, Reverse(&rank(thread).1)));
        let mut kept = 0;
        for at in 0..threads.len() {
            let (shape, slack) = rank(threads[at]);
            let mut alike = threads[..kept].iter().rev().map(|&it| rank(it)).take_while(|other| other.0 == *shape);
            if !alike.any(|other| other.1.iter().zip(slack).all(|(theirs, ours)| theirs >= ours)) {
                threads[kept] = threads[at];
                kept += 1;
            }
        }
        threads.truncate(kept);
    }

    /// Whether the sets of threads differ in little but their slack, so that one token leads to few of them. It is not
    /// so for `.*a.{30}`, which has a thread of its own shape for each `a` among the last 30 characters.
    pub fn has_few_overlaps(&self, cx: &CompileContext<'_>) -> bool {
        if self.table.is_deterministic() {
            return true;
        }
        let (shape, meter) = (|thread: StateId| self.ranks[thread as usize].0, cx.meter());
        if meter.add(3 * self.table.heap_bytes() + self.shape_count * 8 * ALLOCATION_BYTES).is_err() {
            return false;
        }
        let mut edges = vec![Vec::<Edge>::new(); self.shape_count];
        for thread in self.table.states() {
            let own = self.table.edges(thread).iter().map(|edge| Edge { to: shape(edge.to), ..*edge });
            let all = &mut edges[shape(thread) as usize];
            // The threads of one shape mostly have the same edges.
            if !all.iter().rev().copied().take(own.len()).eq(own.clone().rev()) {
                all.extend(own);
            }
        }
        for all in &mut edges {
            all.compact_sort_unstable_by_key(|edge| (edge.lo, edge.hi, edge.to));
            all.dedup();
        }
        let (mut pending, mut sets, mut work) = (vec![Threads::from_slice(&[shape(0)])], FxHashSet::default(), 0);
        while let Some(set) = pending.pop() {
            let leaving: Vec<Edge> = set.iter().flat_map(|&shape| &edges[shape as usize]).copied().collect();
            let mut bytes = 0;
            successors(&leaving, &mut |_, _, targets| {
                work += targets.len();
                if !sets.contains(targets) {
                    bytes += 6 * size_of::<Threads>() + 2 * size_of_val(&targets[..]);
                    sets.insert(targets.clone());
                    pending.push(targets.clone());
                }
            });
            let is_many = sets.len() > SPARE_SHAPE_SETS + 4 * self.shape_count || work > MAX_SHAPE_WORK;
            if is_many || meter.add(bytes).is_err() {
                return false;
            }
        }
        true
    }
}

impl Outline {
    /// Appends the outline of a thread of `dfa`. Each state of a whole automaton is a shape of its own.
    fn add(&mut self, dfa: &Dfa, thread: StateId) {
        let rank = dfa.as_lazy().map(|lazy| &lazy.nfa.ranks[thread as usize]);
        self.shape.push(rank.map_or(thread, |rank| rank.0));
        self.slack.extend_from_slice(rank.map_or(&[], |rank| &rank.1));
    }
}

/// Calls `visit`, in order, with each range of code points that no edge divides and some edge takes, and with the
/// sorted targets of those edges.
pub(super) fn successors(edges: &[Edge], visit: &mut dyn FnMut(u32, u32, &mut Threads)) {
    let mut cuts: SmallVec<[u32; 64]> = edges.iter().flat_map(|edge| [edge.lo, edge.hi + 1]).collect();
    cuts.sort_unstable();
    cuts.dedup();
    let mut targets = vec![Threads::new(); cuts.len()];
    for edge in edges {
        let ranges = cuts.partition_point(|&cut| cut < edge.lo)..cuts.partition_point(|&cut| cut <= edge.hi);
        targets[ranges].iter_mut().for_each(|targets| targets.push(edge.to));
    }
    for (range, targets) in cuts.windows(2).zip(&mut targets).filter(|range| !range.1.is_empty()) {
        targets.sort_unstable();
        targets.dedup();
        visit(range[0], range[1] - 1, targets);
    }
}
