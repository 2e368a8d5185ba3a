//! Compiles the conditions on an object into a [`Diagram`]: a decision diagram whose layers each test one member.
//!
//! A state of the diagram is what remains of the formula after the tests so far. Members are tested in the order in
//! which the formula mentions them, so a clause is decided before the next begins, and the states of independent
//! clauses add up instead of multiplying.

use rustc_hash::FxHashMap;

use super::Result;
use super::build::{Builder, Case};
use super::formula::{ALWAYS, Atom, FormulaId, NEVER, atom_bit};
use crate::automata::dfa::UNBOUNDED;
use crate::json::object::{Member, ObjectShape};
use crate::json::plan::{Diagram, Layer};
use crate::util::bits;
use crate::util::limits::{self, TooLarge};
use crate::util::sort::CompactSort;

/// A layer of the diagram before it has states: the test of one named key, or of one case of a region of keys.
struct PendingLayer<'c> {
    member: Member,
    case: usize,
    /// The case that each branch but the first stands for. The first branch is for a member that is absent.
    outcomes: &'c [Case],
}

impl Builder<'_, '_> {
    /// Gives `shape` the diagram of `conditions`, and returns whether they can be met at all. `tested` has the members
    /// that can make an atom false, with their cases.
    pub(super) fn add_diagram(
        &mut self,
        shape: &mut ObjectShape,
        conditions: FormulaId,
        tested: &[(Member, Vec<Case>)],
    ) -> Result<bool> {
        if conditions == ALWAYS {
            return Ok(true);
        }
        let rank: FxHashMap<FormulaId, usize> =
            self.algebra.formulas.atoms(conditions).into_iter().map(|atom| atom.0).zip(0..).collect();
        let (mut pending, mut case_bits) = (Vec::new(), 0);
        for (member, cases) in tested {
            let first_bit = Some(case_bits as u32);
            case_bits += cases.len();
            match *member {
                Member::Named(rank) => {
                    shape.keys[rank as usize].cases.first_bit = first_bit;
                    pending.push(PendingLayer { member: *member, case: 0, outcomes: cases });
                }
                Member::Other(region) => {
                    shape.regions[region as usize].cases.first_bit = first_bit;
                    pending.extend((0..cases.len()).map(|case| PendingLayer {
                        member: *member,
                        case,
                        outcomes: &cases[case..=case],
                    }));
                }
            }
        }
        let atoms_of =
            |layer: &PendingLayer<'_>| layer.outcomes.iter().flat_map(|case| case.fails.clone()).collect::<Vec<_>>();
        // An atom on many keys says little about where each belongs, so a key goes with an atom of its own if it has
        // one.
        let is_wide = |atom: FormulaId| !matches!(self.algebra.formulas.as_unit(atom), Some((Atom::Key(..), ..)));
        let first_atom = |layer: &PendingLayer<'_>| {
            atoms_of(layer).into_iter().map(|atom| (is_wide(atom), rank[&atom])).min().map(|first| first.1)
        };
        let mut keyed: Vec<_> = pending.drain(..).map(|layer| (first_atom(&layer), layer)).collect();
        keyed.compact_sort_by_key(|keyed| keyed.0);
        pending.extend(keyed.into_iter().map(|keyed| keyed.1));
        // An atom that nothing has made false is true after the last layer that could make it false.
        let last: FxHashMap<FormulaId, usize> = pending
            .iter()
            .enumerate()
            .flat_map(|(at, layer)| atoms_of(layer).into_iter().map(move |atom| (atom, at)))
            .collect();

        let mut states = vec![
            self.algebra.formulas.assign(conditions, u64::MAX, |atom| (!last.contains_key(&atom)).then_some(true)),
        ];
        let (mut layers, mut total) = (Vec::new(), 0);
        for (at, layer) in pending.iter().enumerate() {
            let touched = atoms_of(layer).into_iter().fold(0, |bits, atom| bits | atom_bit(atom));
            let is_required = matches!(layer.member, Member::Named(rank) if bits::get(&shape.required, rank as usize));
            let (mut ids, mut next) = (FxHashMap::default(), Vec::new());
            for state in std::mem::take(&mut states) {
                for fails in [None].into_iter().chain(layer.outcomes.iter().map(|case| Some(&case.fails))) {
                    let value = |atom| match fails {
                        Some(fails) if fails.contains(&atom) => Some(false),
                        _ => (last.get(&atom) == Some(&at)).then_some(true),
                    };
                    let rest = if is_required && fails.is_none() {
                        NEVER
                    } else {
                        self.algebra.formulas.assign(state, touched, value)
                    };
                    next.push(match rest {
                        NEVER => Layer::FAILS,
                        _ => *ids.entry(rest).or_insert_with(|| {
                            states.push(rest);
                            states.len() as u32 - 1
                        }),
                    });
                }
                self.algebra.spend(layer.outcomes.len())?;
            }
            total += states.len();
            TooLarge::check(total, limits::MAX_CONDITION_STATES, "states for the conditions on one object")?;
            // Beside the layer itself, its member has a node for each case.
            self.meter.add(2 * (size_of::<Layer>() + size_of_val(&next[..]) + 4 * layer.outcomes.len()))?;
            layers.push(Layer { member: layer.member, case: layer.case, branches: layer.outcomes.len() + 1, next });
        }
        // Planning an object's ending pairs each state with a count of members, which multiplies the states.
        let tallies =
            1 + shape.min as usize + if shape.max == UNBOUNDED { 0 } else { layers.len().min(shape.max as usize) };
        // So do the keys that are left of a region, once they are too few for all of its cases.
        let spendings = shape.regions.iter().filter(|region| region.cases.nodes.len() > 1).filter_map(|region| {
            let (size, cases) = (region.size? as usize, region.cases.nodes.len());
            Some(if size < shape.min as usize + cases { size + 1 } else { cases - 1 })
        });
        TooLarge::check(
            spendings.fold(total.saturating_mul(tallies), usize::saturating_mul),
            10 * limits::MAX_CONDITION_STATES,
            "states for the conditions and counts of one object",
        )?;
        shape.diagram = (!layers.is_empty()).then_some(Diagram { layers, case_bits });
        Ok(states == [ALWAYS])
    }
}
