//! Regular expressions in a normal form, and their derivatives.
//!
//! A term describes the whole rest of the text. Its derivative by a character describes what is left after that
//! character, so the terms reachable by derivatives are the states of an automaton. Lookahead is an intersection,
//! lookbehind is answered by a `behind` flag from the caller, and counted repeats stay counts.

use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

use super::dfa::UNBOUNDED;
use super::nfa::Outline;
use crate::util::bits;
use crate::util::context::Meter;
use crate::util::sort::CompactSort;

pub(super) type TermId = u32;
/// A set of letters. A letter is a set of characters that no class of the pattern divides.
pub(super) type Letters = SmallVec<[u64; 2]>;
type Operands = SmallVec<[TermId; 4]>;

pub(super) const NEVER: TermId = 0;
pub(super) const EMPTY: TermId = 1;
pub(super) const ANYTHING: TermId = 2;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Term {
    Never,
    Empty,
    Anything,
    /// One character, of the class with this index.
    Class(u32),
    /// The head is never itself a `Then`.
    Then(TermId, TermId),
    Repeat(TermId, u32, u32),
    Or(Operands),
    /// Stands only for a whole rest, never at the head of a `Then`; so does `Not`.
    And(Operands),
    Not(TermId),
    /// Matches no character, where the whole rest matches the operand.
    Ahead(TermId),
    /// Matches no character, where the lookbehind with this index has this value.
    Behind(u32, bool),
}

/// The position in the text at which a derivative is taken.
pub(super) struct Context<'a> {
    pub letter: usize,
    pub behind: &'a [bool],
    /// Narrowed to the letters that are sure to give the same derivative.
    same: Letters,
}

impl<'a> Context<'a> {
    /// The context for one of `letter_count` letters.
    pub fn new(letter: usize, behind: &'a [bool], letter_count: usize) -> Self {
        Self { letter, behind, same: smallvec![u64::MAX; bits::words_for(letter_count)] }
    }

    pub fn same_letters(&self, letter_count: usize) -> impl Iterator<Item = usize> {
        bits::ones(&self.same).take_while(move |&same| same < letter_count)
    }
}

/// The terms of one pattern, interned so that equal ones have the same id.
pub(super) struct Terms<'a> {
    terms: Vec<Term>,
    looks_behind: Vec<bool>,
    ids: FxHashMap<Term, TermId>,
    classes: Vec<Letters>,
    pub work: usize,
    max_work: usize,
    meter: Meter<'a>,
}

impl<'a> Terms<'a> {
    pub fn new(classes: Vec<Letters>, max_work: usize, meter: Meter<'a>) -> Self {
        let mut terms = Self {
            terms: Vec::new(),
            looks_behind: Vec::new(),
            ids: FxHashMap::default(),
            classes,
            work: 0,
            max_work,
            meter,
        };
        for term in [Term::Never, Term::Empty, Term::Anything] {
            terms.intern(term);
        }
        terms
    }

    /// Whether to give up. What is derived from then on is wrong, and the caller must drop it.
    pub fn is_spent(&self) -> bool {
        self.work > self.max_work || self.meter.cx.is_aborted()
    }

    pub fn intern(&mut self, term: Term) -> TermId {
        self.work += 1;
        *self.ids.entry(term).or_insert_with_key(|term| {
            let inside = |id: &TermId| self.looks_behind[*id as usize];
            self.looks_behind.push(match term {
                Term::Never | Term::Empty | Term::Anything | Term::Class(_) => false,
                Term::Then(head, tail) => inside(head) || inside(tail),
                Term::Repeat(body, ..) | Term::Not(body) | Term::Ahead(body) => inside(body),
                Term::Or(operands) | Term::And(operands) => operands.iter().any(inside),
                Term::Behind(..) => true,
            });
            // A term is in `terms` and in `ids`, which may be half empty or growing. A refusal shows in `is_spent`.
            let operands = if let Term::Or(operands) | Term::And(operands) = term { operands.len() } else { 0 };
            let _ = self.meter.add(6 * size_of::<Term>() + 3 * operands * size_of::<TermId>());
            self.terms.push(term.clone());
            self.terms.len() as TermId - 1
        })
    }

    pub fn len(&self) -> usize {
        self.terms.len()
    }

    /// Appends the shape of `term`, and the slack of each repeat in it that has begun. The terms below `written` are
    /// those of the pattern itself, in which none has.
    pub fn outline(&mut self, mut term: TermId, written: usize, outline: &mut Outline) {
        // No term has these numbers.
        const CONJUNCTION: u32 = u32::MAX;
        const BOUNDED: u32 = u32::MAX - 1;
        const AT_LEAST: u32 = u32::MAX - 2;
        if let Term::And(operands) = self.terms[term as usize].clone() {
            let mut parts = vec![Outline::default(); operands.len()];
            operands.iter().zip(&mut parts).for_each(|(&operand, part)| self.outline(operand, written, part));
            parts.compact_sort();
            outline.shape.extend([CONJUNCTION, parts.len() as u32]);
            for part in parts {
                outline.shape.extend(part.shape);
                outline.slack.extend(part.slack);
            }
            return;
        }
        while term as usize >= written {
            self.work += 1;
            let (head, tail) = self.split(term);
            match self.terms[head as usize] {
                Term::Repeat(body, min, max) if head as usize >= written && (max == UNBOUNDED || tail == ANYTHING) => {
                    outline.shape.extend([AT_LEAST, body]);
                    outline.slack.push(!min);
                }
                Term::Repeat(body, min, max) if head as usize >= written => {
                    outline.shape.extend([BOUNDED, body, min]);
                    outline.slack.push(max);
                }
                _ => outline.shape.extend([head]),
            }
            term = tail;
        }
        // A written term ends the outline, and a written head does not: this tells the two apart.
        outline.shape.extend([term, NEVER]);
    }

    pub fn looks_behind(&self, term: TermId) -> bool {
        self.looks_behind[term as usize]
    }

    /// The head and the tail of a sequence.
    fn split(&self, term: TermId) -> (TermId, TermId) {
        match self.terms[term as usize] {
            Term::Then(head, tail) => (head, tail),
            _ => (term, EMPTY),
        }
    }

    /// The concatenation of two terms, in normal form.
    pub fn then(&mut self, first: TermId, mut rest: TermId) -> TermId {
        if first == NEVER || rest == NEVER {
            return NEVER;
        }
        if rest == EMPTY {
            return first;
        }
        let mut heads = Operands::new();
        let mut remaining = first;
        while remaining != EMPTY {
            let (head, tail) = self.split(remaining);
            heads.push(head);
            remaining = tail;
        }
        for &head in heads.iter().rev() {
            if !(rest == ANYTHING && self.is_optional(head)) {
                rest = self.intern(Term::Then(head, rest));
            }
        }
        rest
    }

    fn is_optional(&self, term: TermId) -> bool {
        matches!(self.terms[term as usize], Term::Anything | Term::Repeat(_, 0, _))
    }

    pub fn repeat(&mut self, body: TermId, min: u32, max: u32) -> TermId {
        match (body, min, max) {
            (EMPTY, ..) | (_, _, 0) | (NEVER, 0, _) => EMPTY,
            (NEVER | ANYTHING, ..) | (_, 1, 1) => body,
            _ => self.intern(Term::Repeat(body, min, max)),
        }
    }

    pub fn not(&mut self, term: TermId) -> TermId {
        match self.terms[term as usize] {
            Term::Never => ANYTHING,
            Term::Anything => NEVER,
            Term::Not(inner) => inner,
            _ => self.intern(Term::Not(term)),
        }
    }

    pub fn alternatives(&self, term: TermId) -> Operands {
        match &self.terms[term as usize] {
            Term::Never => Operands::new(),
            Term::Or(operands) => operands.clone(),
            _ => smallvec![term],
        }
    }

    pub fn or(&mut self, operands: &[TermId]) -> TermId {
        if let [only] = operands {
            return *only;
        }
        let mut flat: Operands = operands.iter().flat_map(|&operand| self.alternatives(operand)).collect();
        self.work += flat.len();
        if flat.contains(&ANYTHING) {
            return ANYTHING;
        }
        self.merge_counts(&mut flat);
        flat.compact_sort();
        flat.dedup();
        match flat[..] {
            [] => NEVER,
            [only] => only,
            _ => self.intern(Term::Or(flat)),
        }
    }

    /// Rewrites `x{1,5}y | x{3,9}y` as `x{1,9}y`. Without this, a search for a counted repeat has a state for each
    /// subset of its counts.
    fn merge_counts(&mut self, operands: &mut Operands) {
        let counted = |terms: &Self, operand: TermId| {
            let (head, tail) = terms.split(operand);
            match terms.terms[head as usize] {
                Term::Repeat(body, min, max) => Some((body, tail, min, max)),
                _ => None,
            }
        };
        let mut repeats: SmallVec<[_; 8]> = operands.iter().filter_map(|&operand| counted(self, operand)).collect();
        let before = repeats.len();
        repeats.compact_sort();
        repeats.dedup_by(|next, kept| {
            let touches =
                (next.0, next.1) == (kept.0, kept.1) && (next.1 == ANYTHING || next.2 <= kept.3.saturating_add(1));
            if touches {
                kept.3 = kept.3.max(next.3);
            }
            touches
        });
        if repeats.len() < before {
            operands.retain(|operand| counted(self, *operand).is_none());
            for (body, tail, min, max) in repeats {
                // Before "anything", only the fewest repetitions matter.
                let head = self.repeat(body, min, if tail == ANYTHING { min } else { max });
                let merged = self.then(head, tail);
                operands.extend(self.alternatives(merged));
            }
        }
    }

    /// An intersection of whole rests. It is distributed over choices, which keeps the set of derivatives finite.
    pub fn and(&mut self, left: TermId, right: TermId) -> TermId {
        match (left, right) {
            (ANYTHING, other) | (other, ANYTHING) => return other,
            _ if left == right => return left,
            _ => {}
        }
        let mut products = Operands::new();
        for a in self.alternatives(left) {
            for b in self.alternatives(right) {
                if self.is_spent() {
                    return NEVER;
                }
                let mut operands = Operands::new();
                for side in [a, b] {
                    match &self.terms[side as usize] {
                        Term::And(inner) => operands.extend_from_slice(inner),
                        Term::Anything => {}
                        _ => operands.push(side),
                    }
                }
                operands.compact_sort();
                operands.dedup();
                products.push(match operands[..] {
                    [] => ANYTHING,
                    [only] => only,
                    _ => self.intern(Term::And(operands)),
                });
            }
        }
        self.or(&products)
    }

    /// Whether each lookbehind holds, given the rest of "anything, then its body" for each. Inner ones come first.
    pub fn behind(&self, trackers: &[TermId]) -> SmallVec<[bool; 8]> {
        let mut behind = SmallVec::new();
        for &tracker in trackers {
            behind.push(self.accepts(tracker, &behind));
        }
        behind
    }

    /// Whether `term` matches at the end of the text.
    pub fn accepts(&self, mut term: TermId, behind: &[bool]) -> bool {
        loop {
            return match &self.terms[term as usize] {
                Term::Never | Term::Class(_) => false,
                Term::Empty | Term::Anything => true,
                Term::Then(head, _) if !self.accepts(*head, behind) => false,
                Term::Then(_, tail) => {
                    term = *tail;
                    continue;
                }
                Term::Repeat(body, min, _) => *min == 0 || self.accepts(*body, behind),
                Term::Or(operands) => operands.iter().any(|&operand| self.accepts(operand, behind)),
                Term::And(operands) => operands.iter().all(|&operand| self.accepts(operand, behind)),
                Term::Not(inner) => !self.accepts(*inner, behind),
                Term::Ahead(inner) => self.accepts(*inner, behind),
                Term::Behind(index, value) => behind[*index as usize] == *value,
            };
        }
    }

    /// What is left of `term` after the context's letter.
    pub fn derive(&mut self, term: TermId, context: &mut Context<'_>) -> TermId {
        match self.terms[term as usize].clone() {
            Term::And(operands) => operands.iter().fold(ANYTHING, |all, &operand| {
                let derived = if all == NEVER { NEVER } else { self.derive(operand, context) };
                self.and(all, derived)
            }),
            Term::Or(operands) => {
                let derived: Operands = operands.iter().map(|&operand| self.derive(operand, context)).collect();
                self.or(&derived)
            }
            Term::Not(inner) => {
                let derived = self.derive(inner, context);
                self.not(derived)
            }
            _ => {
                let mut found = Operands::new();
                self.consume(term, EMPTY, ANYTHING, context, &mut found);
                self.or(&found)
            }
        }
    }

    /// Adds to `found` each way in which `term`, followed by `after`, can take the letter, given that the rest also
    /// satisfies `condition`. Returns the condition on the rest under which `term` lets the letter pass unconsumed.
    fn consume(
        &mut self,
        mut term: TermId,
        after: TermId,
        mut condition: TermId,
        context: &mut Context<'_>,
        found: &mut Operands,
    ) -> TermId {
        while term != EMPTY && condition != NEVER && !self.is_spent() {
            self.work += 1;
            let (head, tail) = self.split(term);
            term = tail;
            condition = match self.terms[head as usize].clone() {
                Term::Empty => condition,
                Term::Never | Term::And(_) | Term::Not(_) | Term::Then(..) => NEVER,
                Term::Anything => {
                    let rest = self.then(tail, after);
                    let rest = self.then(ANYTHING, rest);
                    found.push(self.and(condition, rest));
                    condition
                }
                Term::Class(class) => {
                    let letters = &self.classes[class as usize];
                    let member = bits::get(letters, context.letter);
                    for (same, &word) in context.same.iter_mut().zip(letters) {
                        *same &= if member { word } else { !word };
                    }
                    if member {
                        let rest = self.then(tail, after);
                        found.push(self.and(condition, rest));
                    }
                    NEVER
                }
                Term::Or(operands) => {
                    let rest = self.then(tail, after);
                    let passes: Operands = operands
                        .iter()
                        .map(|&operand| self.consume(operand, rest, condition, context, found))
                        .collect();
                    self.or(&passes)
                }
                Term::Repeat(body, min, max) => {
                    let rest = self.then(tail, after);
                    let fewer = if max == UNBOUNDED { max } else { max - 1 };
                    let again = self.repeat(body, min.saturating_sub(1), fewer);
                    let again = self.then(again, rest);
                    let passes = self.consume(body, again, condition, context, found);
                    if min > 1 && passes != NEVER {
                        // Repetitions that match nothing here can make up the count.
                        let again = self.repeat(body, 0, fewer);
                        let again = self.then(again, rest);
                        self.consume(body, again, passes, context, found);
                    }
                    if min == 0 { condition } else { passes }
                }
                Term::Ahead(inner) => {
                    let derived = self.derive(inner, context);
                    self.and(condition, derived)
                }
                Term::Behind(index, value) if context.behind[index as usize] == value => condition,
                Term::Behind(..) => NEVER,
            };
        }
        condition
    }
}
