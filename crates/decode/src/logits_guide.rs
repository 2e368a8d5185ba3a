//! A guide for a loop that has the logits at hand, and tells the guide each token itself. A loop that only shows its
//! rows needs a [`Tracker`](crate::Tracker).

use std::collections::HashSet;
use std::ops::{Deref, DerefMut};

use railmask_engine::{Constraint, Cut, Guide, GuideError, TokenId, TokenKind, Vocabulary, mask_logits};

use crate::TrackError;
use crate::sampling::{allows, check_logits, likeliest};

/// A [`Guide`] that checks and masks logits, and remembers what its masks kept from the model.
#[derive(Clone, Debug)]
pub struct LogitsGuide {
    guide: Guide,
    min_logits: usize,
    mask: Vec<u32>,
    /// In the order of their steps.
    overruled: Vec<Overruled>,
}

/// A step at which the model's first choice was masked.
#[derive(Clone, Debug)]
struct Overruled {
    step: usize,
    is_steered: bool,
    cut: Option<Cut>,
}

/// The fewest logits that reach every ordinary token. A tokenizer may have special tokens past the model's last.
pub(crate) fn min_logits(vocabulary: &Vocabulary) -> usize {
    let is_ordinary = |&token: &usize| vocabulary.kind(token as TokenId) == Some(TokenKind::Ordinary);
    (0..vocabulary.len()).rfind(is_ordinary).map_or(0, |last| last + 1)
}

impl LogitsGuide {
    /// As [`Guide::new`].
    pub fn new(constraint: &Constraint, vocabulary: &Vocabulary) -> Result<Self, GuideError> {
        let (guide, mask) = (Guide::new(constraint, vocabulary)?, vec![0; vocabulary.mask_words()]);
        Ok(Self { guide, min_logits: min_logits(vocabulary), mask, overruled: Vec::new() })
    }

    /// Sets the logits of the tokens that are not in the mask to minus infinity. After an error they are as they were.
    pub fn mask_logits(&mut self, logits: &mut [f32]) -> Result<(), TrackError> {
        if logits.len() < self.min_logits {
            return Err(TrackError::TooFewLogits { logits: logits.len(), needed: self.min_logits });
        }
        let (step, guide) = (self.guide.tokens().len(), &mut self.guide);
        guide.fill_mask(&mut self.mask)?;
        let best = check_logits(logits, &self.mask).map_err(|fault| TrackError::Logits { row: 0, step, fault })?;
        let mut overruled = None;
        if let Some(wanted) = likeliest(logits).filter(|&first| !allows(&self.mask, first) && !guide.has_ended()) {
            let mut is_steered = guide.mask_was_narrowed() && !guide.is_thinking();
            if is_steered {
                let mut own_mask = vec![0; self.mask.len()];
                guide.fill_mask_without_budget(&mut own_mask)?;
                is_steered = check_logits(logits, &own_mask) != Ok(best);
            }
            overruled = Some(Overruled { step, is_steered, cut: guide.cut_by(wanted) });
        }
        self.forget_later_steps();
        self.overruled.extend(overruled);
        mask_logits(logits, &self.mask);
        Ok(())
    }

    /// Whether the budget kept the model from a token that it preferred, outside a think block.
    pub fn is_steered(&self) -> bool {
        self.overruled.iter().any(|step| step.is_steered)
    }

    /// The values that a bound cut, each once.
    pub fn cuts(&self) -> Vec<&Cut> {
        let mut seen = HashSet::new();
        self.overruled.iter().filter_map(|step| step.cut.as_ref()).filter(|&cut| seen.insert(cut)).collect()
    }

    /// As [`Guide::rollback`]. What was noted at those steps is forgotten.
    pub fn rollback(&mut self, tokens: usize) -> Result<(), GuideError> {
        self.guide.rollback(tokens).map(|()| self.forget_later_steps())
    }

    /// As [`Guide::reset`].
    pub fn reset(&mut self) {
        self.guide.reset();
        self.overruled.clear();
    }

    fn forget_later_steps(&mut self) {
        self.overruled.truncate(self.overruled.partition_point(|it| it.step < self.guide.tokens().len()));
    }
}

impl Deref for LogitsGuide {
    type Target = Guide;

    fn deref(&self) -> &Guide {
        &self.guide
    }
}

impl DerefMut for LogitsGuide {
    fn deref_mut(&mut self) -> &mut Guide {
        &mut self.guide
    }
}
