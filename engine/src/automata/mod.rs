//! Automata for lexemes: the pieces of a constraint that need no stack and no vocabulary.
//!
//! Texts are automata over characters ([`dfa`]) with the length in a register ([`length_bounded`]); a decoder in front
//! turns bytes and escapes into characters. Where counts overlap, the states are made on demand ([`lazy`]). Numbers
//! are arithmetic, not automata ([`number`]).

pub(crate) mod alphabet;
pub(crate) mod back_references;
mod calendar;
pub(crate) mod decode;
mod determinize;
pub(crate) mod dfa;
pub(crate) mod ecma;
pub(crate) mod ending_bound;
pub(crate) mod excluding;
pub(crate) mod first_match;
pub(crate) mod format;
pub(crate) mod lazy;
pub(crate) mod length_bounded;
mod lifted_lengths;
pub(crate) mod names;
mod nfa;
pub(crate) mod number;
pub(crate) mod pattern;
pub(crate) mod perl_classes;
mod punycode;
mod python;
pub(crate) mod reader;
pub(crate) mod regex;
pub(crate) mod search;
pub(crate) mod step_function;
pub(crate) mod string_set;
pub(crate) mod substrings;
mod table;
mod terms;
pub(crate) mod text;
pub(crate) mod weight;
