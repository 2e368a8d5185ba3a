//! The characters that a vocabulary can write. Some vocabularies have no token for certain bytes.

use std::sync::{Arc, LazyLock};

use crate::automata::decode::lead_byte;
use crate::automata::dfa::{Dfa, LAST_CHAR, Language};
use crate::util::bits::ByteSet;
use crate::util::context::CompileContext;
use crate::util::memo::Identity;
use crate::util::sort::CompactSort;

/// The characters that a vocabulary can write. A constraint is restricted to them, so that it has no dead ends.
#[derive(Debug)]
pub(crate) struct Alphabet {
    identity: Identity,
    /// The bytes that are tokens by themselves.
    bytes: ByteSet,
    /// Every text of writable characters: one state, with an edge for each range of them.
    texts: Language,
}

impl Alphabet {
    /// A character is writable if it is a token, or if each of its bytes is.
    pub fn new<'a>(tokens: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut alphabet = Self { identity: Identity::fresh(), bytes: ByteSet::EMPTY, texts: None };
        let mut ranges = Vec::new();
        for token in tokens.filter(|token| token.len() <= 4) {
            let mut chars = str::from_utf8(token).unwrap_or_default().chars();
            if let (Some(char), None) = (chars.next(), chars.next()) {
                ranges.push((u32::from(char), u32::from(char)));
            }
            if let [byte] = token {
                alphabet.bytes.insert(*byte);
            }
        }
        if alphabet.has_partial_characters() {
            let blocks = (0x80..=LAST_CHAR).step_by(64).filter(|&first| alphabet.bytes.contains(lead_byte(first)));
            ranges.extend(blocks.map(|first| (first, first + 63)));
        }
        ranges.compact_sort();
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1 + 1;
            kept.1 = if touches { kept.1.max(next.1) } else { kept.1 };
            touches
        });
        let texts = Dfa::explore(&CompileContext::built_in(), (), |(), moves| {
            moves.extend(ranges.iter().map(|&(lo, hi)| (lo, hi, ())));
            Ok(true)
        });
        Self { texts: texts.unwrap_or_default(), ..alphabet }
    }

    /// The alphabet of a text that is checked with no vocabulary.
    pub fn complete() -> &'static Arc<Self> {
        static COMPLETE: LazyLock<Arc<Alphabet>> = LazyLock::new(|| {
            Arc::new(Alphabet { identity: Identity::fresh(), bytes: ByteSet::ALL, texts: Some(Dfa::any()) })
        });
        &COMPLETE
    }

    pub fn identity(&self) -> Identity {
        self.identity
    }

    /// Whether a token may stop inside a character: only if every byte that could continue it is a token.
    pub fn has_partial_characters(&self) -> bool {
        ByteSet::range(0x80, 0xBF).without(self.bytes).is_empty()
    }

    /// The bytes of `needed` that are not tokens.
    pub fn lacks(&self, needed: ByteSet) -> ByteSet {
        needed.without(self.bytes)
    }

    pub fn spells(&self, char: u32) -> bool {
        self.texts.as_ref().is_some_and(|texts| texts.next(Dfa::START, char).is_some())
    }

    pub fn texts(&self) -> &Language {
        &self.texts
    }

    /// Whether each edge of `dfa`, or of its threads, has a writable character, so that no state is a dead end.
    pub fn can_follow_every_edge(&self, dfa: &Dfa) -> bool {
        self.texts.as_ref().is_some_and(|texts| {
            texts.is_any() || dfa.ranges().all(|(lo, hi)| texts.edges_within(Dfa::START, lo, hi).next().is_some())
        })
    }
}
