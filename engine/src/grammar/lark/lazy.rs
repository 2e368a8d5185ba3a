//! Rewrites the usual lazy repeats of Lark's regexes as regexes that need no laziness.
//!
//! In Lark `/".*?"/` stops at the first quote. Taken as the set of texts that it can match whole, it would run on past
//! it. The usual shape, a lazy repeat of a class and then a short literal that ends the terminal, is rewritten here as
//! a regex that cannot, which can share a lexeme with its neighbours. Other shapes are left to
//! [`crate::automata::first_match`].

use regex_syntax::hir::{Class, ClassUnicode, Hir, HirKind, Repetition};

use super::expression::range;
use crate::automata::pattern::Pattern;
use crate::grammar::syntax::{Expr, ExprKind, Span};

/// The rewritten regex grows fast with the length of the closing literal.
const MAX_CLOSE_CHARACTERS: usize = 12;

/// The span of the first regex in `terminal` that has a lazy repeat.
pub(in crate::grammar) fn find(terminal: &Expr) -> Option<Span> {
    terminal.walk().find(|expr| has_lazy_repeat(expr)).map(|expr| expr.span.clone())
}

/// Whether `expr` is a regex with a lazy repeat.
pub(in crate::grammar) fn has_lazy_repeat(expr: &Expr) -> bool {
    match &expr.kind {
        ExprKind::Regular(hir) => has_lazy(hir),
        ExprKind::Pattern(pattern) => pattern.has(Pattern::is_lazy_repeat),
        _ => false,
    }
}

fn has_lazy(hir: &Hir) -> bool {
    matches!(hir.kind(), HirKind::Repetition(repetition) if !repetition.greedy)
        || hir.kind().subs().iter().any(has_lazy)
}

/// Rewrites the lazy repeats that have the usual shape.
pub(super) fn make_exact(terminal: &mut Expr) {
    match &mut terminal.kind {
        ExprKind::Regular(hir) if has_lazy(hir) => *hir = exact(hir),
        ExprKind::Choice(options) => options.iter_mut().for_each(make_exact),
        // In `"/*" /.*?/ "*/"` the repeat and its closing literal are separate parts.
        ExprKind::Sequence(parts) => match parts.as_mut_slice() {
            [.., Expr { kind: ExprKind::Regular(repeat), .. }, Expr { kind: ExprKind::Regular(close), .. }]
                if has_lazy(repeat) =>
            {
                *repeat = exact(&Hir::concat(vec![repeat.clone(), std::mem::replace(close, Hir::empty())]));
            }
            [.., last] => make_exact(last),
            [] => {}
        },
        _ => {}
    }
}

/// `hir` with a final lazy repeat and its closing literal rewritten, wherever they have the usual shape.
fn exact(hir: &Hir) -> Hir {
    match hir.kind() {
        HirKind::Capture(group) => exact(&group.sub),
        HirKind::Alternation(options) => Hir::alternation(options.iter().map(exact).collect()),
        HirKind::Concat(parts) => {
            let (before, last_two) = parts.split_at(parts.len() - 2);
            let end = until(&last_two[0], &last_two[1])
                .unwrap_or_else(|| Hir::concat(vec![last_two[0].clone(), exact(&last_two[1])]));
            Hir::concat([before, &[end]].concat())
        }
        _ => hir.clone(),
    }
}

/// `repeat` and then `close`, where the repeat ends at the first `close`.
fn until(repeat: &Hir, close: &Hir) -> Option<Hir> {
    let (Repetition { min, sub, .. }, close) = match (repeat.kind(), close.kind()) {
        (HirKind::Capture(group), _) => return until(&group.sub, close),
        (HirKind::Repetition(repeat @ Repetition { greedy: false, max: None, .. }), HirKind::Literal(close)) => {
            (repeat, close)
        }
        _ => return None,
    };
    let class = as_class(sub)?;
    let close: Vec<_> = str::from_utf8(&close.0).ok()?.chars().collect();
    let contains = |character| class.iter().any(|range| (range.start()..=range.end()).contains(&character));
    if close.len() > MAX_CLOSE_CHARACTERS {
        return None;
    }
    let least = repetition((**sub).clone(), *min, Some(*min));
    if close.iter().all(|&character| contains(character)) {
        Some(Hir::concat(vec![least, first_occurrence(&class, &close)]))
    } else {
        // The repeat cannot hold the literal, so there is only one way to match.
        let close = Hir::literal(String::from_iter(close).into_bytes());
        Some(Hir::concat(vec![least, repetition((**sub).clone(), 0, None), close]))
    }
}

fn as_class(hir: &Hir) -> Option<ClassUnicode> {
    match hir.kind() {
        HirKind::Class(Class::Unicode(class)) => Some(class.clone()),
        HirKind::Literal(literal) => str::from_utf8(&literal.0).ok()?.parse().ok().map(|only| range(only, only)),
        HirKind::Capture(group) => as_class(&group.sub),
        HirKind::Alternation(options) => options.iter().try_fold(ClassUnicode::empty(), |mut union, option| {
            union.union(&as_class(option)?);
            Some(union)
        }),
        _ => None,
    }
}

fn repetition(sub: Hir, min: u32, max: Option<u32>) -> Hir {
    Hir::repetition(Repetition { min, max, greedy: true, sub: Box::new(sub) })
}

/// The texts over `class` that end with their first `close`.
///
/// State `n` of the string-search automaton has matched `n` characters of `close`. `paths[from][to]` starts as its
/// transitions, and the states between the first and the last are eliminated one by one.
fn first_occurrence(class: &ClassUnicode, close: &[char]) -> Hir {
    let end = close.len();
    let mut paths: Vec<Vec<Vec<Hir>>> = vec![vec![Vec::new(); end + 1]; end];
    for (from, paths) in paths.iter_mut().enumerate() {
        let mut restart = class.clone();
        for to in (1..=from + 1).rev().filter(|&to| close[..from].ends_with(&close[..to - 1])) {
            let mut step = range(close[to - 1], close[to - 1]);
            step.intersect(&restart);
            restart.difference(&step);
            paths[to].extend((!step.ranges().is_empty()).then(|| Hir::class(Class::Unicode(step))));
        }
        paths[0].push(Hir::class(Class::Unicode(restart)));
    }
    let onward = |paths: &[Vec<Hir>], state: usize, to: usize| {
        let stay = (!paths[state].is_empty()).then(|| repetition(Hir::alternation(paths[state].clone()), 0, None));
        Hir::concat(stay.into_iter().chain([Hir::alternation(paths[to].clone())]).collect())
    };
    // Only the state before it leads to the highest state that is left.
    for state in (1..end).rev() {
        let enter = Hir::alternation(std::mem::take(&mut paths[state - 1][state]));
        for to in (0..state).chain([end]) {
            if !paths[state][to].is_empty() {
                let through = Hir::concat(vec![enter.clone(), onward(&paths[state], state, to)]);
                paths[state - 1][to].push(through);
            }
        }
    }
    onward(&paths[0], 0, end)
}
