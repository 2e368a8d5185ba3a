//! Compiles the conditions on an object into a [`Diagram`].
//!
//! A state of the diagram is what remains of the formula after the answers so far. Members are asked about in the order
//! in which the formula mentions them, so a clause is settled before the next begins and independent ones add up
//! instead of multiplying.

use rustc_hash::FxHashMap;

use super::Result;
use super::build::{Builder, Case};
use super::formula::{ALWAYS, Atom, FormulaId, NEVER, atom_bit};
use crate::automata::dfa::UNBOUNDED;
use crate::json::object::{Member, ObjectShape};
use crate::json::plan::{Diagram, Layer};
use crate::util::bits;
use crate::util::limits::{self, TooLarge};

/// A layer before it has states.
struct Question<'c> {
    member: Member,
    case: usize,
    /// For each branch but the first, the atoms that it makes false.
    answers: &'c [Case],
}

impl Builder<'_, '_> {
    /// `asked` has the members that can make an atom false. Returns whether the conditions can be met at all.
    pub(super) fn add_diagram(
        &mut self,
        shape: &mut ObjectShape,
        conditions: FormulaId,
        asked: &[(Member, Vec<Case>)],
    ) -> Result<bool> {
        if conditions == ALWAYS {
            return Ok(true);
        }
        let rank: FxHashMap<FormulaId, usize> =
            self.algebra.formulas.atoms(conditions).into_iter().map(|atom| atom.0).zip(0..).collect();
        let (mut questions, mut case_bits) = (Vec::new(), 0);
        for (member, cases) in asked {
            let first_bit = Some(case_bits as u32);
            case_bits += cases.len();
            match *member {
                Member::Named(rank) => {
                    shape.keys[rank as usize].cases.first_bit = first_bit;
                    questions.push(Question { member: *member, case: 0, answers: cases });
                }
                Member::Other(region) => {
                    shape.regions[region as usize].cases.first_bit = first_bit;
                    questions.extend((0..cases.len()).map(|case| Question {
                        member: *member,
                        case,
                        answers: &cases[case..=case],
                    }));
                }
            }
        }
        let atoms_of =
            |question: &Question<'_>| question.answers.iter().flat_map(|case| case.fails.clone()).collect::<Vec<_>>();
        // An atom on many keys says little about where each belongs, so a key goes with an atom of its own if it has one.
        let is_wide = |atom: FormulaId| !matches!(self.algebra.formulas.as_unit(atom), Some((Atom::Key(..), ..)));
        questions.sort_by_cached_key(|question| {
            atoms_of(question).into_iter().map(|atom| (is_wide(atom), rank[&atom])).min().map(|first| first.1)
        });
        // An atom that nothing has made false holds once the last question that could has passed.
        let last: FxHashMap<FormulaId, usize> = questions
            .iter()
            .enumerate()
            .flat_map(|(at, question)| atoms_of(question).into_iter().map(move |atom| (atom, at)))
            .collect();

        let mut states = vec![
            self.algebra.formulas.assign(conditions, u64::MAX, |atom| (!last.contains_key(&atom)).then_some(true)),
        ];
        let (mut layers, mut total) = (Vec::new(), 0);
        for (at, question) in questions.iter().enumerate() {
            let touched = atoms_of(question).into_iter().fold(0, |bits, atom| bits | atom_bit(atom));
            let is_required =
                matches!(question.member, Member::Named(rank) if bits::get(&shape.required, rank as usize));
            let (mut ids, mut next) = (FxHashMap::default(), Vec::new());
            for state in std::mem::take(&mut states) {
                for fails in [None].into_iter().chain(question.answers.iter().map(|case| Some(&case.fails))) {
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
                self.algebra.spend(question.answers.len())?;
            }
            total += states.len();
            TooLarge::check(total, limits::CONDITION_STATES, "states for the conditions on one object")?;
            layers.push(Layer {
                member: question.member,
                case: question.case,
                branches: question.answers.len() + 1,
                next,
            });
        }
        // Planning keeps a number of members beside each state.
        let tallies =
            1 + shape.min as usize + if shape.max == UNBOUNDED { 0 } else { layers.len().min(shape.max as usize) };
        TooLarge::check(
            total.saturating_mul(tallies),
            10 * limits::CONDITION_STATES,
            "states for the conditions and counts of one object",
        )?;
        shape.diagram = (!layers.is_empty()).then_some(Diagram { layers, case_bits });
        Ok(states == [ALWAYS])
    }
}
