//! A tiny Llama model as a repository of safetensors, and its logits as Transformers defines them.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::MockHub;

const WIDTH: usize = 128;
const HEAD: usize = 32;
const KEYS: usize = 2 * HEAD;
/// Not a multiple of 32, so that one matrix cannot be Q8_0.
const FEED_FORWARD: usize = 40;
/// More rows than the tokenizer has tokens.
const ROWS: usize = 272;
const ROPE_BASE: f32 = 100.0;

pub struct Repository {
    pub config: Value,
    tokenizer: Value,
    /// The shape and the numbers of each tensor.
    pub tensors: BTreeMap<String, (Vec<usize>, Vec<f32>)>,
}

impl Repository {
    /// One layer, with a SentencePiece tokenizer.
    pub fn one_layer() -> Self {
        let mut random = fastrand::Rng::with_seed(1);
        let tensors = [
            ("model.embed_tokens", vec![ROWS, WIDTH]),
            ("model.layers.0.input_layernorm", vec![WIDTH]),
            ("model.layers.0.self_attn.q_proj", vec![WIDTH, WIDTH]),
            ("model.layers.0.self_attn.k_proj", vec![KEYS, WIDTH]),
            ("model.layers.0.self_attn.v_proj", vec![KEYS, WIDTH]),
            ("model.layers.0.self_attn.o_proj", vec![WIDTH, WIDTH]),
            ("model.layers.0.post_attention_layernorm", vec![WIDTH]),
            ("model.layers.0.mlp.gate_proj", vec![FEED_FORWARD, WIDTH]),
            ("model.layers.0.mlp.up_proj", vec![FEED_FORWARD, WIDTH]),
            ("model.layers.0.mlp.down_proj", vec![WIDTH, FEED_FORWARD]),
            ("model.norm", vec![WIDTH]),
            ("lm_head", vec![ROWS, WIDTH]),
        ]
        .map(|(name, shape)| {
            let centre = if shape.len() == 1 { 1.0 } else { 0.0 };
            let numbers = (0..shape.iter().product()).map(|_| centre + (random.f32() - 0.5) / 2.0).collect();
            (format!("{name}.weight"), (shape, numbers))
        });
        let bytes = (0..256).map(|byte| format!("<0x{byte:02X}>"));
        let words = ["▁", "a", "b", "c", "ab", "bc"].map(String::from);
        let tokens = ["<unk>", "<s>", "</s>"].map(String::from).into_iter().chain(bytes).chain(words);
        let tokenizer = json!({
            "added_tokens": [{"id": 1, "content": "<s>", "special": true}, {"id": 2, "content": "</s>", "special": true}],
            "pre_tokenizer": {"type": "Metaspace", "prepend_scheme": "first"},
            "post_processor": {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}]},
            "model": {
                "vocab": tokens.zip(0..).collect::<BTreeMap<_, _>>(),
                "merges": [["b", "c"], ["a", "b"]], "byte_fallback": true, "unk_token": "<unk>",
            },
        });
        let config = json!({
            "model_type": "llama", "vocab_size": ROWS, "hidden_size": WIDTH, "intermediate_size": FEED_FORWARD,
            "num_hidden_layers": 1, "num_attention_heads": WIDTH / HEAD, "num_key_value_heads": KEYS / HEAD,
            "max_position_embeddings": 512, "rms_norm_eps": 1e-5, "rope_theta": ROPE_BASE,
            "bos_token_id": 1, "eos_token_id": [2],
        });
        Self { config, tokenizer, tensors: tensors.into() }
    }

    /// The weights are dealt over two files.
    pub fn publish(&self) -> MockHub {
        let shard = |part: usize| {
            let (mut table, mut data) = (json!({"__metadata__": {"format": "pt"}}), Vec::new());
            for (name, (shape, numbers)) in self.tensors.iter().skip(part).step_by(2) {
                let start = data.len();
                data.extend(numbers.iter().flat_map(|number| number.to_le_bytes()));
                table[name] = json!({"dtype": "F32", "shape": shape, "data_offsets": [start, data.len()]});
            }
            let table = table.to_string();
            [&(table.len() as u64).to_le_bytes(), table.as_bytes(), &data].concat()
        };
        MockHub::new([
            ("config.json", self.config.to_string().into_bytes()),
            ("tokenizer.json", self.tokenizer.to_string().into_bytes()),
            ("chat_template.jinja", b"{{ messages[0].content }}".to_vec()),
            ("model-00001-of-00002.safetensors", shard(0)),
            ("model-00002-of-00002.safetensors", shard(1)),
        ])
    }

    fn weights(&self, name: &str) -> &[f32] {
        &self.tensors.iter().find(|(full, _)| full.ends_with(&format!("{name}.weight"))).unwrap().1.1
    }

    fn times(&self, name: &str, input: &[f32]) -> Vec<f32> {
        self.weights(name).chunks(input.len()).map(|row| dot(row, input)).collect()
    }

    fn norm(&self, name: &str, input: &[f32]) -> Vec<f32> {
        let size = (dot(input, input) / WIDTH as f32 + 1e-5).sqrt();
        input.iter().zip(self.weights(name)).map(|(number, weight)| number / size * weight).collect()
    }

    /// The logits after the last token.
    pub fn logits(&self, tokens: &[u32]) -> Vec<f32> {
        let embed = |at: usize| self.weights("embed_tokens").chunks(WIDTH).nth(tokens[at] as usize).unwrap();
        let project = |name, at| self.times(name, &self.norm("input_layernorm", embed(at)));
        let last = tokens.len() - 1;
        let mut attended = vec![0.0; WIDTH];
        for (head, query) in rotated(project("q_proj", last), last).chunks(HEAD).enumerate() {
            let shared = head / (WIDTH / KEYS) * HEAD;
            let score = |at| (dot(query, &rotated(project("k_proj", at), at)[shared..]) / (HEAD as f32).sqrt()).exp();
            let total: f32 = (0..=last).map(score).sum();
            for at in 0..=last {
                let share = score(at) / total;
                let sums = attended[head * HEAD..][..HEAD].iter_mut();
                sums.zip(&project("v_proj", at)[shared..]).for_each(|(sum, value)| *sum += share * value);
            }
        }
        let add = |a: &[f32], b: Vec<f32>| a.iter().zip(b).map(|(a, b)| a + b).collect::<Vec<_>>();
        let hidden = add(embed(last), self.times("o_proj", &attended));
        let input = self.norm("post_attention_layernorm", &hidden);
        let gated = self.times("gate_proj", &input).into_iter().zip(self.times("up_proj", &input));
        let gated: Vec<f32> = gated.map(|(gate, up)| gate / (1.0 + (-gate).exp()) * up).collect();
        self.times("lm_head", &self.norm("model.norm", &add(&hidden, self.times("down_proj", &gated))))
    }
}

pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Transformers' rotary embedding: each number of a head's first half turns with its twin in the second.
fn rotated(mut heads: Vec<f32>, position: usize) -> Vec<f32> {
    for head in heads.chunks_mut(HEAD) {
        for i in 0..HEAD / 2 {
            let (sin, cos) = (position as f32 / ROPE_BASE.powf(2.0 * i as f32 / HEAD as f32)).sin_cos();
            let (a, b) = (head[i], head[i + HEAD / 2]);
            (head[i], head[i + HEAD / 2]) = (a * cos - b * sin, b * cos + a * sin);
        }
    }
    heads
}
