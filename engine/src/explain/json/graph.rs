//! The automaton around a state of the JSON machine.
//!
//! A move is a whole member or item, and a container that the output is not in is one move too. So the graph stays
//! small however large the schema is. Only the string or number that is being written is shown by characters.

use super::partial::{Kind, NodeId, PartialJson};
use super::{JsonCursor, next, scalar};
use crate::explain::graph::{self, MAX_MOVES, MAX_STATES_AHEAD, MAX_STATES_BEHIND};
use crate::explain::phrases::{self, quoted};
use crate::explain::{Counter, Graph, GraphEdge};
use crate::json::Store;
use crate::json::inspect::{JsonToken, NextToken};
use crate::json::{Json, State};

/// About the most values that one label lists.
const MAX_LABEL_VALUES: usize = 4;
/// Once a graph has this many edges, no further state is expanded.
const MAX_EDGES: usize = 36;
const EVERY_VALUE: [&str; 7] = ["string", "number", "{…}", "[…]", "true", "false", "null"];

/// A state whose moves are still to be drawn.
struct Pending {
    node: usize,
    store: Store,
    state: State,
}

/// A graph that is being built, breadth first.
struct GraphBuilder<'a> {
    json: Json<'a>,
    graph: Graph,
    /// The node of each [`Json::graph_node_key`].
    known: Vec<(Vec<u64>, usize)>,
    pending: std::collections::VecDeque<Pending>,
}

impl JsonCursor<'_> {
    pub fn graph(&mut self) -> Graph {
        let (json, digits) = (self.machine.view(), self.next_digits());
        let mut builder =
            GraphBuilder { json, graph: Graph::default(), known: Vec::new(), pending: Default::default() };
        let (mut store, state) = (self.store.clone(), self.state);
        let partial = PartialJson::new(&self.store.text, false);
        let ways = json.next_tokens(&mut store, &state);
        let pattern = match &ways[..] {
            [NextToken { token: JsonToken::Text { automaton, .. }, .. }] if state.decoder().is_some() => {
                Some(*automaton)
            }
            _ => None,
        };
        let last = builder.path_taken(&partial, pattern.is_some());
        if let Some(automaton) = pattern {
            let string = if partial.in_key() { partial.key(partial.focus) } else { &partial.nodes[partial.focus] };
            let mut exits = builder.graft(last, graph::automaton(automaton, &string.content));
            let quote = if exits.is_empty() { "…\"" } else { "\"" };
            exits.extend(exits.is_empty().then_some(builder.graph.nodes.len() - 1));
            let first = builder.graph.edges.len();
            builder.take(exits[0], "", &mut store, &state, &ways[0], Some(quote));
            let moves = builder.graph.edges.split_off(first);
            let moves = exits.iter().flat_map(|&from| moves.iter().map(move |edge| GraphEdge { from, ..edge.clone() }));
            builder.graph.edges.extend(moves);
        } else {
            let node = &mut builder.graph.nodes[last];
            (node.current, node.accepting, node.label) =
                (true, json.accepts(&store, &state), label(json, &store, &state));
            // A number that cannot end yet leads to a state where it can.
            let (mut node, ending) = (last, json.number_ending(&mut store, &state));
            if !ending.is_empty() {
                node = builder.graph.node("", partial.nodes[partial.focus].parent.is_none());
            }
            let rest = if ending.len() > 1 { " …" } else { "" };
            digits.into_iter().for_each(|digits| builder.graph.edge(last, node, digits + rest, false));
            let state = json.read(&mut store, &state, &ending);
            if let Some(state) = state.and_then(|state| json.past_number(&mut store, &state)) {
                builder
                    .known
                    .extend(self.state.is_after_value().then(|| (json.graph_node_key(&mut store, &state), node)));
                builder.pending.push_back(Pending { node, store, state });
            }
        }
        while let Some(Pending { node, mut store, state }) = builder.pending.pop_front() {
            match builder.graph.edges.len() < MAX_EDGES || builder.graph.nodes[node].current || state.is_done() {
                true => builder.moves(node, "", &mut store, &state),
                false => builder.graph.truncate_at(node),
            }
        }
        builder.graph
    }
}

/// The innermost count, if it is bounded.
fn label(json: Json<'_>, store: &Store, state: &State) -> String {
    let tally = json.tallies(store, state).next();
    tally.map(|tally| Counter::new(tally.units, tally.count, tally.min, tally.max).label()).unwrap_or_default()
}

/// A value or a key as far as it is written, with containers left out.
fn written_so_far(partial: &PartialJson<'_>, node: NodeId, with_content: bool) -> String {
    let node = &partial.nodes[node];
    let content = if with_content || node.end.is_some() { &*node.content } else { "" };
    match (node.kind, node.end) {
        (Kind::String, Some(_)) => quoted(content),
        (Kind::String, None) => quoted(content).strip_suffix('"').unwrap_or_default().into(),
        (Kind::Array, end) => if end.is_some() { "[…]" } else { "[" }.into(),
        (Kind::Object, end) => if end.is_some() { "{…}" } else { "{" }.into(),
        _ => phrases::excerpt(content),
    }
}

impl GraphBuilder<'_> {
    /// Draws the last members and items that lead to where the text stops, and returns the node there. `in_pattern`
    /// leaves out the content of the open string.
    fn path_taken(&mut self, partial: &PartialJson<'_>, in_pattern: bool) -> usize {
        let path = partial.ancestry(partial.focus);
        let children = path.iter().flat_map(|&node| partial.nodes[node].children.iter().copied());
        let mut steps: Vec<NodeId> = [path[0]].into_iter().chain(children).collect();
        let is_complete = partial.nodes[path[0]].end.is_some();
        self.graph.truncated = steps.len() > MAX_STATES_BEHIND;
        steps.drain(..steps.len().saturating_sub(MAX_STATES_BEHIND));
        let mut last = self.graph.node(if self.graph.truncated { graph::MORE } else { "start" }, false);
        let mut step = |graph: &mut Graph, label: String| {
            if !label.is_empty() {
                let next = graph.node("", false);
                graph.edge(std::mem::replace(&mut last, next), next, label, true);
            }
        };
        for id in steps {
            let node = &partial.nodes[id];
            let is_first = node.parent.is_none_or(|parent| partial.nodes[parent].children[0] == id);
            let mut label = String::from(if is_first { "" } else { ", " });
            if let Some(key) = node.key {
                let after_key = partial.nodes[key].end.map(|end| &partial.text[end..]);
                let is_begun = after_key.is_some() || partial.text[partial.nodes[key].start..].contains(&b'"');
                label.extend(is_begun.then(|| written_so_far(partial, key, !in_pattern)));
                label.extend(after_key.filter(|rest| rest.contains(&b':')).map(|_| ": "));
            }
            label += &match node.kind {
                Kind::Object if node.parent.is_none() => "{".into(),
                Kind::Array if node.parent.is_none() => "[".into(),
                _ => written_so_far(partial, id, !in_pattern),
            };
            step(&mut self.graph, label.trim_end().into());
        }
        if is_complete && matches!(partial.nodes[path[0]].kind, Kind::Array | Kind::Object) {
            step(&mut self.graph, partial.text.last().map(|&mark| char::from(mark).into()).unwrap_or_default());
        }
        last
    }

    /// Adds the automaton of a string, whose first node is `at`, and returns the nodes at which the string may end.
    fn graft(&mut self, at: usize, mut inner: Graph) -> Vec<usize> {
        self.graph.nodes.truncate(at);
        self.graph.truncated |= inner.truncated;
        let mut exits = Vec::new();
        for (index, node) in inner.nodes.iter_mut().enumerate() {
            exits.extend(std::mem::take(&mut node.accepting).then_some(at + index));
            node.label = node.label.replace("start", "");
        }
        self.graph.nodes.append(&mut inner.nodes);
        inner.edges.into_iter().for_each(|edge| self.graph.edge(at + edge.from, at + edge.to, edge.label, edge.taken));
        exits
    }

    /// Draws the moves from `state`, which is reached from the node `from` by writing `before`.
    fn moves(&mut self, from: usize, before: &str, store: &mut Store, state: &State) {
        let (ways, first) = (self.json.next_tokens(store, state), self.graph.edges.len());
        let is_name = |way: &&NextToken<'_>| matches!(way.token, JsonToken::Name { .. });
        let names = ways.iter().filter(is_name);
        let is_truncated = names.clone().count() > MAX_MOVES;
        for way in names.take(MAX_MOVES).chain(ways.iter().filter(|way| !is_name(way))) {
            store.try_out(|store| self.take(from, before, store, state, way, None));
        }
        if ways
            .iter()
            .any(|way| matches!(way.token, JsonToken::Name { is_key: true, .. } | JsonToken::Text { is_key: true, .. }))
        {
            if is_truncated {
                self.graph.truncate_at(from);
            }
            return;
        }
        // Values that lead to the same state share a move.
        let mut merged: Vec<(usize, Vec<String>)> = Vec::new();
        let is_value = |way: &NextToken<'_>| !matches!(way.token, JsonToken::Punctuation(b',' | b':' | b'}'));
        for edge in if ways.iter().all(is_value) { self.graph.edges.split_off(first) } else { Vec::new() } {
            let value = edge.label[before.len()..].to_owned();
            match merged.iter_mut().find(|known| known.0 == edge.to) {
                Some(known) => known.1.push(value),
                None => merged.push((edge.to, vec![value])),
            }
        }
        for (to, values) in merged {
            let mut values = phrases::distinct(values);
            if EVERY_VALUE.iter().all(|kind| values.iter().any(|value| value == kind)) {
                values = vec!["any value".into()];
            } else if values.len() > MAX_LABEL_VALUES + 1 || is_truncated {
                values.truncate(MAX_LABEL_VALUES - 1);
                values.push(graph::MORE.into());
            }
            self.graph.edge(from, to, format!("{before}{}", values.join(" | ")), false);
        }
    }

    /// Draws the moves that begin with `way`, which is written as `text` if that is given.
    fn take(
        &mut self,
        from: usize,
        before: &str,
        store: &mut Store,
        state: &State,
        way: &NextToken<'_>,
        text: Option<&str>,
    ) {
        let Some(mut next) = self.json.follow(store, state, way) else { return };
        let is_inner = !before.is_empty() || !self.graph.nodes[from].current;
        let word = match &way.token {
            _ if text.is_some() => text.unwrap_or_default().into(),
            JsonToken::Punctuation(mark @ (b'{' | b'[')) if is_inner => {
                let Some(after) = self.json.skip_container(store, &next) else { return };
                next = after;
                if *mark == b'{' { "{…}" } else { "[…]" }.into()
            }
            JsonToken::Punctuation(mark @ (b',' | b':')) => format!("{} ", char::from(*mark)),
            JsonToken::Punctuation(mark) => char::from(*mark).into(),
            JsonToken::Number(lexeme) => scalar::numbers(lexeme).join(" | "),
            JsonToken::Name { .. } | JsonToken::Literal(_) if state.is_in_token() => phrases::excerpt(&way.example()),
            _ => next::words_for(way).concat(),
        };
        let word = ["a ", "an "].iter().find_map(|article| word.strip_prefix(article)).unwrap_or(&word);
        let label = format!("{before}{word}");
        if let JsonToken::Punctuation(b',' | b':')
        | JsonToken::Name { is_key: true, .. }
        | JsonToken::Text { is_key: true, .. } = way.token
        {
            return self.moves(from, &label, store, &next);
        }
        let outlook = self.json.graph_node_key(store, &next);
        let to = match self.known.iter().find(|known| known.0 == outlook) {
            Some(known) => known.1,
            None if self.known.len() >= MAX_STATES_AHEAD && !next.is_done() => return self.graph.truncate_at(from),
            None => {
                let tally = self.json.tallies(store, &next).next();
                let bounds = tally.and_then(|tally| Counter::new(tally.units, 0, tally.min, tally.max).bounds());
                let node = self.graph.node(bounds.as_deref().unwrap_or_default(), next.is_done());
                self.known.push((outlook, node));
                self.pending.push_back(Pending { node, store: store.clone(), state: next });
                node
            }
        };
        let edge = GraphEdge { from, to, label, taken: false };
        self.graph.edges.extend((!self.graph.edges.contains(&edge)).then_some(edge));
    }
}
