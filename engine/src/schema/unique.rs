//! Proves that `uniqueItems` cannot strand an array that still needs items.
//!
//! The machine makes sure that the item being written can be new. That is enough if every item that is still needed
//! afterwards has a new value too, whatever came before.

use super::Result;
use super::build::Builder;
use crate::automata::alphabet::Alphabet;
use crate::automata::dfa::Dfa;
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::json::array::ArrayShape;
use crate::json::program::{IMPOSSIBLE, Node, NodeId, Program};
use crate::json::{Gaps, Json};
use crate::util::bits;
use crate::util::limits::{self, TooLarge};
use crate::{CompileErrorKind, Whitespace};

/// The most memory that the machine takes for each byte of an item that must differ from the others.
const ITEM_BYTES_PER_BYTE: usize = 96;

impl Builder<'_, '_> {
    /// Notes how many values there are of a kind of item that has fewer than may be needed. Returns whether that has
    /// changed an array, whose costs are then out of date.
    pub(super) fn limit_scarce_items(&mut self) -> Result<bool> {
        // Inner arrays go first, since counting the values of an item relies on the arrays inside it.
        for index in (0..self.arrays.len()).rev() {
            let array = &self.arrays[index];
            let Some(shape) =
                array.unique.map(|_| array.shape(self.algebra.cx, &self.program.costs)).transpose()?.flatten()
            else {
                continue;
            };
            if shape.repeats && shape.is_uniform() {
                continue;
            }
            if shape.repeats {
                let help =
                    "keep \"uniqueItems\" out of \"not\" and \"if\", and out of branches of \"oneOf\" that overlap";
                return Err(self.refusal(
                    index,
                    "an array here would have to repeat an item, which cannot be enforced beside \"maxItems\", \"prefixItems\" or \"contains\"",
                    help,
                ));
            }
            let needed = array.min.max(if array.counted > 0 { array.tail.saturating_add(array.counted) } else { 0 });
            let too_many = TooLarge::check(
                needed as usize,
                limits::MAX_NEEDED_UNIQUE_ITEMS,
                "items that must all be there and differ",
            );
            too_many.map_err(|limit| {
                super::BuildError::from(limit).at(&self.algebra.schemas.documents, self.blamed_schema(array.node))
            })?;
            let mut changed = false;
            for case in 0..array.cases.len() {
                changed |= self.check_case(index, case, needed)?;
            }
            if changed {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Checks that one case of an array has enough values, where `needed` items must differ. A case of the tail that
    /// has too few gets its `supply` set, and the result is then true.
    fn check_case(&mut self, index: usize, case: usize, needed: u32) -> Result<bool> {
        let array = &self.arrays[index];
        let (node, position, in_tail) =
            (array.cases[case].node, array.cases[case].position, array.cases[case].position == array.tail);
        let wanted = if in_tail { needed } else { position + 1 };
        if position >= needed
            || wanted < 2
            || array.cases[case].supply.is_some()
            || self.program.costs[node as usize] == IMPOSSIBLE
        {
            return Ok(false);
        }
        let supply = self.count_values(node, wanted)?;
        if supply == wanted {
            return Ok(false);
        }
        // The earlier positions that could take one of its values.
        let mut rivals = Vec::new();
        for other in self.arrays[index].cases.iter().filter(|other| other.position < position) {
            let predicates = self.algebra.predicates(self.conjunctions[other.node as usize]).clone();
            let both = self.algebra.and_all(self.conjunctions[node as usize], predicates.iter().copied())?;
            rivals.extend((!self.algebra.is_trivially_empty(both)).then_some(other.position));
        }
        rivals.dedup();
        if in_tail && rivals.is_empty() {
            self.arrays[index].cases[case].supply = Some(supply);
            return Ok(true);
        }
        if in_tail || supply as usize <= rivals.len() {
            let message = format!(
                "item {} must differ from the earlier ones, which could use up its {supply} possible values",
                position + 1
            );
            return Err(self.refusal(
                index,
                &message,
                "give the positions values that do not overlap, or list the allowed arrays in \"enum\"",
            ));
        }
        Ok(false)
    }

    /// How many values a node has, up to `limit`: as many as the machine can write into an array of unique items.
    fn count_values(&mut self, node: NodeId, limit: u32) -> Result<u32> {
        if self.program.nodes[node as usize].is_endless {
            return Ok(limit);
        }
        self.algebra.spend(limit as usize * limit as usize)?;
        let text = self.program.costs[node as usize].saturating_mul(limit.into());
        let _items = self.algebra.cx.charge(text.min(limits::MAX_SHORTEST_TEXT) as usize * ITEM_BYTES_PER_BYTE)?;
        let any_number = Dfa::explore(self.algebra.cx, (), |(), moves| {
            moves.push((0, 0, ()));
            Ok(true)
        })?;
        let program = &mut self.program;
        let (holder, shape) = (program.nodes.len() as NodeId, program.arrays.len() as u32);
        program.arrays.extend(any_number.map(|dfa| ArrayShape {
            node: holder,
            cases: vec![node],
            automaton: LengthBoundedDfa::whole(dfa),
            unique: true,
            repeats: false,
        }));
        program.nodes.push(Node { arrays: [shape].into_iter().collect(), ..Node::default() });
        let count =
            Json { program, gaps: &Gaps::new(self.algebra.cx, &Whitespace::Compact)?, alphabet: Alphabet::complete() }
                .count_unique_items(holder, limit);
        program.nodes.pop();
        program.arrays.pop();
        Ok(count)
    }

    fn refusal(&self, index: usize, message: &str, help: &str) -> super::BuildError {
        let (documents, schema) = (&self.algebra.schemas.documents, self.blamed_schema(self.arrays[index].node));
        documents
            .error(CompileErrorKind::Unenforceable, documents.get(schema, "uniqueItems").unwrap_or(schema), message)
            .help(help)
            .into()
    }
}

/// Marks the nodes and keys that trivially have infinitely many values. Missing one costs time, never exactness.
pub(super) fn mark_endless(program: &mut Program) {
    let Program { nodes, objects, arrays, costs, .. } = program;
    for node in nodes.iter_mut() {
        let grows = |&shape: &u32| !arrays[shape as usize].unique && arrays[shape as usize].automaton.is_endless();
        node.is_endless = node.strings.iter().flat_map(|strings| &strings.automata).any(LengthBoundedDfa::is_endless)
            || node.arrays.iter().any(grows);
    }
    // Children are numbered after their parents, recursion aside.
    for (index, shape) in objects.iter_mut().enumerate().rev() {
        shape.endless = vec![0; shape.usable.len()];
        for rank in bits::ones(&shape.usable) {
            if shape.keys[rank].cases.nodes.iter().all(|&node| nodes[node as usize].is_endless) {
                bits::set(&mut shape.endless, rank);
            }
        }
        let is_open = !shape.closed
            && shape.regions.iter().any(|region| region.size.is_none() && region.cases.cheapest(costs) != IMPOSSIBLE);
        let is_free = shape.diagram.is_none()
            && shape.max == u32::MAX
            && nodes[shape.node as usize].objects.contains(&(index as u32));
        nodes[shape.node as usize].is_endless |= is_free && (is_open || bits::ones(&shape.endless).next().is_some());
    }
}
