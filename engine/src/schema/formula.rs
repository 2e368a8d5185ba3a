//! What a schema asks of an object or an array: a boolean formula over a few kinds of atom.
//!
//! Formulas are hash-consed, so equal ones have equal ids. They are not expanded into alternatives: twenty
//! `dependencies` stay twenty clauses.

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::keyword::{FALSE, SchemaId, TRUE};
use crate::util::sort::CompactSort;

pub(crate) type FormulaId = u32;
pub(crate) const ALWAYS: FormulaId = 0;
pub(crate) const NEVER: FormulaId = 1;

/// A test of a value: that it satisfies a schema, or that it does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Predicate {
    pub schema: SchemaId,
    pub polarity: Polarity,
}

/// Whether a [`Predicate`] asks that a value satisfy its schema or fail it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Polarity {
    /// The value satisfies the schema, and the style applies: the schema's keys count as declared.
    Styled,
    /// The value satisfies the schema, and the style does not apply, as inside `not`, `if` or the exclusions of
    /// `oneOf`.
    Positive,
    Negative,
}

impl Predicate {
    pub const IMPOSSIBLE: Self = Self { schema: FALSE, polarity: Polarity::Positive };

    pub fn negated(self) -> Self {
        Self {
            polarity: if self.polarity == Polarity::Negative { Polarity::Positive } else { Polarity::Negative },
            ..self
        }
    }

    fn unstyled(self) -> Self {
        self.negated().negated()
    }
}

/// A statement about an object or an array that formulas do not break down further.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Atom {
    /// The member with this key, if there is one, meets the predicate.
    Key(Rc<str>, Predicate),
    /// Every member whose key is in the set meets the predicate. The number indexes `Algebra::key_sets`.
    Keys(u32, Predicate),
    /// Every item with an index in `from..before` meets the predicate.
    Items {
        from: u32,
        before: u32,
        predicate: Predicate,
    },
    /// At least so many items meet the predicate.
    Contains(u32, Predicate),
    /// There are at least so many members or items.
    AtLeast(u32),
    Unique,
}

impl Atom {
    pub fn predicate(&self) -> Option<Predicate> {
        match *self {
            Self::Key(_, predicate)
            | Self::Keys(_, predicate)
            | Self::Items { predicate, .. }
            | Self::Contains(_, predicate) => Some(predicate),
            Self::AtLeast(_) | Self::Unique => None,
        }
    }

    fn unstyled(mut self) -> Self {
        if let Self::Key(_, predicate)
        | Self::Keys(_, predicate)
        | Self::Items { predicate, .. }
        | Self::Contains(_, predicate) = &mut self
        {
            *predicate = predicate.unstyled();
        }
        self
    }
}

/// What the style needs to know of an object's schema, such as its declared keys. As a formula it always holds.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum StyleHint {
    Properties(Rc<[Rc<str>]>),
    Required(Rc<[Rc<str>]>),
    /// Keys that another key requires.
    Dependent(Rc<[Rc<str>]>),
    /// The schema says something about keys that it does not name.
    OtherKeys,
}

/// One node of a formula. Its operands are ids in [`Formulas`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Formula {
    Constant(bool),
    Atom(Atom),
    StyleHint(StyleHint),
    /// Never of a constant, a negation or an `Or`, and never of anything styled.
    Not(FormulaId),
    And(Rc<[FormulaId]>),
    Or(Rc<[FormulaId]>),
    /// Exactly one holds.
    One(Rc<[FormulaId]>),
}

/// A summary of a formula and all its parts, by which a rewrite skips those that it cannot change.
#[derive(Clone, Copy, Default)]
pub(crate) struct FormulaFlags {
    /// A Bloom filter of its atoms: the [`atom_bit`] of each.
    pub atoms: u64,
    pub has_hints: bool,
    /// Whether it has style hints or styled predicates.
    pub is_styled: bool,
    /// Whether it says more than which keys are present.
    pub shapes_values: bool,
}

/// The arena of hash-consed formulas. Its constructors simplify what they build.
pub(crate) struct Formulas {
    formulas: Vec<(Formula, FormulaFlags)>,
    ids: FxHashMap<Formula, FormulaId>,
    unstyled: FxHashMap<FormulaId, FormulaId>,
    /// The steps taken so far by the whole compiler, which `Algebra::spend` holds against the limit.
    pub work: usize,
    /// An estimate of the memory of the formulas.
    pub bytes: usize,
}

/// The bit that stands for an atom in [`FormulaFlags::atoms`]. Several atoms can share one.
pub(crate) fn atom_bit(atom: FormulaId) -> u64 {
    1 << (atom % 64)
}

pub(crate) fn constant(value: bool) -> FormulaId {
    if value { ALWAYS } else { NEVER }
}

impl Formulas {
    pub fn new() -> Self {
        let mut formulas =
            Self { formulas: Vec::new(), ids: FxHashMap::default(), unstyled: FxHashMap::default(), work: 0, bytes: 0 };
        formulas.intern(Formula::Constant(true));
        formulas.intern(Formula::Constant(false));
        formulas
    }

    pub fn get(&self, id: FormulaId) -> &Formula {
        &self.formulas[id as usize].0
    }

    pub fn flags(&self, id: FormulaId) -> FormulaFlags {
        self.formulas[id as usize].1
    }

    pub fn operands(&self, id: FormulaId) -> &[FormulaId] {
        operands(self.get(id))
    }

    /// The formulas that must all hold.
    pub fn conjuncts(&self, id: FormulaId) -> Rc<[FormulaId]> {
        match self.get(id) {
            Formula::And(parts) => parts.clone(),
            _ => [id].into(),
        }
    }

    /// The atom that `id` asserts or denies, with its own id and which of the two it is.
    pub fn as_unit(&self, id: FormulaId) -> Option<(&Atom, FormulaId, bool)> {
        let (inner, holds) = if let Formula::Not(inner) = *self.get(id) { (inner, false) } else { (id, true) };
        if let Formula::Atom(atom) = self.get(inner) { Some((atom, inner, holds)) } else { None }
    }

    fn intern(&mut self, formula: Formula) -> FormulaId {
        self.work += 1 + operands(&formula).len();
        *self.ids.entry(formula).or_insert_with_key(|formula| {
            let id = self.formulas.len() as FormulaId;
            let own = match formula {
                Formula::Atom(atom) => FormulaFlags {
                    atoms: atom_bit(id),
                    has_hints: false,
                    is_styled: atom.predicate().is_some_and(|predicate| predicate.polarity == Polarity::Styled),
                    shapes_values: atom.predicate().is_some_and(|predicate| predicate.schema != FALSE),
                },
                Formula::StyleHint(hint) => FormulaFlags {
                    atoms: 0,
                    has_hints: true,
                    is_styled: true,
                    shapes_values: !matches!(hint, StyleHint::Required(_) | StyleHint::Dependent(_)),
                },
                _ => FormulaFlags::default(),
            };
            let flags =
                operands(formula).iter().map(|&part| self.formulas[part as usize].1).fold(own, |a, b| FormulaFlags {
                    atoms: a.atoms | b.atoms,
                    has_hints: a.has_hints | b.has_hints,
                    is_styled: a.is_styled | b.is_styled,
                    shapes_values: a.shapes_values | b.shapes_values,
                });
            let names = match formula {
                Formula::StyleHint(
                    StyleHint::Properties(names) | StyleHint::Required(names) | StyleHint::Dependent(names),
                ) => size_of_val(&**names),
                _ => size_of_val(operands(formula)),
            };
            // A formula is in `formulas` and in `ids`, which may be half empty or growing.
            self.bytes += 5 * size_of::<(Formula, FormulaFlags)>() + names;
            self.formulas.push((formula.clone(), flags));
            id
        })
    }

    pub fn atom(&mut self, atom: Atom) -> FormulaId {
        match (&atom, atom.predicate().map(|predicate| predicate.schema)) {
            (Atom::AtLeast(0) | Atom::Contains(0, _), _) => ALWAYS,
            (Atom::Contains(least, _), Some(TRUE)) => self.atom(Atom::AtLeast(*least)),
            (Atom::Contains(..), Some(FALSE)) => NEVER,
            (_, Some(TRUE)) => ALWAYS,
            (_, Some(FALSE)) => self.intern(Formula::Atom(atom.unstyled())),
            _ => self.intern(Formula::Atom(atom)),
        }
    }

    pub fn hint(&mut self, hint: StyleHint) -> FormulaId {
        self.intern(Formula::StyleHint(hint))
    }

    /// The object has no member with this key.
    pub fn lacks(&mut self, key: &Rc<str>) -> FormulaId {
        self.atom(Atom::Key(key.clone(), Predicate::IMPOSSIBLE))
    }

    pub fn has(&mut self, key: &Rc<str>) -> FormulaId {
        let lacks = self.lacks(key);
        self.not(lacks)
    }

    pub fn not(&mut self, id: FormulaId) -> FormulaId {
        let id = self.unstyled(id);
        match self.get(id).clone() {
            Formula::Constant(value) => constant(!value),
            Formula::Not(inner) => inner,
            Formula::Or(parts) => {
                let parts: Vec<_> = parts.iter().map(|&part| self.not(part)).collect();
                self.and(parts)
            }
            _ => self.intern(Formula::Not(id)),
        }
    }

    /// The conjunction of the parts. It keeps their order, which is the order of declared keys.
    pub fn and(&mut self, parts: impl IntoIterator<Item = FormulaId>) -> FormulaId {
        let mut flat = Vec::new();
        for part in parts {
            match self.get(part) {
                Formula::Constant(true) => {}
                Formula::Constant(false) => return NEVER,
                Formula::And(inner) => flat.extend_from_slice(inner),
                _ => flat.push(part),
            }
        }
        match self.distinct(flat) {
            None => NEVER,
            Some(flat) if flat.len() < 2 => flat.first().copied().unwrap_or(ALWAYS),
            Some(flat) => self.intern(Formula::And(flat.into())),
        }
    }

    pub fn or(&mut self, parts: impl IntoIterator<Item = FormulaId>) -> FormulaId {
        let mut flat = Vec::new();
        for part in parts {
            match self.get(part) {
                Formula::Constant(false) => {}
                Formula::Or(inner) => flat.extend_from_slice(inner),
                _ => flat.push(part),
            }
        }
        // An alternative that declares keys adds to what the style allows, even beside one that always holds.
        let has_hints = flat.iter().any(|&part| self.flags(part).has_hints);
        match if has_hints { Some(flat) } else { self.distinct(flat).filter(|flat| !flat.contains(&ALWAYS)) } {
            None => ALWAYS,
            Some(flat) if flat.len() < 2 => flat.first().copied().unwrap_or(NEVER),
            Some(flat) => self.intern(Formula::Or(flat.into())),
        }
    }

    /// The formula that exactly one of the parts holds.
    pub fn one(&mut self, parts: impl IntoIterator<Item = FormulaId>) -> FormulaId {
        let parts: Vec<_> = parts.into_iter().filter(|&part| part != NEVER).collect();
        match parts.iter().position(|&part| part == ALWAYS) {
            Some(index) => self.only(&parts, index),
            None if parts.len() < 2 => parts.first().copied().unwrap_or(NEVER),
            None => self.intern(Formula::One(parts.into())),
        }
    }

    /// The formula that the part at `index` holds and no other does.
    pub fn only(&mut self, parts: &[FormulaId], index: usize) -> FormulaId {
        let parts: Vec<_> =
            parts.iter().enumerate().map(|(at, &part)| if at == index { part } else { self.not(part) }).collect();
        self.and(parts)
    }

    /// The parts without repeats, or `None` if one is the negation of another.
    fn distinct(&mut self, mut parts: Vec<FormulaId>) -> Option<Vec<FormulaId>> {
        self.work += parts.len();
        let mut sorted = parts.clone();
        sorted.compact_sort();
        if sorted.windows(2).any(|pair| pair[0] == pair[1]) {
            let mut seen = FxHashSet::default();
            parts.retain(|&part| seen.insert(part));
        }
        let is_denied =
            |&part: &FormulaId| matches!(self.get(part), Formula::Not(inner) if sorted.binary_search(inner).is_ok());
        (!parts.iter().any(is_denied)).then_some(parts)
    }

    /// The same condition, with nothing left for the style to see.
    pub fn unstyled(&mut self, id: FormulaId) -> FormulaId {
        if !self.flags(id).is_styled {
            return id;
        }
        let mut done = std::mem::take(&mut self.unstyled);
        let Ok(result) =
            self.rewrite::<std::convert::Infallible>(id, &mut done, &|flags| flags.is_styled, &mut |formulas, leaf| {
                Ok(if let Formula::Atom(atom) = formulas.get(leaf).clone() {
                    formulas.atom(atom.unstyled())
                } else {
                    ALWAYS
                })
            });
        self.unstyled = done;
        result
    }

    /// Replaces the atoms that have a `value`. `touched` has the [`atom_bit`] of each of them.
    pub fn assign(&mut self, id: FormulaId, touched: u64, value: impl Fn(FormulaId) -> Option<bool>) -> FormulaId {
        let mut leaf = |_: &mut Self, leaf| Ok(value(leaf).map_or(leaf, constant));
        let Ok(result) = self.rewrite::<std::convert::Infallible>(
            id,
            &mut FxHashMap::default(),
            &|flags| flags.atoms & touched != 0,
            &mut leaf,
        );
        result
    }

    pub fn without_hints(&mut self, id: FormulaId) -> FormulaId {
        let Ok(result) = self.rewrite::<std::convert::Infallible>(
            id,
            &mut FxHashMap::default(),
            &|flags| flags.has_hints,
            &mut |_, _| Ok(ALWAYS),
        );
        result
    }

    /// Replaces each atom and hint by what `leaf` gives, in the parts whose flags `matter`. `done` caches the results.
    pub fn rewrite<E>(
        &mut self,
        id: FormulaId,
        done: &mut FxHashMap<FormulaId, FormulaId>,
        matter: &impl Fn(FormulaFlags) -> bool,
        leaf: &mut impl FnMut(&mut Self, FormulaId) -> Result<FormulaId, E>,
    ) -> Result<FormulaId, E> {
        self.work += 1;
        if !matter(self.flags(id)) {
            return Ok(id);
        }
        if let Some(&known) = done.get(&id) {
            return Ok(known);
        }
        let formula = self.get(id).clone();
        let mut parts = Vec::with_capacity(operands(&formula).len());
        for &part in operands(&formula) {
            parts.push(self.rewrite(part, done, matter, leaf)?);
            if parts.last() == Some(&NEVER) && matches!(formula, Formula::And(_)) {
                break;
            }
        }
        let result = match formula {
            Formula::Atom(_) | Formula::StyleHint(_) => leaf(self, id)?,
            _ if parts == operands(&formula) => id,
            Formula::Not(_) => self.not(parts[0]),
            Formula::Or(_) => self.or(parts),
            Formula::One(_) => self.one(parts),
            _ => self.and(parts),
        };
        done.insert(id, result);
        Ok(result)
    }

    /// Each part of the formulas once, in the order in which they are written.
    pub fn parts(&mut self, roots: &[FormulaId]) -> Vec<FormulaId> {
        let (mut found, mut visited) = (Vec::new(), FxHashSet::default());
        let mut pending: Vec<FormulaId> = roots.iter().rev().copied().collect();
        while let Some(id) = pending.pop() {
            self.work += 1;
            if visited.insert(id) {
                found.push(id);
                pending.extend(self.operands(id).iter().rev());
            }
        }
        found
    }

    /// Each atom once, in the order in which they are written.
    pub fn atoms(&mut self, root: FormulaId) -> Vec<(FormulaId, Atom)> {
        if root == ALWAYS {
            return Vec::new();
        }
        let parts = self.parts(&[root]).into_iter();
        parts
            .filter_map(|id| if let Formula::Atom(atom) = self.get(id) { Some((id, atom.clone())) } else { None })
            .collect()
    }
}

fn operands(formula: &Formula) -> &[FormulaId] {
    match formula {
        Formula::Not(inner) => std::slice::from_ref(inner),
        Formula::And(parts) | Formula::Or(parts) | Formula::One(parts) => parts,
        _ => &[],
    }
}
