//! The [`ValueSet`] of each keyword.

use std::rc::Rc;

use super::Result;
use super::algebra::{Algebra, ValueSet};
use super::formula::{ALWAYS, Atom, FormulaId, Polarity, Predicate, StyleHint, constant};
use super::keyword::{Entry, FALSE, Keyword, Rule, SchemaId, SizeKind, UNDECIDED};
use super::overlooked::DraftMode;
use super::read::decimal;
use super::scalars::Scalars;
use super::strings::StringSet;
use crate::automata::back_references;
use crate::automata::dfa::{SetOp, UNBOUNDED};
use crate::automata::ecma::{self, PatternError};
use crate::automata::format::Format;
use crate::automata::number::{Decimal, NumberSet};
use crate::automata::weight;
use crate::json::syntax::{Content, ValueId};
use crate::{CompileError, CompileErrorKind, Diagnostic, Spelling};

/// The most bytes for each value of an `enum` while its set is built. A number becomes two boundaries.
const LISTED_VALUE_BYTES: usize = 128;

fn numbers(numbers: NumberSet) -> ValueSet {
    ValueSet { scalars: Scalars { numbers, ..Scalars::ALL }, ..ValueSet::ANYTHING }
}

fn strings(strings: StringSet) -> ValueSet {
    ValueSet { scalars: Scalars { strings, ..Scalars::ALL }, ..ValueSet::ANYTHING }
}

fn arrays(array: FormulaId) -> ValueSet {
    ValueSet { array, ..ValueSet::ANYTHING }
}

fn objects(object: FormulaId) -> ValueSet {
    ValueSet { object, ..ValueSet::ANYTHING }
}

fn types([null, boolean, integer, number, string, array, object]: [bool; 7], by_spelling: bool) -> ValueSet {
    let only_integers = integer && !number;
    let scalars = Scalars {
        literals: [null, boolean, boolean],
        numbers: match (number, integer) {
            (true, _) => NumberSet::ALL,
            (_, true) if by_spelling => NumberSet::ALL,
            (_, true) => NumberSet::multiples(Decimal::power_of_ten(0)),
            _ => NumberSet::NONE,
        },
        fractional: (only_integers && by_spelling).then_some(NumberSet::NONE),
        strings: if string { StringSet::ALL } else { StringSet::NONE },
        ..Scalars::NONE
    };
    ValueSet { scalars, array: constant(array), object: constant(object) }
}

impl Algebra<'_> {
    /// The values that one keyword allows. `siblings` are all the keywords of its schema.
    pub fn of_keyword(&mut self, keyword: &Keyword, siblings: &[Keyword]) -> Result<ValueSet> {
        Ok(match &keyword.rule {
            Rule::Nothing => ValueSet::NOTHING,
            Rule::Type { allowed, by_spelling } => types(*allowed, *by_spelling),
            Rule::Values(values) => self.values(values)?,
            Rule::Minimum(boundary) => numbers(NumberSet::after(boundary.clone())),
            Rule::Maximum(boundary) => numbers(NumberSet::before(boundary.clone())),
            Rule::MultipleOf(step) => numbers(NumberSet::multiples(step.clone())),
            Rule::AtLeast(kind, min) => self.sizes(*kind, *min, UNBOUNDED),
            Rule::AtMost(kind, max) => self.sizes(*kind, 0, *max),
            Rule::Pattern(source) => strings(self.pattern(source, keyword.at, false)?),
            Rule::Format(format) => self.format(format),
            Rule::AllOf(_) | Rule::AnyOf(_) | Rule::OneOf(_) | Rule::Not(_) | Rule::If { .. } => {
                self.logic(&keyword.rule)?
            }
            Rule::PrefixItems(_) | Rule::Items(..) | Rule::Contains { .. } => arrays(self.array_rule(&keyword.rule)?),
            Rule::UniqueItems => arrays(self.formulas.atom(Atom::Unique)),
            Rule::UnevaluatedItems(schema) => arrays(self.unevaluated_items(*schema, siblings)?),
            rule => {
                let formula = self.object_rule(rule, siblings)?;
                let hint = self.hint_for(rule);
                objects(self.formulas.and([hint, formula]))
            }
        })
    }

    /// The values that `allOf`, `anyOf`, `oneOf`, `not` or `if` allows.
    fn logic(&mut self, rule: &Rule) -> Result<ValueSet> {
        let parts = rule.subschemas().into_iter().map(|schema| self.value_set(schema)).collect::<Result<Vec<_>>>()?;
        match rule {
            Rule::AllOf(_) => self.join(SetOp::And, &parts),
            Rule::AnyOf(_) => self.join(SetOp::Or, &parts),
            Rule::Not(_) => self.negation(&parts[0]),
            Rule::OneOf(branches) if branches.iter().any(|&branch| self.schemas.mode(branch) == DraftMode::Both) => {
                self.one_of_both(branches, &parts)
            }
            Rule::OneOf(_) => {
                self.spend(parts.iter().map(|part| part.scalars.size()).sum())?;
                Ok(ValueSet {
                    scalars: Scalars::exactly_one(
                        &parts.iter().map(|part| &part.scalars).collect::<Vec<_>>(),
                        self.cx,
                    )?,
                    array: self.formulas.one(parts.iter().map(|part| part.array)),
                    object: self.formulas.one(parts.iter().map(|part| part.object)),
                })
            }
            _ if matches!(rule, Rule::If { then, otherwise, .. } if then == otherwise) => Ok(ValueSet::ANYTHING),
            _ => {
                let (holds, fails) = (self.unstyled(&parts[0]), self.negation(&parts[0])?);
                let branches =
                    [self.join(SetOp::And, &[&holds, &*parts[1]])?, self.join(SetOp::And, &[&fails, &*parts[2]])?];
                self.join(SetOp::Or, &branches)
            }
        }
    }

    fn sizes(&mut self, kind: SizeKind, min: u32, max: u32) -> ValueSet {
        let enough = self.formulas.atom(Atom::AtLeast(min));
        let too_many = max.checked_add(1).map_or(constant(false), |above| self.formulas.atom(Atom::AtLeast(above)));
        let few_enough = self.formulas.not(too_many);
        match kind {
            SizeKind::String => strings(StringSet::lengths(min, max)),
            SizeKind::Array => arrays(self.formulas.and([enough, few_enough])),
            SizeKind::Object => objects(self.formulas.and([enough, few_enough])),
        }
    }

    fn format(&self, format: &Format) -> ValueSet {
        let scalars = Scalars {
            strings: StringSet::counted(&format.surely),
            possible: format.at_most.as_ref().map(StringSet::counted),
            plain: (self.style.spelling == Spelling::Plain).then(|| format.plain().map(StringSet::counted)).flatten(),
            ..Scalars::ALL
        };
        ValueSet { scalars, ..ValueSet::ANYTHING }
    }

    /// The strings that hold a match of the pattern at `at`, which is a key or a value. Automata are cached, and
    /// with them their masks.
    pub fn pattern(&mut self, source: &str, at: ValueId, in_key: bool) -> Result<StringSet> {
        let compiled = self.cx.cached(("pattern", source), || {
            let too_large = |limit| PatternError {
                kind: CompileErrorKind::TooLarge,
                span: 0..source.len(),
                reason: format!("it needs {limit}"),
                help: "",
            };
            let _trees = weight::charge(source, self.cx).map_err(too_large)?;
            let (parsed, meter) = (ecma::parse(source)?, self.cx.meter());
            back_references::expand(parsed.pattern, &parsed.references, &meter)?
                .compile_unanchored(self.cx)
                .map_err(too_large)
        });
        let counted = compiled.map_err(|PatternError { kind, span, reason, .. }| {
            let (message, help) = match kind {
                CompileErrorKind::Malformed => (
                    "this pattern is not a valid regex",
                    "write it as for JavaScript, with each backslash doubled for JSON",
                ),
                CompileErrorKind::TooLarge => (
                    "this pattern is too large",
                    "anchor it with ^ and $, lower its counts, or move them to \"minLength\" and \"maxLength\"",
                ),
                _ => (
                    "this pattern cannot be enforced token by token",
                    "list the allowed values in \"enum\", or check this field after generation",
                ),
            };
            CompileError::new(
                kind,
                Diagnostic::new(message)
                    .at(self.schemas.documents.location_inside(at, in_key, span), reason)
                    .help(help),
            )
        })?;
        self.spend(counted.heap_bytes() / 256)?;
        Ok(StringSet::counted(&counted))
    }

    /// The values that an `enum` or a `const` lists.
    fn values(&mut self, values: &[ValueId]) -> Result<ValueSet> {
        self.spend(values.len())?;
        let _lists = self.cx.charge(values.len() * LISTED_VALUE_BYTES)?;
        let (mut literals, mut numbers, mut strings) = ([false; 3], Vec::new(), Vec::new());
        let (mut arrays, mut objects) = (Vec::new(), Vec::new());
        for &value in values {
            match self.schemas.documents.content(value).clone() {
                Content::Null => literals[0] = true,
                Content::Bool(value) => literals[if value { 1 } else { 2 }] = true,
                Content::Number => numbers.push(decimal(&self.schemas.documents, value)?),
                Content::String(string) => strings.push(string),
                Content::Array(items) => {
                    let length = items.len() as u32;
                    let rule = Rule::PrefixItems(items.iter().map(|&item| self.schemas.constant(item)).collect());
                    let parts = [self.array_rule(&rule)?, self.sizes(SizeKind::Array, length, length).array];
                    arrays.push(self.formulas.and(parts));
                }
                Content::Object(members) => {
                    let keys: Vec<_> = members.iter().map(|&at| self.schemas.documents.key(at).clone()).collect();
                    let entries = members.iter().zip(&keys).map(|(&at, key)| Entry {
                        key: key.clone(),
                        at,
                        schema: self.schemas.constant(at),
                    });
                    let rules =
                        [Rule::Properties(entries.collect()), Rule::Required(keys), Rule::AdditionalProperties(FALSE)];
                    let keywords = rules.map(|rule| Keyword { at: value, rule });
                    let parts = keywords
                        .iter()
                        .map(|keyword| Ok(self.of_keyword(keyword, &keywords)?.object))
                        .collect::<Result<Vec<_>>>()?;
                    objects.push(self.formulas.and(parts));
                }
            }
        }
        let scalars =
            Scalars { literals, numbers: NumberSet::of(numbers), strings: StringSet::of(strings), ..Scalars::NONE };
        Ok(ValueSet { scalars, array: self.formulas.or(arrays), object: self.formulas.or(objects) })
    }

    /// The formula that every item with an index in `from..before` satisfies `schema`.
    pub(super) fn items(&mut self, from: u32, before: u32, schema: SchemaId) -> Result<FormulaId> {
        let predicate = self.predicate(schema)?;
        Ok(self.formulas.atom(Atom::Items { from, before, predicate }))
    }

    fn array_rule(&mut self, rule: &Rule) -> Result<FormulaId> {
        let parts = match *rule {
            Rule::PrefixItems(ref schemas) => (0..)
                .zip(schemas)
                .map(|(index, &schema)| self.items(index, index + 1, schema))
                .collect::<Result<_>>()?,
            Rule::Items(from, schema) => vec![self.items(from, UNBOUNDED, schema)?],
            Rule::Contains { schema, min, max, .. } => {
                let predicate = self.predicate(schema)?;
                let above = max.and_then(|max| max.checked_add(1));
                let too_many =
                    above.map_or(constant(false), |above| self.formulas.atom(Atom::Contains(above, predicate)));
                vec![self.formulas.atom(Atom::Contains(min, predicate)), self.formulas.not(too_many)]
            }
            _ => Vec::new(),
        };
        Ok(self.formulas.and(parts))
    }

    /// The formula that every member whose key is in `keys` satisfies `schema`.
    pub(super) fn members(&mut self, keys: StringSet, schema: SchemaId) -> Result<FormulaId> {
        let predicate = self.predicate(schema)?;
        if keys.is_trivially_empty() {
            return Ok(ALWAYS);
        }
        let keys = self.add_key_set(keys);
        Ok(self.formulas.atom(Atom::Keys(keys, predicate)))
    }

    /// The keys that a `properties` or `patternProperties` speaks of; for other rules, none.
    pub fn keys_of(&mut self, rule: &Rule) -> Result<StringSet> {
        match rule {
            Rule::Properties(entries) => Ok(StringSet::of(entries.iter().map(|entry| entry.key.clone()).collect())),
            Rule::PatternProperties(entries) => entries.iter().try_fold(StringSet::NONE, |keys, entry| {
                Ok(keys.combine(self.cx, SetOp::Or, &self.pattern(&entry.key, entry.at, true)?)?)
            }),
            _ => Ok(StringSet::NONE),
        }
    }

    fn object_rule(&mut self, rule: &Rule, siblings: &[Keyword]) -> Result<FormulaId> {
        let mut parts = Vec::new();
        match rule {
            Rule::Properties(entries) => {
                for entry in entries {
                    let predicate = self.predicate(entry.schema)?;
                    parts.push(self.formulas.atom(Atom::Key(entry.key.clone(), predicate)));
                }
            }
            Rule::PatternProperties(entries) => {
                for entry in entries {
                    let keys = self.pattern(&entry.key, entry.at, true)?;
                    parts.push(self.members(keys, entry.schema)?);
                }
            }
            Rule::AdditionalProperties(schema) => {
                let mut others = StringSet::ALL;
                for sibling in siblings {
                    others = others.combine(self.cx, SetOp::Minus, &self.keys_of(&sibling.rule)?)?;
                }
                parts.push(self.members(others, *schema)?);
            }
            Rule::UnevaluatedProperties(schema) => parts.push(self.unevaluated_properties(*schema, siblings)?),
            Rule::PropertyNames(schema) => {
                let names = &self.value_set(*schema)?.scalars;
                parts.push(self.members(StringSet::ALL.combine(self.cx, SetOp::Minus, names.possible())?, FALSE)?);
                if let Some(possible) = &names.possible {
                    let doubtful = self.add_key_set(possible.combine(self.cx, SetOp::Minus, &names.strings)?);
                    let undecided = Predicate { schema: UNDECIDED, polarity: Polarity::Positive };
                    parts.push(self.formulas.atom(Atom::Keys(doubtful, undecided)));
                }
            }
            Rule::Required(keys) => parts.extend(keys.iter().map(|key| self.formulas.has(key))),
            Rule::DependentRequired(key, others) => {
                let others: Vec<_> = others.iter().map(|other| self.formulas.has(other)).collect();
                let either = [self.formulas.lacks(key), self.formulas.and(others)];
                parts.push(self.formulas.or(either));
            }
            Rule::DependentSchema(Entry { key, schema, .. }) => {
                let both = [self.formulas.has(key), self.value_set(*schema)?.object];
                let either = [self.formulas.lacks(key), self.formulas.and(both)];
                parts.push(self.formulas.or(either));
            }
            _ => {}
        }
        Ok(self.formulas.and(parts))
    }

    /// The hint that an object's keyword gives the style.
    fn hint_for(&mut self, rule: &Rule) -> FormulaId {
        let hint = match rule {
            _ if !self.is_styled() => return ALWAYS,
            Rule::Properties(entries) => StyleHint::Properties(entries.iter().map(|entry| entry.key.clone()).collect()),
            Rule::Required(keys) => StyleHint::Required(Rc::from(&keys[..])),
            Rule::DependentRequired(_, keys) => StyleHint::Dependent(Rc::from(&keys[..])),
            Rule::DependentSchema(_) => return ALWAYS,
            _ => StyleHint::OtherKeys,
        };
        self.formulas.hint(hint)
    }
}
