//! Reads the arguments of one call, in whatever way they are written, and gives them out as JSON.

use railmask_engine::{Constraint, MarkupReader};
use railmask_protocol::{CallFormat, Tool};

use super::possible_end;
use crate::compose::{around_input, has_raw_input};
use crate::pattern::{self, Match};

#[derive(Clone)]
pub(super) enum Arguments {
    Json(JsonValue),
    Markup(Box<MarkupReader>),
    /// The input of a custom tool, which runs to the end of the reply.
    Raw {
        /// What stands before the input, until it has been read.
        before: Option<String>,
        /// All that follows the input.
        after: String,
    },
}

impl Arguments {
    /// `schema` gives the constraint of the tool's schema, if that is needed.
    pub fn new(tool: &Tool, format: &CallFormat, schema: &dyn Fn() -> Option<Constraint>) -> Option<Self> {
        Some(match around_input(format) {
            None => Self::Json(JsonValue::default()),
            Some([before, after]) if has_raw_input(tool, format) => {
                Self::Raw { before: Some(before), after: after + &format.end }
            }
            Some(_) => Self::Markup(Box::new(schema()?.markup_reader(pattern::after_arguments(format))?)),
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
            Self::Raw { before, after } => {
                let Match::Yes(start) = Match::fixed(before.as_deref().unwrap_or_default(), text) else {
                    return (0, false);
                };
                json.extend(before.take().into_iter().flat_map(|_| ["{\"", Tool::INPUT, "\":\""]));
                let end = text.len() - possible_end(&text[start..], after);
                *json += &pattern::escaped(&text[start..end]);
                (end, false)
            }
        }
    }

    /// The JSON that is still owed, if the output ends with `rest` unread.
    pub fn finish(&self, rest: &str) -> &'static str {
        if matches!(self, Self::Raw { before: None, after } if after == rest) { "\"}" } else { "" }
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
