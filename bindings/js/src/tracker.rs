//! The state behind the logits processor for transformers.js.

use railmask_decode::{self as decode, TrackerOptions};
use serde_json::json;
use wasm_bindgen::prelude::*;

use crate::constraint::Constraint;
use crate::error::Result;
use crate::vocabulary::Vocabulary;

#[wasm_bindgen]
pub struct Tracker(decode::Tracker);

#[wasm_bindgen]
impl Tracker {
    #[wasm_bindgen(constructor)]
    pub fn new(vocabulary: &Vocabulary, constraints: Vec<Constraint>, max_tokens: Option<usize>) -> Result<Self> {
        let constraints = Vec::from_iter(constraints.into_iter().map(|constraint| constraint.compiled));
        let options = TrackerOptions { max_tokens, ..TrackerOptions::default() };
        Ok(Self(decode::Tracker::new(&vocabulary.0, &constraints, options)?))
    }

    /// `tokens` has all rows, one after the other.
    pub fn process(&mut self, mut tokens: &[u32], lengths: &[u32], logits: &mut [f32]) -> Result<()> {
        let rows = Vec::from_iter(lengths.iter().map(|&len| tokens.split_off(..len as usize).unwrap_or_default()));
        Ok(self.0.process(&rows, logits)?)
    }

    pub fn is_over(&self, row: usize) -> bool {
        self.0.is_over(row)
    }

    pub fn outcome(&mut self, sequence: &[u32], index: usize, count: usize) -> Result<String> {
        let outcome = self.0.outcome(sequence, index, count)?;
        let fields = json!({
            "constraint": outcome.constraint,
            "text": String::from_utf8_lossy(&outcome.text),
            "tokens": Vec::from_iter(outcome.steps.iter().map(|step| step.token.id)),
            "isComplete": outcome.is_complete,
            "steered": outcome.is_steered,
            "cuts": outcome.cuts,
        });
        Ok(fields.to_string())
    }

    pub fn reset(&mut self) {
        self.0.reset();
    }
}
