//! What a symbol does with the tokens below a trie node.
//!
//! This is a memoising top-down parser whose input is the trie, so that one pass reads all tokens. A symbol's match at
//! a place is the tokens that end inside it and the places at which it can end. It holds in every context, since every
//! dot lies on the way to an ending. The symbols that are left-recursive in each other are matched together, as in
//! Earley's algorithm. Nothing recurses, so rules may nest to any depth.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Env;
use super::tables::{Place, Tables, map_bytes};
use super::token_groups::{NO_TOKENS, Tokens};
use crate::matcher::earley::table::{DotId, SymbolId};
use crate::util::bits::{self, ByteSet};
use crate::util::sort::CompactSort;
use crate::util::span::Span;

/// The rest of a rule that takes more [work](crate::util::work) than this is given up. It reads most tokens character by character, and
/// the matches at all their nodes would take many times the memory of the trie.
const MAX_WORK: u64 = 600_000;

/// What becomes of some tokens in a part of a grammar.
#[derive(Default)]
pub(super) struct Outcome {
    /// Those that end inside it.
    pub tokens: Vec<Tokens>,
    /// Where it can end, after at least one byte, while a token goes on that may follow it.
    pub exits: Vec<Place>,
}

/// An [`Outcome`] as it is kept, with its exits in [`Matches::exits`].
#[derive(Clone, Copy)]
struct Match {
    tokens: Tokens,
    exits: Span,
}

/// The matches that have been worked out.
#[derive(Default)]
pub(super) struct Matches {
    known: FxHashMap<(SymbolId, Place), Match>,
    exits: Vec<Place>,
    /// For each terminal that has needed them, its [stopping bytes](Env::stopping_bytes).
    pub stopping_bytes: FxHashMap<SymbolId, ByteSet>,
}

/// A position in a rule that some tokens have got to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Task {
    dot: DotId,
    count: u32,
    at: Place,
}

/// A symbol that is being matched, with those that it is left-recursive in.
#[derive(Clone, Copy)]
struct Frame {
    /// The symbol and where it starts. `None` for the rest of the rule that was asked for.
    start: Option<(SymbolId, Place)>,
    number: u32,
    /// Where its own entries begin in each list of the [`Parser`].
    tasks: usize,
    tokens: usize,
    ends: usize,
    waiting: usize,
}

/// The work on one rest of a rule. Each list is a stack, with the entries of the innermost frame on top.
#[derive(Default)]
struct Parser {
    frames: Vec<Frame>,
    frames_begun: u32,
    tasks: Vec<Task>,
    seen: FxHashSet<(u32, Task)>,
    tokens: Vec<Tokens>,
    ends: Vec<(SymbolId, Place)>,
    /// The tasks that go on wherever a left-recursive symbol ends. Their places are not yet set.
    waiting: Vec<(SymbolId, Task)>,
    /// A buffer for the outcome of a terminal.
    outcome: Outcome,
}

impl Matches {
    pub fn bytes(&self) -> usize {
        map_bytes(&self.known) + map_bytes(&self.stopping_bytes) + self.exits.capacity() * size_of::<Place>()
    }

    fn insert(&mut self, key: (SymbolId, Place), tokens: Tokens, exits: &mut Vec<Place>) -> Match {
        exits.compact_sort();
        exits.dedup();
        let start = self.exits.len() as u32;
        self.exits.append(exits);
        let found = Match { tokens, exits: Span { start, end: self.exits.len() as u32 } };
        self.known.insert(key, found);
        found
    }
}

impl Parser {
    fn begin(&mut self, start: Option<(SymbolId, Place)>) {
        let (tasks, tokens, ends, waiting) = (self.tasks.len(), self.tokens.len(), self.ends.len(), self.waiting.len());
        self.frames_begun += 1;
        self.frames.push(Frame { start, number: self.frames_begun, tasks, tokens, ends, waiting });
    }
}

impl Tables {
    /// The outcome of the rest of a rule at these places, which are in order. `None` if it is given up, or if the limit
    /// on work is passed.
    pub(super) fn match_rest(
        &mut self,
        env: &mut Env<'_>,
        dot: DotId,
        count: u32,
        places: &[Place],
    ) -> Option<Outcome> {
        let mut parser = Parser::default();
        parser.begin(None);
        let outermost = parser.frames[0];
        places.iter().for_each(|&at| self.offer(env, &mut parser, outermost, Task { dot, count, at }));
        let until = env.store.output.work.done() + MAX_WORK;
        while env.store.output.work.done() < until {
            env.store.output.work.charge(1);
            (!env.store.output.work.is_over_limit()).then_some(())?;
            let frame = *parser.frames.last()?;
            if parser.tasks.len() > frame.tasks {
                self.run_task(env, &mut parser, frame);
            } else if let Some((symbol, at)) = frame.start {
                self.end_frame(env, &mut parser, frame, symbol, at);
            } else {
                // The caller passes all of the places on if the rest may be empty.
                let may_be_empty = env.grammar.table.rest(dot, count) == 0;
                let ends = parser.ends.iter().map(|end| end.1);
                let exits = ends.filter(|end| !may_be_empty || places.binary_search(end).is_err()).collect();
                return Some(Outcome { tokens: parser.tokens, exits });
            }
        }
        None
    }

    #[inline]
    fn goes_on(&self, env: &Env<'_>, at: Place, bytes: ByteSet) -> bool {
        self.tries.node(env.vocabulary.usable().root(), at).has_child_in(bytes)
    }

    /// Adds a task to the innermost frame, unless it has been there or no token can go on from it.
    #[inline]
    fn offer(&self, env: &Env<'_>, parser: &mut Parser, frame: Frame, task: Task) {
        let table = &env.grammar.table;
        // Only a task that has read something can come twice, or end its rule.
        let has_read = frame.start.is_none_or(|start| start.1 != task.at);
        let mut bytes = table.first(task.dot);
        if has_read && table.rest(task.dot, task.count) == 0 {
            bytes = bytes.union(env.follow_of_rule(task.dot));
        }
        if self.goes_on(env, task.at, bytes) && (!has_read || parser.seen.insert((frame.number, task))) {
            parser.tasks.push(task);
        }
    }

    /// Does the latest task, or begins a frame for the match that it needs.
    fn run_task(&mut self, env: &mut Env<'_>, parser: &mut Parser, frame: Frame) {
        let (table, top) = (&env.grammar.table, parser.tasks.len() - 1);
        let task @ Task { dot, count, at } = parser.tasks[top];
        let next = table.symbol_at(dot, count).filter(|next| self.goes_on(env, at, table.symbol(next.0).first));
        let mut exits = Span::default();
        if let Some((symbol, dot, count)) = next {
            let scc = &table.symbol(symbol).scc;
            if scc.is_some() && frame.start.is_some_and(|start| start.1 == at && table.symbol(start.0).scc == *scc) {
                parser.waiting.push((symbol, Task { dot, count, at }));
                env.store.output.work.charge(parser.ends.len() - frame.ends);
                for index in frame.ends..parser.ends.len() {
                    if parser.ends[index].0 == symbol {
                        self.offer(env, parser, frame, Task { dot, count, at: parser.ends[index].1 });
                    }
                }
            } else if let Some(found) = self.find_match(env, parser, symbol, at) {
                exits = found;
            } else {
                return self.begin_frame(env, parser, symbol, at);
            }
        }
        parser.tasks.swap_remove(top);
        if let Some((_, dot, count)) = next {
            env.store.output.work.charge(exits.range().len());
            for index in exits.range() {
                self.offer(env, parser, frame, Task { dot, count, at: self.matches.exits[index] });
            }
        }
        if table.can_skip(dot) {
            self.offer(env, parser, frame, Task { dot: dot + 1, ..task });
        } else if table.rest(dot, count) == 0 && frame.start.is_none_or(|start| start.1 != at) {
            self.end_rule(env, parser, frame, task);
        }
    }

    /// Notes that the rule of `task` ends at its place, and goes on with the tasks that wait for that.
    fn end_rule(&self, env: &mut Env<'_>, parser: &mut Parser, frame: Frame, Task { dot, at, .. }: Task) {
        if !self.goes_on(env, at, env.follow_of_rule(dot)) {
            return;
        }
        let symbol = env.grammar.table.owner(dot).unwrap_or(SymbolId::MAX);
        parser.ends.push((symbol, at));
        env.store.output.work.charge(parser.waiting.len() - frame.waiting);
        for index in frame.waiting..parser.waiting.len() {
            if parser.waiting[index].0 == symbol {
                self.offer(env, parser, frame, Task { at, ..parser.waiting[index].1 });
            }
        }
    }

    /// Adds the tokens of a symbol's match to the innermost frame, and gives its exits. `None` if that needs a frame.
    fn find_match(&mut self, env: &mut Env<'_>, parser: &mut Parser, id: SymbolId, at: Place) -> Option<Span> {
        let table = &env.grammar.table;
        let symbol = table.symbol(id);
        if symbol.terminal.is_none() && symbol.ignored != 0 && !self.goes_on(env, at, symbol.first_unignored) {
            // Nearly every rule can begin with ignored text. Where the tokens get no further, the rules do not matter.
            let mut has_exits = false;
            for terminal in bits::ones_of(symbol.ignored.into()).map(|bit| table.ignored[bit]) {
                if self.goes_on(env, at, table.symbol(terminal).first) {
                    has_exits |= !self.find_match(env, parser, terminal, at)?.range().is_empty();
                }
            }
            if !has_exits {
                return Some(Span::default());
            }
        }
        let found = match (&symbol.terminal, table.adjacency.as_deref().zip(at.class())) {
            (None, _) => *self.matches.known.get(&(id, at))?,
            (Some(_), Some((adjacency, class))) if !adjacency.admits(class, id) => return Some(Span::default()),
            (Some(_), _) => self.terminal_match(env, &mut parser.outcome, id, at.with_class(None))?,
        };
        if found.tokens != NO_TOKENS {
            parser.tokens.push(found.tokens);
        }
        Some(found.exits)
    }

    /// `None` if the limit on work is passed.
    fn terminal_match(&mut self, env: &mut Env<'_>, outcome: &mut Outcome, id: SymbolId, at: Place) -> Option<Match> {
        if let Some(&known) = self.matches.known.get(&(id, at)) {
            return Some(known);
        }
        outcome.tokens.clear();
        outcome.exits.clear();
        self.match_terminal(env, id, at, outcome);
        (!env.store.output.work.is_over_limit()).then_some(())?;
        if !outcome.exits.is_empty() {
            let class = env.grammar.table.adjacency.as_ref().and_then(|adjacency| adjacency.class_of(id));
            outcome.exits.iter_mut().for_each(|exit| *exit = exit.with_class(class));
        }
        let tokens = self.groups.join(&outcome.tokens);
        Some(self.matches.insert((id, at), tokens, &mut outcome.exits))
    }

    fn begin_frame(&self, env: &Env<'_>, parser: &mut Parser, symbol: SymbolId, at: Place) {
        let table = &env.grammar.table;
        parser.begin(Some((symbol, at)));
        let frame = parser.frames[parser.frames.len() - 1];
        for &dot in table.left_recursive_with(symbol).iter().flat_map(|&member| &table.symbol(member).alternatives) {
            self.offer(env, parser, frame, Task { dot, count: 0, at });
        }
    }

    /// Keeps the matches of a frame that has no tasks left. Its symbols can each begin with any other, so the same
    /// tokens end inside them all.
    fn end_frame(&mut self, env: &mut Env<'_>, parser: &mut Parser, frame: Frame, symbol: SymbolId, at: Place) {
        let (ends, Outcome { tokens, exits }) = (&parser.ends[frame.ends..], &mut parser.outcome);
        tokens.clear();
        tokens.extend(parser.tokens.drain(frame.tokens..));
        tokens.sort_unstable();
        tokens.dedup();
        let tokens = self.groups.join(tokens);
        for &member in env.grammar.table.left_recursive_with(symbol) {
            env.store.output.work.charge(1 + ends.len());
            exits.clear();
            exits.extend(ends.iter().filter(|end| end.0 == member).map(|end| end.1));
            self.matches.insert((member, at), tokens, exits);
        }
        parser.ends.truncate(frame.ends);
        parser.waiting.truncate(frame.waiting);
        parser.frames.pop();
    }
}

impl Env<'_> {
    /// The bytes that can come after the rule that holds `dot`.
    #[inline]
    fn follow_of_rule(&self, dot: DotId) -> ByteSet {
        self.grammar.table.owner(dot).map_or(self.follow, |symbol| self.follow_of(symbol))
    }
}
