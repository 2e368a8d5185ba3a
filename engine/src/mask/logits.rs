//! Applying a mask to a row of logits.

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
    for (block, &word) in logits.chunks_mut(32).zip(mask.iter().chain(std::iter::repeat(&0))) {
        match word {
            0 => block.fill(masked),
            u32::MAX => {}
            _ => (0..).zip(block).for_each(|(bit, logit)| *logit = if word >> bit & 1 == 1 { *logit } else { masked }),
        }
    }
}
