//! Prints a model's logits after some tokens, as a JSON list: `logits MODEL.gguf TOKEN...`. The browser tests hold the
//! page's own model against it.

use std::error::Error;

use railmask::model::BatchEntry;
use railmask::model::llama::{self, LoadOptions};

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().ok_or("give a model, and then token ids")?;
    let tokens = arguments.map(|id| id.parse()).collect::<Result<Vec<u32>, _>>()?;
    let last = tokens.len().checked_sub(1).ok_or("give at least one token id")?;
    let options = LoadOptions { gpu_layers: Some(0), threads: Some(1), context: Some(512), ..LoadOptions::default() };
    let (_, mut decoder) = llama::load(path.as_ref(), &options)?;
    let entry = |(position, &token)| BatchEntry { slot: 0, token, position, logits: position == last };
    decoder.decode(&Vec::from_iter(tokens.iter().enumerate().map(entry))).map_err(|error| format!("{error:?}"))?;
    println!("{}", serde_json::to_string(decoder.logits(last))?);
    Ok(())
}
