//! A vocabulary from a file of either kind. The caller does the reading.

use railmask_engine::{Vocabulary, VocabularyError};

const GGUF_MAGIC: &[u8] = b"GGUF";

/// Reads a `tokenizer.json`, or the start of a GGUF file.
pub fn read_vocabulary(bytes: &[u8]) -> Result<Vocabulary, VocabularyError> {
    if bytes.starts_with(GGUF_MAGIC) { Vocabulary::from_gguf(bytes) } else { Vocabulary::from_tokenizer_json(bytes) }
}

/// Whether [`read_vocabulary`] needs more of a file than `start`, if there is more. It needs no weights.
pub fn needs_more_of_file(start: &[u8]) -> bool {
    !start.starts_with(GGUF_MAGIC)
        || Vocabulary::gguf_header_len(start).is_err_and(|error| error.needs_bytes().is_some())
}
