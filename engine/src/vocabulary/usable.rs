//! The ordinary tokens that a mask can ever allow, as a trie, with the characters that they can write.

use std::sync::Arc;

use super::trie::{Trie, TrieNode};
use super::{TokenId, TokenKind, Vocabulary};
use crate::automata::alphabet::Alphabet;

/// Walks of the trie recurse once for each byte of a token. No real token comes near this length; a longer one is never
/// allowed.
pub(super) const MAX_TOKEN_LEN: usize = 512;

/// The ordinary tokens, without those that are too long or that leave a character which no token could finish.
pub(crate) struct UsableTokens {
    trie: Trie,
    alphabet: Arc<Alphabet>,
}

fn ordinary(vocabulary: &Vocabulary) -> impl Iterator<Item = (&[u8], TokenId)> {
    let tokens = (0..vocabulary.len() as TokenId).filter(|&token| vocabulary.kind(token) == Some(TokenKind::Ordinary));
    tokens.filter_map(|token| Some((vocabulary.bytes(token)?, token)))
}

fn is_usable(alphabet: &Alphabet, bytes: &[u8]) -> bool {
    bytes.len() <= MAX_TOKEN_LEN && (alphabet.has_partial_characters() || str::from_utf8(bytes).is_ok())
}

impl UsableTokens {
    pub(super) fn new(vocabulary: &Vocabulary) -> Self {
        let alphabet = Alphabet::new(ordinary(vocabulary).map(|(bytes, _)| bytes));
        let entries = ordinary(vocabulary).filter(|(bytes, _)| is_usable(&alphabet, bytes)).collect();
        Self { trie: Trie::new(entries), alphabet: Arc::new(alphabet) }
    }

    /// Whether an ordinary token with these bytes can ever be allowed.
    #[inline]
    pub fn admits(&self, bytes: &[u8]) -> bool {
        is_usable(&self.alphabet, bytes)
    }

    /// The bytes and the id of each usable token, in order of id. `vocabulary` must be the one that these were built
    /// from.
    pub fn entries<'a>(&self, vocabulary: &'a Vocabulary) -> Vec<(&'a [u8], TokenId)> {
        ordinary(vocabulary).filter(|(bytes, _)| self.admits(bytes)).collect()
    }

    pub fn alphabet(&self) -> &Arc<Alphabet> {
        &self.alphabet
    }

    /// The root of the trie of usable tokens.
    pub fn root(&self) -> TrieNode<'_> {
        self.trie.root()
    }

    /// The fewest tokens that spell `text`.
    pub fn fewest_tokens(&self, text: &[u8]) -> Option<Vec<TokenId>> {
        // For each offset: how many tokens the rest takes, the first of them, and where that one ends.
        let mut best = vec![(u32::MAX, 0, 0); text.len() + 1];
        best[text.len()].0 = 0;
        for start in (0..text.len()).rev() {
            let mut node = self.root();
            for (end, &byte) in (start + 1..).zip(&text[start..]) {
                let Some(child) = node.child(byte) else { break };
                node = child;
                // Byte-fallback tokens have the lowest ids, and a model prefers the others.
                if let Some(&token) = node.tokens().last().filter(|_| best[end].0 < best[start].0) {
                    best[start] = (best[end].0 + 1, token, end);
                }
            }
        }
        let mut at = 0;
        let tokens = (0..best[0].0).map(|_| {
            let (_, token, end) = best[at];
            at = end;
            token
        });
        (best[0].0 != u32::MAX).then(|| tokens.collect())
    }
}
