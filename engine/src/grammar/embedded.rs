//! Schemas and grammars inside a grammar. Each is compiled from its own text, and what is said about it is moved into the grammar's.

use std::sync::Arc;

use super::lower::Input;
use super::syntax::{Expr, ExprKind, Grammar, Span};
use crate::matcher::{Compiled, Machine, Origin};
use crate::source::CompileInput;
use crate::util::context::CompileContext;
use crate::util::sort::CompactSort;
use crate::{CompileError, Diagnostic, Location, Source, schema};

/// The span of the text inside, if `expr` is a `%json` or a `%lark`.
fn span(expr: &Expr) -> Option<Span> {
    if let ExprKind::Json(span) | ExprKind::Lark(span) = &expr.kind { Some(span.clone()) } else { None }
}

pub(super) fn compile(input: Input<'_>, expr: &Expr, cx: &CompileContext<'_>) -> Result<Arc<Compiled>, CompileError> {
    let span = span(expr).unwrap_or_default();
    let Input { source, style, documents } = input;
    let text = &source[span.clone()];
    let (source, machine) = match expr.kind {
        ExprKind::Lark(_) => {
            (Source::Grammar(text.into()), super::compile(Input { source: text, ..input }, cx).map(Machine::Grammar))
        }
        _ => (Source::Schema(text.into()), schema::compile(text, documents, style, cx).map(Machine::Json)),
    };
    let origin = Origin::Source(Arc::new(CompileInput::new(source, style.clone(), documents.clone())));
    let compiled = machine.and_then(|machine| Compiled::new(cx, machine, origin));
    compiled.map_err(|mut error| {
        shift_all(error.diagnostic_mut(), input.source, span.start);
        error
    })
}

pub(super) fn warnings(grammar: &Grammar, input: Input<'_>, cx: &CompileContext<'_>) -> Vec<Diagnostic> {
    let mut spans: Vec<Span> = grammar.rules.iter().flat_map(|rule| rule.body.walk()).filter_map(span).collect();
    spans.compact_sort_by_key(|span| span.start);
    spans.dedup();
    let of = |span: Span| {
        // The text of a schema has its braces, and that of a grammar has not.
        let mut warnings = match &input.source[span.clone()] {
            text if text.starts_with('{') => schema::warnings(text, input.documents, input.style, cx),
            source => super::warnings(Input { source, ..input }, cx),
        };
        warnings.iter_mut().for_each(|warning| shift_all(warning, input.source, span.start));
        warnings
    };
    spans.into_iter().flat_map(of).collect()
}

fn shift_all(diagnostic: &mut Diagnostic, source: &str, start: usize) {
    diagnostic.labels.iter_mut().for_each(|label| shift(&mut label.location, source, start));
}

/// Moves a location in the text that starts at `start` of the grammar's `source` into that source.
pub(crate) fn shift(location: &mut Location, source: &str, start: usize) {
    if location.document.is_none() {
        let span = start + location.span.start..start + location.span.end;
        *location = Location { pointer: location.pointer.take(), ..Location::new(source, span) };
    }
}
