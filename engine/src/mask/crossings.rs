//! The *crossings* of a grammar's lexeme: its exits, for only those tokens that cannot also stay inside it.
//!
//! Anything may follow such a lexeme. If a letter can follow `[a-z]+`, every word can leave it at each of its letters,
//! and all its exits are larger than the vocabulary. But a token that stays inside is allowed already, so only the few
//! that must cross the lexeme's end need to be followed further, and finding them skips most of the trie.

use std::sync::Arc;

use super::exits::LexemeExits;
use super::split::{SplitKey, TokenSplit};
use super::token_set::TokenSet;
use crate::automata::reader::{Reader, ReaderState};
use crate::util::bits::ByteSet;
use crate::util::memory::Pool;
use crate::vocabulary::trie::{Trie, TrieNode};
use crate::{TokenId, Vocabulary};

/// An exit that this many tokens take, as that after a space does, is not copied into the merged rests.
const BUSY_EXIT_TOKENS: usize = 2_000;
/// The exits that are not busy are merged into one trie of rests only if there are more than this.
const MAX_UNMERGED_EXITS: usize = 2;

/// The split for `key` from the cache in `pool`, computed if it is not there. Read its exits with
/// [`LexemeExits::crossings`].
pub(super) fn shared(
    vocabulary: &Vocabulary,
    pool: &Pool,
    key: &SplitKey,
    reader: Reader<'_>,
    state: ReaderState,
    node: TrieNode<'_>,
    follow: ByteSet,
) -> Arc<TokenSplit> {
    TokenSplit::cached(pool, key, || {
        let plain = TokenSplit::shared(vocabulary, pool, reader, state, node, ByteSet::EMPTY);
        let mut inside = vec![0; vocabulary.mask_words()];
        match &plain.inside {
            TokenSet::Dense(words) => inside.copy_from_slice(words),
            TokenSet::Sparse(words) => words.iter().for_each(|&(at, word)| inside[at as usize] = word),
        }
        let mut walk =
            CrossingWalk { reader, follow, inside, path: Vec::new(), open: Vec::new(), found: Found::default() };
        walk.below(node, Some(state));
        TokenSplit::new(pool, plain.inside.clone(), plain.longest, walk.found.into_exits().counted(pool))
    })
}

/// A depth-first walk of the trie that skips each subtree whose tokens are all in the mask `inside`.
struct CrossingWalk<'a> {
    reader: Reader<'a>,
    follow: ByteSet,
    inside: Vec<u32>,
    path: Vec<u8>,
    /// The exits along `path`, each as its offset and its node.
    open: Vec<(usize, u32)>,
    found: Found,
}

/// The exits that a [`CrossingWalk`] has found.
#[derive(Default)]
struct Found {
    /// The nodes of the exits that at least [`BUSY_EXIT_TOKENS`] tokens take.
    busy: Vec<u32>,
    /// The nodes of the other exits, up to one more than [`MAX_UNMERGED_EXITS`].
    quiet: Vec<u32>,
    /// The paths of the tokens that take the quiet exits, end to end, and each rest as a range of them.
    bytes: Vec<u8>,
    rests: Vec<(usize, usize, TokenId)>,
}

impl CrossingWalk<'_> {
    /// Walks the children of `node`. `state` is `None` once the path has left the lexeme.
    fn below(&mut self, node: TrieNode<'_>, state: Option<ReaderState>) {
        let (reader, depth, known) = (self.reader, self.path.len(), self.open.len());
        let step = |byte| state.and_then(|state| reader.step(state, byte));
        let mut exit_bytes =
            if depth > 0 && state.is_some_and(|it| reader.accepts(it)) { self.follow } else { ByteSet::EMPTY };
        if node.all_tokens().len() >= BUSY_EXIT_TOKENS {
            let cut_off = node.children(exit_bytes).filter(|child| step(child.0).is_none());
            if cut_off.map(|child| child.1.all_tokens().len()).sum::<usize>() >= BUSY_EXIT_TOKENS {
                self.found.busy.push(node.index());
                exit_bytes = ByteSet::EMPTY;
            }
        }
        let filter = match state {
            Some(state) if known == 0 && !node.is_small() => reader.next_bytes(state).union(exit_bytes),
            _ => ByteSet::ALL,
        };
        for (byte, child) in node.children(filter) {
            if child.all_tokens().iter().all(|token| self.inside[*token as usize / 32] >> (token % 32) & 1 == 1) {
                continue;
            }
            self.path.push(byte);
            self.open.extend(exit_bytes.contains(byte).then_some((depth, node.index())));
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
        for &(offset, index) in exits {
            self.rests.extend(tokens.iter().map(|&token| (start + offset, self.bytes.len(), token)));
            if self.quiet.len() <= MAX_UNMERGED_EXITS && !self.quiet.contains(&index) {
                self.quiet.push(index);
            }
        }
    }

    fn into_exits(self) -> LexemeExits {
        if self.quiet.len() <= MAX_UNMERGED_EXITS {
            return LexemeExits::of_crossings([self.busy, self.quiet].concat(), None);
        }
        let rests = self.rests.iter().map(|&(start, end, token)| (&self.bytes[start..end], token));
        LexemeExits::of_crossings(self.busy, Some(Trie::new(rests.collect())))
    }
}
