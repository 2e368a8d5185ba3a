//! Keywords that the standard calls malformed, but that have only one reading.
//!
//! Go writes `null` for a field that is not set, PHP writes `[]` for an empty map, Lua writes `{}` for an empty list,
//! and tools that are described by hand keep draft 3's boolean `required`. `read` takes the one reading, and `lint`
//! warns of it. What could mean two things is refused: `"type": null` may be no type or the type `"null"`.

use super::documents::Documents;
use crate::json::syntax::{Content, ValueId};

/// The keywords whose value maps names, which are the author's and not keywords, to schemas.
pub(super) const SCHEMA_MAPS: [&str; 6] =
    ["properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas"];

/// How a keyword is written wrongly. In each case it asserts nothing about the value that its own schema describes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sloppy {
    /// `null` for a keyword that is absent.
    Null,
    /// `[]` for an empty map.
    EmptyMap,
    /// `{}` for an empty list.
    EmptyList,
    /// `"required": true` in the schema of a property. The object that has the property requires it.
    RequiredProperty,
    /// `"required": false`.
    NotRequired,
}

impl Sloppy {
    /// What is sloppy about the keyword whose value is `at`, if anything is.
    pub fn of(documents: &Documents<'_>, at: ValueId) -> Option<Self> {
        Some(match (&**documents.key(at), documents.content(at)) {
            ("const" | "type", _) => return None,
            (_, Content::Null) if !documents.is_blank(at) => Self::Null,
            ("required", Content::Bool(false)) => Self::NotRequired,
            ("required", Content::Bool(true)) if is_property(documents, documents.parent(at)?) => {
                Self::RequiredProperty
            }
            (
                "properties" | "patternProperties" | "dependencies" | "dependentRequired" | "dependentSchemas",
                Content::Array(items),
            ) if items.is_empty() => Self::EmptyMap,
            ("required" | "allOf" | "prefixItems", Content::Object(members)) if members.is_empty() => Self::EmptyList,
            _ => return None,
        })
    }

    /// The message and the help of a warning about the keyword `name`.
    pub fn warning(self, name: &str) -> (String, &'static str) {
        match self {
            Self::Null => (format!("{name:?} is null, so it is read as absent"), "leave the keyword out"),
            Self::EmptyMap => (format!("{name:?} takes an object, so this `[]` is read as `{{}}`"), "write `{}`"),
            Self::EmptyList => (format!("{name:?} takes an array, so this `{{}}` is read as `[]`"), "leave it out"),
            Self::RequiredProperty => (
                "\"required\" takes an array of names, so this `true` is read as requiring the property that has it"
                    .into(),
                "list the property's name in the \"required\" array of its object",
            ),
            Self::NotRequired => (
                "\"required\" takes an array of names, so this `false` has no effect".into(),
                "remove it; a property is optional unless the \"required\" array of its object lists it",
            ),
        }
    }
}

/// Whether `schema` is a member of the keyword `properties`, and not a keyword of a property that has that name.
fn is_property(documents: &Documents<'_>, schema: ValueId) -> bool {
    let ancestors = std::iter::successors(documents.parent(schema), |&value| documents.parent(value));
    let mut keys = ancestors.map_while(|value| documents.member_key(value)).peekable();
    keys.peek() == Some(&"properties") && keys.take_while(|key| SCHEMA_MAPS.contains(key)).count() % 2 == 1
}

/// Whether `schema` is `[]`, for `{}`. A whole document that is a list is more likely to be a list of something else.
pub(super) fn is_empty_schema(documents: &Documents<'_>, schema: ValueId) -> bool {
    matches!(documents.content(schema), Content::Array(items) if items.is_empty()) && documents.parent(schema).is_some()
}

/// Whether `at` is `null` or `{}`, for a list that is empty.
pub(super) fn is_empty_list(documents: &Documents<'_>, at: ValueId) -> bool {
    matches!(documents.content(at), Content::Null)
        || matches!(documents.content(at), Content::Object(members) if members.is_empty())
}
