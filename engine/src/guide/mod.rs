//! One output under a constraint: its masks, its tokens, and its way to an ending.

mod bounds;
mod budget;
mod completion;
mod forced;
mod think;
mod walk;
mod warm_up;

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

pub(crate) use bounds::ActivePart;
use budget::Budget;
pub use budget::Pick;
use think::Thinking;

use crate::mask::MachineExits;
use crate::mask::{MaskBuilder, MaskCache};
use crate::matcher::{Machine, State};
use crate::matcher::{Mark, Store};
use crate::{CompileError, Constraint, TokenId, TokenKind, Vocabulary};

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
    budget: Option<Budget>,
    thinking: Thinking,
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

/// A call that a [`Guide`] refused. The guide is as it was.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GuideError {
    /// The token is masked. [`Guide::why_not`] says why.
    #[error("token {token} is not allowed here")]
    NotAllowed {
        /// The token.
        token: TokenId,
    },
    /// The id is not in the vocabulary, as happens when a model has more logits than tokens.
    #[error("token {token} is outside the vocabulary of {len} tokens")]
    UnknownToken {
        /// The id.
        token: TokenId,
        /// The size of the vocabulary.
        len: usize,
    },
    /// There are not so many tokens to take back.
    #[error("cannot roll back {asked} tokens: only {taken} were taken")]
    RollbackTooFar {
        /// The number asked for.
        asked: usize,
        /// The number that there are.
        taken: usize,
    },
    /// The buffer is shorter than [`Vocabulary::mask_words`].
    #[error("the mask has {found} words; the vocabulary needs {needed}")]
    MaskTooSmall {
        /// Its length.
        found: usize,
        /// The least length.
        needed: usize,
    },
    /// No ending that the guide knows of fits the budget.
    #[error("a budget of {budget} tokens is too small: finishing needs {needed}")]
    BudgetTooSmall {
        /// The budget that was asked for.
        budget: usize,
        /// The least that would be accepted.
        needed: usize,
    },
    /// The vocabulary lacks tokens that every matching output needs.
    #[error("this vocabulary cannot write the constraint: {reason}")]
    Unspellable {
        /// What it lacks.
        reason: String,
    },
    /// The [`Compiler`](crate::Compiler)'s memory limit leaves no room for the constraint's tables for this vocabulary.
    #[error("{error}")]
    Memory {
        /// The refusal. Its kind tells whether it is worth trying again.
        error: CompileError,
    },
    /// A random walk met an empty mask, or could not finish. That is a fault of the engine, which walks exist to find.
    #[error("dead end after {text:?}")]
    DeadEnd {
        /// The output so far.
        text: String,
    },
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
            budget: None,
            thinking: Thinking::default(),
        };
        guide.track_thinking();
        Ok(guide)
    }

    /// Writes which tokens are allowed next: token `t` is bit `t % 32` of word `t / 32`. The buffer may be longer than
    /// the vocabulary needs; the rest is cleared. The mask knows nothing of the budget: see [`Guide::pick`].
    pub fn fill_mask(&mut self, mask: &mut [u32]) -> Result<(), GuideError> {
        let (found, needed) = (mask.len(), self.vocabulary.mask_words());
        let (mask, beyond) = mask.split_at_mut_checked(needed).ok_or(GuideError::MaskTooSmall { found, needed })?;
        beyond.fill(0);
        let (has_ended, is_complete) = (self.has_ended(), self.is_complete());
        let mut builder = MaskBuilder::new(&self.vocabulary, self.constraint.mask_pool(), self.masks.get(), mask);
        if !has_ended {
            self.machine.scan(&mut self.store, &self.state, builder.root(), &mut builder, &mut MachineExits::default());
            self.machine.allow_whole(&mut self.store, &self.state, &mut builder);
        }
        if is_complete {
            builder.allow(self.vocabulary.end_tokens());
        }
        Ok(())
    }

    /// Whether one token is in the mask, found by reading its bytes.
    pub fn allows(&mut self, token: TokenId) -> bool {
        self.try_token(token, |_, _| ()).is_some()
    }

    /// Takes a token. After an end token, only more end tokens are allowed.
    pub fn advance(&mut self, token: TokenId) -> Result<(), GuideError> {
        if self.vocabulary.kind(token).is_none() {
            return Err(GuideError::UnknownToken { token, len: self.vocabulary.len() });
        }
        self.spend_budget(token);
        let mark = self.store.mark();
        let Some(next) = self.read(token) else {
            self.store.truncate(mark);
            return Err(GuideError::NotAllowed { token });
        };
        self.history.push((std::mem::replace(&mut self.state, next), mark));
        self.tokens.push(token);
        self.track_thinking();
        Ok(())
    }

    /// Takes all of these tokens or, if one is not allowed, none.
    pub fn advance_all(&mut self, tokens: &[TokenId]) -> Result<(), GuideError> {
        let (start, budget) = (self.tokens.len(), self.budget.clone());
        let taken = tokens.iter().try_for_each(|&token| self.advance(token));
        if taken.is_err() {
            self.restore(start, budget);
        }
        taken
    }

    /// Goes back to the start of the output. The budgets stay.
    pub fn reset(&mut self) {
        self.rollback(self.tokens.len()).expect("these tokens were taken");
    }

    /// Takes back the last `tokens` tokens, end tokens too, in a time that does not depend on their number. Under a
    /// budget, the ending is then worked out anew, which takes longer.
    pub fn rollback(&mut self, tokens: usize) -> Result<(), GuideError> {
        let taken = self.tokens.len();
        let kept = taken.checked_sub(tokens).ok_or(GuideError::RollbackTooFar { asked: tokens, taken })?;
        if let Some(&(state, mark)) = self.history.get(kept) {
            self.state = state;
            self.store.truncate(mark);
            self.masks.get().forget_offsets();
            self.history.truncate(kept);
            self.refund_budget(kept);
            self.tokens.truncate(kept);
            self.track_thinking();
        }
        Ok(())
    }

    /// How many of these draft tokens, from the first on, are allowed and [fit the budget](Guide::fits). Takes none.
    pub fn check_draft(&mut self, tokens: &[TokenId]) -> usize {
        let (start, budget) = (self.tokens.len(), self.budget.clone());
        let count = tokens.iter().take_while(|&&token| self.fits(token) && self.advance(token).is_ok()).count();
        self.restore(start, budget);
        count
    }

    /// Goes back to where `kept` tokens had been taken and the budget was `budget`, without working out an ending.
    fn restore(&mut self, kept: usize, budget: Option<Budget>) {
        self.budget = None;
        self.rollback(self.tokens.len() - kept).expect("these tokens were just taken");
        self.budget = budget;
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

    /// The bytes of the ordinary tokens taken so far. They may stop inside a character.
    pub fn text(&self) -> &[u8] {
        &self.store.output.text
    }

    /// The state after `token`. Adds to the store, even if it fails.
    fn read(&mut self, token: TokenId) -> Option<State> {
        let bytes = self.vocabulary.bytes(token)?;
        match self.vocabulary.kind(token)? {
            TokenKind::End => self.is_complete().then_some(self.state),
            _ if self.has_ended() => None,
            TokenKind::Ordinary if self.vocabulary.usable().admits(bytes) => {
                self.machine.read_token(&mut self.store, &self.state, token, bytes)
            }
            TokenKind::Special => self.machine.step_whole(&mut self.store, &self.state, token),
            TokenKind::Ordinary | TokenKind::Unused => None,
        }
    }

    /// Calls `inspect` with the state after `token`, if that is allowed, and then forgets it.
    fn try_token<T>(&mut self, token: TokenId, inspect: impl FnOnce(&mut Self, &State) -> T) -> Option<T> {
        let mark = self.store.mark();
        let result = self.read(token).map(|next| inspect(self, &next));
        self.store.truncate(mark);
        result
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
