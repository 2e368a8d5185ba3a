//! A trie of token bytes, or of the rests of tokens.

use std::ops::Range;

use crate::TokenId;
use crate::util::bits::ByteSet;
use crate::util::memo::Identity;
use crate::util::sort::CompactSort;

/// A trie in flat arrays. A node's children are consecutive, and so are the tokens below it.
#[derive(Debug)]
pub(crate) struct Trie {
    identity: Identity,
    nodes: Vec<Node>,
    /// The byte that leads to each node. It is stored apart from the nodes, so that scanning for a child stays in one
    /// cache line.
    bytes: Vec<u8>,
    tokens: Vec<TokenId>,
}

#[derive(Clone, Copy, Debug, Default)]
struct Node {
    first_child: u32,
    child_count: u16,
    /// The most bytes that a token has beyond this node.
    height: u16,
    /// Indices into `tokens`: first those that end here, and then the longer ones.
    start: u32,
    end: u32,
    /// The token that ends here, if there is just one, which saves a walk a cache miss at each node. Otherwise
    /// [`IS_COUNT`] with their number.
    own: u32,
}

/// A bit that no token's id has.
const IS_COUNT: u32 = 1 << 31;

impl Node {
    /// The node whose tokens are those of `tokens` from `start` on, of which the first `own` end there.
    fn new(children: Range<usize>, height: u16, tokens: &[TokenId], start: usize, own: usize) -> Self {
        Self {
            first_child: children.start as u32,
            child_count: children.len() as u16,
            height,
            start: start as u32,
            end: tokens.len() as u32,
            own: if own == 1 { tokens[start] } else { IS_COUNT | own as u32 },
        }
    }
}

impl Trie {
    pub fn new(mut entries: Vec<(&[u8], TokenId)>) -> Self {
        // Most comparisons end within the first bytes, which the key holds without following a pointer.
        let head = |bytes: &[u8]| u64::from_be_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0)));
        let mut keyed: Vec<_> = entries.drain(..).map(|entry| (head(entry.0), entry)).collect();
        keyed.compact_sort();
        entries.extend(keyed.into_iter().map(|keyed| keyed.1));
        let tokens = entries.iter().map(|entry| entry.1).collect();
        let mut trie = Self { identity: Identity::fresh(), nodes: vec![Node::default()], bytes: vec![0], tokens };
        trie.fill(0, &entries, 0, 0);
        trie.nodes.shrink_to_fit();
        trie
    }

    /// Builds `node` from the entries that pass through it, which start at `offset` among all, and returns its height.
    fn fill(&mut self, node: usize, entries: &[(&[u8], TokenId)], offset: usize, depth: usize) -> u16 {
        let own = entries.iter().take_while(|entry| entry.0.len() == depth).count();
        let groups = || entries[own..].chunk_by(|a, b| a.0[depth] == b.0[depth]);
        let first_child = self.nodes.len();
        self.bytes.extend(groups().map(|group| group[0].0[depth]));
        self.nodes.resize(self.bytes.len(), Node::default());
        let children = first_child..self.nodes.len();
        let (mut height, mut end) = (0, offset + own);
        for (child, group) in children.clone().zip(groups()) {
            height = height.max(1 + self.fill(child, group, end, depth + 1));
            end += group.len();
        }
        self.nodes[node] = Node::new(children, height, &self.tokens[..end], offset, own);
        height
    }

    /// The trie of those of its tokens that pass `test`.
    pub fn filter(&self, test: &dyn Fn(TokenId) -> bool) -> Self {
        let mut trie = Self::new(Vec::new());
        trie.fill_from(0, self.root(), test);
        trie
    }

    /// Builds `node` from the tokens below `source` that pass `test`, and returns its height.
    fn fill_from(&mut self, node: usize, source: TrieNode<'_>, test: &dyn Fn(TokenId) -> bool) -> u16 {
        let start = self.tokens.len();
        self.tokens.extend(source.tokens().iter().filter(|&&token| test(token)));
        let (own, first_child, mut height) = (self.tokens.len() - start, self.nodes.len(), 0);
        let kept = source.children(ByteSet::ALL).filter(|child| child.1.all_tokens().iter().any(|&token| test(token)));
        self.bytes.extend(kept.map(|child| child.0));
        self.nodes.resize(self.bytes.len(), Node::default());
        let children = first_child..self.nodes.len();
        for child in children.clone() {
            let below = source.child(self.bytes[child]).map_or(0, |source| self.fill_from(child, source, test));
            height = height.max(1 + below);
        }
        self.nodes[node] = Node::new(children, height, &self.tokens, start, own);
        height
    }

    pub fn heap_bytes(&self) -> usize {
        size_of::<Self>() + size_of_val(&self.nodes[..]) + self.bytes.capacity() + size_of_val(&self.tokens[..])
    }

    pub fn root(&self) -> TrieNode<'_> {
        TrieNode { trie: self, node: 0 }
    }
}

/// A node of a trie: the tokens that start with some bytes.
#[derive(Clone, Copy)]
pub(crate) struct TrieNode<'a> {
    trie: &'a Trie,
    node: u32,
}

impl<'a> TrieNode<'a> {
    #[inline]
    fn info(self) -> &'a Node {
        &self.trie.nodes[self.node as usize]
    }

    /// A cache key that tells this node from all others, of any trie, in the process.
    pub fn key(self) -> (Identity, u32) {
        (self.trie.identity, self.node)
    }

    /// The node's index in its trie, from which [`Self::at`] gives the node back.
    pub fn index(self) -> u32 {
        self.node
    }

    /// Another node of the same trie.
    pub fn at(self, node: u32) -> Self {
        Self { node, ..self }
    }

    /// The tokens that end here.
    #[inline]
    pub fn tokens(self) -> &'a [TokenId] {
        match &self.info().own {
            own @ ..IS_COUNT => std::slice::from_ref(own),
            own => &self.all_tokens()[..(own - IS_COUNT) as usize],
        }
    }

    /// The tokens that end here or go on from here.
    pub fn all_tokens(self) -> &'a [TokenId] {
        &self.trie.tokens[self.info().start as usize..self.info().end as usize]
    }

    /// The positions of [`Self::all_tokens`] among all tokens of the trie, which are in the order of their bytes.
    #[inline]
    pub fn ranks(self) -> Range<u32> {
        self.info().start..self.info().end
    }

    #[inline]
    pub fn is_in_trie_of(self, other: TrieNode<'_>) -> bool {
        self.trie.identity == other.trie.identity
    }

    /// Whether a token goes on from here with one of these bytes.
    #[inline]
    pub fn has_child_in(self, bytes: ByteSet) -> bool {
        match self.child_bytes().1 {
            children if children.len() > 24 && children.len() > 8 * bytes.len() => {
                bytes.iter().any(|byte| self.child(byte).is_some())
            }
            children => children.iter().any(|&byte| bytes.contains(byte)),
        }
    }

    #[inline]
    pub fn is_leaf(self) -> bool {
        self.info().child_count == 0
    }

    pub fn child_count(self) -> usize {
        self.info().child_count.into()
    }

    /// Whether so few tokens go on from here that walking them is cheaper than looking for a cached answer.
    #[inline]
    pub fn is_small(self) -> bool {
        self.ranks().len() - self.tokens().len() <= 6
    }

    /// The most bytes that a token has beyond this node.
    pub fn height(self) -> u32 {
        self.info().height.into()
    }

    #[inline]
    fn child_bytes(self) -> (u32, &'a [u8]) {
        let first = self.info().first_child;
        (first, &self.trie.bytes[first as usize..][..self.info().child_count.into()])
    }

    #[inline]
    pub fn child(self, byte: u8) -> Option<Self> {
        let (first, bytes) = self.child_bytes();
        let found = if bytes.len() == 256 { Ok(byte.into()) } else { bytes.binary_search(&byte) };
        found.ok().map(|found| self.at(first + found as u32))
    }

    /// The children whose byte is in `filter`, in order.
    #[inline]
    pub fn children(self, filter: ByteSet) -> Children<'a> {
        let (first, bytes) = self.child_bytes();
        let by_filter = bytes.len() > 24 && bytes.len() > 4 * filter.len();
        Children { parent: self, first, bytes, filter, by_filter }
    }
}

/// The iterator of [`TrieNode::children`]. It goes through the filter or through the children, whichever is shorter.
pub(crate) struct Children<'a> {
    parent: TrieNode<'a>,
    first: u32,
    bytes: &'a [u8],
    filter: ByteSet,
    by_filter: bool,
}

impl<'a> Iterator for Children<'a> {
    type Item = (u8, TrieNode<'a>);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if self.by_filter {
            loop {
                let byte = self.filter.pop()?;
                if let Some(child) = self.parent.child(byte) {
                    return Some((byte, child));
                }
            }
        }
        let skipped = self.bytes.iter().position(|&byte| self.filter.contains(byte))?;
        let found = (self.bytes[skipped], self.parent.at(self.first + skipped as u32));
        self.bytes = &self.bytes[skipped + 1..];
        self.first += skipped as u32 + 1;
        Some(found)
    }
}
