//! The exits of a grammar's lexeme, for only those tokens that do not also stay inside it.
//!
//! Anything may follow such a lexeme. If a letter can follow `[a-z]+`, every word can leave it at each of its letters,
//! and all its exits are larger than the vocabulary. But a token that stays inside is allowed already, so only the few
//! that overrun the lexeme need to be followed further, and finding them skips most of the trie.

use std::sync::Arc;

use super::MaskIndex;
use super::exits::Exits;
use super::split::{Split, SplitKey};
use super::token_set::TokenSet;
use crate::automata::reader::{Reader, ReaderState};
use crate::util::bits::ByteSet;
use crate::vocabulary::trie::{Trie, TrieNode};
use crate::{TokenId, Vocabulary};

/// An exit that this many tokens take, as that after a space does, is not copied into the merged rests.
const BUSY_EXIT: usize = 2_000;
/// Nor are the exits merged if there are only this many.
const FEW_EXITS: usize = 2;

/// A split whose exits are to be read with [`Exits::overruns`]. `key` is its key.
pub(super) fn shared(
    vocabulary: &Vocabulary,
    key: SplitKey,
    reader: Reader<'_>,
    state: ReaderState,
    place: TrieNode<'_>,
    follow: ByteSet,
) -> Arc<Split> {
    MaskIndex::of(vocabulary).splits.get_or(key, || {
        let plain = Split::shared(vocabulary, reader, state, place, ByteSet::EMPTY);
        let mut inside = vec![0; vocabulary.mask_words()];
        match &plain.inside {
            TokenSet::Dense(words) => inside.copy_from_slice(words),
            TokenSet::Sparse(words) => words.iter().for_each(|&(at, word)| inside[at as usize] = word),
        }
        let mut walk = Walk { reader, follow, inside, path: Vec::new(), open: Vec::new(), found: Found::default() };
        walk.below(place, Some(state));
        let exits = Arc::new(walk.found.into_exits());
        let bytes = size_of::<Split>() + size_of::<Exits>() + plain.inside.heap_bytes() + exits.heap_bytes();
        (Arc::new(Split { inside: plain.inside.clone(), longest: plain.longest, exits }), bytes)
    })
}

struct Walk<'a> {
    reader: Reader<'a>,
    follow: ByteSet,
    inside: Vec<u32>,
    path: Vec<u8>,
    /// The exits along `path`, each as its offset and its node.
    open: Vec<(usize, u32)>,
    found: Found,
}

#[derive(Default)]
struct Found {
    busy: Vec<u32>,
    /// The nodes of the other exits, up to one more than [`FEW_EXITS`].
    quiet: Vec<u32>,
    /// The paths of the tokens that take those, end to end, and each rest as a range of them.
    bytes: Vec<u8>,
    rests: Vec<(usize, usize, TokenId)>,
}

impl Walk<'_> {
    /// `state` is `None` once the path has left the lexeme.
    fn below(&mut self, place: TrieNode<'_>, state: Option<ReaderState>) {
        let (reader, depth, known) = (self.reader, self.path.len(), self.open.len());
        let step = |byte| state.and_then(|state| reader.step(state, byte));
        let mut leaving =
            if depth > 0 && state.is_some_and(|it| reader.accepts(it)) { self.follow } else { ByteSet::EMPTY };
        if place.all_tokens().len() >= BUSY_EXIT {
            let cut_off = place.children(leaving).filter(|child| step(child.0).is_none());
            if cut_off.map(|child| child.1.all_tokens().len()).sum::<usize>() >= BUSY_EXIT {
                self.found.busy.push(place.node());
                leaving = ByteSet::EMPTY;
            }
        }
        let filter = match state {
            Some(state) if known == 0 && !place.is_small() => reader.next_bytes(state).union(leaving),
            _ => ByteSet::ALL,
        };
        for (byte, child) in place.children(filter) {
            if child.all_tokens().iter().all(|token| self.inside[*token as usize / 32] >> (token % 32) & 1 == 1) {
                continue;
            }
            self.path.push(byte);
            self.open.extend(leaving.contains(byte).then_some((depth, place.node())));
            let next = step(byte);
            if next.is_none() {
                self.found.add(&self.path, &self.open, child.tokens());
            }
            if !child.is_leaf() && (next.is_some() || !self.open.is_empty()) {
                self.below(child, next);
            }
            self.path.pop();
            self.open.truncate(known);
        }
    }
}

impl Found {
    fn add(&mut self, path: &[u8], exits: &[(usize, u32)], tokens: &[TokenId]) {
        if exits.is_empty() || tokens.is_empty() {
            return;
        }
        let start = self.bytes.len();
        self.bytes.extend(path);
        for &(offset, node) in exits {
            self.rests.extend(tokens.iter().map(|&token| (start + offset, self.bytes.len(), token)));
            if self.quiet.len() <= FEW_EXITS && !self.quiet.contains(&node) {
                self.quiet.push(node);
            }
        }
    }

    fn into_exits(self) -> Exits {
        if self.quiet.len() <= FEW_EXITS {
            return Exits::of_overruns([self.busy, self.quiet].concat(), None);
        }
        let rests = self.rests.iter().map(|&(start, end, token)| (&self.bytes[start..end], token));
        Exits::of_overruns(self.busy, Some(Trie::new(rests.collect())))
    }
}
