//! A state of a grammar in the terms of its source, for explanations.

use std::ops::Range;
use std::sync::Arc;

use super::chart::{ContextId, NOWHERE};
use super::recogniser::{GrammarMachine, Recogniser};
use super::state::{Progress, State};
use super::table::{Definition, Dot, DotId, Symbol, SymbolId};
use super::terminal::{Leaf, Matcher};
use crate::matcher::Store;
use crate::matcher::{self, Machine};
use crate::util::span::Span;

/// How far out [`Recogniser::enclosing`] looks.
const ENCLOSING: usize = 12;

/// Where a symbol was written.
#[derive(Clone, Debug)]
pub(crate) struct SymbolSource {
    pub span: Range<usize>,
    /// `None` for ignored text.
    pub rule: Option<Arc<RuleName>>,
}

#[derive(Debug)]
pub(crate) struct RuleName {
    pub name: String,
    pub span: Range<usize>,
    pub is_terminal: bool,
}

/// A terminal that is being read or can start.
pub(crate) struct ActiveTerminal<'a> {
    pub leaf: &'a Leaf,
    /// `None` in a composition.
    pub place: Option<&'a SymbolSource>,
    /// What reads it, unless it is a whole token.
    pub machine: Option<(&'a Machine, matcher::State)>,
    /// The bytes of its token, if it has just one.
    pub token: Option<&'a [u8]>,
    pub is_fresh: bool,
    /// Where it starts in the text.
    pub since: usize,
    /// The state after it and any ignored text.
    pub after: State,
}

/// A rule, or a part of one, that is not over.
pub(crate) struct Enclosing<'a> {
    pub place: Option<&'a SymbolSource>,
    pub count: Option<Count>,
}

/// The state of a repeat that has bounds.
pub(crate) struct Count {
    /// The rounds that have been started.
    pub rounds: u32,
    pub min: u32,
    pub max: u32,
    /// Whether a round has just ended, and the given byte could start another.
    pub could_go_on: bool,
}

impl State {
    /// Whether two states between terminals have the same future.
    pub fn is_like(&self, other: &Self) -> bool {
        self.ready == other.ready
    }
}

impl Recogniser {
    /// The same grammar with no terminals fused, so that each can be pointed at. `build` makes it on first use.
    pub fn outline(&self, build: impl FnOnce() -> Option<GrammarMachine>) -> Option<&GrammarMachine> {
        self.outline.get_or_init(build).as_ref()
    }

    /// Those that have begun come first.
    pub fn active_terminals(&self, store: &mut Store, state: &State) -> Vec<ActiveTerminal<'_>> {
        let mut readings = Vec::new();
        self.each_thread(store, state, |store, thread| {
            let Definition::Terminal(leaf) = &self.rules().definitions[thread.terminal as usize] else { return };
            let chart = &mut store.grammar.charts[state.chart as usize];
            let then = chart.without_restrictions(thread.then);
            chart.expand(&self.table, then);
            let token = match &self.terminal(thread.terminal).matcher {
                Matcher::Tokens(tokens) => tokens.only(),
                _ => None,
            };
            readings.push(ActiveTerminal {
                leaf,
                place: self.place(thread.terminal),
                machine: self.resume(store, &thread),
                token,
                is_fresh: matches!(thread.progress, Progress::Fresh),
                since: thread.since as usize,
                after: State { threads: Span::default(), ready: then, ..*state },
            });
        });
        readings.sort_by_key(|reading| (reading.is_fresh, reading.place.map(|place| place.span.start)));
        readings
    }

    /// What the state is inside of, innermost first, along one of its ways. `byte` is for [`Count::could_go_on`].
    pub fn enclosing(&self, store: &Store, state: &State, byte: Option<u8>) -> Vec<Enclosing<'_>> {
        let chart = store.grammar.chart(state);
        let first_thread = store.grammar.threads[state.threads.range()].first();
        let mut context: ContextId = first_thread.filter(|_| state.ready == NOWHERE).map_or(state.ready, |it| it.then);
        let (mut found, mut is_between) = (Vec::new(), state.ready != NOWHERE);
        while let Some(best) = chart.best(context).filter(|_| found.len() < ENCLOSING) {
            for item in chart.items(context).iter().take(ENCLOSING) {
                let count = match self.table.dots[item.dot as usize] {
                    Dot::Loop { item: symbol, min, max } if min > 1 || (2..u32::MAX).contains(&max) => {
                        let starts = byte.is_some_and(|byte| self.table.symbol(symbol).first.contains(byte));
                        Some(Count { rounds: item.count, min, max, could_go_on: is_between && starts })
                    }
                    _ => None,
                };
                found.extend(self.owner(item.dot).map(|owner| Enclosing { place: self.place(owner), count }));
            }
            is_between &= self.table.rest(best.dot, best.count) == 0;
            context = best.then;
        }
        found
    }

    pub fn start_rule(&self) -> Option<&Arc<RuleName>> {
        self.place(self.table.start)?.rule.as_ref()
    }

    fn place(&self, symbol: SymbolId) -> Option<&SymbolSource> {
        self.rules().places.get(symbol as usize)
    }

    /// The symbol whose rule holds `dot`.
    fn owner(&self, dot: DotId) -> Option<SymbolId> {
        let starts_before = |symbol: &Symbol| symbol.alternatives.first().is_some_and(|&it| it <= dot);
        self.table.symbols.iter().rposition(starts_before).map(|symbol| symbol as SymbolId)
    }
}
