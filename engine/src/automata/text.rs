//! A lexeme of plain text: a whole regex or choice, a terminal of a grammar, the whitespace of JSON.

use std::rc::Rc;
use std::sync::{Arc, LazyLock};

use super::decode::Decoder;
use super::dfa::{Dfa, SetOp, combine};
use super::length_bounded::{LengthBoundedDfa, plainest_first, plainness};
use super::names::Names;
use super::pattern::BoundedLanguage;
use super::reader::{Encoding, Reader, ReaderState};
use crate::automata::alphabet::Alphabet;
use crate::util::limits::{self, CancelFlag, TooLarge};
use crate::util::memo::Memo;
use crate::util::sort::CompactSort;
use crate::{CompileError, CompileErrorKind, Diagnostic, Location, Spelling};

/// A non-empty regular language, written in UTF-8. It starts in `ReaderState::default()`.
#[derive(Clone, Debug)]
pub(crate) struct TextLexeme {
    automaton: LengthBoundedDfa,
}

impl TextLexeme {
    /// The lexeme of these texts, or `None` if there are none.
    pub fn new(counted: BoundedLanguage) -> Result<Option<Self>, TooLarge> {
        let Some(dfa) = counted.language else { return Ok(None) };
        Ok(LengthBoundedDfa::new(dfa, counted.min, counted.max)?.map(|automaton| Self { automaton }))
    }

    pub fn of(dfa: Arc<Dfa>) -> Self {
        Self { automaton: LengthBoundedDfa::whole(dfa) }
    }

    /// The texts that match `regex` as a whole.
    pub fn from_regex(regex: &str) -> Result<Self, CompileError> {
        Self::from_regex_until(regex, Spelling::Any, CancelFlag::never())
    }

    /// Like [`Self::from_regex`], but it can be cancelled. Under the plain spelling, `\d` is
    /// [ASCII](super::perl_classes).
    pub fn from_regex_until(regex: &str, spelling: Spelling, cancel: CancelFlag<'_>) -> Result<Self, CompileError> {
        static COMPILED: LazyLock<Memo<(String, Spelling), TextLexeme>> = LazyLock::new(|| Memo::new(32 << 20));
        COMPILED.get_or_try((regex.to_owned(), spelling), || {
            let whole = |kind, message: String| {
                CompileError::new(kind, Diagnostic::new(message).at(Location::new(regex, 0..regex.len()), ""))
            };
            let lexeme =
                super::regex::parse(regex, spelling, cancel)?.compile(cancel).and_then(Self::new).map_err(|limit| {
                    whole(CompileErrorKind::TooLarge, format!("this regex needs {limit}"))
                        .help("lower its counts, or avoid a count after a part that can match the same characters")
                })?;
            let lexeme =
                lexeme.ok_or_else(|| whole(CompileErrorKind::Unsatisfiable, "no text matches this regex".into()))?;
            let bytes = lexeme.automaton.dfa.heap_bytes() + regex.len();
            Ok((lexeme, bytes))
        })
    }

    /// The lexeme of exactly these texts, or `None` if there are none.
    pub fn from_choice<'a>(options: impl IntoIterator<Item = &'a str>) -> Result<Option<Self>, TooLarge> {
        let mut options: Vec<Rc<str>> = options.into_iter().map(Rc::from).collect();
        options.compact_sort();
        options.dedup();
        // Each option adds a state for each character that it does not share with the one before it.
        let shared = |pair: &[Rc<str>]| pair[0].chars().zip(pair[1].chars()).take_while(|(a, b)| a == b).count();
        let chars: usize = options.iter().map(|option| option.chars().count()).sum();
        let states = chars - options.windows(2).map(shared).sum::<usize>();
        TooLarge::check(states, limits::MAX_AUTOMATON_STATES, "automaton states")?;
        let names = Names::new(&options);
        let Some(root) = names.root() else { return Ok(None) };
        let language = Dfa::explore(root, |&at, moves| {
            moves.extend(names.children(at).map(|(char, child)| (char, char, child)));
            Ok(names.whole(at).is_some())
        })?;
        Ok(language.map(Self::of))
    }

    pub fn automaton(&self) -> &LengthBoundedDfa {
        &self.automaton
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { automaton: &self.automaton, encoding: Encoding::Utf8 }
    }

    /// The texts that a vocabulary with this alphabet can write. `None` if there are none.
    pub fn restricted(&self, alphabet: &Alphabet) -> Result<Option<Self>, TooLarge> {
        let LengthBoundedDfa { dfa, min, max, .. } = &self.automaton;
        if alphabet.can_follow_every_edge(dfa) {
            return Ok(Some(self.clone()));
        }
        Self::new(BoundedLanguage {
            language: combine(SetOp::And, &Some(dfa.clone()), alphabet.texts())?,
            min: *min,
            max: *max,
        })
    }

    /// Appends a short ending. The lexeme must have been [restricted](Self::restricted) to `alphabet`.
    pub fn finish(&self, mut state: ReaderState, alphabet: &Alphabet, out: &mut Vec<u8>) {
        while !self.reader().accepts(state)
            && let Some(next) = self.write_towards_end(state, alphabet, out)
        {
            state = next;
        }
    }

    /// Appends the first character of a short ending, and gives the state after it.
    pub fn write_towards_end(&self, state: ReaderState, alphabet: &Alphabet, out: &mut Vec<u8>) -> Option<ReaderState> {
        let moves = self.automaton.moves_among(state.at, state.decoder.candidates()).filter_map(|(edge, next)| {
            let char = plainest_first(edge.lo, edge.hi).find(|&char| alphabet.spells(char))?;
            Some((self.automaton.remaining(next), plainness(char), next))
        });
        let (_, (_, char), at) = moves.min_by_key(|&(remaining, plainness, _)| (remaining, plainness))?;
        state.decoder.finish_utf8(char, out);
        Some(ReaderState { at, decoder: Decoder::Idle })
    }
}
