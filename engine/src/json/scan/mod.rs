//! The mask of a JSON state.
//!
//! The trie of tokens is walked with the machine, but whatever stays inside one lexeme (whitespace, a string, digits)
//! is taken whole from the vocabulary's cache. Only the few tokens that leave it are run. The result is kept for the
//! next state in the same [`mask key`].

mod mask_key;
mod names;
mod string;
mod taken;

use std::sync::LazyLock;

use mask_key::MaskKey;

use super::gaps::GapKind;
use super::novelty::PLENTY_OF_DIGITS;
use super::state::{Expect, Kind, Phase, State};
use super::{Json, JsonMachine};
use crate::TokenId;
use crate::automata::decode::Decoder;
use crate::automata::length_bounded::LengthBoundedState;
use crate::automata::number::{DIGITS, NumberLexeme, Numeral};
use crate::automata::reader::{Reader, ReaderState};
use crate::automata::text::TextLexeme;
use crate::json::Store;
use crate::mask::Leaving;
use crate::mask::MaskBuilder;
use crate::util::bits::ByteSet;
use crate::vocabulary::trie::TrieNode;

const TOKEN_STARTS: ByteSet = ByteSet::of(b"{}[],:\"-0123456789ntf");

struct Scan<'j, 's, 'a> {
    json: Json<'j>,
    store: &'s mut Store,
    mask: &'s mut MaskBuilder<'a>,
    leaving: &'s mut Leaving<'a>,
}

impl JsonMachine {
    pub fn scan<'a>(
        &self,
        store: &mut Store,
        state: &State,
        place: TrieNode<'a>,
        mask: &mut MaskBuilder<'a>,
        leaving: &mut Leaving<'a>,
    ) {
        let (json, reach, horizon) = (self.view(), mask.reach(), place.height());
        let has_mask_key = place.key() == mask.root().key()
            && MaskKey { json, store, reach, horizon, out: mask.new_mask_key() }.write(state, leaving.follow).is_some();
        if has_mask_key && mask.allow_known(&self.known) {
            return;
        }
        let (recording, exits) = (mask.record(), leaving.places.len());
        Scan { json, store, mask, leaving }.below(state, place);
        if has_mask_key && leaving.places.len() == exits {
            mask.keep_known(recording, &self.known);
        }
    }
}

impl<'a> Scan<'_, '_, 'a> {
    /// Allows what ends at `place`, which has brought the machine to `state`, and goes on below it.
    #[inline]
    fn arrive(&mut self, state: &State, place: TrieNode<'a>) {
        self.mask.allow(place.tokens());
        if !place.is_leaf() {
            self.note_end(state, place);
            self.below(state, place);
        }
    }

    #[inline]
    fn go_on(&mut self, state: Option<&State>, place: TrieNode<'a>) {
        if let Some(state) = state {
            self.arrive(state, place);
        }
    }

    #[inline]
    fn note_end(&mut self, state: &State, place: TrieNode<'a>) {
        if !self.leaving.follow.is_empty() && self.json.accepts(self.store, state) {
            self.leaving.places.push(place);
        }
    }

    fn below(&mut self, state: &State, place: TrieNode<'a>) {
        match state.phase {
            Phase::Done => {}
            Phase::Gap { expect, kind, space } if !place.is_small() => self.gap(state, expect, kind, space, place),
            Phase::String(string) if !place.is_small() => self.string(state, string, place),
            Phase::Number(numeral) if !place.is_small() => self.number(state, numeral, place),
            Phase::String(_) => self.walk(state, place, ByteSet::ALL),
            _ => self.walk(state, place, self.json.next_bytes(self.store, state)),
        }
    }

    /// Tries each byte of `filter` that a token has after `place`.
    #[inline]
    fn each(
        &mut self,
        place: TrieNode<'a>,
        filter: ByteSet,
        step: impl Fn(&mut Store, u8) -> Option<State>,
        mut then: impl FnMut(&mut Self, Option<&State>, TrieNode<'a>),
    ) {
        let mark = self.store.mark();
        for (byte, child) in place.children(filter) {
            self.store.text.push(byte);
            let next = step(self.store, byte);
            then(self, next.as_ref(), child);
            self.store.truncate(mark);
        }
    }

    fn walk(&mut self, state: &State, place: TrieNode<'a>, filter: ByteSet) {
        let json = self.json;
        self.each(place, filter, |store, byte| json.step(store, state, byte), Self::go_on);
    }

    /// Like [`Self::walk`], but byte by byte to the end of the current string or number, with no help from the cache.
    fn crawl(&mut self, state: &State, place: TrieNode<'a>, without: ByteSet) {
        if place.is_leaf() {
            return;
        }
        let (json, filter) = (self.json, self.json.next_bytes(self.store, state).without(without));
        self.each(
            place,
            filter,
            |store, byte| json.step(store, state, byte),
            |scan, next, child| match next {
                Some(next @ State { phase: Phase::String(_) | Phase::Number(_), .. }) => {
                    scan.mask.allow(child.tokens());
                    scan.note_end(next, child);
                    scan.crawl(next, child, ByteSet::EMPTY);
                }
                Some(next) => scan.arrive(next, child),
                None => {}
            },
        );
    }

    fn gap(&mut self, state: &State, expect: Expect, kind: GapKind, space: LengthBoundedState, place: TrieNode<'a>) {
        let (json, reader) = (self.json, self.json.gaps.get(kind).reader());
        let at = ReaderState { at: space, decoder: Decoder::Idle };
        let exits = self.mask.allow_inside(reader, at, place, TOKEN_STARTS);
        let starts = json.token_starts(&self.store.json, state, expect);
        for place in exits.places(place).chain(reader.accepts(at).then_some(place)) {
            let mut filter = starts;
            if starts.contains(b'0')
                && self.can_skip_digits(state)
                && self.is_carefree(state)
                && place.children(DIGITS).nth(1).is_some()
            {
                for node in json.awaited(&self.store.json, state, expect) {
                    for number in &json.program.nodes[node as usize].numbers {
                        self.allow_digits(number, Numeral::default(), self.store.text.len(), place);
                    }
                }
                let mixed =
                    self.mask.exits(digits_reader(), ReaderState::default(), place, ByteSet::ALL.without(DIGITS));
                if !mixed.is_empty() {
                    self.after_gap(state, expect, mixed.whole(place), DIGITS);
                }
                filter = starts.without(DIGITS);
            }
            self.after_gap(state, expect, place, filter);
        }
    }

    fn after_gap(&mut self, state: &State, expect: Expect, place: TrieNode<'a>, filter: ByteSet) {
        let json = self.json;
        let step = |store: &mut Store, byte| {
            json.after_gap(store, state, expect, byte).and_then(|next| json.unless_doomed(store, next))
        };
        self.each(place, filter, step, Self::go_on);
    }

    /// Whether no value here can lead to a repeated item.
    fn is_carefree(&self, state: &State) -> bool {
        !state.may_repeat_item || self.json.has_endless_rest(&self.store.json, &state.container)
    }

    /// Whether no digit can be the first byte after the whole document.
    fn can_skip_digits(&self, state: &State) -> bool {
        state.container.kind != Kind::Document || self.leaving.follow.intersection(DIGITS).is_empty()
    }

    fn number(&mut self, state: &State, numeral: Numeral, place: TrieNode<'a>) {
        let (json, start) = (self.json, state.start as usize);
        let mut filter = json.next_bytes(self.store, state);
        let threads = || state.threads.range();
        let is_plentiful = |index: usize| {
            let number = json.number(&self.store.json.threads[index]);
            number.takes_any_digits(numeral, &self.store.text[start..], place.height().min(4) + PLENTY_OF_DIGITS)
        };
        if filter.contains(b'0')
            && self.can_skip_digits(state)
            && (self.is_carefree(state) || threads().all(is_plentiful))
        {
            for index in threads() {
                self.allow_digits(json.number(&self.store.json.threads[index]), numeral, start, place);
            }
            let mixed = self.mask.exits(digits_reader(), ReaderState::default(), place, ByteSet::ALL.without(DIGITS));
            if !mixed.is_empty() {
                self.crawl(state, mixed.whole(place), ByteSet::EMPTY);
            }
            filter = filter.without(DIGITS);
        }
        self.walk(state, place, filter);
    }

    /// Allows the tokens that have only digits after `place`, for the number that starts at `start` in the text.
    fn allow_digits(&mut self, number: &NumberLexeme, numeral: Numeral, start: usize, place: TrieNode<'a>) {
        let text = &self.store.text[start..];
        let longest =
            self.mask.longest_inside(digits_reader(), ReaderState::default(), place, ByteSet::ALL.without(DIGITS));
        if longest == 0 {
            return;
        }
        if number.takes_any_digits(numeral, text, longest) {
            self.mask.allow_inside(digits_reader(), ReaderState::default(), place, ByteSet::ALL.without(DIGITS));
            return;
        }
        self.mask.allow_digits(number.identity(), text, place, || {
            let mut tokens = Vec::new();
            viable_digits(Some(number), numeral, &mut text.to_vec(), place, longest, &mut tokens);
            tokens
        });
    }
}

fn digits_reader() -> Reader<'static> {
    static DIGITS: LazyLock<TextLexeme> = LazyLock::new(|| TextLexeme::from_regex("[0-9]*").expect("a valid regex"));
    DIGITS.reader()
}

/// Collects the tokens with only digits after `place`, at most `longest`, that `number` takes; all if it is `None`.
fn viable_digits(
    number: Option<&NumberLexeme>,
    numeral: Numeral,
    text: &mut Vec<u8>,
    place: TrieNode<'_>,
    longest: u32,
    tokens: &mut Vec<TokenId>,
) {
    for (byte, child) in place.children(DIGITS) {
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
