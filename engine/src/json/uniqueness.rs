//! Whether the open items of arrays with `uniqueItems` can still become values that those arrays do not have.
//!
//! An array has finitely many items, so whatever can end in infinitely many ways can end as a new one. That is usually
//! plain to see, and then no search is needed.

use super::Json;
use super::canonical::canonical_string;
use super::object::Member;
use super::state::{Arena, Container, Expect, Frame, Kind, Phase, State};
use super::string::Track;
use crate::automata::decode::Decoder;
use crate::json::Store;
use crate::util::bits;

/// A number with this many free digits has more values than any array that is generated has items.
pub(super) const ENOUGH_FREE_DIGITS: u32 = 8;

impl Json<'_> {
    /// Returns `state`, unless every ending of it repeats an item.
    #[inline]
    pub(super) fn unless_must_repeat(self, store: &mut Store, state: State) -> Option<State> {
        let mut can_differ = || {
            self.is_surely_new(store, &state)
                || self.has_unused_name(&store.json, &state).unwrap_or_else(|| self.can_differ(store, &state))
        };
        (!state.may_repeat_item || can_differ()).then_some(state)
    }

    /// Where the item is a string that can only be one of a list: whether it can still become one that its array lacks.
    fn has_unused_name(self, arena: &Arena, state: &State) -> Option<bool> {
        let (Phase::String(string), container) = (state.phase, &state.container) else { return None };
        let is_unique = |frame: &Frame| self.program.arrays[frame.shape as usize].unique;
        (container.unique && !container.in_later_item && arena.frames[container.frames.range()].iter().all(is_unique))
            .then_some(())?;
        for thread in &arena.threads[state.threads.range()] {
            let Track::Names(names, available) = self.track(arena, false, thread) else { return None };
            let is_unused = |rank: usize| {
                bits::get(available, rank) && !arena.sets.contains(container.seen, canonical_string(names.name(rank)))
            };
            // Outputs tend to go through a list from its start.
            let has_unused = |at| names.ranks(at).rev().any(is_unused);
            let found = match string.decoder {
                Decoder::Idle => has_unused(thread.name?),
                decoder => self.names_ahead(names, available, thread.name?, decoder).any(has_unused),
            };
            if found {
                return Some(true);
            }
        }
        Some(false)
    }

    /// A quick test that the open items can end as new values. If it says no, they still may.
    pub(super) fn is_surely_new(self, store: &Store, state: &State) -> bool {
        let (arena, container) = (&store.json, &state.container);
        let threads = || arena.threads[state.threads.range()].iter();
        let by_lexeme = match state.phase {
            Phase::String(string) => {
                let is_endless = |thread| {
                    self.names_and_automaton(arena, string.is_key, thread)
                        .1
                        .is_some_and(|automaton| automaton.is_endless())
                };
                string.item_string.is_none() || threads().any(is_endless)
            }
            Phase::Number(numeral) => threads().any(|thread| {
                self.number(thread).takes_any_digits(numeral, &store.text[state.start as usize..], ENOUGH_FREE_DIGITS)
            }),
            Phase::Gap { expect, .. } => {
                let expect = if expect == Expect::Colon { Expect::Value } else { expect };
                self.awaited(arena, state, expect).iter().any(|&node| self.program.nodes[node as usize].is_endless)
            }
            Phase::Literal { .. } | Phase::Done => false,
        };
        by_lexeme || self.has_endless_rest(arena, container)
    }

    /// Whether, whatever the current member or item turns out to be, the innermost item that must be new can go on in
    /// infinitely many ways after it.
    pub(super) fn has_endless_rest(self, arena: &Arena, container: &Container) -> bool {
        let is_endless = |&frame: &Frame| {
            if container.kind == Kind::Array {
                let shape = &self.program.arrays[frame.shape as usize];
                return !shape.unique && shape.automaton.is_endless();
            }
            let shape = &self.program.objects[frame.shape as usize];
            let progress = frame.progress(shape, &arena.words, container.count);
            let has_others = |region: usize| {
                shape.regions[region].size.is_none()
                    && shape.capacity(&self.program.costs, progress, Member::Other(region as u32)) > 0
            };
            let is_ahead = |rank: usize| shape.capacity(&self.program.costs, progress, Member::Named(rank as u32)) > 0;
            let has_key = || bits::ones(&shape.endless).any(is_ahead);
            shape.is_plain(progress) && shape.max == u32::MAX && ((0..shape.regions.len()).any(has_others) || has_key())
        };
        let frames = &arena.frames[container.frames.range()];
        !container.unique
            && container.kind != Kind::Document
            && (container.has_endless_outside || frames.iter().all(is_endless))
    }
}
