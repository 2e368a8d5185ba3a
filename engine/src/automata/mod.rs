//! Automata for lexemes: the pieces of a constraint that need no stack and no vocabulary.
//!
//! Texts are automata over characters ([`dfa`]) with the length in a register ([`length_bounded`]); a decoder in front
//! turns bytes and escapes into characters. Numbers are arithmetic, not automata ([`number`]).

pub(crate) mod alphabet;
mod calendar;
pub(crate) mod decode;
mod determinize;
pub(crate) mod dfa;
pub(crate) mod ecma;
pub(crate) mod ending_bound;
pub(crate) mod excluding;
pub(crate) mod format;
pub(crate) mod length_bounded;
pub(crate) mod names;
pub(crate) mod number;
pub(crate) mod pattern;
pub(crate) mod perl_classes;
pub(crate) mod reader;
mod regex;
pub(crate) mod search;
pub(crate) mod step_function;
pub(crate) mod string_set;
mod terms;
pub(crate) mod text;
pub(crate) mod weight;
