//! The memory behind the states of all machines: the JSON machine's [store](json::Store), and the same for grammars
//! and markups.

use super::earley;
use crate::json::{self, markup};

/// The arenas that a [`super::State`] points into. They only grow, so going back to a [`Mark`] is a truncation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Store {
    /// The text of the output, with the arenas of the JSON machine, which reads back in it.
    pub output: json::Store,
    pub grammar: earley::Arena,
    pub markup: markup::Arena,
    /// Whether the byte that is being read belongs to the name of a special token.
    pub is_in_marker: bool,
}

/// The size of a [`Store`] at some moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    output: json::Mark,
    grammar: earley::ArenaMark,
    markup: markup::ArenaMark,
}

impl Mark {
    /// The length of the output at that moment.
    pub fn text_len(&self) -> usize {
        self.output.text_len()
    }
}

impl Store {
    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { output: self.output.mark(), grammar: self.grammar.mark(), markup: self.markup.mark() }
    }

    #[inline]
    pub fn truncate(&mut self, mark: Mark) {
        self.output.truncate(mark.output);
        self.grammar.truncate(mark.grammar);
        self.markup.truncate(mark.markup);
    }

    /// A markup's machine on this store.
    pub fn run<'a>(&'a mut self, machine: &'a markup::MarkupMachine) -> markup::Run<'a> {
        markup::Run { machine, store: &mut self.output, arena: &mut self.markup, is_in_marker: self.is_in_marker }
    }

    /// Runs `trial` and forgets what it stored.
    #[inline]
    pub fn try_out<T>(&mut self, trial: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.mark();
        let result = trial(self);
        self.truncate(mark);
        result
    }
}
