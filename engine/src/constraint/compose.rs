//! Constraints made of constraints: sequence, choice, repetition, markers and free text.
//!
//! A composition is a grammar whose terminals are its sources. It is built from its [`ConstraintSpec`] in one pass,
//! with a symbol for each node, so machines nest only a few deep however the calls do.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::automata::dfa::{Dfa, UNBOUNDED};
use crate::automata::search::Search;
use crate::automata::text::{MAX_LITERAL_BYTES, TextLexeme};
use crate::grammar::syntax::TokenSet;
use crate::matcher::earley::utf8::Transition;
use crate::matcher::earley::{Definition, GrammarMachine, Leaf, Rules, SymbolId};
use crate::matcher::{Compiled, Machine, Origin};
use crate::source::spec::Node;
use crate::util::context::{CompileContext, Meter};
use crate::util::limits::{self, TooLarge};
use crate::util::memory::Memory;
use crate::{CompileError, CompileErrorKind, Constraint, ConstraintSpec, Diagnostic, Spelling};

/// What may stand between a think block and the answer.
const AFTER_THINKING: &str = r"[ \t\r\n]{0,4}";
/// What may stand before a think block, beside nothing.
const BEFORE_THINKING: [&str; 3] = ["\n", "\n\n", "\r\n"];
/// The most bytes of a think block's marker that is made of several tokens.
const MAX_COMPOUND_BYTES: usize = 256;

impl Constraint {
    /// Exactly this text, in ordinary tokens.
    pub fn literal(text: &str) -> Self {
        Self::composed(&ConstraintSpec::literal(text), &[])
    }

    /// The one token of this name, usually a special one. [`Guide::new`](crate::Guide::new) refuses a vocabulary that
    /// has none.
    pub fn special_token(name: &str) -> Self {
        Self::composed(&ConstraintSpec::special_token(name), &[])
    }

    /// This text, or the special token of this name if the vocabulary has one.
    pub fn marker(text: &str) -> Self {
        Self::composed(&ConstraintSpec::marker(text), &[])
    }

    /// Any text.
    pub fn text() -> Self {
        Self::composed(&ConstraintSpec::text(), &[])
    }

    /// Free text up to and including the first [`marker`](Self::marker).
    pub fn text_until(marker: &str) -> Self {
        Self::composed(&ConstraintSpec::text_until(marker), &[])
    }

    /// Free text in which `marker` does not occur.
    pub fn text_without(marker: &str) -> Self {
        Self::composed(&ConstraintSpec::text_without(marker), &[])
    }

    /// Each part in turn. A token may span two of them.
    ///
    /// ```
    /// use railmask_engine::{Constraint, Source, Style};
    ///
    /// let score = Constraint::compile(&Source::Regex("[1-5]".into()), &Style::default())?;
    /// let verdict = Constraint::sequence([Constraint::text_until("Score: "), score]);
    /// assert!(verdict.check(b"Fine work. Score: 4").is_ok());
    /// assert_eq!(verdict.check(b"Score: 9").unwrap_err().offset, 7);
    /// # Ok::<(), railmask_engine::CompileError>(())
    /// ```
    pub fn sequence(parts: impl IntoIterator<Item = Self>) -> Self {
        let parts = Vec::from_iter(parts);
        Self::composed(&ConstraintSpec::sequence(specs(&parts)), &parts)
    }

    /// Any one of the parts. Fails if there are none.
    pub fn choice(parts: impl IntoIterator<Item = Self>) -> Result<Self, CompileError> {
        let parts = Vec::from_iter(parts);
        Self::checked(&ConstraintSpec::choice(specs(&parts)), &parts)
    }

    /// From `min` to `max` times, or without end if `max` is `None`. Large counts cost no more than small ones.
    pub fn repeat(self, min: u32, max: Option<u32>) -> Result<Self, CompileError> {
        Self::checked(&self.spec().repeat(min, max), &[self])
    }

    /// A think block, up to four characters of whitespace, then `answer`. `open` is `None` when the chat template has
    /// opened the block; otherwise the block is optional, and up to two line breaks may come first. An output that
    /// starts with `open` has one, even if `answer` could start so, unless this is itself a part of a composition. A
    /// marker may be made of several special tokens and text, as `<|channel>thought` is.
    /// See [`Guide::set_think_budget`](crate::Guide::set_think_budget).
    pub fn after_thinking(open: Option<&str>, close: &str, answer: Self) -> Self {
        Self::composed(&ConstraintSpec::after_thinking(open, close, answer.spec()), &[answer])
    }

    /// Free text in which each `open` marker is followed by one of `calls` and then the `close` marker. Fails if there
    /// are no calls.
    pub fn text_with_calls(
        open: &str,
        calls: impl IntoIterator<Item = Self>,
        close: &str,
    ) -> Result<Self, CompileError> {
        let calls = Vec::from_iter(calls);
        Self::checked(&ConstraintSpec::text_with_calls(open, specs(&calls), close), &calls)
    }

    /// The constraint for `spec`, whose sources are those of `parts`. It belongs to the compiler of the first part that
    /// has one of its own, and is counted there.
    fn composed(spec: &ConstraintSpec, parts: &[Self]) -> Self {
        let own = parts.iter().map(|part| &part.1).find(|memory| !Arc::ptr_eq(memory, Memory::shared()));
        let memory = own.unwrap_or(Memory::shared());
        // A spec shares its inputs with those that it was made of, so they can be looked up by address.
        let sources = parts.iter().flat_map(Self::sources);
        let sources: FxHashMap<_, _> = sources.filter_map(|it| Some((std::ptr::from_ref(it.input()?), it.0))).collect();
        let sources = spec.inputs().map(|input| sources[&Arc::as_ptr(input)].clone()).collect();
        let compiled = build(&CompileContext::lenient(memory), spec, sources);
        Self(compiled.expect("a lenient context refuses nothing"), memory.clone())
    }

    /// Like [`Self::composed`], where the spec may ask for what nothing can match.
    fn checked(spec: &ConstraintSpec, parts: &[Self]) -> Result<Self, CompileError> {
        check_nodes(spec)?;
        let whole = Self::composed(spec, parts);
        check_length(spec, &whole.0).map(|()| whole)
    }
}

fn specs(parts: &[Constraint]) -> Vec<ConstraintSpec> {
    parts.iter().map(Constraint::spec).collect()
}

/// Compiles a composition, given each of its sources compiled.
pub(super) fn compile(
    cx: &CompileContext<'_>,
    spec: &ConstraintSpec,
    sources: Vec<Arc<Compiled>>,
) -> Result<Arc<Compiled>, CompileError> {
    TooLarge::check(spec.nodes().len(), limits::MAX_PARTS, "parts").map_err(CompileError::too_large)?;
    check_nodes(spec)?;
    let compiled = build(cx, spec, sources)?;
    check_length(spec, &compiled).map(|()| compiled)
}

/// Refuses a choice among nothing, and a repeat whose counts cross.
fn check_nodes(spec: &ConstraintSpec) -> Result<(), CompileError> {
    let problem = spec.nodes().iter().find_map(|node| match *node {
        Node::Choice(ref parts) if parts.is_empty() => Some("there is nothing to choose from".to_owned()),
        Node::Repeat { min, max: Some(max), .. } if min > max => {
            Some(format!("nothing is repeated at least {min} and at most {max} times"))
        }
        _ => None,
    });
    problem.map_or(Ok(()), |message| Err(CompileError::new(CompileErrorKind::Unsatisfiable, Diagnostic::new(message))))
}

/// Refuses a repeat whose shortest text is past the limit.
fn check_length(spec: &ConstraintSpec, whole: &Compiled) -> Result<(), CompileError> {
    match (spec.nodes().last(), whole.machine()) {
        (Some(Node::Repeat { min, .. }), Machine::Grammar(grammar)) if !grammar.is_satisfiable() => {
            let message = format!("{min} repeats are longer than the limit of {} MiB", limits::MAX_SHORTEST_TEXT >> 20);
            Err(CompileError::new(CompileErrorKind::TooLarge, Diagnostic::new(message)))
        }
        _ => Ok(()),
    }
}

fn build(
    cx: &CompileContext<'_>,
    spec: &ConstraintSpec,
    sources: Vec<Arc<Compiled>>,
) -> Result<Arc<Compiled>, CompileError> {
    let machine = Builder::machine(cx, spec.nodes(), &sources).map_err(CompileError::too_large)?;
    Compiled::new(cx, machine, Origin::Composition(spec.clone(), sources))
}

/// Whether a marker starts with the name of a token and goes on after it. No end of it may also be its start, so that
/// it is found where it was written.
fn is_compound(marker: &str) -> bool {
    let is_bracketed = marker.starts_with('<') && marker.find('>').is_some_and(|end| end + 1 < marker.len());
    let bytes = marker.as_bytes();
    is_bracketed
        && bytes.len() <= MAX_COMPOUND_BYTES
        && (1..bytes.len()).all(|length| !bytes.ends_with(&bytes[..length]))
}

/// Collects the symbols of one composition.
struct Builder<'a> {
    cx: &'a CompileContext<'a>,
    definitions: Vec<Definition<Leaf>>,
    /// Counts the memory of the definitions.
    meter: Meter<'a>,
}

impl<'a> Builder<'a> {
    fn machine(cx: &'a CompileContext<'a>, nodes: &[Node], sources: &[Arc<Compiled>]) -> Result<Machine, TooLarge> {
        let mut builder = Self { cx, definitions: Vec::new(), meter: cx.meter() };
        let (mut symbols, mut sources) = (Vec::with_capacity(nodes.len()), sources.iter());
        for node in nodes {
            cx.check()?;
            let symbol = builder.node(node, &symbols, &mut sources, symbols.len() + 1 == nodes.len())?;
            symbols.push(symbol);
        }
        let (definitions, start) = (builder.definitions, symbols[nodes.len() - 1]);
        drop(builder.meter);
        GrammarMachine::new(Rules { definitions, start, symbol_sources: Vec::new(), adjacency: None }, cx)
            .map(Machine::Grammar)
    }

    /// The symbol for a node, given the `symbols` of those before it. A source takes the next of `sources`.
    fn node(
        &mut self,
        node: &Node,
        symbols: &[SymbolId],
        sources: &mut std::slice::Iter<'_, Arc<Compiled>>,
        is_whole: bool,
    ) -> Result<SymbolId, TooLarge> {
        let symbol = |&node: &u32| symbols[node as usize];
        Ok(match node {
            Node::Compile(_) => self.leaf(Leaf::Part(sources.next().expect("each source is compiled").clone())),
            Node::Literal(text) => self.literal(text),
            Node::SpecialToken(name) => {
                let set = Arc::new(TokenSet::Named(name.clone()));
                self.leaf(Leaf::Token { set, negated: false, transition: Transition::WHOLE })
            }
            Node::Marker(text) => self.marker(text),
            Node::Marked(text) => self.fixed(text, Leaf::FixedText),
            Node::Text => self.leaf(Leaf::FreeText(Machine::text(TextLexeme::of(Dfa::any())), None)),
            Node::TextUntil(marker) => self.text_until(marker),
            Node::TextWithout(marker) => self.free_text(marker, false),
            Node::Sequence(parts) => self.choice(vec![parts.iter().map(symbol).collect()]),
            Node::Choice(parts) => self.choice(parts.iter().map(|part| vec![symbol(part)]).collect()),
            Node::Repeat { item, min, max } => {
                self.add(Definition::Repeat { item: symbol(item), min: *min, max: max.unwrap_or(UNBOUNDED) })
            }
            Node::AfterThinking { open, close, answer } => {
                self.after_thinking(open.as_deref(), close, symbol(answer), is_whole)?
            }
        })
    }

    /// A think block, then `answer`. `is_whole` tells that this is not a part of a larger composition.
    fn after_thinking(
        &mut self,
        open: Option<&str>,
        close: &str,
        answer: SymbolId,
        is_whole: bool,
    ) -> Result<SymbolId, TooLarge> {
        let inside = match is_compound(close) {
            true => vec![Node::TextWithout(close.into()), Node::Marked(close.into()), Node::Sequence(vec![0, 1])],
            false => vec![Node::TextUntil(close.into())],
        };
        let inside = Self::machine(self.cx, &inside, &[])?;
        let think_block = self.leaf(Leaf::ThinkBlock(inside, close.into()));
        let gap = self.lexeme(self.cx.or_abort(TextLexeme::from_regex(self.cx, AFTER_THINKING, Spelling::Any)));
        let Some(open) = open.filter(|open| !open.is_empty()) else {
            return Ok(self.choice(vec![vec![think_block, gap, answer]]));
        };
        let open = self.opening(open, is_whole);
        Ok(self.choice(vec![vec![answer], vec![open, think_block, gap, answer]]))
    }

    fn add(&mut self, definition: Definition<Leaf>) -> SymbolId {
        // A refusal is reported before the next node.
        let _ = self.meter.add(2 * definition.bytes());
        self.definitions.push(definition);
        self.definitions.len() as SymbolId - 1
    }

    fn leaf(&mut self, leaf: Leaf) -> SymbolId {
        self.add(Definition::Terminal(leaf))
    }

    fn choice(&mut self, alternatives: Vec<Vec<SymbolId>>) -> SymbolId {
        self.add(Definition::Choice(alternatives))
    }

    fn lexeme(&mut self, lexeme: Option<TextLexeme>) -> SymbolId {
        match lexeme {
            Some(lexeme) => self.leaf(Leaf::Machine(Machine::text(lexeme))),
            None => self.choice(Vec::new()),
        }
    }

    fn literal(&mut self, text: &str) -> SymbolId {
        self.fixed(text, Leaf::Machine)
    }

    /// Exactly this text, in terminals of this kind.
    fn fixed(&mut self, text: &str, leaf: fn(Machine) -> Leaf) -> SymbolId {
        let Some(pieces) = self.cx.or_abort(TextLexeme::literal(self.cx, text)) else { return self.lexeme(None) };
        let pieces = pieces.into_iter().map(|piece| self.leaf(leaf(Machine::text(piece)))).collect();
        self.choice(vec![pieces])
    }

    fn marker(&mut self, text: &str) -> SymbolId {
        let (spelt, special) = (self.literal(text), self.leaf(Leaf::Marker(text.into())));
        self.choice(vec![vec![special], vec![spelt]])
    }

    /// The marker that opens a think block, with the line breaks that may come before it.
    fn opening(&mut self, text: &str, is_whole: bool) -> SymbolId {
        let leads = if text.starts_with(char::is_whitespace) { &[][..] } else { &BEFORE_THINKING };
        let special =
            if is_compound(text) { self.fixed(text, Leaf::FixedText) } else { self.leaf(Leaf::Marker(text.into())) };
        let mut ways = Vec::new();
        for lead in [""].iter().chain(leads) {
            let spelt = [lead, text].concat();
            // An opening marker drops every other parse, which in a larger composition would include other parts'.
            let drops_others = is_whole && spelt.len() <= MAX_LITERAL_BYTES;
            ways.push(vec![self.literal(lead), special]);
            ways.push(vec![self.fixed(&spelt, if drops_others { Leaf::OpeningMarker } else { Leaf::Machine })]);
        }
        self.choice(ways)
    }

    fn text_until(&mut self, marker: &str) -> SymbolId {
        let (spelt, before) = (self.free_text(marker, true), self.free_text(marker, false));
        let special = self.leaf(Leaf::Marker(marker.into()));
        self.choice(vec![vec![before, special], vec![spelt]])
    }

    /// Text that ends with its first `marker`, or text that has none.
    fn free_text(&mut self, marker: &str, ends_with_it: bool) -> SymbolId {
        let (cx, markers) = (self.cx, [marker.into()]);
        let language = match ends_with_it {
            true => cx.cached(("text until", marker), || Search::new(cx, &markers)?.until_found()),
            false => Search::avoiding(cx, &markers),
        };
        match self.cx.or_abort(language).flatten().map(TextLexeme::of).map(Machine::text) {
            Some(machine) => self.leaf(Leaf::FreeText(machine, Some((marker.into(), ends_with_it)))),
            None => self.choice(Vec::new()),
        }
    }
}
