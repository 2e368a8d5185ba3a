//! A lexeme of plain text: a whole regex or choice, a terminal of a grammar, the whitespace of JSON.

use std::rc::Rc;
use std::sync::Arc;

use super::decode::{Decoder, must_escape};
use super::dfa::{Dfa, SetOp, combine};
use super::length_bounded::{LengthBoundedDfa, plainest_first, plainness};
use super::names::Names;
use super::pattern::BoundedLanguage;
use super::reader::{Encoding, Reader, ReaderState};
use super::weight;
use crate::automata::alphabet::Alphabet;
use crate::util::bits::ByteSet;
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;
use crate::util::memory::ALLOCATION_BYTES;
use crate::util::sort::CompactSort;
use crate::{CompileError, CompileErrorKind, Diagnostic, Location, Spelling};

/// A longer literal is several lexemes, so that none is past the limits of an automaton.
pub(crate) const MAX_LITERAL_BYTES: usize = 1 << 16;

/// A non-empty regular language, written in UTF-8 unless it is [escaped](Self::escaped). It starts in `ReaderState::default()`.
#[derive(Clone, Debug)]
pub(crate) struct TextLexeme {
    automaton: LengthBoundedDfa,
    encoding: Encoding,
}

impl TextLexeme {
    /// The lexeme of these texts, or `None` if there are none.
    pub fn new(cx: &CompileContext<'_>, counted: BoundedLanguage) -> Result<Option<Self>, TooLarge> {
        let Some(dfa) = counted.language else { return Ok(None) };
        Ok(LengthBoundedDfa::new(cx, dfa, counted.min, counted.max)?
            .map(|automaton| Self { automaton, encoding: Encoding::Utf8 }))
    }

    pub fn of(dfa: Arc<Dfa>) -> Self {
        Self { automaton: LengthBoundedDfa::whole(dfa), encoding: Encoding::Utf8 }
    }

    /// The same texts, as the content of a JSON string.
    pub fn escaped(&self) -> Self {
        Self { encoding: Encoding::Json, ..self.clone() }
    }

    /// The lexeme of one of the engine's own regexes, for a static.
    pub fn built_in(regex: &str) -> Self {
        Self::from_regex(&CompileContext::built_in(), regex, Spelling::Any).expect("a valid regex")
    }

    /// The texts that match `regex` as a whole. Under the plain spelling, `\d` is [ASCII](super::perl_classes).
    pub fn from_regex(cx: &CompileContext<'_>, regex: &str, spelling: Spelling) -> Result<Self, CompileError> {
        Self::compile(cx, regex, spelling, false)
    }

    /// Like [`Self::from_regex`], for a caller that can do with a [lazy](Dfa::is_lazy) automaton.
    pub fn lazy_from_regex(cx: &CompileContext<'_>, regex: &str, spelling: Spelling) -> Result<Self, CompileError> {
        Self::compile(cx, regex, spelling, true)
    }

    fn compile(cx: &CompileContext<'_>, regex: &str, spelling: Spelling, lazily: bool) -> Result<Self, CompileError> {
        cx.cached(("regex", regex, spelling, lazily), || {
            let whole = |kind, message: String| {
                CompileError::new(kind, Diagnostic::new(message).at(Location::new(regex, 0..regex.len()), ""))
            };
            let too_large = |limit| {
                whole(CompileErrorKind::TooLarge, format!("this regex needs {limit}")).help(
                    "lower its counts, or avoid a large least count after a part that can match the same characters",
                )
            };
            let _trees = weight::charge(regex, cx).map_err(too_large)?;
            let meter = cx.meter();
            let pattern = super::regex::parse(regex, spelling, &meter)?;
            let language = if lazily { pattern.compile_lazily(cx) } else { pattern.compile(cx) }.map_err(too_large)?;
            let lexeme = Self::new(cx, language).map_err(too_large)?;
            lexeme.ok_or_else(|| whole(CompileErrorKind::Unsatisfiable, "no text matches this regex".into()))
        })
    }

    /// The lexeme of exactly these texts, or `None` if there are none.
    pub fn from_choice(cx: &CompileContext<'_>, options: &[&str]) -> Result<Option<Self>, TooLarge> {
        let meter = cx.meter();
        meter.add(options.iter().map(|option| option.len() + 4 * size_of::<Rc<str>>() + ALLOCATION_BYTES).sum())?;
        let mut options: Vec<Rc<str>> = options.iter().copied().map(Rc::from).collect();
        options.compact_sort();
        options.dedup();
        // Each option adds a state for each character that it does not share with the one before it.
        let shared = |pair: &[Rc<str>]| pair[0].chars().zip(pair[1].chars()).take_while(|(a, b)| a == b).count();
        let chars: usize = options.iter().map(|option| option.chars().count()).sum();
        let states = chars - options.windows(2).map(shared).sum::<usize>();
        TooLarge::check(states, cx.limits.automaton_states, "automaton states")?;
        meter.add(Names::bytes_for(&options))?;
        let names = Names::new(&options);
        let Some(root) = names.root() else { return Ok(None) };
        let language = Dfa::explore(cx, root, |&at, moves| {
            moves.extend(names.children(at).map(|(char, child)| (char, char, child)));
            Ok(names.whole(at).is_some())
        })?;
        Ok(language.map(Self::of))
    }

    /// The lexemes that write `text` in turn.
    pub fn literal(cx: &CompileContext<'_>, mut text: &str) -> Result<Vec<Self>, TooLarge> {
        let mut pieces = Vec::new();
        while !text.is_empty() {
            let piece;
            (piece, text) = text.split_at(text.floor_char_boundary(MAX_LITERAL_BYTES));
            pieces.extend(cx.cached(("literal", piece), || Self::from_choice(cx, &[piece]))?);
        }
        Ok(pieces)
    }

    pub fn automaton(&self) -> &LengthBoundedDfa {
        &self.automaton
    }

    pub fn reader(&self) -> Reader<'_> {
        Reader { automaton: &self.automaton, encoding: self.encoding }
    }

    /// The texts that a vocabulary with this alphabet can write. `None` if there are none.
    pub fn restricted(&self, cx: &CompileContext<'_>, alphabet: &Alphabet) -> Result<Option<Self>, TooLarge> {
        let LengthBoundedDfa { dfa, min, max, .. } = &self.automaton;
        if self.encoding == Encoding::Json && !alphabet.lacks(ByteSet::of(b"\\\"/nrtu0123456789abcdef")).is_empty() {
            return Ok(None);
        }
        if alphabet.can_follow_every_edge(dfa) {
            return Ok(Some(self.clone()));
        }
        let language = combine(cx, SetOp::And, &Some(dfa.clone()), alphabet.texts())?;
        let lexeme = Self::new(cx, BoundedLanguage { language, min: *min, max: *max })?;
        Ok(lexeme.map(|lexeme| Self { encoding: self.encoding, ..lexeme }))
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
        match self.encoding {
            Encoding::Utf8 => state.decoder.finish_utf8(char, out),
            _ => state.decoder.finish_json(char, must_escape(char), out),
        }
        Some(ReaderState { at, decoder: Decoder::Idle })
    }
}
