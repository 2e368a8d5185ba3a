//! Functions that are constant between a few breakpoints: sets of numbers by value, sets of strings by length.

use std::sync::Arc;

use crate::util::sort::CompactSort;

/// A function from `K` to `V` that has the value `first` up to its first breakpoint.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct StepFunction<K, V> {
    first: V,
    /// From each key on, its value holds.
    rest: Option<Arc<[(K, V)]>>,
}

impl<K: Ord + Clone, V: Clone + PartialEq> StepFunction<K, V> {
    pub const fn constant(value: V) -> Self {
        Self { first: value, rest: None }
    }

    /// The function that starts as `first` and takes each value of `changes` from its key on. `changes` must be in
    /// order. Of two at the same key, the later counts.
    pub fn new(first: V, changes: impl IntoIterator<Item = (K, V)>) -> Self {
        let mut rest: Vec<(K, V)> = Vec::new();
        for (key, value) in changes {
            rest.pop_if(|last| last.0 == key);
            if *rest.last().map_or(&first, |last| &last.1) != value {
                rest.push((key, value));
            }
        }
        Self { first, rest: (!rest.is_empty()).then(|| rest.into()) }
    }

    fn changes(&self) -> &[(K, V)] {
        self.rest.as_deref().unwrap_or_default()
    }

    pub fn len(&self) -> usize {
        self.changes().len() + 1
    }

    /// The value, if it is the same everywhere.
    pub fn as_constant(&self) -> Option<&V> {
        self.rest.is_none().then_some(&self.first)
    }

    pub fn at(&self, key: &K) -> &V {
        let changes = self.changes();
        changes[..changes.partition_point(|change| change.0 <= *key)].last().map_or(&self.first, |change| &change.1)
    }

    /// Each value with the key from which, and the key before which, it holds.
    pub fn intervals(&self) -> impl Iterator<Item = (Option<&K>, Option<&K>, &V)> {
        let changes = self.changes();
        (0..=changes.len()).map(move |at| {
            let start = at.checked_sub(1).map(|before| &changes[before]);
            (
                start.map(|start| &start.0),
                changes.get(at).map(|end| &end.0),
                start.map_or(&self.first, |start| &start.1),
            )
        })
    }

    /// Joins two functions. `join` also gets the bounds of the interval.
    pub fn merge<E>(
        &self,
        other: &Self,
        mut join: impl FnMut(Option<&K>, Option<&K>, &V, &V) -> Result<V, E>,
    ) -> Result<Self, E> {
        let mut keys: Vec<&K> = self.changes().iter().chain(other.changes()).map(|change| &change.0).collect();
        keys.compact_sort();
        keys.dedup();
        let first = join(None, keys.first().copied(), &self.first, &other.first)?;
        let changes = keys.iter().enumerate().map(|(at, &key)| {
            Ok((key.clone(), join(Some(key), keys.get(at + 1).copied(), self.at(key), other.at(key))?))
        });
        Ok(Self::new(first, changes.collect::<Result<Vec<_>, E>>()?))
    }
}
