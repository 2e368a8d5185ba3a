//! Tiny GGUF models for tests, with seeded random weights.
//!
//! They write nonsense, but through the real llama.cpp, in milliseconds and without a download. The vocabulary has a
//! token for every byte, a few longer ones, and the markers of ChatML, thinking and tool calls.

use std::io::{self, Write};
use std::path::Path;

use railmask_hub::gguf::{self, Metadata, Storage, Tensor, TokenType};

const WIDTH: usize = 64;
const HEADS: usize = 2;
const LAYERS: usize = 2;

const CONTROL_TOKENS: [&str; 3] = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"];
/// Added tokens that are not control tokens, as in Qwen3.
const MARKERS: [&str; 4] = ["<think>", "</think>", "<tool_call>", "</tool_call>"];
/// `Ġ` is a space and `Ċ` a line break.
const MERGES: [&str; 16] = [
    "{ \"", "\" :", "\" ,", "\" }", "Ġ \"", "Ġ Ġ", "Ċ Ċ", "Ġ t", "h e", "Ġt he", "i n", "e r", "o r", "a n", "u s",
    "us er",
];

const TURNS: &str = "{% for message in messages %}\
    {{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}{% endfor %}";

/// What a model remembers its input with.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Architecture {
    /// Llama: attention in every layer.
    #[default]
    Attention,
    /// Mamba: a state that cannot be cut back to an earlier token.
    Recurrent,
    /// LFM2: one recurrent layer and one of attention.
    Hybrid,
    /// Qwen3.5: one gated delta net and one layer of attention.
    DeltaNet,
    /// Gemma 3: one layer of attention over the last eight tokens only, and one over all.
    SlidingWindow,
}

/// A model's chat template.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Template {
    /// Plain ChatML.
    #[default]
    ChatMl,
    /// No template at all.
    Missing,
    /// As Qwen3: the model may open a think block, and `enable_thinking=false` writes an empty one for it.
    Thinking,
    /// As DeepSeek-R1: the template opens the think block.
    OpensThinking,
    /// This Jinja source.
    Custom(&'static str),
}

/// Where NaN is written into the weights.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Nan {
    /// Nowhere.
    #[default]
    Never,
    /// In the last norm, so that every logit is NaN.
    Always,
    /// In the embedding of this byte's token, so that only sequences with that token go wrong.
    AfterByte(u8),
    /// Nowhere, but the activations are too large for 16 bits, so a device that computes in those makes NaN.
    InHalfPrecision,
}

/// A recipe. The default is a healthy two-layer Llama with ChatML and a context of 4,096 tokens.
#[derive(Clone, Copy, Debug, Default)]
pub struct TinyModel {
    /// What it remembers with.
    pub architecture: Architecture,
    /// Its chat template.
    pub template: Template,
    /// The source of its template for conversations with tools.
    pub tool_template: Option<&'static str>,
    /// Where it has NaN.
    pub nan: Nan,
    /// Whether prompts start with `<|endoftext|>` as BOS.
    pub adds_bos: bool,
    /// The context that it claims to be trained for.
    pub context: Option<u32>,
    /// The bytes whose tokens it says are not to be sampled.
    pub suppressed: &'static [u8],
    /// Its sampling defaults, by their keys after `general.sampling.`.
    pub sampling: &'static [(&'static str, f32)],
}

impl TinyModel {
    /// Writes the model, about half a megabyte. The same recipe gives the same file.
    pub fn write(&self, path: &Path) -> io::Result<()> {
        let mut metadata = Metadata::default();
        self.describe_sizes(&mut metadata);
        for &(key, value) in self.sampling {
            match key {
                "top_k" | "penalty_last_n" | "mirostat" => {
                    metadata.set(&format!("general.sampling.{key}"), value as i32)
                }
                _ => metadata.set(&format!("general.sampling.{key}"), value),
            };
        }
        let tokens = self.describe_vocabulary(&mut metadata);
        let tensors = self.tensors(tokens);
        let mut state = 0x9E37_79B9_7F4A_7C15_u64;
        let mut random = || {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (state >> 40) as f32 / (1 << 23) as f32 - 1.0
        };
        let mut file = io::BufWriter::new(std::fs::File::create(path)?);
        gguf::write(&mut file, &metadata, &tensors, |index| {
            let tensor = &tensors[index];
            let mut numbers = match tensor.name.as_str() {
                name if name.ends_with("norm.weight") => vec![1.0; tensor.numbers()],
                // The state's decay: it must be negative, or the state explodes.
                name if name.ends_with("ssm_a") => vec![-0.1; tensor.numbers()],
                _ => (0..tensor.numbers()).map(|_| random() * 0.25).collect(),
            };
            match (self.nan, tensor.name.as_str()) {
                (Nan::Always, "output_norm.weight" | "token_embd_norm.weight") => numbers[0] = f32::NAN,
                (Nan::AfterByte(byte), "token_embd.weight") => numbers[usize::from(byte) * WIDTH] = f32::NAN,
                (Nan::InHalfPrecision, "blk.0.ffn_gate.weight" | "blk.0.ffn_up.weight") => {
                    numbers.iter_mut().for_each(|number| *number *= 1000.0)
                }
                _ => {}
            }
            Ok(numbers)
        })?;
        file.flush()
    }

    fn describe_sizes(&self, metadata: &mut Metadata) {
        let (name, sizes): (_, &[(&str, usize)]) = match self.architecture {
            Architecture::Attention => ("llama", &[("attention.head_count", HEADS), ("attention.head_count_kv", 1)]),
            Architecture::Hybrid => ("lfm2", &[("attention.head_count", HEADS), ("shortconv.l_cache", 3)]),
            Architecture::SlidingWindow => (
                "gemma3",
                &[
                    ("attention.head_count", HEADS),
                    ("attention.head_count_kv", 1),
                    ("attention.sliding_window", 8),
                    ("attention.sliding_window_pattern", 2),
                ],
            ),
            Architecture::DeltaNet => (
                "qwen35",
                &[
                    ("attention.head_count", HEADS),
                    ("attention.head_count_kv", 1),
                    ("full_attention_interval", 2),
                    ("ssm.conv_kernel", 4),
                    ("ssm.inner_size", WIDTH),
                    ("ssm.state_size", WIDTH / HEADS),
                    ("ssm.time_step_rank", HEADS),
                    ("ssm.group_count", 1),
                ],
            ),
            Architecture::Recurrent => (
                "mamba",
                &[
                    ("attention.head_count", 0),
                    ("ssm.conv_kernel", 4),
                    ("ssm.inner_size", 2 * WIDTH),
                    ("ssm.state_size", 16),
                    ("ssm.time_step_rank", 4),
                ],
            ),
        };
        metadata.set("general.architecture", name).set("general.name", "tiny");
        let common = [("block_count", LAYERS), ("embedding_length", WIDTH), ("feed_forward_length", WIDTH)];
        for (key, size) in common.iter().chain(sizes) {
            metadata.set(&format!("{name}.{key}"), *size as u32);
        }
        metadata.set(&format!("{name}.context_length"), self.context.unwrap_or(4096));
        metadata.set(&format!("{name}.attention.layer_norm_rms_epsilon"), 1e-5f32);
        if self.architecture == Architecture::Hybrid {
            // A layer with no key heads is recurrent.
            metadata.set("lfm2.attention.head_count_kv", vec![0u32, 1]);
        }
        if self.architecture == Architecture::DeltaNet {
            metadata.set("qwen35.rope.dimension_sections", vec![6i32, 5, 5, 0]);
        }
    }

    /// Returns the number of tokens. Token `b` is the byte `b`.
    fn describe_vocabulary(&self, metadata: &mut Metadata) -> usize {
        // Byte-level BPE writes the bytes that do not print as the characters from U+0100 on.
        let mut stand_ins = '\u{100}'..;
        let bytes = (0..=u8::MAX).filter_map(|byte| match byte {
            b'!'..=b'~' | 0xA1..=0xAC | 0xAE.. => Some(char::from(byte)),
            _ => stand_ins.next(),
        });
        let ordinary = bytes.map(String::from).chain(MERGES.map(|merge| merge.replace(' ', "")));
        let mut tokens: Vec<(String, TokenType)> = ordinary.map(|token| (token, TokenType::Normal)).collect();
        let first_control = tokens.len() as u32;
        tokens.extend(CONTROL_TOKENS.map(|name| (name.into(), TokenType::Control)));
        tokens.extend(MARKERS.map(|name| (name.into(), TokenType::UserDefined)));
        tokens.push(("[PAD279]".into(), TokenType::Unused));
        let (tokens, types): (Vec<_>, Vec<_>) = tokens.into_iter().unzip();
        let count = tokens.len();
        metadata
            .set("tokenizer.ggml.model", "gpt2")
            .set("tokenizer.ggml.pre", "gpt-2")
            .set("tokenizer.ggml.tokens", tokens)
            .set("tokenizer.ggml.token_type", types)
            .set("tokenizer.ggml.merges", MERGES.to_vec())
            .set("tokenizer.ggml.bos_token_id", first_control)
            .set("tokenizer.ggml.eos_token_id", first_control + 2)
            .set("tokenizer.ggml.add_bos_token", self.adds_bos);
        if !self.suppressed.is_empty() {
            metadata.set(
                "tokenizer.ggml.suppress_tokens",
                Vec::from_iter(self.suppressed.iter().map(|&byte| i32::from(byte))),
            );
        }
        if let Some(source) = self.tool_template {
            metadata.set("tokenizer.chat_template.tool_use", source);
        }
        let thinking = match self.template {
            Template::Missing => return count,
            Template::Custom(source) => {
                metadata.set("tokenizer.chat_template", source);
                return count;
            }
            Template::ChatMl => "",
            Template::Thinking => {
                "{% if enable_thinking is defined and not enable_thinking %}{{ '<think>\\n\\n</think>\\n\\n' }}{% endif %}"
            }
            Template::OpensThinking => "{{ '<think>\\n' }}",
        };
        let opening = "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}";
        metadata.set("tokenizer.chat_template", [TURNS, opening, thinking, "{% endif %}"].concat());
        count
    }

    fn tensors(&self, tokens: usize) -> Vec<Tensor> {
        type Table = &'static [(&'static str, &'static [usize])];
        const HEAD: usize = WIDTH / HEADS;
        const ATTENTION: Table = &[
            ("attn_q.weight", &[WIDTH, WIDTH]),
            ("attn_k.weight", &[HEAD, WIDTH]),
            ("attn_v.weight", &[HEAD, WIDTH]),
            ("attn_output.weight", &[WIDTH, WIDTH]),
        ];
        const HEAD_NORMS: Table = &[("attn_q_norm.weight", &[HEAD]), ("attn_k_norm.weight", &[HEAD])];
        const POST_NORMS: Table = &[("post_attention_norm.weight", &[WIDTH]), ("post_ffw_norm.weight", &[WIDTH])];
        const FEED_FORWARD: Table = &[
            ("ffn_norm.weight", &[WIDTH]),
            ("ffn_gate.weight", &[WIDTH, WIDTH]),
            ("ffn_up.weight", &[WIDTH, WIDTH]),
            ("ffn_down.weight", &[WIDTH, WIDTH]),
        ];
        const CONVOLUTION: Table = &[
            ("shortconv.conv.weight", &[WIDTH, 3]),
            ("shortconv.in_proj.weight", &[3 * WIDTH, WIDTH]),
            ("shortconv.out_proj.weight", &[WIDTH, WIDTH]),
        ];
        const STATE_SPACE: Table = &[
            ("ssm_in.weight", &[4 * WIDTH, WIDTH]),
            ("ssm_conv1d.weight", &[2 * WIDTH, 4]),
            ("ssm_conv1d.bias", &[2 * WIDTH]),
            ("ssm_x.weight", &[4 + 2 * 16, 2 * WIDTH]),
            ("ssm_dt.weight", &[2 * WIDTH, 4]),
            ("ssm_dt.bias", &[2 * WIDTH]),
            ("ssm_a", &[2 * WIDTH, 16]),
            ("ssm_d", &[2 * WIDTH]),
            ("ssm_out.weight", &[WIDTH, 2 * WIDTH]),
        ];
        const DELTA_NET: Table = &[
            ("attn_qkv.weight", &[2 * HEAD + WIDTH, WIDTH]),
            ("attn_gate.weight", &[WIDTH, WIDTH]),
            ("ssm_conv1d.weight", &[2 * HEAD + WIDTH, 4]),
            ("ssm_dt.bias", &[HEADS]),
            ("ssm_a", &[HEADS]),
            ("ssm_beta.weight", &[HEADS, WIDTH]),
            ("ssm_alpha.weight", &[HEADS, WIDTH]),
            ("ssm_norm.weight", &[HEAD]),
            ("ssm_out.weight", &[WIDTH, WIDTH]),
        ];
        const GATED_QUERIES: Table = &[("attn_q.weight", &[2 * WIDTH, WIDTH])];
        let tensor = |name: String, shape: &[usize]| Tensor { name, shape: shape.to_vec(), storage: Storage::F32 };
        let last_norm = if self.architecture == Architecture::Hybrid { "token_embd_norm" } else { "output_norm" };
        let mut tensors = vec![
            tensor("token_embd.weight".into(), &[tokens, WIDTH]),
            tensor(format!("{last_norm}.weight"), &[WIDTH]),
            tensor("output.weight".into(), &[tokens, WIDTH]),
        ];
        for layer in 0..LAYERS {
            let tables: &[Table] = match (self.architecture, layer) {
                (Architecture::Attention, _) => &[ATTENTION, FEED_FORWARD],
                (Architecture::SlidingWindow, _) => &[ATTENTION, HEAD_NORMS, FEED_FORWARD, POST_NORMS],
                (Architecture::DeltaNet, 0) => &[DELTA_NET, &POST_NORMS[..1], &FEED_FORWARD[1..]],
                (Architecture::DeltaNet, _) => {
                    &[GATED_QUERIES, &ATTENTION[1..], HEAD_NORMS, &POST_NORMS[..1], &FEED_FORWARD[1..]]
                }
                (Architecture::Recurrent, _) => &[STATE_SPACE],
                (Architecture::Hybrid, 0) => &[CONVOLUTION, FEED_FORWARD],
                (Architecture::Hybrid, _) => &[ATTENTION, HEAD_NORMS, FEED_FORWARD],
            };
            tensors.push(tensor(format!("blk.{layer}.attn_norm.weight"), &[WIDTH]));
            tensors
                .extend(tables.concat().into_iter().map(|(name, shape)| tensor(format!("blk.{layer}.{name}"), shape)));
        }
        tensors
    }
}
