//! Turns the `tracing` events of Railmask's crates into plain lines on standard error.
//!
//! The lines are read by people and by scripts, so they have no time, target or colour: only `warning: ` or `error: `
//! in front of an event of that level.

use std::fmt;
use std::io::{self, Write};

use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::format::{Writer, debug_fn};
use tracing_subscriber::fmt::{FmtContext, FormatEvent, FormatFields};
use tracing_subscriber::prelude::*;
use tracing_subscriber::registry::LookupSpan;

/// Installs the process's subscriber, unless it has one.
pub(super) fn init() {
    let lines = tracing_subscriber::fmt::layer()
        .fmt_fields(debug_fn(|line, _, value| write!(line, "{value:?}")))
        .event_format(PlainLine)
        .with_writer(|| AboveProgressBar)
        // A failed write would be reported with `eprintln!`, which panics when standard error is a closed pipe.
        .log_internal_errors(false);
    // A target matches by prefix, so this takes in `railmask_hub` too, and leaves out the events of dependencies.
    let own_events = Targets::new().with_target("railmask", Level::INFO);
    let _ = tracing_subscriber::registry().with(lines).with(own_events).try_init();
}

struct PlainLine;

impl<S, N> FormatEvent<S, N> for PlainLine
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(&self, context: &FmtContext<'_, S, N>, mut line: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        line.write_str(match *event.metadata().level() {
            Level::ERROR => "error: ",
            Level::WARN => "warning: ",
            _ => "",
        })?;
        context.format_fields(line.by_ref(), event)?;
        writeln!(line)
    }
}

/// Standard error, with any progress bar out of the way while a line is written.
struct AboveProgressBar;

impl Write for AboveProgressBar {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        railmask_hub::progress::suspend(|| io::stderr().write_all(line)).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
