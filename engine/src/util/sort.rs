//! Sorting that adds little code to a WebAssembly module.
//!
//! The standard library's sorts are compiled anew for each type and each closure, at about 4 KB a time. For WebAssembly
//! these methods share one copy, which sorts indices through a `dyn` comparison. Elsewhere they are the standard sorts.
//! Sorts of plain `u32`s share one copy anyway, so they call the standard one directly.

use std::cmp::Ordering;

const SHARES_CODE: bool = cfg!(target_family = "wasm");

pub(crate) trait CompactSort<T> {
    /// As [`slice::sort_unstable`].
    fn compact_sort(&mut self)
    where
        T: Ord;

    /// As [`slice::sort_by_key`], so equal items keep their order.
    fn compact_sort_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K);

    /// As [`slice::sort_unstable_by_key`].
    fn compact_sort_unstable_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K);

    /// Moves the `count` least items to the front, in order. There must be more than that.
    fn compact_sort_least_by_key<K: Ord>(&mut self, count: usize, key: impl FnMut(&T) -> K);
}

impl<T> CompactSort<T> for [T] {
    fn compact_sort(&mut self)
    where
        T: Ord,
    {
        if SHARES_CODE { sort_by_indices(self, T::cmp) } else { self.sort_unstable() }
    }

    fn compact_sort_by_key<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        if SHARES_CODE { sort_by_indices(self, |a, b| key(a).cmp(&key(b))) } else { self.sort_by_key(key) }
    }

    #[inline]
    fn compact_sort_unstable_by_key<K: Ord>(&mut self, key: impl FnMut(&T) -> K) {
        if SHARES_CODE { self.compact_sort_by_key(key) } else { self.sort_unstable_by_key(key) }
    }

    fn compact_sort_least_by_key<K: Ord>(&mut self, count: usize, mut key: impl FnMut(&T) -> K) {
        let least = if SHARES_CODE { self } else { self.select_nth_unstable_by_key(count, &mut key).0 };
        least.compact_sort_unstable_by_key(key);
    }
}

fn sort_by_indices<T>(items: &mut [T], mut compare: impl FnMut(&T, &T) -> Ordering) {
    let order = sorted_indices(items.len(), &mut |a, b| compare(&items[a], &items[b]));
    permute(order, &mut |a, b| items.swap(a, b));
}

/// The index of the item that belongs at each place. It is empty if the items are in order already.
fn sorted_indices(len: usize, compare: &mut dyn FnMut(usize, usize) -> Ordering) -> Vec<usize> {
    if (1..len).all(|at| compare(at - 1, at).is_le()) {
        return Vec::new();
    }
    let mut order = Vec::from_iter(0..len);
    order.sort_by(|&a, &b| compare(a, b));
    order
}

/// Moves the item at `order[place]` to `place`, one cycle of the permutation at a time.
fn permute(mut order: Vec<usize>, swap: &mut dyn FnMut(usize, usize)) {
    for start in 0..order.len() {
        let mut place = start;
        loop {
            let source = std::mem::replace(&mut order[place], place);
            if source == start || source == place {
                break;
            }
            swap(place, source);
            place = source;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sorting_by_indices_gives_the_order_of_the_standard_stable_sort() {
        for len in 0..=6 {
            for digits in 0..4_u32.pow(len) {
                let mut items = Vec::from_iter((0..len).map(|at| (digits >> (2 * at) & 3, at)));
                let mut expected = items.clone();
                expected.sort_by_key(|item| item.0);
                sort_by_indices(&mut items, |a, b| a.0.cmp(&b.0));
                assert_eq!(items, expected);
            }
        }
    }
}
