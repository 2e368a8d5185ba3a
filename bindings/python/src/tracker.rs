//! The state behind each of the package's logits processors.

use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use railmask_decode::{self as decode, TrackerOptions};
use railmask_engine::TokenId;
use railmask_protocol::{ModelInfo, Request};
use serde_json::json;

use crate::buffer::Rows;
use crate::constraint::Constraint;
use crate::errors::{Poisonable, bad_value, detached};
use crate::vocabulary::Vocabulary;

#[pyclass(module = "railmask._native")]
pub struct Tracker(Poisonable<decode::Tracker>);

/// What a host returned.
#[derive(FromPyObject)]
enum Output {
    Text(PyBackedBytes),
    Tokens(Vec<TokenId>),
}

#[pymethods]
impl Tracker {
    #[new]
    #[pyo3(signature = (vocabulary, constraints, *, max_tokens, context, think_budget, candidates, is_sequential))]
    fn new(
        vocabulary: &Bound<'_, Vocabulary>,
        constraints: Vec<PyRef<'_, Constraint>>,
        max_tokens: Option<usize>,
        context: Option<usize>,
        think_budget: Option<usize>,
        candidates: Option<usize>,
        is_sequential: bool,
    ) -> PyResult<Self> {
        let options = TrackerOptions { max_tokens, context, think_budget, candidates, is_sequential };
        let constraints = Vec::from_iter(constraints.iter().map(|constraint| constraint.0.clone()));
        let (py, vocabulary) = (vocabulary.py(), &vocabulary.get().0);
        Ok(Self(Poisonable::new(detached(py, || decode::Tracker::new(vocabulary, &constraints, options))?)))
    }

    fn reset(&mut self) -> PyResult<()> {
        self.0.map(decode::Tracker::reset)
    }

    fn process(&mut self, py: Python<'_>, tokens: &Bound<'_, PyAny>, logits: &Bound<'_, PyAny>) -> PyResult<()> {
        let (tokens, mut logits) = (Rows::new(tokens)?, Rows::writable(logits)?);
        same_rows(tokens.count(), logits.count())?;
        let (rows, logits) = (tokens.all()?, logits.flat_mut()?);
        self.0.with(|tracker| py.detach(|| tracker.process(&rows, logits)))
    }

    fn mask_words(&self, width: usize) -> PyResult<usize> {
        Ok(self.0.get()?.mask_words(width))
    }

    /// Fills the masks for rows whose likeliest tokens are `first_choices`, or `None` where the largest logit is not
    /// finite. Returns the rows that are over, and those that `observe` has to see.
    fn fill_masks(
        &mut self,
        tokens: &Bound<'_, PyAny>,
        width: usize,
        first_choices: Vec<Option<TokenId>>,
        masks: &Bound<'_, PyAny>,
    ) -> PyResult<(Vec<usize>, Vec<usize>)> {
        let (py, tokens, mut masks) = (tokens.py(), Rows::new(tokens)?, Rows::writable(masks)?);
        same_rows(tokens.count(), first_choices.len())?;
        let (rows, masks) = (tokens.all()?, masks.flat_mut()?);
        self.0.with(|tracker| py.detach(|| tracker.fill_masks(&rows, width, masks)))?;
        let tracker = self.0.get()?;
        let (over, mut live): (Vec<_>, Vec<_>) = (0..rows.len()).partition(|&row| tracker.is_over(row));
        let mask = |row: usize| &masks[row * tracker.mask_words(width)..][..tracker.mask_words(width)];
        live.retain(|&row| first_choices[row].is_none_or(|first| tracker.needs_logits(row, first, mask(row))));
        Ok((over, live))
    }

    /// `logits` has one row for each of `rows`, and `masks` one for each row of the batch.
    fn observe(&mut self, rows: Vec<usize>, logits: &Bound<'_, PyAny>, masks: &Bound<'_, PyAny>) -> PyResult<()> {
        let (py, logits, mut masks) = (logits.py(), Rows::new(logits)?, Rows::writable(masks)?);
        let mut batch = rows.iter().zip(logits.all()?).zip(masks.rows_mut(&rows)?);
        self.0.with(|tracker| {
            py.detach(|| batch.try_for_each(|((&row, logits), mask)| tracker.observe(row, logits, mask)))
        })
    }

    /// The text of an output, and JSON with the rest of its outcome and a trace that lacks the constraint.
    fn outcome(&mut self, py: Python<'_>, output: Output, index: usize, count: usize) -> PyResult<(Vec<u8>, String)> {
        let outcome = self.0.with(|tracker| {
            py.detach(|| match &output {
                Output::Text(text) => tracker.outcome_of_text(text, index, count),
                Output::Tokens(tokens) => tracker.outcome(tokens, index, count),
            })
        })?;
        let record = json!({
            "constraint": outcome.constraint,
            "is_complete": outcome.is_complete,
            "is_steered": outcome.is_steered,
            "cuts": outcome.cuts,
            "trace": self.0.get()?.trace(&outcome, Request::default(), ModelInfo::default()),
        });
        Ok((outcome.text, record.to_string()))
    }
}

fn same_rows(tokens: usize, logits: usize) -> PyResult<()> {
    let differ = || bad_value(format_args!("there are {tokens} rows of tokens and {logits} of logits"));
    if tokens == logits { Ok(()) } else { Err(differ()) }
}
