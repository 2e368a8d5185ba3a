//! Draws the engine's errors, warnings and explanations, with the source underlined.
//!
//! What is returned has colour codes, so it goes out through `print_styled` or `eprint_styled`.

use std::collections::BTreeMap;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use railmask_engine::{Cause, Diagnostic, Location, Rejection, Style};

use super::terminal::printable;

/// A text, and what messages call it.
#[derive(Clone, Default)]
pub(super) struct Named {
    pub name: String,
    pub text: String,
}

/// The texts that a [`Location`] can point into.
#[derive(Clone, Default)]
pub(super) struct Sources {
    pub main: Named,
    /// Referenced documents, by their URI.
    pub documents: BTreeMap<String, Named>,
}

impl Sources {
    pub fn diagnostic(&self, level: Level<'_>, diagnostic: &Diagnostic) -> String {
        let mut parts = vec![title(level.clone(), &diagnostic.message)];
        parts.extend(diagnostic.labels.iter().map(|label| self.place(level.clone(), &label.location, &label.note)));
        parts.extend(diagnostic.help.iter().map(|help| title(Level::HELP, help)));
        parts.join("\n")
    }

    /// Where in `output` the fault is, and what forbids it. `verdict` stands where `error` would.
    pub fn rejection(&self, verdict: &str, output: &Named, rejection: &Rejection) -> String {
        let note = if rejection.offset >= output.text.len() { "the text ends here" } else { "" };
        let span = rejection.offset..rejection.offset + 1;
        let mut parts = vec![
            title(Level::ERROR.with_name(verdict), &rejection.message),
            underline(Level::ERROR, output, span, rejection.path.as_deref(), note),
        ];
        match &rejection.cause {
            Cause::Source { location, keyword } => {
                let what = keyword.as_ref().map_or("the constraint".into(), |keyword| format!("`{keyword}`"));
                parts.push(self.excerpt(&format!("{what} says so here"), location));
            }
            Cause::Style { option } => {
                let flag = Style::exact().flag(*option);
                parts.push(title(Level::HELP, &format!("pass `{flag}`, or `--exact` to allow every valid text")));
            }
            _ => {}
        }
        parts.join("\n")
    }

    /// One piece of the source under a heading.
    pub fn excerpt(&self, heading: &str, location: &Location) -> String {
        format!("{}\n{}", title(Level::NOTE, heading), self.place(Level::NOTE, location, ""))
    }

    fn place(&self, level: Level<'_>, location: &Location, note: &str) -> String {
        match location.document.as_ref().map_or(Some(&self.main), |uri| self.documents.get(uri)) {
            Some(source) => underline(level, source, location.span.clone(), location.pointer.as_deref(), note),
            // A document that the engine has built in has a place, but no text here.
            None => printable(&format!(" --> {location} {note}")),
        }
    }
}

fn title(level: Level<'_>, text: &str) -> String {
    Renderer::styled().render(&[Group::with_title(level.primary_title(text))])
}

fn underline(level: Level<'_>, source: &Named, span: Range<usize>, pointer: Option<&str>, note: &str) -> String {
    let Named { name, text } = source;
    let span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end.max(span.start));
    let annotation = AnnotationKind::Primary.span(span).label(Some(note).filter(|note| !note.is_empty()));
    let snippet = Snippet::source(text).path(printable(name)).annotation(annotation);
    let drawn = Renderer::styled().render(&[Group::with_level(level).element(snippet)]);
    // The renderer has no place for a pointer. Its first line is the one with the file's name.
    match pointer.filter(|pointer| !pointer.is_empty()) {
        Some(pointer) => drawn.replacen('\n', &format!(" ({})\n", printable(pointer)), 1),
        None => drawn,
    }
}
