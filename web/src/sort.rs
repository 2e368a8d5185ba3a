//! One copy of the standard sort for the whole page. Each other copy would add about 2 KB to its download.

use std::cmp::Ordering;

/// Sorts indices stably.
pub fn sort_indices(indices: &mut [usize], compare: &dyn Fn(usize, usize) -> Ordering) {
    indices.sort_by(|&a, &b| compare(a, b));
}
