//! Messages and progress bars, on standard error.

use std::io::Write;

use indicatif::{HumanBytes, ProgressBar, ProgressStyle};

use crate::Settings;

/// Writes a line to standard error. If nobody reads it any more, that is no reason to stop.
pub fn log(line: std::fmt::Arguments<'_>) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// A bar on standard error, which is hidden unless that is a terminal.
pub fn progress_bar(len: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::new(len).with_style(style.progress_chars("=> "))
}

/// A bar that counts up to `bytes`. Where no bar is shown, one plain line says what has started.
pub(crate) fn byte_progress(label: String, bytes: u64, settings: &Settings) -> ProgressBar {
    let bar = match settings.progress_bars {
        true => progress_bar(bytes, "{msg} [{wide_bar}] {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left"),
        false => ProgressBar::hidden(),
    };
    if bar.is_hidden() {
        log(format_args!("{label} ({})", HumanBytes(bytes)));
    }
    bar.with_message(label)
}
