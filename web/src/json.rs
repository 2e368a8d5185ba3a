//! Lays JSON text out anew, without rounding its numbers.

use railmask_engine::Source;

/// A schema as strict JSON on one line, also where it is written in YAML or in a Markdown fence.
pub fn schema_json(schema: &Source) -> String {
    schema.to_json().unwrap_or_else(|| compact_json(&schema.text()))
}

/// Strict JSON on one line: no whitespace, comments or trailing commas. It works on the text, because
/// parsing would round numbers that the engine reads exactly.
pub fn compact_json(source: &str) -> String {
    let mut compact = String::new();
    let mut rest = source.trim_start_matches('\u{feff}');
    while let Some(first) = rest.chars().next() {
        let taken = if rest.starts_with("//") {
            rest.find('\n').unwrap_or(rest.len())
        } else if let Some(comment) = rest.strip_prefix("/*") {
            comment.find("*/").map_or(rest.len(), |end| end + 4)
        } else if first == '"' {
            let string = &rest[..string_len(rest)];
            compact.push_str(string);
            string.len()
        } else {
            if matches!(first, '}' | ']') && compact.ends_with(',') {
                compact.pop();
            }
            if !first.is_whitespace() {
                compact.push(first);
            }
            first.len_utf8()
        };
        rest = &rest[taken..];
    }
    compact
}

/// Lays out JSON with two spaces a level.
pub fn pretty_json(source: &str) -> String {
    /// Deeper levels share a margin, so that the result stays in proportion to the source.
    const DEEPEST: usize = 32;
    let compact = compact_json(source);
    let (mut pretty, mut depth, mut rest) = (String::new(), 0usize, compact.as_str());
    let new_line = |depth: usize| format!("\n{}", "  ".repeat(depth.min(DEEPEST)));
    while let Some(first) = rest.chars().next() {
        let empty = rest.starts_with("{}") || rest.starts_with("[]");
        let (part, after) = rest.split_at(match first {
            '"' => string_len(rest),
            _ if empty => 2,
            _ => first.len_utf8(),
        });
        if matches!(part, "}" | "]") {
            depth = depth.saturating_sub(1);
            pretty += &new_line(depth);
        }
        pretty += part;
        depth += usize::from(matches!(part, "{" | "["));
        match part {
            "{" | "[" | "," => pretty += &new_line(depth),
            ":" => pretty.push(' '),
            _ => {}
        }
        rest = after;
    }
    pretty
}

/// The length of the JSON string that `text` starts with, quotes included.
pub(crate) fn string_len(text: &str) -> usize {
    let mut escaped = false;
    for (at, byte) in text.bytes().enumerate().skip(1) {
        if byte == b'"' && !escaped {
            return at + 1;
        }
        escaped = byte == b'\\' && !escaped;
    }
    text.len()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reformatting_keeps_strings_and_numbers() {
        let source = "{ // why\n \"a, ]\\\\\": [1.10000000000000000001, /* b */ \"//\", {},], }";
        assert_eq!(compact_json(source), r#"{"a, ]\\":[1.10000000000000000001,"//",{}]}"#);
        assert_eq!(pretty_json(r#"{"a":[1,{}],"{":2}"#), "{\n  \"a\": [\n    1,\n    {}\n  ],\n  \"{\": 2\n}");
    }
}
