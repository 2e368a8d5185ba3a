//! A sequence that has a slot, and what it keeps of a batch's logits. The next batch overwrites the decoder's own.

use super::sequence::{Draw, Sequence};
use super::slots::{Slots, common_len};
use crate::sampling::BadLogits;

/// A sequence that has been given a slot.
pub(super) struct Active {
    /// Counts admissions, so the youngest sequence has the largest.
    pub id: u64,
    pub sequence: Box<Sequence>,
    pub slot: usize,
    /// The sequence must take its next step in a batch of its own, to show whether it is the source of bad logits.
    pub isolated: bool,
    /// Its slot may end with draft tokens that it has not taken.
    pub has_draft: bool,
    /// The token for its next step, and the entry of the batch whose row that was drawn from.
    draw: Option<(Draw, usize)>,
    /// Without a draw, the rows of logits that a worker is to process, end to end.
    rows: Vec<f32>,
}

/// What came of the logits that a sequence kept.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Stepped,
    /// A budget rules out the token that was drawn, so the step needs the whole row.
    NeedsRow,
    BadLogits(BadLogits),
}

impl Active {
    pub fn new(id: u64, sequence: Box<Sequence>, slot: usize) -> Self {
        Self { id, sequence, slot, isolated: false, has_draft: false, draw: None, rows: Vec::new() }
    }

    /// Cuts from its slot what the sequence has not taken of a draft.
    pub fn drop_draft(&mut self, slots: &mut Slots) {
        if std::mem::take(&mut self.has_draft) {
            let read = &self.sequence.tokens()[..self.sequence.first_logits_at()];
            slots.take_back(self.slot, common_len(slots.tokens(self.slot), read));
        }
    }

    pub fn has_logits(&self) -> bool {
        self.draw.is_some() || !self.rows.is_empty()
    }

    /// The entry of the batch that the sequence has a draw from.
    pub fn drawn_from(&self) -> Option<usize> {
        self.draw.map(|(_, entry)| entry)
    }

    pub fn keep_row(&mut self, logits: &[f32]) {
        self.rows.extend_from_slice(self.sequence.row(logits));
    }

    pub fn forget_logits(&mut self) {
        self.draw = None;
        self.rows.clear();
    }

    /// Takes the steps that follow from what was kept, and keeps the memory of one row for the next copy.
    pub fn take_steps(&mut self) -> Outcome {
        if let Some((draw, _)) = self.draw.take() {
            return if self.sequence.take_draw(draw) { Outcome::Stepped } else { Outcome::NeedsRow };
        }
        let row_len = self.sequence.row(&self.rows).len();
        let result = self.sequence.process_logits(self.rows.chunks(row_len));
        self.rows.clear();
        self.rows.shrink_to(row_len);
        result.map_or_else(Outcome::BadLogits, |()| Outcome::Stepped)
    }
}

/// One sequence's share of the logits of a batch, while the decoder still holds them.
pub(super) struct Reading<'a> {
    /// The sequence's place among the scheduler's.
    pub index: usize,
    pub active: &'a mut Active,
    /// Each row, with its entry in the batch.
    rows: Vec<(usize, &'a [f32])>,
    /// The sequence has a guide, which is to run on a worker.
    pub needs_worker: bool,
    /// What is wrong with the last row, in a batch where it may have harmed other rows.
    pub corruption: Option<BadLogits>,
    /// What is wrong with the first row that no step can follow.
    pub bad_logits: Option<BadLogits>,
}

impl<'a> Reading<'a> {
    pub fn new(index: usize, active: &'a mut Active, rows: Vec<(usize, &'a [f32])>, has_workers: bool) -> Self {
        let needs_worker = has_workers && active.sequence.has_guide() && !rows.is_empty();
        Self { index, active, rows, needs_worker, corruption: None, bad_logits: None }
    }

    pub fn has_rows(&self) -> bool {
        !self.rows.is_empty()
    }

    /// Draws a token, or else checks the rows and copies them for a worker. It takes no step and calls no guide.
    pub fn read(&mut self, is_batch_shared: bool) {
        let Some(&(entry, last)) = self.rows.last() else { return };
        if !self.active.has_draft {
            self.active.draw = self.active.sequence.draw(last).map(|draw| (draw, entry));
        }
        if self.active.draw.is_some() {
            return;
        }
        if self.needs_worker {
            for &(_, row) in &self.rows {
                self.bad_logits = BadLogits::find(row);
                if self.bad_logits.is_some() {
                    break;
                }
                self.active.keep_row(row);
            }
        }
        let is_checked = self.needs_worker && self.bad_logits.is_none();
        if (is_batch_shared || self.active.has_draft) && !is_checked {
            self.corruption = BadLogits::find(last);
        }
    }

    /// Takes the steps of a sequence that needs no worker.
    pub fn take_steps(&mut self) {
        let drawn = self.active.draw.take().is_some_and(|(draw, _)| self.active.sequence.take_draw(draw));
        if !drawn {
            self.bad_logits = self.active.sequence.process_logits(self.rows.iter().map(|&(_, row)| row)).err();
        }
    }
}
