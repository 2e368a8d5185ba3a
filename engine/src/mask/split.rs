//! How a lexeme divides the tokens below a trie node: those that stay inside it, and those that leave it.
//!
//! This depends on the vocabulary and on the lexeme's content alone, so it is cached by the compiler and serves
//! every constraint that has the same lexeme.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::char_classes::CharClasses;
use super::class_tables::ASCII;
use super::exits::LexemeExits;
use super::slicer::{self, Prefix};
use super::table_reader::TableReader;
use super::token_set::TokenSet;
use super::{MaskIndex, words};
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
        Self { node: node.key(), lexeme: reader.automaton.dfa.identity(), state }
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
            Self::by_slicing(vocabulary, pool, reader, state, node, follow).unwrap_or_else(|| {
                let walk = SplitWalk::run(reader, state, node, reader.next_bytes(state), follow);
                let inside = TokenSet::from_tokens(walk.inside, vocabulary.mask_words());
                Self::new(pool, inside, walk.longest, walk.exits.counted(pool))
            })
        })
    }

    /// The split by way of the [`slicer`]. `None` where a walk of the trie is the better way.
    fn by_slicing(
        vocabulary: &Vocabulary,
        pool: &Pool,
        reader: Reader<'_>,
        state: ReaderState,
        node: TrieNode<'_>,
        follow: ByteSet,
    ) -> Option<Self> {
        let (root, dfa) = (vocabulary.usable().root(), &reader.automaton.dfa);
        (state.decoder == Decoder::Idle && (node.key() == root.key() || follow.is_empty())).then_some(())?;
        let prefix = Prefix::of(vocabulary, node)?;
        let classes = CharClasses::shared(dfa, &MaskIndex::of(vocabulary).tables, pool);
        let is_unbounded = reader.automaton.length_window(state.at, node.height()) == (0, UNBOUNDED);
        let free = Reader { automaton: &LengthBoundedDfa::whole(Dfa::any()), ..reader };
        let inside = if classes.is_total && is_unbounded && !(dfa.is_any() && follow.is_empty()) {
            Self::shared(vocabulary, pool, free, ReaderState::default(), node, ByteSet::EMPTY).inside.clone()
        } else {
            TokenSet::from_mask(&slicer::inside(vocabulary, pool, &classes, reader, state.at, node, &prefix)?)
        };
        if follow.is_empty() {
            return Some(Self::new(pool, inside, node.height(), LexemeExits::default().counted(pool)));
        }
        // The exits of any lexeme are among those of free text, and many lexemes have the same ones.
        let all = exits_of_free_text(vocabulary, pool, free, follow)?;
        let mut table_reader = TableReader::new(reader, state.at);
        let kept = all.marked(|path| table_reader.read(path).is_some_and(|end| reader.accepts(end)));
        let key = ("exits", root.key(), reader.encoding, follow, &kept);
        Some(Self::new(pool, inside, node.height(), pool.get_or(key, || (all.subset(&kept).counted(pool), 0))))
    }
}

/// The exits at the trie's root of a lexeme that takes any text. `None` if there are too many to test one by one.
fn exits_of_free_text(
    vocabulary: &Vocabulary,
    pool: &Pool,
    free: Reader<'_>,
    follow: ByteSet,
) -> Option<Arc<LexemeExits>> {
    let root = vocabulary.usable().root();
    pool.get_or(("exits of free text", root.key(), free.encoding, follow), || {
        let tokens = MaskIndex::of(vocabulary).tables.holding(pool, follow.intersection(ASCII), false);
        if !follow.without(ASCII).is_empty() || words::count(&tokens) > MAX_FILTERED_EXITS {
            return (None, 0);
        }
        let (mut exits, mut known) = (LexemeExits::new(follow), FxHashSet::default());
        for bytes in words::tokens(&tokens).filter_map(|token| vocabulary.bytes(token)) {
            (1..bytes.len()).try_fold((root, ReaderState::default()), |(node, state), end| {
                let (node, state) = (node.child(bytes[end - 1])?, free.step(state, bytes[end - 1])?);
                if follow.contains(bytes[end]) && free.accepts(state) && known.insert(node.index()) {
                    exits.add(node, &bytes[..end]);
                }
                Some((node, state))
            });
        }
        (Some(exits.counted(pool)), 0)
    })
}

/// Computes a split by a depth-first walk of the trie, in step with the lexeme's automaton.
pub(super) struct SplitWalk<'a> {
    reader: Reader<'a>,
    path: Vec<u8>,
    pub inside: Vec<TokenId>,
    longest: u32,
    exits: LexemeExits,
}

impl<'a> SplitWalk<'a> {
    /// Reads the tokens that go on from `node` with a byte of `filter`.
    pub fn run(reader: Reader<'a>, state: ReaderState, node: TrieNode<'_>, filter: ByteSet, follow: ByteSet) -> Self {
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
