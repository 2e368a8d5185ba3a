//! The part of a mask that starts inside a string.

use super::Scan;
use super::excluded::ExcludedStrings;
use crate::automata::decode::Decoder;
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::automata::reader::{Encoding, Reader, ReaderState};
use crate::json::state::{InString, Phase, State, Thread};
use crate::mask::{LexemeExits, ReplayKey, TextDependence};
use crate::util::bits::ByteSet;
use crate::vocabulary::trie::TrieNode;

const QUOTE: ByteSet = ByteSet::of(b"\"");

impl<'a> Scan<'_, '_, 'a> {
    /// Allows the tokens below `node` from inside a string, for one thread after another.
    pub(super) fn string(&mut self, state: &State, string: InString, node: TrieNode<'a>) {
        // Once a thread that takes any string has allowed all tokens that stay inside, the threads that follow names
        // need to try only those that close it.
        let mut closing = None;
        let mut has_unclosed = false;
        for index in state.threads.range() {
            let thread = &self.store.json.threads[index];
            let mut can_close =
                string.decoder == Decoder::Idle && self.json.ends_thread(&self.store.json, string, thread).is_some();
            if let (_, Some(automaton)) = self.json.names_and_automaton(&self.store.json, string.is_key, thread) {
                let one = state.with_thread(index);
                if let Some(exits) = self.inside_automaton(&one, string, automaton, node) {
                    if !exits.is_empty() {
                        can_close &= !self.leave_automaton(&one, string, automaton, node, exits, can_close);
                    }
                    if automaton.is_any() {
                        closing = Some(exits);
                    }
                }
            }
            has_unclosed |= can_close;
        }
        for index in state.threads.range() {
            if self.store.json.threads[index].track == Thread::NAMES {
                self.names(&state.with_thread(index), closing.map_or(node, |exits| exits.whole(node)));
            }
        }
        if has_unclosed {
            self.walk(state, node, QUOTE);
        }
    }

    /// Allows the tokens that stay inside the string of the state's only thread, and returns those that close it, or
    /// `None` if it has dealt with those too.
    fn inside_automaton(
        &mut self,
        state: &State,
        string: InString,
        automaton: &LengthBoundedDfa,
        node: TrieNode<'a>,
    ) -> Option<&'a LexemeExits> {
        let reader = Reader { automaton, encoding: Encoding::Json };
        let at = ReaderState { at: self.store.json.threads[state.threads.start as usize].at, decoder: string.decoder };
        // The cache knows nothing of the strings that are excluded, so the tokens that lead only to those are held
        // back.
        let mut excluded = Vec::new();
        if !automaton.is_endless() && self.bytes_towards_excluded(state).is_some() {
            if self.mask.is_narrow(reader, at, node, QUOTE) {
                self.walk_uncached(state, node, if string.decoder == Decoder::Idle { QUOTE } else { ByteSet::EMPTY });
                return None;
            }
            self.find_excluded_nodes(state, node, &mut excluded);
        }
        Some(self.mask.except(&excluded, |mask| mask.allow_inside(reader, at, node, QUOTE)))
    }

    /// Allows those of the `exits` that can go on. If the string `can_close` as it is, this may also deal with the
    /// tokens that start with the quote, and returns whether it did.
    fn leave_automaton(
        &mut self,
        state: &State,
        string: InString,
        automaton: &LengthBoundedDfa,
        node: TrieNode<'a>,
        exits: &'a LexemeExits,
        can_close: bool,
    ) -> bool {
        // The exits can be merged if it does not matter which allowed string each one closes.
        let in_unique = state.container.in_unique;
        let can_merge = !in_unique || (automaton.is_endless() && self.json.program.has_only_uniform_unique_arrays);
        if !can_merge || self.can_close_excluded(state, exits, node) {
            self.walk_uncached(state, exits.whole(node), ByteSet::EMPTY);
            return false;
        }
        let with_direct = can_close && !(in_unique && self.store.json.sets.is_member(string.item_string));
        let dependence = match (in_unique, string.is_key) {
            (false, false) => TextDependence::None,
            (false, true) if automaton.is_endless() => TextDependence::AfterNextKey,
            _ => TextDependence::AfterMember,
        };
        let merged = exits.merged(node, with_direct, dependence);
        self.walk_uncached(state, merged.text_dependent(), ByteSet::EMPTY);

        // What follows the string is the same at each of its steps.
        let thread = self.store.json.threads[state.threads.start as usize];
        let is_current = node.key() == self.mask.root().key();
        let replay_key = ReplayKey {
            start: state.start,
            track: [state.container.frames.start, thread.owner, thread.track],
            node: merged.rests().key(),
        };
        if is_current && self.mask.replay(&replay_key) {
            return with_direct;
        }
        let (json, machine_exits) = (self.json, self.machine_exits.nodes.len());
        let recording = self.mask.record();
        self.for_each_child(
            merged.rests(),
            QUOTE,
            |store, _| json.end_some_string(store, state, string.is_key),
            Self::visit_if_viable,
        );
        if is_current && self.machine_exits.nodes.len() == machine_exits && !self.store.work.is_over_limit() {
            self.mask.cache_replay(recording, replay_key);
        }
        with_direct
    }

    /// Whether a token that takes one of these exits could end the string of the state's only thread as an excluded one.
    fn can_close_excluded(&self, state: &State, exits: &LexemeExits, node: TrieNode<'a>) -> bool {
        let (Phase::String(string), arena) = (state.phase, &self.store.json) else { return false };
        let thread = &arena.threads[state.threads.start as usize];
        let names = self.json.names_and_automaton(arena, string.is_key, thread).0;
        let excluded =
            ExcludedStrings { names, sets: &arena.sets, name: thread.name, used: [string.seen, string.item_string] };
        excluded.may_be_excluded() && excluded.can_be_closed(string.decoder, exits.whole(node))
    }

    /// If the string of the state's only thread can still become an excluded one: the bytes that can lead there.
    fn bytes_towards_excluded(&self, state: &State) -> Option<ByteSet> {
        let Phase::String(string) = state.phase else { return None };
        let arena = &self.store.json;
        let thread = &arena.threads[state.threads.start as usize];
        let names = self.json.names_and_automaton(arena, string.is_key, thread).0;
        let excluded = ExcludedStrings {
            names,
            sets: &arena.sets,
            name: thread.name,
            used: [string.seen, string.item_string.filter(|_| !self.cannot_repeat_item(state))],
        };
        excluded.may_be_excluded().then(|| excluded.next_bytes(string.decoder))
    }

    /// Collects the trie nodes along the excluded strings at which the state's only thread fails.
    fn find_excluded_nodes(&mut self, state: &State, node: TrieNode<'a>, excluded: &mut Vec<TrieNode<'a>>) {
        let Some(filter) = self.bytes_towards_excluded(state) else { return };
        let json = self.json;
        self.for_each_child(
            node,
            filter,
            |store, byte| json.step(store, state, byte),
            |scan, next, child| match next {
                Some(next) => scan.find_excluded_nodes(next, child, excluded),
                None => excluded.push(child),
            },
        );
    }
}
