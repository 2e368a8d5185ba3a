//! The baseline: llama.cpp and its own sampler in a loop, on the same build, with no server around it.

use std::num::NonZeroU32;
use std::path::Path;

use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::model::params::LlamaModelParams;
use llama_cpp_2::sampling::LlamaSampler;
use railmask::model::llama::{backend, default_threads};
use railmask_protocol::Sampling;

pub fn load(path: &Path) -> LlamaModel {
    LlamaModel::load_from_file(backend(), path, &LlamaModelParams::default()).unwrap()
}

/// llama.cpp's chain, at the default settings that it and the runner share.
pub fn sampler() -> LlamaSampler {
    let Sampling { top_k, top_p, min_p, temperature, .. } = Sampling::default();
    LlamaSampler::chain_simple([
        LlamaSampler::top_k(top_k as i32),
        LlamaSampler::top_p(top_p, 0),
        LlamaSampler::min_p(min_p, 0),
        LlamaSampler::temp(temperature),
        LlamaSampler::dist(1),
    ])
}

/// Each call generates `tokens` tokens for every prompt, in one batch. As in a server, all but a prompt's last token
/// is kept from call to call.
pub fn generator<'a>(model: &'a LlamaModel, prompts: &[String], tokens: usize) -> impl FnMut() -> usize + use<'a> {
    let threads = default_threads() as i32;
    let params = LlamaContextParams::default().with_n_threads(threads).with_n_threads_batch(threads);
    let params = params.with_n_seq_max(prompts.len() as u32).with_n_ctx(NonZeroU32::new(512 * prompts.len() as u32));
    let (mut context, mut sampler) = (model.new_context(backend(), params).unwrap(), sampler());
    let (mut batch, mut starts) = (LlamaBatch::new(512, 1), Vec::new());
    for (sequence, prompt) in (0..).zip(prompts) {
        let mut prompt = model.vocab().tokenize(prompt.as_bytes(), true, true);
        starts.push((prompt.pop().unwrap(), prompt.len()));
        batch.add_sequence(&prompt, sequence, false).unwrap();
    }
    context.decode(&mut batch).unwrap();
    move || {
        let mut next = starts.clone();
        for (sequence, &(_, position)) in (0..).zip(&next) {
            context.kv_cache_seq_rm(sequence, Some(position as u32), None).unwrap();
        }
        for _ in 0..tokens {
            batch.clear();
            for (sequence, &(token, position)) in (0..).zip(&next) {
                batch.add(token, position as i32, &[sequence], true).unwrap();
            }
            context.decode(&mut batch).unwrap();
            for (row, (token, position)) in (0..).zip(&mut next) {
                (*token, *position) = (sampler.sample(&context, row), *position + 1);
            }
        }
        tokens * next.len()
    }
}
