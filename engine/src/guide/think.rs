//! The budget of a think block. Once it is spent, only the closing marker fits.

use super::Guide;
use crate::TokenId;
use crate::matcher::{Ending, Endings};

/// The think budget, and where the output's think blocks are.
#[derive(Clone, Default)]
pub(super) struct Thinking {
    /// The most tokens in one think block, if the caller has set that.
    budget: Option<usize>,
    /// The numbers of tokens at which think blocks opened and closed, in turn.
    turns: Vec<usize>,
}

impl Guide {
    /// Once a [think block](crate::Constraint::after_thinking) has this many tokens, masks allow only its closing
    /// marker. With `None` and a [budget](Guide::set_budget), the block gets half of what the budget has beyond the
    /// shortest output; with neither, it has no limit.
    pub fn set_think_budget(&mut self, tokens: Option<usize>) {
        self.thinking.budget = tokens;
    }

    /// Whether the output so far ends inside a think block.
    pub fn is_thinking(&self) -> bool {
        self.thinking.turns.len() % 2 == 1
    }

    /// Notes whether a think block is open, after the tokens have changed.
    pub(super) fn track_thinking(&mut self) {
        if !self.machine.has_think_blocks() {
            return;
        }
        let (taken, state) = (self.tokens.len(), self.state);
        let is_open = self.store.try_out(|store| self.machine.think_block(store, &state).is_some());
        let turns = &mut self.thinking.turns;
        turns.truncate(turns.partition_point(|&turn| turn <= taken));
        if is_open != self.is_thinking() {
            self.thinking.turns.push(taken);
        }
    }

    /// The next token of the closing marker, if a think block has spent its budget.
    #[inline]
    pub(super) fn overdue_close(&mut self) -> Option<TokenId> {
        let opened = *self.thinking.turns.last().filter(|_| self.is_thinking())?;
        let budget = self.thinking.budget.or(self.spare_tokens().map(|spare| spare / 2))?;
        if self.tokens.len() - opened < budget || self.has_ended() {
            return None;
        }
        let (close, _) = self.store.try_out(|store| {
            let (machine, state) = self.machine.think_block(store, &self.state)?;
            let endings = &mut Endings::new(Some(self.vocabulary.clone()));
            let ending = machine.ending(store, &state, endings, Ending::EMPTY);
            endings.split_first(ending)
        })?;
        self.fits_budget(close).then_some(close)
    }
}
