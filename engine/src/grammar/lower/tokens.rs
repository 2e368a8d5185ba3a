//! Token sets that stand side by side or are repeated, where a character may be spelt in several tokens.
//!
//! A token set by itself takes only tokens that are valid text. For neighbours, the rules made here carry the state of
//! [UTF-8](crate::matcher::earley::utf8) from one token to the next. The table drops those that a vocabulary cannot
//! finish.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Lowering, Purpose};
use crate::grammar::syntax::{Expr, ExprKind, TokenSet};
use crate::grammar::tree::{Node, NodeId};
use crate::matcher::earley::Leaf;
use crate::matcher::earley::utf8::{Pending, Transition};
use crate::matcher::earley::{Definition, SymbolId};

/// The most positions in all chains of one grammar, as each costs 64 alternatives. Past that, token sets take only
/// whole characters.
const MAX_CHAIN_POSITIONS: usize = 4096;
/// The most nodes that are searched for the token sets in the item of one repeat.
const MAX_SEARCHED_NODES: usize = 64;

/// The symbols that chains of token sets share, and how many positions the chains have used.
#[derive(Default)]
pub(super) struct TokenChains {
    leaves: FxHashMap<(NodeId, Transition), SymbolId>,
    positions: usize,
}

impl Lowering<'_> {
    /// Whether `node` is a token set that may hold parts of characters.
    pub(super) fn is_token_set(&self, node: NodeId) -> bool {
        let Node::Opaque(Expr { kind: ExprKind::Token { set, negated }, .. }) =
            self.tree.nodes[self.tree.resolve(node)]
        else {
            return false;
        };
        self.purpose == Purpose::Masks && (*negated || matches!(set, TokenSet::Ids(_)))
    }

    /// The item of an endless repeat. If a token set can be all of `item`, so can a run of its tokens that ends with a
    /// whole character.
    pub(super) fn repeated(&mut self, item: NodeId) -> SymbolId {
        let mut options = vec![vec![self.symbol(item)]];
        for set in self.token_sets_in(item) {
            if !self.reserve_positions(1) {
                break;
            }
            // `rest[pending]` goes on until nothing is pending.
            let rest = Pending::ALL.map(|_| self.add(Definition::Choice(Vec::new()), set));
            for from in Pending::ALL {
                let transitions = Pending::ALL.map(|to| Transition { from, to });
                let step = |transition: Transition| {
                    let then = (transition.to != Pending::Nothing).then_some(rest[transition.to as usize]);
                    [self.token_leaf(set, transition)].into_iter().chain(then).collect()
                };
                let steps = transitions.into_iter().filter(|&it| it != Transition::WHOLE).map(step).collect();
                self.definitions[rest[from as usize] as usize] = Definition::Choice(steps);
            }
            options.push(vec![rest[Pending::Nothing as usize]]);
        }
        if options.len() == 1 { options[0][0] } else { self.add(Definition::Choice(options), item) }
    }

    /// From `min` to `max` tokens, if `item` is a token set.
    pub(super) fn counted_tokens(&mut self, item: NodeId, min: u32, max: u32) -> Option<SymbolId> {
        let is_chain = self.is_token_set(item) && max as usize <= MAX_CHAIN_POSITIONS;
        is_chain.then(|| self.token_chain(&vec![item; max as usize], min as usize))?
    }

    /// One token of each set in turn, which may stop after `min` of them.
    pub(super) fn token_chain(&mut self, sets: &[NodeId], min: usize) -> Option<SymbolId> {
        if sets.len() < 2 || !self.reserve_positions(sets.len()) {
            return None;
        }
        // For each state of UTF-8, the symbol for the tokens after the one at hand.
        let mut rest: Option<[SymbolId; Pending::ALL.len()]> = None;
        for (index, &set) in sets.iter().enumerate().rev() {
            let set = self.tree.resolve(set);
            rest = Some(Pending::ALL.map(|from| {
                let mut leaf = |to| self.token_leaf(set, Transition { from, to });
                let mut steps = match rest {
                    Some(rest) => Pending::ALL.map(|to| vec![leaf(to), rest[to as usize]]).into(),
                    None => vec![vec![leaf(Pending::Nothing)]],
                };
                steps.extend((from == Pending::Nothing && index >= min).then(Vec::new));
                self.add(Definition::Choice(steps), set)
            }));
        }
        rest.map(|rest| rest[Pending::Nothing as usize])
    }

    /// Counts `count` more positions towards [`MAX_CHAIN_POSITIONS`], unless they do not fit.
    fn reserve_positions(&mut self, count: usize) -> bool {
        let fits = self.token_chains.positions + count <= MAX_CHAIN_POSITIONS;
        self.token_chains.positions += if fits { count } else { 0 };
        fits
    }

    /// The token sets that are alternatives of `node`.
    fn token_sets_in(&self, node: NodeId) -> Vec<NodeId> {
        let (mut sets, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![node]);
        while let Some(node) = pending.pop().filter(|_| seen.len() < MAX_SEARCHED_NODES) {
            match (&self.tree.nodes[node], self.tree.parts(node)) {
                _ if !seen.insert(node) => {}
                (Node::Opaque(_), _) => sets.extend(self.is_token_set(node).then_some(node)),
                (Node::Sequence(_), parts) => {
                    // Making a repeat of recursion leaves empty sequences where the rule's name stood.
                    let is_empty =
                        |&part: &NodeId| matches!(&self.tree.nodes[part], Node::Sequence(it) if it.is_empty());
                    let mut needed = parts.iter().filter(|part| !is_empty(part));
                    if let (Some(only), None) = (needed.next(), needed.next()) {
                        pending.push(*only);
                    }
                }
                (Node::Repeat { min: 2.., .. } | Node::Repeat { max: 0, .. }, _) => {}
                (_, parts) => pending.extend(parts.iter().filter(|&&part| !self.measures[part].is_possible())),
            }
        }
        sets
    }

    /// The symbol for those tokens of the set `node` that make this transition.
    fn token_leaf(&mut self, node: NodeId, transition: Transition) -> SymbolId {
        if let Some(&known) = self.token_chains.leaves.get(&(node, transition)) {
            return known;
        }
        let symbol = match self.tree.nodes[node] {
            Node::Opaque(Expr { kind: ExprKind::Token { set, negated }, .. }) if transition != Transition::WHOLE => {
                let leaf = Leaf::Token { set: Arc::new(set.clone()), negated: *negated, transition };
                self.add(Definition::Terminal(leaf), node)
            }
            _ => self.symbol(node),
        };
        self.token_chains.leaves.insert((node, transition), symbol);
        symbol
    }
}
