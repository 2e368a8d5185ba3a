//! The *crossings* of a grammar's lexeme: its exits, for only those tokens that cannot also stay inside it.
//!
//! Anything may follow such a lexeme. If a letter can follow `[a-z]+`, every word can leave it at each of its letters,
//! and all its exits are larger than the vocabulary. But a token that stays inside is allowed already, and one that
//! crosses the lexeme's end holds a byte at which the lexeme stops. The class tables tell which few tokens are left,
//! and only those are read.

use std::sync::Arc;

use super::MaskIndex;
use super::char_classes::WIDE;
use super::class_tables::ASCII;
use super::split::{SplitKey, TokenSplit};
use super::token_set::TokenSet;
use super::words::is_set;
use crate::automata::dfa::{StateId, UNBOUNDED};
use crate::automata::reader::{Encoding, Reader, ReaderState};
use crate::util::bits::ByteSet;
use crate::util::memory::{ALLOCATION_BYTES, Charge, Pool};
use crate::vocabulary::trie::{Trie, TrieNode};
use crate::{TokenId, Vocabulary};

/// An exit that this many tokens must take, as that after a space, is not copied into the merged rests.
const BUSY_EXIT_TOKENS: usize = 400;
/// The bytes at which a lexeme stops are worked out only if it has at most this many states.
const MAX_STATES: usize = 64;

/// The tokens below a trie node that stay inside a lexeme, and where the others go on after it.
pub(crate) struct Crossings {
    pub inside: TokenSet,
    /// The exits that are nodes of the same trie.
    pub nodes: Vec<u32>,
    /// The rests of the tokens at all other exits.
    pub rests: Option<Arc<Trie>>,
    _charge: Charge,
}

impl Crossings {
    /// The crossings from the cache in `pool`, computed if they are not there. A byte of `follow` comes after the
    /// lexeme. A token is left out if the first byte that the lexeme cannot take in it is not among `stops`.
    pub fn shared(
        vocabulary: &Vocabulary,
        pool: &Pool,
        reader: Reader<'_>,
        state: ReaderState,
        node: TrieNode<'_>,
        follow: ByteSet,
        stops: ByteSet,
    ) -> Arc<Self> {
        pool.get_or(("crossings", SplitKey::new(reader, state, node, follow), stops), || {
            let inside = TokenSplit::shared(vocabulary, pool, reader, state, node, ByteSet::EMPTY).inside.clone();
            let (candidates, path, open, found) = Default::default();
            let mut walk = CrossingWalk { reader, follow, stops, candidates, path, open, found };
            if !follow.is_empty() {
                let bytes = stopping_bytes(reader, state, node, stops);
                walk.candidates = find_candidates(vocabulary, pool, &inside, bytes, node, reader.next_bytes(state));
                walk.below(node, Some(state));
            }
            let Found { busy, bytes, rests } = walk.found;
            let rests = Vec::from_iter(rests.iter().map(|&(start, end, token)| (&bytes[start..end], token)));
            let rests = (!rests.is_empty()).then(|| Arc::new(Trie::new(rests)));
            let bytes = inside.heap_bytes() + 8 * busy.len() + rests.as_deref().map_or(0, Trie::heap_bytes);
            let _charge = pool.charge(size_of::<Self>() + bytes + 8 * ALLOCATION_BYTES);
            (Arc::new(Self { inside, nodes: busy, rests, _charge }), 0)
        })
    }

    /// The nodes from which the tokens go on. `node` is the one at which the lexeme started.
    pub fn exits<'a>(&'a self, node: TrieNode<'a>) -> impl Iterator<Item = TrieNode<'a>> {
        self.nodes.iter().map(move |&exit| node.at(exit)).chain(self.rests.as_deref().map(Trie::root))
    }
}

/// A superset of the bytes at which the lexeme can stop after it could have ended.
fn stopping_bytes(reader: Reader<'_>, state: ReaderState, node: TrieNode<'_>, stops: ByteSet) -> ByteSet {
    let dfa = &reader.automaton.dfa;
    let is_counted = reader.automaton.length_window(state.at, node.height()) != (0, UNBOUNDED);
    if is_counted || dfa.is_lazy() || dfa.state_count() > MAX_STATES || reader.encoding != Encoding::Utf8 {
        return stops;
    }
    let mut pending = Vec::from_iter((0..dfa.state_count() as StateId).filter(|&state| dfa.accepts(state)));
    let (mut seen, mut always_taken) = (0u64, ASCII);
    while let Some(state) = pending.pop() {
        if seen >> state & 1 == 0 {
            seen |= 1 << state;
            pending.extend(dfa.edges(state).iter().map(|edge| edge.to));
            let edges = dfa.edges_within(state, 0, 0x7F).map(|edge| ByteSet::range(edge.lo as u8, edge.hi as u8));
            always_taken = always_taken.intersection(edges.fold(ByteSet::EMPTY, ByteSet::union));
        }
    }
    stops.without(always_taken)
}

/// The tokens below `node` that go on with a byte of `first`, are not `inside`, and hold, after their first
/// character, one that begins with one of the `bytes`. Each is given as its [rank](TrieNode::ranks), the greatest first.
fn find_candidates(
    vocabulary: &Vocabulary,
    pool: &Pool,
    inside: &TokenSet,
    bytes: ByteSet,
    node: TrieNode<'_>,
    first: ByteSet,
) -> Vec<u32> {
    let tables = &MaskIndex::of(vocabulary).tables;
    // The tables say nothing of the tokens that begin inside a character.
    let holding = tables.holding(pool, bytes.intersection(ASCII), !bytes.intersection(WIDE).is_empty());
    let text = tables.at_most(u32::MAX);
    let mut mask = Vec::from_iter(holding.iter().zip(text).map(|(holding, text)| holding | !text));
    match inside {
        TokenSet::Dense(words) => mask.iter_mut().zip(words.iter()).for_each(|(word, inside)| *word &= !inside),
        TokenSet::Sparse(words) => words.iter().for_each(|&(at, inside)| mask[at as usize] &= !inside),
    }
    let mut ranks = Vec::new();
    for (_, child) in node.children(first) {
        ranks.extend(child.ranks().zip(child.all_tokens()).filter(|it| is_set(&mask, *it.1)).map(|it| it.0));
    }
    ranks.reverse();
    ranks
}

/// A depth-first walk of the trie that skips each subtree with no candidate in it.
struct CrossingWalk<'a> {
    reader: Reader<'a>,
    follow: ByteSet,
    stops: ByteSet,
    /// The ranks of the tokens that may cross, and that the walk has not passed. The next is last.
    candidates: Vec<u32>,
    path: Vec<u8>,
    /// The offsets of the exits along `path`.
    open: Vec<usize>,
    found: Found,
}

/// The exits that a [`CrossingWalk`] has found.
#[derive(Default)]
struct Found {
    /// The nodes of the exits that at least [`BUSY_EXIT_TOKENS`] tokens must take.
    busy: Vec<u32>,
    /// The paths of the tokens that take the other exits, end to end, and each rest as a range of them.
    bytes: Vec<u8>,
    rests: Vec<(usize, usize, TokenId)>,
}

impl CrossingWalk<'_> {
    /// Walks the children of `node`. `state` is `None` once the path has left the lexeme.
    fn below(&mut self, node: TrieNode<'_>, state: Option<ReaderState>) {
        let (reader, depth, known) = (self.reader, self.path.len(), self.open.len());
        let step = |byte| state.and_then(|state| reader.step(state, byte));
        let mut exit_bytes =
            if depth > 0 && state.is_some_and(|it| reader.accepts(it)) { self.follow } else { ByteSet::EMPTY };
        if node.all_tokens().len() >= BUSY_EXIT_TOKENS {
            let cut_off = node.children(exit_bytes).filter(|child| step(child.0).is_none());
            if cut_off.map(|child| child.1.all_tokens().len()).sum::<usize>() >= BUSY_EXIT_TOKENS {
                self.found.busy.push(node.index());
                exit_bytes = ByteSet::EMPTY;
            }
        }
        for (byte, child) in node.children(ByteSet::ALL) {
            let ranks = child.ranks();
            if self.candidates.last().is_some_and(|&next| next < ranks.start) {
                self.candidates.truncate(self.candidates.partition_point(|&rank| rank >= ranks.start));
            }
            match self.candidates.last() {
                Some(next) if ranks.contains(next) => {}
                Some(&next) if next < node.ranks().end => continue,
                _ => return,
            }
            self.open.extend(exit_bytes.contains(byte).then_some(depth));
            let next = step(byte);
            if next.is_some() || (!self.open.is_empty() && (state.is_none() || self.stops.contains(byte))) {
                self.path.push(byte);
                if next.is_none() {
                    self.found.add(&self.path, &self.open, child.tokens());
                }
                for rank in ranks.take(child.tokens().len()) {
                    self.candidates.pop_if(|next| *next == rank);
                }
                if !child.is_leaf() {
                    self.below(child, next);
                }
                self.path.pop();
            }
            self.open.truncate(known);
        }
    }
}

impl Found {
    fn add(&mut self, path: &[u8], exits: &[usize], tokens: &[TokenId]) {
        let start = self.bytes.len();
        if !tokens.is_empty() {
            self.bytes.extend(path);
        }
        for &offset in exits {
            self.rests.extend(tokens.iter().map(|&token| (start + offset, self.bytes.len(), token)));
        }
    }
}
