//! The rows that a tracker has been shown, found again by a hash of their tokens.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};

use railmask_engine::{Cut, TokenId};
use railmask_protocol::Step;

/// A row is remembered for at least this many later rows, or for [`MIN_CALLS`] calls if those have more.
const MIN_ROWS: usize = 1 << 15;
const MIN_CALLS: usize = 128;

/// The beginning of an output.
pub(super) struct Start {
    /// The index of its constraint.
    pub constraint: usize,
    /// Empty unless odds are recorded.
    pub prompt: Vec<TokenId>,
    /// The most tokens that the host will generate.
    pub limit: Option<usize>,
}

/// What a row's logits showed. Where the model's first choice is in the mask, there is nothing to note.
#[derive(PartialEq)]
pub(super) enum Finding {
    Overruled {
        is_steered: bool,
        in_thought: bool,
        cut: Option<Cut>,
    },
    /// The host forces a special token ahead of the output.
    Preamble,
}

/// One row of one call. With its ancestors, it is an output so far.
pub(super) struct Visit {
    pub start: Arc<Start>,
    /// The visit before, and the step from there. `None` at the start.
    pub from: Option<(Arc<Visit>, Step)>,
    pub row: usize,
    /// The tokens after the prompt.
    pub len: usize,
    /// Those of them up to the first end token, and with it.
    pub taken: usize,
    /// The bytes of those before it.
    pub text_len: usize,
    pub has_ended: bool,
    /// A budget took tokens out of the mask.
    pub is_narrowed: bool,
    /// The mask has one token.
    pub is_forced: bool,
    pub finding: OnceLock<Finding>,
}

impl Visit {
    pub fn first(start: Arc<Start>, row: usize) -> Self {
        let (len, taken, text_len, has_ended, is_narrowed, is_forced, finding) = Default::default();
        Self { start, from: None, row, len, taken, text_len, has_ended, is_narrowed, is_forced, finding }
    }

    pub fn after(parent: &Arc<Self>, step: Step, ends: bool, row: usize) -> Self {
        let mut visit = Self::first(parent.start.clone(), row);
        visit.has_ended = parent.has_ended || ends;
        visit.len = parent.len + 1;
        visit.taken = parent.taken + usize::from(!parent.has_ended);
        visit.text_len = parent.text_len + if visit.has_ended { 0 } else { step.token.bytes.0.len() };
        visit.from = Some((parent.clone(), step));
        visit
    }

    /// This visit, and those before it back to the start.
    pub fn ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |visit| visit.from.as_ref().map(|(parent, _)| &**parent))
    }

    pub fn step(&self) -> Option<&Step> {
        self.from.as_ref().map(|(_, step)| step)
    }

    pub fn token(&self) -> Option<TokenId> {
        self.step().map(|step| step.token.id)
    }
}

impl Drop for Visit {
    /// Frees the ancestors in a loop, since recursion would overflow the stack on a long output.
    fn drop(&mut self) {
        let mut from = self.from.take();
        while let Some(mut parent) = from.and_then(|(parent, _)| Arc::into_inner(parent)) {
            from = parent.from.take();
        }
    }
}

/// The hashes of a row, with and without its last token.
pub(super) struct RowKey {
    pub whole: u64,
    pub before: Option<u64>,
}

impl RowKey {
    pub fn new(constraint: usize, tokens: &[TokenId]) -> Self {
        let (most, last) = tokens.split_at(tokens.len().saturating_sub(1));
        let mut hasher = Self::hasher(constraint);
        TokenId::hash_slice(most, &mut hasher);
        let before = (!last.is_empty()).then(|| hasher.finish());
        TokenId::hash_slice(last, &mut hasher);
        Self { whole: hasher.finish(), before }
    }

    /// The hash of each prefix of `tokens`, from the empty one on.
    pub fn of_prefixes(constraint: usize, tokens: &[TokenId]) -> Vec<u64> {
        let mut hasher = Self::hasher(constraint);
        let mut keys = vec![hasher.finish()];
        keys.extend(tokens.chunks(1).map(|token| {
            TokenId::hash_slice(token, &mut hasher);
            hasher.finish()
        }));
        keys
    }

    fn hasher(constraint: usize) -> DefaultHasher {
        let mut hasher = DefaultHasher::new();
        hasher.write_usize(constraint);
        hasher
    }
}

/// The rows of one call that had the same tokens. Under an encoder, their logits can differ all the same.
struct Entry {
    call: u64,
    visits: Vec<Arc<Visit>>,
}

/// The latest visits of each row. When the newer half is full, the older one is dropped.
#[derive(Default)]
pub(super) struct Visits {
    newer: HashMap<u64, Entry>,
    older: HashMap<u64, Entry>,
    rows_in_newer: usize,
    calls: u64,
}

impl Visits {
    /// The latest visit with this key: that of `row`, if it had one.
    pub fn find(&self, key: u64, row: usize) -> Option<Arc<Visit>> {
        let visits = &self.newer.get(&key).or_else(|| self.older.get(&key))?.visits;
        Some(visits[visits.binary_search_by_key(&row, |visit| visit.row).unwrap_or(0)].clone())
    }

    /// Whether the latest call had a row with this key.
    pub fn is_latest(&self, key: u64) -> bool {
        self.newer.get(&key).is_some_and(|entry| entry.call == self.calls)
    }

    /// Records the rows of one call, in order.
    pub fn record<'a>(&mut self, rows: impl ExactSizeIterator<Item = (u64, &'a Arc<Visit>)>) {
        if self.rows_in_newer >= MIN_ROWS.max(MIN_CALLS * rows.len()) {
            (self.older, self.rows_in_newer) = (std::mem::take(&mut self.newer), 0);
        }
        self.calls += 1;
        self.rows_in_newer += rows.len();
        for (key, visit) in rows {
            let entry = self.newer.entry(key).or_insert(Entry { call: 0, visits: Vec::new() });
            if std::mem::replace(&mut entry.call, self.calls) != self.calls {
                entry.visits.clear();
            }
            entry.visits.push(visit.clone());
        }
    }

    /// Every visit, with the number of its call.
    pub fn all(&self) -> impl Iterator<Item = (u64, &Arc<Visit>)> {
        let entries = self.newer.values().chain(self.older.values());
        entries.flat_map(|entry| entry.visits.iter().map(|visit| (entry.call, visit)))
    }
}
