//! Models with the shapes and the vocabulary of Llama 3, and random weights in Q8_0.
//!
//! They write nonsense at the speed of the real ones, so a machine without a network can be measured.

use std::io::{BufWriter, Write};
use std::path::Path;

use railmask_hub::gguf::{self, Metadata, Storage, Tensor, TokenType};
use serde_json::Value;

const HEADS: usize = 32;
const KEY_HEADS: usize = 8;
/// The weights repeat after this many blocks of 32. It is prime, so that no two rows of a tensor are the same.
const DISTINCT_BLOCKS: usize = 262_147;
/// The standard deviation of the logits, about that of a trained model.
const LOGIT_SPREAD: f32 = 3.0;

/// Writes the model of the size `1b` or `8b`.
pub fn write(size: &str, path: &Path) {
    let (layers, width, inner_width) = match size {
        "1b" => (16, 2048, 8192),
        "8b" => (32, 4096, 14336),
        _ => panic!("the size {size:?} is neither 1b nor 8b"),
    };
    let mut metadata = Metadata::default();
    metadata.set("general.architecture", "llama").set("llama.attention.layer_norm_rms_epsilon", 1e-5f32);
    for (key, value) in [
        ("block_count", layers),
        ("context_length", 131_072),
        ("embedding_length", width),
        ("feed_forward_length", inner_width),
        ("attention.head_count", HEADS),
        ("attention.head_count_kv", KEY_HEADS),
    ] {
        metadata.set(&format!("llama.{key}"), value as u32);
    }
    let (tokens, key_width) = (add_vocabulary(&mut metadata), width / HEADS * KEY_HEADS);

    let mut tensors = Vec::new();
    let mut add = |name: &str, shape: &[usize]| {
        tensors.push(Tensor { name: format!("{name}.weight"), shape: shape.into(), storage: Storage::quantised(shape) })
    };
    add("token_embd", &[tokens, width]);
    add("output_norm", &[width]);
    add("output", &[tokens, width]);
    for layer in 0..layers {
        let mut add = |name: &str, shape: &[usize]| add(&format!("blk.{layer}.{name}"), shape);
        ["attn_norm", "ffn_norm"].into_iter().for_each(|name| add(name, &[width]));
        ["attn_q", "attn_output"].into_iter().for_each(|name| add(name, &[width, width]));
        ["attn_k", "attn_v"].into_iter().for_each(|name| add(name, &[key_width, width]));
        ["ffn_gate", "ffn_up"].into_iter().for_each(|name| add(name, &[inner_width, width]));
        add("ffn_down", &[width, inner_width]);
    }

    let mut random = fastrand::Rng::with_seed(1);
    let mut blocks = |deviation: f32| {
        let numbers = (0..32 * DISTINCT_BLOCKS).map(|_| (2.0 * random.f32() - 1.0) * 3f32.sqrt() * deviation);
        Storage::Q8_0.encode(&numbers.collect::<Vec<_>>())
    };
    // Each layer adds a little to the embedding. Larger weights would amplify rounding until two devices disagree.
    let (embeddings, weights) = (blocks(1.0), blocks(0.5 / (width as f32).sqrt()));
    let mut file = BufWriter::new(std::fs::File::create(path).unwrap());
    let encoded = |index: usize| {
        let tensor: &Tensor = &tensors[index];
        if tensor.storage == Storage::F32 {
            let gain = if tensor.name == "output_norm.weight" { 2.0 * LOGIT_SPREAD } else { 1.0 };
            return Ok(Storage::F32.encode(&vec![gain; tensor.numbers()]));
        }
        let source = if tensor.name == "token_embd.weight" { &embeddings } else { &weights };
        let len = Storage::Q8_0.bytes(tensor.numbers());
        let mut bytes = source[Storage::Q8_0.bytes(32 * random.usize(..DISTINCT_BLOCKS))..].to_vec();
        while bytes.len() < len {
            bytes.extend_from_slice(source);
        }
        bytes.truncate(len);
        Ok(bytes)
    };
    gguf::write_encoded(&mut file, &metadata, &tensors, encoded).and_then(|()| file.flush()).unwrap();
}

/// Returns the number of tokens.
fn add_vocabulary(metadata: &mut Metadata) -> usize {
    let path = railmask_test_data::find("vocab/llama3.tokenizer.json").expect("the model needs this vocabulary");
    let tokenizer: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let ordinary = tokenizer["model"]["vocab"].as_object().unwrap().iter();
    let added = tokenizer["added_tokens"].as_array().unwrap().iter();
    let mut tokens: Vec<_> = (ordinary.map(|(token, id)| (id.as_u64(), token.clone(), TokenType::Normal)))
        .chain(added.map(|token| (token["id"].as_u64(), text(&token["content"]), TokenType::Control)))
        .collect();
    tokens.sort_by_key(|token| token.0);
    let (tokens, types): (Vec<_>, Vec<_>) = tokens.into_iter().map(|(_, token, kind)| (token, kind)).unzip();
    let merges = tokenizer["model"]["merges"].as_array().unwrap().iter().map(|merge| match merge {
        Value::Array(pair) => format!("{} {}", text(&pair[0]), text(&pair[1])),
        joined => text(joined),
    });
    for (role, name) in [("bos", "<|begin_of_text|>"), ("eos", "<|eot_id|>")] {
        let id = tokens.iter().position(|token| token == name).unwrap();
        metadata.set(&format!("tokenizer.ggml.{role}_token_id"), id as u32);
    }
    let count = tokens.len();
    metadata
        .set("tokenizer.ggml.model", "gpt2")
        .set("tokenizer.ggml.pre", "llama-bpe")
        .set("tokenizer.ggml.tokens", tokens)
        .set("tokenizer.ggml.token_type", types)
        .set("tokenizer.ggml.merges", merges.collect::<Vec<_>>());
    count
}
