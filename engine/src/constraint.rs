//! A constraint: its source, and the machine that it compiles to.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, PoisonError};

use serde::{Deserialize, Serialize};

use crate::explain::{WiderConstraints, WiderMachines};
use crate::lexeme::text::TextLexeme;
use crate::limits::Stop;
use crate::machine::Machine;
use crate::memo::Identity;
use crate::{
    CompileError, CompileErrorKind, Diagnostic, Location, Spelling, Style, Vocabulary, grammar, limits, schema,
};

/// A constraint as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Source {
    /// The text of a JSON Schema.
    Schema(String),
    /// Any JSON object.
    JsonObject,
    /// A regex that the whole output must match, in the syntax of the `regex` crate, with lookaround. In the plain
    /// [`Spelling`], `\d` is ASCII.
    Regex(String),
    /// A grammar in GBNF or Lark; the dialect is detected.
    Grammar(String),
    /// One of these texts.
    Choice(Vec<String>),
}

impl Source {
    /// The text that a [`Location`] points into.
    pub fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Schema(text) | Self::Regex(text) | Self::Grammar(text) => text.into(),
            Self::JsonObject => r#"{"type": "object"}"#.into(),
            Self::Choice(options) => options.join("\n").into(),
        }
    }
}

/// A compiled constraint. It belongs to no vocabulary, and it can be shared between threads; clones are cheap.
///
/// ```
/// use railmask_engine::{Constraint, Source, Style};
///
/// let rating = Source::Schema(r#"{"type": "integer", "minimum": 1, "maximum": 5}"#.into());
/// let rating = Constraint::compile(&rating, &Style::default())?;
/// assert!(rating.check(b"4").is_ok());
/// assert_eq!(rating.check(b"45").unwrap_err().offset, 1);
/// # Ok::<(), railmask_engine::CompileError>(())
/// ```
#[derive(Clone)]
pub struct Constraint(Arc<Compiled>);

struct Compiled {
    machine: Machine,
    /// `None` for a composition.
    written: Option<Written>,
    /// The machine as it was narrowed for the last vocabulary.
    bound: Mutex<Option<(Identity, Arc<Machine>)>>,
    wider: WiderMachines,
    wider_constraints: WiderConstraints,
}

/// All that a constraint was compiled from. Warnings and explanations go back to it, so masks carry no provenance.
pub(crate) struct Written {
    pub source: Source,
    pub style: Style,
    pub documents: BTreeMap<String, String>,
}

impl Constraint {
    /// Does everything that can fail. Whatever cannot be enforced exactly is refused here.
    pub fn compile(source: &Source, style: &Style) -> Result<Self, CompileError> {
        Self::compile_with_documents(source, style, &BTreeMap::new())
    }

    /// Compiles a schema that refers to other documents. `documents` maps their URIs to their text. If one is absent,
    /// [`CompileError::missing_document`] names it.
    pub fn compile_with_documents(
        source: &Source,
        style: &Style,
        documents: &BTreeMap<String, String>,
    ) -> Result<Self, CompileError> {
        Self::compile_until(source, style, documents, &AtomicBool::new(false))
    }

    /// Like [`Constraint::compile_with_documents`], but gives up soon after another thread sets `stop`.
    pub fn compile_until(
        source: &Source,
        style: &Style,
        documents: &BTreeMap<String, String>,
        stop: &AtomicBool,
    ) -> Result<Self, CompileError> {
        let text = source.text();
        if text.len() > limits::SOURCE_BYTES {
            let message = format!("the constraint is larger than the limit of {} MiB", limits::SOURCE_BYTES >> 20);
            return Err(CompileError::new(CompileErrorKind::TooLarge, Diagnostic::new(message)));
        }
        let stop = Stop(stop);
        let machine = match source {
            Source::Schema(_) | Source::JsonObject => schema::compile(&text, documents, style, stop).map(Machine::Json),
            Source::Regex(regex) => compile_regex(regex, style.spelling, stop).map(Machine::text),
            Source::Choice(options) => compile_choice(options).map(Machine::text),
            Source::Grammar(source) => {
                grammar::compile(grammar::Input { source, style, documents }, stop).map(Machine::Grammar)
            }
        };
        let machine = machine.map_err(|error| if stop.is_set() { CompileError::stopped() } else { error })?;
        Ok(Self::new(
            machine,
            Some(Written { source: source.clone(), style: style.clone(), documents: documents.clone() }),
        ))
    }

    pub(crate) fn new(machine: Machine, written: Option<Written>) -> Self {
        let (wider, wider_constraints) = Default::default();
        Self(Arc::new(Compiled { machine, written, bound: Mutex::new(None), wider, wider_constraints }))
    }

    /// What is probably a mistake, though it compiles: a misspelt keyword, a branch that can never be taken. This is a
    /// pass of its own, which takes about as long as compiling.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        match self.written() {
            Some(Written { source: Source::Schema(text), style, documents }) => {
                schema::warnings(text, documents, style)
            }
            Some(Written { source: Source::Grammar(source), style, documents }) => {
                grammar::warnings(grammar::Input { source, style, documents })
            }
            _ => Vec::new(),
        }
    }

    pub(crate) fn machine(&self) -> &Machine {
        &self.0.machine
    }

    pub(crate) fn written(&self) -> Option<&Written> {
        self.0.written.as_ref()
    }

    pub(crate) fn wider_machines(&self) -> &WiderMachines {
        &self.0.wider
    }

    pub(crate) fn wider_constraints(&self) -> &WiderConstraints {
        &self.0.wider_constraints
    }

    /// The machine for one vocabulary, or why that vocabulary cannot write the constraint.
    pub(crate) fn bind(&self, vocabulary: &Vocabulary) -> Result<Arc<Machine>, String> {
        let identity = vocabulary.index().alphabet().identity();
        let mut bound = self.0.bound.lock().unwrap_or_else(PoisonError::into_inner);
        match &*bound {
            Some((known, machine)) if *known == identity => Ok(machine.clone()),
            _ => Ok(bound.insert((identity, Arc::new(self.0.machine.bind(vocabulary)?))).1.clone()),
        }
    }
}

impl fmt::Debug for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Constraint")
            .field("source", &self.written().map(|written| &written.source))
            .finish_non_exhaustive()
    }
}

fn compile_regex(regex: &str, spelling: Spelling, stop: Stop<'_>) -> Result<TextLexeme, CompileError> {
    // `/…/i` can be read as JavaScript's literal, or as a regex for slashes. `/a/` could well be a path, so only flags
    // or anchors inside the slashes make it ambiguous enough to stop for.
    if let Some((body, flags)) = regex.strip_prefix('/').and_then(|rest| rest.rsplit_once('/'))
        && !body.is_empty()
        && flags.len() <= 3
        && flags.chars().all(|flag| "gimsu".contains(flag))
        && (body.starts_with('^')
            || body.ends_with('$')
            || (!flags.is_empty() && !body.replace("\\/", "").contains('/')))
    {
        let kept: String = flags.chars().filter(|flag| "ims".contains(*flag)).collect();
        let prefix = if kept.is_empty() { kept } else { format!("(?{kept})") };
        let diagnostic = Diagnostic::new("this looks like a regex literal, with slashes around it")
            .at(Location::new(regex, 0..1), "");
        let help =
            format!("write `{prefix}{body}`; or, if the text is to begin with a slash, write `[/]` for the first");
        return Err(CompileError::new(CompileErrorKind::Malformed, diagnostic.help(help)));
    }
    TextLexeme::from_regex_until(regex, spelling, stop).or_else(|error| match error.kind() {
        // Style yields where it would leave nothing.
        CompileErrorKind::Unsatisfiable => TextLexeme::from_regex_until(regex, Spelling::Any, stop),
        _ => Err(error),
    })
}

fn compile_choice(options: &[String]) -> Result<TextLexeme, CompileError> {
    let refusal = |kind, message: String, help| CompileError::new(kind, Diagnostic::new(message).help(help));
    TextLexeme::from_choice(options.iter().map(String::as_str))
        .map_err(|limit| {
            refusal(
                CompileErrorKind::TooLarge,
                format!("these choices need {limit}"),
                "use the \"enum\" of a JSON Schema",
            )
        })?
        .ok_or_else(|| {
            refusal(
                CompileErrorKind::Unsatisfiable,
                "there is nothing to choose from".into(),
                "give at least one choice",
            )
        })
}
