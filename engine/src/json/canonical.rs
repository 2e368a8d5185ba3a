//! One text for each JSON value, so that `{"a": 1.0, "b": "x"}` and `{"b":"\u0078","a":1}` are seen to be equal.

use std::fmt::Write;

use num_bigint::BigInt;

use super::syntax::{self, Content, Value, ValueId};
use crate::automata::number::Digits;
use crate::util::sort::CompactSort;

/// The bytes of [`canonical`] for a string with this content.
pub(super) fn canonical_string(content: &str) -> impl Iterator<Item = u32> + '_ {
    let length = content.len();
    let digits = (0..=length.max(1).ilog10()).rev().map(move |place| b'0' + (length / 10usize.pow(place) % 10) as u8);
    [b's'].into_iter().chain(digits).chain([b':']).chain(content.bytes()).map(u32::from)
}

/// A text that is the same for two JSON texts exactly if their values are equal. `text` must be JSON.
pub(crate) fn canonical(text: &[u8]) -> String {
    if let [b'"', content @ .., b'"'] = text
        && !content.contains(&b'\\')
    {
        return format!("s{}:{}", content.len(), String::from_utf8_lossy(content));
    }
    let text = String::from_utf8_lossy(text);
    let mut values = Vec::new();
    if syntax::parse(&text, usize::MAX, usize::MAX, &mut values).is_err() {
        return text.into_owned();
    }
    // Each value says how long it is, so nothing has to close it.
    let mut out = String::new();
    let mut pending: Vec<ValueId> = vec![0];
    while let Some(id) = pending.pop() {
        let Value { content, span, key, .. } = &values[id as usize];
        if let Some((key, _)) = key {
            let _ = write!(out, "{}:{key}", key.len());
        }
        let _ = match content {
            Content::Null | Content::Bool(_) => write!(out, "{}", &text[span.clone()]),
            Content::Number => write_number(&text[span.clone()], &mut out),
            Content::String(string) => write!(out, "s{}:{string}", string.len()),
            Content::Array(items) => {
                pending.extend(items);
                write!(out, "a{}:", items.len())
            }
            Content::Object(members) => {
                let first = pending.len();
                pending.extend(members);
                pending[first..].compact_sort_by_key(|&member| values[member as usize].key.as_ref().map(|key| &key.0));
                write!(out, "o{}:", members.len())
            }
        };
    }
    out
}

fn write_number(text: &str, out: &mut String) -> std::fmt::Result {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let value = Digits::read(mantissa.as_bytes()).value();
    // An exponent can have any number of digits.
    let exponent =
        if value.is_zero() { BigInt::ZERO } else { exponent.parse::<BigInt>().unwrap_or_default() + value.exponent() };
    write!(out, "#{}{}e{exponent};", if value.is_negative() { "-" } else { "" }, value.significant_digits())
}
