//! The syntax tree that every kind of regex is parsed into.

use std::sync::Arc;

use regex_syntax::hir::{self, Class, ClassUnicode, ClassUnicodeRange, Hir, HirKind, Look};

use super::determinize::{determinize, threads};
use super::dfa::{Dfa, Language, UNBOUNDED};
use super::{lazy, lifted_lengths};
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;
use crate::util::memo::Identity;
use crate::util::memory::ALLOCATION_BYTES;

/// A regular expression over characters, with lookaround.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    Class(ClassUnicode),
    Sequence(Vec<Pattern>),
    Choice(Vec<Pattern>),
    /// `max` may be [`UNBOUNDED`]. Laziness matters only to [`super::first_match`].
    Repeat {
        body: Box<Pattern>,
        min: u32,
        max: u32,
        is_lazy: bool,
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
    /// A group with its number, in a regex that has back-references.
    Group(u32, Box<Pattern>),
    /// [`super::back_references`] writes these out before the pattern is compiled.
    BackReference {
        group: u32,
        ignores_case: bool,
    },
    /// The texts of an automaton. Only [`super::first_match`] compiles a pattern that has one.
    Automaton(Arc<Dfa>),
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

/// A counted repeat this long goes into the length register where it can, and may else make the automaton lazy.
const MIN_LONG_COUNT: u32 = 8;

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
        Self::Repeat { body: Box::new(self), min, max, is_lazy: false }
    }

    pub fn of(language: Language) -> Self {
        language.map_or(Self::Choice(Vec::new()), Self::Automaton)
    }

    pub fn parts(&self) -> &[Self] {
        match self {
            Self::Sequence(parts) | Self::Choice(parts) => parts,
            Self::Repeat { body, .. } | Self::Ahead { body, .. } | Self::Behind { body, .. } | Self::Group(_, body) => {
                std::slice::from_ref(body)
            }
            _ => &[],
        }
    }

    pub fn parts_mut(&mut self) -> &mut [Self] {
        match self {
            Self::Sequence(parts) | Self::Choice(parts) => parts,
            Self::Repeat { body, .. } | Self::Ahead { body, .. } | Self::Behind { body, .. } | Self::Group(_, body) => {
                std::slice::from_mut(body)
            }
            _ => &mut [],
        }
    }

    /// Calls `visit` with all that is inside this pattern, and then with the pattern itself.
    pub fn visit(&self, visit: &mut dyn FnMut(&Self)) {
        self.parts().iter().for_each(|part| part.visit(visit));
        visit(self);
    }

    /// Whether this pattern or anything inside it passes `test`.
    pub fn has(&self, test: fn(&Self) -> bool) -> bool {
        test(self) || self.parts().iter().any(|part| part.has(test))
    }

    pub fn is_assertion(&self) -> bool {
        matches!(self, Self::Ahead { .. } | Self::Behind { .. } | Self::Start | Self::End)
    }

    pub fn is_lazy_repeat(&self) -> bool {
        matches!(self, Self::Repeat { is_lazy: true, .. })
    }

    /// An estimate of the memory of a copy.
    pub fn bytes(&self) -> usize {
        let ranges = if let Self::Class(class) = self { size_of_val(class.ranges()) } else { 0 };
        size_of::<Self>() + ALLOCATION_BYTES + ranges + self.parts().iter().map(Self::bytes).sum::<usize>()
    }

    /// Appends words that tell this pattern from every other. An automaton is named by its [identity](Dfa::identity),
    /// which goes into `automata`.
    pub fn write_key(&self, key: &mut Vec<u32>, automata: &mut Vec<Identity>) {
        match *self {
            Self::Class(ref class) => {
                key.extend([0, class.ranges().len() as u32]);
                key.extend(class.iter().flat_map(|range| [u32::from(range.start()), range.end().into()]));
            }
            Self::Repeat { min, max, is_lazy, .. } => key.extend([1 + u32::from(is_lazy), min, max]),
            Self::Sequence(_) | Self::Group(..) => key.extend([3, self.parts().len() as u32]),
            Self::Choice(ref options) => key.extend([4, options.len() as u32]),
            Self::Ahead { negated, .. } => key.push(5 + u32::from(negated)),
            Self::Behind { negated, .. } => key.push(7 + u32::from(negated)),
            Self::Start => key.push(9),
            Self::End => key.push(10),
            Self::BackReference { group, ignores_case } => key.extend([11 + u32::from(ignores_case), group]),
            Self::Automaton(ref dfa) => {
                key.push(13);
                automata.push(dfa.identity());
            }
        }
        self.parts().iter().for_each(|part| part.write_key(key, automata));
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
            HirKind::Repetition(hir::Repetition { min, max, greedy, sub }) => Self::Repeat {
                body: Self::from_hir(sub).into(),
                min: *min,
                max: max.unwrap_or(UNBOUNDED),
                is_lazy: !greedy,
            },
            // These names are given by [`super::regex`].
            HirKind::Capture(capture) => match (capture.name.as_deref(), Self::from_hir(&capture.sub)) {
                (Some(name @ ("=" | "!")), body) => Self::Ahead { body: Box::new(body), negated: name == "!" },
                (Some(name @ ("<=" | "<!")), body) => Self::Behind { body: Box::new(body), negated: name == "<!" },
                (Some("("), body) => Self::Group(capture.index, Box::new(body)),
                (Some(name @ (r"\" | r"\i")), _) => {
                    Self::BackReference { group: capture.index, ignores_case: name == r"\i" }
                }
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
        let (pattern, min, max) = lifted_lengths::lift(self.into_parts());
        Ok(BoundedLanguage { language: determinize(&pattern, work, cx)?, min, max })
    }

    /// Like [`Self::compile`], but where long counts overlap the automaton is [lazy](super::lazy).
    pub fn compile_lazily(self, cx: &CompileContext<'_>) -> Result<BoundedLanguage, TooLarge> {
        let (pattern, min, max) = lifted_lengths::lift(self.into_parts());
        let lazy = match pattern.has(Self::is_long_count).then(|| threads(&pattern, cx)) {
            Some(Ok(None)) => return Ok(BoundedLanguage { language: None, min, max }),
            Some(Ok(Some(nfa))) if nfa.has_few_overlaps(cx) => Some(lazy::automaton(cx, nfa)?),
            _ => None,
        };
        let language = if lazy.is_some() { lazy } else { determinize(&pattern, usize::MAX, cx)? };
        Ok(BoundedLanguage { language, min, max })
    }

    /// The texts that hold a match anywhere. The automaton may be lazy.
    pub fn compile_unanchored(self, cx: &CompileContext<'_>) -> Result<BoundedLanguage, TooLarge> {
        let mut parts = self.into_parts();
        if !lifted_lengths::remove_start(&mut parts) {
            parts.insert(0, Self::anything());
        }
        match parts.last() {
            Some(Self::End) => drop(parts.pop()),
            _ => parts.push(Self::anything()),
        }
        Self::Sequence(parts).compile_lazily(cx)
    }

    /// The largest number that is written in a counted repeat; 0 for any other pattern.
    pub(super) fn count(&self) -> u32 {
        match *self {
            Self::Repeat { min, max, .. } => {
                if max == UNBOUNDED {
                    min
                } else {
                    max
                }
            }
            _ => 0,
        }
    }

    pub(super) fn is_long_count(&self) -> bool {
        self.count() >= MIN_LONG_COUNT
    }

    /// The parts of a sequence, and of the sequences in it.
    pub(super) fn into_parts(self) -> Vec<Self> {
        match self {
            Self::Sequence(parts) => parts.into_iter().flat_map(Self::into_parts).collect(),
            other => vec![other],
        }
    }

    /// The fewest and the most characters of a match, as far as its form tells. The most may be [`UNBOUNDED`].
    pub fn lengths(&self) -> (u32, u32) {
        let parts = self.parts().iter().map(Self::lengths);
        match self {
            Self::Class(_) => (1, 1),
            Self::Sequence(_) | Self::Group(..) => {
                parts.fold((0, 0), |sum, part| (part.0.saturating_add(sum.0), part.1.saturating_add(sum.1)))
            }
            Self::Choice(_) => parts.fold((UNBOUNDED, 0), |all, part| (all.0.min(part.0), all.1.max(part.1))),
            Self::Repeat { body, min, max, .. } => {
                let (least, most) = body.lengths();
                (least.saturating_mul(*min), most.saturating_mul(*max))
            }
            Self::Ahead { .. } | Self::Behind { .. } | Self::Start | Self::End => (0, 0),
            Self::BackReference { .. } => (0, UNBOUNDED),
            Self::Automaton(dfa) => (dfa.shortest(Dfa::START), dfa.longest(Dfa::START)),
        }
    }

    /// The length of every match, if all have the same.
    pub(super) fn fixed_length(&self) -> Option<u32> {
        let (least, most) = self.lengths();
        (least == most && most != UNBOUNDED).then_some(least)
    }
}
