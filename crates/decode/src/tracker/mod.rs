//! The state behind a logits processor: a function that a host calls with each row's tokens and logits, and with
//! nothing else.
//!
//! The host does not say where a prompt ends or a new generation begins. It may reorder and duplicate rows (beam
//! search), go back (speculative decoding), and interleave sequences. So a row's state is found from its tokens alone:
//!
//! | a row that is | is |
//! |---|---|
//! | one that was seen before | at the same place again |
//! | one that was seen before, and an allowed token | a step further |
//! | an ended one, and a special token | padding |
//! | anything else | a prompt |
//!
//! The last line covers a draft that the mask forbids. The host will reject it, so its mask does not matter.

mod guides;
mod outcome;
#[cfg(test)]
mod tests;
mod visits;

use std::collections::VecDeque;
use std::sync::Arc;

use railmask_engine::{Constraint, Guide, GuideError, TokenId, TokenKind, Vocabulary, mask_logits};
use railmask_protocol::{Step, StepKind};

use crate::logits_guide::min_logits;
use crate::sampling::{self, BadLogits, OddsMeter, allows, check_logits};
use guides::Guides;
pub use outcome::Outcome;
use visits::{Finding, RowKey, Start, Visit, Visits};

/// With odds, the logits of this many rows wait for the token that is taken after them: enough for a run of drafts.
const KEPT_LOGITS: usize = 64;

/// How a [`Tracker`] limits and records its outputs.
#[derive(Clone, Copy, Debug, Default)]
pub struct TrackerOptions {
    /// The most tokens that the host will generate for a row. One is left for the end token, if the output can do
    /// without it.
    pub max_tokens: Option<usize>,
    /// The most tokens that a prompt and its output may have together.
    pub context: Option<usize>,
    /// The most tokens in a think block.
    pub think_budget: Option<usize>,
    /// Record the model's odds at each step, with this many candidates.
    pub candidates: Option<usize>,
    /// The host never goes back or interleaves, so a row that does not go on from the latest call is a prompt.
    pub is_sequential: bool,
}

/// Why a [`Tracker`] cannot go on, or has no outcome.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message describes its variant")]
pub enum TrackError {
    #[error(transparent)]
    Guide(#[from] GuideError),
    #[error("the model gave {fault} at step {} of row {row}; {}", .step + 1, blame(*.fault))]
    Logits { row: usize, step: usize, fault: BadLogits },
    #[error("there are {constraints} constraints for {rows} rows; give one constraint, or one for each prompt")]
    Rows { rows: usize, constraints: usize },
    #[error("the model has {logits} logits, and the vocabulary needs {needed}; use the model's own tokenizer")]
    TooFewLogits { logits: usize, needed: usize },
    #[error("this is not an output that the processor has lately constrained; pass it as the host returned it")]
    UnknownOutput,
}

fn blame(fault: BadLogits) -> &'static str {
    match fault {
        BadLogits::NoneFinite => {
            "the model, or another logits processor such as a minimum length or a ban on repeats, has ruled out all \
             that the constraint allows"
        }
        _ => "the model or its device is at fault, not the constraint; try float32, another device, or another copy",
    }
}

/// Follows the rows of a host's batches. Call [`Tracker::process`] at each step, or, where the logits are on another
/// device, [`Tracker::fill_masks`] and then [`Tracker::observe`].
pub struct Tracker {
    vocabulary: Vocabulary,
    options: TrackerOptions,
    min_logits: usize,
    guides: Guides,
    visits: Visits,
    /// The rows of the latest call, each with the index of its guide.
    rows: Vec<(Arc<Visit>, usize)>,
    meter: Option<OddsMeter>,
    kept: VecDeque<KeptLogits>,
    masks: Vec<u32>,
}

struct KeptLogits {
    visit: Arc<Visit>,
    logits: Vec<f32>,
    /// The constraint's own mask, whatever the budget.
    mask: Vec<u32>,
}

impl Tracker {
    /// A tracker with one constraint for all rows, or one for each prompt. A prompt's rows are next to each other, as
    /// beams and samples are. It fails if a constraint cannot be met within `max_tokens`.
    pub fn new(
        vocabulary: &Vocabulary,
        constraints: &[Constraint],
        options: TrackerOptions,
    ) -> Result<Self, TrackError> {
        Ok(Self {
            vocabulary: vocabulary.clone(),
            options,
            min_logits: min_logits(vocabulary),
            guides: Guides::new(vocabulary, constraints, &options)?,
            visits: Visits::default(),
            rows: Vec::new(),
            meter: options.candidates.map(|candidates| OddsMeter::new(vocabulary, candidates)),
            kept: VecDeque::new(),
            masks: Vec::new(),
        })
    }

    /// Forgets every row, so that the next ones are prompts, and all outcomes.
    pub fn reset(&mut self) {
        self.visits = Visits::default();
        self.rows.clear();
        self.kept.clear();
    }

    /// Checks the logits, which have one row of equal width for each of `rows`, and masks them. A row is all its tokens
    /// so far, with its prompt and padding.
    pub fn process(&mut self, rows: &[&[TokenId]], logits: &mut [f32]) -> Result<(), TrackError> {
        let (width, mut masks) = (logits.len() / rows.len().max(1), std::mem::take(&mut self.masks));
        let words = self.mask_words(width);
        masks.resize(rows.len() * words, 0);
        self.fill_masks(rows, width, &mut masks)?;
        for (row, (logits, mask)) in logits.chunks_mut(width).zip(masks.chunks_mut(words)).enumerate() {
            if self.is_over(row) {
                logits.fill(0.0);
            }
            self.observe(row, logits, mask)?;
            mask_logits(logits, mask);
        }
        self.masks = masks;
        Ok(())
    }

    /// The words in the mask of a row of `width` logits.
    pub fn mask_words(&self, width: usize) -> usize {
        self.vocabulary.mask_words().max(width.div_ceil(32))
    }

    /// Writes [`mask_words`](Self::mask_words) words for each row.
    pub fn fill_masks(&mut self, rows: &[&[TokenId]], width: usize, masks: &mut [u32]) -> Result<(), TrackError> {
        let (constraints, words) = (self.guides.constraints(), self.mask_words(width));
        self.rows.clear();
        if constraints == 0 || !rows.len().is_multiple_of(constraints) {
            return Err(TrackError::Rows { rows: rows.len(), constraints });
        } else if width < self.min_logits {
            return Err(TrackError::TooFewLogits { logits: width, needed: self.min_logits });
        } else if masks.len() < rows.len() * words {
            return Err(GuideError::MaskTooSmall { found: masks.len(), needed: rows.len() * words }.into());
        }
        let constraint = |row: usize| row / (rows.len() / constraints);
        let keys = Vec::from_iter((0..).zip(rows).map(|(row, tokens)| RowKey::new(constraint(row), tokens)));
        self.guides.begin_call(keys.iter().filter_map(|key| key.before));
        for (row, ((tokens, key), mask)) in rows.iter().zip(&keys).zip(masks.chunks_mut(words)).enumerate() {
            let (mut visit, guide) = self.locate(row, constraint(row), tokens, key)?;
            self.guides.get(guide).fill_mask(mask)?;
            visit.is_narrowed = self.guides.get(guide).mask_was_narrowed();
            if visit.has_ended {
                offer_other_ends(&visit, mask);
            }
            visit.is_forced = mask.iter().map(|word| word.count_ones()).sum::<u32>() == 1;
            self.rows.push((Arc::new(visit), guide));
        }
        self.visits.record(keys.iter().map(|key| key.whole).zip(self.rows.iter().map(|(visit, _)| visit)));
        Ok(())
    }

    /// Whether a row of the latest call has ended. Its logits may hold anything, so set them to 0 before masking.
    pub fn is_over(&self, row: usize) -> bool {
        self.rows.get(row).is_some_and(|(visit, _)| visit.has_ended)
    }

    /// Whether [`Tracker::observe`] has to see a row whose largest logit is finite and belongs to `first_choice`.
    pub fn needs_logits(&self, row: usize, first_choice: TokenId, mask: &[u32]) -> bool {
        !self.is_over(row) && (self.meter.is_some() || !allows(mask, first_choice))
    }

    /// Checks the unmasked logits of a row of the latest call, and notes what its mask kept from the model.
    ///
    /// Where the host leaves only one special token at the start, such as the language of a translation, that token
    /// is added to the mask, and the output begins after it.
    pub fn observe(&mut self, row: usize, logits: &[f32], mask: &mut [u32]) -> Result<(), TrackError> {
        let Some((visit, guide)) = self.rows.get(row).filter(|(visit, _)| !visit.has_ended).cloned() else {
            return Ok(());
        };
        let (guide, first) = (self.guides.get(guide), sampling::likeliest(logits));
        let best = match (check_logits(logits, mask), first) {
            (Err(BadLogits::NoneFinite), Some(token))
                if visit.len == 0
                    && self.vocabulary.kind(token) == Some(TokenKind::Special)
                    && logits.iter().filter(|logit| logit.is_finite()).count() == 1 =>
            {
                mask[token as usize / 32] |= 1 << (token % 32);
                visit.finding.get_or_init(|| Finding::Preamble);
                return Ok(());
            }
            (best, _) => best.map_err(|fault| TrackError::Logits { row, step: visit.len, fault })?,
        };
        let wanted = first.filter(|&first| !allows(mask, first));
        let mut own_mask = Vec::new();
        if self.meter.is_some() || (wanted.is_some() && visit.is_narrowed) {
            own_mask.resize(self.vocabulary.mask_words(), 0);
            guide.fill_mask_without_budget(&mut own_mask)?;
        }
        if let Some(wanted) = wanted {
            let is_steered = visit.is_narrowed && check_logits(logits, &own_mask).is_ok_and(|own| own != best);
            let cut = guide.cut_by(wanted);
            visit.finding.get_or_init(|| Finding::Overruled { is_steered, in_thought: guide.is_thinking(), cut });
        }
        if self.meter.is_some() {
            self.kept.truncate(KEPT_LOGITS.max(2 * self.rows.len()));
            let mut logits = logits.to_vec();
            logits.resize(self.vocabulary.len(), f32::NEG_INFINITY);
            self.kept.push_front(KeptLogits { visit, logits, mask: own_mask });
        }
        Ok(())
    }

    /// Where a row stands, and the index of a guide that is there.
    fn locate(
        &mut self,
        row: usize,
        constraint: usize,
        tokens: &[TokenId],
        key: &RowKey,
    ) -> Result<(Visit, usize), TrackError> {
        let seen = self.visits.find(key.whole, row).filter(|seen| seen.len == 0);
        let before = key.before.and_then(|before| self.visits.find(before, row)).zip(tokens.last());
        let mut max_tokens = self.options.max_tokens;
        let may_go_on = !self.options.is_sequential || key.before.is_some_and(|before| self.visits.is_latest(before));
        if let Some((parent, &token)) = before.filter(|_| may_go_on) {
            let output = &tokens[tokens.len() - 1 - parent.len..];
            let is_padding = parent.has_ended && self.vocabulary.kind(token) != Some(TokenKind::Ordinary);
            // A guide takes no padding, so it stays at the end token.
            let taken = if is_padding { parent.taken } else { output.len() };
            match self.guides.seek(&parent.start, &output[..taken], key) {
                Ok(guide) => return Ok((self.after(&parent, token, row), guide)),
                Err(GuideError::NotAllowed { .. } | GuideError::UnknownToken { .. }) => {}
                Err(error) => return Err(error.into()),
            }
            if parent.finding.get() == Some(&Finding::Preamble) {
                max_tokens = parent.start.limit.map(|limit| limit.saturating_sub(1));
            }
        }
        let start = seen.map(|seen| seen.start.clone()).unwrap_or_else(|| {
            let room = self.options.context.map(|context| context.saturating_sub(tokens.len()));
            // Only a trace shows the prompt.
            let prompt = if self.meter.is_some() { tokens.to_vec() } else { Vec::new() };
            Arc::new(Start { constraint, prompt, limit: max_tokens.into_iter().chain(room).min() })
        });
        let guide = self.guides.seek(&start, &[], key)?;
        Ok((Visit::first(start, row), guide))
    }

    /// The visit that follows `parent` with `token`.
    fn after(&mut self, parent: &Arc<Visit>, token: TokenId, row: usize) -> Visit {
        let (mut kind, cut) = match parent.finding.get() {
            Some(Finding::Overruled { is_steered: true, cut, .. }) => (StepKind::Steered, cut.clone()),
            Some(Finding::Overruled { cut, .. }) => (StepKind::Overruled, cut.clone()),
            _ => (StepKind::Free, None),
        };
        if parent.is_forced && !parent.is_narrowed {
            kind = StepKind::Forced;
        }
        let kept = self.kept.iter().find(|kept| Arc::ptr_eq(&kept.visit, parent));
        let kept = kept.filter(|_| self.vocabulary.kind(token).is_some()).zip(self.meter.as_mut());
        let odds = kept.and_then(|(kept, meter)| Some(meter.measure(&kept.logits, &kept.mask, token).ok()?.0));
        let step = Step { token: sampling::describe(&self.vocabulary, token), kind, chosen: false, odds, cut };
        Visit::after(parent, step, self.vocabulary.kind(token) == Some(TokenKind::End), row)
    }

    fn guide_at(&self, start: &Start, output: &[TokenId]) -> Result<Guide, GuideError> {
        let mut guide = self.guides.unlimited(start.constraint).clone();
        guide.advance_all(output).map(|()| guide)
    }
}

/// A host that goes on after an end token does not know that one. This leaves those in the mask that it has not had.
fn offer_other_ends(visit: &Visit, mask: &mut [u32]) {
    let written = visit.ancestors().take_while(|visit| visit.has_ended).filter_map(|visit| visit.token());
    for token in written.take(mask.iter().map(|word| word.count_ones() as usize).sum()) {
        if allows(mask, token) && mask.iter().map(|word| word.count_ones()).sum::<u32>() > 1 {
            mask[token as usize / 32] &= !(1 << (token % 32));
        }
    }
}
