//! The `railmask` command line and server: GGUF models decoded by llama.cpp under a constraint.
//!
//! This library exists for the binary, its tests and its benchmarks, and its interface may change in any release. To
//! constrain a decoding loop of your own, use `railmask-engine`.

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
#[doc(hidden)]
pub mod server;

#[cfg(test)]
#[path = "../../tests/support/scripted_model.rs"]
mod scripted_model;

use railmask_decode::sampling;
use railmask_hub::progress::progress_bar;
use railmask_hub::{self as hub, whole_file};
#[doc(hidden)]
pub use railmask_runner::runner;
use railmask_runner::{api, lock, pasted};

pub use cli::main;
