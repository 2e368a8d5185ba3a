//! Shows one output as it comes: the answer on standard output, and what the model thinks first on standard error.

use std::io::{IsTerminal, Write};

use railmask_chat::Delta;
use railmask_protocol::{End, FinishReason};
use serde_json::Value;

use super::transcript::Transcript;
use crate::cli::Failure;
use crate::cli::terminal::{print, print_part};

/// The likeliest options of a value that are listed outside `--json`.
const SHOWN_OPTIONS: usize = 5;

pub(super) struct Screen {
    /// Show only the line of JSON at the end.
    quiet: bool,
    thinking: bool,
    answering: bool,
}

impl Screen {
    pub fn new(quiet: bool) -> Self {
        Self { quiet, thinking: false, answering: false }
    }

    pub fn show(&mut self, deltas: &[Delta]) -> Result<(), Failure> {
        for delta in deltas.iter().filter(|_| !self.quiet) {
            if let Delta::Reasoning(text) = delta {
                self.thinking = true;
                show_reasoning(text);
            } else if let Delta::Content(text) = delta {
                if std::mem::take(&mut self.thinking) {
                    show_reasoning("\n\n");
                }
                self.answering = true;
                print_part(&for_screen(text, std::io::stdout().is_terminal()))?;
            }
        }
        Ok(())
    }

    pub fn finish(self, end: &End, transcript: &Transcript) -> Result<(), Failure> {
        if self.thinking {
            show_reasoning("\n");
        }
        if self.quiet {
            return if end.fault.is_some() { Ok(()) } else { print(&transcript.json(end).to_string()) };
        }
        if self.answering || end.fault.is_none() {
            print_part("\n")?;
        }
        transcript.calls().try_for_each(|call| print(&call.to_string()))?;
        transcript.cuts.sentences().for_each(|sentence| tracing::warn!("{sentence}"));
        let values = transcript.confidence.iter().filter_map(Value::as_object).flatten();
        values.for_each(|(pointer, entry)| tracing::info!("{}", confidence_line(pointer, entry)));
        if end.reason == FinishReason::Length {
            let what = if end.steered { "closed, valid, to fit" } else { "cut at" };
            tracing::info!("note: the output was {what} the token limit");
        }
        Ok(())
    }
}

/// One entry of `confidence`, in words.
fn confidence_line(pointer: &str, entry: &Value) -> String {
    let percent = |share: &Value| format!("{:.1}%", 100.0 * share.as_f64().unwrap_or_default());
    let value = if pointer.is_empty() { "the whole".into() } else { pointer.escape_debug().to_string() };
    let mut line =
        format!("{value}: probability {}, removed {}", percent(&entry["probability"]), percent(&entry["removed"]));
    if let Some(options) = entry["options"].as_object() {
        let listed = options.iter().take(SHOWN_OPTIONS).map(|(name, share)| format!("{name:?} {}", percent(share)));
        line += &format!("; options {}", Vec::from_iter(listed).join(", "));
        line += if options.len() > SHOWN_OPTIONS { ", …" } else { "" };
    }
    line + &entry["expected"].as_f64().map_or(String::new(), |mean| format!("; expected {mean:.2}"))
}

/// Reasoning is output and not a log line, so it is written as it comes. A closed standard error is no reason to stop.
fn show_reasoning(text: &str) {
    let _ = write!(std::io::stderr(), "{}", for_screen(text, std::io::stderr().is_terminal()));
}

/// A model's text must not drive the terminal. Into a pipe it goes as it is.
fn for_screen(text: &str, terminal: bool) -> String {
    let harmful = |character: char| terminal && character.is_control() && !matches!(character, '\n' | '\t');
    text.chars().map(|character| if harmful(character) { char::REPLACEMENT_CHARACTER } else { character }).collect()
}
