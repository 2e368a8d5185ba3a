//! A regex inside a grammar of either dialect, as a leaf of the syntax tree.

use regex_syntax::hir::{Hir, HirKind, Look};

use super::scanner::{DiagnosticBuilder, Parsed, Scanner};
use super::syntax::{ExprKind, Span};
use crate::CompileErrorKind;
use crate::automata::ecma::PatternError;
use crate::automata::perl_classes::{self, ClassSemantics};
use crate::automata::regex::{Regex, Syntax};
use crate::automata::weight;

const MAX_NESTING: u32 = 100;

/// A lazy repeat is rewritten as a much longer regex, so it counts as this many parts of the grammar.
const LAZY_REPEAT_PARTS: usize = 500;

/// A regex as a grammar has it.
pub(super) struct Written<'t> {
    pub text: &'t str,
    pub flags: &'t str,
    pub is_rust: bool,
    /// Whether `\d`, `\w` and `\s` hold only what they do both in Python and to their author.
    pub is_plain: bool,
    pub span: Span,
    /// The offset of `text` in the grammar, if it stands there as it is.
    pub offset: Option<usize>,
}

impl Written<'_> {
    /// `adjust` sees the regex before it becomes the leaf.
    pub fn parse<'a>(
        &self,
        scanner: &mut Scanner<'a>,
        adjust: &mut dyn FnMut(Hir) -> Parsed<'a, Hir>,
    ) -> Parsed<'a, ExprKind> {
        let source = scanner.source;
        let refusal = |PatternError { kind, span, reason, help }| {
            let span = self.offset.map_or(self.span.clone(), |offset| offset + span.start..offset + span.end);
            let message = match kind {
                CompileErrorKind::Malformed => format!("this regex is malformed: {reason}"),
                _ => format!("this regex cannot be used: {reason}"),
            };
            let diagnostic = DiagnosticBuilder::new(source, span, message).kind(kind);
            if help.is_empty() { diagnostic } else { diagnostic.help(help) }
        };
        scanner.count_parts(weight::parts(self.text, self.flags.contains('i')), &self.span)?;
        let syntax = Syntax { flags: self.flags, is_rust: self.is_rust, max_nesting: MAX_NESTING };
        let mut regex = Regex::parse(self.text, syntax).map_err(refusal)?;
        if let Some(at) = regex.translation.possessive {
            let (kind, reason) = (CompileErrorKind::Unenforceable, "a possessive repeat is not supported".into());
            return Err(refusal(PatternError { kind, span: at..at + 1, reason, help: "remove this `+`" }));
        }
        scanner.count_parts(regex.translation.lazy_repeats * LAZY_REPEAT_PARTS, &self.span)?;
        if self.is_plain {
            perl_classes::narrow(&mut regex.tree, ClassSemantics::Python);
        }
        let hir = adjust(regex.hir().map_err(refusal)?)?;
        if regex.translation.is_plain() && hir.properties().look_set().is_empty() {
            return Ok(ExprKind::Regular(hir));
        }
        let pattern = regex.pattern(&hir, &scanner.cx().meter()).map_err(refusal)?;
        scanner.count_parts(pattern.bytes() / weight::PART_BYTES, &self.span)?;
        Ok(ExprKind::Pattern(pattern))
    }
}

/// `hir` without a `^` at its start and a `$` at its end.
pub(super) fn without_anchors(hir: Hir) -> Hir {
    let is = |hir: &Hir, looks: [Look; 2]| matches!(hir.kind(), HirKind::Look(look) if looks.contains(look));
    let HirKind::Concat(parts) = hir.kind() else { return hir };
    let first = usize::from(is(&parts[0], [Look::Start, Look::StartLF]));
    let end = parts.len() - usize::from(is(&parts[parts.len() - 1], [Look::End, Look::EndLF]));
    Hir::concat(parts[first..end].to_vec())
}
