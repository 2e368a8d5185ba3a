//! A model's tokens as bytes.
//!
//! Loading computes only each token's bytes and kind. The trie of the tokens (`usable`) and the tables that turn text
//! into tokens (`tokenizer`) are built on first use.

mod decoder;
mod error;
mod gguf;
mod piece;
mod roles;
#[cfg(test)]
mod tests;
mod tokenizer;
mod tokenizer_json;
mod tokens;
pub(crate) mod trie;
mod usable;

use std::any::Any;
use std::fmt;
use std::sync::{Arc, OnceLock};

pub use decoder::TextDecoder;
pub use error::{VocabularyError, VocabularyErrorKind};
use tokenizer::{Tokenizer, TokenizerConfig};
use tokens::Tokens;
use trie::{Trie, TrieNode};
use usable::{MAX_TOKEN_LEN, UsableTokens};

use crate::util::context::CompileContext;
use crate::util::memory::Charge;
use crate::util::sort::CompactSort;
use crate::{CompileError, CompileErrorKind, Diagnostic};

/// With [`TABLE_BYTES_PER_BYTE`]: an estimate of a vocabulary's memory once its trie, its tables of masks and its
/// tokenizer are built.
const TABLE_BYTES_PER_TOKEN: usize = 160;
/// What is added to that estimate for each byte of each token.
const TABLE_BYTES_PER_BYTE: usize = 16;

/// A token's index in its vocabulary.
pub type TokenId = u32;

/// What a token is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum TokenKind {
    /// Text, at least one byte of it. Added tokens that are not control tokens, such as `<think>`, are text too.
    Ordinary,
    /// A control token. Its bytes are its name; it is allowed only where a constraint names it.
    Special,
    /// A special token that ends generation.
    End,
    /// A reserved or padding id. Never allowed.
    Unused,
}

/// A model's tokens. Build it once for a model and share it: clones are cheap.
///
/// ```
/// use railmask_engine::{TokenKind, Vocabulary};
///
/// let text = ["a", "b", "ab"].map(|text| (text.into(), TokenKind::Ordinary));
/// let vocabulary = Vocabulary::new(text.into_iter().chain([("</s>".into(), TokenKind::End)]))?;
/// assert_eq!(vocabulary.tokenize(b"aab")?, [0, 2]);
/// assert_eq!(vocabulary.end_tokens(), [3]);
/// # Ok::<(), railmask_engine::VocabularyError>(())
/// ```
#[derive(Clone)]
pub struct Vocabulary {
    shared: Arc<Shared>,
    /// The caller's tokenizer. It is outside `shared`, so that setting it keeps the tables that have been built.
    own_tokenizer: Option<Arc<OwnTokenizer>>,
    /// The caller's end tokens, if they differ from those in `shared`. None of them is ordinary there.
    own_end_tokens: Option<Arc<OwnEndTokens>>,
}

struct OwnEndTokens {
    /// In ascending order.
    tokens: Vec<TokenId>,
    fingerprint: OnceLock<u64>,
}

impl OwnEndTokens {
    #[cold]
    fn kind_of_special(&self, token: TokenId) -> TokenKind {
        if self.tokens.contains(&token) { TokenKind::End } else { TokenKind::Special }
    }
}

type OwnTokenizer = dyn Fn(&[u8]) -> Vec<TokenId> + Send + Sync;

/// What the clones of a [`Vocabulary`] share.
struct Shared {
    tokens: Tokens,
    end_tokens: Vec<TokenId>,
    /// The special and end tokens, ordered by name and then by id.
    special_tokens: Vec<TokenId>,
    fingerprint: u64,
    config: Arc<TokenizerConfig>,
    tokenizer: OnceLock<Tokenizer>,
    usable: OnceLock<UsableTokens>,
    markers: OnceLock<Trie>,
    attachment: OnceLock<Box<dyn Any + Send + Sync>>,
    /// Set for a vocabulary that a compiler has made, and so counts.
    charge: OnceLock<Charge>,
}

impl Vocabulary {
    /// A vocabulary of these tokens, with ids from 0. An ordinary token with no bytes becomes [`TokenKind::Unused`].
    ///
    /// It tokenises by longest match, unless it is given the model's tokenizer with [`Self::with_tokenizer`].
    pub fn new(tokens: impl IntoIterator<Item = (Vec<u8>, TokenKind)>) -> Result<Self, VocabularyError> {
        let mut table = Tokens::default();
        for (bytes, kind) in tokens {
            table.push(&bytes, kind)?;
        }
        Self::assemble(table, TokenizerConfig::default())
    }

    /// Reads a Hugging Face `tokenizer.json`: byte-level BPE, or SentencePiece (BPE or Unigram).
    ///
    /// The file does not say which tokens end generation. The usual names are recognised, as llama.cpp recognises
    /// them; if the model's is unusual, [`Self::end_tokens`] is empty until [`Self::with_end_tokens`] sets it.
    pub fn from_tokenizer_json(json: &[u8]) -> Result<Self, VocabularyError> {
        let (tokens, config) = tokenizer_json::read(json)?;
        Self::assemble(tokens, config)
    }

    /// Reads the metadata of a GGUF file. Each token gets the bytes and the kind that llama.cpp gives it.
    ///
    /// `header` may be the whole file or only its start. If it ends too soon, the error's
    /// [`needs_bytes`](VocabularyError::needs_bytes) says so.
    pub fn from_gguf(header: &[u8]) -> Result<Self, VocabularyError> {
        let (tokens, config) = gguf::read(header)?;
        Self::assemble(tokens, config)
    }

    /// How many bytes of a GGUF file [`Self::from_gguf`] reads, found without decoding any token.
    ///
    /// The format does not store this number, so `start` must already hold them all; otherwise the error's
    /// [`needs_bytes`](VocabularyError::needs_bytes) gives a lower bound.
    pub fn gguf_header_len(start: &[u8]) -> Result<usize, VocabularyError> {
        gguf::header_len(start)
    }

    fn assemble(mut tokens: Tokens, config: impl Into<Arc<TokenizerConfig>>) -> Result<Self, VocabularyError> {
        if tokens.of_kind(TokenKind::Ordinary).next().is_none() {
            return Err(VocabularyError::malformed("the vocabulary has no ordinary tokens"));
        }
        tokens.shrink_to_fit();
        let end_tokens: Vec<_> = tokens.of_kind(TokenKind::End).collect();
        let mut special_tokens: Vec<_> = tokens.of_kind(TokenKind::Special).chain(end_tokens.clone()).collect();
        special_tokens.compact_sort_by_key(|&token| (tokens.bytes(token), token));
        let shared = Shared {
            fingerprint: tokens.fingerprint(&|token| tokens.kind(token)),
            tokens,
            end_tokens,
            special_tokens,
            config: config.into(),
            tokenizer: OnceLock::new(),
            usable: OnceLock::new(),
            markers: OnceLock::new(),
            attachment: OnceLock::new(),
            charge: OnceLock::new(),
        };
        Ok(Self { shared: Arc::new(shared), own_tokenizer: None, own_end_tokens: None })
    }

    /// The same vocabulary in which exactly these tokens end generation. The former end tokens become special.
    ///
    /// If they are all special or end tokens, the result shares all tables and caches with `self`, so each guide can
    /// have end tokens of its own. With any other token it is a new vocabulary, which builds its own tables: keep that
    /// for reuse, or let [`Compiler::with_end_tokens`](crate::Compiler::with_end_tokens) do so.
    pub fn with_end_tokens(self, tokens: &[TokenId]) -> Result<Self, VocabularyError> {
        if self.are_special(tokens) {
            let mut tokens = tokens.to_vec();
            tokens.compact_sort();
            tokens.dedup();
            let differ = tokens != self.shared.end_tokens;
            let own_end_tokens = differ.then(|| Arc::new(OwnEndTokens { tokens, fingerprint: OnceLock::new() }));
            return Ok(Self { own_end_tokens, ..self });
        }
        let mut table = self.shared.tokens.clone();
        for &token in &self.shared.end_tokens {
            table.set_kind(token, TokenKind::Special);
        }
        for &token in tokens {
            if self.kind(token).is_none() {
                let message = format!("end token {token} is not in the vocabulary, which has {} tokens", self.len());
                return Err(VocabularyError::new(VocabularyErrorKind::UnknownToken, message));
            }
            table.set_kind(token, TokenKind::End);
        }
        Ok(Self { own_tokenizer: self.own_tokenizer, ..Self::assemble(table, self.shared.config.clone())? })
    }

    /// The same vocabulary in which the special tokens with the usual names, such as `<|im_end|>`, end generation. The
    /// loaders do this themselves.
    pub fn with_usual_end_tokens(self) -> Result<Self, VocabularyError> {
        let names = self.shared.special_tokens.iter().map(|&token| (token, self.shared.tokens.bytes(token)));
        let ends = roles::usual_end_tokens(self.len(), names);
        self.with_end_tokens(&ends)
    }

    fn are_special(&self, tokens: &[TokenId]) -> bool {
        tokens.iter().all(|&token| matches!(self.kind(token), Some(TokenKind::Special | TokenKind::End)))
    }

    /// [`Self::with_end_tokens`], where a new vocabulary is cached and counted by the compiler.
    pub(crate) fn with_end_tokens_within(
        &self,
        cx: &CompileContext<'_>,
        tokens: &[TokenId],
    ) -> Result<Self, CompileError> {
        let build = |tokens: &[TokenId]| {
            let refusal = |error: VocabularyError| Diagnostic::new(error.to_string());
            let vocabulary = self.clone().with_end_tokens(tokens);
            vocabulary.map_err(|error| CompileError::new(CompileErrorKind::Malformed, refusal(error)))
        };
        if self.are_special(tokens) {
            return build(tokens);
        }
        let mut tokens = tokens.to_vec();
        tokens.compact_sort();
        tokens.dedup();
        let shared = cx.cached(("vocabulary", self.usable().alphabet().identity(), &tokens), || {
            let text: usize = (0..self.len() as TokenId).map(|token| self.shared.tokens.bytes(token).len()).sum();
            let charge = cx.charge(self.len() * TABLE_BYTES_PER_TOKEN + text * TABLE_BYTES_PER_BYTE);
            let (charge, shared) = (charge.map_err(CompileError::too_large)?, build(&tokens)?.shared);
            shared.charge.get_or_init(|| charge);
            Ok::<_, CompileError>(shared)
        })?;
        Ok(Self { shared, own_tokenizer: self.own_tokenizer.clone(), own_end_tokens: None })
    }

    /// The same vocabulary with the caller's tokenizer behind [`Self::tokenize`].
    ///
    /// Each answer is checked. One that is not a run of ordinary tokens spelling exactly the text (a space was added,
    /// say) is dropped for the built-in tokenizer's.
    pub fn with_tokenizer(self, tokenize: impl Fn(&[u8]) -> Vec<TokenId> + Send + Sync + 'static) -> Self {
        Self { own_tokenizer: Some(Arc::new(tokenize)), ..self }
    }

    /// The number of tokens, of all kinds.
    #[allow(clippy::len_without_is_empty, reason = "a vocabulary is never empty")]
    pub fn len(&self) -> usize {
        self.shared.tokens.len()
    }

    /// The number of `u32` words in a mask.
    pub fn mask_words(&self) -> usize {
        self.len().div_ceil(32)
    }

    /// A token's bytes, which need not be whole characters; for a special token, its name. `None` past the last id.
    #[inline]
    pub fn bytes(&self, token: TokenId) -> Option<&[u8]> {
        self.shared.tokens.kind(token).map(|_| self.shared.tokens.bytes(token))
    }

    /// A token's kind. `None` past the last id.
    #[inline]
    pub fn kind(&self, token: TokenId) -> Option<TokenKind> {
        let kind = self.shared.tokens.kind(token)?;
        Some(match &self.own_end_tokens {
            Some(own) if matches!(kind, TokenKind::Special | TokenKind::End) => own.kind_of_special(token),
            _ => kind,
        })
    }

    /// The tokens that end generation, in ascending order.
    pub fn end_tokens(&self) -> &[TokenId] {
        self.own_end_tokens.as_ref().map_or(&self.shared.end_tokens, |own| &own.tokens)
    }

    /// The special or end token of this name, such as `<|im_start|>`.
    pub fn special_token(&self, name: &str) -> Option<TokenId> {
        let Shared { tokens, special_tokens, .. } = &*self.shared;
        let at = special_tokens.partition_point(|&token| tokens.bytes(token) < name.as_bytes());
        special_tokens.get(at).copied().filter(|&token| tokens.bytes(token) == name.as_bytes())
    }

    /// The ordinary tokens that the model's tokenizer gives for `text`, which need not be valid UTF-8.
    ///
    /// They spell exactly `text`: no space is put in front, nothing is normalised, and the name of a special token
    /// stays text. Where the model's method is unknown, or cannot spell the text, the longest match is taken at each
    /// position. It is an error if no run of tokens spells the text. The first call builds the tokenizer's tables.
    pub fn tokenize(&self, text: &[u8]) -> Result<Vec<TokenId>, VocabularyError> {
        let Shared { tokens, config, tokenizer, .. } = &*self.shared;
        if let Some(run) = self.own_tokenizer.as_ref().map(|tokenize| tokenize(text))
            && tokens.spell(&run, text)
        {
            return Ok(run);
        }
        tokenizer.get_or_init(|| Tokenizer::new(tokens, config)).tokenize(tokens, text)
    }

    #[inline]
    pub(crate) fn usable(&self) -> &UsableTokens {
        self.shared.usable.get_or_init(|| UsableTokens::new(self))
    }

    /// Whether `token` is a special or an end token that can be read by its name.
    pub(crate) fn is_marker(&self, token: TokenId) -> bool {
        self.are_special(&[token]) && (1..=MAX_TOKEN_LEN).contains(&self.shared.tokens.bytes(token).len())
    }

    /// The root of the trie of the [markers](Self::is_marker).
    pub(crate) fn markers(&self) -> TrieNode<'_> {
        let Shared { tokens, special_tokens, markers, .. } = &*self.shared;
        let named = special_tokens.iter().filter(|&&token| self.is_marker(token));
        markers.get_or_init(|| Trie::new(named.map(|&token| (tokens.bytes(token), token)).collect())).root()
    }

    /// The one value that a later layer keeps for as long as this vocabulary lives: the tables of masks.
    #[inline]
    pub(crate) fn attachment<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> &T {
        let attached = self.shared.attachment.get_or_init(|| Box::new(make()));
        attached.downcast_ref().expect("only one type is ever attached")
    }

    /// A hash of every token's bytes and kind. It is the same on every platform and in every version, so it can be
    /// stored. It tells vocabularies apart; it is not proof against forgery.
    pub fn fingerprint(&self) -> u64 {
        let Some(own) = &self.own_end_tokens else { return self.shared.fingerprint };
        *own.fingerprint.get_or_init(|| self.shared.tokens.fingerprint(&|token| self.kind(token)))
    }
}

impl fmt::Debug for Vocabulary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Vocabulary")
            .field("len", &self.len())
            .field("end_tokens", &self.end_tokens())
            .finish_non_exhaustive()
    }
}
