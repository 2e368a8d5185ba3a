//! Finds the arguments in the text of a call, and the markup in which they are written.

use std::ops::Range;

use railmask_engine::{Compiler, ConstraintSpec, Markup, Style};
use serde_json::{Value, json};

use super::probe::{KEYS, Probe};

const VALUES: [&str; 3] = ["railmaskone", "railmasktwo", "4711"];
/// The most bytes of a delimiter that are searched.
const MAX_DELIMITER_BYTES: usize = 128;

/// The arguments of a probe's calls: two strings and a number, under keys that are not in alphabetical order.
pub(super) fn sample() -> Value {
    json!({KEYS[0]: VALUES[0], KEYS[1]: VALUES[1], KEYS[2]: 4711})
}

/// Where `text` has the [`sample`], and in what markup unless that is JSON.
pub(super) fn find(probe: &Probe<'_>, compiler: &Compiler, text: &str) -> Option<(Range<usize>, Option<Markup>)> {
    let first_key = KEYS.iter().filter_map(|key| text.find(key)).min()?;
    if let Some(start) = text[..first_key].rfind('{') {
        let mut values = serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>();
        if values.next().is_some_and(|value| value.is_ok_and(|value| value == sample())) {
            return Some((start..start + values.byte_offset(), None));
        }
    }
    let mut markups = patterns(text).unwrap_or_default().into_iter().chain(Markup::named());
    let (span, markup) = markups.find_map(|markup| Some((span_in(compiler, &markup, text, first_key)?, markup)))?;
    Some((span, Some(if has_python_literals(probe) { markup.with_python_literals() } else { markup })))
}

/// The markups in which every member is written as those of `text` are, whatever its type. What stands between a value
/// and the next key may be divided before any of its tags.
fn patterns(text: &str) -> Option<Vec<Markup>> {
    let mut members = Vec::new();
    for (key, value) in KEYS.into_iter().zip(VALUES) {
        let (key_at, value_at) = (text.find(key)?, text.find(value)?);
        members.push((key_at, text.get(key_at + key.len()..value_at)?, value_at + value.len()));
    }
    members.sort_unstable();
    let (middle, between) = (members[0].1, text.get(members[0].2..members[1].0)?);
    if members.iter().any(|member| member.1 != middle) || between.len() > MAX_DELIMITER_BYTES {
        return None;
    }
    let (middle, pad_before) = middle.strip_suffix('\n').map_or((middle, ""), |middle| (middle, "^"));
    let (between, pad_after) = between.strip_prefix('\n').map_or((between, ""), |between| (between, "^"));
    let pattern = |(at, _)| {
        let (close, open) = between.split_at(at);
        let gap = if close.ends_with(char::is_whitespace) { "~" } else { "" };
        let [open, middle] = [open, middle].map(with_gaps);
        [gap, &open, "{key}", &middle, pad_before, "{value}", pad_after, close.trim_end()].concat().parse().ok()
    };
    let starts = between.match_indices('<').filter(|&(at, _)| !between[at..].starts_with("</"));
    Some(starts.filter_map(pattern).collect())
}

/// A delimiter with a gap for each of its line breaks.
fn with_gaps(delimiter: &str) -> String {
    let mut lines = delimiter.split('\n');
    let first = lines.next().unwrap_or_default().to_owned();
    lines.fold(first, |text, line| text + "~" + line.trim_start())
}

/// The longest part of `text` around its first key that is the [`sample`] in `markup`.
fn span_in(compiler: &Compiler, markup: &Markup, text: &str, first_key: usize) -> Option<Range<usize>> {
    let string = json!({"type": "string"});
    let schema =
        json!({"properties": {KEYS[0]: string, KEYS[1]: string, KEYS[2]: {"type": "integer"}}, "required": KEYS});
    let style = Style { key_order: railmask_engine::KeyOrder::Any, ..Style::default() };
    let constraint = compiler.compile(&ConstraintSpec::in_markup(&schema.to_string(), style, markup.clone())).ok()?;
    let last_value = VALUES.iter().filter_map(|value| Some(text.find(value)? + value.len())).max()?;
    let bytes = text.as_bytes();
    let start = (first_key.saturating_sub(MAX_DELIMITER_BYTES)..first_key)
        .find(|&start| bytes.get(start..last_value).is_some_and(|part| constraint.allows_prefix(part)))?;
    let ends = last_value..=text.len().min(last_value + MAX_DELIMITER_BYTES);
    let viable = ends.take_while(|&end| constraint.allows_prefix(&bytes[start..end]));
    let end = viable.filter(|&end| constraint.matches(&bytes[start..end])).last()?;
    let mut json = String::new();
    constraint.markup_reader("\0")?.read(&[text.get(start..end)?, "\0"].concat(), &mut json);
    (serde_json::from_str::<Value>(&json).ok()? == sample()).then_some(start..end)
}

/// Whether the template prints some values as Python does.
fn has_python_literals(probe: &Probe<'_>) -> bool {
    let arguments = json!({KEYS[0]: true, KEYS[1]: null, KEYS[2]: [VALUES[0]]}).to_string();
    probe
        .calls("", 1, &arguments)
        .is_some_and(|turn| ["True", "None", "['"].iter().any(|word| turn.text.contains(word)))
}
