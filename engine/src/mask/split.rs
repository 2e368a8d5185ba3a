//! How a lexeme divides the tokens below a trie node: those that stay inside it, and those that leave it.
//!
//! This depends on the vocabulary and on the lexeme's content alone, so it is cached by the compiler and serves
//! every constraint that has the same lexeme.

use std::sync::Arc;

use super::MaskIndex;
use super::exits::LexemeExits;
use super::slicer::{self, LONG_TOKEN_CHARS, Slice};
use super::table_reader::TableReader;
use super::token_set::{TokenSet, set_bit};
use crate::automata::decode::Decoder;
use crate::automata::dfa::{Dfa, StateId, UNBOUNDED};
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::automata::reader::{Encoding, Reader, ReaderState};
use crate::util::bits::ByteSet;
use crate::util::memo::Identity;
use crate::util::memory::{ALLOCATION_BYTES, Charge, Pool};
use crate::vocabulary::trie::TrieNode;
use crate::{TokenId, Vocabulary};

/// A lexeme's exits are found by testing those of free text, unless these are more than this. A walk is then faster.
const MAX_FILTERED_EXITS: usize = 20_000;

/// The tokens below a trie node that a lexeme allows from one of its states.
#[derive(Debug)]
pub(super) struct TokenSplit {
    /// The tokens whose remaining bytes all belong to the lexeme.
    pub inside: TokenSet,
    /// No token of `inside` has more bytes than this after the trie node.
    pub longest: u32,
    pub exits: Arc<LexemeExits>,
    _charge: Charge,
}

/// All that a [`TokenSplit`] depends on, besides the vocabulary.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct SplitKey {
    pub node: (Identity, u32),
    pub lexeme: Identity,
    pub state: LexemeState,
    /// Whether the exits are only the [crossings](super::crossings).
    pub crossings_only: bool,
}

/// A state of a lexeme, reduced to what a token can tell, so that more states share a split.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum LexemeState {
    Text {
        state: StateId,
        decoder: Decoder,
        window: (u32, u32),
        encoding: Encoding,
        follow: ByteSet,
    },
    /// The text of a number so far, padded with zero bytes.
    Number([u8; 16]),
}

impl SplitKey {
    #[inline]
    pub fn new(reader: Reader<'_>, state: ReaderState, node: TrieNode<'_>, follow: ByteSet) -> Self {
        let (window, encoding) = (reader.automaton.length_window(state.at, node.height()), reader.encoding);
        let state = LexemeState::Text { state: state.at.state, decoder: state.decoder, window, encoding, follow };
        Self { node: node.key(), lexeme: reader.automaton.dfa.identity(), state, crossings_only: false }
    }
}

impl TokenSplit {
    pub fn new(pool: &Pool, inside: TokenSet, longest: u32, exits: Arc<LexemeExits>) -> Self {
        let _charge = pool.charge(size_of::<Self>() + inside.heap_bytes() + 4 * ALLOCATION_BYTES);
        Self { inside, longest, exits, _charge }
    }

    /// The split for `key` from the cache in `pool`, computed if it is not there. The key's trie node tells the
    /// vocabularies apart.
    pub fn cached(pool: &Pool, key: &SplitKey, compute: impl FnOnce() -> Self) -> Arc<Self> {
        pool.get_or(("split", key), || (Arc::new(compute()), 0))
    }

    /// The cached split of a lexeme of text. `follow` has the bytes that may come after the lexeme.
    pub fn shared(
        vocabulary: &Vocabulary,
        pool: &Pool,
        reader: Reader<'_>,
        state: ReaderState,
        node: TrieNode<'_>,
        follow: ByteSet,
    ) -> Arc<Self> {
        Self::cached(pool, &SplitKey::new(reader, state, node, follow), || {
            let is_start = node.key() == vocabulary.usable().root().key() && state.decoder == Decoder::Idle;
            is_start.then(|| Self::by_slicing(vocabulary, pool, reader, state, follow)).flatten().unwrap_or_else(|| {
                let walk = SplitWalk::run(reader, state, node, reader.next_bytes(state), follow);
                let inside = TokenSet::from_tokens(walk.inside, vocabulary.mask_words());
                Self::new(pool, inside, walk.longest, walk.exits.counted(pool))
            })
        })
    }

    /// The split at the trie's root, by way of the [`slicer`]. `None` where a walk of the trie is the better way.
    fn by_slicing(
        vocabulary: &Vocabulary,
        pool: &Pool,
        reader: Reader<'_>,
        state: ReaderState,
        follow: ByteSet,
    ) -> Option<Self> {
        let (index, root) = (MaskIndex::of(vocabulary), vocabulary.usable().root());
        let (need, room) = reader.automaton.length_window(state.at, root.height());
        if reader.automaton.dfa.is_any() && (need, room) == (0, UNBOUNDED) && !follow.is_empty() {
            return None;
        }
        let similar = index.recent_masks.closest(reader, state.at, root.height());
        let is_close = similar.as_ref().is_some_and(|similar| similar.chars >= LONG_TOKEN_CHARS);
        let slices = if is_close { vec![Slice::EVERYTHING] } else { slicer::slices(reader, state.at, root) };
        if slices.is_empty() {
            return None;
        }
        let mut table_reader = TableReader::new(reader, state.at);
        let exits = if follow.is_empty() {
            LexemeExits::default().counted(pool)
        } else {
            // The exits of any lexeme are among those of free text, and many lexemes have the same ones.
            let free = Reader { automaton: &LengthBoundedDfa::whole(Dfa::any()), ..reader };
            let free = Self::shared(vocabulary, pool, free, ReaderState::default(), root, follow);
            if free.exits.len() > MAX_FILTERED_EXITS {
                return None;
            }
            let kept = free.exits.marked(|path| table_reader.read(path).is_some_and(|end| reader.accepts(end)));
            let key = ("exits", root.key(), reader.encoding, follow, &kept);
            pool.get_or(key, || (free.exits.subset(root, &kept).counted(pool), 0))
        };
        let mut mask = vec![0; index.tables.words()];
        if let Some(similar) = &similar {
            let short = similar.mask.iter().zip(index.tables.at_most(similar.chars));
            mask.iter_mut().zip(short).for_each(|(word, (similar, short))| *word = similar & short);
        }
        let done = similar.map_or(0, |similar| similar.chars);
        slices.iter().for_each(|slice| slice.add_to(&mut mask, vocabulary, pool, &mut table_reader, done, room));
        let others = slices.iter().fold(reader.next_bytes(state), |bytes, slice| bytes.without(slice.bytes()));
        SplitWalk::run(reader, state, root, others, ByteSet::EMPTY)
            .inside
            .into_iter()
            .for_each(|token| set_bit(&mut mask, token));
        let inside = TokenSet::from_mask(&mask);
        if let TokenSet::Dense(mask) = &inside {
            index.recent_masks.insert(reader, state.at, root.height(), mask);
        }
        Some(Self::new(pool, inside, root.height(), exits))
    }
}

/// Computes a split by a depth-first walk of the trie, in step with the lexeme's automaton.
struct SplitWalk<'a> {
    reader: Reader<'a>,
    path: Vec<u8>,
    inside: Vec<TokenId>,
    longest: u32,
    exits: LexemeExits,
}

impl<'a> SplitWalk<'a> {
    /// Reads the tokens that go on from `node` with a byte of `filter`.
    fn run(reader: Reader<'a>, state: ReaderState, node: TrieNode<'_>, filter: ByteSet, follow: ByteSet) -> Self {
        let mut walk =
            Self { reader, path: Vec::new(), inside: Vec::new(), longest: 0, exits: LexemeExits::new(follow) };
        walk.below(node, state, filter);
        walk
    }

    fn below(&mut self, node: TrieNode<'_>, state: ReaderState, filter: ByteSet) {
        for (byte, child) in node.children(filter) {
            let Some(next) = self.reader.step(state, byte) else { continue };
            self.inside.extend(child.tokens());
            self.longest = self.longest.max(self.path.len() as u32 + 1);
            if !child.is_leaf() {
                self.path.push(byte);
                if self.reader.accepts(next) {
                    self.exits.add(child, &self.path);
                }
                let has_few = child.child_count() <= 6.max(self.reader.automaton.dfa.edges(next.at.state).len());
                self.below(child, next, if has_few { ByteSet::ALL } else { self.reader.next_bytes(next) });
                self.path.pop();
            }
        }
    }
}
