//! The masks that the slicer made last, from which the next ones can take their short tokens.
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

/// A lookup compares its state with that of each mask, so only this many masks are kept.
const MAX_RECENT_MASKS: usize = 12;
/// The comparison of two states gives up after this many pairs, and reports the depth that it has reached.
const MAX_PAIRS: usize = 256;

/// The latest dense sets of tokens that stay inside a lexeme, newest first.
#[derive(Default)]
pub(super) struct RecentMasks(Mutex<VecDeque<(LexemePosition, Arc<[u32]>)>>);

/// The lexeme, and the state in it, that a mask was made for.
#[derive(Clone, Copy)]
struct LexemePosition {
    lexeme: (Identity, Encoding),
    state: StateId,
    /// For this many more characters, the automaton's greatest length rules nothing out.
    slack: u32,
}

/// A mask that is right for the tokens of at most `chars` characters.
pub(super) struct SimilarMask {
    pub mask: Arc<[u32]>,
    pub chars: u32,
}

impl LexemePosition {
    /// `None` while the least length is still to be reached, since the state alone then does not decide the mask.
    fn new(reader: Reader<'_>, at: LengthBoundedState, horizon: u32) -> Option<Self> {
        let ((need, room), dfa) = (reader.automaton.length_window(at, horizon), &reader.automaton.dfa);
        let slack = room.saturating_sub(dfa.farthest()).min(horizon);
        (need == 0).then_some(Self { lexeme: (dfa.identity(), reader.encoding), state: at.state, slack })
    }
}

impl RecentMasks {
    /// The recent mask that is right at `at` for the longest tokens. `horizon` is the length of the longest token.
    pub fn closest(&self, reader: Reader<'_>, at: LengthBoundedState, horizon: u32) -> Option<SimilarMask> {
        let position = LexemePosition::new(reader, at, horizon)?;
        let recent = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut best: Option<SimilarMask> = None;
        for (other, mask) in recent.into_iter().filter(|other| other.0.lexeme == position.lexeme) {
            let (limit, least) = (position.slack.min(other.slack), best.as_ref().map_or(1, |best| best.chars));
            let chars = if limit > least {
                agreeing_chars(&reader.automaton.dfa, position.state, other.state, limit)
            } else {
                0
            };
            if chars > least {
                best = Some(SimilarMask { mask, chars });
            }
        }
        best
    }

    pub fn insert(&self, reader: Reader<'_>, at: LengthBoundedState, horizon: u32, mask: &Arc<[u32]>) {
        let Some(position) = LexemePosition::new(reader, at, horizon) else { return };
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.truncate(MAX_RECENT_MASKS - 1);
        recent.push_front((position, mask.clone()));
    }
}

/// For how many characters, up to `limit`, the two states are sure to allow the same ones.
fn agreeing_chars(dfa: &Dfa, first: StateId, second: StateId, limit: u32) -> u32 {
    let (mut queue, mut visited) = (VecDeque::from([(first, second, 0)]), FxHashSet::default());
    while let Some((first, second, chars)) = queue.pop_front() {
        let (ours, theirs) = (dfa.edges(first), dfa.edges(second));
        if chars == limit || ours.len() != theirs.len() || visited.len() > MAX_PAIRS {
            return chars;
        }
        for (our, their) in ours.iter().zip(theirs) {
            if (our.lo, our.hi) != (their.lo, their.hi) {
                return chars;
            }
            if our.to != their.to && visited.insert((our.to, their.to)) {
                queue.push_back((our.to, their.to, chars + 1));
            }
        }
    }
    limit
}
