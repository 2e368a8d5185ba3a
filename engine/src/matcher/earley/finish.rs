//! Short endings of a grammar's state.

use super::chart::{ContextId, EMPTY_CONTEXT};
use super::recogniser::Recogniser;
use super::state::State;
use super::table::{Dot, DotId, SymbolId, Table, sequence};
use super::terminal::{TerminalKind, length};
use crate::matcher::Segment;
use crate::matcher::Store;

impl Recogniser {
    /// A short ending for `state`: the rest of one terminal, and then the shortest way through the rules.
    pub fn finish(&self, store: &mut Store, state: &State) -> Vec<Segment> {
        store.try_out(|store| {
            let mut best = (store.grammar.chart(state).cost(state.ready), Vec::new(), state.ready);
            for index in state.threads.range() {
                let thread = store.grammar.threads[index];
                let after = store.grammar.chart(state).cost(thread.then);
                let Some((machine, inner)) = self.resume(store, &thread).filter(|_| after < best.0) else { continue };
                let segments = machine.finish(store, &inner);
                if length(&segments) + after < best.0 {
                    best = (length(&segments) + after, segments, thread.then);
                }
            }
            let (_, mut segments, context) = best;
            self.finish_context(store, state, context, &mut segments);
            // An ending that happens to open a think block has to close it.
            if let Some((marker, then)) = self.opening(store, state)
                && matches!(segments.first(), Some(Segment::Text(text)) if text.starts_with(&marker))
            {
                segments = vec![Segment::Text(marker)];
                self.finish_context(store, state, then, &mut segments);
            }
            segments
        })
    }

    /// Appends the shortest ending of `context` to `segments`.
    fn finish_context(&self, store: &mut Store, state: &State, mut context: ContextId, segments: &mut Vec<Segment>) {
        // The symbols still to be written, last first, each with how many times.
        let mut pending = Vec::new();
        // The class of the terminal that was written last, unless anything may touch that.
        let mut class = None;
        while context != EMPTY_CONTEXT && store.grammar.chart(state).cost(context) > 0 {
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
                match symbol.terminal.as_ref().map(|terminal| &terminal.kind) {
                    None => {
                        let admitted = class.and_then(|class| self.table.shortest_after(class, id));
                        self.push_rest(admitted.unwrap_or(symbol.shortest), 0, &mut pending);
                        continue;
                    }
                    Some(TerminalKind::Tokens(tokens)) => segments.push(Segment::Token(tokens.few[0])),
                    Some(TerminalKind::Machine(machine)) => store.try_out(|store| {
                        let start = machine.start(store);
                        machine.finish(store, &start).into_iter().for_each(|segment| append(segments, segment));
                    }),
                    Some(TerminalKind::Unknown) => {}
                }
                class = self.table.adjacency.as_ref().and_then(|adjacency| adjacency.class_of(id));
            }
            context = item.then;
        }
    }

    /// Pushes the symbols that a rule still needs from `dot` on, last first, each with how many times.
    fn push_rest(&self, dot: DotId, count: u32, pending: &mut Vec<(SymbolId, u32)>) {
        let (dots, start) = (&self.table.dots[dot as usize..], pending.len());
        if let Dot::Loop { item, min, .. } = dots[0] {
            pending.push((item, min.saturating_sub(count)));
        }
        pending.extend(sequence(dots).map(|symbol| (symbol, 1)));
        pending[start..].reverse();
    }

    /// Bytes for a random walk: the rest of one active terminal, or a [detour](crate::matcher::Machine::detour) in it.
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
            Some(Segment::Text(text)) => text,
            _ => Vec::new(),
        }
    }
}

/// Appends a segment. Neighbouring texts are joined, since a token may span two terminals.
fn append(segments: &mut Vec<Segment>, segment: Segment) {
    match (segments.last_mut(), segment) {
        (Some(Segment::Text(text)), Segment::Text(more)) => text.extend(more),
        (_, segment) => segments.push(segment),
    }
}
