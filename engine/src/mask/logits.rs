//! Applying a mask to a row of logits.

use crate::util::simd::widest;

const F16_NEG_INFINITY: u16 = 0xFC00;
const BF16_NEG_INFINITY: u16 = 0xFF80;

/// Sets the logit of each token that `mask` does not allow to minus infinity. That includes the logits past the mask's
/// end, since many models have more logits than tokens. The others stay as they are, NaN too.
///
/// ```
/// let mut logits = [0.5, 1.5, 2.5];
/// railmask_engine::mask_logits(&mut logits, &[0b010]);
/// assert_eq!(logits, [f32::NEG_INFINITY, 1.5, f32::NEG_INFINITY]);
/// ```
pub fn mask_logits(logits: &mut [f32], mask: &[u32]) {
    fill_masked(logits, mask, f32::NEG_INFINITY);
}

/// As [`mask_logits`], for the bits of IEEE 754 half-precision numbers.
pub fn mask_logits_f16(logits: &mut [u16], mask: &[u32]) {
    fill_masked(logits, mask, F16_NEG_INFINITY);
}

/// As [`mask_logits`], for the bits of bfloat16 numbers.
pub fn mask_logits_bf16(logits: &mut [u16], mask: &[u32]) {
    fill_masked(logits, mask, BF16_NEG_INFINITY);
}

fn fill_masked<T: Copy>(logits: &mut [T], mask: &[u32], masked: T) {
    // A store that crosses a cache line costs two, so the blocks begin at the start of one. Their bits then begin within
    // a word.
    let skew = (logits.as_ptr().align_offset(64) % 32).min(logits.len());
    let (head, rest) = logits.split_at_mut(skew);
    let (blocks, tail) = rest.as_chunks_mut::<32>();
    let word = |index: usize| mask.get(index).map_or(0, |&word| u64::from(word));
    let bits = |block: usize| ((word(block + 1) << 32 | word(block)) >> skew) as u32;
    select(head, word(0) as u32, masked);
    select(tail, bits(blocks.len()), masked);
    widest(
        #[inline(always)]
        || {
            for (index, block) in blocks.iter_mut().enumerate() {
                match bits(index) {
                    0 => *block = [masked; 32],
                    u32::MAX => {}
                    bits => select(block, bits, masked),
                }
            }
        },
    );
}

/// Keeps those of up to 32 logits whose bits are set.
#[inline(always)]
fn select<T: Copy>(logits: &mut [T], bits: u32, masked: T) {
    for (bit, logit) in logits.iter_mut().enumerate() {
        // The test is as wide as a logit, so that both fill a vector with the same number of lanes.
        let is_allowed = match size_of::<T>() {
            2 => (bits >> (bit & 16)) as u16 & 1 << (bit % 16) != 0,
            _ => bits & 1 << bit != 0,
        };
        *logit = std::hint::select_unpredictable(is_allowed, *logit, masked);
    }
}

#[cfg(test)]
mod tests {
    /// The logits may begin anywhere in a cache line, and be fewer or more than the mask's tokens.
    fn check<T: Copy + PartialEq + std::fmt::Debug + From<u8>>(apply: fn(&mut [T], &[u32]), masked: T) {
        let mask = [0x8000_0001, 0, 0, u32::MAX, u32::MAX, 0x5a5a_f00f, 0x0001_8000];
        let row = Vec::from_iter((0..340).map(|at| T::from(at as u8)));
        for (start, len) in (0..32).flat_map(|start| [0, 1, 5, 31, 32, 33, 200, 224, 225, 300].map(|len| (start, len)))
        {
            let (mut found, mut expected) = (row.clone(), row.clone());
            apply(&mut found[start..start + len], &mask);
            for token in (0..len).filter(|token| mask.get(token / 32).is_none_or(|word| word >> (token % 32) & 1 == 0))
            {
                expected[start + token] = masked;
            }
            assert_eq!(found, expected, "{len} logits from {start}");
        }
    }

    #[test]
    fn only_masked_logits_change_at_any_length_and_address() {
        check(super::mask_logits, f32::NEG_INFINITY);
        check(super::mask_logits_f16, super::F16_NEG_INFINITY);
        check(super::mask_logits_bf16, super::BF16_NEG_INFINITY);
    }
}
