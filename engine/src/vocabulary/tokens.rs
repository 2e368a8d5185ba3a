//! Flat storage for many short byte strings, and the table of tokens built on it.

use super::{TokenId, TokenKind, VocabularyError};

/// The most tokens in a vocabulary.
pub(super) const MAX_TOKENS: usize = 1 << 22;
/// The most bytes in one token.
pub(super) const MAX_TOKEN_BYTES: usize = u16::MAX as usize;
/// The most bytes in a `tokenizer.json`, in a GGUF file's metadata, or in all tokens together. Offsets fit in `u32`.
pub(super) const MAX_FILE_BYTES: usize = 512 << 20;

/// Byte strings in one buffer.
#[derive(Clone, Default)]
pub(super) struct Strings {
    bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl Strings {
    pub fn push(&mut self, string: &[u8]) {
        self.bytes.extend_from_slice(string);
        self.ends.push(self.bytes.len() as u32);
    }

    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start as usize..self.ends[index] as usize]
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn shrink_to_fit(&mut self) {
        self.bytes.shrink_to_fit();
        self.ends.shrink_to_fit();
    }
}

/// Every token's bytes and kind. No ordinary token is empty.
#[derive(Clone, Default)]
pub(super) struct Tokens {
    strings: Strings,
    kinds: Vec<TokenKind>,
}

impl Tokens {
    pub fn push(&mut self, bytes: &[u8], kind: TokenKind) -> Result<(), VocabularyError> {
        Self::check_count(self.len() + 1)?;
        if bytes.len() > MAX_TOKEN_BYTES {
            let message = format!("token {} is longer than the limit of {MAX_TOKEN_BYTES} bytes", self.len());
            return Err(VocabularyError::too_large(message));
        }
        if self.strings.bytes.len() + bytes.len() > MAX_FILE_BYTES {
            let message = format!("the tokens together are larger than the limit of {} MiB", MAX_FILE_BYTES >> 20);
            return Err(VocabularyError::too_large(message));
        }
        self.strings.push(bytes);
        // An empty token would be allowed everywhere and never move the output on.
        self.kinds.push(if bytes.is_empty() && kind == TokenKind::Ordinary { TokenKind::Unused } else { kind });
        Ok(())
    }

    pub fn check_count(count: usize) -> Result<(), VocabularyError> {
        if count > MAX_TOKENS {
            return Err(VocabularyError::too_large(format!("the vocabulary is past the limit of {MAX_TOKENS} tokens")));
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    #[inline]
    pub fn bytes(&self, token: TokenId) -> &[u8] {
        self.strings.get(token as usize)
    }

    #[inline]
    pub fn kind(&self, token: TokenId) -> Option<TokenKind> {
        self.kinds.get(token as usize).copied()
    }

    pub fn set_kind(&mut self, token: TokenId, kind: TokenKind) {
        self.kinds[token as usize] = kind;
    }

    pub fn is_ordinary(&self, token: TokenId) -> bool {
        self.kind(token) == Some(TokenKind::Ordinary)
    }

    pub fn of_kind(&self, kind: TokenKind) -> impl Iterator<Item = TokenId> {
        (0..).zip(&self.kinds).filter(move |(_, other)| **other == kind).map(|(token, _)| token)
    }

    /// Whether `run` is ordinary tokens that spell exactly `text`.
    pub fn spell(&self, run: &[TokenId], text: &[u8]) -> bool {
        let rest = run.iter().try_fold(text, |rest, &token| {
            if self.is_ordinary(token) { rest.strip_prefix(self.bytes(token)) } else { None }
        });
        rest.is_some_and(<[u8]>::is_empty)
    }

    /// 64-bit FNV-1a over each token's kind, length and bytes. Traces store it, so it must never change.
    pub fn fingerprint(&self, kind_of: &dyn Fn(TokenId) -> Option<TokenKind>) -> u64 {
        let mut hash = 0xcbf2_9ce4_8422_2325_u64;
        for (token, kind) in (0..).map_while(|token| Some((token, kind_of(token)?))) {
            let kind = match kind {
                TokenKind::Ordinary => 0,
                TokenKind::Special => 1,
                TokenKind::End => 2,
                TokenKind::Unused => 3,
            };
            let bytes = self.bytes(token);
            let [low, high] = (bytes.len() as u16).to_le_bytes();
            for &byte in [kind, low, high].iter().chain(bytes) {
                hash = (hash ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
            }
        }
        hash
    }

    pub fn shrink_to_fit(&mut self) {
        self.strings.shrink_to_fit();
        self.kinds.shrink_to_fit();
    }
}
