//! `railmask._native`: the engine, the tracker and the chat formats for Python.
//!
//! The package in `python/railmask` is the interface, and has the documentation. Whatever is not on the path of a
//! step crosses as JSON text.

mod buffer;
mod chat;
mod confidence;
mod constraint;
mod errors;
mod guide;
mod tracker;
mod vocabulary;

#[pyo3::pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::chat::{ChatTemplate, ReplyParser};
    #[pymodule_export]
    use super::confidence::confidence;
    #[pymodule_export]
    use super::constraint::{Compiler, Constraint};
    #[pymodule_export]
    use super::guide::{Guide, fill_masks};
    #[pymodule_export]
    use super::tracker::Tracker;
    #[pymodule_export]
    use super::vocabulary::Vocabulary;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

fn to_json(value: &impl serde::Serialize) -> pyo3::PyResult<String> {
    serde_json::to_string(value).map_err(errors::bad_value)
}

/// Reads JSON that the package wrote from a user's values. The error leaves out the place, since the user never saw
/// that text.
fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> pyo3::PyResult<T> {
    serde_json::from_str(text).map_err(|error| {
        let (message, place) = (error.to_string(), format!(" at line {} column {}", error.line(), error.column()));
        errors::bad_value(message.trim_end_matches(&place))
    })
}
