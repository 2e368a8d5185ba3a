//! One output under a constraint: its masks, its tokens, and its way to an ending.

mod batch;
mod bounds;
mod budget;
mod error;
mod forced;
mod limits;
mod narrow;
mod steady;
mod think;
mod walk;
mod warm_up;

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

pub use batch::fill_masks;
pub(crate) use bounds::ActivePart;
use budget::Budget;
pub use budget::Pick;
pub use error::GuideError;
use limits::StepLimits;
use steady::Steady;
use think::Thinking;

use crate::mask::{MachineExits, MaskBuilder, MaskCache};
use crate::matcher::{Ending, Machine, Mark, State, Store};
use crate::{Constraint, TokenId, TokenKind, Vocabulary};

/// Follows one sequence of tokens. Cloning it forks the sequence, at the cost of copying a few flat buffers.
///
/// The mask is never empty: every allowed token leaves the output completable with this vocabulary, and once it is
/// complete the end tokens are allowed.
#[derive(Clone)]
pub struct Guide {
    pub(crate) constraint: Constraint,
    pub(crate) vocabulary: Vocabulary,
    pub(crate) machine: Arc<Machine>,
    pub(crate) store: Store,
    pub(crate) state: State,
    tokens: Vec<TokenId>,
    /// The state and the size of the store before each token, for rollback.
    history: Vec<(State, Mark)>,
    masks: ExclusiveCache,
    steady: Steady,
    budget: Option<Box<Budget>>,
    thinking: Thinking,
    is_narrowed: bool,
    limits: StepLimits,
}

/// A guide's [`MaskCache`], which is not `Sync`. The mutex makes it so and is never locked, since only `&mut` reaches
/// the cache. A clone starts empty; the compiler's cache still has the splits.
#[derive(Default)]
struct ExclusiveCache(Mutex<MaskCache>);

impl ExclusiveCache {
    fn get(&mut self) -> &mut MaskCache {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Clone for ExclusiveCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl Guide {
    /// A guide at the start of an output.
    pub fn new(constraint: &Constraint, vocabulary: &Vocabulary) -> Result<Self, GuideError> {
        if vocabulary.end_tokens().is_empty() {
            return Err(GuideError::Unspellable {
                reason: "none of its tokens is known to end generation; name one".into(),
            });
        }
        let machine = constraint.0.bind(vocabulary).map_err(|error| GuideError::Memory { error })?;
        let machine = machine.map_err(|reason| GuideError::Unspellable { reason })?;
        let mut store = Store::default();
        let state = machine.start(&mut store);
        let (constraint, vocabulary) = (constraint.clone(), vocabulary.clone());
        let mut guide = Self {
            constraint,
            vocabulary,
            machine,
            store,
            state,
            tokens: Vec::new(),
            history: Vec::new(),
            masks: ExclusiveCache::default(),
            steady: Steady::default(),
            budget: None,
            thinking: Thinking::default(),
            is_narrowed: false,
            limits: StepLimits::default(),
        };
        guide.track_thinking();
        Ok(guide)
    }

    /// Writes which tokens are allowed next: token `t` is bit `t % 32` of word `t / 32`. The buffer may be longer than
    /// the vocabulary needs; the rest is cleared. Each of them keeps to the [budget](Guide::set_budget) and the
    /// [think budget](Guide::set_think_budget), if there are any. If the work fails, the mask is empty.
    pub fn fill_mask(&mut self, mask: &mut [u32]) -> Result<(), GuideError> {
        self.is_narrowed = false;
        let mask = self.trim_mask(mask)?;
        if let Some(close) = self.overdue_close() {
            mask.fill(0);
            mask[close as usize / 32] = 1 << (close % 32);
            self.is_narrowed = true;
        } else if self.is_near_budget() {
            let filled = self.with_budget(|guide, budget| (budget.fill_mask)(guide, budget, mask));
            self.is_narrowed = filled.transpose()? == Some(true);
        } else {
            self.scan(mask, true)?;
        }
        Ok(())
    }

    /// Like [`Guide::fill_mask`], but with all that the constraint allows, whatever the budgets. A caller that has the
    /// logits can sample from this, and turn to `fill_mask` only if the token does not [fit](Guide::fits). It then knows
    /// that a budget overruled the model, and not only that one narrowed the mask.
    pub fn fill_mask_without_budget(&mut self, mask: &mut [u32]) -> Result<(), GuideError> {
        let mask = self.trim_mask(mask)?;
        self.scan(mask, true)
    }

    /// Whether a budget ruled out a token that the constraint allows, in the mask that [`Guide::fill_mask`] wrote last.
    pub fn mask_was_narrowed(&self) -> bool {
        self.is_narrowed
    }

    /// The words of `mask` that the vocabulary needs. The others are cleared.
    #[inline]
    fn trim_mask<'m>(&self, mask: &'m mut [u32]) -> Result<&'m mut [u32], GuideError> {
        let (found, needed) = (mask.len(), self.vocabulary.mask_words());
        let (mask, beyond) = mask.split_at_mut_checked(needed).ok_or(GuideError::MaskTooSmall { found, needed })?;
        beyond.fill(0);
        Ok(mask)
    }

    /// Writes the constraint's own mask. Without `with_whole`, it leaves out the tokens that only a token set allows.
    #[inline]
    fn scan(&mut self, mask: &mut [u32], with_whole: bool) -> Result<(), GuideError> {
        if with_whole && self.steady.fill(mask) {
            return Ok(());
        }
        let (has_ended, is_complete) = (self.has_ended(), self.is_complete());
        self.start_limited_work();
        let mut builder = MaskBuilder::new(&self.vocabulary, self.constraint.mask_pool(), self.masks.get(), mask);
        if !has_ended {
            self.machine.scan(&mut self.store, &self.state, builder.root(), &mut builder, &mut MachineExits::default());
            if with_whole {
                self.machine.allow_whole(&mut self.store, &self.state, &mut builder);
            }
        }
        if is_complete {
            builder.allow(self.vocabulary.end_tokens());
        }
        drop(builder);
        self.end_limited_work().inspect_err(|_| mask.fill(0))?;
        if with_whole {
            self.steady.keep(mask);
        }
        Ok(())
    }

    /// Whether the constraint allows one token, found by reading its bytes. [`Guide::fits`] also asks the budgets.
    pub fn allows(&mut self, token: TokenId) -> bool {
        let mark = self.store.mark();
        let is_allowed = self.read(token).is_some();
        self.store.truncate(mark);
        is_allowed
    }

    /// Takes a token. After an end token, only more end tokens are allowed.
    pub fn advance(&mut self, token: TokenId) -> Result<(), GuideError> {
        self.advance_all(&[token])
    }

    /// Takes all of these tokens or, if one is not allowed, none.
    #[inline]
    pub fn advance_all(&mut self, tokens: &[TokenId]) -> Result<(), GuideError> {
        let (start, completion) = (self.tokens.len(), self.completion());
        tokens.iter().try_for_each(|&token| self.take(token)).inspect_err(|_| self.restore(start, completion))?;
        if self.completion().is_some() {
            self.trim_budget();
        }
        Ok(())
    }

    #[inline]
    fn take(&mut self, token: TokenId) -> Result<(), GuideError> {
        let Some((kind, bytes)) = self.vocabulary.kind(token).zip(self.vocabulary.bytes(token)) else {
            return Err(GuideError::UnknownToken { token, len: self.vocabulary.len() });
        };
        let is_steady =
            kind == TokenKind::Ordinary && self.steady.is_kept_by(bytes) && self.vocabulary.usable().admits(bytes);
        let (completion, mark) = (self.next_completion(token), self.store.mark());
        if is_steady {
            self.store.output.text.extend_from_slice(self.vocabulary.bytes(token).unwrap_or_default());
            self.history.push((self.state, mark));
            self.tokens.push(token);
        } else {
            self.start_limited_work();
            let next = self.read(token).ok_or(GuideError::NotAllowed { token });
            let next = self.end_limited_work().and(next).inspect_err(|_| self.store.truncate(mark))?;
            self.history.push((std::mem::replace(&mut self.state, next), mark));
            self.tokens.push(token);
            let bytes = self.machine.steady_bytes(&mut self.store, &next).filter(|_| kind != TokenKind::End);
            self.steady.enter(self.tokens.len(), bytes);
            self.track_thinking();
        }
        if let Some(budget) = &mut self.budget {
            budget.completion = completion;
        }
        Ok(())
    }

    /// Goes back to the start of the output. The budgets stay.
    pub fn reset(&mut self) {
        self.rewind_budget(0);
    }

    /// Takes back the last `tokens` tokens, end tokens too, in a time that does not depend on their number. If a budget
    /// has been near its limit, or was set after the first token, the ending is then worked out anew, which takes longer.
    pub fn rollback(&mut self, tokens: usize) -> Result<(), GuideError> {
        let taken = self.tokens.len();
        let kept = taken.checked_sub(tokens).ok_or(GuideError::RollbackTooFar { asked: tokens, taken })?;
        self.rewind_budget(kept);
        Ok(())
    }

    /// How many of these draft tokens, from the first on, [are in the mask](Guide::fits). Takes none.
    pub fn check_draft(&mut self, tokens: &[TokenId]) -> usize {
        let (start, completion) = (self.tokens.len(), self.completion());
        let count = tokens.iter().take_while(|&&token| self.fits(token) && self.take(token).is_ok()).count();
        self.restore(start, completion);
        count
    }

    #[inline]
    fn completion(&self) -> Option<Ending> {
        self.budget.as_ref()?.completion
    }

    /// Goes back to where `kept` tokens had been taken and the budget had this completion.
    fn restore(&mut self, kept: usize, completion: Option<Ending>) {
        self.truncate(kept);
        if let Some(budget) = &mut self.budget {
            budget.completion = completion;
        }
    }

    /// Keeps only the first `kept` tokens. The budget's completion is left to the caller.
    fn truncate(&mut self, kept: usize) {
        let Some(&(state, mark)) = self.history.get(kept) else { return };
        self.state = state;
        self.store.truncate(mark);
        self.masks.get().forget_offsets();
        self.steady.truncate(kept);
        self.history.truncate(kept);
        self.tokens.truncate(kept);
        if let Some(budget) = &mut self.budget {
            budget.endings.signatures.follow(&self.store.output);
        }
        self.track_thinking();
    }

    /// Whether the output so far satisfies the constraint, so that end tokens are allowed.
    pub fn is_complete(&self) -> bool {
        self.machine.accepts(&self.store, &self.state)
    }

    /// Whether nothing but an end token can follow. The caller can then stop without asking the model.
    pub fn must_end(&mut self) -> bool {
        let state = self.state;
        let is_stuck = |guide: &mut Self| {
            guide.machine.whole_tokens(&mut guide.store, &state).is_empty() && guide.viable_bytes(&state, 1).is_empty()
        };
        self.has_ended() || (self.is_complete() && is_stuck(self))
    }

    /// Whether an end token has been taken.
    pub fn has_ended(&self) -> bool {
        self.tokens.last().is_some_and(|&last| self.vocabulary.kind(last) == Some(TokenKind::End))
    }

    /// The tokens taken so far.
    pub fn tokens(&self) -> &[TokenId] {
        &self.tokens
    }

    /// The bytes of the ordinary tokens taken so far, and the names of the special tokens that a structural tag writes
    /// as text. They may stop inside a character.
    pub fn text(&self) -> &[u8] {
        &self.store.output.text
    }

    /// The state after `token`. Adds to the store, even if it fails.
    fn read(&mut self, token: TokenId) -> Option<State> {
        let bytes = self.vocabulary.bytes(token)?;
        match self.vocabulary.kind(token)? {
            TokenKind::End if self.is_complete() => Some(self.state),
            _ if self.has_ended() => None,
            TokenKind::Ordinary if self.vocabulary.usable().admits(bytes) => {
                self.machine.read_token(&mut self.store, &self.state, token, bytes)
            }
            TokenKind::Special | TokenKind::End => self.machine.step_whole(&mut self.store, &self.state, token),
            TokenKind::Ordinary | TokenKind::Unused => None,
        }
    }

    /// Up to `limit` of the bytes that can follow `state`, which the store is at.
    fn viable_bytes(&mut self, state: &State, limit: usize) -> Vec<u8> {
        self.machine.viable_bytes(&mut self.store, state, limit)
    }
}

impl fmt::Debug for Guide {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guide").field("text", &String::from_utf8_lossy(self.text())).finish_non_exhaustive()
    }
}
