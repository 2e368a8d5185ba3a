//! How far a batch has got, and how it ends.

use std::path::Path;

use indicatif::ProgressBar;
use railmask_engine::wire::Fault;

use super::record::Record;
use crate::cli::Failure;

pub(super) struct Progress {
    bar: ProgressBar,
    total: usize,
    done: usize,
    failed: usize,
    /// The results of this run that a bound or the token limit shortened.
    shortened: usize,
    /// The first failure of the model or the device.
    model_failure: Option<String>,
}

impl Progress {
    pub fn new(total: usize, done: usize) -> Self {
        let bar = crate::progress_bar(total as u64, "[{wide_bar}] {pos}/{len}, {eta} left{msg}");
        bar.set_position(done as u64);
        bar.reset_eta();
        Self { bar, total, done, failed: 0, shortened: 0, model_failure: None }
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
        if failed == 0 {
            return Ok(());
        }
        crate::log(format_args!("{failed} failed: see \"error\" in {out}; the same command tries them again"));
        Err(self.model_failure.take().map_or(Failure::No, Failure::Model))
    }
}
