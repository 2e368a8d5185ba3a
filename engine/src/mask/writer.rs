//! Writes sets of tokens into the caller's mask buffer, which is cleared only if no dense set overwrites it first.

use super::token_set::{SparseWord, TokenSet};
use super::words;

pub(super) struct MaskWriter<'a> {
    mask: &'a mut [u32],
    /// Whether the mask still holds what the caller left in it. A dense set that comes first is copied over that.
    is_stale: bool,
}

impl<'a> MaskWriter<'a> {
    pub fn new(mask: &'a mut [u32]) -> Self {
        Self { mask, is_stale: true }
    }

    /// The mask so far. It is cleared now if nothing has been written yet.
    #[inline]
    pub fn words(&mut self) -> &mut [u32] {
        if self.is_stale {
            self.is_stale = false;
            self.mask.fill(0);
        }
        self.mask
    }

    #[inline]
    pub fn add_mask(&mut self, other: &[u32]) {
        if std::mem::take(&mut self.is_stale) {
            self.mask.copy_from_slice(other);
        } else {
            words::add(self.mask, other);
        }
    }

    /// Adds the dense sets first, so that the mask need not be cleared.
    #[inline]
    pub fn add<'s>(&mut self, sets: impl Iterator<Item = &'s TokenSet> + Clone, words: &[SparseWord]) {
        for set in sets.clone() {
            if let TokenSet::Dense(dense) = set {
                self.add_mask(dense);
            }
        }
        for set in sets {
            if let TokenSet::Sparse(sparse) = set {
                self.add_words(sparse);
            }
        }
        self.add_words(words);
    }

    #[inline]
    fn add_words(&mut self, words: &[SparseWord]) {
        if !words.is_empty() {
            let mask = self.words();
            words.iter().for_each(|&(index, bits)| mask[index as usize] |= bits);
        }
    }
}
