//! Single tokens in a mask: token `t` is bit `t % 32` of word `t / 32`.

use crate::TokenId;
use crate::util::bits;

#[inline]
pub(crate) fn is_set(mask: &[u32], token: TokenId) -> bool {
    mask[token as usize / 32] >> (token % 32) & 1 == 1
}

#[inline]
pub(crate) fn set(mask: &mut [u32], token: TokenId, value: bool) {
    let word = &mut mask[token as usize / 32];
    *word = *word & !(1 << (token % 32)) | u32::from(value) << (token % 32);
}

/// Adds the tokens of `other`.
pub(crate) fn add(mask: &mut [u32], other: &[u32]) {
    mask.iter_mut().zip(other).for_each(|(word, other)| *word |= other);
}

/// The tokens of a mask, in ascending order.
pub(crate) fn tokens(mask: &[u32]) -> impl Iterator<Item = TokenId> {
    (0..).zip(mask).flat_map(|(index, &word)| bits::ones_of(word.into()).map(move |bit| index * 32 + bit as TokenId))
}
