//! The mask algorithm, which is the same for every kind of constraint.
//!
//! ```text
//! mask = union, over the ways that the output can still go on, of
//!          the tokens that stay inside the current lexeme     cached with the vocabulary, and copied
//!        | the tokens that leave it                           few; run through the machine
//! ```
//!
//! A machine's `scan` drives a [`MaskBuilder`] (`builder`), which asks how the current lexeme divides the vocabulary
//! (`split`). That answer depends only on the vocabulary and on the lexeme's content, so one cache serves every
//! constraint, and the first mask of a new constraint is about as cheap as any other.

mod broad;
mod builder;
mod canvas;
mod exits;
mod known;
mod neighbours;
mod overruns;
mod reach;
mod replay;
mod split;
mod table_reader;
mod tables;
mod token_set;

use std::sync::Arc;

pub(crate) use builder::{MaskBuilder, MaskCache};
pub(crate) use exits::{Exits, Guard};
pub(crate) use known::KnownMasks;
use neighbours::Neighbours;
pub(crate) use reach::Reach;
pub(crate) use replay::ReplayKey;
use split::{Split, SplitKey};
use tables::Tables;

use crate::Vocabulary;
use crate::automata::reader::Encoding;
use crate::util::bits::ByteSet;
use crate::util::memo::Memo;
use crate::vocabulary::trie::TrieNode;

/// The memory for cached masks and for the exits that they share, for each vocabulary.
const SPLIT_CACHE_BYTES: usize = 96 << 20;
const EXIT_CACHE_BYTES: usize = 48 << 20;

/// Which exits of free text a lexeme has, in some encoding and before some bytes.
type ExitsKey = (Encoding, ByteSet, Box<[u64]>);

/// The tables and the caches of masks that belong to one vocabulary.
struct MaskIndex {
    tables: Tables,
    reach: Reach,
    splits: Memo<SplitKey, Arc<Split>>,
    neighbours: Neighbours,
    exits: Memo<ExitsKey, Arc<Exits>>,
}

impl MaskIndex {
    /// The index of a vocabulary, built on first use.
    #[inline]
    fn of(vocabulary: &Vocabulary) -> &Self {
        vocabulary.attachment(|| {
            let entries = vocabulary.usable().entries(vocabulary);
            Self {
                tables: Tables::new(&entries, vocabulary.mask_words()),
                reach: Reach::new(entries.iter().map(|entry| entry.0)),
                splits: Memo::new(SPLIT_CACHE_BYTES),
                neighbours: Neighbours::default(),
                exits: Memo::new(EXIT_CACHE_BYTES),
            }
        })
    }
}

/// Collects where tokens run past the end of a machine, for whatever comes after it.
#[derive(Default)]
pub(crate) struct Leaving<'a> {
    /// The bytes that can come after the machine. Empty if nothing does.
    pub follow: ByteSet,
    /// Places at which the machine accepts and a token goes on.
    pub places: Vec<TrieNode<'a>>,
}
