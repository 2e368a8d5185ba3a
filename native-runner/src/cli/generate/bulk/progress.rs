//! How far a batch has got, and how it ends.

use std::path::Path;

use indicatif::ProgressBar;
use railmask_engine::wire::Fault;

use crate::cli::Failure;

pub(super) struct Progress {
    bar: ProgressBar,
    total: usize,
    done: usize,
    failed: usize,
    /// The first failure of the model or the device.
    model_failure: Option<String>,
}

impl Progress {
    pub fn new(total: usize, done: usize) -> Self {
        let bar = crate::progress_bar(total as u64, "[{wide_bar}] {pos}/{len}, {eta} left{msg}");
        bar.set_position(done as u64);
        bar.reset_eta();
        Self { bar, total, done, failed: 0, model_failure: None }
    }

    pub fn count(&mut self, fault: Option<Fault>) {
        self.done += 1;
        self.bar.inc(1);
        if let Some(fault) = fault {
            self.failed += 1;
            self.bar.set_message(format!(", {} failed", self.failed));
            if let Failure::Model(message) = fault.into() {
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
        if self.failed == 0 {
            return Ok(());
        }
        let (failed, out) = (self.failed, out.display());
        crate::log(format_args!("{failed} failed: see \"error\" in {out}, and delete those lines to try them again"));
        Err(self.model_failure.take().map_or(Failure::No, Failure::Model))
    }
}
