//! The passes over a whole row of logits: finding the largest, and summing exponentials.
//!
//! They go 32 logits at a time, one word of the mask, in loops without branches that the compiler turns into vector
//! instructions on every platform. It does not for every way of writing them: run the benchmark after any change.

use std::array::from_fn;
use std::cmp::Ordering;
use std::convert::Infallible;

use railmask_engine::TokenId;

use super::BadLogits;

/// Each lane's bit. A table vectorises where a shift by the lane's number does not.
const BITS: [u32; 32] = {
    let (mut bits, mut bit) = ([0; 32], 0);
    while bit < 32 {
        bits[bit] = 1 << bit;
        bit += 1;
    }
    bits
};

/// A token and its logit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Scored {
    pub token: TokenId,
    pub logit: f32,
}

/// The likelier first; of two equals the lower id, as llama.cpp's greedy sampler has it.
pub(super) fn likelier(a: &Scored, b: &Scored) -> Ordering {
    b.logit.total_cmp(&a.logit).then(a.token.cmp(&b.token))
}

/// Replaces `best` with the `k` likeliest tokens, of those in `mask` with a logit above `floor`, in no order.
///
/// Checks the whole row on the way, masked tokens too: a device that got one logit wrong is not to be trusted.
pub(super) fn top(
    logits: &[f32],
    mask: &[u32],
    k: usize,
    mut floor: f32,
    best: &mut Vec<Scored>,
) -> Result<(), BadLogits> {
    best.clear();
    let mut thresholds = Thresholds::new(floor);
    for_each_block(logits, mask, |start, block, word| {
        if !thresholds.is_exceeded(block, word) {
            return Ok(());
        }
        if !block.iter().fold(true, |all, &logit| all & (logit <= f32::MAX)) {
            return Err(if logits.iter().any(|logit| logit.is_nan()) { BadLogits::Nan } else { BadLogits::Infinite });
        }
        let mut bits = above(block, floor) & word;
        while bits != 0 {
            let bit = bits.trailing_zeros();
            bits &= bits - 1;
            // Adding zero turns -0 into +0, which `total_cmp` would tell apart.
            best.push(Scored { token: start + bit, logit: block[bit as usize] + 0.0 });
        }
        if best.len() / 2 >= k {
            floor = keep(best, k);
            thresholds = Thresholds::new(floor);
        }
        Ok(())
    })?;
    if best.len() > k {
        keep(best, k);
    }
    Ok(())
}

/// The first token with the largest logit, if any is above minus infinity.
pub(crate) fn likeliest(logits: &[f32]) -> Option<TokenId> {
    let (mut best, mut floor) = (None, f32::NEG_INFINITY);
    for (start, block) in (0..).step_by(32).zip(logits.chunks(32)) {
        if block.iter().fold(false, |any, &logit| any | (logit > floor)) {
            for (token, &logit) in (start..).zip(block) {
                if logit > floor {
                    (best, floor) = (Some(token), logit);
                }
            }
        }
    }
    best
}

/// The thresholds of four logits, for each value of four bits of a mask: the floor for an allowed token, and the
/// largest finite number for a masked one. So one comparison dismisses nearly every block, whatever the mask is like.
struct Thresholds([[f32; 4]; 16]);

impl Thresholds {
    fn new(floor: f32) -> Self {
        Self(from_fn(|bits| from_fn(|lane| if bits >> lane & 1 == 1 { floor } else { f32::MAX })))
    }

    /// Whether some logit is above its threshold, or NaN.
    #[inline(always)]
    #[expect(clippy::neg_cmp_op_on_partial_ord, reason = "NaN is to count")]
    fn is_exceeded(&self, block: &[f32; 32], word: u32) -> bool {
        let mut exceeded = [0u32; 4];
        for (index, four) in block.as_chunks::<4>().0.iter().enumerate() {
            let thresholds = &self.0[(word >> (4 * index) & 15) as usize];
            for lane in 0..4 {
                exceeded[lane] |= u32::from(!(four[lane] <= thresholds[lane])).wrapping_neg();
            }
        }
        exceeded != [0; 4]
    }
}

/// Visits each word of the mask, with its first token and its logits. Those past the end are minus infinity.
#[inline(always)]
fn for_each_block<E>(
    logits: &[f32],
    mask: &[u32],
    mut visit: impl FnMut(TokenId, &[f32; 32], u32) -> Result<(), E>,
) -> Result<(), E> {
    let (blocks, rest) = logits.as_chunks::<32>();
    let mut last = [f32::NEG_INFINITY; 32];
    last[..rest.len()].copy_from_slice(rest);
    for (index, &word) in mask.iter().enumerate() {
        visit(index as TokenId * 32, blocks.get(index).unwrap_or(&last), word)?;
    }
    Ok(())
}

/// A bit for each logit that is above `threshold`.
#[inline(always)]
fn above(block: &[f32; 32], threshold: f32) -> u32 {
    let mut bits = 0;
    for (lane, &logit) in block.iter().enumerate() {
        bits |= u32::from(logit > threshold) << lane;
    }
    bits
}

/// Keeps the `k` likeliest, and returns the least logit among them.
fn keep(best: &mut Vec<Scored>, k: usize) -> f32 {
    let least = best.select_nth_unstable_by(k - 1, likelier).1.logit;
    best.truncate(k);
    least
}

/// The sum of `exp(logit - max)` over the tokens in `mask`. `max` is at least each of them.
pub(super) fn exp_sum(logits: &[f32], mask: &[u32], max: f32) -> f64 {
    let mut lanes = [0.0f32; 32];
    let Ok(()) = for_each_block::<Infallible>(logits, mask, |_, block, word| {
        if word != 0 {
            for lane in 0..32 {
                let counted = u32::from(word & BITS[lane] != 0).wrapping_neg();
                lanes[lane] += f32::from_bits(exp(block[lane] - max).to_bits() & counted);
            }
        }
        Ok(())
    });
    lanes.iter().map(|&lane| f64::from(lane)).sum()
}

/// [`exp_sum`] over the tokens in `mask` and over those outside it, each against its own maximum, in one pass.
pub(super) fn exp_sums(logits: &[f32], mask: &[u32], max_inside: f32, max_outside: f32) -> (f64, f64) {
    let (mut inside, mut outside) = ([0.0f32; 32], [0.0f32; 32]);
    let Ok(()) = for_each_block::<Infallible>(logits, mask, |_, block, word| {
        if word == 0 || word == u32::MAX {
            let (lanes, max) = if word == 0 { (&mut outside, max_outside) } else { (&mut inside, max_inside) };
            for lane in 0..32 {
                lanes[lane] += exp(block[lane] - max);
            }
            return Ok(());
        }
        for lane in 0..32 {
            let is_inside = u32::from(word & BITS[lane] != 0).wrapping_neg();
            let max = f32::from_bits(max_inside.to_bits() & is_inside | max_outside.to_bits() & !is_inside);
            let term = exp(block[lane] - max).to_bits();
            inside[lane] += f32::from_bits(term & is_inside);
            outside[lane] += f32::from_bits(term & !is_inside);
        }
        Ok(())
    });
    let sum = |lanes: [f32; 32]| lanes.iter().map(|&lane| f64::from(lane)).sum();
    (sum(inside), sum(outside))
}

/// `e^x` for `x <= 0`, to about six digits, and 0 below -60. The standard one is a call, which stops vectorising.
#[inline(always)]
fn exp(x: f32) -> f32 {
    /// Adding this leaves the nearest integer in the low bits of the mantissa.
    const ROUND: f32 = 12_582_912.0;
    let shifted = x * std::f32::consts::LOG2_E + ROUND;
    let r = x - (shifted - ROUND) * std::f32::consts::LN_2;
    let series = 1.0 + r * (1.0 + r * (0.5 + r * (1.0 / 6.0 + r * (1.0 / 24.0 + r * (1.0 / 120.0)))));
    let power = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    let in_range = u32::from(x > -60.0).wrapping_neg();
    f32::from_bits((series * power).to_bits() & in_range)
}
