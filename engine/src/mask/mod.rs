//! The mask algorithm, which is the same for every kind of constraint.
//!
//! ```text
//! mask = union, over the ways that the output can still go on, of
//!          the tokens that stay inside the current lexeme     cached with the vocabulary, and copied
//!        | the tokens that leave it                           few; run through the machine
//! ```
//!
//! A *lexeme* is a piece of the output that needs no stack: a string's content, a number, whitespace, a terminal. How
//! it divides the tokens into those two groups is its *split*. A split depends only on the vocabulary and on the
//! lexeme's content, so one cache serves every constraint, and the first mask of a new constraint is about as cheap as
//! any other.
//!
//! Read these files first, in this order:
//!
//! - `builder`: the [`MaskBuilder`], which a machine's `scan` drives while it walks the token trie.
//! - `split`: computes a split and caches it. The plain way is to walk the trie with the lexeme's automaton.
//! - `exits`: the tokens that leave a lexeme, in the forms in which a machine can run them.
//! - `token_set` and `writer`: the dense and sparse sets of tokens, and how they get into the caller's buffer.
//!
//! These make a split cheap to compute where a walk would visit most of the trie:
//!
//! - `slicer` decides most tokens 32 at a time, from the precomputed masks of `class_tables`, and reads the others with
//!   `table_reader`.
//! - `recent_masks` takes the short tokens from the mask of a similar state.
//! - `crossings` finds only those exits of a grammar's terminal that can add a token to the mask.
//!
//! These save the JSON machine from running the exits again:
//!
//! - `by_key` holds the whole masks of one constraint, each under a *mask key*. `reach` says how much of a state that
//!   key has to hold.
//! - `replay` holds the tokens that may close a string and go on, from one step of that string to the next.

mod builder;
mod by_key;
mod class_tables;
mod crossings;
mod exits;
pub(crate) mod logits;
mod reach;
mod recent_masks;
mod replay;
mod slicer;
mod split;
mod table_reader;
mod token_set;
mod writer;

use std::sync::Arc;

pub(crate) use builder::{MaskBuilder, MaskCache};
pub(crate) use by_key::MasksByKey;
use class_tables::ClassTables;
pub(crate) use exits::{LexemeExits, TextDependence};
pub(crate) use reach::TokenReach;
use recent_masks::RecentMasks;
pub(crate) use replay::ReplayKey;
use split::{SplitKey, TokenSplit};

use crate::Vocabulary;
use crate::automata::reader::Encoding;
use crate::util::bits::ByteSet;
use crate::util::memo::Memo;
use crate::vocabulary::trie::TrieNode;

/// The memory, for each vocabulary, for cached splits.
const SPLIT_CACHE_BYTES: usize = 96 << 20;
/// The memory, for each vocabulary, for the exits that several splits share.
const EXIT_CACHE_BYTES: usize = 48 << 20;

/// Names a subset of the exits of free text: the encoding, the bytes that may follow, and a bit for each exit.
type ExitsKey = (Encoding, ByteSet, Box<[u64]>);

/// The tables and the caches of masks that belong to one vocabulary.
struct MaskIndex {
    tables: ClassTables,
    reach: TokenReach,
    splits: Memo<SplitKey, Arc<TokenSplit>>,
    recent_masks: RecentMasks,
    exits: Memo<ExitsKey, Arc<LexemeExits>>,
}

impl MaskIndex {
    /// The index of a vocabulary, built on first use.
    #[inline]
    fn of(vocabulary: &Vocabulary) -> &Self {
        vocabulary.attachment(|| {
            let entries = vocabulary.usable().entries(vocabulary);
            Self {
                tables: ClassTables::new(&entries, vocabulary.mask_words()),
                reach: TokenReach::new(entries.iter().map(|entry| entry.0)),
                splits: Memo::new(SPLIT_CACHE_BYTES),
                recent_masks: RecentMasks::default(),
                exits: Memo::new(EXIT_CACHE_BYTES),
            }
        })
    }
}

/// Collects where tokens run past the end of a machine, for whatever comes after it.
#[derive(Default)]
pub(crate) struct MachineExits<'a> {
    /// The bytes that can come after the machine. Empty if nothing does.
    pub follow: ByteSet,
    /// The trie nodes at which the machine accepts and a token goes on.
    pub nodes: Vec<TrieNode<'a>>,
}
