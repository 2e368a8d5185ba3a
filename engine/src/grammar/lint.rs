//! Checks on a whole grammar. None recurses through references, and each takes time in proportion to the grammar.

use regex_syntax::hir::{Hir, HirKind};

use super::scanner::{DiagnosticBuilder, Parsed, Warnings};
use super::syntax::{Expr, ExprKind, Grammar, Operator, Rule, RuleId};
use crate::util::sort::CompactSort;
use crate::{CompileErrorKind, Diagnostic};

/// Refuses a grammar that no text matches.
pub(super) fn check_start_can_end<'a>(grammar: &Grammar, source: &'a str) -> Parsed<'a, ()> {
    let can_end = can_end(grammar);
    if can_end[grammar.start.0] {
        return Ok(());
    }
    let start = grammar.rule(grammar.start);
    let message = format!("no text matches this grammar: `{}` can never end", start.name);
    let mut diagnostic =
        DiagnosticBuilder::new(source, start.span.clone(), message).kind(CompileErrorKind::Unsatisfiable);
    let culprits = reach(grammar, vec![grammar.start], |id| !can_end[id.0]);
    for (rule, _) in
        grammar.rules.iter().zip(culprits).filter(|(rule, found)| *found && rule.name != start.name).take(8)
    {
        diagnostic = diagnostic.also(rule.span.clone(), format!("nor can `{}`", rule.name));
    }
    let is_empty =
        |expr: &&Expr| matches!(&expr.kind, ExprKind::Automaton { terminal, .. } if terminal.lexeme.is_none());
    Err(match grammar.exprs().find(is_empty) {
        Some(terminal) => diagnostic
            .also(terminal.span.clone(), "no text matches this terminal here")
            .help("see whether its `&`, `~` or lookaround, or a lazy rule beside it, rules out all its texts"),
        None => diagnostic.help(NEVER_ENDS_HELP),
    })
}

const NEVER_ENDS_HELP: &str = "add an alternative that matches some text without leading back to the rule";

impl Grammar {
    /// The warnings, in source order. `source` is the text that was parsed.
    pub fn warnings(&self, source: &str) -> Vec<Diagnostic> {
        let roots = self.ignored.iter().flat_map(Expr::references).chain([self.start]).collect();
        let mut warnings = Warnings::default();
        for ((rule, used), can_end) in self.rules.iter().zip(reach(self, roots, |_| true)).zip(can_end(self)) {
            let Rule { name, span, .. } = rule;
            // What a template gave rise to is unused only if the rule that used the template is.
            if !used && !name.contains(['{', '"', '/', '<', ':']) {
                let message = format!("`{name}` cannot be reached from `{}`", self.rule(self.start).name);
                warnings.add(|| DiagnosticBuilder::new(source, span.clone(), message).help("use it or remove it"));
            } else if used && !can_end && !name.contains("::") {
                let message = format!("`{name}` can never end, so no output uses it");
                warnings.add(|| DiagnosticBuilder::new(source, span.clone(), message).help(NEVER_ENDS_HELP));
            }
        }
        let mut warnings = [warnings.kept, self.parser_warnings.clone()].concat();
        warnings.compact_sort_by_key(|warning| warning.labels.first().map(|label| label.location.span.start));
        warnings
    }
}

/// For each rule, whether references lead to it from `pending` through rules that pass the test.
fn reach(grammar: &Grammar, mut pending: Vec<RuleId>, passes: impl Fn(RuleId) -> bool) -> Vec<bool> {
    let mut found = vec![false; grammar.rules.len()];
    while let Some(id) = pending.pop() {
        if passes(id) && !std::mem::replace(&mut found[id.0], true) {
            pending.extend(grammar.rule(id).body.references());
        }
    }
    found
}

/// A system of facts, each of which holds once `missing` of the others that list it among their `dependants` do.
/// Solving finds the least set of facts that holds.
pub(super) struct Implications {
    missing: Vec<usize>,
    pub dependants: Vec<Vec<usize>>,
}

impl Implications {
    pub fn new(missing: Vec<usize>) -> Self {
        Self { dependants: vec![Vec::new(); missing.len()], missing }
    }

    fn add(&mut self, missing: usize, dependant: usize) -> usize {
        self.missing.push(missing);
        self.dependants.push(vec![dependant]);
        self.missing.len() - 1
    }

    pub fn solve(mut self) -> Vec<bool> {
        let mut pending: Vec<_> = (0..self.missing.len()).filter(|&fact| self.missing[fact] == 0).collect();
        while let Some(fact) = pending.pop() {
            for &dependant in &self.dependants[fact] {
                if self.missing[dependant] == 1 {
                    pending.push(dependant);
                }
                self.missing[dependant] = self.missing[dependant].saturating_sub(1);
            }
        }
        self.missing.into_iter().map(|missing| missing == 0).collect()
    }
}

/// For each rule, whether some text matches it. Tokens and schemas are taken to match something.
fn can_end(grammar: &Grammar) -> Vec<bool> {
    has_text(grammar, |leaf| match leaf {
        ExprKind::Regular(hir) => matches_something(hir),
        ExprKind::Automaton { terminal, .. } => terminal.lexeme.is_some(),
        _ => true,
    })
}

/// For each rule, whether the empty text may match it, as far as its form tells.
pub(super) fn can_be_empty(grammar: &Grammar) -> Vec<bool> {
    has_text(grammar, |leaf| match leaf {
        ExprKind::Regular(hir) => hir.properties().minimum_len() == Some(0),
        ExprKind::Pattern(pattern) => pattern.lengths().0 == 0,
        _ => matches!(leaf, ExprKind::Operation(..) | ExprKind::Lark(_)),
    })
}

/// For each rule, whether it has a text that is made only of leaves that pass `test`.
fn has_text(grammar: &Grammar, test: fn(&ExprKind) -> bool) -> Vec<bool> {
    let mut implications = Implications::new(vec![1; grammar.rules.len()]);
    let mut pending: Vec<_> = grammar.rules.iter().map(|rule| &rule.body).zip(0..).collect();
    while let Some((expr, parent)) = pending.pop() {
        let missing = match &expr.kind {
            ExprKind::Rule(id) => {
                implications.dependants[id.0].push(parent);
                continue;
            }
            ExprKind::Sequence(parts) | ExprKind::Operation(Operator::And | Operator::Attributes(_), parts) => {
                parts.len()
            }
            ExprKind::Choice(_) => 1,
            ExprKind::Repeat { min, .. } => usize::from(*min > 0),
            leaf => {
                implications.add(usize::from(!test(leaf)), parent);
                continue;
            }
        };
        let fact = implications.add(missing, parent);
        pending.extend(expr.children().iter().map(|child| (child, fact)));
    }
    let mut holds = implications.solve();
    holds.truncate(grammar.rules.len());
    holds
}

fn matches_something(hir: &Hir) -> bool {
    match hir.kind() {
        HirKind::Class(class) => !class.is_empty(),
        HirKind::Repetition(repetition) if repetition.min == 0 => true,
        HirKind::Alternation(options) => options.iter().any(matches_something),
        other => other.subs().iter().all(matches_something),
    }
}

pub(super) fn check_terminals_are_regular<'a>(grammar: &Grammar, source: &'a str) -> Parsed<'a, ()> {
    let terminals = || grammar.rules.iter().enumerate().filter(|(_, rule)| rule.is_terminal);
    for expr in terminals().map(|(_, rule)| &rule.body).chain(&grammar.ignored).flat_map(Expr::walk) {
        let what = match expr.kind {
            ExprKind::Rule(id) if !grammar.rule(id).is_terminal => "a rule",
            ExprKind::Token { .. } => "a token",
            ExprKind::Json(_) => "a schema",
            ExprKind::Lark(_) => "a grammar",
            _ => continue,
        };
        return Err(DiagnosticBuilder::new(
            source,
            expr.span.clone(),
            format!("{what} cannot be part of a terminal or of %ignore"),
        )
        .help(
            "names in capitals are terminals, made of literals, regexes and other terminals; rules are in lower case",
        ));
    }

    // A terminal is finite once all that it names are.
    let mut implications = Implications::new(vec![0; grammar.rules.len()]);
    for (index, terminal) in terminals() {
        for id in terminal.body.references() {
            implications.missing[index] += 1;
            implications.dependants[id.0].push(index);
        }
    }
    let finite = implications.solve();
    let mut seen = vec![false; finite.len()];
    let mut next = finite.iter().position(|finite| !finite).map(RuleId);
    while let Some(id) = next {
        let Rule { name, span, body, .. } = grammar.rule(id);
        if std::mem::replace(&mut seen[id.0], true) {
            return Err(DiagnosticBuilder::new(
                source,
                span.clone(),
                format!("the terminal `{name}` is defined in terms of itself"),
            )
            .help("only rules can be recursive; give it a name in lower case"));
        }
        next = body.references().find(|id| !finite[id.0]);
    }
    Ok(())
}
