//! Splits terminals into pieces whose texts all end alike.
//!
//! What may touch a terminal depends on the text that it matched: of `OP: "+" | "-" | "and"`, only `and` must be kept
//! from a name, and only `-` from the `--` of a comment.

use std::sync::{Arc, LazyLock};

use regex_syntax::hir::ClassUnicode;

use super::automaton;
use crate::automata::dfa::{Dfa, Language, SetOp, StateId, UNBOUNDED, combine};
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::automata::pattern::{BoundedLanguage, code_points, negate};
use crate::automata::text::TextLexeme;
use crate::matcher::Compiled;
use crate::matcher::Store;
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;

/// The letters of the scripts that put spaces between words: Latin, Greek and Cyrillic.
const LETTERS: &str = r"A-Za-z\u00C0-\u00D6\u00D8-\u00F6\u00F8-\u052F";
/// A terminal of up to this many operators is cut into one piece for each.
const MAX_OPERATORS: u64 = 32;
/// A terminal is free text if it can begin with a letter, and with this many of ASCII's 32 punctuation marks.
const MIN_FREE_TEXT_MARKS: usize = 16;

/// One character of a word.
pub(super) static WORD_CHARACTER: LazyLock<Language> = LazyLock::new(|| built_in(&format!("[{LETTERS}0-9_]")));
static ENDS_WITH_WORD: LazyLock<Language> =
    LazyLock::new(|| built_in(&format!("(?s).*[{LETTERS}]{{2}}[{LETTERS}0-9_]*")));
static ONE_LETTER: LazyLock<Language> = LazyLock::new(|| built_in(&format!("[{LETTERS}]")));
static PUNCTUATION: LazyLock<Language> = LazyLock::new(|| built_in("[[:punct:]]*"));

fn built_in(regex: &str) -> Language {
    automaton(&CompileContext::built_in(), regex)
}

/// How the texts of a piece end, which decides what may touch it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum EndKind {
    /// With two letters or more, as keywords and names do. `0x`, `e4` and what can begin with a digit do not.
    Word,
    /// The piece is a single letter.
    Letter,
    /// Inside something that takes spaces, such as a comment, from where the terminal can still end otherwise.
    Unfinished,
    Other,
}

/// Those texts of a terminal that end alike, or one kind of gap.
pub(in crate::grammar) struct Piece {
    /// The lexeme of each variant, indexed by [`crate::matcher::earley::adjacency::VariantId`]. None of them matches
    /// the empty text.
    pub variants: Vec<TextLexeme>,
    /// For `%json`. The only variant is then a stand-in with the same beginnings and ends.
    pub schema: Option<Arc<Compiled>>,
    pub max_tokens: Option<u32>,
    pub(super) end_kind: EndKind,
}

impl Piece {
    pub(super) fn new(lexeme: TextLexeme, end_kind: EndKind) -> Self {
        Self { variants: vec![lexeme], schema: None, max_tokens: None, end_kind }
    }

    pub(super) fn automaton(&self) -> &LengthBoundedDfa {
        self.variants[0].automaton()
    }
}

/// The pieces of a terminal. They leave out the empty text and, if it is free text, the texts of `comments`.
pub(super) fn split(
    cx: &CompileContext<'_>,
    terminal: &TextLexeme,
    comments: &Language,
) -> Result<Vec<Piece>, TooLarge> {
    let Some(terminal) = not_beginning_with(cx, &without_comments(cx, terminal, comments)?, &ClassUnicode::empty())?
    else {
        return Ok(Vec::new());
    };
    let LengthBoundedDfa { dfa, min, max, .. } = terminal.automaton();
    let all = Some(dfa.clone());
    let can_be_number = dfa.edges_within(Dfa::START, '0'.into(), '9'.into()).next().is_some();
    let words = if can_be_number { None } else { combine(cx, SetOp::And, &all, &ENDS_WITH_WORD)? };
    let mut parts = Vec::new();
    if dfa.longest(Dfa::START) == UNBOUNDED {
        let takes_text = |state| [' ', 'a', ','].into_iter().all(|char| dfa.next(state, char.into()).is_some());
        let ends_in_text = (0..dfa.state_count() as StateId).any(|state| dfa.accepts(state) && takes_text(state));
        let finished =
            if ends_in_text { dfa.ending_in(cx, &|state| dfa.accepts(state) && !takes_text(state))? } else { None };
        // Trimming has dropped a state unless every text can go on to a finished one.
        if finished.as_ref().is_some_and(|finished| finished.state_count() == dfa.state_count()) {
            parts.extend([
                (dfa.ending_in(cx, &|state| dfa.accepts(state) && takes_text(state))?, EndKind::Unfinished),
                (finished, EndKind::Other),
            ]);
        } else {
            parts.push((all, if words.is_some() { EndKind::Word } else { EndKind::Other }));
        }
    } else {
        let rest = combine(cx, SetOp::Minus, &all, &words)?;
        parts.push((words, EndKind::Word));
        let are_operators = combine(cx, SetOp::Minus, &rest, &PUNCTUATION)?.is_none();
        match rest.as_ref().filter(|&rest| are_operators && has_few_texts(rest)) {
            Some(operators) => {
                for text in texts(operators) {
                    parts.push((automaton(cx, &regex_syntax::escape(&text)), EndKind::Other));
                }
            }
            None => {
                let is_letter = combine(cx, SetOp::Minus, &rest, &ONE_LETTER)?.is_none();
                parts.push((rest, if is_letter { EndKind::Letter } else { EndKind::Other }));
            }
        }
    }
    let mut pieces = Vec::new();
    for (language, end_kind) in parts {
        pieces.extend(
            TextLexeme::new(cx, BoundedLanguage { language, min: *min, max: *max })?.map(|it| Piece::new(it, end_kind)),
        );
    }
    Ok(pieces)
}

/// `terminal` without the texts of `comments`, if it is free text. Free text such as `/\S+/` takes `#note` only by
/// accident, and Lark's LALR parser reads a comment there. A terminal such as `/#[0-9a-f]{6}/` asks for it, and is left
/// as it is.
fn without_comments(
    cx: &CompileContext<'_>,
    terminal: &TextLexeme,
    comments: &Language,
) -> Result<TextLexeme, TooLarge> {
    let LengthBoundedDfa { dfa, min, max, .. } = terminal.automaton();
    let marks = (0..0x80u8).filter(|&it| it.is_ascii_punctuation() && dfa.next(Dfa::START, it.into()).is_some());
    if marks.count() < MIN_FREE_TEXT_MARKS || dfa.next(Dfa::START, 'a'.into()).is_none() {
        return Ok(terminal.clone());
    }
    let language = combine(cx, SetOp::Minus, &Some(dfa.clone()), comments)?;
    Ok(TextLexeme::new(cx, BoundedLanguage { language, min: *min, max: *max })?.unwrap_or_else(|| terminal.clone()))
}

/// The piece for a JSON value.
pub(super) fn of_schema(cx: &CompileContext<'_>, schema: Arc<Compiled>) -> Option<Piece> {
    const NUMBER: &str = r"-?[0-9]+(\.[0-9]+)?([eE][-+]?[0-9]+)?";
    const VALUES: [(&[u8], &str); 7] = [
        (b"-0123456789", NUMBER),
        (b"\"", "\"\""),
        (b"[", r"\[\]"),
        (b"{", r"\{\}"),
        (b"t", "true"),
        (b"f", "false"),
        (b"n", "null"),
    ];
    let (machine, store) = (schema.machine(), &mut Store::default());
    let start = machine.start(store);
    let mut can_begin = |&byte: &u8| store.try_out(|store| machine.read(store, &start, &[byte]).is_ok());
    let values: Vec<_> = VALUES.iter().filter(|value| value.0.iter().any(&mut can_begin)).map(|it| it.1).collect();
    let end_kind =
        if values.iter().any(|it| it.starts_with(char::is_alphabetic)) { EndKind::Word } else { EndKind::Other };
    let stand_in = TextLexeme::of(automaton(cx, &values.join("|"))?);
    Some(Piece { schema: Some(schema), ..Piece::new(stand_in, end_kind) })
}

/// The texts of `lexeme` that begin with some character that is not in `barred`.
pub(super) fn not_beginning_with(
    cx: &CompileContext<'_>,
    lexeme: &TextLexeme,
    barred: &ClassUnicode,
) -> Result<Option<TextLexeme>, TooLarge> {
    let LengthBoundedDfa { dfa, min, max, .. } = lexeme.automaton();
    if barred.ranges().is_empty() && !dfa.accepts(Dfa::START) {
        return Ok(Some(lexeme.clone()));
    }
    let language = cx.cached(("restricted", dfa.identity(), super::key(barred)), || {
        let allowed = negate(barred.clone());
        // The start is a state of its own, since a later character may lead back to the automaton's.
        Dfa::explore(cx, None, |&state: &Option<StateId>, moves| {
            let first = allowed.iter().flat_map(|it| dfa.edges_within(Dfa::START, it.start().into(), it.end().into()));
            let edges: Vec<_> = state.map_or_else(|| first.collect(), |state| dfa.edges(state).to_vec());
            moves.extend(edges.into_iter().map(|edge| (edge.lo, edge.hi, Some(edge.to))));
            Ok(state.is_some_and(|state| dfa.accepts(state)))
        })
    })?;
    TextLexeme::new(cx, BoundedLanguage { language, min: *min, max: *max })
}

/// The characters of these ranges of code points.
pub(super) fn class(ranges: impl IntoIterator<Item = (u32, u32)>) -> ClassUnicode {
    ClassUnicode::new(ranges.into_iter().filter_map(|(lo, hi)| code_points(lo, hi)))
}

/// Whether there are several texts, and few and short enough to be listed.
fn has_few_texts(dfa: &Arc<Dfa>) -> bool {
    dfa.longest(Dfa::START) <= 8
        && LengthBoundedDfa::whole(dfa.clone()).count(MAX_OPERATORS).is_some_and(|count| count > 1)
}

/// Every text of a finite automaton.
fn texts(dfa: &Dfa) -> Vec<String> {
    let (mut texts, mut pending) = (Vec::new(), vec![(Dfa::START, String::new())]);
    while let Some((state, text)) = pending.pop() {
        for edge in dfa.edges(state) {
            pending
                .extend((edge.lo..=edge.hi).filter_map(char::from_u32).map(|char| (edge.to, format!("{text}{char}"))));
        }
        texts.extend(dfa.accepts(state).then_some(text));
    }
    texts
}
