//! From an output's bytes to what a client is shown: text, and that text in its parts.

mod cuts;
mod split;
mod text;

pub(crate) use cuts::Cuts;
pub(crate) use split::{Piece, Reply, Splitter};
pub(crate) use text::TextStream;

/// The length of the longest end of `text` that more text could turn into `marker`.
fn partial_match(text: &str, marker: &str) -> usize {
    let longest = text.len().min(marker.len().saturating_sub(1));
    (1..=longest).rfind(|&len| text.as_bytes().ends_with(&marker.as_bytes()[..len])).unwrap_or(0)
}
