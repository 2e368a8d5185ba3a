//! A shortcut through free text and reasoning, where nearly every token leads back to the same state.
//!
//! Such a token is taken without the machine, and the mask after it is a copy of the one before.

use crate::util::bits::ByteSet;

/// What is known of a guide's state, if it is one that [some bytes](crate::matcher::Machine::steady_bytes) leave as it is.
#[derive(Default)]
pub(super) struct Steady {
    /// Empty in any other state.
    bytes: ByteSet,
    /// The number of tokens that first led to the state.
    since: usize,
    /// The state's mask once it has been filled, and until then empty.
    mask: Vec<u32>,
}

/// A cloned guide fills the mask again, so that cloning stays cheap.
impl Clone for Steady {
    fn clone(&self) -> Self {
        Self { mask: Vec::new(), ..*self }
    }
}

impl Steady {
    /// Notes that `taken` tokens have led to a new state, with its steady bytes if it has any.
    #[inline]
    pub fn enter(&mut self, taken: usize, bytes: Option<ByteSet>) {
        (self.bytes, self.since) = (bytes.unwrap_or_default(), taken);
        self.mask.clear();
    }

    /// Notes that only the first `kept` tokens are left.
    pub fn truncate(&mut self, kept: usize) {
        if kept < self.since {
            self.enter(kept, None);
        }
    }

    /// Whether an ordinary token with these bytes leaves the state as it is.
    #[inline]
    pub fn is_kept_by(&self, token: &[u8]) -> bool {
        let mut all = 0;
        let is_steady = |&byte: &u8| {
            all |= byte;
            self.bytes.contains(byte)
        };
        !token.is_empty() && token.iter().all(is_steady) && (all.is_ascii() || str::from_utf8(token).is_ok())
    }

    /// Copies the state's mask, and returns whether it was known.
    #[inline]
    pub fn fill(&self, mask: &mut [u32]) -> bool {
        let is_known = self.mask.len() == mask.len();
        if is_known {
            mask.copy_from_slice(&self.mask);
        }
        is_known
    }

    /// Keeps the state's mask, if the state is a steady one.
    #[inline]
    pub fn keep(&mut self, mask: &[u32]) {
        if !self.bytes.is_empty() {
            self.mask.extend_from_slice(mask);
        }
    }
}
