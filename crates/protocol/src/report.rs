//! What another server said of an output, and what is wrong with that output.

use serde::{Deserialize, Serialize};

use crate::{Token, is_default};

/// The diagnosis of another server's reply. It rests on the request and the reply alone, and on no model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// Whether the output satisfies the request's constraint and tools, in the exact style.
    pub valid: bool,
    /// The request's token limit.
    pub max_tokens: Option<u32>,
    /// The reply's finish reason, in the server's own word.
    pub finish_reason: Option<String>,
    /// The length of the output in the server's tokens.
    pub completion_tokens: Option<u32>,
    /// What is wrong, in the order in which it was found.
    pub findings: Vec<ReplyFinding>,
    /// In the header of a replay: the whole output, of which the model reads only what the constraint allows.
    #[serde(skip_serializing_if = "is_default")]
    pub tokens: Vec<Token>,
}

/// One fault of a reply.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct ReplyFinding {
    /// Its kind, for programs. `docs/diagnose.md` lists them.
    pub cause: String,
    /// The same, for people.
    pub title: String,
    /// What the request and the reply show.
    pub evidence: String,
    /// What to try.
    pub advice: String,
    /// The byte of the content at which it begins. In a replay's header, the byte of the whole output.
    pub offset: Option<usize>,
    /// The keyword or the rule that the output breaks.
    pub keyword: Option<String>,
}
