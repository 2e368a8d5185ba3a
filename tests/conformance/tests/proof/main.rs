//! One binary, so that the data is loaded and the tests are linked once.
//!
//! `RAILMASK_SEEDS=n` runs `n` times as many seeds in the property tests.

mod baseline;
mod budget;
mod budget_masks;
mod caches;
mod counts;
mod drafts;
mod explanations;
mod generated;
mod grammars;
mod markups;
mod mask_keys;
mod mutations;
mod numbers;
mod regexes;
mod serving;
mod structural_tags;
mod walks;

use railmask_engine::{Constraint, Source, Style};

fn seeds(usual: u64) -> std::ops::Range<u64> {
    0..usual * std::env::var("RAILMASK_SEEDS").map_or(1, |times| times.parse().unwrap())
}

fn schema(text: impl ToString, style: &Style) -> Constraint {
    Constraint::compile(&Source::Schema(text.to_string()), style).unwrap()
}
