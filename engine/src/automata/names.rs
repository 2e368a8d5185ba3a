//! A fixed set of strings as a trie: the values of an `enum`, the named keys of an object.

use std::ops::Range;
use std::rc::Rc;

use super::decode::lead_byte;
use crate::util::bits::ByteSet;
use crate::util::memory::ALLOCATION_BYTES;

/// A sorted set of strings. A string's index in that order is its *rank*, and the ranks below a node are consecutive,
/// so a bit set over ranks can say at once whether any string with a given prefix is still available.
#[derive(Debug)]
pub(crate) struct Names {
    nodes: Vec<NameNode>,
    text: String,
    ends: Vec<u32>,
}

/// A prefix of at least one name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NameCursor(u32);

impl NameCursor {
    /// A number that is different for each prefix of one set of names, and for `None`.
    #[inline]
    pub fn number(at: Option<Self>) -> u32 {
        at.map_or(u32::MAX, |at| at.0)
    }
}

#[derive(Clone, Copy, Debug)]
struct NameNode {
    char: u32,
    children: (u32, u32),
    ranks: (u32, u32),
    /// The length of the prefix in bytes.
    depth: u32,
    /// The rank of the first of its shortest names.
    shortest: u32,
}

impl Names {
    /// A byte that UTF-8 does not use.
    pub const NO_BYTE: u8 = 0xFF;

    /// The most memory that [`Self::new`] takes for these names.
    pub fn bytes_for(names: &[Rc<str>]) -> usize {
        let text: usize = names.iter().map(|name| name.len() + size_of::<u32>()).sum();
        Self::max_nodes(names) * size_of::<NameNode>() + 2 * text + 3 * ALLOCATION_BYTES
    }

    /// Each name adds at most a node for each byte that it does not share with the one before it.
    fn max_nodes(names: &[Rc<str>]) -> usize {
        let shared = |pair: &[Rc<str>]| pair[0].bytes().zip(pair[1].bytes()).take_while(|(a, b)| a == b).count();
        1 + names.iter().map(|name| name.len()).sum::<usize>() - names.windows(2).map(shared).sum::<usize>()
    }

    /// `names` must be sorted, without repeats.
    pub fn new(names: &[Rc<str>]) -> Self {
        let mut nodes = Vec::with_capacity(Self::max_nodes(names));
        let length = |rank: u32| names[rank as usize].len();
        let ranks = (0, names.len() as u32);
        let shortest = (0..ranks.1).min_by_key(|&rank| length(rank)).unwrap_or(0);
        nodes.push(NameNode { char: 0, children: (0, 0), ranks, depth: 0, shortest });
        // Depth first, so that the nodes of one name lie close together.
        let mut pending = vec![0];
        while let Some(parent) = pending.pop() {
            let NameNode { ranks: (start, end), depth, .. } = nodes[parent];
            let first = nodes.len();
            for rank in start..end {
                let Some(char) = names[rank as usize][depth as usize..].chars().next() else { continue };
                match nodes[first..].last_mut() {
                    Some(last) if last.char == u32::from(char) => {
                        last.ranks.1 = rank + 1;
                        if length(rank) < length(last.shortest) {
                            last.shortest = rank;
                        }
                    }
                    _ => {
                        let depth = depth + char.len_utf8() as u32;
                        nodes.push(NameNode {
                            char: char.into(),
                            children: (0, 0),
                            ranks: (rank, rank + 1),
                            depth,
                            shortest: rank,
                        });
                    }
                }
            }
            nodes[parent].children = (first as u32, nodes.len() as u32);
            pending.extend(first..nodes.len());
        }
        let mut text = String::new();
        let ends = names.iter().map(|name| {
            text.push_str(name);
            text.len() as u32
        });
        Self { nodes, ends: ends.collect(), text }
    }

    /// The first byte of each name in UTF-8, with [`Self::NO_BYTE`] for the empty one.
    pub fn first_bytes(&self) -> ByteSet {
        let mut bytes = ByteSet::EMPTY;
        if let Some(root) = self.root() {
            self.children(root).for_each(|child| bytes.insert(lead_byte(child.0)));
            self.whole(root).into_iter().for_each(|_| bytes.insert(Self::NO_BYTE));
        }
        bytes
    }

    /// Whether some name goes on from the prefix `at` just as one of `others` goes on from `theirs`.
    pub fn shares_ending(&self, at: NameCursor, others: &Self, theirs: NameCursor) -> bool {
        let goes_on = |(char, at)| others.child(theirs, char).is_some_and(|it| self.shares_ending(at, others, it));
        (self.whole(at).is_some() && others.whole(theirs).is_some()) || self.children(at).any(goes_on)
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn name(&self, rank: usize) -> &str {
        &self.text[rank.checked_sub(1).map_or(0, |before| self.ends[before] as usize)..self.ends[rank] as usize]
    }

    pub fn rank(&self, name: &str) -> Option<usize> {
        self.whole(name.chars().try_fold(self.root()?, |at, char| self.child(at, char.into()))?)
    }

    /// The empty prefix, unless there are no names.
    pub fn root(&self) -> Option<NameCursor> {
        (!self.ends.is_empty()).then_some(NameCursor(0))
    }

    /// The characters that can follow, in order, each with the longer prefix.
    #[inline]
    pub fn children(&self, at: NameCursor) -> impl Iterator<Item = (u32, NameCursor)> + '_ {
        let (start, end) = self.nodes[at.0 as usize].children;
        (start..end).map(|child| (self.nodes[child as usize].char, NameCursor(child)))
    }

    #[inline]
    pub fn child(&self, at: NameCursor, char: u32) -> Option<NameCursor> {
        let (start, end) = self.nodes[at.0 as usize].children;
        let found = self.nodes[start as usize..end as usize].binary_search_by_key(&char, |node| node.char).ok()?;
        Some(NameCursor(start + found as u32))
    }

    /// The ranks of the names with this prefix.
    #[inline]
    pub fn ranks(&self, at: NameCursor) -> Range<usize> {
        let (start, end) = self.nodes[at.0 as usize].ranks;
        start as usize..end as usize
    }

    /// The rank of the shortest name with this prefix.
    pub fn shortest(&self, at: NameCursor) -> usize {
        self.nodes[at.0 as usize].shortest as usize
    }

    /// The rank of the name that is exactly this prefix.
    #[inline]
    pub fn whole(&self, at: NameCursor) -> Option<usize> {
        let NameNode { ranks: (first, _), children: (start, end), .. } = self.nodes[at.0 as usize];
        (start == end || self.nodes[start as usize].ranks.0 != first).then_some(first as usize)
    }

    /// What the name of this rank has after this prefix.
    pub fn rest(&self, at: NameCursor, rank: usize) -> &str {
        &self.name(rank)[self.nodes[at.0 as usize].depth as usize..]
    }
}
