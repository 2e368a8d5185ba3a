//! The memory behind the states of all machines: the JSON machine's [store](json::Store), and the same for grammars.

use super::earley;
use crate::json;

/// The arenas that a [`super::State`] points into. They only grow, so going back to a [`Mark`] is a truncation.
#[derive(Clone, Debug, Default)]
pub(crate) struct Store {
    /// The text of the output, with the arenas of the JSON machine, which reads back in it.
    pub output: json::Store,
    pub grammar: earley::Arena,
}

/// The size of a [`Store`] at some moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    output: json::Mark,
    grammar: earley::ArenaMark,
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
        Mark { output: self.output.mark(), grammar: self.grammar.mark() }
    }

    #[inline]
    pub fn truncate(&mut self, mark: Mark) {
        self.output.truncate(mark.output);
        self.grammar.truncate(mark.grammar);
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
