//! llama.cpp's vocabulary and tokenizer.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use aho_corasick::{AhoCorasick, MatchKind};
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use llama_cpp_2::token_type::LlamaTokenAttr;
use railmask_engine::{TokenId, TokenKind, Vocabulary, VocabularyError};

use crate::model::Tokenizer;

/// A character that no tokenizer merges with what follows.
const ANCHOR: &str = "\u{2}";

/// llama.cpp's time grows with the square of the added tokens in a text, so it is given no more than this at once.
const ADDED_TOKENS_AT_ONCE: usize = 1024;

pub(super) struct LlamaTokenizer {
    model: Arc<LlamaModel>,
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
    fn new(model: &LlamaModel) -> Option<Self> {
        if kind(model) != "llama" {
            return None;
        }
        let (vocab, mut alphabet) = (model.vocab(), Self { bytes: [false; 256], characters: HashSet::new() });
        for token in vocab.tokens() {
            let delta = vocab.token_to_piece(token, true, None);
            if let [byte] = delta[..] {
                alphabet.bytes[usize::from(byte)] = true;
            }
            alphabet.characters.extend(str::from_utf8(&delta).ok().and_then(|delta| delta.parse::<char>().ok()));
        }
        alphabet.bytes.contains(&false).then_some(alphabet)
    }

    fn has(&self, character: char) -> bool {
        self.characters.contains(&character)
            || character.encode_utf8(&mut [0; 4]).bytes().all(|byte| self.bytes[usize::from(byte)])
    }
}

/// GGUF's name for a model's kind of tokenizer. The bindings' own `vocab_type` panics for all but two kinds.
pub(super) fn kind(model: &LlamaModel) -> String {
    model.meta_val_str("tokenizer.ggml.model").unwrap_or_default()
}

impl LlamaTokenizer {
    pub fn new(model: Arc<LlamaModel>) -> Self {
        let mut tokenizer = Self { alphabet: Alphabet::new(&model), model, anchor: Vec::new(), added: OnceLock::new() };
        let delta = |&token: &TokenId| tokenizer.model.vocab().token_to_piece(LlamaToken(token as i32), true, None);
        let first = tokenizer.split("a", false).first().map(delta);
        if first.is_some_and(|delta| delta.starts_with(b" ")) {
            tokenizer.anchor = tokenizer.split(ANCHOR, false);
        }
        tokenizer
    }

    /// The vocabulary as llama.cpp sees it, which is the truth about what the model will be fed.
    pub fn vocabulary(self: &Arc<Self>) -> Result<Vocabulary, VocabularyError> {
        let vocab = self.model.vocab();
        let tokens = vocab.tokens().map(|token| {
            let attributes = vocab.attr(token);
            let kind = if vocab.is_eog(token) {
                TokenKind::End
            } else if attributes.contains(LlamaTokenAttr::Unused) {
                TokenKind::Unused
            } else if attributes.intersects(LlamaTokenAttr::Control | LlamaTokenAttr::Unknown) {
                TokenKind::Special
            } else {
                TokenKind::Ordinary
            };
            (vocab.token_to_piece(token, true, None), kind)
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
        let vocab = self.model.vocab();
        let kinds = LlamaTokenAttr::Control | LlamaTokenAttr::Unknown | LlamaTokenAttr::UserDefined;
        let added = vocab.tokens().filter(|&token| vocab.attr(token).intersects(kinds));
        let names = added.filter_map(|token| String::from_utf8(vocab.token_to_piece(token, true, None)).ok());
        AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(names.filter(|name| !name.is_empty())).ok()
    }

    fn split(&self, text: &str, special: bool) -> Vec<TokenId> {
        let spelt = self.alphabet.as_ref().map(|alphabet| text.replace(|character| !alphabet.has(character), ""));
        let tokens = self.model.vocab().tokenize(spelt.as_deref().unwrap_or(text).as_bytes(), false, special);
        tokens.into_iter().map(|token| token.0 as TokenId).collect()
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

#[cfg(test)]
mod tests {
    use crate::hub::gguf::{self, Metadata, TokenType};
    use crate::model::Model;

    /// A vocabulary of an end token and then these.
    fn load(kind: &str, tokens: &[&str]) -> Result<Model, String> {
        let types = [vec![TokenType::Control], vec![TokenType::Normal; tokens.len()]].concat();
        let mut metadata = Metadata::default();
        metadata.set("general.architecture", "llama").set("tokenizer.ggml.model", kind);
        metadata.set("tokenizer.ggml.tokens", [&["</s>"], tokens].concat()).set("tokenizer.ggml.token_type", types);
        metadata.set("tokenizer.ggml.bos_token_id", 0u32).set("tokenizer.ggml.eos_token_id", 0u32);
        let mut file = tempfile::NamedTempFile::new().unwrap();
        gguf::write(&mut file, &metadata, &[], |_| unreachable!()).unwrap();
        crate::model::llama::load_vocabulary(file.path()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_character_that_sentencepiece_cannot_spell_is_left_out() {
        let model = load("llama", &["▁", "a", "é", "▁a"]).unwrap();
        assert_eq!(model.tokenizer.tokenize("a😀éb"), [4, 3]);
    }

    #[test]
    fn other_kinds_of_tokenizer_are_read_or_refused() {
        assert_eq!(load("rwkv", &["a", "b", "ab", "\\n"]).unwrap().tokenizer.tokenize("ab\na"), [3, 4, 1]);
        assert!(load("no_vocab", &[]).is_err_and(|error| error.contains("it has no vocabulary")));
    }
}
