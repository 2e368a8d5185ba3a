//! The host names whose punycode (RFC 3492) is known to be valid.
//!
//! Whether a label such as `xn--80ak6aa92e` is valid depends on every character that it decodes to, and a decoder has
//! too many states for an automaton. Where it adds one letter to an ASCII name, as `xn--bcher-kva` does for `bücher`,
//! the label ends in one number of three digits, and only that has to lie in a range.

use super::dfa::{Dfa, Language};
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;

/// The lower-case letters of Latin-1. IDNA2008 allows each of them anywhere in a label.
const LETTERS: [(u32, u32); 2] = [(0xDF, 0xF6), (0xF8, 0xFF)];
const PREFIX: &[u8] = b"xn--";
/// The most characters of a label after its prefix.
const MAX_ENCODED: u32 = 63 - PREFIX.len() as u32;

/// How far a label has got.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Label {
    /// After up to three characters, which may be those of the [`PREFIX`].
    Start { read: usize, is_prefix: bool, ends_in_hyphen: bool },
    /// It has no two hyphens in its third and fourth places.
    Plain,
    /// After the prefix and so many more characters. Any hyphen among them may turn out to be the last.
    Encoded(u32, Number),
}

/// What has come of the number after the last hyphen. Its digits come least first, and weigh 1, 35 and 35².
#[derive(Clone, PartialEq, Eq, Hash)]
enum Number {
    /// There has been no hyphen, or what follows it is no valid number.
    None,
    Empty,
    /// After one digit: for each second one, a bit for each third that is valid.
    One(Vec<u32>),
    /// After two digits: a bit for each third that is valid.
    Two(u32),
    Whole,
}

/// The names in which each label with hyphens in its third and fourth places is lower-case punycode for ASCII letters,
/// digits and single hyphens with one of the [`LETTERS`] among them. All else about a label is left to the syntax of host names.
pub(super) fn known_names() -> Result<Language, TooLarge> {
    const START: Label = Label::Start { read: 0, is_prefix: true, ends_in_hyphen: false };
    Dfa::explore(&CompileContext::built_in(), START, |label, moves| {
        let can_end = !matches!(label, Label::Encoded(_, number) if *number != Number::Whole);
        for byte in [b'-', b'.'].into_iter().chain(b'0'..=b'9').chain(b'A'..=b'Z').chain(b'a'..=b'z') {
            let next = if byte == b'.' { can_end.then_some(START) } else { label.after(byte) };
            match (next, moves.last_mut()) {
                (Some(next), Some(last)) if last.1 + 1 == u32::from(byte) && last.2 == next => last.1 += 1,
                (next, _) => moves.extend(next.map(|next| (byte.into(), byte.into(), next))),
            }
        }
        Ok(can_end)
    })
}

impl Label {
    fn after(&self, byte: u8) -> Option<Self> {
        Some(match *self {
            Self::Start { read: 3, is_prefix, ends_in_hyphen: true } if byte == b'-' => {
                is_prefix.then_some(Self::Encoded(0, Number::None))?
            }
            Self::Start { read: 3, .. } | Self::Plain => Self::Plain,
            Self::Start { read, is_prefix, .. } => Self::Start {
                read: read + 1,
                is_prefix: is_prefix && byte == PREFIX[read],
                ends_in_hyphen: byte == b'-',
            },
            Self::Encoded(MAX_ENCODED, _) => return None,
            // Validators differ on whether punycode may be in upper case.
            Self::Encoded(..) if byte.is_ascii_uppercase() => return None,
            Self::Encoded(0, _) | Self::Encoded(_, Number::Empty) if byte == b'-' => return None,
            Self::Encoded(length, _) if byte == b'-' => Self::Encoded(length + 1, Number::Empty),
            Self::Encoded(length, ref number) => {
                let digit = u32::from(if byte.is_ascii_digit() { byte - b'0' + 26 } else { byte - b'a' });
                Self::Encoded(length + 1, number.after(digit, length))
            }
        })
    }
}

impl Number {
    /// `length` characters of the label have come after its prefix.
    fn after(&self, digit: u32, length: u32) -> Self {
        match self {
            // A zero in the first two places ends the number, which is then too small for any letter.
            Self::Empty if digit > 0 => {
                let thirds = |second: u32| if second == 0 { 0 } else { valid_thirds(digit + 35 * second, length) };
                Self::One((0..36).map(thirds).collect())
            }
            Self::One(thirds) if thirds[digit as usize] != 0 => Self::Two(thirds[digit as usize]),
            Self::Two(thirds) if digit < 26 && thirds >> digit & 1 == 1 => Self::Whole,
            _ => Self::None,
        }
    }
}

/// A bit for each third digit that makes a number with this `low` part stand for one of the [`LETTERS`]. The number
/// counts through all `places` of the label for each code point from 128 on.
fn valid_thirds(low: u32, places: u32) -> u32 {
    let below = |letter: u32| (1 << ((letter - 128) * places).saturating_sub(low).div_ceil(35 * 35)) - 1;
    LETTERS.iter().map(|&(first, last)| below(last + 1) - below(first)).sum()
}
