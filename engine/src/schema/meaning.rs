//! What a schema means, type by type.
//!
//! Everything that applies to the same value (`allOf`, `not`, `if`, `$ref`…) is worked out here, as set algebra for
//! scalars and as boolean algebra for containers. Children are only named, in demands; so recursion ends.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::formula::{ALWAYS, Demand, FormulaId, Formulas, NEVER, Sense};
use super::keyword::{SchemaId, TRUE, UNDECIDED};
use super::scalars::Scalars;
use super::schemas::Schemas;
use super::strings::StringSet;
use super::unevaluated::Coverage;
use super::{Fault, Result};
use crate::automata::dfa::SetOp;
use crate::util::limits::{self, CancelFlag, TooLarge};
use crate::{CompileErrorKind, ExtraKeys, KeyOrder, Style};

#[derive(Clone, Debug)]
pub(crate) struct Meaning {
    pub scalars: Scalars,
    pub array: FormulaId,
    pub object: FormulaId,
}

impl Meaning {
    pub const ANYTHING: Self = Self { scalars: Scalars::ALL, array: ALWAYS, object: ALWAYS };
    pub const NOTHING: Self = Self { scalars: Scalars::NONE, array: NEVER, object: NEVER };

    /// It may still be empty if this says no.
    pub fn is_plainly_empty(&self) -> bool {
        self.is_scalar() && self.scalars.is_plainly_empty()
    }

    /// The values, if they are a list of strings.
    pub fn listed_strings(&self) -> Option<&[Rc<str>]> {
        let strings = self.scalars.possible();
        let rest = Scalars { possible: Some(strings.general()), ..self.scalars.clone() };
        (self.is_scalar() && rest.is_plainly_empty()).then(|| strings.exceptions())
    }

    pub fn is_scalar(&self) -> bool {
        self.array == NEVER && self.object == NEVER
    }
}

/// Demands that one value has to meet together, as an index into [`Algebra::conjunctions`].
pub(crate) type ConjunctionId = u32;

pub(crate) struct Algebra<'a> {
    pub schemas: Schemas<'a>,
    pub formulas: Formulas,
    pub style: Style,
    /// The sets of [`super::formula::Atom::Keys`].
    pub key_sets: Vec<StringSet>,
    /// By schema. `None` while it is being worked out.
    meanings: FxHashMap<SchemaId, Option<Rc<Meaning>>>,
    pub(super) coverage: FxHashMap<SchemaId, Rc<Coverage>>,
    conjunctions: Vec<(Rc<[Demand]>, Rc<Meaning>)>,
    /// A conjunction with one more demand.
    extensions: FxHashMap<(ConjunctionId, Demand), ConjunctionId>,
    by_demands: FxHashMap<Rc<[Demand]>, ConjunctionId>,
    depth: usize,
    pub(super) stop: CancelFlag<'a>,
}

impl<'a> Algebra<'a> {
    /// The conjunction of no demands.
    pub const FREE: ConjunctionId = 0;

    pub fn new(schemas: Schemas<'a>, style: &Style) -> Self {
        let (meanings, coverage, extensions, by_demands) = Default::default();
        let conjunctions = vec![(Rc::default(), Rc::new(Meaning::ANYTHING))];
        let (formulas, style) = (Formulas::new(), style.clone());
        Self {
            schemas,
            formulas,
            style,
            key_sets: Vec::new(),
            meanings,
            coverage,
            conjunctions,
            extensions,
            by_demands,
            depth: 0,
            stop: CancelFlag::never(),
        }
    }

    /// Whether the style cares which keys are declared.
    pub fn is_styled(&self) -> bool {
        self.style.key_order == KeyOrder::Declared || self.style.extra_keys == ExtraKeys::Auto
    }

    /// Counts work, so that a blow-up is a quick refusal. A large schema gets a larger allowance.
    pub fn spend(&mut self, work: usize) -> std::result::Result<(), TooLarge> {
        self.formulas.work += work;
        self.stop.check()?;
        TooLarge::check(
            self.formulas.work.saturating_sub(64 * self.schemas.len()),
            limits::SCHEMA_WORK,
            "steps to normalise",
        )
    }

    /// The demand that a child satisfies `schema`.
    pub fn demand(&mut self, schema: SchemaId) -> Result<Demand> {
        Ok(Demand {
            schema: self.schemas.twin(schema)?,
            sense: if self.is_styled() { Sense::Styled } else { Sense::Holds },
        })
    }

    pub fn meaning(&mut self, schema: SchemaId) -> Result<Rc<Meaning>> {
        let schema = self.schemas.twin(schema)?;
        let at = self.schemas.value(schema);
        match self.meanings.get(&schema) {
            Some(Some(meaning)) => return Ok(meaning.clone()),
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
            limits::APPLICATOR_NESTING,
            "levels of allOf, anyOf, $ref and the like around one value",
        )?;
        self.meanings.insert(schema, None);
        self.depth += 1;
        let meaning = self.of_keywords(schema);
        self.depth -= 1;
        self.meanings.remove(&schema);
        let meaning = Rc::new(meaning.map_err(|fault| Fault::Error(fault.at(&self.schemas.documents, at)))?);
        self.meanings.insert(schema, Some(meaning.clone()));
        Ok(meaning)
    }

    fn of_keywords(&mut self, schema: SchemaId) -> Result<Meaning> {
        let keywords = self.schemas.keywords(schema)?;
        let mut parts = Vec::with_capacity(keywords.len());
        for keyword in keywords.iter() {
            parts.push(self.of_keyword(keyword, &keywords)?);
        }
        self.join(SetOp::And, &parts)
    }

    /// The union or the intersection.
    pub(super) fn join(&mut self, op: SetOp, parts: &[impl std::borrow::Borrow<Meaning>]) -> Result<Meaning> {
        let parts = || parts.iter().map(|part| part.borrow());
        let scalars: Vec<&Scalars> = parts().map(|part| &part.scalars).collect();
        self.spend(scalars.iter().map(|scalars| scalars.size()).sum())?;
        let mut formula = |side: fn(&Meaning) -> FormulaId| match op {
            SetOp::And => self.formulas.and(parts().map(side)),
            _ => self.formulas.or(parts().map(side)),
        };
        Ok(Meaning {
            array: formula(|part| part.array),
            object: formula(|part| part.object),
            scalars: Scalars::fold(op, &scalars, self.stop)?,
        })
    }

    pub(super) fn negation(&mut self, meaning: &Meaning) -> Result<Meaning> {
        self.spend(meaning.scalars.size())?;
        let scalars = Scalars::ALL.combine(SetOp::Minus, &meaning.scalars)?;
        Ok(Meaning { scalars, array: self.formulas.not(meaning.array), object: self.formulas.not(meaning.object) })
    }

    pub(super) fn unstyled(&mut self, meaning: &Meaning) -> Meaning {
        let scalars = Scalars { plain: None, ..meaning.scalars.clone() };
        Meaning {
            scalars,
            array: self.formulas.unstyled(meaning.array),
            object: self.formulas.unstyled(meaning.object),
        }
    }

    pub fn conjunction(&self, id: ConjunctionId) -> &Rc<Meaning> {
        &self.conjunctions[id as usize].1
    }

    pub fn demands(&self, id: ConjunctionId) -> &Rc<[Demand]> {
        &self.conjunctions[id as usize].0
    }

    pub fn is_plainly_empty(&self, id: ConjunctionId) -> bool {
        self.conjunction(id).is_plainly_empty()
    }

    /// The conjunction `id` with one more demand.
    pub fn and(&mut self, id: ConjunctionId, demand: Demand) -> Result<ConjunctionId> {
        if let Some(&known) = self.extensions.get(&(id, demand)) {
            return Ok(known);
        }
        let (demands, meaning) = self.conjunctions[id as usize].clone();
        let holds = |demand: &Demand| demand.sense != Sense::Fails;
        let same = demands.iter().find(|known| known.schema == demand.schema);
        let adds_nothing = same.is_some_and(|same| holds(same) == holds(&demand) && demand.sense != Sense::Styled);
        if adds_nothing
            || demands.contains(&demand)
            || meaning.is_plainly_empty()
            || (demand.schema == TRUE && holds(&demand))
        {
            return Ok(id);
        }
        let wider: Rc<[Demand]> = demands.iter().copied().chain([demand]).collect();
        // The order of styled demands is the order of keys; the order of the others means nothing.
        let mut key = wider.to_vec();
        key.sort_by_key(|demand| (demand.sense != Sense::Styled).then_some((demand.schema, holds(demand))));
        self.spend(8 + key.len())?;
        let extended = match self.by_demands.get(&key[..]) {
            Some(&known) => known,
            None => {
                let contradicts = same.is_some_and(|same| holds(same) != holds(&demand)) || demand.schema == UNDECIDED;
                let added = if contradicts { Rc::new(Meaning::NOTHING) } else { self.of_demand(demand)? };
                let both = if id == Self::FREE { added } else { Rc::new(self.join(SetOp::And, &[meaning, added])?) };
                self.conjunctions.push((wider, both));
                self.by_demands.insert(key.into(), self.conjunctions.len() as ConjunctionId - 1);
                self.conjunctions.len() as ConjunctionId - 1
            }
        };
        self.extensions.insert((id, demand), extended);
        Ok(extended)
    }

    pub fn and_all(&mut self, id: ConjunctionId, demands: impl IntoIterator<Item = Demand>) -> Result<ConjunctionId> {
        demands.into_iter().try_fold(id, |id, demand| self.and(id, demand))
    }

    /// Whether it is plain that no value of the conjunction meets the demand.
    pub fn rules_out(&mut self, id: ConjunctionId, demand: Demand) -> Result<bool> {
        let both = self.and(id, demand)?;
        Ok(self.is_plainly_empty(both))
    }

    fn of_demand(&mut self, demand: Demand) -> Result<Rc<Meaning>> {
        let meaning = self.meaning(demand.schema)?;
        Ok(match demand.sense {
            Sense::Holds if self.is_styled() => Rc::new(self.unstyled(&meaning)),
            Sense::Styled | Sense::Holds => meaning,
            Sense::Fails => Rc::new(self.negation(&meaning)?),
        })
    }
}
