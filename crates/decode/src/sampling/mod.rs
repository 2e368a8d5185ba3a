//! From a row of logits and a mask to one token.
//!
//! The row is read where it lies, once, and only the few tokens that survive top-k are ever sorted. The filters run in
//! llama.cpp's order (penalties, top-k, top-p, min-p, temperature), on the allowed tokens alone.
//!
//! The random number of a step is a function of the seed and the step's index. So a fork, a resumed run, and a run
//! with forced tokens switched off all draw what the original drew.

mod odds;
mod scan;
#[cfg(test)]
mod tests;

use std::collections::hash_map::Entry;
use std::collections::{HashMap, VecDeque};

use railmask_engine::TokenId;
use railmask_protocol::{Sampling, Settings};

pub use odds::{OddsMeter, describe};
use scan::Scored;
pub(crate) use scan::likeliest;

/// The bias that bans a token. It is finite, so that it yields where the constraint allows nothing else.
pub const BAN: f32 = -1e6;

/// Logits from which no token can be drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum BadLogits {
    #[error("NaN logits")]
    Nan,
    #[error("infinite logits")]
    Infinite,
    #[error("no finite logit for any allowed token")]
    NoneFinite,
}

impl BadLogits {
    /// Looks for NaN or +inf anywhere in a row.
    pub fn find(logits: &[f32]) -> Option<Self> {
        let is_sound = logits.iter().fold(true, |all, &logit| all & (logit <= f32::MAX));
        (!is_sound).then(|| if logits.iter().any(|logit| logit.is_nan()) { Self::Nan } else { Self::Infinite })
    }
}

/// The mask that allows each of `tokens` tokens.
pub fn full_mask(tokens: usize) -> Vec<u32> {
    let mut mask = vec![u32::MAX; tokens / 32];
    mask.extend((!tokens.is_multiple_of(32)).then(|| (1 << (tokens % 32)) - 1));
    mask
}

/// Whether `token` is in `mask`.
pub fn allows(mask: &[u32], token: TokenId) -> bool {
    mask.get(token as usize / 32).is_some_and(|word| word >> (token % 32) & 1 == 1)
}

/// The likeliest token in `mask`. It is an error if any logit of the row is NaN or +inf, or if none in the mask is finite.
pub fn check_logits(logits: &[f32], mask: &[u32]) -> Result<TokenId, BadLogits> {
    let mut best = Vec::new();
    scan::top(logits, &mask[..mask.len().min(logits.len().div_ceil(32))], 1, f32::NEG_INFINITY, &mut best)?;
    best.first().map(|best| best.token).ok_or(BadLogits::NoneFinite)
}

/// The logarithm of the sum of the exponentials of a row. A logit less this is its token's log probability.
pub(crate) fn log_total(logits: &[f32]) -> Result<f64, BadLogits> {
    log_total_in(logits, &full_mask(logits.len()))
}

/// [`log_total`] of the tokens in `mask`.
pub(crate) fn log_total_in(logits: &[f32], mask: &[u32]) -> Result<f64, BadLogits> {
    let max = logits[check_logits(logits, mask)? as usize];
    Ok(scan::exp_sum(logits, mask, max).ln() + f64::from(max))
}

/// Draws the tokens of one output.
pub struct Sampler {
    settings: Settings,
    sampling: Sampling,
    seed: u64,
    /// The tokens that the penalties count, and how often each is among them. Kept only if there is a penalty.
    penalised: VecDeque<TokenId>,
    counts: HashMap<TokenId, u32>,
    adjusted: Vec<f32>,
    candidates: Vec<Scored>,
}

impl Sampler {
    /// A sampler for settings that are in range.
    pub fn new(settings: &Settings, seed: u64) -> Self {
        let (penalised, counts, adjusted, candidates) = Default::default();
        let sampling = settings.sampling(&Sampling::default());
        Self { settings: settings.clone(), sampling, seed, penalised, counts, adjusted, candidates }
    }

    /// Bans `tokens`: they are sampled only where the mask allows no other.
    pub fn banning(mut self, tokens: &[TokenId]) -> Self {
        self.settings.logit_bias.extend(tokens.iter().map(|&token| (token, BAN)));
        self
    }

    /// Notes a token of the output, for the penalties.
    pub fn record(&mut self, token: TokenId) {
        let Settings { presence_penalty, frequency_penalty, repeat_penalty, .. } = self.settings;
        if presence_penalty != 0.0 || frequency_penalty != 0.0 || repeat_penalty.is_some_and(|by| by != 1.0) {
            self.penalised.push_back(token);
            *self.counts.entry(token).or_default() += 1;
        }
        if self.sampling.repeat_last_n.is_some_and(|window| self.penalised.len() > window as usize)
            && let Some(oldest) = self.penalised.pop_front()
            && let Entry::Occupied(mut count) = self.counts.entry(oldest)
        {
            *count.get_mut() -= 1;
            if *count.get() == 0 {
                count.remove();
            }
        }
    }

    /// The token that is likeliest after bias and penalties, whether or not a mask allows it. `None` for bad logits.
    pub fn first_choice(&mut self, logits: &[f32]) -> Option<TokenId> {
        let logits = if self.adjust(logits) { &self.adjusted } else { logits };
        scan::likeliest(logits)
    }

    /// The token for step `step`. It is in `mask`, whatever `logits` hold.
    pub fn sample(&mut self, logits: &[f32], mask: &[u32], step: usize) -> Result<TokenId, BadLogits> {
        let logits = if self.adjust(logits) { &self.adjusted } else { logits };
        let Sampling { temperature, top_k, top_p, min_p, .. } = self.sampling;
        let candidates = &mut self.candidates;
        let greedy = temperature == 0.0;
        scan::top(logits, mask, if greedy { 1 } else { top_k.max(1) as usize }, f32::NEG_INFINITY, candidates)?;
        let first = *candidates.iter().min_by(|a, b| scan::likelier(a, b)).ok_or(BadLogits::NoneFinite)?;
        if greedy {
            return Ok(first.token);
        }
        let weight = |scored: &Scored, temperature: f32| f64::from(((scored.logit - first.logit) / temperature).exp());

        // Top-p and min-p both keep a run of the likeliest tokens, so their order does not matter once top-p has its
        // total.
        let floor = first.logit + min_p.ln();
        let total = if top_k == 0 {
            scan::top(logits, mask, usize::MAX, floor.next_down(), candidates)?;
            if top_p < 1.0 { scan::exp_sum(logits, mask, first.logit) } else { 0.0 }
        } else {
            candidates.sort_unstable_by(scan::likelier);
            let total = candidates.iter().map(|scored| weight(scored, 1.0)).sum();
            candidates.retain(|scored| scored.logit >= floor);
            total
        };
        if top_p < 1.0 {
            keep_nucleus(candidates, total * f64::from(top_p), |scored| weight(scored, 1.0));
        }

        let total: f64 = candidates.iter().map(|scored| weight(scored, temperature)).sum();
        let mut left = uniform(self.seed, step) * total;
        let drawn = candidates.iter().find(|scored| {
            left -= weight(scored, temperature);
            left < 0.0
        });
        Ok(drawn.unwrap_or(&first).token)
    }

    /// The index of one of several things with these log probabilities, drawn by the temperature and the filters. Each
    /// `stream` above 0 has random numbers that are independent of the tokens'. `None` if none has any probability.
    pub(crate) fn choose(&self, logprobs: &[f64], step: usize, stream: u64) -> Option<usize> {
        let max = logprobs.iter().copied().reduce(f64::max)?;
        let logits = Vec::from_iter(logprobs.iter().map(|logprob| (logprob - max) as f32));
        let mut plain = Self { sampling: self.sampling, ..Self::new(&Settings::default(), self.seed ^ stream << 56) };
        plain.sample(&logits, &full_mask(logits.len()), step).ok().map(|index| index as usize)
    }

    /// What is added to the logit of each token that has a bias.
    pub(crate) fn biases(&self) -> HashMap<TokenId, f32> {
        let mut biases = HashMap::new();
        self.settings.logit_bias.iter().for_each(|&(token, bias)| *biases.entry(token).or_default() += bias);
        biases
    }

    /// The logits after bias, penalties and temperature, less the largest. Temperature 0 counts as 1.
    pub(crate) fn tempered(&mut self, logits: &[f32]) -> &[f32] {
        if !self.adjust(logits) {
            logits.clone_into(&mut self.adjusted);
        }
        let temperature = if self.sampling.temperature == 0.0 { 1.0 } else { self.sampling.temperature };
        let max = scan::likeliest(&self.adjusted).map_or(0.0, |token| self.adjusted[token as usize]);
        self.adjusted.iter_mut().for_each(|logit| *logit = (*logit - max) / temperature);
        &self.adjusted
    }

    /// Fills `adjusted` with the logits after bias and penalties, if there are any.
    fn adjust(&mut self, logits: &[f32]) -> bool {
        let Settings { logit_bias, presence_penalty, frequency_penalty, repeat_penalty, .. } = &self.settings;
        if logit_bias.is_empty() && self.counts.is_empty() {
            return false;
        }
        self.adjusted.clear();
        self.adjusted.extend_from_slice(logits);
        for &(token, bias) in logit_bias {
            self.adjusted[token as usize] += bias;
        }
        let repeat = repeat_penalty.unwrap_or(1.0);
        for (&token, &count) in &self.counts {
            let logit = &mut self.adjusted[token as usize];
            *logit = if *logit > 0.0 { *logit / repeat } else { *logit * repeat };
            *logit -= presence_penalty + frequency_penalty * count as f32;
        }
        true
    }
}

/// Keeps the fewest likeliest tokens that weigh `wanted` together, sorting only as far as that takes.
fn keep_nucleus(candidates: &mut Vec<Scored>, wanted: f64, weight: impl Fn(&Scored) -> f64) {
    let (mut sorted, mut sum) = (0, 0.0);
    while sorted < candidates.len() {
        let rest = &mut candidates[sorted..];
        let more = (3 * sorted).max(64).min(rest.len());
        rest.select_nth_unstable_by(more - 1, scan::likelier);
        rest[..more].sort_unstable_by(scan::likelier);
        let enough = rest[..more].iter().position(|scored| {
            sum += weight(scored);
            sum >= wanted
        });
        if let Some(last) = enough {
            return candidates.truncate(sorted + last + 1);
        }
        sorted += more;
    }
}

/// A number in `[0, 1)`, by SplitMix64. It is written out so that a seed means the same in every version.
pub(crate) fn uniform(seed: u64, step: usize) -> f64 {
    let mix = |z: u64| {
        let z = (z ^ (z >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        z ^ (z >> 31)
    };
    let bits = mix(mix(seed).wrapping_add((step as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15)));
    (bits >> 11) as f64 / (1u64 << 53) as f64
}
