//! The broad masks that were made last, from which the next ones can take their short tokens.
//!
//! In `.{0,80}` or `(\S+\s+){0,99}` every step is the first visit to a state, but only a long token can tell that state
//! from the one before.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::FxHashSet;

use crate::automata::dfa::{Dfa, StateId};
use crate::automata::length_bounded::LengthBoundedState;
use crate::automata::reader::{Encoding, Reader};
use crate::util::memo::Identity;

const KEPT: usize = 12;
/// Two states count as different from where on the search has met this many pairs.
const MAX_PAIRS: usize = 256;

#[derive(Default)]
pub(super) struct Neighbours(Mutex<VecDeque<(Spot, Arc<[u32]>)>>);

#[derive(Clone, Copy)]
struct Spot {
    lexeme: (Identity, Encoding),
    state: StateId,
    /// For this many characters the lengths of the automaton rule nothing out.
    slack: u32,
}

/// A mask that is right for the tokens of at most `chars` characters.
pub(super) struct Likeness {
    pub mask: Arc<[u32]>,
    pub chars: u32,
}

impl Spot {
    fn new(reader: Reader<'_>, at: LengthBoundedState, horizon: u32) -> Option<Self> {
        let ((need, room), dfa) = (reader.automaton.window(at, horizon), &reader.automaton.dfa);
        let slack = room.saturating_sub(dfa.farthest()).min(horizon);
        (need == 0).then_some(Self { lexeme: (dfa.identity(), reader.encoding), state: at.state, slack })
    }
}

impl Neighbours {
    /// `horizon` is the length of the longest token.
    pub fn closest(&self, reader: Reader<'_>, at: LengthBoundedState, horizon: u32) -> Option<Likeness> {
        let spot = Spot::new(reader, at, horizon)?;
        let recent = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut best: Option<Likeness> = None;
        for (other, mask) in recent.into_iter().filter(|other| other.0.lexeme == spot.lexeme) {
            let (limit, least) = (spot.slack.min(other.slack), best.as_ref().map_or(1, |best| best.chars));
            let chars =
                if limit > least { agreement(&reader.automaton.dfa, spot.state, other.state, limit) } else { 0 };
            if chars > least {
                best = Some(Likeness { mask, chars });
            }
        }
        best
    }

    pub fn note(&self, reader: Reader<'_>, at: LengthBoundedState, horizon: u32, mask: &Arc<[u32]>) {
        let Some(spot) = Spot::new(reader, at, horizon) else { return };
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.truncate(KEPT - 1);
        recent.push_front((spot, mask.clone()));
    }
}

/// For how many characters, up to `limit`, the two states are sure to allow the same ones.
fn agreement(dfa: &Dfa, first: StateId, second: StateId, limit: u32) -> u32 {
    let (mut queue, mut known) = (VecDeque::from([(first, second, 0)]), FxHashSet::default());
    while let Some((first, second, chars)) = queue.pop_front() {
        let (ours, theirs) = (dfa.edges(first), dfa.edges(second));
        if chars == limit || ours.len() != theirs.len() || known.len() > MAX_PAIRS {
            return chars;
        }
        for (our, their) in ours.iter().zip(theirs) {
            if (our.lo, our.hi) != (their.lo, their.hi) {
                return chars;
            }
            if our.to != their.to && known.insert((our.to, their.to)) {
                queue.push_back((our.to, their.to, chars + 1));
            }
        }
    }
    limit
}
