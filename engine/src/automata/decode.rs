//! Bytes to characters, one byte at a time: UTF-8, and the escapes of a JSON string.
//!
//! A token may stop in the middle of a character, so a half-written one must know which characters it can still become.

use super::dfa::LAST_CHAR;
use crate::util::bits::ByteSet;

/// What has been read of an unfinished character.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Decoder {
    /// Between characters.
    #[default]
    Idle,
    /// `read` of a sequence's `total` bytes, whose payload is `bits`.
    Utf8 { bits: u16, read: u8, total: u8 },
    /// `read` bytes of `\uXXXX`, whose hex digits are `bits`.
    Escape { bits: u16, read: u8 },
    /// A high surrogate, then `read` bytes of the escape for the low one.
    Pair { high: u16, bits: u16, read: u8 },
}

/// The result of one more byte.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decoded {
    Char(u32),
    Partial(Decoder),
}

/// Up to two ranges of code points. A range with `lo > hi` is empty.
pub(crate) type Candidates = [(u32, u32); 2];

const NO_RANGE: (u32, u32) = (1, 0);
const SHORT_ESCAPES: [(u8, u8); 8] =
    [(b'"', b'"'), (b'\\', b'\\'), (b'b', 8), (b'f', 12), (b'n', b'\n'), (b'r', b'\r'), (b't', b'\t'), (b'/', b'/')];

impl Decoder {
    /// Reads a byte of UTF-8.
    #[inline]
    pub fn utf8(self, byte: u8) -> Option<Decoded> {
        let partial = match self {
            Self::Idle if byte < 0x80 => return Some(Decoded::Char(byte.into())),
            Self::Idle if (0xC2..=0xF4).contains(&byte) => {
                let total = byte.leading_ones() as u8;
                Self::Utf8 { bits: u16::from(byte & (0x7F >> total)), read: 1, total }
            }
            Self::Utf8 { bits, read, total } if byte & 0xC0 == 0x80 => {
                let bits = u32::from(bits) << 6 | u32::from(byte & 0x3F);
                if read + 1 == total {
                    return Some(Decoded::Char(bits));
                }
                Self::Utf8 { bits: bits as u16, read: read + 1, total }
            }
            _ => return None,
        };
        partial.if_possible()
    }

    /// Reads a byte of a JSON string's content. The closing quote is not content.
    #[inline]
    pub fn json(self, byte: u8) -> Option<Decoded> {
        match self {
            Self::Idle if byte == b'\\' => Some(Decoded::Partial(Self::Escape { bits: 0, read: 1 })),
            Self::Idle if byte < 0x20 || byte == b'"' => None,
            Self::Idle | Self::Utf8 { .. } => self.utf8(byte),
            _ => self.escape(byte),
        }
    }

    /// Like [`Self::json`], for a string between single quotes.
    pub fn single_quoted(self, byte: u8) -> Option<Decoded> {
        match (self, byte) {
            (Self::Idle, b'\'') => None,
            (Self::Idle, b'"') | (Self::Escape { read: 1, .. }, b'\'') => Some(Decoded::Char(byte.into())),
            _ => self.json(byte),
        }
    }

    /// Reads a byte of an escape that has been begun.
    fn escape(self, byte: u8) -> Option<Decoded> {
        let with_digit = |bits: u16| Some(bits << 4 | char::from(byte).to_digit(16)? as u16);
        let partial = match self {
            Self::Escape { read: 1, .. } if byte == b'u' => Self::Escape { bits: 0, read: 2 },
            Self::Escape { read: 1, .. } => {
                return SHORT_ESCAPES.iter().find(|short| short.0 == byte).map(|short| Decoded::Char(short.1.into()));
            }
            Self::Escape { bits, read: 5 } => match with_digit(bits)? {
                high @ 0xD800..=0xDBFF => Self::Pair { high, bits: 0, read: 0 },
                unit => return Some(Decoded::Char(unit.into())),
            },
            Self::Escape { bits, read } => Self::Escape { bits: with_digit(bits)?, read: read + 1 },
            Self::Pair { high, read: read @ (0 | 1), .. } if byte == b"\\u"[read as usize] => {
                Self::Pair { high, bits: 0, read: read + 1 }
            }
            Self::Pair { high, bits, read: 5 } => {
                return Some(Decoded::Char(join_surrogates(high.into(), with_digit(bits)?.into())));
            }
            Self::Pair { high, bits, read: read @ 2.. } => Self::Pair { high, bits: with_digit(bits)?, read: read + 1 },
            _ => return None,
        };
        partial.if_possible()
    }

    fn if_possible(self) -> Option<Decoded> {
        let is_char = |&(lo, hi): &(u32, u32)| lo <= hi && (lo < 0xD800 || hi > 0xDFFF);
        self.candidates().iter().any(is_char).then_some(Decoded::Partial(self))
    }

    /// The characters that this can still become.
    pub fn candidates(self) -> Candidates {
        let units = |bits: u16, read: u8| {
            let shift = 4 * (6 - u32::from(read.max(2)));
            (u32::from(bits) << shift, ((u32::from(bits) + 1) << shift) - 1)
        };
        match self {
            Self::Idle => [(0, LAST_CHAR), NO_RANGE],
            Self::Utf8 { bits, read, total } => {
                let shift = 6 * u32::from(total - read);
                let least = [0x80, 0x800, 0x1_0000][total as usize - 2];
                let (lo, hi) = (u32::from(bits) << shift, ((u32::from(bits) + 1) << shift) - 1);
                [(lo.max(least), hi.min(LAST_CHAR)), NO_RANGE]
            }
            Self::Escape { bits, read } => {
                let (lo, hi) = units(bits, read);
                let (first, last) = (lo.max(0xD800), hi.min(0xDBFF));
                if first > last {
                    return [(lo, hi), NO_RANGE];
                }
                [(lo, hi), (join_surrogates(first, 0xDC00), join_surrogates(last, 0xDFFF))]
            }
            Self::Pair { high, bits, read } => {
                let (lo, hi) = units(bits, read);
                let (first, last) = (lo.max(0xDC00), hi.min(0xDFFF));
                if first > last {
                    return [NO_RANGE; 2];
                }
                [(join_surrogates(high.into(), first), join_surrogates(high.into(), last)), NO_RANGE]
            }
        }
    }

    /// Appends the bytes that finish `char`, one of the [`Decoder::candidates`], as UTF-8.
    pub fn finish_utf8(self, char: u32, out: &mut Vec<u8>) {
        let read = if let Self::Utf8 { read, .. } = self { read as usize } else { 0 };
        out.extend(&char::from_u32(char).unwrap_or_default().encode_utf8(&mut [0; 4]).as_bytes()[read..]);
    }

    /// Appends the bytes that finish `char` in a JSON string. Between characters, `escape` asks for an escape.
    pub fn finish_json(self, char: u32, escape: bool, out: &mut Vec<u8>) {
        let read = match self {
            Self::Idle if escape => 0,
            Self::Idle | Self::Utf8 { .. } => return self.finish_utf8(char, out),
            Self::Escape { read, .. } => read as usize,
            Self::Pair { read, .. } => 6 + read as usize,
        };
        let spelling = match short_escape(char) {
            Some(letter) if read < 2 => vec![b'\\', letter],
            _ => {
                let mut units = [0; 2];
                let units = char::from_u32(char).unwrap_or_default().encode_utf16(&mut units);
                units.iter().flat_map(|unit| format!("\\u{unit:04x}").into_bytes()).collect()
            }
        };
        out.extend(&spelling[read..]);
    }

    /// A superset of the bytes that can go on with an unfinished character.
    pub fn next_bytes(self) -> ByteSet {
        match self {
            Self::Escape { read: 1, .. } => const { ByteSet::of(b"\"\\/bfnrtu") },
            Self::Pair { read: 0 | 1, .. } => const { ByteSet::of(b"\\u") },
            Self::Escape { .. } | Self::Pair { .. } => const { ByteSet::of(b"0123456789abcdefABCDEF") },
            Self::Idle | Self::Utf8 { .. } => const { ByteSet::range(0x80, 0xBF) },
        }
    }

    /// A number that is different for each decoder.
    pub fn number(self) -> u64 {
        let parts = match self {
            Self::Idle => [0; 4],
            Self::Utf8 { bits, read, total } => [1, total.into(), bits, read.into()],
            Self::Escape { bits, read } => [2, 0, bits, read.into()],
            Self::Pair { high, bits, read } => [3, high, bits, read.into()],
        };
        parts.iter().fold(0, |number, &part| number << 16 | u64::from(part))
    }

    /// Whether a `\u` escape is being written.
    pub fn in_hex_escape(self) -> bool {
        matches!(self, Self::Escape { read: 2.., .. } | Self::Pair { .. })
    }

    /// Whether an escape of any kind is being written.
    pub fn in_escape(self) -> bool {
        matches!(self, Self::Escape { .. } | Self::Pair { .. })
    }
}

pub(crate) fn join_surrogates(high: u32, low: u32) -> u32 {
    0x1_0000 + ((high - 0xD800) << 10) + (low - 0xDC00)
}

/// The letter after the backslash, for a character that has a two-byte escape.
pub(crate) fn short_escape(char: u32) -> Option<u8> {
    SHORT_ESCAPES.iter().find(|short| u32::from(short.1) == char).map(|short| short.0)
}

/// Whether JSON forbids `char` unescaped in a string.
pub(crate) fn must_escape(char: u32) -> bool {
    char < 0x20 || char == u32::from(b'"') || char == u32::from(b'\\')
}

/// The first byte of `char` in UTF-8.
pub(crate) fn lead_byte(char: u32) -> u8 {
    match char {
        0..0x80 => char as u8,
        0x80..0x800 => 0xC0 | (char >> 6) as u8,
        0x800..0x1_0000 => 0xE0 | (char >> 12) as u8,
        _ => 0xF0 | (char >> 18) as u8,
    }
}

/// The characters of a JSON string's content, which must be well formed.
pub(crate) fn json_chars(content: &[u8]) -> impl Iterator<Item = u32> + '_ {
    let mut decoder = Decoder::Idle;
    content.iter().filter_map(move |&byte| match std::mem::take(&mut decoder).json(byte)? {
        Decoded::Char(char) => Some(char),
        Decoded::Partial(partial) => {
            decoder = partial;
            None
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_prefix_of_a_character_lists_it_and_can_finish_it() {
        for char in ['\n', '"', '/', 'a', 'é', '\u{7FF}', '\u{800}', '\u{D7FF}', '\u{E000}', '🌵', char::MAX] {
            for start in [Decoder::Idle, Decoder::Escape { bits: 0, read: 2 }] {
                let (mut bytes, char) = (Vec::new(), u32::from(char));
                start.finish_json(char, must_escape(char), &mut bytes);
                let mut decoder = start;
                for (at, &byte) in bytes.iter().enumerate() {
                    assert!(decoder.candidates().iter().any(|&(lo, hi)| (lo..=hi).contains(&char)));
                    let mut rest = Vec::new();
                    decoder.finish_json(char, must_escape(char), &mut rest);
                    assert_eq!(rest, bytes[at..]);
                    match decoder.json(byte).unwrap() {
                        Decoded::Partial(next) => decoder = next,
                        Decoded::Char(found) => assert_eq!((found, at + 1), (char, bytes.len())),
                    }
                }
            }
        }
    }

    #[test]
    fn a_sequence_is_refused_at_its_first_hopeless_byte() {
        let hopeless: [&[u8]; 9] = [
            b"\xC0",
            b"\xE0\x80",
            b"\xED\xA0",
            b"\xF0\x80",
            b"\xF4\x90",
            b"\\udc",
            b"\\ud800a",
            b"\\ud800\\u0",
            b"\\ud800\\udb",
        ];
        for bytes in hopeless {
            let (&last, before) = bytes.split_last().unwrap();
            let decoder = before.iter().fold(Decoder::Idle, |decoder, &byte| match decoder.json(byte) {
                Some(Decoded::Partial(next)) => next,
                other => panic!("{bytes:?} gave {other:?} too early"),
            });
            assert_eq!(decoder.json(last), None, "{bytes:?}");
        }
    }
}
