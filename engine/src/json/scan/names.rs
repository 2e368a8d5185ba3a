//! The tokens that go on with one of a schema's names: a declared key, or a value of an `enum`.

use super::Scan;
use crate::automata::decode::{Decoder, lead_byte, must_escape};
use crate::automata::names::{NameCursor, Names};
use crate::json::state::{Phase, State, Thread};
use crate::json::string::Track;
use crate::util::bits::{self, ByteSet};
use crate::util::span::Span;
use crate::vocabulary::trie::TrieNode;

impl<'a> Scan<'_, '_, 'a> {
    /// Allows the tokens below `node` for a state whose only thread follows names, but none that starts with the
    /// closing quote.
    pub(super) fn names(&mut self, state: &State, node: TrieNode<'a>) {
        let Phase::String(string) = state.phase else { return };
        let thread = self.store.json.threads[state.threads.start as usize];
        match thread.name {
            _ if string.decoder != Decoder::Idle => self.walk_uncached(state, node, ByteSet::EMPTY),
            Some(at) if !state.container.in_unique => {
                let names = self.json.names_and_automaton(&self.store.json, string.is_key, &thread).0;
                self.walk_names(&NameWalk { state, thread, names, is_key: string.is_key }, at, node, ByteSet::EMPTY);
            }
            _ => self.walk_uncached(state, node, ByteSet::of(b"\"")),
        }
    }

    /// Walks the names and the tokens side by side. The machine is needed only for a byte that is no character by
    /// itself, which few tokens have. `closing` is the quote, where it is to be tried.
    fn walk_names(&mut self, walk: &NameWalk<'_>, at: NameCursor, node: TrieNode<'a>, closing: ByteSet) {
        let NameWalk { state, thread, names, is_key } = *walk;
        let mut others = if names.whole(at).is_some() { closing } else { ByteSet::EMPTY };
        let is_plain = self.json.program.plain;
        for (char, next) in names.children(at) {
            let is_itself = char < 0x80 && !must_escape(char);
            if !is_plain || self.json.needs_escape(char) {
                others.insert(b'\\');
            }
            if !is_itself {
                if char >= 0x80 {
                    others.insert(lead_byte(char));
                }
                continue;
            }
            let Track::Names(_, available) = self.json.track(&self.store.json, is_key, &thread) else { return };
            let ranks = names.ranks(next);
            if bits::any_in(available, ranks.start, ranks.end)
                && let Some(child) = node.child(char as u8)
            {
                self.mask.allow(child.tokens());
                if !child.is_leaf() {
                    self.store.text.push(char as u8);
                    self.walk_names(walk, next, child, const { ByteSet::of(b"\"") });
                    self.store.text.pop();
                }
            }
        }
        if others.iter().any(|byte| node.child(byte).is_some()) {
            let threads = Span::only(self.store.json.threads.len());
            self.store.json.threads.push(Thread { name: Some(at), ..thread });
            self.walk_uncached(&State { threads, ..*state }, node, ByteSet::ALL.without(others));
            self.store.json.threads.pop();
        }
    }
}

/// What stays the same throughout [`Scan::walk_names`].
struct NameWalk<'s> {
    state: &'s State,
    thread: Thread,
    names: &'s Names,
    is_key: bool,
}
