//! Work that a host may ask for ahead of its first guide.

use super::Guide;
use crate::mask::{MaskBuilder, MaskCache};
use crate::util::context::NEVER_STOPPED;
use crate::{Compiler, Constraint, ConstraintSpec, Source, Style, Vocabulary};

/// Warming takes this many random walks through JSON, and stops at a step that is more work than this.
const WALKS: u64 = 4;
const WALK_STEP_WORK: u64 = 200_000;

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
        // The masks along one small document need the splits that all JSON shares.
        let (mut mask, mut cache) = (vec![0; vocabulary.mask_words()], MaskCache::default());
        for style in [Style::default(), Style::exact()] {
            let constraint =
                self.compile_uncached(&ConstraintSpec::new(Source::JsonObject, style), &NEVER_STOPPED).ok();
            let Some(mut guide) = constraint.and_then(|constraint| Guide::new(&constraint, vocabulary).ok()) else {
                return;
            };
            cache.forget_offsets();
            std::mem::swap(guide.masks.get(), &mut cache);
            for byte in br#"{"a": ["b", 1, {"c": [[true]]}], "d": {"e": {"f": -1.5}, "g": "\n"}, "i": 1}"#.chunks(1) {
                let token = vocabulary.usable().fewest_tokens(byte).and_then(|tokens| tokens.first().copied());
                if guide.fill_mask(&mut mask).is_err() || token.is_none_or(|token| guide.advance(token).is_err()) {
                    break;
                }
            }
            std::mem::swap(guide.masks.get(), &mut cache);
        }
        cache.share_splits(vocabulary, &self.0.masks);
    }
}

impl Constraint {
    /// Computes now the masks that outputs are likely to need, for all guides over this vocabulary. It changes no mask,
    /// and guides may step meanwhile, so call it from a spare thread while the model reads the prompt. The work is
    /// bounded, and a second call does none.
    ///
    /// ```
    /// # use railmask_engine::{Constraint, Source, Style, Vocabulary};
    /// # fn serve(vocabulary: &Vocabulary) -> Result<(), Box<dyn std::error::Error>> {
    /// let constraint = Constraint::compile(&Source::Regex("[a-z ]{1,80}".into()), &Style::default())?;
    /// let (spare, shared) = (constraint.clone(), vocabulary.clone());
    /// std::thread::spawn(move || spare.warm(&shared));
    /// # Ok(()) }
    /// ```
    pub fn warm(&self, vocabulary: &Vocabulary) {
        // Whatever fails here fails for the host's own guide too, which reports it.
        let Some(mut guide) = Guide::new(self, vocabulary).ok().filter(|_| self.0.begin_warming()) else { return };
        let mut mask = vec![0; vocabulary.mask_words()];
        if guide.machine.warm(&MaskBuilder::new(vocabulary, self.mask_pool(), guide.masks.get(), &mut mask)) {
            guide.set_work_limit(WALK_STEP_WORK);
            let _ = (0..WALKS).try_for_each(|seed| guide.clone().wander(seed, &mut mask));
        }
    }
}
