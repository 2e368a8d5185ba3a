//! Finds what a conjunction says unconditionally about an object or an array, and simplifies its other conjuncts by
//! that, as unit propagation does in a SAT solver.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Result;
use super::algebra::{Algebra, ConjunctionId};
use super::formula::{ALWAYS, Atom, Formula, FormulaId, NEVER, Polarity, Predicate, constant};
use super::keyword::{FALSE, UNDECIDED};
use crate::automata::dfa::UNBOUNDED;

/// What holds unconditionally of the member with one key.
#[derive(Default)]
pub(super) struct KeyFacts {
    pub required: bool,
    pub predicates: SmallVec<[Predicate; 2]>,
}

/// The conjuncts of a formula that are single atoms or their negations, sorted by kind, and the rest of them.
#[derive(Default)]
pub(super) struct Facts {
    pub keys: FxHashMap<Rc<str>, KeyFacts>,
    /// Predicates on all members whose keys are in a set, by the set's index in [`Algebra::key_sets`].
    pub key_rules: Vec<(u32, Predicate)>,
    /// Predicates on all items with an index in `from..before`, as `(from, before, predicate)`.
    pub item_rules: Vec<(u32, u32, Predicate)>,
    pub min: u32,
    pub max: u32,
    /// `Some(false)` if an item has to repeat.
    pub unique: Option<bool>,
    /// The conditions: the conjuncts that are none of the above, and no style hints.
    pub rest: Vec<FormulaId>,
}

impl Algebra<'_> {
    pub(super) fn facts(&mut self, conjuncts: &[FormulaId]) -> Result<Facts> {
        self.spend(conjuncts.len())?;
        let mut facts = Facts { max: UNBOUNDED, ..Facts::default() };
        for &conjunct in conjuncts {
            match self.formulas.as_unit(conjunct) {
                Some((Atom::Key(key, predicate), _, holds)) => {
                    let known = facts.keys.entry(key.clone()).or_default();
                    known.required |= !holds;
                    known.predicates.extend(
                        (holds || predicate.schema != FALSE)
                            .then(|| if holds { *predicate } else { predicate.negated() }),
                    );
                }
                Some((&Atom::Keys(set, predicate), _, true)) => facts.key_rules.push((set, predicate)),
                Some((&Atom::Items { from, before, predicate }, _, true)) => {
                    facts.item_rules.push((from, before, predicate))
                }
                Some((&Atom::AtLeast(count), _, true)) => facts.min = facts.min.max(count),
                Some((&Atom::AtLeast(count), _, false)) => facts.max = facts.max.min(count - 1),
                Some((Atom::Unique, _, holds)) => facts.unique = Some(holds),
                _ if conjunct == ALWAYS || matches!(self.formulas.get(conjunct), Formula::StyleHint(_)) => {}
                _ => facts.rest.push(conjunct),
            }
        }
        Ok(facts)
    }

    /// The conjunction of the predicates that the facts put on the member with this key.
    pub(super) fn value_of(&mut self, facts: &Facts, key: &str) -> Result<ConjunctionId> {
        self.spend(1 + facts.key_rules.len())?;
        let mut value =
            self.and_all(Self::FREE, facts.keys.get(key).iter().flat_map(|known| known.predicates.iter().copied()))?;
        for &(set, predicate) in &facts.key_rules {
            if self.key_sets[set as usize].contains(key) {
                value = self.and(value, predicate)?;
            }
        }
        Ok(value)
    }

    /// Simplifies each conjunct by the others' facts until nothing changes. `NEVER` if they contradict each other.
    ///
    /// This is where a discriminator proves the branches of a `oneOf` apart, so that no negation is left of them.
    pub(super) fn simplify(&mut self, mut formula: FormulaId) -> Result<FormulaId> {
        // Looking at required keys alone is cheap, and usually enough.
        let mut thorough = false;
        loop {
            let conjuncts = self.formulas.conjuncts(formula);
            if conjuncts
                .iter()
                .all(|&part| self.formulas.as_unit(part).is_some() || self.formulas.operands(part).is_empty())
                && !thorough
            {
                return Ok(formula);
            }
            let facts = self.facts(&conjuncts)?;
            let required: Vec<&Rc<str>> = facts.keys.iter().filter(|key| key.1.required).map(|key| key.0).collect();
            for key in &required {
                let value = self.value_of(&facts, key)?;
                if self.is_trivially_empty(value) {
                    return Ok(NEVER);
                }
            }
            let mut known = FxHashMap::default();
            let mut parts = conjuncts.to_vec();
            let mut open = facts.rest.iter().peekable();
            for part in parts.iter_mut().filter(|part| open.next_if_eq(&&**part).is_some()) {
                for (id, atom) in self.formulas.atoms(*part) {
                    if let std::collections::hash_map::Entry::Vacant(entry) = known.entry(id) {
                        entry.insert(self.reduce(&facts, &required, &atom, thorough)?.unwrap_or(id));
                    }
                }
                let mut leaf = |_: &mut _, leaf| Ok(known.get(&leaf).copied().unwrap_or(leaf));
                let rewritten: Result<_> =
                    self.formulas.rewrite(*part, &mut FxHashMap::default(), &|flags| flags.atoms != 0, &mut leaf);
                *part = rewritten?;
            }
            let settled = if facts.min > facts.max { NEVER } else { self.formulas.and(parts) };
            if settled == NEVER || (settled == formula && thorough) {
                return Ok(settled);
            }
            (thorough, formula) = (thorough || settled == formula, settled);
        }
    }

    /// A simpler formula that, given the facts, says the same as `atom`.
    fn reduce(
        &mut self,
        facts: &Facts,
        required: &[&Rc<str>],
        atom: &Atom,
        thorough: bool,
    ) -> Result<Option<FormulaId>> {
        Ok(match *atom {
            Atom::AtLeast(count) => (count <= facts.min || count > facts.max).then(|| constant(count <= facts.min)),
            Atom::Unique => facts.unique.or((facts.max < 2).then_some(true)).map(constant),
            Atom::Key(ref key, predicate) => {
                let is_required = facts.keys.get(key).is_some_and(|known| known.required);
                if !is_required && !thorough {
                    return Ok(None);
                }
                let value = self.value_of(facts, key)?;
                if self.is_trivially_empty(value) {
                    Some(ALWAYS)
                } else if self.rules_out(value, predicate)? {
                    Some(if is_required { NEVER } else { self.formulas.lacks(key) })
                } else {
                    // A styled predicate still has keys to declare, even where it cannot fail.
                    let may_go = predicate.polarity != Polarity::Styled || self.conjunction(value).is_scalar();
                    (may_go && self.rules_out(value, predicate.negated())?).then_some(ALWAYS)
                }
            }
            Atom::Keys(set, predicate) if predicate.schema != UNDECIDED => {
                self.spend(required.len())?;
                for key in required {
                    if self.key_sets[set as usize].contains(key) {
                        let value = self.value_of(facts, key)?;
                        if self.rules_out(value, predicate)? {
                            return Ok(Some(NEVER));
                        }
                    }
                }
                facts.key_rules.contains(&(set, predicate)).then_some(ALWAYS)
            }
            Atom::Items { from, before, predicate } => {
                (from >= facts.max || facts.item_rules.contains(&(from, before, predicate))).then_some(ALWAYS)
            }
            Atom::Keys(..) | Atom::Contains(..) => None,
        })
    }
}
