//! Short endings of a grammar's state.

use super::chart::{ContextId, NOWHERE};
use super::recogniser::Recogniser;
use super::state::State;
use super::table::{Dot, DotId, SymbolId, Table, sequence};
use super::terminal::{Matcher, length};
use crate::matcher::Piece;
use crate::matcher::Store;

impl Recogniser {
    pub fn finish(&self, store: &mut Store, state: &State) -> Vec<Piece> {
        store.try_out(|store| {
            let mut best = (store.grammar.chart(state).cost(state.ready), Vec::new(), state.ready);
            for index in state.threads.range() {
                let thread = store.grammar.threads[index];
                let after = store.grammar.chart(state).cost(thread.then);
                let Some((machine, inner)) = self.resume(store, &thread).filter(|_| after < best.0) else { continue };
                let pieces = machine.finish(store, &inner);
                if length(&pieces) + after < best.0 {
                    best = (length(&pieces) + after, pieces, thread.then);
                }
            }
            let (_, mut pieces, context) = best;
            self.finish_context(store, state, context, &mut pieces);
            // An ending that happens to open a think block has to close it.
            if let Some((marker, then)) = self.opening(store, state)
                && matches!(pieces.first(), Some(Piece::Text(text)) if text.starts_with(&marker))
            {
                pieces = vec![Piece::Text(marker)];
                self.finish_context(store, state, then, &mut pieces);
            }
            pieces
        })
    }

    fn finish_context(&self, store: &mut Store, state: &State, mut context: ContextId, pieces: &mut Vec<Piece>) {
        // The symbols still to be written, last first, each with how many times.
        let mut pending = Vec::new();
        // The class of the terminal that was written last, unless anything may touch that.
        let mut class = None;
        while context != NOWHERE && store.grammar.chart(state).cost(context) > 0 {
            let Some(item) = store.grammar.chart(state).best(context) else { return };
            if item.dot == Table::AFTER {
                class = Some(item.count);
            }
            self.push_rest(item.dot, item.count, &mut pending);
            while let Some((id, times)) = pending.pop() {
                let symbol = self.table.symbol(id);
                if times == 0 || symbol.cost == 0 {
                    continue;
                }
                pending.push((id, times - 1));
                match symbol.terminal.as_ref().map(|terminal| &terminal.matcher) {
                    None => {
                        let admitted = class.and_then(|class| self.table.shortest_after(class, id));
                        self.push_rest(admitted.unwrap_or(symbol.shortest), 0, &mut pending);
                        continue;
                    }
                    Some(Matcher::Tokens(tokens)) => pieces.push(Piece::Token(tokens.few[0])),
                    Some(Matcher::Machine(machine)) => store.try_out(|store| {
                        let start = machine.start(store);
                        machine.finish(store, &start).into_iter().for_each(|piece| append(pieces, piece));
                    }),
                    Some(Matcher::Unknown) => {}
                }
                class = self.table.adjacency.as_ref().and_then(|adjacency| adjacency.class_of(id));
            }
            context = item.then;
        }
    }

    fn push_rest(&self, dot: DotId, count: u32, pending: &mut Vec<(SymbolId, u32)>) {
        let (dots, start) = (&self.table.dots[dot as usize..], pending.len());
        if let Dot::Loop { item, min, .. } = dots[0] {
            pending.push((item, min.saturating_sub(count)));
        }
        pending.extend(sequence(dots).map(|symbol| (symbol, 1)));
        pending[start..].reverse();
    }

    /// The rest of one terminal, or a detour inside it.
    pub fn detour(&self, store: &mut Store, state: &State, choose: &mut dyn FnMut(usize) -> usize) -> Vec<u8> {
        let mut threads = Vec::new();
        self.each_thread(store, state, |_, thread| threads.push(thread));
        let thread = threads.get(choose(threads.len()));
        let Some((machine, inner)) = thread.and_then(|thread| self.resume(store, thread)) else { return Vec::new() };
        let detour = machine.detour(store, &inner, choose);
        // Always ending a terminal at once would leave all but its shortest texts unvisited.
        if !detour.is_empty() || choose(3) > 0 {
            return detour;
        }
        match machine.finish(store, &inner).into_iter().next() {
            Some(Piece::Text(text)) => text,
            _ => Vec::new(),
        }
    }
}

/// Texts are joined, since a token may span two terminals.
fn append(pieces: &mut Vec<Piece>, piece: Piece) {
    match (pieces.last_mut(), piece) {
        (Some(Piece::Text(text)), Piece::Text(more)) => text.extend(more),
        (_, piece) => pieces.push(piece),
    }
}
