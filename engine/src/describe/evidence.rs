//! Whether a prompt holds a schema already.
//!
//! Libraries that put a schema into a prompt lay it out anew, reorder it, drop keywords, escape characters, or print it
//! as Python does. So a text also counts if it defines each of the schema's keys, and has the words of its descriptions
//! and values. Data that merely uses the same keys does not.

use crate::util::sort::CompactSort;

/// What a text must have, [normalised](normalise), to hold a schema.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Evidence {
    schema: String,
    /// Each of these in place of the whole `schema`. Empty if it has no keys.
    pieces: Vec<String>,
}

impl Evidence {
    pub fn new(schema: &str, keys: &[String], quoted: &[String]) -> Self {
        let definitions =
            keys.iter().map(String::as_str).chain(["properties"]).map(|key| normalise(&format!("\"{key}\":{{")));
        let words = quoted.iter().flat_map(|text| text.split(|char: char| !char.is_alphanumeric())).map(String::from);
        let mut pieces: Vec<_> = definitions.chain(words).filter(|_| !keys.is_empty()).collect();
        pieces.compact_sort();
        pieces.dedup();
        Self { schema: normalise(schema), pieces }
    }

    pub fn is_in(&self, prompt: &str) -> bool {
        let prompt = normalise(prompt);
        prompt.contains(&self.schema)
            || (!self.pieces.is_empty() && self.pieces.iter().all(|piece| prompt.contains(piece)))
    }
}

/// The text without whitespace, with one kind of quote, and with the characters that `\u` escapes stand for.
fn normalise(text: &str) -> String {
    let mut parts = text.split("\\u");
    let first = parts.next().unwrap_or_default().chars();
    let rest = parts.flat_map(|part| {
        let escaped = part.get(..4).and_then(|digits| char::from_u32(u32::from_str_radix(digits, 16).ok()?));
        escaped.into_iter().chain(part[if escaped.is_some() { 4 } else { 0 }..].chars())
    });
    first.chain(rest).filter(|char| !char.is_whitespace()).map(|char| if char == '\'' { '"' } else { char }).collect()
}
