//! The rows that a setting got wrong: a list of them, and a trace of each.

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use railmask_protocol::{End, Fault, Header, Step, StepKind, Trace};
use serde_json::{Value, json};

use super::score::{Expected, Score};
use crate::cli::Failure;
use crate::cli::generate::bulk::record::Record;
use crate::cli::generate::bulk::{Row, hash};
use crate::runner::validate::refusal;
use crate::runner::{
    Continuation, Event, GenerationPlan, PreparedRequest, PresetToken, Runner, TRACE_CANDIDATES, blocking,
};
use crate::whole_file;

pub(super) const LIST: &str = "misses.jsonl";

pub(super) fn cannot_write(path: &Path, error: &io::Error) -> Failure {
    Failure::Input(format!("cannot write to {}: {error}", path.display()))
}

/// A trace is named after what was asked and what was answered, since a row may move and an id may be any text.
pub(super) fn trace_path(folder: &Path, row: &Row, result: &Record) -> PathBuf {
    let tokens = result.get("tokens").map_or("", String::as_str);
    folder.join(format!("{}.trace.json", hash([&row.hash, tokens])))
}

/// Replays an output to measure its odds, and saves the trace. Tracing every row as it is generated would slow down the
/// runs that are being timed.
pub(super) async fn write_trace(
    path: PathBuf,
    runner: &Arc<Runner>,
    prepared: &Arc<PreparedRequest>,
    steps: &[Step],
    end: End,
) -> Result<(), Fault> {
    let preset = |step: &Step| match step.kind {
        StepKind::Steered => PresetToken::Steered(step.token.id),
        _ => PresetToken::Replayed(step.token.id),
    };
    let plan = GenerationPlan {
        preset: steps.iter().map(preset).collect(),
        continuation: Continuation::End,
        candidates: Some(TRACE_CANDIDATES),
        ..GenerationPlan::default()
    };
    let mut replay = runner.submit(prepared, plan, runner.reserve()?).await?;
    let mut trace = Trace { end: Some(end), ..Trace::new(Header { replayed: true, ..prepared.header(runner) }) };
    loop {
        match replay.next().await {
            Event::Step(output) => trace.steps.push(output.step),
            Event::Done(done) => break done.end.fault.map_or(Ok(()), Err)?,
        }
    }
    blocking(move || {
        whole_file::write(&path, |file| serde_json::to_writer(&mut *file, &trace).map_err(io::Error::from))
            .map_err(|error| refusal(format!("cannot write the trace to {}: {error}", path.display())))
    })
    .await
}

/// Writes a line of JSON for each row that is not exactly right.
pub(super) fn write_list(
    folder: &Path,
    rows: &[Row],
    expected: &[Expected],
    results: &[Record],
    scores: &[Score],
) -> Result<(), Failure> {
    let path = folder.join(LIST);
    let parsed = |json: &str| serde_json::from_str::<Value>(json).unwrap_or_default();
    let rows = rows.iter().zip(expected).zip(results).zip(scores).filter(|(_, score)| !score.is_exact());
    let written = whole_file::write(&path, |file| {
        for (((row, expected), result), score) in rows {
            let wrong = Vec::from_iter(score.fields.iter().filter(|field| !field.is_right).map(|field| &field.pointer));
            let mut line =
                json!({"id": parsed(&row.label()), "wrong": wrong, "expected": expected.value, "found": score.found});
            for name in ["text", "error"] {
                if let Some(json) = result.get(name) {
                    line[name] = parsed(json);
                }
            }
            let trace = trace_path(folder, row, result);
            if trace.is_file() {
                line["trace"] = trace.to_string_lossy().into();
            }
            writeln!(file, "{line}")?;
        }
        Ok(())
    });
    written.map_err(|error| cannot_write(&path, &error))
}
