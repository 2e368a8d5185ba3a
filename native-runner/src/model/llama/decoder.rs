//! A llama.cpp context as a [`Decoder`]. llama.cpp aborts on misuse, so every batch is checked first.

use std::sync::Arc;

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::context::session::{LlamaStateSeqFlags, SeqState};
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;

use super::ffi;
use crate::model::{BatchEntry, Checkpoint, CheckpointLimits, DecodeError, Decoder, DecoderLimits, PassCosts, gguf};

/// The most memory that swapped-out slots may take. Copying more would delay a request by more than it saves.
const MAX_SWAP_BYTES: usize = 256 << 20;
/// What a token of a small batch is taken to cost more in a mixture of experts, as a share of a pass over one token.
const EXPERT_TOKEN_COST: f32 = 0.2;

self_cell::self_cell! {
    struct OwnedContext {
        owner: Arc<LlamaModel>,
        #[covariant]
        dependent: LlamaContext,
    }
}

pub(super) struct LlamaDecoder {
    context: OwnedContext,
    batch: LlamaBatch<'static>,
    limits: DecoderLimits,
    tokens: u32,
    recurrent: bool,
    /// The tokens that a sliding-window layer attends to. 0 if there is no such layer.
    window: usize,
    /// Those layers have a cache of a window for each slot, and not one of the whole context.
    has_small_window_cache: bool,
    checkpoint_limits: Option<CheckpointLimits>,
    /// The saved state of each slot that is swapped out. Empty if this decoder does not swap.
    swap_space: Vec<Option<SeqState>>,
    /// Stands in for every row of logits, if they are known to be NaN whatever the device makes of them.
    nan_row: Option<Vec<f32>>,
}

impl LlamaDecoder {
    pub fn new(model: Arc<LlamaModel>, params: LlamaContextParams, limits: DecoderLimits) -> Result<Self, String> {
        let (tokens, recurrent) = (model.n_vocab() as u32, model.is_recurrent() || model.is_hybrid());
        let window = ffi::sliding_window(&model);
        let has_small_window_cache = window > 0 && !params.swa_full();
        let context = OwnedContext::try_new(model, |model| model.new_context(ffi::backend(), params))
            .map_err(|error| ffi::take_log().cause(error))?;
        let limits = DecoderLimits { batch: limits.batch.min(context.borrow_dependent().n_batch() as usize), ..limits };
        let batch = LlamaBatch::new(limits.batch, 1);
        Ok(Self {
            context,
            batch,
            limits,
            tokens,
            recurrent,
            window,
            has_small_window_cache,
            checkpoint_limits: None,
            swap_space: Vec::new(),
            nan_row: None,
        })
    }

    /// Turns swapping on, which is meant for a context in main memory. It stays off for recurrent and sliding-window
    /// models, whose state a copy would not keep whole.
    pub fn enable_swapping(&mut self) {
        let model = self.context.borrow_owner();
        let architecture = model.meta_val_str("general.architecture").unwrap_or_default();
        let declares_window = model.meta_val_str(&format!("{architecture}.attention.sliding_window")).is_ok();
        if !self.recurrent && self.window == 0 && !declares_window {
            self.swap_space = vec![None; self.limits.slots];
        }
    }

    /// Turns checkpoints on, if the model has state that cannot be rewound.
    pub fn enable_checkpoints(&mut self, limits: CheckpointLimits) {
        let is_needed = self.recurrent || (1..self.limits.context).contains(&self.window);
        self.checkpoint_limits = (is_needed && limits.max_bytes > 0).then_some(limits);
    }

    /// Replaces the part of a slot that `state` was saved from. False if the context has no room for it.
    fn load(&mut self, state: &SeqState, slot: usize) -> bool {
        let is_loaded = self.context.with_dependent_mut(|_, context| context.state_seq_set(state, slot as i32)).is_ok();
        if !is_loaded {
            // llama.cpp's complaint must not pass for the cause of a later fault.
            ffi::take_log();
        }
        is_loaded
    }

    /// Shares all of `from` with `to`. Some of llama.cpp's caches abort on a copy of a part.
    fn share(&mut self, from: usize, to: usize) -> bool {
        self.context
            .with_dependent_mut(|_, context| context.copy_kv_cache_seq(from as i32, to as i32, None, None))
            .is_ok()
    }

    /// Removes all but a slot's first `len` tokens. False if it has recurrent state that is past them.
    fn cut(&mut self, slot: usize, len: usize) -> bool {
        self.context
            .with_dependent_mut(|_, context| context.kv_cache_seq_rm(slot as i32, Some(len as u32), None))
            .is_ok()
    }

    pub fn mark_logits_as_nan(&mut self) {
        self.nan_row = Some(vec![f32::NAN; self.tokens as usize]);
    }
}

impl Decoder for LlamaDecoder {
    fn limits(&self) -> DecoderLimits {
        self.limits
    }

    fn pass_costs(&self) -> PassCosts {
        let model = self.context.borrow_owner();
        let costs = match self.limits.spare_cores {
            0 => PassCosts::on_cpu(model.size()),
            _ => PassCosts::on_gpu(model.size(), model.n_layer()),
        };
        // In a mixture of experts, each further token needs other weights.
        let architecture = model.meta_val_str("general.architecture").unwrap_or_default();
        let has_experts = model.meta_val_str(&format!("{architecture}.expert_count")).is_ok_and(|count| count != "0");
        PassCosts { token: costs.token + if has_experts { EXPERT_TOKEN_COST } else { 0.0 }, ..costs }
    }

    fn is_recurrent(&self) -> bool {
        self.recurrent
    }

    fn decode(&mut self, batch: &[BatchEntry]) -> Result<(), DecodeError> {
        self.batch.clear();
        for entry in batch {
            if entry.token >= self.tokens || entry.slot >= self.limits.slots {
                return Err(DecodeError::Failed(format!(
                    "token {} in slot {} is out of range",
                    entry.token, entry.slot
                )));
            }
            self.batch
                .add(LlamaToken(entry.token as i32), entry.position as i32, &[entry.slot as i32], entry.logits)
                .map_err(|error| DecodeError::Failed(error.to_string()))?;
        }
        self.context.with_dependent_mut(|_, context| {
            let result = context.decode(&mut self.batch);
            // A GPU returns before it has computed. The scheduler times batches, and must not run ahead of it.
            context.synchronize();
            result.map_err(|error| match error {
                llama_cpp_2::DecodeError::NoKvCacheSlot => DecodeError::Full,
                other => DecodeError::Failed(ffi::take_log().cause(other)),
            })
        })
    }

    fn logits(&self, index: usize) -> &[f32] {
        self.nan_row.as_deref().unwrap_or_else(|| self.context.borrow_dependent().get_logits_ith(index as i32))
    }

    fn can_rewind(&self, slot: usize, len: usize) -> bool {
        let first = self.context.borrow_dependent().kv_cache_seq_pos_min(slot as i32);
        !self.recurrent && gguf::window_reaches(self.window, first, len)
    }

    fn truncate(&mut self, slot: usize, len: usize) {
        self.swap_space.get_mut(slot).map(Option::take);
        // If this fails, the next batch is refused for its positions.
        self.cut(slot, len);
    }

    fn copy(&mut self, from: usize, to: usize, len: usize) -> bool {
        let is_shared = self.share(from, to) && self.cut(to, len);
        if !is_shared || !self.has_small_window_cache {
            return is_shared;
        }
        // llama.cpp never reuses a cell that two slots share, so a small cache would fill up with cells that both
        // windows have left behind. Loading the window gives the slot cells of its own.
        let window = self.context.borrow_dependent().state_seq_get(to as i32, LlamaStateSeqFlags::PARTIAL_ONLY);
        window.is_ok_and(|window| self.load(&window, to))
    }

    fn checkpoint_limits(&self) -> Option<CheckpointLimits> {
        self.checkpoint_limits
    }

    fn checkpoint(&self, slot: usize) -> Option<Checkpoint> {
        let (context, slot, part) = (self.context.borrow_dependent(), slot as i32, LlamaStateSeqFlags::PARTIAL_ONLY);
        // A full-size cache seldom loses the start of a slot that is shorter than the window.
        let is_short = context.kv_cache_seq_pos_max(slot) < self.window as i32;
        if is_short && !self.recurrent && !self.has_small_window_cache
            || context.state_seq_get_size_ext(slot, part) > self.checkpoint_limits?.max_bytes
        {
            return None;
        }
        let state = context.state_seq_get(slot, part).ok()?;
        Some(Checkpoint { bytes: state.byte_len(), state: Box::new(state) })
    }

    fn restore(&mut self, from: usize, to: usize, len: usize, checkpoint: &Checkpoint) -> bool {
        let Some(state) = checkpoint.state.downcast_ref() else { return false };
        // The layers of full attention can be cut only once the recurrent state is back at `len`.
        (from == to || self.share(from, to)) && self.load(state, to) && self.cut(to, len)
    }

    fn swap_out(&mut self, slots: &[usize]) -> bool {
        let (context, whole) = (self.context.borrow_dependent(), LlamaStateSeqFlags::empty());
        let held = self.swap_space.iter().flatten().map(SeqState::byte_len);
        let more = slots.iter().map(|&slot| context.state_seq_get_size_ext(slot as i32, whole));
        if self.swap_space.is_empty() || held.chain(more).sum::<usize>() > MAX_SWAP_BYTES {
            return false;
        }
        let states = slots.iter().map(|&slot| context.state_seq_get(slot as i32, whole));
        let Ok(states) = states.collect::<Result<Vec<_>, _>>() else { return false };
        for (&slot, state) in slots.iter().zip(states) {
            self.truncate(slot, 0);
            self.swap_space[slot] = Some(state);
        }
        true
    }

    fn swap_in(&mut self, from: usize, to: usize) -> bool {
        let Some(state) = self.swap_space.get_mut(from).and_then(Option::take) else { return false };
        // If there is no room, llama.cpp empties the slot again.
        let is_loaded = self.load(&state, to);
        self.swap_space[from] = Some(state);
        if is_loaded {
            self.swap_space[to] = None;
        }
        is_loaded
    }

    fn wipe(&mut self) {
        self.swap_space.fill(None);
        self.context.with_dependent_mut(|_, context| context.clear_kv_cache());
    }
}
