//! The tokens that a JSON string with no pattern can tell apart only by their length.

use std::sync::Arc;

use crate::util::memory::Pool;
use crate::vocabulary::trie::Trie;
use crate::{TokenId, Vocabulary};

/// About the bytes that a trie takes for each byte of its tokens.
const TRIE_BYTES_PER_BYTE: usize = 24;

/// A vocabulary, divided into *plain* tokens and the few others. A plain token is whole characters that JSON does not
/// escape.
pub(crate) struct PlainTokens {
    /// The plain tokens of one character, then those of two, and so on.
    pub by_length: Vec<Vec<TokenId>>,
    pub others: Trie,
}

impl PlainTokens {
    /// From the cache in `pool`, or computed.
    pub fn shared(vocabulary: &Vocabulary, pool: &Pool) -> Arc<Self> {
        pool.get_or(("plain tokens", vocabulary.usable().root().key()), || {
            let (mut by_length, mut others, mut heap_bytes) = (Vec::new(), Vec::new(), 0);
            for (bytes, token) in vocabulary.usable().entries(vocabulary) {
                let is_unescaped = bytes.iter().all(|byte| !matches!(byte, ..b' ' | b'"' | b'\\'));
                match str::from_utf8(bytes).map(|text| text.chars().count()) {
                    Ok(length @ 1..) if is_unescaped => {
                        by_length.resize(by_length.len().max(length), Vec::new());
                        by_length[length - 1].push(token);
                        heap_bytes += 2 * size_of::<TokenId>();
                    }
                    _ => {
                        others.push((bytes, token));
                        heap_bytes += TRIE_BYTES_PER_BYTE * bytes.len();
                    }
                }
            }
            (Arc::new(Self { by_length, others: Trie::new(others) }), heap_bytes)
        })
    }
}
