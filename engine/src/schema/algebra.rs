//! The set of values that a schema allows, and the boolean algebra on such sets.
//!
//! Everything that applies to the same value (`allOf`, `not`, `if`, `$ref`…) is worked out here, as set algebra for
//! scalars and as boolean algebra for containers. The schemas of members and items are only named, in predicates, so a
//! recursive schema does not make this recurse for ever.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::formula::{ALWAYS, FormulaId, Formulas, NEVER, Polarity, Predicate};
use super::keyword::{SchemaId, TRUE, UNDECIDED};
use super::scalars::Scalars;
use super::schemas::Schemas;
use super::strings::StringSet;
use super::unevaluated::Coverage;
use super::{BuildError, Result, Writable};
use crate::automata::dfa::SetOp;
use crate::util::context::{CompileContext, Meter};
use crate::util::limits::{self, TooLarge};
use crate::util::sort::CompactSort;
use crate::{CompileErrorKind, ExtraKeys, KeyOrder, Style};

/// The most bytes for an entry in one of the maps of an [`Algebra`].
const INDEX_BYTES: usize = 64;

/// A set of JSON values, type by type: the scalars themselves, and a formula each for arrays and for objects.
#[derive(Clone, Debug)]
pub(crate) struct ValueSet {
    pub scalars: Scalars,
    pub array: FormulaId,
    pub object: FormulaId,
}

impl ValueSet {
    pub const ANYTHING: Self = Self { scalars: Scalars::ALL, array: ALWAYS, object: ALWAYS };
    pub const NOTHING: Self = Self { scalars: Scalars::NONE, array: NEVER, object: NEVER };

    /// Whether the set is empty by its form alone. It may still be empty if this says no.
    pub fn is_trivially_empty(&self) -> bool {
        self.is_scalar() && self.scalars.is_trivially_empty()
    }

    /// The values, if they are a list of strings.
    pub fn listed_strings(&self) -> Option<&[Rc<str>]> {
        let strings = self.scalars.possible();
        let rest = Scalars { possible: Some(strings.general()), ..self.scalars.clone() };
        (self.is_scalar() && rest.is_trivially_empty()).then(|| strings.exceptions())
    }

    /// An estimate of its memory, without the automata, which count themselves.
    fn bytes(&self) -> usize {
        size_of::<Self>() + self.scalars.heap_bytes()
    }

    /// Whether the set trivially has no arrays and no objects.
    pub fn is_scalar(&self) -> bool {
        self.array == NEVER && self.object == NEVER
    }
}

/// Predicates that one value has to meet together, as an index into [`Algebra::conjunctions`].
pub(crate) type ConjunctionId = u32;

/// Computes and caches the [`ValueSet`] of each schema and of each conjunction of predicates, within a limit on work.
pub(crate) struct Algebra<'a> {
    pub schemas: Schemas<'a>,
    pub formulas: Formulas,
    pub style: Style,
    /// `None` if any string can be written.
    pub(super) writable: Option<Rc<Writable>>,
    /// The sets of [`super::formula::Atom::Keys`].
    pub key_sets: Vec<StringSet>,
    /// The value set of each schema. It is `None` while it is being worked out, which is how a cycle is noticed.
    value_sets: FxHashMap<SchemaId, Option<Rc<ValueSet>>>,
    pub(super) coverage: FxHashMap<SchemaId, Rc<Coverage>>,
    conjunctions: Vec<(Rc<[Predicate]>, Rc<ValueSet>)>,
    /// The cache of [`Self::and`].
    extensions: FxHashMap<(ConjunctionId, Predicate), ConjunctionId>,
    by_predicates: FxHashMap<Rc<[Predicate]>, ConjunctionId>,
    depth: usize,
    pub cx: &'a CompileContext<'a>,
    /// The memory of all the above but the schemas and the formulas, which count their own.
    pub(super) bytes: usize,
    meter: Meter<'a>,
}

impl<'a> Algebra<'a> {
    /// The conjunction of no predicates.
    pub const FREE: ConjunctionId = 0;

    pub fn new(schemas: Schemas<'a>, style: &Style) -> Self {
        let (value_sets, coverage, extensions, by_predicates) = Default::default();
        let conjunctions = vec![(Rc::default(), Rc::new(ValueSet::ANYTHING))];
        let (formulas, style) = (Formulas::new(), style.clone());
        let cx = schemas.documents.cx();
        Self {
            schemas,
            formulas,
            style,
            writable: None,
            key_sets: Vec::new(),
            value_sets,
            coverage,
            conjunctions,
            extensions,
            by_predicates,
            depth: 0,
            cx,
            bytes: 0,
            meter: cx.meter(),
        }
    }

    /// Whether the style cares which keys are declared.
    pub fn is_styled(&self) -> bool {
        self.style.key_order == KeyOrder::Declared || self.style.extra_keys == ExtraKeys::Auto
    }

    /// Counts work and memory, so that a blow-up is a quick refusal. A large schema gets a larger allowance.
    pub fn spend(&mut self, work: usize) -> std::result::Result<(), TooLarge> {
        self.formulas.work += work;
        self.cx.check()?;
        self.meter.grow_to(self.bytes + self.formulas.bytes)?;
        TooLarge::check(
            self.formulas.work.saturating_sub(64 * self.schemas.len()),
            self.cx.limits.schema_steps,
            "steps to normalise",
        )
    }

    /// Adds to [`Self::key_sets`], and returns the index.
    pub(super) fn add_key_set(&mut self, keys: StringSet) -> u32 {
        self.bytes += 2 * size_of::<StringSet>() + keys.heap_bytes();
        self.key_sets.push(keys);
        self.key_sets.len() as u32 - 1
    }

    /// The predicate that a child satisfies `schema`.
    pub fn predicate(&mut self, schema: SchemaId) -> Result<Predicate> {
        Ok(Predicate {
            schema: self.schemas.representative(schema)?,
            polarity: if self.is_styled() { Polarity::Styled } else { Polarity::Positive },
        })
    }

    /// The values that satisfy `schema`. Fails if it refers to itself without going into a member or an item.
    pub fn value_set(&mut self, schema: SchemaId) -> Result<Rc<ValueSet>> {
        let schema = self.schemas.representative(schema)?;
        let at = self.schemas.value(schema);
        match self.value_sets.get(&schema) {
            Some(Some(value_set)) => return Ok(value_set.clone()),
            Some(None) => {
                let message = "this schema refers back to itself without going into a property or an item";
                let error = self.schemas.documents.error(CompileErrorKind::Malformed, at, message);
                return Err(error
                    .help("no validator could finish checking it; refer to it from \"properties\" or \"items\" instead")
                    .into());
            }
            None => {}
        }
        TooLarge::check(
            self.depth,
            limits::MAX_APPLICATOR_NESTING,
            "levels of allOf, anyOf, $ref and the like around one value",
        )?;
        self.value_sets.insert(schema, None);
        self.depth += 1;
        let value_set = self.of_keywords(schema);
        self.depth -= 1;
        self.value_sets.remove(&schema);
        let value_set = Rc::new(value_set.map_err(|error| BuildError::Error(error.at(&self.schemas.documents, at)))?);
        self.bytes += value_set.bytes() + INDEX_BYTES;
        self.value_sets.insert(schema, Some(value_set.clone()));
        Ok(value_set)
    }

    fn of_keywords(&mut self, schema: SchemaId) -> Result<ValueSet> {
        let keywords = self.schemas.keywords(schema)?;
        let mut parts = Vec::with_capacity(keywords.len());
        for keyword in keywords.iter() {
            parts.push(self.of_keyword(keyword, &keywords)?);
        }
        self.join(SetOp::And, &parts)
    }

    /// The union or the intersection of the parts, as `op` says.
    pub(super) fn join(&mut self, op: SetOp, parts: &[impl std::borrow::Borrow<ValueSet>]) -> Result<ValueSet> {
        let parts = || parts.iter().map(|part| part.borrow());
        let scalars: Vec<&Scalars> = parts().map(|part| &part.scalars).collect();
        self.spend(scalars.iter().map(|scalars| scalars.size()).sum())?;
        let mut formula = |side: fn(&ValueSet) -> FormulaId| match op {
            SetOp::And => self.formulas.and(parts().map(side)),
            _ => self.formulas.or(parts().map(side)),
        };
        Ok(ValueSet {
            array: formula(|part| part.array),
            object: formula(|part| part.object),
            scalars: Scalars::fold(op, &scalars, self.cx)?,
        })
    }

    pub(super) fn negation(&mut self, value_set: &ValueSet) -> Result<ValueSet> {
        self.spend(value_set.scalars.size())?;
        let scalars = Scalars::ALL.combine(self.cx, SetOp::Minus, &value_set.scalars)?;
        Ok(ValueSet { scalars, array: self.formulas.not(value_set.array), object: self.formulas.not(value_set.object) })
    }

    /// The same values, with nothing left for the style to narrow.
    pub(super) fn unstyled(&mut self, value_set: &ValueSet) -> ValueSet {
        let scalars = Scalars { plain: None, ..value_set.scalars.clone() };
        ValueSet {
            scalars,
            array: self.formulas.unstyled(value_set.array),
            object: self.formulas.unstyled(value_set.object),
        }
    }

    /// The values that meet all predicates of a conjunction.
    pub fn conjunction(&self, id: ConjunctionId) -> &Rc<ValueSet> {
        &self.conjunctions[id as usize].1
    }

    pub fn predicates(&self, id: ConjunctionId) -> &Rc<[Predicate]> {
        &self.conjunctions[id as usize].0
    }

    pub fn is_trivially_empty(&self, id: ConjunctionId) -> bool {
        self.conjunction(id).is_trivially_empty()
    }

    /// The conjunction `id` with one more predicate.
    pub fn and(&mut self, id: ConjunctionId, predicate: Predicate) -> Result<ConjunctionId> {
        if let Some(&known) = self.extensions.get(&(id, predicate)) {
            return Ok(known);
        }
        let (predicates, value_set) = self.conjunctions[id as usize].clone();
        let holds = |predicate: &Predicate| predicate.polarity != Polarity::Negative;
        let same = predicates.iter().find(|known| known.schema == predicate.schema);
        let adds_nothing =
            same.is_some_and(|same| holds(same) == holds(&predicate) && predicate.polarity != Polarity::Styled);
        if adds_nothing
            || predicates.contains(&predicate)
            || value_set.is_trivially_empty()
            || (predicate.schema == TRUE && holds(&predicate))
        {
            return Ok(id);
        }
        let wider: Rc<[Predicate]> = predicates.iter().copied().chain([predicate]).collect();
        // The order of styled predicates is the order of keys; the order of the others means nothing.
        let mut key = wider.to_vec();
        key.compact_sort_by_key(|predicate| {
            (predicate.polarity != Polarity::Styled).then_some((predicate.schema, holds(predicate)))
        });
        self.spend(8 + key.len())?;
        let extended = match self.by_predicates.get(&key[..]) {
            Some(&known) => known,
            None => {
                let contradicts =
                    same.is_some_and(|same| holds(same) != holds(&predicate)) || predicate.schema == UNDECIDED;
                let added = if contradicts { Rc::new(ValueSet::NOTHING) } else { self.of_predicate(predicate)? };
                let both = if id == Self::FREE { added } else { Rc::new(self.join(SetOp::And, &[value_set, added])?) };
                let is_new = Rc::strong_count(&both) == 1;
                self.bytes += if is_new { both.bytes() } else { 0 } + 2 * (size_of_val(&*wider) + INDEX_BYTES);
                self.conjunctions.push((wider, both));
                self.by_predicates.insert(key.into(), self.conjunctions.len() as ConjunctionId - 1);
                self.conjunctions.len() as ConjunctionId - 1
            }
        };
        self.bytes += INDEX_BYTES;
        self.extensions.insert((id, predicate), extended);
        Ok(extended)
    }

    pub fn and_all(
        &mut self,
        id: ConjunctionId,
        predicates: impl IntoIterator<Item = Predicate>,
    ) -> Result<ConjunctionId> {
        predicates.into_iter().try_fold(id, |id, predicate| self.and(id, predicate))
    }

    /// Whether trivially no value of the conjunction meets the predicate.
    pub fn rules_out(&mut self, id: ConjunctionId, predicate: Predicate) -> Result<bool> {
        let both = self.and(id, predicate)?;
        Ok(self.is_trivially_empty(both))
    }

    fn of_predicate(&mut self, predicate: Predicate) -> Result<Rc<ValueSet>> {
        let value_set = self.value_set(predicate.schema)?;
        Ok(match predicate.polarity {
            Polarity::Positive if self.is_styled() => Rc::new(self.unstyled(&value_set)),
            Polarity::Styled | Polarity::Positive => value_set,
            Polarity::Negative => Rc::new(self.negation(&value_set)?),
        })
    }
}
