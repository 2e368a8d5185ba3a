//! Places a graph in columns, in the manner of Sugiyama: reverse the edges that close a cycle, give every node
//! a column, run each edge through a box of its own in every column that it crosses, and order the columns so that
//! few edges cross. An edge's label lives in one of its boxes, so it can overlap nothing.

/// The room between two boxes, across and down.
const GAP: Point = Point { x: 16.0, y: 18.0 };
const SWEEPS: usize = 6;

/// A place, or a width and a height.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Point {
    pub x: f32,
    pub y: f32,
}

impl Point {
    pub fn transposed(self) -> Self {
        Self { x: self.y, y: self.x }
    }
}

/// An edge between two different nodes, and the size of its label.
pub(super) struct Edge {
    pub from: usize,
    pub to: usize,
    pub label: Point,
}

/// The room for a node, a label or a bend.
#[derive(Clone, Copy, Debug)]
pub(super) struct Slot {
    pub centre: Point,
    pub size: Point,
    column: usize,
}

/// An edge's way, as indices of slots, from its source to its target.
pub(super) struct Route {
    pub slots: Vec<usize>,
    pub label: usize,
}

/// The nodes' slots come first, in their order.
pub(super) struct Layout {
    pub slots: Vec<Slot>,
    pub routes: Vec<Route>,
    pub size: Point,
}

pub(super) fn lay_out(nodes: &[Point], edges: &[Edge]) -> Layout {
    let slot = |size, column| Slot { centre: Point::default(), size, column };
    let mut slots: Vec<_> = nodes.iter().zip(columns(nodes.len(), edges)).map(|(&size, at)| slot(size, at)).collect();
    let mut routes = Vec::new();
    for edge in edges {
        let (from, to) = (slots[edge.from].column, slots[edge.to].column);
        let mut route = Route { slots: vec![edge.from], label: slots.len() };
        for crossed in 1..from.abs_diff(to) {
            route.slots.push(slots.len());
            let size = if crossed == 1 { edge.label } else { Point::default() };
            slots.push(slot(size, if from < to { from + crossed } else { from - crossed }));
        }
        route.slots.push(edge.to);
        routes.push(route);
    }
    let size = place(&mut slots, &routes);
    Layout { slots, routes, size }
}

/// Gives the nodes the even columns; the odd ones are left for labels.
fn columns(nodes: usize, edges: &[Edge]) -> Vec<usize> {
    let mut targets = vec![Vec::new(); nodes];
    for edge in edges.iter().rev() {
        targets[edge.from].push(edge.to);
    }
    // In the reverse of the order in which a depth-first search finishes, only edges that close a cycle point back.
    let (mut seen, mut finished) = (vec![false; nodes], Vec::new());
    for root in 0..nodes {
        let mut stack = Vec::from_iter((!std::mem::replace(&mut seen[root], true)).then_some(root));
        while let Some(&node) = stack.last() {
            match targets[node].pop() {
                Some(next) if !std::mem::replace(&mut seen[next], true) => stack.push(next),
                Some(_) => {}
                None => finished.extend(stack.pop()),
            }
        }
    }
    let (mut column, mut placed) = (vec![0; nodes], vec![false; nodes]);
    for &node in finished.iter().rev() {
        let neighbours = edges.iter().filter(|edge| edge.from == node || edge.to == node);
        let earlier = neighbours.map(|edge| edge.from + edge.to - node).filter(|&other| placed[other]);
        column[node] = earlier.map(|other| column[other] + 2).max().unwrap_or(0);
        placed[node] = true;
    }
    column
}

/// Sets every slot's centre, and returns the size of the whole.
fn place(slots: &mut [Slot], routes: &[Route]) -> Point {
    let mut columns = vec![Vec::new(); slots.iter().map(|slot| slot.column + 1).max().unwrap_or(0)];
    for (index, slot) in slots.iter().enumerate() {
        columns[slot.column].push(index);
    }
    let mut neighbours = vec![Vec::new(); slots.len()];
    for pair in routes.iter().flat_map(|route| route.slots.windows(2)) {
        neighbours[pair[0]].push(pair[1]);
        neighbours[pair[1]].push(pair[0]);
    }

    let mut width = GAP.x;
    for column in &columns {
        let widest = column.iter().map(|&index| slots[index].size.x).fold(0.0, f32::max);
        column.iter().for_each(|&index| slots[index].centre.x = width + widest / 2.0);
        width += widest + GAP.x;
    }

    for sweep in 0..SWEEPS {
        for column in &mut columns {
            for &index in column.iter() {
                // The first sweep can only look at what it has placed.
                let known =
                    neighbours[index].iter().filter(|&&other| sweep > 0 || slots[other].column < slots[index].column);
                let (sum, count) =
                    known.fold((0.0, 0.0), |(sum, count), &other| (sum + slots[other].centre.y, count + 1.0));
                slots[index].centre.y = sum / f32::max(count, 1.0);
            }
            crate::sort::sort_indices(column, &|a, b| slots[a].centre.y.total_cmp(&slots[b].centre.y));
            spread(slots, column);
        }
    }

    let top = slots.iter().map(|slot| slot.centre.y - slot.size.y / 2.0).fold(f32::MAX, f32::min);
    slots.iter_mut().for_each(|slot| slot.centre.y += GAP.y - top);
    let bottom = slots.iter().map(|slot| slot.centre.y + slot.size.y / 2.0).fold(0.0, f32::max);
    Point { x: width, y: bottom + GAP.y }
}

/// Pushes a column's slots apart, keeping their order and their mean height.
fn spread(slots: &mut [Slot], column: &[usize]) {
    let (mut free, mut pushed) = (f32::MIN, 0.0);
    for &index in column {
        let Slot { centre, size, .. } = &mut slots[index];
        let y = centre.y.max(free + size.y / 2.0);
        pushed += y - centre.y;
        centre.y = y;
        free = y + size.y / 2.0 + GAP.y;
    }
    column.iter().for_each(|&index| slots[index].centre.y -= pushed / column.len() as f32);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_overlaps_in_any_graph_of_four_nodes() {
        let pairs: Vec<_> = (0..4).flat_map(|a| (0..4).map(move |b| (a, b))).filter(|(a, b)| a != b).collect();
        for chosen in 0..1 << pairs.len() {
            let edges = pairs.iter().enumerate().filter(|(bit, _)| chosen >> bit & 1 == 1);
            let edges: Vec<_> =
                edges.map(|(_, &(from, to))| Edge { from, to, label: Point { x: 50.0, y: 18.0 } }).collect();
            let Layout { slots, routes, size } = lay_out(&[Point { x: 30.0, y: 30.0 }; 4], &edges);
            assert!(routes.iter().all(|route| slots[route.label].size.x == 50.0));
            for (index, a) in slots.iter().enumerate() {
                assert!(a.centre.y > 0.0 && a.centre.y < size.y && a.centre.x < size.x);
                for b in &slots[..index] {
                    let across = (a.centre.x - b.centre.x).abs() * 2.0 >= a.size.x + b.size.x;
                    assert!(across || (a.centre.y - b.centre.y).abs() * 2.0 >= a.size.y + b.size.y, "graph {chosen}");
                }
            }
        }
    }
}
