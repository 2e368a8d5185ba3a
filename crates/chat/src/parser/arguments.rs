//! Reads the arguments of one call, in whatever way they are written, and gives them out as JSON.

use railmask_engine::{Constraint, MarkupReader};
use railmask_protocol::{CallFormat, Tool};

use crate::compose::{around_input, has_raw_input};
use crate::partial_match;
use crate::pattern::{self, Match};

#[derive(Clone)]
pub(super) enum Arguments {
    Json(JsonValue),
    Markup(Box<MarkupReader>),
    Raw(RawInput),
}

impl Arguments {
    /// `source` gives the constraint of the tool's schema, or of its grammar if it has raw input.
    pub fn new(tool: &Tool, format: &CallFormat, source: &dyn Fn() -> Option<Constraint>) -> Option<Self> {
        Some(match around_input(format) {
            None => Self::Json(JsonValue::default()),
            Some([open, close]) if has_raw_input(tool, format) => {
                let next = format.next.as_deref().map(pattern::fixed_start).filter(|next| !next.is_empty());
                let ends = [format.end.as_str()].into_iter().chain(next).map(|rest| [&close, rest].concat()).collect();
                let grammar = source()?;
                Self::Raw(RawInput { open: Some(open), close_len: close.len(), ends, grammar, so_far: String::new() })
            }
            Some(_) => Self::Markup(Box::new(source()?.markup_reader(pattern::after_arguments(format))?)),
        })
    }

    /// Appends to `json` what `text` adds. Returns the bytes used, and whether the arguments are over.
    pub fn read(&mut self, text: &str, json: &mut String) -> (usize, bool) {
        match self {
            Self::Json(value) => {
                let end = value.end(text);
                *json += &text[..end.unwrap_or(text.len())];
                (json.len(), end.is_some())
            }
            Self::Markup(reader) => (reader.read(text, json), reader.is_over()),
            Self::Raw(input) => input.read(text, json),
        }
    }
}

/// The input of a custom tool, written with no escapes. It may hold any tag, so it ends at the first end of a call
/// before which it is a whole text of its grammar.
#[derive(Clone)]
pub(super) struct RawInput {
    /// What stands before the input, until it has been read.
    open: Option<String>,
    /// The ways in which its call can end. Each starts with the `close_len` bytes that close the input.
    ends: Vec<String>,
    close_len: usize,
    grammar: Constraint,
    so_far: String,
}

impl RawInput {
    fn read(&mut self, text: &str, json: &mut String) -> (usize, bool) {
        let Match::Yes(start) = Match::fixed(self.open.as_deref().unwrap_or_default(), text) else {
            return (0, false);
        };
        json.extend(self.open.take().into_iter().flat_map(|_| ["{\"", Tool::INPUT, "\":\""]));
        let text = &text[start..];
        let is_whole = |&at: &usize| self.grammar.matches([&self.so_far, &text[..at]].concat().as_bytes());
        let found = self.ends.iter().filter_map(|end| text.match_indices(end).map(|it| it.0).find(is_whole)).min();
        let undecided = self.ends.iter().map(|end| partial_match(text, end)).max().unwrap_or(0);
        let input = &text[..found.unwrap_or(text.len() - undecided)];
        self.so_far += input;
        *json += &pattern::escaped(input);
        if found.is_none() {
            return (start + input.len(), false);
        }
        *json += "\"}";
        (start + input.len() + self.close_len, true)
    }
}

/// Finds the end of one value in valid JSON. A string in it may hold any marker, so no marker tells.
#[derive(Clone, Default)]
pub(super) struct JsonValue {
    depth: usize,
    in_string: bool,
    escaped: bool,
}

impl JsonValue {
    /// Reads `text`, and gives the offset at which the value ends, if it does.
    fn end(&mut self, text: &str) -> Option<usize> {
        for (at, byte) in text.bytes().enumerate() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                _ if self.in_string => {}
                b'{' | b'[' => self.depth += 1,
                b'}' | b']' if self.depth > 0 => self.depth -= 1,
                _ if self.depth > 0 || byte.is_ascii_alphanumeric() || b"+-.".contains(&byte) => continue,
                _ => return Some(at),
            }
            if self.depth == 0 && !self.in_string {
                return Some(at + 1);
            }
        }
        None
    }
}
