//! `config.json`: the model's sizes, and from them the tensors that it must have.

use std::f64::consts::TAU;
use std::path::Path;

use serde::Deserialize;
use serde_json::Value;

use super::read_json;
use crate::gguf::Metadata;

#[derive(Deserialize)]
pub(super) struct Config {
    pub vocab_size: u32,
    hidden_size: u32,
    intermediate_size: u32,
    num_hidden_layers: u32,
    num_attention_heads: u32,
    num_key_value_heads: Option<u32>,
    head_dim: Option<u32>,
    max_position_embeddings: u32,
    rms_norm_eps: f32,
    #[serde(default)]
    tie_word_embeddings: bool,
    rope_theta: Option<f64>,
    rope_scaling: Option<Rope>,
    /// Newer files keep the two fields above in here.
    rope_parameters: Option<Rope>,
    #[serde(default)]
    pub bos_token_id: Value,
    #[serde(default)]
    pub eos_token_id: Value,
}

#[derive(Deserialize)]
struct Rope {
    rope_type: Option<String>,
    #[serde(rename = "type")]
    older_type: Option<String>,
    rope_theta: Option<f64>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
}

impl Rope {
    fn kind(&self) -> &str {
        self.rope_type.as_deref().or(self.older_type.as_deref()).unwrap_or("default")
    }
}

/// A tensor that the configuration calls for.
pub(super) struct ExpectedTensor {
    /// Its name in the safetensors.
    pub source: String,
    /// Its name in the GGUF.
    pub name: String,
    pub shape: Vec<usize>,
    pub optional: bool,
    /// The number of heads, if its rows go through the rotary embedding.
    pub rotary_heads: Option<usize>,
}

impl Config {
    pub fn read(folder: &Path) -> Result<Self, String> {
        let json: Value = read_json(folder, "config.json")?;
        if !matches!(json["model_type"].as_str(), Some("llama" | "mistral")) {
            return Err(format!("its architecture is {}, and only Llama models are converted", json["model_type"]));
        }
        if !json["quantization_config"].is_null() {
            return Err("its weights are already quantised".into());
        }
        if json["hidden_act"].as_str().is_some_and(|activation| activation != "silu") {
            return Err(format!("its activation is {}, not Llama's \"silu\"", json["hidden_act"]));
        }
        let config = Self::deserialize(json).map_err(|error| format!("config.json: {error}"))?;
        if let Some(kind) = config.rope().map(Rope::kind).filter(|kind| !["default", "linear", "llama3"].contains(kind))
        {
            return Err(format!("its rotary scaling is {kind:?}, which is not converted"));
        }
        let is_sane = (1..=1024).contains(&config.num_hidden_layers)
            && [config.num_attention_heads, config.kv_heads()].iter().all(|heads| (1..=1024).contains(heads))
            && (2..=4096).contains(&config.head_size())
            && config.head_size().is_multiple_of(2)
            && [config.vocab_size, config.hidden_size, config.intermediate_size]
                .iter()
                .all(|n| (1..1 << 22).contains(n));
        if is_sane { Ok(config) } else { Err("config.json gives sizes that no Llama model has".into()) }
    }

    fn kv_heads(&self) -> u32 {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    fn head_size(&self) -> u32 {
        self.head_dim.unwrap_or(self.hidden_size / self.num_attention_heads)
    }

    fn rope(&self) -> Option<&Rope> {
        self.rope_scaling.as_ref().or(self.rope_parameters.as_ref())
    }

    fn rope_base(&self) -> f64 {
        self.rope_theta.or(self.rope().and_then(|rope| rope.rope_theta)).unwrap_or(10_000.0)
    }

    /// Adds the model's sizes and its rotary settings to `metadata`.
    pub fn add_metadata(&self, metadata: &mut Metadata) {
        metadata
            .set("llama.vocab_size", self.vocab_size)
            .set("llama.context_length", self.max_position_embeddings)
            .set("llama.block_count", self.num_hidden_layers)
            .set("llama.embedding_length", self.hidden_size)
            .set("llama.feed_forward_length", self.intermediate_size)
            .set("llama.attention.head_count", self.num_attention_heads)
            .set("llama.attention.head_count_kv", self.kv_heads())
            .set("llama.attention.key_length", self.head_size())
            .set("llama.attention.value_length", self.head_size())
            .set("llama.attention.layer_norm_rms_epsilon", self.rms_norm_eps)
            .set("llama.rope.dimension_count", self.head_size())
            .set("llama.rope.freq_base", self.rope_base() as f32);
        if let Some(rope) = self.rope().filter(|rope| rope.kind() == "linear") {
            metadata.set("llama.rope.scaling.type", "linear");
            metadata.set("llama.rope.scaling.factor", rope.factor.unwrap_or(1.0) as f32);
        }
    }

    /// Llama 3's long context: what each rotary frequency is divided by. Slow ones are stretched, fast ones are kept,
    /// and those between are blended. Empty for other models.
    pub fn rope_factors(&self) -> Vec<f32> {
        let Some(rope) = self.rope().filter(|rope| rope.kind() == "llama3") else { return Vec::new() };
        let (low, high) = (rope.low_freq_factor.unwrap_or(1.0), rope.high_freq_factor.unwrap_or(4.0));
        let context = rope.original_max_position_embeddings.unwrap_or(8192.0);
        let factor = |pair: u32| {
            let wavelength = TAU * self.rope_base().powf(f64::from(2 * pair) / f64::from(self.head_size()));
            let kept = ((context / wavelength - low) / (high - low).max(f64::MIN_POSITIVE)).clamp(0.0, 1.0);
            (1.0 / (kept + (1.0 - kept) / rope.factor.unwrap_or(8.0))) as f32
        };
        (0..self.head_size() / 2).map(factor).collect()
    }

    pub fn tensors(&self) -> Vec<ExpectedTensor> {
        let [vocab, hidden, feed_forward, heads, kv_heads, head] = [
            self.vocab_size,
            self.hidden_size,
            self.intermediate_size,
            self.num_attention_heads,
            self.kv_heads(),
            self.head_size(),
        ]
        .map(|size| size as usize);
        let mut tensors = Vec::new();
        let mut add = |source: &str, name: &str, shape: &[usize], rotary_heads| {
            for (part, shape) in [("weight", shape), ("bias", &shape[..1])] {
                let optional = part == "bias" || (name == "output" && self.tie_word_embeddings);
                let (source, name) = (format!("{source}.{part}"), format!("{name}.{part}"));
                tensors.push(ExpectedTensor { source, name, shape: shape.to_vec(), optional, rotary_heads });
            }
        };
        add("model.embed_tokens", "token_embd", &[vocab, hidden], None);
        for layer in 0..self.num_hidden_layers {
            for (source, name, shape, rotary_heads) in [
                ("input_layernorm", "attn_norm", &[hidden][..], None),
                ("self_attn.q_proj", "attn_q", &[heads * head, hidden], Some(heads)),
                ("self_attn.k_proj", "attn_k", &[kv_heads * head, hidden], Some(kv_heads)),
                ("self_attn.v_proj", "attn_v", &[kv_heads * head, hidden], None),
                ("self_attn.o_proj", "attn_output", &[hidden, heads * head], None),
                ("post_attention_layernorm", "ffn_norm", &[hidden], None),
                ("mlp.gate_proj", "ffn_gate", &[feed_forward, hidden], None),
                ("mlp.up_proj", "ffn_up", &[feed_forward, hidden], None),
                ("mlp.down_proj", "ffn_down", &[hidden, feed_forward], None),
            ] {
                add(&format!("model.layers.{layer}.{source}"), &format!("blk.{layer}.{name}"), shape, rotary_heads);
            }
        }
        add("model.norm", "output_norm", &[hidden], None);
        add("lm_head", "output", &[vocab, hidden], None);
        tensors
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn llama_3_stretches_only_the_slow_frequencies() {
        let config: Config = serde_json::from_value(serde_json::json!({
            "vocab_size": 8, "hidden_size": 128, "intermediate_size": 8, "num_hidden_layers": 1,
            "num_attention_heads": 2, "max_position_embeddings": 131072, "rms_norm_eps": 1e-5, "rope_theta": 500000.0,
            "rope_scaling": {"rope_type": "llama3", "factor": 32.0},
        }))
        .unwrap();
        let factors = config.rope_factors();
        assert_eq!(factors[..15], [1.0; 15]);
        // Pair 16 has a wavelength of 4,443 positions, so 0.281 of it is kept.
        assert!((factors[16] - 3.292).abs() < 0.001, "{}", factors[16]);
        assert_eq!(factors[18..], [32.0; 14]);
    }
}
