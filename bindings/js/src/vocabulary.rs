//! The engine's `Vocabulary`.

use railmask_engine::{self as engine, TokenKind};
use wasm_bindgen::prelude::*;

use crate::error::{Result, Thrown};

#[wasm_bindgen]
pub struct Vocabulary(pub(crate) engine::Vocabulary);

#[wasm_bindgen]
impl Vocabulary {
    pub fn read(bytes: &[u8]) -> Result<Self> {
        Ok(Self(railmask_decode::read_vocabulary(bytes)?))
    }

    pub fn needs_more_of_file(start: &[u8]) -> bool {
        railmask_decode::needs_more_of_file(start)
    }

    /// `bytes` has all tokens, one after the other. The special ones with the usual names end generation.
    pub fn from_tokens(mut bytes: &[u8], lengths: &[u32], special: &[u32]) -> Result<Self> {
        let mut next = |&len: &u32| (bytes.split_off(..len as usize).unwrap_or_default().to_vec(), TokenKind::Ordinary);
        let mut tokens = Vec::from_iter(lengths.iter().map(&mut next));
        for &token in special {
            let unknown = || Thrown::new("VocabularyError", format!("special token {token} is not in the vocabulary"));
            tokens.get_mut(token as usize).ok_or_else(unknown)?.1 = TokenKind::Special;
        }
        Ok(Self(engine::Vocabulary::new(tokens)?.with_usual_end_tokens()?))
    }

    pub fn with_end_tokens(&self, tokens: &[u32]) -> Result<Self> {
        Ok(Self(self.0.clone().with_end_tokens(tokens)?))
    }

    pub fn prepare(&self) {
        self.0.prepare();
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn mask_words(&self) -> usize {
        self.0.mask_words()
    }

    pub fn end_tokens(&self) -> Vec<u32> {
        self.0.end_tokens().to_vec()
    }

    pub fn token_bytes(&self, token: u32) -> Option<Vec<u8>> {
        self.0.bytes(token).map(<[u8]>::to_vec)
    }

    pub fn special_token(&self, name: &str) -> Option<u32> {
        self.0.special_token(name)
    }

    pub fn tokenize(&self, text: &[u8]) -> Result<Vec<u32>> {
        Ok(self.0.tokenize(text)?)
    }
}
