//! Finds the schema in a user's text, which may be JSON, YAML, or Markdown with either in a code fence.
//!
//! The first line decides, and no second syntax is tried after an error. YAML takes nearly any text for something, so
//! broken JSON that was read as YAML would be a looser schema than its author wrote.

use std::ops::Range;

use super::keyword::is_keyword;
use crate::json::syntax::SyntaxError;

/// The languages that a fence with a schema names.
const LANGUAGES: [&str; 6] = ["", "json", "jsonc", "json5", "yaml", "yml"];

/// The syntax of the schema, and the bytes of the text that hold it.
pub(super) enum Layout {
    Json(Range<usize>),
    Yaml(Range<usize>),
}

/// A Markdown code fence.
struct Fence<'a> {
    /// The opening line's backticks or tildes.
    marker: Range<usize>,
    indent: usize,
    language: &'a str,
    content: Range<usize>,
    /// Whether the content begins with `{`. Then the fence may close straight after the `}`.
    is_json: bool,
    is_closed: bool,
}

impl Layout {
    pub fn of(text: &str) -> Result<Self, SyntaxError> {
        let whole = text.len() - text.trim_start_matches('\u{FEFF}').len()..text.len();
        let first = first_line(text, &whole).1;
        let key = yaml_key(first);
        if first.starts_with(['{', '/'])
            || key.is_some_and(|key| is_keyword(key) || ["openapi", "swagger"].contains(&key))
        {
            return Ok(Self::unfenced(text, whole));
        }
        // A fence in a YAML description is indented.
        let mut fences = fences(text, &whole);
        fences.retain(|fence| key.is_none() || fence.indent == 0);
        let may_be_schema =
            |fence: &Fence<'_>| LANGUAGES.iter().any(|known| known.eq_ignore_ascii_case(fence.language));
        if fences.iter().any(may_be_schema) {
            fences.retain(may_be_schema);
        }
        match &fences[..] {
            [] => Ok(Self::unfenced(text, whole)),
            [fence] => match Self::unfenced(text, fence.content.clone()) {
                // Unlike JSON, YAML does not show that it was cut short.
                Self::Yaml(_) if !fence.is_closed => {
                    Err(SyntaxError::new(fence.marker.clone(), "this fence is not closed"))
                }
                layout => Ok(layout),
            },
            [_, second, ..] => {
                Err(SyntaxError::new(second.marker.clone(), "this is a second code fence; keep only the schema's"))
            }
        }
    }

    fn unfenced(text: &str, range: Range<usize>) -> Self {
        match first_line(text, &range) {
            (_, line) if yaml_key(line).is_some() || line.starts_with("- ") => Self::Yaml(range),
            (start, _) => Self::Json(start..range.end),
        }
    }
}

/// Each line in `range` with its start, and with its line break.
fn lines<'a>(text: &'a str, range: &Range<usize>) -> impl Iterator<Item = (usize, &'a str)> + use<'a> {
    let with_start = |next: &mut usize, line: &'a str| Some((std::mem::replace(next, *next + line.len()), line));
    text[range.clone()].split_inclusive(['\n', '\r']).scan(range.start, with_start)
}

/// The start of the first line that is not blank, a comment, a directive or `---`, and that line trimmed.
fn first_line<'a>(text: &'a str, range: &Range<usize>) -> (usize, &'a str) {
    let has_content = |line: &str| {
        let rest = line.strip_prefix("---").unwrap_or(line).trim_start();
        !rest.is_empty() && !rest.starts_with('#') && !line.starts_with('%')
    };
    let mut lines = lines(text, range).map(|(start, line)| (start, line.trim()));
    lines.find(|line| has_content(line.1)).unwrap_or((range.end, ""))
}

/// The key of a line that begins a YAML mapping. A sentence that ends in a colon has none, nor has a line of JSON.
fn yaml_key(line: &str) -> Option<&str> {
    let (key, rest) = match line.chars().next()? {
        quote @ ('"' | '\'') if !line.ends_with([',', '{', '[']) => line[1..].split_once(quote)?,
        '"' | '\'' | '{' | '[' | '/' | '`' => return None,
        _ => line.split_at(line.find([':', ' ', '\t'])?),
    };
    let value = rest.trim_start().strip_prefix(':')?;
    (value.is_empty() || value.starts_with([' ', '\t'])).then_some(key)
}

fn fences<'a>(text: &'a str, range: &Range<usize>) -> Vec<Fence<'a>> {
    let mut fences: Vec<Fence<'a>> = Vec::new();
    for (start, line) in lines(text, range) {
        let (indent, end) = (line.len() - line.trim_start().len(), start + line.trim_end().len());
        if fences.last().is_none_or(|fence| fence.is_closed) {
            let Some(mark) = ["```", "~~~"].iter().find(|mark| line[indent..].starts_with(*mark)) else { continue };
            let info = line[indent..].trim_start_matches(&mark[..1]);
            let rest = info.trim_start().trim_start_matches(char::is_alphanumeric);
            let after = |rest: &str| start + line.len() - rest.len();
            // A pasted line can have the JSON straight after the language.
            let content = after(if rest.trim_start().starts_with('{') { rest } else { "" })..range.end;
            let language = info[..info.len() - rest.len()].trim_start();
            let (marker, is_json) = (start + indent..after(info), text[content.clone()].trim_start().starts_with('{'));
            fences.push(Fence { marker, indent, language, content, is_json, is_closed: false });
        }
        let Some(fence) = fences.last_mut().filter(|fence| fence.content.start < end) else { continue };
        let (marker, content) = (&text[fence.marker.clone()], &text[fence.content.start..end]);
        if line.trim_end().ends_with(marker) {
            let inside = content.trim_end_matches(&marker[..1]);
            let is_alone = indent <= fence.indent && line.trim().trim_matches(['`', '~']).is_empty();
            if is_alone || (fence.is_json && inside.trim_end().ends_with('}')) {
                (fence.content.end, fence.is_closed) = (fence.content.start + inside.len(), true);
            }
        }
    }
    fences
}
