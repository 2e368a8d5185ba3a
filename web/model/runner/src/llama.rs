//! llama.cpp as a model and a decoder. It is another module with a memory of its own, which `../../llama.ts` reaches.

use std::sync::Arc;

use railmask_engine::TokenId;
use railmask_protocol::ModelInfo;
use railmask_runner::model::gguf::{self, LoadedFile, SpecialTokens};
use railmask_runner::model::{BatchEntry, DecodeError, Decoder, DecoderLimits, Model};
use wasm_bindgen::prelude::*;

/// What `llama_decode` returns when the context has no room.
const NO_ROOM: i32 = 1;

#[wasm_bindgen(js_namespace = llama)]
extern "C" {
    fn facts() -> String;
    fn errors() -> String;
    fn metadata(key: &str) -> Option<String>;
    fn piece(token: TokenId) -> Vec<u8>;
    fn attributes(token: TokenId) -> u32;
    #[wasm_bindgen(js_name = endsGeneration)]
    fn ends_generation(token: TokenId) -> bool;
    fn tokenize(text: &str, special: bool) -> Vec<TokenId>;
    fn decode(entries: &[u32]) -> i32;
    fn logits(entry: usize) -> Vec<f32>;
    #[wasm_bindgen(js_name = firstPosition)]
    fn first_position(slot: usize) -> i32;
    fn cut(slot: usize, len: usize) -> bool;
    fn share(from: usize, to: usize);
    fn wipe();
}

/// What `facts` of `bridge.cpp` says of the model and its context.
#[derive(Clone, serde::Deserialize)]
struct Facts {
    version: String,
    layers: u32,
    tokens: TokenId,
    window: usize,
    recurrent: bool,
    context: usize,
    slots: usize,
    batch: usize,
    threads: u32,
    special: SpecialTokens,
}

pub fn loaded(name: String) -> Result<(Model, Box<dyn Decoder>), String> {
    let facts: Facts = serde_json::from_str(&facts()).map_err(|error| error.to_string())?;
    gguf::check_writes_text(&facts)?;
    let info = ModelInfo {
        name,
        device: format!("WebAssembly on {} thread{}", facts.threads, if facts.threads == 1 { "" } else { "s" }),
        layers: facts.layers,
        llama_cpp: facts.version.clone(),
        context: facts.context as u32,
        ..ModelInfo::default()
    };
    Ok((gguf::describe(Arc::new(facts.clone()), info)?, Box::new(LlamaDecoder { facts, rows: Vec::new() })))
}

impl LoadedFile for Facts {
    fn metadata(&self, key: &str) -> Option<String> {
        metadata(key)
    }

    fn token_count(&self) -> TokenId {
        self.tokens
    }

    fn piece(&self, token: TokenId) -> Vec<u8> {
        piece(token)
    }

    fn attributes(&self, token: TokenId) -> u32 {
        attributes(token)
    }

    fn ends_generation(&self, token: TokenId) -> bool {
        ends_generation(token)
    }

    fn tokenize(&self, text: &str, special: bool) -> Vec<TokenId> {
        tokenize(text, special)
    }

    fn special_tokens(&self) -> SpecialTokens {
        self.special.clone()
    }
}

struct LlamaDecoder {
    facts: Facts,
    /// For each entry of the last batch, a copy of its logits. It is empty if they were not asked for.
    rows: Vec<Vec<f32>>,
}

impl Decoder for LlamaDecoder {
    fn limits(&self) -> DecoderLimits {
        let Facts { slots, context, batch, .. } = self.facts;
        DecoderLimits { slots, context, batch, min_batch: 1, spare_cores: 0 }
    }

    fn is_recurrent(&self) -> bool {
        self.facts.recurrent
    }

    fn decode(&mut self, batch: &[BatchEntry]) -> Result<(), DecodeError> {
        let words = |it: &BatchEntry| [it.token, it.position as u32, it.slot as u32, it.logits.into()];
        match decode(&Vec::from_iter(batch.iter().flat_map(words))) {
            0 => {}
            NO_ROOM => return Err(DecodeError::Full),
            _ => return Err(DecodeError::Failed(errors())),
        }
        let row = |(index, entry): (usize, &BatchEntry)| if entry.logits { logits(index) } else { Vec::new() };
        self.rows = batch.iter().enumerate().map(row).collect();
        Ok(())
    }

    fn logits(&self, index: usize) -> &[f32] {
        &self.rows[index]
    }

    fn can_rewind(&self, slot: usize, len: usize) -> bool {
        !self.facts.recurrent && gguf::window_reaches(self.facts.window, first_position(slot), len)
    }

    fn truncate(&mut self, slot: usize, len: usize) {
        // If this fails, the next batch is refused for its positions.
        cut(slot, len);
    }

    fn copy(&mut self, from: usize, to: usize, len: usize) -> bool {
        share(from, to);
        cut(to, len)
    }

    fn wipe(&mut self) {
        wipe();
    }
}
