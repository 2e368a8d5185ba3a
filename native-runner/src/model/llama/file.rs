//! llama.cpp's answers about a file that it has loaded.

use std::sync::Arc;

use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;
use railmask_engine::TokenId;

use crate::model::gguf::{LoadedFile, SpecialTokens};

pub(super) struct LlamaFile(pub Arc<LlamaModel>);

impl LoadedFile for LlamaFile {
    fn metadata(&self, key: &str) -> Option<String> {
        self.0.meta_val_str(key).ok()
    }

    fn token_count(&self) -> TokenId {
        self.0.vocab().n_tokens() as TokenId
    }

    fn piece(&self, token: TokenId) -> Vec<u8> {
        self.0.vocab().token_to_piece(LlamaToken(token as i32), true, None)
    }

    fn attributes(&self, token: TokenId) -> u32 {
        self.0.vocab().attr(LlamaToken(token as i32)).bits()
    }

    fn ends_generation(&self, token: TokenId) -> bool {
        self.0.vocab().is_eog(LlamaToken(token as i32))
    }

    fn tokenize(&self, text: &str, special: bool) -> Vec<TokenId> {
        self.0.vocab().tokenize(text.as_bytes(), false, special).into_iter().map(|token| token.0 as TokenId).collect()
    }

    fn special_tokens(&self) -> SpecialTokens {
        let vocab = self.0.vocab();
        let suppressed = vocab.suppress_tokens().iter().map(|token| token.0).collect();
        SpecialTokens { bos: vocab.bos().0, eos: vocab.eos().0, adds_bos: vocab.should_add_bos(), suppressed }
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
