//! The sampling that a model's makers recommend, from the `general.sampling.*` keys of its GGUF file.

use railmask_protocol::Sampling;

use super::LoadedFile;
use crate::runner::validate;

/// The latest tokens that llama.cpp's repeat penalty counts, where the file gives a penalty and no window.
const PENALTY_WINDOW: u32 = 64;

/// llama.cpp's defaults, with what the file gives in their place. Warns of what cannot be followed.
pub(super) fn defaults(file: &dyn LoadedFile) -> Sampling {
    let number = |key: &str| file.metadata(&format!("general.sampling.{key}"))?.parse::<f32>().ok();
    for key in ["mirostat", "xtc_probability"].into_iter().filter(|key| number(key).is_some_and(|value| value > 0.0)) {
        tracing::warn!("the model's file sets general.sampling.{key}, a sampler that Railmask lacks");
    }
    let usual = Sampling::default();
    let repeat_penalty = number("penalty_repeat").filter(|&penalty| penalty != 1.0);
    let sampling = Sampling {
        // In llama.cpp a negative temperature is greedy, and a negative top-k keeps all.
        temperature: number("temp").map_or(usual.temperature, |temperature| temperature.max(0.0)),
        top_k: number("top_k").map_or(usual.top_k, |top_k| top_k as u32),
        top_p: number("top_p").unwrap_or(usual.top_p),
        min_p: number("min_p").unwrap_or(usual.min_p),
        repeat_penalty,
        repeat_last_n: match number("penalty_last_n") {
            Some(window) => (window >= 0.0).then_some(window as u32),
            None => repeat_penalty.map(|_| PENALTY_WINDOW),
        },
    };
    validate::sampling(&sampling).map(|()| sampling).unwrap_or_else(|fault| {
        tracing::warn!("the sampling settings in the model's file are not used: {fault}");
        usual
    })
}
