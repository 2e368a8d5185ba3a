//! Persistent sets of strings: the keys or items that an output has used.
//!
//! All sets of one guide share an arena. Adding a string copies one path and leaves the old set as it was, so a
//! rollback only shortens the arena.

use std::num::NonZeroU32;

use super::decode::must_escape;
use super::ending_bound::LONGEST_ESCAPE;

/// A set, or equally the endings that a set has after some prefix. `None` is the empty set.
pub(crate) type StringSet = Option<StringSetNode>;

/// A node of a trie in a [`StringSetArena`], which stands for the non-empty set of the strings below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StringSetNode(NonZeroU32);

#[derive(Clone, Copy, Debug, Default)]
struct Node {
    char: u32,
    child: StringSet,
    sibling: StringSet,
    member: bool,
}

/// The nodes of many sets, each a trie whose children are linked as siblings.
#[derive(Clone, Debug, Default)]
pub(crate) struct StringSetArena {
    nodes: Vec<Node>,
    /// No string that was ever inserted takes more bytes than this in JSON.
    pub max_spelt_len: u64,
}

impl StringSetArena {
    pub fn len(&self) -> usize {
        self.nodes.len()
    }

    pub fn truncate(&mut self, len: usize) {
        self.nodes.truncate(len);
    }

    fn node(&self, id: StringSetNode) -> Node {
        self.nodes[id.0.get() as usize - 1]
    }

    fn push(&mut self, node: Node) -> StringSet {
        self.nodes.push(node);
        NonZeroU32::new(self.nodes.len() as u32).map(StringSetNode)
    }

    /// Whether the set holds the empty string.
    pub fn is_member(&self, set: StringSet) -> bool {
        set.is_some_and(|id| self.node(id).member)
    }

    /// The first characters of the set's strings, each with the endings after it.
    pub fn children(&self, set: StringSet) -> impl Iterator<Item = (u32, StringSetNode)> + '_ {
        let first = set.and_then(|id| self.node(id).child);
        std::iter::successors(first, |&id| self.node(id).sibling).map(|id| (self.node(id).char, id))
    }

    #[inline]
    pub fn child(&self, set: StringSet, char: u32) -> StringSet {
        set?;
        self.children(set).find(|child| child.0 == char).map(|child| child.1)
    }

    pub fn contains(&self, set: StringSet, mut text: impl Iterator<Item = u32>) -> bool {
        set.is_some_and(|root| self.is_member(text.try_fold(root, |id, char| self.child(Some(id), char))))
    }

    /// The set with one more string.
    pub fn insert(&mut self, set: StringSet, text: impl Iterator<Item = u32>) -> StringSet {
        let root = self.push(set.map_or_else(Node::default, |id| self.node(id)));
        let mut at = self.nodes.len() - 1;
        let mut spelt_len = 0;
        for char in text {
            spelt_len += if (0x20..0x7F).contains(&char) { 1 + u64::from(must_escape(char)) } else { LONGEST_ESCAPE };
            // The child for `char` moves to the front. The siblings before its old position are copied; the rest are
            // shared.
            let first = self.nodes[at].child;
            let mut siblings = std::iter::successors(first, |&id| self.node(id).sibling);
            let mut child = Node { char, sibling: first, ..Node::default() };
            if let Some(old) = siblings.find(|&id| self.node(id).char == char) {
                child = self.node(old);
                let mut before = first;
                while let Some(id) = before.filter(|&id| id != old) {
                    before = self.node(id).sibling;
                    child.sibling = self.push(Node { sibling: child.sibling, ..self.node(id) });
                }
            }
            self.nodes[at].child = self.push(child);
            at = self.nodes.len() - 1;
        }
        self.nodes[at].member = true;
        self.max_spelt_len = self.max_spelt_len.max(spelt_len);
        root
    }
}
