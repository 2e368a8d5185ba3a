//! The beginning of a JSON text as a tree whose last values are still open. The parser does not recurse.

use rustc_hash::FxHashSet;

use crate::automata::decode::{Decoded, Decoder};
use crate::automata::number::{Numeral, Part};
use crate::explain::phrases;
use crate::json::program::LITERALS;

/// An index into [`PartialJson::nodes`]. A node keeps its index when more of the text is parsed.
pub(super) type NodeId = usize;
pub(super) const ROOT: NodeId = 0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Kind {
    /// A value that has to come and has not begun.
    #[default]
    Pending,
    /// The index of one of the [`LITERALS`].
    Literal(usize),
    Number,
    String,
    Array,
    Object,
}

/// A value or a key.
#[derive(Clone, Debug, Default)]
pub(super) struct Node {
    pub kind: Kind,
    pub start: usize,
    /// The offset just after it, once it is closed.
    pub end: Option<usize>,
    pub parent: Option<NodeId>,
    /// In an object: the string that is its key.
    pub key: Option<NodeId>,
    /// The items, or the values of the members. A comma begins one.
    pub children: Vec<NodeId>,
    /// The characters of a string; the spelling of a number or a literal.
    pub content: String,
}

/// Why a text is not JSON.
pub(super) struct ParseError {
    pub offset: usize,
    pub message: String,
    pub is_repeated_key: bool,
}

/// What the parser expects next.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Expect {
    Value,
    FirstItem,
    FirstKey,
    Key,
    InKey,
    Colon,
    InScalar,
    CommaOrEnd,
    Nothing,
}

/// The tree of a text that may stop anywhere, or may stop being JSON.
pub(super) struct PartialJson<'a> {
    /// What was parsed.
    pub text: &'a [u8],
    pub nodes: Vec<Node>,
    /// The innermost value that is open or pending; the root once the text is complete.
    pub focus: NodeId,
    /// The unfinished character of the open string.
    pub decoder: Decoder,
    /// What stopped the parser.
    pub parse_error: Option<ParseError>,
    numeral: Numeral,
    expect: Expect,
    keys: FxHashSet<(NodeId, String)>,
}

impl<'a> PartialJson<'a> {
    /// Parses all of `text`. If it `ends`, so does a number at its end.
    pub fn new(text: &'a [u8], ends: bool) -> Self {
        Self::through(text, text.len(), ends)
    }

    /// Parses `text` up to `length`, and on to the end of the string, number or literal that this cuts. After a comma
    /// in an object, that is the next key.
    pub fn through(text: &'a [u8], length: usize, ends: bool) -> Self {
        let (decoder, numeral, keys) = Default::default();
        let nodes = vec![Node::default()];
        let mut partial =
            Self { text, nodes, focus: ROOT, decoder, parse_error: None, numeral, expect: Expect::Value, keys };
        let mut at = 0;
        while let Some(&byte) = text.get(at) {
            if partial.in_number() && partial.numeral.is_whole() && partial.numeral.next(byte).is_none() {
                if partial.numeral.part == Part::Zero && byte.is_ascii_digit() {
                    partial.parse_error = Some(parse_error(at, "a JSON number cannot have a leading zero".into()));
                    break;
                }
                partial.close(at);
            }
            if at >= length && !matches!(partial.expect, Expect::InScalar | Expect::InKey | Expect::Key) {
                break;
            }
            if let Err(parse_error) = partial.read(at, byte) {
                partial.parse_error = Some(parse_error);
                break;
            }
            at += 1;
        }
        if ends && at == text.len() && partial.in_number() && partial.numeral.is_whole() {
            partial.close(at);
        }
        Self { text: &text[..at], ..partial }
    }

    pub fn in_number(&self) -> bool {
        self.expect == Expect::InScalar && self.nodes[self.focus].kind == Kind::Number
    }

    /// Whether the text stops before the end of a key that has to come.
    pub fn in_key(&self) -> bool {
        matches!(self.expect, Expect::Key | Expect::InKey)
    }

    /// The innermost value that the text is in: the object, while a key is being written.
    pub fn current_value(&self) -> NodeId {
        self.nodes[self.focus].parent.filter(|_| self.in_key()).unwrap_or(self.focus)
    }

    /// The key of a member.
    pub fn key(&self, member: NodeId) -> &Node {
        &self.nodes[self.nodes[member].key.unwrap_or(member)]
    }

    /// The member with this whole key.
    pub fn member(&self, object: NodeId, key: &str) -> Option<NodeId> {
        let is_it = |&member: &NodeId| self.key(member).content == key && self.key(member).end.is_some();
        self.nodes[object].children.iter().copied().find(is_it)
    }

    /// The values from the root down to `node`.
    pub fn ancestry(&self, node: NodeId) -> Vec<NodeId> {
        let mut nodes: Vec<_> = std::iter::successors(Some(node), |&node| self.nodes[node].parent).collect();
        nodes.reverse();
        nodes
    }

    /// The JSON pointer of a value. A key has that of its object.
    pub fn pointer(&self, node: NodeId) -> String {
        let step = |pair: &[NodeId]| {
            let (parent, child) = (&self.nodes[pair[0]], &self.nodes[pair[1]]);
            match child.key.map(|key| &self.nodes[key]) {
                Some(key) => key.end.map(|_| format!("/{}", key.content.replace('~', "~0").replace('/', "~1"))),
                None => parent.children.binary_search(&pair[1]).ok().map(|index| format!("/{index}")),
            }
        };
        self.ancestry(node).windows(2).filter_map(step).collect()
    }

    /// Whether a node is a key, not a value.
    pub fn is_key(&self, node: NodeId) -> bool {
        self.nodes.get(node + 1).is_some_and(|next| next.key == Some(node))
    }

    /// Begins an item or a member of the container in focus.
    fn begin_child(&mut self, at: usize) {
        let (parent, first) = (Some(self.focus), self.nodes.len());
        let key = (self.nodes[self.focus].kind == Kind::Object).then_some(first);
        self.nodes.extend(key.map(|_| Node { kind: Kind::String, start: at, parent, ..Node::default() }));
        self.nodes.push(Node { start: at, parent, key, ..Node::default() });
        let child = self.nodes.len() - 1;
        self.nodes[std::mem::replace(&mut self.focus, child)].children.push(child);
        self.expect = if key.is_some() { Expect::Key } else { Expect::Value };
    }

    fn close(&mut self, end: usize) {
        let node = &mut self.nodes[self.focus];
        node.end = Some(end);
        self.expect = if node.parent.is_some() { Expect::CommaOrEnd } else { Expect::Nothing };
        self.focus = node.parent.unwrap_or(ROOT);
    }

    fn read(&mut self, at: usize, byte: u8) -> Result<(), ParseError> {
        let is_space = b" \t\n\r".contains(&byte);
        let (found, kind) = (|| phrases::found(self.text, at), self.nodes[self.focus].kind);
        let expected = match (self.expect, byte, kind) {
            (Expect::InKey, ..) | (Expect::InScalar, _, Kind::String) => return self.read_string(at, byte),
            (Expect::InScalar, _, Kind::Literal(word)) => {
                let (word, content) = (LITERALS[word], &mut self.nodes[self.focus].content);
                if word[content.len()] == byte {
                    content.push(byte.into());
                    if content.len() == word.len() {
                        self.close(at + 1);
                    }
                    return Ok(());
                }
                &format!("the rest of `{}`", String::from_utf8_lossy(word))
            }
            (Expect::InScalar, ..) => match self.numeral.next(byte) {
                Some(numeral) => {
                    self.numeral = numeral;
                    self.nodes[self.focus].content.push(byte.into());
                    return Ok(());
                }
                None => "a digit",
            },
            _ if is_space && (at == 0 || self.expect == Expect::Nothing) => {
                return Err(parse_error(at, "no whitespace may stand before or after the whole JSON value".into()));
            }
            _ if is_space => return Ok(()),
            (Expect::Nothing, ..) => {
                return Err(parse_error(at, format!("the JSON value is complete, so {} cannot follow", found())));
            }
            (Expect::FirstItem | Expect::CommaOrEnd, b']', Kind::Array)
            | (Expect::FirstKey | Expect::CommaOrEnd, b'}', Kind::Object) => {
                self.close(at + 1);
                return Ok(());
            }
            (Expect::CommaOrEnd, b',', _) => {
                self.begin_child(at);
                return Ok(());
            }
            (Expect::FirstItem, ..) | (Expect::FirstKey, b'"', _) => {
                self.begin_child(at);
                return self.read(at, byte);
            }
            (Expect::Key, b'"', _) | (Expect::Colon, b':', _) => {
                self.expect = if byte == b'"' { Expect::InKey } else { Expect::Value };
                return Ok(());
            }
            (Expect::Key, b'}', _) | (Expect::Value, b']', _) if self.text[..at].trim_ascii_end().ends_with(b",") => {
                return Err(parse_error(at, format!("JSON allows no comma before {}", found())));
            }
            (Expect::Value, ..) if self.begin_value(at, byte) => return Ok(()),
            (Expect::Value, ..) => "a value",
            (Expect::FirstKey, ..) => "a key in double quotes or `}`",
            (Expect::Key, ..) => "a key in double quotes",
            (Expect::Colon, ..) => "`:`",
            (Expect::CommaOrEnd, _, Kind::Array) => "`,` or `]`",
            (Expect::CommaOrEnd, ..) => "`,` or `}`",
        };
        Err(parse_error(at, format!("JSON needs {expected} here, not {}", phrases::found(self.text, at))))
    }

    fn begin_value(&mut self, at: usize, byte: u8) -> bool {
        let numeral = Numeral::default().next(byte);
        let (kind, expect) = match (byte, LITERALS.iter().position(|word| word[0] == byte)) {
            (b'{', _) => (Kind::Object, Expect::FirstKey),
            (b'[', _) => (Kind::Array, Expect::FirstItem),
            (b'"', _) => (Kind::String, Expect::InScalar),
            (_, Some(word)) => (Kind::Literal(word), Expect::InScalar),
            _ if numeral.is_some() => (Kind::Number, Expect::InScalar),
            _ => return false,
        };
        let node = &mut self.nodes[self.focus];
        (node.kind, node.start, self.expect, self.numeral) = (kind, at, expect, numeral.unwrap_or_default());
        node.content.extend(matches!(kind, Kind::Literal(_) | Kind::Number).then_some(char::from(byte)));
        true
    }

    fn read_string(&mut self, at: usize, byte: u8) -> Result<(), ParseError> {
        let string = self.nodes[self.focus].key.filter(|_| self.in_key()).unwrap_or(self.focus);
        let node = &mut self.nodes[string];
        match self.decoder.json(byte) {
            Some(Decoded::Partial(decoder)) => self.decoder = decoder,
            Some(Decoded::Char(char)) => {
                node.content.extend(char::from_u32(char));
                self.decoder = Decoder::Idle;
            }
            None if byte == b'"' && self.decoder == Decoder::Idle && string == self.focus => self.close(at + 1),
            None if byte == b'"' && self.decoder == Decoder::Idle => {
                if !self.keys.insert((node.parent.unwrap_or(ROOT), node.content.clone())) {
                    let message = format!("the object already has the key {}", phrases::quoted(&node.content));
                    return Err(ParseError { offset: at, message, is_repeated_key: true });
                }
                (node.end, self.expect) = (Some(at + 1), Expect::Colon);
            }
            None => {
                let found = phrases::found(self.text, at);
                let message = match self.decoder {
                    Decoder::Escape { read: 1, .. } => format!("JSON has no escape with {found} after the backslash"),
                    Decoder::Escape { .. } if !byte.is_ascii_hexdigit() => "`\\u` needs four hex digits".into(),
                    Decoder::Escape { .. } | Decoder::Pair { .. } => {
                        "a surrogate escape needs its other half, the high one first".into()
                    }
                    Decoder::Idle if byte < 0x20 => format!("in a JSON string, {found} must be written as an escape"),
                    _ => "the output is not valid UTF-8 here".into(),
                };
                return Err(parse_error(at, message));
            }
        }
        Ok(())
    }
}

fn parse_error(offset: usize, message: String) -> ParseError {
    ParseError { offset, message, is_repeated_key: false }
}
