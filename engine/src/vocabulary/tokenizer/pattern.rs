//! A small backtracking matcher for the pre-tokenizers' patterns. It is not for constraints.
//!
//! Those patterns rely on the order of alternatives and on lookahead, which the automata of this crate do not offer.
//! `regex-automata` could match them once their lookaheads were rewritten, but the playground has no room for it. In
//! place of this module, its PikeVM adds 15 KB of Brotli-compressed WebAssembly and takes 9 times as long on Llama 3's
//! pattern; its lazy DFA adds 21 KB and is no faster. The tests use it as a reference.
//!
//! Patterns come from files, so both their size and the work of a search are capped; past a cap there are simply no
//! more matches.

use std::ops::Range;

use regex_syntax::ParserBuilder;
use regex_syntax::hir::{Class, ClassUnicodeRange, Hir, HirKind, Look, Repetition};
use smallvec::SmallVec;

const MAX_PATTERN_BYTES: usize = 8 << 10;
const MAX_INSTRUCTIONS: usize = 4096;
const MAX_NESTING: u32 = 32;
/// The steps that a search may take for each byte of the text. Real patterns take under 50.
const MAX_STEPS_PER_BYTE: usize = 512;

/// A pre-tokenizer's pattern, compiled to a program for a backtracking machine.
pub(in crate::vocabulary) struct SplitRegex {
    program: Vec<Instruction>,
}

enum Instruction {
    /// As many characters of the set as possible, giving them back one at a time.
    Run {
        set: CharacterSet,
        min: usize,
        max: usize,
    },
    /// Try the first target, and if that fails the second.
    Fork(usize, usize),
    Jump(usize),
    Look(Look),
    /// A lookahead, whose own program follows.
    Ahead {
        negated: bool,
        then: usize,
    },
    Match,
}

struct CharacterSet {
    ascii: u128,
    ranges: Vec<ClassUnicodeRange>,
}

impl CharacterSet {
    fn new(ranges: &[ClassUnicodeRange]) -> Self {
        let codes = ranges.iter().flat_map(|range| u32::from(range.start())..=u32::from(range.end()).min(127));
        Self { ascii: codes.fold(0, |bits, code| bits | 1 << code), ranges: ranges.to_vec() }
    }

    fn contains(&self, character: char) -> bool {
        if character.is_ascii() {
            return self.ascii >> u32::from(character) & 1 == 1;
        }
        let at = self.ranges.partition_point(|range| range.end() < character);
        self.ranges.get(at).is_some_and(|range| range.start() <= character)
    }
}

impl SplitRegex {
    pub fn new(source: &str) -> Option<Self> {
        if source.len() > MAX_PATTERN_BYTES {
            return None;
        }
        let mut parser = ParserBuilder::new().multi_line(true).nest_limit(MAX_NESTING).build();
        let mut pattern = Self { program: Vec::new() };
        pattern.compile(&parser.parse(&rewrite_unsupported_syntax(source)).ok()?)?;
        pattern.emit(Instruction::Match)?;
        Some(pattern)
    }

    fn emit(&mut self, instruction: Instruction) -> Option<usize> {
        self.program.push(instruction);
        (self.program.len() <= MAX_INSTRUCTIONS).then(|| self.program.len() - 1)
    }

    /// Keeps a slot for an instruction whose target is not yet known.
    fn reserve(&mut self) -> Option<usize> {
        self.emit(Instruction::Match)
    }

    fn run(&mut self, ranges: &[ClassUnicodeRange], min: u32, max: Option<u32>) -> Option<()> {
        let (min, max) = (min as usize, max.map_or(usize::MAX, |max| max as usize));
        self.emit(Instruction::Run { set: CharacterSet::new(ranges), min, max }).map(drop)
    }

    fn compile(&mut self, hir: &Hir) -> Option<()> {
        match hir.kind() {
            HirKind::Empty => {}
            HirKind::Literal(literal) => {
                for character in str::from_utf8(&literal.0).ok()?.chars() {
                    self.run(&[ClassUnicodeRange::new(character, character)], 1, Some(1))?;
                }
            }
            HirKind::Class(Class::Unicode(class)) => self.run(class.ranges(), 1, Some(1))?,
            HirKind::Class(Class::Bytes(class)) => self.run(class.to_unicode_class()?.ranges(), 1, Some(1))?,
            HirKind::Look(look) => self.emit(Instruction::Look(*look)).map(drop)?,
            HirKind::Repetition(repetition) => self.repeat(repetition)?,
            HirKind::Capture(group) => match group.name.as_deref().filter(|name| name.starts_with("__")) {
                None => self.compile(&group.sub)?,
                Some(name) => {
                    let ahead = self.reserve()?;
                    self.compile(&group.sub)?;
                    let then = self.emit(Instruction::Match)? + 1;
                    self.program[ahead] = Instruction::Ahead { negated: name.starts_with("__not"), then };
                }
            },
            HirKind::Concat(parts) => parts.iter().try_for_each(|part| self.compile(part))?,
            HirKind::Alternation(options) => {
                let (last, others) = options.split_last()?;
                let mut exits = Vec::new();
                for option in others {
                    let fork = self.reserve()?;
                    self.compile(option)?;
                    exits.push(self.reserve()?);
                    self.program[fork] = Instruction::Fork(fork + 1, self.program.len());
                }
                self.compile(last)?;
                for exit in exits {
                    self.program[exit] = Instruction::Jump(self.program.len());
                }
            }
        }
        Some(())
    }

    fn repeat(&mut self, &Repetition { min, max, greedy, ref sub }: &Repetition) -> Option<()> {
        if let (true, HirKind::Class(Class::Unicode(class))) = (greedy, sub.kind()) {
            return self.run(class.ranges(), min, max);
        }
        let mut forks = Vec::new();
        for round in 0..max.unwrap_or(min.saturating_add(1)) {
            if round >= min {
                forks.push(self.reserve()?);
            }
            self.compile(sub)?;
        }
        if max.is_none() {
            self.emit(Instruction::Jump(*forks.first()?))?;
        }
        let end = self.program.len();
        for fork in forks {
            self.program[fork] =
                if greedy { Instruction::Fork(fork + 1, end) } else { Instruction::Fork(end, fork + 1) };
        }
        Some(())
    }

    /// The leftmost matches that do not overlap.
    pub fn matches(&self, text: &str) -> impl Iterator<Item = Range<usize>> {
        let mut steps = (text.len() + 16).saturating_mul(MAX_STEPS_PER_BYTE);
        let mut from = 0;
        std::iter::from_fn(move || {
            while from < text.len() && steps > 0 {
                let start = from;
                let end = self.match_at(0, text, start, &mut steps);
                from = end.filter(|&end| end > start).unwrap_or_else(|| text.ceil_char_boundary(start + 1));
                if let Some(end) = end {
                    return Some(start..end);
                }
            }
            None
        })
    }

    /// The end of the preferred match that starts at `at`.
    fn match_at(&self, mut next: usize, text: &str, mut at: usize, steps: &mut usize) -> Option<usize> {
        // Each entry is an instruction to go on from, and the range of offsets in the text at which to try it, the last
        // first.
        let mut retries = SmallVec::<[(usize, usize, usize); 8]>::new();
        loop {
            *steps = steps.checked_sub(1)?;
            let going_on = match &self.program[next] {
                Instruction::Match => return Some(at),
                Instruction::Jump(target) => Some(*target),
                Instruction::Fork(first, second) => {
                    retries.push((*second, at, at));
                    Some(*first)
                }
                Instruction::Look(look) => holds(*look, text, at).then_some(next + 1),
                Instruction::Ahead { negated, then } => {
                    (self.match_at(next + 1, text, at, steps).is_some() != *negated).then_some(*then)
                }
                Instruction::Run { set, min, max } => {
                    let (mut count, mut least) = (0, at);
                    for character in text[at..].chars().take(*max).take_while(|&character| set.contains(character)) {
                        count += 1;
                        at += character.len_utf8();
                        if count <= *min {
                            least = at;
                        }
                    }
                    *steps = steps.saturating_sub(count);
                    if at > least {
                        retries.push((next + 1, least, text.floor_char_boundary(at - 1)));
                    }
                    (count >= *min).then_some(next + 1)
                }
            };
            if let Some(target) = going_on {
                next = target;
                continue;
            }
            let least;
            (next, least, at) = retries.pop()?;
            if at > least {
                retries.push((next, least, text.floor_char_boundary(at - 1)));
            }
        }
    }
}

fn holds(look: Look, text: &str, at: usize) -> bool {
    let (before, after) = (text[..at].chars().next_back(), text[at..].chars().next());
    let in_word = |character: Option<char>| character.is_some_and(regex_syntax::is_word_character);
    match look {
        Look::Start => before.is_none(),
        Look::End => after.is_none(),
        Look::StartLF => matches!(before, None | Some('\n')),
        Look::EndLF => matches!(after, None | Some('\n')),
        Look::WordUnicode => in_word(before) != in_word(after),
        Look::WordUnicodeNegate => in_word(before) == in_word(after),
        _ => false,
    }
}

/// Rewrites what `regex-syntax` does not parse. A lookahead becomes a named group. A possessive repeat becomes a greedy
/// one: tokenizers use them only for speed.
fn rewrite_unsupported_syntax(source: &str) -> String {
    let mut output = String::new();
    let (mut rest, mut class_depth, mut after_repeat) = (source, 0, false);
    while let Some(character) = rest.chars().next() {
        let mut length = character.len_utf8();
        match character {
            '\\' => length = rest.ceil_char_boundary(2),
            '[' => class_depth += 1,
            ']' if class_depth > 0 => class_depth -= 1,
            _ => {}
        }
        if class_depth == 0 && (rest.starts_with("(?=") || rest.starts_with("(?!")) {
            output += &format!("(?P<__{}{}>", if rest.starts_with("(?!") { "not" } else { "is" }, rest.len());
            length = 3;
        } else if !(after_repeat && character == '+') {
            output += &rest[..length];
        }
        after_repeat = class_depth == 0 && matches!(character, '?' | '*' | '+');
        rest = &rest[length..];
    }
    output
}
