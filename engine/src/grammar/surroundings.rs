//! What stands around each terminal in the rules: the characters before and after it, and the terminals that can start
//! where it does.
//!
//! The grammar becomes a graph of the points between its characters, and each answer is a set that is spread along the
//! edges that read nothing. A path between two neighbours first leaves rules and then enters others. Spreading in
//! those two phases keeps what stands around one use of a rule from leaking, through the rule, to another use.

use rustc_hash::FxHashMap;

use super::lint;
use super::syntax::{Expr, ExprKind, Grammar, Operator, RuleId};
use crate::automata::dfa::{Dfa, LAST_CHAR};
use crate::automata::first_match::{EDGE, Neighbours, Surroundings, neighbours};
use crate::automata::pattern::Pattern;
use crate::util::bits::ByteSet;
use crate::util::context::Meter;
use crate::util::digraph::spread;
use crate::util::limits::TooLarge;

/// The most bytes for a point, with its edges and its sets.
const POINT_BYTES: usize = 600;
/// A rule that is named once is read in place, so that its uses stay apart, up to this depth of such rules.
const MAX_INLINED: usize = 4;

type Point = usize;

#[derive(Clone, Copy, PartialEq)]
enum Step {
    Within,
    IntoRule,
    OutOfRule,
}

/// An expression with no parts, or an operation, that stands in a rule or is ignored.
#[derive(Clone, Copy)]
pub(super) struct Occurrence<'a> {
    pub expr: &'a Expr,
    /// `None` for ignored text, which can stand anywhere.
    points: Option<(Point, Point)>,
}

pub(super) struct Graph<'a> {
    grammar: &'a Grammar,
    source: &'a str,
    meter: &'a Meter<'a>,
    /// Those that the start rule leads to.
    pub occurrences: Vec<Occurrence<'a>>,
    edges: Vec<(Point, Point, Step)>,
    /// For each point, the characters that are read from it, and those that are read on the way to it.
    first: Vec<Neighbours>,
    last: Vec<Neighbours>,
    can_be_empty: Vec<bool>,
    uses: Vec<u32>,
    /// For each rule that has been reached, the point where it starts, which is followed by the one where it ends; and the rules that are still to be read.
    rules: Vec<Option<Point>>,
    pending: Vec<RuleId>,
    /// Alternatives that begin alike share their points. The key is a point, and a rule or a literal that starts there.
    shared: FxHashMap<(Point, usize, &'a str), Point>,
    inlined: usize,
}

const START: Point = 0;
const END: Point = 1;
const BEFORE_IGNORED: Point = 2;
const AFTER_IGNORED: Point = 3;

impl<'a> Graph<'a> {
    pub fn new(grammar: &'a Grammar, source: &'a str, meter: &'a Meter<'a>) -> Result<Self, TooLarge> {
        let mut uses = vec![0; grammar.rules.len()];
        grammar
            .rules
            .iter()
            .flat_map(|rule| rule.body.references())
            .chain([grammar.start])
            .for_each(|id| uses[id.0] += 1);
        let (occurrences, edges, pending, shared) = Default::default();
        let rules = vec![None; grammar.rules.len()];
        let (first, last, can_be_empty) =
            (vec![ByteSet::EMPTY; 4], vec![ByteSet::EMPTY; 4], lint::can_be_empty(grammar));
        let mut graph = Self {
            grammar,
            source,
            meter,
            occurrences,
            edges,
            first,
            last,
            can_be_empty,
            uses,
            rules,
            pending,
            shared,
            inlined: 0,
        };
        graph.last[START].insert(EDGE);
        graph.first[END].insert(EDGE);
        graph.call(grammar.start, START, END)?;
        for expr in &grammar.ignored {
            graph.occurrences.push(Occurrence { expr, points: None });
            let end = graph.add(expr, BEFORE_IGNORED, true)?;
            graph.link(end, AFTER_IGNORED);
        }
        while let Some(id) = graph.pending.pop() {
            let (rule, entry) = (grammar.rule(id), graph.rules[id.0].unwrap_or(START));
            let end = graph.add(&rule.body, entry, rule.is_terminal)?;
            graph.link(end, entry + 1);
        }
        Ok(graph)
    }

    /// The surroundings of each occurrence.
    pub fn surroundings(&self) -> Vec<Surroundings> {
        let after = self.spread(self.spread(self.first.clone(), Step::IntoRule, true), Step::OutOfRule, true);
        let before = self.spread(self.spread(self.last.clone(), Step::OutOfRule, false), Step::IntoRule, false);
        let (gap_first, gap_last) = (after[BEFORE_IGNORED], before[AFTER_IGNORED]);
        let of = |(from, to): (Point, Point)| Surroundings {
            before: before[from].union(gap_last),
            after: after[to].union(gap_first),
            avoidable: if gap_first.contains(b' ') { after[to].without(gap_first) } else { ByteSet::EMPTY },
        };
        self.occurrences.iter().map(|occurrence| occurrence.points.map_or(Surroundings::ANY, of)).collect()
    }

    /// For each occurrence, the `marks` of all that can start at the same place, itself included, and those of
    /// all that can start right after it.
    pub fn alongside(&self, marks: &[ByteSet]) -> Vec<(ByteSet, ByteSet)> {
        let mut starting = vec![ByteSet::EMPTY; self.first.len()];
        for (occurrence, &mark) in self.occurrences.iter().zip(marks) {
            occurrence.points.inspect(|&(from, _)| starting[from] = starting[from].union(mark));
        }
        // Two terminals start at one place if one point leads to both, and to one of them without leaving its rule.
        let inside = self.spread(starting, Step::IntoRule, true);
        let next = self.spread(inside.clone(), Step::OutOfRule, true);
        let mut all = self.spread(inside, Step::OutOfRule, false);
        all.iter_mut().zip(&next).for_each(|(all, &next)| *all = all.union(next));
        let all = self.spread(all, Step::IntoRule, false);
        self.occurrences
            .iter()
            .map(|it| it.points.map_or_else(Default::default, |(from, to)| (all[from], next[to])))
            .collect()
    }

    /// Spreads the sets of the points within rules, and along the edges of one more kind.
    fn spread(&self, mut sets: Vec<ByteSet>, step: Step, is_backward: bool) -> Vec<ByteSet> {
        let mut targets = vec![Vec::new(); sets.len()];
        for &(from, to, _) in self.edges.iter().filter(|edge| edge.2 == step || edge.2 == Step::Within) {
            let (from, to) = if is_backward { (to, from) } else { (from, to) };
            targets[from].push(to as u32);
        }
        spread(&mut sets, &targets, ByteSet::union);
        sets
    }

    fn point(&mut self) -> Result<Point, TooLarge> {
        self.meter.add(POINT_BYTES)?;
        self.first.push(ByteSet::EMPTY);
        self.last.push(ByteSet::EMPTY);
        Ok(self.first.len() - 1)
    }

    fn link(&mut self, from: Point, to: Point) {
        self.edges.push((from, to, Step::Within));
    }

    fn call(&mut self, id: RuleId, from: Point, to: Point) -> Result<(), TooLarge> {
        let entry = *self.rules[id.0].get_or_insert(self.first.len());
        if entry == self.first.len() {
            self.point()?;
            self.point()?;
            self.pending.push(id);
        }
        self.edges.extend([(from, entry, Step::IntoRule), (entry + 1, to, Step::OutOfRule)]);
        self.edges.extend(self.can_be_empty[id.0].then_some((from, to, Step::Within)));
        Ok(())
    }

    /// Adds the points of `expr`, which starts at `from`, and returns the one where it ends.
    fn add(&mut self, expr: &'a Expr, from: Point, in_terminal: bool) -> Result<Point, TooLarge> {
        let to = match &expr.kind {
            ExprKind::Sequence(parts) => {
                return parts.iter().try_fold(from, |at, part| self.add(part, at, in_terminal));
            }
            ExprKind::Choice(options) => {
                let to = self.point()?;
                options
                    .iter()
                    .try_for_each(|option| self.add(option, from, in_terminal).map(|end| self.link(end, to)))?;
                return Ok(to);
            }
            ExprKind::Repeat { item, min, max } => {
                let (head, to) = (self.point()?, self.point()?);
                let end = self.add(item, head, in_terminal)?;
                let links = [(from, head, true), (end, to, true), (end, head, *max != Some(1)), (from, to, *min == 0)];
                links.into_iter().filter(|link| link.2).for_each(|link| self.link(link.0, link.1));
                return Ok(to);
            }
            ExprKind::Rule(id) if self.uses[id.0] == 1 && self.inlined < MAX_INLINED && self.is_shallow_rule(*id) => {
                self.inlined += 1;
                let to = self.add(&self.grammar.rule(*id).body, from, in_terminal)?;
                self.inlined -= 1;
                to
            }
            _ => self.add_leaf(expr, from, in_terminal)?,
        };
        self.occurrences.extend((!in_terminal).then_some(Occurrence { expr, points: Some((from, to)) }));
        Ok(to)
    }

    fn is_shallow_rule(&self, id: RuleId) -> bool {
        !self.grammar.rule(id).is_terminal && self.grammar.rule(id).body.depth() < 8
    }

    /// Inlined, its locals would take stack space at every level of nesting.
    #[inline(never)]
    fn add_leaf(&mut self, expr: &'a Expr, from: Point, in_terminal: bool) -> Result<Point, TooLarge> {
        let key = match expr.kind {
            _ if in_terminal => None,
            ExprKind::Rule(id) => Some((from, id.0, "")),
            ExprKind::Regular(_) => Some((from, 0, &self.source[expr.span.clone()])),
            _ => None,
        };
        if let Some(&to) = key.and_then(|key| self.shared.get(&key)) {
            return Ok(to);
        }
        let to = self.point()?;
        self.shared.extend(key.map(|key| (key, to)));
        let any = neighbours(0, LAST_CHAR);
        let (first, last, can_be_empty) = match &expr.kind {
            ExprKind::Rule(id) => return self.call(*id, from, to).map(|()| to),
            ExprKind::Operation(operator, parts) if *operator != Operator::Not => {
                // An intersection has no texts but those of one operand.
                let is_plain = |part: &Expr| !matches!(part.kind, ExprKind::Operation(..));
                let operand = parts.iter().position(is_plain).unwrap_or(0);
                let parts = if *operator == Operator::And { &parts[operand..=operand] } else { parts };
                let end = parts.iter().try_fold(from, |at, part| self.add(part, at, true))?;
                self.link(end, to);
                return Ok(to);
            }
            ExprKind::Regular(hir) => {
                let _pattern = self.meter.cx.charge(expr.span.len() * Pattern::char('a').bytes())?;
                ends(&Pattern::from_hir(hir))
            }
            ExprKind::Pattern(pattern) => ends(pattern),
            other => (any, any, matches!(other, ExprKind::Operation(..) | ExprKind::Lark(_))),
        };
        self.first[from] = self.first[from].union(first);
        self.last[to] = last;
        self.edges.extend(can_be_empty.then_some((from, to, Step::Within)));
        Ok(to)
    }
}

/// The characters that `pattern` can start with and end with, and whether it can be empty.
fn ends(pattern: &Pattern) -> (Neighbours, Neighbours, bool) {
    let (parts, none) = (pattern.parts().iter().map(ends), ByteSet::EMPTY);
    match pattern {
        Pattern::Class(class) => {
            let members = class.iter().fold(none, |all, it| all.union(neighbours(it.start().into(), it.end().into())));
            (members, members, false)
        }
        Pattern::Automaton(dfa) => (neighbours(0, LAST_CHAR), neighbours(0, LAST_CHAR), dfa.accepts(Dfa::START)),
        Pattern::Choice(_) => parts.fold((none, none, false), |a, b| (a.0.union(b.0), a.1.union(b.1), a.2 || b.2)),
        _ if pattern.is_assertion() => (none, none, true),
        _ => parts.fold((none, none, true), |a, b| {
            let can_be_empty = (a.2 && b.2) || matches!(pattern, Pattern::Repeat { min: 0, .. });
            (if a.2 { a.0.union(b.0) } else { a.0 }, if b.2 { a.1.union(b.1) } else { b.1 }, can_be_empty)
        }),
    }
}
