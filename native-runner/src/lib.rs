//! The `railmask` command line and server: GGUF models decoded by llama.cpp under a constraint.
//!
//! This library exists for the binary, its tests and its benchmarks, and its interface may change in any release. To
//! constrain a decoding loop of your own, use `railmask-engine`.

#[doc(hidden)]
pub mod cases;
mod chat;
mod cli;
mod device;
mod doctor;
#[doc(hidden)]
pub mod hub;
#[doc(hidden)]
pub mod model;
mod near_miss;
mod openai;
mod output;
mod page;
#[doc(hidden)]
pub mod runner;
#[doc(hidden)]
pub mod sampling;
#[doc(hidden)]
pub mod server;
#[doc(hidden)]
pub mod tiny_model;
mod whole_file;

use std::io::Write;
use std::sync::{Mutex, MutexGuard, PoisonError};

use indicatif::{ProgressBar, ProgressStyle};

pub use cli::main;

/// Writes a line to standard error. If nobody reads it any more, that is no reason to stop.
fn log(line: std::fmt::Arguments<'_>) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// A bar on standard error, which is hidden unless that is a terminal.
fn progress_bar(len: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(len).with_style(style.progress_chars("=> "))
}

/// Locks a mutex. None here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
