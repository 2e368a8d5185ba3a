//! Parts of a mask that stay the same from one step of a lexeme to the next, recorded the first time.

use super::token_set::TokenSet;
use crate::util::memo::Identity;

/// Names a recorded part of a mask: the tokens that leave one lexeme of the output, read in one way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ReplayKey {
    /// Where the lexeme starts in the output.
    pub start: u32,
    /// Tells the ways of reading that lexeme apart.
    pub track: [u32; 3],
    /// The trie of rests that was walked, by its root's [key](crate::vocabulary::trie::TrieNode::key).
    pub node: (Identity, u32),
}

/// Lookup is a linear scan, so the cache holds at most this many parts.
const MAX_ENTRIES: usize = 128;

/// The recorded parts for the lexeme that a guide is in. They are dropped when a later lexeme records one.
#[derive(Default)]
pub(super) struct Replays(Vec<(ReplayKey, TokenSet)>);

impl Replays {
    pub fn clear(&mut self) {
        self.0.clear();
    }

    #[inline]
    pub fn find(&self, replay_key: &ReplayKey) -> Option<&TokenSet> {
        self.0.iter().find(|entry| entry.0 == *replay_key).map(|entry| &entry.1)
    }

    pub fn insert(&mut self, replay_key: ReplayKey, tokens: TokenSet) {
        if self.0.last().is_some_and(|last| last.0.start < replay_key.start) || self.0.len() == MAX_ENTRIES {
            self.clear();
        }
        self.0.push((replay_key, tokens));
    }
}
