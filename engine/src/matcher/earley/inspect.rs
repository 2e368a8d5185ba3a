//! A state of a grammar in the terms of its source, for explanations.

use std::ops::Range;
use std::sync::Arc;

use super::chart::{ContextId, EMPTY_CONTEXT};
use super::recogniser::{GrammarMachine, Recogniser};
use super::state::{Progress, State};
use super::table::{Definition, Dot, SymbolId};
use super::terminal::{Leaf, TerminalKind};
use crate::matcher::Store;
use crate::matcher::{self, Machine};
use crate::util::sort::CompactSort;

/// [`Recogniser::enclosing`] stops once it has this many entries, and looks at this many items of each context.
const MAX_ENCLOSING: usize = 12;

/// Where in the grammar's source a symbol was written.
#[derive(Clone, Debug)]
pub(crate) struct SymbolSource {
    pub span: Range<usize>,
    /// The rule that it is in. `None` for ignored text.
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
    /// Where it was written. `None` in a composition.
    pub symbol_source: Option<&'a SymbolSource>,
    /// The machine that reads it, with its state. `None` for a whole token.
    pub machine: Option<(&'a Machine, matcher::State)>,
    /// The bytes of its token, if it has just one.
    pub token: Option<&'a [u8]>,
    pub is_fresh: bool,
    /// Its `max_tokens`, if it has had that many.
    pub spent_tokens: Option<u32>,
    /// The offset in the output at which it starts.
    pub started_at: usize,
    /// The state after it and any ignored text.
    pub after: State,
}

/// A rule, or a part of one, that the output is inside of.
pub(crate) struct Enclosing<'a> {
    pub symbol_source: Option<&'a SymbolSource>,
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

impl ActiveTerminal<'_> {
    /// Its `max_tokens`, if that may be all that keeps it from taking `byte`.
    pub fn limit_against(&self, byte: u8) -> Option<u32> {
        let (Machine::Text(lexeme, _), matcher::State::Text(state)) = self.machine? else { return None };
        let (lo, hi) = if byte.is_ascii() { (byte.into(), byte.into()) } else { (0x80, char::MAX.into()) };
        self.spent_tokens.filter(|_| lexeme.automaton().dfa.edges_within(state.at.state, lo, hi).next().is_some())
    }
}

impl State {
    /// Whether two states between terminals have the same future.
    pub fn is_like(&self, other: &Self) -> bool {
        self.ready == other.ready
    }
}

impl Recogniser {
    /// The same grammar with no terminals fused, so that each can be pointed at. `build` makes it on first use.
    pub fn unfused(&self, build: impl FnOnce() -> Option<GrammarMachine>) -> Option<&GrammarMachine> {
        self.unfused.get_or_init(build).as_ref()
    }

    /// The terminals that are being read or can start in `state`. Those that have begun come first.
    pub fn active_terminals(&self, store: &mut Store, state: &State) -> Vec<ActiveTerminal<'_>> {
        let mut terminals = Vec::new();
        self.each_thread(store, state, |store, thread| {
            let Definition::Terminal(leaf) = &self.rules().definitions[thread.terminal as usize] else { return };
            let then = store.grammar.chart(state).without_restrictions(thread.then);
            let token = match &self.terminal(thread.terminal).kind {
                TerminalKind::Tokens(tokens) => tokens.only(),
                _ => None,
            };
            terminals.push(ActiveTerminal {
                leaf,
                symbol_source: self.symbol_source(thread.terminal),
                machine: self.resume(store, &thread),
                token,
                is_fresh: matches!(thread.progress, Progress::Fresh),
                spent_tokens: leaf.max_tokens().filter(|&limit| thread.tokens >= limit),
                started_at: thread.started_at as usize,
                after: state.at(then),
            });
        });
        terminals.compact_sort_by_key(|terminal| {
            (terminal.is_fresh, terminal.symbol_source.map(|symbol_source| symbol_source.span.start))
        });
        terminals
    }

    /// The rules that the state is inside of, innermost first, along the parse with the shortest ending. `byte` is for
    /// [`Count::could_go_on`].
    pub fn enclosing(&self, store: &Store, state: &State, byte: Option<u8>) -> Vec<Enclosing<'_>> {
        let chart = store.grammar.chart(state);
        let first_thread = store.grammar.threads[state.threads.range()].first();
        let mut context: ContextId =
            first_thread.filter(|_| state.ready == EMPTY_CONTEXT).map_or(state.ready, |it| it.then);
        let (mut found, mut is_between) = (Vec::new(), state.ready != EMPTY_CONTEXT);
        while let Some(best) = chart.best(context).filter(|_| found.len() < MAX_ENCLOSING) {
            for item in chart.items(context).iter().take(MAX_ENCLOSING) {
                let count = match self.table.dots[item.dot as usize] {
                    Dot::Loop { item: symbol, min, max } if min > 1 || (2..u32::MAX).contains(&max) => {
                        let starts = byte.is_some_and(|byte| self.table.symbol(symbol).first.contains(byte));
                        Some(Count { rounds: item.count, min, max, could_go_on: is_between && starts })
                    }
                    _ => None,
                };
                found.extend(
                    self.table
                        .owner(item.dot)
                        .map(|owner| Enclosing { symbol_source: self.symbol_source(owner), count }),
                );
            }
            is_between &= self.table.rest(best.dot, best.count) == 0;
            context = best.then;
        }
        found
    }

    pub fn start_rule(&self) -> Option<&Arc<RuleName>> {
        self.symbol_source(self.table.start)?.rule.as_ref()
    }

    fn symbol_source(&self, symbol: SymbolId) -> Option<&SymbolSource> {
        self.rules().symbol_sources.get(symbol as usize)
    }
}
