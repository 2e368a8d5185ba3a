//! Parses a `--regex`: the syntax of the `regex` crate, and lookaround.
//!
//! `regex-syntax` recognises lookaround only to refuse it. So each opening that it stops at is overwritten with a plain
//! one of the same length, and the group is then given the operator as its name, which no user's group can have.

use std::ops::Range;

use regex_syntax::ast::{self, Ast, ErrorKind};
use regex_syntax::hir::translate::Translator;

use super::pattern::Pattern;
use super::perl_classes::{self, ClassSemantics};
use super::weight;
use crate::util::context::CompileContext;
use crate::util::limits::{self, TooLarge};
use crate::{CompileError, CompileErrorKind, Diagnostic, Location, Spelling};

/// Each lookaround costs one more parse of the regex, so it may have at most this many.
const MAX_LOOKAROUNDS: usize = 100;

pub(super) fn parse(regex: &str, spelling: Spelling, cx: &CompileContext<'_>) -> Result<Pattern, CompileError> {
    let refusal = |kind, span: &ast::Span, reason: String| {
        let diagnostic = Diagnostic::new("this regex cannot be used").at(Location::new(regex, range(span)), reason);
        let error = CompileError::new(kind, diagnostic);
        if kind == CompileErrorKind::Unenforceable { error.help("list the alternatives instead") } else { error }
    };
    TooLarge::check(weight::parts(regex, false), limits::MAX_PARTS, "parts").map_err(|limit| {
        let error = CompileError::new(CompileErrorKind::TooLarge, Diagnostic::new(format!("this regex has {limit}")));
        error.help(
            "for a long list of texts, use the \"enum\" of a JSON Schema; a class such as \\w counts as many parts",
        )
    })?;
    let (mut text, mut lookarounds) = (regex.to_owned(), Vec::new());
    let mut tree = loop {
        let error = match ast::parse::ParserBuilder::new().empty_min_range(true).build().parse(&text) {
            Ok(tree) => break tree,
            Err(error) => error,
        };
        let (kind, reason) = match error.kind() {
            ErrorKind::UnsupportedLookAround if lookarounds.len() < MAX_LOOKAROUNDS && !cx.is_aborted() => {
                let opening = range(error.span());
                lookarounds.push((opening.start, regex[opening.clone()].rsplit('?').next().unwrap_or_default()));
                text.replace_range(opening.clone(), &format!("(({})", "|".repeat(opening.len() - 3)));
                continue;
            }
            ErrorKind::UnsupportedLookAround => {
                (CompileErrorKind::TooLarge, format!("more than {MAX_LOOKAROUNDS} lookarounds"))
            }
            ErrorKind::UnsupportedBackreference => {
                (CompileErrorKind::Unenforceable, "a back-reference needs unbounded memory".into())
            }
            ErrorKind::NestLimitExceeded(_) => (CompileErrorKind::TooLarge, error.kind().to_string()),
            _ => (CompileErrorKind::Malformed, error.kind().to_string()),
        };
        return Err(refusal(kind, error.span(), reason));
    };
    name_lookarounds(&mut tree, &lookarounds, false).map_err(|span| {
        refusal(
            CompileErrorKind::Unenforceable,
            &span,
            "a lookbehind can hold no lookahead, and no assertion but `\\A`".into(),
        )
    })?;
    if spelling == Spelling::Plain {
        perl_classes::narrow(&mut tree, ClassSemantics::AsciiDigits);
    }
    let hir = Translator::new().translate(&text, &tree);
    hir.map(|hir| Pattern::from_hir(&hir))
        .map_err(|error| refusal(CompileErrorKind::Malformed, error.span(), error.kind().to_string()))
}

fn range(span: &ast::Span) -> Range<usize> {
    span.start.offset..span.end.offset
}

/// Gives each group that stands for a lookaround its operator as a name. The error is the span of something inside a
/// lookbehind that may look ahead, as even `^` does under some flags.
fn name_lookarounds(tree: &mut Ast, lookarounds: &[(usize, &str)], in_lookbehind: bool) -> Result<(), ast::Span> {
    match tree {
        Ast::Group(group) => {
            let operator = lookarounds.iter().find(|found| found.0 == group.span.start.offset).map(|found| found.1);
            let looks_behind = operator.is_some_and(|operator| operator.starts_with('<'));
            if let Some(operator) = operator {
                if in_lookbehind && !looks_behind {
                    return Err(group.span);
                }
                let name = ast::CaptureName {
                    span: group.span,
                    name: operator.into(),
                    index: group.capture_index().unwrap_or(0),
                };
                group.kind = ast::GroupKind::CaptureName { starts_with_p: false, name };
            }
            name_lookarounds(&mut group.ast, lookarounds, in_lookbehind || looks_behind)
        }
        Ast::Assertion(assertion) if in_lookbehind && assertion.kind != ast::AssertionKind::StartText => {
            Err(assertion.span)
        }
        Ast::Repetition(repetition) => name_lookarounds(&mut repetition.ast, lookarounds, in_lookbehind),
        Ast::Alternation(choice) => {
            choice.asts.iter_mut().try_for_each(|part| name_lookarounds(part, lookarounds, in_lookbehind))
        }
        Ast::Concat(sequence) => {
            sequence.asts.iter_mut().try_for_each(|part| name_lookarounds(part, lookarounds, in_lookbehind))
        }
        _ => Ok(()),
    }
}
