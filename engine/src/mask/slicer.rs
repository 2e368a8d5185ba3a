//! Finds the tokens inside a broad lexeme, such as `[a-z ]+` or `.{0,80}`, without walking the whole trie.
//!
//! The vocabulary's [class tables](super::class_tables) accept or reject the tokens of each [slice](super::slices) 32 at
//! a time, and only the few in doubt are read.

use smallvec::SmallVec;

use super::char_classes::{CharClasses, WIDE};
use super::class_tables::{ClassTables, MAX_PREFIX_BYTES, Position};
use super::slices::{Analysis, Slice};
use super::split::SplitWalk;
use super::table_reader::TableReader;
use super::token_set::set_bit;
use super::{MaskIndex, words};
use crate::automata::decode::Decoder;
use crate::automata::dfa::UNBOUNDED;
use crate::automata::length_bounded::LengthBoundedState;
use crate::automata::reader::{Encoding, Reader, ReaderState};
use crate::util::bits::{self, ByteSet};
use crate::util::memory::Pool;
use crate::util::simd::widest;
use crate::vocabulary::trie::TrieNode;
use crate::{TokenId, Vocabulary};

/// Below a node with fewer tokens than this, a walk is as fast as the tables.
const MIN_NODE_TOKENS: usize = 800;
/// If a slice leaves more tokens than this in doubt, and more than it accepts, a walk of the trie is faster.
const MAX_DOUBTFUL_TOKENS: usize = 2_000;
const SPACE: ByteSet = ByteSet::of(b" ");

/// The bytes that lead to a node whose tokens the tables can tell from all others: a space or none, and then an ASCII
/// character or none.
pub(super) struct Prefix(SmallVec<[u8; MAX_PREFIX_BYTES]>);

impl Prefix {
    pub fn of(vocabulary: &Vocabulary, node: TrieNode<'_>) -> Option<Self> {
        let root = vocabulary.usable().root();
        (node.key().0 == root.key().0 && node.all_tokens().len() >= MIN_NODE_TOKENS).then_some(())?;
        let bytes = vocabulary.bytes(*node.all_tokens().last()?)?;
        let leads_there = |prefix: &&[u8]| {
            prefix.iter().try_fold(root, |at, &byte| at.child(byte)).is_some_and(|at| at.index() == node.index())
        };
        let prefix = (0..=MAX_PREFIX_BYTES).filter_map(|length| bytes.get(..length)).find(leads_there)?;
        matches!(prefix, [] | [..0x80] | [b' ', ..0x80]).then(|| Self(prefix.into()))
    }
}

/// The stems below one trie node, and the state of the lexeme there.
struct Stems<'a> {
    node: TrieNode<'a>,
    is_spaced: bool,
    /// Whether their first character lies before the node, and so outside the lexeme.
    is_begun: bool,
    at: LengthBoundedState,
    slices: Vec<Slice>,
}

/// The making of one mask.
struct Slicer<'a> {
    pool: &'a Pool,
    tables: &'a ClassTables,
    classes: &'a CharClasses,
    reader: Reader<'a>,
    mask: Vec<u32>,
    /// The tokens that have to be read.
    doubtful: Vec<TokenId>,
    scratch: Vec<u32>,
}

/// The mask of the tokens below `node` that stay inside the lexeme, or `None` where a walk of the trie is the better
/// way.
pub(super) fn inside(
    vocabulary: &Vocabulary,
    pool: &Pool,
    classes: &CharClasses,
    reader: Reader<'_>,
    at: LengthBoundedState,
    node: TrieNode<'_>,
    Prefix(prefix): &Prefix,
) -> Option<Vec<u32>> {
    let (tables, automaton) = (&MaskIndex::of(vocabulary).tables, reader.automaton);
    let literal = match reader.encoding {
        Encoding::Utf8 => ByteSet::ALL,
        Encoding::Json => ByteSet::range(b' ', u8::MAX).without(ByteSet::of(b"\"\\")),
        Encoding::SingleQuoted => ByteSet::range(b' ', u8::MAX).without(ByteSet::of(b"'\\")),
    };
    let is_bounded = automaton.length_window(at, node.height()) != (0, UNBOUNDED);
    let analysis = Analysis { automaton, classes, tables, literal, is_bounded, spare_rows: Default::default() };
    let stems = |node, is_spaced, at| {
        let wanted = if is_spaced { ByteSet::ALL } else { ByteSet::ALL.without(SPACE) };
        Stems { node, is_spaced, is_begun: false, at, slices: analysis.slices(at, node, wanted) }
    };
    let space = node.child(b' ').filter(|_| prefix.is_empty()).zip(automaton.next(at, b' '.into()));
    let own = match prefix[..] {
        [] | [b' '] => stems(node, !prefix.is_empty(), at),
        [_, first] | [first] => {
            let slices = Vec::from_iter(analysis.slice_after(first, at));
            Stems { node, is_spaced: prefix.len() == 2, is_begun: true, at, slices }
        }
        _ => return None,
    };
    let parts = [Some(own), space.map(|(node, at)| stems(node, true, at))];
    let slices = || parts.iter().flatten().flat_map(|stems| &stems.slices);
    slices().next()?;

    let [mask, scratch] = [(); 2].map(|()| vec![0; vocabulary.mask_words()]);
    let mut slicer = Slicer { pool, tables, classes, reader, mask, doubtful: Vec::new(), scratch };
    parts.iter().flatten().for_each(|stems| slicer.add_stems(stems));
    let Slicer { mut mask, doubtful, .. } = slicer;
    space.iter().flat_map(|space| space.0.tokens()).for_each(|&token| set_bit(&mut mask, token));

    let has_wide = |slice: &Slice| !slice.first.union(slice.safe).union(slice.doubtful).intersection(WIDE).is_empty();
    let unfinished = if classes.divides_wide() && slices().any(has_wide) { &tables.unfinished[..] } else { &[] };
    let escaped = if reader.encoding == Encoding::Utf8 { &[] } else { &tables.escaped[..] };
    let mut table_reader = TableReader::new(reader, at);
    for &token in [&doubtful, unfinished, escaped].into_iter().flatten() {
        if !words::is_set(&mask, token)
            && let Some(bytes) = vocabulary.bytes(token)
            && bytes.iter().zip(prefix).all(|pair| pair.0 == pair.1)
            && bytes.get(prefix.len()..).is_some_and(|rest| table_reader.read(rest).is_some())
        {
            set_bit(&mut mask, token);
        }
    }
    node.tokens().iter().for_each(|&token| words::set(&mut mask, token, false));
    Some(mask)
}

impl Slicer<'_> {
    /// Decides the stems of each slice by tables, and the others by a walk. Those with an escape may be left out.
    fn add_stems(&mut self, stems: &Stems<'_>) {
        let state = ReaderState { at: stems.at, decoder: Decoder::Idle };
        let (mut sliced, mut walked) = (ByteSet::EMPTY, ByteSet::EMPTY);
        if !stems.is_spaced && !stems.is_begun {
            sliced = SPACE;
        }
        if self.reader.encoding != Encoding::Utf8 {
            sliced.insert(b'\\');
        }
        for slice in &stems.slices {
            let has_wide = !slice.first.intersection(WIDE).is_empty();
            let bytes = if has_wide { slice.first.union(WIDE) } else { slice.first };
            let list = if self.add_slice(stems, slice) { &mut sliced } else { &mut walked };
            *list = list.union(if stems.is_begun { ByteSet::ALL } else { bytes });
        }
        let filter = self.reader.next_bytes(state).without(sliced.without(walked));
        for token in SplitWalk::run(self.reader, state, stems.node, filter, ByteSet::EMPTY).inside {
            set_bit(&mut self.mask, token);
        }
    }

    /// Adds the tokens that the slice accepts, and lists those that it leaves in doubt. Returns `false` in place of
    /// that list if a walk is the faster way to the rest.
    fn add_slice(&mut self, stems: &Stems<'_>, slice: &Slice) -> bool {
        let Self { tables, classes, pool, .. } = *self;
        let having = |position, set| classes.tokens_having(tables, pool, position, set);
        let (first, risky, doubtful) = (
            having(Position::First, slice.first),
            having(Position::Later, classes.all().without(slice.safe)),
            having(Position::Later, slice.doubtful),
        );
        let automaton = self.reader.automaton;
        let room = automaton.max.saturating_sub(stems.at.length).min(automaton.dfa.longest(stems.at.state));
        let [short, not_too_long, fitting] = [(slice.run, 1), (slice.longest_run, 1), (room, stems.is_begun.into())]
            .map(|(chars, more)| tables.at_most(chars.saturating_add(more)));
        let masks = [&first, &*tables.spaced, &risky, &doubtful, short, not_too_long, fitting];
        let (mask, unsure) = (&mut self.mask[..], &mut self.scratch[..]);
        let (words_accepted, words_in_doubt) = widest(
            #[inline(always)]
            || sweep(mask, unsure, masks, stems.is_spaced),
        );
        if words_in_doubt == 0 {
            return true;
        }
        let count = words::count(unsure);
        if count > MAX_DOUBTFUL_TOKENS && words_in_doubt > words_accepted {
            return false;
        }
        self.doubtful.reserve(count);
        for (at, &word) in (0..).zip(&*unsure).filter(|entry| *entry.1 != 0) {
            bits::ones_of(word.into()).for_each(|bit| self.doubtful.push(at * 32 + bit as TokenId));
        }
        true
    }
}

/// Adds to `mask` the tokens that a slice accepts, and writes to `unsure` those that it leaves in doubt. Returns how many
/// words have one of each.
#[inline(always)]
fn sweep(mask: &mut [u32], unsure: &mut [u32], masks: [&[u32]; 7], is_spaced: bool) -> (u32, u32) {
    let (words, flip) = (mask.len(), if is_spaced { 0 } else { u32::MAX });
    let [first, spaced, risky, doubtful, short, not_too_long, fitting] = masks;
    let (first, spaced, risky, doubtful) = (&first[..words], &spaced[..words], &risky[..words], &doubtful[..words]);
    let (short, not_too_long, fitting) = (&short[..words], &not_too_long[..words], &fitting[..words]);
    let (unsure, mut counts) = (&mut unsure[..words], (0, 0));
    for at in 0..words {
        let own = first[at] & (spaced[at] ^ flip);
        let accepted = own & !risky[at] & short[at];
        let in_doubt = own & fitting[at] & (doubtful[at] | !short[at] & not_too_long[at]);
        (mask[at], unsure[at]) = (mask[at] | accepted, in_doubt);
        counts = (counts.0 + u32::from(accepted != 0), counts.1 + u32::from(in_doubt != 0));
    }
    counts
}
