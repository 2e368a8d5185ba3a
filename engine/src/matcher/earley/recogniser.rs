//! The machine for grammars and compositions.
//!
//! A state is a set of *threads*, each a terminal that is partly read, and the context in which new terminals start.
//! A terminal that can end both ends and goes on, so no text is lost to greedy lexing.

use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;

use super::adjacency::Adjacency;
use super::chart::{Chart, ContextId, EMPTY_CONTEXT};
use super::inspect::SymbolSource;
use super::scan::SharedTables;
use super::state::{Arena, Progress, State, Thread};
use super::table::{Definition, IMPOSSIBLE, SymbolId, Table};
use super::terminal::{Leaf, Terminal, TerminalKind, Tokens, WholeTokens};
use crate::automata::dfa::UNBOUNDED;
use crate::automata::ending_bound::EndingBound;
use crate::automata::reader::{Reader, ReaderState};
use crate::matcher::Store;
use crate::matcher::{self, Machine, Segment};
use crate::util::bits::ByteSet;
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;
use crate::util::memo::Identity;
use crate::util::memory::Charge;
use crate::util::sort::CompactSort;
use crate::util::span::Span;
use crate::{TokenId, Vocabulary};

/// Symbols and their definitions, for any vocabulary.
#[derive(Clone, Debug)]
pub(crate) struct Rules {
    pub definitions: Vec<Definition<Leaf>>,
    pub start: SymbolId,
    /// Where each symbol was written, indexed by symbol. Empty for a composition.
    pub symbol_sources: Vec<SymbolSource>,
    /// `None` if any terminal may touch any other.
    pub adjacency: Option<Arc<Adjacency>>,
}

/// A shared [`Recogniser`], which is cheap to clone.
#[derive(Clone, Debug)]
pub(crate) struct GrammarMachine(Arc<Recogniser>);

/// A grammar's rules with their table, either for no vocabulary or narrowed to one.
#[derive(Debug)]
pub(crate) struct Recogniser {
    identity: Identity,
    rules: Arc<Rules>,
    pub(super) table: Table,
    /// What masks have worked out, which holds for the one vocabulary that it is narrowed to.
    pub(super) tables: SharedTables,
    has_tokens: bool,
    has_think_blocks: bool,
    /// Whether some free text, here or in a part, has a limit on its tokens.
    pub(super) has_token_limits: bool,
    /// The vocabulary that it is narrowed to, if some terminal [takes markers](Terminal::takes_markers).
    pub(super) marker_vocabulary: Option<Vocabulary>,
    pub(super) unfused: OnceLock<Option<GrammarMachine>>,
    pub(in crate::matcher) ending_bound: OnceLock<EndingBound>,
    /// The most bytes for each unit of a context's cost. `None` if one thread does not bound a state's ending.
    pub(super) thread_bound: OnceLock<Option<u64>>,
    /// Counts `rules`, which the machines that are bound to a vocabulary share.
    rules_charge: Arc<Charge>,
    _table_charge: Charge,
}

/// The state after a step, in the making.
#[derive(Default)]
struct Next {
    threads: SmallVec<[Thread; 8]>,
    ready: ContextId,
    /// What goes on after the opening markers that end here.
    opened: ContextId,
}

impl Rules {
    /// An estimate of their memory, without the machines of the terminals, which count themselves.
    fn bytes(&self) -> usize {
        let leaf_bytes =
            |it: &Definition<Leaf>| if let Definition::Terminal(leaf) = it { leaf.heap_bytes() } else { 0 };
        let definitions = self.definitions.iter().map(|it| size_of_val(it) + it.bytes() + leaf_bytes(it));
        // A rule's name is shared by its symbols, and is counted once for each run of them.
        let rules =
            self.symbol_sources.chunk_by(|a, b| a.rule.as_ref().map(Arc::as_ptr) == b.rule.as_ref().map(Arc::as_ptr));
        let names =
            rules.filter_map(|symbols| symbols[0].rule.as_deref()).map(|rule| size_of_val(rule) + rule.name.len());
        definitions.chain(names).sum::<usize>()
            + size_of_val(&self.symbol_sources[..])
            + self.adjacency.as_deref().map_or(0, Adjacency::heap_bytes)
    }

    /// The table of these rules, with each leaf made into a terminal by `terminal`, and the charge for its memory.
    fn table<E: From<TooLarge>>(
        &self,
        cx: &CompileContext<'_>,
        mut terminal: impl FnMut(SymbolId, &Leaf) -> Result<Definition<Terminal>, E>,
    ) -> Result<(Table, Charge), E> {
        let bytes = size_of::<Recogniser>() + self.definitions.iter().map(Definition::table_bytes).sum::<usize>();
        // The passes that build the table take up to twice as much again.
        let (charge, _passes) = (cx.charge(bytes)?, cx.charge(2 * bytes)?);
        let definitions = (0..).zip(&self.definitions).map(|(id, definition)| match definition {
            Definition::Terminal(leaf) => terminal(id, leaf),
            Definition::Choice(alternatives) => Ok(Definition::Choice(alternatives.clone())),
            &Definition::Repeat { item, min, max } => Ok(Definition::Repeat { item, min, max }),
        });
        let definitions: Vec<_> = definitions.collect::<Result<_, E>>()?;
        let is_ignored = |&id: &SymbolId| {
            self.symbol_sources[id as usize].rule.is_none()
                && matches!(definitions[id as usize], Definition::Terminal(_))
        };
        let ignored = (0..self.symbol_sources.len() as SymbolId).filter(is_ignored).take(u32::BITS as usize).collect();
        Ok((Table::new(definitions, self.start, self.adjacency.clone(), ignored), charge))
    }

    /// For each symbol, whether anything can come after it.
    fn followed(&self) -> Vec<bool> {
        let (mut followed, mut pending) = (vec![false; self.definitions.len()], Vec::<SymbolId>::new());
        for definition in &self.definitions {
            match definition {
                Definition::Choice(all) => pending.extend(all.iter().flat_map(|parts| parts.iter().rev().skip(1))),
                Definition::Repeat { item, max: 2.., .. } => pending.push(*item),
                _ => {}
            }
        }
        while let Some(id) = pending.pop() {
            match &self.definitions[id as usize] {
                _ if std::mem::replace(&mut followed[id as usize], true) => {}
                Definition::Choice(alternatives) => pending.extend(alternatives.iter().flatten()),
                Definition::Repeat { item, .. } => pending.push(*item),
                Definition::Terminal(_) => {}
            }
        }
        followed
    }
}

impl GrammarMachine {
    pub fn new(rules: Rules, cx: &CompileContext<'_>) -> Result<Self, TooLarge> {
        let charge = cx.charge(rules.bytes())?;
        let table = rules.table(cx, |_, leaf| Ok::<_, TooLarge>(leaf.unbound(cx)))?;
        // A terminal that could not be built matches nothing.
        cx.check()?;
        Ok(Self::with_table(Arc::new(rules), Arc::new(charge), table, None))
    }

    fn with_table(
        rules: Arc<Rules>,
        rules_charge: Arc<Charge>,
        (table, _table_charge): (Table, Charge),
        vocabulary: Option<&Vocabulary>,
    ) -> Self {
        let terminals = || table.symbols.iter().filter_map(|symbol| symbol.terminal.as_ref());
        let has_token_limits = rules.definitions.iter().any(|definition| match definition {
            Definition::Terminal(Leaf::Part(part)) => {
                matches!(part.machine(), Machine::Grammar(it) if it.has_token_limits)
            }
            Definition::Terminal(leaf) => leaf.max_tokens().is_some(),
            _ => false,
        });
        let has_tokens = has_token_limits || terminals().any(Terminal::has_tokens);
        let marker_vocabulary = vocabulary.filter(|_| terminals().any(|terminal| terminal.takes_markers)).cloned();
        let has_think_blocks =
            rules.definitions.iter().any(|it| matches!(it, Definition::Terminal(Leaf::ThinkBlock(..))));
        Self(Arc::new(Recogniser {
            identity: Identity::fresh(),
            rules,
            table,
            tables: SharedTables::default(),
            has_tokens,
            has_think_blocks,
            has_token_limits,
            marker_vocabulary,
            unfused: OnceLock::new(),
            ending_bound: OnceLock::new(),
            thread_bound: OnceLock::new(),
            rules_charge,
            _table_charge,
        }))
    }

    /// This grammar, narrowed to what `vocabulary` can write; or why it can write nothing of it.
    pub fn bind(&self, cx: &CompileContext<'_>, vocabulary: &Vocabulary) -> Result<Self, String> {
        let mut unspellable = None;
        let bound = self.narrow(cx, vocabulary, true, &mut unspellable)?;
        bound.ok_or_else(|| unspellable.unwrap_or_else(|| "even the shortest text is too long".into()))
    }

    /// This grammar narrowed to a vocabulary, or `None` if no text is left. The arguments are those of [`Leaf::bind`].
    pub(super) fn narrow(
        &self,
        cx: &CompileContext<'_>,
        vocabulary: &Vocabulary,
        is_final: bool,
        unspellable: &mut Option<String>,
    ) -> Result<Option<Self>, String> {
        let followed = self.rules.followed();
        let table = self
            .rules
            .table(cx, |id, leaf| leaf.bind(cx, vocabulary, is_final && !followed[id as usize], unspellable))?;
        if table.0.lacks_separator() {
            return Err("it has no tokens for the ignored text that keeps two terminals apart".into());
        }
        Ok(Some(Self::with_table(self.rules.clone(), self.rules_charge.clone(), table, Some(vocabulary)))
            .filter(|bound| bound.is_satisfiable()))
    }
}

impl std::ops::Deref for GrammarMachine {
    type Target = Recogniser;

    fn deref(&self) -> &Recogniser {
        &self.0
    }
}

impl Recogniser {
    pub fn rules(&self) -> &Rules {
        &self.rules
    }

    pub fn shortest(&self) -> u64 {
        self.table.symbol(self.table.start).cost
    }

    pub fn is_satisfiable(&self) -> bool {
        self.shortest() != IMPOSSIBLE
    }

    /// Whether it takes a whole token anywhere, or counts tokens. Its state then does not follow from the text alone.
    pub fn has_tokens(&self) -> bool {
        self.has_tokens
    }

    pub fn takes_markers(&self) -> bool {
        self.marker_vocabulary.is_some()
    }

    pub fn has_think_blocks(&self) -> bool {
        self.has_think_blocks
    }

    pub(super) fn leaf(&self, id: SymbolId) -> Option<&Leaf> {
        if let Definition::Terminal(leaf) = &self.rules.definitions[id as usize] { Some(leaf) } else { None }
    }

    #[inline]
    pub(super) fn terminal(&self, id: SymbolId) -> &Terminal {
        self.table.symbol(id).terminal.as_ref().expect("only terminals are started")
    }

    pub fn start(&self, store: &mut Store) -> State {
        let arena = &mut store.grammar;
        let chart = arena.owners.iter().position(|owner| owner.0 == self.identity).unwrap_or_else(|| {
            let (chart, first) = Chart::new(&self.table);
            arena.charts.push(chart);
            arena.owners.push((self.identity, first));
            arena.owners.len() - 1
        });
        State { chart: chart as u32, threads: Span::default(), ready: arena.owners[chart].1 }
    }

    #[inline]
    pub fn accepts(&self, store: &Store, state: &State) -> bool {
        store.grammar.chart(state).cost(state.ready) == 0
    }

    pub fn next_bytes(&self, store: &Store, state: &State) -> ByteSet {
        let threads = store.grammar.threads[state.threads.range()].iter();
        let each = threads.filter_map(|thread| {
            Some(self.terminal(thread.terminal).machine()?.next_bytes(store, &store.grammar.state_of(thread)?))
        });
        each.fold(*store.grammar.chart(state).first(state.ready), ByteSet::union)
    }

    /// Calls `visit` with the threads, and with a fresh one for each terminal that can start.
    #[inline]
    pub(super) fn each_thread(&self, store: &mut Store, state: &State, mut visit: impl FnMut(&mut Store, Thread)) {
        for index in state.threads.range() {
            visit(store, store.grammar.threads[index]);
        }
        for index in store.grammar.charts[state.chart as usize].expand(&self.table, state.ready) {
            visit(store, Thread::fresh(store.grammar.chart(state).starts[index], store.output.text.len()));
        }
    }

    /// The machine of a thread's terminal, if it has one, and its state.
    pub(super) fn resume(&self, store: &mut Store, thread: &Thread) -> Option<(&Machine, matcher::State)> {
        let machine = self.terminal(thread.terminal).machine()?;
        Some((machine, store.grammar.state_of(thread).unwrap_or_else(|| machine.start(store))))
    }

    /// Reads `byte`, the last of the store's text.
    pub fn step(&self, store: &mut Store, state: &State, byte: u8) -> Option<State> {
        store.output.work.charge(1 + state.threads.range().len());
        if store.output.work.is_over_limit() {
            return None;
        }
        let mut next = Next::default();
        for index in state.threads.range() {
            self.step_thread(store, state, store.grammar.threads[index], byte, &mut next);
        }
        if store.grammar.chart(state).first(state.ready).contains(byte) {
            for index in store.grammar.charts[state.chart as usize].expand_for(&self.table, state.ready, byte) {
                let start = store.grammar.chart(state).starts[index];
                if self.terminal(start.terminal).first.contains(byte) {
                    self.step_thread(store, state, Thread::fresh(start, store.output.text.len() - 1), byte, &mut next);
                }
            }
        }
        self.commit(store, state, next)
    }

    #[inline]
    fn step_thread(&self, store: &mut Store, state: &State, thread: Thread, byte: u8, next: &mut Next) {
        if store.is_in_marker && !self.terminal(thread.terminal).takes_markers {
            return;
        }
        if let Some(Machine::Text(lexeme, _)) = self.terminal(thread.terminal).machine() {
            let at = if let Progress::Text(at) = thread.progress { at } else { ReaderState::default() };
            let Some(mut at) = lexeme.reader().step(at, byte) else { return };
            let automaton = lexeme.automaton();
            if automaton.max == UNBOUNDED {
                at.at.length = at.at.length.min(automaton.min);
            }
            if lexeme.reader().accepts(at) {
                let ended = if self.is_opening(thread.terminal) { &mut next.opened } else { &mut next.ready };
                *ended = store.grammar.charts[state.chart as usize].union(&self.table, *ended, thread.then);
            }
            if automaton.dfa.longest(at.at.state) > 0 && at.at.length < automaton.max {
                next.threads.push(Thread { progress: Progress::Text(at), ..thread });
            }
        } else if let Some((machine, inner)) = self.resume(store, &thread)
            && let Some(inner) = machine.step(store, &inner, byte)
        {
            self.keep_nested(store, state, thread, inner, next);
        }
    }

    /// Adds to `next` a thread whose machine has reached the state `inner`, and what follows it if it can end there.
    fn keep_nested(&self, store: &mut Store, state: &State, thread: Thread, inner: matcher::State, next: &mut Next) {
        let Some(machine) = self.terminal(thread.terminal).machine() else { return };
        if machine.accepts(store, &inner) {
            self.end(store, state, thread.then, next);
            if machine.next_bytes(store, &inner).is_empty() && machine.whole_tokens(store, &inner).is_empty() {
                return;
            }
        }
        next.threads.push(Thread { progress: Progress::Nested(store.grammar.states.len() as u32), ..thread });
        store.grammar.states.push(inner);
    }

    /// Notes that a terminal has ended, so that the context `then` goes on.
    #[inline]
    fn end(&self, store: &mut Store, state: &State, then: ContextId, next: &mut Next) {
        next.ready = store.grammar.charts[state.chart as usize].union(&self.table, next.ready, then);
    }

    /// Stores `next` as a state, or gives `None` if nothing goes on in it. Once a think block has been opened, every
    /// other parse is dropped.
    #[inline]
    fn commit(&self, store: &mut Store, state: &State, mut next: Next) -> Option<State> {
        if next.opened != EMPTY_CONTEXT {
            next = Next { ready: next.opened, ..Next::default() };
        }
        if next.threads.is_empty() && next.ready == EMPTY_CONTEXT {
            return None;
        }
        let arena = &mut store.grammar;
        if next.threads.len() > 1 {
            self.merge(arena, state, &mut next.threads);
        }
        store.output.work.charge(arena.charts[state.chart as usize].take_work());
        let start = arena.threads.len() as u32;
        arena.threads.extend_from_slice(&next.threads);
        Some(State { threads: Span { start, end: arena.threads.len() as u32 }, ready: next.ready, ..*state })
    }

    /// Makes one thread of those that will read the same bytes, so that ambiguity does not pile them up.
    fn merge(&self, arena: &mut Arena, state: &State, threads: &mut SmallVec<[Thread; 8]>) {
        threads.compact_sort_unstable_by_key(|thread| match thread.progress {
            Progress::Text(at) => (thread.terminal, at.at.state, at.at.length, thread.started_at),
            _ => (thread.terminal, 0, 0, thread.started_at),
        });
        threads.dedup_by(|next, kept| {
            let is_same = (next.terminal, next.tokens) == (kept.terminal, kept.tokens)
                && match (self.terminal(kept.terminal).machine(), next.progress, kept.progress) {
                    (Some(Machine::Text(lexeme, _)), Progress::Text(a), Progress::Text(b)) => {
                        a == b || (next.then == kept.then && covers(lexeme.reader(), b, a))
                    }
                    (_, Progress::Nested(a), Progress::Nested(b)) => arena.is_same(a, b),
                    _ => false,
                };
            if is_same {
                kept.then = arena.charts[state.chart as usize].union(&self.table, kept.then, next.then);
            }
            is_same
        });
    }

    /// The state that goes on wherever either does.
    pub fn either(&self, store: &mut Store, a: Option<State>, b: Option<State>) -> Option<State> {
        let (Some(a), Some(b)) = (&a, &b) else { return a.or(b) };
        let threads = [a, b].into_iter().flat_map(|state| &store.grammar.threads[state.threads.range()]);
        let mut next = Next { threads: threads.copied().collect(), ready: a.ready, opened: EMPTY_CONTEXT };
        self.end(store, a, b.ready, &mut next);
        self.commit(store, a, next)
    }

    /// Calls `visit` with each set of whole tokens that may come next.
    pub(super) fn each_token_set(&self, store: &mut Store, state: &State, visit: &mut dyn FnMut(&Tokens)) {
        if !self.has_tokens {
            return;
        }
        self.each_thread(store, state, |store, thread| match &self.terminal(thread.terminal).kind {
            TerminalKind::Tokens(tokens) => visit(tokens),
            TerminalKind::Machine(Machine::Grammar(inner)) if inner.has_tokens => {
                if let Some((_, matcher::State::Grammar(state))) = self.resume(store, &thread) {
                    inner.each_token_set(store, &state, visit);
                }
            }
            _ => {}
        });
    }

    /// Some of the tokens that may come next as a whole: all of them, or at least two.
    pub fn whole_tokens(&self, store: &mut Store, state: &State) -> Vec<TokenId> {
        let mut found = Vec::new();
        self.each_token_set(store, state, &mut |tokens| found.extend(&tokens.few));
        self.markers(store, state, &mut |tokens| found.extend(tokens));
        found.sort_unstable();
        found.dedup();
        found
    }

    pub fn whole_token_sets(&self, store: &mut Store, state: &State) -> WholeTokens {
        let mut all = WholeTokens::default();
        self.each_token_set(store, state, &mut |tokens| tokens.add_to(&mut all));
        self.markers(store, state, &mut |tokens| all.listed.extend(tokens));
        all
    }

    /// Whether a set of tokens that may come next names `token`, even if that would break a character.
    pub fn lists_whole(&self, store: &mut Store, state: &State, token: TokenId) -> bool {
        let mut found = false;
        self.each_token_set(store, state, &mut |tokens| found |= tokens.lists(token));
        found
    }

    /// Reads a token as a whole, not by its bytes.
    pub fn step_whole(&self, store: &mut Store, state: &State, token: TokenId) -> Option<State> {
        let mut next = Next::default();
        self.each_thread(store, state, |store, thread| match &self.terminal(thread.terminal).kind {
            TerminalKind::Tokens(tokens) if tokens.contains(token) => self.end(store, state, thread.then, &mut next),
            TerminalKind::Machine(Machine::Grammar(inner)) if inner.has_tokens => {
                if let Some((_, matcher::State::Grammar(at))) = self.resume(store, &thread)
                    && let Some(at) = inner.step_whole(store, &at, token)
                {
                    self.keep_nested(store, state, thread, matcher::State::Grammar(at), &mut next);
                }
            }
            _ => {}
        });
        self.commit(store, state, next)
    }

    #[inline]
    pub(super) fn is_opening(&self, terminal: SymbolId) -> bool {
        self.has_think_blocks
            && matches!(self.rules.definitions[terminal as usize], Definition::Terminal(Leaf::OpeningMarker(_)))
    }

    /// The texts that would open a think block from here, each with what goes on after it. None begins another.
    pub(super) fn openings(&self, store: &mut Store, state: &State) -> Vec<(Vec<u8>, ContextId)> {
        let mut found = Vec::new();
        if self.has_think_blocks {
            self.each_thread(store, state, |store, thread| {
                if self.is_opening(thread.terminal)
                    && let Some((machine, inner)) = self.resume(store, &thread)
                    && let Some(Segment::Text(text)) = machine.finish(store, &inner).pop()
                {
                    found.push((text, thread.then));
                }
            });
        }
        found
    }

    /// The think block that is open here, with its state.
    pub fn think_block(&self, store: &mut Store, state: &State) -> Option<(&Machine, matcher::State)> {
        let mut found = None;
        if self.has_think_blocks {
            self.each_thread(store, state, |store, thread| {
                if let Definition::Terminal(Leaf::ThinkBlock(..)) = self.rules.definitions[thread.terminal as usize] {
                    found = found.or_else(|| self.resume(store, &thread));
                }
            });
        }
        found
    }
}

/// Whether `shorter` takes every text that `longer` does, since they differ only in a length that is enough in both.
fn covers(reader: Reader<'_>, shorter: ReaderState, longer: ReaderState) -> bool {
    (shorter.at.state, shorter.decoder) == (longer.at.state, longer.decoder)
        && (reader.automaton.min..=longer.at.length).contains(&shorter.at.length)
}
