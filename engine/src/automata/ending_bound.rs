//! Upper bounds on the length of endings. They prove that a budget is still far off without working out any ending.

use std::sync::Arc;

use super::alphabet::Alphabet;
use super::length_bounded::LengthBoundedDfa;
use super::reader::{Encoding, Reader, ReaderState};
use crate::util::bits::ByteSet;
use crate::util::digraph::components;

/// The characters that take one byte in either encoding: printable ASCII that JSON does not escape.
pub(super) const PLAIN: [(u8, u8); 3] = [(b' ', b'!'), (b'#', b'['), (b']', b'~')];

/// The bytes of the longest spelling of one character: an escaped surrogate pair.
pub(crate) const LONGEST_ESCAPE: u64 = 12;

/// No ending that a machine gives has more bytes than the sum of these terms. All but the first are zero unless the
/// constraint is recursive or makes strings differ from earlier ones.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct EndingBound {
    pub fixed: u64,
    /// For each JSON container that is open.
    pub per_level: u64,
    /// For each byte of the longest key or unique item so far, and of the token that is read next.
    pub per_used_byte: u64,
    /// For each unit of the greatest cost of an Earley item so far.
    pub per_item_cost: u64,
    /// For each byte that is read after that cost was taken.
    pub per_further_byte: u64,
}

impl EndingBound {
    pub fn fixed(bytes: u64) -> Self {
        Self { fixed: bytes, ..Self::default() }
    }

    /// Joins two bounds term by term.
    pub fn zip(self, other: Self, join: fn(u64, u64) -> u64) -> Self {
        Self {
            fixed: join(self.fixed, other.fixed),
            per_level: join(self.per_level, other.per_level),
            per_used_byte: join(self.per_used_byte, other.per_used_byte),
            per_item_cost: join(self.per_item_cost, other.per_item_cost),
            per_further_byte: join(self.per_further_byte, other.per_further_byte),
        }
    }
}

/// A lexeme that decides a state's ending alone. After any bytes that stay inside it, the ending is at most `extra`
/// bytes and then the present one, less up to `replaced` bytes at its start.
pub(crate) struct SoleLexeme<'a> {
    pub reader: Reader<'a>,
    pub state: ReaderState,
    /// The bytes that can leave it.
    pub follow: ByteSet,
    pub extra: u64,
    pub replaced: u64,
}

impl<'a> Reader<'a> {
    /// The most bytes that an ending spends on one character.
    pub fn widest_char(self, alphabet: &Alphabet) -> u64 {
        match self.encoding {
            Encoding::Utf8 => 4,
            Encoding::Json if alphabet.texts().as_ref().map(Arc::as_ref).is_some_and(|texts| texts.is_any()) => 6,
            Encoding::Json | Encoding::SingleQuoted => LONGEST_ESCAPE,
        }
    }

    /// The most bytes that finish a character which has been begun.
    fn longest_partial_char(self) -> u64 {
        if self.encoding != Encoding::Utf8 { LONGEST_ESCAPE - 1 } else { 3 }
    }

    /// The most bytes of the ending of any state that has read at least `length` characters.
    pub fn longest_ending(self, length: u32, alphabet: &Alphabet) -> u64 {
        let LengthBoundedDfa { dfa, min, .. } = self.automaton;
        let needed = min.saturating_sub(length);
        let is_plain = PLAIN.iter().all(|&(lo, hi)| alphabet.lacks(ByteSet::range(lo, hi)).is_empty())
            && dfa.has_plain_endings()
            && (needed == 0 || dfa.state_count() == 1 && dfa.has_plain_edge(0));
        let width = if is_plain { 1 } else { self.widest_char(alphabet) };
        self.longest_partial_char() + width * (u64::from(needed) + u64::from(dfa.farthest()))
    }

    pub fn sole_lexeme(self, state: ReaderState, follow: ByteSet, alphabet: &Alphabet) -> SoleLexeme<'a> {
        let replaced = self.longest_ending(state.at.length, alphabet);
        // With one state, an ending repeats one character up to the least length, so more text only shortens it.
        let extra = if self.automaton.dfa.state_count() == 1 { self.longest_partial_char() } else { replaced };
        SoleLexeme { reader: self, state, follow, extra, replaced }
    }
}

/// The weights along the paths of a directed graph.
#[derive(Default)]
pub(crate) struct PathWeights {
    /// The heaviest path, not counting edges that lie on a cycle.
    pub acyclic: u64,
    /// The heaviest edge that lies on a cycle.
    pub cyclic_max: u64,
    /// The sum, over all nodes, of the heaviest such edge that leaves each.
    pub cyclic_sum: u64,
}

impl PathWeights {
    /// `edges` lists the targets of each node, with weights.
    pub fn new(edges: &[Vec<(u32, u64)>]) -> Self {
        let targets: Vec<Vec<u32>> = edges.iter().map(|edges| edges.iter().map(|edge| edge.0).collect()).collect();
        // For each node whose component is done: the heaviest path from it.
        let (mut weights, mut from) = (Self::default(), vec![None::<u64>; edges.len()]);
        for members in components(&targets).iter().rev() {
            let mut heaviest = 0;
            for &member in members {
                let mut cyclic = 0;
                for &(target, weight) in &edges[member as usize] {
                    match from[target as usize] {
                        Some(rest) => heaviest = rest.saturating_add(weight).max(heaviest),
                        None => cyclic = weight.max(cyclic),
                    }
                }
                weights.cyclic_max = weights.cyclic_max.max(cyclic);
                weights.cyclic_sum = weights.cyclic_sum.saturating_add(cyclic);
            }
            members.iter().for_each(|&member| from[member as usize] = Some(heaviest));
            weights.acyclic = weights.acyclic.max(heaviest);
        }
        weights
    }
}
