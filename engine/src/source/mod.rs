//! What a user writes: the [`Source`] of a constraint, the [`Style`] that narrows it, and the whole of a
//! composition as data (`spec`).

pub(crate) mod markup;
pub(crate) mod spec;
pub(crate) mod style;

use std::borrow::Cow;
use std::collections::BTreeMap;

use markup::Writing;
use serde::{Deserialize, Serialize};
use style::Style;

use crate::util::memo::content_bytes;
use crate::util::memory::ALLOCATION_BYTES;

/// A constraint as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// The text of a JSON Schema.
    Schema(String),
    /// Any JSON object.
    JsonObject,
    /// A regex that the whole output must match, in the syntax of the `regex` crate or Python's. In the plain
    /// [`Spelling`], `\d` is ASCII.
    Regex(String),
    /// A grammar in GBNF or Lark; the dialect is detected.
    Grammar(String),
    /// One of these texts.
    Choice(Vec<String>),
    /// The JSON text of a structural tag, in XGrammar's format: free text, tags, schemas and tokens in any arrangement.
    /// The [`Style`] applies to the schemas in it. Where it writes the name of a special token, that token is allowed.
    StructuralTag(String),
}

impl Source {
    /// The text that a [`Location`](crate::Location) points into.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Schema(text) | Self::Regex(text) | Self::Grammar(text) | Self::StructuralTag(text) => text.into(),
            Self::JsonObject => r#"{"type": "object"}"#.into(),
            Self::Choice(options) => options.join("\n").into(),
        }
    }
}

/// All that a constraint was compiled from. Warnings and explanations read it again, so the compiled form need not
/// record where each rule came from.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct CompileInput {
    pub source: Source,
    #[serde(default)]
    pub style: Style,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub documents: BTreeMap<String, String>,
    #[serde(default, skip_serializing_if = "Writing::is_default")]
    pub writing: Writing,
}

impl CompileInput {
    pub fn new(source: Source, style: Style, documents: BTreeMap<String, String>) -> Self {
        Self { source, style, documents, writing: Writing::default() }
    }

    /// An estimate of its memory.
    pub fn bytes(&self) -> usize {
        let options = if let Source::Choice(options) = &self.source { options.len() } else { 0 };
        let strings = 1 + options + 2 * self.documents.len() + self.writing.excludes.len();
        size_of::<Self>() + content_bytes(self) + strings * (size_of::<String>() + ALLOCATION_BYTES)
    }
}
