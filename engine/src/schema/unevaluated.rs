//! Compiles `unevaluatedProperties` and `unevaluatedItems` to formulas.
//!
//! A member is evaluated if a subschema that the value satisfies speaks of it. Which subschemas those are depends on
//! the value, so each part that one covers comes with the condition under which it counts.

use std::rc::Rc;

use super::Result;
use super::algebra::{Algebra, ValueSet};
use super::formula::{ALWAYS, FormulaId, NEVER};
use super::keyword::{Keyword, Rule, SchemaId};
use super::strings::StringSet;
use crate::automata::dfa::{SetOp, UNBOUNDED};
use crate::util::limits::{self, TooLarge};
use crate::util::sort::CompactSort;

/// The members and items that some keywords evaluate, each part with the condition under which they do.
#[derive(Default)]
pub(super) struct Coverage {
    keys: Vec<(FormulaId, StringSet)>,
    /// The items before an index.
    prefixes: Vec<(FormulaId, u32)>,
    /// The items that satisfy a schema.
    matches: Vec<(FormulaId, SchemaId)>,
}

impl Algebra<'_> {
    pub(super) fn unevaluated_properties(&mut self, schema: SchemaId, siblings: &[Keyword]) -> Result<FormulaId> {
        let coverage =
            self.cover(siblings.iter().filter(|other| !matches!(other.rule, Rule::UnevaluatedProperties(_))))?;
        // Sets of keys, each with the condition under which it is evaluated.
        let mut groups = vec![(NEVER, StringSet::ALL)];
        for (condition, covered) in &coverage.keys {
            for (known, keys) in std::mem::take(&mut groups) {
                self.spend(keys.size() + covered.size())?;
                let inside = (self.formulas.or([known, *condition]), keys.combine(self.cx, SetOp::And, covered)?);
                let outside = (known, keys.combine(self.cx, SetOp::Minus, covered)?);
                groups.extend(
                    [inside, outside].into_iter().filter(|group| group.0 != ALWAYS && !group.1.is_trivially_empty()),
                );
            }
        }
        let mut parts = Vec::new();
        for (evaluated, keys) in groups {
            let valid = self.members(keys, schema)?;
            parts.push(self.formulas.or([evaluated, valid]));
        }
        Ok(self.formulas.and(parts))
    }

    pub(super) fn unevaluated_items(&mut self, schema: SchemaId, siblings: &[Keyword]) -> Result<FormulaId> {
        let coverage = self.cover(siblings.iter().filter(|other| !matches!(other.rule, Rule::UnevaluatedItems(_))))?;
        let surely =
            coverage.prefixes.iter().filter(|prefix| prefix.0 == ALWAYS).map(|prefix| prefix.1).max().unwrap_or(0);
        let longer = coverage.prefixes.iter().copied().filter(|prefix| prefix.1 > surely);
        let prefixes: Vec<_> = [(ALWAYS, surely)].into_iter().chain(longer).collect();
        let (certain, doubtful): (Vec<_>, Vec<_>) =
            coverage.matches.iter().copied().partition(|found| found.0 == ALWAYS);
        let subsets = 1usize.checked_shl(doubtful.len() as u32).unwrap_or(usize::MAX);
        TooLarge::check(subsets, limits::MAX_VALUE_CASES, "combinations of \"contains\"")?;
        // Covering more only helps, so it is enough that some choice of parts counts and leaves only valid items.
        let mut choices = Vec::new();
        for subset in 0..subsets {
            let chosen: Vec<_> = crate::util::bits::ones_of(subset as u64)
                .map(|index| doubtful[index])
                .chain(certain.iter().copied())
                .collect();
            let options = chosen.iter().map(|found| found.1).chain([schema]).collect();
            let item = if chosen.is_empty() {
                schema
            } else {
                self.schemas.synthetic(self.schemas.value(schema), vec![Rule::AnyOf(options)])
            };
            for &(condition, length) in &prefixes {
                let valid = if length == UNBOUNDED { ALWAYS } else { self.items(length, UNBOUNDED, item)? };
                choices.push(self.formulas.and(chosen.iter().map(|found| found.0).chain([condition, valid])));
            }
        }
        Ok(self.formulas.or(choices))
    }

    /// What these keywords evaluate, by themselves and through their in-place subschemas.
    fn cover<'k>(&mut self, keywords: impl Iterator<Item = &'k Keyword>) -> Result<Coverage> {
        let mut coverage = Coverage::default();
        for Keyword { rule, .. } in keywords {
            match rule {
                Rule::Properties(_) | Rule::PatternProperties(_) => coverage.keys.push((ALWAYS, self.keys_of(rule)?)),
                Rule::AdditionalProperties(_) | Rule::UnevaluatedProperties(_) => {
                    coverage.keys.push((ALWAYS, StringSet::ALL))
                }
                Rule::PrefixItems(schemas) => coverage.prefixes.push((ALWAYS, schemas.len() as u32)),
                Rule::Items(..) | Rule::UnevaluatedItems(_) => coverage.prefixes.push((ALWAYS, UNBOUNDED)),
                Rule::Contains { schema, evaluates: true, .. } => coverage.matches.push((ALWAYS, *schema)),
                Rule::AllOf(schemas) => {
                    for &schema in schemas {
                        self.include(&mut coverage, schema, &ValueSet::ANYTHING)?;
                    }
                }
                Rule::AnyOf(schemas) | Rule::OneOf(schemas) => {
                    for &schema in schemas {
                        let holds = self.value_set(schema)?;
                        self.include(&mut coverage, schema, &holds)?;
                    }
                }
                Rule::If { condition, then, otherwise } => {
                    let holds = self.value_set(*condition)?;
                    let fails = self.negation(&holds)?;
                    for (schema, when) in [(condition, &*holds), (then, &holds), (otherwise, &fails)] {
                        self.include(&mut coverage, *schema, when)?;
                    }
                }
                Rule::DependentSchema(entry) => {
                    let present = ValueSet { object: self.formulas.has(&entry.key), ..ValueSet::NOTHING };
                    self.include(&mut coverage, entry.schema, &present)?;
                }
                _ => {}
            }
        }
        // What is covered for sure goes first, so that it is not divided by conditions that do not matter.
        coverage.keys.compact_sort_by_key(|keys| keys.0 != ALWAYS);
        Ok(coverage)
    }

    /// Adds what `schema` evaluates, for the values that satisfy `when`.
    fn include(&mut self, coverage: &mut Coverage, schema: SchemaId, when: &ValueSet) -> Result<()> {
        // This also reports a ring of references, and bounds the depth of the recursion below.
        self.value_set(schema)?;
        let schema = self.schemas.representative(schema)?;
        let inner = match self.coverage.get(&schema) {
            Some(known) => known.clone(),
            None => {
                let keywords = self.schemas.keywords(schema)?;
                let inner = Rc::new(self.cover(keywords.iter())?);
                self.coverage.insert(schema, inner.clone());
                inner
            }
        };
        let parts = inner.keys.len() + inner.prefixes.len() + inner.matches.len();
        self.bytes += 2 * parts * size_of::<(FormulaId, StringSet)>();
        self.spend(4 * parts)?;
        let (object, array) = (self.formulas.unstyled(when.object), self.formulas.unstyled(when.array));
        coverage
            .keys
            .extend(inner.keys.iter().map(|(condition, keys)| (self.formulas.and([object, *condition]), keys.clone())));
        coverage
            .prefixes
            .extend(inner.prefixes.iter().map(|&(condition, length)| (self.formulas.and([array, condition]), length)));
        coverage
            .matches
            .extend(inner.matches.iter().map(|&(condition, schema)| (self.formulas.and([array, condition]), schema)));
        Ok(())
    }
}
