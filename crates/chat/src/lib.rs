//! What lies between a conversation and a constraint: chat templates, and the formats of reasoning and tool calls.
//!
//! | to get | from | use |
//! |---|---|---|
//! | a prompt's tokens | a conversation | `ChatTemplate`, behind the feature `templates` |
//! | how a model writes its reasoning and calls | its chat template | `ChatTemplate::composition` |
//! | the constraint on a whole reply | the one on its answer, a think block and tools | [`compose_spec`] |
//! | text that ends at a stop string | an output's bytes | [`TextStream`] |
//! | reasoning, content and tool calls | that text | [`ReplyParser`] |
//!
//! Nothing here runs a model. The interface may change in any release.

mod compose;
pub mod hermes;
mod parser;
mod pattern;
mod stream;
#[cfg(feature = "templates")]
mod template;
mod writer;

pub use compose::{allowed_calls, arguments_spec, compose, compose_spec};
pub use parser::{Delta, Reply, ReplyParser};
pub use stream::TextStream;
#[cfg(feature = "templates")]
pub use template::{ChatTemplate, RenderedPrompt, TemplateError, Tokenizer};
pub use writer::{write_calls, write_reply};

/// The length of the longest suffix of `text` that is a proper prefix of `marker`, and so may yet become the marker.
fn partial_match(text: &str, marker: &str) -> usize {
    let longest = text.len().min(marker.len().saturating_sub(1));
    (1..=longest).rfind(|&len| text.as_bytes().ends_with(&marker.as_bytes()[..len])).unwrap_or(0)
}
