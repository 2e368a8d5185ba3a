//! The step that follows a row of logits: masking, sampling and measuring.

use std::panic::{AssertUnwindSafe, catch_unwind};

use railmask_decode::particles::Proposal;
use railmask_engine::{Cut, Guide, GuideError, TokenId};
use railmask_protocol::{Step, StepKind};
use web_time::Instant;

use super::{Origin, Sequence, StepError};
use crate::sampling::{self, BadLogits};

/// One of a guide's ways to fill a mask.
type FillMask = fn(&mut Guide, &mut [u32]) -> Result<(), GuideError>;

impl Sequence {
    /// Takes the steps that follow each row of logits in turn. It stops before a bad row, which is the caller's to deal
    /// with. A guide's error or a panic ends this sequence.
    pub fn process_logits<'a>(&mut self, mut rows: impl Iterator<Item = &'a [f32]>) -> Result<(), BadLogits> {
        self.wait_for_guide();
        let process = || {
            self.take_kept_step()?;
            rows.try_for_each(
                |row| if self.is_over() || !self.needs_next_row() { Ok(()) } else { self.process_row(row) },
            )
        };
        let processed = catch_unwind(AssertUnwindSafe(process));
        self.next_draft();
        match processed {
            Ok(Ok(())) => {}
            Ok(Err(StepError::Logits(bad))) => return Err(bad),
            Ok(Err(StepError::Guide(error))) => self.fail(self.guide_fault(&error)),
            Err(_) => self.fail(crate::runner::internal_error()),
        }
        Ok(())
    }

    /// Takes the step that follows these logits, and the steps after it that need none. On an error nothing is taken.
    pub(super) fn process_row(&mut self, logits: &[f32]) -> Result<(), StepError> {
        self.first_logits.get_or_insert_with(Instant::now);
        let logits = self.row(logits);
        if self.read_as_probe(logits)? {
            return Ok(());
        }
        let (token, origin) = match self.pending.front() {
            Some(&origin) => (self.tokens[self.first_logits_at() + 1], origin),
            None => self.sample(logits)?,
        };
        if self.suspend_for_options(logits, (token, origin))? {
            return Ok(());
        }
        let log_weight = self.log_weight_after(logits, token, origin);
        let first_choice = self.first_choice(logits);
        let cut = self.cut(first_choice, token);
        let closing = match origin {
            Origin::Sampled { .. } => self.closing_token(logits, first_choice, cut.as_ref()),
            _ => None,
        };
        let token = closing.unwrap_or(token);
        let mut step = Step { cut, ..self.new_step(token, origin) };
        // The sampler has just used the constraint's own mask, unless a budget or `min_tokens` took tokens out of it.
        let has_mask = matches!(origin, Origin::Sampled { steered: false })
            && closing.is_none()
            && self.pending.is_empty()
            && self.output_len() >= self.prepared.request.settings.min_tokens as usize;
        if self.meter.is_some() && !has_mask {
            self.fill_mask(Guide::fill_mask_without_budget)?;
        }
        if let Some(meter) = &mut self.meter {
            let (odds, overruled) = meter.measure(logits, &self.mask, token)?;
            if step.kind == StepKind::Free
                && self.guide.as_mut().is_some_and(|guide| odds.allowed == 1 || guide.must_end())
            {
                step.kind = StepKind::Forced;
            } else if step.kind == StepKind::Free && overruled {
                step.kind = StepKind::Overruled;
            }
            step.odds = Some(odds);
        }
        self.log_weight = log_weight;
        self.take_step(step, origin);
        Ok(())
    }

    /// A particle's log weight with the step that takes `token`. A sampled one has just been drawn from `mask`.
    fn log_weight_after(&mut self, logits: &[f32], token: TokenId, origin: Origin) -> Option<f64> {
        let proposal = match origin {
            Origin::Sampled { steered: false } => Proposal::Drawn(&self.mask),
            Origin::Sampled { steered: true } => Proposal::Steered(&self.mask),
            Origin::Forced | Origin::Preset(_) => Proposal::Forced(token),
        };
        Some(self.log_weight? + self.sampler.step_log_weight(logits, proposal))
    }

    /// Takes a step that needed logits, and the steps after it that need none.
    pub(super) fn take_step(&mut self, step: Step, origin: Origin) {
        if self.pending.is_empty() {
            self.tokens.push(step.token.id);
            self.pending.push_back(origin);
        }
        self.commit(step);
        self.advance_without_logits();
    }

    /// Samples among all that the constraint allows, and only if that token does not fit a budget, among those that do.
    /// So a step counts as steered only where the model wanted something else.
    fn sample(&mut self, logits: &[f32]) -> Result<(TokenId, Origin), StepError> {
        let index = self.output_len();
        self.filled_ahead.take().unwrap_or_else(|| self.fill_mask(Guide::fill_mask_without_budget))?;
        self.mask_early_ends();
        let token = self.sampler.sample(logits, &self.mask, index)?;
        if self.fits(token) {
            return Ok((token, Origin::Sampled { steered: false }));
        }
        self.fill_mask(Guide::fill_mask)?;
        self.mask_early_ends();
        // The settings may ban every token that fits. The budget comes first.
        let lowest = (0..).zip(&self.mask).find(|word| *word.1 != 0);
        let lowest = lowest.map_or(token, |(index, word)| index * 32 + word.trailing_zeros());
        let token = self.sampler.sample(logits, &self.mask, index).unwrap_or(lowest);
        Ok((token, Origin::Sampled { steered: true }))
    }

    /// Whether a token that the constraint allows keeps to the budgets.
    pub(super) fn fits(&mut self, token: TokenId) -> bool {
        let (Some(guide), start) = (&mut self.guide, Instant::now()) else { return true };
        let fits = guide.fits(token);
        self.mask_time += start.elapsed();
        fits
    }

    /// The model's first choice, if there is a guide that may have masked it.
    pub(super) fn first_choice(&mut self, logits: &[f32]) -> Option<TokenId> {
        let start = self.guide.is_some().then(Instant::now)?;
        let first_choice = self.sampler.first_choice(logits);
        self.mask_time += start.elapsed();
        first_choice
    }

    /// The bound that masks the model's first choice, at a step that takes `token`.
    pub(super) fn cut(&mut self, first_choice: Option<TokenId>, token: TokenId) -> Option<Cut> {
        let (guide, start) = (self.guide.as_mut()?, Instant::now());
        let cut = first_choice.filter(|&wanted| wanted != token).and_then(|wanted| guide.cut_by(wanted));
        self.mask_time += start.elapsed();
        cut
    }

    pub(super) fn fill_mask(&mut self, fill: FillMask) -> Result<(), GuideError> {
        let start = Instant::now();
        if let Some(guide) = &mut self.guide {
            let filled = fill(guide, &mut self.mask);
            self.mask_time += start.elapsed();
            filled?;
        } else if self.prepared.request.settings.min_tokens > 0 {
            self.mask = sampling::full_mask(self.vocabulary.len());
        }
        Ok(())
    }

    /// Before `min_tokens`, takes the end tokens out of the mask, unless nothing else is allowed.
    pub(super) fn mask_early_ends(&mut self) {
        let settings = &self.prepared.request.settings;
        if self.output_len() < settings.min_tokens as usize {
            let ends = self.vocabulary.end_tokens().iter().chain(&settings.stop_tokens);
            let bits = ends.map(|&token| (token as usize / 32, 1 << (token % 32)));
            let allowed: Vec<(usize, u32)> = bits.filter(|&(word, bit)| self.mask[word] & bit != 0).collect();
            allowed.iter().for_each(|&(word, bit)| self.mask[word] &= !bit);
            if self.mask.iter().all(|&word| word == 0) {
                allowed.iter().for_each(|&(word, bit)| self.mask[word] |= bit);
            }
        }
    }
}
