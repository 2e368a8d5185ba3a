//! A llama.cpp context as a [`Decoder`]. llama.cpp aborts on misuse, so every batch is checked first.

use std::sync::Arc;

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::context::session::{LlamaStateSeqFlags, SeqState};
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;

use super::ffi;
use crate::model::{BatchEntry, DecodeError, Decoder, DecoderLimits};

/// The most memory that swapped-out slots may take. Copying more would delay a request by more than it saves.
const MAX_SWAP_BYTES: usize = 256 << 20;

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
    /// The saved state of each slot that is swapped out. Empty if this decoder does not swap.
    swap_space: Vec<Option<SeqState>>,
    /// Stands in for every row of logits, if they are known to be NaN whatever the device makes of them.
    nan_row: Option<Vec<f32>>,
}

impl LlamaDecoder {
    pub fn new(model: Arc<LlamaModel>, params: LlamaContextParams, limits: DecoderLimits) -> Result<Self, String> {
        let (tokens, recurrent) = (model.n_vocab() as u32, model.is_recurrent() || model.is_hybrid());
        let context = OwnedContext::try_new(model, |model| model.new_context(ffi::backend(), params))
            .map_err(|error| ffi::take_log().cause(error))?;
        let limits = DecoderLimits { batch: limits.batch.min(context.borrow_dependent().n_batch() as usize), ..limits };
        let batch = LlamaBatch::new(limits.batch, 1);
        Ok(Self { context, batch, limits, tokens, recurrent, swap_space: Vec::new(), nan_row: None })
    }

    /// Turns swapping on, which is meant for a context in main memory. It stays off for recurrent and sliding-window
    /// models, whose state a copy would not keep whole.
    pub fn enable_swapping(&mut self) {
        let model = self.context.borrow_owner();
        let architecture = model.meta_val_str("general.architecture").unwrap_or_default();
        if !self.recurrent && model.meta_val_str(&format!("{architecture}.attention.sliding_window")).is_err() {
            self.swap_space = vec![None; self.limits.slots];
        }
    }

    pub fn mark_logits_as_nan(&mut self) {
        self.nan_row = Some(vec![f32::NAN; self.tokens as usize]);
    }
}

impl Decoder for LlamaDecoder {
    fn limits(&self) -> DecoderLimits {
        self.limits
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

    fn can_rewind(&self, slot: usize) -> bool {
        !self.recurrent && self.context.borrow_dependent().kv_cache_seq_pos_min(slot as i32) <= 0
    }

    fn truncate(&mut self, slot: usize, len: usize) {
        self.swap_space.get_mut(slot).map(Option::take);
        self.context.with_dependent_mut(|_, context| {
            // Only a partial removal from recurrent state fails, and the next batch would then be refused by position.
            let _ = context.kv_cache_seq_rm(slot as i32, Some(len as u32), None);
        });
    }

    fn copy(&mut self, from: usize, to: usize, len: usize) {
        self.context.with_dependent_mut(|_, context| context.copy_cache(from as i32, to as i32, len as i32));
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
        let Some(Some(state)) = self.swap_space.get(from) else { return false };
        if self.context.with_dependent_mut(|_, context| context.state_seq_set(state, to as i32)).is_err() {
            // llama.cpp has emptied the slot again. Its complaint must not pass for the cause of a later fault.
            ffi::take_log();
            return false;
        }
        self.swap_space[to] = None;
        true
    }

    fn wipe(&mut self) {
        self.swap_space.fill(None);
        self.context.with_dependent_mut(|_, context| context.clear_kv_cache());
    }
}
