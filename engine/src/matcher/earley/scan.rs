//! The mask of a grammar's state.
//!
//! Each terminal allows the tokens that stay inside it, mostly from the compiler's cache, and reports where the
//! others leave it for a byte that the grammar lets follow. There the terminals that come next do the same.

use rustc_hash::FxHashSet;

use super::chart::ContextId;
use super::recogniser::Recogniser;
use super::state::{Progress, State, Thread};
use super::terminal::Leaf;
use crate::TokenId;
use crate::automata::decode::Decoder;
use crate::automata::reader::ReaderState;
use crate::mask::MachineExits;
use crate::mask::MaskBuilder;
use crate::matcher::{self, Store};
use crate::util::bits::ByteSet;
use crate::util::span::Span;
use crate::vocabulary::trie::TrieNode;

/// The rests of the tokens that leave a lexeme are merged into a trie of their own. Where terminals overlap, as in
/// `WORD+`, the rests of rests would multiply without end, so after this many merges the bytes are walked one by one.
const MAX_MERGES: u32 = 3;

/// The tokens below a trie node that are still to be tried in a context, after a terminal has ended.
#[derive(Clone, Copy)]
struct Task<'a> {
    node: TrieNode<'a>,
    context: ContextId,
    merges: u32,
}

/// The work of one mask.
struct Scan<'g, 's, 'a> {
    grammar: &'g Recogniser,
    store: &'s mut Store,
    mask: &'s mut MaskBuilder<'a>,
    leaving: &'s mut MachineExits<'a>,
    /// Where tokens leave the terminal that is being scanned.
    inner: MachineExits<'a>,
    tasks: Vec<Task<'a>>,
}

impl Recogniser {
    /// [`Machine::scan`](crate::matcher::Machine::scan) for a grammar.
    pub fn scan<'a>(
        &self,
        store: &mut Store,
        state: &State,
        node: TrieNode<'a>,
        mask: &mut MaskBuilder<'a>,
        leaving: &mut MachineExits<'a>,
    ) {
        let is_whole_mask = node.key() == mask.root().key() && leaving.follow.is_empty();
        let key = self.free_text_key(store, state).filter(|_| is_whole_mask);
        if key.is_some_and(|key| mask.allow_kept(&key)) {
            return;
        }
        let (mark, recording) = (store.mark(), key.map(|key| (key, mask.record())));
        // The tokens that go on past an opening marker are the think block's alone.
        let (mut markers, mut opened) = (Vec::new(), Vec::new());
        for (marker, _) in self.openings(store, state) {
            if let Some(end) = marker.iter().try_fold(node, |node, &byte| node.child(byte))
                && !marker.is_empty()
                && !end.is_leaf()
            {
                markers.push(marker);
                opened.push(end);
            }
        }
        mask.except(&opened, |mask| self.scan_all(store, state, node, mask, leaving));
        for (marker, opened) in markers.into_iter().zip(opened) {
            mask.allow(opened.tokens());
            store.try_out(|store| {
                let state = marker.iter().try_fold(*state, |state, &byte| {
                    store.output.text.push(byte);
                    self.step(store, &state, byte)
                });
                state.inspect(|state| self.scan_all(store, state, opened, mask, leaving));
            });
        }
        store.truncate(mark);
        if let Some((key, recording)) = recording.filter(|_| !store.output.work.is_over_limit()) {
            mask.keep_mask(recording, &key);
        }
    }

    /// All that the mask depends on, if `state` is in free text or a think block and nothing else has begun. Most steps
    /// of a reply are, one after another and in the same state.
    #[inline]
    fn free_text_key(&self, store: &Store, state: &State) -> Option<[u32; 5]> {
        let [Thread { terminal, progress, then, .. }] = store.grammar.threads[state.threads.range()] else {
            return None;
        };
        let place = match (self.leaf(terminal)?, progress) {
            // The length stays zero unless it has a bound.
            (Leaf::AnyText(..) | Leaf::FreeText(..), Progress::Text(at)) => {
                (at.at.length == 0 && at.decoder == Decoder::Idle).then_some(at.at.state)?
            }
            (Leaf::ThinkBlock(..), Progress::Nested(index)) => {
                let matcher::State::Grammar(inner) = store.grammar.states[index as usize] else { return None };
                let is_idle = |it: &Thread| matches!(it.progress, Progress::Text(at) if at == ReaderState::default());
                let threads = &store.grammar.threads[inner.threads.range()];
                (!threads.is_empty() && threads.iter().all(is_idle)).then_some(inner.ready)?
            }
            _ => return None,
        };
        Some([state.chart, state.ready, terminal, then, place])
    }

    /// Scans every terminal of `state`, and then those that tokens run on into. Opening markers get no special care.
    fn scan_all<'a>(
        &self,
        store: &mut Store,
        state: &State,
        node: TrieNode<'a>,
        mask: &mut MaskBuilder<'a>,
        leaving: &mut MachineExits<'a>,
    ) {
        let mut scan = Scan { grammar: self, store, mask, leaving, inner: MachineExits::default(), tasks: Vec::new() };
        scan.threads(state, node, 0);
        let mut done = FxHashSet::default();
        while let Some(task) = scan.tasks.pop().filter(|_| !scan.store.output.work.is_over_limit()) {
            if done.insert((task.node.key(), task.context)) {
                scan.run(task, State { threads: Span::default(), ready: task.context, ..*state });
            }
        }
    }

    /// Allows the tokens that may come next as a whole.
    pub fn allow_whole(&self, store: &mut Store, state: &State, mask: &mut MaskBuilder<'_>) {
        self.each_token_set(store, state, &mut |tokens| tokens.allow(mask));
        self.markers(store, state, &mut |tokens| mask.allow(tokens));
    }
}

impl<'a> Scan<'_, '_, 'a> {
    fn run(&mut self, Task { node, context, merges }: Task<'a>, state: State) {
        let chart = state.chart as usize;
        self.store.grammar.charts[chart].expand(&self.grammar.table, context);
        let chart_work = self.store.grammar.charts[chart].take_work();
        self.store.output.work.charge(chart_work + self.store.grammar.charts[chart].starts_of(context).len());
        self.note_end(&state, node);
        if merges < MAX_MERGES && !node.is_small() {
            return self.threads(&state, node, merges);
        }
        if let Some(tokens) = self.store.grammar.charts[chart].cached_walk(node.key(), context) {
            return self.mask.allow(tokens);
        }
        let mut tokens = Vec::new();
        self.walk(&state, node, &mut tokens);
        self.mask.allow(&tokens);
        if self.leaving.follow.is_empty() && !node.is_small() && !self.store.output.work.is_over_limit() {
            self.store.grammar.charts[chart].cache_walk(node.key(), context, tokens);
        }
    }

    /// Reports `node` to the machine around this one, if the grammar can end there.
    fn note_end(&mut self, state: &State, node: TrieNode<'a>) {
        if !self.leaving.follow.is_empty() && self.grammar.accepts(self.store, state) {
            self.leaving.nodes.push(node);
        }
    }

    /// Lets each active terminal scan the tokens below `node`, and adds a task for each node where tokens leave it.
    fn threads(&mut self, state: &State, node: TrieNode<'a>, merges: u32) {
        let Self { grammar, store, mask, leaving, inner, tasks } = self;
        grammar.each_thread(store, state, |store, thread: Thread| {
            let (symbol, is_fresh) =
                (grammar.table.symbol(thread.terminal), matches!(thread.progress, Progress::Fresh));
            if is_fresh && node.children(grammar.terminal(thread.terminal).first).next().is_none() {
                return;
            }
            let Some((machine, at)) = grammar.resume(store, &thread) else { return };
            inner.follow = symbol.follow.union(if symbol.can_be_last { leaving.follow } else { ByteSet::EMPTY });
            machine.scan(store, &at, node, mask, inner);
            tasks.extend(inner.nodes.drain(..).map(|exit| {
                let is_merged = exit.key().0 != node.key().0;
                Task { node: exit, context: thread.then, merges: merges + u32::from(is_merged) }
            }));
        });
    }

    /// Collects the viable tokens below `node` by stepping the recogniser through the trie, byte by byte.
    fn walk(&mut self, state: &State, node: TrieNode<'a>, tokens: &mut Vec<TokenId>) {
        let mark = self.store.mark();
        for (byte, child) in node.children(ByteSet::ALL) {
            self.store.output.text.push(byte);
            if let Some(next) = self.grammar.step(self.store, state, byte) {
                tokens.extend(child.tokens());
                if !child.is_leaf() {
                    self.note_end(&next, child);
                    self.walk(&next, child, tokens);
                }
            }
            self.store.truncate(mark);
        }
    }
}
