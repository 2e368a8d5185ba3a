//! A quick test of whether a bound, such as `maxLength` or `minimum`, could be what rules a byte out.
//!
//! The machine keeps lengths, counts and ranges, but not the keywords that set them. These tests may say yes where no
//! bound is to blame, and spare the slow search for the keyword wherever they say no.

use super::Json;
use super::state::{Expect, Kind, Phase, State};
use crate::automata::decode::Decoder;
use crate::automata::dfa::UNBOUNDED;
use crate::json::Store;

impl Json<'_> {
    /// Whether a bound could be why `byte` is refused.
    pub fn bound_may_refuse(self, store: &Store, state: &State, byte: u8) -> bool {
        let innermost = || self.tallies(store, state).next();
        match state.phase {
            Phase::String(string) => innermost().is_some_and(|length| {
                let closes = byte == b'"' && string.decoder == Decoder::Idle;
                length.units == "characters" && if closes { length.count < length.min } else { length.max != UNBOUNDED }
            }),
            Phase::Number(_) => true,
            Phase::Gap { expect, .. } => match expect {
                _ if byte.is_ascii_whitespace() => false,
                Expect::Value | Expect::Item | Expect::ItemOrEnd if byte == b'-' || byte.is_ascii_digit() => true,
                // `minContains` and `maxContains` are in the array's automaton, and not in its count.
                Expect::CommaOrEnd if state.container.kind == Kind::Array => true,
                Expect::CommaOrEnd | Expect::ItemOrEnd | Expect::KeyOrEnd => self.count_is_bound(store, state),
                _ => false,
            },
            Phase::Literal { .. } | Phase::Done => false,
        }
    }

    /// Whether a bound could be why nothing but `byte` may come next.
    pub fn bound_may_force(self, store: &Store, state: &State, byte: u8) -> bool {
        let other = match (state.phase, byte) {
            (Phase::String(_), b'"') => b'a',
            (Phase::String(_), _) => return false,
            _ => byte,
        };
        self.bound_may_refuse(store, state, other)
    }

    /// In a string that is not one of some listed ones: whether it has as many characters as it can have.
    pub fn string_is_full(self, store: &Store, state: &State) -> Option<bool> {
        let length = self.tallies(store, state).next().filter(|tally| tally.units == "characters")?;
        Some(length.count >= length.max)
    }

    /// Whether, for some shape of the innermost container, its count demands or forbids one more member or item.
    fn count_is_bound(self, store: &Store, state: &State) -> bool {
        let container = state.container;
        store.json.frames[container.frames.range()].iter().any(|frame| {
            let (min, max) = match container.kind {
                Kind::Array => self.program.arrays[frame.shape as usize].automaton.lengths(),
                Kind::Object => {
                    let shape = &self.program.objects[frame.shape as usize];
                    (shape.min, shape.max)
                }
                Kind::Document => (0, UNBOUNDED),
            };
            container.count < min || container.count >= max
        })
    }
}
