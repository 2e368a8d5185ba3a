//! Masking and sampling over 128k logits, against llama.cpp's sampler chain without a mask.

use std::hint::black_box;
use std::time::Instant;

use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token::data::LlamaTokenData;
use llama_cpp_2::token::data_array::LlamaTokenDataArray;
use railmask_decode::sampling::{Sampler, full_mask};
use railmask_protocol::Settings;

const TOKENS: usize = 128_256;
const ROWS: usize = 17;

/// Synthetic: a bell curve, and a few tokens far above it.
pub fn row(len: usize, random: &mut fastrand::Rng) -> Vec<f32> {
    let mut logits: Vec<f32> = (0..len).map(|_| (0..6).map(|_| random.f32() * 3.0 - 1.5).sum()).collect();
    (0..30).for_each(|_| logits[random.usize(..len)] = 10.0 + 8.0 * random.f32());
    logits
}

/// The median time of each, in µs. They take turns, on different rows.
fn race(rows: &[Vec<f32>], mut ours: impl FnMut(&[f32]), mut theirs: impl FnMut(&[f32])) -> [f64; 2] {
    let mut times = [Vec::new(), Vec::new()];
    for (turn, row) in rows.iter().cycle().take(50 * ROWS).enumerate() {
        let start = Instant::now();
        if turn % 2 == 0 {
            ours(black_box(row))
        } else {
            theirs(black_box(row))
        }
        times[turn % 2].push(start.elapsed().as_secs_f64() * 1e6);
    }
    times.map(super::median)
}

pub fn run() {
    let mut random = fastrand::Rng::with_seed(1);
    let rows: Vec<_> = (0..ROWS).map(|_| row(TOKENS, &mut random)).collect();
    let (mut chain, mut array) = (super::bare::sampler(), LlamaTokenDataArray::new(Vec::new(), false));
    // What `llama_sampler_sample` does: list the candidates in a buffer that it keeps, and apply the chain.
    let mut theirs = |logits: &[f32]| {
        array.data.clear();
        array.data.extend(
            (0..TOKENS as i32).zip(logits).map(|(token, &logit)| LlamaTokenData::new(LlamaToken(token), logit, 0.0)),
        );
        (array.sorted, array.selected) = (false, None);
        chain.apply(&mut array);
        black_box(array.selected_token());
    };
    println!(
        "\n| sampling from {TOKENS} logits | µs | llama.cpp's chain, no mask | ratio | target |\n|---|---|---|---|---|"
    );
    for (name, share) in [
        ("no mask", 1.0),
        ("97% allowed, as in a string", 0.97),
        ("10% allowed", 0.1),
        ("3% allowed", 0.03),
        ("1% allowed", 0.01),
        ("0.02% allowed", 0.0002),
    ] {
        let mut mask = full_mask(TOKENS);
        (0..TOKENS).filter(|_| random.f64() >= share).for_each(|token| mask[token / 32] &= !(1 << (token % 32)));
        let mut sampler = Sampler::new(&Settings::default(), 1);
        let ours = |logits: &[f32]| _ = black_box(sampler.sample(logits, &mask, 0).unwrap());
        let [ours, theirs] = race(&rows, ours, &mut theirs);
        let ratio = ours / theirs;
        println!(
            "| Railmask, {name} | {ours:.1} | {theirs:.1} | {ratio:.3} | 0.333{} |",
            if ratio > 1.0 / 3.0 { ", missed" } else { "" }
        );
    }
}
