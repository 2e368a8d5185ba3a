//! The texts of a schema and of the documents that it refers to, as one arena of values.

use std::borrow::Cow;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::layout::Layout;
use super::yaml::{self, Spans};
use crate::json::syntax::{self, Address, Content, SyntaxError, Value, ValueId};
use crate::util::context::{CompileContext, Meter};
use crate::util::limits::{self, TooLarge};
use crate::{CompileError, CompileErrorKind, Diagnostic, Location};

/// An object with more members than this gets a hash index; a smaller one is searched linearly.
const MAX_UNINDEXED_MEMBERS: usize = 12;
/// The most bytes for a value: itself, its place in its parent, the allocation of its text and its span in a YAML
/// source.
const VALUE_BYTES: usize = size_of::<Value>() + 56 + size_of::<Spans>();
/// The most bytes for a member's key, with its place in the index.
const KEY_BYTES: usize = 96;

#[derive(Clone)]
struct Document<'a> {
    /// The text as the user wrote it.
    source: &'a str,
    /// What was parsed, which the spans of its values point into.
    json: Cow<'a, str>,
    origin: Origin,
    /// The URI that the document was supplied under. `None` for the constraint's own schema.
    uri: Option<String>,
    root: ValueId,
}

/// Where in a document's source its values are.
#[derive(Clone)]
enum Origin {
    /// The JSON starts at this offset.
    Json(usize),
    /// The spans in the YAML of each value, indexed by the value's id less the root's.
    Yaml(Rc<[Spans]>),
}

/// The parsed documents. A [`ValueId`] names a value in any of them, and leads back to its location in the source.
pub(crate) struct Documents<'a> {
    documents: Vec<Document<'a>>,
    values: Vec<Value>,
    members: FxHashMap<ValueId, FxHashMap<Rc<str>, ValueId>>,
    meter: Meter<'a>,
}

impl<'a> Documents<'a> {
    pub fn new(cx: &'a CompileContext<'a>) -> Self {
        Self { documents: Vec::new(), values: Vec::new(), members: FxHashMap::default(), meter: cx.meter() }
    }

    pub fn cx(&self) -> &'a CompileContext<'a> {
        self.meter.cx
    }

    /// Counts memory that is derived from the documents, and lives as long as they do.
    pub fn count(&self, bytes: usize) -> Result<(), CompileError> {
        self.meter.add(bytes).map_err(CompileError::too_large)
    }

    pub fn try_clone(&self) -> Result<Self, TooLarge> {
        let meter = self.cx().meter();
        meter.add(self.meter.bytes())?;
        Ok(Self {
            documents: self.documents.clone(),
            values: self.values.clone(),
            members: self.members.clone(),
            meter,
        })
    }

    /// Counts the memory for parsing `json`, and makes room for its values.
    fn reserve(&mut self, json: &str) -> Result<(), TooLarge> {
        // Each value but the first comes after a comma or an opening bracket.
        let separators = json.bytes().filter(|byte| matches!(byte, b',' | b'[' | b'{')).count();
        let values = 1 + separators.min(limits::MAX_SCHEMA_VALUES);
        let keys = json.bytes().filter(|&byte| byte == b':').count().min(values);
        self.meter.add(values * VALUE_BYTES + keys * KEY_BYTES + 2 * json.len())?;
        self.values.reserve_exact(values);
        Ok(())
    }

    /// Parses one more document and returns its root.
    pub fn add(&mut self, text: &'a str, uri: Option<String>) -> Result<ValueId, CompileError> {
        let root = self.values.len() as ValueId;
        let refusal = |message, SyntaxError { span, reason, too_large }| {
            let (kind, message) = match too_large {
                true => (CompileErrorKind::TooLarge, "the schema is too large"),
                false => (CompileErrorKind::Malformed, message),
            };
            let location = Location { document: uri.clone(), ..Location::new(text, span) };
            CompileError::new(kind, Diagnostic::new(message).at(location, reason))
        };
        let layout = Layout::of(text).map_err(|error| refusal("it is not clear which text is the schema", error))?;
        let (json, origin) = match layout {
            Layout::Json(range) => (Cow::Borrowed(&text[range.clone()]), Origin::Json(range.start)),
            Layout::Yaml(range) => {
                let (json, spans) = yaml::to_json(text, range, self.cx())
                    .map_err(|error| refusal("the schema is not valid YAML", error))?;
                (json.into(), Origin::Yaml(spans.into()))
            }
        };
        self.reserve(&json).map_err(CompileError::too_large)?;
        if let Err(error) =
            syntax::parse(&json, limits::MAX_SCHEMA_NESTING, limits::MAX_SCHEMA_VALUES, &mut self.values)
        {
            self.values.truncate(root as usize);
            // JSON that was made from YAML fails only if all documents together have too many values.
            let span =
                if let Origin::Json(start) = origin { start + error.span.start..start + error.span.end } else { 0..0 };
            return Err(refusal("the schema is not valid JSON", SyntaxError { span, ..error }));
        }
        self.documents.push(Document { source: text, json, origin, uri, root });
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

    /// Builds the index of a large object's members. Returns two members with the same key, if there are any.
    fn index_members(&mut self, object: ValueId) -> Option<(ValueId, ValueId)> {
        let Content::Object(members) = &self.values[object as usize].content else { return None };
        if members.len() <= MAX_UNINDEXED_MEMBERS {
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
            members if members.len() <= MAX_UNINDEXED_MEMBERS => {
                members.iter().copied().find(|&member| **self.key(member) == *key)
            }
            _ => self.members.get(&object)?.get(key).copied(),
        }
    }

    fn document(&self, value: ValueId) -> &Document<'a> {
        &self.documents[self.documents.partition_point(|document| document.root <= value) - 1]
    }

    /// The root of the document that holds `value`.
    pub fn root(&self, value: ValueId) -> ValueId {
        self.document(value).root
    }

    /// The URI under which the document that holds `value` was supplied.
    pub fn uri(&self, value: ValueId) -> Option<&str> {
        self.document(value).uri.as_deref()
    }

    /// A name for `value` that stays valid when the documents are parsed again, in any order.
    pub fn address(&self, value: ValueId) -> Address {
        (self.uri(value).map(str::to_owned), value - self.root(value))
    }

    /// The number of values.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    pub fn is_yaml(&self, value: ValueId) -> bool {
        matches!(self.document(value).origin, Origin::Yaml(_))
    }

    /// Whether the value is a null for which nothing is written. In YAML that is usually a slip: what was meant for the
    /// value begins with `#`, or is not indented.
    pub fn is_blank(&self, value: ValueId) -> bool {
        matches!(self.content(value), Content::Null) && self.spans(value).0.is_empty()
    }

    /// The value as JSON: as it is written, unless that is in YAML.
    pub fn text(&self, value: ValueId) -> &str {
        &self.document(value).json[self.values[value as usize].span.clone()]
    }

    /// The value as JSON with no whitespace and no comments.
    pub fn compact(&self, value: ValueId) -> String {
        let (mut json, mut open) = (String::new(), vec![(std::slice::from_ref(&value).iter(), "")]);
        while let Some((children, closer)) = open.last_mut() {
            let Some(&child) = children.next() else {
                json.push_str(closer);
                open.pop();
                continue;
            };
            json.extend((child != value && !json.ends_with(['[', '{'])).then_some(','));
            if let Some((_, key)) = self.values[child as usize].key.as_ref().filter(|_| child != value) {
                json.extend([&self.document(child).json[key.clone()], ":"]);
            }
            let text = self.text(child);
            if let Content::Array(children) | Content::Object(children) = self.content(child) {
                json.push_str(&text[..1]);
                open.push((children.iter(), &text[text.len() - 1..]));
            } else {
                json.push_str(text);
            }
        }
        json
    }

    /// The JSON pointer of `value` within its document.
    pub fn pointer(&self, value: ValueId) -> String {
        let path = std::iter::successors(Some(value), |&value| self.parent(value));
        let steps = path.filter_map(|value| match self.content(self.parent(value)?) {
            Content::Array(items) => Some(format!("/{}", items.partition_point(|&item| item < value))),
            _ => Some(format!("/{}", self.key(value).replace('~', "~0").replace('/', "~1"))),
        });
        steps.collect::<Vec<_>>().into_iter().rev().collect()
    }

    /// Where a value and its key are in the source.
    fn spans(&self, value: ValueId) -> Spans {
        let (Value { span, key, .. }, document) = (&self.values[value as usize], self.document(value));
        match &document.origin {
            Origin::Json(start) => {
                let shifted = |span: &Range<usize>| start + span.start..start + span.end;
                (shifted(span), key.as_ref().map(|key| shifted(&key.1)))
            }
            Origin::Yaml(spans) => spans[(value - document.root) as usize].clone(),
        }
    }

    /// Where a value is in the source.
    pub fn span(&self, value: ValueId) -> Range<usize> {
        self.spans(value).0
    }

    /// The value that has this [span](Self::span).
    pub fn value_at(&self, span: &Range<usize>) -> Option<ValueId> {
        (0..self.len() as ValueId).find(|&value| self.span(value) == *span)
    }

    /// The location of some bytes of a value's [text](Self::text), to which `pointer` leads from the value. In YAML it
    /// is that of the whole value.
    pub fn location_within(&self, value: ValueId, bytes: Range<usize>, pointer: &str) -> Location {
        let whole = self.span(value);
        let span = if self.is_yaml(value) { whole } else { whole.start + bytes.start..whole.start + bytes.end };
        Location { pointer: Some(self.pointer(value) + pointer), ..self.locate(value, span) }
    }

    fn locate(&self, value: ValueId, span: Range<usize>) -> Location {
        let Document { source, uri, .. } = self.document(value);
        Location { document: uri.clone(), pointer: Some(self.pointer(value)), ..Location::new(source, span) }
    }

    /// The location of a member's key, or of a value that has none.
    pub fn key_location(&self, value: ValueId) -> Location {
        let (span, key) = self.spans(value);
        self.locate(value, key.unwrap_or(span))
    }

    /// The location of a member with its value, or of the key alone if they run over several lines.
    pub fn member_location(&self, value: ValueId) -> Location {
        let (span, key) = self.spans(value);
        let is_one_line = |span: &Range<usize>| {
            self.document(value).source.get(span.clone()).is_some_and(|text| !text.contains('\n'))
        };
        let member = key.map(|key| key.start..span.end).filter(is_one_line);
        member.map_or_else(|| self.key_location(value), |member| self.locate(value, member))
    }

    /// The location of some bytes of a string's content, or of a key's. In YAML it is that of the whole string, unless
    /// the content is written as it is.
    pub fn location_inside(&self, value: ValueId, in_key: bool, bytes: Range<usize>) -> Location {
        let (span, key) = self.spans(value);
        let span = key.filter(|_| in_key).unwrap_or(span);
        let written = self.document(value).source.get(span.clone()).unwrap_or_default();
        let content = if in_key { Some(self.key(value)) } else { self.string(value) };
        let inside = match content.and_then(|content| written.find(&**content)) {
            _ if !self.is_yaml(value) => {
                syntax::source_offset(written, bytes.start)..syntax::source_offset(written, bytes.end)
            }
            Some(start) => start + bytes.start..start + bytes.end,
            None => 0..span.len(),
        };
        self.locate(value, span.start + inside.start..span.start + inside.end)
    }

    /// An error about a keyword's value.
    pub fn error(&self, kind: CompileErrorKind, value: ValueId, message: impl Into<String>) -> CompileError {
        CompileError::new(kind, Diagnostic::new(message).at(self.member_location(value), ""))
    }
}
