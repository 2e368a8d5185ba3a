//! What the style makes of Lark's `%ignore`: how much ignored text there may be, and where there must be some.
//!
//! Whoever reads the output has a lexer that takes the longest match. So a terminal may not be touched by one that
//!
//! - it could itself go on into, as `5` does into `56`;
//! - turns it into an ignored terminal, or into another that could stand in its place, as `-` does with `-`;
//! - begins with a letter or a digit, if it ends with a word. That keeps `SELECT name` apart even where every name is a
//!   keyword.
//!
//! All three depend only on the two neighbours, and ignored text between them lifts the restriction. The grammar
//! therefore stays as it is, and the result is a [table](crate::matcher::earley::adjacency) that the recogniser
//! consults. Where no ignored text could part two terminals, they may touch.

mod gap;
mod neighbours;
mod overlap;
mod piece;
mod restrict;

use std::hash::Hash;
use std::ops::Range;

use regex_syntax::hir::ClassUnicode;
use rustc_hash::FxHashMap;

pub(crate) use self::gap::BOUNDED_GAP_RULE;
pub(super) use self::gap::Gap;
use self::gap::{GapLimit, Ignored};
use self::neighbours::Use;
use self::piece::{EndKind, Piece};
use super::embedded;
use super::fuse::{Fuser, Measure};
use super::lower::Input;
use super::scanner::DiagnosticBuilder;
use super::syntax::ExprKind;
use super::tree::{Node, NodeId, Tree};
use crate::automata::dfa::Language;
use crate::automata::text::TextLexeme;
use crate::matcher::earley::adjacency::{ClassId, PieceId, Restrictions, VariantId};
use crate::util::context::{CompileContext, Meter};
use crate::util::limits::TooLarge;
use crate::{CompileError, CompileErrorKind, Spelling, Whitespace};

/// The most steps for comparing all pairs of terminals of one grammar.
const MAX_WORK: usize = 40_000_000;

/// The piece for each kind of gap, indexed by [`Gap`].
type GapPieces = [Option<PieceId>; Gap::ALL.len()];

/// The pieces of a grammar's terminals and gaps, and which may touch which.
pub(super) struct Spacing {
    pieces: Vec<Piece>,
    gaps: GapPieces,
    /// For a piece, its variant after a closed gap and after an open one.
    after_gaps: Vec<[Option<VariantId>; 2]>,
    /// The occurrence for each [`Node::Spaced`], except those that hold whole tokens or a grammar.
    pub occurrences: FxHashMap<NodeId, Occurrence>,
    /// What each class admits, indexed by class.
    pub restrictions: Vec<Restrictions>,
    pub at_start: ClassId,
    pub is_only_where_needed: bool,
}

/// A terminal at one place in the rules.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Occurrence {
    pub pieces: Vec<(PieceId, ClassId)>,
    pub can_be_empty: bool,
}

/// A terminal of the user's grammar.
struct Terminal {
    /// All of its texts. `None` if there are none.
    whole: Option<TextLexeme>,
    pieces: Range<PieceId>,
    /// The characters that its lookahead bars from touching it.
    barred: Language,
}

/// Counts steps against [`MAX_WORK`], and the memory of the tables that they fill.
struct WorkBudget<'a> {
    spent: usize,
    meter: Meter<'a>,
}

impl WorkBudget<'_> {
    fn spend(&mut self, steps: usize) -> Result<(), TooLarge> {
        self.spent += steps;
        self.meter.cx.check()?;
        TooLarge::check(self.spent, MAX_WORK, "steps")
    }
}

impl Spacing {
    pub fn new(
        tree: &Tree<'_>,
        measures: &[Measure],
        fuser: &mut Fuser,
        input: Input<'_>,
        cx: &CompileContext<'_>,
    ) -> Result<Self, CompileError> {
        let mut builder = Builder { tree, measures, fuser, input, cx, pieces: Vec::new(), terminals: Vec::new() };
        let nodes = neighbours::rule_nodes(tree);
        let mut ignored = Vec::new();
        for &node in &tree.ignored_terminals {
            ignored.extend(builder.lexeme(tree.resolve(node))?);
        }
        let (keeps_apart, first_ignored) = (input.style.spelling == Spelling::Plain, tree.ignored.unwrap_or(tree.root));
        let too_large = |limit| {
            refusal(tree, input, first_ignored, format!("keeping this grammar's terminals apart needs {limit}"))
        };
        let comments = if keeps_apart { gap::beginning_with_comment(cx, &ignored).map_err(too_large)? } else { None };
        let uses = builder.uses(&nodes, &comments)?;
        let (gap_limit, ignored, gaps) = builder.gaps(&ignored, keeps_apart)?;

        let mut budget = WorkBudget { spent: 0, meter: cx.meter() };
        let neighbours =
            neighbours::find(tree, &nodes, &uses, builder.terminals.len(), &mut budget).map_err(too_large)?;
        let spacing = Self {
            pieces: builder.pieces,
            gaps,
            after_gaps: Vec::new(),
            occurrences: FxHashMap::default(),
            restrictions: Vec::new(),
            at_start: 0,
            is_only_where_needed: gap_limit.is_only_where_needed,
        };
        let options = restrict::Options {
            keeps_apart,
            is_barred_at_start: tree.gaps.is_barred_at_start,
            allows_only_ignored: input.style.whitespace == Whitespace::Any,
        };
        restrict::complete(
            spacing,
            &builder.terminals,
            &ignored,
            uses.into_iter().zip(neighbours).collect(),
            options,
            budget,
        )
        .map_err(too_large)
    }

    pub fn piece(&self, piece: PieceId) -> &Piece {
        &self.pieces[piece as usize]
    }

    pub fn gap(&self, gap: Gap) -> Option<PieceId> {
        self.gaps[gap as usize]
    }

    /// The variant of `piece` that may come after a closed or an open gap.
    pub fn variant_after(&self, gap: Gap, piece: PieceId) -> Option<VariantId> {
        self.after_gaps[piece as usize][gap as usize]
    }
}

/// Makes the automata of the terminals and the gaps.
struct Builder<'a> {
    tree: &'a Tree<'a>,
    measures: &'a [Measure],
    fuser: &'a mut Fuser,
    input: Input<'a>,
    cx: &'a CompileContext<'a>,
    pieces: Vec<Piece>,
    terminals: Vec<Terminal>,
}

impl Builder<'_> {
    /// Finds the terminals among `nodes`. Those with equal automata are one.
    fn uses(&mut self, nodes: &[NodeId], comments: &Language) -> Result<Vec<Use>, CompileError> {
        let (mut uses, mut by_body, mut by_lexeme) = (Vec::new(), FxHashMap::default(), FxHashMap::default());
        for &node in nodes {
            let Node::Spaced(inner) = self.tree.nodes[node] else { continue };
            let (body, new) = (self.tree.resolve(inner), self.terminals.len());
            let terminal = match (by_body.get(&body), &self.tree.nodes[body]) {
                (Some(&known), _) => known,
                (_, Node::Opaque(expr)) if !matches!(expr.kind, ExprKind::Json(_)) => continue,
                (_, Node::Opaque(expr)) => {
                    let piece = piece::of_schema(self.cx, embedded::compile(self.input, expr, self.cx)?);
                    self.add_terminal(piece.as_ref().map(|it| it.variants[0].clone()), Vec::from_iter(piece), None);
                    new
                }
                _ => {
                    let whole = self.lexeme(body)?;
                    let key = whole.as_ref().map(TextLexeme::automaton).map(|it| (it.dfa.identity(), it.min, it.max));
                    let (max_tokens, barred) = match self.tree.nodes[body] {
                        Node::Automaton(terminal) => (terminal.max_tokens, terminal.barred.clone()),
                        _ => (None, None),
                    };
                    let key = (key, max_tokens, barred.as_ref().map(|dfa| dfa.identity()));
                    let terminal = *by_lexeme.entry(key).or_insert(new);
                    if terminal == new {
                        let pieces =
                            whole.as_ref().map_or(Ok(Vec::new()), |whole| piece::split(self.cx, whole, comments));
                        let mut pieces = pieces.map_err(|limit| self.too_large(body, limit))?;
                        pieces.iter_mut().for_each(|piece| piece.max_tokens = max_tokens);
                        self.add_terminal(whole, pieces, barred);
                    }
                    terminal
                }
            };
            by_body.insert(body, terminal);
            let can_be_empty =
                self.terminals[terminal].whole.as_ref().is_some_and(|it| it.automaton().accepts(Default::default()));
            uses.push(Use { node, terminal, can_be_empty });
        }
        Ok(uses)
    }

    fn add_terminal(&mut self, whole: Option<TextLexeme>, pieces: Vec<Piece>, barred: Language) {
        let first = self.pieces.len() as PieceId;
        self.pieces.extend(pieces);
        self.terminals.push(Terminal { whole, pieces: first..self.pieces.len() as PieceId, barred });
    }

    fn lexeme(&mut self, body: NodeId) -> Result<Option<TextLexeme>, CompileError> {
        self.fuser.terminal(self.tree, body, self.measures[body], self.cx).map_err(|limit| self.too_large(body, limit))
    }

    fn too_large(&self, node: NodeId, limit: TooLarge) -> CompileError {
        refusal(
            self.tree,
            self.input,
            node,
            format!("under %ignore a terminal is one automaton, and this one needs {limit}"),
        )
    }

    /// The limit on gaps that applies, the ignored terminals, and the piece for each [`Gap`]. These pieces are numbered
    /// after those of the terminals.
    fn gaps(
        &mut self,
        lexemes: &[TextLexeme],
        takes_longest: bool,
    ) -> Result<(GapLimit, Vec<Ignored>, GapPieces), CompileError> {
        let (tree, cx) = (self.tree, self.cx);
        let build = |gap_limit: &GapLimit| {
            let ignored = lexemes.iter().filter_map(|lexeme| Ignored::new(cx, lexeme, gap_limit).transpose());
            let ignored = ignored.collect::<Result<Vec<_>, _>>()?;
            let mut gaps = [None, None, None];
            for gap in Gap::ALL.into_iter().filter(|&gap| gap != Gap::Last || !gap_limit.is_only_where_needed) {
                if let Some(lexeme) = gap::lexeme(cx, &ignored, gap, gap_limit, takes_longest, tree.gaps.is_once)? {
                    gaps[gap as usize] = piece::not_beginning_with(cx, &lexeme, &ClassUnicode::empty())?;
                }
            }
            Ok((ignored, gaps))
        };
        let mut gap_limits = GapLimit::in_order_of_preference(cx, &self.input.style.whitespace)?;
        loop {
            let gap_limit = gap_limits.remove(0);
            let (ignored, gaps) =
                build(&gap_limit).map_err(|limit| self.too_large(tree.ignored.unwrap_or(tree.root), limit))?;
            if gaps[Gap::Closed as usize].is_some() || gap_limits.is_empty() {
                let mut add = |lexeme| {
                    self.pieces.push(Piece::new(lexeme, EndKind::Other));
                    self.pieces.len() as PieceId - 1
                };
                return Ok((gap_limit, ignored, gaps.map(|gap| gap.map(&mut add))));
            }
        }
    }
}

fn refusal(tree: &Tree<'_>, input: Input<'_>, node: NodeId, message: String) -> CompileError {
    let diagnostic =
        DiagnosticBuilder::new(input.source, tree.origins[node].span.clone(), message).kind(CompileErrorKind::TooLarge);
    diagnostic.help("make it smaller, or remove %ignore and write the spaces into the rules").into()
}

/// The value for `key`, computed unless `cache` has it.
fn cached<K: Eq + Hash, V: Clone>(
    cache: &mut FxHashMap<K, V>,
    key: K,
    compute: impl FnOnce() -> Result<V, TooLarge>,
) -> Result<V, TooLarge> {
    if let Some(known) = cache.get(&key) {
        return Ok(known.clone());
    }
    let value = compute()?;
    Ok(cache.entry(key).or_insert(value).clone())
}

/// The automaton for one of this module's own regexes, which have no count that would go into the length register.
fn automaton(cx: &CompileContext<'_>, regex: &str) -> Language {
    cx.or_abort(TextLexeme::from_regex(cx, regex, Spelling::Any)).map(|lexeme| lexeme.automaton().dfa.clone())
}

/// A class in a form that can be hashed.
type ClassKey = Vec<(char, char)>;

fn key(class: &ClassUnicode) -> ClassKey {
    class.iter().map(|range| (range.start(), range.end())).collect()
}
