//! How far one token can reach into the JSON around it. What lies further off cannot change a mask.

use std::rc::Rc;

use super::MaskIndex;
use crate::Vocabulary;
use crate::automata::alphabet::Alphabet;
use crate::automata::decode::{Decoded, Decoder, must_escape};
use crate::automata::names::Names;
use crate::util::bits::ByteSet;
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
    /// Their [first bytes](Names::first_bytes).
    pub whole_string_starts: ByteSet,
    /// The first bytes of the keys whose presence a token can notice, if it has the comma before them.
    pub next_key_starts: ByteSet,
    /// What a token can add to an open string, from between two characters, and then close it.
    pub string_endings: Names,
    /// Whether a token can go on with a number's digits and then write an exponent of three digits.
    pub has_long_exponent: bool,
}

impl TokenReach {
    pub fn of(vocabulary: &Vocabulary) -> &Self {
        &MaskIndex::of(vocabulary).reach
    }

    pub(super) fn new<'a>(tokens: impl Iterator<Item = &'a [u8]>, alphabet: &Alphabet) -> Self {
        let (mut max_closers, mut commas, mut whole_strings, mut string_endings) = (0, 0, Vec::new(), Vec::new());
        let (mut max_openers, mut has_long_exponent, mut next_key_starts) = (0, false, ByteSet::EMPTY);
        let tokens = tokens.inspect(|token| {
            max_openers = max_openers.max(token.iter().filter(|byte| matches!(byte, b'[' | b'{')).count());
            has_long_exponent |= reaches_long_exponent(token);
        });
        for token in tokens.filter(|token| token.iter().any(|byte| matches!(byte, b'"' | b']' | b'}' | b','))) {
            max_closers = max_closers.max(token.iter().filter(|byte| matches!(byte, b']' | b'}')).count());
            commas = commas.max(token.iter().filter(|&&byte| byte == b',').count());
            for comma in (0..token.len()).filter(|&at| token[at] == b',') {
                if let [b'"', key @ ..] = token[comma + 1..].trim_ascii_start() {
                    next_key_starts = next_key_starts.union(key_starts(key, alphabet));
                }
            }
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
            whole_string_starts: whole_strings.first_bytes(),
            next_key_starts,
            whole_strings,
            string_endings,
            has_long_exponent,
        }
    }
}

/// The first bytes of the names for which it can matter that a key begins with `written`.
fn key_starts(written: &[u8], alphabet: &Alphabet) -> ByteSet {
    match *written {
        [] => ByteSet::EMPTY,
        [b'"', ..] => ByteSet::of(&[Names::NO_BYTE]),
        // Depending on the style, this can begin any name but the empty one, or only those that need an escape.
        [b'\\'] => {
            let mut bytes = ByteSet::range(0x80, Names::NO_BYTE);
            let escaped = (0..0x80).filter(|&char| must_escape(char) || !alphabet.spells(char));
            escaped.for_each(|char| bytes.insert(char as u8));
            bytes
        }
        [b'\\', b'u', ..] => ByteSet::ALL,
        [b'\\', ..] => ByteSet::of(b"\"\\/\x08\x0C\n\r\t"),
        [first, ..] => ByteSet::of(&[first]),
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
