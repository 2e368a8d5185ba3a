//! A valid ending within a number of tokens.
//!
//! The guide keeps a [`Completion`]: a concrete run of tokens that finishes the output and fits. A token is taken only
//! if a completion after it still fits. One token can open a large obligation, so this is checked at every step.

use super::completion::{Completion, CompletionEdit};
use super::{Guide, GuideError};
use crate::{TokenId, TokenKind};

/// How many of the sampler's choices may fail to fit before the completion's next token is taken instead.
const MAX_RESAMPLES: usize = 8;

/// A limit on the output's tokens, with a completion that proves that it can be met.
#[derive(Clone)]
pub(super) struct Budget {
    /// The most tokens that the whole output may have, end tokens aside.
    limit: usize,
    /// What the budget had beyond the shortest ending when it was set.
    spare: usize,
    completion: Completion,
    /// The token that was last tried here, with the completion after it.
    tried: Option<(TokenId, CompletionEdit)>,
}

/// The token that [`Guide::pick`] settled on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pick {
    /// An allowed token that fits the budget.
    pub token: TokenId,
    /// Whether the budget overruled the sampler's first choice.
    pub steered: bool,
    /// Whether that choice gave way to the closing marker of a think block whose budget is spent. The answer is not cut
    /// short by this, so it does not count as `steered`.
    pub closes_thought: bool,
}

impl Guide {
    /// A short run of tokens that completes the output, without an end token.
    pub fn finishing_tokens(&mut self) -> Vec<TokenId> {
        match &self.budget {
            Some(budget) => budget.completion.tokens().collect(),
            None => self.ending(&self.state.clone()),
        }
    }

    /// Promises a complete output within `tokens` more tokens, the end token not counted, provided that each is chosen
    /// by [`Guide::pick`] or passes [`Guide::fits`]. `None` lifts the budget.
    pub fn set_budget(&mut self, tokens: Option<usize>) -> Result<(), GuideError> {
        let Some(tokens) = tokens else {
            self.budget = None;
            return Ok(());
        };
        let ending = self.finishing_tokens();
        let needed = ending.len();
        let spare = tokens.checked_sub(needed).ok_or(GuideError::BudgetTooSmall { budget: tokens, needed })?;
        let limit = self.tokens.len().saturating_add(tokens);
        self.budget = Some(Budget { limit, spare, completion: Completion::new(ending), tried: None });
        Ok(())
    }

    /// What the budget had beyond the shortest ending when it was set, if there is a budget.
    pub(super) fn spare_tokens(&self) -> Option<usize> {
        self.budget.as_ref().map(|budget| budget.spare)
    }

    /// Whether the token is allowed and keeps to the budget and the think budget, if there are any.
    pub fn fits(&mut self, token: TokenId) -> bool {
        self.overdue_close().is_none_or(|close| token == close || self.closes_thought(token)) && self.fits_budget(token)
    }

    /// Whether the token is allowed, and leaves a completion that fits the budget. The think budget is not considered.
    pub(super) fn fits_budget(&mut self, token: TokenId) -> bool {
        let is_end = self.vocabulary.kind(token) == Some(TokenKind::End);
        let Some(mut budget) = self.budget.take_if(|_| !is_end) else { return self.allows(token) };
        let room = budget.limit.checked_sub(self.tokens.len() + 1);
        let edit = room.and_then(|room| self.completion_after(&budget.completion, token, room));
        let fits = budget.completion.next() == Some(token) || edit.as_ref().is_some_and(|it| Some(it.len()) <= room);
        budget.tried = edit.map(|edit| (token, edit));
        self.budget = Some(budget);
        fits
    }

    /// Chooses a token within the budget. `mask` has been [filled](Guide::fill_mask), and `sample` returns one of its
    /// tokens. A token that does not fit is cleared from the mask and `sample` is asked again; after a few such, the
    /// next token of a known ending is chosen, or an end token if the output is complete. Does not advance.
    pub fn pick<E>(
        &mut self,
        mask: &mut [u32],
        mut sample: impl FnMut(&[u32]) -> Result<TokenId, E>,
    ) -> Result<Pick, E> {
        if let Some(close) = self.overdue_close() {
            let token = sample(mask)?;
            let fits = self.fits(token);
            return Ok(Pick { token: if fits { token } else { close }, steered: false, closes_thought: !fits });
        }
        for attempt in 0..MAX_RESAMPLES {
            let token = sample(mask)?;
            if self.budget.is_none() || self.fits_budget(token) {
                return Ok(Pick { token, steered: attempt > 0, closes_thought: false });
            }
            if let Some(word) = mask.get_mut(token as usize / 32) {
                *word &= !(1 << (token % 32));
            }
            if mask.iter().all(|&word| word == 0) {
                break;
            }
        }
        let next = self.budget.as_ref().and_then(|budget| budget.completion.next());
        Ok(Pick { token: next.unwrap_or(self.vocabulary.end_tokens()[0]), steered: true, closes_thought: false })
    }

    /// Moves the completion past `token`, which is about to be taken. Does nothing if that is not allowed.
    pub(super) fn spend_budget(&mut self, token: TokenId) {
        let Some(mut budget) = self.budget.take() else { return };
        let tried = budget.tried.take().filter(|tried| tried.0 == token).map(|tried| tried.1);
        let room = budget.limit.saturating_sub(self.tokens.len() + 1);
        if let Some(edit) = tried.or_else(|| self.completion_after(&budget.completion, token, room)) {
            budget.completion.apply(edit);
        }
        self.budget = Some(budget);
    }

    /// Moves the completion back to where `kept` tokens had been taken. The state is there already; the tokens are not.
    pub(super) fn refund_budget(&mut self, kept: usize) {
        let Some(budget) = self.budget.take() else { return };
        // The tokens just taken back and the old completion are known to fit. A fresh ending is usually shorter, but
        // that is not certain.
        let undone = self.tokens[kept..].iter().filter(|&&token| self.vocabulary.kind(token) != Some(TokenKind::End));
        let known: Vec<_> = undone.copied().chain(budget.completion.tokens()).collect();
        let fresh = self.ending(&self.state.clone());
        let completion = Completion::new(if fresh.len() <= known.len() { fresh } else { known });
        self.budget = Some(Budget { completion, tried: None, ..budget });
    }
}
