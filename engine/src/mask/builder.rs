//! A mask in the making.

use std::borrow::Cow;
use std::sync::Arc;

use elsa::FrozenMap;
use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;

use super::MaskIndex;
use super::canvas::Canvas;
use super::exits::Exits;
use super::known::{Entry, KnownMasks, Views};
use super::overruns;
use super::reach::Reach;
use super::replay::{ReplayKey, Replays};
use super::split::{LexemeState, Split, SplitKey};
use super::token_set::{TokenSet, Word};
use crate::automata::reader::{Reader, ReaderState};
use crate::util::bits::ByteSet;
use crate::util::memo::Identity;
use crate::vocabulary::trie::TrieNode;
use crate::{TokenId, Vocabulary};

/// What one guide keeps from mask to mask.
#[derive(Default)]
pub(crate) struct MaskCache {
    /// The splits that it has used, in front of the vocabulary's, so that a warm step takes no lock.
    splits: Splits,
    replays: Replays,
    views: Views,
    /// Buffers, so that a warm step does not allocate.
    mask_key: Vec<u32>,
    words: Vec<Word>,
}

type Splits = FrozenMap<SplitKey, Arc<Split>, FxBuildHasher>;

impl MaskCache {
    /// To be called when the output is cut back, since offsets in it may then come to mean something else.
    pub fn forget_offsets(&mut self) {
        self.replays.clear();
    }
}

/// A guide that has met this many splits starts afresh, so that it cannot keep much alive that the vocabulary dropped.
const KEPT_SPLITS: usize = 1024;
/// A set of at most this many words is cheaper to copy than to refer to.
const FEW_WORDS: usize = 16;

/// Collects allowed tokens. Everything is a union: a token is allowed if any way through the constraint takes it.
///
/// What is allowed is listed first, and written to the mask when the builder is dropped. So any stretch of the list can
/// be kept for another time.
pub(crate) struct MaskBuilder<'a> {
    vocabulary: &'a Vocabulary,
    splits: &'a Splits,
    replays: &'a mut Replays,
    views: &'a mut Views,
    mask_key: &'a mut Vec<u32>,
    canvas: Canvas<'a>,
    sets: SmallVec<[Cow<'a, TokenSet>; 8]>,
    words: &'a mut Vec<Word>,
    /// The sets from this one on are in every open [`Recording`].
    recent: usize,
    /// How often something was done to the mask that the list does not say.
    detours: u32,
}

/// A point in a builder's list.
#[derive(Clone, Copy)]
pub(crate) struct Recording {
    sets: usize,
    words: usize,
    detours: u32,
}

impl<'a> MaskBuilder<'a> {
    /// `mask` has the vocabulary's length.
    #[inline]
    pub fn new(vocabulary: &'a Vocabulary, cache: &'a mut MaskCache, mask: &'a mut [u32]) -> Self {
        let MaskCache { splits, replays, views, mask_key, words } = cache;
        if splits.as_mut().len() > KEPT_SPLITS {
            splits.as_mut().clear();
        }
        let (canvas, sets) = (Canvas::new(mask), SmallVec::new());
        Self { vocabulary, splits, replays, views, mask_key, canvas, sets, words, recent: 0, detours: 0 }
    }

    /// The place where every token starts.
    #[inline]
    pub fn root(&self) -> TrieNode<'a> {
        self.vocabulary.usable().root()
    }

    #[inline]
    pub fn reach(&self) -> &'a Reach {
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
        self.detours += 1;
        self.canvas.add_mask(other);
    }

    /// Marks the start of what [`Self::keep_replay`] or [`Self::keep_known`] will keep.
    #[inline]
    pub fn record(&mut self) -> Recording {
        self.recent = self.sets.len();
        Recording { sets: self.sets.len(), words: self.words.len(), detours: self.detours }
    }

    /// Allows again what was allowed on the same replay key, if that was kept.
    #[inline]
    pub fn replay(&mut self, replay_key: &ReplayKey) -> bool {
        self.replays.find(replay_key).map(|set| self.sets.push(Cow::Owned(set.clone()))).is_some()
    }

    pub fn keep_replay(&mut self, since: Recording, replay_key: ReplayKey) {
        let is_dense = |set: &Cow<'_, TokenSet>| matches!(**set, TokenSet::Dense(_));
        if since.detours != self.detours || self.sets[since.sets..].iter().any(is_dense) {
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
        self.replays.keep(replay_key, set);
    }

    /// The buffer for the mask key that [`Self::allow_known`] and [`Self::keep_known`] are about, emptied.
    #[inline]
    pub fn new_mask_key(&mut self) -> &mut Vec<u32> {
        self.mask_key.clear();
        self.mask_key
    }

    /// Allows what was allowed in the same mask key before, if that is known.
    #[inline]
    pub fn allow_known(&mut self, known: &KnownMasks) -> bool {
        let Some(entry) = self.views.find(known, self.mask_key) else { return false };
        self.detours += 1;
        self.canvas.add(entry.sets.iter(), &entry.words);
        true
    }

    pub fn keep_known(&mut self, since: Recording, known: &KnownMasks) {
        if since.detours == self.detours {
            let sets = self.sets[since.sets..].iter().map(|set| TokenSet::clone(set)).collect();
            let entry = Entry { mask_key: self.mask_key[..].into(), sets, words: self.words[since.words..].into() };
            self.views.insert(known, entry);
        }
    }

    /// Allows the tokens below `place` that stay inside a lexeme, and returns those that leave it, after at least one
    /// byte, for a byte of `follow`.
    #[inline]
    pub fn allow_inside(
        &mut self,
        reader: Reader<'_>,
        state: ReaderState,
        place: TrieNode<'a>,
        follow: ByteSet,
    ) -> &'a Exits {
        let split = self.split(reader, state, place, follow);
        self.add(&split.inside);
        &split.exits
    }

    /// Like [`Self::allow_inside`], but gives only the exits of the tokens that cannot also stay inside. The text
    /// before an exit is not kept.
    #[inline]
    pub fn allow_up_to_overruns(
        &mut self,
        reader: Reader<'_>,
        state: ReaderState,
        place: TrieNode<'a>,
        follow: ByteSet,
    ) -> impl Iterator<Item = TrieNode<'a>> + use<'a> {
        let key = SplitKey { overruns: true, ..SplitKey::new(reader, state, place, follow) };
        let split = self.splits.get(&key).unwrap_or_else(|| {
            self.splits.insert(key.clone(), overruns::shared(self.vocabulary, key, reader, state, place, follow))
        });
        self.add(&split.inside);
        split.exits.overruns(place)
    }

    /// The tokens that [`Self::allow_inside`] returns, without allowing any.
    pub fn exits(&self, reader: Reader<'_>, state: ReaderState, place: TrieNode<'a>, follow: ByteSet) -> &'a Exits {
        &self.split(reader, state, place, follow).exits
    }

    /// Whether so few tokens stay inside the lexeme that running each of them costs little.
    pub fn is_narrow(&self, reader: Reader<'_>, state: ReaderState, place: TrieNode<'a>, follow: ByteSet) -> bool {
        matches!(&self.split(reader, state, place, follow).inside, TokenSet::Sparse(words) if words.len() <= 4 * FEW_WORDS)
    }

    /// The most bytes that a token has inside the lexeme, or more.
    pub fn longest_inside(&self, reader: Reader<'_>, state: ReaderState, place: TrieNode<'a>, follow: ByteSet) -> u32 {
        self.split(reader, state, place, follow).longest
    }

    #[inline]
    fn split(&self, reader: Reader<'_>, state: ReaderState, place: TrieNode<'a>, follow: ByteSet) -> &'a Split {
        let key = SplitKey::new(reader, state, place, follow);
        match self.splits.get(&key) {
            Some(split) => split,
            None => self.splits.insert(key, Split::shared(self.vocabulary, reader, state, place, follow)),
        }
    }

    /// Allows the tokens that `find` gives for a number lexeme after `text`. They are kept for the next time.
    pub fn allow_digits(
        &mut self,
        lexeme: Identity,
        text: &[u8],
        place: TrieNode<'a>,
        find: impl FnOnce() -> Vec<TokenId>,
    ) {
        let mut padded = [0; 16];
        let Some(start) = padded.get_mut(..text.len()) else { return self.allow(&find()) };
        start.copy_from_slice(text);
        let key = SplitKey { place: place.key(), lexeme, state: LexemeState::Number(padded), overruns: false };
        let split = self.splits.get(&key).unwrap_or_else(|| {
            let split = MaskIndex::of(self.vocabulary).splits.get_or(key.clone(), || {
                let inside = TokenSet::from_tokens(find(), self.vocabulary.mask_words());
                let bytes = size_of::<Split>() + size_of::<Exits>() + inside.heap_bytes();
                (Arc::new(Split { inside, longest: place.height(), exits: Arc::default() }), bytes)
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
            TokenSet::Sparse(words) if words.len() <= FEW_WORDS => self.words.extend_from_slice(words),
            _ if latest.any(|known| known.address() == set.address()) => {}
            _ => self.sets.push(Cow::Borrowed(set)),
        }
    }

    /// Runs `add`, but leaves the tokens at and below `vetoed` as they were.
    pub fn except<T>(&mut self, vetoed: &[TrieNode<'a>], add: impl FnOnce(&mut Self) -> T) -> T {
        if vetoed.is_empty() {
            return add(self);
        }
        let mask = self.write();
        let tokens = vetoed.iter().flat_map(|place| place.all_tokens());
        let masked: Vec<TokenId> =
            tokens.copied().filter(|&token| mask[token as usize / 32] >> (token % 32) & 1 == 0).collect();
        let result = add(self);
        let mask = self.write();
        masked.into_iter().for_each(|token| mask[token as usize / 32] &= !(1 << (token % 32)));
        result
    }

    /// Moves what is listed into the mask.
    #[inline]
    fn write(&mut self) -> &mut [u32] {
        self.canvas.add(self.sets.iter().map(|set| &**set), self.words);
        self.sets.clear();
        self.words.clear();
        (self.recent, self.detours) = (0, self.detours + 1);
        self.canvas.words()
    }
}

impl Drop for MaskBuilder<'_> {
    #[inline]
    fn drop(&mut self) {
        self.write();
    }
}

/// A fork starts with none: the vocabulary still has them.
impl Clone for MaskCache {
    fn clone(&self) -> Self {
        Self::default()
    }
}
