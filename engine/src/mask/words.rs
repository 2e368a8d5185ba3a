//! Operations on masks: token `t` is bit `t % 32` of word `t / 32`.
//!
//! Those on whole masks use the widest vector instructions of the processor; `benches/words.rs` measures what that buys.
//! To copy or clear a mask, use the slice's own methods: the C library picks its instructions in the same way.

use crate::TokenId;
use crate::util::bits;
use crate::util::simd::widest;

#[inline]
pub(crate) fn is_set(mask: &[u32], token: TokenId) -> bool {
    mask[token as usize / 32] >> (token % 32) & 1 == 1
}

#[inline]
pub(crate) fn set(mask: &mut [u32], token: TokenId, value: bool) {
    let word = &mut mask[token as usize / 32];
    *word = *word & !(1 << (token % 32)) | u32::from(value) << (token % 32);
}

/// Replaces each word of `mask` by what `join` makes of it and the word of `other`.
#[inline]
fn combine(mask: &mut [u32], other: &[u32], join: impl Fn(u32, u32) -> u32) {
    // A store that crosses a cache line costs two, so the wide loop begins at the start of one.
    let len = mask.len().min(other.len());
    let head = mask.as_ptr().align_offset(64).min(len);
    let ((mask_head, mask), (other_head, other)) = (mask[..len].split_at_mut(head), other.split_at(head));
    mask_head.iter_mut().zip(other_head).for_each(|(word, &other)| *word = join(*word, other));
    widest(
        #[inline(always)]
        || mask.iter_mut().zip(other).for_each(|(word, &other)| *word = join(*word, other)),
    );
}

/// Adds the tokens of `other`.
pub(crate) fn add(mask: &mut [u32], other: &[u32]) {
    combine(mask, other, |word, other| word | other);
}

/// Keeps only the tokens of `other`.
pub(crate) fn intersect(mask: &mut [u32], other: &[u32]) {
    combine(mask, other, |word, other| word & other);
}

/// Takes away the tokens of `other`.
pub(crate) fn remove(mask: &mut [u32], other: &[u32]) {
    combine(mask, other, |word, other| word & !other);
}

/// How many tokens it allows.
pub(crate) fn count(mask: &[u32]) -> usize {
    widest(
        #[inline(always)]
        || mask.iter().map(|word| word.count_ones()).sum::<u32>() as usize,
    )
}

/// How many of its words allow a token.
pub(crate) fn count_words(mask: &[u32]) -> usize {
    widest(
        #[inline(always)]
        || mask.iter().map(|&word| u32::from(word != 0)).sum::<u32>() as usize,
    )
}

/// The tokens of a mask, in ascending order.
pub(crate) fn tokens(mask: &[u32]) -> impl Iterator<Item = TokenId> {
    (0..).zip(mask).flat_map(|(index, &word)| bits::ones_of(word.into()).map(move |bit| index * 32 + bit as TokenId))
}

#[cfg(test)]
mod tests {
    #[test]
    fn whole_masks_agree_with_single_words_at_any_length_and_address() {
        let mut random = fastrand::Rng::with_seed(0);
        let mut room = || Vec::from_iter((0..700).map(|_| if random.bool() { random.u32(..) } else { 0 }));
        let (first, second) = (room(), room());
        for (start, len) in (0..17).flat_map(|start| (0..80).chain([600]).map(move |len| (start, len))) {
            let (mask, other) = (&first[start..start + len], &second[..len]);
            let check = |operation: fn(&mut [u32], &[u32]), join: fn(u32, u32) -> u32| {
                let (mut found, mut expected) = (first.clone(), first.clone());
                operation(&mut found[start..start + len], other);
                (0..len).for_each(|at| expected[start + at] = join(mask[at], other[at]));
                assert_eq!(found, expected);
            };
            check(super::add, |word, other| word | other);
            check(super::intersect, |word, other| word & other);
            check(super::remove, |word, other| word & !other);
            assert_eq!(super::count(mask), super::tokens(mask).count());
            assert_eq!(super::count_words(mask), mask.iter().filter(|&&word| word != 0).count());
        }
    }
}
