//! The engine's `Guide`, which can also mask logits.

use railmask_decode::LogitsGuide;
use railmask_engine::GuideError;
use wasm_bindgen::prelude::*;

use crate::constraint::Constraint;
use crate::error::{Result, Thrown};
use crate::to_json;
use crate::vocabulary::Vocabulary;

#[wasm_bindgen]
pub struct Guide(LogitsGuide);

#[wasm_bindgen]
impl Guide {
    #[wasm_bindgen(constructor)]
    pub fn new(vocabulary: &Vocabulary, constraint: &Constraint, budget: Option<usize>) -> Result<Self> {
        let mut guide = Self(LogitsGuide::new(&constraint.compiled, &vocabulary.0)?);
        guide.set_budget(budget).map(|()| guide)
    }

    pub fn copy(&self) -> Self {
        Self(self.0.clone())
    }

    pub fn set_budget(&mut self, tokens: Option<usize>) -> Result<()> {
        Ok(self.0.set_budget(tokens)?)
    }

    pub fn fill_mask(&mut self, mask: &mut [u32]) -> Result<()> {
        Ok(self.0.fill_mask(mask)?)
    }

    pub fn mask_logits(&mut self, logits: &mut [f32]) -> Result<()> {
        Ok(self.0.mask_logits(logits)?)
    }

    pub fn allows(&mut self, token: u32) -> bool {
        self.0.fits(token)
    }

    pub fn advance(&mut self, token: u32) -> Result<()> {
        self.0.advance(token).map_err(|error| match (&error, self.0.why_not(token)) {
            (GuideError::NotAllowed { .. }, Some(rejection)) => {
                let message = format!("{error}: {rejection}");
                Thrown::from(error).with("message", message).with("rejection", rejection)
            }
            _ => error.into(),
        })
    }

    pub fn advance_all(&mut self, tokens: &[u32]) -> Result<()> {
        Ok(self.0.advance_all(tokens)?)
    }

    pub fn rollback(&mut self, tokens: usize) -> Result<()> {
        Ok(self.0.rollback(tokens)?)
    }

    pub fn reset(&mut self) {
        self.0.reset();
    }

    pub fn forced_tokens(&mut self) -> Vec<u32> {
        self.0.forced_tokens()
    }

    pub fn is_complete(&self) -> bool {
        self.0.is_complete()
    }

    pub fn must_end(&mut self) -> bool {
        self.0.must_end()
    }

    pub fn has_ended(&self) -> bool {
        self.0.has_ended()
    }

    pub fn is_steered(&self) -> bool {
        self.0.is_steered()
    }

    pub fn tokens(&self) -> Vec<u32> {
        self.0.tokens().to_vec()
    }

    pub fn text(&self) -> Vec<u8> {
        self.0.text().to_vec()
    }

    pub fn cuts(&self) -> Result<String> {
        to_json(self.0.cuts())
    }

    pub fn position(&self) -> Result<String> {
        to_json(self.0.position())
    }

    pub fn why_not(&self, token: u32) -> Result<String> {
        to_json(self.0.why_not(token))
    }
}
