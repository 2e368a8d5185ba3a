//! The playground's logic, free of the browser, so that it builds and is tested natively too.
//!
//! The binary `page` puts it on the screen, and runs twice: in the window it draws and talks to the runner, and in a
//! worker it answers the window's questions through the [`inspector`]. Nothing outside this package uses it.

pub mod address;
pub mod automaton;
pub mod confidence;
pub mod diagnosis;
pub mod export;
pub mod files;
pub mod history;
pub mod inspector;
pub mod json;
pub mod parts;
pub mod paths;
pub mod permalink;
pub mod settings;
pub mod setup;
mod sort;
pub mod text;
