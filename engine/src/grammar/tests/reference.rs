//! What a syntax tree matches, worked out from the definition: slow, and too simple to be wrong in the same way as a
//! recogniser. Tokens and schemas match nothing here, and ignored text is as free as under `--exact`.

use std::collections::{BTreeMap, BTreeSet};

use regex_syntax::hir::{Class, Hir, HirKind};

use crate::automata::length_bounded::COUNTED_ONLY;
use crate::automata::text::TextLexeme;
use crate::grammar::syntax::{Expr, ExprKind, Grammar, RuleId};
use crate::util::context::CompileContext;

/// Byte offsets in the text.
type Offsets = BTreeSet<usize>;

pub(in crate::grammar) fn matches(grammar: &Grammar, text: &str) -> bool {
    let mut matcher = Matcher { grammar, text, ends: BTreeMap::from([((grammar.start, 0), Offsets::new())]) };
    loop {
        let before = matcher.ends.clone();
        for &(id, start) in before.keys().rev() {
            let rule = grammar.rule(id);
            let ends = matcher.expr(&rule.body, Offsets::from([start]), rule.is_terminal);
            matcher.ends.insert((id, start), ends);
        }
        let ends = matcher.skip_ignored(matcher.ends[&(grammar.start, 0)].clone());
        if matcher.ends == before {
            return ends.contains(&text.len());
        }
    }
}

struct Matcher<'a> {
    grammar: &'a Grammar,
    text: &'a str,
    /// For a rule and a place at which it was wanted, the ends found so far.
    ends: BTreeMap<(RuleId, usize), Offsets>,
}

impl Matcher<'_> {
    fn skip_ignored(&mut self, from: Offsets) -> Offsets {
        let ignored = &self.grammar.ignored;
        repeat(from, 0, None, |from| ignored.iter().flat_map(|expr| self.expr(expr, from.clone(), true)).collect())
    }

    fn expr(&mut self, expr: &Expr, from: Offsets, in_terminal: bool) -> Offsets {
        let is_group = matches!(expr.kind, ExprKind::Sequence(_) | ExprKind::Choice(_) | ExprKind::Repeat { .. });
        let from =
            if in_terminal || (is_group && !expr.children().is_empty()) { from } else { self.skip_ignored(from) };
        match &expr.kind {
            ExprKind::Sequence(parts) => parts.iter().fold(from, |from, part| self.expr(part, from, in_terminal)),
            ExprKind::Choice(parts) => {
                parts.iter().flat_map(|part| self.expr(part, from.clone(), in_terminal)).collect()
            }
            ExprKind::Repeat { item, min, max } => repeat(from, *min, *max, |from| self.expr(item, from, in_terminal)),
            ExprKind::Rule(id) => {
                from.into_iter().flat_map(|at| self.ends.entry((*id, at)).or_default().clone()).collect()
            }
            ExprKind::Regular(hir) => regular(hir, self.text, from),
            ExprKind::Automaton { terminal, .. } => {
                let unrolled =
                    |lexeme: &TextLexeme| lexeme.automaton().unrolled(&CompileContext::built_in(), COUNTED_ONLY);
                let language = terminal.lexeme.as_ref().and_then(|lexeme| unrolled(lexeme).unwrap());
                let matches = |start, end| {
                    language.as_ref().zip(self.text.get(start..end)).is_some_and(|(dfa, text)| dfa.matches(text))
                };
                (0..=self.text.len()).filter(|&end| from.iter().any(|&start| matches(start, end))).collect()
            }
            ExprKind::Token { .. } | ExprKind::Json(_) | ExprKind::Lark(_) | ExprKind::Leaf(_) => Offsets::new(),
            ExprKind::Pattern(_) | ExprKind::Operation(..) => panic!("the tree holds {expr:?}"),
        }
    }
}

fn repeat(from: Offsets, min: u32, max: Option<u32>, mut step: impl FnMut(Offsets) -> Offsets) -> Offsets {
    let mut fresh = (0..min).fold(from, |from, _| step(from));
    let mut all = fresh.clone();
    for _ in min..max.unwrap_or(u32::MAX) {
        fresh = &step(fresh) - &all;
        if fresh.is_empty() {
            break;
        }
        all.extend(&fresh);
    }
    all
}

fn regular(hir: &Hir, text: &str, from: Offsets) -> Offsets {
    match hir.kind() {
        HirKind::Empty => from,
        HirKind::Literal(literal) => {
            let starts = from.into_iter().filter(|&at| text.as_bytes()[at..].starts_with(&literal.0));
            starts.map(|at| at + literal.0.len()).collect()
        }
        HirKind::Class(class) => {
            let class = match class {
                Class::Unicode(class) => class.clone(),
                Class::Bytes(class) => class.to_unicode_class().expect("only ASCII bytes"),
            };
            let holds = |character: &char| class.iter().any(|range| (range.start()..=range.end()).contains(character));
            from.into_iter().filter_map(|at| Some(at + text[at..].chars().next().filter(holds)?.len_utf8())).collect()
        }
        HirKind::Look(look) => panic!("the tree holds the assertion {look:?}"),
        HirKind::Repetition(it) => repeat(from, it.min, it.max, |from| regular(&it.sub, text, from)),
        HirKind::Capture(group) => regular(&group.sub, text, from),
        HirKind::Concat(parts) => parts.iter().fold(from, |from, part| regular(part, text, from)),
        HirKind::Alternation(parts) => parts.iter().flat_map(|part| regular(part, text, from.clone())).collect(),
    }
}
