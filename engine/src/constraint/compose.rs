//! Constraints made of constraints: sequence, choice, repetition, markers and free text.
//!
//! A composition is a grammar whose terminals are its parts. Compositions inside it are copied in, so machines nest
//! only a few deep however the calls do.

use std::sync::{Arc, LazyLock};

use rustc_hash::FxHashMap;

use crate::automata::dfa::{Dfa, LAST_CHAR, Language, UNBOUNDED};
use crate::automata::text::TextLexeme;
use crate::grammar::syntax::TokenSet;
use crate::matcher::Machine;
use crate::matcher::earley::utf8::Transition;
use crate::matcher::earley::{Definition, GrammarMachine, Leaf, Rules, SymbolId};
use crate::util::limits::{self, TooLarge};
use crate::util::memo::{Identity, Memo};
use crate::util::sort::CompactSort;
use crate::{CompileError, CompileErrorKind, Constraint, Diagnostic};

/// What may stand between a think block and the answer.
const AFTER_THINKING: &str = r"[ \t\r\n]{0,4}";
/// A longer literal is several lexemes, so that none is past the limits of an automaton.
const MAX_LITERAL_BYTES: usize = 1 << 16;

impl Constraint {
    /// Exactly this text, in ordinary tokens.
    pub fn literal(text: &str) -> Self {
        Builder::build(|builder| builder.literal(text))
    }

    /// The one token of this name, usually a special one. [`Guide::new`](crate::Guide::new) refuses a vocabulary that
    /// has none.
    pub fn special_token(name: &str) -> Self {
        let set = Arc::new(TokenSet::Named(name.into()));
        Builder::build(|builder| builder.leaf(Leaf::Token { set, negated: false, transition: Transition::WHOLE }))
    }

    /// This text, or the special token of this name if the vocabulary has one.
    pub fn marker(text: &str) -> Self {
        Builder::build(|builder| builder.marker(text))
    }

    /// Any text.
    pub fn text() -> Self {
        Builder::build(|builder| builder.leaf(Leaf::FreeText(Machine::text(TextLexeme::of(Dfa::any())), None)))
    }

    /// Free text up to and including the first [`marker`](Self::marker).
    pub fn text_until(marker: &str) -> Self {
        Builder::build(|builder| builder.text_until(marker))
    }

    /// Free text in which `marker` does not occur.
    pub fn text_without(marker: &str) -> Self {
        Builder::build(|builder| builder.free_text(marker, false))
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
        Builder::build(|builder| {
            let parts = parts.into_iter().map(|part| builder.part(&part)).collect();
            builder.choice(vec![parts])
        })
    }

    /// Any one of the parts. Fails if there are none.
    pub fn choice(parts: impl IntoIterator<Item = Self>) -> Result<Self, CompileError> {
        let parts: Vec<Self> = parts.into_iter().collect();
        if parts.is_empty() {
            return Err(refusal(CompileErrorKind::Unsatisfiable, "there is nothing to choose from".into()));
        }
        Ok(Builder::build(|builder| {
            let parts = parts.iter().map(|part| vec![builder.part(part)]).collect();
            builder.choice(parts)
        }))
    }

    /// From `min` to `max` times, or without end if `max` is `None`. Large counts cost no more than small ones.
    pub fn repeat(self, min: u32, max: Option<u32>) -> Result<Self, CompileError> {
        let max = max.unwrap_or(UNBOUNDED);
        if min > max {
            let message = format!("nothing is repeated at least {min} and at most {max} times");
            return Err(refusal(CompileErrorKind::Unsatisfiable, message));
        }
        let repeat = Builder::build(|builder| {
            let item = builder.part(&self);
            builder.add(Definition::Repeat { item, min, max })
        });
        if matches!(repeat.machine(), Machine::Grammar(grammar) if !grammar.is_satisfiable()) {
            let message = format!("{min} repeats are longer than the limit of {} MiB", limits::MAX_SHORTEST_TEXT >> 20);
            return Err(refusal(CompileErrorKind::TooLarge, message));
        }
        Ok(repeat)
    }

    /// A think block, up to four characters of whitespace, then `answer`. `open` is `None` when the chat template has
    /// opened the block; otherwise the block is optional. An output that starts with `open` has one, even if `answer`
    /// could start so, unless this is itself a part of a composition.
    /// See [`Guide::set_think_budget`](crate::Guide::set_think_budget).
    pub fn after_thinking(open: Option<&str>, close: &str, answer: Self) -> Self {
        let think_block = Leaf::ThinkBlock(Self::text_until(close).machine().clone(), close.into());
        Builder::build(|builder| {
            let (think_block, answer) = (builder.leaf(think_block), builder.part(&answer));
            let gap = builder.lexeme(TextLexeme::from_regex(AFTER_THINKING).ok());
            match open.filter(|open| !open.is_empty()).map(|open| builder.opening(open)) {
                Some(open) => builder.choice(vec![vec![answer], vec![open, think_block, gap, answer]]),
                None => builder.choice(vec![vec![think_block, gap, answer]]),
            }
        })
    }

    /// Free text in which each `open` marker is followed by one of `calls` and then the `close` marker. Fails if there
    /// are no calls.
    pub fn text_with_calls(
        open: &str,
        calls: impl IntoIterator<Item = Self>,
        close: &str,
    ) -> Result<Self, CompileError> {
        let call = Self::sequence([Self::text_until(open), Self::choice(calls)?, Self::marker(close)]);
        Ok(Self::sequence([call.repeat(0, None)?, Self::text_without(open)]))
    }
}

fn refusal(kind: CompileErrorKind, message: String) -> CompileError {
    CompileError::new(kind, Diagnostic::new(message))
}

/// Collects the symbols of one composition.
#[derive(Default)]
struct Builder {
    definitions: Vec<Definition<Leaf>>,
    /// The start symbol of each composition that has been copied in.
    copied: FxHashMap<Identity, SymbolId>,
}

impl Builder {
    fn build(start: impl FnOnce(&mut Self) -> SymbolId) -> Constraint {
        let mut builder = Self::default();
        let start = start(&mut builder);
        Constraint::new(
            Machine::Grammar(GrammarMachine::new(Rules {
                definitions: builder.definitions,
                start,
                symbol_sources: Vec::new(),
                adjacency: None,
            })),
            None,
        )
    }

    fn add(&mut self, definition: Definition<Leaf>) -> SymbolId {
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

    /// The symbol for a part: a copy of its rules if it is a composition, and otherwise one terminal.
    fn part(&mut self, part: &Constraint) -> SymbolId {
        let (Machine::Grammar(grammar), None) = (part.machine(), part.input()) else {
            return self.leaf(Leaf::Part(part.0.clone()));
        };
        *self.copied.entry(grammar.identity()).or_insert_with(|| {
            let base = self.definitions.len() as SymbolId;
            self.definitions.extend(grammar.rules().definitions.iter().map(|definition| match definition {
                // An opening marker drops every other parse, which here would include those of the other parts.
                Definition::Terminal(Leaf::OpeningMarker(spelt)) => Definition::Terminal(Leaf::Machine(spelt.clone())),
                Definition::Terminal(leaf) => Definition::Terminal(leaf.clone()),
                Definition::Choice(all) => {
                    Definition::Choice(all.iter().map(|parts| parts.iter().map(|id| base + id).collect()).collect())
                }
                &Definition::Repeat { item, min, max } => Definition::Repeat { item: base + item, min, max },
            }));
            base + grammar.rules().start
        })
    }

    fn literal(&mut self, mut text: &str) -> SymbolId {
        static LITERALS: LazyLock<Memo<String, Option<TextLexeme>>> = LazyLock::new(|| Memo::new(8 << 20));
        let mut pieces = Vec::new();
        while !text.is_empty() {
            let piece;
            (piece, text) = text.split_at(text.floor_char_boundary(MAX_LITERAL_BYTES));
            let build = || (TextLexeme::from_choice([piece]).ok().flatten(), 32 * piece.len());
            pieces.push(self.lexeme(LITERALS.get_or(piece.into(), build)));
        }
        self.choice(vec![pieces])
    }

    fn marker(&mut self, text: &str) -> SymbolId {
        let (spelt, special) = (self.literal(text), self.leaf(Leaf::Marker(text.into())));
        self.choice(vec![vec![special], vec![spelt]])
    }

    /// Like [`Self::marker`], for the marker that opens a think block.
    fn opening(&mut self, text: &str) -> SymbolId {
        let first = self.definitions.len();
        let marker = self.marker(text);
        if let Definition::Terminal(leaf) = &mut self.definitions[first]
            && let Leaf::Machine(spelt) = leaf
            && text.len() <= MAX_LITERAL_BYTES
        {
            *leaf = Leaf::OpeningMarker(spelt.clone());
        }
        marker
    }

    fn text_until(&mut self, marker: &str) -> SymbolId {
        let (spelt, before) = (self.free_text(marker, true), self.free_text(marker, false));
        let special = self.leaf(Leaf::Marker(marker.into()));
        self.choice(vec![vec![before, special], vec![spelt]])
    }

    /// Text that ends with its first `marker`, or text that has none.
    fn free_text(&mut self, marker: &str, ends_with_it: bool) -> SymbolId {
        // The automata are shared, so that the masks of free text are worked out once for a vocabulary.
        static TEXTS: LazyLock<Memo<(String, bool), Language>> = LazyLock::new(|| Memo::new(8 << 20));
        let language = TEXTS.get_or((marker.into(), ends_with_it), || {
            let language = search(marker, ends_with_it).ok().flatten();
            let bytes = language.as_ref().map_or(0, |dfa| dfa.heap_bytes());
            (language, bytes + marker.len())
        });
        match language.map(TextLexeme::of).map(Machine::text) {
            Some(machine) => self.leaf(Leaf::FreeText(machine, Some((marker.into(), ends_with_it)))),
            None => self.choice(Vec::new()),
        }
    }
}

/// The automaton of Knuth, Morris and Pratt. A state is the number of the marker's characters that the text ends with.
fn search(marker: &str, accepts_found: bool) -> Result<Language, TooLarge> {
    let chars: Vec<u32> = marker.chars().map(u32::from).collect();
    // For each state, the characters that do not lead back to the start, in order.
    let mut rows: Vec<Vec<(u32, usize)>> = Vec::new();
    let mut fallback = 0;
    for (state, &char) in chars.iter().enumerate() {
        let mut row = rows.get(fallback).cloned().unwrap_or_default();
        fallback = row.iter().find(|entry| entry.0 == char).map_or(0, |entry| entry.1);
        row.retain(|entry| entry.0 != char);
        row.push((char, state + 1));
        row.compact_sort();
        rows.push(row);
    }
    Dfa::explore(0, |&state, moves| {
        let Some(row) = rows.get(state) else { return Ok(accepts_found) };
        let mut from = 0;
        for &(char, target) in row {
            moves.extend((from < char).then(|| (from, char - 1, 0)));
            moves.push((char, char, target));
            from = char + 1;
        }
        moves.extend((from <= LAST_CHAR).then_some((from, LAST_CHAR, 0)));
        Ok(!accepts_found)
    })
}
