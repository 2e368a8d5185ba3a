//! The automaton of a pattern that is one terminal among others, as Python's `re` matches it there.
//!
//! A backtracking matcher tries the ways through a regex in a fixed order and stops at the first that matches, which
//! is what makes a repeat lazy. Here all ways are followed at once, in that order, and a match cuts off those after it.
//! That is the leftmost-first rule of a Pike VM, and the lists of open ways are the states of the automaton.
//!
//! Each way carries what its lookarounds still ask of the rest of the text, as one of the [`Terms`]. They can see the
//! text around the terminal, so there is an automaton only if no text that can stand there changes the verdict.

use regex_syntax::hir::ClassUnicode;
use rustc_hash::FxHashSet;

use super::determinize::{Classes, Lowering, Partition, collect_classes, intern_class};
use super::dfa::{Dfa, Language, SetOp, StateId, UNBOUNDED, combine};
use super::pattern::{Pattern, code_points};
use super::terms::{ANYTHING, Context, NEVER, Term, TermId, Terms};
use crate::util::bits::ByteSet;
use crate::util::context::{CompileContext, Meter};
use crate::util::limits::{self, TooLarge};
use crate::util::sort::CompactSort;

/// A set of characters in which each of ASCII has a member of its own. The other spaces share one, as `\s` is often
/// ignored, and all other characters share another.
pub(crate) type Neighbours = ByteSet;
const OTHER_SPACE: u8 = 0x80;
const OTHER: u8 = 0x81;
/// The member of [`Neighbours`] for the start or the end of the output.
pub(crate) const EDGE: u8 = 0x82;

/// The characters of `lo..=hi`.
pub(crate) fn neighbours(lo: u32, hi: u32) -> Neighbours {
    const SPACES: [(u32, u32); 8] = [
        (0x85, 0x85),
        (0xA0, 0xA0),
        (0x1680, 0x1680),
        (0x2000, 0x200A),
        (0x2028, 0x2029),
        (0x202F, 0x202F),
        (0x205F, 0x205F),
        (0x3000, 0x3000),
    ];
    let mut set = if lo < 0x80 { ByteSet::range(lo as u8, hi.min(0x7F) as u8) } else { ByteSet::EMPTY };
    if SPACES.iter().any(|space| lo <= space.1 && space.0 <= hi) {
        set.insert(OTHER_SPACE);
    }
    if hi >= 0x80 && !SPACES.iter().any(|space| space.0 <= lo && hi <= space.1) {
        set.insert(OTHER);
    }
    set
}

/// What can stand right before a terminal, and right after it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Surroundings {
    pub before: Neighbours,
    pub after: Neighbours,
    /// Those of `after` that can be kept from touching the terminal, by ignored text between the two.
    pub avoidable: Neighbours,
}

impl Surroundings {
    pub const ANY: Self = Self { before: ByteSet::ALL, after: ByteSet::ALL, avoidable: ByteSet::EMPTY };
}

/// The texts of a terminal.
#[derive(Clone)]
pub(crate) struct Matches {
    pub language: Language,
    /// The [avoidable](Surroundings::avoidable) characters that a lookahead would see and object to.
    pub barred: ClassUnicode,
    /// The steps that it took to find them.
    pub work: usize,
}

/// The texts that `pattern` matches as a whole; with `takes_first`, only those at whose end a backtracking matcher
/// would stop. `None` if that depends on the surroundings.
pub(crate) fn compile(
    pattern: &Pattern,
    takes_first: bool,
    surroundings: Surroundings,
    cx: &CompileContext<'_>,
) -> Result<Option<Matches>, TooLarge> {
    let meter = cx.meter();
    let mut program = Program {
        instructions: vec![Instruction::Match],
        classes: Classes::default(),
        tests: Vec::new(),
        meter: &meter,
    };
    let start = program.compile(pattern, MATCH)?;
    let (partition, letters) = Partition::new(&program.classes, &meter)?;
    let mut lowering = Lowering::new(Terms::new(letters, cx.limits.pattern_steps, cx.meter()), &program.classes);
    let tests = program.tests.iter().map(|test| lowering.lower(test, ANYTHING)).collect();
    let mut letters = vec![Neighbours::EMPTY; partition.letter_count];
    partition.runs.iter().for_each(|&(lo, hi, letter)| letters[letter] = letters[letter].union(neighbours(lo, hi)));
    let (instructions, barred) = (program.instructions, vec![false; letters.len()]);
    let Lowering { terms, lookbehinds, .. } = lowering;
    let mut machine = Machine {
        instructions,
        tests,
        terms,
        partition,
        letters,
        takes_first,
        surroundings,
        barred,
        looks_outside: false,
        cx,
    };

    let mut first = None;
    for trackers in machine.trackers_at_start(lookbehinds)? {
        let language = machine.explore(trackers, start);
        if machine.looks_outside {
            return Ok(None);
        }
        let language = language?;
        let first = first.get_or_insert_with(|| language.clone());
        if combine(cx, SetOp::Minus, first, &language)?.or(combine(cx, SetOp::Minus, &language, first)?).is_some() {
            return Ok(None);
        }
    }
    let barred = machine.partition.runs.iter().filter(|run| machine.barred[run.2]);
    let barred = ClassUnicode::new(barred.filter_map(|&(lo, hi, _)| code_points(lo, hi)));
    Ok(Some(Matches { language: first.flatten(), barred, work: machine.terms.work }))
}

type InstructionId = u32;

const MATCH: InstructionId = 0;
/// The most memory that a program counts as, with each use of a class. This bounds the time for unrolling a repeat.
const MAX_PROGRAM_BYTES: usize = 96 << 20;

enum Instruction {
    Match,
    /// Reads a character of the class with this index.
    Read(u32, InstructionId),
    /// Goes on where the assertion with this index holds.
    Test(usize, InstructionId),
    /// Tries each of these in turn, the first with the highest priority.
    Split(Vec<InstructionId>),
}

/// A Thompson NFA, as the instructions of a Pike VM.
struct Program<'a> {
    instructions: Vec<Instruction>,
    classes: Classes,
    tests: Vec<&'a Pattern>,
    meter: &'a Meter<'a>,
}

impl<'a> Program<'a> {
    fn add(&mut self, instruction: Instruction) -> Result<InstructionId, TooLarge> {
        TooLarge::check(self.instructions.len(), limits::MAX_PARTS, "parts")?;
        TooLarge::check(self.meter.bytes(), MAX_PROGRAM_BYTES, "bytes")?;
        self.meter.add(4 * size_of::<Instruction>())?;
        self.instructions.push(instruction);
        Ok(self.instructions.len() as InstructionId - 1)
    }

    fn read(&mut self, class: &ClassUnicode, then: InstructionId) -> Result<InstructionId, TooLarge> {
        self.meter.add(size_of_val(class.ranges()))?;
        let class = intern_class(class, &mut self.classes);
        self.add(Instruction::Read(class, then))
    }

    /// Adds the instructions that match `pattern` and go on at `then`, and returns the first.
    fn compile(&mut self, pattern: &'a Pattern, then: InstructionId) -> Result<InstructionId, TooLarge> {
        match pattern {
            Pattern::Class(class) => self.read(class, then),
            // An empty sequence gets an instruction too, so that a repeat of it counts towards the limit.
            Pattern::Sequence(parts) if parts.is_empty() => self.add(Instruction::Split(vec![then])),
            Pattern::Sequence(_) | Pattern::Group(..) => {
                pattern.parts().iter().rev().try_fold(then, |then, part| self.compile(part, then))
            }
            Pattern::Choice(options) => {
                let options = options.iter().map(|option| self.compile(option, then)).collect::<Result<_, _>>()?;
                self.add(Instruction::Split(options))
            }
            Pattern::Repeat { body, min, max, is_lazy } => {
                let fork = |again| Instruction::Split(if *is_lazy { vec![then, again] } else { vec![again, then] });
                let mut rest = self.add(Instruction::Split(vec![then]))?;
                if *max == UNBOUNDED {
                    self.instructions[rest as usize] = fork(self.compile(body, rest)?);
                }
                for round in (0..if *max == UNBOUNDED { *min } else { *max }).rev() {
                    let again = self.compile(body, rest)?;
                    rest = if round < *min { again } else { self.add(fork(again))? };
                }
                Ok(rest)
            }
            Pattern::Automaton(dfa) => self.automaton(dfa, then),
            assertion => {
                collect_classes(assertion, &mut self.classes);
                self.meter.add(assertion.bytes())?;
                self.tests.push(assertion);
                self.add(Instruction::Test(self.tests.len() - 1, then))
            }
        }
    }

    fn automaton(&mut self, dfa: &Dfa, then: InstructionId) -> Result<InstructionId, TooLarge> {
        let (first, states) = (self.instructions.len() as InstructionId, 0..dfa.state_count() as StateId);
        states.clone().try_for_each(|_| self.add(Instruction::Match).map(drop))?;
        for state in states {
            let (mut edges, mut options) = (dfa.edges(state).to_vec(), Vec::new());
            edges.compact_sort_by_key(|edge| edge.to);
            for edges in edges.chunk_by(|a, b| a.to == b.to) {
                let class = ClassUnicode::new(edges.iter().filter_map(|edge| code_points(edge.lo, edge.hi)));
                options.push(self.read(&class, first + edges[0].to)?);
            }
            options.extend(dfa.accepts(state).then_some(then));
            self.instructions[(first + state) as usize] = Instruction::Split(options);
        }
        Ok(first)
    }
}

/// A way through the pattern: its next instruction, and what the rest of the text must match.
type Way = (InstructionId, TermId);
/// For each lookbehind, the rest of "anything, then its body".
type Trackers = Vec<TermId>;

struct Machine<'a> {
    instructions: Vec<Instruction>,
    tests: Vec<TermId>,
    terms: Terms<'a>,
    partition: Partition,
    /// The characters of each letter.
    letters: Vec<Neighbours>,
    takes_first: bool,
    surroundings: Surroundings,
    /// For each letter, whether it is [barred](Matches::barred).
    barred: Vec<bool>,
    looks_outside: bool,
    cx: &'a CompileContext<'a>,
}

impl Machine<'_> {
    fn spend(&mut self, steps: usize) -> Result<(), TooLarge> {
        self.terms.work += steps;
        self.cx.check()?;
        TooLarge::check(self.terms.work, self.cx.limits.pattern_steps, "steps to become an automaton")
    }

    /// The trackers after each text that can stand before the terminal. `initial` are those of the empty one.
    fn trackers_at_start(&mut self, initial: Trackers) -> Result<Vec<Trackers>, TooLarge> {
        let before = self.surroundings.before;
        let mut starts = Vec::from_iter((before.contains(EDGE) || initial.is_empty()).then(|| initial.clone()));
        let (mut reached, mut done) = (vec![initial], 0);
        while let Some(trackers) = reached.get(done).cloned() {
            let behind = self.terms.behind(&trackers);
            for letter in 0..self.letters.len() {
                self.spend(reached.len())?;
                let mut context = Context::new(letter, &behind, self.letters.len());
                let next: Trackers = trackers.iter().map(|&it| self.terms.derive(it, &mut context)).collect();
                if !self.letters[letter].intersection(before).is_empty() && !starts.contains(&next) {
                    starts.push(next.clone());
                }
                if !reached.contains(&next) {
                    reached.push(next);
                }
            }
            done += 1;
        }
        Ok(starts)
    }

    fn explore(&mut self, trackers: Trackers, start: InstructionId) -> Result<Language, TooLarge> {
        Dfa::explore(self.cx, (trackers, vec![(start, ANYTHING)]), |(trackers, ways), moves| {
            let (behind, count) = (self.terms.behind(trackers), self.letters.len());
            // For each letter, an index into the outcomes: the next state, and the verdict on a match that ends before it.
            let (mut indices, mut outcomes) = (vec![usize::MAX; count], Vec::new());
            for letter in 0..count {
                if indices[letter] == usize::MAX {
                    let mut context = Context::new(letter, &behind, count);
                    let (ways, verdict) = self.step(ways, &behind, Some(&mut context));
                    let trackers: Trackers = trackers.iter().map(|&it| self.terms.derive(it, &mut context)).collect();
                    context.same_letters(count).for_each(|same| indices[same] = outcomes.len());
                    outcomes.push(((trackers, ways), verdict));
                    self.spend(0)?;
                }
            }
            for &(lo, hi, letter) in &self.partition.runs {
                let target = &outcomes[indices[letter]].0;
                match moves.last_mut() {
                    Some(last) if last.1 + 1 == lo && last.2 == *target => last.1 = hi,
                    _ if target.1.is_empty() => {}
                    _ => moves.push((lo, hi, target.clone())),
                }
            }
            let at_end = self.step(ways, &behind, None).1;
            self.spend((count + self.partition.runs.len()) / 16)?;
            let verdict = self.verdict(at_end, &|letter| outcomes[indices[letter]].1);
            self.looks_outside |= verdict.is_none();
            // The error only ends the search.
            verdict.ok_or(TooLarge { limit: 0, unit: "" })
        })
    }

    /// Whether the terminal can end here, if all that can follow it agrees on that or can be barred.
    fn verdict(&mut self, at_end: TermId, before_letter: &dyn Fn(usize) -> TermId) -> Option<bool> {
        let Surroundings { after, avoidable, .. } = self.surroundings;
        let among =
            |set: Neighbours| self.letters.iter().enumerate().filter(move |it| !it.1.intersection(set).is_empty());
        let mut verdicts = among(after.without(avoidable)).map(|(letter, _)| before_letter(letter));
        let verdict = if after.contains(EDGE) { at_end } else { verdicts.next().unwrap_or(at_end) };
        (matches!(verdict, NEVER | ANYTHING) && verdicts.all(|other| other == verdict)).then_some(())?;
        for (letter, members) in among(avoidable).filter(|&(letter, _)| before_letter(letter) != verdict) {
            // A text that matches only where a word touches it is no loss, as words are kept apart.
            let is_word = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'_' || byte == OTHER;
            (verdict == ANYTHING || members.intersection(avoidable).iter().all(is_word)).then_some(())?;
            self.barred[letter] |= verdict == ANYTHING;
        }
        Some(verdict == ANYTHING)
    }

    /// Follows `ways` over the context's letter, or to the end of the text if there is no context. Gives the ways that
    /// are left, and what the text after the letter must match for a match to end before it.
    fn step(&mut self, ways: &[Way], behind: &[bool], mut context: Option<&mut Context<'_>>) -> (Vec<Way>, TermId) {
        let terms = &mut self.terms;
        let mut derive = |terms: &mut Terms<'_>, term| match &mut context {
            _ if term == ANYTHING => ANYTHING,
            Some(context) => terms.derive(term, context),
            None if terms.accepts(term, behind) => ANYTHING,
            None => NEVER,
        };
        let mut pending: Vec<Way> = ways.iter().rev().map(|&(at, condition)| (at, derive(terms, condition))).collect();
        let (mut left, mut seen, mut verdict) = (Vec::new(), FxHashSet::default(), NEVER);
        while let Some((at, condition)) = pending.pop().filter(|_| !(self.takes_first && verdict == ANYTHING)) {
            terms.work += 1;
            match &self.instructions[at as usize] {
                _ if condition == NEVER || terms.is_spent() || !seen.insert((at, condition)) => {}
                Instruction::Match => verdict = terms.or(&[verdict, condition]),
                Instruction::Split(options) => pending.extend(options.iter().rev().map(|&at| (at, condition))),
                &Instruction::Test(test, then) => {
                    let test = derive(terms, self.tests[test]);
                    pending.push((then, terms.and(condition, test)));
                }
                &Instruction::Read(class, then) => {
                    let class = terms.intern(Term::Class(class));
                    let no_earlier_match = terms.not(if self.takes_first { verdict } else { NEVER });
                    if derive(terms, class) != NEVER {
                        left.push((then, terms.and(condition, no_earlier_match)));
                    }
                }
            }
        }
        seen.clear();
        left.retain(|&way| way.1 != NEVER && seen.insert(way));
        if !self.takes_first {
            left.compact_sort();
        }
        (left, verdict)
    }
}
