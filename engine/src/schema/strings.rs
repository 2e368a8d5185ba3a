//! Sets of strings, closed under union, intersection and complement.

use std::rc::Rc;

use crate::automata::dfa::{self, Dfa, Language, SetOp, UNBOUNDED};
use crate::automata::excluding::{ExcludingDfa, Prefix};
use crate::automata::length_bounded::{LengthBoundedDfa, LengthBoundedState};
use crate::automata::names::Names;
use crate::automata::pattern::BoundedLanguage;
use crate::automata::step_function::StepFunction;
use crate::automata::string_set::StringSetArena;
use crate::json::program::StringLexeme;
use crate::util::bits;
use crate::util::context::{CompileContext, Meter};
use crate::util::limits::TooLarge;
use crate::util::memory::ALLOCATION_BYTES;
use crate::util::sort::CompactSort;

/// The language that a [`StringSet`] has within one range of lengths.
#[derive(Clone, Debug)]
enum Texts {
    None,
    All,
    Some(std::sync::Arc<Dfa>),
}

impl PartialEq for Texts {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Some(a), Self::Some(b)) => a.identity() == b.identity(),
            _ => std::mem::discriminant(self) == std::mem::discriminant(other),
        }
    }
}

impl Texts {
    fn new(language: Language) -> Self {
        language.map_or(Self::None, |dfa| if dfa.is_any() { Self::All } else { Self::Some(dfa) })
    }

    fn language(&self) -> Language {
        match self {
            Self::None => None,
            Self::All => Some(Dfa::any()),
            Self::Some(dfa) => Some(dfa.clone()),
        }
    }

    fn automaton(
        &self,
        cx: &CompileContext<'_>,
        from: Option<&u32>,
        before: Option<&u32>,
    ) -> Result<Option<LengthBoundedDfa>, TooLarge> {
        match (self.language(), before) {
            (None, _) | (_, Some(0)) => Ok(None),
            (Some(dfa), _) => LengthBoundedDfa::new(
                cx,
                dfa,
                from.copied().unwrap_or(0),
                before.map_or(UNBOUNDED, |before| before - 1),
            ),
        }
    }
}

/// A set of strings, as an automaton for each range of lengths and a list of exceptions. So a length is never unrolled
/// into states, and an `enum` is never turned into an automaton.
#[derive(Clone, Debug)]
pub(crate) struct StringSet {
    by_length: StepFunction<u32, Texts>,
    /// Sorted strings, each of which is in the set exactly if `by_length` says that it is not.
    exceptions: Option<Rc<[Rc<str>]>>,
}

impl StringSet {
    pub const NONE: Self = Self { by_length: StepFunction::constant(Texts::None), exceptions: None };
    pub const ALL: Self = Self { by_length: StepFunction::constant(Texts::All), exceptions: None };

    pub fn of(mut names: Vec<Rc<str>>) -> Self {
        names.compact_sort();
        names.dedup();
        Self { exceptions: (!names.is_empty()).then(|| names.into()), ..Self::NONE }
    }

    pub fn lengths(min: u32, max: u32) -> Self {
        Self::counted(&BoundedLanguage { language: Some(Dfa::any()), min, max })
    }

    pub fn counted(BoundedLanguage { language, min, max }: &BoundedLanguage) -> Self {
        let texts = Texts::new(language.clone());
        let end = max.checked_add(1).map(|end| (end, Texts::None));
        let by_length = match min {
            _ if min > max => StepFunction::constant(Texts::None),
            0 => StepFunction::new(texts, end),
            _ => StepFunction::new(Texts::None, [(*min, texts)].into_iter().chain(end)),
        };
        Self { by_length, exceptions: None }
    }

    pub fn exceptions(&self) -> &[Rc<str>] {
        self.exceptions.as_deref().unwrap_or_default()
    }

    /// The set without its exceptions.
    pub fn general(&self) -> Self {
        Self { by_length: self.by_length.clone(), exceptions: None }
    }

    /// Whether the set is empty by its form alone. It may still be empty if this says no: when the exceptions use up a
    /// finite language.
    pub fn is_trivially_empty(&self) -> bool {
        self.exceptions.is_none() && matches!(self.by_length.as_constant(), Some(Texts::None))
    }

    pub fn is_all(&self) -> bool {
        self.exceptions.is_none() && matches!(self.by_length.as_constant(), Some(Texts::All))
    }

    /// A measure of the work that an operation on the set takes.
    pub fn size(&self) -> usize {
        let states = |texts: &Texts| if let Texts::Some(dfa) = texts { 1 + dfa.state_count().min(256) / 4 } else { 1 };
        self.by_length.intervals().map(|stretch| states(stretch.2)).sum::<usize>() + self.exceptions().len()
    }

    /// An estimate of its memory, without the automata and the text of the exceptions, which are shared.
    pub fn heap_bytes(&self) -> usize {
        self.by_length.len() * size_of::<(u32, Texts)>() + size_of_val(self.exceptions()) + 2 * ALLOCATION_BYTES
    }

    /// The most memory of the list of its [automata](Self::automata).
    pub fn automata_bytes(&self) -> usize {
        (4 + 2 * self.by_length.len()) * size_of::<LengthBoundedDfa>()
    }

    fn generally_contains(&self, text: &str) -> bool {
        match self.by_length.as_constant().unwrap_or_else(|| self.by_length.at(&(text.chars().count() as u32))) {
            Texts::None => false,
            Texts::All => true,
            Texts::Some(dfa) => dfa.matches(text),
        }
    }

    pub fn contains(&self, text: &str) -> bool {
        self.generally_contains(text) != self.exceptions().binary_search_by(|name| (**name).cmp(text)).is_ok()
    }

    pub fn combine(&self, cx: &CompileContext<'_>, op: SetOp, other: &Self) -> Result<Self, TooLarge> {
        let known = |set: &Self| (set.is_all() || set.is_trivially_empty()).then(|| set.is_all());
        if let Some(simple) = op.shortcut((self, known(self)), (other, known(other)), [Self::NONE, Self::ALL]) {
            return Ok(simple);
        }
        let by_length = self.by_length.merge(&other.by_length, |from, before, left, right| {
            let texts = Texts::new(dfa::combine(cx, op, &left.language(), &right.language())?);
            Ok(if texts.automaton(cx, from, before)?.is_some() { texts } else { Texts::None })
        })?;
        let general = Self { by_length, exceptions: None };
        let mut names = [self.exceptions(), other.exceptions()].concat();
        names.compact_sort();
        names.dedup();
        names.retain(|name| op.apply(self.contains(name), other.contains(name)) != general.generally_contains(name));
        Ok(Self { exceptions: (!names.is_empty()).then(|| names.into()), ..general })
    }

    /// The automata of the set that have a string other than `names`.
    pub fn automata(&self, cx: &CompileContext<'_>, names: &Names) -> Result<Vec<LengthBoundedDfa>, TooLarge> {
        let mut automata = Vec::new();
        for (from, before, texts) in self.by_length.intervals() {
            automata.extend(texts.automaton(cx, from, before)?);
        }
        let (sets, start) =
            (&StringSetArena::default(), Prefix { at: LengthBoundedState::default(), name: names.root(), seen: None });
        automata.retain(|automaton| ExcludingDfa { automaton, names, sets }.is_viable(start));
        Ok(automata)
    }

    /// The lexeme that reads a JSON string of the set. `None` if the set is empty. `meter` counts its memory.
    pub fn lexeme(&self, meter: &Meter<'_>) -> Result<Option<StringLexeme>, TooLarge> {
        meter.add(size_of::<StringLexeme>() + Names::bytes_for(self.exceptions()) + self.automata_bytes())?;
        let names = Names::new(self.exceptions());
        let mut included = vec![0; bits::words_for(names.len())];
        for (rank, _) in self.exceptions().iter().enumerate().filter(|(_, name)| !self.generally_contains(name)) {
            bits::set(&mut included, rank);
        }
        let automata = self.automata(meter.cx, &names)?;
        Ok((!automata.is_empty() || included.iter().any(|&word| word != 0))
            .then(|| StringLexeme::new(names, included, automata)))
    }
}
