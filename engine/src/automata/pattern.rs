//! The syntax tree that every kind of regex is parsed into.

use regex_syntax::hir::{self, Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look};

use super::determinize::determinize;
use super::dfa::{Language, UNBOUNDED};
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;

/// A regular expression over characters, with lookaround.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    Class(ClassUnicode),
    Sequence(Vec<Pattern>),
    Choice(Vec<Pattern>),
    /// `max` may be [`UNBOUNDED`].
    Repeat {
        body: Box<Pattern>,
        min: u32,
        max: u32,
    },
    Ahead {
        body: Box<Pattern>,
        negated: bool,
    },
    /// The body holds no [`Pattern::Ahead`] or [`Pattern::End`].
    Behind {
        body: Box<Pattern>,
        negated: bool,
    },
    Start,
    End,
}

/// The texts of `language` that have `min..=max` characters.
#[derive(Clone, Debug)]
pub(crate) struct BoundedLanguage {
    pub language: Language,
    pub min: u32,
    pub max: u32,
}

impl BoundedLanguage {
    pub fn heap_bytes(&self) -> usize {
        self.language.as_ref().map_or(0, |dfa| dfa.heap_bytes())
    }
}

/// A counted repeat this long goes into the length register where it can, instead of being unrolled.
const MIN_LIFTED_COUNT: u32 = 8;

pub(crate) fn class(ranges: &[(char, char)]) -> ClassUnicode {
    ClassUnicode::new(ranges.iter().map(|&(lo, hi)| ClassUnicodeRange::new(lo, hi)))
}

/// The characters that are not in `class`.
pub(crate) fn negate(mut class: ClassUnicode) -> ClassUnicode {
    // `regex-syntax` would find a gap, U+D7FF to U+E000, between two ranges that only the surrogates part.
    if class.iter().any(|range| range.end() == '\u{D7FF}') && class.iter().any(|range| range.start() == '\u{E000}') {
        class.push(ClassUnicodeRange::new('\u{D7FF}', '\u{E000}'));
    }
    class.negate();
    class
}

/// The characters of `lo..=hi`, which leaves out the surrogates and what is past the last.
pub(crate) fn code_points(lo: u32, hi: u32) -> Option<ClassUnicodeRange> {
    let lo = char::from_u32(lo).or((lo < 0xE000).then_some('\u{E000}'))?;
    let hi = char::from_u32(hi).unwrap_or(if hi < 0xE000 { '\u{D7FF}' } else { char::MAX });
    (lo <= hi).then(|| ClassUnicodeRange::new(lo, hi))
}

/// The class that `source`, in the syntax of the `regex` crate, stands for.
pub(crate) fn parse_class(source: &str) -> Option<ClassUnicode> {
    match Pattern::from_hir(&regex_syntax::parse(source).ok()?) {
        Pattern::Class(class) => Some(class),
        _ => None,
    }
}

pub(crate) fn ascii_word() -> ClassUnicode {
    class(&[('0', '9'), ('A', 'Z'), ('_', '_'), ('a', 'z')])
}

impl Pattern {
    pub const EMPTY: Self = Self::Sequence(Vec::new());

    pub fn char(char: char) -> Self {
        Self::Class(class(&[(char, char)]))
    }

    pub fn literal(text: &str) -> Self {
        Self::sequence(text.chars().map(Self::char).collect())
    }

    /// Any text.
    pub fn anything() -> Self {
        Self::Class(class(&[('\0', char::MAX)])).repeat(0, UNBOUNDED)
    }

    pub fn sequence(parts: Vec<Self>) -> Self {
        <[Self; 1]>::try_from(parts).map_or_else(Self::Sequence, |[only]| only)
    }

    pub fn repeat(self, min: u32, max: u32) -> Self {
        Self::Repeat { body: Box::new(self), min, max }
    }

    /// `\b`, or `\B` if negated.
    pub fn word_boundary(word: &ClassUnicode, negated: bool) -> Self {
        Self::Choice(vec![Self::between(word, true, negated), Self::between(word, false, !negated)])
    }

    /// The position where the characters before and after are, or are not, in `class`.
    fn between(class: &ClassUnicode, before: bool, after: bool) -> Self {
        Self::Sequence(vec![Self::behind(class, before), Self::ahead(class, after)])
    }

    fn behind(class: &ClassUnicode, present: bool) -> Self {
        Self::Behind { body: Box::new(Self::Class(class.clone())), negated: !present }
    }

    fn ahead(class: &ClassUnicode, present: bool) -> Self {
        Self::Ahead { body: Box::new(Self::Class(class.clone())), negated: !present }
    }

    /// Translates the tree of `regex-syntax`, which must match only UTF-8.
    pub fn from_hir(hir: &Hir) -> Self {
        match hir.kind() {
            HirKind::Empty => Self::EMPTY,
            HirKind::Literal(hir::Literal(bytes)) => Self::literal(&String::from_utf8_lossy(bytes)),
            HirKind::Class(Class::Unicode(class)) => Self::Class(class.clone()),
            HirKind::Class(Class::Bytes(class)) => {
                Self::Class(class.to_unicode_class().unwrap_or_else(ClassUnicode::empty))
            }
            HirKind::Look(look) => Self::from_look(*look),
            HirKind::Repetition(repeat) => {
                Self::from_hir(&repeat.sub).repeat(repeat.min, repeat.max.unwrap_or(UNBOUNDED))
            }
            // These names are given by [`super::regex`].
            HirKind::Capture(capture) => match (capture.name.as_deref(), Self::from_hir(&capture.sub)) {
                (Some(name @ ("=" | "!")), body) => Self::Ahead { body: Box::new(body), negated: name == "!" },
                (Some(name @ ("<=" | "<!")), body) => Self::Behind { body: Box::new(body), negated: name == "<!" },
                (_, body) => body,
            },
            HirKind::Concat(parts) => Self::Sequence(parts.iter().map(Self::from_hir).collect()),
            HirKind::Alternation(parts) => Self::Choice(parts.iter().map(Self::from_hir).collect()),
        }
    }

    fn from_look(look: Look) -> Self {
        let unicode = hir::LookSet::singleton(look).contains_word_unicode();
        let word = unicode.then(|| parse_class(r"\w")).flatten().unwrap_or_else(ascii_word);
        let (lf, cr) = (class(&[('\n', '\n')]), class(&[('\r', '\r')]));
        let not_inside_crlf = Self::Choice(vec![Self::behind(&cr, false), Self::ahead(&lf, false)]);
        let breaks = class(&[('\n', '\n'), ('\r', '\r')]);
        let line_start = |breaks| Self::Choice(vec![Self::Start, Self::behind(breaks, true)]);
        let line_end = |breaks| Self::Choice(vec![Self::End, Self::ahead(breaks, true)]);
        match look {
            Look::Start => Self::Start,
            Look::End => Self::End,
            Look::StartLF => line_start(&lf),
            Look::EndLF => line_end(&lf),
            Look::StartCRLF => Self::Sequence(vec![line_start(&breaks), not_inside_crlf]),
            Look::EndCRLF => Self::Sequence(vec![line_end(&breaks), not_inside_crlf]),
            Look::WordAscii | Look::WordUnicode => Self::word_boundary(&word, false),
            Look::WordAsciiNegate | Look::WordUnicodeNegate => Self::word_boundary(&word, true),
            Look::WordStartAscii | Look::WordStartUnicode => Self::between(&word, false, true),
            Look::WordEndAscii | Look::WordEndUnicode => Self::between(&word, true, false),
            Look::WordStartHalfAscii | Look::WordStartHalfUnicode => Self::behind(&word, false),
            Look::WordEndHalfAscii | Look::WordEndHalfUnicode => Self::ahead(&word, false),
        }
    }

    /// The texts that match as a whole.
    pub fn compile(self, cx: &CompileContext<'_>) -> Result<BoundedLanguage, TooLarge> {
        self.compile_within(usize::MAX, cx)
    }

    /// Like [`Self::compile`], but gives up after `work` steps if that is below the compiler's limit.
    pub fn compile_within(self, work: usize, cx: &CompileContext<'_>) -> Result<BoundedLanguage, TooLarge> {
        let mut parts = self.into_parts();
        let (min, max) = lift_count(&mut parts).unwrap_or((0, UNBOUNDED));
        Ok(BoundedLanguage { language: determinize(&Self::Sequence(parts), work, cx)?, min, max })
    }

    /// The texts that hold a match anywhere.
    pub fn compile_unanchored(self, cx: &CompileContext<'_>) -> Result<BoundedLanguage, TooLarge> {
        let mut parts = self.into_parts();
        match parts.first() {
            Some(Self::Start) => drop(parts.remove(0)),
            _ => parts.insert(0, Self::anything()),
        }
        match parts.last() {
            Some(Self::End) => drop(parts.pop()),
            _ => parts.push(Self::anything()),
        }
        Self::Sequence(parts).compile(cx)
    }

    fn into_parts(self) -> Vec<Self> {
        match self {
            Self::Sequence(parts) => parts.into_iter().flat_map(Self::into_parts).collect(),
            other => vec![other],
        }
    }

    /// The length of every match, if all have the same.
    fn fixed_length(&self) -> Option<u32> {
        match self {
            Self::Class(_) => Some(1),
            Self::Sequence(parts) => parts.iter().try_fold(0u32, |sum, part| sum.checked_add(part.fixed_length()?)),
            Self::Choice(parts) => {
                let first = parts.first()?.fixed_length()?;
                parts[1..].iter().all(|part| part.fixed_length() == Some(first)).then_some(first)
            }
            Self::Repeat { body, min, max } if min == max => body.fixed_length()?.checked_mul(*min),
            Self::Repeat { .. } => None,
            Self::Ahead { .. } | Self::Behind { .. } | Self::Start | Self::End => Some(0),
        }
    }
}

/// Where one long counted repeat alone decides the length of the text, turns it into a star and returns the lengths.
fn lift_count(parts: &mut [Pattern]) -> Option<(u32, u32)> {
    let count = |part: &Pattern| match part {
        Pattern::Repeat { min, max: UNBOUNDED, .. } => *min,
        Pattern::Repeat { max, .. } => *max,
        _ => 0,
    };
    let at = (0..parts.len()).max_by_key(|&at| (parts[at].fixed_length().is_none(), count(&parts[at])))?;
    let mut others = parts.iter().enumerate().filter(|(other, _)| *other != at);
    let rest = others.try_fold(0u32, |sum, (_, part)| sum.checked_add(part.fixed_length()?))?;
    if count(&parts[at]) < MIN_LIFTED_COUNT {
        return None;
    }
    let Pattern::Repeat { body, min, max } = &mut parts[at] else { return None };
    let unit = body.fixed_length().filter(|&unit| unit > 0)?;
    let length = |count: u32| count.saturating_mul(unit).saturating_add(rest);
    Some((length(std::mem::replace(min, 0)), length(std::mem::replace(max, UNBOUNDED))))
}
