//! Decides which regular parts of a grammar become one lexeme, and builds their automata.
//!
//! Any choice is correct, since a terminal may end wherever it can. It matters for speed, in both directions. Every
//! token longer than a letter leaves `[a-z]`, so `[a-z]+` must be one lexeme. But the first visit to a state that takes
//! many tokens costs a walk of the vocabulary, so a string that is used in ten places must not be copied ten times.

use regex_syntax::hir::ClassUnicode;

use super::tree::{Node, NodeId, Tree};
use crate::automata::dfa::UNBOUNDED;
use crate::automata::pattern::Pattern;
use crate::automata::text::TextLexeme;
use crate::automata::weight::PART_BYTES;
use crate::util::context::CompileContext;
use crate::util::limits::{self, TooLarge};

/// The most nodes and characters in one lexeme, with the rules that it names written out.
const MAX_LEXEME_SIZE: u32 = 16_384;
/// The deepest nesting of nodes in one lexeme.
const MAX_LEXEME_DEPTH: u32 = 100;
/// The most characters that unrolling counted repeats may add to one lexeme.
const MAX_UNROLLED_CHARS: u32 = 128;
/// The most positions in one lexeme that take a broad class, if it also repeats such a class.
const MAX_BROAD_POSITIONS: u32 = 4;
/// A class with this many lower-case letters is *broad*: it takes a good part of any vocabulary.
const MIN_BROAD_LETTERS: u32 = 16;
/// The most steps for the automaton of one lexeme. A part that needs more stays a rule.
const MAX_LEXEME_WORK: usize = 400_000;
/// The most steps for all automata of one grammar. After that, the remaining parts stay rules.
const MAX_TOTAL_WORK: usize = 40 * MAX_LEXEME_WORK;
/// The deepest nesting in a terminal that has to be one lexeme.
const MAX_TERMINAL_DEPTH: usize = 300;

/// What a node would come to as a lexeme.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Measure {
    /// Whether it is recursive, or holds a token, a schema, an automaton or ignored text.
    is_irregular: bool,
    size: u32,
    depth: u32,
    copies: u32,
    broad_positions: u32,
    /// Whether it repeats a broad class, as a string or a name does.
    pub has_broad_run: bool,
    /// Whether it is itself such a repeat, of something that holds no other. That is never worth cutting up.
    pub is_run: bool,
}

impl Measure {
    const IRREGULAR: Self = Self {
        is_irregular: true,
        size: 0,
        depth: 0,
        copies: 0,
        broad_positions: 0,
        has_broad_run: false,
        is_run: false,
    };

    /// The measure of this and `other` in one lexeme.
    pub fn with(self, other: Self) -> Self {
        Self {
            is_irregular: self.is_irregular || other.is_irregular,
            size: self.size.saturating_add(other.size),
            depth: self.depth.max(other.depth),
            copies: self.copies.saturating_add(other.copies),
            broad_positions: self.broad_positions.saturating_add(other.broad_positions),
            has_broad_run: self.has_broad_run || other.has_broad_run,
            is_run: false,
        }
    }

    /// Whether the node can be one lexeme at all.
    pub fn is_possible(self) -> bool {
        !self.is_irregular && self.size <= MAX_LEXEME_SIZE && self.depth <= MAX_LEXEME_DEPTH
    }

    /// Whether masks will be quicker with the node as one lexeme than as rules.
    pub fn is_worthwhile(self) -> bool {
        let is_light = self.broad_positions <= MAX_BROAD_POSITIONS || !self.has_broad_run;
        self.is_possible() && (self.is_run || (self.copies <= MAX_UNROLLED_CHARS && is_light))
    }
}

/// Measures every node that the root leads to.
pub(super) fn measure(tree: &Tree<'_>) -> Vec<Measure> {
    // A node counts as irregular while its parts are being measured, which is the answer for those that lead back to
    // it.
    let (mut measures, mut entered) = (vec![Measure::IRREGULAR; tree.nodes.len()], vec![false; tree.nodes.len()]);
    let mut pending = vec![(tree.root, false)];
    while let Some((node, has_parts)) = pending.pop() {
        if has_parts {
            measures[node] = measure_one(tree, node, &measures);
        } else if !std::mem::replace(&mut entered[node], true) {
            pending.push((node, true));
            pending.extend(tree.parts(node).iter().map(|&part| (part, false)));
        }
    }
    measures
}

pub(super) fn measure_one(tree: &Tree<'_>, node: NodeId, measures: &[Measure]) -> Measure {
    let parts = || tree.parts(node).iter().map(|&part| measures[part]);
    let sum = parts().fold(Measure { size: 1, ..Measure::default() }, Measure::with);
    let sum = Measure { depth: sum.depth + 1, ..sum };
    match &tree.nodes[node] {
        Node::Literal(text) => Measure { size: text.len() as u32, ..sum },
        Node::Class(class) => {
            Measure { size: 1 + class.ranges().len() as u32 / 8, broad_positions: is_broad(class).into(), ..sum }
        }
        Node::Sequence(_) => sum,
        // Alternatives that are single characters share one position.
        Node::Choice(_) if !sum.has_broad_run => {
            Measure { broad_positions: parts().map(|part| part.broad_positions).max().unwrap_or(0), ..sum }
        }
        Node::Choice(_) => sum,
        Node::Rule(_) => Measure { is_run: parts().all(|body| body.is_run), ..sum },
        &Node::Repeat { min, max, .. } => {
            let times = if max == UNBOUNDED { min.saturating_add(1) } else { max.max(1) };
            let copies = sum.size.saturating_add(sum.copies).saturating_mul(times - 1).saturating_add(sum.copies);
            let is_broad_run = sum.broad_positions > 0 && max > 1;
            Measure {
                copies: if max == UNBOUNDED && min <= 1 { sum.copies } else { copies },
                broad_positions: sum.broad_positions.saturating_mul(if max == UNBOUNDED { min.max(1) } else { times }),
                has_broad_run: sum.has_broad_run || is_broad_run,
                is_run: max > 1 && !sum.has_broad_run && sum.copies == 0 && (is_broad_run || sum.size <= 4),
                ..sum
            }
        }
        Node::Automaton(_) | Node::Opaque(_) | Node::Spaced(_) => Measure::IRREGULAR,
    }
}

fn is_broad(class: &ClassUnicode) -> bool {
    let letters = class.iter().map(|range| (range.start().max('a')..=range.end().min('z')).count() as u32);
    letters.sum::<u32>() >= MIN_BROAD_LETTERS
}

type Fused = Result<Option<TextLexeme>, TooLarge>;

/// Builds automata until the grammar's share of work is spent.
#[derive(Default)]
pub(super) struct Fuser {
    spent: usize,
}

impl Fuser {
    /// The lexeme for a node that [is possible](Measure::is_possible), or `None` if it matches nothing. A literal or
    /// a class cannot be left to the rules, so if it fails the whole compile does.
    pub fn lexeme(&mut self, tree: &Tree<'_>, node: NodeId, cx: &CompileContext<'_>) -> Fused {
        if !tree.parts(node).is_empty() {
            return self.build(tree, node, MAX_LEXEME_WORK, cx);
        }
        let lexeme = self.build(tree, node, limits::MAX_PATTERN_WORK, cx);
        cx.or_abort(lexeme.as_ref());
        lexeme
    }

    /// The lexeme for a whole Lark terminal, whether or not that is worthwhile. `node` is its body.
    pub fn terminal(&mut self, tree: &Tree<'_>, node: NodeId, measure: Measure, cx: &CompileContext<'_>) -> Fused {
        if let Node::Automaton(terminal) = tree.nodes[node] {
            return Ok(terminal.lexeme.clone());
        }
        TooLarge::check(measure.size as usize, limits::MAX_PARTS, "parts")?;
        TooLarge::check(measure.depth as usize, MAX_TERMINAL_DEPTH, "levels of nesting")?;
        let _pattern = cx.charge(measure.size as usize * PART_BYTES)?;
        self.lexeme(tree, node, cx).or_else(|_| {
            // Only a few terminals of a grammar get the full share of a regex.
            self.spent += MAX_TOTAL_WORK / 8;
            self.build(tree, node, limits::MAX_PATTERN_WORK, cx)
        })
    }

    fn build(&mut self, tree: &Tree<'_>, node: NodeId, work: usize, cx: &CompileContext<'_>) -> Fused {
        cx.check()?;
        let is_leaf = tree.parts(node).is_empty();
        if !is_leaf {
            TooLarge::check(self.spent, MAX_TOTAL_WORK, "steps")?;
        }
        let (pattern, mut key) = (pattern(tree, node), vec![work as u32]);
        pattern.write_key(&mut key, &mut Vec::new());
        // That a lexeme is too large is cached too.
        let lexeme: Fused = cx.cached(("terminal", &key), || {
            Ok::<_, TooLarge>(pattern.compile_within(work, cx).and_then(|language| TextLexeme::new(cx, language)))
        })?;
        let size = |lexeme: &TextLexeme| lexeme.automaton().dfa.heap_bytes() / 4;
        let work = lexeme.as_ref().map_or(MAX_LEXEME_WORK, |lexeme| lexeme.as_ref().map_or(0, size));
        self.spent += if is_leaf { 0 } else { work + key.len() };
        lexeme
    }
}

fn pattern(tree: &Tree<'_>, node: NodeId) -> Pattern {
    let parts = || tree.parts(node).iter().map(|&part| pattern(tree, part)).collect();
    match &tree.nodes[node] {
        Node::Literal(text) => Pattern::literal(text),
        Node::Class(class) => Pattern::Class(class.clone()),
        Node::Sequence(_) | Node::Rule(_) => Pattern::sequence(parts()),
        Node::Choice(_) | Node::Automaton(_) | Node::Opaque(_) | Node::Spaced(_) => Pattern::Choice(parts()),
        Node::Repeat { min, max, .. } => Pattern::sequence(parts()).repeat(*min, *max),
    }
}
