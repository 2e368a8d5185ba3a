//! Enforces the keywords that an older draft overlooks: those beside `$ref`, and those of later drafts.
//!
//! Such a schema has two readings, its draft's and the one in which every keyword counts, and the default style allows
//! what is valid under both. Mostly the second only narrows the first, and is all that has to be compiled. But a
//! narrower schema under `not` is a wider whole, so there each reading is compiled by itself and both must hold.
//!
//! Overlooked keywords that leave no value, or cannot be enforced, stay overlooked, and `lint` says so.

use std::collections::BTreeSet;

use super::Result;
use super::algebra::{Algebra, ValueSet};
use super::formula::{FormulaId, NEVER};
use super::keyword::SchemaId;
use super::scalars::Scalars;
use crate::automata::dfa::SetOp;
use crate::json::program::{IMPOSSIBLE, Program};
use crate::json::syntax::Address;
use crate::util::limits::{self, TooLarge};

/// Which keywords of a schema count. A schema that leads to no overlooked keyword is always `Declared`, so that both
/// readings share it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum DraftMode {
    /// The keywords that its declared draft knows.
    Declared,
    /// Those, and the keywords that its draft overlooks.
    Latest,
    /// A value must be valid under both of the other modes. Such a schema is never negated.
    Both,
}

/// As `collect`, which would add a copy of the standard sort to the playground's download.
fn set_of(addresses: impl Iterator<Item = Address>) -> BTreeSet<Address> {
    let mut set = BTreeSet::new();
    set.extend(addresses);
    set
}

impl Algebra<'_> {
    /// The program with as many overlooked keywords as can be enforced, unless that is none. `self` has compiled the
    /// schema as its draft says. All are tried at once, and a group that fails is divided.
    pub(super) fn enforce_overlooked(&self) -> std::result::Result<Option<Program>, TooLarge> {
        let mut schemas = self.schemas.fresh()?;
        let holders = schemas.enforce(None);
        let holders = set_of(holders.iter().map(|&id| schemas.documents.address(schemas.value(id))));
        let mut pending = vec![Vec::from_iter(holders)];
        let (mut best, mut allowance) = (None::<Program>, limits::MAX_SCHEMA_WORK / 4 + 16 * self.formulas.work);
        while let Some(group) = pending.pop_if(|_| allowance > 0) {
            let kept = best.iter().flat_map(|program| &program.enforced);
            let mut trial = Algebra::new(schemas.fresh()?, &self.style);
            trial.writable = self.writable.clone();
            let outcome = trial.program_enforcing(set_of(kept.chain(&group).cloned()));
            self.cx.check()?;
            allowance = allowance.saturating_sub(trial.formulas.work + schemas.documents.len());
            match outcome {
                Ok(program) => best = Some(program),
                Err(empty) if group.len() > 1 => {
                    let (mut later, mut first): (Vec<_>, Vec<_>) = group.into_iter().partition(|at| empty.contains(at));
                    if first.is_empty() || later.is_empty() {
                        first.append(&mut later);
                        later = first.split_off(first.len() / 2);
                    }
                    pending.extend([later, first]);
                }
                Err(_) => {}
            }
        }
        Ok(best)
    }

    /// The program in which the overlooked keywords of these schemas count. The error holds those of the schemas that
    /// would have no value, if that is the cause.
    fn program_enforcing(&mut self, enforced: BTreeSet<Address>) -> std::result::Result<Program, BTreeSet<Address>> {
        let holders = self.schemas.enforce(Some(&enforced));
        let (program, nodes) = self.program_with(&holders).map_err(|_| BTreeSet::new())?;
        let empty = holders.iter().zip(nodes).filter(|&(_, node)| program.costs[node as usize] == IMPOSSIBLE);
        let empty = set_of(empty.map(|(&id, _)| self.schemas.documents.address(self.schemas.value(id))));
        if empty.is_empty() && program.costs[Program::ROOT as usize] != IMPOSSIBLE {
            Ok(Program { enforced, ..program })
        } else {
            Err(empty)
        }
    }

    /// The values of a `oneOf` under both readings: one branch holds in both, and no other in either. `parts` are the
    /// value sets of the `branches`.
    pub(super) fn one_of_both(&mut self, branches: &[SchemaId], parts: &[impl AsRef<ValueSet>]) -> Result<ValueSet> {
        let parts: Vec<&ValueSet> = parts.iter().map(AsRef::as_ref).collect();
        let mut scalars = self.join(SetOp::Or, &parts)?.scalars;
        let (mut arrays, mut objects): (Vec<_>, Vec<_>) = parts.iter().map(|part| (part.array, part.object)).unzip();
        for mode in [DraftMode::Declared, DraftMode::Latest] {
            let mut rivals = Vec::with_capacity(branches.len());
            for &branch in branches {
                let rival = self.schemas.in_mode(branch, mode);
                rivals.push(self.value_set(rival)?);
            }
            self.spend(rivals.iter().map(|rival| rival.scalars.size()).sum())?;
            let once = Scalars::exactly_one(&rivals.iter().map(|rival| &rival.scalars).collect::<Vec<_>>(), self.cx)?;
            scalars = scalars.combine(self.cx, SetOp::And, &once)?;
            self.exclude(&mut arrays, rivals.iter().map(|rival| rival.array).collect())?;
            self.exclude(&mut objects, rivals.iter().map(|rival| rival.object).collect())?;
        }
        Ok(ValueSet { scalars, array: self.formulas.or(arrays), object: self.formulas.or(objects) })
    }

    /// Adds to each of the `parts` that none of the other branches' `rivals` holds. A part implies its own rival.
    fn exclude(&mut self, parts: &mut [FormulaId], rivals: Vec<FormulaId>) -> Result<()> {
        let possible: Vec<_> = rivals.iter().copied().filter(|&rival| rival != NEVER).collect();
        if possible.len() < 2 || self.are_discriminated(&[], &possible)? {
            return Ok(());
        }
        let denials: Vec<_> = rivals.into_iter().map(|rival| self.formulas.not(rival)).collect();
        for (index, part) in parts.iter_mut().enumerate() {
            self.spend(denials.len())?;
            *part = self.formulas.and([*part].iter().chain(&denials[..index]).chain(&denials[index + 1..]).copied());
        }
        Ok(())
    }
}
