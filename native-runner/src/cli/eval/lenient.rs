//! Finds the answer in an unconstrained output, as a patient reader would.
//!
//! A baseline that fails on a Markdown fence would flatter any constraint. So JSON is found inside prose, broken JSON
//! and lists of `key: value` are read, and types are converted. The search may use the keys and the types of the
//! expected answer, and never its values.

use railmask_engine::Constraint;
use serde_json::{Deserializer, Map, Value};

/// A match of a pattern is looked for among texts of at most this many bytes.
const MAX_MATCH_BYTES: usize = 256;
/// A key and its colon may have a remark of this many bytes between them, such as `(integer)`.
const MAX_REMARK_BYTES: usize = 64;
const NOTHING: [&str; 6] = ["", "null", "none", "n/a", "not provided", "not mentioned"];
const QUOTES: [char; 4] = ['"', '\'', '`', '*'];

/// What the model was told about the form of its answer.
#[derive(Clone, Copy)]
pub(super) enum Form<'a> {
    Choice(&'a [String]),
    /// A regex or a grammar.
    Pattern(&'a Constraint),
    /// JSON, or nothing. An answer of one text is probably among the `labels`.
    Free {
        labels: &'a [String],
    },
}

/// The answer in `text`. It has the keys of `shape`, as far as they were found.
pub(super) fn read(text: &str, shape: &Value, form: Form<'_>) -> Option<Value> {
    match (shape, form) {
        (Value::Object(members), _) => in_json(text, members).or_else(|| labelled(text, members)).or_else(|| {
            let (key, inner) = members.iter().next().filter(|_| members.len() == 1)?;
            let labels = if let Form::Free { labels } = form { labels } else { &[] };
            Some(Value::from_iter([(key.clone(), read(text, inner, Form::Free { labels })?)]))
        }),
        (Value::Array(_), _) => json_values(text).into_iter().rfind(Value::is_array).or_else(|| Some(text.into())),
        (_, Form::Choice(options)) => first_label(text, options).map(Value::from),
        (_, Form::Pattern(constraint)) => last_match(text, constraint).map(Value::from),
        (Value::Number(_), _) => last_number(text),
        (Value::Bool(_), _) => first_label(text, &["true", "false", "yes", "no"]).map(Value::from),
        (_, Form::Free { labels }) => Some(first_label(text, labels).unwrap_or(bare(text)).into()),
    }
}

/// The value of an answer that has only one: itself, or its only field.
pub(super) fn only_value(value: &Value) -> Option<&Value> {
    match value {
        Value::Object(members) => only_value(members.values().next().filter(|_| members.len() == 1)?),
        other => Some(other),
    }
}

/// `found` in the type of `shape`, if it has another and can be converted.
pub(super) fn convert(found: &Value, shape: &Value) -> Option<Value> {
    let is_any = |text: &str, words: &[&str]| words.iter().any(|word| is_same_text(text, word));
    match (found, shape) {
        (Value::String(text), Value::Null) => is_any(text, &NOTHING).then_some(Value::Null),
        (Value::String(text), Value::Number(_)) => last_number(text),
        (Value::String(text), Value::Bool(_)) if is_any(text, &["true", "yes"]) => Some(true.into()),
        (Value::String(text), Value::Bool(_)) if is_any(text, &["false", "no"]) => Some(false.into()),
        (Value::String(text), Value::Array(_)) => {
            let items = text.trim().trim_matches(['[', ']']).split(',').flat_map(|part| part.split(" and "));
            Some(items.map(bare).filter(|item| !item.is_empty()).collect())
        }
        (Value::Number(_) | Value::Bool(_), Value::String(_)) => Some(found.to_string().into()),
        _ => None,
    }
}

/// The member of this name, or else of one that reads the same.
pub(super) fn member<'a>(object: &'a Map<String, Value>, key: &str) -> Option<&'a Value> {
    object.get(key).or_else(|| object.iter().find(|(name, _)| is_same_text(name, key)).map(|(_, value)| value))
}

pub(super) fn is_same_text(a: &str, b: &str) -> bool {
    fold(bare(a)).to_lowercase() == fold(bare(b)).to_lowercase()
}

/// The text in lower case and with spaces for `_` and `-`, as far as that keeps every offset.
fn fold(text: &str) -> String {
    text.to_ascii_lowercase().replace(['_', '-'], " ")
}

/// The text without quotes, emphasis and a full stop.
fn bare(text: &str) -> &str {
    let is_around = |c: char| c.is_whitespace() || QUOTES.contains(&c);
    text.trim_start_matches(is_around).trim_end_matches(|c| is_around(c) || c == '.')
}

/// Whether a word starts or ends at this offset, or none is there.
fn is_boundary(text: &str, at: usize) -> bool {
    let (before, after) = (text[..at].chars().next_back(), text[at..].chars().next());
    ![before, after].iter().all(|c| c.is_some_and(|c| c.is_ascii_alphanumeric()))
}

/// The offsets at which `text` has `word`, and not as a part of a longer one.
fn places<'a>(text: &'a str, word: &'a str) -> impl Iterator<Item = usize> + 'a {
    text.match_indices(word).map(|(at, _)| at).filter(|&at| is_boundary(text, at) && is_boundary(text, at + word.len()))
}

/// The objects and lists in a text.
fn json_values(text: &str) -> Vec<Value> {
    let (mut values, mut rest) = (Vec::new(), text);
    while let Some(start) = rest.find(['{', '[']) {
        let mut stream = Deserializer::from_str(&rest[start..]).into_iter::<Value>();
        let value = stream.next().and_then(Result::ok);
        rest = &rest[start + if value.is_some() { stream.byte_offset() } else { 1 }..];
        values.extend(value);
    }
    values
}

/// The object, at any depth, that has the most of the keys. Of several it is the last.
fn in_json(text: &str, keys: &Map<String, Value>) -> Option<Value> {
    let values = json_values(text);
    let (mut pending, mut best) = (Vec::from_iter(&values), (0, None));
    while let Some(value) = pending.pop() {
        pending.extend(value.as_array().into_iter().flatten());
        if let Value::Object(object) = value {
            let count = keys.keys().filter(|key| member(object, key).is_some()).count();
            best = if count > best.0 { (count, Some(value)) } else { best };
            pending.extend(object.values());
        }
    }
    best.1.cloned()
}

/// An object of the values that follow the keys and a colon. `None` if no key has one.
fn labelled(text: &str, keys: &Map<String, Value>) -> Option<Value> {
    let folded = fold(text);
    let members = keys.iter().filter_map(|(key, shape)| {
        let value = match shape {
            Value::Object(inner) => labelled(text, inner),
            _ => places(&folded, &fold(key)).filter_map(|at| value_after(&text[at + key.len()..], shape)).last(),
        };
        Some((key.clone(), value?))
    });
    Some(Map::from_iter(members)).filter(|members| !members.is_empty()).map(Value::Object)
}

/// The value after a key, if a colon or `=` comes first.
fn value_after(rest: &str, shape: &Value) -> Option<Value> {
    let mut rest = rest.trim_start_matches(QUOTES).trim_start_matches(' ');
    if rest.starts_with('(') {
        rest = &rest[rest.bytes().take(MAX_REMARK_BYTES).position(|byte| byte == b')')? + 1..];
    }
    let rest = rest.strip_prefix([':', '='])?.trim_start_matches('*').trim_start();
    if rest.starts_with(['"', '['])
        && let Some(Ok(value)) = Deserializer::from_str(rest).into_iter().next()
    {
        return Some(value);
    }
    let line = rest.split(['\n', '}']).next()?;
    let value = match line.chars().next()? {
        '\'' => line[1..].split('\'').next()?,
        '[' => line.split(']').next()?,
        _ if shape.is_array() => line,
        _ => line.split(", ").next()?.trim_end().trim_end_matches(','),
    };
    Some(bare(value).into())
}

/// The label that the text names first. Of those that start there, it is the longest.
fn first_label<'a>(text: &str, labels: &'a [impl AsRef<str>]) -> Option<&'a str> {
    let (folded, labels) = (fold(text), labels.iter().map(AsRef::as_ref));
    let named = labels.clone().filter_map(|label| Some((places(&folded, &fold(label)).next()?, label)));
    let first = || named.min_by_key(|&(at, label)| (at, usize::MAX - label.len())).map(|(_, label)| label);
    labels.clone().find(|&label| label == text.trim()).or_else(first)
}

/// Whether what follows `before` is the scale of a rating, as the 5 of "4 out of 5" is.
fn is_scale(before: &str) -> bool {
    before.trim_end().ends_with("out of") || before.strip_suffix('/').is_some_and(|it| it.ends_with(char::is_numeric))
}

fn last_number(text: &str) -> Option<Value> {
    let (bytes, mut at, mut last) = (text.as_bytes(), 0, None);
    let digits_from = |at: usize| bytes.iter().skip(at).take_while(|byte| byte.is_ascii_digit()).count();
    while let Some(offset) = bytes[at..].iter().position(u8::is_ascii_digit) {
        let start = at + offset;
        at = start + digits_from(start);
        while bytes.get(at) == Some(&b',') && digits_from(at + 1) == 3 {
            at += 4;
        }
        if bytes.get(at) == Some(&b'.') && digits_from(at + 1) > 0 {
            at += 1 + digits_from(at + 1);
        }
        let before = &text[..start];
        let is_negative = before.strip_suffix('-').is_some_and(|it| !it.ends_with(char::is_alphanumeric));
        last = if is_scale(before) { last } else { Some(start - usize::from(is_negative)..at) };
    }
    let digits = text[last?].replace(',', "");
    digits.parse::<i64>().map(Value::from).ok().or_else(|| digits.parse::<f64>().map(Value::from).ok())
}

/// The whole text if the constraint allows it, or else the last run of words that it does.
fn last_match<'a>(text: &'a str, constraint: &Constraint) -> Option<&'a str> {
    if constraint.matches(text.trim().as_bytes()) {
        return Some(text.trim());
    }
    let boundaries = Vec::from_iter((0..=text.len()).filter(|&at| text.is_char_boundary(at) && is_boundary(text, at)));
    let (mut last, mut done) = (None, 0);
    for (index, &start) in boundaries.iter().enumerate() {
        let ends = boundaries[index + 1..].iter().take_while(|&&end| start >= done && end - start <= MAX_MATCH_BYTES);
        let viable = ends.map(|&end| &text[start..end]).take_while(|run| constraint.allows_prefix(run.as_bytes()));
        if let Some(run) = viable.filter(|run| !bare(run).is_empty() && constraint.matches(run.as_bytes())).last() {
            done = start + run.len();
            last = if is_scale(&text[..start]) { last } else { Some(run) };
        }
    }
    last
}
