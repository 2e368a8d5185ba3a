//! Counts the work of reading bytes and filling masks, so that a step can be stopped without a clock.

/// The work that one output has done. A unit is about one Earley item, or one thread that reads one byte.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Work {
    done: u64,
    /// The value of `done` past which machines give up. They then refuse bytes that they would take, so whoever sets a
    /// limit has to discard the result if it [was passed](Self::is_over_limit).
    limit: u64,
}

impl Default for Work {
    fn default() -> Self {
        Self { done: 0, limit: u64::MAX }
    }
}

impl Work {
    pub fn done(&self) -> u64 {
        self.done
    }

    #[inline]
    pub fn charge(&mut self, units: usize) {
        self.done += units as u64;
    }

    #[inline]
    pub fn is_over_limit(&self) -> bool {
        self.done > self.limit
    }

    /// Allows this many more units.
    #[inline]
    pub fn start_limit(&mut self, units: u64) {
        self.limit = self.done.saturating_add(units);
    }

    /// Lifts the limit, and returns whether the work stayed within it.
    #[inline]
    pub fn end_limit(&mut self) -> bool {
        self.done <= std::mem::replace(&mut self.limit, u64::MAX)
    }
}
