use std::collections::BTreeMap;

use railmask_engine::{Constraint, Guide, Source, Style, TokenKind, Vocabulary};

use super::*;

/// Eight texts of three lengths, most of which can be cut into tokens in several ways.
const LANGUAGE: &str = "(a|bb)c{1,2}(ab|c)";
const TOKENS: [&str; 6] = ["a", "b", "c", "ab", "cc", "</s>"];
const END: TokenId = 5;
const TEMPERATURE: f32 = 0.7;

/// One of many models, whose logits are noise that depends on the whole output.
fn logits(model: u64, tokens: &[TokenId]) -> [f32; TOKENS.len()] {
    let seed = tokens.iter().fold(model, |hash, &token| hash.wrapping_mul(1009) + u64::from(token));
    let mut random = fastrand::Rng::with_seed(seed);
    TOKENS.map(|_| 2.0 * random.f32())
}

fn text(tokens: &[TokenId]) -> String {
    tokens.iter().filter(|&&token| token != END).map(|&token| TOKENS[token as usize]).collect()
}

fn logprob(model: u64, tokens: &[TokenId], token: TokenId, temperature: f32) -> f64 {
    let weights = logits(model, tokens).map(|logit| f64::from(logit / temperature).exp());
    (weights[token as usize] / weights.iter().sum::<f64>()).ln()
}

/// The mask after each viable run of tokens, and the log probability of each whole one.
#[derive(Default)]
struct Language {
    model: u64,
    masks: BTreeMap<Vec<TokenId>, [u32; 1]>,
    outputs: BTreeMap<Vec<TokenId>, f64>,
}

impl Language {
    fn new(model: u64, temperature: f32) -> Self {
        let kind = |token: &str| if token == "</s>" { TokenKind::End } else { TokenKind::Ordinary };
        let vocabulary = Vocabulary::new(TOKENS.map(|token| (token.as_bytes().to_vec(), kind(token)))).unwrap();
        let constraint = Constraint::compile(&Source::Regex(LANGUAGE.into()), &Style::default()).unwrap();
        let mut language = Self { model, ..Self::default() };
        let mut open = vec![(Guide::new(&constraint, &vocabulary).unwrap(), Vec::new(), 0.0)];
        while let Some((mut guide, tokens, total)) = open.pop() {
            let mut mask = [0];
            guide.fill_mask(&mut mask).unwrap();
            for token in (0..=END).filter(|token| (mask[0] >> token) & 1 == 1) {
                let (longer, total) =
                    ([&tokens[..], &[token]].concat(), total + logprob(model, &tokens, token, temperature));
                if token == END {
                    language.outputs.insert(longer, total);
                } else {
                    let mut next = guide.clone();
                    next.advance(token).unwrap();
                    open.push((next, longer, total));
                }
            }
            language.masks.insert(tokens, mask);
        }
        language
    }

    /// One output, with resampling after every token, and the number of copies that this made.
    fn generate(&self, count: usize, temperature: f32, seed: u64) -> (Vec<TokenId>, usize) {
        let (top_k, top_p, min_p) = (Some(0), Some(1.0), Some(0.0));
        let settings = Settings { temperature: Some(temperature), top_k, top_p, min_p, ..Settings::default() };
        let mut samplers = Vec::from_iter((0..count).map(|index| Sampler::for_particle(&settings, seed, index)));
        let (mut population, mut copies) = (Population::new(count, Vec::<TokenId>::new(), &settings, seed), 0);
        while population.particles.iter().any(|particle| self.masks.contains_key(&particle.path)) {
            copies += population.resample().len();
            for (particle, sampler) in population.particles.iter_mut().zip(&mut samplers) {
                let (Some(mask), logits) = (self.masks.get(&particle.path), logits(self.model, &particle.path)) else {
                    continue;
                };
                let token = sampler.sample(&logits, mask, particle.path.len()).unwrap();
                particle.log_weight += sampler.step_log_weight(&logits, Proposal::Drawn(mask));
                particle.logprob += logprob(self.model, &particle.path, token, 1.0);
                particle.path.push(token);
            }
        }
        (population.pick().path, copies)
    }
}

#[test]
fn outputs_converge_on_the_models_distribution_given_the_constraint() {
    const SAMPLES: u32 = 3000;
    let language = Language::new(1, TEMPERATURE);
    let total: f64 = language.outputs.values().map(|logprob| logprob.exp()).sum();
    let mut truth = BTreeMap::<String, f64>::new();
    language
        .outputs
        .iter()
        .for_each(|(tokens, logprob)| *truth.entry(text(tokens)).or_default() += logprob.exp() / total);
    assert_eq!(truth.len(), 8);

    let mut copies = 0;
    let distances = [1, 4, 16, 128].map(|count| {
        let mut errors = truth.clone();
        for seed in 0..SAMPLES {
            let (tokens, made) = language.generate(count, TEMPERATURE, seed.into());
            *errors.get_mut(&text(&tokens)).unwrap() -= 1.0 / f64::from(SAMPLES);
            copies += made;
        }
        errors.values().map(|error| error.abs()).sum::<f64>() / 2.0
    });
    // These are total variation distances. One particle is plain masking.
    println!("{distances:?}");
    assert!(distances[0] > 0.25 && distances[3] < 0.025, "{distances:?}");
    assert!(distances.is_sorted_by(|fewer, more| fewer > more), "{distances:?}");
    assert!(copies > 0);
}

#[test]
fn temperature_0_never_does_worse_than_greedy_and_finds_the_most_probable_output() {
    let mut improved = 0;
    for language in (1..=8).map(|model| Language::new(model, 1.0)) {
        let found = |count, seed| language.outputs[&language.generate(count, 0.0, seed).0];
        let (greedy, best) = (found(1, 0), language.outputs.values().copied().fold(f64::NEG_INFINITY, f64::max));
        assert!((0..50).all(|seed| found(3, seed) >= greedy));
        assert!((0..5).all(|seed| found(128, seed) == best));
        improved += usize::from(greedy < best);
    }
    assert!(improved > 0);
}

#[test]
fn a_step_weighs_what_its_tokens_hold_after_bias_and_temperature() {
    let settings = Settings { temperature: Some(0.5), logit_bias: vec![(0, 2f32.ln())], ..Settings::default() };
    let (mut sampler, logits) = (Sampler::new(&settings, 0), [0.0, 0.0, 0.0, f32::NEG_INFINITY]);
    for (proposal, expected) in [
        (Proposal::Drawn(&[0b0011]), (5.0f64 / 6.0).ln()),
        (Proposal::Steered(&[0b0110]), (2.0f64 / 6.0).ln() + STEERED_LOG_WEIGHT),
        (Proposal::Forced(0), (4.0f64 / 6.0).ln()),
        (Proposal::Forced(3), MIN_LOG_WEIGHT),
    ] {
        assert!((sampler.step_log_weight(&logits, proposal) - expected).abs() < 1e-4);
    }
}
