//! One sequence's draft: a chain of guesses, each followed by the tokens that the constraint then forces.
//!
//! A drafter follows the output with a guide of its own, which has no budget and so goes back in constant time. Nothing
//! that it does can reach the sequence's guide, and it may fall behind the output and catch up later.

use railmask_engine::{Guide, GuideError, TokenId, TokenKind, Vocabulary};

use super::acceptance::{Acceptance, Basis, Guess};
use super::layout::Layout;
use super::lookup::History;
use crate::runner::slots::common_len;
use crate::sampling::{self, BadLogits, OddsMeter, Sampler};

/// The most tokens of a draft.
const MAX_DRAFT: usize = 32;

/// A token of a draft.
#[derive(Clone, Debug)]
pub(in crate::runner) struct DraftToken {
    pub token: TokenId,
    /// The chance that the output goes on as the draft does, up to and with this token.
    pub chance: f32,
    /// Each source's guess for this place, to be scored. There is none if the token will be forced.
    guesses: Vec<Guess>,
}

impl DraftToken {
    /// Whether the token is to be sampled, which takes the logits before it.
    pub fn is_guess(&self) -> bool {
        !self.guesses.is_empty()
    }

    fn is_models(&self) -> bool {
        self.guesses.iter().any(|guess| matches!(guess.basis, Basis::Model(_)))
    }
}

/// What picks a token from the logits of a draft model.
struct ModelSampler {
    /// It has the sequence's seed, so that models that agree on the odds draw the same token.
    sampler: Sampler,
    meter: OddsMeter,
    mask: Vec<u32>,
}

pub(in crate::runner) struct Drafter {
    vocabulary: Vocabulary,
    /// The sequence's tokens, which are settled, and then the draft's.
    history: History,
    /// The guide has taken all of `history` but the prompt.
    constraint: Option<(Guide, Layout)>,
    /// Whether the sequence takes forced tokens without sampling them.
    forces: bool,
    acceptance: Acceptance,
    model_sampler: Option<ModelSampler>,
    draft: Vec<DraftToken>,
    /// The output would be over after the draft.
    ends: bool,
    /// The most tokens that the draft may have, and the chance below which it stops.
    room: usize,
    min_chance: f32,
}

impl Drafter {
    /// A drafter at the start of an output, where `guide` is too. It needs a `sampler` only for a draft model.
    pub fn new(
        vocabulary: &Vocabulary,
        prompt: &[TokenId],
        guide: Option<Guide>,
        forces: bool,
        sampler: Option<Sampler>,
    ) -> Self {
        let constraint = guide.map(|mut guide| {
            // Lifting a budget cannot fail.
            let _ = guide.set_budget(None);
            guide.set_think_budget(None);
            (guide, Layout::new(vocabulary))
        });
        let with_buffers = |sampler| ModelSampler {
            sampler,
            meter: OddsMeter::new(vocabulary, 0),
            mask: sampling::full_mask(vocabulary.len()),
        };
        Self {
            vocabulary: vocabulary.clone(),
            history: History::new(vocabulary, prompt),
            constraint,
            forces,
            acceptance: Acceptance::new(),
            model_sampler: sampler.map(with_buffers),
            draft: Vec::new(),
            ends: false,
            room: 0,
            min_chance: 1.0,
        }
    }

    pub fn has_guide(&self) -> bool {
        self.constraint.is_some()
    }

    /// Whether the draft is for a sequence of `len` tokens.
    pub fn is_at(&self, len: usize) -> bool {
        self.history.settled() == len
    }

    /// The tokens that are worth reading if they are right. Nobody needs the logits after the end of an output.
    pub fn draft(&self) -> &[DraftToken] {
        let last_guess = || self.draft.iter().rposition(DraftToken::is_guess).unwrap_or(0);
        &self.draft[..if self.ends { last_guess() } else { self.draft.len() }]
    }

    /// Catches up with the sequence's `tokens`, scores the last draft against them, and makes the next. That has at most
    /// `room` tokens, and stops after the first guess that takes its chance below `min_chance`.
    pub fn propose(&mut self, tokens: &[TokenId], room: usize, min_chance: f32) -> Result<(), GuideError> {
        let new = &tokens[self.history.settled()..];
        let right = common_len(&self.history.tokens()[self.history.settled()..], new);
        for (drafted, &token) in self.draft.iter().zip(new).take(right + 1) {
            drafted.guesses.iter().for_each(|guess| self.acceptance.record(guess.basis, guess.token == token));
        }
        self.acceptance.recover();
        self.truncate(right)?;
        self.draft.clear();
        new[right..].iter().try_for_each(|&token| self.advance(token))?;
        self.history.settle();
        (self.room, self.min_chance) = (room.min(MAX_DRAFT), min_chance);
        self.extend()
    }

    /// The chance that the draft's first `len` tokens are right.
    fn chance(&self, len: usize) -> f32 {
        self.draft[..len].last().map_or(1.0, |last| last.chance)
    }

    fn truncate(&mut self, len: usize) -> Result<(), GuideError> {
        let dropped = self.draft.drain(len..).count();
        self.history.truncate(self.history.settled() + len);
        self.ends = false;
        self.constraint.as_mut().map_or(Ok(()), |(guide, _)| guide.rollback(dropped))
    }

    fn advance(&mut self, token: TokenId) -> Result<(), GuideError> {
        self.history.push(token);
        self.constraint.as_mut().map_or(Ok(()), |(guide, _)| guide.advance(token))
    }

    /// Adds a token that is right with this chance, if the draft so far is.
    fn push(&mut self, token: TokenId, chance: f32, guesses: Vec<Guess>) -> Result<(), GuideError> {
        self.draft.push(DraftToken { token, chance: chance * self.chance(self.draft.len()), guesses });
        self.ends = self.vocabulary.kind(token) == Some(TokenKind::End);
        self.advance(token)
    }

    /// Adds forced tokens and guesses in turn.
    fn extend(&mut self) -> Result<(), GuideError> {
        while self.draft.len() < self.room && !self.ends {
            let is_free = self.constraint.as_mut().is_none_or(|(guide, layout)| layout.is_free_text(guide));
            if let Some((guide, _)) = self.constraint.as_mut().filter(|_| !is_free) {
                self.ends = guide.must_end();
                let forced = guide.forced_tokens();
                if self.ends || !forced.is_empty() {
                    self.push_forced(&forced)?;
                    continue;
                }
            }
            if self.chance(self.draft.len()) < self.min_chance {
                break;
            }
            let guesses = self.guesses(is_free);
            let chances = guesses.iter().map(|guess| (guess.token, self.acceptance.chance(guess.basis)));
            let Some((token, chance)) = chances.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
            self.push(token, chance, guesses)?;
        }
        Ok(())
    }

    fn push_forced(&mut self, tokens: &[TokenId]) -> Result<(), GuideError> {
        tokens.iter().take(self.room - self.draft.len()).try_for_each(|&token| {
            if self.forces {
                self.push(token, 1.0, Vec::new())
            } else {
                self.push(token, self.acceptance.chance(Basis::Forced), vec![Guess { token, basis: Basis::Forced }])
            }
        })
    }

    /// What the history and the constraint each expect after the draft.
    fn guesses(&mut self, is_free_text: bool) -> Vec<Guess> {
        let constraint = &mut self.constraint;
        let (found, is_value_whole) =
            self.history.best_match(|token| constraint.as_mut().is_none_or(|(guide, _)| guide.allows(token)));
        let copy = found.map(|found| {
            let opens_value = !found.is_punctuation && self.history.open_value().is_some_and(<[u8]>::is_empty);
            Guess { token: found.token, basis: if opens_value { Basis::ValueStart } else { Basis::Copy(found) } }
        });
        let constraint = self.constraint.as_mut().filter(|_| !is_free_text || is_value_whole);
        let layout = constraint.and_then(|(guide, layout)| layout.guess(guide, &self.history)).and_then(|guess| {
            let closes_string = self.vocabulary.bytes(guess.token).is_some_and(|bytes| bytes.starts_with(b"\""));
            let ends_value = is_value_whole && (closes_string || guess.basis == Basis::AfterNumber);
            if ends_value { Some(Guess { basis: Basis::ValueEnd, ..guess }) } else { (!is_free_text).then_some(guess) }
        });
        copy.into_iter().chain(layout).collect()
    }

    /// The length of the draft at which a draft model should guess next: before the first guess that is less likely
    /// than its own would be, or else at the end.
    fn model_place(&self) -> Option<usize> {
        let start = self.draft.iter().rposition(DraftToken::is_models).map_or(0, |last| last + 1);
        let is_weak = |&at: &usize| self.draft[at].chance < self.chance(at) * self.acceptance.model_chance();
        let end = Some(self.draft.len()).filter(|&len| len < self.room && !self.ends);
        (start..self.draft.len()).find(is_weak).or(end).filter(|_| self.model_sampler.is_some())
    }

    /// The tokens after which a draft model should guess next, and the chance that the draft would then be right.
    pub fn model_question(&self) -> Option<(&[TokenId], f32)> {
        let len = self.model_place()?;
        let tokens = &self.history.tokens()[..self.history.settled() + len];
        Some((tokens, self.chance(len) * self.acceptance.model_chance()))
    }

    /// Takes the draft model's logits for the [question](Self::model_question), and guesses an allowed token from them.
    /// After bad logits, there are no more questions.
    pub fn take_model_logits(&mut self, logits: &[f32]) -> Result<(), GuideError> {
        let Some(len) = self.model_place() else { return Ok(()) };
        let mut guesses = self.draft.get(len).map(|replaced| replaced.guesses.clone()).unwrap_or_default();
        self.truncate(len)?;
        let step = self.history.tokens().len() - self.history.prompt_len();
        let Some(model_sampler) = &mut self.model_sampler else { return Ok(()) };
        if let Some((guide, _)) = &mut self.constraint {
            guide.fill_mask_without_budget(&mut model_sampler.mask)?;
        }
        match model_sampler.guess(logits, step) {
            Ok(guess) => {
                guesses.push(guess);
                self.push(guess.token, self.acceptance.chance(guess.basis), guesses)?;
            }
            Err(_) => self.model_sampler = None,
        }
        self.extend()
    }
}

impl ModelSampler {
    fn guess(&mut self, logits: &[f32], step: usize) -> Result<Guess, BadLogits> {
        let token = self.sampler.sample(logits, &self.mask, step)?;
        let (odds, _) = self.meter.measure(logits, &self.mask, token)?;
        let probability = odds.logprob.exp() / (1.0 - odds.removed).max(f32::MIN_POSITIVE);
        Ok(Guess { token, basis: Basis::Model(probability) })
    }
}
