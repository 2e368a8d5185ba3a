//! The Earley recogniser, which runs grammars and compositions.
//!
//! [`Rules`] are numbered symbols whose terminals are other machines, or sets of tokens. `terminal` narrows those to a
//! vocabulary, and `table` drops what cannot match and measures what is left. `recogniser` then reads bytes into a
//! `state`, with Earley's items in `chart`; `scan` gives masks, `finish` endings, and `ending_bound` a limit on
//! their length. `steady` finds the bytes that change nothing. `inspect` ties a state to the source again. `markers` is for structural tags, and
//! `token_limit` for terminals with `max_tokens`.

pub(crate) mod adjacency;
mod chart;
mod ending_bound;
mod finish;
pub(crate) mod inspect;
mod markers;
mod recogniser;
mod scan;
mod state;
mod steady;
mod table;
mod terminal;
mod token_limit;
pub(crate) mod utf8;

pub(crate) use recogniser::{GrammarMachine, Rules};
pub(crate) use state::{Arena, ArenaMark, State};
pub(crate) use table::{Definition, SymbolId};
pub(crate) use terminal::{Leaf, TextLimits, TokenSet, WholeTokens};
