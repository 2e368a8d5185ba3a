//! Chunked prefill: how many tokens of prompts go into one batch.
//!
//! A batch cannot be interrupted, so its length is how long a cancel, and every other stream, must wait. No fixed
//! number suits both a GPU and a laptop, so the number follows the measured time.

use std::time::Duration;

/// The smallest chunk. Below this a batch is no faster for each token than single tokens are.
const MIN_TOKENS: usize = 8;
const INITIAL_TOKENS: usize = 16;

pub(super) struct PrefillBudget {
    target: Option<Duration>,
    tokens: usize,
    max_tokens: usize,
}

impl PrefillBudget {
    pub fn new(target: Option<Duration>, max_tokens: usize) -> Self {
        Self { target, tokens: if target.is_some() { INITIAL_TOKENS.min(max_tokens) } else { max_tokens }, max_tokens }
    }

    pub fn tokens(&self) -> usize {
        self.tokens
    }

    /// Notes that a batch of `tokens` took `time`. The budget shrinks at once, and at most doubles.
    pub fn record(&mut self, tokens: usize, time: Duration) {
        let Some(target) = self.target else { return };
        // The fixed cost of a pass makes a small batch look slow for each token.
        if tokens < MIN_TOKENS || time < target && tokens < self.tokens {
            return;
        }
        let fits = (tokens as f64 * target.div_duration_f64(time)) as usize;
        self.tokens = fits.min(2 * self.tokens).max(MIN_TOKENS).min(self.max_tokens);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_settle_at_the_target_time_on_any_device() {
        for (micros_per_token, settled) in [(10, 512), (2000, 50), (500_000, MIN_TOKENS)] {
            let mut budget = PrefillBudget::new(Some(Duration::from_millis(100)), 512);
            for _ in 0..8 {
                budget.record(budget.tokens(), Duration::from_micros(micros_per_token * budget.tokens() as u64));
            }
            assert_eq!(budget.tokens(), settled);
        }
    }
}
