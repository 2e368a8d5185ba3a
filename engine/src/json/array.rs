//! The shape of an array: which items it allows next, and what it costs to finish.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

use super::program::{Cost, IMPOSSIBLE, NodeId};
use crate::automata::dfa::{Dfa, LAST_CHAR, UNBOUNDED};
use crate::automata::length_bounded::{LengthBoundedDfa, LengthBoundedState};

/// An array is a word whose letters are its items' *cases*: sets of values that do not overlap, such as "matches
/// `contains`" and "does not". So `prefixItems`, `contains` and the counts are a [`LengthBoundedDfa`], as for a string.
#[derive(Clone, Debug)]
pub(crate) struct ArrayShape {
    /// The node that an array of this shape satisfies.
    pub node: NodeId,
    /// The automaton's characters are indices into this.
    pub cases: Vec<NodeId>,
    pub automaton: LengthBoundedDfa,
    /// Whether all items must differ.
    pub unique: bool,
    /// Whether some item has to repeat. Such a shape is [uniform](Self::is_uniform), so it can always add one that
    /// does.
    pub repeats: bool,
}

impl ArrayShape {
    /// The cases that the next item may have, each with the state that it leads to.
    pub fn next_items(&self, at: LengthBoundedState) -> impl Iterator<Item = (NodeId, LengthBoundedState)> + '_ {
        let moves = self.automaton.moves(at, 0, LAST_CHAR);
        moves.flat_map(move |(edge, next)| (edge.lo..=edge.hi).map(move |case| (self.cases[case as usize], next)))
    }

    /// Whether it takes any number of items, all of one case.
    pub fn is_uniform(&self) -> bool {
        let dfa = &self.automaton.dfa;
        self.automaton.is_endless()
            && dfa.state_count() == 1
            && matches!(dfa.edges(Dfa::START), [only] if only.lo == only.hi)
    }

    /// The least cost of the items that must still come, with their commas.
    pub fn remaining_cost(&self, costs: &[Cost], from: LengthBoundedState) -> Cost {
        if self.automaton.accepts(from) {
            return 0;
        }
        let item_cost = |node: NodeId| costs[node as usize].saturating_add(1);
        let mut queue = BinaryHeap::from([Reverse((0, from.state, from.length))]);
        let mut settled = FxHashSet::default();
        while let Some(Reverse((cost, state, length))) = queue.pop() {
            let at = LengthBoundedState { state, length };
            if self.automaton.accepts(at) {
                return cost;
            }
            if !settled
                .insert((state, if self.automaton.max == UNBOUNDED { length.min(self.automaton.min) } else { length }))
            {
                continue;
            }
            // Where nothing changes any more, the items up to the least count are all alike.
            let only_loops = self.automaton.dfa.edges(state).iter().all(|edge| edge.to == state);
            let repeats = if only_loops { self.automaton.min - length } else { 1 };
            for (node, next) in self.next_items(at) {
                let cost = item_cost(node).saturating_mul(repeats.into()).saturating_add(cost);
                queue.push(Reverse((cost, next.state, length + repeats)));
            }
        }
        IMPOSSIBLE
    }
}
