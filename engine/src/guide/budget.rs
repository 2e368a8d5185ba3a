//! A valid ending within a number of tokens.
//!
//! Invariant: after any token that the mask allows, the guide can name an ending that fits. Far from the limit, an
//! upper bound on all endings proves that, and the budget costs one comparison for each step. Near it, the guide keeps
//! a *completion*, an ending that is known to fit, and [`narrow`](super::narrow) works out which tokens have one too.

use std::sync::Arc;

use super::narrow::{self, TokenCosts};
use super::{Guide, GuideError};
use crate::automata::ending_bound::{EndingBound, LONGEST_ESCAPE};
use crate::mask::TokenReach;
use crate::matcher::{Ending, Endings, State};
use crate::util::memory::Charge;
use crate::{TokenId, TokenKind};

/// A budget drops what it has cached once that has grown by this many bytes, and to several times what it must keep.
const CACHE_BYTES: usize = 2 << 20;

/// A limit on the output's tokens, with what proves that it can be met.
#[derive(Clone)]
pub(super) struct Budget {
    /// The most tokens that the whole output may have, end tokens aside.
    limit: usize,
    /// What the budget had beyond the shortest ending when it was set.
    spare: usize,
    bound: EndingBound,
    /// The most JSON containers that one token can open, and the most bytes that it can have.
    reach: (u64, u64),
    /// `None` where the state's own ending is sure to fit.
    pub completion: Option<Ending>,
    /// Whether some token was taken without the bound's proof, so that a rollback has to find a completion again.
    needs_completion: bool,
    pub endings: Endings,
    pub costs: TokenCosts,
    max_heap_bytes: usize,
    _charge: Arc<Charge>,
    /// [`narrow::fill_mask`]. It is called through this pointer so that a program which sets no budget, such as the
    /// playground, does not carry its code.
    pub fill_mask: fn(&mut Guide, &mut Budget, &mut [u32]) -> Result<bool, GuideError>,
}

/// The token that [`Guide::pick`] settled on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pick {
    /// An allowed token that fits the budget.
    pub token: TokenId,
    /// Whether the budget narrowed the choice.
    pub steered: bool,
    /// Whether the choice was narrowed to the closing marker of a think block whose budget is spent. The answer is not
    /// cut short by this, so it does not count as `steered`.
    pub closes_thought: bool,
}

impl Budget {
    /// How many tokens an ending may have after the next token. `None` if there can be no next token.
    pub fn room(&self, guide: &Guide) -> Option<u64> {
        self.limit.checked_sub(guide.tokens.len() + 1).map(|room| room as u64)
    }

    /// The most bytes, and so the most tokens, that an ending can have after one more token: a base, and an amount for
    /// each of that token's bytes.
    #[inline]
    pub fn ending_bound(&self, guide: &Guide) -> (u64, u64) {
        let (bound, store) = (&self.bound, &guide.store);
        let terms = [
            bound.per_level.saturating_mul(store.output.max_depth() as u64 + self.reach.0),
            bound.per_used_byte.saturating_mul(store.output.longest_used_value()),
            if bound.per_item_cost == 0 {
                0
            } else {
                bound.per_item_cost.saturating_mul(store.grammar.max_item_cost())
            },
        ];
        let per_byte = bound.per_used_byte.saturating_add(bound.per_further_byte);
        (terms.into_iter().fold(bound.fixed, u64::saturating_add), per_byte)
    }

    /// Whether every token that the constraint allows next is sure to fit.
    #[inline]
    pub fn is_far(&self, guide: &Guide) -> bool {
        let (base, per_byte) = self.ending_bound(guide);
        Some(base.saturating_add(per_byte.saturating_mul(self.reach.1))) <= self.room(guide)
    }

    /// The ending of a state that the guide's store is at.
    pub fn ending(&mut self, guide: &mut Guide, state: &State) -> Ending {
        guide.machine.ending(&mut guide.store, state, &mut self.endings, Ending::EMPTY)
    }

    pub fn completion(&mut self, guide: &mut Guide) -> Ending {
        self.endings.signatures.follow(&guide.store.output);
        self.completion.unwrap_or_else(|| self.ending(guide, &guide.state.clone()))
    }

    /// The ending after `token` as the grammar reads it as a whole, or as its bytes spell it.
    pub fn ending_after(&mut self, guide: &mut Guide, token: TokenId, as_whole: bool) -> Option<Ending> {
        let (mark, Guide { machine, store, state, vocabulary, .. }) = (guide.store.mark(), &mut *guide);
        let next = match vocabulary.bytes(token) {
            _ if as_whole => machine.step_whole(store, state, token),
            Some(bytes) if vocabulary.kind(token) == Some(TokenKind::Ordinary) => {
                machine.read(store, state, bytes).ok()
            }
            _ => None,
        };
        let ending = next.map(|next| self.ending(guide, &next));
        guide.store.truncate(mark);
        ending
    }

    /// The shortest ending that is known after `token`, which the constraint allows.
    fn completion_after(&mut self, guide: &mut Guide, token: TokenId) -> Option<Ending> {
        let completion = self.completion(guide);
        let kept = self.endings.split_first(completion).filter(|first| first.0 == token).map(|first| first.1);
        let fresh = [false, true].map(|as_whole| self.ending_after(guide, token, as_whole));
        fresh.into_iter().chain([kept]).flatten().min_by_key(|&ending| self.endings.len(ending))
    }

    /// Makes `tokens` the completion, unless the state's own ending is as short.
    fn complete_with(&mut self, guide: &mut Guide, tokens: &[TokenId], rest: Ending) {
        self.completion = None;
        let own = self.completion(guide);
        if tokens.len() + (self.endings.len(rest) as usize) < self.endings.len(own) as usize {
            self.completion = Some(tokens.iter().rfold(rest, |rest, &token| self.endings.prepend_token(token, rest)));
        }
    }

    fn heap_bytes(&self) -> usize {
        self.endings.heap_bytes() + self.costs.heap_bytes()
    }

    /// Drops the cached endings and costs if they have grown too large. All can be worked out again, with the same
    /// results.
    fn trim(&mut self, guide: &mut Guide) {
        if self.heap_bytes() > self.max_heap_bytes {
            let completion = self.completion(guide);
            let tokens = self.endings.tokens(completion);
            (self.endings, self.costs) = (Endings::new(Some(guide.vocabulary.clone())), TokenCosts::default());
            self.complete_with(guide, &tokens, Ending::EMPTY);
            self.max_heap_bytes = CACHE_BYTES + 4 * self.heap_bytes();
        }
    }
}

impl Guide {
    /// Calls `work` with the budget, if there is one.
    pub(super) fn with_budget<T>(&mut self, work: impl FnOnce(&mut Self, &mut Budget) -> T) -> Option<T> {
        let mut budget = self.budget.take()?;
        let result = work(self, &mut budget);
        self.budget = Some(budget);
        Some(result)
    }

    /// Whether there is a budget that may rule out a token here.
    #[inline]
    pub(super) fn is_near_budget(&self) -> bool {
        self.budget.as_ref().is_some_and(|budget| !budget.is_far(self)) && !self.has_ended()
    }

    /// A short run of tokens that completes the output, without an end token. It fits the budget.
    pub fn finishing_tokens(&mut self) -> Vec<TokenId> {
        let completion = self.with_budget(|guide, budget| {
            let completion = budget.completion(guide);
            budget.endings.tokens(completion)
        });
        completion.unwrap_or_else(|| {
            let endings = &mut Endings::new(Some(self.vocabulary.clone()));
            let ending = self.machine.ending(&mut self.store, &self.state, endings, Ending::EMPTY);
            endings.tokens(ending)
        })
    }

    /// From now on, masks allow only tokens after which the output can be complete within `tokens` more tokens, the end
    /// token not counted. `None` lifts the budget.
    ///
    /// A token fits if the guide finds a short enough ending after it. It tries the shortest text, cut into the fewest
    /// tokens. [`Guide::advance`] still takes a token that does not fit; the masks then lead straight to the end.
    pub fn set_budget(&mut self, tokens: Option<usize>) -> Result<(), GuideError> {
        let Some(tokens) = tokens else {
            self.budget = None;
            return Ok(());
        };
        // The cost is an estimate in characters, each of which may have to be escaped.
        let cost = self.machine.shortest_cost();
        let bound = self.charge_for_ending(cost).map(|_meanwhile| self.machine.ending_bound())?;
        let charge = Arc::new(self.charge_for_ending(bound.fixed.clamp(cost, cost.saturating_mul(LONGEST_ESCAPE)))?);
        let ending = self.finishing_tokens();
        let needed = ending.len();
        let spare = tokens.checked_sub(needed).ok_or(GuideError::BudgetTooSmall { budget: tokens, needed })?;
        let longest_token = self.vocabulary.usable().root().height();
        let mut budget = Box::new(Budget {
            limit: self.tokens.len().saturating_add(tokens),
            spare,
            bound,
            _charge: charge,
            reach: (TokenReach::of(&self.vocabulary).max_openers as u64, longest_token.into()),
            completion: None,
            needs_completion: !self.tokens.is_empty(),
            endings: Endings::new(Some(self.vocabulary.clone())),
            costs: TokenCosts::default(),
            max_heap_bytes: CACHE_BYTES,
            fill_mask: narrow::fill_mask,
        });
        if budget.needs_completion {
            budget.complete_with(self, &ending, Ending::EMPTY);
        }
        self.budget = Some(budget);
        Ok(())
    }

    /// What the budget had beyond the shortest ending when it was set, if there is a budget.
    pub(super) fn spare_tokens(&self) -> Option<usize> {
        self.budget.as_ref().map(|budget| budget.spare)
    }

    /// Whether one token is in the mask: the constraint [allows](Guide::allows) it, and it keeps to the budget and the
    /// think budget, if there are any.
    pub fn fits(&mut self, token: TokenId) -> bool {
        match self.overdue_close() {
            Some(close) => token == close,
            None => self.fits_budget(token),
        }
    }

    /// Like [`Guide::fits`], without the think budget.
    pub(super) fn fits_budget(&mut self, token: TokenId) -> bool {
        let is_free = !self.is_near_budget() || self.vocabulary.kind(token) == Some(TokenKind::End);
        let fits = |guide: &mut Self, budget: &mut Budget| {
            let (completion, ending) = (budget.completion(guide), budget.completion_after(guide, token));
            budget.endings.split_first(completion).is_some_and(|first| first.0 == token)
                || ending.is_some_and(|ending| Some(budget.endings.len(ending).into()) <= budget.room(guide))
        };
        self.allows(token) && (is_free || self.with_budget(fits) == Some(true))
    }

    /// Has `sample` choose among the tokens of `mask`, which has just been [filled](Guide::fill_mask), and says whether
    /// a budget narrowed the choice. If `sample` strays from a narrowed mask, the next token of a known ending is
    /// chosen, or an end token if the output is complete. Does not advance.
    pub fn pick<E>(
        &mut self,
        mask: &mut [u32],
        mut sample: impl FnMut(&[u32]) -> Result<TokenId, E>,
    ) -> Result<Pick, E> {
        let (mut token, is_narrowed) = (sample(mask)?, self.mask_was_narrowed());
        let close = if is_narrowed { self.overdue_close() } else { None };
        if is_narrowed && !self.fits(token) {
            let next = close.or_else(|| self.finishing_tokens().first().copied());
            token = next.unwrap_or(self.vocabulary.end_tokens()[0]);
        }
        Ok(Pick { token, steered: is_narrowed && close.is_none(), closes_thought: close.is_some() })
    }

    /// The completion that the budget will have once `token` is taken.
    #[inline]
    pub(super) fn next_completion(&mut self, token: TokenId) -> Option<Ending> {
        self.is_near_budget().then_some(())?;
        self.with_budget(|guide, budget| {
            budget.needs_completion = true;
            budget.completion_after(guide, token)
        })?
    }

    pub(super) fn trim_budget(&mut self) {
        self.with_budget(|guide, budget| budget.trim(guide));
    }

    /// Goes back to where `kept` tokens had been taken, with a completion that fits there.
    pub(super) fn rewind_budget(&mut self, kept: usize) {
        let Some(mut budget) = self.budget.take_if(|budget| budget.needs_completion) else {
            return self.truncate(kept);
        };
        // An end token may have written the last of a structural tag, but it can be no part of a completion.
        let before_end = self.tokens.partition_point(|&token| self.vocabulary.kind(token) != Some(TokenKind::End));
        if (kept..self.tokens.len()).contains(&before_end) {
            self.truncate(before_end);
            budget.completion = None;
        }
        // The tokens that are taken back and the present completion are known to fit. The state's own ending is usually
        // shorter, but that is not certain.
        let rest = budget.completion(self);
        let mut undone = self.tokens[kept..].to_vec();
        undone.retain(|&token| self.vocabulary.kind(token) != Some(TokenKind::End));
        self.truncate(kept);
        budget.complete_with(self, &undone, rest);
        self.budget = Some(budget);
    }
}
