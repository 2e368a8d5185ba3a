//! What is computed once for a vocabulary so that masks are cheap for every constraint.

mod alphabet;
mod broad;
mod builder;
mod canvas;
mod exits;
mod known;
mod neighbours;
mod overruns;
mod reach;
mod replay;
mod split;
mod table_reader;
mod tables;
mod token_set;
mod trie;

use std::sync::Arc;

pub(crate) use alphabet::Alphabet;
pub(crate) use builder::{MaskBuilder, MaskCache};
pub(crate) use exits::{Exits, Guard};
pub(crate) use known::KnownMasks;
use neighbours::Neighbours;
pub(crate) use reach::Reach;
pub(crate) use replay::Occasion;
use split::{Split, SplitKey};
use tables::Tables;
pub(crate) use trie::Place;
use trie::Trie;

use super::{TokenId, TokenKind, Vocabulary};
use crate::bits::ByteSet;
use crate::lexeme::reader::Encoding;
use crate::memo::Memo;

/// The memory for cached masks and for the exits that they share, for each vocabulary.
const SPLIT_CACHE_BYTES: usize = 96 << 20;
const EXIT_CACHE_BYTES: usize = 48 << 20;
/// Walks recurse once for each byte of a token. No real token comes near this length; a longer one is never allowed.
const LONGEST_TOKEN: usize = 512;

/// Which exits of free text a lexeme has, in some encoding and before some bytes.
type ExitsKey = (Encoding, ByteSet, Box<[u64]>);

pub(crate) struct Index {
    trie: Trie,
    alphabet: Arc<Alphabet>,
    tables: Tables,
    reach: Reach,
    splits: Memo<SplitKey, Arc<Split>>,
    neighbours: Neighbours,
    exits: Memo<ExitsKey, Arc<Exits>>,
}

impl Index {
    pub fn new(vocabulary: &Vocabulary) -> Self {
        let ordinary =
            (0..vocabulary.len() as TokenId).filter(|&token| vocabulary.kind(token) == Some(TokenKind::Ordinary));
        let mut entries: Vec<(&[u8], TokenId)> =
            ordinary.filter_map(|token| Some((vocabulary.bytes(token)?, token))).collect();
        let alphabet = Alphabet::new(entries.iter().map(|entry| entry.0));
        entries.retain(|entry| Self::is_usable(&alphabet, entry.0));
        Self {
            tables: Tables::new(&entries, vocabulary.mask_words()),
            reach: Reach::new(entries.iter().map(|entry| entry.0)),
            trie: Trie::new(entries),
            alphabet: Arc::new(alphabet),
            splits: Memo::new(SPLIT_CACHE_BYTES),
            neighbours: Neighbours::default(),
            exits: Memo::new(EXIT_CACHE_BYTES),
        }
    }

    /// Whether an ordinary token with these bytes can ever be allowed.
    pub fn is_usable(alphabet: &Alphabet, bytes: &[u8]) -> bool {
        bytes.len() <= LONGEST_TOKEN && (alphabet.has_partial_characters() || str::from_utf8(bytes).is_ok())
    }

    pub fn alphabet(&self) -> &Arc<Alphabet> {
        &self.alphabet
    }

    /// The root of the trie of all ordinary tokens.
    pub fn root(&self) -> Place<'_> {
        self.trie.root()
    }

    /// The fewest tokens that spell `text`.
    pub fn fewest_tokens(&self, text: &[u8]) -> Option<Vec<TokenId>> {
        // For each offset: how many tokens the rest takes, the first of them, and where that one ends.
        let mut best = vec![(u32::MAX, 0, 0); text.len() + 1];
        best[text.len()].0 = 0;
        for start in (0..text.len()).rev() {
            let mut place = self.root();
            for (end, &byte) in (start + 1..).zip(&text[start..]) {
                let Some(child) = place.child(byte) else { break };
                place = child;
                // Byte-fallback tokens have the lowest ids, and a model prefers the others.
                if let Some(&token) = place.tokens().last().filter(|_| best[end].0 < best[start].0) {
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
