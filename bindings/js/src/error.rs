//! From Rust's errors to the JSON that `ts/errors.ts` makes exceptions of.

use std::fmt::Display;

use railmask_decode::TrackError;
use railmask_engine::{CompileError, Diagnostic, GuideError, VocabularyError};
use serde::Serialize;
use serde_json::{Value, json};
use wasm_bindgen::JsValue;

pub type Result<T> = std::result::Result<T, Thrown>;

/// The fields of an exception. Its `name` is its class.
pub struct Thrown(Value);

impl Thrown {
    pub fn new(name: &str, message: impl Display) -> Self {
        Self(json!({"name": name, "message": message.to_string()}))
    }

    pub fn with(mut self, field: &str, value: impl Serialize) -> Self {
        self.0[field] = json!(value);
        self
    }
}

impl From<Thrown> for JsValue {
    fn from(thrown: Thrown) -> Self {
        thrown.0.to_string().into()
    }
}

/// The fields that a warning and a `ConstraintError` share.
pub fn fields_of(diagnostic: &Diagnostic) -> Value {
    let location = diagnostic.labels.first().map(|label| &label.location);
    json!({"message": diagnostic.to_string(), "location": location, "help": diagnostic.help})
}

impl From<CompileError> for Thrown {
    fn from(error: CompileError) -> Self {
        let thrown = Self(fields_of(error.diagnostic())).with("name", "ConstraintError");
        thrown.with("kind", error.kind()).with("missingDocument", error.missing_document())
    }
}

impl From<VocabularyError> for Thrown {
    fn from(error: VocabularyError) -> Self {
        Self::new("VocabularyError", error)
    }
}

impl From<serde_json::Error> for Thrown {
    fn from(error: serde_json::Error) -> Self {
        // The place is in JSON that the user never saw.
        let place = format!(" at line {} column {}", error.line(), error.column());
        Self::new("TypeError", error.to_string().trim_end_matches(&place))
    }
}

impl From<GuideError> for Thrown {
    fn from(error: GuideError) -> Self {
        match error {
            GuideError::NotAllowed { token } | GuideError::UnknownToken { token, .. } => {
                Self::new("TokenError", error).with("token", token)
            }
            GuideError::BudgetTooSmall { budget, needed } => {
                Self::new("BudgetError", error).with("budget", budget).with("needed", needed)
            }
            GuideError::Unspellable { .. } => Self::new("VocabularyError", error),
            GuideError::RollbackTooFar { .. } | GuideError::MaskTooSmall { .. } => Self::new("RangeError", error),
            _ => Self::new("StepError", error),
        }
    }
}

impl From<TrackError> for Thrown {
    fn from(error: TrackError) -> Self {
        match error {
            TrackError::Guide(error) => error.into(),
            TrackError::Logits { row, step, .. } => Self::new("LogitsError", error).with("row", row).with("step", step),
            TrackError::TooFewLogits { .. } => Self::new("VocabularyError", error),
            _ => Self::new("RangeError", error),
        }
    }
}
