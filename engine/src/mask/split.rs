//! How a lexeme divides the tokens below a place: those that stay inside it, and those that leave it.
//!
//! This depends on the vocabulary and on the lexeme's content alone, so it is cached with the vocabulary and serves
//! every constraint that has the same lexeme.

use std::sync::Arc;

use super::MaskIndex;
use super::broad::{self, RARE_LENGTH, Sweep};
use super::exits::Exits;
use super::table_reader::TableReader;
use super::token_set::{TokenSet, set_bit};
use crate::automata::decode::Decoder;
use crate::automata::dfa::{Dfa, StateId, UNBOUNDED};
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::automata::reader::{Encoding, Reader, ReaderState};
use crate::util::bits::ByteSet;
use crate::util::memo::Identity;
use crate::vocabulary::trie::TrieNode;
use crate::{TokenId, Vocabulary};

/// Where free text has more exits than this, a walk finds a lexeme's own sooner than trying them all does.
const FILTERED_EXITS: usize = 20_000;

#[derive(Debug)]
pub(super) struct Split {
    pub inside: TokenSet,
    /// No token of `inside` has more bytes after the place.
    pub longest: u32,
    pub exits: Arc<Exits>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct SplitKey {
    pub place: (Identity, u32),
    pub lexeme: Identity,
    pub state: LexemeState,
    /// Whether the exits are only the [overruns](super::overruns).
    pub overruns: bool,
}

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
    pub fn new(reader: Reader<'_>, state: ReaderState, place: TrieNode<'_>, follow: ByteSet) -> Self {
        let (window, encoding) = (reader.automaton.window(state.at, place.height()), reader.encoding);
        let state = LexemeState::Text { state: state.at.state, decoder: state.decoder, window, encoding, follow };
        Self { place: place.key(), lexeme: reader.automaton.dfa.identity(), state, overruns: false }
    }
}

impl Split {
    pub fn shared(
        vocabulary: &Vocabulary,
        reader: Reader<'_>,
        state: ReaderState,
        place: TrieNode<'_>,
        follow: ByteSet,
    ) -> Arc<Self> {
        let index = MaskIndex::of(vocabulary);
        index.splits.get_or(SplitKey::new(reader, state, place, follow), || {
            let is_start = place.key() == vocabulary.usable().root().key() && state.decoder == Decoder::Idle;
            let split =
                is_start.then(|| Self::by_sweeping(vocabulary, reader, state, follow)).flatten().unwrap_or_else(|| {
                    let walk = Walk::run(reader, state, place, reader.next_bytes(state), follow);
                    let inside = TokenSet::from_tokens(walk.inside, index.tables.words());
                    Self { inside, longest: walk.longest, exits: Arc::new(walk.exits) }
                });
            let exits = if Arc::strong_count(&split.exits) == 1 { split.exits.heap_bytes() } else { 0 };
            let bytes = size_of::<Self>() + size_of::<Exits>() + split.inside.heap_bytes() + exits;
            (Arc::new(split), bytes)
        })
    }

    /// The split at the root, if the lexeme is broad there.
    fn by_sweeping(vocabulary: &Vocabulary, reader: Reader<'_>, state: ReaderState, follow: ByteSet) -> Option<Self> {
        let (index, root) = (MaskIndex::of(vocabulary), vocabulary.usable().root());
        let (need, room) = reader.automaton.window(state.at, root.height());
        if reader.automaton.dfa.is_any() && (need, room) == (0, UNBOUNDED) && !follow.is_empty() {
            return None;
        }
        let like = index.neighbours.closest(reader, state.at, root.height());
        let is_close = like.as_ref().is_some_and(|like| like.chars >= RARE_LENGTH);
        let sweeps = if is_close { vec![Sweep::EVERYTHING] } else { broad::sweeps(reader, state.at, root) };
        if sweeps.is_empty() {
            return None;
        }
        let mut table_reader = TableReader::new(reader, state.at);
        let exits = if follow.is_empty() {
            Arc::default()
        } else {
            // The exits of any lexeme are among those of free text, and many lexemes have the same ones.
            let free = Reader { automaton: &LengthBoundedDfa::whole(Dfa::any()), ..reader };
            let free = Self::shared(vocabulary, free, ReaderState::default(), root, follow);
            if free.exits.len() > FILTERED_EXITS {
                return None;
            }
            let kept = free.exits.marked(|path| table_reader.read(path).is_some_and(|end| reader.accepts(end)));
            index.exits.get_or((reader.encoding, follow, kept.clone()), || {
                let exits = free.exits.subset(root, &kept);
                let bytes = exits.heap_bytes();
                (Arc::new(exits), bytes)
            })
        };
        let mut mask = vec![0; index.tables.words()];
        if let Some(like) = &like {
            let short = like.mask.iter().zip(index.tables.at_most(like.chars));
            mask.iter_mut().zip(short).for_each(|(word, (like, short))| *word = like & short);
        }
        let done = like.map_or(0, |like| like.chars);
        sweeps.iter().for_each(|sweep| sweep.add_to(&mut mask, vocabulary, &mut table_reader, done, room));
        let others = sweeps.iter().fold(reader.next_bytes(state), |bytes, sweep| bytes.without(sweep.bytes()));
        Walk::run(reader, state, root, others, ByteSet::EMPTY)
            .inside
            .into_iter()
            .for_each(|token| set_bit(&mut mask, token));
        let inside = TokenSet::from_mask(&mask);
        if let TokenSet::Dense(mask) = &inside {
            index.neighbours.note(reader, state.at, root.height(), mask);
        }
        Some(Self { inside, longest: root.height(), exits })
    }
}

struct Walk<'a> {
    reader: Reader<'a>,
    path: Vec<u8>,
    inside: Vec<TokenId>,
    longest: u32,
    exits: Exits,
}

impl<'a> Walk<'a> {
    /// Reads the tokens that go on from `place` with a byte of `filter`.
    fn run(reader: Reader<'a>, state: ReaderState, place: TrieNode<'_>, filter: ByteSet, follow: ByteSet) -> Self {
        let mut walk = Self { reader, path: Vec::new(), inside: Vec::new(), longest: 0, exits: Exits::new(follow) };
        walk.below(place, state, filter);
        walk
    }

    fn below(&mut self, place: TrieNode<'_>, state: ReaderState, filter: ByteSet) {
        for (byte, child) in place.children(filter) {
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
