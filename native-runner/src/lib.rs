//! The `railmask` command line and server: GGUF models decoded by llama.cpp under a constraint.
//!
//! This library exists for the binary, its tests and its benchmarks, and its interface may change in any release. To
//! constrain a decoding loop of your own, use `railmask-engine`.

mod api;
#[doc(hidden)]
pub mod cases;
mod cli;
mod custom_input;
mod cuts;
mod device;
mod doctor;
#[doc(hidden)]
pub mod model;
mod near_miss;
mod page;
mod pasted;
#[doc(hidden)]
pub mod runner;
#[doc(hidden)]
pub mod server;

// The scripted model is shared with the integration tests, so it names this crate as they do.
#[cfg(test)]
extern crate self as railmask;
#[cfg(test)]
#[path = "../../tests/support/scripted_model.rs"]
mod scripted_model;

use std::sync::{Mutex, MutexGuard, PoisonError};

use railmask_decode::sampling;
use railmask_hub::progress::progress_bar;
use railmask_hub::{self as hub, whole_file};

pub use cli::main;

/// Locks a mutex, ignoring poisoning: no mutex in this crate guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
