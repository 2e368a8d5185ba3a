//! Whether a lexer that is reading one terminal would read on into the next.

use std::rc::Rc;
use std::sync::Arc;

use regex_syntax::hir::ClassUnicode;
use rustc_hash::{FxHashMap, FxHashSet};

use super::piece::class;
use super::{WorkBudget, cached};
use crate::automata::dfa::{Dfa, Edge, StateId};
use crate::util::limits::TooLarge;

/// How many further terminals a match is followed through before it is taken to succeed.
const MAX_LOOKAHEAD: u32 = 3;

/// The most bytes for an entry of [`Overlaps::swallowed`], beside the ranges of its class.
const ENTRY_BYTES: usize = 224;
/// The most bytes for a pair of states that a search has seen.
const PAIR_BYTES: usize = 64;
/// Searches are many and mostly tiny, so this much of the memory of each is not counted.
const UNCOUNTED_BYTES: usize = 4 << 10;

/// An index into [`Overlaps::automata`].
pub(super) type AutomatonId = usize;

/// A match that is still going on where a terminal has ended.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Continuation {
    pub automaton: AutomatonId,
    pub state: StateId,
}

/// The automata of a grammar's terminals, with a cache of which can run on into which.
pub(super) struct Overlaps<'a> {
    automata: Vec<Arc<Dfa>>,
    /// For each automaton, those that can be read right after it.
    followers: Vec<Rc<[AutomatonId]>>,
    swallowed: FxHashMap<(Continuation, AutomatonId, u32), Rc<ClassUnicode>>,
    pub budget: WorkBudget<'a>,
}

impl<'a> Overlaps<'a> {
    pub fn new(budget: WorkBudget<'a>) -> Self {
        Self { automata: Vec::new(), followers: Vec::new(), swallowed: FxHashMap::default(), budget }
    }

    pub fn add(&mut self, dfa: &Arc<Dfa>) -> AutomatonId {
        self.automata.push(dfa.clone());
        self.followers.push(Rc::default());
        self.automata.len() - 1
    }

    pub fn set_followers(&mut self, automaton: AutomatonId, followers: Rc<[AutomatonId]>) {
        self.followers[automaton] = followers;
    }

    pub fn takes_space(&self, Continuation { automaton, state }: Continuation) -> bool {
        self.automata[automaton].next(state, ' '.into()).is_some()
    }

    /// Whether `wider` takes every character that `continuation` takes next.
    pub fn begins_within(&self, Continuation { automaton, state }: Continuation, wider: Continuation) -> bool {
        self.automata[automaton].edges(state).iter().all(|edge| {
            let taken = self.automata[wider.automaton].edges_within(wider.state, edge.lo, edge.hi);
            taken.map(|it| it.hi - it.lo + 1).sum::<u32>() == edge.hi - edge.lo + 1
        })
    }

    /// Where `longer` can go on after the texts of `shorter`. Empty unless each of those begins a text of `longer`.
    pub fn continuations(&mut self, shorter: AutomatonId, longer: AutomatonId) -> Result<Vec<Continuation>, TooLarge> {
        let (text, lexer) = (&self.automata[shorter], &self.automata[longer]);
        let (mut found, mut seen, mut pending) = (Vec::new(), FxHashSet::default(), vec![(Dfa::START, Dfa::START)]);
        let meter = self.budget.meter.cx.meter();
        while let Some((at, state)) = pending.pop() {
            meter.grow_to((seen.len() * PAIR_BYTES).saturating_sub(UNCOUNTED_BYTES))?;
            if text.accepts(at) && !lexer.edges(state).is_empty() {
                found.push(Continuation { automaton: longer, state });
            }
            for edge in text.edges(at) {
                let mut untaken = edge.hi - edge.lo + 1;
                for both in lexer.edges_within(state, edge.lo, edge.hi) {
                    untaken -= both.hi - both.lo + 1;
                    pending.extend(seen.insert((edge.to, both.to)).then_some((edge.to, both.to)));
                }
                self.budget.spend(1)?;
                if untaken > 0 {
                    return Ok(Vec::new());
                }
            }
        }
        Ok(found)
    }

    /// The first characters of those texts of `next` in which `continuation` can reach a match. That may also be in a
    /// terminal after it, as with `1`, `.` and `5`.
    pub fn swallowed(&mut self, continuation: Continuation, next: AutomatonId) -> Result<Rc<ClassUnicode>, TooLarge> {
        self.swallowed_within(continuation, next, MAX_LOOKAHEAD)
    }

    fn swallowed_within(
        &mut self,
        continuation: Continuation,
        next: AutomatonId,
        lookahead: u32,
    ) -> Result<Rc<ClassUnicode>, TooLarge> {
        self.budget.spend(1)?;
        if let Some(known) = self.swallowed.get(&(continuation, next, lookahead)) {
            return Ok(known.clone());
        }
        let (lexer, text) = (self.automata[continuation.automaton].clone(), self.automata[next].clone());
        let (mut first, mut verdicts) = (Vec::new(), FxHashMap::default());
        for (edge, at) in common_moves(&lexer, continuation.state, &text, Dfa::START) {
            let continuation = Continuation { state: edge.to, ..continuation };
            let matches =
                cached(&mut verdicts, (edge.to, at), || self.reaches_match(continuation, next, at, lookahead))?;
            first.extend(matches.then_some((edge.lo, edge.hi)));
        }
        self.budget.spend(8 + first.len())?;
        self.budget.meter.add(ENTRY_BYTES + size_of_val(&first[..]))?;
        let first = Rc::new(class(first));
        self.swallowed.insert((continuation, next, lookahead), first.clone());
        Ok(first)
    }

    /// Whether `continuation` can reach a match while `next` is read from its state `at` on, or after it.
    fn reaches_match(
        &mut self,
        continuation: Continuation,
        next: AutomatonId,
        at: StateId,
        lookahead: u32,
    ) -> Result<bool, TooLarge> {
        let (lexer, text) = (self.automata[continuation.automaton].clone(), self.automata[next].clone());
        let (mut seen, mut pending) = (FxHashSet::default(), vec![(continuation.state, at)]);
        let meter = self.budget.meter.cx.meter();
        while let Some((state, at)) = pending.pop() {
            meter.grow_to((seen.len() * PAIR_BYTES).saturating_sub(UNCOUNTED_BYTES))?;
            if lexer.accepts(state) {
                return Ok(true);
            }
            for &follower in self.followers[next].clone().iter().filter(|_| text.accepts(at)) {
                let Some(lookahead) = lookahead.checked_sub(1) else { return Ok(true) };
                if !self
                    .swallowed_within(Continuation { state, ..continuation }, follower, lookahead)?
                    .ranges()
                    .is_empty()
                {
                    return Ok(true);
                }
            }
            self.budget.spend(text.edges(at).len())?;
            let pairs = common_moves(&lexer, state, &text, at).map(|(edge, at)| (edge.to, at));
            pending.extend(pairs.filter(|&pair| seen.insert(pair)));
        }
        Ok(false)
    }
}

/// The edges of `lexer`, cut to the characters that `text` takes too, each with the state that `text` goes to.
fn common_moves<'a>(
    lexer: &'a Dfa,
    state: StateId,
    text: &'a Dfa,
    at: StateId,
) -> impl Iterator<Item = (Edge, StateId)> + 'a {
    text.edges(at).iter().flat_map(move |edge| lexer.edges_within(state, edge.lo, edge.hi).map(|both| (both, edge.to)))
}
