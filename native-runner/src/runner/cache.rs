//! Compiled constraints, kept for the next request. The least recently used goes first.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex};

use railmask_engine::{Constraint, Guide, Source, Style, TokenId};
use railmask_protocol::Composition;

use crate::lock;

/// The most bytes of source text that the cached constraints may have together. It stands in for their compiled size.
const MAX_SOURCE_BYTES: usize = 8 << 20;

/// The cache key: all that decides what a guide allows.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct CacheKey {
    pub source: Option<Source>,
    pub documents: BTreeMap<String, String>,
    pub style: Style,
    pub composition: Composition,
    /// The request's stop tokens that are not already end tokens of the model, in ascending order.
    pub stop_tokens: Vec<TokenId>,
}

impl CacheKey {
    fn weight(&self) -> usize {
        let tools = self.composition.calls.iter().flat_map(|calls| &calls.tools).map(|tool| tool.parameters.len());
        let texts =
            self.documents.values().map(String::len).chain(self.source.iter().map(|source| source.text().len()));
        // Other end tokens mean another vocabulary, with tables of its own.
        texts.chain(tools).sum::<usize>() + if self.stop_tokens.is_empty() { 0 } else { MAX_SOURCE_BYTES / 4 }
    }
}

#[derive(Clone)]
pub(super) struct Compiled {
    /// A guide at the start of the whole output.
    pub guide: Guide,
    /// The constraint on the answer alone.
    pub answer: Option<Constraint>,
    /// What is probably a mistake in that constraint, or in a tool's parameters.
    pub warnings: Arc<[String]>,
}

struct Entry {
    key: CacheKey,
    weight: usize,
    compiled: Compiled,
}

pub(super) struct GuideCache {
    capacity: usize,
    /// The entries, the most recently used first. Lookup is a linear scan: the list is short, and unequal keys mostly
    /// differ in length.
    entries: Mutex<VecDeque<Entry>>,
}

impl GuideCache {
    pub fn new(capacity: usize) -> Self {
        Self { capacity, entries: Mutex::default() }
    }

    pub fn len(&self) -> usize {
        lock(&self.entries).len()
    }

    pub fn get(&self, key: &CacheKey) -> Option<Compiled> {
        let mut entries = lock(&self.entries);
        let at = entries.iter().position(|entry| entry.key == *key)?;
        let entry = entries.remove(at)?;
        entries.push_front(entry);
        entries.front().map(|entry| entry.compiled.clone())
    }

    pub fn insert(&self, key: CacheKey, compiled: Compiled) {
        let mut entries = lock(&self.entries);
        entries.retain(|entry| entry.key != key);
        entries.push_front(Entry { weight: key.weight(), key, compiled });
        let mut weight = 0;
        let kept = entries.iter().take(self.capacity).take_while(|entry| {
            let room = weight < MAX_SOURCE_BYTES;
            weight += entry.weight;
            room
        });
        let kept = kept.count();
        entries.truncate(kept);
    }
}
