//! llama.cpp's vocabulary and tokenizer.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use railmask_engine::{TokenId, TokenKind, Vocabulary, VocabularyError};

use super::LoadedFile;
use crate::model::Tokenizer;

// The bits of `llama_token_attr`.
const UNKNOWN: u32 = 1 << 0;
const UNUSED: u32 = 1 << 1;
const CONTROL: u32 = 1 << 3;
const USER_DEFINED: u32 = 1 << 4;

/// A character that no tokenizer merges with what follows.
const ANCHOR: &str = "\u{2}";

/// llama.cpp's time grows with the square of the added tokens in a text, so it is given no more than this at once.
const ADDED_TOKENS_AT_ONCE: usize = 1024;

pub(super) struct LlamaTokenizer {
    model: Arc<dyn LoadedFile>,
    /// The tokens of [`ANCHOR`] with the space that is put before it; empty if the model puts none.
    anchor: Vec<TokenId>,
    /// Finds the added tokens, at which llama.cpp cuts a text before anything else. Only long texts need it.
    added: OnceLock<Option<AhoCorasick>>,
    alphabet: Option<Alphabet>,
}

/// What a SentencePiece vocabulary can spell, if it lacks a token for some byte. llama.cpp ends the process on any
/// other character, so those are left out, as it leaves them out for byte-level vocabularies.
struct Alphabet {
    bytes: [bool; 256],
    characters: HashSet<char>,
}

impl Alphabet {
    fn new(model: &dyn LoadedFile) -> Option<Self> {
        if kind(model) != "llama" {
            return None;
        }
        let mut alphabet = Self { bytes: [false; 256], characters: HashSet::new() };
        for token in 0..model.token_count() {
            let piece = model.piece(token);
            if let [byte] = piece[..] {
                alphabet.bytes[usize::from(byte)] = true;
            }
            alphabet.characters.extend(str::from_utf8(&piece).ok().and_then(|piece| piece.parse::<char>().ok()));
        }
        alphabet.bytes.contains(&false).then_some(alphabet)
    }

    fn has(&self, character: char) -> bool {
        self.characters.contains(&character)
            || character.encode_utf8(&mut [0; 4]).bytes().all(|byte| self.bytes[usize::from(byte)])
    }
}

/// GGUF's name for a model's kind of tokenizer.
pub(super) fn kind(model: &dyn LoadedFile) -> String {
    model.metadata("tokenizer.ggml.model").unwrap_or_default()
}

impl LlamaTokenizer {
    pub fn new(model: Arc<dyn LoadedFile>) -> Self {
        let mut tokenizer =
            Self { alphabet: Alphabet::new(&*model), model, anchor: Vec::new(), added: OnceLock::new() };
        let piece = |&token: &TokenId| tokenizer.model.piece(token);
        let first = tokenizer.split("a", false).first().map(piece);
        if first.is_some_and(|piece| piece.starts_with(b" ")) {
            tokenizer.anchor = tokenizer.split(ANCHOR, false);
        }
        tokenizer
    }

    /// The vocabulary as llama.cpp sees it, which is the truth about what the model will be fed.
    pub fn vocabulary(self: &Arc<Self>) -> Result<Vocabulary, VocabularyError> {
        let model = &self.model;
        let tokens = (0..model.token_count()).map(|token| {
            let attributes = model.attributes(token);
            let kind = if model.ends_generation(token) {
                TokenKind::End
            } else if attributes & UNUSED != 0 {
                TokenKind::Unused
            } else if attributes & (CONTROL | UNKNOWN) != 0 {
                TokenKind::Special
            } else {
                TokenKind::Ordinary
            };
            (model.piece(token), kind)
        });
        let tokenizer = Arc::clone(self);
        // llama.cpp cannot split half a character. The vocabulary checks each answer and falls back by itself.
        let split =
            move |text: &[u8]| str::from_utf8(text).map_or(Vec::new(), |text| tokenizer.split_long(text, false, false));
        Ok(Vocabulary::new(tokens)?.with_tokenizer(split))
    }

    fn split_long(&self, text: &str, special: bool, starts: bool) -> Vec<TokenId> {
        let added = (text.len() > 4 * ADDED_TOKENS_AT_ONCE).then(|| self.added.get_or_init(|| self.find_added()));
        let found = added.into_iter().flatten().flat_map(|added| added.find_iter(text));
        let cuts = found.step_by(ADDED_TOKENS_AT_ONCE).skip(1).map(|name| name.start());
        let (mut tokens, mut done) = (Vec::new(), 0);
        for cut in cuts.chain([text.len()]) {
            let split = if starts && done == 0 { Self::split } else { Self::split_rest };
            tokens.extend(split(self, &text[done..cut], special));
            done = cut;
        }
        tokens
    }

    fn find_added(&self) -> Option<AhoCorasick> {
        let model = &self.model;
        let added =
            (0..model.token_count()).filter(|&token| model.attributes(token) & (CONTROL | UNKNOWN | USER_DEFINED) != 0);
        let names = added.filter_map(|token| String::from_utf8(model.piece(token)).ok());
        AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(names.filter(|name| !name.is_empty())).ok()
    }

    fn split(&self, text: &str, special: bool) -> Vec<TokenId> {
        let spelt = self.alphabet.as_ref().map(|alphabet| text.replace(|character| !alphabet.has(character), ""));
        self.model.tokenize(spelt.as_deref().unwrap_or(text), special)
    }

    /// Tokenises without the leading space that SentencePiece adds. llama.cpp has no switch for that, so an anchor is
    /// put in front to take the space, and its tokens are then cut off.
    fn split_rest(&self, text: &str, special: bool) -> Vec<TokenId> {
        if !self.anchor.is_empty()
            && let Some(rest) = self.split(&format!("{ANCHOR}{text}"), special).strip_prefix(self.anchor.as_slice())
        {
            return rest.to_vec();
        }
        self.split(text, special)
    }
}

impl Tokenizer for LlamaTokenizer {
    fn tokenize(&self, text: &str) -> Vec<TokenId> {
        self.split_long(text, true, true)
    }

    fn tokenize_rest(&self, text: &str) -> Vec<TokenId> {
        self.split_long(text, true, false)
    }
}
