//! The mask of a grammar's state.
//!
//! What a symbol does with the tokens below a trie node does not depend on the rules around it: some tokens end inside
//! it, and the others leave it at certain nodes. So that is worked out once, for all guides and all depths of nesting.
//! A mask then only follows the open rules from the inside out, with one look-up for each, and stops where no token is
//! left. It makes no Earley items, and never looks at the part of the parse that no token reaches.
//!
//! - `tables` holds what each rest of a rule does with the tokens that get to it, and `shared` lends that to guides.
//! - `symbols` works that out, from what `terminals` finds for each terminal.
//! - `token_groups` collects the tokens on the way, and makes sets of them.
//! - `warm` fills the tables ahead of any output.

mod shared;
mod symbols;
mod tables;
mod terminals;
mod token_groups;
mod warm;

use std::sync::Arc;

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

pub(super) use self::shared::SharedTables;
use self::tables::{Access, FrontierId, Key, NO_FRONTIER, Place};
use self::token_groups::SetId;
use super::chart::{ContextId, EMPTY_CONTEXT, Item};
use super::recogniser::Recogniser;
use super::state::{Progress, State};
use super::table::{SymbolId, Table};
use crate::mask::{MachineExits, MaskBuilder};
use crate::matcher::Store;
use crate::util::bits::ByteSet;
use crate::util::memory::Pool;
use crate::util::span::Span;
use crate::vocabulary::trie::{Trie, TrieNode};
use crate::{TokenId, Vocabulary};

/// Where a nested machine ends, up to this many tokens are read byte by byte. That is cheaper than filling the tables.
const MAX_WALKED_TOKENS: usize = 48;

/// All that filling the tables needs, beside them.
struct Env<'e> {
    grammar: &'e Recogniser,
    vocabulary: &'e Vocabulary,
    pool: &'e Pool,
    store: &'e mut Store,
    /// The bytes that can come after the whole grammar.
    follow: ByteSet,
}

/// The lists of one mask. A guide keeps them, so that a warm step does not allocate.
#[derive(Clone, Debug, Default)]
pub(super) struct Scratch {
    /// The contexts that tokens get to, each with those tokens.
    pending: Vec<(ContextId, FrontierId)>,
    seen: FxHashSet<(ContextId, FrontierId)>,
    sets: Vec<SetId>,
    /// The tokens that are left where the whole grammar can end.
    ends: Vec<FrontierId>,
    /// What the tables have no answer for, since finding it takes too much memory.
    unanswered: Vec<(ContextId, FrontierId)>,
}

/// Tokens that are to be read byte by byte in a context: those below a node of this trie, or else of the vocabulary's.
type Walk = (ContextId, Option<Arc<Trie>>, Place);

impl Env<'_> {
    /// The bytes that can come after a symbol.
    #[inline]
    fn follow_of(&self, symbol: SymbolId) -> ByteSet {
        self.grammar.table.symbol(symbol).follow_before(self.follow)
    }

    /// Follows the tokens below `start` from the text threads of `state`, and those below each of the `seeds` from its
    /// context. `None` if `tables` lacks something and cannot be written, or if the limit on work is passed.
    fn follow_rules(
        &mut self,
        tables: &mut Access<'_>,
        state: &State,
        start: TrieNode<'_>,
        seeds: &[(ContextId, u32)],
        Scratch { pending, seen, sets, ends, unanswered }: &mut Scratch,
    ) -> Option<()> {
        pending.clear();
        seen.clear();
        sets.clear();
        ends.clear();
        unanswered.clear();
        let (table, from) = (&self.grammar.table, tables.frontier_at(self, start.index())?);
        for index in state.threads.range() {
            let thread = self.store.grammar.threads[index];
            if let Progress::Text(at) = thread.progress {
                let passage = tables.passage_from_inside(self, thread.terminal, at, start, from)?;
                sets.extend(passage.sets);
                pending.push((thread.then, passage.next));
            }
        }
        for &(context, node) in seeds {
            pending.push((context, tables.frontier_at(self, node)?));
        }
        while let Some((context, from)) = pending.pop() {
            let (chart, bytes) = (self.store.grammar.chart(state), tables.frontier(from).bytes);
            let wanted = if chart.cost(context) == 0 { self.follow } else { ByteSet::EMPTY };
            if bytes.intersection(chart.first(context).union(wanted)).is_empty() || !seen.insert((context, from)) {
                continue;
            }
            let items = chart.items(context).len();
            self.store.output.work.charge(items);
            for index in 0..items {
                let Item { dot, then, count } = self.store.grammar.chart(state).items(context)[index];
                if dot == Table::ACCEPT {
                    ends.push(from);
                    continue;
                }
                if dot == Table::AFTER || !bytes.intersection(table.first(dot)).is_empty() {
                    let count = table.count_within(dot, count, tables.frontier(from).height);
                    let passage = tables.passage(self, Key { dot, count, from })?;
                    sets.extend(passage.sets);
                    pending.extend((passage.next != NO_FRONTIER).then_some((then, passage.next)));
                    unanswered.extend(passage.is_unanswered.then_some((context, from)));
                }
                if dot != Table::AFTER && table.rest(dot, count) == 0 {
                    pending.push((then, from));
                }
            }
            (!self.store.output.work.is_over_limit()).then_some(())?;
        }
        Some(())
    }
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
        let mark = store.mark();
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
        let (root, follow) = (mask.root(), leaving.follow);
        if !node.is_in_trie_of(root) {
            let ends = self.walk(store, state, node, mask, follow);
            return leaving.nodes.extend(ends.into_iter().filter(|&end| end != node.index()).map(|end| node.at(end)));
        }
        let mut seeds = SmallVec::<[(ContextId, u32); 4]>::new();
        seeds.extend((state.ready != EMPTY_CONTEXT).then_some((state.ready, node.index())));
        let (mut walks, mut has_text) = (Vec::<Walk>::new(), false);
        for index in state.threads.range() {
            let thread = store.grammar.threads[index];
            let (Progress::Nested(at), Some(machine)) = (thread.progress, self.terminal(thread.terminal).machine())
            else {
                has_text = true;
                continue;
            };
            let (symbol, at) = (self.table.symbol(thread.terminal), store.grammar.states[at as usize]);
            let after = symbol.follow_before(follow);
            let mut exits = MachineExits { follow: after, ..MachineExits::default() };
            machine.scan(store, &at, node, mask, &mut exits);
            for exit in exits.nodes.into_iter().filter(|exit| exit.children(after).next().is_some()) {
                if exit.is_in_trie_of(root) && exit.all_tokens().len() > MAX_WALKED_TOKENS {
                    seeds.push((thread.then, exit.index()));
                } else {
                    let ends = self.walk(store, &state.at(thread.then), exit, mask, follow);
                    leaving.nodes.extend(ends.into_iter().map(|end| exit.at(end)));
                }
            }
            walks.extend(exits.held.into_iter().map(|(trie, node)| (thread.then, Some(trie), Place::at(node))));
        }
        if has_text || !seeds.is_empty() {
            self.scan_by_tables(store, state, node, &seeds, mask, leaving, &mut walks);
        }
        for (context, trie, place) in walks {
            let context = store.grammar.charts[state.chart as usize].restricted(&self.table, context, place.class());
            let from = trie.as_deref().map_or(root, Trie::root).at(place.node);
            for end in self.walk(store, &state.at(context), from, mask, follow) {
                leaving.add(trie.as_ref(), end, node);
            }
        }
    }

    /// Allows what [`Env::follow_rules`] finds, and adds to `walks` what it has no answer for.
    #[expect(clippy::too_many_arguments)]
    fn scan_by_tables<'a>(
        &self,
        store: &mut Store,
        state: &State,
        node: TrieNode<'a>,
        seeds: &[(ContextId, u32)],
        mask: &mut MaskBuilder<'a>,
        leaving: &mut MachineExits<'a>,
        walks: &mut Vec<Walk>,
    ) {
        let mut found = store.grammar.scratch.take().unwrap_or_default();
        let env =
            Env { grammar: self, vocabulary: mask.vocabulary(), pool: mask.pool(), store, follow: leaving.follow };
        self.tables.with(env, &mut |env, tables| {
            env.follow_rules(tables, state, node, seeds, &mut found)?;
            found.sets.sort_unstable();
            found.sets.dedup();
            mask.allow_sets(found.sets.iter().filter_map(|&set| tables.groups.set(set)));
            for place in found.ends.iter().flat_map(|&end| tables.frontier(end).places.iter()) {
                leaving.add(tables.tries.shared(*place), place.node, node);
            }
            for &(context, from) in &found.unanswered {
                let places = tables.frontier(from).places.iter();
                walks.extend(places.map(|&place| (context, tables.tries.shared(place).cloned(), place)));
            }
            Some(())
        });
        store.grammar.scratch = Some(found);
    }

    /// Allows the tokens that may come next as a whole.
    pub fn allow_whole(&self, store: &mut Store, state: &State, mask: &mut MaskBuilder<'_>) {
        self.each_token_set(store, state, &mut |tokens| tokens.allow(mask));
        self.markers(store, state, &mut |tokens| mask.allow(tokens));
    }

    /// Allows the viable tokens below `node` by reading them byte by byte. If something may `follow` the grammar, gives
    /// the nodes at which it can end.
    fn walk(
        &self,
        store: &mut Store,
        state: &State,
        node: TrieNode<'_>,
        mask: &mut MaskBuilder<'_>,
        follow: ByteSet,
    ) -> Vec<u32> {
        let is_cached = follow.is_empty() && state.threads == Span::default() && !node.is_small();
        if is_cached && let Some(tokens) = store.grammar.chart(state).cached_walk(node.key(), state.ready) {
            mask.allow(tokens);
            return Vec::new();
        }
        let (mut tokens, mut ends) = (Vec::new(), Vec::new());
        self.walk_below(store, state, node, follow, &mut tokens, &mut ends);
        mask.allow(&tokens);
        if is_cached && !store.output.work.is_over_limit() {
            store.grammar.charts[state.chart as usize].cache_walk(node.key(), state.ready, tokens);
        }
        ends
    }

    fn walk_below(
        &self,
        store: &mut Store,
        state: &State,
        node: TrieNode<'_>,
        follow: ByteSet,
        tokens: &mut Vec<TokenId>,
        ends: &mut Vec<u32>,
    ) {
        if !follow.is_empty() && self.accepts(store, state) && node.children(follow).next().is_some() {
            ends.push(node.index());
        }
        let mark = store.mark();
        for (byte, child) in node.children(if node.is_small() { ByteSet::ALL } else { self.next_bytes(store, state) }) {
            store.output.text.push(byte);
            if let Some(next) = self.step(store, state, byte) {
                tokens.extend(child.tokens());
                if !child.is_leaf() {
                    self.walk_below(store, &next, child, follow, tokens, ends);
                }
            }
            store.truncate(mark);
        }
    }
}
