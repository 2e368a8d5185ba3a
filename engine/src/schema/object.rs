//! Turns one alternative of an object's formula into an [`ObjectShape`].

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Result;
use super::algebra::{Algebra, ConjunctionId};
use super::build::{Builder, Case};
use super::facts::Facts;
use super::formula::{Atom, Formula, FormulaId, NEVER, Predicate, StyleHint};
use super::strings::StringSet;
use crate::automata::dfa::SetOp;
use crate::automata::excluding::{ExcludingDfa, Prefix};
use crate::automata::length_bounded::{LengthBoundedDfa, LengthBoundedState};
use crate::automata::names::Names;
use crate::automata::string_set::StringSetArena;
use crate::json::object::{Cases, Key, Member, ObjectShape, Region};
use crate::json::program::{NodeId, automaton_cost};
use crate::util::bits;
use crate::util::sort::CompactSort;
use crate::{CompileErrorKind, ExtraKeys, KeyOrder};

/// A region with more keys than this cannot be used up by an output of a possible length.
const MAX_EXHAUSTIBLE_KEYS: u64 = 1 << 24;
/// A region whose keys fall under conditions has its keys named if there are at most so many.
const MAX_LISTED_KEYS: u64 = 256;
/// The most bytes for a shape in the program's list, with the least allocations of its own lists.
const SHAPE_BYTES: usize = 2 * size_of::<ObjectShape>() + 256;
/// The most bytes for a named key beside its name: its rules, and its place in the order.
const KEY_BYTES: usize = size_of::<Key>() + 16;

/// A region before its values are split into cases: keys that the schema does not name, to which the same rules apply.
struct PendingRegion {
    keys: StringSet,
    value: ConjunctionId,
    /// The atoms of the object's conditions that apply to these keys.
    atoms: Vec<(FormulaId, Predicate)>,
}

/// The keys that an alternative declares, and whether the style allows no others.
#[derive(Default)]
struct Declared {
    /// The declared keys in the schema's order, perhaps with repeats.
    keys: Vec<Rc<str>>,
    /// Keys that only a condition can ask for. Closing the object spares them, but they have no place in the order.
    spared: Vec<Rc<str>>,
    closed: bool,
}

impl Builder<'_, '_> {
    /// The shape of the objects that satisfy `formula`. `None` if there are trivially none.
    pub(super) fn object(&mut self, node: NodeId, formula: FormulaId) -> Result<Option<ObjectShape>> {
        let conjuncts = self.algebra.formulas.conjuncts(formula);
        let facts = self.algebra.facts(&conjuncts)?;
        let conditions = self.algebra.formulas.and(facts.rest.iter().copied());
        let conditions = self.algebra.formulas.without_hints(conditions);
        if conditions == NEVER || facts.min > facts.max {
            return Ok(None);
        }
        let declared = self.declared(&conjuncts, &facts);
        let (mut by_key, mut by_set) = (FxHashMap::<Rc<str>, Vec<_>>::default(), Vec::new());
        for (id, atom) in self.algebra.formulas.atoms(conditions) {
            match atom {
                Atom::Key(key, predicate) => by_key.entry(key).or_default().push((id, predicate)),
                Atom::Keys(set, predicate) => by_set.push((set, id, predicate)),
                _ => {}
            }
        }
        let sets = facts.key_rules.iter().map(|rule| rule.0).chain(by_set.iter().map(|atom| atom.0));
        let exceptions = sets.flat_map(|set| self.algebra.key_sets[set as usize].exceptions());
        let mut named: Vec<Rc<str>> = facts
            .keys
            .keys()
            .chain(by_key.keys())
            .chain(&declared.keys)
            .chain(&declared.spared)
            .chain(exceptions)
            .cloned()
            .collect();
        let others = self.regions(node, &facts, &by_set, &mut named)?;
        self.algebra.spend(4 * named.len())?;
        named.compact_sort();
        named.dedup();
        self.meter.add(SHAPE_BYTES + Names::bytes_for(&named) + named.len() * KEY_BYTES)?;

        let names = Names::new(&named);
        let mut shape = ObjectShape {
            node,
            name_starts: names.first_bytes(),
            names,
            keys: Vec::with_capacity(named.len()),
            order: Vec::new(),
            optional: Vec::new(),
            regions: Vec::new(),
            automata: Vec::new(),
            required: vec![0; bits::words_for(named.len())],
            min: facts.min,
            max: facts.max,
            diagram: None,
            closed: declared.closed,
            usable: Vec::new(),
            endless: Vec::new(),
            is_unlimited: false,
            takes_any_key: false,
        };
        // The members that the conditions speak of.
        let mut tested = Vec::new();
        for (rank, key) in named.iter().enumerate() {
            let mut atoms = by_key.remove(key).unwrap_or_default();
            self.algebra.spend(by_set.len())?;
            atoms.extend(
                by_set
                    .iter()
                    .filter(|atom| self.algebra.key_sets[atom.0 as usize].contains(key))
                    .map(|atom| (atom.1, atom.2)),
            );
            let value = self.algebra.value_of(&facts, key)?;
            let cases = self.cases(value, &atoms)?;
            if !cases.is_empty() && self.algebra.writable.as_ref().is_some_and(|it| !it.keys(node)[0].contains(key)) {
                let (documents, schema) = (&self.algebra.schemas.documents, self.blamed_schema(node));
                let at = documents.get(schema, "properties").and_then(|it| documents.get(it, key)).unwrap_or(schema);
                let message = format!("the key {key:?} is excluded, or cannot be written in this style");
                return Err(documents.error(CompileErrorKind::Unenforceable, at, message).help("rename it").into());
            }
            if facts.keys.get(key).is_some_and(|known| known.required) {
                bits::set(&mut shape.required, rank);
                if cases.is_empty() {
                    return Ok(None);
                }
            }
            shape.keys.push(Key {
                cases: self.nodes_of(Member::Named(rank as u32), cases, &mut tested),
                declared: false,
                position: Key::LAST,
            });
        }
        for (keys, cases) in others {
            self.meter.add(4 * size_of::<Region>() + keys.automata_bytes())?;
            let (automata, index) = (keys.automata(self.algebra.cx, &shape.names)?, shape.regions.len() as u32);
            let Some(key_cost) = automata.iter().map(automaton_cost).min() else { continue };
            let taken = || named.iter().filter(|name| keys.contains(name)).count() as u64;
            let size = count(&automata, MAX_EXHAUSTIBLE_KEYS).map(|size| size - taken());
            shape.regions.push(Region {
                cases: self.nodes_of(Member::Other(index), cases, &mut tested),
                size,
                key_cost,
            });
            shape.automata.extend(automata.into_iter().map(|automaton| (automaton, index)));
        }
        self.apply_order(&mut shape, &named, &declared);
        Ok(self.add_diagram(&mut shape, conditions, &tested)?.then_some(shape))
    }

    /// The nodes for a member's cases. Adds the member to `tested` if one of its cases makes an atom false.
    fn nodes_of(&mut self, member: Member, cases: Vec<Case>, tested: &mut Vec<(Member, Vec<Case>)>) -> Cases {
        let nodes = cases.iter().map(|case| self.node(case.value)).collect();
        if cases.iter().any(|case| !case.fails.is_empty()) {
            tested.push((member, cases));
        }
        Cases { nodes, first_bit: None }
    }

    fn declared(&mut self, conjuncts: &[FormulaId], facts: &Facts) -> Declared {
        if !self.algebra.is_styled() {
            return Declared::default();
        }
        let formulas = &mut self.algebra.formulas;
        let hinted: Vec<_> = conjuncts.iter().copied().filter(|&part| formulas.flags(part).has_hints).collect();
        let (mut keys, mut required, mut spared, mut speaks_of_others) = (Vec::new(), Vec::new(), Vec::new(), false);
        for part in formulas.parts(&hinted) {
            match formulas.get(part) {
                Formula::StyleHint(StyleHint::Properties(names)) => keys.extend_from_slice(names),
                Formula::StyleHint(StyleHint::Required(names)) if hinted.contains(&part) => {
                    required.extend_from_slice(names)
                }
                Formula::StyleHint(StyleHint::Required(names) | StyleHint::Dependent(names)) => {
                    spared.extend_from_slice(names)
                }
                Formula::StyleHint(StyleHint::OtherKeys) => speaks_of_others = true,
                _ => {}
            }
        }
        let closed = self.algebra.style.extra_keys == ExtraKeys::Auto && !keys.is_empty() && !speaks_of_others;
        keys.extend(required);
        spared.extend(facts.keys.iter().filter(|key| closed && key.1.required).map(|key| key.0.clone()));
        Declared { keys, spared, closed }
    }

    /// Marks the declared keys, and gives them their positions if the style keeps the schema's order.
    fn apply_order(&self, shape: &mut ObjectShape, named: &[Rc<str>], declared: &Declared) {
        let is_ordered = self.algebra.style.key_order == KeyOrder::Declared;
        let rank = |key| named.binary_search(key).ok();
        for rank in declared.keys.iter().filter_map(rank) {
            let key = &mut shape.keys[rank];
            if !std::mem::replace(&mut key.declared, true) && is_ordered {
                key.position = (shape.order.len() + shape.optional.len()) as u32;
                if bits::get(&shape.required, rank) { &mut shape.order } else { &mut shape.optional }.push(rank as u32);
            }
        }
        declared.spared.iter().filter_map(rank).for_each(|rank| shape.keys[rank].declared = true);
    }

    /// Divides the keys that are not named into regions, each with the cases of its values. May name more keys.
    fn regions(
        &mut self,
        node: NodeId,
        facts: &Facts,
        by_set: &[(u32, FormulaId, Predicate)],
        named: &mut Vec<Rc<str>>,
    ) -> Result<Vec<(StringSet, Vec<Case>)>> {
        let mut rules: Vec<_> = facts.key_rules.iter().map(|&(set, predicate)| (set, None, predicate)).collect();
        // What is forbidden goes first, so that it is not divided further.
        rules.compact_sort_by_key(|rule| rule.2 != Predicate::IMPOSSIBLE);
        let keys = self.algebra.writable.as_ref().map_or(StringSet::ALL, |writable| writable.keys(node)[1].clone());
        let mut regions = vec![PendingRegion { keys, value: Algebra::FREE, atoms: Vec::new() }];
        for (set, atom, predicate) in
            rules.into_iter().chain(by_set.iter().map(|&(set, atom, predicate)| (set, Some(atom), predicate)))
        {
            let set = self.algebra.key_sets[set as usize].general();
            for region in std::mem::take(&mut regions) {
                let (inside, outside) = (
                    region.keys.combine(self.algebra.cx, SetOp::And, &set)?,
                    region.keys.combine(self.algebra.cx, SetOp::Minus, &set)?,
                );
                self.algebra.spend(8 * (inside.size() + outside.size()))?;
                let value = if atom.is_none() { self.algebra.and(region.value, predicate)? } else { region.value };
                if !inside.is_trivially_empty() && !self.algebra.is_trivially_empty(value) {
                    let atoms = region.atoms.iter().copied().chain(atom.map(|atom| (atom, predicate))).collect();
                    regions.push(PendingRegion { keys: inside, value, atoms });
                }
                if !outside.is_trivially_empty() {
                    regions.push(PendingRegion { keys: outside, ..region });
                }
            }
        }
        let mut found: Vec<(StringSet, Vec<Case>)> = Vec::new();
        for PendingRegion { keys, value, atoms } in regions {
            let cases = self.cases(value, &atoms)?;
            if cases.len() > 1 && self.name_if_few(&keys, named)? {
                continue;
            }
            let is_alike = |other: &[Case]| matches!((other, &cases[..]), ([a], [b]) if (a.value, &a.fails) == (b.value, &b.fails));
            match found.iter_mut().find(|other| is_alike(&other.1)) {
                Some(other) => other.0 = other.0.combine(self.algebra.cx, SetOp::Or, &keys)?,
                None => found.extend((!cases.is_empty()).then_some((keys, cases))),
            }
        }
        Ok(found)
    }

    /// Adds all of `keys` to the `named` ones if they are few, and returns whether it did. An output could spend a small
    /// region on one case while a condition still needs another. A plan has to count the keys of such a region, which
    /// multiplies its states; named keys only add to them.
    fn name_if_few(&mut self, keys: &StringSet, named: &mut Vec<Rc<str>>) -> Result<bool> {
        let names = &Names::new(&[]);
        let automata = keys.automata(self.algebra.cx, names)?;
        if count(&automata, MAX_LISTED_KEYS).is_none_or(|size| size > MAX_LISTED_KEYS) {
            return Ok(false);
        }
        for automaton in &automata {
            let (mut sets, mut seen) = (StringSetArena::default(), None);
            while let Some(chars) = (ExcludingDfa { automaton, names, sets: &sets })
                .ending(Prefix { at: LengthBoundedState::default(), name: None, seen }, None)
            {
                seen = sets.insert(seen, chars.iter().copied());
                named.push(chars.into_iter().filter_map(char::from_u32).collect::<String>().into());
            }
        }
        Ok(true)
    }
}

/// The number of strings, unless one automaton has more than `limit`.
fn count(automata: &[LengthBoundedDfa], limit: u64) -> Option<u64> {
    automata.iter().map(|automaton| automaton.count(limit)).sum()
}
