//! The JSON texts of a schema and of the documents that it refers to, as one arena of values.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use crate::json::syntax::{self, Address, Content, Value, ValueId};
use crate::limits;
use crate::{CompileError, CompileErrorKind, Diagnostic, Location};

/// Objects with more members than this get an index.
const SCANNED_MEMBERS: usize = 12;

#[derive(Clone, Default)]
pub(crate) struct Documents<'a> {
    /// Each text, with its URI unless it is the constraint's own, and its first value.
    texts: Vec<(&'a str, Option<String>, ValueId)>,
    values: Vec<Value>,
    members: FxHashMap<ValueId, FxHashMap<Rc<str>, ValueId>>,
}

impl<'a> Documents<'a> {
    /// Parses one more document and returns its root.
    pub fn add(&mut self, text: &'a str, uri: Option<String>) -> Result<ValueId, CompileError> {
        let root = self.values.len() as ValueId;
        if let Err(error) = syntax::parse(text, limits::SCHEMA_NESTING, limits::SCHEMA_VALUES, &mut self.values) {
            self.values.truncate(root as usize);
            let (kind, message) = match error.too_large {
                true => (CompileErrorKind::TooLarge, "the schema is too large"),
                false => (CompileErrorKind::Malformed, "the schema is not valid JSON"),
            };
            let location = Location { document: uri, ..Location::new(text, error.span) };
            return Err(CompileError::new(kind, Diagnostic::new(message).at(location, error.reason)));
        }
        self.texts.push((text, uri, root));
        for object in root..self.values.len() as ValueId {
            if let Some((first, second)) = self.index_members(object) {
                let message = format!("the key {:?} appears twice in one object", self.key(second));
                let diagnostic = Diagnostic::new(message)
                    .at(self.key_location(second), "again here")
                    .at(self.key_location(first), "first here");
                return Err(CompileError::new(CompileErrorKind::Malformed, diagnostic)
                    .help("parsers differ on which one counts; remove or merge one"));
            }
        }
        Ok(root)
    }

    /// Returns two members with the same key, if there are any.
    fn index_members(&mut self, object: ValueId) -> Option<(ValueId, ValueId)> {
        let Content::Object(members) = &self.values[object as usize].content else { return None };
        if members.len() <= SCANNED_MEMBERS {
            return members.iter().find_map(|&member| {
                Some((self.get(object, self.key(member)).filter(|&first| first != member)?, member))
            });
        }
        let mut index = FxHashMap::with_capacity_and_hasher(members.len(), Default::default());
        for &member in members {
            if let Some(first) = index.insert(self.key(member).clone(), member) {
                return Some((first, member));
            }
        }
        self.members.insert(object, index);
        None
    }

    pub fn content(&self, value: ValueId) -> &Content {
        &self.values[value as usize].content
    }

    pub fn parent(&self, value: ValueId) -> Option<ValueId> {
        self.values[value as usize].parent
    }

    /// The key of a member of an object.
    pub fn key(&self, member: ValueId) -> &Rc<str> {
        &self.values[member as usize].key.as_ref().expect("only the members of objects are asked for their key").0
    }

    /// The key of a value, if it is a member of an object.
    pub fn member_key(&self, value: ValueId) -> Option<&str> {
        self.values[value as usize].key.as_ref().map(|key| &*key.0)
    }

    pub fn string(&self, value: ValueId) -> Option<&Rc<str>> {
        if let Content::String(string) = self.content(value) { Some(string) } else { None }
    }

    pub fn is_true(&self, value: ValueId) -> bool {
        matches!(self.content(value), Content::Bool(true))
    }

    /// The members of an object; nothing for other values.
    pub fn members(&self, value: ValueId) -> &[ValueId] {
        if let Content::Object(members) = self.content(value) { members } else { &[] }
    }

    pub fn get(&self, object: ValueId, key: &str) -> Option<ValueId> {
        match self.members(object) {
            members if members.len() <= SCANNED_MEMBERS => {
                members.iter().copied().find(|&member| **self.key(member) == *key)
            }
            _ => self.members.get(&object)?.get(key).copied(),
        }
    }

    fn document(&self, value: ValueId) -> &(&'a str, Option<String>, ValueId) {
        &self.texts[self.texts.partition_point(|text| text.2 <= value) - 1]
    }

    /// The root of the document that holds `value`.
    pub fn root(&self, value: ValueId) -> ValueId {
        self.document(value).2
    }

    /// The URI under which the document that holds `value` was supplied.
    pub fn uri(&self, value: ValueId) -> Option<&str> {
        self.document(value).1.as_deref()
    }

    pub fn address(&self, value: ValueId) -> Address {
        (self.uri(value).map(str::to_owned), value - self.root(value))
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// The value as it is written.
    pub fn text(&self, value: ValueId) -> &'a str {
        &self.document(value).0[self.values[value as usize].span.clone()]
    }

    pub fn pointer(&self, value: ValueId) -> String {
        let path = std::iter::successors(Some(value), |&value| self.parent(value));
        let steps = path.filter_map(|value| match self.content(self.parent(value)?) {
            Content::Array(items) => Some(format!("/{}", items.partition_point(|&item| item < value))),
            _ => Some(format!("/{}", self.key(value).replace('~', "~0").replace('/', "~1"))),
        });
        steps.collect::<Vec<_>>().into_iter().rev().collect()
    }

    fn locate(&self, value: ValueId, span: Range<usize>) -> Location {
        let (text, uri, _) = self.document(value);
        Location { document: uri.clone(), pointer: Some(self.pointer(value)), ..Location::new(text, span) }
    }

    /// The place of a member's key, or of a value that has none.
    pub fn key_location(&self, value: ValueId) -> Location {
        let Value { span, key, .. } = &self.values[value as usize];
        self.locate(value, key.as_ref().map_or(span, |key| &key.1).clone())
    }

    /// The place of a member with its value, or of the key alone if the value runs over several lines.
    pub fn member_location(&self, value: ValueId) -> Location {
        match &self.values[value as usize] {
            Value { span, key: Some(key), .. } if !self.text(value).contains('\n') => {
                self.locate(value, key.1.start..span.end)
            }
            _ => self.key_location(value),
        }
    }

    /// The place of some bytes of a string's content, or of a key's.
    pub fn location_inside(&self, value: ValueId, in_key: bool, bytes: Range<usize>) -> Location {
        let Value { span, key, .. } = &self.values[value as usize];
        let quoted = key.as_ref().filter(|_| in_key).map_or(span, |key| &key.1);
        let offset = |offset| quoted.start + syntax::source_offset(&self.document(value).0[quoted.clone()], offset);
        self.locate(value, offset(bytes.start)..offset(bytes.end))
    }

    /// An error about a keyword's value.
    pub fn error(&self, kind: CompileErrorKind, value: ValueId, message: impl Into<String>) -> CompileError {
        CompileError::new(kind, Diagnostic::new(message).at(self.member_location(value), ""))
    }
}
