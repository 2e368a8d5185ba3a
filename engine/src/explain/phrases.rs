//! The phrases that messages and labels are made of: quoted texts, lists, counts and classes of characters.

use std::fmt::Write;

use regex_syntax::hir::{ClassUnicode, ClassUnicodeRange};

use super::Counter;
use crate::automata::decode::Decoder;
use crate::automata::dfa::UNBOUNDED;
use crate::automata::length_bounded::{LengthBoundedDfa, LengthBoundedState};
use crate::automata::pattern::parse_class;

/// The most characters of a user's text that a sentence shows.
const MAX_SHOWN_CHARS: usize = 40;
/// The most entries of a list, and ranges of a class, that a sentence shows.
pub(super) const MAX_SHOWN_ENTRIES: usize = 8;
/// Classes with too many ranges to list, the wider first.
const NAMED_CLASSES: [&str; 7] = [r"\w", r"\p{L}", r"\p{Lu}", r"\p{Ll}", r"\p{N}", r"\p{Nd}", r"\s"];
pub(super) const ANY_CHARACTER: &str = "any character";
pub(super) const THE_END: &str = "the end of the output";

/// `text` on one line, with what cannot be seen as escapes.
pub(super) fn visible(text: &str) -> String {
    let mut out = String::new();
    text.chars().for_each(|char| push_visible(char, &mut out));
    out
}

/// The start of `text`, on one line.
pub(super) fn excerpt(text: &str) -> String {
    match text.char_indices().nth(MAX_SHOWN_CHARS) {
        Some((end, _)) => visible(&text[..end]) + "…",
        None => visible(text),
    }
}

/// `text` as a JSON string, cut short if it is long.
pub(super) fn quoted(text: &str) -> String {
    let (head, rest) = text.split_at(text.char_indices().nth(MAX_SHOWN_CHARS).map_or(text.len(), |end| end.0));
    let head = visible(&head.replace('\\', "\\\\").replace('"', "\\\""));
    format!("\"{head}{}\"", if rest.is_empty() { "" } else { "…" })
}

fn push_visible(char: char, out: &mut String) {
    let is_hidden = char.is_control()
        || (char.is_whitespace() && char != ' ')
        || matches!(char, '\u{200B}'..='\u{200F}' | '\u{202A}'..='\u{202E}' | '\u{2060}'..='\u{206F}')
        || matches!(char, '\u{D7FC}'..='\u{F8FF}' | '\u{FEFF}' | '\u{FFFE}' | '\u{FFFF}' | '\u{E0000}'..);
    match char {
        '\n' => out.push_str("\\n"),
        '\r' => out.push_str("\\r"),
        '\t' => out.push_str("\\t"),
        _ if is_hidden => drop(write!(out, "\\u{{{:X}}}", u32::from(char))),
        _ => out.push(char),
    }
}

/// The text without an unfinished last character.
pub(super) fn whole_chars(text: &[u8]) -> String {
    text.utf8_chunks().next().map(|chunk| chunk.valid().to_owned()).unwrap_or_default()
}

/// One character, as a sentence names it.
pub(super) fn character(char: char) -> String {
    match char {
        ' ' => "a space".into(),
        '\n' => "a line break".into(),
        '\t' => "a tab".into(),
        '"' => "a quote".into(),
        _ => format!("`{}`", excerpt(char.encode_utf8(&mut [0; 4]))),
    }
}

/// The character that the byte at `offset` belongs to, or that byte if it belongs to none.
pub(super) fn found(text: &[u8], offset: usize) -> String {
    let char_from = |start: usize| {
        let char = whole_chars(text.get(start..text.len().min(start + 4))?).chars().next()?;
        (start + char.len_utf8() > offset).then_some(char)
    };
    match ((offset.saturating_sub(3)..=offset).find_map(char_from), text.get(offset)) {
        (Some(char), _) => character(char),
        (_, Some(byte)) => format!("the byte 0x{byte:02X}"),
        _ => THE_END.into(),
    }
}

/// Why a byte is masked although the constraint takes it.
pub(super) fn unspellable(text: &[u8], offset: usize) -> String {
    let found = found(text, offset);
    format!("the constraint allows {found} here, but this vocabulary has no tokens for what would have to follow")
}

/// The entries as "a, b or c", with `joint` before the last. A long list is cut short.
pub(super) fn list(entries: &[String], joint: &str) -> String {
    match entries {
        [] => "nothing".into(),
        [only] => only.clone(),
        _ if entries.len() > MAX_SHOWN_ENTRIES => {
            format!(
                "{} {joint} {} more",
                entries[..MAX_SHOWN_ENTRIES - 1].join(", "),
                entries.len() + 1 - MAX_SHOWN_ENTRIES
            )
        }
        [others @ .., last] => format!("{} {joint} {last}", others.join(", ")),
    }
}

pub(super) fn one_of(entries: &[String]) -> String {
    list(entries, "or")
}

/// The entries without repeats, in their order.
pub(super) fn distinct(entries: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut seen = rustc_hash::FxHashSet::default();
    entries.into_iter().filter(|entry| seen.insert(entry.clone())).collect()
}

/// A count with its unit, as in "1 item" and "2 items". `units` is the plural.
pub(super) fn count(count: u64, units: &str) -> String {
    format!("{count} {}", if count == 1 { units.trim_end_matches('s') } else { units })
}

impl Counter {
    pub(super) fn new(name: &str, value: u32, min: u32, max: u32) -> Self {
        Self { name: name.into(), value: value.into(), min: min.into(), max: (max != UNBOUNDED).then_some(max.into()) }
    }

    /// The bounds in words, as in "5 to 9 characters". `None` if any count will do.
    pub(super) fn bounds(&self) -> Option<String> {
        Some(match (self.min, self.max) {
            (0, None) => return None,
            (min, None) => format!("at least {}", count(min, &self.name)),
            (0, Some(max)) => format!("at most {}", count(max, &self.name)),
            (min, Some(max)) if min == max => count(max, &self.name),
            (min, Some(max)) => format!("{min} to {max} {}", self.name),
        })
    }

    /// The count and its bounds in words, as in "3 of 5 to 9 characters". Empty if any count will do.
    pub(super) fn label(&self) -> String {
        self.bounds().map(|bounds| format!("{} of {bounds}", self.value)).unwrap_or_default()
    }
}

/// The ranges of the characters that may come next in an automaton, after what `decoder` has of one.
pub(super) fn next_ranges(
    automaton: &LengthBoundedDfa,
    at: LengthBoundedState,
    decoder: Decoder,
) -> impl Iterator<Item = (u32, u32)> + '_ {
    automaton.moves_among(at, decoder.candidates()).map(|(edge, _)| (edge.lo, edge.hi))
}

/// Ranges of code points as a regex would write them: `[0-9a-f]`, `[^"]`, `\d`. `None` if there are none.
pub(super) fn class(ranges: impl IntoIterator<Item = (u32, u32)>) -> Option<String> {
    let range = |(lo, hi)| Some(ClassUnicodeRange::new(char::from_u32(lo)?, char::from_u32(hi)?));
    let inside = ClassUnicode::new(ranges.into_iter().filter_map(range));
    // Ranges that touch across the surrogates must be one, or their complement is not empty.
    let has = |char| inside.iter().any(|range| (range.start()..=range.end()).contains(&char));
    let mut outside = inside.clone();
    if has('\u{D7FF}') && has('\u{E000}') {
        outside.push(ClassUnicodeRange::new('\u{D7FF}', '\u{E000}'));
    }
    outside.negate();
    Some(match inside.ranges() {
        [] => return None,
        _ if outside.ranges().is_empty() => ANY_CHARACTER.into(),
        [only] if only.start() == only.end() => character(only.start()),
        _ if has(char::MAX) => format!("[^{}]", members(outside)),
        _ => match members(inside) {
            named if NAMED_CLASSES.contains(&&*named) => named,
            members => format!("[{members}]"),
        },
    })
}

/// What stands between the brackets of a class.
fn members(mut class: ClassUnicode) -> String {
    let mut out = String::new();
    for name in NAMED_CLASSES {
        let Some(named) = (class.ranges().len() > MAX_SHOWN_ENTRIES).then(|| parse_class(name)).flatten() else {
            break;
        };
        let mut missing = named.clone();
        missing.difference(&class);
        if missing.ranges().is_empty() {
            class.difference(&named);
            out.push_str(name);
        }
    }
    for range in class.iter().take(MAX_SHOWN_ENTRIES + 4) {
        let mut push = |before: &str, char: char| {
            out.push_str(before);
            out.extend("\\[]^-".contains(char).then_some('\\'));
            push_visible(char, &mut out);
        };
        push("", range.start());
        match range.len() {
            1 => {}
            length => push(if length > 2 { "-" } else { "" }, range.end()),
        }
    }
    out + if class.ranges().len() > MAX_SHOWN_ENTRIES + 4 { "…" } else { "" }
}
