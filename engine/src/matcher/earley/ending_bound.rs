//! How long the ending of any state of a grammar can be: the rest of one terminal, and the rests of the open rules.

use super::chart::EMPTY_CONTEXT;
use super::recogniser::Recogniser;
use super::state::{Progress, State};
use super::table::{Dot, DotId, IMPOSSIBLE, SymbolId, Table, sequence};
use super::terminal::length;
use crate::automata::ending_bound::{EndingBound, PathWeights, SoleLexeme};
use crate::matcher::{Machine, Store, TextBoundVisitor};

impl Recogniser {
    pub fn ending_bound(&self) -> EndingBound {
        let (table, width) = (&self.table, self.bytes_per_cost());
        let nesting = PathWeights::new(&table.edges(|dot, found| table.parts(dot, found)));
        let rules = if nesting.cyclic_max == 0 {
            EndingBound::fixed(nesting.acyclic.saturating_mul(width))
        } else {
            // Rules can nest without limit. One byte opens at most one chain of rules that stand first in each other.
            let first = |dot, found: &mut dyn FnMut(SymbolId, u64)| {
                table.next(dot, 0, |part, after, count| found(part, table.rest(after, count)));
            };
            let chains = PathWeights::new(&table.edges(first));
            let per_further_byte = chains.acyclic.saturating_add(chains.cyclic_sum).saturating_mul(width);
            EndingBound { per_item_cost: width, per_further_byte, ..EndingBound::default() }
        };
        let terminals = self.machines().map(|(machine, _)| machine.ending_bound());
        rules.zip(terminals.fold(EndingBound::default(), |a, b| a.zip(b, u64::max)), u64::saturating_add)
    }

    /// The machines of the terminals, each with its cost.
    fn machines(&self) -> impl Iterator<Item = (&Machine, u64)> {
        self.table.symbols.iter().filter_map(|symbol| Some((symbol.terminal.as_ref()?.machine()?, symbol.cost)))
    }

    /// The most bytes that an ending writes for each unit of cost. Costs count characters, and leave out the ignored
    /// text that keeps terminals apart.
    fn bytes_per_cost(&self) -> u64 {
        let store = &mut Store::default();
        // The cost of a schema is the bytes of its ending already.
        let widths =
            self.machines().filter(|(machine, cost)| *cost > 0 && machine.json().is_none()).map(|(machine, cost)| {
                let start = machine.start(store);
                length(&machine.finish(store, &start)).div_ceil(cost)
            });
        widths.fold(1, u64::max).saturating_mul(self.table.separator_factor())
    }

    /// [`Machine::text_bounds`] for a grammar. The ending is that of the best thread, so any thread bounds it, unless
    /// something other than its own bytes can end the thread: a limit on its tokens, or a think block that opens.
    pub fn text_bounds(&self, store: &mut Store, state: &State, tail: u64, visit: &mut TextBoundVisitor<'_>) {
        let width = || (!self.has_token_limits && !self.can_open_later()).then(|| self.bytes_per_cost());
        let Some(width) = self.thread_bound.get_or_init(width).filter(|_| self.openings(store, state).is_empty())
        else {
            return;
        };
        self.each_thread(store, state, |store, thread| {
            let after = store.grammar.chart(state).cost(thread.then).saturating_mul(width).saturating_add(tail);
            if let Some((machine, inner)) = self.resume(store, &thread) {
                machine.text_bounds(store, &inner, after, visit);
            }
        });
    }

    /// Whether the marker that opens a think block can come after another terminal.
    fn can_open_later(&self) -> bool {
        let table = &self.table;
        let mut later = Vec::new();
        for &dot in table.symbols.iter().flat_map(|symbol| &symbol.alternatives) {
            match table.dots[dot as usize] {
                Dot::Loop { item, max: 2.., .. } => later.push(item),
                _ => later.extend(sequence(&table.dots[dot as usize..]).skip(1)),
            }
        }
        let mut parts = table.edges(|dot, found| table.parts(dot, found));
        while let Some(symbol) = later.pop() {
            if self.is_opening(symbol) {
                return true;
            }
            later.extend(parts[symbol as usize].drain(..).map(|part| part.0));
        }
        false
    }

    /// The sole lexeme of the only terminal that is being read, if that is a machine of its own.
    pub fn sole_lexeme(&self, store: &Store, state: &State) -> Option<SoleLexeme<'_>> {
        let [thread] = store.grammar.threads[state.threads.range()] else { return None };
        let (Progress::Nested(index), EMPTY_CONTEXT) = (thread.progress, state.ready) else { return None };
        self.terminal(thread.terminal).machine()?.sole_lexeme(store, &store.grammar.states[index as usize])
    }
}

impl Table {
    /// A graph of the symbols, whose edges `list` gives for the first dot of each alternative.
    fn edges(&self, list: impl Fn(DotId, &mut dyn FnMut(SymbolId, u64))) -> Vec<Vec<(SymbolId, u64)>> {
        let mut edges = vec![Vec::new(); self.symbols.len()];
        for (symbol, edges) in self.symbols.iter().zip(&mut edges) {
            symbol.alternatives.iter().for_each(|&dot| list(dot, &mut |part, weight| edges.push((part, weight))));
        }
        edges
    }

    /// Calls `found` with each symbol of an alternative, and the most that the alternative can need after it.
    fn parts(&self, dot: DotId, found: &mut dyn FnMut(SymbolId, u64)) {
        if let Dot::Loop { item, .. } = self.dots[dot as usize] {
            found(item, self.rest(dot, 1));
        }
        sequence(&self.dots[dot as usize..]).zip(dot + 1..).for_each(|(part, after)| found(part, self.rest(after, 0)));
    }

    /// How many times its cost a slot can take, when the terminal before it rules out its cheapest alternative.
    fn separator_factor(&self) -> u64 {
        let Some(adjacency) = &self.adjacency else { return 1 };
        let costs = |wanted: bool| {
            let symbols = adjacency.choices.iter().filter(move |choice| *choice.1 == wanted).map(|choice| *choice.0);
            symbols.filter(|&symbol| self.symbol(symbol).cost != IMPOSSIBLE).map(|symbol| {
                let admitted =
                    (0..adjacency.restrictions.len() as u32).filter_map(|it| self.shortest_after(it, symbol));
                let least = self.symbol(symbol).cost;
                (least, admitted.map(|dot| self.rest(dot, 0)).fold(least, u64::max))
            })
        };
        let longer_gap = costs(false).map(|(least, most)| most - least).max().unwrap_or(0);
        costs(true).map(|(least, most)| (most + longer_gap).div_ceil(least.max(1))).fold(1, u64::max)
    }
}
