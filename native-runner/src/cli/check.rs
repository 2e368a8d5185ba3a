//! `railmask check`: compiles a constraint, and matches a text against it.

use std::path::PathBuf;

use annotate_snippets::Level;
use railmask_engine::{Constraint, Rejection};

use super::constraint_args::ConstraintArgs;
use super::render::Named;
use super::terminal::{eprint_styled, print, print_styled};
use super::{Failure, input};

/// Compile a constraint and show its warnings and advice; with FILE, say whether that text matches
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  railmask check --schema order.schema.json
  railmask check --schema order.schema.json --exact order.json
  echo 2024-13 | railmask check --regex '[0-9]{4}-(0[1-9]|1[0-2])' -")]
pub(super) struct Args {
    /// The text to match; `-` reads standard input
    file: Option<PathBuf>,
    #[command(flatten)]
    constraint: ConstraintArgs,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let compiled = args.constraint.require()?;
    let Some(path) = args.file else {
        for advice in compiled.constraint.advice() {
            eprint_styled(&format!("{}\n", compiled.sources.diagnostic(Level::NOTE.with_name("advice"), &advice)));
        }
        return print("ok: the constraint can be enforced");
    };
    let name = input::name(&path);
    let Attempt { text, changes, verdict } = best_attempt(&compiled.constraint, &input::read_bytes(&path)?);
    if !changes.is_empty() {
        tracing::info!("note: {name} was matched {changes}");
    }
    let Err(rejection) = verdict else { return print(&format!("ok: {name} matches")) };
    if text.get(rejection.offset) == Some(&0) {
        tracing::info!("note: {name} may be UTF-32, or UTF-16 without a byte-order mark; save it as UTF-8");
    }
    let output = Named { name, text: String::from_utf8_lossy(&text).into_owned() };
    // The answer is no, whether or not anyone reads why.
    let _ = print_styled(&compiled.sources.rejection("no match", &output, &rejection));
    Err(Failure::No)
}

struct Attempt {
    text: Vec<u8>,
    changes: &'static str,
    verdict: Result<(), Rejection>,
}

/// Matches the text unchanged, then without what an editor adds. If nothing matches, the attempt to show is the first
/// that fails for some other reason than such an addition.
fn best_attempt(constraint: &Constraint, text: &[u8]) -> Attempt {
    let unix: Vec<u8> = (0..text.len()).filter(|&at| !text[at..].starts_with(b"\r\n")).map(|at| text[at]).collect();
    let attempt = |text: &[u8], changes| Attempt { text: text.to_vec(), changes, verdict: constraint.check(text) };
    let mut best = attempt(text, "");
    for (text, changes) in [
        (without_final_line_breaks(text), "without its final line break"),
        (&unix[..], "with LF in place of CRLF"),
        (without_final_line_breaks(&unix), "with LF in place of CRLF, and without its final line break"),
    ] {
        let Err(rejection) = &best.verdict else { break };
        let rest = best.text.get(rejection.offset..).unwrap_or_default();
        let blames_line_end =
            rest.starts_with(b"\r\n") || (!rest.is_empty() && without_final_line_breaks(rest).is_empty());
        // The other forms differ from this one only at a CR or in its final line breaks.
        let fails_in_all = !blames_line_end && !rest.is_empty() && !best.text[..rejection.offset].contains(&b'\r');
        if text != best.text && !fails_in_all {
            let next = attempt(text, changes);
            if next.verdict.is_ok() || blames_line_end {
                best = next;
            }
        }
    }
    best
}

fn without_final_line_breaks(mut text: &[u8]) -> &[u8] {
    while let Some(rest) = text.strip_suffix(b"\r\n").or_else(|| text.strip_suffix(b"\n")) {
        text = rest;
    }
    text
}
