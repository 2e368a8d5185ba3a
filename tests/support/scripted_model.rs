//! A model whose logits come from a function, for faults that a real model will not produce on demand.
//!
//! Its memory is strict where llama.cpp's is lenient: a token at the wrong position, or a cut into state that cannot be
//! cut, fails the batch. A script sees exactly what its slot holds, so a leak between slots changes its output.
//!
//! This is a module that tests include by `#[path]`, and not a crate: the runner's unit tests need it to implement
//! `Decoder` of the very build that they are part of, and a crate could only depend on another build.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use railmask_engine::{TokenId, TokenKind, Vocabulary};
use railmask_protocol::ModelInfo;
use railmask_runner::model::{BatchEntry, DecodeError, Decoder, DecoderLimits, Model, PassCosts, Tokenizer};

/// Given all the tokens of a slot, prompt included, sets some of the logits, which start at zero.
type Script = dyn Fn(&[TokenId], &mut [f32]) + Send + Sync;

/// The recipe of a scripted model.
#[derive(Clone)]
pub struct Scripted {
    /// Its tokens.
    pub vocabulary: Vocabulary,
    /// The capacities of its decoder.
    pub limits: DecoderLimits,
    /// What it claims that its passes cost.
    pub costs: PassCosts,
    /// Its chat template.
    pub template: Option<String>,
    /// The logits that it has beyond the vocabulary's tokens.
    pub padding: usize,
    /// Whether its slots are all or nothing.
    pub recurrent: bool,
    /// The device that it claims to run on.
    pub device: String,
    /// Counts the tokens that it is fed.
    pub fed: Arc<AtomicUsize>,
    script: Arc<Script>,
}

impl Scripted {
    /// A model of four slots, 4,096 tokens of context and no chat template.
    pub fn new(vocabulary: Vocabulary, script: impl Fn(&[TokenId], &mut [f32]) + Send + Sync + 'static) -> Self {
        Self {
            vocabulary,
            limits: DecoderLimits { slots: 4, context: 4096, batch: 64, min_batch: 1, spare_cores: 0 },
            costs: PassCosts::on_gpu(0, 1),
            template: None,
            padding: 0,
            recurrent: false,
            device: "a scripted device".into(),
            fed: Arc::default(),
            script: Arc::new(script),
        }
    }

    /// Both halves of the model.
    pub fn load(&self) -> (Model, Box<dyn Decoder>) {
        let info = ModelInfo {
            name: "scripted".into(),
            scripted: true,
            device: self.device.clone(),
            context: self.limits.context as u32,
            ..ModelInfo::default()
        };
        let mut model = Model::new(info, self.vocabulary.clone(), Arc::new(ByName(self.vocabulary.clone())));
        if let Some(template) = &self.template {
            model.set_template(template.clone());
        }
        let slots = vec![Vec::new(); self.limits.slots];
        (model, Box::new(ScriptedDecoder { recipe: self.clone(), slots, rows: Vec::new(), cells: 0, misuse: None }))
    }
}

/// The vocabulary's own tokenizer, with special tokens recognised by name.
struct ByName(Vocabulary);

impl Tokenizer for ByName {
    fn tokenize(&self, text: &str) -> Vec<TokenId> {
        let named = |start: usize| {
            let name = &text[start..=start + text[start..].find('>')?];
            self.0.special_token(name).filter(|&token| self.0.kind(token) != Some(TokenKind::Unused)).zip(Some(name))
        };
        let (mut tokens, mut done) = (Vec::new(), 0);
        for (start, _) in text.match_indices('<') {
            if let Some((token, name)) = named(start).filter(|_| start >= done) {
                tokens.extend(self.0.tokenize(&text.as_bytes()[done..start]).unwrap_or_default());
                tokens.push(token);
                done = start + name.len();
            }
        }
        tokens.extend(self.0.tokenize(&text.as_bytes()[done..]).unwrap_or_default());
        tokens
    }
}

struct ScriptedDecoder {
    recipe: Scripted,
    /// Each slot's tokens, with the cell that holds each: slots that share a token name the same cell.
    slots: Vec<Vec<(TokenId, u64)>>,
    rows: Vec<Vec<f32>>,
    cells: u64,
    misuse: Option<&'static str>,
}

impl Decoder for ScriptedDecoder {
    fn limits(&self) -> DecoderLimits {
        self.recipe.limits
    }

    fn pass_costs(&self) -> PassCosts {
        self.recipe.costs
    }

    fn is_recurrent(&self) -> bool {
        self.recipe.recurrent
    }

    fn decode(&mut self, batch: &[BatchEntry]) -> Result<(), DecodeError> {
        let Scripted { limits, vocabulary, padding, script, fed, .. } = &self.recipe;
        if let Some(misuse) = self.misuse.take().or((batch.len() > limits.batch).then_some("the batch is too large")) {
            return Err(DecodeError::Failed(misuse.into()));
        }
        if self.slots.iter().map(Vec::len).sum::<usize>() + batch.len() > limits.context {
            let used: std::collections::HashSet<u64> = self.slots.iter().flatten().map(|&(_, cell)| cell).collect();
            if used.len() + batch.len() > limits.context {
                return Err(DecodeError::Full);
            }
        }
        self.rows.clear();
        for entry in batch {
            let slot = &mut self.slots[entry.slot];
            if entry.position != slot.len() {
                return Err(DecodeError::Failed(format!("position {} follows {} tokens", entry.position, slot.len())));
            }
            self.cells += 1;
            slot.push((entry.token, self.cells));
            fed.fetch_add(1, Ordering::Relaxed);
            let mut row = Vec::new();
            if entry.logits {
                row.resize(vocabulary.len() + padding, 0.0);
                script(&slot.iter().map(|&(token, _)| token).collect::<Vec<_>>(), &mut row);
            }
            self.rows.push(row);
        }
        Ok(())
    }

    fn logits(&self, index: usize) -> &[f32] {
        &self.rows[index]
    }

    fn can_rewind(&self, _: usize, _: usize) -> bool {
        !self.recipe.recurrent
    }

    fn truncate(&mut self, slot: usize, len: usize) {
        if self.recipe.recurrent && len != 0 && len != self.slots[slot].len() {
            self.misuse = Some("recurrent state was cut");
        }
        self.slots[slot].truncate(len);
    }

    fn copy(&mut self, from: usize, to: usize, len: usize) -> bool {
        if !self.slots[to].is_empty() || self.recipe.recurrent && len != self.slots[from].len() {
            self.misuse = Some("a slot was copied into a used one, or recurrent state in part");
        }
        self.slots[to] = self.slots[from][..len].to_vec();
        true
    }

    fn wipe(&mut self) {
        self.slots.iter_mut().for_each(Vec::clear);
    }
}
