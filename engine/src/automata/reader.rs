//! Reads a [`LengthBoundedDfa`] from bytes: as plain UTF-8, or as the content of a JSON string.

use super::decode::{Decoded, Decoder, lead_byte};
use super::dfa::LAST_CHAR;
use super::length_bounded::{LengthBoundedDfa, LengthBoundedState};
use crate::util::bits::ByteSet;

/// How characters are written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Encoding {
    Utf8,
    Json,
    /// As in JSON, but between single quotes: `"` needs no escape, and `'` has one.
    SingleQuoted,
}

/// An automaton over characters, with the encoding in which its bytes come.
#[derive(Clone, Copy)]
pub(crate) struct Reader<'a> {
    pub automaton: &'a LengthBoundedDfa,
    pub encoding: Encoding,
}

/// A state of an automaton, with the unfinished character that follows it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ReaderState {
    pub at: LengthBoundedState,
    pub decoder: Decoder,
}

impl Reader<'_> {
    /// The state after `byte`, or `None` if no text of the automaton goes on this way.
    #[inline]
    pub fn step(self, state: ReaderState, byte: u8) -> Option<ReaderState> {
        let decoded = match self.encoding {
            Encoding::Utf8 => state.decoder.utf8(byte),
            Encoding::Json => state.decoder.json(byte),
            Encoding::SingleQuoted => state.decoder.single_quoted(byte),
        };
        match decoded? {
            Decoded::Char(char) => {
                Some(ReaderState { at: self.automaton.next(state.at, char)?, decoder: Decoder::Idle })
            }
            Decoded::Partial(decoder) => self
                .automaton
                .moves_among(state.at, decoder.candidates())
                .next()
                .map(|_| ReaderState { at: state.at, decoder }),
        }
    }

    #[inline]
    pub fn accepts(self, state: ReaderState) -> bool {
        state.decoder == Decoder::Idle && self.automaton.accepts(state.at)
    }

    /// A superset of the bytes that [`Reader::step`] takes.
    pub fn next_bytes(self, state: ReaderState) -> ByteSet {
        if state.decoder != Decoder::Idle {
            let quote = ByteSet::of(if self.encoding == Encoding::SingleQuoted { b"'" } else { b"" });
            return state.decoder.next_bytes().union(quote);
        }
        let mut bytes = ByteSet::EMPTY;
        for (edge, _) in self.automaton.moves(state.at, 0, LAST_CHAR) {
            bytes.insert_range(lead_byte(edge.lo), lead_byte(edge.hi));
        }
        if self.encoding != Encoding::Utf8 {
            bytes.insert(b'\\');
        }
        bytes
    }
}
