//! What some schemas ask of one value, gathered through `allOf` and `$ref`.
//!
//! A summary is for reading, so it may say less than the schemas do: conditions and negations are left to the mask.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::json::syntax::{Content, ValueId};
use crate::schema::keyword::{Keyword, Rule, SchemaId, SizeKind};
use crate::schema::schemas::Schemas;

/// Indexes into [`TYPES`](crate::schema::keyword::TYPES).
pub(super) const NULL: usize = 0;
pub(super) const INTEGER: usize = 2;
pub(super) const NUMBER: usize = 3;
pub(super) const ARRAY: usize = 5;
pub(super) const OBJECT: usize = 6;

#[derive(Default)]
pub(super) struct Summary {
    /// Each `description`, the outermost first.
    pub descriptions: Vec<Rc<str>>,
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
    /// Where the keywords are written that lead to other values or alternatives. A schema that contains itself meets
    /// the same ones again.
    pub structure: BTreeSet<ValueId>,
    pub required: FxHashSet<Rc<str>>,
    /// Each pattern for keys, with the schema for their values.
    pub patterns: Vec<(Rc<str>, SchemaId)>,
    /// The schemas for the values of keys that are not named.
    pub other_values: Vec<SchemaId>,
    pub tuple: Vec<SchemaId>,
    pub items: Vec<SchemaId>,
    /// The branches of an `anyOf` or a `oneOf`, apart from `null`, where there are at least two.
    pub alternatives: Vec<SchemaId>,
    required_in_order: Vec<Rc<str>>,
    property_index: FxHashMap<Rc<str>, usize>,
}

impl Summary {
    pub fn of(schemas: &mut Schemas<'_>, roots: &[SchemaId]) -> Self {
        let (mut summary, mut seen) = (Self::default(), FxHashSet::default());
        // With each schema, whether it stands beside an alternative that is `null`, and so cannot rule that out.
        let mut pending: Vec<(SchemaId, bool)> = roots.iter().rev().map(|&root| (root, false)).collect();
        let mut forbids_null = false;
        while let Some((schema, is_beside_null)) = pending.pop() {
            if !seen.insert(schema) {
                continue;
            }
            let keywords = schemas.keywords(schema).unwrap_or_default();
            let annotation = |name| {
                let at = schemas.documents.get(schemas.value(schema), name)?;
                schemas.documents.string(at).filter(|text| !text.trim().is_empty()).cloned()
            };
            summary.descriptions.extend(annotation("description").filter(|text| !summary.descriptions.contains(text)));
            summary.title = summary.title.or_else(|| annotation("title"));
            let mut inner = Vec::new();
            for keyword in keywords.iter() {
                let allows_null = allows_null(schemas, &keyword.rule);
                summary.nullable |= allows_null == Some(true);
                forbids_null |= allows_null == Some(false) && !is_beside_null;
                summary.add(schemas, keyword, &mut inner);
            }
            pending.extend(inner.into_iter().rev().map(|(schema, has_null)| (schema, is_beside_null || has_null)));
        }
        let mut said = FxHashSet::default();
        summary.rules.retain(|rule| said.insert(rule.clone()));
        // A key that is only required is a field too.
        for key in std::mem::take(&mut summary.required_in_order) {
            summary.property(&key);
            summary.required.insert(key);
        }
        summary.nullable &= !forbids_null;
        if let Some(values) = &mut summary.values {
            values.retain(|&value| !is_null_value(schemas, value));
        }
        summary
    }

    /// Whether the value may be of this type and no keyword speaks against it.
    pub fn may_be(&self, kind: usize) -> bool {
        self.values.is_none() && self.types.is_none_or(|types| types[kind])
    }

    fn property(&mut self, key: &Rc<str>) -> &mut Vec<SchemaId> {
        let index = *self.property_index.entry(key.clone()).or_insert_with(|| {
            self.properties.push((key.clone(), Vec::new()));
            self.properties.len() - 1
        });
        &mut self.properties[index].1
    }

    /// `inner` gets the schemas that apply to the same value, each with whether `null` is an alternative to it.
    fn add(&mut self, schemas: &mut Schemas<'_>, keyword: &Keyword, inner: &mut Vec<(SchemaId, bool)>) {
        let written = schemas.documents.text(keyword.at);
        let unit = |sized| match sized {
            SizeKind::String => "character",
            SizeKind::Array => "item",
            SizeKind::Object => "key",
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
            Rule::AllOf(parts) => inner.extend(parts.iter().map(|&part| (part, false))),
            Rule::AnyOf(branches) | Rule::OneOf(branches) => {
                let others: Vec<_> = branches.iter().copied().filter(|&branch| !is_null(schemas, branch)).collect();
                let has_null = others.len() < branches.len();
                self.nullable |= has_null;
                match others[..] {
                    [] => {}
                    [only] => inner.push((only, has_null)),
                    _ if self.alternatives.is_empty() => self.alternatives = others,
                    _ => {}
                }
            }
            Rule::Properties(entries) => entries.iter().for_each(|entry| self.property(&entry.key).push(entry.schema)),
            Rule::PatternProperties(entries) => {
                self.patterns.extend(entries.iter().map(|entry| (entry.key.clone(), entry.schema)))
            }
            Rule::Required(keys) => self.required_in_order.extend(keys.iter().cloned()),
            Rule::AdditionalProperties(schema) => self.other_values.push(*schema),
            Rule::PrefixItems(items) if self.tuple.is_empty() => self.tuple = items.clone(),
            Rule::Items(_, schema) => self.items.push(*schema),
            _ => {}
        }
        let is_single = matches!(&keyword.rule, Rule::AnyOf(_) | Rule::OneOf(_)) && self.alternatives.is_empty();
        if !is_single && !matches!(keyword.rule, Rule::AllOf(_)) && !keyword.rule.subschemas().is_empty() {
            self.structure.insert(keyword.at);
        }
    }
}

/// What a `type`, an `enum` or a `const` says of `null`.
fn allows_null(schemas: &Schemas<'_>, rule: &Rule) -> Option<bool> {
    match rule {
        Rule::Type { allowed, .. } => Some(allowed[NULL]),
        Rule::Values(values) => Some(values.iter().any(|&value| is_null_value(schemas, value))),
        _ => None,
    }
}

fn is_null_value(schemas: &Schemas<'_>, value: ValueId) -> bool {
    matches!(schemas.documents.content(value), Content::Null)
}

/// Whether a schema plainly allows `null` and nothing else.
fn is_null(schemas: &mut Schemas<'_>, schema: SchemaId) -> bool {
    schemas.keywords(schema).unwrap_or_default().iter().any(|keyword| match &keyword.rule {
        Rule::Type { allowed, .. } => allowed[NULL] && !allowed[NULL + 1..].contains(&true),
        Rule::Values(values) => {
            matches!(values[..], [value] if is_null_value(schemas, value))
        }
        _ => false,
    })
}
