//! The runner's view of a model, and llama.cpp behind it.

pub mod llama;

pub use railmask_runner::model::*;
