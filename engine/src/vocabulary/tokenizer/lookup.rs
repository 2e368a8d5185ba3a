//! Finding tokens by their bytes. Both tables hold only ids, and compare against the vocabulary's one buffer.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;

use crate::util::sort::CompactSort;
use crate::vocabulary::TokenId;
use crate::vocabulary::tokens::Tokens;

const VACANT: TokenId = TokenId::MAX;

/// Finds the token that is exactly a text: a hash table with linear probing, at most half full.
pub(super) struct ExactLookup {
    slots: Vec<TokenId>,
}

impl ExactLookup {
    /// A lookup among `members`. Of tokens with the same bytes, the first is kept.
    pub fn new(tokens: &Tokens, members: &[TokenId]) -> Self {
        let mut table = Self { slots: vec![VACANT; (members.len() * 2).next_power_of_two()] };
        for &token in members {
            let slot = table.slot(tokens, tokens.bytes(token));
            table.slots[slot] = table.slots[slot].min(token);
        }
        table
    }

    pub fn get(&self, tokens: &Tokens, text: &[u8]) -> Option<TokenId> {
        Some(self.slots[self.slot(tokens, text)]).filter(|&token| token != VACANT)
    }

    fn slot(&self, tokens: &Tokens, text: &[u8]) -> usize {
        let last = self.slots.len() - 1;
        let mut slot = FxBuildHasher.hash_one(text) as usize & last;
        while self.slots[slot] != VACANT && tokens.bytes(self.slots[slot]) != text {
            slot = (slot + 1) & last;
        }
        slot
    }
}

/// Finds the tokens with which a text starts: a sorted list, narrowed by one byte at a time.
pub(super) struct PrefixLookup {
    sorted: Vec<TokenId>,
}

impl PrefixLookup {
    /// A lookup among `members`. Of tokens with the same bytes, the last is kept, since byte tokens come before the
    /// words.
    pub fn new(tokens: &Tokens, mut members: Vec<TokenId>) -> Self {
        members.compact_sort_unstable_by_key(|&token| (tokens.bytes(token), !token));
        members.dedup_by_key(|token| tokens.bytes(*token));
        Self { sorted: members }
    }

    /// The tokens with which `text` starts, shortest first.
    pub fn of(&self, tokens: &Tokens, text: &[u8]) -> impl Iterator<Item = TokenId> {
        // The candidates agree with the text so far, and are longer.
        let mut candidates = self.sorted.as_slice();
        let steps = text.iter().enumerate().map_while(move |(at, &byte)| {
            candidates = &candidates[candidates.partition_point(|&token| tokens.bytes(token)[at] < byte)..];
            candidates = &candidates[..candidates.partition_point(|&token| tokens.bytes(token)[at] == byte)];
            let ends_here = tokens.bytes(*candidates.first()?).len() == at + 1;
            Some(if ends_here { candidates.split_off_first().copied() } else { None })
        });
        steps.flatten()
    }
}
