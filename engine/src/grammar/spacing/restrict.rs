//! For each terminal in the rules, which variants of the terminals after it may touch it.

use std::rc::Rc;

use regex_syntax::hir::ClassUnicode;
use rustc_hash::FxHashMap;

use super::gap::{Gap, Ignored};
use super::neighbours::{Neighbours, TerminalSet, Use};
use super::overlap::{AutomatonId, Continuation, Overlaps};
use super::piece::{self, EndKind, WORD_CHARACTER};
use super::{ClassKey, Occurrence, Spacing, Terminal, WorkBudget, cached};
use crate::automata::dfa::{Dfa, StateId, UNBOUNDED};
use crate::automata::text::TextLexeme;
use crate::matcher::earley::adjacency::{ClassId, PieceId, Restrictions, VariantId, WHOLE_PIECE};
use crate::util::bits;
use crate::util::limits::TooLarge;
use crate::util::sort::CompactSort;

pub(super) struct Options {
    /// Whether terminals that would run together are kept apart.
    pub keeps_apart: bool,
    /// Whether the grammar allows no ignored text before its first terminal.
    pub is_barred_at_start: bool,
    /// Whether an output may be nothing but ignored text.
    pub allows_only_ignored: bool,
}

/// All that decides what may touch a piece: the matches that are still going on at its end, and how its texts end.
#[derive(Clone, PartialEq, Eq, Hash)]
struct PieceEnd {
    continuations: Vec<Continuation>,
    end_kind: EndKind,
}

struct Restrictor<'a> {
    spacing: Spacing,
    terminals: &'a [Terminal],
    /// Its first automata are those of the pieces, under the same numbers.
    overlaps: Overlaps<'a>,
    /// The automaton of each terminal.
    wholes: Vec<Option<AutomatonId>>,
    ignored: Vec<AutomatonId>,
    /// For each terminal with a lookahead past its end, a match that goes on with any character that this bars.
    barred: Vec<Option<Continuation>>,
    /// A match that goes on with any character of a word. `None` unless a space is ignored.
    word: Option<Continuation>,
    variants: FxHashMap<(PieceId, ClassKey), Option<VariantId>>,
    classes: FxHashMap<Restrictions, ClassId>,
}

/// Fills in the variants, the classes and the occurrences of `spacing`.
pub(super) fn complete(
    spacing: Spacing,
    terminals: &[Terminal],
    ignored: &[Ignored],
    uses: Vec<(Use, Neighbours)>,
    options: Options,
    budget: WorkBudget<'_>,
) -> Result<Spacing, TooLarge> {
    let mut restrictor = Restrictor::new(spacing, terminals, ignored, budget);
    restrictor.link_followers(&uses)?;
    restrictor.find_variants_after_gaps(ignored, options.keeps_apart)?;

    let (mut piece_ends, mut classes) = (FxHashMap::default(), FxHashMap::default());
    for (Use { node, terminal, can_be_empty }, Neighbours { next, instead }) in &uses {
        let mut pieces = Vec::new();
        let barred = restrictor.barred[*terminal];
        for piece in terminals[*terminal].pieces.clone() {
            let mut piece_end = PieceEnd { continuations: Vec::new(), end_kind: EndKind::Other };
            if options.keeps_apart {
                piece_end =
                    cached(&mut piece_ends, (piece, instead), || restrictor.piece_end(*terminal, piece, instead))?;
            }
            piece_end.continuations.extend(barred);
            let class = cached(&mut classes, (piece_end.clone(), next), || restrictor.class(&piece_end, next))?;
            pieces.extend(class.map(|class| (piece, class)));
        }
        restrictor.spacing.occurrences.insert(*node, Occurrence { pieces, can_be_empty: *can_be_empty });
    }

    if restrictor.spacing.is_only_where_needed {
        restrictor.drop_needless_gaps();
    }
    let barred_at_start =
        match (restrictor.spacing.is_only_where_needed || options.is_barred_at_start, options.allows_only_ignored) {
            (true, _) => &Gap::ALL[..],
            (false, false) => &[Gap::Last],
            (false, true) => &[],
        };
    let barred = barred_at_start.iter().filter_map(|&gap| Some((restrictor.spacing.gap(gap)?, None))).collect();
    restrictor.spacing.at_start = restrictor.intern(barred);
    Ok(restrictor.spacing)
}

impl<'a> Restrictor<'a> {
    fn new(spacing: Spacing, terminals: &'a [Terminal], ignored: &[Ignored], budget: WorkBudget<'a>) -> Self {
        let mut overlaps = Overlaps::new(budget);
        for piece in &spacing.pieces {
            overlaps.add(&piece.automaton().dfa);
        }
        let wholes = terminals.iter().map(|it| Some(overlaps.add(&it.whole.as_ref()?.automaton().dfa))).collect();
        let ignores_space = ignored.iter().any(|it| it.dfa.matches(" "));
        let ignored = ignored.iter().map(|it| overlaps.add(&it.dfa)).collect();
        let mut from_start = |dfa| Continuation { automaton: overlaps.add(dfa), state: Dfa::START };
        let word = WORD_CHARACTER.as_ref().filter(|_| ignores_space).map(&mut from_start);
        let barred = terminals.iter().map(|it| it.barred.as_ref().map(&mut from_start)).collect();
        let (variants, classes) = Default::default();
        Self { spacing, terminals, overlaps, wholes, ignored, barred, word, variants, classes }
    }

    /// Tells [`Overlaps`] which terminals can come after each, anywhere in the grammar.
    fn link_followers(&mut self, uses: &[(Use, Neighbours)]) -> Result<(), TooLarge> {
        let mut sets = vec![vec![0; bits::words_for(self.terminals.len())]; self.terminals.len()];
        for (it, neighbours) in uses {
            sets[it.terminal].iter_mut().zip(&neighbours.next).for_each(|(all, word)| *all |= word);
        }
        for ((terminal, whole), set) in self.terminals.iter().zip(&self.wholes).zip(&sets) {
            let followers: Rc<[_]> = bits::ones(set).filter_map(|next| self.wholes[next]).collect();
            self.overlaps.budget.spend(followers.len())?;
            self.overlaps.budget.meter.add(size_of_val(&*followers))?;
            for automaton in terminal.pieces.clone().map(|piece| piece as AutomatonId).chain(*whole) {
                self.overlaps.set_followers(automaton, followers.clone());
            }
        }
        Ok(())
    }

    /// Finds, for each piece, the variant that a closed gap cannot run on into, and the same for an open gap.
    fn find_variants_after_gaps(&mut self, ignored: &[Ignored], keeps_apart: bool) -> Result<(), TooLarge> {
        self.spacing.after_gaps = vec![[None; 2]; self.spacing.pieces.len()];
        let gaps = self.spacing.gaps;
        for gap in [Gap::Closed, Gap::Open].into_iter().filter(|&gap| gaps[gap as usize].is_some()) {
            let mut continuations = Vec::new();
            for (it, &automaton) in ignored.iter().zip(&self.ignored).filter(|_| keeps_apart) {
                let states = (0..it.dfa.state_count() as StateId).filter(|&state| it.ends(gap, state));
                continuations.extend(states.map(|state| Continuation { automaton, state }));
            }
            for piece in self.terminals.iter().flat_map(|terminal| terminal.pieces.clone()) {
                self.spacing.after_gaps[piece as usize][gap as usize] = self.variant(piece, &continuations)?;
            }
        }
        Ok(())
    }

    /// The end of a piece, at an occurrence where the terminals `instead` can stand too.
    fn piece_end(&mut self, terminal: usize, piece: PieceId, instead: &TerminalSet) -> Result<PieceEnd, TooLarge> {
        let (automaton, end_kind) = (self.spacing.piece(piece).automaton(), self.spacing.piece(piece).end_kind);
        let (is_finite, has_fixed_length) =
            (automaton.dfa.longest(Dfa::START) != UNBOUNDED, automaton.min == automaton.max);
        let mut continuations = Vec::new();
        if let Some(whole) = self.wholes[terminal].filter(|_| !has_fixed_length) {
            continuations = self.overlaps.continuations(piece as AutomatonId, whole)?;
        }
        // After a number or a name, a space would break up such texts as `10.0.0.1`, which Lark's default parser reads
        // as the rules say even where a FLOAT could stand.
        let others = bits::ones(instead).filter(|&other| other != terminal).filter_map(|other| self.wholes[other]);
        for other in others.chain(self.ignored.iter().copied()).filter(|_| is_finite) {
            let found = self.overlaps.continuations(piece as AutomatonId, other)?;
            // Ignored text would not stop a match that takes spaces. One that goes on only with a word adds nothing
            // after a word, and without it most keywords have the same `PieceEnd`.
            let word = self.word.filter(|_| end_kind == EndKind::Word);
            let is_implied = |it| word.is_some_and(|word| self.overlaps.begins_within(it, word));
            continuations.extend(found.into_iter().filter(|&it| !self.overlaps.takes_space(it) && !is_implied(it)));
        }
        continuations.compact_sort();
        continuations.dedup();
        Ok(PieceEnd { continuations, end_kind })
    }

    /// The class of a piece that the terminals `next` can follow. `None` if the piece is of no use there.
    fn class(&mut self, piece_end: &PieceEnd, next: &TerminalSet) -> Result<Option<ClassId>, TooLarge> {
        let mut gaps = [None; Gap::ALL.len()];
        for gap in Gap::ALL {
            if let Some(piece) = self.spacing.gap(gap) {
                gaps[gap as usize] = self.variant(piece, &piece_end.continuations)?;
            }
        }
        let with_word: Vec<_> = piece_end.continuations.iter().copied().chain(self.word).collect();
        let (mut restrictions, mut can_go_on, mut swallows_another) = (Restrictions::new(), false, false);
        for follower in bits::ones(next) {
            let (start, mut has_way) = (restrictions.len(), false);
            for piece in self.terminals[follower].pieces.clone() {
                let joins_words = piece_end.end_kind == EndKind::Word
                    || (piece_end.end_kind, self.spacing.piece(piece).end_kind) == (EndKind::Letter, EndKind::Word);
                let variant = self.variant(piece, if joins_words { &with_word } else { &piece_end.continuations })?;
                restrictions.extend((variant != Some(WHOLE_PIECE)).then_some((piece, variant)));
                let after_gap = |gap: Gap| gaps[gap as usize].and(self.spacing.variant_after(gap, piece));
                let is_reached = variant.or(after_gap(Gap::Closed)).or(after_gap(Gap::Open)).is_some();
                // An unfinished piece is left out of some slots, so it cannot be relied on.
                has_way |= is_reached && self.spacing.piece(piece).end_kind != EndKind::Unfinished;
            }
            can_go_on |= has_way;
            if !has_way {
                // Nothing could part the two, so they may touch.
                restrictions.truncate(start);
                swallows_another |=
                    piece_end.continuations.iter().all(|it| Some(it.automaton) != self.wholes[follower]);
            }
        }
        // This is a comment at the end of a terminal such as `(NEWLINE | COMMENT)+`, which would swallow all that
        // follows.
        if piece_end.end_kind == EndKind::Unfinished && swallows_another && !can_go_on {
            return Ok(None);
        }
        let needs_no_gap = self.spacing.is_only_where_needed && restrictions.is_empty();
        for (piece, variant) in self.spacing.gaps.into_iter().zip(gaps) {
            let variant = variant.filter(|_| !needs_no_gap);
            restrictions.extend(piece.filter(|_| variant != Some(WHOLE_PIECE)).map(|piece| (piece, variant)));
        }
        Ok(Some(self.intern(restrictions)))
    }

    /// The variant of `piece` that none of `continuations` can swallow.
    fn variant(&mut self, piece: PieceId, continuations: &[Continuation]) -> Result<Option<VariantId>, TooLarge> {
        self.overlaps.budget.spend(1)?;
        let mut barred = ClassUnicode::empty();
        for &continuation in continuations {
            barred.union(&*self.overlaps.swallowed(continuation, piece as AutomatonId)?);
        }
        if barred.ranges().is_empty() {
            return Ok(Some(WHOLE_PIECE));
        }
        let (budget, found) = (&mut self.overlaps.budget, &mut self.spacing.pieces[piece as usize]);
        budget.spend(barred.ranges().len())?;
        cached(&mut self.variants, (piece, super::key(&barred)), || {
            budget.meter.add(4 * size_of::<TextLexeme>() + size_of_val(barred.ranges()))?;
            budget.spend(found.automaton().dfa.heap_bytes())?;
            let variant = piece::not_beginning_with(budget.meter.cx, &found.variants[0], &barred)?
                .filter(|_| found.schema.is_none());
            Ok(variant.map(|variant| {
                found.variants.push(variant);
                found.variants.len() as VariantId - 1
            }))
        })
    }

    /// Leaves a gap only before the pieces that some class restricts.
    fn drop_needless_gaps(&mut self) {
        let mut is_restricted = vec![false; self.spacing.pieces.len()];
        self.spacing.restrictions.iter().flatten().for_each(|&(piece, _)| is_restricted[piece as usize] = true);
        for (variants, _) in self.spacing.after_gaps.iter_mut().zip(is_restricted).filter(|it| !it.1) {
            *variants = [None; 2];
        }
    }

    /// The class with these `restrictions`, which are in the order of their pieces.
    fn intern(&mut self, restrictions: Restrictions) -> ClassId {
        *self.classes.entry(restrictions).or_insert_with_key(|restrictions| {
            // A class is here, in `classes` and then in the result. A refusal is reported at the next step.
            let _ = self.overlaps.budget.meter.add(4 * size_of_val(&restrictions[..]));
            self.spacing.restrictions.push(restrictions.clone());
            self.spacing.restrictions.len() as ClassId - 1
        })
    }
}
