//! Turns one alternative of an array's formula into an automaton that reads one symbol for each item: its [`Case`].

use std::sync::Arc;

use smallvec::SmallVec;

use super::Result;
use super::algebra::Algebra;
use super::build::{Builder, Case};
use super::formula::{ALWAYS, Atom, FormulaId, Formulas, NEVER, atom_bit};
use crate::automata::dfa::{Dfa, UNBOUNDED};
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::json::array::ArrayShape;
use crate::json::program::{Cost, IMPOSSIBLE, NodeId};
use crate::util::context::CompileContext;
use crate::util::limits::{self, TooLarge};

/// Cases are the automaton's characters, so they must stay below the surrogates.
const MAX_CASES: usize = 0xD800;

/// An array's shape before it is known which of its cases anything satisfies.
pub(super) struct PendingArray {
    pub node: NodeId,
    pub cases: Vec<PendingCase>,
    dfa: Arc<Dfa>,
    pub min: u32,
    max: u32,
    /// `Some(false)` if an item has to repeat.
    pub unique: Option<bool>,
    /// The index from which the same rules apply to every item. The items from there on are the array's tail.
    pub tail: u32,
    /// The most items of the tail that can be needed to meet the conditions.
    pub counted: u32,
}

/// A [`Case`] of the item at `position`. The position [`PendingArray::tail`] stands for all later ones too.
pub(super) struct PendingCase {
    pub node: NodeId,
    pub position: u32,
    /// The number of its values, if they must not repeat and are fewer than the array may need.
    pub supply: Option<u32>,
}

/// An atom whose truth value flips once `threshold` items have counted towards it.
struct ItemCounter {
    atom: FormulaId,
    threshold: u32,
    /// `contains` counts the items that meet its predicate, and becomes true; `items` counts those that fail, and
    /// becomes false.
    is_contains: bool,
}

/// A state of the automaton: the next item's position, what remains of the conditions, and each counter's count.
type State = (u32, FormulaId, SmallVec<[u32; 4]>);

impl Builder<'_, '_> {
    /// The automaton for the arrays that satisfy `formula`. `None` if there are trivially none.
    pub(super) fn array(&mut self, node: NodeId, formula: FormulaId) -> Result<Option<PendingArray>> {
        let facts = self.algebra.facts(&self.algebra.formulas.conjuncts(formula))?;
        let conditions = self.algebra.formulas.and(facts.rest.iter().copied());
        let (mut counters, mut ranges) = (Vec::new(), Vec::new());
        ranges.extend(facts.item_rules.iter().map(|&(from, before, predicate)| (from, before, None, predicate)));
        for (id, atom) in self.algebra.formulas.atoms(conditions) {
            let (from, before, threshold, predicate) = match atom {
                Atom::Items { from, before, predicate } => (from, before, 1, predicate),
                Atom::Contains(least, predicate) => (0, UNBOUNDED, least, predicate),
                _ => continue,
            };
            ranges.push((from, before, Some(id), predicate));
            counters.push(ItemCounter { atom: id, threshold, is_contains: matches!(atom, Atom::Contains(..)) });
        }
        let bounds = ranges.iter().flat_map(|range| [range.0, range.1]);
        let tail = bounds.filter(|&bound| bound != UNBOUNDED).max().unwrap_or(0).min(facts.max);
        let mut rules = vec![(Algebra::FREE, Vec::new()); tail as usize + 1];
        for (from, before, atom, predicate) in ranges {
            for (value, atoms) in rules.iter_mut().take(before as usize).skip(from as usize) {
                self.algebra.spend(1)?;
                match atom {
                    Some(atom) => atoms.push((atom, predicate)),
                    None => *value = self.algebra.and(*value, predicate)?,
                }
            }
        }
        let (mut cases, mut by_position) = (Vec::new(), Vec::new());
        for (position, (value, atoms)) in (0..).zip(rules) {
            let found = self.cases(value, &atoms)?;
            let first = cases.len() as u32;
            cases.extend(found.iter().map(|case| PendingCase { node: self.node(case.value), position, supply: None }));
            by_position.push((first, found));
        }
        TooLarge::check(cases.len(), MAX_CASES, "kinds of item in one array")?;
        self.meter.add(2 * (size_of::<PendingArray>() + size_of::<ArrayShape>()) + 3 * size_of_val(&cases[..]))?;

        let mut states = 0;
        let start: State = (0, conditions, counters.iter().map(|_| 0).collect());
        let language = Dfa::explore(self.algebra.cx, start, |state, moves| {
            states += 1;
            TooLarge::check(
                states,
                limits::MAX_CONDITION_STATES + tail as usize,
                "states for the conditions on one array",
            )?;
            let (first, cases) = &by_position[state.0 as usize];
            self.algebra.spend(cases.len() * (1 + counters.len()))?;
            for (index, case) in (*first..).zip(cases) {
                let next = after_item(&mut self.algebra.formulas, &counters, state, case, tail);
                moves.extend((next.1 != NEVER).then_some((index, index, next)));
            }
            let at_end =
                |atom| counters.iter().find(|counter| counter.atom == atom).map(|counter| !counter.is_contains);
            Ok(self.algebra.formulas.assign(state.1, u64::MAX, at_end) == ALWAYS)
        })?;
        if !counters.is_empty() {
            let planned = states.saturating_mul(facts.min as usize);
            TooLarge::check(
                planned,
                limits::MAX_CONDITION_STATES,
                "states for the conditions and the least length of one array",
            )?;
        }
        let counted = counters.iter().fold(0u32, |sum, counter| sum.saturating_add(counter.threshold));
        Ok(language.map(|dfa| PendingArray {
            node,
            cases,
            dfa,
            min: facts.min,
            max: facts.max,
            unique: facts.unique,
            tail,
            counted,
        }))
    }
}

/// The state after one more item, which is of this `case`.
fn after_item(formulas: &mut Formulas, counters: &[ItemCounter], state: &State, case: &Case, tail: u32) -> State {
    let (position, mut conditions, mut counts) = state.clone();
    for (counter, count) in counters.iter().zip(&mut counts) {
        if case.fails.contains(&counter.atom) != counter.is_contains {
            *count += 1;
        }
        if *count == counter.threshold {
            conditions = formulas.assign(conditions, atom_bit(counter.atom), |atom| {
                (atom == counter.atom).then_some(counter.is_contains)
            });
        }
    }
    if !counters.is_empty() {
        // A count that no longer matters would only multiply the states.
        let open = formulas.parts(&[conditions]);
        counters
            .iter()
            .zip(&mut counts)
            .filter(|(counter, _)| !open.contains(&counter.atom))
            .for_each(|(_, count)| *count = 0);
    }
    ((position + 1).min(tail), conditions, counts)
}

impl PendingArray {
    /// The shape with only the cases that something satisfies. `None` if no array is left.
    pub fn shape(&self, cx: &CompileContext<'_>, costs: &[Cost]) -> std::result::Result<Option<ArrayShape>, TooLarge> {
        let is_live = |case: &PendingCase| costs[case.node as usize] != IMPOSSIBLE;
        let scarce: Vec<u32> =
            (0..).zip(&self.cases).filter(|case| case.1.supply.is_some()).map(|case| case.0).collect();
        let language = if scarce.is_empty() && self.cases.iter().all(is_live) {
            Some(self.dfa.clone())
        } else {
            Dfa::explore(cx, (Dfa::START, vec![0; scarce.len()]), |(state, used), moves| {
                for edge in self.dfa.edges(*state) {
                    for index in (edge.lo..=edge.hi).filter(|&index| is_live(&self.cases[index as usize])) {
                        let mut used = used.clone();
                        if let Ok(at) = scarce.binary_search(&index) {
                            used[at] += 1;
                            if Some(used[at]) > self.cases[index as usize].supply {
                                continue;
                            }
                        }
                        moves.push((index, index, (edge.to, used)));
                    }
                }
                Ok(self.dfa.accepts(*state))
            })?
        };
        let min = if self.unique == Some(false) { self.min.max(2) } else { self.min };
        let Some(automaton) = language.map(|dfa| LengthBoundedDfa::new(cx, dfa, min, self.max)).transpose()?.flatten()
        else {
            return Ok(None);
        };
        let cases = self.cases.iter().map(|case| case.node).collect();
        Ok(Some(ArrayShape {
            node: self.node,
            cases,
            automaton,
            unique: self.unique == Some(true),
            repeats: self.unique == Some(false),
        }))
    }
}
