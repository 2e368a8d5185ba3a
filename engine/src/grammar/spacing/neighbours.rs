//! For each place where a rule names a terminal: the terminals that can come next, and those that can come instead.
//!
//! These are the FOLLOW sets of an SLR parser, by occurrence. Each is the least solution of inclusions between sets,
//! so all are found by spreading bits along one graph.

use super::WorkBudget;
use crate::grammar::lint::Implications;
use crate::grammar::tree::{Node, NodeId, Tree};
use crate::util::bits;
use crate::util::digraph::{components, spread_along};
use crate::util::limits::TooLarge;

/// A set of terminals, as bits.
pub(super) type TerminalSet = Vec<u64>;

/// A [`Node::Spaced`], and the terminal that it names.
#[derive(Clone, Copy)]
pub(super) struct Use {
    pub node: NodeId,
    pub terminal: usize,
    pub can_be_empty: bool,
}

pub(super) struct Neighbours {
    pub next: TerminalSet,
    pub instead: TerminalSet,
}

/// The four sets of terminals that are computed for each node.
#[derive(Clone, Copy)]
enum Set {
    /// What can begin it.
    First,
    /// What can come after it.
    Next,
    /// All that can come after the terminals that can end it, inside the node or outside.
    AfterLast,
    /// All that can come where it begins.
    Instead,
}

const SETS: usize = 4;
/// The most bytes for a vertex of the graph of inclusions, with its edges and its component.
const VERTEX_BYTES: usize = 160;

/// The nodes that the start rule leads to, down to each [`Node::Spaced`].
pub(super) fn rule_nodes(tree: &Tree<'_>) -> Vec<NodeId> {
    let (mut nodes, mut seen, mut pending) = (Vec::new(), vec![false; tree.nodes.len()], vec![tree.start]);
    while let Some(node) = pending.pop() {
        if !std::mem::replace(&mut seen[node], true) {
            nodes.push(node);
            pending.extend(parts(tree, node).iter().rev());
        }
    }
    nodes
}

fn parts<'a>(tree: &'a Tree<'_>, node: NodeId) -> &'a [NodeId] {
    if matches!(tree.nodes[node], Node::Spaced(_)) { &[] } else { tree.parts(node) }
}

/// The neighbours of each of `uses`. `nodes` are the [`rule_nodes`].
pub(super) fn find(
    tree: &Tree<'_>,
    nodes: &[NodeId],
    uses: &[Use],
    terminals: usize,
    budget: &mut WorkBudget<'_>,
) -> Result<Vec<Neighbours>, TooLarge> {
    // Each set is a vertex of the graph, and each use gets two sets of terminals, which are copied once.
    let set_bytes = bits::words_for(terminals) * size_of::<u64>();
    budget.meter.add(nodes.len() * SETS * VERTEX_BYTES + (6 * uses.len() + terminals) * set_bytes)?;
    let mut index = vec![0; tree.nodes.len()];
    nodes.iter().enumerate().for_each(|(at, &node)| index[node] = at);
    let variable = |node: NodeId, set: Set| index[node] * SETS + set as usize;
    let can_be_empty = can_be_empty(tree, nodes, uses);

    let mut supersets = vec![Vec::new(); nodes.len() * SETS];
    let mut include = |(from, of): (NodeId, Set), (to, into): (NodeId, Set)| {
        supersets[variable(from, of)].push(variable(to, into) as u32);
    };
    include((tree.start, Set::First), (tree.start, Set::Instead));
    for &node in nodes {
        let parts = parts(tree, node);
        let (mut first_parts, mut last_parts, mut adjacent) = (parts, parts, Vec::new());
        match tree.nodes[node] {
            Node::Spaced(_) => include((node, Set::Next), (node, Set::AfterLast)),
            Node::Sequence(_) => {
                let is_needed = |&part: &NodeId| !can_be_empty[part];
                first_parts = &parts[..parts.iter().position(is_needed).map_or(parts.len(), |at| at + 1)];
                last_parts = &parts[parts.iter().rposition(is_needed).unwrap_or(0)..];
                adjacent.extend(parts.windows(2).map(|pair| (pair[0], pair[1])));
            }
            Node::Repeat { item, max: 2.., .. } => adjacent.push((item, item)),
            _ => {}
        }
        for &part in first_parts {
            include((part, Set::First), (node, Set::First));
            include((node, Set::Instead), (part, Set::Instead));
        }
        for &part in last_parts {
            include((node, Set::Next), (part, Set::Next));
            include((part, Set::AfterLast), (node, Set::AfterLast));
        }
        for (left, right) in adjacent {
            include((right, Set::First), (left, Set::Next));
            include((left, Set::AfterLast), (right, Set::Instead));
            if can_be_empty[right] {
                include((right, Set::Next), (left, Set::Next));
            }
            if can_be_empty[left] {
                include((left, Set::Instead), (right, Set::Instead));
            }
        }
    }

    let mut found = Vec::from_iter(uses.iter().map(|_| Neighbours { next: Vec::new(), instead: Vec::new() }));
    let components = components(&supersets);
    for word in 0..bits::words_for(terminals) {
        budget.spend(supersets.len())?;
        let mut values = vec![0u64; supersets.len()];
        for it in uses.iter().filter(|it| it.terminal / 64 == word) {
            values[variable(it.node, Set::First)] = 1 << (it.terminal % 64);
        }
        spread_along(&components, &mut values, &supersets, |a, b| a | b);
        for (it, found) in uses.iter().zip(&mut found) {
            found.next.push(values[variable(it.node, Set::Next)]);
            found.instead.push(values[variable(it.node, Set::Instead)]);
        }
    }
    Ok(found)
}

/// For each node, whether it can match the empty text.
fn can_be_empty(tree: &Tree<'_>, nodes: &[NodeId], uses: &[Use]) -> Vec<bool> {
    let needed = |node: &Node<'_>| match node {
        Node::Sequence(parts) => parts.len(),
        Node::Repeat { min: 0, .. } => 0,
        _ => 1,
    };
    let mut missing: Vec<usize> = tree.nodes.iter().map(needed).collect();
    uses.iter().for_each(|it| missing[it.node] = usize::from(!it.can_be_empty));
    let mut implications = Implications::new(missing);
    for &node in nodes {
        parts(tree, node).iter().for_each(|&part| implications.dependants[part].push(node));
    }
    implications.solve()
}
