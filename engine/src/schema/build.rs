//! Builds the [`Program`]: one node for each conjunction of demands that a value can come under.

use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::array::ArrayDraft;
use super::formula::{Demand, FormulaId, Sense};
use super::keyword::{SchemaId, UNDECIDED};
use super::meaning::{Algebra, ConjunctionId};
use super::scalars::Scalars;
use super::{Fault, Result};
use crate::Spelling;
use crate::automata::number::{Notation, NumberLexeme};
use crate::json::program::{Node, NodeId, Program, StringLexeme};
use crate::json::syntax::ValueId;
use crate::util::limits::{self, TooLarge};
use crate::util::memo::Identity;

pub(crate) struct Builder<'s, 'a> {
    pub(super) algebra: &'s mut Algebra<'a>,
    pub(super) program: Program,
    /// Array shapes depend on which nodes are satisfiable, so they are made from these at the end.
    pub(super) arrays: Vec<ArrayDraft>,
    /// By node.
    pub(super) conjunctions: Vec<ConjunctionId>,
    nodes: FxHashMap<ConjunctionId, NodeId>,
    any_string: Option<Arc<StringLexeme>>,
}

/// A part of the values of a member or an item.
#[derive(Clone, Debug)]
pub(super) struct Case {
    pub value: ConjunctionId,
    /// The atoms whose demand these values fail.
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
        };
        Self {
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
        let demands = schemas.iter().map(|&schema| self.algebra.demand(schema)).collect::<Result<Vec<_>>>()?;
        let conjunction = self.algebra.and_all(Algebra::FREE, demands)?;
        Ok(self.node(conjunction))
    }

    /// Builds every node that can be reached from those asked for.
    pub fn finish(mut self) -> Result<Program> {
        while self.program.nodes.len() < self.conjunctions.len() {
            let id = self.program.nodes.len() as NodeId;
            let node = self
                .build(id)
                .map_err(|fault| Fault::Error(fault.at(&self.algebra.schemas.documents, self.place(id))))?;
            self.program.nodes.push(node);
        }
        self.solve()?;
        Ok(self.program)
    }

    /// The schema to blame for a node.
    pub(super) fn place(&self, node: NodeId) -> ValueId {
        let first = self.algebra.demands(self.conjunctions[node as usize]).first();
        self.algebra.schemas.value(first.map_or(self.algebra.schemas.root, |demand| demand.schema))
    }

    fn build(&mut self, id: NodeId) -> Result<Node> {
        let meaning = self.algebra.conjunction(self.conjunctions[id as usize]).clone();
        self.algebra.spend(16 + meaning.scalars.size())?;
        for formula in self.algebra.alternatives(meaning.object)? {
            let shape = self.object(id, formula)?;
            self.program.objects.extend(shape);
        }
        for formula in self.algebra.alternatives(meaning.array)? {
            let draft = self.array(id, formula)?;
            self.arrays.extend(draft);
        }
        let Scalars { literals, numbers, pointed, .. } = &meaning.scalars;
        let spellings = match pointed {
            Some(pointed) if pointed != numbers => {
                [Some((numbers, Notation::Bare)), Some((pointed, Notation::Pointed))]
            }
            _ => [Some((numbers, Notation::Either)), None],
        };
        let spellings = spellings.into_iter().flatten().filter(|spelling| !spelling.0.is_empty());
        let numbers =
            spellings.filter_map(|(set, notation)| NumberLexeme::shared(set, notation, self.program.plain)).collect();
        Ok(Node { literals: *literals, numbers, strings: self.strings(&meaning.scalars)?, ..Node::default() })
    }

    fn strings(&mut self, Scalars { strings, plain, .. }: &Scalars) -> Result<Option<Arc<StringLexeme>>> {
        let preferred = plain.as_ref().unwrap_or(strings);
        if strings.is_plainly_empty() || (preferred.is_all() && self.any_string.is_some()) {
            return Ok(self.any_string.clone().filter(|_| preferred.is_all()));
        }
        // Where the plain spelling would leave nothing, it yields.
        let lexeme = preferred.lexeme()?.map_or_else(|| strings.lexeme(), |lexeme| Ok(Some(lexeme)))?.map(Arc::new);
        if preferred.is_all() {
            self.any_string = lexeme.clone();
        }
        Ok(lexeme)
    }

    /// Divides the values of `base` by which of the atoms' demands they meet. The cases do not overlap.
    pub(super) fn cases(&mut self, base: ConjunctionId, atoms: &[(FormulaId, Demand)]) -> Result<Vec<Case>> {
        let algebra = &mut *self.algebra;
        if algebra.is_plainly_empty(base) || atoms.iter().any(|atom| atom.1.schema == UNDECIDED) {
            return Ok(Vec::new());
        }
        let mut cases = vec![Case { value: base, fails: SmallVec::new() }];
        for &(atom, demand) in atoms {
            algebra.spend(cases.len())?;
            for mut case in std::mem::take(&mut cases) {
                let (meeting, failing) = (algebra.and(case.value, demand)?, algebra.and(case.value, demand.negated())?);
                let (can_meet, can_fail) = (!algebra.is_plainly_empty(meeting), !algebra.is_plainly_empty(failing));
                // A demand that decides nothing is left out, so that the node is one that exists already.
                if can_meet {
                    let value = if can_fail || demand.sense == Sense::Styled { meeting } else { case.value };
                    cases.push(Case { value, fails: case.fails.clone() });
                }
                if can_fail {
                    case.fails.push(atom);
                    cases.push(Case { value: if can_meet { failing } else { case.value }, ..case });
                }
            }
            TooLarge::check(cases.len(), limits::VALUE_CASES, "cases for one value")?;
        }
        Ok(cases)
    }
}
