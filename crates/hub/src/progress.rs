//! Progress bars on standard error, and how to write there while one is shown.

use std::sync::{Mutex, PoisonError};

use indicatif::{HumanBytes, ProgressBar, ProgressStyle, WeakProgressBar};

use crate::Settings;

/// The bar that was made last. Only one is shown at a time.
static CURRENT_BAR: Mutex<Option<WeakProgressBar>> = Mutex::new(None);

/// A bar on standard error, which is hidden unless that is a terminal.
pub fn progress_bar(len: u64, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(len).with_style(style.progress_chars("=> "));
    *CURRENT_BAR.lock().unwrap_or_else(PoisonError::into_inner) = Some(bar.downgrade());
    bar
}

/// Runs `write` with the running bar, if there is one, off the screen, so that a line lands above the bar and not in
/// it.
pub fn suspend<T>(write: impl FnOnce() -> T) -> T {
    let bar = CURRENT_BAR.lock().unwrap_or_else(PoisonError::into_inner).as_ref().and_then(WeakProgressBar::upgrade);
    match bar.filter(|bar| !bar.is_finished()) {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// A bar that counts up to `bytes`. Where no bar is shown, one plain line says what has started.
pub(crate) fn byte_progress(label: String, bytes: u64, settings: &Settings) -> ProgressBar {
    let bar = match settings.progress_bars {
        true => progress_bar(bytes, "{msg} [{wide_bar}] {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left"),
        false => ProgressBar::hidden(),
    };
    if bar.is_hidden() {
        tracing::info!("{label} ({})", HumanBytes(bytes));
    }
    bar.with_message(label)
}
