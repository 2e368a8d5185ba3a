//! Sampling from the model's distribution given the constraint, by sequential Monte Carlo (arXiv 2504.13139).
//!
//! A mask renormalises each step by itself, so it walks into beginnings that the model would seldom finish validly.
//! Here several outputs, the *particles*, are written side by side under the mask. Each has a *weight*: the product of
//! the shares of probability that its masks kept. From time to time they are resampled by weight, and at the end one is
//! drawn by it. The more particles there are, the nearer that draw is to the true conditional distribution.
//!
//! The host extends each particle with its own [sampler](Sampler::for_particle), and adds up the
//! [weights of its steps](Sampler::step_log_weight).

#[cfg(test)]
mod tests;

use railmask_engine::TokenId;
use railmask_protocol::Settings;

use crate::sampling::{Sampler, log_total, log_total_in, uniform};

/// The least log weight of a step. It is finite, so that there is an output even if the model gives none any weight.
const MIN_LOG_WEIGHT: f64 = -9999.0;
/// What a step that a budget steered adds to a log weight. Such an output is not one that the model would have written
/// within the limit, so it is all but ruled out while there is another.
const STEERED_LOG_WEIGHT: f64 = -30.0;
/// Where a seed has the number of its particle, from 1 on. Outputs of one request differ in the lowest bits.
const PARTICLE_SHIFT: u32 = 40;
/// The bit of a seed that sets the random numbers of resampling apart from every particle's.
const RESAMPLING_STREAM: u64 = 1 << 55;

/// How a particle came by the token of a step.
#[derive(Clone, Copy)]
pub enum Proposal<'a> {
    /// It was drawn from this mask.
    Drawn(&'a [u32]),
    /// It was drawn from this mask, after a budget had ruled out the first draw.
    Steered(&'a [u32]),
    /// It was forced.
    Forced(TokenId),
}

fn is_greedy(settings: &Settings) -> bool {
    settings.temperature == Some(0.0)
}

impl Sampler {
    /// The sampler of one particle of the output with this seed. At temperature 0 they would all be the same, so only the
    /// first is greedy, and the others are drawn at temperature 1.
    pub fn for_particle(settings: &Settings, seed: u64, index: usize) -> Self {
        let temperature = if is_greedy(settings) && index > 0 { Some(1.0) } else { settings.temperature };
        Self::new(&Settings { temperature, ..settings.clone() }, seed ^ ((index as u64 + 1) << PARTICLE_SHIFT))
    }

    /// What a step adds to a particle's log weight: the share of the model's probability, after bias, penalties and
    /// temperature, that the tokens had among which it chose.
    pub fn step_log_weight(&mut self, logits: &[f32], proposal: Proposal) -> f64 {
        let logits = self.tempered(logits);
        let (kept, penalty) = match proposal {
            Proposal::Drawn(mask) => (log_total_in(logits, mask), 0.0),
            Proposal::Steered(mask) => (log_total_in(logits, mask), STEERED_LOG_WEIGHT),
            Proposal::Forced(token) => (Ok(logits[token as usize].into()), 0.0),
        };
        let share = kept.and_then(|kept| Ok(kept - log_total(logits)?));
        share.unwrap_or(MIN_LOG_WEIGHT).max(MIN_LOG_WEIGHT) + penalty
    }
}

/// One of the outputs that are written side by side.
#[derive(Clone)]
pub struct Particle<T> {
    /// What the host keeps of it.
    pub path: T,
    /// The logarithm of its weight since it was last resampled.
    pub log_weight: f64,
    /// The model's log probability of all its tokens. Only temperature 0 needs it.
    pub logprob: f64,
    /// Whether a budget has steered it.
    pub is_steered: bool,
}

/// The particles of one output.
pub struct Population<T> {
    /// Each has the sampler of its index.
    pub particles: Vec<Particle<T>>,
    is_greedy: bool,
    seed: u64,
    draws: usize,
}

impl<T: Clone> Population<T> {
    /// `count` particles, or at least one, that have this path so far.
    pub fn new(count: usize, path: T, settings: &Settings, seed: u64) -> Self {
        let particles = vec![Particle { path, log_weight: 0.0, logprob: 0.0, is_steered: false }; count.max(1)];
        Self { particles, is_greedy: is_greedy(settings), seed: seed ^ RESAMPLING_STREAM, draws: 0 }
    }

    /// The weights, which sum to 1.
    fn weights(&self) -> Vec<f64> {
        let max = self.particles.iter().map(|particle| particle.log_weight).fold(f64::NEG_INFINITY, f64::max);
        let weights = Vec::from_iter(self.particles.iter().map(|particle| (particle.log_weight - max).exp()));
        let total: f64 = weights.iter().sum();
        weights.into_iter().map(|weight| weight / total).collect()
    }

    /// Draws `count` indices by weight, at even distances from one random start, and so in ascending order.
    fn draw(&mut self, weights: &[f64], count: usize) -> Vec<usize> {
        let start = uniform(self.seed, self.draws);
        self.draws += 1;
        let (mut index, mut covered) = (0, weights[0]);
        let next = |nth: usize| {
            while covered <= (nth as f64 + start) / count as f64 && index + 1 < weights.len() {
                index += 1;
                covered += weights[index];
            }
            index
        };
        (0..count).map(next).collect()
    }

    /// Puts copies of heavy particles in the place of light ones, if the effective sample size is below half their
    /// number. The others keep their places, and a greedy particle is never replaced. Returns the places of the copies.
    pub fn resample(&mut self) -> Vec<usize> {
        let (weights, count) = (self.weights(), self.particles.len());
        let effective_size = 1.0 / weights.iter().map(|weight| weight * weight).sum::<f64>();
        if 2.0 * effective_size >= count as f64 {
            return Vec::new();
        }
        let drawn = self.draw(&weights, count);
        let originals = drawn.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]);
        let dropped = (usize::from(self.is_greedy)..count).filter(|index| drawn.binary_search(index).is_err());
        let copies = Vec::from_iter(dropped.zip(originals));
        copies.iter().for_each(|&(copy, original)| self.particles[copy] = self.particles[original].clone());
        self.particles.iter_mut().for_each(|particle| particle.log_weight = 0.0);
        // A greedy particle that was not drawn stays as light as it was, beside the others' mean weight.
        if self.is_greedy && drawn[0] != 0 {
            self.particles[0].log_weight = (weights[0] * count as f64).ln().max(MIN_LOG_WEIGHT);
        }
        copies.into_iter().map(|(copy, _)| copy).collect()
    }

    /// The output, once all particles have ended: one drawn by weight, or at temperature 0 the most probable.
    pub fn pick(mut self) -> Particle<T> {
        let index = if self.is_greedy {
            let ranked = self.particles.iter().enumerate();
            let best =
                ranked.min_by(|(_, a), (_, b)| a.is_steered.cmp(&b.is_steered).then(b.logprob.total_cmp(&a.logprob)));
            best.map_or(0, |(index, _)| index)
        } else {
            self.draw(&self.weights(), 1)[0]
        };
        self.particles.swap_remove(index)
    }
}
