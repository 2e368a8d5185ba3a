//! A [`Constraint`]: compiling each kind of source to its machine, composing constraints (`compose`), and the
//! [`Compiler`] that owns the caches and the limits (`compiler`). `markup_reader` gives back the JSON of arguments
//! in a markup.

mod compiler;
mod compose;
mod markup_reader;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

pub use compiler::{Compiler, MemoryUse};
pub use markup_reader::MarkupReader;

use crate::automata::alphabet::Alphabet;
use crate::automata::text::TextLexeme;
use crate::grammar::tag;
use crate::matcher::{Compiled, Machine, Origin};
use crate::source::CompileInput;
use crate::source::spec::Node;
use crate::util::context::{CompileContext, NEVER_STOPPED};
use crate::util::limits::in_words;
use crate::util::memory::{Memory, Pool};
use crate::{CompileError, CompileErrorKind, ConstraintSpec, Diagnostic, Location, Source, Spelling, Style};
use crate::{grammar, schema};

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
pub struct Constraint(pub(crate) Arc<Compiled>, pub(crate) Arc<Memory>);

impl Constraint {
    /// Does everything that can fail. Whatever cannot be enforced exactly is refused here. It uses
    /// [`Compiler::shared`], which has no limit on memory.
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
        Self::compile_until(source, style, documents, &NEVER_STOPPED)
    }

    /// Like [`Constraint::compile_with_documents`], but gives up soon after another thread sets `stop`.
    pub fn compile_until(
        source: &Source,
        style: &Style,
        documents: &BTreeMap<String, String>,
        stop: &AtomicBool,
    ) -> Result<Self, CompileError> {
        let spec = ConstraintSpec::with_documents(source.clone(), style.clone(), documents.clone());
        Compiler::shared().compile_uncached(&spec, stop)
    }

    /// What it was made from, as data from which a [`Compiler`] makes it again.
    pub fn spec(&self) -> ConstraintSpec {
        match self.0.origin() {
            Origin::Source(input) => ConstraintSpec::of(Node::Compile(input.clone())),
            Origin::Composition(spec, _) => spec.clone(),
        }
    }

    /// The constraint of each source in a composition, or else this constraint itself.
    pub fn sources(&self) -> Vec<Self> {
        match self.0.origin() {
            Origin::Source(_) => vec![self.clone()],
            Origin::Composition(_, sources) => sources.iter().map(|it| Self(it.clone(), self.1.clone())).collect(),
        }
    }

    /// What is probably a mistake, though it compiles: a misspelt keyword, a branch that can never be taken. This is a
    /// pass of its own, which takes about as long as compiling, the first time. A composition has none: ask its
    /// [sources](Self::sources).
    pub fn warnings(&self) -> Vec<Diagnostic> {
        warnings(&self.0)
    }

    /// The habits in a schema that make a model's answers worse, each with a fix: an answer before its reasoning, a
    /// required field that cannot be absent, an `enum` with no way out. Other constraints have none.
    ///
    /// ```
    /// use railmask_engine::{Constraint, Source, Style};
    ///
    /// let schema = r#"{"properties": {"answer": {"type": "integer"}, "reasoning": {"type": "string"}}}"#;
    /// let advice = Constraint::compile(&Source::Schema(schema.into()), &Style::default())?.advice();
    /// assert!(advice[0].message.starts_with(r#""answer" comes before "reasoning""#));
    /// # Ok::<(), railmask_engine::CompileError>(())
    /// ```
    pub fn advice(&self) -> Vec<Diagnostic> {
        match self.input() {
            Some(CompileInput { source: Source::Schema(text), documents, .. }) => {
                schema::advice(text, documents, &self.0.context())
            }
            _ => Vec::new(),
        }
    }

    /// Where its guides cache their masks.
    #[inline]
    pub(crate) fn mask_pool(&self) -> &Pool {
        &self.1.masks
    }

    #[cfg(test)]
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

fn warnings(constraint: &Compiled) -> Vec<Diagnostic> {
    let Some(CompileInput { source, style, documents, .. }) = constraint.input() else { return Vec::new() };
    constraint.warnings(|cx| match (source, constraint.machine()) {
        (Source::Schema(text), _) => schema::warnings(text, documents, style, cx),
        (Source::Grammar(source), _) => grammar::warnings(grammar::Input { source, style, documents }, cx),
        (Source::StructuralTag(source), Machine::Grammar(machine)) => tag::warnings(source, machine, cx, &warnings),
        _ => Vec::new(),
    })
}

/// Compiles a source inside a composition or a structural tag. Those often share one, as requests share their tools.
fn compile_part(cx: &CompileContext<'_>, input: &Arc<CompileInput>) -> Result<Arc<Compiled>, CompileError> {
    match cx.limits.cached_constraints {
        0 => compile_source(cx, input),
        _ => cx.cached(("source", input), || compile_source(cx, input)),
    }
}

fn compile_source(cx: &CompileContext<'_>, input: &Arc<CompileInput>) -> Result<Arc<Compiled>, CompileError> {
    let CompileInput { source, style, documents, writing } = &**input;
    let (text, limit) = (source.text(), cx.limits.source_bytes);
    if text.len() > limit {
        let message = format!("the constraint is larger than the limit of {}", in_words(limit));
        return Err(CompileError::new(CompileErrorKind::TooLarge, Diagnostic::new(message)));
    }
    let machine = match source {
        Source::Schema(_) if !writing.is_default() => Machine::written(cx, input, Alphabet::complete()),
        Source::Schema(_) | Source::JsonObject => schema::compile(&text, documents, style, cx).map(Machine::Json),
        Source::Regex(regex) => compile_regex(cx, regex, style.spelling).map(Machine::text),
        Source::Choice(options) => compile_choice(cx, options).map(Machine::text),
        Source::Grammar(source) => {
            grammar::compile(grammar::Input { source, style, documents }, cx).map(Machine::Grammar)
        }
        Source::StructuralTag(source) => {
            tag::compile(grammar::Input { source, style, documents }, cx, &|part| compile_part(cx, part))
                .map(Machine::Grammar)
        }
    };
    let machine = if writing.is_escaped { escaped(cx, &machine?)? } else { machine? };
    Compiled::new(cx, machine, Origin::Source(input.clone()))
}

fn escaped(cx: &CompileContext<'_>, machine: &Machine) -> Result<Machine, CompileError> {
    machine.escaped(cx).map_err(CompileError::too_large)?.ok_or_else(|| {
        let diagnostic =
            Diagnostic::new("this has to be written inside a JSON string, where only plain text can be enforced");
        CompileError::new(
            CompileErrorKind::Unenforceable,
            diagnostic.help("use no JSON Schema in it, and name no tokens"),
        )
    })
}

/// The source of `constraint` under another style, within the limits of its compiler. `None` if that is refused.
pub(crate) fn restyled(constraint: &Compiled, style: Style) -> Option<Arc<Compiled>> {
    recompiled(constraint, CompileInput { style, ..constraint.input()?.clone() })
}

/// `input`, compiled within the limits of the compiler of `constraint`. `None` if that is refused.
pub(crate) fn recompiled(constraint: &Compiled, input: CompileInput) -> Option<Arc<Compiled>> {
    let cx = constraint.context();
    cx.finish(compile_source(&cx, &Arc::new(input))).ok()
}

fn compile_regex(cx: &CompileContext<'_>, regex: &str, spelling: Spelling) -> Result<TextLexeme, CompileError> {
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
    TextLexeme::lazy_from_regex(cx, regex, spelling).or_else(|error| match error.kind() {
        // If the plain spelling leaves no text, every spelling is allowed.
        CompileErrorKind::Unsatisfiable => TextLexeme::lazy_from_regex(cx, regex, Spelling::Any),
        _ => Err(error),
    })
}

fn compile_choice(cx: &CompileContext<'_>, options: &[String]) -> Result<TextLexeme, CompileError> {
    let refusal = |kind, message: String, help| CompileError::new(kind, Diagnostic::new(message).help(help));
    TextLexeme::from_choice(cx, &Vec::from_iter(options.iter().map(String::as_str)))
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
