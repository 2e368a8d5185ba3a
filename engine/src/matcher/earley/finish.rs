//! Short endings of a grammar's state, and the signatures under which they are remembered.

use super::chart::{ContextId, EMPTY_CONTEXT};
use super::recogniser::Recogniser;
use super::state::State;
use super::table::{Dot, DotId, SymbolId, Table, sequence};
use super::terminal::{Leaf, TerminalKind};
use crate::json::{Signature, Signatures, Subject};
use crate::matcher::{Ending, EndingPath, Endings, Segment, Store};

impl Recogniser {
    /// A short ending for `state`, and then `tail`: the rest of one terminal, and the shortest way through the rules.
    pub fn ending(&self, store: &mut Store, state: &State, endings: &mut Endings, tail: Ending) -> Ending {
        store.try_out(|store| {
            let is_ready = state.ready != EMPTY_CONTEXT;
            let mut best = is_ready.then(|| self.context_ending(store, state, state.ready, endings, tail));
            for index in state.threads.range() {
                let thread = store.grammar.threads[index];
                let Some((machine, inner)) = self.resume(store, &thread).filter(|_| best != Some(tail)) else {
                    continue;
                };
                let after = self.context_ending(store, state, thread.then, endings, tail);
                let ending =
                    machine.ending_as(store, &inner, endings, after, self.terminal(thread.terminal).takes_markers);
                if best.is_none_or(|best| endings.len(ending) < endings.len(best)) {
                    best = Some(ending);
                }
            }
            let best = best.unwrap_or(tail);
            // An ending that happens to open a think block has to close it.
            match self.openings(store, state).into_iter().find(|opening| endings.starts_with(best, &opening.0)) {
                Some((marker, then)) => {
                    let (rest, mut path) =
                        (self.context_ending(store, state, then, endings, tail), EndingPath::default());
                    path.push_text(&marker, false);
                    endings.join(store, path, rest, tail)
                }
                None => best,
            }
        })
    }

    /// The shortest ending of `context`, and then `tail`.
    fn context_ending(
        &self,
        store: &mut Store,
        state: &State,
        mut context: ContextId,
        endings: &mut Endings,
        tail: Ending,
    ) -> Ending {
        let (mut path, mut rest) = (EndingPath::default(), tail);
        // The symbols still to be written, last first, each with how many times.
        let mut pending = Vec::new();
        // The class of the terminal that was written last, unless anything may touch that.
        let mut class = None;
        while context != EMPTY_CONTEXT && store.grammar.chart(state).cost(context) > 0 {
            let signature = endings.signatures.intern(Subject::GrammarContext, &mut |Signatures { words, .. }| {
                words.extend([state.chart, context, class.unwrap_or(u32::MAX)].map(u64::from));
                Some(())
            });
            let (Some(signature), Some(item)) = (signature, store.grammar.chart(state).best(context)) else { break };
            if let Some(known) = endings.known(signature, tail) {
                rest = known;
                break;
            }
            path.push_state(signature);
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
                    Some(TerminalKind::Tokens(tokens)) => path.push_segment(&Segment::Token(tokens.few[0]), false),
                    Some(TerminalKind::Machine(machine)) => store.try_out(|store| {
                        let (start, is_fixed) =
                            (machine.start(store), matches!(self.leaf(id), Some(Leaf::FixedText(_))));
                        machine.finish(store, &start).iter().for_each(|segment| path.push_segment(segment, is_fixed));
                    }),
                    Some(TerminalKind::Unknown) => {}
                }
                class = self.table.adjacency.as_ref().and_then(|adjacency| adjacency.class_of(id));
            }
            context = item.then;
        }
        endings.join(store, path, rest, tail)
    }

    /// Contexts are shared by content, so they and the threads' own signatures name a state's future.
    pub fn signature(&self, store: &Store, state: &State, signatures: &mut Signatures) -> Option<Signature> {
        signatures.intern(Subject::Grammar, &mut |signatures| {
            signatures.words.extend([state.chart, state.ready].map(u64::from));
            for thread in &store.grammar.threads[state.threads.range()] {
                let machine = self.terminal(thread.terminal).machine()?;
                let inner = machine.signature(store, &store.grammar.state_of(thread)?, signatures)?;
                signatures.words.extend([thread.terminal, thread.then, inner].map(u64::from));
            }
            Some(())
        })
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
            Some(Segment::Text(text) | Segment::Marked(text)) => text,
            _ => Vec::new(),
        }
    }
}
