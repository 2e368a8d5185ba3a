//! From a request to its tokens, over any model. The `railmask` binary gives it llama.cpp, and the playground gives it
//! llama.cpp's WebAssembly build, so that both write the same outputs.
//!
//! | module | job |
//! |---|---|
//! | [`model`] | what a model has to offer |
//! | [`runner`] | prepares requests, and steps their sequences in batches |
//! | [`connection`] | the runs of one client of the websocket's protocol |
//! | [`api`] | reads the bodies of HTTP requests |
//! | [`pasted`] | diagnoses another server's reply |
//!
//! It opens no file and no socket. The interface may change in any release.

pub mod api;
pub mod connection;
pub mod model;
pub mod pasted;
pub mod runner;
mod tasks;

// The scripted model is shared with the binary's tests, so it names this crate as they do.
#[cfg(test)]
extern crate self as railmask_runner;
#[cfg(test)]
#[path = "../../../tests/support/scripted_model.rs"]
mod scripted_model;

use std::sync::{Mutex, MutexGuard, PoisonError};

use railmask_decode::sampling;

/// Locks a mutex, ignoring poisoning: no mutex here guards anything that a panic could leave half changed.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
