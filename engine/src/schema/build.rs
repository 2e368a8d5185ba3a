//! Builds the [`Program`]: one node for each conjunction of predicates that a value can come under.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::algebra::{Algebra, ConjunctionId};
use super::array::PendingArray;
use super::formula::{FormulaId, Polarity, Predicate};
use super::keyword::{SchemaId, UNDECIDED};
use super::scalars::Scalars;
use super::strings::StringSet;
use super::{BuildError, Result};
use crate::Spelling;
use crate::automata::dfa::SetOp;
use crate::automata::number::{Notation, NumberLexeme};
use crate::json::program::{Cost, Node, NodeId, Program, StringLexeme};
use crate::json::syntax::ValueId;
use crate::util::context::Meter;
use crate::util::limits::{self, TooLarge};
use crate::util::memo::Identity;

/// Makes a node for each conjunction that is asked for, and then for those of its members and items.
pub(crate) struct Builder<'s, 'a> {
    pub(super) algebra: &'s mut Algebra<'a>,
    pub(super) program: Program,
    /// Array shapes depend on which nodes are satisfiable, so they are made from these at the end.
    pub(super) arrays: Vec<PendingArray>,
    /// The conjunction that each node stands for, indexed by node.
    pub(super) conjunctions: Vec<ConjunctionId>,
    nodes: FxHashMap<ConjunctionId, NodeId>,
    any_string: Option<Arc<StringLexeme>>,
    /// Counts the memory of the program.
    pub(super) meter: Meter<'a>,
}

/// Those values of a member or an item that agree on which atoms of the container's conditions they make false.
#[derive(Clone, Debug)]
pub(super) struct Case {
    pub value: ConjunctionId,
    /// The atoms whose predicate these values fail.
    pub fails: SmallVec<[FormulaId; 2]>,
}

impl<'s, 'a> Builder<'s, 'a> {
    pub fn new(algebra: &'s mut Algebra<'a>) -> Self {
        let (nodes, costs, objects, arrays) = Default::default();
        let plain = algebra.style.spelling == Spelling::Plain;
        let program = Program {
            identity: Identity::fresh(),
            nodes,
            costs,
            objects,
            arrays,
            plain,
            has_only_uniform_unique_arrays: false,
            enforced: Default::default(),
            charge: Default::default(),
        };
        Self {
            meter: algebra.cx.meter(),
            algebra,
            program,
            arrays: Vec::new(),
            conjunctions: Vec::new(),
            nodes: FxHashMap::default(),
            any_string: None,
        }
    }

    /// The node for a conjunction. The first is the program's root.
    pub fn node(&mut self, conjunction: ConjunctionId) -> NodeId {
        *self.nodes.entry(conjunction).or_insert_with(|| {
            self.conjunctions.push(conjunction);
            self.conjunctions.len() as NodeId - 1
        })
    }

    /// The node for the values that satisfy all of the schemas.
    pub fn node_of(&mut self, schemas: &[SchemaId]) -> Result<NodeId> {
        let predicates = schemas.iter().map(|&schema| self.algebra.predicate(schema)).collect::<Result<Vec<_>>>()?;
        let conjunction = self.algebra.and_all(Algebra::FREE, predicates)?;
        Ok(self.node(conjunction))
    }

    /// Builds every node that can be reached from those asked for.
    pub fn finish(mut self) -> Result<Program> {
        while self.program.nodes.len() < self.conjunctions.len() {
            let id = self.program.nodes.len() as NodeId;
            let node = self.build(id).map_err(|error| {
                BuildError::Error(error.at(&self.algebra.schemas.documents, self.blamed_schema(id)))
            })?;
            self.program.nodes.push(node);
        }
        self.solve()?;
        self.program.charge = self.meter.keep_all();
        Ok(self.program)
    }

    /// The schema that an error about this node points at.
    pub(super) fn blamed_schema(&self, node: NodeId) -> ValueId {
        let first = self.algebra.predicates(self.conjunctions[node as usize]).first();
        self.algebra.schemas.value(first.map_or(self.algebra.schemas.root, |predicate| predicate.schema))
    }

    fn build(&mut self, id: NodeId) -> Result<Node> {
        let value_set = self.algebra.conjunction(self.conjunctions[id as usize]).clone();
        self.algebra.spend(16 + value_set.scalars.size())?;
        self.meter.add(2 * size_of::<Node>() + size_of::<Cost>())?;
        for formula in self.algebra.alternatives(value_set.object)? {
            let shape = self.object(id, formula)?;
            self.program.objects.extend(shape);
        }
        for formula in self.algebra.alternatives(value_set.array)? {
            let array = self.array(id, formula)?;
            self.arrays.extend(array);
        }
        let Scalars { literals, numbers, fractional, .. } = &value_set.scalars;
        let spellings = match fractional {
            Some(fractional) if fractional != numbers => {
                [Some((numbers, Notation::Integer)), Some((fractional, Notation::Float))]
            }
            _ => [Some((numbers, Notation::Either)), None],
        };
        let mut numbers = SmallVec::new();
        for (set, notation) in spellings.into_iter().flatten().filter(|spelling| !spelling.0.is_empty()) {
            numbers.extend(NumberLexeme::shared(self.algebra.cx, set, notation, self.program.plain)?);
        }
        Ok(Node { literals: *literals, numbers, strings: self.strings(&value_set.scalars)?, ..Node::default() })
    }

    fn strings(&mut self, Scalars { strings, plain, .. }: &Scalars) -> Result<Option<Arc<StringLexeme>>> {
        let preferred = plain.as_ref().unwrap_or(strings);
        if strings.is_trivially_empty() || (preferred.is_all() && self.any_string.is_some()) {
            return Ok(self.any_string.clone().filter(|_| preferred.is_all()));
        }
        // If the plain spelling would leave no string, every valid string is allowed.
        let lexeme = |set: &StringSet| match &self.algebra.writable {
            Some(writable) => set.combine(self.algebra.cx, SetOp::And, &writable.strings)?.lexeme(&self.meter),
            None => set.lexeme(&self.meter),
        };
        let lexeme = lexeme(preferred)?.map_or_else(|| lexeme(strings), |lexeme| Ok(Some(lexeme)))?.map(Arc::new);
        if preferred.is_all() {
            self.any_string = lexeme.clone();
        }
        Ok(lexeme)
    }

    /// Divides the values of `base` by which of the atoms' predicates they meet. The cases do not overlap.
    pub(super) fn cases(&mut self, base: ConjunctionId, atoms: &[(FormulaId, Predicate)]) -> Result<Vec<Case>> {
        let algebra = &mut *self.algebra;
        if algebra.is_trivially_empty(base) || atoms.iter().any(|atom| atom.1.schema == UNDECIDED) {
            return Ok(Vec::new());
        }
        let mut cases = vec![Case { value: base, fails: SmallVec::new() }];
        for &(atom, predicate) in atoms {
            algebra.spend(cases.len())?;
            for mut case in std::mem::take(&mut cases) {
                let (meeting, failing) =
                    (algebra.and(case.value, predicate)?, algebra.and(case.value, predicate.negated())?);
                let (can_meet, can_fail) = (!algebra.is_trivially_empty(meeting), !algebra.is_trivially_empty(failing));
                // A predicate that decides nothing is left out, so that the node is one that exists already.
                if can_meet {
                    let value = if can_fail || predicate.polarity == Polarity::Styled { meeting } else { case.value };
                    cases.push(Case { value, fails: case.fails.clone() });
                }
                if can_fail {
                    case.fails.push(atom);
                    cases.push(Case { value: if can_meet { failing } else { case.value }, ..case });
                }
            }
            TooLarge::check(cases.len(), limits::MAX_VALUE_CASES, "cases for one value")?;
        }
        Ok(cases)
    }
}
