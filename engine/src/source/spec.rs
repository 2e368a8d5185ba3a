//! A whole constraint as data: sources, and any composition of them.
//!
//! A spec is a flat list of nodes, each of which names earlier ones by their index; the last is the whole. So nothing
//! that reads, writes, compares or drops a spec recurses, however deep it nests, and a part that is used twice is
//! there once.

use std::collections::BTreeMap;
use std::sync::Arc;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::CompileInput;
use super::markup::Writing;
use crate::{Markup, Source, Style};

/// The index of a node in its spec.
pub(crate) type NodeId = u32;

/// One source, or one step of a composition. The constructors of [`Constraint`](crate::Constraint) say what each means.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Node {
    Compile(#[serde(with = "shared_input")] Arc<CompileInput>),
    Literal(String),
    SpecialToken(String),
    Marker(String),
    Marked(String),
    Text,
    TextUntil(String),
    TextWithout(String),
    Sequence(Vec<NodeId>),
    Choice(Vec<NodeId>),
    Repeat { item: NodeId, min: u32, max: Option<u32> },
    AfterThinking { open: Option<String>, close: String, answer: NodeId },
}

/// Writes and reads an input that is behind an [`Arc`].
mod shared_input {
    use super::*;

    pub fn serialize<S: Serializer>(input: &CompileInput, serializer: S) -> Result<S::Ok, S::Error> {
        input.serialize(serializer)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Arc<CompileInput>, D::Error> {
        CompileInput::deserialize(deserializer).map(Arc::new)
    }
}

impl Node {
    fn parts_mut(&mut self) -> &mut [NodeId] {
        match self {
            Self::Sequence(parts) | Self::Choice(parts) => parts,
            Self::Repeat { item: part, .. } | Self::AfterThinking { answer: part, .. } => std::slice::from_mut(part),
            _ => &mut [],
        }
    }
}

/// All that a constraint is made from: each source with its style and documents, and how they are composed. It can be
/// stored or sent to another process, and a [`Compiler`](crate::Compiler) compiles it.
/// [`Constraint::spec`](crate::Constraint::spec) gives it back. Clones are cheap.
///
/// Its constructors are those of [`Constraint`](crate::Constraint), but they compile nothing, and so never fail. As
/// JSON it is a list in which each node names earlier ones by their index, and the last is the whole:
///
/// ```
/// use railmask_engine::{Compiler, ConstraintSpec, Source, Style};
///
/// let score = ConstraintSpec::new(Source::Regex("[1-5]".into()), Style::default());
/// let verdict = ConstraintSpec::sequence([ConstraintSpec::text_until("Score: "), score]);
///
/// let json = r#"[{"text_until": "Score: "}, {"compile": {"source": {"regex": "[1-5]"}}}, {"sequence": [0, 1]}]"#;
/// assert_eq!(serde_json::from_str::<ConstraintSpec>(json)?, verdict);
/// assert!(Compiler::default().compile(&verdict)?.matches(b"Fine work. Score: 4"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ConstraintSpec(Arc<[Node]>);

impl ConstraintSpec {
    /// One source.
    pub fn new(source: Source, style: Style) -> Self {
        Self::with_documents(source, style, BTreeMap::new())
    }

    /// One source, with the texts of the documents that it refers to, by their URIs.
    pub fn with_documents(source: Source, style: Style, documents: BTreeMap<String, String>) -> Self {
        Self::of(Node::Compile(Arc::new(CompileInput::new(source, style, documents))))
    }

    /// The objects of a JSON Schema, written in `markup`. All of the schema holds; a string cannot hold the delimiter
    /// that ends it. [`Constraint::markup_reader`](crate::Constraint::markup_reader) gives the JSON back.
    pub fn in_markup(schema: &str, style: Style, markup: Markup) -> Self {
        Self::written(Source::Schema(schema.into()), style, Writing { markup: Some(markup), ..Writing::default() })
    }

    /// The texts of a regex, a choice or a grammar, written as the content of a JSON string: with escapes, and without
    /// the quotes. A grammar that holds a schema or names tokens does not compile so.
    pub fn escaped(source: Source, style: Style) -> Self {
        Self::written(source, style, Writing { is_escaped: true, ..Writing::default() })
    }

    fn written(source: Source, style: Style, writing: Writing) -> Self {
        Self::of(Node::Compile(Arc::new(CompileInput { source, style, documents: BTreeMap::new(), writing })))
    }

    /// Exactly this text, in which the name of any special token may be that token, as in a structural tag.
    pub fn marked(text: &str) -> Self {
        Self::of(Node::Marked(text.into()))
    }

    /// See [`Constraint::literal`](crate::Constraint::literal).
    pub fn literal(text: &str) -> Self {
        Self::of(Node::Literal(text.into()))
    }

    /// See [`Constraint::special_token`](crate::Constraint::special_token).
    pub fn special_token(name: &str) -> Self {
        Self::of(Node::SpecialToken(name.into()))
    }

    /// See [`Constraint::marker`](crate::Constraint::marker).
    pub fn marker(text: &str) -> Self {
        Self::of(Node::Marker(text.into()))
    }

    /// Any text.
    pub fn text() -> Self {
        Self::of(Node::Text)
    }

    /// See [`Constraint::text_until`](crate::Constraint::text_until).
    pub fn text_until(marker: &str) -> Self {
        Self::of(Node::TextUntil(marker.into()))
    }

    /// See [`Constraint::text_without`](crate::Constraint::text_without).
    pub fn text_without(marker: &str) -> Self {
        Self::of(Node::TextWithout(marker.into()))
    }

    /// Each part in turn.
    pub fn sequence(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(&Vec::from_iter(parts), &Node::Sequence)
    }

    /// Any one of the parts. It does not compile if there are none.
    pub fn choice(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::join(&Vec::from_iter(parts), &Node::Choice)
    }

    /// See [`Constraint::repeat`](crate::Constraint::repeat).
    pub fn repeat(self, min: u32, max: Option<u32>) -> Self {
        Self::join(&[self], &|parts| Node::Repeat { item: parts[0], min, max })
    }

    /// See [`Constraint::after_thinking`](crate::Constraint::after_thinking).
    pub fn after_thinking(open: Option<&str>, close: &str, answer: Self) -> Self {
        let node =
            |parts: Vec<_>| Node::AfterThinking { open: open.map(Into::into), close: close.into(), answer: parts[0] };
        Self::join(&[answer], &node)
    }

    /// See [`Constraint::text_with_calls`](crate::Constraint::text_with_calls).
    pub fn text_with_calls(open: &str, calls: impl IntoIterator<Item = Self>, close: &str) -> Self {
        let call = Self::sequence([Self::text_until(open), Self::choice(calls), Self::marker(close)]);
        Self::sequence([call.repeat(0, None), Self::text_without(open)])
    }

    /// The sources in it, each as a spec of its own, in the order of
    /// [`Constraint::sources`](crate::Constraint::sources).
    pub fn sources(&self) -> Vec<Self> {
        self.inputs().map(|input| Self::of(Node::Compile(input.clone()))).collect()
    }

    pub(crate) fn of(node: Node) -> Self {
        Self(Arc::new([node]))
    }

    /// The nodes of all `parts`, with equal ones merged, and then the node that `whole` makes of the parts' roots.
    fn join(parts: &[Self], whole: &dyn Fn(Vec<NodeId>) -> Node) -> Self {
        let (mut nodes, mut ids) = (Vec::new(), FxHashMap::default());
        let mut copy = |part: &Self| {
            let mut renamed: Vec<NodeId> = Vec::new();
            for mut node in part.0.iter().cloned() {
                node.parts_mut().iter_mut().for_each(|id| *id = renamed[*id as usize]);
                renamed.push(*ids.entry(node).or_insert_with_key(|node| {
                    nodes.push(node.clone());
                    nodes.len() as NodeId - 1
                }));
            }
            renamed[renamed.len() - 1]
        };
        let roots = parts.iter().map(&mut copy).collect();
        nodes.push(whole(roots));
        Self(nodes.into())
    }

    /// The nodes. There is at least one.
    pub(crate) fn nodes(&self) -> &[Node] {
        &self.0
    }

    /// The inputs of the nodes that are sources, in order.
    pub(crate) fn inputs(&self) -> impl Iterator<Item = &Arc<CompileInput>> {
        self.0.iter().filter_map(|node| if let Node::Compile(input) = node { Some(input) } else { None })
    }
}

impl Serialize for ConstraintSpec {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0[..].serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for ConstraintSpec {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut nodes = Vec::<Node>::deserialize(deserializer)?;
        if nodes.is_empty() {
            return Err(de::Error::custom("a constraint has at least one node"));
        }
        for (index, node) in nodes.iter_mut().enumerate() {
            if let Some(part) = node.parts_mut().iter().find(|&&part| part as usize >= index) {
                return Err(de::Error::custom(format!(
                    "node {index} names node {part}, which does not come before it"
                )));
            }
        }
        Ok(Self(nodes.into()))
    }
}
