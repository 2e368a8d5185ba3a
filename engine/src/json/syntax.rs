//! Parses a JSON text into a tree that keeps each value's span and each number's digits.
//!
//! Schemas are written by hand, so comments and trailing commas are passed over. The parser does not recurse.

use std::ops::Range;
use std::rc::Rc;

use crate::automata::decode::{Decoded, Decoder};
use crate::automata::number::Numeral;

/// A value's index in its tree. A container comes before its children.
pub(crate) type ValueId = u32;

/// A value of one of several documents, whatever the order in which they were read: the document's URI, and the value's
/// index in that document.
pub(crate) type Address = (Option<String>, ValueId);

#[derive(Clone, Debug)]
pub(crate) enum Content {
    Null,
    Bool(bool),
    /// Its digits are the text of its span.
    Number,
    String(Rc<str>),
    Array(Vec<ValueId>),
    Object(Vec<ValueId>),
}

#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub content: Content,
    pub span: Range<usize>,
    pub parent: Option<ValueId>,
    /// In an object: its key, and where that is written.
    pub key: Option<(Rc<str>, Range<usize>)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SyntaxError {
    pub span: Range<usize>,
    pub reason: String,
    pub too_large: bool,
}

impl SyntaxError {
    pub fn new(span: Range<usize>, reason: impl Into<String>) -> Self {
        Self { span, reason: reason.into(), too_large: false }
    }

    pub fn too_many(span: Range<usize>, limit: usize) -> Self {
        Self { span, reason: format!("it has more than {limit} values"), too_large: true }
    }

    pub fn too_deep(span: Range<usize>, limit: usize) -> Self {
        Self { span, reason: format!("it is nested more than {limit} deep"), too_large: true }
    }
}

/// Appends the values of `text` to `values`, the outermost first. `nesting` is the greatest depth that is allowed.
pub(crate) fn parse(text: &str, nesting: usize, max_values: usize, values: &mut Vec<Value>) -> Result<(), SyntaxError> {
    let mut parser = Parser { text, at: 0 };
    let mut open: Vec<ValueId> = Vec::new();
    loop {
        let parent = open.last().copied();
        let in_object = parent.is_some_and(|parent| matches!(values[parent as usize].content, Content::Object(_)));
        let closer = if in_object { b'}' } else { b']' };
        if let Some(parent) = parent
            && parser.eat(closer)?
        {
            values[parent as usize].span.end = parser.at;
            open.pop();
        } else {
            let key = in_object.then(|| parser.key()).transpose()?;
            let (id, (content, span)) = (values.len() as ValueId, parser.value()?);
            if let Some(Content::Array(children) | Content::Object(children)) =
                parent.map(|parent| &mut values[parent as usize].content)
            {
                children.push(id);
            }
            let is_container = matches!(content, Content::Array(_) | Content::Object(_));
            values.push(Value { content, span: span.clone(), parent, key });
            if values.len() > max_values {
                return Err(SyntaxError::too_many(span, max_values));
            } else if is_container && open.len() == nesting {
                return Err(SyntaxError::too_deep(span, nesting));
            } else if is_container {
                open.push(id);
                continue;
            }
        }
        let Some(&parent) = open.last() else {
            return if parser.peek()?.is_none() { Ok(()) } else { Err(parser.unexpected("the end of the text")) };
        };
        let closer = if matches!(values[parent as usize].content, Content::Object(_)) { b'}' } else { b']' };
        if !parser.eat(b',')? && parser.peek()? != Some(closer) {
            return Err(parser.unexpected(&format!("`,` or `{}`", char::from(closer))));
        }
    }
}

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

impl Parser<'_> {
    /// The next byte that is neither whitespace nor in a comment.
    fn peek(&mut self) -> Result<Option<u8>, SyntaxError> {
        loop {
            match self.text.as_bytes()[self.at..] {
                [b' ' | b'\t' | b'\n' | b'\r', ..] => self.at += 1,
                [b'/', b'/', ..] => self.at += self.text[self.at..].find('\n').unwrap_or(self.text.len() - self.at),
                [b'/', b'*', ..] => match self.text[self.at + 2..].find("*/") {
                    Some(end) => self.at += end + 4,
                    None => return Err(SyntaxError::new(self.at..self.at + 2, "this comment is not closed")),
                },
                ref rest => return Ok(rest.first().copied()),
            }
        }
    }

    fn eat(&mut self, byte: u8) -> Result<bool, SyntaxError> {
        let found = self.peek()? == Some(byte);
        self.at += usize::from(found);
        Ok(found)
    }

    fn unexpected(&self, expected: &str) -> SyntaxError {
        let rest = &self.text[self.at..];
        let word =
            &rest[..rest.find(|char: char| !char.is_alphanumeric() && !"$_".contains(char)).unwrap_or(rest.len())];
        let found = if word.is_empty() { &rest[..rest.ceil_char_boundary(1)] } else { word };
        let reason = match found {
            "" => format!("expected {expected}, but the text ends"),
            "True" | "False" | "None" => {
                format!("`{found}` is Python; JSON has `true`, `false` and `null`. Use `json.dumps`")
            }
            "'" => "JSON has double quotes; if this is a Python dict, print it with `json.dumps`".to_owned(),
            "“" | "”" => "this is a typographic quote; JSON needs a straight `\"`".to_owned(),
            _ if self.text[..self.at].trim().is_empty() && rest[found.len()..].starts_with(':') => {
                "if this is YAML, put a space after the colon".to_owned()
            }
            _ => format!("expected {expected}"),
        };
        SyntaxError::new(self.at..self.at + found.len(), reason)
    }

    fn key(&mut self) -> Result<(Rc<str>, Range<usize>), SyntaxError> {
        if self.peek()? != Some(b'"') {
            return Err(self.unexpected("a key in double quotes"));
        }
        let start = self.at;
        let key = (self.string()?, start..self.at);
        if self.eat(b':')? { Ok(key) } else { Err(self.unexpected("`:`")) }
    }

    /// A scalar, or the opening of a container.
    fn value(&mut self) -> Result<(Content, Range<usize>), SyntaxError> {
        self.peek()?;
        let (start, rest) = (self.at, &self.text.as_bytes()[self.at..]);
        let (content, length) = match rest {
            [b'"', ..] => (Content::String(self.string()?), 0),
            [b'{', ..] => (Content::Object(Vec::new()), 1),
            [b'[', ..] => (Content::Array(Vec::new()), 1),
            [b'n', b'u', b'l', b'l', ..] => (Content::Null, 4),
            [b't', b'r', b'u', b'e', ..] => (Content::Bool(true), 4),
            [b'f', b'a', b'l', b's', b'e', ..] => (Content::Bool(false), 5),
            [b'-', b'0'..=b'9', ..] | [b'0'..=b'9', ..] => {
                let length = rest.iter().take_while(|byte| byte.is_ascii_digit() || b"+-.eE".contains(byte)).count();
                if !Numeral::default().after(&rest[..length]).is_some_and(Numeral::is_whole) {
                    return Err(SyntaxError::new(start..start + length, "this is not a JSON number"));
                }
                (Content::Number, length)
            }
            _ => return Err(self.unexpected("a value")),
        };
        self.at += length;
        Ok((content, start..self.at))
    }

    fn string(&mut self) -> Result<Rc<str>, SyntaxError> {
        let start = self.at;
        let rest = &self.text[start + 1..];
        let plain = rest.bytes().position(|byte| byte == b'"' || byte == b'\\' || byte < 0x20).unwrap_or(rest.len());
        self.at += 1 + plain;
        if rest[plain..].starts_with('"') {
            self.at += 1;
            return Ok(rest[..plain].into());
        }
        let (mut content, mut decoder, mut char_start) = (rest[..plain].to_owned(), Decoder::Idle, self.at);
        for byte in rest[plain..].bytes() {
            self.at += 1;
            match decoder.json(byte) {
                Some(Decoded::Partial(partial)) => decoder = partial,
                Some(Decoded::Char(char)) => {
                    content.extend(char::from_u32(char));
                    (decoder, char_start) = (Decoder::Idle, self.at);
                }
                None if decoder.in_hex_escape() => {
                    return Err(SyntaxError::new(
                        char_start..self.at,
                        "`\\u` needs four hex digits, and a surrogate needs its other half",
                    ));
                }
                None if decoder.in_escape() => {
                    return Err(SyntaxError::new(
                        char_start..self.at,
                        "JSON has no such escape; write a backslash as `\\\\`",
                    ));
                }
                None if byte == b'"' => return Ok(content.into()),
                None if byte == b'\n' || byte == b'\r' => break,
                None => {
                    return Err(SyntaxError::new(
                        char_start..self.at,
                        "a control character in a string must be escaped",
                    ));
                }
            }
        }
        Err(SyntaxError::new(start..start + 1, "this string is not closed on its line"))
    }
}

/// Maps an offset in a string's decoded content to the offset in `quoted`, which is its source with the quotes.
pub(crate) fn source_offset(quoted: &str, offset: usize) -> usize {
    let (mut decoded, mut decoder) = (0, Decoder::Idle);
    for (at, byte) in quoted.bytes().enumerate().skip(1) {
        if decoded >= offset {
            return at;
        }
        match std::mem::take(&mut decoder).json(byte) {
            Some(Decoded::Char(char)) => decoded += char::from_u32(char).map_or(1, char::len_utf8),
            Some(Decoded::Partial(partial)) => decoder = partial,
            None => break,
        }
    }
    quoted.len() - 1
}
