//! What keeps one output from hurting others: a limit on the work of each step, and an account of the memory that an
//! ambiguous grammar or a very long ending takes.

use super::{Guide, GuideError};
use crate::automata::lazy;
use crate::util::context::{CompileContext, NEVER_STOPPED};
use crate::util::memory::Charge;

/// The [work](crate::util::work) that one mask or one token may take, unless the caller sets another limit.
const DEFAULT_WORK_LIMIT: u64 = 8_000_000;
/// The Earley charts of one output, and its ending, count against the compiler's memory once they are larger than this.
const FREE_BYTES: usize = 256 << 10;
/// An ending is a linked list, with signatures along it and the machine's stack behind it.
const MEMORY_PER_ENDING_BYTE: u64 = 64;

pub(super) struct StepLimits {
    work: u64,
    /// The size to which the charts may grow under `charge`.
    chart_bytes: usize,
    charge: Charge,
}

impl Default for StepLimits {
    fn default() -> Self {
        Self { work: DEFAULT_WORK_LIMIT, chart_bytes: FREE_BYTES, charge: Charge::default() }
    }
}

/// A cloned guide has charts of its own, for which it is charged at its next step.
impl Clone for StepLimits {
    fn clone(&self) -> Self {
        Self { work: self.work, ..Self::default() }
    }
}

impl Guide {
    /// Sets the most work that one mask or one token may take; past it, the call fails with
    /// [`GuideError::TooMuchWork`]. A unit is about one Earley item, or one alternative that reads one byte. The default
    /// is 8 million, which only a very ambiguous constraint reaches.
    pub fn set_work_limit(&mut self, units: u64) {
        self.limits.work = units;
    }

    #[inline]
    pub(super) fn start_limited_work(&mut self) {
        self.store.output.work.start_limit(self.limits.work);
    }

    /// Lifts the limit on work. Fails if that was passed, or if the compiler has no memory for the charts.
    #[inline]
    pub(super) fn end_limited_work(&mut self) -> Result<(), GuideError> {
        if !self.store.output.work.end_limit() {
            return Err(GuideError::TooMuchWork { limit: self.limits.work });
        }
        if lazy::has_grown() {
            self.retire_grown_automaton()?;
        }
        let bytes = self.store.grammar.chart_bytes();
        if bytes > self.limits.chart_bytes { self.charge_for_charts(bytes + bytes / 4) } else { Ok(()) }
    }

    /// Empties the compiler's cache of constraints, so that a lazy automaton which has grown large is freed with its
    /// guides, and later outputs start a new one. Fails if the compiler's memory is full all the same.
    #[cold]
    fn retire_grown_automaton(&self) -> Result<(), GuideError> {
        self.constraint.1.compiled.clear();
        self.charge(0).map(drop)
    }

    fn charge_for_charts(&mut self, bytes: usize) -> Result<(), GuideError> {
        self.limits.charge = Charge::default();
        // Lists and maps grow by doubling, so they may hold twice what they use.
        (self.limits.charge, self.limits.chart_bytes) = (self.charge(2 * bytes)?, bytes);
        Ok(())
    }

    /// Counts the memory of an ending of this many bytes against the compiler's limit.
    pub(super) fn charge_for_ending(&self, bytes: u64) -> Result<Charge, GuideError> {
        match usize::try_from(bytes.saturating_mul(MEMORY_PER_ENDING_BYTE)).unwrap_or(isize::MAX as usize) {
            ..=FREE_BYTES => Ok(Charge::default()),
            memory => self.charge(memory),
        }
    }

    fn charge(&self, bytes: usize) -> Result<Charge, GuideError> {
        let cx = CompileContext::new(&self.constraint.1, &NEVER_STOPPED);
        cx.finish(Ok(cx.charge(bytes).unwrap_or_default())).map_err(|error| GuideError::Memory { error })
    }
}
