//! The commands that need no scheduler, `pull`, and the choice of a device: through the binary wherever possible.

mod case_files;
mod commands;
mod convert;
mod diagnose;
mod doctor;
mod export_site;
mod gpu;
#[cfg(feature = "loadable-backends")]
mod libraries;
mod logging;
mod pull;
mod support;
mod user_files;
