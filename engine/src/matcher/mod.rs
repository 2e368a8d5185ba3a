//! One interface over the machines: an automaton for text, the JSON machine, that machine behind a markup, and the
//! Earley recogniser (`earley`). The recogniser lives here because its terminals are machines in their turn, so it and
//! [`Machine`] refer to each other.
//!
//! Every state that a machine hands out is *viable*: some continuation is accepted. `step` reads one byte at a time and
//! defines the language; `scan` must give the same answer for all tokens at once.
//!
//! A grammar can also name tokens. Those are read *as a whole*: by their id, and not by their bytes.

mod compiled;
pub(crate) mod earley;
mod endings;
mod store;
#[cfg(test)]
mod tests;
mod warm;

use std::sync::Arc;

pub(crate) use compiled::{Compiled, Origin};
use earley::{Definition, GrammarMachine, Leaf, WholeTokens};
pub(crate) use endings::{Ending, EndingPath, Endings};
pub(crate) use store::{Mark, Store};

use crate::automata::alphabet::Alphabet;
use crate::automata::ending_bound::{EndingBound, SoleLexeme};
use crate::automata::reader::{Reader, ReaderState};
use crate::automata::text::TextLexeme;
use crate::json::markup::{self, MarkupMachine};
use crate::json::{self, JsonMachine};
use crate::mask::MachineExits;
use crate::mask::MaskBuilder;
use crate::schema::{self, Writable};
use crate::source::CompileInput;
use crate::util::bits::ByteSet;
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;
use crate::vocabulary::trie::TrieNode;
use crate::{CompileError, CompileErrorKind, Diagnostic, Location, TokenId, Vocabulary};

/// A compiled constraint as something that reads bytes. It is immutable: all that changes is in a [`State`] and its
/// [`Store`].
#[derive(Clone, Debug)]
pub(crate) enum Machine {
    Text(TextLexeme, Arc<Alphabet>),
    Json(JsonMachine),
    Markup(Arc<MarkupMachine>),
    Grammar(GrammarMachine),
}

/// A machine's state. It is meaningful only with the machine and the [`Store`] that made it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum State {
    Text(ReaderState),
    Json(json::State),
    Markup(markup::State),
    Grammar(earley::State),
}

/// A part of an *ending*: of the text and tokens that take a state to acceptance.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Segment {
    Text(Vec<u8>),
    /// Text in which the name of a special token may be that token.
    Marked(Vec<u8>),
    /// A token that is read as a whole.
    Token(TokenId),
}

/// See [`Machine::text_bounds`].
pub(crate) type TextBoundVisitor<'a> = dyn FnMut(Reader<'_>, ReaderState, u64) + 'a;

impl Segment {
    pub fn new(text: Vec<u8>, is_marked: bool) -> Self {
        if is_marked { Self::Marked(text) } else { Self::Text(text) }
    }

    pub fn text(&self) -> Option<&[u8]> {
        if let Self::Text(text) | Self::Marked(text) = self { Some(text) } else { None }
    }
}

/// The message for a state that does not match its machine's kind, which cannot happen.
pub(crate) const FOREIGN_STATE: &str = "a state is only ever given to the machine that made it";

impl Machine {
    pub fn text(lexeme: TextLexeme) -> Self {
        Self::Text(lexeme, Alphabet::complete().clone())
    }

    /// The machine for a schema whose strings are restricted by the way it is written, and by this alphabet.
    pub fn written(
        cx: &CompileContext<'_>,
        input: &Arc<CompileInput>,
        alphabet: &Alphabet,
    ) -> Result<Self, CompileError> {
        let (CompileInput { style, documents, writing, .. }, text) = (&**input, input.source.text());
        let writable = Writable::new(cx, writing, alphabet.texts())?;
        let json = schema::compile_within(&text, documents, style, Some(writable), cx)?;
        let Some(markup) = &writing.markup else { return Ok(Self::Json(json)) };
        let free = Writable::strings(cx, writing, alphabet.texts()).map_err(CompileError::too_large)?;
        let machine = MarkupMachine::new(cx, json, markup, input.clone(), free.map(|free| free.identity()));
        machine.map(|machine| Self::Markup(Arc::new(machine))).map_err(|message| {
            let diagnostic = Diagnostic::new(message).at(Location::new(&text, 0..text.len()), "");
            CompileError::new(CompileErrorKind::Unenforceable, diagnostic.help(r#"use the style "json""#))
        })
    }

    /// This machine for its texts as the content of a JSON string. `None` unless all that it reads is plain text.
    pub fn escaped(&self, cx: &CompileContext<'_>) -> Result<Option<Self>, TooLarge> {
        let grammar = match self {
            Self::Text(lexeme, alphabet) => return Ok(Some(Self::Text(lexeme.escaped(), alphabet.clone()))),
            Self::Grammar(grammar) => grammar,
            Self::Json(_) | Self::Markup(_) => return Ok(None),
        };
        let mut rules = grammar.rules().clone();
        for definition in &mut rules.definitions {
            match definition {
                Definition::Terminal(
                    Leaf::Machine(Self::Text(lexeme, _))
                    | Leaf::Limited(Self::Text(lexeme, _), _)
                    | Leaf::AnyText(Self::Text(lexeme, _), _),
                ) => {
                    *lexeme = lexeme.escaped();
                }
                Definition::Terminal(_) => return Ok(None),
                _ => {}
            }
        }
        GrammarMachine::new(rules, cx).map(|grammar| Some(Self::Grammar(grammar)))
    }

    pub fn markup(&self) -> Option<&MarkupMachine> {
        if let Self::Markup(machine) = self { Some(machine) } else { None }
    }

    /// The JSON machine that it is, or that it has behind a markup.
    pub fn json(&self) -> Option<&JsonMachine> {
        if let Self::Json(machine) = self { Some(machine) } else { self.markup().map(|machine| &machine.json) }
    }

    /// This machine, narrowed to what `vocabulary` can write; or why it can write nothing of it.
    pub fn bind(&self, cx: &CompileContext<'_>, vocabulary: &Vocabulary) -> Result<Self, String> {
        let alphabet = vocabulary.usable().alphabet();
        match self {
            Self::Text(lexeme, _) => match lexeme.restricted(cx, alphabet) {
                Ok(Some(lexeme)) => Ok(Self::Text(lexeme, alphabet.clone())),
                Ok(None) => Err("every matching text has a character for which it has no tokens".into()),
                Err(limit) => Err(format!("leaving out the characters that it lacks needs {limit}")),
            },
            Self::Json(machine) => machine.bind(cx, alphabet).map(Self::Json),
            Self::Markup(machine) => {
                let spelt = (!machine.can_be_spelt(alphabet)).then(|| Self::written(cx, &machine.input, alphabet));
                let spelt =
                    spelt.transpose().map_err(|_| "the arguments need a character for which it has no tokens")?;
                let machine = spelt.as_ref().and_then(Self::markup).unwrap_or(machine);
                Ok(Self::Markup(Arc::new(machine.bind(cx, alphabet)?)))
            }
            Self::Grammar(machine) => machine.bind(cx, vocabulary).map(Self::Grammar),
        }
    }

    pub fn start(&self, store: &mut Store) -> State {
        match self {
            Self::Text(..) => State::Text(ReaderState::default()),
            Self::Json(machine) => State::Json(machine.view().start(&mut store.output)),
            Self::Markup(machine) => State::Markup(store.run(machine).start()),
            Self::Grammar(machine) => State::Grammar(machine.start(store)),
        }
    }

    /// The state after `byte`, which the caller has already appended to the store's text. `None` if it is not viable.
    #[inline]
    pub fn step(&self, store: &mut Store, state: &State, byte: u8) -> Option<State> {
        match (self, state) {
            (Self::Text(lexeme, _), State::Text(state)) => lexeme.reader().step(*state, byte).map(State::Text),
            (Self::Json(machine), State::Json(state)) => {
                machine.view().step(&mut store.output, state, byte).map(State::Json)
            }
            (Self::Markup(machine), State::Markup(state)) => store.run(machine).step(state, byte).map(State::Markup),
            (Self::Grammar(machine), State::Grammar(state)) => machine.step(store, state, byte).map(State::Grammar),
            _ => unreachable!("{FOREIGN_STATE}"),
        }
    }

    /// Appends `bytes` to the store's text and reads them. The error is the index of the first that is not viable.
    pub fn read(&self, store: &mut Store, state: &State, bytes: &[u8]) -> Result<State, usize> {
        if let (Self::Json(machine), State::Json(mut state)) = (self, *state) {
            let (json, store) = (machine.view(), &mut store.output);
            let read = json.read_characters(store, &mut state, bytes);
            for (index, &byte) in bytes.iter().enumerate().skip(read) {
                store.text.push(byte);
                state = json.step(store, &state, byte).ok_or(index)?;
            }
            return Ok(State::Json(state));
        }
        let mut state = *state;
        for (index, &byte) in bytes.iter().enumerate() {
            store.output.text.push(byte);
            state = self.step(store, &state, byte).ok_or(index)?;
        }
        Ok(state)
    }

    /// Appends the bytes of an ordinary token to the store's text and reads them, or the token as a whole.
    #[inline]
    pub fn read_token(&self, store: &mut Store, state: &State, token: TokenId, bytes: &[u8]) -> Option<State> {
        let Some((grammar, start)) = self.with_tokens(state).filter(|it| it.0.has_tokens()) else {
            return self.read(store, state, bytes).ok();
        };
        let end = store.output.text.len() + bytes.len();
        let spelt = if let Ok(State::Grammar(spelt)) = self.read(store, state, bytes) { Some(spelt) } else { None };
        store.output.text.extend(&bytes[bytes.len() - (end - store.output.text.len())..]);
        let whole = grammar.step_whole(store, start, token);
        let next = grammar.either(store, whole, spelt)?;
        Some(State::Grammar(grammar.after_token(store, next)))
    }

    /// The tokens that may come next as a whole, as special tokens do. Of a large set only a few are listed, but at
    /// least two.
    pub fn whole_tokens(&self, store: &mut Store, state: &State) -> Vec<TokenId> {
        let tokens = |(grammar, state): (&GrammarMachine, _)| store.try_out(|store| grammar.whole_tokens(store, state));
        self.with_tokens(state).map(tokens).unwrap_or_default()
    }

    /// Allows the tokens that may come next as a whole.
    #[inline]
    pub fn allow_whole(&self, store: &mut Store, state: &State, mask: &mut MaskBuilder<'_>) {
        if let Some((grammar, state)) = self.with_tokens(state) {
            store.try_out(|store| grammar.allow_whole(store, state, mask));
        }
    }

    /// All the tokens that may come next as a whole.
    pub fn whole_token_sets(&self, store: &mut Store, state: &State) -> WholeTokens {
        let sets = |(grammar, state): (&GrammarMachine, _)| store.try_out(|it| grammar.whole_token_sets(it, state));
        self.with_tokens(state).map(sets).unwrap_or_default()
    }

    /// Reads a token as a whole. It adds to the store's text only where a structural tag writes its name.
    pub fn step_whole(&self, store: &mut Store, state: &State, token: TokenId) -> Option<State> {
        let (grammar, state) = self.with_tokens(state)?;
        let (named, whole) = (grammar.step_marker(store, state, token), grammar.step_whole(store, state, token));
        grammar.either(store, whole, named).map(State::Grammar)
    }

    /// The grammar and its state, if this is a grammar that takes whole tokens.
    #[inline]
    fn with_tokens<'a>(&self, state: &'a State) -> Option<(&GrammarMachine, &'a earley::State)> {
        match (self, state) {
            (Self::Grammar(machine), State::Grammar(state)) if machine.has_tokens() || machine.takes_markers() => {
                Some((machine, state))
            }
            _ => None,
        }
    }

    #[inline]
    pub fn has_think_blocks(&self) -> bool {
        matches!(self, Self::Grammar(machine) if machine.has_think_blocks())
    }

    /// The think block that is open in `state`, as a machine that ends with the closing marker.
    pub fn think_block(&self, store: &mut Store, state: &State) -> Option<(&Self, State)> {
        match (self, state) {
            (Self::Grammar(machine), State::Grammar(state)) => machine.think_block(store, state),
            _ => None,
        }
    }

    pub fn accepts(&self, store: &Store, state: &State) -> bool {
        match (self, state) {
            (Self::Text(lexeme, _), State::Text(state)) => lexeme.reader().accepts(*state),
            (Self::Json(machine), State::Json(state)) => machine.view().accepts(&store.output, state),
            (Self::Markup(machine), State::Markup(state)) => machine.accepts(&store.output, &store.markup, state),
            (Self::Grammar(machine), State::Grammar(state)) => machine.accepts(store, state),
            _ => unreachable!("{FOREIGN_STATE}"),
        }
    }

    /// A superset of the bytes that [`Self::step`] takes.
    pub fn next_bytes(&self, store: &Store, state: &State) -> ByteSet {
        match (self, state) {
            (Self::Text(lexeme, _), State::Text(state)) => lexeme.reader().next_bytes(*state),
            (Self::Json(machine), State::Json(state)) => machine.view().next_bytes(&store.output, state),
            (Self::Markup(machine), State::Markup(state)) => machine.next_bytes(&store.output, &store.markup, state),
            (Self::Grammar(machine), State::Grammar(state)) => machine.next_bytes(store, state),
            _ => unreachable!("{FOREIGN_STATE}"),
        }
    }

    /// Up to `limit` of the bytes that can follow `state`, which the store is at.
    pub fn viable_bytes(&self, store: &mut Store, state: &State, limit: usize) -> Vec<u8> {
        let candidates = self.next_bytes(store, state);
        let is_viable = |byte: &u8| store.try_out(|store| self.read(store, state, &[*byte]).is_ok());
        candidates.iter().filter(is_viable).take(limit).collect()
    }

    /// Allows the tokens below the trie's `node` whose remaining bytes are all viable from `state`. Where a token runs
    /// past the machine's end, after at least one byte, its trie node is added to `leaving`, unless the token is
    /// allowed already. Text reports none: a grammar scans such terminals itself. Leaves the store as it was.
    pub fn scan<'a>(
        &self,
        store: &mut Store,
        state: &State,
        node: TrieNode<'a>,
        mask: &mut MaskBuilder<'a>,
        leaving: &mut MachineExits<'a>,
    ) {
        match (self, state) {
            (Self::Text(lexeme, _), State::Text(state)) => {
                mask.allow_inside(lexeme.reader(), *state, node, ByteSet::EMPTY);
            }
            (Self::Json(machine), State::Json(state)) => machine.scan(&mut store.output, state, node, mask, leaving),
            (Self::Markup(machine), State::Markup(state)) => store.run(machine).scan(state, node, mask, leaving),
            (Self::Grammar(machine), State::Grammar(state)) => machine.scan(store, state, node, mask, leaving),
            _ => unreachable!("{FOREIGN_STATE}"),
        }
    }

    /// In the middle of free text or a think block: the bytes of the ordinary tokens that lead to `state` again, if
    /// they hold whole characters.
    #[inline]
    pub fn steady_bytes(&self, store: &mut Store, state: &State) -> Option<ByteSet> {
        match (self, state) {
            (Self::Grammar(machine), State::Grammar(state)) => machine.steady_bytes(store, state),
            _ => None,
        }
    }

    /// A short ending, where its tokens do not matter: what takes `state` to acceptance. Leaves the store as it was.
    pub fn finish(&self, store: &mut Store, state: &State) -> Vec<Segment> {
        let mut text = Vec::new();
        match (self, state) {
            (Self::Text(lexeme, alphabet), State::Text(state)) => lexeme.finish(*state, alphabet, &mut text),
            (Self::Json(machine), State::Json(state)) => text = machine.view().finish(&mut store.output, state),
            (Self::Markup(machine), State::Markup(state)) => {
                let parts = store.run(machine).finish(state).into_iter();
                return parts.map(|(text, is_delimiter)| Segment::new(text, is_delimiter)).collect();
            }
            (Self::Grammar(machine), State::Grammar(state)) => {
                let endings = &mut Endings::new(None);
                let ending = machine.ending(store, state, endings, Ending::EMPTY);
                return endings.segments(ending);
            }
            _ => unreachable!("{FOREIGN_STATE}"),
        }
        vec![Segment::Text(text)]
    }

    /// An estimate of the length of the shortest text.
    pub fn shortest_cost(&self) -> u64 {
        match self {
            Self::Text(lexeme, _) => lexeme.automaton().lengths().0.into(),
            Self::Json(machine) => machine.view().program.costs[json::program::Program::ROOT as usize],
            Self::Markup(machine) => machine.json.view().program.costs[json::program::Program::ROOT as usize],
            Self::Grammar(machine) => machine.shortest(),
        }
    }

    /// An upper bound on the bytes of the ending of any state.
    pub fn ending_bound(&self) -> EndingBound {
        match self {
            Self::Text(lexeme, alphabet) => EndingBound::fixed(lexeme.reader().longest_ending(0, alphabet)),
            Self::Json(machine) => machine.ending_bound(),
            Self::Markup(machine) => machine.ending_bound(),
            Self::Grammar(machine) => *machine.ending_bound.get_or_init(|| machine.ending_bound()),
        }
    }

    pub fn sole_lexeme(&self, store: &Store, state: &State) -> Option<SoleLexeme<'_>> {
        match (self, state) {
            (Self::Text(lexeme, alphabet), State::Text(state)) => {
                Some(lexeme.reader().sole_lexeme(*state, ByteSet::EMPTY, alphabet))
            }
            (Self::Json(machine), State::Json(state)) => machine.view().sole_lexeme(&store.output, state),
            (Self::Markup(machine), State::Markup(state)) => machine.sole_lexeme(&store.output, &store.markup, state),
            (Self::Grammar(machine), State::Grammar(state)) => machine.sole_lexeme(store, state),
            _ => unreachable!("{FOREIGN_STATE}"),
        }
    }

    /// Calls `visit` with each lexeme of plain text that is being read, and with the most bytes that the ending can have
    /// after any token that stays inside it, if `tail` bytes follow the machine's own. Adds to the store.
    pub fn text_bounds(&self, store: &mut Store, state: &State, tail: u64, visit: &mut TextBoundVisitor<'_>) {
        match (self, state) {
            (Self::Text(lexeme, alphabet), State::Text(state)) => {
                visit(lexeme.reader(), *state, tail.saturating_add(lexeme.reader().longest_ending(0, alphabet)));
            }
            (Self::Grammar(machine), State::Grammar(state)) => machine.text_bounds(store, state, tail, visit),
            _ => {}
        }
    }

    /// Bytes that take the output a whole piece further, such as to the end of some key, for a random walk that would
    /// hardly get there token by token. `choose(n)` picks a number below `n`. May be empty.
    pub fn detour(&self, store: &mut Store, state: &State, choose: &mut dyn FnMut(usize) -> usize) -> Vec<u8> {
        match (self, state) {
            (Self::Json(machine), State::Json(state)) => {
                store.try_out(|store| machine.view().detour(&mut store.output, state, choose))
            }
            (Self::Grammar(machine), State::Grammar(state)) => {
                store.try_out(|store| machine.detour(store, state, choose))
            }
            _ => Vec::new(),
        }
    }
}
