//! Divides the formula of an object or an array into alternatives, each of which becomes a shape.
//!
//! Branches that the author wrote are worth dividing: each has its own declared keys, and its values need not be told
//! apart from the others'. But independent conditions multiply, so past a small allowance they stay in the formula.

use super::Result;
use super::algebra::Algebra;
use super::formula::{Atom, Formula, FormulaId, NEVER, atom_bit};

/// A formula may have twice as many alternatives as the author wrote branches, and this many more.
const SPARE_ALTERNATIVES: usize = 8;

impl Algebra<'_> {
    /// Formulas whose union is `formula`. In each, counts and `uniqueItems` occur only as top-level conjuncts, never
    /// inside a condition.
    pub(super) fn alternatives(&mut self, formula: FormulaId) -> Result<Vec<FormulaId>> {
        let conjuncts = self.formulas.conjuncts(formula);
        if conjuncts
            .iter()
            .all(|&part| self.formulas.as_unit(part).is_some() || self.formulas.operands(part).is_empty())
        {
            return Ok(if formula == NEVER { Vec::new() } else { vec![formula] });
        }
        let branches: usize = self.formulas.parts(&[formula]).into_iter().map(|part| self.width(part)).sum();
        match self.divide(formula, Some(SPARE_ALTERNATIVES + 2 * branches))? {
            Some(alternatives) => Ok(alternatives),
            None => Ok(self.divide(formula, None)?.unwrap_or_default()),
        }
    }

    /// The number of branches of a choice that is worth dividing; else 0.
    fn width(&self, part: FormulaId) -> usize {
        match self.formulas.get(part) {
            Formula::Or(branches) | Formula::One(branches) if self.formulas.flags(part).shapes_values => branches.len(),
            _ => 0,
        }
    }

    /// Splits `formula` into alternatives. With an `allowance`, it splits every choice, and gives `None` if that makes
    /// more alternatives than allowed. Without one, it splits only the widest of the choices in one conjunction.
    fn divide(&mut self, formula: FormulaId, allowance: Option<usize>) -> Result<Option<Vec<FormulaId>>> {
        let mut found = Vec::new();
        // The flag tells that the formula comes from splitting the widest choice, so its other choices stay whole.
        let mut pending = vec![(formula, false)];
        while let Some((formula, mut frozen)) = pending.pop() {
            let formula = self.simplify(formula)?;
            if formula == NEVER || found.contains(&formula) {
                continue;
            }
            let conjuncts = self.formulas.conjuncts(formula);
            let choices: Vec<usize> = (0..conjuncts.len()).filter(|&at| self.width(conjuncts[at]) > 0).collect();
            let mut widest = choices.iter().rev().copied().max_by_key(|&at| self.width(conjuncts[at]));
            if allowance.is_none() && choices.len() > 1 {
                widest = widest.filter(|&at| !frozen && self.width(conjuncts[at]) > 2);
                frozen = true;
            }
            let parts = match widest {
                Some(at) => self.by_branch(&conjuncts, at)?,
                None => self.by_count(formula, &conjuncts)?,
            };
            if parts.is_empty() {
                found.push(formula);
                self.spend(found.len() / 8)?;
            }
            pending.extend(parts.into_iter().rev().map(|part| (part, frozen)));
            if allowance.is_some_and(|allowance| found.len() > allowance) {
                return Ok(None);
            }
        }
        Ok(Some(found))
    }

    /// One formula for each branch of the choice `conjuncts[at]`: all the conjuncts, with that branch for the choice.
    fn by_branch(&mut self, conjuncts: &[FormulaId], at: usize) -> Result<Vec<FormulaId>> {
        let branches = self.formulas.operands(conjuncts[at]).to_vec();
        let is_exclusive = matches!(self.formulas.get(conjuncts[at]), Formula::One(_))
            && !self.are_discriminated(conjuncts, &branches)?;
        let mut parts = conjuncts.to_vec();
        let mut found = Vec::new();
        for (index, &branch) in branches.iter().enumerate() {
            parts[at] = if is_exclusive { self.formulas.only(&branches, index) } else { branch };
            found.push(self.formulas.and(parts.iter().copied()));
            self.spend(0)?;
        }
        Ok(found)
    }

    /// Whether the branches have a discriminator: a key that all of them require, and for which no two list the same
    /// string. [`Self::simplify`] would prove them disjoint too, but pair by pair.
    pub(super) fn are_discriminated(&mut self, context: &[FormulaId], branches: &[FormulaId]) -> Result<bool> {
        let context = self.facts(context)?;
        let facts =
            branches.iter().map(|&branch| self.facts(&self.formulas.conjuncts(branch))).collect::<Result<Vec<_>>>()?;
        'keys: for key in facts[0].keys.keys() {
            let mut tags = rustc_hash::FxHashSet::default();
            for branch in &facts {
                let is_required =
                    [branch, &context].iter().any(|facts| facts.keys.get(key).is_some_and(|known| known.required));
                let (own, shared) = (self.value_of(branch, key)?, self.value_of(&context, key)?);
                let value = self.and_all(own, self.predicates(shared).clone().iter().copied())?;
                match self.conjunction(value).listed_strings() {
                    Some(names) if is_required && names.iter().all(|name| tags.insert(name.clone())) => {}
                    _ => continue 'keys,
                }
            }
            return Ok(true);
        }
        Ok(false)
    }

    /// Divides on a count or on uniqueness, if one of them is still part of a condition.
    fn by_count(&mut self, formula: FormulaId, conjuncts: &[FormulaId]) -> Result<Vec<FormulaId>> {
        let rest = self.facts(conjuncts)?.rest;
        let rest = self.formulas.and(rest);
        let mut atoms = self.formulas.atoms(rest).into_iter();
        let Some((id, atom)) = atoms.find(|atom| atom.1.predicate().is_none()) else { return Ok(Vec::new()) };
        let [holds, fails] = [true, false]
            .map(|value| self.formulas.assign(formula, atom_bit(id), |leaf| (leaf == id).then_some(value)));
        let denied = self.formulas.not(id);
        if atom != Atom::Unique {
            return Ok(vec![self.formulas.and([holds, id]), self.formulas.and([fails, denied])]);
        }
        // A repeated item cannot always be enforced, so it is asked for only where the formula cannot hold otherwise.
        let nothing_else = self.formulas.not(holds);
        Ok(vec![
            self.formulas.and([holds, id]),
            self.formulas.and([holds, fails]),
            self.formulas.and([fails, denied, nothing_else]),
        ])
    }
}
