//! From the errors and panics of Rust to the exceptions in `railmask.errors`.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use railmask_chat::TemplateError;
use railmask_decode::TrackError;
use railmask_engine::{CompileError, GuideError, VocabularyError};
use serde_json::{Value, json};

/// An exception of the class `name`. `details` become its attributes.
pub fn exception(name: &str, message: impl Display, details: &Value) -> PyErr {
    let arguments = (name, message.to_string(), details.to_string());
    Python::attach(|py| {
        let made = py.import("railmask.errors").and_then(|errors| errors.call_method1("_from_native", arguments));
        made.map_or_else(|error| error, PyErr::from_value)
    })
}

pub fn bad_value(message: impl Display) -> PyErr {
    PyValueError::new_err(message.to_string())
}

/// An error that has an exception.
pub trait Raise {
    fn raise(self) -> PyErr;
}

impl Raise for PyErr {
    fn raise(self) -> PyErr {
        self
    }
}

impl Raise for CompileError {
    fn raise(self) -> PyErr {
        let details =
            json!({"kind": self.kind(), "diagnostic": self.diagnostic(), "missing_document": self.missing_document()});
        exception("ConstraintError", self, &details)
    }
}

impl Raise for VocabularyError {
    fn raise(self) -> PyErr {
        exception("VocabularyError", self, &json!({}))
    }
}

impl Raise for TemplateError {
    fn raise(self) -> PyErr {
        exception("TemplateError", self, &json!({}))
    }
}

impl Raise for GuideError {
    fn raise(self) -> PyErr {
        match self {
            Self::NotAllowed { token } | Self::UnknownToken { token, .. } => {
                exception("TokenError", self, &json!({"token": token}))
            }
            Self::BudgetTooSmall { budget, needed } => {
                let message =
                    format!("{self}; help: raise the limit to at least {needed}, or ask for a shorter output");
                exception("BudgetError", message, &json!({"budget": budget, "needed": needed}))
            }
            Self::Unspellable { .. } => exception("VocabularyError", self, &json!({})),
            Self::RollbackTooFar { .. } | Self::MaskTooSmall { .. } => bad_value(self),
            _ => exception("StepError", self, &json!({})),
        }
    }
}

impl Raise for TrackError {
    fn raise(self) -> PyErr {
        match self {
            Self::Guide(error) => error.raise(),
            Self::Logits { row, step, .. } => exception("LogitsError", self, &json!({"row": row, "step": step})),
            Self::TooFewLogits { .. } => exception("VocabularyError", self, &json!({})),
            _ => bad_value(self),
        }
    }
}

fn internal_error(cause: &str) -> PyErr {
    exception(
        "InternalError",
        format_args!("Railmask failed ({cause}); this is a bug, so please report it"),
        &json!({}),
    )
}

/// Runs `work`, and turns a panic into an ordinary exception.
#[inline]
pub fn guarded<T, E: Raise>(work: impl FnOnce() -> Result<T, E>) -> PyResult<T> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(Raise::raise),
        Err(panic) => {
            let cause = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(internal_error(cause.unwrap_or("a panic")))
        }
    }
}

/// As [`guarded`], while other Python threads run.
#[inline]
pub fn detached<T: Send, E: Raise + Send>(py: Python<'_>, work: impl Send + FnOnce() -> Result<T, E>) -> PyResult<T> {
    guarded(|| py.detach(work))
}

/// A value that is never used again after a panic, which may have left it half changed.
pub struct Poisonable<T> {
    value: T,
    is_poisoned: bool,
}

impl<T> Poisonable<T> {
    pub fn new(value: T) -> Self {
        Self { value, is_poisoned: false }
    }

    pub fn get(&self) -> PyResult<&T> {
        if self.is_poisoned { Err(internal_error("an earlier call panicked")) } else { Ok(&self.value) }
    }

    /// The value, which counts as poisoned until [`Poisonable::release`].
    #[inline]
    pub fn acquire(&mut self) -> PyResult<&mut T> {
        self.get()?;
        self.is_poisoned = true;
        Ok(&mut self.value)
    }

    #[inline]
    pub fn release(&mut self) {
        self.is_poisoned = false;
    }

    #[inline]
    pub fn with<R, E: Raise>(&mut self, work: impl FnOnce(&mut T) -> Result<R, E>) -> PyResult<R> {
        let value = self.acquire()?;
        let result = guarded(|| Ok::<_, PyErr>(work(value)))?;
        self.release();
        result.map_err(Raise::raise)
    }

    /// As [`Poisonable::with`], for work that has no error of its own.
    pub fn map<R>(&mut self, work: impl FnOnce(&mut T) -> R) -> PyResult<R> {
        self.with(|value| Ok::<_, PyErr>(work(value)))
    }
}
