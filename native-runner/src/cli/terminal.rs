//! Writes to standard output and standard error, which may be terminals, pipes or files.

use std::io::Write;

use super::Failure;

/// Writes a result exactly as it is, and a line break.
pub(super) fn print(text: &str) -> Result<(), Failure> {
    print_part(&format!("{text}\n"))
}

/// Writes a part of a line, at once.
pub(super) fn print_part(text: &str) -> Result<(), Failure> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()).map_err(Failure::output)
}

/// Writes a result that has colour codes. For a pipe, or under `NO_COLOR`, they are dropped, and with them all other
/// control characters; so this is not for data.
pub(super) fn print_styled(text: &str) -> Result<(), Failure> {
    writeln!(anstream::stdout(), "{text}").map_err(Failure::output)
}

/// Like [`print_styled`], to standard error. This is for diagnostics with underlined source; plain lines go through
/// `tracing`.
pub(super) fn eprint_styled(text: &str) {
    // There is nowhere to report that standard error is closed.
    let _ = writeln!(anstream::stderr(), "{text}");
}

/// Users' text with its control characters escaped, so that it cannot drive the terminal.
pub(super) fn printable(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}
