//! Turns a [`Pattern`] into an automaton, by exploring its derivatives.

use regex_syntax::hir::ClassUnicode;
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::dfa::{Dfa, LAST_CHAR, Language, UNBOUNDED};
use super::nfa::Nfa;
use super::pattern::Pattern;
use super::terms::{ANYTHING, Context, EMPTY, Letters, NEVER, Term, TermId, Terms};
use crate::util::bits;
use crate::util::context::{CompileContext, Meter};
use crate::util::limits::{self, TooLarge};

/// The most bytes that a [`Partition`] takes for each run while it is built, beside its sets.
const RUN_BYTES: usize = 160;

/// A derivative is compared with this many others of its state, to join their moves before they are looked up.
const MAX_COMPARED_TARGETS: usize = 8;

/// The index of each class of a pattern, by its ranges.
pub(super) type Classes = FxHashMap<Vec<(u32, u32)>, u32>;

/// A state of the automaton: the rest of the pattern, then for each lookbehind the rest of "anything, then its body".
type State = SmallVec<[TermId; 4]>;

/// The language of the texts that match `pattern` as a whole. It fails after `work` steps.
pub(super) fn determinize(pattern: &Pattern, work: usize, cx: &CompileContext<'_>) -> Result<Language, TooLarge> {
    let (mut derivatives, start) = Derivatives::new(pattern, work, cx)?;
    Dfa::explore(cx, start, |state, moves| derivatives.expand(state, false, moves))
}

/// The nondeterministic automaton of `pattern`, whose threads are its partial derivatives. `None` if no text matches.
pub(super) fn threads(pattern: &Pattern, cx: &CompileContext<'_>) -> Result<Option<Nfa>, TooLarge> {
    let (mut derivatives, start) = Derivatives::new(pattern, usize::MAX, cx)?;
    let written = derivatives.terms.len();
    Nfa::explore(cx, start, &mut |state: &State, moves, outline| {
        derivatives.terms.outline(state[0], written, outline);
        outline.shape.extend_from_slice(&state[1..]);
        derivatives.expand(state, true, moves)
    })
}

/// Takes the derivatives of one pattern.
struct Derivatives<'a> {
    terms: Terms<'a>,
    partition: Partition,
    max_work: usize,
    cx: &'a CompileContext<'a>,
    /// The derivatives of the latest state, and for each letter its index among them.
    targets: Vec<State>,
    target_of: Vec<usize>,
}

impl<'a> Derivatives<'a> {
    /// It comes with the state for the whole pattern.
    fn new(pattern: &Pattern, work: usize, cx: &'a CompileContext<'a>) -> Result<(Self, State), TooLarge> {
        let mut classes = FxHashMap::default();
        collect_classes(pattern, &mut classes);
        let (meter, max_work) = (cx.meter(), work.min(cx.limits.pattern_steps));
        let (partition, letters) = Partition::new(&classes, &meter)?;
        let mut lowering = Lowering::new(Terms::new(letters, max_work, meter), &classes);
        let root = lowering.lower(pattern, EMPTY);
        let Lowering { terms, lookbehinds, .. } = lowering;
        let derivatives = Self { terms, partition, max_work, cx, targets: Vec::new(), target_of: Vec::new() };
        Ok((derivatives, [root].into_iter().chain(lookbehinds).collect()))
    }

    /// Lists the moves of `state`, and says whether it accepts. With `splits`, each alternative of a derivative is a
    /// move of its own.
    fn expand(&mut self, state: &State, splits: bool, moves: &mut Vec<(u32, u32, State)>) -> Result<bool, TooLarge> {
        let Self { terms, partition: Partition { runs, letter_count }, targets, target_of, .. } = self;
        let behind = terms.behind(&state[1..]);
        targets.clear();
        target_of.clear();
        target_of.resize(*letter_count, usize::MAX);
        for letter in 0..*letter_count {
            if target_of[letter] != usize::MAX {
                continue;
            }
            let mut context = Context::new(letter, &behind, *letter_count);
            let mut target: State = smallvec![terms.derive(state[0], &mut context)];
            if terms.looks_behind(target[0]) {
                target.extend(state[1..].iter().map(|&tracker| terms.derive(tracker, &mut context)));
            }
            let known = targets.iter().take(MAX_COMPARED_TARGETS).position(|known| *known == target);
            context.same_letters(*letter_count).for_each(|same| target_of[same] = known.unwrap_or(targets.len()));
            targets.extend(known.is_none().then_some(target));
        }
        terms.work += runs.len() / 16;
        self.cx.check()?;
        TooLarge::check(terms.work, self.max_work, "steps to become an automaton")?;
        for alike in runs.chunk_by(|a, b| target_of[a.2] == target_of[b.2]) {
            let (lo, hi, target) = (alike[0].0, alike[alike.len() - 1].1, &targets[target_of[alike[0].2]]);
            match target[0] {
                NEVER => {}
                _ if !splits => moves.push((lo, hi, State::from_slice(target))),
                rest => {
                    for thread in terms.alternatives(rest) {
                        let mut next =
                            State::from_slice(if terms.looks_behind(thread) { target } else { &target[..1] });
                        next[0] = thread;
                        moves.push((lo, hi, next));
                    }
                }
            }
        }
        Ok(terms.accepts(state[0], &behind))
    }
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
