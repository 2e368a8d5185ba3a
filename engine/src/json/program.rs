//! A compiled schema: for each place that a value can stand, its alternatives by type.

use std::collections::BTreeSet;
use std::sync::Arc;

use smallvec::SmallVec;

use super::array::ArrayShape;
use super::object::ObjectShape;
use super::syntax::Address;
use crate::automata::length_bounded::{LengthBoundedDfa, LengthBoundedState};
use crate::automata::names::Names;
use crate::automata::number::{NumberLexeme, Numeral};
use crate::util::bits::{self, ByteSet};
use crate::util::memo::Identity;
use crate::util::memory::Charge;

pub(crate) type NodeId = u32;
/// An index into [`Program::objects`] or [`Program::arrays`].
pub(crate) type ShapeId = u32;

/// The estimated bytes of the shortest text of something.
pub(crate) type Cost = u64;
/// The cost of what nothing satisfies. Sums of costs saturate at it.
pub(crate) const IMPOSSIBLE: Cost = Cost::MAX;

pub(crate) const LITERALS: [&[u8]; 3] = [b"null", b"true", b"false"];

/// All that the JSON machine runs on: the nodes, and the shapes of objects and arrays that they refer to.
#[derive(Debug)]
pub(crate) struct Program {
    pub identity: Identity,
    pub nodes: Vec<Node>,
    /// The cost of each node. The machine never enters a node that is [`IMPOSSIBLE`]; that is why it has no dead ends.
    pub costs: Vec<Cost>,
    pub objects: Vec<ObjectShape>,
    pub arrays: Vec<ArrayShape>,
    /// Whether needless escapes in names are ruled out.
    pub plain: bool,
    /// Whether every array of unique items is [uniform](ArrayShape::is_uniform).
    pub has_only_uniform_unique_arrays: bool,
    /// For explanations: the schemas in which keywords are enforced that their draft would ignore.
    pub enforced: BTreeSet<Address>,
    /// Counts all of the above but the automata and the number lexemes, which count themselves.
    pub charge: Charge,
}

impl Program {
    pub const ROOT: NodeId = 0;
}

/// The values that may stand at some place.
#[derive(Debug, Default)]
pub(crate) struct Node {
    /// Which of the [`LITERALS`] are allowed.
    pub literals: [bool; 3],
    pub numbers: SmallVec<[Arc<NumberLexeme>; 1]>,
    pub strings: Option<Arc<StringLexeme>>,
    /// The shapes that something satisfies.
    pub objects: SmallVec<[ShapeId; 2]>,
    pub arrays: SmallVec<[ShapeId; 2]>,
    pub object_cost: Cost,
    pub array_cost: Cost,
    /// The bytes that a value can start with.
    pub first: ByteSet,
    /// Whether it is known to have infinitely many values. Worked out only where some array wants unique items.
    pub is_endless: bool,
}

impl Node {
    /// The cost of the shortest value that is not a container.
    pub fn scalar_cost(&self) -> Cost {
        let literals = LITERALS.iter().zip(self.literals).filter(|word| word.1).map(|word| word.0.len() as Cost);
        let numbers = self.numbers.iter().map(|number| number.shortest().len() as Cost);
        literals.chain(numbers).chain(self.strings.as_ref().map(|strings| strings.cost)).min().unwrap_or(IMPOSSIBLE)
    }

    pub fn first_bytes(&self) -> ByteSet {
        let others =
            [(b'"', self.strings.is_some()), (b'{', !self.objects.is_empty()), (b'[', !self.arrays.is_empty())];
        let literals = LITERALS.iter().map(|word| word[0]).zip(self.literals);
        let marks: ByteSet = literals.chain(others).filter(|first| first.1).map(|first| first.0).collect();
        if self.numbers.is_empty() { marks } else { marks.union(Numeral::default().next_bytes()) }
    }
}

/// A set of strings: some of the `names`, and those strings of the `automata` that are not names.
#[derive(Debug)]
pub(crate) struct StringLexeme {
    pub names: Names,
    /// A bit for each of the names, by rank: whether it is in the set.
    pub included: Vec<u64>,
    /// Each of these has a string that is not a name.
    pub automata: Vec<LengthBoundedDfa>,
    pub cost: Cost,
}

impl StringLexeme {
    pub fn new(names: Names, included: Vec<u64>, automata: Vec<LengthBoundedDfa>) -> Self {
        let listed = bits::ones(&included).map(|rank| names.name(rank).len() as Cost);
        let cost = listed.chain(automata.iter().map(automaton_cost)).min().map_or(IMPOSSIBLE, |cost| cost + 2);
        Self { names, included, automata, cost }
    }
}

/// The characters of the automaton's shortest text.
pub(crate) fn automaton_cost(automaton: &LengthBoundedDfa) -> Cost {
    automaton.remaining(LengthBoundedState::default()).map_or(IMPOSSIBLE, Cost::from)
}
