//! The automaton of the passages of a text.

use super::dfa::{Dfa, Language};
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;

/// The texts that are some of `chunks` in a row, or none.
///
/// A state is the set of offsets at which the passage so far ends, as in a suffix automaton, so there are few more
/// states than characters.
pub(crate) fn of_chunks(cx: &CompileContext<'_>, chunks: &[&str]) -> Result<Language, TooLarge> {
    cx.cached(("substrings", chunks), || {
        let _lists = cx.charge(chunks.iter().map(|chunk| 32 * (1 + chunk.len())).sum())?;
        let (mut text, mut boundaries) = (Vec::new(), vec![0]);
        for chunk in chunks.iter().filter(|chunk| !chunk.is_empty()) {
            text.extend(chunk.chars());
            boundaries.push(text.len() as u32);
        }
        let mut work = 0;
        Dfa::explore(cx, boundaries.clone(), |offsets: &Vec<u32>, moves| {
            work += offsets.len();
            TooLarge::check(work, cx.limits.pattern_steps, "steps to become an automaton")?;
            // Each is a character, and in its low half the offset after it.
            let step = |&at: &u32| Some(u64::from(*text.get(at as usize)?) << 32 | u64::from(at + 1));
            let mut steps: Vec<u64> = offsets.iter().filter_map(step).collect();
            steps.sort_unstable();
            for same in steps.chunk_by(|a, b| a >> 32 == b >> 32) {
                let char = (same[0] >> 32) as u32;
                moves.push((char, char, same.iter().map(|&step| step as u32).collect()));
            }
            Ok(offsets.iter().any(|at| boundaries.binary_search(at).is_ok()))
        })
    })
}
