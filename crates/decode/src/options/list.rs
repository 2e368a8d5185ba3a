//! The options of one value.
//!
//! Those of a JSON value are read off the guide's masks, not the schema. So they are right for whatever leaves few
//! ways to write it: an enum, a boolean, a short range, a union of constants, or a condition on an earlier field.

use std::collections::{BTreeSet, HashSet};

use railmask_engine::{GuideError, TokenKind};

use super::{NextValue, OptionFinder};
use crate::answer::{JsonReader, Role, begins_number};

/// The most options of a value that is scored.
pub(super) const MAX_OPTIONS: usize = 256;
/// The most numbers among those of a JSON value. A longer range is a quantity, and no scale.
const MAX_NUMBERS: usize = 32;
/// The most bytes of one option.
pub(super) const MAX_OPTION_BYTES: usize = 1024;
/// A mask with more tokens than this is one of free text.
const MAX_ALLOWED_TOKENS: usize = 4096;

/// One option.
pub(super) struct Label {
    /// Its key in a result.
    pub name: String,
    /// The bytes from the end of the output to its own end, without a closing quote.
    pub rest: Vec<u8>,
    pub terminator: Terminator,
}

/// What ends an option.
#[derive(Clone, Copy)]
pub(super) enum Terminator {
    Quote,
    /// Anything that cannot go on with a number or a literal.
    Delimiter,
    /// Anything that does not go on with another option.
    EndOfChoice,
}

/// Each choice once. `None` if they are past the limits.
pub(super) fn distinct_choices(choices: &[String]) -> Option<Vec<String>> {
    let distinct = BTreeSet::from_iter(choices);
    let is_small = distinct.len() <= MAX_OPTIONS && distinct.iter().all(|choice| choice.len() <= MAX_OPTION_BYTES);
    is_small.then(|| distinct.into_iter().cloned().collect())
}

pub(super) fn of_choice(choices: &[String], value: &NextValue) -> Option<Vec<Label>> {
    let label = |choice: &String| {
        let rest = [&value.lead, choice.as_bytes().strip_prefix(&*value.written)?].concat();
        Some(Label { name: choice.clone(), rest, terminator: Terminator::EndOfChoice })
    };
    choices.iter().map(label).collect()
}

/// How far some bytes get as a JSON value.
enum Progress {
    Unfinished,
    /// A scalar ends after this many.
    Whole(usize),
    Container,
    Whitespace,
    NoValue,
}

fn progress(text: &[u8]) -> Progress {
    let mut reader = JsonReader::default();
    for (at, &byte) in text.iter().enumerate() {
        if reader.ends_bare_value(byte) {
            return Progress::Whole(at);
        }
        match reader.read(byte) {
            Role::Closes => return Progress::Whole(at + 1),
            Role::Gap => return Progress::Whitespace,
            Role::NotJson => return Progress::NoValue,
            _ if !reader.is_in_scalar() => return Progress::Container,
            _ => {}
        }
    }
    Progress::Unfinished
}

/// A number without the zeros that end its fraction, and zero without a sign. Any other value stays as it is.
fn shortest_spelling(mut text: &[u8]) -> &[u8] {
    if begins_number(text[0]) && text.contains(&b'.') && !text.iter().any(u8::is_ascii_alphabetic) {
        while let [rest @ .., b'0'] = text {
            text = rest;
        }
        text = text.strip_suffix(b".").unwrap_or(text);
    }
    if text == b"-0" { b"0" } else { text }
}

impl OptionFinder {
    /// The options of a JSON value, if they are scalars, at most `limit`, and within the other limits.
    pub(super) fn list_json(&mut self, value: &NextValue, limit: usize) -> Result<Option<Vec<Label>>, GuideError> {
        let (mut whole, mut unfinished) = (BTreeSet::new(), vec![value.written.clone()]);
        let rest = |text: &[u8]| [&value.lead, &text[value.written.len()..]].concat();
        // A number's shortest spelling is found first: before those that it starts, and before those with a sign.
        while let Some(text) = unfinished.pop() {
            let Ok(tokens) = self.vocabulary.tokenize(&rest(&text)) else { return Ok(None) };
            let Some(Some(continuations)) = self.after(&tokens, Self::continuations)? else { return Ok(None) };
            for longer in continuations.iter().map(|more| [&text[..], more].concat()) {
                match progress(&longer) {
                    Progress::Whole(len) if whole.contains(shortest_spelling(&longer[..len])) => {}
                    Progress::Whole(len) if len <= MAX_OPTION_BYTES => drop(whole.insert(longer[..len].to_vec())),
                    Progress::Unfinished if longer.len() <= MAX_OPTION_BYTES => unfinished.push(longer),
                    Progress::Whitespace => {}
                    Progress::NoValue if !value.is_tentative => {}
                    _ => return Ok(None),
                }
            }
            // A guide has no dead ends, so each unfinished text stands for at least one option.
            let numbers = whole.iter().chain(&unfinished).filter(|text| begins_number(text[0])).count();
            if whole.len() + unfinished.len() > limit || numbers > MAX_NUMBERS {
                return Ok(None);
            }
        }
        let bare: HashSet<&[u8]> = whole.iter().filter(|text| text[0] != b'"').map(Vec::as_slice).collect();
        let label = |text: &Vec<u8>| {
            let json = str::from_utf8(text).ok()?;
            if text[0] != b'"' {
                return Some(Label { name: json.into(), rest: rest(text), terminator: Terminator::Delimiter });
            }
            // Beside `null`, the string "null" keeps its quotes.
            let content = serde_json::from_str::<String>(json).ok()?;
            let name = if bare.contains(content.as_bytes()) { json.into() } else { content };
            Some(Label { name, rest: rest(&text[..text.len() - 1]), terminator: Terminator::Quote })
        };
        let labels: Option<Vec<Label>> = whole.iter().map(label).collect();
        // Under the spelling `any`, several texts may stand for one value.
        let are_distinct = |labels: &[Label]| HashSet::<&str>::from_iter(labels.iter().map(|it| &*it.name)).len();
        Ok(labels.filter(|labels| !labels.is_empty() && are_distinct(labels) == labels.len()))
    }

    /// Texts of which the output has to go on with one: the forced bytes, or else each byte that can come next. A zero
    /// stands for the special tokens. `None` in free text.
    fn continuations(&mut self) -> Result<Option<BTreeSet<Vec<u8>>>, GuideError> {
        let forced = self.guide.forced_bytes();
        if !forced.trim_ascii_start().is_empty() {
            return Ok(Some([forced].into()));
        }
        let Some(allowed) = self.allowed(MAX_ALLOWED_TOKENS)? else { return Ok(None) };
        let first_byte = |token| match self.vocabulary.kind(token) {
            Some(TokenKind::Ordinary) => self.vocabulary.bytes(token)?.first().copied(),
            _ => Some(0),
        };
        let bytes = BTreeSet::from_iter(allowed.into_iter().filter_map(first_byte));
        Ok(Some(bytes.into_iter().map(|byte| vec![byte]).collect()))
    }
}
