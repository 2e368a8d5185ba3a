//! Errors and warnings about a constraint's source, as data.
//!
//! The engine says what and where; drawing the underline is left to the command line and the page.

use std::fmt;
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::limits::TooLarge;

/// A place in a constraint's source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Location {
    /// The URI of the referenced document that holds the place; `None` for the constraint's own source.
    pub document: Option<String>,
    /// The bytes of the source. For a choice, the source is its options joined by line breaks.
    pub span: Range<usize>,
    /// The line of the span's start, from 1.
    pub line: usize,
    /// The column of the span's start, from 1, in characters.
    pub column: usize,
    /// The JSON pointer, in a schema.
    pub pointer: Option<String>,
}

impl Location {
    pub(crate) fn new(source: &str, span: Range<usize>) -> Self {
        let span = source.floor_char_boundary(span.start)..source.ceil_char_boundary(span.end.max(span.start));
        let before = &source[..span.start];
        let line_start = before.rfind('\n').map_or(0, |at| at + 1);
        Self {
            document: None,
            line: before.bytes().filter(|&byte| byte == b'\n').count() + 1,
            column: before[line_start..].chars().count() + 1,
            span,
            pointer: None,
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(document) = &self.document {
            write!(f, "{document}, ")?;
        }
        write!(f, "line {}, column {}", self.line, self.column)?;
        match self.pointer.as_deref() {
            None | Some("") => Ok(()),
            Some(pointer) => write!(f, " ({pointer})"),
        }
    }
}

/// A place in the source, and what is to be said about it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Label {
    /// The place.
    pub location: Location,
    /// A few words to show beside the underline. May be empty.
    pub note: String,
}

/// An error or a warning: what, where, and what to do.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Diagnostic {
    /// What is wrong.
    pub message: String,
    /// Where, the main place first. Empty when the cause is not in the source, as for a style option.
    pub labels: Vec<Label>,
    /// What the user can do about it.
    pub help: Option<String>,
}

impl Diagnostic {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), labels: Vec::new(), help: None }
    }

    pub(crate) fn at(mut self, location: Location, note: impl Into<String>) -> Self {
        self.labels.push(Label { location, note: note.into() });
        self
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.help = Some(help.into());
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        for Label { location, note } in &self.labels {
            write!(f, "; at {location}")?;
            if !note.is_empty() {
                write!(f, ": {note}")?;
            }
        }
        match &self.help {
            Some(help) => write!(f, "; help: {help}"),
            None => Ok(()),
        }
    }
}

/// Why a constraint was refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum CompileErrorKind {
    /// The source is not a well-formed schema, regex or grammar.
    Malformed,
    /// No text satisfies it.
    Unsatisfiable,
    /// It cannot be enforced token by token.
    Unenforceable,
    /// It is past a size limit.
    TooLarge,
    /// The caller asked [`Constraint::compile_until`](crate::Constraint::compile_until) to stop.
    Stopped,
    /// Other constraints are using the [`Compiler`](crate::Compiler)'s memory. It may compile once they are dropped.
    OutOfMemory,
}

/// A constraint that cannot be compiled.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{diagnostic}")]
pub struct CompileError {
    kind: CompileErrorKind,
    diagnostic: Box<Diagnostic>,
    missing_document: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    source_index: Option<usize>,
}

impl CompileError {
    pub(crate) fn new(kind: CompileErrorKind, diagnostic: Diagnostic) -> Self {
        Self { kind, diagnostic: Box::new(diagnostic), missing_document: None, source_index: None }
    }

    pub(crate) fn stopped() -> Self {
        Self::new(CompileErrorKind::Stopped, Diagnostic::new("compiling was stopped"))
    }

    /// The error for a limit that has no place in the source.
    pub(crate) fn too_large(limit: TooLarge) -> Self {
        Self::new(CompileErrorKind::TooLarge, Diagnostic::new(format!("this constraint needs {limit}")))
    }

    pub(crate) fn help(mut self, help: impl Into<String>) -> Self {
        self.diagnostic.help = Some(help.into());
        self
    }

    pub(crate) fn diagnostic_mut(&mut self) -> &mut Diagnostic {
        &mut self.diagnostic
    }

    pub(crate) fn with_missing_document(mut self, document: String) -> Self {
        self.missing_document = Some(document);
        self
    }

    /// The URI of the document that a `$ref` names and that was not supplied, if that is the cause. A caller can load
    /// it and try again with [`Constraint::compile_with_documents`](crate::Constraint::compile_with_documents).
    pub fn missing_document(&self) -> Option<&str> {
        self.missing_document.as_deref()
    }

    pub(crate) fn in_source(self, index: usize) -> Self {
        Self { source_index: Some(index), ..self }
    }

    /// Which of a composition's [sources](crate::ConstraintSpec::sources) was refused. The locations point into that.
    pub fn source_index(&self) -> Option<usize> {
        self.source_index
    }

    /// The kind of refusal.
    pub fn kind(&self) -> CompileErrorKind {
        self.kind
    }

    /// What is wrong, where in the source, and what to do about it.
    pub fn diagnostic(&self) -> &Diagnostic {
        &self.diagnostic
    }
}
