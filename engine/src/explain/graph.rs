//! Builds [`Graph`]s: the helpers that all machines use, the graph of a lexeme's automaton, and Graphviz source.

use std::fmt::Write;

use super::{Counter, Graph, GraphEdge, GraphNode, phrases};
use crate::automata::dfa::{Dfa, StateId};
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::util::sort::CompactSort;

/// The most states that a graph shows from the current one on.
pub(super) const MAX_STATES_AHEAD: usize = 14;
/// The most states that a graph shows of the path that the output took.
pub(super) const MAX_STATES_BEHIND: usize = 8;
/// The most moves that a graph shows from one state.
pub(super) const MAX_MOVES: usize = 6;
/// The label of a state from which moves are left out.
pub(super) const MORE: &str = "…";

impl Graph {
    /// Adds a state and returns its index.
    pub(super) fn node(&mut self, label: &str, accepting: bool) -> usize {
        self.nodes.push(GraphNode { label: label.into(), accepting, current: false });
        self.nodes.len() - 1
    }

    pub(super) fn edge(&mut self, from: usize, to: usize, label: String, taken: bool) {
        self.edges.push(GraphEdge { from, to, label, taken });
    }

    /// Notes that moves from `node` are left out.
    pub(super) fn truncate_at(&mut self, node: usize) {
        self.truncated = true;
        if self.nodes[node].label.is_empty() {
            self.nodes[node].label = MORE.into();
        }
    }

    /// Graphviz source. The current state is filled, and the way taken is bold.
    pub fn to_dot(&self) -> String {
        let escaped =
            |label: &str| label.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n").replace('&', "&amp;");
        let mut out = String::from("digraph {\n  rankdir=LR;\n  node [shape=ellipse, width=0.3, height=0.3];\n");
        for (index, node) in self.nodes.iter().enumerate() {
            let accepting = if node.accepting { ", peripheries=2" } else { "" };
            let current = if node.current { ", style=filled, fillcolor=lightblue" } else { "" };
            let _ = writeln!(out, "  {index} [label=\"{}\"{accepting}{current}];", escaped(&node.label));
        }
        for GraphEdge { from, to, label, taken } in &self.edges {
            let taken = if *taken { ", style=bold, color=blue" } else { "" };
            let _ = writeln!(out, "  {from} -> {to} [label=\"{}\"{taken}];", escaped(label));
        }
        if self.truncated {
            out.push_str("  label=\"some states are left out\";\n");
        }
        out + "}\n"
    }
}

/// The graph of an automaton around the state after `text`. Its first node is where the shown part of the path begins.
pub(super) fn automaton(automaton: &LengthBoundedDfa, text: &str) -> Graph {
    let dfa = &automaton.dfa;
    let mut path = vec![Dfa::START];
    path.extend(text.chars().scan(Dfa::START, |state, char| {
        *state = dfa.next(*state, char.into())?;
        Some(*state)
    }));
    let current = path[path.len() - 1];
    // The states of the way taken, the latest first. Those inside a fixed word get no node.
    let mut recent = vec![current];
    let skipped = path.iter().rposition(|&state| {
        recent.extend((!recent.contains(&state) && only_move(dfa, state).is_none()).then_some(state));
        recent.len() > MAX_STATES_BEHIND
    });
    let path = &path[skipped.map_or(0, |skipped| skipped + 1)..];
    recent.truncate(MAX_STATES_BEHIND);
    let mut states: Vec<_> =
        [path[0]].into_iter().chain(recent.into_iter().filter(|&state| state != path[0])).collect();

    let mut graph = Graph { truncated: skipped.is_some(), ..Graph::default() };
    let (known, mut index) = (states.len(), 0);
    let taken: rustc_hash::FxHashSet<_> = path.windows(2).map(|pair| (pair[0], pair[1])).collect();
    let mut truncated_nodes = Vec::new();
    // What lies ahead of the current state gets the room first.
    let mut order: Vec<usize> = states.iter().position(|&state| state == current).into_iter().collect();
    loop {
        if index == order.len() {
            order.extend((0..known).find(|node| !order.contains(node)));
        }
        let Some(&from) = order.get(index) else { break };
        index += 1;
        let mut targets = Vec::new();
        for edge in dfa.edges(states[from]) {
            targets.extend((!targets.contains(&edge.to)).then_some(edge.to));
        }
        targets.compact_sort_by_key(|&to| !taken.contains(&(states[from], to)));
        for (rank, first) in targets.into_iter().enumerate() {
            let is_taken = taken.contains(&(states[from], first));
            let (label, target) = run(dfa, states[from], first, &states);
            let to = states.iter().position(|&state| state == target);
            if !is_taken && (rank >= MAX_MOVES || (to.is_none() && states.len() >= known + MAX_STATES_AHEAD)) {
                truncated_nodes.push(from);
                continue;
            }
            let to = to.unwrap_or_else(|| {
                states.push(target);
                states.len() - 1
            });
            order.extend((!order.contains(&to)).then_some(to));
            graph.edge(from, to, label, is_taken);
        }
    }
    for &state in &states {
        let is_start = state == Dfa::START && !text.is_empty() && state != current;
        let node = graph.node(if is_start { "start" } else { "" }, dfa.accepts(state));
        if state == current {
            let counter = Counter::new("characters", text.chars().count() as u32, automaton.min, automaton.max);
            graph.nodes[node] = GraphNode { label: counter.label(), current: true, accepting: dfa.accepts(state) };
        }
    }
    truncated_nodes.into_iter().for_each(|node| graph.truncate_at(node));
    graph
}

/// The one character that must follow in `state`, and where it leads.
fn only_move(dfa: &Dfa, state: StateId) -> Option<(char, StateId)> {
    match dfa.edges(state) {
        [edge] if edge.lo == edge.hi && !dfa.accepts(state) => Some((char::from_u32(edge.lo)?, edge.to)),
        _ => None,
    }
}

/// The label of the move from `from` to `to`, and where it ends: a fixed word is one move, up to a state that is
/// `shown`.
fn run(dfa: &Dfa, from: StateId, mut to: StateId, shown: &[StateId]) -> (String, StateId) {
    let edges: Vec<_> = dfa.edges(from).iter().filter(|edge| edge.to == to).map(|edge| (edge.lo, edge.hi)).collect();
    let (mut word, mut label) = match edges[..] {
        [(lo, hi)] if lo == hi => (char::from_u32(lo).into_iter().collect(), String::new()),
        _ => (String::new(), phrases::class(edges).unwrap_or_default()),
    };
    while let Some((char, next)) = only_move(dfa, to).filter(|_| !shown.contains(&to)) {
        word.push(char);
        to = next;
    }
    if !word.is_empty() {
        label += if label.is_empty() { "" } else { " " };
        label += &phrases::quoted(&word);
    }
    (label, to)
}
