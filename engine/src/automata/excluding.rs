//! An automaton with finitely many strings excluded: a schema's names, and the strings that the output has used.
//!
//! The used strings change as the output grows, so the difference is not built as an automaton. The tries of the
//! excluded strings are followed beside the automaton instead.

use super::decode::{Candidates, Decoder};
use super::dfa::{LAST_CHAR, UNBOUNDED};
use super::length_bounded::{LengthBoundedDfa, LengthBoundedState, plainest_first, plainness};
use super::names::{NameCursor, Names};
use super::string_set::{StringSet, StringSetArena};

/// The strings of `automaton` that are neither among `names` nor in the set that a [`Prefix`] has as `seen`.
#[derive(Clone, Copy)]
pub(crate) struct ExcludingDfa<'a> {
    pub automaton: &'a LengthBoundedDfa,
    pub names: &'a Names,
    pub sets: &'a StringSetArena,
}

/// A prefix of a string, as a state of the automaton and a position in each trie of excluded strings.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Prefix {
    pub at: LengthBoundedState,
    pub name: Option<NameCursor>,
    pub seen: StringSet,
}

impl Prefix {
    /// Whether some excluded string starts this way.
    pub fn may_be_excluded(&self) -> bool {
        self.name.is_some() || self.seen.is_some()
    }
}

impl ExcludingDfa<'_> {
    #[inline]
    fn extend(self, prefix: Prefix, char: u32, at: LengthBoundedState) -> Prefix {
        Prefix {
            at,
            name: prefix.name.and_then(|name| self.names.child(name, char)),
            seen: self.sets.child(prefix.seen, char),
        }
    }

    /// The longer prefix, if a string that is not excluded starts with it.
    #[inline]
    pub fn next(self, prefix: Prefix, char: u32) -> Option<Prefix> {
        Some(self.extend(prefix, char, self.automaton.next(prefix.at, char)?)).filter(|&next| self.is_viable(next))
    }

    /// [`Self::next`] for each of some ASCII characters.
    #[inline]
    pub fn after_ascii(self, mut prefix: Prefix, mut chars: &[u8]) -> Option<Prefix> {
        let is_any = self.automaton.dfa.is_any();
        while let [char, rest @ ..] = chars {
            if is_any && !prefix.may_be_excluded() {
                // Only the length is left to check.
                prefix.at.length = prefix.at.length.saturating_add(chars.len() as u32);
                return self.automaton.remaining(prefix.at).map(|_| prefix);
            }
            (prefix, chars) = (self.next(prefix, (*char).into())?, rest);
        }
        Some(prefix)
    }

    #[inline]
    pub fn accepts(self, prefix: Prefix) -> bool {
        let is_taken =
            prefix.name.is_some_and(|name| self.names.whole(name).is_some()) || self.sets.is_member(prefix.seen);
        !is_taken && self.automaton.accepts(prefix.at)
    }

    /// Whether a string that is not excluded starts with `prefix`, which is viable in the automaton.
    #[inline]
    pub fn is_viable(self, prefix: Prefix) -> bool {
        self.is_plainly_viable(prefix) || self.search(prefix)
    }

    #[inline]
    fn is_plainly_viable(self, prefix: Prefix) -> bool {
        !prefix.may_be_excluded()
            || (self.automaton.max == UNBOUNDED && self.automaton.dfa.longest(prefix.at.state) == UNBOUNDED)
    }

    /// Follows the excluded strings until the automaton leaves them.
    fn search(self, from: Prefix) -> bool {
        let mut pending = vec![from];
        while let Some(prefix) = pending.pop() {
            if self.accepts(prefix) {
                return true;
            }
            for (edge, at) in self.automaton.moves(prefix.at, 0, LAST_CHAR) {
                for char in edge.lo..=edge.hi {
                    let next = self.extend(prefix, char, at);
                    if self.is_plainly_viable(next) {
                        return true;
                    }
                    pending.push(next);
                }
            }
        }
        false
    }

    /// Whether one of the `candidates` can come next.
    pub fn can_continue(self, prefix: Prefix, candidates: Candidates) -> bool {
        let mut moves = self.automaton.moves_among(prefix.at, candidates);
        moves.any(|(edge, at)| (edge.lo..=edge.hi).any(|char| self.is_viable(self.extend(prefix, char, at))))
    }

    /// For each of the automaton's moves among `candidates`, the plainest character that stays viable.
    fn moves(self, prefix: Prefix, candidates: Candidates) -> impl Iterator<Item = (u32, Prefix)> {
        self.automaton.moves_among(prefix.at, candidates).filter_map(move |(edge, at)| {
            let nexts = || plainest_first(edge.lo, edge.hi).map(move |char| (char, self.extend(prefix, char, at)));
            nexts()
                .find(|&(_, next)| self.accepts(next) || !next.may_be_excluded())
                .or_else(|| nexts().find(|&(_, next)| self.is_viable(next)))
        })
    }

    /// The characters of a short ending that gives no excluded string. If `first` is given, there is at least one, and
    /// it is among those.
    pub fn ending(self, mut prefix: Prefix, mut first: Option<Candidates>) -> Option<Vec<u32>> {
        let mut chars = Vec::new();
        while first.is_some() || !self.accepts(prefix) {
            let (char, next) = self.towards_end(prefix, first.take().unwrap_or(Decoder::Idle.candidates()))?;
            chars.push(char);
            prefix = next;
        }
        Some(chars)
    }

    /// The one among `candidates` with which a short ending starts, and the prefix after it.
    pub fn towards_end(self, prefix: Prefix, candidates: Candidates) -> Option<(u32, Prefix)> {
        self.moves(prefix, candidates)
            .min_by_key(|&(char, next)| (self.automaton.remaining(next.at), !self.accepts(next), plainness(char)))
    }
}
