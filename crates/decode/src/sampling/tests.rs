use railmask_engine::{TokenKind, Vocabulary};

use super::*;

/// Not a multiple of 32, so that the last word of a mask is partial.
const TOKENS: usize = 301;

fn random_row(seed: u64) -> (Vec<f32>, Vec<u32>) {
    let mut random = fastrand::Rng::with_seed(seed);
    let logits = (0..TOKENS).map(|_| random.f32().powi(8) * 12.0 - 3.0).collect();
    (logits, full_mask(TOKENS).iter().map(|word| word & random.u32(..)).collect())
}

#[test]
fn greedy_takes_the_first_of_equal_tokens_that_is_allowed() {
    let mut sampler = Sampler::new(&Settings { temperature: Some(0.0), ..Settings::default() }, 0);
    let mut mask = full_mask(TOKENS);
    mask[0] = 0b1100;
    assert_eq!(sampler.sample(&[1.0; TOKENS], &mask, 0), Ok(2));
}

#[test]
fn bad_logits_are_an_error_and_never_a_masked_token() {
    let mut mask = vec![0; TOKENS.div_ceil(32)];
    mask[1] = 1;
    let faults = [
        (32, f32::NAN, BadLogits::Nan),
        (300, f32::NAN, BadLogits::Nan),
        (7, f32::INFINITY, BadLogits::Infinite),
        (32, f32::NEG_INFINITY, BadLogits::NoneFinite),
    ];
    for (token, logit, fault) in faults {
        for (temperature, top_k) in [(0.0, 40), (0.8, 40), (0.8, 0)] {
            let mut logits = [0.0; TOKENS];
            logits[token] = logit;
            let mut sampler = Sampler::new(
                &Settings { temperature: Some(temperature), top_k: Some(top_k), ..Settings::default() },
                0,
            );
            assert_eq!(sampler.sample(&logits, &mask, 0), Err(fault));
        }
    }
}

#[test]
fn bias_and_penalties_move_the_choice() {
    let greedy = Settings { temperature: Some(0.0), ..Settings::default() };
    let choice = |settings: Settings| {
        let mut sampler = Sampler::new(&settings, 0);
        sampler.record(0);
        sampler.record(0);
        sampler.sample(&[4.0, 2.5, 0.0], &[0b111], 2).unwrap()
    };
    assert_eq!(choice(Settings { presence_penalty: 1.0, ..greedy.clone() }), 0);
    assert_eq!(choice(Settings { presence_penalty: 2.0, ..greedy.clone() }), 1);
    assert_eq!(choice(Settings { frequency_penalty: 1.0, ..greedy.clone() }), 1);
    assert_eq!(choice(Settings { repeat_penalty: Some(2.0), ..greedy.clone() }), 1);
    assert_eq!(choice(Settings { logit_bias: vec![(2, 5.0)], ..greedy }), 2);
}

#[test]
fn odds_equal_a_softmax_in_double_precision() {
    let vocabulary = Vocabulary::new((0..TOKENS).map(|id| (id.to_string().into_bytes(), TokenKind::Ordinary))).unwrap();
    // In the second round the mask removes all but 1e-40 of the probability.
    for lift in [0.0, 100.0] {
        let (mut logits, mask) = random_row(9);
        let (kept, masked): (Vec<u32>, Vec<u32>) = (0..TOKENS as u32).partition(|&token| allows(&mask, token));
        logits[masked[0] as usize] += lift;
        logits[masked[1] as usize] = f32::NEG_INFINITY;
        let sum = |tokens: &[u32]| tokens.iter().map(|&token| f64::from(logits[token as usize]).exp()).sum::<f64>();
        let all = sum(&kept) + sum(&masked);
        let close = |found: f32, exact: f64| assert!((f64::from(found) - exact).abs() < 1e-4, "{found} is not {exact}");

        let (odds, overruled) = OddsMeter::new(&vocabulary, 5).measure(&logits, &mask, kept[0]).unwrap();
        close(odds.removed, sum(&masked) / all);
        close(odds.logprob, (sum(&kept[..1]) / all).ln());
        odds.before.iter().for_each(|found| close(found.logprob, (sum(&[found.token.id]) / all).ln()));
        odds.after.iter().for_each(|found| close(found.logprob, (sum(&[found.token.id]) / sum(&kept)).ln()));
        assert_eq!((odds.allowed as usize, odds.before.len(), odds.after.len()), (kept.len(), 5, 5));
        assert_eq!(overruled, odds.before[0].masked);
        assert!(kept.iter().all(|&token| logits[token as usize] <= logits[odds.after[0].token.id as usize]));
    }
}
