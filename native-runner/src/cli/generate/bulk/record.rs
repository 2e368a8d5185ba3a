//! A JSON object whose members stay text, so that a number keeps its digits and an object its order of keys.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Deserializer, Value};

/// A row of the input or of the output: the JSON text of each field, by name.
pub(in crate::cli) type Record = IndexMap<String, String>;

/// `None` unless the text is a JSON object.
pub(super) fn parse(text: &str) -> Option<Record> {
    let mut members = Vec::from_iter(serde_json::from_str::<BTreeMap<String, &RawValue>>(text).ok()?);
    // Each value is a slice of the text, so their addresses give the order in which they were written.
    members.sort_by_key(|(_, value)| value.get().as_ptr());
    Some(members.into_iter().map(|(name, value)| (name, value.get().to_owned())).collect())
}

pub(super) fn to_json(record: &Record) -> String {
    let members: Vec<String> = record.iter().map(|(name, value)| format!("{}:{value}", quote(name))).collect();
    format!("{{{}}}", members.join(","))
}

/// A text as a JSON string.
pub(in crate::cli) fn quote(text: &str) -> String {
    Value::from(text).to_string()
}

/// A JSON value as a cell or a prompt shows it: a string's content, nothing for `null`, and any other as it stands.
pub(in crate::cli) fn plain(json: &str) -> String {
    serde_json::from_str::<Option<String>>(json).map_or_else(|_| json.to_owned(), Option::unwrap_or_default)
}

/// The same value without whitespace and needless escapes. `None` unless the text is JSON.
pub(super) fn compact(json: &str) -> Option<String> {
    let (mut rest, mut compacted) = (serde_json::from_str::<&RawValue>(json).ok()?.get(), String::new());
    loop {
        let (outside, from_quote) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
        compacted.extend(outside.split_ascii_whitespace());
        let Some(Ok(string)) = Deserializer::from_str(from_quote).into_iter::<&RawValue>().next() else {
            return Some(compacted);
        };
        let string = string.get();
        // Half of a surrogate pair has no other spelling than its escape.
        compacted += &serde_json::from_str::<String>(string).map_or_else(|_| string.to_owned(), |text| quote(&text));
        rest = &from_quote[string.len()..];
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_the_order_of_keys_survive() {
        let text = r#"{"z":18446744073709551617,"a":[1.50,1e999]}"#;
        assert_eq!(to_json(&parse(text).unwrap()), text);
        assert_eq!(compact("{\"z\" :\n 1.50, \"a b\": \"\\u00e9 \\\" \"}").unwrap(), r#"{"z":1.50,"a b":"é \" "}"#);
        assert_eq!(compact("{\"cut\": 1"), None);
    }
}
