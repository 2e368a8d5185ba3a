//! From a grammar's tree to symbols whose terminals are machines.

mod slots;
mod tokens;

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::slots::Slots;
use self::tokens::TokenChains;
use super::embedded;
use super::fuse::{Fuser, Measure, measure, measure_one};
use super::spacing::Spacing;
use super::syntax::{ExprKind, GapOptions, Grammar, Rule};
use super::tree::{Node, NodeId, Origin, Tree};
use crate::automata::dfa::UNBOUNDED;
use crate::matcher::earley::Leaf;
use crate::matcher::earley::Rules;
use crate::matcher::earley::inspect::{RuleName, SymbolSource};
use crate::matcher::earley::utf8::Transition;
use crate::matcher::earley::{Definition, GrammarMachine, SymbolId};
use crate::util::context::{CompileContext, Meter};
use crate::util::memo::Identity;
use crate::util::sort::CompactSort;
use crate::{CompileError, Spelling, Style, Whitespace};

/// A repeat that is too long to be one lexeme is split into blocks of this many rounds.
const BLOCK_LEN: u32 = 256;

/// What the symbols are for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Regular parts are fused, and equal lexemes are one symbol.
    Masks,
    /// Each terminal that the user wrote is a symbol of its own.
    Explanations,
}

/// What a grammar was compiled from.
#[derive(Clone, Copy)]
pub(crate) struct Input<'a> {
    pub source: &'a str,
    pub style: &'a Style,
    pub documents: &'a BTreeMap<String, String>,
}

/// Makes a symbol of each node that the root leads to.
struct Lowering<'a> {
    input: Input<'a>,
    purpose: Purpose,
    cx: &'a CompileContext<'a>,
    /// Counts the memory of the symbols while they are made.
    meter: Meter<'a>,
    tree: Tree<'a>,
    measures: Vec<Measure>,
    fuser: Fuser,
    definitions: Vec<Definition<Leaf>>,
    origins: Vec<Origin>,
    by_node: FxHashMap<NodeId, SymbolId>,
    by_lexeme: FxHashMap<(Identity, u32, u32, Option<u32>), SymbolId>,
    /// Symbols that are yet to be defined.
    pending: Vec<(SymbolId, NodeId)>,
    /// `None` unless the style restricts ignored text.
    slots: Option<Slots>,
    token_chains: TokenChains,
}

/// The recogniser for `grammar`.
pub(super) fn lower(
    grammar: &Grammar,
    input: Input<'_>,
    purpose: Purpose,
    cx: &CompileContext<'_>,
) -> Result<GrammarMachine, CompileError> {
    let tree = Tree::new(grammar);
    let mut lowering = Lowering {
        input,
        purpose,
        cx,
        meter: cx.meter(),
        measures: measure(&tree),
        tree,
        fuser: Fuser::default(),
        definitions: Vec::new(),
        origins: Vec::new(),
        by_node: FxHashMap::default(),
        by_lexeme: FxHashMap::default(),
        pending: Vec::new(),
        slots: None,
        token_chains: TokenChains::default(),
    };
    let bars_neighbours = |node: &Node<'_>| matches!(node, Node::Automaton(terminal) if terminal.barred.is_some());
    let is_exact = input.style.whitespace == Whitespace::Any
        && input.style.spelling == Spelling::Any
        && grammar.gaps == GapOptions::default()
        && !lowering.tree.nodes.iter().any(bars_neighbours);
    let start = if grammar.ignored.is_empty() || is_exact {
        lowering.symbol(lowering.tree.root)
    } else {
        let spacing = Spacing::new(&lowering.tree, &lowering.measures, &mut lowering.fuser, input, cx)?;
        lowering.spaced_root(spacing)
    };
    while let Some((symbol, node)) = lowering.pending.pop_if(|_| !cx.is_aborted()) {
        lowering.definitions[symbol as usize] = lowering.define(node)?;
    }
    if cx.is_aborted() {
        return Err(CompileError::stopped());
    }
    let name =
        |rule: &Rule| RuleName { name: rule.name.clone(), span: rule.span.clone(), is_terminal: rule.is_terminal };
    let names: Vec<_> = grammar.rules.iter().map(name).map(Arc::new).collect();
    let symbol_source = |Origin { span, rule, .. }| SymbolSource { span, rule: rule.map(|id| names[id.0].clone()) };
    let adjacency = lowering.slots.map(|slots| Arc::new(slots.into_adjacency()));
    let rules = Rules {
        definitions: lowering.definitions,
        start,
        symbol_sources: lowering.origins.into_iter().map(symbol_source).collect(),
        adjacency,
    };
    drop(lowering.meter);
    GrammarMachine::new(rules, cx).map_err(CompileError::too_large)
}

impl Lowering<'_> {
    /// The symbol for `node`. Unless it is a slot or one lexeme, its definition is left pending.
    fn symbol(&mut self, node: NodeId) -> SymbolId {
        let node = self.tree.resolve(node);
        if let Some(&known) = self.by_node.get(&node) {
            return known;
        }
        let symbol = self.slot(node).or_else(|| self.fused(node)).unwrap_or_else(|| {
            let symbol = self.add(Definition::Choice(Vec::new()), node);
            self.pending.push((symbol, node));
            symbol
        });
        self.by_node.insert(node, symbol);
        symbol
    }

    fn add(&mut self, definition: Definition<Leaf>, node: NodeId) -> SymbolId {
        // A refusal ends the loop in `lower`.
        let _ = self.meter.add(2 * (definition.bytes() + size_of::<Origin>()));
        self.definitions.push(definition);
        self.origins.push(self.tree.origins[node].clone());
        self.definitions.len() as SymbolId - 1
    }

    /// The symbol for all of `node` as one lexeme, if it is to be one.
    fn fused(&mut self, node: NodeId) -> Option<SymbolId> {
        let is_wanted = match (&self.tree.nodes[node], self.purpose) {
            (Node::Literal(_) | Node::Class(_) | Node::Automaton(_), _) => true,
            _ if self.tree.parts(node).is_empty() => false,
            (_, Purpose::Masks) => self.measures[node].is_worthwhile(),
            (_, Purpose::Explanations) => self.tree.origins[node].is_atom && self.measures[node].is_possible(),
        };
        if !is_wanted {
            return None;
        }
        let (lexeme, max_tokens) = match self.tree.nodes[node] {
            Node::Automaton(terminal) => (terminal.lexeme.clone(), terminal.max_tokens),
            _ => (self.fuser.lexeme(&self.tree, node, self.cx).ok()?, None),
        };
        let Some(lexeme) = lexeme else {
            return Some(self.add(Definition::Choice(Vec::new()), node));
        };
        let key = (lexeme.automaton().dfa.identity(), lexeme.automaton().min, lexeme.automaton().max, max_tokens);
        if let Some(&known) = self.by_lexeme.get(&key).filter(|_| self.purpose == Purpose::Masks) {
            return Some(known);
        }
        let symbol = self.add(Definition::Terminal(Leaf::text(lexeme, max_tokens)), node);
        self.by_lexeme.insert(key, symbol);
        Some(symbol)
    }

    fn define(&mut self, node: NodeId) -> Result<Definition<Leaf>, CompileError> {
        Ok(match self.tree.nodes[node] {
            Node::Repeat { item, min, max }
                if self.purpose == Purpose::Masks
                    && ((self.measures[node].is_run && self.measures[item].is_possible())
                        || self.is_token_set(item))
                    && (min > BLOCK_LEN || (BLOCK_LEN + 1..UNBOUNDED).contains(&max)) =>
            {
                Definition::Choice(self.in_blocks(node, item, min, max))
            }
            Node::Repeat { item, min, max: UNBOUNDED } => {
                Definition::Repeat { item: self.repeated(item), min, max: UNBOUNDED }
            }
            Node::Repeat { item, min, max } => match self.counted_tokens(item, min, max) {
                Some(chain) => Definition::Choice(vec![vec![chain]]),
                None => Definition::Repeat { item: self.symbol(item), min, max },
            },
            Node::Choice(_) => Definition::Choice(self.alternatives(node)),
            Node::Opaque(expr) => Definition::Terminal(match &expr.kind {
                ExprKind::Token { set, negated } => {
                    Leaf::Token { set: Arc::new(set.clone()), negated: *negated, transition: Transition::WHOLE }
                }
                ExprKind::Leaf(leaf) => leaf.clone(),
                _ => Leaf::Part(embedded::compile(self.input, expr, self.cx)?),
            }),
            Node::Literal(_) | Node::Class(_) | Node::Automaton(_) => Definition::Choice(Vec::new()),
            Node::Sequence(_) | Node::Rule(_) | Node::Spaced(_) => Definition::Choice(vec![self.sequence(node)]),
        })
    }

    /// The alternatives for a run of `min..=max` items, as blocks of [`BLOCK_LEN`] and a remainder. With a lexeme for
    /// just one item, nearly every token would leave it, and masks would be slow.
    fn in_blocks(&mut self, node: NodeId, item: NodeId, min: u32, max: u32) -> Vec<Vec<SymbolId>> {
        let block = self.run(node, item, BLOCK_LEN, BLOCK_LEN);
        let blocks = |this: &mut Self, min, max| this.add(Definition::Repeat { item: block, min, max }, node);
        let needed =
            [blocks(self, min / BLOCK_LEN, min / BLOCK_LEN), self.run(node, item, min % BLOCK_LEN, min % BLOCK_LEN)];
        let (whole, rest) = ((max - min) / BLOCK_LEN, (max - min) % BLOCK_LEN);
        let mut endings = Vec::new();
        if max == UNBOUNDED {
            endings.push(vec![self.run(node, item, 0, UNBOUNDED)]);
        } else {
            endings.push(vec![blocks(self, whole, whole), self.run(node, item, 0, rest)]);
            endings
                .extend((whole > 0).then(|| vec![blocks(self, 0, whole - 1), self.run(node, item, 0, BLOCK_LEN - 1)]));
        }
        let ending = self.add(Definition::Choice(endings), node);
        vec![[&needed[..], &[ending]].concat()]
    }

    /// The symbol for `min..=max` items, as a part of the repeat `whole`.
    fn run(&mut self, whole: NodeId, item: NodeId, min: u32, max: u32) -> SymbolId {
        let node = self.tree.add_part_of(Node::Repeat { item, min, max }, whole);
        self.measures.push(measure_one(&self.tree, node, &self.measures));
        self.symbol(node)
    }

    fn alternatives(&mut self, node: NodeId) -> Vec<Vec<SymbolId>> {
        let (mut spaced, mut plain) = (Vec::new(), Vec::new());
        for &option in self.tree.parts(node) {
            match self.tree.nodes[option] {
                Node::Spaced(terminal) if self.slots.is_none() => spaced.push(terminal),
                _ => plain.push(option),
            }
        }
        let mut alternatives = Vec::new();
        for (mut options, before) in [(plain, None), (spaced, self.tree.ignored)] {
            options.compact_sort_by_key(|&option| !self.can_join(option, true));
            for symbol in self.grouped(&options, Node::Choice, true) {
                alternatives.push(before.map(|ignored| self.symbol(ignored)).into_iter().chain([symbol]).collect());
            }
        }
        alternatives
    }

    fn sequence(&mut self, node: NodeId) -> Vec<SymbolId> {
        let (mut parts, mut pending) = (Vec::new(), vec![node]);
        while let Some(part) = pending.pop() {
            match &self.tree.nodes[part] {
                Node::Sequence(inner) if part == node || inner.is_empty() => pending.extend(inner.iter().rev()),
                Node::Spaced(terminal) if self.slots.is_none() => {
                    parts.extend(self.tree.ignored.into_iter().chain([*terminal]))
                }
                _ => parts.push(part),
            }
        }
        let are_tokens: Vec<_> = parts.iter().map(|&part| (part, self.is_token_set(part))).collect();
        let mut symbols = Vec::new();
        for run in are_tokens.chunk_by(|a, b| a.1 == b.1) {
            let parts: Vec<_> = run.iter().map(|part| part.0).collect();
            match run[0].1.then(|| self.token_chain(&parts, parts.len())).flatten() {
                Some(chain) => symbols.push(chain),
                None => symbols.extend(self.grouped(&parts, Node::Sequence, false)),
            }
        }
        symbols
    }

    /// Whether `node` may share a lexeme with its neighbours. A named string or the like stays one of its own.
    fn can_join(&self, node: NodeId, in_choice: bool) -> bool {
        let measure = self.measures[node];
        let is_shared = in_choice || matches!(self.tree.nodes[node], Node::Rule(_));
        self.purpose == Purpose::Masks
            && measure.is_worthwhile()
            && !(measure.has_broad_run && is_shared)
            && (in_choice || self.tree.ignored.is_none())
    }

    /// The symbols for `parts`, with neighbours fused where that pays.
    fn grouped(
        &mut self,
        mut parts: &[NodeId],
        join: fn(Vec<NodeId>) -> Node<'static>,
        in_choice: bool,
    ) -> Vec<SymbolId> {
        let mut symbols = Vec::new();
        while !parts.is_empty() {
            let mut sum = Measure::default();
            let fits = |&&part: &&NodeId| {
                let more = sum.with(self.measures[part]);
                let fits = self.can_join(part, in_choice) && more.is_worthwhile();
                sum = if fits { more } else { sum };
                fits
            };
            let group;
            (group, parts) = parts.split_at(parts.iter().take_while(fits).count().max(1));
            let fused = (group.len() > 1).then(|| {
                self.measures.push(sum);
                self.tree.join(join, group)
            });
            match fused.and_then(|node| self.fused(node)) {
                Some(symbol) => symbols.push(symbol),
                None => symbols.extend(group.iter().map(|&part| self.symbol(part))),
            }
        }
        symbols
    }
}
