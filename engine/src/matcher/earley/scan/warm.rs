//! Fills a grammar's tables with no output to follow.
//!
//! Tokens start in a state of a terminal, or right after one. What is left of them when a symbol ends goes on after
//! each use of that symbol in the rules. Following that to its end finds every passage that a mask can need, but for
//! the counts of repeats and the lengths of texts.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::Env;
use super::shared::MAX_BYTES;
use super::tables::{ALL_TOKENS, Access, FrontierId, Key, NO_FRONTIER};
use crate::Vocabulary;
use crate::automata::dfa::{Dfa, StateId};
use crate::automata::length_bounded::LengthBoundedState;
use crate::automata::reader::ReaderState;
use crate::matcher::earley::recogniser::Recogniser;
use crate::matcher::earley::table::{Dot, DotId, SymbolId, Table};
use crate::matcher::{Machine, Store};
use crate::util::bits::ByteSet;
use crate::util::memory::Pool;

/// Of each terminal, only this many states are warmed: those nearest to its start.
const MAX_STATES: usize = 200;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Task {
    /// Tokens that start in this state of a terminal, at this length.
    Inside(SymbolId, StateId, u32),
    /// Tokens that go on after a symbol.
    After(SymbolId, FrontierId),
    /// Tokens that go on in the rest of a rule.
    At(Key),
}

struct Warming {
    pending: VecDeque<Task>,
    seen: FxHashSet<Task>,
    /// For each symbol, the dot and the count after each of its uses.
    uses: Vec<Vec<(DotId, u32)>>,
}

impl Recogniser {
    /// Works out the passages that masks may need, those of the shortest way from a token's start first, until about
    /// `work` units are spent or the tables are half full. Returns the units that it spent. Guides can step meanwhile.
    /// A byte of `follow` can come after the grammar.
    pub fn warm(&self, vocabulary: &Vocabulary, pool: &Pool, follow: ByteSet, work: u64) -> u64 {
        let store = &mut Store::default();
        let env = &mut Env { grammar: self, vocabulary, pool, store, follow };
        let (mut warming, mut identity) = (Warming::new(&self.table), None);
        while !warming.pending.is_empty() && env.store.output.work.done() < work {
            self.tables.write_when_idle(env, &mut |env, tables| {
                // The numbers of frontiers mean nothing to the tables that have taken the place of the first.
                if *identity.get_or_insert(tables.identity) != tables.identity || tables.bytes() > MAX_BYTES / 2 {
                    warming.pending.clear();
                }
                let until = env.store.output.work.done() + 500;
                while env.store.output.work.done() < until {
                    let task = warming.pending.pop_front()?;
                    env.store.output.work.charge(1);
                    warming.run(env, tables, task)?;
                }
                Some(())
            });
        }
        env.store.output.work.done()
    }

    /// The terminals that are machines with caches of their own, each with the bytes that can come after it.
    pub fn nested_machines(&self, follow: ByteSet) -> impl Iterator<Item = (&Machine, ByteSet)> {
        self.table.symbols.iter().filter_map(move |symbol| {
            let terminal = symbol.terminal.as_ref().filter(|terminal| terminal.reader().is_none())?;
            Some((terminal.machine()?, symbol.follow_before(follow)))
        })
    }
}

impl Warming {
    fn new(table: &Table) -> Self {
        let (pending, seen) = Default::default();
        let mut warming = Self { pending, seen, uses: vec![Vec::new(); table.symbols.len()] };
        for (dot, kind) in (0..).zip(&table.dots) {
            match *kind {
                Dot::Before(symbol) => warming.uses[symbol as usize].push((dot + 1, 0)),
                // The first rounds, and the first after which the repeat may end.
                Dot::Loop { item, min, max } => {
                    let counts = [1, 2, 3, min].into_iter().filter(|count| (1..=max).contains(count));
                    warming.uses[item as usize].extend(counts.map(|count| (dot, count)));
                }
                _ => {}
            }
        }
        for (id, symbol) in (0..).zip(&table.symbols) {
            if let Some(terminal) = &symbol.terminal {
                warming.pending.extend(terminal.reader().map(|_| Task::Inside(id, Dfa::START, 0)));
            }
        }
        warming
    }

    fn add(&mut self, task: Task) {
        if self.seen.insert(task) {
            self.pending.push_back(task);
        }
    }

    /// Adds the tokens that go on after a terminal, with its class.
    fn after(&mut self, env: &mut Env<'_>, tables: &mut Access<'_>, id: SymbolId, from: FrontierId) -> Option<()> {
        let next = match env.grammar.table.adjacency.as_ref().and_then(|adjacency| adjacency.class_of(id)) {
            Some(count) => tables.passage(env, Key { dot: Table::AFTER, count, from })?.next,
            None => from,
        };
        self.add(Task::After(id, next));
        Some(())
    }

    fn run(&mut self, env: &mut Env<'_>, tables: &mut Access<'_>, task: Task) -> Option<()> {
        let table = &env.grammar.table;
        match task {
            Task::Inside(id, state, length) => {
                let automaton = env.grammar.terminal(id).reader()?.automaton;
                let at = ReaderState { at: LengthBoundedState { state, length }, ..ReaderState::default() };
                if length == 0 {
                    self.after(env, tables, id, ALL_TOKENS)?;
                    self.add_states(env, id);
                } else if automaton.dfa.longest(state) > 0 {
                    let root = env.vocabulary.usable().root();
                    let next = tables.passage_from_inside(env, id, at, root, ALL_TOKENS)?.next;
                    self.after(env, tables, id, next)?;
                }
            }
            Task::After(_, NO_FRONTIER) => {}
            Task::After(symbol, from) => {
                for index in 0..self.uses[symbol as usize].len() {
                    let (dot, count) = self.uses[symbol as usize][index];
                    let count = table.count_within(dot, count, tables.frontier(from).height);
                    self.add(Task::At(Key { dot, count, from }));
                }
            }
            Task::At(key @ Key { dot, count, from }) => {
                let bytes = tables.frontier(from).bytes;
                let has_first = !bytes.intersection(table.first(dot)).is_empty();
                let next = if has_first { tables.passage(env, key)?.next } else { NO_FRONTIER };
                if let Some(owner) = table.owner(dot) {
                    self.add(Task::After(owner, next));
                    if table.rest(dot, count) == 0 && !bytes.intersection(env.follow_of(owner)).is_empty() {
                        self.add(Task::After(owner, from));
                    }
                }
            }
        }
        Some(())
    }

    /// Adds the states of a terminal that are nearest to its start.
    fn add_states(&mut self, env: &Env<'_>, id: SymbolId) {
        let Some(reader) = env.grammar.terminal(id).reader() else { return };
        for at in reader.automaton.first_states(env.vocabulary.usable().root().height(), MAX_STATES) {
            self.add(Task::Inside(id, at.state, at.length));
        }
    }
}
