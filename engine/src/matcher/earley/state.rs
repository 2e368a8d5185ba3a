//! The state of a grammar's machine, and the arena behind it.

use super::chart::{Chart, ContextId, Start};
use super::scan::Scratch;
use super::table::SymbolId;
use crate::automata::reader::ReaderState;
use crate::matcher;
use crate::util::memo::Identity;
use crate::util::span::Span;

/// The terminals that are partly read, and the context in which new ones can start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct State {
    /// The index of the grammar's chart in [`Arena::charts`].
    pub(super) chart: u32,
    pub(super) threads: Span,
    /// The context that goes on after the terminals that end here.
    pub(super) ready: ContextId,
}

impl State {
    /// The state between two terminals in another context of the same chart.
    #[inline]
    pub(super) fn at(&self, context: ContextId) -> Self {
        Self { threads: Span::default(), ready: context, ..*self }
    }
}

/// A terminal that is being read, and the context that goes on after it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Thread {
    pub terminal: SymbolId,
    pub progress: Progress,
    pub then: ContextId,
    /// Where in the text the terminal began.
    pub started_at: u32,
    /// The tokens that have ended inside it, if it has a limit on those.
    pub tokens: u32,
}

impl Thread {
    #[inline]
    pub fn fresh(Start { terminal, then }: Start, started_at: usize) -> Self {
        Self { terminal, progress: Progress::Fresh, then, started_at: started_at as u32, tokens: 0 }
    }
}

/// How far a thread's terminal has been read.
#[derive(Clone, Copy, Debug)]
pub(super) enum Progress {
    Fresh,
    Text(ReaderState),
    /// The index of its machine's state in [`Arena::states`]. Keeping that apart keeps the common threads small.
    Nested(u32),
}

/// The memory that the states of grammars point into.
#[derive(Clone, Debug, Default)]
pub(crate) struct Arena {
    pub(super) threads: Vec<Thread>,
    pub(super) states: Vec<matcher::State>,
    /// The chart of each grammar that has been started.
    pub(super) charts: Vec<Chart>,
    /// For each chart, its grammar and its first context.
    pub(super) owners: Vec<(Identity, ContextId)>,
    /// `None` while a mask uses it.
    pub(super) scratch: Option<Box<Scratch>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct ArenaMark([u32; 2]);

impl Arena {
    #[inline]
    pub fn mark(&self) -> ArenaMark {
        ArenaMark([self.threads.len() as u32, self.states.len() as u32])
    }

    #[inline]
    pub fn truncate(&mut self, ArenaMark([threads, states]): ArenaMark) {
        self.threads.truncate(threads as usize);
        self.states.truncate(states as usize);
    }

    /// The threads and the Earley items that it holds, by which tests see how memory grows.
    #[cfg(test)]
    pub fn size(&self) -> usize {
        self.threads.len() + self.charts.iter().map(Chart::size).sum::<usize>()
    }

    /// The memory of the charts, which rollback does not give back.
    pub fn chart_bytes(&self) -> usize {
        self.charts.iter().map(Chart::heap_bytes).sum()
    }

    /// The greatest cost of any Earley item so far.
    pub fn max_item_cost(&self) -> u64 {
        self.charts.iter().map(|chart| chart.max_item_cost).max().unwrap_or(0)
    }

    #[inline]
    pub(super) fn chart(&self, state: &State) -> &Chart {
        &self.charts[state.chart as usize]
    }

    /// The state of a thread's machine, unless it has read nothing.
    pub(super) fn state_of(&self, thread: &Thread) -> Option<matcher::State> {
        match thread.progress {
            Progress::Fresh => None,
            Progress::Text(state) => Some(matcher::State::Text(state)),
            Progress::Nested(index) => Some(self.states[index as usize]),
        }
    }

    /// Whether two states of one nested grammar are trivially the same. `a` and `b` index [`Self::states`].
    pub(super) fn is_same(&self, a: u32, b: u32) -> bool {
        let (matcher::State::Grammar(a), matcher::State::Grammar(b)) =
            (self.states[a as usize], self.states[b as usize])
        else {
            return false;
        };
        let (left, right) = (&self.threads[a.threads.range()], &self.threads[b.threads.range()]);
        let agree = |(a, b): (&Thread, &Thread)| {
            (a.terminal, a.then, a.tokens) == (b.terminal, b.then, b.tokens)
                && matches!((a.progress, b.progress), (Progress::Text(a), Progress::Text(b)) if a == b)
        };
        a.ready == b.ready && left.len() == right.len() && left.iter().zip(right).all(agree)
    }
}
