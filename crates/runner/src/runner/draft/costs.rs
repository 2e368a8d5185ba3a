//! What a longer batch costs on this device, and from that, how much of the drafts is worth verifying.
//!
//! On a GPU a few more tokens are nearly free. On a CPU the second may cost as much as the first, and each later one a
//! quarter. The curve starts as the decoder's estimate. It is corrected by the *ratio* of the times of consecutive
//! passes, which stays true while the context grows and the machine's load changes.

use std::time::Duration;

use crate::model::PassCosts;

/// The sizes of batch at which the curve is kept. It is linear between them, and after the last two.
const KNOTS: [usize; 8] = [1, 2, 4, 8, 16, 32, 64, 512];
/// The share of an error in the logarithm of a ratio that one pair of passes corrects, and the largest error counted.
const LEARNING_RATE: f32 = 0.12;
const MAX_ERROR: f32 = 0.5;
/// The share of its way back to the estimate that the curve goes with each pass. Sizes that look too costly are not
/// tried, so nothing else would correct them.
const RECOVERY_RATE: f32 = 0.001;
/// Drafts must promise this much more speed than there is without them.
const MIN_GAIN: f32 = 1.04;

/// The time of a pass by its number of tokens, in passes of one token.
pub(super) struct CostCurve {
    estimated: [f32; KNOTS.len()],
    costs: [f32; KNOTS.len()],
    /// The size and the time of the latest pass that was recorded.
    last: Option<(usize, Duration)>,
}

/// A guess and the tokens that are forced after it. If the guess is right, they need no pass of their own.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    pub tokens: usize,
    pub chance: f32,
}

/// The knots around a size, and the weight of the upper one.
fn between(tokens: usize) -> (usize, usize, f32) {
    let upper = KNOTS.partition_point(|&knot| knot < tokens).clamp(1, KNOTS.len() - 1);
    (upper - 1, upper, (tokens as f32 - KNOTS[upper - 1] as f32) / (KNOTS[upper] - KNOTS[upper - 1]) as f32)
}

impl CostCurve {
    pub fn new(PassCosts { batching, token, .. }: PassCosts) -> Self {
        let estimated = KNOTS.map(|knot| if knot == 1 { 1.0 } else { 1.0 + batching + token * (knot - 1) as f32 });
        Self { estimated, costs: estimated, last: None }
    }

    pub fn cost(&self, tokens: usize) -> f32 {
        let (lower, upper, weight) = between(tokens);
        self.costs[lower] * (1.0 - weight) + self.costs[upper] * weight
    }

    /// What one more token adds to a batch of this size, over the next few.
    fn slope(&self, tokens: usize) -> f32 {
        let start = tokens.max(4);
        (self.cost(start + 12) - self.cost(start)) / 12.0
    }

    /// What a step of one among so many sequences costs without drafts.
    pub fn step_cost(&self, sequences: usize) -> f32 {
        self.cost(sequences) / sequences as f32
    }

    /// The chance below which a guess cannot pay for its place in a batch of so many sequences.
    pub fn min_chance(&self, sequences: usize) -> f32 {
        self.slope(sequences) / self.step_cost(sequences)
    }

    /// How long a pass of one token would take now, if any pass has been timed.
    pub fn unit(&self) -> Option<Duration> {
        self.last.map(|(tokens, time)| time.div_f32(self.cost(tokens)))
    }

    pub fn record(&mut self, tokens: usize, time: Duration) {
        if time.is_zero() {
            return;
        }
        if let Some((last_tokens, last_time)) = self.last.replace((tokens, time)).filter(|last| last.0 != tokens) {
            let expected = self.cost(tokens) / self.cost(last_tokens);
            let change =
                LEARNING_RATE * (time.div_duration_f32(last_time) / expected).ln().clamp(-MAX_ERROR, MAX_ERROR);
            for (tokens, change) in [(tokens, change), (last_tokens, -change)] {
                let (lower, upper, weight) = between(tokens);
                self.costs[lower] *= (change * (1.0 - weight)).exp();
                self.costs[upper] *= (change * weight).exp();
            }
        }
        let (unit, mut least) = (self.costs[0], 1.0_f32);
        for (cost, estimated) in self.costs.iter_mut().zip(self.estimated) {
            *cost /= unit;
            *cost = least.max(*cost - RECOVERY_RATE * (*cost - estimated).max(0.0));
            least = *cost;
        }
    }

    /// How many of these runs, the likeliest first, give the most steps in a given time. Without them the batch has
    /// `tokens` tokens of so many `sequences`, which would cost `plain_cost`.
    pub fn worth_verifying(
        &self,
        runs: impl IntoIterator<Item = Run>,
        sequences: usize,
        mut tokens: usize,
        plain_cost: f32,
    ) -> usize {
        // Prompts and forced tokens have to be read sooner or later, so their time counts for neither side.
        let (mut steps, mut sunk) = (sequences as f32, plain_cost - self.cost(sequences));
        let (mut best, mut best_speed) = (0, MIN_GAIN / self.step_cost(sequences));
        for (index, run) in runs.into_iter().enumerate() {
            sunk += run.chance * (run.tokens - 1) as f32 * self.slope(tokens);
            (tokens, steps) = (tokens + run.tokens, steps + run.chance);
            let speed = steps / (self.cost(tokens) - sunk).max(self.cost(sequences));
            if speed > best_speed {
                (best, best_speed) = (index + 1, speed);
            }
        }
        best
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CPU: PassCosts = PassCosts { single: Duration::from_millis(10), batching: 0.5, token: 0.28 };
    const GPU: PassCosts = PassCosts { single: Duration::from_millis(5), batching: 0.1, token: 0.03 };

    /// The guesses that are verified for each sequence, if every one of them is right with this chance.
    fn verified(curve: &CostCurve, sequences: usize, chance: f32) -> usize {
        let runs =
            (1..=16).flat_map(|depth| std::iter::repeat_n(Run { tokens: 1, chance: chance.powi(depth) }, sequences));
        curve.worth_verifying(runs, sequences, sequences, curve.cost(sequences)) / sequences
    }

    #[test]
    fn drafts_are_longer_the_likelier_they_are_the_cheaper_a_batch_and_the_fewer_the_sequences() {
        let (cpu, gpu) = (CostCurve::new(CPU), CostCurve::new(GPU));
        assert_eq!([0.5, 0.8, 0.9, 0.99].map(|chance| verified(&cpu, 1, chance)), [0, 4, 7, 16]);
        assert_eq!([1, 8, 256].map(|sequences| verified(&gpu, sequences, 0.5)), [4, 2, 0]);
        assert_eq!(verified(&cpu, 8, 0.7), 0);
    }

    #[test]
    fn a_guess_must_be_likelier_the_more_tokens_are_forced_after_it() {
        let cpu = CostCurve::new(CPU);
        let is_verified = |tokens| cpu.worth_verifying([Run { tokens, chance: 0.5 }], 1, 8, cpu.cost(8)) == 1;
        assert_eq!([1, 12].map(is_verified), [true, false]);
    }

    #[test]
    fn the_curve_becomes_that_of_the_device_while_its_speed_drifts() {
        for (estimate, truth) in [(CPU, GPU), (GPU, CPU)] {
            let (mut curve, truth) = (CostCurve::new(estimate), CostCurve::new(truth));
            for (pass, tokens) in [1, 1, 6, 1, 12, 4, 1, 16].into_iter().cycle().take(400).enumerate() {
                curve.record(tokens, Duration::from_micros(5000 + 20 * pass as u64).mul_f32(truth.cost(tokens)));
            }
            for tokens in [4, 8, 16] {
                assert!((curve.cost(tokens) / truth.cost(tokens) - 1.0).abs() < 0.1, "{}", curve.cost(tokens));
            }
        }
    }
}
