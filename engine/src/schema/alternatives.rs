//! Divides the formula of an object or an array into alternatives, each of which becomes a shape.
//!
//! Branches that the author wrote are worth dividing: each has its own declared keys, and its values need not be told
//! apart from the others'. But independent conditions multiply, so past a small allowance they stay in the formula.

use super::Result;
use super::formula::{Atom, Formula, FormulaId, NEVER, atom_bit};
use super::meaning::Algebra;

/// Alternatives that are allowed besides twice the number of written branches.
const SPARE_ALTERNATIVES: usize = 8;

impl Algebra<'_> {
    /// Formulas whose union is `formula`. In each, counts and `uniqueItems` occur only as facts.
    pub(super) fn alternatives(&mut self, formula: FormulaId) -> Result<Vec<FormulaId>> {
        let conjuncts = self.formulas.conjuncts(formula);
        if conjuncts
            .iter()
            .all(|&part| self.formulas.as_unit(part).is_some() || self.formulas.operands(part).is_empty())
        {
            return Ok(if formula == NEVER { Vec::new() } else { vec![formula] });
        }
        let written: usize = self.formulas.parts(&[formula]).into_iter().map(|part| self.width(part)).sum();
        match self.divide(formula, Some(SPARE_ALTERNATIVES + 2 * written))? {
            Some(alternatives) => Ok(alternatives),
            None => Ok(self.divide(formula, None)?.unwrap_or_default()),
        }
    }

    /// The number of branches of a choice that is worth dividing; else 0.
    fn width(&self, part: FormulaId) -> usize {
        match self.formulas.get(part) {
            Formula::Or(branches) | Formula::One(branches) if self.formulas.traits(part).shapes_values => {
                branches.len()
            }
            _ => 0,
        }
    }

    /// Within an allowance, divides every choice, and gives `None` if that is not enough. Without one, divides only
    /// the widest of choices that stand side by side.
    fn divide(&mut self, formula: FormulaId, allowance: Option<usize>) -> Result<Option<Vec<FormulaId>>> {
        let mut found = Vec::new();
        // Each formula with the choices in it that are to stay.
        let mut pending = vec![(formula, false)];
        while let Some((formula, mut frozen)) = pending.pop() {
            let formula = self.settle(formula)?;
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

    /// Whether some key is required in every branch, and each lists other strings for it. [`Self::settle`] would find
    /// that too, but pair by pair.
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
                let value = self.and_all(own, self.demands(shared).clone().iter().copied())?;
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
        let Some((id, atom)) = atoms.find(|atom| atom.1.demand().is_none()) else { return Ok(Vec::new()) };
        let [holds, fails] = [true, false]
            .map(|value| self.formulas.assign(formula, atom_bit(id), |leaf| (leaf == id).then_some(value)));
        let denied = self.formulas.not(id);
        if atom != Atom::Unique {
            return Ok(vec![self.formulas.and([holds, id]), self.formulas.and([fails, denied])]);
        }
        // A repeat cannot always be enforced, so it is asked for only where nothing else will do.
        let nothing_else = self.formulas.not(holds);
        Ok(vec![
            self.formulas.and([holds, id]),
            self.formulas.and([holds, fails]),
            self.formulas.and([fails, denied, nothing_else]),
        ])
    }
}
