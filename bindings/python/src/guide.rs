//! The engine's `Guide`. `railmask.Guide` inherits the methods of a step, so that no Python code runs in one.

use pyo3::prelude::*;
use railmask_engine::{self as engine, GuideError, TokenId};
use serde_json::json;

use crate::buffer::Rows;
use crate::constraint::Constraint;
use crate::errors::{Poisonable, Raise, bad_value, detached, exception, guarded};
use crate::to_json;
use crate::vocabulary::Vocabulary;

#[pyclass(subclass, module = "railmask._native")]
pub struct Guide {
    guide: Poisonable<engine::Guide>,
    /// The most tokens of the whole output.
    budget: Option<usize>,
}

#[derive(FromPyObject)]
enum Origin<'py> {
    Start(PyRef<'py, Vocabulary>, PyRef<'py, Constraint>),
    Copy(PyRef<'py, Guide>),
}

#[pymethods]
impl Guide {
    #[new]
    fn new(py: Python<'_>, origin: Origin<'_>) -> PyResult<Self> {
        let (guide, budget) = match origin {
            Origin::Start(vocabulary, constraint) => {
                let (vocabulary, constraint) = (&vocabulary.0, &constraint.0);
                (detached(py, || engine::Guide::new(constraint, vocabulary))?, None)
            }
            Origin::Copy(other) => (other.guide.get()?.clone(), other.budget),
        };
        Ok(Self { guide: Poisonable::new(guide), budget })
    }

    /// Writes which tokens are allowed next: token `t` is bit `t % 32` of word `t // 32`.
    ///
    /// `mask` is a writable int32 array on the CPU, of at least `Vocabulary.mask_words` words; any further ones are
    /// cleared. If it has several rows, `row` says which to fill.
    #[pyo3(signature = (mask, row = None))]
    fn fill_mask(&mut self, py: Python<'_>, mask: &Bound<'_, PyAny>, row: Option<usize>) -> PyResult<()> {
        let mut rows = Rows::writable(mask)?;
        if row.is_none() && rows.count() > 1 {
            return Err(bad_value(format_args!("the array has {} rows; say which to fill", rows.count())));
        }
        let mask = rows.row_mut(row.unwrap_or(0))?;
        self.guide.with(|guide| py.detach(|| guide.fill_mask(mask)))
    }

    /// Takes a token. If it is not allowed, `TokenError` says why, and the guide is as it was.
    fn advance(&mut self, token: i64) -> PyResult<()> {
        let token = known(token)?;
        self.guide.with(|guide| guide.advance(token).map_err(|error| explained(guide, &[token], error)))
    }

    /// Takes all of these tokens or, if one is not allowed, none.
    fn advance_all(&mut self, tokens: Vec<i64>) -> PyResult<()> {
        let tokens = tokens.into_iter().map(known).collect::<PyResult<Vec<_>>>()?;
        self.guide.with(|guide| guide.advance_all(&tokens).map_err(|error| explained(guide, &tokens, error)))
    }

    /// Takes a token if the constraint allows it, and returns whether it did. Unlike `advance`, it spends no time on why.
    fn try_advance(&mut self, token: i64) -> PyResult<bool> {
        self.guide.with(|guide| match token.try_into().map(|token| guide.advance(token)) {
            Err(_) | Ok(Err(GuideError::NotAllowed { .. } | GuideError::UnknownToken { .. })) => Ok(false),
            Ok(taken) => taken.map(|()| true),
        })
    }

    /// Whether this token is in the mask.
    fn allows(&mut self, token: i64) -> PyResult<bool> {
        self.guide.map(|guide| token.try_into().is_ok_and(|token| guide.fits(token)))
    }

    /// How many of these draft tokens, from the first on, are in their masks. Takes none.
    fn check_draft(&mut self, tokens: Vec<i64>) -> PyResult<usize> {
        let tokens = Vec::from_iter(tokens.into_iter().map_while(|token| token.try_into().ok()));
        self.guide.map(|guide| guide.check_draft(&tokens))
    }

    /// Takes back the last `count` tokens, end tokens too.
    fn rollback(&mut self, count: usize) -> PyResult<()> {
        self.guide.with(|guide| guide.rollback(count))
    }

    /// Goes back to the start of the output. The budgets stay.
    fn reset(&mut self) -> PyResult<()> {
        self.guide.map(engine::Guide::reset)
    }

    /// The most tokens that the whole output may have, the end token not counted, or None.
    ///
    /// Masks allow only tokens after which a valid ending still fits. Setting too few raises `BudgetError`.
    #[getter]
    fn budget(&self) -> Option<usize> {
        self.budget
    }

    #[setter]
    fn set_budget(&mut self, py: Python<'_>, budget: Option<usize>) -> PyResult<()> {
        self.guide.with(|guide| {
            let taken = guide.tokens().len();
            let set = py.detach(|| guide.set_budget(budget.map(|budget| budget.saturating_sub(taken))));
            set.map_err(|error| match (error, budget) {
                (GuideError::BudgetTooSmall { needed, .. }, Some(budget)) => {
                    GuideError::BudgetTooSmall { budget, needed: taken + needed }
                }
                (error, _) => error,
            })
        })?;
        self.budget = budget;
        Ok(())
    }

    /// Closes a think block after this many tokens. With None, it gets half of what the budget has to spare.
    fn set_think_budget(&mut self, tokens: Option<usize>) -> PyResult<()> {
        self.guide.map(|guide| guide.set_think_budget(tokens))
    }

    /// Whether a budget ruled out a token that the constraint allows, in the last mask.
    #[getter]
    fn mask_was_narrowed(&self) -> PyResult<bool> {
        Ok(self.guide.get()?.mask_was_narrowed())
    }

    /// Whether the output so far satisfies the constraint, so that end tokens are allowed.
    #[getter]
    fn is_complete(&mut self) -> PyResult<bool> {
        self.guide.map(|guide| guide.is_complete())
    }

    /// Whether nothing but an end token can follow. The model then need not be asked.
    #[getter]
    fn must_end(&mut self) -> PyResult<bool> {
        self.guide.map(engine::Guide::must_end)
    }

    /// Whether an end token has been taken.
    #[getter]
    fn has_ended(&self) -> PyResult<bool> {
        Ok(self.guide.get()?.has_ended())
    }

    /// The tokens taken so far.
    #[getter]
    fn tokens(&self) -> PyResult<Vec<TokenId>> {
        Ok(self.guide.get()?.tokens().to_vec())
    }

    /// How many tokens have been taken.
    #[getter]
    fn token_count(&self) -> PyResult<usize> {
        Ok(self.guide.get()?.tokens().len())
    }

    /// The bytes of the ordinary tokens taken so far. They may stop inside a character.
    #[getter]
    fn text(&self) -> PyResult<&[u8]> {
        Ok(self.guide.get()?.text())
    }

    /// Tokens that have to come next, cut as the model's tokenizer would cut them. Takes none.
    fn forced_tokens(&mut self, py: Python<'_>) -> PyResult<Vec<TokenId>> {
        self.guide.map(|guide| py.detach(|| guide.forced_tokens()))
    }

    /// Bytes that have to come next. They may stop inside a character.
    fn forced_bytes(&mut self) -> PyResult<Vec<u8>> {
        self.guide.map(engine::Guide::forced_bytes)
    }

    /// A short run of tokens that completes the output, without an end token. Takes none.
    fn finishing_tokens(&mut self, py: Python<'_>) -> PyResult<Vec<TokenId>> {
        self.guide.map(|guide| py.detach(|| guide.finishing_tokens()))
    }

    fn _why_not(&mut self, token: TokenId) -> PyResult<String> {
        self.guide.with(|guide| to_json(&guide.why_not(token)))
    }

    fn _cut_by(&mut self, token: TokenId) -> PyResult<String> {
        self.guide.with(|guide| to_json(&guide.cut_by(token)))
    }

    fn _position(&mut self) -> PyResult<String> {
        self.guide.with(|guide| to_json(&guide.position()))
    }
}

fn known(token: i64) -> PyResult<TokenId> {
    let unknown = |_| exception("TokenError", format_args!("{token} is not a token's id"), &json!({"token": token}));
    token.try_into().map_err(unknown)
}

/// The exception for a refusal of `tokens`, with the reason if one of them is masked.
#[cold]
fn explained(guide: &mut engine::Guide, tokens: &[TokenId], error: GuideError) -> PyErr {
    let GuideError::NotAllowed { token } = error else { return error.raise() };
    let mut guide = guide.clone();
    let _stops_at_the_masked_one = tokens.iter().try_for_each(|&token| guide.advance(token));
    let (step, rejection) = (guide.tokens().len() + 1, guide.why_not(token));
    let reason = rejection.as_ref().map_or(String::new(), |rejection| format!(": {rejection}"));
    let message = format_args!("token {token} is not allowed at step {step}{reason}");
    exception("TokenError", message, &json!({"token": token, "rejection": rejection}))
}

/// Fills the masks of a batch in one call: that of `guides[i]` into row `rows[i]`, or row `i`, of the int32 array `masks`.
///
/// If a guide fails, its mask is empty, the others are still filled, and its error is raised with the attribute `row`.
#[pyfunction]
#[pyo3(signature = (guides, masks, rows = None, *, threads = 1))]
pub fn fill_masks(
    py: Python<'_>,
    guides: Vec<Bound<'_, Guide>>,
    masks: &Bound<'_, PyAny>,
    rows: Option<Vec<usize>>,
    threads: usize,
) -> PyResult<()> {
    let rows = rows.unwrap_or_else(|| (0..guides.len()).collect());
    if rows.len() != guides.len() {
        return Err(bad_value(format_args!("there are {} guides and {} rows", guides.len(), rows.len())));
    }
    let in_use = |_| bad_value("a guide is listed twice, or another thread is using it");
    let mut guides = guides.iter().map(|guide| guide.try_borrow_mut().map_err(in_use)).collect::<PyResult<Vec<_>>>()?;
    let mut masks = Rows::writable(masks)?;
    let masks = masks.rows_mut(&rows)?;
    guides.iter().try_for_each(|guide| guide.guide.get().map(drop))?;
    let acquired = guides.iter_mut().map(|guide| guide.guide.acquire()).collect::<PyResult<Vec<_>>>()?;
    let spread = |worker: &(dyn Fn() + Sync)| {
        std::thread::scope(|scope| {
            (1..threads.min(rows.len())).for_each(|_| drop(scope.spawn(worker)));
            worker();
        });
    };
    let results =
        guarded(|| Ok::<_, PyErr>(py.detach(|| engine::fill_masks(acquired.into_iter().zip(masks), spread))))?;
    guides.iter_mut().for_each(|guide| guide.guide.release());
    let Some((row, error)) = rows.iter().zip(results).find_map(|(row, result)| Some((row, result.err()?))) else {
        return Ok(());
    };
    let error = error.raise();
    error.value(py).setattr("row", row)?;
    Err(error)
}
