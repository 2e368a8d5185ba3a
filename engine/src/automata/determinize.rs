//! Turns a [`Pattern`] into an automaton, by exploring its derivatives.

use regex_syntax::hir::ClassUnicode;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::dfa::{Dfa, LAST_CHAR, Language, UNBOUNDED};
use super::pattern::Pattern;
use super::terms::{ANYTHING, Context, EMPTY, Letters, NEVER, Term, TermId, Terms};
use crate::util::bits;
use crate::util::context::{CompileContext, Meter};
use crate::util::limits::{self, TooLarge};

/// The most bytes that a [`Partition`] takes for each run while it is built, beside its sets.
const RUN_BYTES: usize = 160;

/// The index of each class of a pattern, by its ranges.
pub(super) type Classes = FxHashMap<Vec<(u32, u32)>, u32>;

/// A state of the automaton: the rest of the pattern, then for each lookbehind the rest of "anything, then its body".
type State = SmallVec<[TermId; 4]>;

/// The language of the texts that match `pattern` as a whole. It fails after `work` steps.
pub(super) fn determinize(pattern: &Pattern, work: usize, cx: &CompileContext<'_>) -> Result<Language, TooLarge> {
    let mut classes = FxHashMap::default();
    collect_classes(pattern, &mut classes);
    let (meter, max_work) = (cx.meter(), work.min(cx.limits.pattern_steps));
    let (partition, letters) = Partition::new(&classes, &meter)?;
    let mut lowering = Lowering::new(Terms::new(letters, max_work, meter), &classes);
    let root = lowering.lower(pattern, EMPTY);
    let Lowering { mut terms, lookbehinds, .. } = lowering;

    let mut targets: Vec<Option<State>> = Vec::new();
    Dfa::explore(cx, [root].into_iter().chain(lookbehinds).collect(), |state: &State, moves| {
        let behind = terms.behind(&state[1..]);
        targets.clear();
        targets.resize(partition.letter_count, None);
        for letter in 0..partition.letter_count {
            if targets[letter].is_some() {
                continue;
            }
            let mut context = Context::new(letter, &behind, partition.letter_count);
            let mut target: State = smallvec![terms.derive(state[0], &mut context)];
            if terms.looks_behind(target[0]) {
                target.extend(state[1..].iter().map(|&tracker| terms.derive(tracker, &mut context)));
            }
            for same in context.same_letters(partition.letter_count) {
                targets[same] = Some(target.clone());
            }
        }
        terms.work += partition.runs.len() / 16;
        cx.check()?;
        TooLarge::check(terms.work, max_work, "steps to become an automaton")?;
        for &(lo, hi, letter) in &partition.runs {
            match (&targets[letter], moves.last_mut()) {
                (Some(target), Some(last)) if last.1 + 1 == lo && last.2 == *target => last.1 = hi,
                (Some(target), _) if target[0] != NEVER => moves.push((lo, hi, target.clone())),
                _ => {}
            }
        }
        Ok(terms.accepts(state[0], &behind))
    })
}

fn ranges(class: &ClassUnicode) -> Vec<(u32, u32)> {
    class.iter().map(|range| (range.start().into(), range.end().into())).collect()
}

pub(super) fn intern_class(class: &ClassUnicode, classes: &mut Classes) -> u32 {
    let next = classes.len() as u32;
    *classes.entry(ranges(class)).or_insert(next)
}

pub(super) fn collect_classes(pattern: &Pattern, classes: &mut Classes) {
    if let Pattern::Class(class) = pattern {
        intern_class(class, classes);
    }
    pattern.parts().iter().for_each(|part| collect_classes(part, classes));
}

/// The code points, divided into letters: sets that no class of the pattern divides further.
pub(super) struct Partition {
    /// Consecutive ranges, each with its letter.
    pub runs: Vec<(u32, u32, usize)>,
    pub letter_count: usize,
}

impl Partition {
    /// The partition for these classes, and each class as a set of its letters.
    pub fn new(classes: &Classes, meter: &Meter<'_>) -> Result<(Self, Vec<Letters>), TooLarge> {
        let bounds = classes.keys().flatten().flat_map(|&(lo, hi)| [lo, hi + 1]);
        let mut cuts: Vec<u32> = bounds.chain([0, LAST_CHAR + 1]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let words = bits::words_for(classes.len());
        TooLarge::check(cuts.len() * words, limits::MAX_PATTERN_WORK / 4, "steps to become an automaton")?;
        // Each run has a set of classes, and at most each has a letter, which is a bit in the set of each class.
        meter.add(cuts.len() * (RUN_BYTES + 2 * words * size_of::<u64>()))?;
        let mut memberships: Vec<Letters> = vec![smallvec![0; words]; cuts.len() - 1];
        for (ranges, &class) in classes {
            for &(lo, hi) in ranges {
                let runs = cuts.partition_point(|&cut| cut < lo)..cuts.partition_point(|&cut| cut <= hi);
                memberships[runs].iter_mut().for_each(|membership| bits::set(membership, class as usize));
            }
        }
        let mut letters = FxHashMap::default();
        let mut runs = Vec::with_capacity(memberships.len());
        for (run, membership) in memberships.into_iter().enumerate() {
            let next = letters.len();
            runs.push((cuts[run], cuts[run + 1] - 1, *letters.entry(membership).or_insert(next)));
        }
        let mut sets: Vec<Letters> = vec![smallvec![0; bits::words_for(letters.len())]; classes.len()];
        for (membership, &letter) in &letters {
            bits::ones(membership).for_each(|class| bits::set(&mut sets[class], letter));
        }
        Ok((Self { runs, letter_count: letters.len() }, sets))
    }
}

/// Translates a [`Pattern`] into terms.
pub(super) struct Lowering<'a, 'c> {
    pub terms: Terms<'a>,
    classes: &'c Classes,
    /// For each lookbehind, the term that accepts exactly where it holds. Inner ones come first.
    pub lookbehinds: Vec<TermId>,
}

impl<'a, 'c> Lowering<'a, 'c> {
    pub fn new(terms: Terms<'a>, classes: &'c Classes) -> Self {
        Self { terms, classes, lookbehinds: Vec::new() }
    }

    /// The term for `pattern` followed by `rest`.
    pub fn lower(&mut self, pattern: &Pattern, rest: TermId) -> TermId {
        let head = match pattern {
            Pattern::Sequence(parts) => return parts.iter().rev().fold(rest, |rest, part| self.lower(part, rest)),
            Pattern::Group(_, body) => return self.lower(body, rest),
            Pattern::BackReference { .. } | Pattern::Automaton(_) => unreachable!("other passes compile these"),
            Pattern::Repeat { body, min: 0, max: UNBOUNDED, .. } if **body == Pattern::anything().parts()[0] => {
                ANYTHING
            }
            Pattern::Class(class) => self.terms.intern(Term::Class(self.classes[&ranges(class)])),
            Pattern::Choice(parts) => {
                let parts: Vec<TermId> = parts.iter().map(|part| self.lower(part, EMPTY)).collect();
                self.terms.or(&parts)
            }
            Pattern::Repeat { body, min, max, .. } => {
                let body = self.lower(body, EMPTY);
                self.terms.repeat(body, *min, *max)
            }
            Pattern::Ahead { body, negated } => {
                let matched = self.lower(body, ANYTHING);
                let required = if *negated { self.terms.not(matched) } else { matched };
                self.terms.intern(Term::Ahead(required))
            }
            Pattern::End => self.terms.intern(Term::Ahead(EMPTY)),
            Pattern::Behind { body, negated } => {
                let body = self.lower(body, EMPTY);
                let tracker = self.terms.then(ANYTHING, body);
                self.behind(tracker, !negated)
            }
            Pattern::Start => self.behind(EMPTY, true),
        };
        self.terms.then(head, rest)
    }

    fn behind(&mut self, tracker: TermId, value: bool) -> TermId {
        let index = self.lookbehinds.iter().position(|&known| known == tracker).unwrap_or_else(|| {
            self.lookbehinds.push(tracker);
            self.lookbehinds.len() - 1
        });
        self.terms.intern(Term::Behind(index as u32, value))
    }
}
