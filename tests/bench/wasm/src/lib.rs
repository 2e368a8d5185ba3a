//! Railmask as a contestant in a browser. `tests/browser/support/contestant.js` passes it the lines of the protocol.

use bench_contestant::Session;
use bench_contestant::railmask::Railmask;
use wasm_bindgen::prelude::*;

#[wasm_bindgen]
extern "C" {
    /// In milliseconds. It ticks only every few microseconds, so the jobs here are timed by the text.
    #[wasm_bindgen(js_namespace = performance)]
    fn now() -> f64;
}

#[wasm_bindgen]
#[derive(Default)]
pub struct Contestant(Session<Railmask<false>>);

#[wasm_bindgen]
impl Contestant {
    #[wasm_bindgen(constructor)]
    pub fn new() -> Self {
        Self::default()
    }

    pub fn answer(&mut self, line: &str) -> Result<String, JsError> {
        Ok(self.0.answer(line, || now() * 1000.0)?)
    }
}
