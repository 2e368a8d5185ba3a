//! A [`Model`] from what llama.cpp says of a GGUF file. Its native build and its WebAssembly build both come here.

mod sampling;
mod tokenizer;

use std::sync::Arc;

use railmask_engine::TokenId;
use railmask_protocol::ModelInfo;

use super::Model;
use tokenizer::LlamaTokenizer;

/// A GGUF file that llama.cpp has loaded.
pub trait LoadedFile: Send + Sync + 'static {
    /// A value of its metadata, as text.
    fn metadata(&self, key: &str) -> Option<String>;

    fn token_count(&self) -> TokenId;

    /// The bytes of a token; of a special one, its name.
    fn piece(&self, token: TokenId) -> Vec<u8>;

    /// The bits of a token's `llama_token_attr`.
    fn attributes(&self, token: TokenId) -> u32;

    fn ends_generation(&self, token: TokenId) -> bool;

    /// The tokens of a text, without BOS. With `special`, the names of special tokens become those tokens.
    fn tokenize(&self, text: &str, special: bool) -> Vec<TokenId>;

    fn special_tokens(&self) -> SpecialTokens;
}

/// Token ids as llama.cpp gives them, where -1 is none.
#[derive(Clone, serde::Deserialize)]
pub struct SpecialTokens {
    pub bos: i32,
    pub eos: i32,
    pub adds_bos: bool,
    /// The tokens that the model's makers say are not to be sampled.
    pub suppressed: Vec<i32>,
}

/// Refuses all but a causal decoder. llama.cpp loads encoders and embedding models too, but aborts or gives no logits
/// when it is asked to decode with them.
pub fn check_writes_text(file: &dyn LoadedFile) -> Result<(), String> {
    let architecture = file.metadata("general.architecture").unwrap_or_default();
    let causal = file.metadata(&format!("{architecture}.attention.causal"));
    if architecture.starts_with("t5") || causal.is_some_and(|causal| causal == "false") {
        return Err("it is an encoder or an embedding model, and does not write text token by token".into());
    }
    Ok(())
}

/// The model of a file, with what `info` says of where it runs.
pub fn describe(file: Arc<dyn LoadedFile>, info: ModelInfo) -> Result<Model, String> {
    if ["no_vocab", "none"].contains(&tokenizer::kind(&*file).as_str()) {
        return Err("it has no vocabulary".into());
    }
    let tokenizer = Arc::new(LlamaTokenizer::new(Arc::clone(&file)));
    let vocabulary = tokenizer.vocabulary().map_err(|error| error.to_string())?;
    let id = |token: i32| TokenId::try_from(token).ok().filter(|&token| token < file.token_count());
    let SpecialTokens { bos, eos, adds_bos, suppressed } = file.special_tokens();
    let (bos, eos, suppressed) = (id(bos), id(eos), suppressed.into_iter().filter_map(id).collect());
    let info = ModelInfo { sampling: sampling::defaults(&*file), ..info };
    let mut model = Model { bos, eos, adds_bos, suppressed, ..Model::new(info, vocabulary, tokenizer) };
    let mut tool_template = file.metadata("tokenizer.chat_template.tool_use");
    if let Some(template) = file.metadata("tokenizer.chat_template").or_else(|| tool_template.take()) {
        model.set_template(template);
        model.tool_template = tool_template;
    }
    Ok(model)
}

/// Whether a slot whose cache starts at position `first` can be cut back to `len` tokens, under a sliding window of
/// this size or of 0. llama.cpp reuses the cells that a window has left behind, and holds every position after the first.
pub fn window_reaches(window: usize, first: i32, len: usize) -> bool {
    match window {
        0 => first <= 0,
        _ => usize::try_from(first).is_ok_and(|first| first <= len.saturating_sub(window)),
    }
}
