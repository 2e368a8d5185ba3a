//! What may come next, in words.

use super::{JsonCursor, scalar};
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::explain::Counter;
use crate::explain::phrases::{self, one_of, quoted};
use crate::json::inspect::{JsonToken, NextToken};

/// A string or a key in words, as in "a string of 5 to 9 characters". A pattern is shown by its shortest `example`.
fn text_of(automaton: &LengthBoundedDfa, noun: &str, example: &str) -> String {
    let length =
        Counter::new("characters", 0, automaton.min, automaton.max).bounds().map(|bounds| format!(" of {bounds}"));
    match example.strip_suffix('"').and_then(|example| example.strip_prefix('"')) {
        _ if automaton.dfa.is_any() => format!("{noun}{}", length.unwrap_or_default()),
        Some(example) if !example.is_empty() => format!("{noun} like \"{}\"", phrases::excerpt(example)),
        _ => format!("{noun} that fits its pattern"),
    }
}

/// The values that a way's token stands for, or the token itself.
pub(super) fn words_for(way: &NextToken<'_>) -> Vec<String> {
    vec![match &way.token {
        JsonToken::Punctuation(b'{') => "an object".into(),
        JsonToken::Punctuation(b'[') => "an array".into(),
        JsonToken::Punctuation(mark) => phrases::character((*mark).into()),
        JsonToken::Literal(word) => word.clone(),
        JsonToken::Number(lexeme) => return scalar::numbers(lexeme),
        JsonToken::Name { text, .. } => quoted(text),
        JsonToken::Text { automaton, is_key, has_exceptions, .. } => {
            let noun = [["a string", "a key"], ["another string", "another key"]][usize::from(*has_exceptions)];
            text_of(automaton, noun[usize::from(*is_key)], way.example().trim_start())
        }
    }]
}

/// The tokens in words, with all listed keys in one entry and all listed strings in another.
fn summary(ways: &[NextToken<'_>]) -> Vec<String> {
    let names = |keys| {
        let is_named = |way: &&NextToken<'_>| matches!(way.token, JsonToken::Name { is_key, .. } if is_key == keys);
        let names = phrases::distinct(ways.iter().filter(is_named).flat_map(|way| words_for(way)));
        (!names.is_empty()).then(|| one_of(&names))
    };
    let others = ways.iter().filter(|way| !matches!(way.token, JsonToken::Name { .. }));
    let others = others.map(|way| one_of(&words_for(way)));
    phrases::distinct(names(true).map(|keys| format!("the key {keys}")).into_iter().chain(names(false)).chain(others))
}

impl JsonCursor<'_> {
    /// The characters that can go on with the number that is being written.
    pub(super) fn next_digits(&mut self) -> Option<String> {
        let (json, bytes) = (self.machine.view(), self.state.numeral()?.next_bytes());
        let viable = bytes.iter().filter(|&byte| json.takes(self.store, &self.state, &[byte]));
        phrases::class(viable.map(|byte| (byte.into(), byte.into())))
    }

    /// What may come next, in words.
    pub(super) fn expected(&mut self) -> Vec<String> {
        let (json, mut expected) = (self.machine.view(), Vec::from_iter(self.next_digits()));
        let Self { store, state, .. } = self;
        store.try_out(|store| {
            let Some(state) = &json.past_number(store, state) else { return };
            let mut ways = json.next_tokens(store, state);
            let Some(decoder) = state.decoder() else {
                let owed = String::from_utf8_lossy(&json.required_whitespace(store, state)).chars().next();
                expected.extend(match owed {
                    Some(space) => vec![format!("{}, then {}", phrases::character(space), one_of(&summary(&ways)))],
                    None if state.is_in_token() => vec![format!("the rest of {}", one_of(&summary(&ways)))],
                    None => summary(&ways),
                });
                let may_pad = owed.is_none() && b" \n\t\r".chunks(1).any(|space| json.takes(store, state, space));
                expected.extend(may_pad.then(|| "whitespace".into()));
                expected.extend(state.is_done().then(|| phrases::THE_END.into()));
                return;
            };
            let mut ranges = Vec::new();
            ways.retain(|way| {
                let JsonToken::Text { automaton, at, .. } = way.token else { return way.example() != "\"" };
                ranges.extend(phrases::next_ranges(automaton, at, decoder));
                false
            });
            expected.extend(summary(&ways).into_iter().map(|names| format!("the rest of {names}")));
            let prefix = if decoder == Default::default() { "" } else { "the rest of one character: " };
            expected.extend(phrases::class(ranges).map(|class| format!("{prefix}{class}")));
            let can_close = prefix.is_empty() && json.takes(store, state, b"\"");
            expected.extend(can_close.then(|| "the closing quote".into()));
        });
        expected
    }
}
