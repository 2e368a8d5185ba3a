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
        Some(if has_raw_input(tool, format) {
            let [open, close] = around_input(tool, format);
            let next = format.next.as_deref().map(pattern::fixed_start).filter(|next| !next.is_empty());
            let rests = [pattern::fixed_start(&format.end)].into_iter().chain(next);
            let ends = rests.map(|rest| [&close, rest].concat()).collect();
            Self::Raw(RawInput { open: Some(open), close, ends, grammar: source()?, so_far: String::new() })
        } else if format.markup.is_some() {
            Self::Markup(Box::new(source()?.markup_reader(pattern::after_arguments(format))?))
        } else {
            Self::Json(JsonValue::default())
        })
    }

    /// Whether arguments that are over could also have gone on through the text that ended them.
    pub fn may_go_on(&self) -> bool {
        let Self::Raw(RawInput { grammar, so_far, close, .. }) = self else { return false };
        grammar.allows_prefix([so_far.as_str(), close].concat().as_bytes()) || !grammar.matches(so_far.as_bytes())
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
    /// What stands after the input.
    close: String,
    /// The ways in which its call can end. Each starts with `close`.
    ends: Vec<String>,
    grammar: Constraint,
    so_far: String,
}

impl RawInput {
    fn is_whole(&self, input: &str) -> bool {
        // A token that the grammar names is no text, so an input with one is not even the start of a match.
        let has_open_brace = || self.close == "}" && input.matches('{').count() > input.matches('}').count();
        self.grammar.matches(input.as_bytes()) || !(self.grammar.allows_prefix(input.as_bytes()) || has_open_brace())
    }

    fn read(&mut self, text: &str, json: &mut String) -> (usize, bool) {
        let Match::Yes(start) = Match::fixed(self.open.as_deref().unwrap_or_default(), text) else {
            return (0, false);
        };
        json.extend(self.open.take().into_iter().flat_map(|_| ["{\"", Tool::INPUT, "\":\""]));
        let text = &text[start..];
        let is_whole = |&at: &usize| self.is_whole(&[&self.so_far, &text[..at]].concat());
        let found = self.ends.iter().filter_map(|end| text.match_indices(end).map(|it| it.0).find(is_whole)).min();
        let undecided = self.ends.iter().map(|end| partial_match(text, end)).max().unwrap_or(0);
        let input = &text[..found.unwrap_or(text.len() - undecided)];
        self.so_far += input;
        *json += &pattern::escaped(input);
        if found.is_none() {
            return (start + input.len(), false);
        }
        *json += "\"}";
        (start + input.len() + self.close.len(), true)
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
    /// Whether `json`, which is the start of a valid object, is all of it.
    pub fn is_whole(json: &str) -> bool {
        Self::default().end(json) == Some(json.len())
    }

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
