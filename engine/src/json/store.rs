//! The memory behind the JSON machine's states.
//!
//! A state is a small `Copy` value whose stacks and sets live here, in arenas that only grow. An old state therefore
//! stays valid until the store is cut back to a [`Mark`] from before it: that is all that rollback, and backing out of
//! a trial token, have to do.

use super::state::{Arena, ArenaMark};
use crate::util::work::Work;

/// The text and the arena of one output.
#[derive(Clone, Debug, Default)]
pub(crate) struct Store {
    /// The output so far, the byte being read included. During a mask, the part of a lexeme whose text cannot matter
    /// may be missing.
    pub text: Vec<u8>,
    pub(super) json: Arena,
    pub work: Work,
}

/// The size of a [`Store`] at some moment.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Mark {
    text: u32,
    json: ArenaMark,
}

impl Mark {
    /// The length of the output at that moment.
    pub fn text_len(&self) -> usize {
        self.text as usize
    }
}

impl Store {
    /// An upper bound on the bytes of any key or unique item that a later one has to differ from.
    pub fn longest_used_value(&self) -> u64 {
        self.json.sets.max_spelt_len
    }

    /// An upper bound on the number of containers that are open.
    pub fn max_depth(&self) -> usize {
        if self.json.max_depth == u16::MAX { self.text.len() } else { self.json.max_depth.into() }
    }

    #[inline]
    pub fn mark(&self) -> Mark {
        Mark { text: self.text.len() as u32, json: self.json.mark() }
    }

    #[inline]
    pub fn truncate(&mut self, mark: Mark) {
        self.text.truncate(mark.text as usize);
        self.json.truncate(mark.json);
    }

    /// Runs `trial` and forgets what it stored.
    #[inline]
    pub fn try_out<T>(&mut self, trial: impl FnOnce(&mut Self) -> T) -> T {
        let mark = self.mark();
        let result = trial(self);
        self.truncate(mark);
        result
    }
}
