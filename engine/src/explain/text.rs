//! Explanations for a regex or a choice.

use std::ops::Range;

use super::{Cause, Counter, Position, Rejection, phrases, regex};
use crate::automata::decode::Decoder;
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::automata::reader::ReaderState;
use crate::matcher::Compiled;
use crate::{Location, Source};

/// Why `automaton`, in `state`, refuses `text[offset]`, or the end if `offset` is the length.
pub(super) fn rejection(
    constraint: &Compiled,
    automaton: &LengthBoundedDfa,
    state: ReaderState,
    text: &[u8],
    offset: usize,
) -> Rejection {
    // The sentence is about the whole character, though a later byte of it offends.
    let before = phrases::whole_chars(&text[..offset]);
    let Position { active, expected, .. } =
        position(constraint, automaton, ReaderState { decoder: Decoder::Idle, ..state }, before.as_bytes());
    let (found, expected) = (phrases::found(text, offset), phrases::one_of(&expected));
    let source = constraint.input().map(|input| &input.source);
    let is_malformed =
        str::from_utf8(&text[before.len()..text.len().min(offset + 1)]).is_err_and(|error| error.error_len().is_some());
    let message = match source {
        _ if is_malformed => "the output is not valid UTF-8 here".into(),
        _ if offset == text.len() && state.decoder != Decoder::Idle => "the output stops inside a character".into(),
        Some(Source::Choice(options)) => {
            let options: Vec<_> = options.iter().map(|option| phrases::quoted(option)).collect();
            let options = phrases::one_of(&phrases::distinct(options));
            if offset == text.len() {
                format!("{} is not a whole choice; it goes on with {expected}", phrases::quoted(&before))
            } else {
                let end = (offset + 1..=text.len()).find(|&end| text.get(end).is_none_or(|byte| byte & 0xC0 != 0x80));
                let start = String::from_utf8_lossy(&text[..end.unwrap_or(offset)]);
                format!("no choice begins with {}; the choices are {options}", phrases::quoted(&start))
            }
        }
        _ if offset == text.len() => format!("the output cannot end here; the regex expects {expected}"),
        _ if expected == phrases::THE_END && state.at.length == automaton.max => format!(
            "{found} cannot come here; the regex allows at most {}",
            phrases::count(automaton.max.into(), "characters")
        ),
        _ if expected == phrases::THE_END => {
            format!("{found} cannot come here; the regex is over, so the output must end")
        }
        _ => format!("{found} cannot come here; the regex expects {expected}"),
    };
    let location = Box::new(active.into_iter().next().unwrap_or_default());
    Rejection { offset, path: None, message, cause: Cause::Source { location, keyword: None } }
}

pub(super) fn position(
    constraint: &Compiled,
    automaton: &LengthBoundedDfa,
    state: ReaderState,
    text: &[u8],
) -> Position {
    let next_chars = || phrases::class(phrases::next_ranges(automaton, state.at, state.decoder)).into_iter().collect();
    let source = constraint.input().map(|input| &input.source);
    let (spans, mut expected): (Vec<Range<usize>>, Vec<String>) = match source {
        Some(Source::Regex(source)) => (regex::active(source, &phrases::whole_chars(text)), next_chars()),
        Some(Source::Choice(options)) => choices(options, text),
        _ => (Vec::new(), next_chars()),
    };
    if state.decoder == Decoder::Idle && automaton.accepts(state.at) {
        expected.push(phrases::THE_END.into());
    }
    let source = source.map(Source::text).unwrap_or_default();
    let active = spans.into_iter().take(phrases::MAX_SHOWN_ENTRIES).map(|span| Location::new(&source, span)).collect();
    let (min, max) = automaton.lengths();
    let counters = vec![Counter::new("characters", state.at.length, min, max)];
    Position { active, counters, expected, ..Position::default() }
}

/// The spans of the options that begin with `text`, and how they go on.
fn choices(options: &[String], text: &[u8]) -> (Vec<Range<usize>>, Vec<String>) {
    let (mut spans, mut rests, mut start) = (Vec::new(), Vec::new(), 0);
    for option in options {
        if option.as_bytes().starts_with(text) {
            spans.push(start..start + option.len());
            let rest = &option[option.floor_char_boundary(text.len())..];
            rests.extend((!rest.is_empty()).then(|| phrases::quoted(rest)));
        }
        start += option.len() + 1;
    }
    let rests = phrases::distinct(rests);
    (spans, if rests.is_empty() { rests } else { vec![phrases::one_of(&rests)] })
}
