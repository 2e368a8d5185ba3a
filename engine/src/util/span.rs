//! A run of entries in an arena, as a small `Copy` value.

use std::ops::Range;

/// Consecutive entries of an arena.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// The entries that `arena` has from `start` on, unless there are none.
    #[inline]
    pub fn since<T>(start: usize, arena: &[T]) -> Option<Self> {
        (arena.len() > start).then_some(Self { start: start as u32, end: arena.len() as u32 })
    }

    pub fn only(index: usize) -> Self {
        Self { start: index as u32, end: index as u32 + 1 }
    }

    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}
