//! The expressions of a grammar, regexes included, as one graph in which parts can be shared and rewritten.
//!
//! Building it folds `%ignore` in and turns direct recursion into repeats.

use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind};

use super::syntax::{Expr, ExprKind, GapOptions, Grammar, RuleId, Span, WholeTerminal};
use crate::automata::dfa::UNBOUNDED;

pub(super) type NodeId = usize;

/// Longer literals are cut up, so that any one of them makes a small automaton.
const MAX_LITERAL_BYTES: usize = 1024;
/// Under `%ignore`, a choice of more fixed texts than this is made into terminals of up to so many texts each. Work on
/// pairs of terminals then stays small for a list of thousands of names.
const MAX_SEPARATE_TEXTS: usize = 128;

#[derive(Debug)]
pub(super) enum Node<'a> {
    Literal(&'a str),
    Class(ClassUnicode),
    Sequence(Vec<NodeId>),
    Choice(Vec<NodeId>),
    Repeat {
        item: NodeId,
        min: u32,
        max: u32,
    },
    Rule(RuleId),
    /// A terminal that is an automaton already.
    Automaton(&'a WholeTerminal),
    /// A token, a schema, a grammar, or a terminal that is compiled already.
    Opaque(&'a Expr),
    /// A terminal of a grammar with `%ignore`: any run of ignored text, then this.
    Spaced(NodeId),
}

/// Where a node was written.
#[derive(Clone, Debug)]
pub(super) struct Origin {
    pub span: Span,
    /// The rule that it is in. `None` for ignored text.
    pub rule: Option<RuleId>,
    /// Whether the user sees it as one terminal: a literal, a class, a regex, a Lark terminal.
    pub is_atom: bool,
}

/// The graph of a grammar's expressions. `nodes` and `origins` are indexed by [`NodeId`].
pub(super) struct Tree<'a> {
    pub nodes: Vec<Node<'a>>,
    pub origins: Vec<Origin>,
    /// The body of each rule, indexed by [`RuleId`].
    pub bodies: Vec<NodeId>,
    /// Any run of ignored text.
    pub ignored: Option<NodeId>,
    /// What each `%ignore` names.
    pub ignored_terminals: Vec<NodeId>,
    pub gaps: GapOptions,
    /// The start rule.
    pub start: NodeId,
    /// The start rule, and then any run of ignored text.
    pub root: NodeId,
    /// The origin of the nodes being added.
    here: Origin,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Head,
    Tail,
}

/// A search for a rule's own name at one end of its alternatives.
#[derive(Clone, Copy)]
struct Search<'a> {
    rule: RuleId,
    end: End,
    /// How often each rule is named. The search goes into those that are named once, as if they stood in place.
    uses: &'a [u32],
    /// How many levels deeper the search may go.
    depth_left: u32,
}

/// The alternatives of an expression in two groups: what stands beside the rule's own name in those that have it at one
/// end, and the alternatives that do not.
type Split = (Option<NodeId>, Option<NodeId>);

impl<'a> Tree<'a> {
    pub fn new(grammar: &'a Grammar) -> Self {
        let here = Origin { span: 0..0, rule: None, is_atom: false };
        let mut tree = Self {
            nodes: Vec::new(),
            origins: Vec::new(),
            bodies: Vec::new(),
            ignored: None,
            ignored_terminals: Vec::new(),
            gaps: grammar.gaps,
            start: 0,
            root: 0,
            here,
        };
        if let Some(first) = grammar.ignored.first() {
            tree.ignored_terminals = grammar.ignored.iter().map(|expr| tree.expr(expr, grammar, false)).collect();
            tree.here = Origin { span: first.span.clone(), rule: None, is_atom: true };
            tree.ignored = tree.choice(tree.ignored_terminals.clone()).map(|item| tree.star(item));
        }
        for (id, rule) in grammar.rules.iter().enumerate() {
            tree.here.rule = Some(RuleId(id));
            let body = tree.expr(&rule.body, grammar, tree.ignored.is_some() && !rule.is_terminal);
            tree.origins[body].is_atom |= rule.is_terminal;
            tree.bodies.push(body);
        }
        let mut uses = vec![0; grammar.rules.len()];
        grammar.rules.iter().flat_map(|rule| rule.body.references()).for_each(|id| uses[id.0] += 1);
        for (id, rule) in grammar.rules.iter().enumerate().filter(|(_, rule)| !rule.is_terminal) {
            tree.here = Origin { span: rule.body.span.clone(), rule: Some(RuleId(id)), is_atom: false };
            tree.bodies[id] = tree.without_direct_recursion(RuleId(id), &uses);
        }
        tree.here =
            Origin { span: grammar.rule(grammar.start).span.clone(), rule: Some(grammar.start), is_atom: false };
        let mut start = tree.add(Node::Rule(grammar.start));
        if tree.ignored.is_some() && grammar.rule(grammar.start).is_terminal {
            start = tree.add(Node::Spaced(start));
        }
        tree.start = start;
        tree.root = tree.sequence([start].into_iter().chain(tree.ignored).collect());
        tree
    }

    /// Adds a sequence or a choice of neighbours.
    pub fn join(&mut self, kind: fn(Vec<NodeId>) -> Node<'static>, parts: &[NodeId]) -> NodeId {
        let spans = parts.iter().map(|&part| self.origins[part].span.clone());
        let span = spans.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end)).unwrap_or_default();
        self.here = Origin { span, rule: parts.first().and_then(|&part| self.origins[part].rule), is_atom: false };
        self.add(kind(parts.to_vec()))
    }

    /// Adds a node that stands for a part of `whole`, and has its origin.
    pub fn add_part_of(&mut self, node: Node<'a>, whole: NodeId) -> NodeId {
        self.here = Origin { is_atom: false, ..self.origins[whole].clone() };
        self.add(node)
    }

    fn add(&mut self, node: Node<'a>) -> NodeId {
        self.nodes.push(node);
        self.origins.push(self.here.clone());
        self.nodes.len() - 1
    }

    /// The nodes that one is made of.
    pub fn parts(&self, node: NodeId) -> &[NodeId] {
        match &self.nodes[node] {
            Node::Sequence(parts) | Node::Choice(parts) => parts,
            Node::Repeat { item, .. } | Node::Spaced(item) => std::slice::from_ref(item),
            Node::Rule(id) => std::slice::from_ref(&self.bodies[id.0]),
            Node::Literal(_) | Node::Class(_) | Node::Automaton(_) | Node::Opaque(_) => &[],
        }
    }

    /// The body of the rule that `node` names, or else `node`. Only one step is taken, since names can form a cycle.
    pub fn resolve(&self, node: NodeId) -> NodeId {
        if let Node::Rule(id) = self.nodes[node] { self.bodies[id.0] } else { node }
    }

    /// Adds the nodes of `expr`. `is_spaced` tells that ignored text may come before each of its terminals.
    fn expr(&mut self, expr: &'a Expr, grammar: &Grammar, is_spaced: bool) -> NodeId {
        let mut parts = Vec::with_capacity(expr.children().len());
        for child in expr
            .children()
            .iter()
            .filter(|_| !matches!(expr.kind, ExprKind::Automaton { .. } | ExprKind::Operation(..)))
        {
            parts.push(self.expr(child, grammar, is_spaced));
        }
        (self.here.span, self.here.is_atom) = (expr.span.clone(), false);
        let leaf = match &expr.kind {
            ExprKind::Sequence(_) => return self.add(Node::Sequence(parts)),
            ExprKind::Choice(_) => {
                let options = if is_spaced { self.with_texts_grouped(parts, expr.children(), grammar) } else { parts };
                return self.add(Node::Choice(options));
            }
            &ExprKind::Repeat { min, max, .. } => {
                return self.add(Node::Repeat { item: parts[0], min, max: max.unwrap_or(UNBOUNDED) });
            }
            ExprKind::Rule(id) if !grammar.rule(*id).is_terminal => return self.add(Node::Rule(*id)),
            ExprKind::Rule(id) => self.add(Node::Rule(*id)),
            ExprKind::Token { .. } | ExprKind::Leaf(_) => self.add(Node::Opaque(expr)),
            ExprKind::Json(text) | ExprKind::Lark(text) => {
                self.here.span = text.clone();
                self.add(Node::Opaque(expr))
            }
            // Nothing leads to these but the automata that were made of them.
            ExprKind::Pattern(_) | ExprKind::Operation(..) => self.add(Node::Choice(Vec::new())),
            ExprKind::Automaton { item, terminal } => {
                let node = self.add(Node::Automaton(terminal));
                self.origins[node].is_atom = true;
                if let (ExprKind::Rule(id), Some(_)) = (&item.kind, self.here.rule) {
                    (self.origins[node].rule, self.origins[node].span) =
                        (Some(*id), grammar.rule(*id).body.span.clone());
                }
                node
            }
            ExprKind::Regular(hir) => {
                self.here.is_atom = true;
                self.hir(hir)
            }
        };
        self.here.is_atom = false;
        if is_spaced { self.add(Node::Spaced(leaf)) } else { leaf }
    }

    /// The `options` of a choice, with its fixed texts grouped if there are more than [`MAX_SEPARATE_TEXTS`]. The
    /// options were made from `exprs`.
    fn with_texts_grouped(&mut self, options: Vec<NodeId>, exprs: &[Expr], grammar: &Grammar) -> Vec<NodeId> {
        // A terminal that can begin with a digit does not count as a word, so such texts are kept to themselves.
        let (mut numeric, mut words, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for (&option, expr) in options.iter().zip(exprs) {
            match (&self.nodes[option], start_of_fixed_text(expr, grammar)) {
                (&Node::Spaced(text), Some(HirKind::Literal(start))) if start.0[0].is_ascii_digit() => {
                    numeric.push(text)
                }
                (&Node::Spaced(text), Some(_)) => words.push(text),
                _ => others.push(option),
            }
        }
        if numeric.len() + words.len() <= MAX_SEPARATE_TEXTS {
            return options;
        }
        for group in numeric.chunks(MAX_SEPARATE_TEXTS).chain(words.chunks(MAX_SEPARATE_TEXTS)) {
            let group = self.add(Node::Choice(group.to_vec()));
            others.push(self.add(Node::Spaced(group)));
        }
        others
    }

    fn hir(&mut self, hir: &'a Hir) -> NodeId {
        let parts: Vec<NodeId> = hir.kind().subs().iter().map(|part| self.hir(part)).collect();
        match hir.kind() {
            HirKind::Empty | HirKind::Look(_) | HirKind::Capture(_) | HirKind::Concat(_) => self.sequence(parts),
            HirKind::Alternation(_) => self.add(Node::Choice(parts)),
            HirKind::Repetition(repeat) => {
                self.add(Node::Repeat { item: parts[0], min: repeat.min, max: repeat.max.unwrap_or(UNBOUNDED) })
            }
            HirKind::Class(Class::Unicode(class)) => self.add(Node::Class(class.clone())),
            HirKind::Class(Class::Bytes(class)) => {
                self.add(Node::Class(class.to_unicode_class().unwrap_or_else(ClassUnicode::empty)))
            }
            HirKind::Literal(literal) => {
                let (mut rest, mut pieces) = (str::from_utf8(&literal.0).unwrap_or_default(), Vec::new());
                while !rest.is_empty() {
                    let piece;
                    (piece, rest) = rest.split_at(rest.floor_char_boundary(MAX_LITERAL_BYTES));
                    pieces.push(self.add(Node::Literal(piece)));
                }
                self.sequence(pieces)
            }
        }
    }

    fn sequence(&mut self, parts: Vec<NodeId>) -> NodeId {
        if let [only] = parts[..] { only } else { self.add(Node::Sequence(parts)) }
    }

    /// A node for any one of the options. `None` if there are none.
    fn choice(&mut self, options: Vec<NodeId>) -> Option<NodeId> {
        if options.len() > 1 { Some(self.add(Node::Choice(options))) } else { options.first().copied() }
    }

    fn star(&mut self, item: NodeId) -> NodeId {
        self.add(Node::Repeat { item, min: 0, max: UNBOUNDED })
    }

    /// Rewrites `x ::= x infix x | x suffix | prefix x | base` as `operand (suffix | infix operand)*`, where an operand
    /// is `prefix* base`. The texts are the same, but `x` is often regular now, and `x "+" x` is no longer ambiguous.
    fn without_direct_recursion(&mut self, rule: RuleId, uses: &[u32]) -> NodeId {
        let (body, tail) = (self.bodies[rule.0], Search { rule, end: End::Tail, uses, depth_left: 32 });
        let head = Search { end: End::Head, ..tail };
        let (before, others) = self.split(body, tail);
        let (infix, prefix) = before.map_or((None, None), |before| self.split(before, head));
        let (suffix, base) = others.map_or((None, None), |others| self.split(others, head));
        let Some(base) = base.filter(|_| before.is_some() || suffix.is_some()) else { return body };
        let prefixes = prefix.map(|prefix| self.star(prefix));
        let operand = self.sequence(prefixes.into_iter().chain([base]).collect());
        let infixed = infix.map(|infix| self.sequence(vec![infix, operand]));
        let more = self.choice(suffix.into_iter().chain(infixed).collect()).map(|more| self.star(more));
        self.sequence([operand].into_iter().chain(more).collect())
    }

    /// Divides the alternatives of `node` in two: those that refer to the searched rule at the searched end, with that
    /// reference removed, and the others.
    fn split(&mut self, node: NodeId, search: Search<'_>) -> Split {
        let Some(depth_left) = search.depth_left.checked_sub(1) else { return (None, Some(node)) };
        let search = Search { depth_left, ..search };
        let split = match &self.nodes[node] {
            Node::Rule(id) if *id == search.rule => (Some(self.sequence(Vec::new())), None),
            Node::Rule(id) if search.uses[id.0] == 1 => {
                self.split(self.bodies[id.0], Search { depth_left: depth_left / 2, ..search })
            }
            Node::Choice(options) => self.split_options(options.clone(), search),
            &Node::Repeat { item, min: 0, max: 1 } => match self.split(item, search) {
                (None, _) => (None, None),
                (beside, others) => {
                    let empty = self.sequence(Vec::new());
                    (beside, self.choice(others.into_iter().chain([empty]).collect()))
                }
            },
            Node::Sequence(parts) if !parts.is_empty() => {
                let (parts, at) = (parts.clone(), if search.end == End::Head { 0 } else { parts.len() - 1 });
                let (beside, others) = self.split(parts[at], search);
                let mut with = |part| self.sequence([&parts[..at], &[part], &parts[at + 1..]].concat());
                (beside.map(&mut with), others.filter(|_| beside.is_some()).map(&mut with))
            }
            _ => (None, None),
        };
        if split.0.is_some() { split } else { (None, Some(node)) }
    }

    fn split_options(&mut self, options: Vec<NodeId>, search: Search<'_>) -> Split {
        let (mut beside, mut others) = (Vec::new(), Vec::new());
        for option in options {
            let split = self.split(option, search);
            beside.extend(split.0);
            others.extend(split.1);
        }
        if beside.is_empty() { (None, None) } else { (self.choice(beside), self.choice(others)) }
    }
}

/// The first part of `expr`, if that is a literal in one case or any, or the name of one.
fn start_of_fixed_text<'a>(expr: &'a Expr, grammar: &'a Grammar) -> Option<&'a HirKind> {
    let expr = if let ExprKind::Rule(id) = expr.kind { &grammar.rule(id).body } else { expr };
    let ExprKind::Regular(hir) = &expr.kind else { return None };
    let parts = if let HirKind::Concat(parts) = hir.kind() { parts } else { std::slice::from_ref(hir) };
    let is_fixed = parts.iter().all(|part| matches!(part.kind(), HirKind::Literal(_) | HirKind::Class(_)));
    is_fixed.then(|| parts[0].kind())
}
