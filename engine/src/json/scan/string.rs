//! The part of a mask that starts inside a string.

use super::Scan;
use super::taken::Taken;
use crate::automata::decode::Decoder;
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::automata::reader::{Encoding, Reader, ReaderState};
use crate::json::state::{InString, Phase, State, Thread};
use crate::mask::{Exits, Guard, ReplayKey};
use crate::util::bits::ByteSet;
use crate::vocabulary::trie::TrieNode;

const QUOTE: ByteSet = ByteSet::of(b"\"");

impl<'a> Scan<'_, '_, 'a> {
    pub(super) fn string(&mut self, state: &State, string: InString, place: TrieNode<'a>) {
        // The tokens that close a free string, once one has allowed all that do not.
        let mut closing = None;
        let mut has_unclosed = false;
        for index in state.threads.range() {
            let thread = &self.store.json.threads[index];
            let mut can_close =
                string.decoder == Decoder::Idle && self.json.ends_thread(&self.store.json, string, thread).is_some();
            if let (_, Some(automaton)) = self.json.subject(&self.store.json, string.is_key, thread) {
                let one = state.with_thread(index);
                if let Some(exits) = self.inside_automaton(&one, string, automaton, place) {
                    if !exits.is_empty() {
                        can_close &= !self.leave_automaton(&one, string, automaton, place, exits, can_close);
                    }
                    if automaton.dfa.is_any() && automaton.is_endless() && automaton.min == 0 {
                        closing = Some(exits);
                    }
                }
            }
            has_unclosed |= can_close;
        }
        for index in state.threads.range() {
            if self.store.json.threads[index].track == Thread::NAMES {
                self.names(&state.with_thread(index), closing.map_or(place, |exits| exits.whole(place)));
            }
        }
        if has_unclosed {
            self.walk(state, place, QUOTE);
        }
    }

    /// Allows the tokens that stay inside the string of the state's only thread, and returns those that close it,
    /// unless they are done too.
    fn inside_automaton(
        &mut self,
        state: &State,
        string: InString,
        automaton: &LengthBoundedDfa,
        place: TrieNode<'a>,
    ) -> Option<&'a Exits> {
        let reader = Reader { automaton, encoding: Encoding::Json };
        let at = ReaderState { at: self.store.json.threads[state.threads.start as usize].at, decoder: string.decoder };
        // The cache knows nothing of the strings that are taken, so the tokens that lead only to those are held back.
        let mut vetoed = Vec::new();
        if !automaton.is_endless() && self.contested_bytes(state).is_some() {
            if self.mask.is_narrow(reader, at, place, QUOTE) {
                self.crawl(state, place, if string.decoder == Decoder::Idle { QUOTE } else { ByteSet::EMPTY });
                return None;
            }
            self.find_vetoes(state, place, &mut vetoed);
        }
        Some(self.mask.except(&vetoed, |mask| mask.allow_inside(reader, at, place, QUOTE)))
    }

    /// Allows those of the `exits` that can go on. If the string `can_close` as it is, the tokens that start with the
    /// quote may be done too; returns whether they were.
    fn leave_automaton(
        &mut self,
        state: &State,
        string: InString,
        automaton: &LengthBoundedDfa,
        place: TrieNode<'a>,
        exits: &'a Exits,
        can_close: bool,
    ) -> bool {
        // The exits can be merged if it does not matter which untaken string each one closes.
        let in_unique = state.container.in_unique;
        let can_merge = !in_unique || (automaton.is_endless() && self.json.program.has_only_uniform_unique_arrays);
        if !can_merge || self.can_close_taken(state, exits.whole(place)) {
            self.crawl(state, exits.whole(place), ByteSet::EMPTY);
            return false;
        }
        let with_direct = can_close && !(in_unique && self.store.json.sets.is_member(string.item_string));
        let guard = match (in_unique, string.is_key) {
            (false, false) => Guard::None,
            (false, true) if automaton.is_endless() => Guard::WholeKey,
            _ => Guard::Member,
        };
        let merged = exits.merged(place, with_direct, guard);
        self.crawl(state, merged.reaching_further(), ByteSet::EMPTY);

        // What follows the string is the same at each of its steps.
        let thread = self.store.json.threads[state.threads.start as usize];
        let is_current = place.key() == self.mask.root().key();
        let replay_key = ReplayKey {
            start: state.start,
            track: [state.container.frames.start, thread.owner, thread.track],
            place: merged.rests().key(),
        };
        if is_current && self.mask.replay(&replay_key) {
            return with_direct;
        }
        let (json, leaving) = (self.json, self.leaving.places.len());
        let recording = self.mask.record();
        self.each(merged.rests(), QUOTE, |store, _| json.end_some_string(store, state, string.is_key), Self::go_on);
        if is_current && self.leaving.places.len() == leaving {
            self.mask.keep_replay(recording, replay_key);
        }
        with_direct
    }

    /// Whether one of these closing tokens could end the string of the state's only thread as a taken one.
    fn can_close_taken(&self, state: &State, closing: TrieNode<'a>) -> bool {
        let (Phase::String(string), arena) = (state.phase, &self.store.json) else { return false };
        let thread = &arena.threads[state.threads.start as usize];
        let names = self.json.subject(arena, string.is_key, thread).0;
        let taken = Taken { names, sets: &arena.sets, name: thread.name, used: [string.seen, string.item_string] };
        taken.is_contested() && taken.can_be_closed(string.decoder, closing)
    }

    /// If the string of the state's only thread can still become a taken one: the bytes that can lead there.
    fn contested_bytes(&self, state: &State) -> Option<ByteSet> {
        let Phase::String(string) = state.phase else { return None };
        let arena = &self.store.json;
        let thread = &arena.threads[state.threads.start as usize];
        let names = self.json.subject(arena, string.is_key, thread).0;
        let taken = Taken {
            names,
            sets: &arena.sets,
            name: thread.name,
            used: [string.seen, string.item_string.filter(|_| !self.is_carefree(state))],
        };
        taken.is_contested().then(|| taken.next_bytes(string.decoder))
    }

    /// Collects the places along the taken strings at which the state's only thread fails.
    fn find_vetoes(&mut self, state: &State, place: TrieNode<'a>, vetoed: &mut Vec<TrieNode<'a>>) {
        let Some(filter) = self.contested_bytes(state) else { return };
        let json = self.json;
        self.each(
            place,
            filter,
            |store, byte| json.step(store, state, byte),
            |scan, next, child| match next {
                Some(next) => scan.find_vetoes(next, child, vetoed),
                None => vetoed.push(child),
            },
        );
    }
}
