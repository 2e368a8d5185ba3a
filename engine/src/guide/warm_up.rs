//! Work that a host may ask for ahead of its first guide.

use super::Guide;
use crate::util::context::NEVER_STOPPED;
use crate::{Compiler, ConstraintSpec, Source, Style, Vocabulary};

impl Vocabulary {
    /// Builds now the tables that the first guide would otherwise wait for, and the masks of free strings and of
    /// whitespace, which nearly every schema needs. The masks are those of [`Compiler::shared`].
    pub fn prepare(&self) {
        Compiler::shared().prepare(self);
    }
}

impl Compiler {
    /// Like [`Vocabulary::prepare`], for the constraints of this compiler.
    pub fn prepare(&self, vocabulary: &Vocabulary) {
        // Filling the masks along one small document leaves those that all JSON shares in the cache.
        let mut mask = vec![0; vocabulary.mask_words()];
        for style in [Style::default(), Style::exact()] {
            let constraint =
                self.compile_uncached(&ConstraintSpec::new(Source::JsonObject, style), &NEVER_STOPPED).ok();
            let Some(mut guide) = constraint.and_then(|constraint| Guide::new(&constraint, vocabulary).ok()) else {
                return;
            };
            for byte in br#"{"a": ["b", 1]}"#.chunks(1) {
                let token = vocabulary.usable().fewest_tokens(byte).and_then(|tokens| tokens.first().copied());
                if guide.fill_mask(&mut mask).is_err() || token.is_none_or(|token| guide.advance(token).is_err()) {
                    break;
                }
            }
        }
    }
}
