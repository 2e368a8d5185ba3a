//! A step in three parts, for a model that leaves cores free: the mask, the draw, and the rest.
//!
//! The mask needs no logits, so it is filled while the model computes them. The draw needs no guide, so it takes a
//! bounded time, and may read the decoder's own row while the scheduler waits. The rest needs no logits again.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use railmask_engine::{Guide, GuideError, TokenId};
use web_time::Instant;

use super::{Origin, Sequence};
use crate::runner::internal_error;
use crate::runner::workers::Chore;

/// A guide on its way back to its sequence, with the mask of the next step.
pub(super) struct FilledMask {
    guide: Guide,
    mask: Vec<u32>,
    result: Result<(), GuideError>,
    time: Duration,
}

/// All that a step without odds needs of a row of logits, unless a budget rules the token out.
#[derive(Clone, Copy)]
pub(in crate::runner) struct Draw {
    token: TokenId,
    first_choice: Option<TokenId>,
}

impl Sequence {
    /// The work of filling the next mask, for another thread. It takes the guide along, and the next step waits for it.
    pub fn lend_guide(&mut self) -> Option<Chore> {
        if self.is_over() || self.meter.is_some() {
            return None;
        }
        let (mut guide, mut mask) = (self.guide.take()?, std::mem::take(&mut self.mask));
        let (sender, receiver) = mpsc::sync_channel(1);
        self.lent = Some(receiver);
        Some(Box::new(move || {
            let start = Instant::now();
            if let Ok(result) = catch_unwind(AssertUnwindSafe(|| guide.fill_mask_without_budget(&mut mask))) {
                let _ = sender.send(FilledMask { guide, mask, result, time: start.elapsed() });
            }
        }))
    }

    /// Takes back a guide that was lent. If it has been lost to a panic, the sequence ends.
    pub(super) fn wait_for_guide(&mut self) {
        match self.lent.as_ref().map(Receiver::recv) {
            Some(Ok(filled)) => self.restore_guide(filled),
            Some(Err(_)) => self.fail(internal_error()),
            None => {}
        }
    }

    fn restore_guide(&mut self, FilledMask { guide, mask, result, time }: FilledMask) {
        (self.guide, self.mask, self.filled_ahead, self.lent) = (Some(guide), mask, Some(result), None);
        self.mask_time += time;
    }

    /// Samples the next token, if its mask is ready, and takes no step. A draw proves the row free of NaN and +inf.
    /// Without one, the row is for [`Sequence::process_logits`], which also reports whatever is wrong with it.
    pub fn draw(&mut self, logits: &[f32]) -> Option<Draw> {
        if let Some(filled) = self.lent.as_ref().and_then(|lent| lent.try_recv().ok()) {
            self.restore_guide(filled);
        }
        let has_mask = matches!(self.filled_ahead, Some(Ok(()))) || !self.has_guide();
        // A budget that has overruled one token is likely to overrule the next.
        if !has_mask || self.meter.is_some() || self.steered {
            return None;
        }
        let draw = || {
            if !self.has_guide() {
                self.fill_mask(Guide::fill_mask_without_budget).ok()?;
            }
            self.mask_early_ends();
            let index = self.output_len();
            let token = self.sampler.sample(logits, &self.mask, index).ok()?;
            Some(Draw { token, first_choice: self.first_choice(logits) })
        };
        catch_unwind(AssertUnwindSafe(draw)).ok()?
    }

    /// Takes the step of a draw, and the steps after it that need no logits. False if the token does not fit a budget,
    /// or a string may have to be closed: then nothing is taken, and the step needs its row after all.
    pub fn take_draw(&mut self, Draw { token, first_choice }: Draw) -> bool {
        if self.is_over() {
            return true;
        }
        let take = || {
            self.first_logits.get_or_insert_with(Instant::now);
            let cut = self.cut(first_choice, token);
            let fits = self.fits(token) && !self.may_close_at_word(cut.as_ref());
            if fits {
                self.filled_ahead = None;
                let origin = Origin::Sampled { steered: false };
                let mut step = self.new_step(token, origin);
                step.cut = cut;
                self.take_step(step, origin);
                self.next_draft();
            }
            fits
        };
        catch_unwind(AssertUnwindSafe(take)).unwrap_or_else(|_| {
            self.fail(internal_error());
            true
        })
    }
}
