//! Work that a host may ask for ahead of its first guide.

use super::Guide;
use crate::{Constraint, Source, Style, Vocabulary};

impl Vocabulary {
    /// Builds now the tables that the first guide would otherwise wait for, and the masks of free strings and of
    /// whitespace, which nearly every schema needs.
    pub fn prepare(&self) {
        // Filling the masks along one small document leaves those that all JSON shares in the vocabulary's cache.
        let mut mask = vec![0; self.mask_words()];
        for style in [Style::default(), Style::exact()] {
            let constraint = Constraint::compile(&Source::JsonObject, &style).ok();
            let Some(mut guide) = constraint.and_then(|constraint| Guide::new(&constraint, self).ok()) else {
                return;
            };
            for byte in br#"{"a": ["b", 1]}"#.chunks(1) {
                let token = self.usable().fewest_tokens(byte).and_then(|tokens| tokens.first().copied());
                if guide.fill_mask(&mut mask).is_err() || token.is_none_or(|token| guide.advance(token).is_err()) {
                    break;
                }
            }
        }
    }
}
