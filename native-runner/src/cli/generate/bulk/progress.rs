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
        // Into a log goes a line for each twentieth.
        if self.bar.is_hidden() && (self.done.is_multiple_of(self.total.div_ceil(20)) || self.done == self.total) {
            crate::log(format_args!("{}/{}", self.done, self.total));
        }
    }

    pub fn interrupt(&self) -> Failure {
        self.bar.abandon();
        crate::log(format_args!("interrupted; the same command goes on from here"));
        Failure::Interrupted
    }

    pub fn finish(&mut self, out: &Path) -> Result<(), Failure> {
        self.bar.finish();
        let (shortened, failed, out) = (self.shortened, self.failed, out.display());
        if shortened > 0 {
            crate::log(format_args!(
                "warning: a limit shortened {shortened}: see \"cut\" and \"finish_reason\" in {out}"
            ));
        }
        let Some(first) = &self.first_error else { return Ok(()) };
        crate::log(format_args!(
            "{failed} failed: see \"error\" in {out}; the same command tries them again\nthe first: {first}"
        ));
        Err(self.model_failure.take().map_or(Failure::No, Failure::Model))
    }
}

/// What the user is told, at the start, of the results of earlier runs.
pub(super) fn notes(out: &Path, job: &Job, saved: &[Saved], destinations: &[Destination], total: usize) -> Vec<String> {
    let (mut done, mut returned, mut unverified, mut foreign, mut rowless, mut moved) = (0, 0, 0, 0, 0, 0);
    for (Saved { provenance, is_aside, .. }, destination) in saved.iter().zip(destinations) {
        match destination {
            Destination::Row(_) => {
                done += 1;
                returned += usize::from(*is_aside);
                unverified += provenance.iter().filter(|provenance| provenance.is_unverified).count();
                foreign += provenance.iter().filter(|provenance| provenance.job != *job).count();
            }
            Destination::End => rowless += 1,
            Destination::Aside => moved += usize::from(!is_aside),
        }
    }
    let aside = aside_path(out);
    let (out, aside) = (out.display(), aside.display());
    let notes = [
        (done, format!("{done} of {total} are already in {out}")),
        (returned, format!("note: {returned} of them came back from {aside}")),
        (foreign, format!("note: another job produced {foreign} of them")),
        (
            unverified,
            format!(
                "warning: version 0.1 wrote {unverified} of them, and did not record from what; they are taken by \
                 their ids. If the prompts, the model or the settings were others, add `--on-change redo`"
            ),
        ),
        (rowless, format!("note: {out} ends with results whose ids the input does not have: {rowless}")),
        (moved, format!("note: results that answer no row of this job were moved to {aside}: {moved}")),
    ];
    notes.into_iter().filter(|&(count, _)| count > 0).map(|(_, note)| note).collect()
}
