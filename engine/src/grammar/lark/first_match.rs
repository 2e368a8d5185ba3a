//! Terminals with lazy repeats of any shape, as Python's `re` matches them.
//!
//! A backtracking matcher tries the ways through a regex in a fixed order and stops at the first that matches. Here all
//! ways are followed at once, in that order, and a match cuts off those after it. That is the leftmost-first rule of a
//! Pike VM, and the lists of open ways are the states of an automaton.

use std::cmp::Reverse;
use std::collections::hash_map::Entry;
use std::rc::Rc;

use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind, Repetition};
use rustc_hash::{FxHashMap, FxHashSet};

use super::expression::range;
use super::lazy;
use crate::CompileErrorKind;
use crate::automata::dfa::{Dfa, Language, intervals};
use crate::automata::weight::PART_BYTES;
use crate::grammar::scanner::{DiagnosticBuilder, Parsed};
use crate::grammar::syntax::{Expr, ExprKind, Grammar, RuleId};
use crate::util::context::{CompileContext, Meter};
use crate::util::digraph::spread;
use crate::util::limits::{self, TooLarge};
use crate::util::sort::CompactSort;

/// The deepest nesting of groups and terminals in one terminal that has a lazy repeat.
const MAX_DEPTH: usize = 100;
/// The most instructions for one terminal.
const MAX_INSTRUCTIONS: usize = 100_000;

/// Wraps in [`ExprKind::FirstMatch`] each terminal with a lazy repeat that a rule or `%ignore` uses.
pub(in crate::grammar) fn enforce_lazy_repeats<'a>(
    grammar: &mut Grammar,
    source: &'a str,
    cx: &CompileContext<'_>,
) -> Parsed<'a, ()> {
    let mut is_lazy: Vec<bool> = grammar.rules.iter().map(|rule| lazy::find(&rule.body).is_some()).collect();
    if !is_lazy.contains(&true) && grammar.ignored.iter().all(|expr| lazy::find(expr).is_none()) {
        return Ok(());
    }
    let mut users = vec![Vec::new(); grammar.rules.len()];
    for (user, terminal) in (0..).zip(&grammar.rules).filter(|(_, rule)| rule.is_terminal) {
        terminal.body.references().for_each(|id| users[id.0].push(user));
    }
    spread(&mut is_lazy, &users, |a, b| a || b);
    let names_lazy = |id: RuleId| grammar.rule(id).is_terminal && is_lazy[id.0];

    let in_rules = grammar.rules.iter().filter(|rule| !rule.is_terminal).flat_map(|rule| rule.body.walk());
    let terminals = in_rules.filter(|expr| expr.children().is_empty()).chain(&grammar.ignored);
    // The key is the address of the expression, which stays the same until the expression is wrapped below.
    let (mut languages, mut work) = (FxHashMap::default(), 0);
    for terminal in terminals.filter(|expr| lazy::find(expr).is_some() || expr.references().any(names_lazy)) {
        let terminal = if let ExprKind::Rule(id) = terminal.kind { &grammar.rule(id).body } else { terminal };
        if let Entry::Vacant(entry) = languages.entry(std::ptr::from_ref(terminal)) {
            entry.insert(language(grammar, terminal, source, &mut work, &cx.meter())?);
        }
    }
    let mut pending: Vec<_> = grammar.rules.iter_mut().map(|rule| &mut rule.body).chain(&mut grammar.ignored).collect();
    while let Some(expr) = pending.pop() {
        match languages.remove(&std::ptr::from_ref(expr)) {
            Some(language) => {
                let item = Box::new(std::mem::replace(expr, Expr::new(ExprKind::Choice(Vec::new()), 0..0)));
                let span = item.span.clone();
                *expr = Expr::new(ExprKind::FirstMatch { item, language }, span);
            }
            None => pending.extend(expr.children_mut()),
        }
    }
    Ok(())
}

/// The texts of `terminal` that a backtracking matcher would match whole.
fn language<'a>(
    grammar: &Grammar,
    terminal: &Expr,
    source: &'a str,
    work: &mut usize,
    meter: &Meter<'_>,
) -> Parsed<'a, Language> {
    let diagnostic = |kind, message: String| DiagnosticBuilder::new(source, terminal.span.clone(), message).kind(kind);
    let too_large = |limit: TooLarge| {
        diagnostic(CompileErrorKind::TooLarge, format!("this terminal, with its lazy repeat, needs {limit}"))
            .help("say what the repeat may not contain, as in /[^\"]*/ for /.*?/ before a quote")
    };
    let regex = written_out(grammar, terminal, 0, work, meter).map_err(too_large)?;
    if ends_lazily(&regex) {
        let message = "this terminal ends in a lazy repeat, which takes as little as it can whatever comes next";
        return Err(diagnostic(CompileErrorKind::Unenforceable, message.into())
            .help("put what ends it into the same terminal, as in /.*?END/, or remove the `?` after the repeat"));
    }
    let mut program = Program { instructions: vec![Instruction::Match], work, meter };
    program.compile(&regex, MATCH).and_then(|start| program.determinize(start)).map_err(too_large)
}

fn spend(work: &mut usize, steps: usize) -> Result<(), TooLarge> {
    *work += steps;
    TooLarge::check(*work, limits::MAX_PATTERN_WORK, "steps to become an automaton")
}

/// The one regex that Lark makes of a terminal.
fn written_out(
    grammar: &Grammar,
    expr: &Expr,
    depth: usize,
    work: &mut usize,
    meter: &Meter<'_>,
) -> Result<Hir, TooLarge> {
    TooLarge::check(depth, MAX_DEPTH, "levels of nesting")?;
    // A regex may be as large in memory as a Unicode class for every few bytes of its source.
    spend(work, 100 * (1 + if expr.children().is_empty() { expr.span.len() } else { 0 }))?;
    let parts = expr.children().iter().map(|part| written_out(grammar, part, depth + 1, work, meter));
    let mut parts = parts.collect::<Result<Vec<_>, _>>()?;
    Ok(match &expr.kind {
        ExprKind::Regular(hir) => meter.add(hir_bytes(hir)).map(|()| hir.clone())?,
        ExprKind::Rule(id) => written_out(grammar, &grammar.rule(*id).body, depth + 1, work, meter)?,
        &ExprKind::Repeat { min, max, .. } => {
            Hir::repetition(Repetition { min, max, greedy: true, sub: Box::new(Hir::concat(parts)) })
        }
        ExprKind::Choice(_) => {
            // Lark tries first the alternative that can be longest.
            parts.compact_sort_by_key(|part| Reverse(part.properties().maximum_len().unwrap_or(usize::MAX)));
            Hir::alternation(parts)
        }
        _ => Hir::concat(parts),
    })
}

/// An estimate of the memory of a copy of `hir`.
fn hir_bytes(hir: &Hir) -> usize {
    let own = match hir.kind() {
        HirKind::Class(Class::Unicode(class)) => size_of_val(class.ranges()),
        HirKind::Literal(literal) => literal.0.len(),
        _ => 0,
    };
    PART_BYTES + own + hir.kind().subs().iter().map(hir_bytes).sum::<usize>()
}

/// Whether some lazy repeat has nothing after it that would make it go on.
fn ends_lazily(hir: &Hir) -> bool {
    match hir.kind() {
        HirKind::Repetition(repeat) if !repeat.greedy && Some(repeat.min) != repeat.max => true,
        HirKind::Concat(parts) => {
            let last_needed = parts.iter().rposition(|part| part.properties().minimum_len() != Some(0));
            parts[last_needed.unwrap_or(0)..].iter().any(ends_lazily)
        }
        other => other.subs().iter().any(ends_lazily),
    }
}

type InstructionId = usize;

const MATCH: InstructionId = 0;

enum Instruction {
    Match,
    Read(Rc<ClassUnicode>, InstructionId),
    /// Tries each of these in turn, the first with the highest priority.
    Split(Vec<InstructionId>),
}

/// A Thompson NFA, as the instructions of a Pike VM.
struct Program<'a> {
    instructions: Vec<Instruction>,
    work: &'a mut usize,
    meter: &'a Meter<'a>,
}

impl Program<'_> {
    fn add(&mut self, instruction: Instruction) -> Result<InstructionId, TooLarge> {
        TooLarge::check(self.instructions.len(), MAX_INSTRUCTIONS, "parts")?;
        self.meter.add(4 * size_of::<Instruction>())?;
        self.instructions.push(instruction);
        Ok(self.instructions.len() - 1)
    }

    fn read(&mut self, class: ClassUnicode, then: InstructionId) -> Result<InstructionId, TooLarge> {
        spend(self.work, class.ranges().len())?;
        self.meter.add(size_of_val(class.ranges()))?;
        self.add(Instruction::Read(Rc::new(class), then))
    }

    /// Adds the instructions that match `hir` and go on at `then`, and returns the first.
    fn compile(&mut self, hir: &Hir, then: InstructionId) -> Result<InstructionId, TooLarge> {
        spend(self.work, 1)?;
        match hir.kind() {
            HirKind::Literal(literal) => {
                let text = String::from_utf8_lossy(&literal.0);
                text.chars().rev().try_fold(then, |then, char| self.read(range(char, char), then))
            }
            HirKind::Class(Class::Unicode(class)) => self.read(class.clone(), then),
            HirKind::Class(Class::Bytes(class)) => {
                self.read(class.to_unicode_class().unwrap_or_else(ClassUnicode::empty), then)
            }
            HirKind::Alternation(options) => {
                let options = options.iter().map(|option| self.compile(option, then)).collect::<Result<_, _>>()?;
                self.add(Instruction::Split(options))
            }
            HirKind::Repetition(Repetition { min, max, greedy, sub }) => {
                let fork = |again| Instruction::Split(if *greedy { vec![again, then] } else { vec![then, again] });
                let optional = match max {
                    Some(max) => (*min..*max).try_fold(then, |rest, _| {
                        let again = self.compile(sub, rest)?;
                        self.add(fork(again))
                    })?,
                    None => {
                        let start = self.add(Instruction::Split(Vec::new()))?;
                        self.instructions[start] = fork(self.compile(sub, start)?);
                        start
                    }
                };
                (0..*min).try_fold(optional, |rest, _| self.compile(sub, rest))
            }
            other => other.subs().iter().rev().try_fold(then, |then, part| self.compile(part, then)),
        }
    }

    /// The reads that `starts` lead to, in the order in which they are tried, up to and including a match.
    fn closure(&mut self, mut starts: Vec<InstructionId>) -> Result<Vec<InstructionId>, TooLarge> {
        let (mut open, mut seen) = (Vec::new(), FxHashSet::default());
        starts.reverse();
        while let Some(id) = starts.pop().filter(|_| open.last() != Some(&MATCH)) {
            match &self.instructions[id] {
                _ if !seen.insert(id) => {}
                Instruction::Split(options) => starts.extend(options.iter().rev()),
                Instruction::Match | Instruction::Read(..) => open.push(id),
            }
        }
        spend(self.work, seen.len()).map(|()| open)
    }

    fn determinize(&mut self, start: InstructionId) -> Result<Language, TooLarge> {
        Dfa::explore(self.meter.cx, self.closure(vec![start])?, |open, moves| {
            let read = |&id: &InstructionId| match &self.instructions[id] {
                Instruction::Read(class, then) => Some((class.clone(), *then)),
                _ => None,
            };
            let reads: Vec<_> = open.iter().filter_map(read).collect();
            let ranges = reads.iter().flat_map(|(class, _)| class.iter());
            for (lo, hi) in intervals(ranges.map(|range| (range.start().into(), range.end().into()))) {
                spend(self.work, reads.len())?;
                let targets: Vec<_> = reads.iter().filter(|read| contains(&read.0, lo)).map(|read| read.1).collect();
                if !targets.is_empty() {
                    moves.push((lo, hi, self.closure(targets)?));
                }
            }
            Ok(open.last() == Some(&MATCH))
        })
    }
}

fn contains(class: &ClassUnicode, char: u32) -> bool {
    let at = class.ranges().partition_point(|range| u32::from(range.end()) < char);
    class.ranges().get(at).is_some_and(|range| u32::from(range.start()) <= char)
}
