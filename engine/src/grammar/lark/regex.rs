//! Lark's `/regex/flags`.

use regex_syntax::hir::{Dot, Hir, HirKind, Look};

use super::Parser;
use crate::grammar::regex::{Written, without_anchors};
use crate::grammar::scanner::{DiagnosticBuilder, Parsed, is_line_break};
use crate::grammar::syntax::{ExprKind, Span};
use crate::{CompileErrorKind, Spelling};

impl<'a> Parser<'a> {
    #[inline(never)]
    pub(super) fn regex(&mut self) -> Parsed<'a, ExprKind> {
        let (body, flags) = self.delimit()?;
        let (source, span, is_plain) =
            (self.scanner.source, body.start - 1..self.scanner.at, self.spelling == Spelling::Plain);
        let (offset, is_rust) = (Some(body.start), self.is_llguidance);
        let written = Written { text: &source[body], flags, is_rust, is_plain, span: span.clone(), offset };
        written.parse(&mut self.scanner, &mut |hir| {
            let diagnostic = |message| DiagnosticBuilder::new(source, span.clone(), message);
            if hir.properties().look_set().is_empty() {
                return Ok(hir);
            } else if is_plain && asks_for_line_break(&hir) {
                let message =
                    "under the flag m, `^` and `$` ask for a line break outside the terminal, which is not supported";
                let help = "remove the anchor, and write the line break in the rules";
                return Err(diagnostic(message).kind(CompileErrorKind::Unenforceable).help(help));
            }
            let inner = without_anchors(hir.clone());
            if inner != hir {
                let message = "`^` and `$` are read as the ends of this terminal, not of the output";
                self.warnings
                    .add(|| diagnostic(message).help("remove them: a regex always matches the whole terminal"));
            }
            Ok(inner)
        })
    }

    /// Steps over the regex, and returns the span between its slashes, and its flags.
    fn delimit(&mut self) -> Parsed<'a, (Span, &'a str)> {
        let start = self.scanner.at;
        self.scanner.bump();
        while self.scanner.peek().is_some_and(|character| character != '/') {
            self.scanner.eat("\\");
            self.scanner.bump();
        }
        let body = start + 1..self.scanner.at;
        let closed = self.scanner.eat("/");
        let flags = self.scanner.eat_while(|character| "imsux".contains(character));
        let line_break = self.scanner.source[body.clone()].find(is_line_break);
        if !closed || (line_break.is_some() && !flags.contains('x')) {
            let end = line_break.map_or(body.end, |at| body.start + at);
            let diagnostic = self.scanner.diagnostic(start..end, "this regex is not closed on its line");
            return Err(diagnostic.help("write \\/ for a slash; only a regex with the flag x may take several lines"));
        }
        if self.scanner.peek().is_some_and(|character| character.is_ascii_lowercase()) {
            return Err(self.scanner.expected("a space or a flag").help("the flags are i, m, s, u and x"));
        }
        Ok((body, flags))
    }
}

/// Whether `hir` has a line anchor, other than the `$` of `.*$`, which adds nothing to a greedy `.*`.
fn asks_for_line_break(hir: &Hir) -> bool {
    let takes_line = |hir: &Hir| matches!(hir.kind(), HirKind::Repetition(it) if it.greedy && it.max.is_none() && *it.sub == Hir::dot(Dot::AnyCharExceptLF));
    let looks = hir.properties().look_set();
    looks.contains(Look::StartLF)
        || (looks.contains(Look::EndLF) && !hir.kind().subs().iter().rev().nth(1).is_some_and(takes_line))
}
