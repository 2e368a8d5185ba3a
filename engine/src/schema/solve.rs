//! Finds the *cost* of every node, the length of its shortest text, and with it which nodes anything satisfies.
//!
//! Costs start as impossible and fall until nothing changes. That is the least fixed point, so a schema that can only
//! recurse for ever stays impossible. The machine is then given only what is possible, which is why it has no dead
//! ends.

use super::Result;
use super::build::Builder;
use crate::automata::length_bounded::LengthBoundedState;
use crate::json::array::ArrayShape;
use crate::json::object::{ObjectShape, Progress};
use crate::json::program::{Cost, IMPOSSIBLE, NodeId, Program};
use crate::util::limits;
use crate::util::sort::CompactSort;

/// A container, by its index among the builder's objects or arrays.
#[derive(Clone, Copy)]
enum Shape {
    Object(usize),
    Array(usize),
}

/// The cost of a container whose members, each with a comma, cost this much.
fn with_brackets(members: Cost) -> Cost {
    Some(members.max(1).saturating_add(1)).filter(|&cost| cost <= limits::MAX_SHORTEST_TEXT).unwrap_or(IMPOSSIBLE)
}

fn object_cost(shape: &mut ObjectShape, costs: &[Cost]) -> Cost {
    shape.refresh(costs);
    with_brackets(members_cost(shape, costs))
}

fn members_cost(shape: &ObjectShape, costs: &[Cost]) -> Cost {
    let words = smallvec::SmallVec::<[u64; 8]>::from_elem(0, shape.progress_words());
    shape.plan(costs, Progress { words: &words, position: 0, count: 0 }).map_or(IMPOSSIBLE, |plan| plan.cost)
}

/// Whether some container counts as impossible only because its shortest text is too long.
pub(super) fn has_overlong_container(Program { objects, arrays, costs, .. }: &Program) -> bool {
    let items = arrays.iter().map(|shape| shape.remaining_cost(costs, LengthBoundedState::default()));
    let mut contents = objects.iter().map(|shape| members_cost(shape, costs)).chain(items);
    contents.any(|cost| cost != IMPOSSIBLE && with_brackets(cost) == IMPOSSIBLE)
}

fn array_cost(shape: &ArrayShape, costs: &[Cost]) -> Cost {
    with_brackets(shape.remaining_cost(costs, LengthBoundedState::default()))
}

/// The shapes whose cost may have fallen since it was last computed.
struct Worklist {
    shapes: Vec<Shape>,
    /// Pairs of a node and the index of a shape that has it as a child, sorted by node.
    parents: Vec<(NodeId, u32)>,
    stale: std::collections::BinaryHeap<u32>,
    is_stale: Vec<bool>,
}

impl Worklist {
    fn touch_parents(&mut self, node: NodeId) {
        let first = self.parents.partition_point(|pair| pair.0 < node);
        for &(_, shape) in self.parents[first..].iter().take_while(|pair| pair.0 == node) {
            if !std::mem::replace(&mut self.is_stale[shape as usize], true) {
                self.stale.push(shape);
            }
        }
    }
}

impl Builder<'_, '_> {
    /// Computes the costs and gives each node its possible shapes, again for as long as `uniqueItems` narrows an array.
    pub(super) fn solve(&mut self) -> Result<()> {
        let closed: Vec<bool> = self.program.objects.iter().map(|shape| shape.closed).collect();
        loop {
            self.find_costs()?;
            self.install()?;
            if !self.limit_scarce_items()? {
                return Ok(());
            }
            self.program.objects.iter_mut().zip(&closed).for_each(|(shape, &closed)| shape.closed = closed);
        }
    }

    fn worklist(&self) -> Worklist {
        let objects = self.program.objects.iter().enumerate().map(|(index, shape)| (shape.node, Shape::Object(index)));
        let mut shapes: Vec<_> = objects
            .chain(self.arrays.iter().enumerate().map(|(index, array)| (array.node, Shape::Array(index))))
            .collect();
        // Children are numbered after their parents and the heap gives the last shape first, so children go first.
        shapes.compact_sort_by_key(|shape| shape.0);
        let mut parents = Vec::new();
        for (index, &(_, shape)) in (0..).zip(&shapes) {
            match shape {
                Shape::Array(array) => parents.extend(self.arrays[array].cases.iter().map(|case| (case.node, index))),
                Shape::Object(object) => {
                    let ObjectShape { keys, regions, .. } = &self.program.objects[object];
                    let cases = keys.iter().map(|key| &key.cases).chain(regions.iter().map(|region| &region.cases));
                    parents.extend(cases.flat_map(|cases| &cases.nodes).map(|&node| (node, index)));
                }
            }
        }
        parents.compact_sort();
        let (stale, is_stale) = ((0..shapes.len() as u32).collect(), vec![true; shapes.len()]);
        Worklist { shapes: shapes.into_iter().map(|shape| shape.1).collect(), parents, stale, is_stale }
    }

    fn find_costs(&mut self) -> Result<()> {
        self.program.costs = self.program.nodes.iter().map(|node| node.scalar_cost()).collect();
        let mut work = self.worklist();
        loop {
            while let Some(index) = work.stale.pop() {
                work.is_stale[index as usize] = false;
                self.update(work.shapes[index as usize], &mut work)?;
            }
            // Where allowing only declared keys leaves an object impossible, that object is opened to other keys. This
            // goes innermost first, and one at a time, since opening one may make the others possible.
            let mut yielded = false;
            for index in (0..self.program.objects.len()).rev() {
                let (shape, costs) = (&mut self.program.objects[index], &self.program.costs);
                if shape.closed && object_cost(shape, costs) == IMPOSSIBLE {
                    shape.closed = false;
                    shape.closed = object_cost(shape, costs) == IMPOSSIBLE;
                    yielded |= !shape.closed;
                    self.update(Shape::Object(index), &mut work)?;
                    if !work.stale.is_empty() {
                        break;
                    }
                }
            }
            if !yielded {
                return Ok(());
            }
        }
    }

    /// Computes the cost of a shape again, and queues the parents of its node if that has become cheaper.
    fn update(&mut self, shape: Shape, work: &mut Worklist) -> Result<()> {
        let costs = &self.program.costs;
        let (node, cost, effort) = match shape {
            Shape::Object(index) => {
                let shape = &mut self.program.objects[index];
                let states = shape
                    .diagram
                    .iter()
                    .flat_map(|diagram| &diagram.layers)
                    .map(|layer| layer.next.len())
                    .sum::<usize>();
                (shape.node, object_cost(shape, costs), (shape.keys.len() + states) / 8)
            }
            Shape::Array(index) => {
                let array = &self.arrays[index];
                (
                    array.node,
                    array.shape(self.algebra.cx, costs)?.map_or(IMPOSSIBLE, |shape| array_cost(&shape, costs)),
                    array.cases.len(),
                )
            }
        };
        if cost < costs[node as usize] {
            self.program.costs[node as usize] = cost;
            work.touch_parents(node);
        }
        Ok(self.algebra.spend(1 + effort)?)
    }

    /// Gives each node its possible shapes.
    fn install(&mut self) -> Result<()> {
        let program = &mut self.program;
        for node in &mut program.nodes {
            (node.objects, node.arrays, node.object_cost, node.array_cost) =
                (Default::default(), Default::default(), IMPOSSIBLE, IMPOSSIBLE);
        }
        for (index, shape) in (0..).zip(&mut program.objects) {
            let (cost, node) = (object_cost(shape, &program.costs), &mut program.nodes[shape.node as usize]);
            node.objects.extend((cost != IMPOSSIBLE).then_some(index));
            node.object_cost = node.object_cost.min(cost);
        }
        program.arrays.clear();
        for array in &self.arrays {
            let Some(shape) = array.shape(self.algebra.cx, &program.costs)? else { continue };
            let (cost, node) = (array_cost(&shape, &program.costs), &mut program.nodes[shape.node as usize]);
            node.arrays.extend((cost != IMPOSSIBLE).then_some(program.arrays.len() as u32));
            node.array_cost = node.array_cost.min(cost);
            program.arrays.push(shape);
        }
        program.has_only_uniform_unique_arrays =
            program.arrays.iter().all(|shape| !shape.repeats && (!shape.unique || shape.cases.len() < 2));
        program.nodes.iter_mut().for_each(|node| node.first = node.first_bytes());
        if program.arrays.iter().any(|shape| shape.unique) {
            super::unique::mark_endless(program);
        }
        Ok(())
    }
}
