//! A cached set of tokens, ready to be added to a mask.

use std::sync::Arc;

use crate::TokenId;

/// A word of a mask: its index, and its bits.
pub(crate) type SparseWord = (u32, u32);

/// A set of tokens, in whichever form is faster to add to a mask. Clones share their memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum TokenSet {
    /// A whole mask.
    Dense(Arc<[u32]>),
    /// The words that are not zero.
    Sparse(Arc<[SparseWord]>),
}

#[inline]
pub(super) fn set_bit(mask: &mut [u32], token: TokenId) {
    mask[token as usize / 32] |= 1 << (token % 32);
}

impl TokenSet {
    pub fn from_mask(mask: &[u32]) -> Self {
        // One vector instruction adds many words of a dense set, and copying one saves clearing the mask. A sparse set
        // pays for each word.
        if super::words::count_words(mask) > mask.len() / 24 {
            return Self::Dense(mask.into());
        }
        Self::Sparse((0..).zip(mask.iter().copied()).filter(|word| word.1 != 0).collect())
    }

    /// The set of these tokens. `words` is the length of a mask.
    pub fn from_tokens(mut tokens: Vec<TokenId>, words: usize) -> Self {
        if tokens.len() > 128 {
            let mut mask = vec![0; words];
            tokens.into_iter().for_each(|token| set_bit(&mut mask, token));
            return Self::from_mask(&mask);
        }
        tokens.sort_unstable();
        let groups = tokens.chunk_by(|a, b| a / 32 == b / 32);
        Self::Sparse(
            groups.map(|group| (group[0] / 32, group.iter().fold(0, |bits, token| bits | 1 << (token % 32)))).collect(),
        )
    }

    /// The set of these tokens and those of the `sets`. `words` is the length of a mask.
    pub fn union<'a>(tokens: Vec<TokenId>, sets: impl ExactSizeIterator<Item = &'a Self>, words: usize) -> Self {
        if sets.len() == 0 {
            return Self::from_tokens(tokens, words);
        }
        let mut mask = vec![0; words];
        tokens.into_iter().for_each(|token| set_bit(&mut mask, token));
        sets.for_each(|set| set.add_to(&mut mask));
        Self::from_mask(&mask)
    }

    pub fn add_to(&self, mask: &mut [u32]) {
        match self {
            Self::Dense(words) => super::words::add(mask, words),
            Self::Sparse(words) => words.iter().for_each(|&(at, word)| mask[at as usize] |= word),
        }
    }

    /// An id that is the same for a set and its clones, and different for any other set that is alive.
    pub fn address(&self) -> usize {
        match self {
            Self::Dense(words) => words.as_ptr().addr(),
            Self::Sparse(words) => words.as_ptr().addr(),
        }
    }

    pub fn heap_bytes(&self) -> usize {
        match self {
            Self::Dense(words) => size_of_val(&**words),
            Self::Sparse(words) => size_of_val(&**words),
        }
    }
}
