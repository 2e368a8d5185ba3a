//! A [`Constraint`]: compiling each kind of source to its machine, and composing constraints (`compose`).

mod compose;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::Source;
use crate::automata::text::TextLexeme;
use crate::matcher::{Compiled, Machine};
use crate::source::CompileInput;
use crate::util::limits;
use crate::util::limits::CancelFlag;
use crate::{CompileError, CompileErrorKind, Diagnostic, Location, Spelling, Style, grammar, schema};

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
pub struct Constraint(pub(crate) Arc<Compiled>);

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
        if text.len() > limits::MAX_SOURCE_BYTES {
            let message = format!("the constraint is larger than the limit of {} MiB", limits::MAX_SOURCE_BYTES >> 20);
            return Err(CompileError::new(CompileErrorKind::TooLarge, Diagnostic::new(message)));
        }
        let stop = CancelFlag(stop);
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
            Some(CompileInput { source: source.clone(), style: style.clone(), documents: documents.clone() }),
        ))
    }

    pub(crate) fn new(machine: Machine, input: Option<CompileInput>) -> Self {
        Self(Compiled::new(machine, input))
    }

    /// What is probably a mistake, though it compiles: a misspelt keyword, a branch that can never be taken. This is a
    /// pass of its own, which takes about as long as compiling.
    pub fn warnings(&self) -> Vec<Diagnostic> {
        match self.input() {
            Some(CompileInput { source: Source::Schema(text), style, documents }) => {
                schema::warnings(text, documents, style)
            }
            Some(CompileInput { source: Source::Grammar(source), style, documents }) => {
                grammar::warnings(grammar::Input { source, style, documents })
            }
            _ => Vec::new(),
        }
    }

    pub(crate) fn machine(&self) -> &Machine {
        self.0.machine()
    }

    pub(crate) fn input(&self) -> Option<&CompileInput> {
        self.0.input()
    }
}

impl fmt::Debug for Constraint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

fn compile_regex(regex: &str, spelling: Spelling, stop: CancelFlag<'_>) -> Result<TextLexeme, CompileError> {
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
        // If the plain spelling leaves no text, every spelling is allowed.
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
