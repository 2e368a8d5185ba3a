//! A model, in two halves: what every thread may read ([`Model`]), and what one thread owns ([`Decoder`]).
//!
//! Nothing in the runner depends on where they come from. [`gguf`] makes the first from what llama.cpp has loaded.

mod chat;
pub mod gguf;

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

pub use railmask_chat::Tokenizer;
use railmask_engine::{TokenId, Vocabulary};
use railmask_protocol::ModelInfo;

/// What is known of a model without running it.
pub struct Model {
    /// What `/health` and traces say of it.
    pub info: ModelInfo,
    /// The model's vocabulary.
    pub vocabulary: Vocabulary,
    /// Turns prompts into tokens.
    pub tokenizer: Arc<dyn Tokenizer>,
    /// The source of its Jinja chat template.
    pub template: Option<String>,
    /// The source of the template for conversations with tools, if it has one for them.
    pub tool_template: Option<String>,
    /// The token that its chat template calls `bos_token`.
    pub bos: Option<TokenId>,
    /// Whether every prompt starts with that token.
    pub adds_bos: bool,
    /// The token that its chat template calls `eos_token`.
    pub eos: Option<TokenId>,
    /// The tokens that its makers say are not to be sampled, such as those that stand for images.
    pub suppressed: Vec<TokenId>,
    /// The header of its GGUF file, from which the playground reads the vocabulary.
    pub header: Option<Arc<[u8]>>,
    /// The bytes of its weights.
    pub weight_bytes: u64,
    /// The number of its parameters.
    pub parameters: u64,
}

impl Model {
    /// A model with this vocabulary, and neither a template nor BOS.
    pub fn new(info: ModelInfo, vocabulary: Vocabulary, tokenizer: Arc<dyn Tokenizer>) -> Self {
        let info = ModelInfo {
            vocabulary_size: vocabulary.len() as u32,
            vocabulary_hash: format!("{:016x}", vocabulary.fingerprint()),
            end_tokens: vocabulary.end_tokens().to_vec(),
            ..info
        };
        Self {
            info,
            vocabulary,
            tokenizer,
            template: None,
            tool_template: None,
            bos: None,
            adds_bos: false,
            eos: None,
            suppressed: Vec::new(),
            header: None,
            weight_bytes: 0,
            parameters: 0,
        }
    }

    /// Replaces the chat template, and the one for tools with it.
    pub fn set_template(&mut self, template: String) {
        self.info.chat_template = true;
        (self.template, self.tool_template) = (Some(template), None);
    }

    /// Puts BOS first, once, if the model wants it.
    pub fn with_bos(&self, mut tokens: Vec<TokenId>) -> Vec<TokenId> {
        if let Some(bos) = self.bos.filter(|&bos| self.adds_bos && tokens.first() != Some(&bos)) {
            tokens.insert(0, bos);
        }
        tokens
    }

    /// The text of these tokens, special ones by name.
    pub fn detokenize(&self, tokens: &[TokenId]) -> String {
        let bytes = tokens.iter().filter_map(|&token| self.vocabulary.bytes(token)).flatten();
        String::from_utf8_lossy(&bytes.copied().collect::<Vec<u8>>()).into_owned()
    }
}

/// A model's KV cache and its forward pass. Each *slot* holds the cache of one sequence of tokens.
pub trait Decoder: Send {
    /// The sizes of the decoder's slots, context and batches.
    fn limits(&self) -> DecoderLimits;

    /// An estimate of what its forward passes cost.
    fn pass_costs(&self) -> PassCosts {
        PassCosts::on_gpu(0, 1)
    }

    /// Whether it has state that can never be [rewound](Self::can_rewind).
    fn is_recurrent(&self) -> bool {
        false
    }

    /// Appends each entry's token to its slot. The entries of a slot are in order, and there are at most
    /// [`DecoderLimits::batch`] in all.
    fn decode(&mut self, batch: &[BatchEntry]) -> Result<(), DecodeError>;

    /// The logits after entry `index` of the last batch, which asked for them. They may be more than the vocabulary's
    /// tokens, but not fewer.
    fn logits(&self, index: usize) -> &[f32];

    /// Whether the first `len` tokens of this slot, which may hold more, can be kept or copied. Recurrent state is all or
    /// nothing, and a sliding window goes back only as far as its cache still reaches.
    fn can_rewind(&self, slot: usize, len: usize) -> bool;

    /// Keeps a slot's first `len` tokens: none, or a number that it [can rewind](Self::can_rewind) to.
    fn truncate(&mut self, slot: usize, len: usize);

    /// Shares the first `len` tokens of `from` with the empty slot `to`: all, or a number that `from` can rewind to.
    /// Returns false if there is no room, and `to` must then be emptied.
    fn copy(&mut self, from: usize, to: usize, len: usize) -> bool;

    /// The limits on checkpoints, if this decoder takes any.
    fn checkpoint_limits(&self) -> Option<CheckpointLimits> {
        None
    }

    /// Saves the part of a slot that cannot be rewound. `None` if that is too large, or not worth saving.
    fn checkpoint(&self, _slot: usize) -> Option<Checkpoint> {
        None
    }

    /// Leaves `to` with the first `len` tokens of `from`, given a checkpoint that was taken after them. `to` is empty,
    /// or is `from` itself. Returns false if there is no room, and `to` must then be emptied.
    fn restore(&mut self, _from: usize, _to: usize, _len: usize, _checkpoint: &Checkpoint) -> bool {
        false
    }

    /// Moves these slots out of the context into swap space: all of them, or none if that would not pay. Returns
    /// whether it did. A slot that is swapped out can only be [swapped in](Self::swap_in) or emptied.
    fn swap_out(&mut self, _slots: &[usize]) -> bool {
        false
    }

    /// Copies all that the swapped-out slot `from` holds into the empty slot `to`, which may be `from` itself. Returns
    /// false, with nothing changed, if the context has no room for it.
    fn swap_in(&mut self, _from: usize, _to: usize) -> bool {
        false
    }

    /// Empties every slot and overwrites the memory. NaN left in a free cell would spread through attention.
    fn wipe(&mut self);
}

/// The capacities of a [`Decoder`].
#[derive(Clone, Copy, Debug)]
pub struct DecoderLimits {
    /// The number of sequences that the decoder can hold at once.
    pub slots: usize,
    /// The number of tokens that all slots can hold together. Shared tokens count once.
    pub context: usize,
    /// The most tokens in one forward pass.
    pub batch: usize,
    /// The smallest batch that pays: fewer tokens than this are decoded faster one by one.
    pub min_batch: usize,
    /// The cores that a forward pass leaves free for masks and sampling. There are none if any layer is on the CPU.
    pub spare_cores: usize,
}

/// What a forward pass costs, as far as that can be told without running one. It decides how long drafts are.
#[derive(Clone, Copy, Debug)]
pub struct PassCosts {
    /// The time of a pass over one token. It is good only for comparing two models.
    pub single: Duration,
    /// What a pass costs more for having several tokens, as a share of that time.
    pub batching: f32,
    /// What each token after the first adds, as a share of that time.
    pub token: f32,
}

impl PassCosts {
    /// A CPU reads the weights at the speed of its memory for one token, and is bound by arithmetic for several.
    pub fn on_cpu(weight_bytes: u64) -> Self {
        Self { single: Duration::from_nanos(1 + weight_bytes / 20), batching: 0.45, token: 0.28 }
    }

    /// A GPU has arithmetic to spare, but takes a while to start each layer, and each row of logits has to be fetched.
    pub fn on_gpu(weight_bytes: u64, layers: u32) -> Self {
        let single = Duration::from_nanos(weight_bytes / 500) + layers.max(1) * Duration::from_micros(50);
        Self { single, batching: 0.25, token: 0.12 }
    }
}

/// A copy of the part of a slot that cannot be rewound: its recurrent state, or its sliding window.
pub struct Checkpoint {
    /// What the decoder needs to restore it.
    pub state: Box<dyn Any + Send + Sync>,
    /// The memory that it takes.
    pub bytes: usize,
}

/// How many checkpoints a [`Decoder`] can afford.
#[derive(Clone, Copy, Debug)]
pub struct CheckpointLimits {
    /// The fewest tokens between two that are taken only in case they are wanted. Each ends a batch.
    pub min_spacing: usize,
    /// The most memory for all together.
    pub max_bytes: usize,
}

/// One token of a batch.
#[derive(Clone, Copy, Debug)]
pub struct BatchEntry {
    /// The slot of the sequence that the token belongs to.
    pub slot: usize,
    /// The token.
    pub token: TokenId,
    /// How many tokens the slot holds before it.
    pub position: usize,
    /// Whether the logits after it are wanted.
    pub logits: bool,
}

/// Why a forward pass failed.
#[derive(Debug)]
pub enum DecodeError {
    /// The context has no room for the batch. Nothing has changed.
    Full,
    /// The device failed, and the slots may hold anything.
    Failed(String),
}
