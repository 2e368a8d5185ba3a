//! The WebAssembly half of the npm package. `ts/` checks the arguments and gives users their classes; anything with
//! structure crosses as JSON.
#![cfg(target_arch = "wasm32")]

mod constraint;
mod error;
mod guide;
mod tracker;
mod vocabulary;

use wasm_bindgen::prelude::*;

/// WebAssembly cannot unwind, so a panic leaves as an exception. The package does not enter the module after that.
#[wasm_bindgen(start)]
fn start() {
    std::panic::set_hook(Box::new(|panic| wasm_bindgen::throw_val(error::Thrown::new("InternalError", panic).into())));
}

fn to_json(value: impl serde::Serialize) -> error::Result<String> {
    Ok(serde_json::to_string(&value)?)
}
