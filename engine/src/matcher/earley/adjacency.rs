//! Which terminals may touch which under `%ignore`, as a table for the recogniser. `grammar::spacing` works it out.
//!
//! A terminal of the user's grammar is split into *pieces*, whose texts all end alike, and a *variant* of a piece is
//! that piece without certain first characters. In the rules, the terminal becomes a *slot*: a choice among the
//! variants of its pieces, each with or without ignored text before it. The piece that was read last has a *class*,
//! which admits one variant of each piece, or none.
//!
//! Invariant: every class admits some alternative of every slot, so the restriction makes no dead ends.

use rustc_hash::FxHashMap;

use super::table::{Dot, DotId, IMPOSSIBLE, SymbolId, Table};

pub(crate) type PieceId = u32;
/// Which texts of a piece: all of them, for [`WHOLE_PIECE`], or only those with certain first characters.
pub(crate) type VariantId = u32;
pub(crate) type ClassId = u32;

pub(crate) const WHOLE_PIECE: VariantId = 0;

/// The pieces of which a class admits less than the whole, in order, each with the variant that it does admit.
pub(crate) type Restrictions = Vec<(PieceId, Option<VariantId>)>;

/// The variant of a piece that a terminal symbol reads, and the class that it leaves behind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Role {
    pub piece: PieceId,
    pub variant: VariantId,
    /// `None` for ignored text, after which the rules themselves say what may come.
    pub class: Option<ClassId>,
}

#[derive(Debug)]
pub(crate) struct Adjacency {
    /// The role of each terminal. One that has none, such as a whole token, may touch any other.
    pub(crate) roles: FxHashMap<SymbolId, Role>,
    /// What each class admits, indexed by class.
    pub(crate) restrictions: Vec<Restrictions>,
    /// The class of the start of the output.
    pub(crate) at_start: ClassId,
    /// The symbols that are slots (`true`), and those that are choices among the variants of ignored text (`false`).
    pub(crate) choices: FxHashMap<SymbolId, bool>,
}

impl Adjacency {
    pub(super) fn heap_bytes(&self) -> usize {
        let restrictions = self.restrictions.iter().map(|class| size_of_val(class) + size_of_val(&class[..]));
        restrictions.sum::<usize>() + (self.roles.capacity() + self.choices.capacity()) * size_of::<(SymbolId, Role)>()
    }

    pub(crate) fn class_of(&self, terminal: SymbolId) -> Option<ClassId> {
        self.roles.get(&terminal)?.class
    }

    /// Whether `terminal` may come right after one of this class.
    pub(crate) fn admits(&self, class: ClassId, terminal: SymbolId) -> bool {
        self.roles.get(&terminal).is_none_or(|role| {
            let restrictions = &self.restrictions[class as usize];
            let found = restrictions.binary_search_by_key(&role.piece, |restriction| restriction.0);
            found.map_or(Some(WHOLE_PIECE), |at| restrictions[at].1) == Some(role.variant)
        })
    }
}

impl Table {
    /// If `symbol` is a slot or a choice of ignored text, its shortest alternative that `class` admits.
    pub(crate) fn shortest_after(&self, class: ClassId, symbol: SymbolId) -> Option<DotId> {
        let adjacency = self.adjacency.as_ref().filter(|adjacency| adjacency.choices.contains_key(&symbol))?;
        let is_admitted = |&dot: &DotId| match self.dots[dot as usize] {
            Dot::Before(first) if adjacency.choices.contains_key(&first) => self.shortest_after(class, first).is_some(),
            Dot::Before(first) => adjacency.admits(class, first),
            _ => true,
        };
        self.symbol(symbol).alternatives.iter().copied().filter(is_admitted).min_by_key(|&dot| self.rest(dot, 0))
    }

    /// Whether narrowing to a vocabulary has broken the invariant of [`Adjacency`].
    pub(crate) fn lacks_separator(&self) -> bool {
        let Some(adjacency) = &self.adjacency else { return false };
        let is_lost = |symbol: SymbolId| self.symbol(symbol).cost == IMPOSSIBLE;
        let mut slots = adjacency.choices.iter().filter(|&(&symbol, &is_slot)| is_slot && !is_lost(symbol));
        let classes = 0..adjacency.restrictions.len() as ClassId;
        adjacency.roles.keys().any(|&terminal| is_lost(terminal))
            && slots.any(|(&slot, _)| classes.clone().any(|class| self.shortest_after(class, slot).is_none()))
    }
}
