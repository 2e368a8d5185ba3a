//! A sequence's side of [drafts](crate::runner::draft): it keeps one ready, and tells which rows of logits hold for it.
//!
//! A draft's tokens are never among the sequence's own. A row of logits after them is used only if the sequence has
//! meanwhile taken those very tokens, and needs logits just there.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use railmask_engine::TokenId;

use super::{Origin, Sequence};
use crate::model::BatchEntry;
use crate::runner::draft::{DraftToken, Drafter};
use crate::runner::workers::Chore;
use crate::runner::{Continuation, Runner};
use crate::sampling::Sampler;

/// The chance at which a draft stops, until the scheduler has named one.
const FIRST_MIN_CHANCE: f32 = 0.25;
/// If a guess would have to be likelier than this to pay, no time is spent on making any.
const MAX_MIN_CHANCE: f32 = 0.9;

/// The default is that of a sequence that makes no drafts.
#[derive(Default)]
pub(super) struct SequenceDrafts {
    drafter: Option<Box<Drafter>>,
    /// The way back for the drafter, while a worker has it.
    lent: Option<Receiver<Box<Drafter>>>,
    min_chance: f32,
    /// The draft tokens in the current batch, and the position of the first.
    sent: Vec<DraftToken>,
    sent_at: usize,
    /// The positions of the rows of logits that are still to come from a batch with a draft.
    rows: VecDeque<usize>,
    /// The guesses that have been verified, and those of them that were right.
    pub drafted: u32,
    pub accepted: u32,
}

impl Sequence {
    /// Gives a new sequence a drafter and its first draft, if the runner makes drafts and this output can use any.
    pub(super) fn start_drafting(&mut self, runner: &Runner, seed: u64) {
        let is_too_short = self.continuation == Continuation::End || self.steps_left() < 2;
        // A particle would index its prompt anew for each round, and its batch is wide already.
        if !runner.makes_drafts || is_too_short || self.log_weight.is_some() || self.is_over() {
            return;
        }
        let settings = &self.prepared.request.settings;
        let sampler = runner.has_draft_model.then(|| Sampler::new(settings, seed).banning(&runner.model.suppressed));
        let (prompt, guide) = (&self.prepared.prompt, self.prepared.guide());
        let drafter = Drafter::new(&self.vocabulary, prompt, guide, settings.forced_tokens, sampler);
        (self.drafts.drafter, self.drafts.min_chance) = (Some(Box::new(drafter)), FIRST_MIN_CHANCE);
        self.next_draft();
    }

    pub fn stop_drafting(&mut self) {
        (self.drafts.drafter, self.drafts.lent) = (None, None);
    }

    /// How many more tokens the sequence may get before its limit or its pause.
    fn steps_left(&self) -> usize {
        let pause = if let Continuation::PauseAt(at) = self.continuation { at } else { usize::MAX };
        self.prepared.limit.min(pause).saturating_sub(self.tokens.len() - self.prompt_len())
    }

    /// Counts what came of the draft in the last batch, and makes the next one. A drafter that fails is dropped: its
    /// guide may have been led where the output never goes.
    pub(super) fn next_draft(&mut self) {
        let (sent, taken) = (std::mem::take(&mut self.drafts.sent), &self.tokens[..=self.first_logits_at()]);
        let right =
            sent.iter().zip(taken.iter().skip(self.drafts.sent_at)).take_while(|(sent, taken)| sent.token == **taken);
        let accepted = right.filter(|(sent, _)| sent.is_guess()).count();
        let drafted = sent.iter().filter(|sent| sent.is_guess()).count();
        self.drafts.drafted += drafted as u32;
        self.drafts.accepted += accepted as u32;
        self.metrics.drafts.add(usize::from(drafted > 0));
        self.metrics.drafted_tokens.add(drafted);
        self.metrics.accepted_tokens.add(accepted);

        self.wait_for_drafter(Duration::ZERO);
        let is_preset = !self.preset.is_empty() || matches!(self.pending.back(), Some(Origin::Preset(_)));
        let min_chance = self.drafts.min_chance;
        if self.is_over() || is_preset || min_chance > MAX_MIN_CHANCE {
            return;
        }
        // The last token of an output is never read.
        let (room, tokens) = (self.steps_left().saturating_sub(1), &self.tokens);
        self.drafts.drafter = self.drafts.drafter.take().and_then(|mut drafter| {
            catch_unwind(AssertUnwindSafe(|| drafter.propose(tokens, room, min_chance))).ok()?.ok().and(Some(drafter))
        });
    }

    fn drafter(&self) -> Option<&Drafter> {
        self.drafts.drafter.as_deref().filter(|drafter| drafter.is_at(self.tokens.len()))
    }

    /// What may follow [`Sequence::tokens`].
    pub fn draft(&self) -> &[DraftToken] {
        self.drafter().map(Drafter::draft).unwrap_or_default()
    }

    /// Notes that the next batch has the first `len` tokens of the draft, and gives their entries. If `len` is not zero,
    /// that batch has all the sequence's unread tokens too. Later drafts stop at `min_chance`.
    pub fn verify_draft(&mut self, len: usize, slot: usize, min_chance: f32) -> Vec<BatchEntry> {
        let (sent, start) = (self.draft()[..len].to_vec(), self.tokens.len());
        let entry = |(index, drafted): (usize, &DraftToken)| {
            let logits = self.meter.is_some() || sent.get(index + 1).is_none_or(DraftToken::is_guess);
            BatchEntry { slot, token: drafted.token, position: start + index, logits }
        };
        let entries: Vec<BatchEntry> = sent.iter().enumerate().map(entry).collect();
        let after_draft = entries.iter().filter(|entry| entry.logits).map(|entry| entry.position);
        self.drafts.rows = (self.first_logits_at()..start).chain(after_draft).collect();
        (self.drafts.sent, self.drafts.sent_at, self.drafts.min_chance) = (sent, start, min_chance);
        entries
    }

    /// Whether the batch's next row of logits is the one that the next step needs. Ask once for each row.
    pub(super) fn needs_next_row(&mut self) -> bool {
        let at = self.first_logits_at();
        let SequenceDrafts { sent, sent_at, rows, .. } = &mut self.drafts;
        let taken = self.tokens[..=at].iter().skip(*sent_at);
        sent.is_empty()
            || rows.pop_front() == Some(at) && sent.iter().zip(taken).all(|(sent, &taken)| sent.token == taken)
    }

    /// The tokens after which a draft model should guess, and the chance that the draft would then be right.
    pub fn model_question(&self) -> Option<(&[TokenId], f32)> {
        self.drafter()?.model_question()
    }

    /// The work of guessing from a draft model's logits, and whether it calls a guide. It takes the drafter along, and
    /// until that is back the sequence goes on without drafts.
    pub fn lend_drafter(&mut self, logits: Vec<f32>) -> Option<(Chore, bool)> {
        let mut drafter = self.drafts.drafter.take()?;
        let ((sender, receiver), has_guide) = (mpsc::sync_channel(1), drafter.has_guide());
        self.drafts.lent = Some(receiver);
        let chore = move || {
            if let Ok(Ok(())) = catch_unwind(AssertUnwindSafe(|| drafter.take_model_logits(&logits))) {
                let _ = sender.send(drafter);
            }
        };
        Some((Box::new(chore), has_guide))
    }

    /// Takes back a drafter that was lent, if it is done within `timeout`.
    pub fn wait_for_drafter(&mut self, timeout: Duration) {
        match self.drafts.lent.as_ref().map(|lent| lent.recv_timeout(timeout)) {
            None | Some(Err(RecvTimeoutError::Timeout)) => {}
            Some(returned) => (self.drafts.drafter, self.drafts.lent) = (returned.ok(), None),
        }
    }
}
