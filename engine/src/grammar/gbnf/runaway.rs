//! Finds the literal or class that was left open.
//!
//! In GBNF both may hold line breaks. So a missing `"` or `]` is no error where it is missing: the piece runs on to the
//! next such character, and what fails is some later line that is correct.

use crate::grammar::scanner::{DiagnosticBuilder, is_line_break, is_name_character};
use crate::grammar::syntax::Span;

/// What the literals and classes read so far show.
#[derive(Default)]
pub(super) struct Runaways {
    /// The latest literal whose closing quote a name follows at once, as in `"a | "b"`.
    suspect: Option<usize>,
    /// The start of the first piece that holds a line break.
    first: Option<usize>,
    /// The end of the latest such piece.
    end: usize,
    /// Whether one of them holds what looks like more of the grammar.
    pub holds_grammar: bool,
}

impl Runaways {
    /// Notes a literal or a class, and returns whether it is the first that seems to have swallowed a rule.
    pub fn note(&mut self, source: &str, span: Span) -> bool {
        let piece = &source[span.clone()];
        let Some((_, later_lines)) = piece.split_once(is_line_break) else {
            if piece.starts_with('"') && source[span.end..].starts_with(is_name_character) {
                self.suspect = Some(span.start);
            }
            return false;
        };
        if self.first.is_none() {
            let on_this_line = |&at: &usize| piece.starts_with('"') && !source[at..span.start].contains(is_line_break);
            self.first = Some(self.suspect.filter(on_this_line).unwrap_or(span.start));
        }
        self.end = span.end;
        let goes_on = later_lines.lines().any(|line| line.trim_start().starts_with('|'));
        let is_first = !self.holds_grammar && (goes_on || later_lines.contains("::="));
        self.holds_grammar |= is_first;
        is_first
    }

    /// The piece that is probably open, as a diagnostic.
    pub fn diagnostic<'a>(&self, source: &'a str) -> Option<DiagnosticBuilder<'a>> {
        let start = self.first?;
        let line = source[start..].split(is_line_break).next()?;
        let (what, end) = if line.starts_with('"') { ("literal", '"') } else { ("class", ']') };
        let message = format!("this {what} is not closed on its line");
        let diagnostic = DiagnosticBuilder::new(source, start..start + line.len(), message);
        Some(diagnostic.help(format!("add the missing `{end}`; for a line break inside it, write \\n")))
    }

    /// `error`, or the open piece that is its likely cause.
    pub fn blame<'a>(&self, source: &'a str, error: DiagnosticBuilder<'a>) -> DiagnosticBuilder<'a> {
        let follows_on_its_line = source.get(self.end..error.offset()).is_some_and(|gap| !gap.contains(is_line_break));
        self.diagnostic(source).filter(|_| self.holds_grammar || follows_on_its_line).unwrap_or(error)
    }
}
