//! The tokens that leave a lexeme before their last byte.

use std::sync::OnceLock;

use crate::TokenId;
use crate::util::bits::{self, ByteSet};
use crate::vocabulary::trie::{Trie, TrieNode};

/// The nodes below some place at which a lexeme can end and a token goes on. Every method takes that place.
#[derive(Debug, Default)]
pub(crate) struct Exits {
    list: Vec<Exit>,
    /// The bytes from the place to each node, end to end.
    paths: Vec<u8>,
    follow: ByteSet,
    /// How many tokens leave, counted once for each node that they pass.
    tokens: usize,
    rests: OnceLock<Trie>,
    whole: OnceLock<Trie>,
    merged: [[OnceLock<Box<Merged>>; 3]; 2],
}

/// From where on the text of a JSON string can matter to a token that has closed it.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Guard {
    None,
    /// From the end of its member, or of the next string.
    Member,
    /// From the end of its object's next key.
    WholeKey,
}

impl Guard {
    /// `rest` starts with the closing quote.
    fn is_reached(self, rest: &[u8]) -> bool {
        let quotes = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == b'"').count();
        let from = |bytes: &'_ [u8], marks: &[u8]| bytes.iter().position(|byte| marks.contains(byte));
        let value = &rest[from(rest, b":").unwrap_or(rest.len())..];
        match self {
            Self::None => false,
            // Nothing may follow a string with another quote.
            Self::Member => from(value, b",}").is_some() || (quotes(rest) > 2 && rest[1] != b'"'),
            Self::WholeKey => from(value, b",").is_some_and(|comma| quotes(&value[comma..]) > 1),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Merged {
    rests: Trie,
    further: Trie,
}

impl Merged {
    pub fn rests(&self) -> TrieNode<'_> {
        self.rests.root()
    }

    /// The whole tokens that were kept apart.
    pub fn reaching_further(&self) -> TrieNode<'_> {
        self.further.root()
    }
}

#[derive(Clone, Copy, Debug)]
struct Exit {
    node: u32,
    path: (u32, u32),
}

impl Exits {
    pub(super) fn new(follow: ByteSet) -> Self {
        Self { follow, ..Self::default() }
    }

    /// Some exits by their nodes, and the others by their merged rests. Only [`Self::overruns`] can read these.
    pub(super) fn of_overruns(nodes: Vec<u32>, rests: Option<Trie>) -> Self {
        Self {
            list: nodes.into_iter().map(|node| Exit { node, path: (0, 0) }).collect(),
            tokens: rests.as_ref().map_or(0, |rests| rests.root().all_tokens().len()),
            rests: rests.map(OnceLock::from).unwrap_or_default(),
            ..Self::default()
        }
    }

    pub(super) fn overruns<'a>(&'a self, place: TrieNode<'a>) -> impl Iterator<Item = TrieNode<'a>> {
        self.places(place).chain(self.rests.get().map(Trie::root))
    }

    /// Records `place`, reached by `path`, if a token goes on from it with a byte that may follow.
    pub(super) fn add(&mut self, place: TrieNode<'_>, path: &[u8]) {
        if self.follow.is_empty() {
            return;
        }
        let tokens: usize = place.children(self.follow).map(|(_, child)| child.all_tokens().len()).sum();
        if tokens > 0 {
            let start = self.paths.len() as u32;
            self.paths.extend(path);
            self.list.push(Exit { node: place.node(), path: (start, self.paths.len() as u32) });
            self.tokens += tokens;
        }
    }

    /// A bit for each exit whose path passes the test.
    pub(super) fn marked(&self, mut test: impl FnMut(&[u8]) -> bool) -> Box<[u64]> {
        let word =
            |exits: &[Exit]| exits.iter().rev().fold(0, |bits, exit| bits << 1 | u64::from(test(self.path(exit))));
        self.list.chunks(64).map(word).collect()
    }

    /// The exits that are [marked](Self::marked).
    pub(super) fn subset(&self, place: TrieNode<'_>, marks: &[u64]) -> Self {
        let mut kept = Self::new(self.follow);
        bits::ones(marks)
            .map(|index| &self.list[index])
            .for_each(|exit| kept.add(place.at(exit.node), self.path(exit)));
        kept
    }

    /// Includes an estimate for the tries, which are built on first use.
    pub(super) fn heap_bytes(&self) -> usize {
        size_of_val(self.list.as_slice())
            + self.paths.len()
            + (self.tokens + if self.is_empty() { 0 } else { 200 }) * 96
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// The nodes themselves. Best where they are few.
    pub fn places<'a>(&self, place: TrieNode<'a>) -> impl Iterator<Item = TrieNode<'a>> {
        self.list.iter().map(move |exit| place.at(exit.node))
    }

    /// The whole tokens, from `place` on.
    pub fn whole(&self, place: TrieNode<'_>) -> TrieNode<'_> {
        self.whole.get_or_init(|| self.trie(place, false, |path, rest| Some([path, rest].concat()))).root()
    }

    /// For a JSON string: the merged rests, with the tokens that start with the quote if `with_direct`. The tokens that
    /// reach the `guard` are kept apart.
    pub fn merged(&self, place: TrieNode<'_>, with_direct: bool, guard: Guard) -> &Merged {
        let reaches_further = |rest: &[u8]| guard.is_reached(rest);
        self.merged[usize::from(with_direct)][guard as usize].get_or_init(|| {
            Box::new(Merged {
                rests: self.trie(place, with_direct, |_, rest| (!reaches_further(rest)).then(|| rest.to_vec())),
                further: self
                    .trie(place, with_direct, |path, rest| reaches_further(rest).then(|| [path, rest].concat())),
            })
        })
    }

    fn path(&self, exit: &Exit) -> &[u8] {
        &self.paths[exit.path.0 as usize..exit.path.1 as usize]
    }

    /// The trie that files each token under the bytes that `entry` makes of its path and its rest.
    fn trie(&self, place: TrieNode<'_>, with_direct: bool, entry: impl Fn(&[u8], &[u8]) -> Option<Vec<u8>>) -> Trie {
        let mut entries: Vec<(Vec<u8>, &[TokenId])> = Vec::new();
        let direct = with_direct.then_some(Exit { node: place.node(), path: (0, 0) });
        for exit in self.list.iter().chain(&direct) {
            visit(place.at(exit.node), self.follow, &mut Vec::new(), &mut |rest, tokens| {
                entries.extend(entry(self.path(exit), rest).map(|bytes| (bytes, tokens)));
            });
        }
        Trie::new(entries.iter().flat_map(|(bytes, tokens)| tokens.iter().map(|&token| (&bytes[..], token))).collect())
    }
}

fn visit<'a>(place: TrieNode<'a>, filter: ByteSet, rest: &mut Vec<u8>, found: &mut impl FnMut(&[u8], &'a [TokenId])) {
    for (byte, child) in place.children(filter) {
        rest.push(byte);
        if !child.tokens().is_empty() {
            found(rest, child.tokens());
        }
        visit(child, ByteSet::ALL, rest, found);
        rest.pop();
    }
}
