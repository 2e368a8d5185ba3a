//! A smaller model that guesses for the main one. It runs on the scheduler's thread, before each pass.
//!
//! It works in rounds. A round is one pass over all the sequences that want a guess, and then for each of them a mask
//! and a draw, which are a worker's job. A sequence drops out once another guess is unlikely to pay for the round.

use std::sync::mpsc::{self, Sender};
use std::time::Duration;

use railmask_engine::{TokenId, TokenKind, Vocabulary};
use web_time::Instant;

use super::costs::CostCurve;
use crate::model::{BatchEntry, DecodeError, Decoder, Model};
use crate::runner::active::Active;
use crate::runner::slots::{Slots, common_len};
use crate::runner::workers::WorkerPool;
use crate::sampling::BadLogits;

/// The most guesses of the draft model for one pass of the main one.
const MAX_ROUNDS: usize = 12;
/// The share of the way to a measured cost that the estimate goes.
const LEARNING_RATE: f32 = 0.1;
/// The share of its way back to the first estimate that a high cost goes with each pass, so that it is measured again.
const RECOVERY_RATE: f32 = 0.002;
/// A round of more tokens than this for each sequence is catching up, and tells nothing of what the next will cost.
const MAX_TIMED_TOKENS: usize = 2;

/// Why a model cannot draft for another.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum DraftModelError {
    #[error(
        "the draft model {draft} has another vocabulary than {main}: {difference}\n\
         help: use a smaller model of the same family"
    )]
    Vocabulary { main: String, draft: String, difference: String },
    #[error(
        "{model} has recurrent layers, which cannot take back a draft that is wrong\n\
         help: leave out --draft-model"
    )]
    Recurrent { model: String },
}

/// A draft model, with its own cache.
pub struct DraftModel {
    slots: Slots,
    /// The number of its tokens, and of the main model's.
    tokens: usize,
    main_tokens: usize,
    /// The cost of its pass over one token in those of the main model: as first estimated, and as measured.
    estimated_cost: f32,
    cost: f32,
    /// It has no answers, since a drafter goes back to its sequence.
    workers: WorkerPool<()>,
}

/// What the scheduler allows a draft model before one pass.
#[derive(Clone, Copy)]
pub(in crate::runner) struct Turn {
    /// How many tokens of prompts the main model reads in one batch.
    pub prefill_tokens: usize,
    /// How long to wait for a guide on a worker. `None` runs guides on this thread.
    pub guide_wait: Option<Duration>,
}

/// A sequence that takes part in the rounds.
#[derive(Clone, Copy)]
struct Asker {
    index: usize,
    slot: usize,
}

/// The first way in which `draft` cannot stand in for `main`. Models of one family may differ in their unused tokens,
/// and in the names of special ones.
fn difference(main: &Vocabulary, draft: &Vocabulary) -> Option<String> {
    let text = |vocabulary: &Vocabulary, token| {
        String::from_utf8_lossy(vocabulary.bytes(token).unwrap_or_default()).into_owned()
    };
    (0..main.len() as TokenId).find_map(|token| match (main.kind(token)?, draft.kind(token)) {
        (TokenKind::Unused, _) | (_, Some(TokenKind::Unused)) => None,
        (_, None) => Some(format!("it has {} tokens, not {}", draft.len(), main.len())),
        (TokenKind::Special | TokenKind::End, Some(TokenKind::Special | TokenKind::End)) => None,
        _ if main.bytes(token) == draft.bytes(token) => None,
        _ => Some(format!("its token {token} is {:?}, not {:?}", text(draft, token), text(main, token))),
    })
}

impl DraftModel {
    /// Makes `draft` the draft model of `main`. It should have as many slots, and as large a context.
    pub fn new(main: (&Model, &dyn Decoder), draft: (Model, Box<dyn Decoder>)) -> Result<Self, DraftModelError> {
        let ((main, main_decoder), (draft, decoder)) = (main, draft);
        if let Some(difference) = difference(&main.vocabulary, &draft.vocabulary) {
            return Err(DraftModelError::Vocabulary {
                main: main.info.name.clone(),
                draft: draft.info.name,
                difference,
            });
        }
        if let Some((model, _)) = [(main, main_decoder), (&draft, &*decoder)].iter().find(|it| it.1.is_recurrent()) {
            return Err(DraftModelError::Recurrent { model: model.info.name.clone() });
        }
        let cost = decoder.pass_costs().single.div_duration_f32(main_decoder.pass_costs().single);
        let answers: Sender<()> = mpsc::channel().0;
        Ok(Self {
            workers: WorkerPool::new(decoder.limits().spare_cores, answers),
            slots: Slots::new(decoder),
            tokens: draft.vocabulary.len(),
            main_tokens: main.vocabulary.len(),
            estimated_cost: cost,
            cost,
        })
    }

    /// Adds this model's guesses to the drafts of the sequences at these indices of `active`.
    pub(super) fn extend_drafts(&mut self, active: &mut [Active], mut open: Vec<usize>, costs: &CostCurve, turn: Turn) {
        self.cost -= RECOVERY_RATE * (self.cost - self.estimated_cost).max(0.0);
        // Both models are taken to gain alike from a batch.
        let min_chance = costs.min_chance(active.len()) + self.cost;
        let pays = |active: &Active| active.sequence.model_question().is_some_and(|(_, chance)| chance > min_chance);
        // The oldest go first, so that a new sequence with the same prompt does not get the slot of one of them.
        open.sort_unstable();
        open.retain(|&index| pays(&active[index]));
        let acquire = |index: usize| {
            let sequence = &active[index].sequence;
            let (tokens, _) = sequence.model_question()?;
            let slot = self.slots.acquire(&tokens[..tokens.len() - 1], sequence.prompt_len(), &[])?;
            Some(Asker { index, slot })
        };
        let all: Vec<Asker> = open.into_iter().filter_map(acquire).collect();
        let mut askers = all.clone();
        // A long prompt is read in chunks, each of which takes about as long as one of the main model's.
        let mut spare = (turn.prefill_tokens as f32 / self.cost.min(1.0)) as usize;
        for _ in 0..MAX_ROUNDS {
            askers.retain(|asker| pays(&active[asker.index]));
            let batch = self.fill_batch(active, &mut askers, &mut spare);
            if batch.is_empty() || !self.decode(&batch, askers.len(), costs) {
                break;
            }
            let patience = turn.guide_wait.map(|wait| wait.max(costs.unit().unwrap_or_default() / 2));
            self.answer(active, &askers, &batch, patience);
        }
        self.workers.yield_to_model();
        all.iter().for_each(|asker| self.slots.release(asker.slot));
    }

    /// The batch of one round, with one row of logits for each sequence that is left in `askers`. A sequence that needs
    /// more than one token takes them from `spare`, and is left out if that is not enough.
    fn fill_batch(&mut self, active: &[Active], askers: &mut Vec<Asker>, spare: &mut usize) -> Vec<BatchEntry> {
        let (mut batch, mut room) = (Vec::new(), self.slots.limits().batch);
        askers.retain(|&Asker { index, slot }| {
            let Some((tokens, _)) = active[index].sequence.model_question() else { return false };
            self.slots.take_back(slot, common_len(self.slots.tokens(slot), &tokens[..tokens.len() - 1]));
            let unread = self.slots.len(slot)..tokens.len();
            let count = unread.len().min(*spare + 1).min(room);
            let positions = unread.clone().take(count);
            if positions.clone().any(|position| tokens[position] as usize >= self.tokens) {
                return false;
            }
            (*spare, room) = (*spare - count.saturating_sub(1), room - count);
            let entry =
                |position| BatchEntry { slot, token: tokens[position], position, logits: position + 1 == unread.end };
            batch.extend(positions.map(entry));
            count == unread.len()
        });
        batch
    }

    /// Runs one round's pass. If that fails, the main model goes on without these guesses.
    fn decode(&mut self, batch: &[BatchEntry], sequences: usize, costs: &CostCurve) -> bool {
        self.workers.yield_to_model();
        let start = Instant::now();
        while let Err(error) = self.slots.decode(batch) {
            if !(matches!(error, DecodeError::Full) && self.slots.evict()) {
                self.slots.wipe();
                return false;
            }
        }
        if let Some(unit) = costs.unit().filter(|unit| !unit.is_zero() && batch.len() <= MAX_TIMED_TOKENS * sequences) {
            let measured = start.elapsed().div_duration_f32(unit) / costs.cost(sequences);
            self.cost += LEARNING_RATE * (measured.min(2.0 * self.cost) - self.cost);
        }
        true
    }

    /// Gives each sequence its row of logits. One whose guide takes longer than `patience` has no draft in this pass.
    fn answer(&mut self, active: &mut [Active], askers: &[Asker], batch: &[BatchEntry], patience: Option<Duration>) {
        let (mut chores, mut has_nan) = (Vec::new(), false);
        for (asker, entry) in askers.iter().zip((0..batch.len()).filter(|&entry| batch[entry].logits)) {
            let mut row = self.slots.logits(entry)[..self.tokens].to_vec();
            row.resize(self.main_tokens, f32::NEG_INFINITY);
            has_nan |= BadLogits::find(&row).is_some();
            match active[asker.index].sequence.lend_drafter(row) {
                Some((chore, has_guide)) if has_guide && patience.is_some() => chores.push(chore),
                Some((chore, _)) => chore(),
                None => {}
            }
        }
        if has_nan {
            self.slots.wipe();
        }
        self.workers.run(chores.into_iter().map(|chore| move || (chore(), None)));
        let (start, patience) = (Instant::now(), patience.unwrap_or_default());
        for asker in askers {
            active[asker.index].sequence.wait_for_drafter(patience.saturating_sub(start.elapsed()));
        }
        self.workers.unblock();
    }
}
