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
//! A context does not depend on the text, so the chart is a cache that rollback leaves alone.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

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
type Waiting = BinaryHeap<Reverse<(u32, Item)>>;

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
        chart.expand(table, start);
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
            + MAP_ENTRY * (self.by_hash.len() + self.unions.len())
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
        std::mem::take(&mut self.work)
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

    /// The indices into [`Self::starts`] of an expanded context.
    #[inline]
    pub fn starts_of(&self, context: ContextId) -> Range<usize> {
        self.contexts[context as usize].starts.unwrap_or_default().range()
    }

    /// A superset of the bytes that can come first in an expanded context.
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

    /// Works out the terminals that can come next, unless they are known.
    #[inline]
    pub fn expand(&mut self, table: &Table, context: ContextId) {
        if self.contexts[context as usize].starts.is_none() {
            self.predict(table, context);
        }
    }

    /// `context` right after a terminal of this class.
    fn restricted(&mut self, table: &Table, context: ContextId, class: Option<ClassId>) -> ContextId {
        match class {
            Some(count) if context != EMPTY_CONTEXT => {
                self.intern(table, &mut vec![Item { dot: Table::AFTER, then: context, count }])
            }
            _ => context,
        }
    }

    /// The context inside a [`Table::AFTER`] wrapper, or `context` itself if it is no wrapper.
    pub fn without_restrictions(&self, context: ContextId) -> ContextId {
        if let [Item { dot: Table::AFTER, then, .. }] = *self.items(context) { then } else { context }
    }

    /// The terminals that the wrappers among the items of `context` let through.
    fn admitted(&mut self, table: &Table, adjacency: &Adjacency, context: ContextId) -> Vec<Start> {
        let wrappers: Vec<Item> = self.items(context).iter().copied().filter(|item| item.dot == Table::AFTER).collect();
        let mut starts = Vec::new();
        for Item { then, count: class, .. } in wrappers {
            self.expand(table, then);
            starts.extend(self.starts[self.starts_of(then)].iter().filter(|it| adjacency.admits(class, it.terminal)));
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

    /// Earley's prediction: finds the terminals that can come next in `context`, each with the context after it.
    fn predict(&mut self, table: &Table, context: ContextId) {
        let adjacency = table.adjacency.as_deref();
        let admitted = adjacency.map(|adjacency| self.admitted(table, adjacency, context)).unwrap_or_default();
        let mut waiting = self.complete(table, context);
        self.work += waiting.len();
        let (start, mut first, mut items) = (self.starts.len() as u32, ByteSet::EMPTY, Vec::new());
        for start in admitted {
            first = first.union(table.symbol(start.terminal).first);
            self.starts.push(start);
        }
        // Symbols are taken by rank, so that every item that waits for a symbol is known when its turn comes.
        while let Some(&Reverse((rank, _))) = waiting.peek() {
            let id = table.ranked[rank as usize];
            let symbol = table.symbol(id);
            if let Some(ranks) = &symbol.scc {
                self.predict_scc(table, ranks.clone(), &mut waiting);
                continue;
            }
            items.clear();
            take_before(&mut waiting, rank + 1, |_, item| self.flatten(table, item, &mut items));
            let then = self.intern(table, &mut items);
            if let Some(terminal) = &symbol.terminal {
                let then = self.restricted(table, then, adjacency.and_then(|adjacency| adjacency.class_of(id)));
                self.starts.push(Start { terminal: id, then });
                first = first.union(terminal.first);
            }
            symbol.alternatives.iter().for_each(|&dot| wait(table, Item { dot, then, count: 0 }, &mut waiting));
        }
        let context = &mut self.contexts[context as usize];
        (context.starts, context.first) = (Some(Span { start, end: self.starts.len() as u32 }), first);
    }

    /// Earley's completion: the symbols that the items of `context` wait for, including those of the contexts that go
    /// on where an item's rule can end.
    fn complete(&self, table: &Table, context: ContextId) -> Waiting {
        let (mut waiting, mut seen, mut pending) = (Waiting::new(), FxHashSet::default(), vec![context]);
        while let Some(context) = pending.pop() {
            for &item in self.items(context).iter().filter(|item| item.dot != Table::AFTER) {
                wait(table, item, &mut waiting);
                if table.rest(item.dot, item.count) == 0 && item.then != EMPTY_CONTEXT && seen.insert(item.then) {
                    pending.push(item.then);
                }
            }
        }
        waiting
    }

    /// Predicts the symbols with these `ranks`, which are one strongly connected component. Left-recursive symbols wait
    /// for each other, so their contexts form a cycle and are made together.
    fn predict_scc(&mut self, table: &Table, ranks: Range<u32>, waiting: &mut Waiting) {
        let (mut outside, mut flat) = (Vec::new(), Vec::new());
        take_before(waiting, ranks.end, |rank, item| {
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
            alternatives.iter().for_each(|&dot| wait(table, Item { dot, then, count: 0 }, waiting));
        }
        let mut members = vec![Vec::new(); ranks.len()];
        take_before(waiting, ranks.end, |rank, item| members[(rank - ranks.start) as usize].push(item));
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
        let hash = FxBuildHasher.hash_one(&*items);
        if let Some(&known) = self.by_hash.get(&hash).filter(|&&known| self.items(known) == &items[..]) {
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
        self.contexts.push(Context { items, cost: IMPOSSIBLE, best: 0, starts: None, first: ByteSet::EMPTY });
        self.contexts.len() as ContextId - 1
    }

    /// Looks for a shorter ending than the one known, and says whether there is one.
    fn improve(&mut self, table: &Table, context: ContextId) -> bool {
        let cost = |item: &Item| match item.dot {
            Table::ACCEPT => 0,
            dot => table.rest(dot, item.count).saturating_add(self.cost(item.then)),
        };
        let mut max_cost = self.max_item_cost;
        let costs = self.items(context).iter().map(cost);
        let found = costs
            .inspect(|&cost| max_cost = if cost == IMPOSSIBLE { max_cost } else { max_cost.max(cost) })
            .zip(0..)
            .min();
        self.max_item_cost = max_cost;
        let context = &mut self.contexts[context as usize];
        found.filter(|found| found.0 < context.cost).map(|found| (context.cost, context.best) = found).is_some()
    }
}

/// Adds `item` to `waiting`, once for each symbol that can come next in it.
fn wait(table: &Table, item: Item, waiting: &mut Waiting) {
    table.next(item.dot, item.count, |symbol, dot, count| {
        waiting.push(Reverse((table.symbol(symbol).rank, Item { dot, then: item.then, count })));
    });
}

/// Removes the waiting items whose symbols rank before `end`, and passes each to `take`.
fn take_before(waiting: &mut Waiting, end: u32, mut take: impl FnMut(u32, Item)) {
    while let Some(&Reverse((rank, item))) = waiting.peek().filter(|next| next.0.0 < end) {
        waiting.pop();
        take(rank, item);
    }
}
