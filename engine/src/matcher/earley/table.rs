//! A grammar as the recogniser reads it: numbered symbols, and what can be known about them before any text.
//!
//! Rules that match nothing are dropped here, so every dot in the table lies on the way to an ending.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::sync::Arc;

use super::adjacency::Adjacency;
use super::terminal::Terminal;
use crate::automata::dfa::UNBOUNDED;
use crate::util::bits::ByteSet;
use crate::util::digraph::{components, spread};
use crate::util::limits;
use crate::util::memory::ALLOCATION_BYTES;

pub(crate) type SymbolId = u32;
/// An index into [`Table::dots`].
pub(super) type DotId = u32;

/// The cost of what has no text, or none within [`limits::MAX_SHORTEST_TEXT`].
pub(super) const IMPOSSIBLE: u64 = u64::MAX;

/// What a symbol stands for.
#[derive(Clone, Debug)]
pub(crate) enum Definition<T> {
    Terminal(T),
    /// Any one of these sequences.
    Choice(Vec<Vec<SymbolId>>),
    /// From `min` to `max` times the `item`. `max` may be [`UNBOUNDED`].
    Repeat {
        item: SymbolId,
        min: u32,
        max: u32,
    },
}

impl<T> Definition<T> {
    /// Its memory, without what a terminal refers to.
    pub fn bytes(&self) -> usize {
        let alternatives = if let Self::Choice(alternatives) = self { &alternatives[..] } else { &[] };
        let bytes = |parts: &Vec<SymbolId>| size_of_val(parts) + size_of_val(&parts[..]) + ALLOCATION_BYTES;
        size_of::<Self>() + alternatives.iter().map(bytes).sum::<usize>()
    }

    /// The most memory that its symbol and its dots take in a [`Table`], whose lists of dots may be half empty.
    pub(super) fn table_bytes(&self) -> usize {
        let dots = if let Self::Choice(all) = self { all.iter().map(|parts| parts.len() + 1).sum() } else { 1 };
        size_of::<Symbol>() + 2 * ALLOCATION_BYTES + 2 * dots * (size_of::<Dot>() + size_of::<Rest>())
    }
}

/// A position in a rule: the dot of an Earley item.
#[derive(Clone, Copy, Debug)]
pub(super) enum Dot {
    /// Before a symbol. The next dot is the position after it.
    Before(SymbolId),
    /// Inside a repeat. The count is a register of the item, so a large one costs nothing.
    Loop {
        item: SymbolId,
        min: u32,
        max: u32,
    },
    End,
    /// The end of the whole text.
    Accept,
    /// Right after a terminal that not every other may touch. The item's count is its class in [`Adjacency`].
    After,
}

/// What is known of a rule from one of its dots on.
#[derive(Clone, Copy, Debug)]
struct Rest {
    /// For a dot of a sequence, the cost of the symbols from there on.
    cost: u64,
    /// The bytes that it can start with.
    first: ByteSet,
    /// The symbol whose rule it is. `None` outside all rules.
    owner: Option<SymbolId>,
}

/// A terminal or a nonterminal, with what is known of it before any text.
#[derive(Debug, Default)]
pub(super) struct Symbol {
    pub terminal: Option<Terminal>,
    /// The first dot of each alternative.
    pub alternatives: Vec<DotId>,
    /// The alternative that has the shortest text.
    pub shortest: DotId,
    /// The length of that text. Zero if and only if the symbol can be empty.
    pub cost: u64,
    /// Its index in [`Table::ranked`]. A symbol ranks before all that can stand first in it, left recursion aside.
    pub rank: u32,
    /// If it is left-recursive: the ranks of its strongly connected component, which includes itself.
    pub scc: Option<Range<u32>>,
    /// The bytes that it can start with.
    pub first: ByteSet,
    /// The terminals of ignored text that it can start with, as a bit for each of [`Table::ignored`].
    pub ignored: u32,
    /// The bytes of [`Self::first`] that other terminals start with.
    pub first_unignored: ByteSet,
    /// The bytes that can come after it.
    pub follow: ByteSet,
    /// Whether the text can end after it.
    pub can_be_last: bool,
}

#[derive(Debug)]
pub(super) struct Table {
    pub symbols: Vec<Symbol>,
    pub dots: Vec<Dot>,
    /// Indexed by dot.
    rests: Vec<Rest>,
    /// The first 32 terminals of ignored text.
    pub ignored: Vec<SymbolId>,
    /// The symbols by rank.
    pub ranked: Vec<SymbolId>,
    pub start: SymbolId,
    pub adjacency: Option<Arc<Adjacency>>,
}

impl Table {
    pub const ACCEPT: DotId = 0;
    pub const AFTER: DotId = 1;
    /// The dot before the start symbol.
    pub const START: DotId = 2;

    pub fn new(
        definitions: Vec<Definition<Terminal>>,
        start: SymbolId,
        adjacency: Option<Arc<Adjacency>>,
        ignored: Vec<SymbolId>,
    ) -> Self {
        let costs = shortest(&definitions);
        let mut table = Self {
            symbols: Vec::with_capacity(definitions.len()),
            dots: vec![Dot::Accept, Dot::After],
            rests: vec![Rest::of(None); 2],
            ignored,
            ranked: Vec::new(),
            start,
            adjacency,
        };
        table.add_sequence(None, &[start], &costs);
        for ((definition, &(cost, best)), id) in definitions.into_iter().zip(&costs).zip(0..) {
            let mut symbol = Symbol { cost, ..Symbol::default() };
            match definition {
                _ if cost == IMPOSSIBLE => {}
                Definition::Terminal(terminal) => symbol.terminal = Some(terminal),
                Definition::Choice(alternatives) => {
                    for (index, parts) in alternatives.iter().enumerate() {
                        if total(parts.iter().map(|&part| costs[part as usize].0)) != IMPOSSIBLE {
                            let dot = table.add_sequence(Some(id), parts, &costs);
                            symbol.alternatives.push(dot);
                            symbol.shortest = if index == best { dot } else { symbol.shortest };
                        }
                    }
                }
                Definition::Repeat { item, min, max } => {
                    let dot = match costs[item as usize].0 {
                        IMPOSSIBLE => Dot::End,
                        0 => Dot::Loop { item, min: 0, max },
                        _ => Dot::Loop { item, min, max },
                    };
                    symbol.shortest = table.dots.len() as DotId;
                    symbol.alternatives.push(symbol.shortest);
                    table.dots.push(dot);
                    table.rests.push(Rest::of(Some(id)));
                }
            }
            table.symbols.push(symbol);
        }
        let left_corners = table.left_corners();
        table.rank(&left_corners);
        table.find_firsts(&left_corners);
        table.find_follows();
        table
    }

    fn add_sequence(&mut self, owner: Option<SymbolId>, parts: &[SymbolId], costs: &[(u64, usize)]) -> DotId {
        let first = self.dots.len();
        self.dots.extend(parts.iter().map(|&part| Dot::Before(part)).chain([Dot::End]));
        self.rests.resize(self.dots.len(), Rest::of(owner));
        for (dot, &part) in (first..first + parts.len()).zip(parts).rev() {
            self.rests[dot].cost = self.rests[dot + 1].cost.saturating_add(costs[part as usize].0);
        }
        first as DotId
    }

    #[inline]
    pub fn symbol(&self, id: SymbolId) -> &Symbol {
        &self.symbols[id as usize]
    }

    /// The length of the shortest text from `dot` to the end of its rule.
    #[inline]
    pub fn rest(&self, dot: DotId, count: u32) -> u64 {
        match self.dots[dot as usize] {
            Dot::Loop { item, min, .. } => u64::from(min.saturating_sub(count)) * self.symbol(item).cost,
            _ => self.rests[dot as usize].cost,
        }
    }

    /// A superset of the bytes that the rest of a rule can start with.
    #[inline]
    pub fn first(&self, dot: DotId) -> ByteSet {
        self.rests[dot as usize].first
    }

    /// The symbol whose rule holds `dot`.
    #[inline]
    pub fn owner(&self, dot: DotId) -> Option<SymbolId> {
        self.rests[dot as usize].owner
    }

    /// `symbol`, and the others of its strongly connected component.
    #[inline]
    pub fn left_recursive_with(&self, symbol: SymbolId) -> &[SymbolId] {
        let Symbol { rank, scc, .. } = self.symbol(symbol);
        let ranks = scc.clone().unwrap_or(*rank..rank + 1);
        &self.ranked[ranks.start as usize..ranks.end as usize]
    }

    /// The least count at `dot` that the next `bytes` bytes cannot tell from `count`.
    #[inline]
    pub fn count_within(&self, dot: DotId, count: u32, bytes: u32) -> u32 {
        match self.dots[dot as usize] {
            Dot::Loop { min, .. } if count.saturating_add(bytes) < min => 0,
            Dot::Loop { min, max, .. } if count >= min && count.saturating_add(bytes) < max => min,
            _ => count,
        }
    }

    /// The symbol right after `dot`, with the dot and the count after that.
    #[inline]
    pub fn symbol_at(&self, dot: DotId, count: u32) -> Option<(SymbolId, DotId, u32)> {
        match self.dots[dot as usize] {
            Dot::Before(symbol) => Some((symbol, dot + 1, 0)),
            // Past the least count an endless repeat need not count, and its items then repeat too.
            Dot::Loop { item, min, max: UNBOUNDED } => Some((item, dot, (count + 1).min(min))),
            Dot::Loop { item, max, .. } if count < max => Some((item, dot, count + 1)),
            Dot::Loop { .. } | Dot::End | Dot::Accept | Dot::After => None,
        }
    }

    /// Whether `dot` is before a symbol of a sequence that can be empty.
    #[inline]
    pub fn can_skip(&self, dot: DotId) -> bool {
        matches!(self.dots[dot as usize], Dot::Before(symbol) if self.symbol(symbol).cost == 0)
    }

    /// Whether the rule has nothing more after `dot`. A repeat that has reached a greatest count above 1 is not over,
    /// so that an explanation can still give that count as the reason.
    pub fn is_over(&self, dot: DotId, count: u32) -> bool {
        match self.dots[dot as usize] {
            Dot::Loop { max, .. } => max <= 1 && count >= max,
            Dot::End => true,
            Dot::Before(_) | Dot::Accept | Dot::After => false,
        }
    }

    /// Calls `found` with each symbol that can come next from `dot`, and the dot and count after it. Symbols that can
    /// be empty are also stepped over, so the recogniser never has to complete an empty match.
    #[inline]
    pub fn next(&self, mut dot: DotId, count: u32, mut found: impl FnMut(SymbolId, DotId, u32)) {
        while let Some((symbol, after, count)) = self.symbol_at(dot, count) {
            found(symbol, after, count);
            if !self.can_skip(dot) {
                return;
            }
            dot = after;
        }
    }

    /// For each symbol, those that can stand first in it.
    fn left_corners(&self) -> Vec<Vec<u32>> {
        let of = |symbol: &Symbol| {
            let mut left_corners = Vec::new();
            symbol.alternatives.iter().for_each(|&dot| self.next(dot, 0, |corner, _, _| left_corners.push(corner)));
            left_corners
        };
        self.symbols.iter().map(of).collect()
    }

    /// Orders the symbols topologically by their left corners, and marks the left-recursive ones.
    fn rank(&mut self, left_corners: &[Vec<u32>]) {
        for members in components(left_corners) {
            let ranks = self.ranked.len() as u32..(self.ranked.len() + members.len()) as u32;
            let is_left_recursive = members.len() > 1 || left_corners[members[0] as usize].contains(&members[0]);
            for (rank, &member) in ranks.clone().zip(&members) {
                let symbol = &mut self.symbols[member as usize];
                (symbol.rank, symbol.scc) = (rank, is_left_recursive.then(|| ranks.clone()));
            }
            self.ranked.extend(members);
        }
    }

    /// Computes the FIRST sets of every symbol and every dot, as bytes.
    fn find_firsts(&mut self, left_corners: &[Vec<u32>]) {
        for (bit, &id) in self.ignored.iter().enumerate() {
            self.symbols[id as usize].ignored = 1 << bit;
        }
        // A symbol ranks before its left corners, and those of one component all have the same.
        let mut end = self.ranked.len();
        while let Some(&last) = self.ranked[..end].last() {
            let start = end - self.left_recursive_with(last).len();
            let symbol = self.symbol(last);
            let (mut first, mut ignored) =
                (symbol.terminal.as_ref().map_or(ByteSet::EMPTY, |it| it.first), symbol.ignored);
            let mut unignored = if ignored == 0 { first } else { ByteSet::EMPTY };
            for corner in self.ranked[start..end].iter().flat_map(|&member| &left_corners[member as usize]) {
                let corner = self.symbol(*corner);
                (first, unignored) = (first.union(corner.first), unignored.union(corner.first_unignored));
                ignored |= corner.ignored;
            }
            for &member in &self.ranked[start..end] {
                let symbol = &mut self.symbols[member as usize];
                (symbol.first, symbol.first_unignored, symbol.ignored) = (first, unignored, ignored);
            }
            end = start;
        }
        for dot in (0..self.dots.len()).rev() {
            if let Some((symbol, ..)) = self.symbol_at(dot as DotId, 0) {
                let after = if self.can_skip(dot as DotId) { self.rests[dot + 1].first } else { ByteSet::EMPTY };
                self.rests[dot].first = self.symbol(symbol).first.union(after);
            }
        }
    }

    /// Computes the FOLLOW set of every symbol, as bytes, and whether the text can end after it.
    fn find_follows(&mut self) {
        let mut follows = vec![(ByteSet::EMPTY, false); self.symbols.len()];
        follows[self.start as usize].1 = true;
        let mut lasts = vec![Vec::new(); self.symbols.len()];
        for (dot, (kind, rest)) in self.dots.iter().zip(&self.rests).enumerate() {
            let (part, after, is_last) = match *kind {
                Dot::Before(part) => (part, self.rests[dot + 1].first, self.rests[dot + 1].cost == 0),
                Dot::Loop { item, max, .. } => (item, if max > 1 { rest.first } else { ByteSet::EMPTY }, true),
                _ => continue,
            };
            follows[part as usize].0 = follows[part as usize].0.union(after);
            if let Some(owner) = rest.owner.filter(|_| is_last) {
                lasts[owner as usize].push(part);
            }
        }
        spread(&mut follows, &lasts, |a, b| (a.0.union(b.0), a.1 || b.1));
        for (symbol, follow) in self.symbols.iter_mut().zip(follows) {
            (symbol.follow, symbol.can_be_last) = follow;
        }
    }
}

impl Symbol {
    /// The bytes that can come after it, where a byte of `after_grammar` can come after the whole grammar.
    #[inline]
    pub fn follow_before(&self, after_grammar: ByteSet) -> ByteSet {
        if self.can_be_last { self.follow.union(after_grammar) } else { self.follow }
    }
}

impl Rest {
    fn of(owner: Option<SymbolId>) -> Self {
        Self { cost: 0, first: ByteSet::EMPTY, owner }
    }
}

/// The symbols from the first of `dots` to the end of its sequence.
pub(super) fn sequence(dots: &[Dot]) -> impl Iterator<Item = SymbolId> {
    dots.iter().map_while(|dot| if let Dot::Before(symbol) = dot { Some(*symbol) } else { None })
}

/// The sum of the costs, or [`IMPOSSIBLE`] if that is past the limit.
fn total(costs: impl Iterator<Item = u64>) -> u64 {
    Some(costs.fold(0, u64::saturating_add)).filter(|&total| total <= limits::MAX_SHORTEST_TEXT).unwrap_or(IMPOSSIBLE)
}

/// For each symbol, the length of its shortest text and the alternative that has it. This is Knuth's generalisation of
/// Dijkstra's algorithm: a symbol is settled after all that its best alternative names, so those never form a cycle.
fn shortest(definitions: &[Definition<Terminal>]) -> Vec<(u64, usize)> {
    struct Alternative<'a> {
        symbol: SymbolId,
        index: usize,
        parts: &'a [SymbolId],
        times: u32,
        unsettled: usize,
    }
    let (mut alternatives, mut offers) = (Vec::new(), BinaryHeap::new());
    for (symbol, definition) in (0..).zip(definitions) {
        let mut add =
            |index, parts, times| alternatives.push(Alternative { symbol, index, parts, times, unsettled: 0 });
        match definition {
            Definition::Terminal(terminal) => offers.push(Reverse((total([terminal.cost].into_iter()), symbol, 0))),
            Definition::Choice(choices) => choices.iter().enumerate().for_each(|(index, parts)| add(index, parts, 1)),
            Definition::Repeat { min: 0, .. } => add(0, &[], 1),
            Definition::Repeat { item, min, .. } => add(0, std::slice::from_ref(item), *min),
        }
    }
    let mut users = vec![Vec::new(); definitions.len()];
    for (at, alternative) in alternatives.iter_mut().enumerate() {
        alternative.unsettled = alternative.parts.len();
        alternative.parts.iter().for_each(|&part| users[part as usize].push(at));
        if alternative.parts.is_empty() {
            offers.push(Reverse((0, alternative.symbol, alternative.index)));
        }
    }
    let mut costs = vec![(IMPOSSIBLE, 0); definitions.len()];
    while let Some(Reverse((cost, symbol, index))) = offers.pop() {
        if cost >= costs[symbol as usize].0 {
            continue;
        }
        costs[symbol as usize] = (cost, index);
        for &user in &users[symbol as usize] {
            let Alternative { symbol, index, parts, times, unsettled } = &mut alternatives[user];
            *unsettled -= 1;
            if *unsettled == 0 {
                let cost = total(parts.iter().map(|&part| costs[part as usize].0 * u64::from(*times)));
                offers.push(Reverse((cost, *symbol, *index)));
            }
        }
    }
    costs
}
