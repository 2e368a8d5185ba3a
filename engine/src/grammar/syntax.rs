//! The syntax tree of a grammar.
//!
//! A [`Grammar`] that `parse` returns has these properties:
//!
//! - Every rule that is referred to is defined, and the start rule matches some text. Other rules may match none.
//! - No expression is deeper than [`MAX_DEPTH`], so recursion over one expression is safe. Chains of references have
//!   no such bound, and writing a terminal out in full can multiply its size at each link.
//! - Terminals and ignored expressions are regular: they hold no token and no schema, refer only to terminals, and are
//!   not recursive.
//! - A [`Hir`] matches only valid UTF-8 and holds no assertion. It stands for the texts that it matches whole, so its
//!   groups and the greed of its repeats mean nothing. Where greed matters, [`ExprKind::Automaton`] has the result.
//! - The start rule leads to an [`ExprKind::Pattern`] or an [`ExprKind::Operation`] only through an automaton.

use std::ops::Range;

use regex_syntax::hir::Hir;

use crate::Diagnostic;
use crate::automata::dfa::Language;
use crate::automata::pattern::Pattern;
use crate::automata::text::TextLexeme;
use crate::matcher::earley::Leaf;

pub(crate) use crate::matcher::earley::TokenSet;

/// How deep expressions may nest.
pub(crate) const MAX_DEPTH: usize = 500;

/// Bytes of the grammar's source.
pub(crate) type Span = Range<usize>;

/// An index into [`Grammar::rules`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct RuleId(pub usize);

#[derive(Debug)]
pub(crate) struct Grammar {
    pub rules: Vec<Rule>,
    pub start: RuleId,
    /// Lark's `%ignore`. Any run of these may come before and after each terminal, and each literal, regex, token or
    /// schema that stands directly in a rule. Empty in GBNF.
    pub ignored: Vec<Expr>,
    pub gaps: GapOptions,
    /// What the parser accepted but found suspect. [`Grammar::warnings`] includes them.
    pub(super) parser_warnings: Vec<Diagnostic>,
}

/// What llguidance's options say about ignored text.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct GapOptions {
    /// Whether at most one ignored terminal stands between two others.
    pub is_once: bool,
    /// Whether none stands before the first terminal.
    pub is_barred_at_start: bool,
}

#[derive(Debug)]
pub(crate) struct Rule {
    /// A use of a template is a rule with a name such as `list{item, ","}`, and a literal that is passed to one is a
    /// terminal that is named by its source.
    pub name: String,
    /// The name, where it is defined.
    pub span: Span,
    /// Whether it is a Lark terminal, inside which nothing is ignored.
    pub is_terminal: bool,
    pub body: Expr,
}

#[derive(Debug)]
pub(crate) struct Expr {
    pub kind: ExprKind,
    pub span: Span,
    depth: usize,
}

#[derive(Debug)]
pub(crate) enum ExprKind {
    /// The parts in turn. With no parts, it matches the empty text.
    Sequence(Vec<Expr>),
    Choice(Vec<Expr>),
    /// From `min` to `max` times the `item`, where `min <= max`. A `max` of `None` is no bound.
    Repeat {
        item: Box<Expr>,
        min: u32,
        max: Option<u32>,
    },
    Rule(RuleId),
    /// A literal, a character class or a regex.
    Regular(Hir),
    /// A regex that a [`Hir`] cannot stand for, or a language that is an automaton from the start.
    Pattern(Pattern),
    /// One terminal that is made of the parts.
    Operation(Operator, Vec<Expr>),
    /// A terminal that has to be compiled as a whole. `item` is how it was written.
    Automaton {
        item: Box<Expr>,
        terminal: Box<WholeTerminal>,
    },
    /// One token that is in the set or, if `negated`, one that is not.
    Token {
        set: TokenSet,
        negated: bool,
    },
    /// A JSON value under the schema whose text is at this span.
    Json(Span),
    /// A text of the Lark grammar that is written at this span.
    Lark(Span),
    /// A terminal that is compiled already, as those of a structural tag are.
    Leaf(Leaf),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Operator {
    And,
    Not,
    /// Its parts are a rule's body and, if it has one, the marker that ends it.
    Attributes(Attributes),
}

/// Those options of a rule that change what it matches.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Attributes {
    /// Whether it ends with its first match.
    pub is_lazy: bool,
    /// Whether its marker was given as `stop`, and not as `suffix`.
    pub is_stop: bool,
    pub max_tokens: Option<u32>,
    pub max_chars: Option<u32>,
}

#[derive(Clone, Debug)]
pub(crate) struct WholeTerminal {
    /// `None` if no text matches.
    pub lexeme: Option<TextLexeme>,
    /// After this many tokens it goes to its end by a shortest way.
    pub max_tokens: Option<u32>,
    /// The characters that ignored text must keep from touching its end, as texts of one character.
    pub barred: Language,
}

impl Grammar {
    /// All its expressions, and all inside them.
    pub fn exprs(&self) -> impl Iterator<Item = &Expr> {
        self.rules.iter().map(|rule| &rule.body).chain(&self.ignored).flat_map(Expr::walk)
    }

    pub fn rule(&self, id: RuleId) -> &Rule {
        &self.rules[id.0]
    }
}

impl Expr {
    pub fn new(kind: ExprKind, span: Span) -> Self {
        let mut expr = Self { kind, span, depth: 0 };
        expr.depth = expr.children().iter().map(|child| child.depth + 1).max().unwrap_or(0);
        expr
    }

    pub(super) fn depth(&self) -> usize {
        self.depth
    }

    pub fn children(&self) -> &[Expr] {
        match &self.kind {
            ExprKind::Sequence(parts) | ExprKind::Choice(parts) | ExprKind::Operation(_, parts) => parts,
            ExprKind::Repeat { item, .. } | ExprKind::Automaton { item, .. } => std::slice::from_ref(item),
            ExprKind::Rule(_)
            | ExprKind::Regular(_)
            | ExprKind::Token { .. }
            | ExprKind::Pattern(_)
            | ExprKind::Json(_)
            | ExprKind::Lark(_)
            | ExprKind::Leaf(_) => &[],
        }
    }

    pub(super) fn children_mut(&mut self) -> &mut [Expr] {
        match &mut self.kind {
            ExprKind::Sequence(parts) | ExprKind::Choice(parts) | ExprKind::Operation(_, parts) => parts,
            ExprKind::Repeat { item, .. } | ExprKind::Automaton { item, .. } => std::slice::from_mut(item),
            ExprKind::Rule(_)
            | ExprKind::Regular(_)
            | ExprKind::Token { .. }
            | ExprKind::Pattern(_)
            | ExprKind::Json(_)
            | ExprKind::Lark(_)
            | ExprKind::Leaf(_) => &mut [],
        }
    }

    /// This expression and all inside it, in source order. References are not followed.
    pub fn walk(&self) -> impl Iterator<Item = &Expr> {
        let mut stack = vec![self];
        std::iter::from_fn(move || stack.pop().inspect(|expr| stack.extend(expr.children().iter().rev())))
    }

    /// The rules that this expression names.
    pub fn references(&self) -> impl Iterator<Item = RuleId> {
        self.walk().filter_map(|expr| if let ExprKind::Rule(id) = expr.kind { Some(id) } else { None })
    }

    /// A sequence or a choice of `parts`; a lone part stands for itself. `at` places it if there are none.
    pub(super) fn join(kind: fn(Vec<Expr>) -> ExprKind, mut parts: Vec<Expr>, at: usize) -> Self {
        let span = match parts.as_slice() {
            [] => at..at,
            [_] => return parts.remove(0),
            [first, .., last] => first.span.start..last.span.end,
        };
        Self::new(kind(parts), span)
    }
}
