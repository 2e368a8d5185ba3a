//! How far a batch has got, and how it ends.

use std::path::Path;

use indicatif::ProgressBar;
use railmask_protocol::Fault;

use super::output::{Saved, aside_path};
use super::provenance::Job;
use super::record::Record;
use super::resume::Destination;
use crate::cli::Failure;
use crate::cli::terminal::printable;

pub(super) struct Progress {
    bar: ProgressBar,
    total: usize,
    done: usize,
    failed: usize,
    /// The results of this run that a bound or the token limit shortened.
    shortened: usize,
    first_error: Option<String>,
    /// The first failure of the model or the device.
    model_failure: Option<String>,
}

impl Progress {
    pub fn new(total: usize, done: usize) -> Self {
        let bar = crate::progress_bar(total as u64, "[{wide_bar}] {pos}/{len}, {eta} left{msg}");
        bar.set_position(done as u64);
        bar.reset_eta();
        Self { bar, total, done, failed: 0, shortened: 0, first_error: None, model_failure: None }
    }

    pub fn count(&mut self, outcome: &Result<Record, Fault>) {
        self.done += 1;
        self.bar.inc(1);
        let is_shortened = |result: &Record| {
            result.contains_key("steered")
                || result.get("cut").is_some_and(|cut| cut != "[]")
                || result.get("finish_reason").is_some_and(|reason| reason == "\"length\"")
        };
        self.shortened += usize::from(outcome.as_ref().is_ok_and(is_shortened));
        if let Err(fault) = outcome {
            self.failed += 1;
            self.first_error.get_or_insert_with(|| fault.message.lines().map(printable).collect::<Vec<_>>().join("\n"));
            self.bar.set_message(format!(", {} failed", self.failed));
            if let Failure::Model(message) = fault.clone().into() {
                self.model_failure.get_or_insert(message);
            }
        }
        // Where no bar is shown, a line is logged for each twentieth of the rows.
        if self.bar.is_hidden() && (self.done.is_multiple_of(self.total.div_ceil(20)) || self.done == self.total) {
            tracing::info!("{}/{}", self.done, self.total);
        }
    }

    pub fn interrupt(&self) -> Failure {
        self.bar.abandon();
        tracing::info!("interrupted; the same command goes on from here");
        Failure::Interrupted
    }

    pub fn finish(&mut self, out: &Path) -> Result<(), Failure> {
        self.bar.finish();
        let (shortened, failed, out) = (self.shortened, self.failed, out.display());
        if shortened > 0 {
            tracing::warn!("a limit shortened {shortened}: see \"cut\" and \"finish_reason\" in {out}");
        }
        let Some(first) = &self.first_error else { return Ok(()) };
        tracing::info!(
            "{failed} failed: see \"error\" in {out}; the same command tries them again\nthe first: {first}"
        );
        Err(self.model_failure.take().map_or(Failure::No, Failure::Model))
    }
}

/// How many results of earlier runs went where, which the user is told at the start.
#[derive(Default)]
pub(super) struct ResumeSummary {
    /// Results that answer a row. The next three count among these.
    done: usize,
    back_from_aside: usize,
    from_other_jobs: usize,
    unverified: usize,
    without_row: usize,
    moved_aside: usize,
    /// Failed rows that were moved aside because someone had filled in their cells.
    annotated_errors: usize,
}

impl ResumeSummary {
    pub fn new(job: &Job, saved: &[Saved], destinations: &[Destination]) -> Self {
        let mut summary = Self::default();
        for (Saved { provenance, is_aside, is_annotated_error, .. }, destination) in saved.iter().zip(destinations) {
            match destination {
                Destination::Row(_) => {
                    summary.done += 1;
                    summary.back_from_aside += usize::from(*is_aside);
                    summary.unverified += provenance.iter().filter(|provenance| provenance.is_unverified).count();
                    summary.from_other_jobs += provenance.iter().filter(|provenance| provenance.job != *job).count();
                }
                Destination::End => summary.without_row += 1,
                Destination::Aside if *is_annotated_error => summary.annotated_errors += usize::from(!is_aside),
                Destination::Aside => summary.moved_aside += usize::from(!is_aside),
            }
        }
        summary
    }

    /// Logs each count that is not zero, for the output file `out` of a job of `total` rows.
    pub fn log(self, out: &Path, total: usize) {
        let Self { done, back_from_aside, from_other_jobs, unverified, without_row, moved_aside, annotated_errors } =
            self;
        let aside = aside_path(out);
        let (out, aside) = (out.display(), aside.display());
        if done > 0 {
            tracing::info!("{done} of {total} are already in {out}");
        }
        if back_from_aside > 0 {
            tracing::info!("note: {back_from_aside} of them came back from {aside}");
        }
        if from_other_jobs > 0 {
            tracing::info!("note: another job produced {from_other_jobs} of them");
        }
        if unverified > 0 {
            tracing::warn!(
                "version 0.1 wrote {unverified} of them, and did not record from what; they are taken by their ids. \
                 If the prompts, the model or the settings were others, add `--on-change redo`"
            );
        }
        if without_row > 0 {
            tracing::info!("note: {out} ends with results whose ids the input does not have: {without_row}");
        }
        if annotated_errors > 0 {
            tracing::warn!(
                "failed rows are run again; those that you have filled in were moved to {aside}: {annotated_errors}"
            );
        }
        if moved_aside > 0 {
            tracing::info!("note: results that answer no row of this job were moved to {aside}: {moved_aside}");
        }
    }
}
