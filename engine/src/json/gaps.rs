//! The whitespace between two JSON tokens.

use std::sync::LazyLock;

use crate::automata::alphabet::Alphabet;
use crate::automata::dfa::{SetOp, combine};
use crate::automata::pattern::BoundedLanguage;
use crate::automata::text::TextLexeme;
use crate::util::bits::ByteSet;
use crate::util::context::CompileContext;
use crate::{CompileError, CompileErrorKind, Diagnostic, Spelling, Whitespace};

pub(super) const SPACE: ByteSet = ByteSet::of(b" \t\n\r");

/// Where a gap is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum GapKind {
    BeforeDocument,
    /// After a comma or a colon.
    AfterSeparator,
    Elsewhere,
}

/// What each [`GapKind`] may hold.
#[derive(Clone, Debug)]
pub(crate) struct Gaps([TextLexeme; 3]);

impl Gaps {
    pub fn new(cx: &CompileContext<'_>, whitespace: &Whitespace) -> Result<Self, CompileError> {
        static BUILT_IN: LazyLock<[TextLexeme; 4]> =
            LazyLock::new(|| ["", " ", Whitespace::BOUNDED, r"[ \t\n\r]*"].map(TextLexeme::built_in));
        let [nothing, space, bounded, any] = &*BUILT_IN;
        let custom;
        let (after_separator, elsewhere) = match whitespace {
            Whitespace::Bounded => (bounded, bounded),
            Whitespace::Compact => (nothing, nothing),
            Whitespace::Spaced => (space, nothing),
            Whitespace::Any => (any, any),
            Whitespace::Regex(regex) => {
                custom = Self::custom(cx, regex, any)?;
                (&custom, &custom)
            }
        };
        Ok(Self([nothing, after_separator, elsewhere].map(TextLexeme::clone)))
    }

    /// The lexeme for `--whitespace regex:…`: the texts of `regex` that are JSON whitespace.
    fn custom(cx: &CompileContext<'_>, regex: &str, any: &TextLexeme) -> Result<TextLexeme, CompileError> {
        let refusal = |kind, reason: &str| {
            CompileError::new(kind, Diagnostic::new(format!("`--whitespace regex:{regex}` cannot be used: {reason}")))
                .help("give a regex over spaces, tabs and line breaks, such as `regex:[ \\n]{0,8}`")
        };
        let lexeme = TextLexeme::from_regex(cx, regex, Spelling::Any).map_err(|error| {
            let Diagnostic { message, labels, .. } = error.diagnostic();
            refusal(
                error.kind(),
                labels.first().map(|label| &label.note).filter(|note| !note.is_empty()).unwrap_or(message),
            )
        })?;
        let automaton = lexeme.automaton();
        combine(cx, SetOp::And, &Some(automaton.dfa.clone()), &Some(any.automaton().dfa.clone()))
            .and_then(|language| {
                TextLexeme::new(cx, BoundedLanguage { language, min: automaton.min, max: automaton.max })
            })
            .map_err(|limit| refusal(CompileErrorKind::TooLarge, &format!("it needs {limit}")))?
            .ok_or_else(|| refusal(CompileErrorKind::Unsatisfiable, "it matches no JSON whitespace"))
    }

    #[inline]
    pub(super) fn get(&self, kind: GapKind) -> &TextLexeme {
        &self.0[kind as usize]
    }

    /// The gaps that a vocabulary with this alphabet can write. `None` if it cannot write one of them at all.
    pub(super) fn restricted(&self, cx: &CompileContext<'_>, alphabet: &Alphabet) -> Option<Self> {
        if alphabet.lacks(SPACE).is_empty() {
            return Some(self.clone());
        }
        let [a, b, c] = self.0.each_ref().map(|lexeme| cx.or_abort(lexeme.restricted(cx, alphabet)).flatten());
        Some(Self([a?, b?, c?]))
    }
}
