//! What the runner and the bindings share, between a guide and a model.
//!
//! | to | use |
//! |---|---|
//! | Draw a token under a mask, check logits, or measure the model's odds | [`sampling`] |
//! | Say how sure the model was of each value of an output | [`confidence`] |
//! | Score the options of a choice or an enum over all their tokens | [`options`] |
//! | Sample from the model's distribution given the constraint | [`particles`] |
//! | Be a logits processor in a loop that another program owns | [`Tracker`] |
//! | Mask the logits of a loop that tells each token itself | [`LogitsGuide`] |
//! | Read a vocabulary from either kind of file | [`read_vocabulary`] |
//! | Read a style from options that a user may leave out | [`StyleOptions`] |
//!
//! Like the engine, it has no I/O, threads or clock. The interface may change in any release.
#![warn(missing_docs)]

mod answer;
pub mod confidence;
mod logits_guide;
pub mod options;
pub mod particles;
pub mod sampling;
mod style;
mod tracker;
mod vocabulary_file;

pub use answer::is_json;
pub use logits_guide::LogitsGuide;
pub use sampling::{BadLogits, check_logits};
pub use style::StyleOptions;
pub use tracker::{Outcome, TrackError, Tracker, TrackerOptions};
pub use vocabulary_file::{needs_more_of_file, read_vocabulary};
