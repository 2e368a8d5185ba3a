//! The sampler against llama.cpp's own.

use llama_cpp_2::sampling::LlamaSampler;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token::data::LlamaTokenData;
use llama_cpp_2::token::data_array::LlamaTokenDataArray;
use railmask_decode::sampling::{Sampler, allows, full_mask};
use railmask_protocol::{Sampling, Settings};

/// Not a multiple of 32, so that the last word of a mask is partial.
const TOKENS: usize = 301;

fn random_row(seed: u64) -> (Vec<f32>, Vec<u32>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let logits = (0..TOKENS).map(|_| random.f32().powi(8) * 12.0 - 3.0).collect();
    (logits, full_mask(TOKENS).iter().map(|word| word & random.u32(..)).collect())
}

/// The distribution that llama.cpp's own chain leaves of the allowed tokens.
fn reference(logits: &[f32], mask: &[u32], settings: &Sampling) -> Vec<f64> {
    let allowed = (0..TOKENS).filter(|&token| allows(mask, token as u32));
    let data = allowed.map(|token| LlamaTokenData::new(LlamaToken(token as i32), logits[token], 0.0));
    let mut array = LlamaTokenDataArray::from_iter(data, false);
    let mut chain = LlamaSampler::chain_simple([
        LlamaSampler::top_k(settings.top_k as i32),
        LlamaSampler::top_p(settings.top_p, 1),
        LlamaSampler::min_p(settings.min_p, 1),
        LlamaSampler::temp(settings.temperature),
        LlamaSampler::dist(0),
    ]);
    chain.apply(&mut array);
    let mut shares = vec![0.0; TOKENS];
    array.data.iter().for_each(|token| shares[token.id().0 as usize] = f64::from(token.p()));
    shares
}

#[test]
fn draws_follow_the_distribution_of_llama_cpps_chain() {
    const DRAWS: usize = 3000;
    let filters =
        [(40, 0.95, 0.05, 0.8), (0, 1.0, 0.0, 1.0), (0, 0.7, 0.0, 2.0), (0, 0.9, 0.2, 1.5), (3, 1.0, 0.0, 5.0)];
    for (seed, (top_k, top_p, min_p, temperature)) in (0..).zip(filters) {
        let (sampling, mut settings) =
            (Sampling { top_k, top_p, min_p, temperature, ..Sampling::default() }, Settings::default());
        settings.fill(&sampling);
        let (logits, mask) = random_row(seed);
        let mut sampler = Sampler::new(&settings, seed);
        let mut counts = vec![0.0; TOKENS];
        (0..DRAWS).for_each(|step| counts[sampler.sample(&logits, &mask, step).unwrap() as usize] += 1.0);
        for (token, share) in reference(&logits, &mask, &sampling).into_iter().enumerate() {
            let expected = share * DRAWS as f64;
            let allowed_error = if share == 0.0 { 0.0 } else { 4.0 * expected.sqrt() + 2.0 };
            assert!((counts[token] - expected).abs() <= allowed_error, "{settings:?}: token {token}");
        }
    }
}
