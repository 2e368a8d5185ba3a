//! What some schemas ask of one value, gathered through `allOf` and `$ref`.
//!
//! A summary is for reading, so it may say less than the schemas do: conditions and negations are left to the mask.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::json::syntax::{Content, ValueId};
use crate::schema::keyword::{Keyword, Rule, SchemaId, Sized};
use crate::schema::schemas::Schemas;

/// Indexes into [`TYPES`](crate::schema::keyword::TYPES).
pub(super) const NULL: usize = 0;
pub(super) const INTEGER: usize = 2;
pub(super) const NUMBER: usize = 3;
pub(super) const ARRAY: usize = 5;
pub(super) const OBJECT: usize = 6;

#[derive(Default)]
pub(super) struct Summary {
    /// The outermost `description`.
    pub description: Option<Rc<str>>,
    /// The outermost `title`.
    pub title: Option<Rc<str>>,
    /// `None` where no keyword names a type.
    pub types: Option<[bool; 7]>,
    /// Whether `null` is allowed beside what the rest says.
    pub nullable: bool,
    pub is_impossible: bool,
    /// From `enum` and `const`.
    pub values: Option<Vec<ValueId>>,
    /// Bounds, patterns and formats, in words.
    pub rules: Vec<String>,
    /// Each key, with the schemas for its value.
    pub properties: Vec<(Rc<str>, Vec<SchemaId>)>,
    /// Where the first `properties` is written, which tells a schema that contains itself.
    pub properties_at: Option<ValueId>,
    pub required: FxHashSet<Rc<str>>,
    /// The schemas for the values of keys that are not named.
    pub other_values: Vec<SchemaId>,
    pub tuple: Vec<SchemaId>,
    pub items: Vec<SchemaId>,
    /// The branches of an `anyOf` or a `oneOf`, apart from `null`, where there are at least two.
    pub alternatives: Vec<SchemaId>,
    property_index: FxHashMap<Rc<str>, usize>,
}

impl Summary {
    pub fn of(schemas: &mut Schemas<'_>, roots: &[SchemaId]) -> Self {
        let (mut summary, mut seen) = (Self::default(), FxHashSet::default());
        let mut pending: Vec<SchemaId> = roots.iter().rev().copied().collect();
        while let Some(schema) = pending.pop() {
            if !seen.insert(schema) {
                continue;
            }
            let keywords = schemas.keywords(schema).unwrap_or_default();
            let annotation = |name| {
                let at = schemas.documents.get(schemas.value(schema), name)?;
                schemas.documents.string(at).filter(|text| !text.trim().is_empty()).cloned()
            };
            summary.description = summary.description.or_else(|| annotation("description"));
            summary.title = summary.title.or_else(|| annotation("title"));
            let mut inner = Vec::new();
            keywords.iter().for_each(|keyword| summary.add(schemas, keyword, &mut inner));
            pending.extend(inner.into_iter().rev());
        }
        let mut said = FxHashSet::default();
        summary.rules.retain(|rule| said.insert(rule.clone()));
        if let Some(values) = &mut summary.values {
            let count = values.len();
            values.retain(|&value| !matches!(schemas.documents.content(value), Content::Null));
            summary.nullable =
                values.len() < count && summary.types.is_none_or(|types| types[NULL]) || summary.nullable;
        } else {
            summary.nullable |= summary.types.is_some_and(|types| types[NULL]);
        }
        summary
    }

    /// Whether the value may be of this type and no keyword speaks against it.
    pub fn may_be(&self, kind: usize) -> bool {
        self.values.is_none() && self.types.is_none_or(|types| types[kind])
    }

    /// `inner` gets the schemas that apply to the same value.
    fn add(&mut self, schemas: &mut Schemas<'_>, keyword: &Keyword, inner: &mut Vec<SchemaId>) {
        let written = schemas.documents.text(keyword.at);
        let unit = |sized| match sized {
            Sized::String => "character",
            Sized::Array => "item",
            Sized::Object => "key",
        };
        let counted = |count: u32, sized| format!("{count} {}{}", unit(sized), if count == 1 { "" } else { "s" });
        let string = || schemas.documents.string(keyword.at).map_or("", |text| text);
        match &keyword.rule {
            Rule::Nothing => self.is_impossible = true,
            Rule::Type { allowed, .. } => {
                let widened = |mut types: [bool; 7]| {
                    types[INTEGER] |= types[NUMBER];
                    types
                };
                let (known, allowed) = (self.types.unwrap_or([true; 7]), widened(*allowed));
                self.types = Some(std::array::from_fn(|kind| known[kind] && allowed[kind]));
            }
            Rule::Values(values) if self.values.as_ref().is_none_or(|known| values.len() < known.len()) => {
                self.values = Some(values.clone());
            }
            Rule::Minimum(bound) => {
                self.rules.push(format!("{} {written}", if bound.above { "above" } else { "at least" }))
            }
            Rule::Maximum(bound) => {
                self.rules.push(format!("{} {written}", if bound.above { "at most" } else { "below" }))
            }
            Rule::MultipleOf(_) => self.rules.push(format!("a multiple of {written}")),
            &Rule::AtLeast(sized, count) if count > 0 => self.rules.push(format!("at least {}", counted(count, sized))),
            &Rule::AtMost(sized, count) => self.rules.push(format!("at most {}", counted(count, sized))),
            Rule::Pattern(pattern) => self.rules.push(format!("matching {pattern}")),
            Rule::Format(_) => self.rules.push(match string() {
                "date" => "a date as YYYY-MM-DD".into(),
                "time" => "a time as hh:mm:ssZ".into(),
                "date-time" => "a date and time as YYYY-MM-DDThh:mm:ssZ".into(),
                name => format!("in {name} format"),
            }),
            Rule::UniqueItems => self.rules.push("no duplicates".into()),
            Rule::AllOf(parts) => inner.extend(parts),
            Rule::AnyOf(branches) | Rule::OneOf(branches) => {
                let others: Vec<_> = branches.iter().copied().filter(|&branch| !is_null(schemas, branch)).collect();
                self.nullable |= others.len() < branches.len();
                match others.len() {
                    0 | 1 => inner.extend(others),
                    _ if self.alternatives.is_empty() => self.alternatives = others,
                    _ => {}
                }
            }
            Rule::Properties(entries) => {
                self.properties_at.get_or_insert(keyword.at);
                for entry in entries {
                    let index = *self.property_index.entry(entry.key.clone()).or_insert_with(|| {
                        self.properties.push((entry.key.clone(), Vec::new()));
                        self.properties.len() - 1
                    });
                    self.properties[index].1.push(entry.schema);
                }
            }
            Rule::Required(keys) => self.required.extend(keys.iter().cloned()),
            Rule::AdditionalProperties(schema) => self.other_values.push(*schema),
            Rule::PrefixItems(items) if self.tuple.is_empty() => self.tuple = items.clone(),
            Rule::Items(_, schema) => self.items.push(*schema),
            _ => {}
        }
    }
}

/// Whether a schema plainly allows `null` and nothing else.
fn is_null(schemas: &mut Schemas<'_>, schema: SchemaId) -> bool {
    schemas.keywords(schema).unwrap_or_default().iter().any(|keyword| match &keyword.rule {
        Rule::Type { allowed, .. } => allowed[NULL] && !allowed[NULL + 1..].contains(&true),
        Rule::Values(values) => {
            matches!(values[..], [value] if matches!(schemas.documents.content(value), Content::Null))
        }
        _ => false,
    })
}
