//! The mask of a JSON state.
//!
//! The trie of tokens is walked with the machine, but whatever stays inside one lexeme (whitespace, a string, digits)
//! is taken whole from the compiler's cache. Only the few tokens that leave it are run. The result is kept for the
//! next state with the same [`mask_key`].

mod excluded;
mod mask_key;
mod names;
mod string;

use std::sync::LazyLock;

use mask_key::MaskKey;

use super::gaps::GapKind;
use super::state::{Expect, Kind, Phase, State};
use super::uniqueness::ENOUGH_FREE_DIGITS;
use super::{Json, JsonMachine};
use crate::TokenId;
use crate::automata::decode::Decoder;
use crate::automata::length_bounded::LengthBoundedState;
use crate::automata::number::{DIGITS, NumberLexeme, Numeral};
use crate::automata::reader::{Reader, ReaderState};
use crate::automata::text::TextLexeme;
use crate::json::Store;
use crate::mask::MachineExits;
use crate::mask::MaskBuilder;
use crate::util::bits::ByteSet;
use crate::vocabulary::trie::TrieNode;

/// The bytes that a JSON token can start with.
const TOKEN_STARTS: ByteSet = ByteSet::of(b"{}[],:\"-0123456789ntf");

/// A depth-first walk of the token trie, in step with the JSON machine.
struct Scan<'j, 's, 'a> {
    json: Json<'j>,
    store: &'s mut Store,
    mask: &'s mut MaskBuilder<'a>,
    machine_exits: &'s mut MachineExits<'a>,
}

impl JsonMachine {
    /// Allows the tokens below `node` whose remaining bytes are viable after `state`, and adds to `machine_exits` the
    /// nodes at which the document can end while a token goes on.
    pub fn scan<'a>(
        &self,
        store: &mut Store,
        state: &State,
        node: TrieNode<'a>,
        mask: &mut MaskBuilder<'a>,
        machine_exits: &mut MachineExits<'a>,
    ) {
        let (json, reach, horizon) = (self.view(), mask.reach(), node.height());
        let has_mask_key = node.key() == mask.root().key()
            && MaskKey { json, store, reach, horizon, out: mask.new_mask_key() }
                .write(state, machine_exits.follow)
                .is_some();
        if has_mask_key && mask.allow_cached(&self.masks, machine_exits) {
            return;
        }
        let (recording, exits) = (mask.record(), machine_exits.nodes.len());
        Scan { json, store, mask, machine_exits }.below(state, node);
        if has_mask_key && !store.work.is_over_limit() {
            mask.cache_mask(recording, &self.masks, &machine_exits.nodes[exits..], machine_exits.follow);
        }
    }
}

impl<'a> Scan<'_, '_, 'a> {
    /// Allows what ends at `node`, which has brought the machine to `state`, and goes on below it.
    #[inline]
    fn visit(&mut self, state: &State, node: TrieNode<'a>) {
        self.mask.allow(node.tokens());
        if !node.is_leaf() {
            self.record_exit(state, node);
            self.below(state, node);
        }
    }

    #[inline]
    fn visit_if_viable(&mut self, state: Option<&State>, node: TrieNode<'a>) {
        if let Some(state) = state {
            self.visit(state, node);
        }
    }

    /// Records `node` as an exit of the machine if the document can end in `state` and something may follow it.
    #[inline]
    fn record_exit(&mut self, state: &State, node: TrieNode<'a>) {
        if !self.machine_exits.follow.is_empty() && self.json.accepts(self.store, state) {
            self.machine_exits.nodes.push(node);
        }
    }

    /// Allows the viable tokens below `node`, in the way that suits the phase of `state`.
    fn below(&mut self, state: &State, node: TrieNode<'a>) {
        self.store.work.charge(state.container.frames.range().len() + state.threads.range().len());
        match state.phase {
            _ if self.store.work.is_over_limit() => {}
            Phase::Done => {}
            Phase::Gap { expect, kind, space } if !node.is_small() => self.gap(state, expect, kind, space, node),
            Phase::String(string) if !node.is_small() => self.string(state, string, node),
            Phase::Number(numeral) if !node.is_small() => self.number(state, numeral, node),
            Phase::String(_) => self.walk(state, node, ByteSet::ALL),
            _ => self.walk(state, node, self.json.next_bytes(self.store, state)),
        }
    }

    /// Tries each byte of `filter` that a token has after `node`.
    #[inline]
    fn for_each_child(
        &mut self,
        node: TrieNode<'a>,
        filter: ByteSet,
        step: impl Fn(&mut Store, u8) -> Option<State>,
        mut then: impl FnMut(&mut Self, Option<&State>, TrieNode<'a>),
    ) {
        let mark = self.store.mark();
        for (byte, child) in node.children(filter) {
            self.store.text.push(byte);
            let next = step(self.store, byte);
            then(self, next.as_ref(), child);
            self.store.truncate(mark);
        }
    }

    /// Steps the machine into each child of `node` whose byte is in `filter`, and goes on below those that are viable.
    fn walk(&mut self, state: &State, node: TrieNode<'a>, filter: ByteSet) {
        let json = self.json;
        self.for_each_child(node, filter, |store, byte| json.step(store, state, byte), Self::visit_if_viable);
    }

    /// Like [`Self::walk`], but byte by byte to the end of the current string or number, with no help from the cache.
    fn walk_uncached(&mut self, state: &State, node: TrieNode<'a>, without: ByteSet) {
        if node.is_leaf() {
            return;
        }
        let (json, filter) = (self.json, self.json.next_bytes(self.store, state).without(without));
        self.for_each_child(
            node,
            filter,
            |store, byte| json.step(store, state, byte),
            |scan, next, child| match next {
                Some(next @ State { phase: Phase::String(_) | Phase::Number(_), .. }) => {
                    scan.mask.allow(child.tokens());
                    scan.record_exit(next, child);
                    scan.walk_uncached(next, child, ByteSet::EMPTY);
                }
                Some(next) => scan.visit(next, child),
                None => {}
            },
        );
    }

    /// Allows the tokens below `node` from between two JSON tokens: whitespace from the cache, and then what follows
    /// it.
    fn gap(&mut self, state: &State, expect: Expect, kind: GapKind, space: LengthBoundedState, node: TrieNode<'a>) {
        let (json, reader) = (self.json, self.json.gaps.get(kind).reader());
        let at = ReaderState { at: space, decoder: Decoder::Idle };
        let exits = self.mask.allow_inside(reader, at, node, TOKEN_STARTS);
        let starts = json.token_starts(&self.store.json, state, expect);
        for node in exits.nodes(node).chain(reader.accepts(at).then_some(node)) {
            let mut filter = starts;
            if starts.contains(b'0')
                && self.can_skip_digits(state)
                && self.cannot_repeat_item(state)
                && node.children(DIGITS).nth(1).is_some()
            {
                for awaited in json.awaited(&self.store.json, state, expect) {
                    for number in &json.program.nodes[awaited as usize].numbers {
                        self.allow_digits(number, Numeral::default(), self.store.text.len(), node);
                    }
                }
                let mixed =
                    self.mask.exits(digits_reader(), ReaderState::default(), node, ByteSet::ALL.without(DIGITS));
                if !mixed.is_empty() {
                    self.after_gap(state, expect, mixed.whole(node), DIGITS);
                }
                filter = starts.without(DIGITS);
            }
            self.after_gap(state, expect, node, filter);
        }
    }

    fn after_gap(&mut self, state: &State, expect: Expect, node: TrieNode<'a>, filter: ByteSet) {
        let json = self.json;
        let step = |store: &mut Store, byte| {
            json.after_gap(store, state, expect, byte).and_then(|next| json.unless_must_repeat(store, next))
        };
        self.for_each_child(node, filter, step, Self::visit_if_viable);
    }

    /// Whether no value here can lead to a repeated item.
    fn cannot_repeat_item(&self, state: &State) -> bool {
        !state.may_repeat_item || self.json.has_endless_rest(&self.store.json, &state.container)
    }

    /// Whether no digit can be the first byte after the whole document.
    fn can_skip_digits(&self, state: &State) -> bool {
        state.container.kind != Kind::Document || self.machine_exits.follow.intersection(DIGITS).is_empty()
    }

    /// Allows the tokens below `node` from inside a number, those of digits alone from the cache where it can.
    fn number(&mut self, state: &State, numeral: Numeral, node: TrieNode<'a>) {
        let (json, start) = (self.json, state.start as usize);
        let mut filter = json.next_bytes(self.store, state);
        let threads = || state.threads.range();
        let has_enough_values = |index: usize| {
            let number = json.number(&self.store.json.threads[index]);
            number.takes_any_digits(numeral, &self.store.text[start..], node.height().min(4) + ENOUGH_FREE_DIGITS)
        };
        if filter.contains(b'0')
            && node.has_child_in(DIGITS)
            && self.can_skip_digits(state)
            && (self.cannot_repeat_item(state) || threads().all(has_enough_values))
        {
            for index in threads() {
                self.allow_digits(json.number(&self.store.json.threads[index]), numeral, start, node);
            }
            let mixed = self.mask.exits(digits_reader(), ReaderState::default(), node, ByteSet::ALL.without(DIGITS));
            if !mixed.is_empty() {
                self.walk_uncached(state, mixed.whole(node), ByteSet::EMPTY);
            }
            filter = filter.without(DIGITS);
        }
        self.walk(state, node, filter);
    }

    /// Allows the tokens that have only digits after `node`, for the number that starts at `start` in the text.
    fn allow_digits(&mut self, number: &NumberLexeme, numeral: Numeral, start: usize, node: TrieNode<'a>) {
        let text = &self.store.text[start..];
        let longest =
            self.mask.longest_inside(digits_reader(), ReaderState::default(), node, ByteSet::ALL.without(DIGITS));
        if longest == 0 {
            return;
        }
        if number.takes_any_digits(numeral, text, longest) {
            self.mask.allow_inside(digits_reader(), ReaderState::default(), node, ByteSet::ALL.without(DIGITS));
            return;
        }
        self.mask.allow_digits(number.identity(), text, node, || {
            let mut tokens = Vec::new();
            viable_digits(Some(number), numeral, &mut text.to_vec(), node, longest, &mut tokens);
            tokens
        });
    }
}

/// The lexeme `[0-9]*`, whose split tells the tokens of digits alone from those that go on with something else.
pub(super) fn digits_reader() -> Reader<'static> {
    static DIGITS: LazyLock<TextLexeme> = LazyLock::new(|| TextLexeme::built_in("[0-9]*"));
    DIGITS.reader()
}

/// Collects the tokens with only digits after `node`, at most `longest`, that `number` takes; all if it is `None`.
fn viable_digits(
    number: Option<&NumberLexeme>,
    numeral: Numeral,
    text: &mut Vec<u8>,
    node: TrieNode<'_>,
    longest: u32,
    tokens: &mut Vec<TokenId>,
) {
    for (byte, child) in node.children(number.map_or(DIGITS, |number| number.next_digits(numeral, text))) {
        let Some(next) = numeral.next(byte) else { return };
        text.push(byte);
        if number.is_none_or(|number| number.is_viable(next, text)) {
            tokens.extend(child.tokens());
            if !child.is_leaf() {
                let left = longest.saturating_sub(1);
                viable_digits(
                    number.filter(|number| !number.takes_any_digits(next, text, left)),
                    next,
                    text,
                    child,
                    left,
                    tokens,
                );
            }
        }
        text.pop();
    }
}
