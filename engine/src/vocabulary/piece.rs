//! How tokenizer files write a token's bytes. The written form is called a *piece*.

/// What SentencePiece writes for a space.
pub(super) const SPACE_MARK: &str = "\u{2581}";

/// A way of writing bytes as text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum PieceEncoding {
    /// One printable character for each byte, as in GPT-2: `Ġ` is a space.
    ByteLevel,
    /// The text itself, with [`SPACE_MARK`] for a space.
    SentencePiece,
    /// The text itself.
    Plain,
    /// Backslash escapes, as in a Python bytes literal. RWKV uses it.
    Escaped,
}

impl PieceEncoding {
    /// Replaces the contents of `bytes` with what `piece` stands for. A piece that is not written in this encoding
    /// stands for itself, and the answer is `false`.
    pub fn decode(self, piece: &[u8], bytes: &mut Vec<u8>) -> bool {
        bytes.clear();
        match self {
            Self::ByteLevel => {
                let written = str::from_utf8(piece).is_ok_and(|text| {
                    text.chars().all(|character| byte_level_byte(character).map(|byte| bytes.push(byte)).is_some())
                });
                if !written {
                    piece.clone_into(bytes);
                    return false;
                }
            }
            Self::SentencePiece => {
                for &byte in piece {
                    bytes.push(byte);
                    if bytes.ends_with(SPACE_MARK.as_bytes()) {
                        bytes.truncate(bytes.len() - SPACE_MARK.len());
                        bytes.push(b' ');
                    }
                }
            }
            Self::Plain => bytes.extend_from_slice(piece),
            Self::Escaped => unescape(piece, bytes),
        }
        true
    }
}

/// Printable Latin-1 characters stand for themselves; the other 68 bytes are numbered, in order, from U+0100.
pub(super) fn byte_level_byte(character: char) -> Option<u8> {
    match u32::from(character) {
        code @ (0x21..=0x7E | 0xA1..=0xAC | 0xAE..=0xFF) => Some(code as u8),
        code @ 0x100..=0x120 => Some((code - 0x100) as u8),
        code @ 0x121..=0x142 => Some((code - 0x121 + 0x7F) as u8),
        0x143 => Some(0xAD),
        _ => None,
    }
}

/// The byte that a piece such as `<0x0A>` stands for.
pub(super) fn fallback_byte(piece: &[u8]) -> Option<u8> {
    match *piece {
        [b'<', b'0', b'x', high, low, b'>'] => hex_byte(high, low),
        _ => None,
    }
}

fn hex_byte(high: u8, low: u8) -> Option<u8> {
    Some((char::from(high).to_digit(16)? * 16 + char::from(low).to_digit(16)?) as u8)
}

fn unescape(mut piece: &[u8], bytes: &mut Vec<u8>) {
    loop {
        let (byte, length) = match *piece {
            [] | [b'\\'] | [b'\\', b'x'] | [b'\\', b'x', _] => return,
            [b'\\', b'x', high, low, ..] => (hex_byte(high, low).unwrap_or(0), 4),
            [b'\\', b'n', ..] => (b'\n', 2),
            [b'\\', b'r', ..] => (b'\r', 2),
            [b'\\', b't', ..] => (b'\t', 2),
            [b'\\', byte, ..] => (byte, 2),
            [byte, ..] => (byte, 1),
        };
        bytes.push(byte);
        piece = &piece[length..];
    }
}
