//! What the runner and the bindings share, between a guide and a model.
//!
//! | to | use |
//! |---|---|
//! | Draw a token under a mask, check logits, or measure the model's odds | [`sampling`] |
//! | Be a logits processor in a loop that another program owns | [`Tracker`] |
//! | Read a style from options that a user may leave out | [`StyleOptions`] |
//!
//! Like the engine, it has no I/O, threads or clock. The interface may change in any release.
#![warn(missing_docs)]

pub mod sampling;
mod style;
mod tracker;

pub use sampling::{BadLogits, check_logits};
pub use style::StyleOptions;
pub use tracker::{Outcome, TrackError, Tracker, TrackerOptions};
