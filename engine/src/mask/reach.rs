//! How far one token can reach into the JSON around it. What lies further off cannot change a mask.

use std::rc::Rc;

use super::MaskIndex;
use crate::Vocabulary;
use crate::automata::decode::{Decoded, Decoder};
use crate::automata::names::Names;
use crate::util::sort::CompactSort;

/// Bounds, over all tokens of a vocabulary, on what one token can do in JSON. A mask key leaves out what is beyond
/// them.
pub(crate) struct TokenReach {
    /// The most arrays and objects that a token could close.
    pub max_closers: usize,
    /// The most arrays and objects that a token could open.
    pub max_openers: usize,
    /// The most items that a token could begin, or promise with a comma.
    pub max_items: u32,
    /// The strings that a token can open and close.
    pub whole_strings: Names,
    /// What a token can add to an open string, from between two characters, and then close it.
    pub string_endings: Names,
    /// Whether a token can go on with a number's digits and then write an exponent of three digits.
    pub has_long_exponent: bool,
}

impl TokenReach {
    pub fn of(vocabulary: &Vocabulary) -> &Self {
        &MaskIndex::of(vocabulary).reach
    }

    pub(super) fn new<'a>(tokens: impl Iterator<Item = &'a [u8]>) -> Self {
        let (mut max_closers, mut commas, mut whole_strings, mut string_endings) = (0, 0, Vec::new(), Vec::new());
        let (mut max_openers, mut has_long_exponent) = (0, false);
        let tokens = tokens.inspect(|token| {
            max_openers = max_openers.max(token.iter().filter(|byte| matches!(byte, b'[' | b'{')).count());
            has_long_exponent |= reaches_long_exponent(token);
        });
        for token in tokens.filter(|token| token.iter().any(|byte| matches!(byte, b'"' | b']' | b'}' | b','))) {
            max_closers = max_closers.max(token.iter().filter(|byte| matches!(byte, b']' | b'}')).count());
            commas = commas.max(token.iter().filter(|&&byte| byte == b',').count());
            string_endings.extend(up_to_quote(token));
            whole_strings.extend(
                (1..token.len()).filter(|&at| token[at - 1] == b'"').filter_map(|at| up_to_quote(&token[at..])),
            );
        }
        let [whole_strings, string_endings] = [whole_strings, string_endings].map(|mut strings| {
            strings.compact_sort();
            strings.dedup();
            Names::new(&strings)
        });
        Self {
            max_closers,
            max_openers,
            max_items: commas as u32 + 1,
            whole_strings,
            string_endings,
            has_long_exponent,
        }
    }
}

fn reaches_long_exponent(token: &[u8]) -> bool {
    let mantissa = token.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.')).count();
    let [b'e' | b'E', exponent @ ..] = &token[mantissa..] else { return false };
    exponent.strip_prefix(b"+").unwrap_or(exponent).iter().take_while(|byte| byte.is_ascii_digit()).count() >= 3
}

/// The characters before the quote that closes a string, if `bytes` get there.
fn up_to_quote(bytes: &[u8]) -> Option<Rc<str>> {
    let (mut decoder, mut text) = (Decoder::Idle, String::new());
    for &byte in bytes {
        if byte == b'"' && decoder == Decoder::Idle {
            return Some(text.into());
        }
        match std::mem::take(&mut decoder).json(byte)? {
            Decoded::Char(char) => text.push(char::from_u32(char)?),
            Decoded::Partial(partial) => decoder = partial,
        }
    }
    None
}
