//! Runs known tokens through a decoder, and measures how far two devices disagree.

use std::time::{Duration, Instant};

use railmask_engine::TokenId;

use crate::model::{BatchEntry, DecodeError, Decoder, Model};

/// The most that two healthy devices differ by, as [`ProbeResult::difference`] measures it.
///
/// They round differently, and a CPU quantises activations, which gives a few hundredths. Unrelated logits give 1.4.
pub(crate) const TOLERANCE: f64 = 0.3;

const PROSE: &str = "The night train left the coast at 9:40 and climbed into the hills. A guard walked through the \
    carriages, checked each ticket, and wrote in his book: {\"seats\": 212, \"late\": false}. By morning they had \
    crossed two rivers and a border, and the passengers woke to snow on the pines. ";

/// Ordinary text, as exactly `len` tokens.
pub(crate) fn prompt(model: &Model, len: usize) -> Vec<TokenId> {
    let once = model.tokenizer.tokenize(PROSE);
    let mut tokens = model.with_bos(once.into_iter().cycle().take(len).collect());
    tokens.truncate(len);
    tokens
}

/// The logits after a prompt and after each of some further tokens, all of them usable.
pub(crate) struct ProbeResult {
    rows: Vec<Vec<f32>>,
    /// The tokens that followed the prompt.
    pub steps: Vec<TokenId>,
    pub prompt_time: Duration,
    pub steps_time: Duration,
}

impl ProbeResult {
    /// Feeds `prompt` in batches, then `steps` one by one. The decoder is left empty. An error says what went wrong.
    pub fn measure(
        model: &Model,
        decoder: &mut dyn Decoder,
        prompt: &[TokenId],
        steps: &[TokenId],
    ) -> Result<Self, String> {
        Self::follow(model, decoder, prompt, |step, _| steps.get(step).copied())
    }

    /// As [`Self::measure`], following the likeliest token for `steps` steps.
    pub fn greedy(model: &Model, decoder: &mut dyn Decoder, prompt: &[TokenId], steps: usize) -> Result<Self, String> {
        Self::follow(model, decoder, prompt, |step, row| {
            let best = (0..row.len()).max_by(|&a, &b| row[a].total_cmp(&row[b]))?;
            (step < steps).then_some(best as TokenId)
        })
    }

    fn follow(
        model: &Model,
        decoder: &mut dyn Decoder,
        prompt: &[TokenId],
        next: impl Fn(usize, &[f32]) -> Option<TokenId>,
    ) -> Result<Self, String> {
        let width = model.vocabulary.len();
        let mut run = || {
            let started = Instant::now();
            let mut rows = vec![feed(decoder, prompt, 0, width, 0)?];
            let (mut steps, prompt_time) = (Vec::new(), started.elapsed());
            while let Some(token) = next(steps.len(), &rows[steps.len()]) {
                rows.push(feed(decoder, &[token], prompt.len() + steps.len(), width, rows.len())?);
                steps.push(token);
            }
            Ok(Self { rows, steps, prompt_time, steps_time: started.elapsed() - prompt_time })
        };
        let result = run();
        decoder.wipe();
        result
    }

    /// The largest difference over the rows that both have, counted from the end.
    pub fn difference(&self, reference: &Self) -> f64 {
        let rows = self.rows.iter().rev().zip(reference.rows.iter().rev());
        rows.map(|(row, reference)| difference(row, reference)).fold(0.0, f64::max)
    }
}

/// Appends `tokens` to the first slot, and gives the logits after the last.
fn feed(
    decoder: &mut dyn Decoder,
    tokens: &[TokenId],
    held: usize,
    width: usize,
    index: usize,
) -> Result<Vec<f32>, String> {
    let step = index + 1;
    let entry = |(at, &token)| BatchEntry { slot: 0, token, position: held + at, logits: at + 1 == tokens.len() };
    let entries: Vec<BatchEntry> = tokens.iter().enumerate().map(entry).collect();
    let mut last = None;
    for batch in entries.chunks(decoder.limits().batch) {
        decoder.decode(batch).map_err(|error| match error {
            DecodeError::Full => format!("its context was full at step {step}"),
            DecodeError::Failed(cause) => format!("it could not decode step {step}: {cause}"),
        })?;
        last = Some(batch.len() - 1);
    }
    let row = &decoder.logits(last.ok_or("its tokenizer gave no tokens")?)[..width];
    // Minus infinity is how some models ban a token.
    if row.iter().any(|logit| logit.is_nan()) {
        Err(format!("it gave NaN logits at step {step}"))
    } else if row.contains(&f32::INFINITY) || !row.iter().any(|logit| logit.is_finite()) {
        Err(format!("it gave infinite logits at step {step}"))
    } else if row.iter().all(|&logit| logit == row[0]) {
        Err(format!("it gave every token the same logit at step {step}"))
    } else {
        Ok(row.to_vec())
    }
}

/// The standard deviation of the difference of two rows, over that of the reference. A shift of the whole row, which
/// changes no probability, counts for nothing.
fn difference(row: &[f32], reference: &[f32]) -> f64 {
    if row.iter().zip(reference).any(|(a, b)| a.is_finite() != b.is_finite()) {
        return f64::INFINITY;
    }
    let deviation = |of: fn(f64, f64) -> f64| {
        let pairs = row.iter().zip(reference).filter(|(a, _)| a.is_finite());
        let values: Vec<f64> = pairs.map(|(&a, &b)| of(a.into(), b.into())).collect();
        let mean = values.iter().sum::<f64>() / values.len() as f64;
        (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / values.len() as f64).sqrt()
    };
    deviation(|a, b| a - b) / deviation(|_, b| b).max(f64::MIN_POSITIVE)
}
