//! The mask algorithm, which is the same for every kind of constraint.
//!
//! ```text
//! mask = union, over the ways that the output can still go on, of
//!          the tokens that stay inside the current lexeme     cached by the compiler, and copied
//!        | the tokens that leave it                           few; run through the machine
//! ```
//!
//! A *lexeme* is a piece of the output that needs no stack: a string's content, a number, whitespace, a terminal. How
//! it divides the tokens into those two groups is its *split*. A split depends only on the vocabulary and on the
//! lexeme's content, so one cache serves every constraint of a compiler, and the first mask of a new constraint is
//! about as cheap as any other.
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
//!   `table_reader`. `slices` works out from the automaton, seen through its `char_classes`, which masks decide what.
//! - `crossings` finds only those exits of a grammar's terminal that can add a token to the mask.
//!
//! These save the JSON machine from running the exits again:
//!
//! - `by_key` holds the whole masks of one constraint, each under a *mask key*. `reach` says how much of a state that
//!   key has to hold.
//! - `replay` holds the tokens that may close a string and go on, from one step of that string to the next.
//!
//! `plain_tokens` spares a budget the walk of the whole trie inside a string.

mod builder;
mod by_key;
mod char_classes;
mod class_tables;
mod crossings;
mod exits;
pub(crate) mod logits;
mod plain_tokens;
mod reach;
mod replay;
mod slicer;
mod slices;
mod split;
mod table_reader;
mod token_set;
pub(crate) mod words;
mod writer;

use std::sync::Arc;

pub(crate) use builder::{MaskBuilder, MaskCache};
pub(crate) use by_key::MasksByKey;
use class_tables::ClassTables;
pub(crate) use crossings::Crossings;
pub(crate) use exits::{LexemeExits, TextDependence, merged_rests};
pub(crate) use plain_tokens::PlainTokens;
pub(crate) use reach::TokenReach;
pub(crate) use replay::ReplayKey;
pub(crate) use token_set::TokenSet;

use crate::Vocabulary;
use crate::util::bits::ByteSet;
use crate::vocabulary::trie::{Trie, TrieNode};

/// The tables of masks that belong to one vocabulary. Their size is fixed; all that grows is in the cache of a
/// compiler.
struct MaskIndex {
    tables: ClassTables,
    reach: TokenReach,
}

impl MaskIndex {
    /// The index of a vocabulary, built on first use.
    #[inline]
    fn of(vocabulary: &Vocabulary) -> &Self {
        vocabulary.attachment(|| {
            let entries = vocabulary.usable().entries(vocabulary);
            Self {
                tables: ClassTables::new(&entries, vocabulary.mask_words()),
                reach: TokenReach::new(entries.iter().map(|entry| entry.0), vocabulary.usable().alphabet()),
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
    /// More such nodes, by their indices in tries that a cache may drop at any time.
    pub held: Vec<(Arc<Trie>, u32)>,
}

impl<'a> MachineExits<'a> {
    /// Adds a node of `trie`, or else of the trie in which the scan began at `start`. That node itself is no exit.
    pub fn add(&mut self, trie: Option<&Arc<Trie>>, node: u32, start: TrieNode<'a>) {
        match trie {
            Some(trie) => self.held.push((trie.clone(), node)),
            None => self.nodes.extend((node != start.index()).then_some(start.at(node))),
        }
    }
}
