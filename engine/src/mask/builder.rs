//! The [`MaskBuilder`], to which a machine reports the tokens that it allows, and the cache that a guide keeps for it.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::Arc;

use elsa::FrozenMap;
use rustc_hash::{FxBuildHasher, FxHashMap};
use smallvec::SmallVec;

use super::by_key::{Entry, MasksByKey, TableHandles};
use super::crossings::Crossings;
use super::exits::{LexemeExits, merged_rests};
use super::reach::TokenReach;
use super::replay::{ReplayKey, Replays};
use super::split::{LexemeState, SplitKey, TokenSplit};
use super::token_set::{SparseWord, TokenSet};
use super::writer::MaskWriter;
use super::{MachineExits, MaskIndex};
use crate::automata::reader::{Reader, ReaderState};
use crate::util::bits::ByteSet;
use crate::util::memo::Identity;
use crate::util::memory::Pool;
use crate::vocabulary::trie::TrieNode;
use crate::{TokenId, Vocabulary};

/// What one guide keeps from mask to mask.
#[derive(Default)]
pub(crate) struct MaskCache {
    /// The splits that this guide has used. They are looked up before the compiler's cache, so that a warm step takes
    /// no lock.
    splits: Splits,
    /// The splits that nearly all JSON needs, which are looked up before any other. They are fetched at the first mask.
    common: Option<CommonSplits>,
    crossings: KnownCrossings,
    replays: Replays,
    handles: TableHandles,
    /// The count of [`Pool::overflows`] at the last mask.
    overflows: usize,
    /// This buffer and the next are reused, so that a warm step does not allocate.
    mask_key: Vec<u32>,
    words: Vec<SparseWord>,
}

type Splits = FrozenMap<SplitKey, Arc<TokenSplit>, FxBuildHasher>;
type CommonSplits = Arc<FxHashMap<SplitKey, Arc<TokenSplit>>>;
type KnownCrossings = FrozenMap<SplitKey, Arc<Crossings>, FxBuildHasher>;

impl MaskCache {
    /// Drops what is cached by an offset in the output. Call it when the output is cut back, since an offset may then
    /// come to mean something else.
    pub fn forget_offsets(&mut self) {
        self.replays.clear();
    }

    /// Makes its splits the common ones of a vocabulary. A new guide then finds them all with one look-up in the
    /// compiler's cache, where each would cost a lock and several cache misses.
    pub fn share_splits(self, vocabulary: &Vocabulary, pool: &Pool) {
        let splits: CommonSplits = Arc::new(self.splits.into_map());
        let bytes = splits.capacity() * size_of::<(SplitKey, Arc<TokenSplit>)>();
        pool.get_or(common_splits_key(vocabulary), || (splits, bytes));
    }
}

fn common_splits_key(vocabulary: &Vocabulary) -> impl Hash {
    ("common splits", vocabulary.usable().root().key())
}

/// A guide that holds more splits than this drops them all, so that it cannot keep much alive that the compiler's
/// cache has evicted.
const MAX_LOCAL_SPLITS: usize = 1024;
/// A set of at most this many words is cheaper to copy than to refer to.
const MAX_COPIED_WORDS: usize = 16;
/// A mask is not cached if more tokens than this go on after its machine's end, since their rests are copied.
const MAX_LEAVING_TOKENS: usize = 2_000;

/// Collects allowed tokens. Everything is a union: a token is allowed if any way through the constraint takes it.
///
/// What is allowed is listed first, and written to the mask when the builder is dropped. So any part of the list can be
/// cached for a later mask.
pub(crate) struct MaskBuilder<'a> {
    vocabulary: &'a Vocabulary,
    /// The compiler's memory for masks, with its cache.
    pool: &'a Pool,
    splits: &'a Splits,
    common: &'a CommonSplits,
    crossings: &'a KnownCrossings,
    replays: &'a mut Replays,
    handles: &'a mut TableHandles,
    mask_key: &'a mut Vec<u32>,
    writer: MaskWriter<'a>,
    sets: SmallVec<[Cow<'a, TokenSet>; 8]>,
    words: &'a mut Vec<SparseWord>,
    /// The index in `sets` from which a repeated set may be skipped, since those sets are in every open [`Recording`].
    recent: usize,
    /// How often the mask was written to directly. A recording that spans such a write is incomplete, and is not
    /// cached.
    direct_writes: u32,
}

/// A point in a builder's list. What is allowed after it can be cached.
#[derive(Clone, Copy)]
pub(crate) struct Recording {
    sets: usize,
    words: usize,
    direct_writes: u32,
}

impl<'a> MaskBuilder<'a> {
    /// A builder that overwrites `mask`, which must have [`Vocabulary::mask_words`] words.
    #[inline]
    pub fn new(vocabulary: &'a Vocabulary, pool: &'a Pool, cache: &'a mut MaskCache, mask: &'a mut [u32]) -> Self {
        let MaskCache { splits, common, crossings, replays, handles, overflows, mask_key, words } = cache;
        if std::mem::replace(overflows, pool.overflows()) != *overflows {
            // What guides hold has filled the pool by itself.
            (*splits, *common, *crossings, *handles) = Default::default();
        }
        if splits.as_mut().len() + crossings.as_mut().len() > MAX_LOCAL_SPLITS {
            (*splits, *crossings) = Default::default();
        }
        let common = common.get_or_insert_with(|| pool.get(common_splits_key(vocabulary)).unwrap_or_default());
        let (writer, sets) = (MaskWriter::new(mask), SmallVec::new());
        Self {
            vocabulary,
            pool,
            splits,
            common,
            crossings,
            replays,
            handles,
            mask_key,
            writer,
            sets,
            words,
            recent: 0,
            direct_writes: 0,
        }
    }

    pub fn vocabulary(&self) -> &'a Vocabulary {
        self.vocabulary
    }

    pub fn pool(&self) -> &'a Pool {
        self.pool
    }

    /// The root of the token trie.
    #[inline]
    pub fn root(&self) -> TrieNode<'a> {
        self.vocabulary.usable().root()
    }

    #[inline]
    pub fn reach(&self) -> &'a TokenReach {
        &MaskIndex::of(self.vocabulary).reach
    }

    #[inline]
    pub fn allow(&mut self, tokens: &[TokenId]) {
        match *tokens {
            [] => {}
            [token] => self.words.push((token / 32, 1 << (token % 32))),
            _ => self.words.extend(tokens.iter().map(|token| (token / 32, 1 << (token % 32)))),
        }
    }

    /// Allows the tokens of another mask.
    pub fn allow_mask(&mut self, other: &[u32]) {
        self.direct_writes += 1;
        self.writer.add_mask(other);
    }

    /// Allows the tokens of sets that the builder cannot keep hold of.
    #[inline]
    pub fn allow_sets<'s>(&mut self, sets: impl Iterator<Item = &'s TokenSet> + Clone) {
        self.direct_writes += 1;
        self.writer.add(sets, &[]);
    }

    /// Marks the start of what [`Self::cache_replay`] or [`Self::cache_mask`] will cache.
    #[inline]
    pub fn record(&mut self) -> Recording {
        self.recent = self.sets.len();
        Recording { sets: self.sets.len(), words: self.words.len(), direct_writes: self.direct_writes }
    }

    /// Allows the tokens that are cached under `replay_key`, and returns whether there was such an entry.
    #[inline]
    pub fn replay(&mut self, replay_key: &ReplayKey) -> bool {
        self.replays.find(replay_key).map(|set| self.sets.push(Cow::Owned(set.clone()))).is_some()
    }

    /// Caches for [`Self::replay`] what was allowed since the recording began, unless that includes a dense set.
    pub fn cache_replay(&mut self, since: Recording, replay_key: ReplayKey) {
        let is_dense = |set: &Cow<'_, TokenSet>| matches!(**set, TokenSet::Dense(_));
        if since.direct_writes != self.direct_writes || self.sets[since.sets..].iter().any(is_dense) {
            return;
        }
        for set in self.sets.drain(since.sets..) {
            if let TokenSet::Sparse(words) = &*set {
                self.words.extend_from_slice(words);
            }
        }
        let set = TokenSet::Sparse(self.words[since.words..].into());
        self.words.truncate(since.words);
        self.recent = self.recent.min(since.sets);
        self.sets.push(Cow::Owned(set.clone()));
        self.replays.insert(replay_key, set);
    }

    /// Empties and returns the buffer for the mask key that [`Self::allow_cached`] and [`Self::cache_mask`] use.
    #[inline]
    pub fn new_mask_key(&mut self) -> &mut Vec<u32> {
        self.mask_key.clear();
        self.mask_key
    }

    /// Allows the tokens that `masks` has under the current mask key, adds those that go on after the machine to
    /// `leaving`, and returns whether it has that key.
    #[inline]
    pub fn allow_cached(&mut self, masks: &MasksByKey, leaving: &mut MachineExits<'_>) -> bool {
        let Some(entry) = self.handles.find(self.pool, masks, self.mask_key) else { return false };
        self.direct_writes += 1;
        self.writer.add(entry.sets.iter(), &entry.words);
        if let Some(rests) = &entry.rests {
            leaving.held.push((rests.clone(), 0));
        }
        true
    }

    /// Stores in `masks`, under the current mask key, what was allowed since the recording began, and the tokens that go
    /// on from the machine's `exits` with a byte of `follow`. Does nothing if the mask was written to directly meanwhile.
    pub fn cache_mask(&mut self, since: Recording, masks: &MasksByKey, exits: &[TrieNode<'_>], follow: ByteSet) {
        let leaving = exits.iter().flat_map(|exit| exit.children(follow)).map(|child| child.1.all_tokens().len());
        if since.direct_writes == self.direct_writes && leaving.sum::<usize>() <= MAX_LEAVING_TOKENS {
            let sets = self.sets[since.sets..].iter().map(|set| TokenSet::clone(set)).collect();
            let mut entry = Entry::new(self.mask_key, sets, &self.words[since.words..]);
            entry.rests = merged_rests(exits, follow);
            self.handles.insert(self.pool, masks, entry);
        }
    }

    /// Allows the tokens below `node` that stay inside a lexeme, and returns those that leave it, after at least one
    /// byte, for a byte of `follow`.
    #[inline]
    pub fn allow_inside(
        &mut self,
        reader: Reader<'_>,
        state: ReaderState,
        node: TrieNode<'a>,
        follow: ByteSet,
    ) -> &'a LexemeExits {
        let split = self.split(reader, state, node, follow);
        self.add(&split.inside);
        &split.exits
    }

    /// Like [`Self::allow_inside`], but gives only the exits of the tokens that cannot also stay inside. The text
    /// before an exit is not kept.
    #[inline]
    pub fn allow_inside_with_crossings(
        &mut self,
        reader: Reader<'_>,
        state: ReaderState,
        node: TrieNode<'a>,
        follow: ByteSet,
    ) -> impl Iterator<Item = TrieNode<'a>> + use<'a> {
        let key = SplitKey::new(reader, state, node, follow);
        let crossings = self.crossings.get(&key).unwrap_or_else(|| {
            let shared = Crossings::shared(self.vocabulary, self.pool, reader, state, node, follow, ByteSet::ALL);
            self.crossings.insert(key, shared)
        });
        self.add(&crossings.inside);
        crossings.exits(node)
    }

    /// The tokens that [`Self::allow_inside`] returns, without allowing any.
    pub fn exits(
        &self,
        reader: Reader<'_>,
        state: ReaderState,
        node: TrieNode<'a>,
        follow: ByteSet,
    ) -> &'a LexemeExits {
        &self.split(reader, state, node, follow).exits
    }

    /// Whether so few tokens stay inside the lexeme that running each of them costs little.
    pub fn is_narrow(&self, reader: Reader<'_>, state: ReaderState, node: TrieNode<'a>, follow: ByteSet) -> bool {
        matches!(&self.split(reader, state, node, follow).inside, TokenSet::Sparse(words) if words.len() <= 4 * MAX_COPIED_WORDS)
    }

    /// An upper bound on the bytes after `node` of any token that stays inside the lexeme.
    pub fn longest_inside(&self, reader: Reader<'_>, state: ReaderState, node: TrieNode<'a>, follow: ByteSet) -> u32 {
        self.split(reader, state, node, follow).longest
    }

    #[inline]
    fn split(&self, reader: Reader<'_>, state: ReaderState, node: TrieNode<'a>, follow: ByteSet) -> &'a TokenSplit {
        let key = SplitKey::new(reader, state, node, follow);
        match self.common.get(&key).map(|split| &**split).or_else(|| self.splits.get(&key)) {
            Some(split) => split,
            None => {
                self.splits.insert(key, TokenSplit::shared(self.vocabulary, self.pool, reader, state, node, follow))
            }
        }
    }

    /// Allows the tokens that `find` gives for a number lexeme after `text`. They are cached, unless `text` is long.
    pub fn allow_digits(
        &mut self,
        lexeme: Identity,
        text: &[u8],
        node: TrieNode<'a>,
        find: impl FnOnce() -> Vec<TokenId>,
    ) {
        let mut padded = [0; 16];
        let Some(start) = padded.get_mut(..text.len()) else { return self.allow(&find()) };
        start.copy_from_slice(text);
        let key = SplitKey { node: node.key(), lexeme, state: LexemeState::Number(padded) };
        let split = self.splits.get(&key).unwrap_or_else(|| {
            let split = TokenSplit::cached(self.pool, &key, || {
                let inside = TokenSet::from_tokens(find(), self.vocabulary.mask_words());
                TokenSplit::new(self.pool, inside, node.height(), LexemeExits::default().counted(self.pool))
            });
            self.splits.insert(key, split)
        });
        self.add(&split.inside);
    }

    #[inline]
    fn add(&mut self, set: &'a TokenSet) {
        // Alternatives that have not been told apart often bring the same set.
        let mut latest = self.sets[self.recent..].iter().rev().take(8);
        match set {
            TokenSet::Sparse(words) if words.len() <= MAX_COPIED_WORDS => self.words.extend_from_slice(words),
            _ if latest.any(|listed| listed.address() == set.address()) => {}
            _ => self.sets.push(Cow::Borrowed(set)),
        }
    }

    /// Runs `add`, but leaves the tokens at and below `excluded` as they were.
    pub fn except<T>(&mut self, excluded: &[TrieNode<'a>], add: impl FnOnce(&mut Self) -> T) -> T {
        if excluded.is_empty() {
            return add(self);
        }
        let mask = self.write();
        let tokens = excluded.iter().flat_map(|node| node.all_tokens());
        let masked: Vec<TokenId> =
            tokens.copied().filter(|&token| mask[token as usize / 32] >> (token % 32) & 1 == 0).collect();
        let result = add(self);
        let mask = self.write();
        masked.into_iter().for_each(|token| mask[token as usize / 32] &= !(1 << (token % 32)));
        result
    }

    /// Moves the listed sets and words into the mask, and returns the mask.
    #[inline]
    fn write(&mut self) -> &mut [u32] {
        self.writer.add(self.sets.iter().map(|set| &**set), self.words);
        self.sets.clear();
        self.words.clear();
        (self.recent, self.direct_writes) = (0, self.direct_writes + 1);
        self.writer.words()
    }
}

impl Drop for MaskBuilder<'_> {
    #[inline]
    fn drop(&mut self) {
        self.write();
    }
}
