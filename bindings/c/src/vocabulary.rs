//! `railmask_vocabulary`.

use std::ffi::c_char;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};

use railmask_decode::{needs_more_of_file, read_vocabulary};
use railmask_engine as engine;

use crate::arguments::{array, free, give, handle, lend, returning, string};
use crate::error::{Error, ErrorKind, Result, guarded};

/// The first read of a file, which holds the whole header of most models.
const FIRST_READ: usize = 4 << 20;
const MAX_FILE_BYTES: usize = 256 << 20;

/// A model's tokens as bytes. Make it once for a model.
pub struct Vocabulary(pub(crate) engine::Vocabulary);

/// What a token is for.
#[repr(C)]
#[allow(dead_code, reason = "it is for the header; C may pass any number, so a kind is read as one")]
pub enum TokenKind {
    /// It writes its bytes.
    RailmaskTokenOrdinary = 0,
    /// It is a control token, and its bytes are its name.
    RailmaskTokenSpecial = 1,
    /// It is a special token that ends generation.
    RailmaskTokenEnd = 2,
    /// It is never allowed.
    RailmaskTokenUnused = 3,
}

/// One token, for `railmask_vocabulary_new`.
#[repr(C)]
pub struct Token {
    pub bytes: *const c_char,
    pub len: usize,
    /// A `railmask_token_kind`.
    pub kind: u32,
}

/// Reads a `tokenizer.json`, or the start of a GGUF file. A `tokenizer.json` does not say which tokens end generation,
/// so the usual names are recognised.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_vocabulary_from_file(path: *const c_char, out: *mut *mut Vocabulary) -> *mut Error {
    let work = || {
        let path = unsafe { string(path, "path") }?;
        let unusable = |cause: &dyn Display| Error::new(ErrorKind::RailmaskErrorVocabulary, format!("{path}: {cause}"));
        let bytes = read_start(path).map_err(|error| unusable(&error))?;
        Ok(give(Vocabulary(read_vocabulary(&bytes).map_err(|error| unusable(&error))?)))
    };
    unsafe { returning(out, work) }
}

/// As `railmask_vocabulary_from_file`, for a file's contents.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_vocabulary_from_bytes(
    bytes: *const c_char,
    len: usize,
    out: *mut *mut Vocabulary,
) -> *mut Error {
    unsafe { returning(out, || Ok(give(Vocabulary(read_vocabulary(array(bytes.cast(), len, "bytes")?)?)))) }
}

/// A vocabulary of these tokens, with ids from 0. Its forced tokens are cut by longest match.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_vocabulary_new(
    tokens: *const Token,
    count: usize,
    out: *mut *mut Vocabulary,
) -> *mut Error {
    use engine::TokenKind::{End, Ordinary, Special, Unused};
    let read = |(id, token): (usize, &Token)| {
        let unknown = || Error::argument(format!("`tokens[{id}].kind` is {}, not a railmask_token_kind", token.kind));
        let kind = *[Ordinary, Special, End, Unused].get(token.kind as usize).ok_or_else(unknown)?;
        Ok((unsafe { array(token.bytes.cast(), token.len, &format!("tokens[{id}].bytes")) }?.to_vec(), kind))
    };
    let work = || {
        let tokens = unsafe { array(tokens, count, "tokens") }?.iter().enumerate().map(read);
        Ok(give(Vocabulary(engine::Vocabulary::new(tokens.collect::<Result<Vec<_>>>()?)?)))
    };
    unsafe { returning(out, work) }
}

/// Another vocabulary, in which exactly these tokens end generation. If they are special, the two share their tables.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_vocabulary_with_end_tokens(
    vocabulary: *const Vocabulary,
    tokens: *const u32,
    count: usize,
    out: *mut *mut Vocabulary,
) -> *mut Error {
    let work = || {
        let (vocabulary, tokens) = unsafe { (handle(vocabulary, "vocabulary")?, array(tokens, count, "tokens")?) };
        Ok(give(Vocabulary(vocabulary.0.clone().with_end_tokens(tokens)?)))
    };
    unsafe { returning(out, work) }
}

/// Builds now the tables that the first guide would otherwise wait for.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_vocabulary_prepare(vocabulary: *const Vocabulary) -> *mut Error {
    guarded(|| unsafe { handle(vocabulary, "vocabulary") }.map(|vocabulary| vocabulary.0.prepare()))
}

/// The number of tokens.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_vocabulary_size(vocabulary: *const Vocabulary) -> usize {
    unsafe { vocabulary.as_ref() }.map_or(0, |vocabulary| vocabulary.0.len())
}

/// The number of words in a mask.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_vocabulary_mask_words(vocabulary: *const Vocabulary) -> usize {
    unsafe { vocabulary.as_ref() }.map_or(0, |vocabulary| vocabulary.0.mask_words())
}

/// The tokens that end generation. They last as long as the vocabulary.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_vocabulary_end_tokens(
    vocabulary: *const Vocabulary,
    count: *mut usize,
) -> *const u32 {
    unsafe { lend(vocabulary.as_ref().map(|vocabulary| vocabulary.0.end_tokens()), count) }
}

/// A token's bytes, with no NUL after them; NULL past the last id. They last as long as the vocabulary.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_vocabulary_token_bytes(
    vocabulary: *const Vocabulary,
    token: u32,
    len: *mut usize,
) -> *const c_char {
    unsafe { lend(vocabulary.as_ref().and_then(|vocabulary| vocabulary.0.bytes(token)), len) }.cast()
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn railmask_vocabulary_free(vocabulary: *mut Vocabulary) {
    unsafe { free(vocabulary) }
}

/// All of a `tokenizer.json`, or enough of a GGUF file for its header.
fn read_start(path: &str) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    while file.by_ref().take(bytes.len().max(FIRST_READ) as u64).read_to_end(&mut bytes)? > 0 {
        if !needs_more_of_file(&bytes) {
            break;
        } else if bytes.len() >= MAX_FILE_BYTES {
            return Err(io::Error::other("a tokenizer.json, or the header of a GGUF file, must be under 256 MiB"));
        }
    }
    Ok(bytes)
}
