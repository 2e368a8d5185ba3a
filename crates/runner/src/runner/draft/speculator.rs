//! The scheduler's part in drafts: it adds as much of them to a batch as pays, and times the passes to know that.

use std::ops::Range;
use std::time::Duration;

use super::costs::{CostCurve, Run};
use super::model::{DraftModel, Turn};
use super::{DraftToken, Drafting};
use crate::model::{BatchEntry, PassCosts};
use crate::runner::active::Active;
use crate::runner::slots::Slots;

/// The most rows of logits in a batch with drafts. A row can be a megabyte.
const MAX_ROWS: usize = 128;

/// Which entries of a batch are whose, by index among the active sequences.
type Parts = [(usize, Range<usize>)];

pub(in crate::runner) struct Speculator {
    costs: CostCurve,
    /// Whether the costs follow the clock. If not, batches do not depend on timing.
    is_timed: bool,
    model: Option<Box<DraftModel>>,
    /// The batch has draft tokens, and tokens of a prompt.
    has_drafts: bool,
    has_prompt: bool,
    /// The next batch is to have no drafts.
    is_held_back: bool,
}

impl Speculator {
    pub fn new(drafting: Drafting, costs: PassCosts, is_timed: bool) -> Option<Self> {
        let model = match drafting {
            Drafting::Off => return None,
            Drafting::Lookup => None,
            Drafting::Model(model) => Some(model),
        };
        let costs = CostCurve::new(costs);
        Some(Self { costs, is_timed, model, has_drafts: false, has_prompt: false, is_held_back: false })
    }

    /// Adds drafts to a batch, behind the tokens of their sequences. False if none is worth its place.
    pub fn add_drafts(
        &mut self,
        batch: &mut Vec<BatchEntry>,
        parts: &mut Parts,
        active: &mut [Active],
        slots: &Slots,
        turn: Turn,
    ) -> bool {
        let (limits, sequences) = (slots.limits(), active.len());
        let may_draft = !std::mem::take(&mut self.is_held_back) && !active.iter().any(|active| active.isolated);
        // The most draft tokens of each part. A checkpoint is to be taken of tokens that stay.
        let room = |(index, entries): &(usize, Range<usize>)| {
            let (Active { sequence, slot, .. }, len) = (&active[*index], batch[entries.end - 1].position + 1);
            let is_open = may_draft && len == sequence.tokens().len() && slots.can_take_back(*slot);
            if is_open { slots.next_stop(*slot).map_or(usize::MAX, |stop| stop.saturating_sub(len + 1)) } else { 0 }
        };
        let rooms: Vec<usize> = parts.iter().map(room).collect();
        let is_prompt = |(index, entries): &(usize, Range<usize>)| {
            batch[entries.start].position + 1 < active[*index].sequence.prompt_len()
        };
        self.has_prompt = parts.iter().any(is_prompt);
        if let Some(model) = &mut self.model {
            let open = parts.iter().zip(&rooms).filter(|(_, room)| **room > 0).map(|(part, _)| part.0);
            model.extend_drafts(active, open.collect(), &self.costs, turn);
        }

        let drafts = parts.iter().zip(rooms).map(|((index, _), room)| {
            let draft = active[*index].sequence.draft();
            &draft[..draft.len().min(room)]
        });
        let runs = drafts.enumerate().flat_map(|(part, draft)| {
            let runs = draft.chunk_by(|_, next: &DraftToken| !next.is_guess());
            runs.map(move |run| (part, Run { tokens: run.len(), chance: run[0].chance }))
        });
        let mut runs: Vec<(usize, Run)> = runs.collect();
        // Chances only fall along a draft and the sort is stable, so each draft's runs stay in order.
        runs.sort_by(|a, b| b.1.chance.total_cmp(&a.1.chance));
        let rows = batch.iter().filter(|entry| entry.logits).count();
        let mut spare = (limits.batch - batch.len()).min(MAX_ROWS.saturating_sub(rows));
        let fitting = runs.iter().map_while(|&(_, run)| {
            spare = spare.checked_sub(run.tokens)?;
            Some(run)
        });
        let is_split = sequences == 1 && batch.len() < limits.min_batch;
        let plain_cost = self.costs.cost(batch.len()).min(if is_split { batch.len() as f32 } else { f32::MAX });
        let chosen = self.costs.worth_verifying(fitting, sequences, batch.len(), plain_cost);

        let mut lens = vec![0; parts.len()];
        runs[..chosen].iter().for_each(|(part, run)| lens[*part] += run.tokens);
        self.has_drafts = chosen > 0;
        let (plain, min_chance) = (std::mem::take(batch), self.costs.min_chance(sequences));
        for ((index, entries), len) in parts.iter_mut().zip(lens) {
            let (active, first) = (&mut active[*index], batch.len());
            batch.extend_from_slice(&plain[entries.clone()]);
            batch.extend(active.sequence.verify_draft(len, active.slot, min_chance));
            active.has_draft = len > 0;
            *entries = first..batch.len();
        }
        self.has_drafts
    }

    /// Leaves drafts out of the next batch, if this one had any. It is for a batch that failed: a draft must not be the
    /// reason for an eviction or an error.
    pub fn hold_back(&mut self) -> bool {
        self.is_held_back = self.has_drafts;
        self.has_drafts
    }

    /// Notes how long a batch of so many tokens took. A prompt needs fewer logits than a draft, so it tells little.
    pub fn record(&mut self, tokens: usize, time: Duration) {
        if self.is_timed && !self.has_prompt {
            self.costs.record(tokens, time);
        }
    }
}
