//! What each set of vector instructions buys for the operations on whole masks, and for applying a mask to logits.
//!
//! Those are private to the engine, so their files are compiled in here, over a `widest` whose choice can be set.

#![allow(dead_code)]

#[path = "../src/util/bits.rs"]
pub mod bits;
#[path = "../src/mask/logits.rs"]
mod logits;
#[path = "../src/util/simd.rs"]
mod simd;
#[path = "../src/mask/words.rs"]
mod words;

mod util {
    pub use crate::bits;

    pub mod simd {
        pub fn widest<R>(kernel: impl FnOnce() -> R) -> R {
            crate::CHOSEN.get().expect("instructions are chosen").run(kernel)
        }
    }
}

use std::cell::Cell;
use std::hint::black_box;
use std::time::Instant;

use simd::Instructions;

type TokenId = u32;

thread_local! {
    static CHOSEN: Cell<Option<Instructions>> = const { Cell::new(None) };
}

/// Prints a row: the microseconds of `work` under each set of instructions, the least of many short batches.
fn row(name: &str, mut work: impl FnMut()) {
    const CALLS: u32 = 16;
    let mut least: Vec<_> = Instructions::available().map(|instructions| (instructions, f64::MAX)).collect();
    for _ in 0..200 {
        for (instructions, least) in &mut least {
            CHOSEN.set(Some(*instructions));
            let started = Instant::now();
            (0..CALLS).for_each(|_| work());
            *least = least.min(started.elapsed().as_secs_f64() * 1e6 / f64::from(CALLS));
        }
    }
    let baseline = least[least.len() - 1].1;
    let cells: Vec<_> = least.iter().rev().map(|(_, time)| format!("{time:.2} ({:.1})", baseline / time)).collect();
    println!("| {name} | {} |", cells.join(" | "));
}

/// A mask that allows each token with this probability.
fn random_mask(tokens: usize, share: f64) -> Vec<u32> {
    let (mut mask, mut random) = (vec![0; tokens.div_ceil(32)], fastrand::Rng::with_seed(0));
    (0..tokens as TokenId).for_each(|token| words::set(&mut mask, token, random.f64() < share));
    mask
}

fn main() {
    let mut names: Vec<_> = Instructions::available().map(|it| format!("{it:?}")).collect();
    names.reverse();
    for tokens in [128_256, 262_144] {
        println!(
            "\n| {tokens} tokens: µs (times as fast) | {} |\n|---|{}",
            names.join(" | "),
            "--:|".repeat(names.len())
        );
        let (other, mut room) = (random_mask(tokens, 0.5), vec![0; tokens]);
        // A load waits for a recent store whose address has the same low 12 bits, so the two lie half a page apart.
        let gap = (other.as_ptr().addr() + 2048).wrapping_sub(room.as_ptr().addr()) % 4096 / 4;
        let mask = &mut room[gap..gap + other.len()];
        row("copy, by the C library", || black_box(&mut *mask).copy_from_slice(black_box(&other)));
        row("union", || words::add(black_box(&mut *mask), black_box(&other)));
        row("intersection", || words::intersect(black_box(&mut *mask), black_box(&other)));
        row("difference", || words::remove(black_box(&mut *mask), black_box(&other)));
        row("counting tokens", || _ = black_box(words::count(black_box(&other))));
        row("counting words", || _ = black_box(words::count_words(black_box(&other))));
        let (mut singles, mut halves) = (vec![1.0; tokens], vec![0x3f80; tokens]);
        for (percent, mask) in [0.02, 50.0, 97.0].map(|percent| (percent, random_mask(tokens, percent / 100.0))) {
            row(&format!("f32 logits, {percent}% allowed"), || logits::mask_logits(black_box(&mut singles), &mask));
            row(&format!("bf16 logits, {percent}% allowed"), || {
                logits::mask_logits_bf16(black_box(&mut halves), &mask)
            });
        }
    }
}
