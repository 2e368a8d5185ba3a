//! Structural tags: XGrammar's JSON format for text with tool calls in it.
//!
//! `fields` reads the JSON and refuses what it does not know. `formats` makes a rule of each format, `free_text` has
//! those with triggers, and `parts` the schemas, regexes and grammars, each of which is compiled as a source of its
//! own. The rules are then lowered like any grammar's.

mod fields;
mod formats;
mod free_text;
mod parts;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::lower::{Input, Purpose, lower};
use super::syntax::{Expr, ExprKind, Grammar, Rule, RuleId, Span};
use crate::json::syntax::ValueId;
use crate::matcher::Compiled;
use crate::matcher::earley::{Definition, GrammarMachine, Leaf};
use crate::schema::documents::Documents;
use crate::source::CompileInput;
use crate::util::context::{CompileContext, Meter};
use crate::util::limits::{self, TooLarge};
use crate::util::memo::Identity;
use crate::{CompileError, CompileErrorKind, Diagnostic, Location};

type Result<T> = std::result::Result<T, CompileError>;

/// Compiles a source inside a tag, through the compiler's cache.
type CompilePart<'a> = &'a dyn Fn(&Arc<CompileInput>) -> Result<Arc<Compiled>>;

/// The most bytes for a rule, with its expressions and their nodes in the grammar's tree.
const RULE_BYTES: usize = 2048;

/// Collects the rules of one tag.
struct Builder<'a> {
    json: &'a Documents<'a>,
    input: Input<'a>,
    compile_part: CompilePart<'a>,
    meter: Meter<'a>,
    rules: Vec<Rule>,
    /// The rule of each free text, by its automaton and its limits. Equal texts are one terminal, and so one thread.
    texts: FxHashMap<(Identity, u32, u32), RuleId>,
    depth: usize,
}

pub(crate) fn compile(
    input: Input<'_>,
    cx: &CompileContext<'_>,
    compile_part: CompilePart<'_>,
) -> Result<GrammarMachine> {
    let mut json = Documents::new(cx);
    let root = json.add(input.source, None).map_err(|mut error| {
        let message = &mut error.diagnostic_mut().message;
        *message = message.replace("the schema", "the structural tag");
        error
    })?;
    let (rules, texts) = Default::default();
    let mut builder = Builder { json: &json, input, compile_part, meter: cx.meter(), rules, texts, depth: 0 };
    let whole = builder.structural_tag(root)?;
    let whole = builder.joined(whole)?;
    let start = builder.add_rule("structural_tag", root, whole)?;
    let grammar = Grammar {
        rules: builder.rules,
        start,
        ignored: Vec::new(),
        gaps: Default::default(),
        parser_warnings: Vec::new(),
    };
    let machine = lower(&grammar, input, Purpose::Masks, cx)?;
    if machine.is_satisfiable() {
        return Ok(machine);
    }
    let message = format!("the shortest text is longer than the limit of {} MiB", limits::MAX_SHORTEST_TEXT >> 20);
    Err(json.error(CompileErrorKind::TooLarge, root, message).help("lower the least counts of its repeats"))
}

impl Builder<'_> {
    /// Adds a rule for the format at `value`, whose kind is `name`.
    fn add_rule(&mut self, name: &str, value: ValueId, body: Expr) -> Result<RuleId> {
        let counted = TooLarge::check(self.rules.len(), limits::MAX_PARTS, "parts").and(self.meter.add(RULE_BYTES));
        counted.map_err(|limit| self.too_large(value, limit))?;
        let span = self.json.span(self.json.get(value, "type").unwrap_or(value));
        self.rules.push(Rule { name: name.into(), span, is_terminal: false, body });
        Ok(RuleId(self.rules.len() - 1))
    }

    /// An expression that was written at `value`.
    fn expr(&self, kind: ExprKind, value: ValueId) -> Expr {
        Expr::new(kind, self.json.span(value))
    }

    fn too_large(&self, value: ValueId, limit: TooLarge) -> CompileError {
        self.json.error(CompileErrorKind::TooLarge, value, format!("this format needs {limit}"))
    }
}

/// A tag that is parsed again, to find the places in it that explanations and warnings name.
pub(crate) struct Places<'a>(Documents<'a>);

impl<'a> Places<'a> {
    pub fn new(source: &'a str, cx: &'a CompileContext<'a>) -> Option<Self> {
        let mut json = Documents::new(cx);
        json.add(source, None).ok().map(|_| Self(json))
    }

    /// The location of the value that is written at `span`, with its pointer.
    pub fn locate(&self, span: &Span) -> Option<Location> {
        self.0.value_at(span).map(|value| self.0.member_location(value))
    }

    /// Moves a location in the schema, regex or grammar that is written at `span` into the tag.
    pub fn adopt(&self, span: &Span, location: &mut Location) {
        if let Some(value) = self.0.value_at(span) {
            parts::adopt(&self.0, value, location);
        }
    }
}

/// The warnings that `of_part` gives for the sources inside a tag, whose rules are those of `machine`.
pub(crate) fn warnings(
    source: &str,
    machine: &GrammarMachine,
    cx: &CompileContext<'_>,
    of_part: &dyn Fn(&Compiled) -> Vec<Diagnostic>,
) -> Vec<Diagnostic> {
    let (rules, places, mut all) = (machine.rules(), Places::new(source, cx), Vec::new());
    // Symbols are numbered from the whole down, which puts the later parts first.
    for (definition, written) in rules.definitions.iter().zip(&rules.symbol_sources).rev() {
        let (Definition::Terminal(Leaf::Part(part)), Some(places)) = (definition, &places) else { continue };
        for mut warning in of_part(part) {
            warning.labels.iter_mut().for_each(|label| places.adopt(&written.span, &mut label.location));
            all.push(warning);
        }
    }
    all
}
