//! Reads many tokens from one state of a lexeme, through a transition table that is filled on demand, as in a lazy DFA.

use rustc_hash::FxHashMap;

use crate::automata::decode::Decoder;
use crate::automata::dfa::StateId;
use crate::automata::length_bounded::LengthBoundedState;
use crate::automata::reader::{Encoding, Reader, ReaderState};

/// The transition has not been computed yet.
const UNKNOWN: u16 = u16::MAX;
/// The character is not allowed.
const DEAD: u16 = u16::MAX - 1;
/// The byte needs the decoder, or the table is full.
const SLOW: u16 = u16::MAX - 2;

/// Gives the same answers as a [`Reader`] from `start`, but with one table lookup for most ASCII characters.
pub(super) struct TableReader<'a> {
    reader: Reader<'a>,
    start: LengthBoundedState,
    /// For each state that has been met and each ASCII character, the row of the next state.
    rows: Vec<[u16; 128]>,
    states: Vec<StateId>,
    row_of: FxHashMap<StateId, u16>,
    /// For each row, the characters beyond ASCII around the last one read there, which all lead to the same row. The
    /// characters of a token are mostly of one script.
    non_ascii: Vec<(u32, u32, u16)>,
}

impl<'a> TableReader<'a> {
    pub fn new(reader: Reader<'a>, start: LengthBoundedState) -> Self {
        let (rows, states, non_ascii) = (Vec::new(), Vec::new(), Vec::new());
        let mut table_reader = Self { reader, start, rows, states, row_of: FxHashMap::default(), non_ascii };
        table_reader.row(start.state);
        table_reader
    }

    /// The row of `state`, which is added if it is new; [`SLOW`] if the table is full.
    fn row(&mut self, state: StateId) -> u16 {
        if self.rows.len() == usize::from(SLOW) {
            return SLOW;
        }
        *self.row_of.entry(state).or_insert_with(|| {
            self.rows.push([UNKNOWN; 128]);
            self.states.push(state);
            self.non_ascii.push((1, 0, DEAD));
            self.rows.len() as u16 - 1
        })
    }

    #[cold]
    fn fill(&mut self, row: u16, byte: u8) -> u16 {
        let next = match (self.reader.encoding, byte) {
            (Encoding::Json | Encoding::SingleQuoted, b'\\') => SLOW,
            (Encoding::Json, ..b' ' | b'"') | (Encoding::SingleQuoted, ..b' ' | b'\'') => DEAD,
            _ => self
                .reader
                .automaton
                .dfa
                .next(self.states[usize::from(row)], byte.into())
                .map_or(DEAD, |state| self.row(state)),
        };
        self.rows[usize::from(row)][usize::from(byte)] = next;
        next
    }

    /// The row after the whole character beyond ASCII that `bytes` start with, and its length; or else [`SLOW`].
    fn read_non_ascii(&mut self, row: u16, bytes: &[u8]) -> (u16, usize) {
        let length = bytes[0].leading_ones() as usize;
        let Some(tail) = bytes.get(1..length).filter(|tail| tail.iter().all(|byte| byte & 0xC0 == 0x80)) else {
            return (SLOW, 0);
        };
        let char =
            tail.iter().fold(u32::from(bytes[0]) & 0x7F >> length, |bits, byte| bits << 6 | u32::from(byte & 0x3F));
        if char::from_u32(char).is_none_or(|char| length == 1 || char.len_utf8() != length) {
            return (SLOW, 0);
        }
        let (lo, hi, _) = self.non_ascii[usize::from(row)];
        if !(lo..=hi).contains(&char) {
            let edges = self.reader.automaton.dfa.edges(self.states[usize::from(row)]);
            let Some(edge) = edges.get(edges.partition_point(|edge| edge.hi < char)).filter(|edge| edge.lo <= char)
            else {
                return (DEAD, 0);
            };
            self.non_ascii[usize::from(row)] = (edge.lo, edge.hi, self.row(edge.to));
        }
        (self.non_ascii[usize::from(row)].2, length)
    }

    /// Where `bytes` lead, if they are viable.
    #[inline]
    pub fn read(&mut self, mut bytes: &[u8]) -> Option<ReaderState> {
        let (mut row, mut chars) = (0, 0);
        while let Some(&byte) = bytes.first() {
            let (next, length) = match self.rows[usize::from(row)][usize::from(byte & 0x7F)] {
                _ if !byte.is_ascii() => self.read_non_ascii(row, bytes),
                UNKNOWN => (self.fill(row, byte), 1),
                known => (known, 1),
            };
            match next {
                DEAD => return None,
                SLOW => break,
                _ => (row, chars, bytes) = (next, chars + 1, &bytes[length..]),
            }
        }
        // If a state is viable, so was each before it: the length needs checking only once.
        let at = LengthBoundedState {
            state: self.states[usize::from(row)],
            length: self.start.length.saturating_add(chars),
        };
        self.reader.automaton.remaining(at)?;
        bytes.iter().try_fold(ReaderState { at, decoder: Decoder::Idle }, |state, &byte| self.reader.step(state, byte))
    }
}
