//! A llama.cpp context as a [`Decoder`]. llama.cpp aborts on misuse, so every batch is checked first.

use std::sync::Arc;

use llama_cpp_2::context::LlamaContext;
use llama_cpp_2::context::params::LlamaContextParams;
use llama_cpp_2::context::session::{LlamaStateSeqFlags, SeqState};
use llama_cpp_2::llama_batch::LlamaBatch;
use llama_cpp_2::model::LlamaModel;
use llama_cpp_2::token::LlamaToken;

use super::ffi;
use crate::model::{DecodeError, Decoder, Entry, Shape};

/// The most that shelved slots may take. Copying more would delay a request by more than it saves.
const SHELF_BYTES: usize = 256 << 20;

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
    shape: Shape,
    tokens: u32,
    recurrent: bool,
    /// What each shelved slot holds. Empty if this decoder shelves nothing.
    shelf: Vec<Option<SeqState>>,
    /// Stands in for every row of logits, if they are known to be NaN whatever the device makes of them.
    nan_row: Option<Vec<f32>>,
}

impl LlamaDecoder {
    pub fn new(model: Arc<LlamaModel>, params: LlamaContextParams, shape: Shape) -> Result<Self, String> {
        let (tokens, recurrent) = (model.n_vocab() as u32, model.is_recurrent() || model.is_hybrid());
        let context = OwnedContext::try_new(model, |model| model.new_context(ffi::backend(), params))
            .map_err(|error| ffi::take_log().cause(error))?;
        let shape = Shape { batch: shape.batch.min(context.borrow_dependent().n_batch() as usize), ..shape };
        let batch = LlamaBatch::new(shape.batch, 1);
        Ok(Self { context, batch, shape, tokens, recurrent, shelf: Vec::new(), nan_row: None })
    }

    /// For a context in main memory. It has no effect on state that a copy would not keep whole.
    pub fn allow_shelving(&mut self) {
        let model = self.context.borrow_owner();
        let architecture = model.meta_val_str("general.architecture").unwrap_or_default();
        if !self.recurrent && model.meta_val_str(&format!("{architecture}.attention.sliding_window")).is_err() {
            self.shelf = vec![None; self.shape.slots];
        }
    }

    pub fn mark_logits_as_nan(&mut self) {
        self.nan_row = Some(vec![f32::NAN; self.tokens as usize]);
    }
}

impl Decoder for LlamaDecoder {
    fn shape(&self) -> Shape {
        self.shape
    }

    fn decode(&mut self, batch: &[Entry]) -> Result<(), DecodeError> {
        self.batch.clear();
        for entry in batch {
            if entry.token >= self.tokens || entry.slot >= self.shape.slots {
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
        self.shelf.get_mut(slot).map(Option::take);
        self.context.with_dependent_mut(|_, context| {
            // Only a partial removal from recurrent state fails, and the next batch would then be refused by position.
            let _ = context.kv_cache_seq_rm(slot as i32, Some(len as u32), None);
        });
    }

    fn copy(&mut self, from: usize, to: usize, len: usize) {
        self.context.with_dependent_mut(|_, context| context.copy_cache(from as i32, to as i32, len as i32));
    }

    fn shelve(&mut self, slots: &[usize]) -> bool {
        let (context, whole) = (self.context.borrow_dependent(), LlamaStateSeqFlags::empty());
        let held = self.shelf.iter().flatten().map(SeqState::byte_len);
        let more = slots.iter().map(|&slot| context.state_seq_get_size_ext(slot as i32, whole));
        if self.shelf.is_empty() || held.chain(more).sum::<usize>() > SHELF_BYTES {
            return false;
        }
        let states = slots.iter().map(|&slot| context.state_seq_get(slot as i32, whole));
        let Ok(states) = states.collect::<Result<Vec<_>, _>>() else { return false };
        for (&slot, state) in slots.iter().zip(states) {
            self.truncate(slot, 0);
            self.shelf[slot] = Some(state);
        }
        true
    }

    fn restore(&mut self, from: usize, to: usize) -> bool {
        let Some(Some(state)) = self.shelf.get(from) else { return false };
        if self.context.with_dependent_mut(|_, context| context.state_seq_set(state, to as i32)).is_err() {
            // llama.cpp has emptied the slot again. Its complaint must not pass for the cause of a later fault.
            ffi::take_log();
            return false;
        }
        self.shelf[to] = None;
        true
    }

    fn wipe(&mut self) {
        self.shelf.fill(None);
        self.context.with_dependent_mut(|_, context| context.clear_kv_cache());
    }
}
