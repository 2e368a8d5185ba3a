//! The tokens that leave a lexeme before their last byte.

use std::sync::{Arc, OnceLock};

use rustc_hash::FxHashMap;

use crate::TokenId;
use crate::util::bits::{self, ByteSet};
use crate::util::memory::{Charge, Pool};
use crate::vocabulary::trie::{Trie, TrieNode};

/// The *exits* of a lexeme: the trie nodes at which it can end while a token goes on. The bytes of a token up to an
/// exit are its *path*, and those after it its *rest*.
///
/// The exits lie below the node at which their split starts, and each method that reads them takes that node.
#[derive(Debug, Default)]
pub(crate) struct LexemeExits {
    list: Vec<Exit>,
    /// The paths of all exits, end to end.
    paths: Vec<u8>,
    /// The bytes that a rest may start with.
    follow: ByteSet,
    /// How many tokens leave, counted once for each node that they pass.
    tokens: usize,
    /// The trie of [`Self::whole`], built on first use.
    whole: OnceLock<Trie>,
    /// The tries of [`Self::merged`], by its two options, each built on first use.
    merged: [[OnceLock<Box<MergedExits>>; 3]; 2],
    /// If these are a [subset](Self::subset): the exits that they were taken from, and which.
    source: Option<(Arc<Self>, Box<[u64]>)>,
    /// For each token that leaves a JSON string, the index of its exit. It is built for the first subset that needs it.
    exit_of: OnceLock<FxHashMap<TokenId, usize>>,
    charge: Charge,
}

/// How far a token can go on after closing a JSON string before it matters what text the string had.
#[derive(Clone, Copy, Debug)]
pub(crate) enum TextDependence {
    None,
    /// The text matters from the end of the string's member, or of the next string.
    AfterMember,
    /// The text matters from the end of the next key of the same object.
    AfterNextKey,
}

impl TextDependence {
    /// Whether a token with this rest gets to where the text matters. `rest` starts with the closing quote.
    fn is_reached(self, rest: &[u8]) -> bool {
        let quotes = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == b'"').count();
        let from = |bytes: &'_ [u8], marks: &[u8]| bytes.iter().position(|byte| marks.contains(byte));
        let value = &rest[from(rest, b":").unwrap_or(rest.len())..];
        match self {
            Self::None => false,
            // Nothing may follow a string with another quote.
            Self::AfterMember => from(value, b",}").is_some() || (quotes(rest) > 2 && rest[1] != b'"'),
            Self::AfterNextKey => from(value, b",").is_some_and(|comma| quotes(&value[comma..]) > 1),
        }
    }
}

/// The tokens that close a JSON string, arranged so that those with the same rest are run through the machine only
/// once.
#[derive(Debug)]
pub(crate) struct MergedExits {
    rests: Trie,
    text_dependent: Trie,
}

impl MergedExits {
    /// The trie of the rests, from the closing quote on, of the tokens for which the string's text does not matter.
    pub fn rests(&self) -> TrieNode<'_> {
        self.rests.root()
    }

    /// The trie of the whole tokens for which the string's text may matter.
    pub fn text_dependent(&self) -> TrieNode<'_> {
        self.text_dependent.root()
    }
}

#[derive(Clone, Copy, Debug)]
struct Exit {
    index: u32,
    path: (u32, u32),
    /// How many tokens leave there.
    tokens: u32,
}

impl LexemeExits {
    pub(super) fn new(follow: ByteSet) -> Self {
        Self { follow, ..Self::default() }
    }

    /// Records `node`, reached by `path`, if a token goes on from it with a byte that may follow.
    pub(super) fn add(&mut self, node: TrieNode<'_>, path: &[u8]) {
        if self.follow.is_empty() {
            return;
        }
        let tokens: usize = node.children(self.follow).map(|(_, child)| child.all_tokens().len()).sum();
        if tokens > 0 {
            self.push(node.index(), path, tokens as u32);
        }
    }

    fn push(&mut self, index: u32, path: &[u8], tokens: u32) {
        let start = self.paths.len() as u32;
        self.paths.extend(path);
        self.list.push(Exit { index, path: (start, self.paths.len() as u32), tokens });
        self.tokens += tokens as usize;
    }

    /// A bit for each exit whose path passes the test.
    pub(super) fn marked(&self, mut test: impl FnMut(&[u8]) -> bool) -> Box<[u64]> {
        let word =
            |exits: &[Exit]| exits.iter().rev().fold(0, |bits, exit| bits << 1 | u64::from(test(self.path(exit))));
        self.list.chunks(64).map(word).collect()
    }

    /// The exits that are [marked](Self::marked).
    pub(super) fn subset(self: &Arc<Self>, marks: &[u64]) -> Self {
        let mut kept = Self { source: Some((self.clone(), marks.into())), ..Self::new(self.follow) };
        for exit in bits::ones(marks).map(|index| &self.list[index]) {
            kept.push(exit.index, self.path(exit), exit.tokens);
        }
        kept
    }

    /// These exits, counted in `pool` for as long as they live. The tries, which are built on first use, are counted by
    /// an estimate from the start.
    pub(super) fn counted(mut self, pool: &Pool) -> Arc<Self> {
        let tries = (self.tokens + if self.is_empty() { 0 } else { 200 }) * 96;
        let lists = self.list.capacity() * size_of::<Exit>() + self.paths.capacity();
        self.charge = pool.charge(size_of::<Self>() + lists + tries);
        Arc::new(self)
    }

    pub fn is_empty(&self) -> bool {
        self.list.is_empty()
    }

    /// The exits as nodes of the token trie. A machine scans below each in turn, so this suits a lexeme with few exits.
    pub fn nodes<'a>(&self, node: TrieNode<'a>) -> impl Iterator<Item = TrieNode<'a>> {
        self.list.iter().map(move |exit| node.at(exit.index))
    }

    /// A trie of only the tokens that leave the lexeme, each with all of its bytes after `node`.
    pub fn whole(&self, node: TrieNode<'_>) -> TrieNode<'_> {
        self.whole.get_or_init(|| self.trie(node, false, true, &|_| true)).root()
    }

    /// The exits of a JSON string, merged by their rests. `with_direct` adds the tokens that have the closing quote
    /// right after `node`. The tokens that get as far as `dependence` are kept whole.
    pub fn merged(&self, node: TrieNode<'_>, with_direct: bool, dependence: TextDependence) -> &MergedExits {
        let depends_on_text = |rest: &[u8]| dependence.is_reached(rest);
        self.merged[usize::from(with_direct)][dependence as usize].get_or_init(|| {
            let Some((source, marks)) = &self.source else {
                return Box::new(MergedExits {
                    rests: self.trie(node, with_direct, false, &|rest| !depends_on_text(rest)),
                    text_dependent: self.trie(node, with_direct, true, &depends_on_text),
                });
            };
            // A token closes a string at one place only, so the larger tries can be filtered by token, with no sorting.
            let (all, exit_of) = (source.merged(node, with_direct, dependence), source.exit_of(node));
            let is_kept = |token| exit_of.get(&token).is_none_or(|&exit| bits::get(marks, exit));
            Box::new(MergedExits {
                rests: all.rests.filter(&is_kept),
                text_dependent: all.text_dependent.filter(&is_kept),
            })
        })
    }

    fn exit_of(&self, node: TrieNode<'_>) -> &FxHashMap<TokenId, usize> {
        self.exit_of.get_or_init(|| {
            let mut exit_of = FxHashMap::default();
            for (index, exit) in self.nodes(node).enumerate() {
                for (_, child) in exit.children(self.follow) {
                    exit_of.extend(child.all_tokens().iter().map(|&token| (token, index)));
                }
            }
            exit_of
        })
    }

    fn path(&self, exit: &Exit) -> &[u8] {
        &self.paths[exit.path.0 as usize..exit.path.1 as usize]
    }

    /// The trie of the tokens whose rest passes `test`, each filed under that rest, after its path if `with_path`.
    fn trie(&self, node: TrieNode<'_>, with_direct: bool, with_path: bool, test: &dyn Fn(&[u8]) -> bool) -> Trie {
        let (mut bytes, mut entries, mut rest) = (Vec::new(), Vec::new(), Vec::new());
        let direct = with_direct.then_some(Exit { index: node.index(), path: (0, 0), tokens: 0 });
        for exit in self.list.iter().chain(&direct) {
            visit(node.at(exit.index), self.follow, &mut rest, &mut |rest, tokens| {
                if test(rest) {
                    let start = bytes.len();
                    bytes.extend_from_slice(if with_path { self.path(exit) } else { &[] });
                    bytes.extend_from_slice(rest);
                    entries.extend(tokens.iter().map(|&token| (start..bytes.len(), token)));
                }
            });
        }
        Trie::new(entries.into_iter().map(|(range, token)| (&bytes[range], token)).collect())
    }
}

/// One trie of the tokens that go on from any of the `nodes` with a byte of `follow`, unless there are none.
pub(crate) fn merged_rests(nodes: &[TrieNode<'_>], follow: ByteSet) -> Option<Arc<Trie>> {
    let mut rests = Vec::new();
    for &node in nodes {
        visit(node, follow, &mut Vec::new(), &mut |rest, tokens| rests.push((rest.to_vec(), tokens)));
    }
    let entries = rests.iter().flat_map(|(bytes, tokens)| tokens.iter().map(|&token| (&bytes[..], token)));
    (!rests.is_empty()).then(|| Arc::new(Trie::new(entries.collect())))
}

/// Calls `found` with the bytes and the tokens of each descendant of `node` whose first byte is in `filter`.
fn visit<'a>(node: TrieNode<'a>, filter: ByteSet, rest: &mut Vec<u8>, found: &mut impl FnMut(&[u8], &'a [TokenId])) {
    for (byte, child) in node.children(filter) {
        rest.push(byte);
        if !child.tokens().is_empty() {
            found(rest, child.tokens());
        }
        visit(child, ByteSet::ALL, rest, found);
        rest.pop();
    }
}
