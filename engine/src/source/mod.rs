//! What a user writes: the [`Source`] of a constraint, and the [`Style`] that narrows it.

pub(crate) mod style;

use std::borrow::Cow;
use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use style::Style;

/// A constraint as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// The text of a JSON Schema.
    Schema(String),
    /// Any JSON object.
    JsonObject,
    /// A regex that the whole output must match, in the syntax of the `regex` crate, with lookaround. In the plain
    /// [`Spelling`], `\d` is ASCII.
    Regex(String),
    /// A grammar in GBNF or Lark; the dialect is detected.
    Grammar(String),
    /// One of these texts.
    Choice(Vec<String>),
}

impl Source {
    /// The text that a [`Location`](crate::Location) points into.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Schema(text) | Self::Regex(text) | Self::Grammar(text) => text.into(),
            Self::JsonObject => r#"{"type": "object"}"#.into(),
            Self::Choice(options) => options.join("\n").into(),
        }
    }
}

/// All that a constraint was compiled from. Warnings and explanations read it again, so the compiled form need not
/// record where each rule came from.
pub(crate) struct CompileInput {
    pub source: Source,
    pub style: Style,
    pub documents: BTreeMap<String, String>,
}
