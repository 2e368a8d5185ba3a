//! The keywords that assert something, with every draft's spelling reduced to one.

use std::rc::Rc;

use super::resolve::Draft;
use crate::automata::format::Format;
use crate::automata::number::{Boundary, Decimal};
use crate::json::syntax::ValueId;

/// An index into [`super::schemas::Schemas`].
pub(crate) type SchemaId = u32;

pub(crate) const TRUE: SchemaId = 0;
pub(crate) const FALSE: SchemaId = 1;
/// The schema of which it cannot be decided whether a value satisfies it. No value is allowed under it, nor under its
/// negation.
pub(crate) const UNDECIDED: SchemaId = 2;

pub(crate) const TYPES: [&str; 7] = ["null", "boolean", "integer", "number", "string", "array", "object"];

/// One keyword of a schema: where it is written, and what it asserts.
#[derive(Clone)]
pub(crate) struct Keyword {
    /// The keyword's value in the source.
    pub at: ValueId,
    pub rule: Rule,
}

/// A member of `properties`, `patternProperties` or `dependentSchemas`.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: Rc<str>,
    pub at: ValueId,
    pub schema: SchemaId,
}

/// The type of value whose length or size a keyword bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SizeKind {
    String,
    Array,
    Object,
}

/// What a keyword asserts. Keywords that differ only by draft have the same variant.
#[derive(Clone)]
pub(crate) enum Rule {
    /// The schema `false`.
    Nothing,
    /// `allowed` is in the order of [`TYPES`]. `by_spelling` is for draft 4, where an integer is a number that is
    /// written without a fraction or an exponent.
    Type {
        allowed: [bool; 7],
        by_spelling: bool,
    },
    /// `enum` or `const`.
    Values(Vec<ValueId>),
    Minimum(Boundary),
    Maximum(Boundary),
    MultipleOf(Decimal),
    AtLeast(SizeKind, u32),
    AtMost(SizeKind, u32),
    Pattern(Rc<str>),
    Format(&'static Format),
    /// `allOf`, or a reference.
    AllOf(Vec<SchemaId>),
    AnyOf(Vec<SchemaId>),
    OneOf(Vec<SchemaId>),
    Not(SchemaId),
    If {
        condition: SchemaId,
        then: SchemaId,
        otherwise: SchemaId,
    },
    Properties(Vec<Entry>),
    PatternProperties(Vec<Entry>),
    AdditionalProperties(SchemaId),
    UnevaluatedProperties(SchemaId),
    PropertyNames(SchemaId),
    Required(Vec<Rc<str>>),
    /// If the first key is there, so are the others.
    DependentRequired(Rc<str>, Vec<Rc<str>>),
    DependentSchema(Entry),
    PrefixItems(Vec<SchemaId>),
    /// The schema applies to every item from this index on.
    Items(u32, SchemaId),
    /// `evaluates` says whether `unevaluatedItems` passes over the matches.
    Contains {
        schema: SchemaId,
        min: u32,
        max: Option<u32>,
        evaluates: bool,
    },
    UniqueItems,
    UnevaluatedItems(SchemaId),
}

/// Each keyword that can assert something, with the first draft that has it.
pub(crate) const ASSERTIONS: [(&str, Draft); 43] = {
    use Draft::*;
    [
        ("type", Four),
        ("properties", Four),
        ("required", Four),
        ("$ref", Four),
        ("items", Four),
        ("enum", Four),
        ("additionalProperties", Four),
        ("pattern", Four),
        ("format", Four),
        ("minimum", Four),
        ("maximum", Four),
        ("exclusiveMinimum", Four),
        ("exclusiveMaximum", Four),
        ("multipleOf", Four),
        ("minLength", Four),
        ("maxLength", Four),
        ("minItems", Four),
        ("maxItems", Four),
        ("uniqueItems", Four),
        ("additionalItems", Four),
        ("minProperties", Four),
        ("maxProperties", Four),
        ("patternProperties", Four),
        ("dependencies", Four),
        ("allOf", Four),
        ("anyOf", Four),
        ("oneOf", Four),
        ("not", Four),
        ("const", Six),
        ("contains", Six),
        ("propertyNames", Six),
        ("if", Seven),
        ("then", Seven),
        ("else", Seven),
        ("dependentRequired", Of2019),
        ("dependentSchemas", Of2019),
        ("minContains", Of2019),
        ("maxContains", Of2019),
        ("unevaluatedItems", Of2019),
        ("unevaluatedProperties", Of2019),
        ("$recursiveRef", Of2019),
        ("$dynamicRef", Of2020),
        ("prefixItems", Of2020),
    ]
};

/// Keywords that are known to assert nothing, from the specifications and from OpenAPI.
pub(super) const ANNOTATIONS: &str = "title description default examples example deprecated readOnly writeOnly $comment \
    $schema $id id $anchor $dynamicAnchor $recursiveAnchor $vocabulary $defs definitions contentEncoding contentMediaType \
    contentSchema discriminator nullable xml externalDocs components";

/// Whether `name` is an assertion of some draft, an annotation, or an extension.
pub(super) fn is_keyword(name: &str) -> bool {
    introduced(name).is_some() || name.starts_with("x-") || ANNOTATIONS.split(' ').any(|known| known == name)
}

/// The first draft in which `name` asserts something.
pub(crate) fn introduced(name: &str) -> Option<Draft> {
    ASSERTIONS.iter().find(|known| known.0 == name).map(|known| known.1)
}

impl Rule {
    /// The schemas that the rule mentions.
    pub fn subschemas(&self) -> Vec<SchemaId> {
        match self {
            Self::AllOf(schemas) | Self::AnyOf(schemas) | Self::OneOf(schemas) | Self::PrefixItems(schemas) => {
                schemas.clone()
            }
            Self::If { condition, then, otherwise } => vec![*condition, *then, *otherwise],
            Self::Properties(entries) | Self::PatternProperties(entries) => {
                entries.iter().map(|entry| entry.schema).collect()
            }
            Self::Not(schema)
            | Self::AdditionalProperties(schema)
            | Self::UnevaluatedProperties(schema)
            | Self::PropertyNames(schema)
            | Self::DependentSchema(Entry { schema, .. })
            | Self::Items(_, schema)
            | Self::Contains { schema, .. }
            | Self::UnevaluatedItems(schema) => vec![*schema],
            _ => Vec::new(),
        }
    }
}
