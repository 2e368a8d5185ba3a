//! Explanations: why a token is masked, where an output stands, and the automaton around it.
//!
//! A machine knows exactly which byte offends and what may come next, but not which piece of the source says so. That
//! is found here, by holding the text against the source again, slowly. Nothing in this folder runs for a mask.

mod cut;
mod grammar;
mod graph;
mod json;
mod markup;
mod phrases;
mod regex;
mod report;
mod style;
#[cfg(test)]
mod tests;
mod text;

pub use cut::Cut;
pub use report::{Cause, Counter, Graph, GraphEdge, GraphNode, Position, Rejection};

use crate::matcher::Compiled;
use crate::matcher::Store;
use crate::matcher::{FOREIGN_STATE, Machine, State};
use crate::{Constraint, Guide, TokenId, TokenKind, Vocabulary};

/// A machine with its own copy of a state and its store, so that an explanation can try bytes on it.
#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    pub constraint: &'a Compiled,
    /// The constraint's machine, perhaps narrowed to a vocabulary.
    pub machine: &'a Machine,
    pub store: Store,
    pub state: State,
}

impl<'a> Cursor<'a> {
    /// Why the machine refuses `text[offset]`, or the end if `offset` is the length. The cursor is at `offset`.
    /// `ends` says that nothing more is to come after `text`.
    fn rejection(&mut self, text: &[u8], offset: usize, ends: bool) -> Rejection {
        let rejection = match (self.machine, self.state) {
            (Machine::Text(lexeme, _), State::Text(state)) => {
                text::rejection(self.constraint, lexeme.automaton(), state, text, offset)
            }
            (Machine::Json(machine), State::Json(state)) => {
                json::JsonCursor::new(self.constraint, machine, &mut self.store.output, state)
                    .rejection(text, offset, ends)
            }
            (Machine::Grammar(machine), State::Grammar(state)) => {
                grammar::GrammarCursor::new(self.constraint, machine, &self.store, state, 0)
                    .rejection(text, offset, ends)
            }
            (Machine::Markup(machine), _) => self.markup_rejection(machine, text, offset),
            _ => unreachable!("{FOREIGN_STATE}"),
        };
        match rejection.cause {
            Cause::Source { .. } => style::blame(self.constraint, text, offset, ends).unwrap_or(rejection),
            _ => rejection,
        }
    }

    fn position(&mut self) -> Position {
        let position = match (self.machine, self.state) {
            (Machine::Text(lexeme, _), State::Text(state)) => {
                text::position(self.constraint, lexeme.automaton(), state, &self.store.output.text)
            }
            (Machine::Json(machine), State::Json(state)) => {
                json::JsonCursor::new(self.constraint, machine, &mut self.store.output, state).position()
            }
            (Machine::Grammar(machine), State::Grammar(state)) => {
                grammar::GrammarCursor::new(self.constraint, machine, &self.store, state, 0).position()
            }
            (Machine::Markup(machine), _) => self.markup_position(machine),
            _ => unreachable!("{FOREIGN_STATE}"),
        };
        Position { complete: self.is_complete(), ..position }
    }

    fn graph(&mut self) -> Graph {
        match (self.machine, self.state) {
            (Machine::Text(lexeme, _), _) => {
                graph::automaton(lexeme.automaton(), &phrases::whole_chars(&self.store.output.text))
            }
            (Machine::Json(machine), State::Json(state)) => {
                json::JsonCursor::new(self.constraint, machine, &mut self.store.output, state).graph()
            }
            (Machine::Grammar(machine), State::Grammar(state)) => {
                grammar::GrammarCursor::new(self.constraint, machine, &self.store, state, 0).graph()
            }
            (Machine::Markup(machine), _) => markup::Meaning::of(self.constraint, machine, &self.store.output.text)
                .cursor(self.constraint, machine)
                .graph(),
            _ => unreachable!("{FOREIGN_STATE}"),
        }
    }

    fn start(constraint: &'a Compiled) -> Self {
        let (machine, mut store) = (constraint.machine(), Store::default());
        Self { constraint, machine, state: machine.start(&mut store), store }
    }

    fn is_complete(&self) -> bool {
        self.machine.accepts(&self.store, &self.state)
    }

    /// Reads as much of `bytes` as is viable, and returns whether that was all.
    fn read(&mut self, bytes: &[u8]) -> bool {
        bytes.chunks(1).all(|byte| {
            let mark = self.store.mark();
            let next = self.machine.read(&mut self.store, &self.state, byte);
            next.map(|next| self.state = next).map_err(|_| self.store.truncate(mark)).is_ok()
        })
    }

    /// The cursor after `text`, from the start; or why `text` is rejected. If it `ends`, it has to be complete too.
    fn after(constraint: &'a Compiled, text: &[u8], ends: bool) -> Result<Self, Rejection> {
        let mut cursor = Self::start(constraint);
        if cursor.read(text) && (!ends || cursor.is_complete()) {
            return Ok(cursor);
        }
        Err(cursor.rejection(text, cursor.store.output.text.len(), ends))
    }

    /// Why `bytes` cannot follow, under a machine that is narrowed to a vocabulary.
    fn why_not(&mut self, bytes: &[u8]) -> Option<Rejection> {
        let text = [&self.store.output.text, bytes].concat();
        if self.read(bytes) {
            return None;
        }
        let offset = self.store.output.text.len();
        let is_narrowed = match self.machine {
            Machine::Text(..) => true,
            Machine::Json(_) | Machine::Markup(_) => false,
            Machine::Grammar(grammar) => !grammar.has_tokens(),
        };
        if is_narrowed && Self::start(self.constraint).read(&text[..=offset]) {
            return Some(self.blame_vocabulary(phrases::unspellable(&text, offset)));
        }
        Some(self.rejection(&text, offset, false))
    }

    /// A rejection at the cursor that blames the vocabulary.
    fn blame_vocabulary(&mut self, message: String) -> Rejection {
        Rejection {
            offset: self.store.output.text.len(),
            path: self.position().path,
            message,
            cause: Cause::Vocabulary,
        }
    }

    fn takes_whole(&mut self, token: TokenId) -> bool {
        self.store.try_out(|store| self.machine.step_whole(store, &self.state, token).is_some())
    }

    /// Whether a set of tokens that may come next has `token`, leaving aside whether the text would stay valid UTF-8.
    fn lists_whole(&mut self, token: TokenId) -> bool {
        let (Machine::Grammar(machine), State::Grammar(state)) = (self.machine, self.state) else { return false };
        self.store.try_out(|store| machine.lists_whole(store, &state, token))
    }

    fn why_not_token(&mut self, vocabulary: &Vocabulary, token: TokenId) -> Option<Rejection> {
        let bytes = vocabulary.bytes(token).unwrap_or_default();
        let name = || phrases::quoted(&String::from_utf8_lossy(bytes));
        let message = match vocabulary.kind(token) {
            None => format!("token {token} is outside the vocabulary of {} tokens", vocabulary.len()),
            Some(TokenKind::Ordinary | TokenKind::Special | TokenKind::End) if self.takes_whole(token) => return None,
            Some(TokenKind::End) => {
                let text = self.store.output.text.clone();
                return (!self.is_complete()).then(|| self.rejection(&text, text.len(), true));
            }
            Some(TokenKind::Ordinary) => {
                let (start, is_listed) = (self.store.output.text.len(), self.lists_whole(token));
                let mut rejection = self.why_not(bytes);
                if let Some(rejection) = rejection.as_mut().filter(|_| is_listed) {
                    rejection.message = "this token would leave the output with a broken UTF-8 character".into();
                }
                if rejection.is_some() || vocabulary.usable().admits(bytes) {
                    return rejection;
                }
                let reason = match str::from_utf8(bytes) {
                    Ok(_) => "this token is too long to be used",
                    Err(_) => "this token is part of a character, and the vocabulary cannot finish every such part",
                };
                return Some(Rejection { offset: start, ..self.blame_vocabulary(reason.into()) });
            }
            Some(TokenKind::Special) => {
                format!("{} is a special token, not text, and the constraint does not ask for it here", name())
            }
            Some(TokenKind::Unused) => format!("token {token} is unused: it stands for no text"),
        };
        Some(self.blame_vocabulary(message))
    }
}

impl Rejection {
    /// This rejection of a part of an output, for the whole output, in which the part starts at byte `start`.
    pub(crate) fn after(self, start: usize) -> Self {
        Self { offset: start + self.offset, ..self }
    }
}

/// The queries behind the methods of [`Constraint`]. The parts of a composition answer them too.
impl Compiled {
    fn matches(&self, text: &[u8]) -> bool {
        let mut cursor = Cursor::start(self);
        cursor.read(text) && cursor.is_complete()
    }

    fn allows_prefix(&self, prefix: &[u8]) -> bool {
        Cursor::start(self).read(prefix)
    }

    fn position(&self, prefix: &[u8]) -> Result<Position, Rejection> {
        Ok(Cursor::after(self, prefix, false)?.position())
    }

    fn graph(&self, prefix: &[u8]) -> Result<Graph, Rejection> {
        Ok(Cursor::after(self, prefix, false)?.graph())
    }
}

impl Constraint {
    /// Whether a whole text matches, and if not, where and why. Needs no vocabulary.
    ///
    /// ```
    /// use railmask_engine::{Constraint, Source, Style};
    ///
    /// let schema = r#"{"properties": {"poem": {"minLength": 150}}}"#;
    /// let constraint = Constraint::compile(&Source::Schema(schema.into()), &Style::default())?;
    /// let rejection = constraint.check(br#"{"poem": "roses"}"#).unwrap_err();
    /// assert_eq!(rejection.message, "the string has 5 characters; minLength (/properties/poem) asks for 150");
    /// assert_eq!((rejection.offset, rejection.path.as_deref()), (15, Some("/poem")));
    /// # Ok::<(), railmask_engine::CompileError>(())
    /// ```
    pub fn check(&self, text: &[u8]) -> Result<(), Rejection> {
        Cursor::after(&self.0, text, true).map(drop)
    }

    /// Whether [`check`](Self::check) would pass. A no is much cheaper here, as it is not explained.
    pub fn matches(&self, text: &[u8]) -> bool {
        self.0.matches(text)
    }

    /// Whether some text that matches begins with `prefix`.
    ///
    /// ```
    /// use railmask_engine::{Constraint, Source, Style};
    ///
    /// let year = Constraint::compile(&Source::Regex("[0-9]{4}".into()), &Style::default())?;
    /// assert!(year.allows_prefix(b"19") && !year.matches(b"19"));
    /// assert!(year.matches(b"1989") && !year.allows_prefix(b"19x"));
    /// # Ok::<(), railmask_engine::CompileError>(())
    /// ```
    pub fn allows_prefix(&self, prefix: &[u8]) -> bool {
        self.0.allows_prefix(prefix)
    }

    /// Where `prefix` stands, or why it cannot begin a match. It may stop inside a character. Needs no vocabulary.
    pub fn position(&self, prefix: &[u8]) -> Result<Position, Rejection> {
        self.0.position(prefix)
    }

    /// The automaton around the state after `prefix`, or why that cannot begin a match. Needs no vocabulary.
    pub fn graph(&self, prefix: &[u8]) -> Result<Graph, Rejection> {
        self.0.graph(prefix)
    }
}

impl Guide {
    /// A copy of where the output stands, to try things on.
    fn cursor(&self) -> Cursor<'_> {
        Cursor { constraint: &self.constraint.0, machine: &self.machine, store: self.store.clone(), state: self.state }
    }

    /// Why a token is masked; `None` if it is in the mask. The budget is not considered: see [`Guide::fits`].
    pub fn why_not(&self, token: TokenId) -> Option<Rejection> {
        let (mut cursor, vocabulary) = (self.cursor(), &self.vocabulary);
        if self.has_ended() && vocabulary.kind(token) != Some(TokenKind::End) {
            return Some(cursor.blame_vocabulary(HAS_ENDED.into()));
        }
        cursor.why_not_token(vocabulary, token)
    }

    /// Why the output cannot go on with `text`; `None` if it can. Offsets count from the start of the output.
    pub fn why_not_text(&self, text: &[u8]) -> Option<Rejection> {
        let mut cursor = self.cursor();
        if self.has_ended() && !text.is_empty() {
            return Some(cursor.blame_vocabulary(HAS_ENDED.into()));
        }
        cursor.why_not(text)
    }

    /// Where the output stands.
    pub fn position(&self) -> Position {
        let position = self.cursor().position();
        if self.has_ended() { Position { expected: Vec::new(), ..position } } else { position }
    }

    /// The automaton around the current state.
    pub fn graph(&self) -> Graph {
        self.cursor().graph()
    }
}

const HAS_ENDED: &str = "an end token has been taken, so the output is over";
