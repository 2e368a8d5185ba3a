//! Constrained decoding: a constraint goes in, and at each step a mask of the allowed tokens comes out.
//!
//! There are three ideas. A [`Vocabulary`] is built once for a model. A [`Constraint`] is compiled once from a JSON
//! Schema, a regex, a grammar or a list of choices. A [`Guide`] follows one output. This drives a decoding loop:
//!
//! ```
//! use railmask_engine::{Constraint, Guide, Source, Style, TokenKind, Vocabulary};
//!
//! // A real vocabulary comes from `Vocabulary::from_tokenizer_json` or `Vocabulary::from_gguf`.
//! let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Ordinary));
//! let vocabulary = Vocabulary::new(bytes.chain([(b"</s>".to_vec(), TokenKind::End)]))?;
//! // This model would write spaces for ever.
//! let logit = |token: u32| if token == u32::from(b' ') { 1.0f32 } else { -(token as f32) };
//!
//! let schema = r#"{"type": "object", "properties": {"score": {"enum": [4, 5]}}, "required": ["score"]}"#;
//! let constraint = Constraint::compile(&Source::Schema(schema.into()), &Style::default())?;
//! let mut guide = Guide::new(&constraint, &vocabulary)?;
//! guide.set_budget(Some(13))?; // The output will be whole and valid within 13 tokens.
//! let mut mask = vec![0; vocabulary.mask_words()];
//! while !guide.must_end() {
//!     guide.fill_mask(&mut mask)?;
//!     let allowed = (0..vocabulary.len() as u32).filter(|&token| mask[token as usize / 32] >> (token % 32) & 1 == 1);
//!     guide.advance(allowed.max_by(|&a, &b| logit(a).total_cmp(&logit(b))).ok_or("an empty mask")?)?;
//! }
//! assert_eq!(guide.text(), br#"{ "score" :4}"#);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A host that compiles what others send it makes a [`Compiler`], which has a memory limit and caches constraints.
//!
//! The engine does no I/O, starts no thread and reads no clock, so the same code runs natively and in WebAssembly.
#![warn(missing_docs)]

// The layers, each of which imports only those before it. `tests/layers.rs` holds that.
mod util;

mod source;

mod automata;

mod vocabulary;

mod mask;

mod json;

mod schema;

mod describe;

mod matcher;

mod grammar;

mod constraint;

mod guide;

mod explain;

pub use constraint::{Compiler, Constraint, MarkupReader, MemoryUse};
pub use describe::Description;
pub use explain::{Cause, Counter, Cut, Graph, GraphEdge, GraphNode, Position, Rejection};
pub use guide::{Guide, GuideError, Pick, fill_masks};
pub use mask::logits::{mask_logits, mask_logits_bf16, mask_logits_f16};
pub use source::Source;
pub use source::markup::{Markup, UnknownMarkup};
pub use source::spec::ConstraintSpec;
pub use source::style::{ExtraKeys, KeyOrder, Spelling, Style, StyleOption, UnknownStyleValue, Whitespace};
pub use util::diagnostic::{CompileError, CompileErrorKind, Diagnostic, Label, Location};
pub use util::limits::Limits;
pub use vocabulary::{TextDecoder, TokenId, TokenKind, Vocabulary, VocabularyError, VocabularyErrorKind};

/// Runs the example in the manual.
#[cfg(doctest)]
#[doc = include_str!("../../docs/library.md")]
struct Manual;
