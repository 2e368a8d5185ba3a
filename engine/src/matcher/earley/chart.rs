//! Earley's items, shared by content instead of by position.
//!
//! An Earley item names the position at which its rule began, only in order to find what was waiting there. Here it
//! names that directly: a *context* is the set of items that go on when a symbol ends. Equal contexts are one, so
//!
//! - the hundredth element of a list is read in the same context as the second, and what was worked out for a context
//!   (the terminals that start in it, its shortest ending) is worked out once;
//! - matches that began at different places but have the same future collapse into one;
//! - an item at the end of its rule is replaced by its own context, so right recursion builds no chain. That is what
//!   Leo's optimisation does for the classic algorithm.
//!
//! Under `%ignore` a terminal goes on in a context with a single [`Table::AFTER`] item, which wraps the real context
//! and hides those of its terminals that would run together with this one.
//!
//! Prediction is put off until a byte comes, and then takes only the symbols that can start with that byte.
//!
//! A context does not depend on the text, so the chart is a cache that rollback leaves alone.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::mem::{replace, take};
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::adjacency::{Adjacency, ClassId};
use super::table::{Dot, DotId, IMPOSSIBLE, SymbolId, Table};
use crate::TokenId;
use crate::util::bits::ByteSet;
use crate::util::memo::Identity;
use crate::util::sort::CompactSort;
use crate::util::span::Span;

pub(super) type ContextId = u32;

/// The context with no items, after which nothing can be read and the text cannot end.
pub(super) const EMPTY_CONTEXT: ContextId = 0;

/// The most entries in [`Chart::walks`]. The cache is cleared when it is full.
const MAX_CACHED_WALKS: usize = 256;

/// A context is predicted for this many bytes one by one. After that it is predicted whole, which serves all bytes.
const MAX_PARTIAL_PREDICTIONS: u8 = 4;

/// An Earley item: a position in a rule, and the context that goes on when the rule ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Item {
    pub dot: DotId,
    pub then: ContextId,
    /// The rounds of a repeat so far; or, at [`Table::AFTER`], the class of the terminal before.
    pub count: u32,
}

/// A terminal that can come next, and what goes on after it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Start {
    pub terminal: SymbolId,
    pub then: ContextId,
}

/// A set of items, with what has been worked out for it.
#[derive(Clone, Copy, Debug)]
struct Context {
    items: Span,
    /// The length of the shortest ending, and the item that it goes through.
    cost: u64,
    best: u32,
    /// The terminals that can come next, in [`Chart::starts`]. Known once the context has been
    /// [expanded](Chart::expand).
    starts: Option<Span>,
    first: ByteSet,
    /// For how many bytes it has been predicted.
    predictions: u8,
    /// The last [completion](Chart::complete) that has reached it.
    completed_in: u32,
}

/// The contexts that one grammar has met so far.
#[derive(Clone, Debug, Default)]
pub(super) struct Chart {
    contexts: Vec<Context>,
    items: Vec<Item>,
    pub starts: Vec<Start>,
    /// The contexts by the hash of their items. A collision only costs some sharing.
    by_hash: FxHashMap<u64, ContextId>,
    /// The first context of a left-recursive group, by the items that wait for its members from outside.
    sccs: FxHashMap<Vec<(u32, Item)>, ContextId>,
    unions: FxHashMap<(ContextId, ContextId), ContextId>,
    /// The terminals that can start with a byte, in contexts that are not expanded.
    by_byte: FxHashMap<(ContextId, u8), Span>,
    completions: u32,
    /// Empty buffers for a prediction.
    waiting: Waiting,
    buffer: Vec<Item>,
    /// The tokens that a context takes below a trie node, cached where finding them took a long walk.
    walks: FxHashMap<(TrieNodeKey, ContextId), Arc<[TokenId]>>,
    /// The memory of the keys of `sccs`, and that of the values of `walks`.
    scc_bytes: usize,
    walk_bytes: usize,
    /// No item has a longer shortest ending than this.
    pub max_item_cost: u64,
    /// The items that have been handled since [`Self::take_work`].
    work: usize,
}

type TrieNodeKey = (Identity, u32);

/// Items that wait for a symbol, by the symbol's rank. Each is already past that symbol.
#[derive(Clone, Debug, Default)]
struct Waiting {
    items: BinaryHeap<Reverse<(u32, Item)>>,
    /// If there is one, only the symbols that can start with this byte are waited for.
    byte: Option<u8>,
}

impl Chart {
    /// The chart, and the context at the start of the text.
    pub fn new(table: &Table) -> (Self, ContextId) {
        let mut chart = Self::default();
        chart.add(table, &[]);
        chart.expand(table, EMPTY_CONTEXT);
        let end = chart.add(table, &[Item { dot: Table::ACCEPT, then: EMPTY_CONTEXT, count: 0 }]);
        let start = match table.symbol(table.start).cost {
            IMPOSSIBLE => EMPTY_CONTEXT,
            _ => chart.add(table, &[Item { dot: Table::START, then: end, count: 0 }]),
        };
        let start = chart.restricted(table, start, table.adjacency.as_ref().map(|adjacency| adjacency.at_start));
        (chart, start)
    }

    /// The items of all contexts: a measure of the work done so far.
    #[cfg(test)]
    pub fn size(&self) -> usize {
        self.items.len() + self.starts.len()
    }

    pub fn heap_bytes(&self) -> usize {
        const MAP_ENTRY: usize = 24;
        size_of_val(self.contexts.as_slice())
            + size_of_val(self.items.as_slice())
            + size_of_val(self.starts.as_slice())
            + MAP_ENTRY * (self.by_hash.len() + self.unions.len() + self.by_byte.len())
            + self.scc_bytes
            + self.walk_bytes
    }

    pub fn cached_walk(&self, node: TrieNodeKey, context: ContextId) -> Option<&[TokenId]> {
        self.walks.get(&(node, context)).map(|tokens| &tokens[..])
    }

    pub fn cache_walk(&mut self, node: TrieNodeKey, context: ContextId, tokens: Vec<TokenId>) {
        if self.walks.len() >= MAX_CACHED_WALKS {
            (self.walks, self.walk_bytes) = Default::default();
        }
        self.walk_bytes += size_of_val(tokens.as_slice());
        self.walks.insert((node, context), tokens.into());
    }

    #[inline]
    pub fn take_work(&mut self) -> usize {
        take(&mut self.work)
    }

    pub fn items(&self, context: ContextId) -> &[Item] {
        &self.items[self.contexts[context as usize].items.range()]
    }

    /// The length of the shortest ending. Zero if and only if the text can end here.
    #[inline]
    pub fn cost(&self, context: ContextId) -> u64 {
        self.contexts[context as usize].cost
    }

    /// The item that the shortest ending goes through. Following these always leads to [`Table::ACCEPT`].
    pub fn best(&self, context: ContextId) -> Option<Item> {
        self.items(context).get(self.contexts[context as usize].best as usize).copied()
    }

    /// A superset of the bytes that can come first.
    #[inline]
    pub fn first(&self, context: ContextId) -> &ByteSet {
        &self.contexts[context as usize].first
    }

    /// The context that has the items of both.
    #[inline]
    pub fn union(&mut self, table: &Table, a: ContextId, b: ContextId) -> ContextId {
        let (a, b) = (a.min(b), a.max(b));
        if a == b || a == EMPTY_CONTEXT {
            return b;
        }
        if let Some(&known) = self.unions.get(&(a, b)) {
            return known;
        }
        let mut items = [self.items(a), self.items(b)].concat();
        if table.adjacency.is_some() {
            // One wrapper for each class, or ambiguity would pile them up.
            items.compact_sort_unstable_by_key(|item| (item.dot, item.count));
            items.dedup_by(|next, kept| {
                let is_same = (next.dot, kept.dot, next.count) == (Table::AFTER, Table::AFTER, kept.count);
                if is_same {
                    kept.then = self.union(table, kept.then, next.then);
                }
                is_same
            });
        }
        let union = self.intern(table, &mut items);
        self.unions.insert((a, b), union);
        union
    }

    /// The terminals that can come next, as indices into [`Self::starts`].
    #[inline]
    pub fn expand(&mut self, table: &Table, context: ContextId) -> Range<usize> {
        let starts = self.contexts[context as usize].starts.unwrap_or_else(|| self.predict(table, context, None));
        self.contexts[context as usize].starts = Some(starts);
        starts.range()
    }

    /// Like [`Self::expand`], but it may leave out the terminals that cannot start with `byte`.
    #[inline]
    pub fn expand_for(&mut self, table: &Table, context: ContextId, byte: u8) -> Range<usize> {
        let Context { starts, predictions, .. } = &mut self.contexts[context as usize];
        if let Some(known) = starts.or_else(|| self.by_byte.get(&(context, byte)).copied()) {
            return known.range();
        }
        if *predictions == MAX_PARTIAL_PREDICTIONS {
            return self.expand(table, context);
        }
        *predictions += 1;
        let starts = self.predict(table, context, Some(byte));
        self.by_byte.insert((context, byte), starts);
        starts.range()
    }

    /// `context` right after a terminal of this class.
    pub fn restricted(&mut self, table: &Table, context: ContextId, class: Option<ClassId>) -> ContextId {
        match class {
            Some(count) if context != EMPTY_CONTEXT => {
                self.intern_sorted(table, &[Item { dot: Table::AFTER, then: context, count }])
            }
            _ => context,
        }
    }

    /// The context inside a [`Table::AFTER`] wrapper, or `context` itself if it is no wrapper.
    pub fn without_restrictions(&self, context: ContextId) -> ContextId {
        if let [Item { dot: Table::AFTER, then, .. }] = *self.items(context) { then } else { context }
    }

    /// The terminals that the wrappers among the items of `context` let through.
    fn admitted(&mut self, table: &Table, adjacency: &Adjacency, context: ContextId, byte: Option<u8>) -> Vec<Start> {
        let mut starts = Vec::new();
        for index in self.contexts[context as usize].items.range() {
            let Item { dot: Table::AFTER, then, count: class } = self.items[index] else { continue };
            let all = match byte {
                Some(byte) => self.expand_for(table, then, byte),
                None => self.expand(table, then),
            };
            let has_byte = |start: &&Start| byte.is_none_or(|byte| table.symbol(start.terminal).first.contains(byte));
            starts.extend(self.starts[all].iter().filter(has_byte).filter(|it| adjacency.admits(class, it.terminal)));
        }
        starts.compact_sort_by_key(|start: &Start| start.terminal);
        starts.dedup_by(|next, kept| {
            if next.terminal == kept.terminal {
                kept.then = self.union(table, kept.then, next.then);
            }
            next.terminal == kept.terminal
        });
        starts
    }

    /// Earley's prediction: finds the terminals that can come next in `context`, each with the context after it. With a
    /// `byte`, only those that can start with it. Their contexts are the same either way, since whatever waits for such
    /// a symbol can start with that byte too.
    fn predict(&mut self, table: &Table, context: ContextId, byte: Option<u8>) -> Span {
        let adjacency = table.adjacency.as_deref();
        let admitted = adjacency.map(|adjacency| self.admitted(table, adjacency, context, byte)).unwrap_or_default();
        let (mut waiting, mut items) = (Waiting { byte, ..take(&mut self.waiting) }, take(&mut self.buffer));
        self.complete(table, context, &mut waiting);
        let start = self.starts.len() as u32;
        self.starts.extend(admitted);
        // Symbols are taken by rank, so that every item that waits for a symbol is known when its turn comes.
        while let Some(&Reverse((rank, _))) = waiting.items.peek() {
            let id = table.ranked[rank as usize];
            let symbol = table.symbol(id);
            if let Some(ranks) = &symbol.scc {
                self.predict_scc(table, ranks.clone(), &mut waiting);
                continue;
            }
            items.clear();
            waiting.take_before(rank + 1, |_, item| self.flatten(table, item, &mut items));
            let then = self.intern(table, &mut items);
            if symbol.terminal.is_some() {
                let then = self.restricted(table, then, adjacency.and_then(|adjacency| adjacency.class_of(id)));
                self.starts.push(Start { terminal: id, then });
            }
            symbol.alternatives.iter().for_each(|&dot| waiting.add(table, Item { dot, then, count: 0 }));
        }
        (self.waiting, self.buffer) = (waiting, items);
        Span { start, end: self.starts.len() as u32 }
    }

    /// Earley's completion: adds the symbols that the items of `context` wait for, including those of the contexts that
    /// go on where an item's rule can end.
    fn complete(&mut self, table: &Table, context: ContextId, waiting: &mut Waiting) {
        self.completions += 1;
        let mut pending = SmallVec::<[ContextId; 16]>::from_slice(&[context]);
        while let Some(context) = pending.pop() {
            for &item in &self.items[self.contexts[context as usize].items.range()] {
                waiting.add(table, item);
                let then = &mut self.contexts[item.then as usize];
                if item.dot != Table::AFTER
                    && table.rest(item.dot, item.count) == 0
                    && waiting.byte.is_none_or(|byte| then.first.contains(byte))
                    && replace(&mut then.completed_in, self.completions) != self.completions
                {
                    pending.push(item.then);
                }
            }
        }
        self.work += waiting.items.len();
    }

    /// Predicts the symbols with these `ranks`, which are one strongly connected component. Left-recursive symbols wait
    /// for each other, so their contexts form a cycle and are made together.
    fn predict_scc(&mut self, table: &Table, ranks: Range<u32>, waiting: &mut Waiting) {
        let (mut outside, mut flat) = (Vec::new(), Vec::new());
        waiting.take_before(ranks.end, |rank, item| {
            self.flatten(table, item, &mut flat);
            outside.extend(flat.drain(..).map(|item| (rank, item)));
        });
        self.work += outside.len();
        outside.compact_sort();
        outside.dedup();
        let known = self.sccs.get(&outside).copied();
        let base = known.unwrap_or(self.contexts.len() as ContextId);
        for (then, rank) in (base..).zip(ranks.clone()) {
            let alternatives = &table.symbol(table.ranked[rank as usize]).alternatives;
            alternatives.iter().for_each(|&dot| waiting.add(table, Item { dot, then, count: 0 }));
        }
        let mut members = vec![Vec::new(); ranks.len()];
        waiting.take_before(ranks.end, |rank, item| members[(rank - ranks.start) as usize].push(item));
        if known.is_some() {
            return;
        }
        outside.iter().for_each(|&(rank, item)| members[(rank - ranks.start) as usize].push(item));
        self.scc_bytes += size_of_val(outside.as_slice()) + 64;
        self.sccs.insert(outside, base);
        for items in &members {
            self.push(items);
        }
        // A cost only ever falls strictly, so the best items form no cycle.
        let ids = base..self.contexts.len() as ContextId;
        while ids.clone().chain(ids.clone().rev()).filter(|&context| self.improve(table, context)).count() > 0 {}
    }

    /// Appends `item` to `items`. If it is at the end of its rule, appends the items of its context instead.
    fn flatten(&self, table: &Table, item: Item, items: &mut Vec<Item>) {
        if table.is_over(item.dot, item.count) { items.extend(self.items(item.then)) } else { items.push(item) }
    }

    /// The context with these items: a known one if there is one, or else a new one.
    fn intern(&mut self, table: &Table, items: &mut Vec<Item>) -> ContextId {
        self.work += 1 + items.len();
        items.compact_sort();
        // Once a repeat has its least count, a lower count can do all that a higher one can.
        items.dedup_by(|next, kept| {
            let has_enough = matches!(table.dots[kept.dot as usize], Dot::Loop { min, .. } if kept.count >= min);
            (next.dot, next.then) == (kept.dot, kept.then) && (next.count == kept.count || has_enough)
        });
        self.intern_sorted(table, items)
    }

    fn intern_sorted(&mut self, table: &Table, items: &[Item]) -> ContextId {
        let hash = FxBuildHasher.hash_one(items);
        if let Some(&known) = self.by_hash.get(&hash).filter(|&&known| self.items(known) == items) {
            return known;
        }
        let context = self.add(table, items);
        self.by_hash.insert(hash, context);
        context
    }

    fn add(&mut self, table: &Table, items: &[Item]) -> ContextId {
        let context = self.push(items);
        self.improve(table, context);
        context
    }

    fn push(&mut self, items: &[Item]) -> ContextId {
        let start = self.items.len() as u32;
        self.items.extend(items);
        let items = Span { start, end: self.items.len() as u32 };
        let (best, starts, first, predictions, completed_in) = Default::default();
        self.contexts.push(Context { items, cost: IMPOSSIBLE, best, starts, first, predictions, completed_in });
        self.contexts.len() as ContextId - 1
    }

    /// Looks for a shorter ending and for more first bytes than those known, and says whether there are any.
    fn improve(&mut self, table: &Table, context: ContextId) -> bool {
        let known @ Context { mut cost, mut best, mut first, .. } = self.contexts[context as usize];
        for (item, index) in self.items[known.items.range()].iter().zip(0..) {
            let (rest, then) = (table.rest(item.dot, item.count), &self.contexts[item.then as usize]);
            let own = if item.dot == Table::ACCEPT { 0 } else { rest.saturating_add(then.cost) };
            if own != IMPOSSIBLE {
                self.max_item_cost = self.max_item_cost.max(own);
            }
            if own < cost {
                (cost, best) = (own, index);
            }
            first = first.union(table.first(item.dot)).union(if rest == 0 { then.first } else { ByteSet::EMPTY });
        }
        self.contexts[context as usize] = Context { cost, best, first, ..known };
        (cost, first) != (known.cost, known.first)
    }
}

impl Waiting {
    /// Adds `item`, once for each symbol that can come next in it.
    #[inline]
    fn add(&mut self, table: &Table, item: Item) {
        let Self { items, byte } = self;
        if byte.is_none_or(|byte| table.first(item.dot).contains(byte)) {
            table.next(item.dot, item.count, |symbol, dot, count| {
                let symbol = table.symbol(symbol);
                if byte.is_none_or(|byte| symbol.first.contains(byte)) {
                    items.push(Reverse((symbol.rank, Item { dot, then: item.then, count })));
                }
            });
        }
    }

    /// Removes the items whose symbols rank before `end`, and passes each to `take`.
    fn take_before(&mut self, end: u32, mut take: impl FnMut(u32, Item)) {
        while let Some(&Reverse((rank, item))) = self.items.peek().filter(|next| next.0.0 < end) {
            self.items.pop();
            take(rank, item);
        }
    }
}
