//! Turns YAML 1.2 into JSON text, and keeps the place in the YAML of each JSON value.
//!
//! Keys keep their order and numbers their digits. Aliases and merge keys are written out; a node knows how many values
//! that will make, so a few lines that would make billions are refused before any is written.

use std::ops::Range;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use saphyr_parser::{Event, Marker, ParseOptions, Parser, ScalarStyle, Tag};

use crate::json::syntax::SyntaxError;
use crate::util::context::{CompileContext, Meter};
use crate::util::limits;

/// The most bytes that the [`Tree`] takes for each event of the parser.
const EVENT_BYTES: usize = 256;
/// The most bytes of the parser's tokens for each comma, colon or opening bracket.
const MARK_BYTES: usize = 512;

type Result<T> = std::result::Result<T, SyntaxError>;

/// Where a value is written, and where its key is if it has one.
pub(super) type Spans = (Range<usize>, Option<Range<usize>>);

enum Node {
    /// A plain scalar may be a null, a boolean or a number. Any other is a string.
    Scalar { text: Rc<str>, is_plain: bool },
    /// A sequence or a mapping. `size` counts it and every value in it, with aliases written out.
    Collection { is_mapping: bool, children: Vec<Child>, size: usize },
}

/// A use of a node. An alias is one more use.
#[derive(Clone)]
struct Child {
    node: usize,
    span: Range<usize>,
    key: Option<Key>,
}

#[derive(Clone)]
struct Key {
    text: Rc<str>,
    span: Range<usize>,
    is_merge: bool,
}

/// A collection whose end has not come.
struct Open {
    start: usize,
    anchor: usize,
    is_mapping: bool,
    children: Vec<Child>,
    /// The key whose value comes next.
    key: Option<Key>,
}

/// The YAML document, as it is built from the parser's events.
#[derive(Default)]
struct Tree {
    nodes: Vec<Node>,
    anchors: FxHashMap<usize, usize>,
    open: Vec<Open>,
    root: Option<Child>,
    /// How many members the merge keys have looked at, which counts towards the limit on values.
    merged: usize,
}

/// The JSON for the YAML in `range` of `source`, and the spans of its values, each container before its children.
pub(super) fn to_json(source: &str, range: Range<usize>, cx: &CompileContext<'_>) -> Result<(String, Vec<Spans>)> {
    let text = &source[range.clone()];
    // The parser would take a NUL for the end of the text.
    if let Some(at) = text.find('\0') {
        return Err(SyntaxError::new(range.start + at..range.start + at + 1, "YAML cannot hold a NUL character"));
    }
    // The parser counts characters, not bytes. Its markers come nearly in order, so one running pair converts them.
    let (mut chars, mut bytes) = (0, 0);
    let mut offset = |marker: &Marker| {
        while chars < marker.index() && bytes < text.len() {
            (chars, bytes) = (chars + 1, text.ceil_char_boundary(bytes + 1));
        }
        while chars > marker.index() {
            (chars, bytes) = (chars - 1, text.floor_char_boundary(bytes - 1));
        }
        range.start + bytes
    };
    // The parser may read all tokens of a flow collection before it gives the first event.
    let (mut tree, meter) = (Tree::default(), cx.meter());
    let marks = text.bytes().filter(|byte| matches!(byte, b',' | b':' | b'[' | b'{')).count();
    let parser_bytes = marks.min(limits::MAX_SCHEMA_VALUES) * MARK_BYTES + 2 * text.len();
    count(&meter, parser_bytes)?;
    let mut events = 0;
    for event in Parser::new_from_str_with_options(text, ParseOptions::default().max_block_depth(usize::MAX)) {
        let (event, span) = event.map_err(|error| {
            let at = offset(error.marker());
            SyntaxError::new(at..at + 1, error.info())
        })?;
        let start = offset(&span.start);
        tree.take(source, event, start..offset(&span.end).max(start))?;
        events += 1;
        count(&meter, parser_bytes + (events + tree.merged) * EVENT_BYTES)?;
    }
    tree.write(&meter, tree.root.as_ref().ok_or_else(|| SyntaxError::new(range, "there is no value"))?)
}

/// Raises the memory that `meter` counts to `total`.
fn count(meter: &Meter<'_>, total: usize) -> Result<()> {
    meter.grow_to(total).map_err(|limit| SyntaxError {
        span: 0..0,
        reason: format!("it needs {limit}"),
        too_large: true,
    })
}

impl Tree {
    fn take(&mut self, source: &str, event: Event<'_>, span: Range<usize>) -> Result<()> {
        match event {
            Event::Scalar(text, style, anchor, tag) => {
                let span = span.start..span.start + scalar_length(&source[span], &text, style);
                let is_plain = match core_type(tag.as_deref(), &span)? {
                    Some(name) => ["null", "bool", "int", "float"].contains(&name),
                    None => style == ScalarStyle::Plain,
                };
                self.add(Node::Scalar { text: text.into(), is_plain }, anchor, span)
            }
            Event::SequenceStart(anchor, ref tag) | Event::MappingStart(anchor, ref tag) => {
                core_type(tag.as_deref(), &span)?;
                if self.open.len() == limits::MAX_SCHEMA_NESTING {
                    return Err(SyntaxError::too_deep(span, limits::MAX_SCHEMA_NESTING));
                }
                let is_mapping = matches!(event, Event::MappingStart(..));
                self.open.push(Open { start: span.start, anchor, is_mapping, children: Vec::new(), key: None });
                Ok(())
            }
            Event::SequenceEnd | Event::MappingEnd => {
                let Some(Open { start, anchor, is_mapping, children, .. }) = self.open.pop() else { return Ok(()) };
                let is_flow = source[span.start..].starts_with([']', '}']);
                let end = children.last().filter(|_| !is_flow).map_or(span.start + 1, |last| last.span.end);
                let children = self.with_merges(children)?;
                let size = children.iter().fold(1usize, |size, child| size.saturating_add(self.size(child.node)));
                self.add(Node::Collection { is_mapping, children, size }, anchor, start..end.clamp(start, source.len()))
            }
            Event::Alias(anchor) => match self.anchors.get(&anchor) {
                Some(&node) => self.attach(node, span),
                None => Err(SyntaxError::new(span, "this alias is inside its own anchor; use \"$ref\" for recursion")),
            },
            _ => Ok(()),
        }
    }

    fn size(&self, node: usize) -> usize {
        if let Node::Collection { size, .. } = self.nodes[node] { size } else { 1 }
    }

    /// Adds a node, and registers it under its `anchor` unless that is 0.
    fn add(&mut self, node: Node, anchor: usize, span: Range<usize>) -> Result<()> {
        let id = self.nodes.len();
        self.nodes.push(node);
        self.anchors.extend((anchor != 0).then_some((anchor, id)));
        // Keys are nodes too, so there are up to twice as many nodes as values.
        if self.size(id).max(id / 2).max(self.merged) > limits::MAX_SCHEMA_VALUES {
            return Err(SyntaxError::too_many(span, limits::MAX_SCHEMA_VALUES));
        }
        self.attach(id, span)
    }

    /// Makes a node the next key or child of the open collection, or else the root.
    fn attach(&mut self, node: usize, span: Range<usize>) -> Result<()> {
        match (self.open.last_mut(), &self.nodes[node]) {
            (None, _) if self.root.is_none() => self.root = Some(Child { node, span, key: None }),
            (None, _) if span.is_empty() => {}
            (None, _) => return Err(SyntaxError::new(span, "this is a second document; keep only the schema's")),
            (Some(Open { is_mapping: true, key: key @ None, .. }), content) => {
                let Node::Scalar { text, is_plain } = content else {
                    return Err(SyntaxError::new(span, "a key has to be a string; put it in quotes"));
                };
                *key = Some(Key { text: text.clone(), span, is_merge: *is_plain && &**text == "<<" });
            }
            (Some(open), _) => {
                let key = open.key.take();
                // The parser places a value that is left out at whatever comes next.
                let span = key.as_ref().filter(|_| span.is_empty()).map_or(span, |key| key.span.end..key.span.end);
                open.children.push(Child { node, span, key });
            }
        }
        Ok(())
    }

    /// Puts in the place of each `<<` the members of its mappings whose keys are not there already.
    fn with_merges(&mut self, children: Vec<Child>) -> Result<Vec<Child>> {
        let is_merge = |child: &Child| child.key.as_ref().is_some_and(|key| key.is_merge);
        if !children.iter().any(is_merge) {
            return Ok(children);
        }
        let key = |child: &Child| child.key.as_ref().map(|key| key.text.clone());
        let mut keys: FxHashSet<_> = children.iter().filter(|child| !is_merge(child)).map(key).collect();
        let mut members = Vec::new();
        for child in children {
            if !is_merge(&child) {
                members.push(child);
                continue;
            }
            let sources = match &self.nodes[child.node] {
                Node::Collection { is_mapping: false, children, .. } => children,
                _ => std::slice::from_ref(&child),
            };
            for source in sources {
                let Node::Collection { is_mapping: true, children, .. } = &self.nodes[source.node] else {
                    return Err(SyntaxError::new(source.span.clone(), "`<<` takes a mapping, or a list of mappings"));
                };
                self.merged += 1 + children.len();
                if self.merged > limits::MAX_SCHEMA_VALUES {
                    return Err(SyntaxError::too_many(child.span.clone(), limits::MAX_SCHEMA_VALUES));
                }
                members.extend(children.iter().filter(|member| keys.insert(key(member))).cloned());
            }
        }
        Ok(members)
    }

    fn write(&self, meter: &Meter<'_>, root: &Child) -> Result<(String, Vec<Spans>)> {
        let tree_bytes = meter.bytes();
        let (mut json, mut spans) = (String::new(), Vec::new());
        // For each open collection: the children that are left, and its closing bracket.
        let mut open = vec![(std::slice::from_ref(root).iter(), "")];
        while let Some((children, closer)) = open.last_mut() {
            let Some(Child { node, span, key }) = children.next() else {
                json.push_str(closer);
                open.pop();
                continue;
            };
            if !json.is_empty() && !json.ends_with(['[', '{']) {
                json.push_str(", ");
            }
            if let Some(key) = key {
                json.extend([&quoted(&key.text), ": "]);
            }
            spans.push((span.clone(), key.as_ref().map(|key| key.span.clone())));
            match &self.nodes[*node] {
                Node::Scalar { text, is_plain: true } => {
                    json += &plain(text).ok_or_else(|| SyntaxError::new(span.clone(), "JSON has no such number"))?;
                }
                Node::Scalar { text, .. } => json += &quoted(text),
                Node::Collection { .. } if open.len() > limits::MAX_SCHEMA_NESTING => {
                    return Err(SyntaxError::too_deep(span.clone(), limits::MAX_SCHEMA_NESTING));
                }
                Node::Collection { is_mapping, children, .. } => {
                    json.push(if *is_mapping { '{' } else { '[' });
                    open.push((children.iter(), if *is_mapping { "}" } else { "]" }));
                }
            }
            count(meter, tree_bytes + 3 * (json.len() + size_of_val(&spans[..])))?;
            if json.len() > limits::MAX_SOURCE_BYTES {
                let reason = format!("as JSON it has more than {} MiB", limits::MAX_SOURCE_BYTES >> 20);
                return Err(SyntaxError { span: span.clone(), reason, too_large: true });
            }
        }
        Ok((json, spans))
    }
}

/// The name of a standard tag. Any other, such as `!include`, means something that only its own tool knows.
fn core_type<'t>(tag: Option<&'t Tag>, span: &Range<usize>) -> Result<Option<&'t str>> {
    match tag {
        Some(tag) if !tag.is_yaml_core_schema() => Err(SyntaxError::new(
            span.clone(),
            format!("the tag `{tag}` is not standard; quote a value that begins with `!`"),
        )),
        tag => Ok(tag.map(|tag| &*tag.suffix)),
    }
}

/// The length of a scalar without the spaces and the comment that the parser counts to it.
fn scalar_length(written: &str, text: &str, style: ScalarStyle) -> usize {
    let (quote, escape) = match style {
        ScalarStyle::Plain if text.is_empty() => return 0,
        ScalarStyle::SingleQuoted => (b'\'', &b"''"[..]),
        ScalarStyle::DoubleQuoted => (b'"', &b"\\"[..]),
        _ => return written.trim_end().len(),
    };
    // An anchor or a tag may stand before the opening quote.
    let (bytes, mut at) = (written.as_bytes(), written.find(char::from(quote)).map_or(0, |opening| opening + 1));
    while at < bytes.len() && (bytes[at] != quote || bytes[at..].starts_with(escape)) {
        at += if bytes[at..].starts_with(escape) { 2 } else { 1 };
    }
    (at + 1).min(bytes.len())
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).unwrap_or_default()
}

/// The JSON for a plain scalar, by YAML's core schema. `None` for a number that JSON cannot write.
fn plain(text: &str) -> Option<String> {
    let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
    let in_radix = |prefix, radix| {
        let digits = text.strip_prefix(prefix)?;
        (!digits.is_empty() && digits.chars().all(|digit| digit.is_digit(radix))).then_some((digits, radix))
    };
    Some(match text {
        "" | "~" | "null" | "Null" | "NULL" => "null".into(),
        "true" | "True" | "TRUE" | "false" | "False" | "FALSE" => text.to_ascii_lowercase(),
        _ if [".inf", ".Inf", ".INF", ".nan", ".NaN", ".NAN"].contains(&unsigned) => return None,
        _ => match in_radix("0x", 16).or_else(|| in_radix("0o", 8)) {
            Some((digits, radix)) => u64::from_str_radix(digits, radix).ok()?.to_string(),
            None => decimal(text.starts_with('-'), unsigned).unwrap_or_else(|| quoted(text)),
        },
    })
}

/// The JSON for a decimal number, which in YAML may also be written as `007`, `.5` or `5.`. `None` for other texts.
fn decimal(is_negative: bool, unsigned: &str) -> Option<String> {
    let (mantissa, exponent) = unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let power = exponent.get(1..).map_or("0", |power| power.strip_prefix(['-', '+']).unwrap_or(power));
    let are_digits = [whole, fraction, power].iter().all(|part| part.bytes().all(|byte| byte.is_ascii_digit()));
    (are_digits && whole.len() + fraction.len() > 0 && !power.is_empty()).then(|| {
        let whole = Some(whole.trim_start_matches('0')).filter(|whole| !whole.is_empty()).unwrap_or("0");
        [if is_negative { "-" } else { "" }, whole, if fraction.is_empty() { "" } else { "." }, fraction, exponent]
            .concat()
    })
}
