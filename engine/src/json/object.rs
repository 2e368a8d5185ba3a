//! The shape of an object, and which keys it allows next.

use smallvec::SmallVec;

use super::plan::Diagram;
use super::program::{Cost, IMPOSSIBLE, NodeId};
use crate::automata::length_bounded::LengthBoundedDfa;
use crate::automata::names::Names;
use crate::util::bits::{self, ByteSet};

/// One alternative for an object: its keys, their values, and the conditions on them.
///
/// A named key is identified by its *rank*, which is its index in [`Self::names`].
#[derive(Debug)]
pub(crate) struct ObjectShape {
    /// The node that an object of this shape satisfies.
    pub node: NodeId,
    /// The keys that the schema names.
    pub names: Names,
    /// Their [first bytes](Names::first_bytes).
    pub name_starts: ByteSet,
    /// The rules of each named key, by rank.
    pub keys: Vec<Key>,
    /// The ranks of the required keys that have an order, in that order. No key may come before one of these that is
    /// declared ahead of it. An order never rules out a set of keys, since the required ones can always come first.
    pub order: Vec<u32>,
    /// The ranks of the optional keys that have a place in the order, by that place.
    pub optional: Vec<u32>,
    /// All other keys, divided so that the same rules apply within each region.
    pub regions: Vec<Region>,
    /// The strings of the regions, each with its region's index.
    pub automata: Vec<(LengthBoundedDfa, u32)>,
    /// A bit for each rank: the required keys.
    pub required: Vec<u64>,
    pub min: u32,
    pub max: u32,
    /// Conditions that involve several members.
    pub diagram: Option<Diagram>,
    /// Whether the style allows only declared keys.
    pub closed: bool,
    /// A bit for each rank: the keys that may occur and have a possible value. See [`ObjectShape::refresh`].
    pub usable: Vec<u64>,
    /// A bit for each rank: the keys whose value is [endless](super::program::Node::is_endless) in every case.
    pub endless: Vec<u64>,
    /// Whether there is no limit on the members, and no condition on them but `min` and the required keys.
    pub is_unlimited: bool,
    /// Whether every string that is not a name is a key that may occur, all with the same rules.
    pub takes_any_key: bool,
}

/// What a member's value may be.
#[derive(Clone, Debug, Default)]
pub(crate) struct Cases {
    /// Sets of values that do not overlap. There are several only where the diagram has to tell them apart.
    pub nodes: SmallVec<[NodeId; 2]>,
    /// Where the diagram asks about this member: the first of the progress bits that say which case occurred.
    pub first_bit: Option<u32>,
}

/// A key that the schema names.
#[derive(Clone, Debug)]
pub(crate) struct Key {
    pub cases: Cases,
    /// Whether the key may appear in an object that is [closed](ObjectShape::closed).
    pub declared: bool,
    /// Its index among the declared keys, or [`Key::LAST`].
    pub position: u32,
}

impl Key {
    /// The position of a key that has no place in the order.
    pub const LAST: u32 = u32::MAX;
}

/// A set of keys that the schema does not name and that all have the same rules, such as those of one pattern.
#[derive(Clone, Debug)]
pub(crate) struct Region {
    pub cases: Cases,
    /// How many keys it has, unless they are too many to use up.
    pub size: Option<u64>,
    /// The length of its shortest key.
    pub key_cost: Cost,
}

/// Which key a member of an object has, as far as the shape can tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Member {
    /// The key of this rank.
    Named(u32),
    /// A key of the region with this index.
    Other(u32),
}

/// How far an object has got.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Progress<'a> {
    /// A bit for each named key that was seen, a bit for each case that the diagram asks about, and a word for each
    /// region that counts its keys. Each part starts a new word.
    pub words: &'a [u64],
    /// How many keys of [`ObjectShape::order`] have come.
    pub position: u32,
    pub count: u32,
}

impl Cases {
    pub fn cheapest(&self, costs: &[Cost]) -> Cost {
        self.nodes.iter().map(|&node| costs[node as usize]).min().unwrap_or(IMPOSSIBLE)
    }
}

impl ObjectShape {
    /// Brings `usable`, `is_unlimited` and `takes_any_key` up to date with the other fields and the costs of the nodes.
    pub fn refresh(&mut self, costs: &[Cost]) {
        self.usable.clear();
        self.usable.resize(self.required.len(), 0);
        for (rank, key) in self.keys.iter().enumerate() {
            if (key.declared || !self.closed) && key.cases.cheapest(costs) != IMPOSSIBLE {
                bits::set(&mut self.usable, rank);
            }
        }
        self.is_unlimited =
            self.max == u32::MAX && self.diagram.is_none() && self.regions.iter().all(|region| region.size.is_none());
        self.takes_any_key = matches!(&self.automata[..], [(keys, region)] if keys.is_any()
            && !self.closed
            && self.regions[*region as usize].cases.cheapest(costs) != IMPOSSIBLE);
    }

    /// The index in [`Progress::words`] of the first region's counter.
    fn counters_start(&self) -> usize {
        self.required.len() + self.diagram.as_ref().map_or(0, |diagram| bits::words_for(diagram.case_bits))
    }

    /// The length of [`Progress::words`].
    pub fn progress_words(&self) -> usize {
        self.counters_start()
            + if self.regions.iter().any(|region| region.size.is_some()) { self.regions.len() } else { 0 }
    }

    /// The length of what [`ObjectShape::options`] writes.
    pub fn option_words(&self) -> usize {
        self.required.len() + bits::words_for(self.regions.len())
    }

    pub fn cases(&self, member: Member) -> &Cases {
        match member {
            Member::Named(rank) => &self.keys[rank as usize].cases,
            Member::Other(region) => &self.regions[region as usize].cases,
        }
    }

    pub(super) fn position(&self, member: Member) -> u32 {
        match member {
            Member::Named(rank) => self.keys[rank as usize].position,
            Member::Other(_) => Key::LAST,
        }
    }

    /// The rank of the required key that the order wants next. The keys that are declared after it have to wait.
    pub(super) fn due(&self, progress: Progress<'_>) -> Option<u32> {
        self.order.get(progress.position as usize).copied()
    }

    /// Whether this case of a member that the diagram asks about has occurred.
    pub(super) fn occurred(&self, progress: Progress<'_>, member: Member, case: usize) -> bool {
        let first = self.cases(member).first_bit;
        first.is_some_and(|first| bits::get(&progress.words[self.required.len()..], first as usize + case))
    }

    /// How many more times `member` could come, if there were no order, no counts and no diagram.
    pub(super) fn capacity(&self, costs: &[Cost], progress: Progress<'_>, member: Member) -> u64 {
        match member {
            Member::Named(rank) => {
                (bits::get(&self.usable, rank as usize) && !bits::get(progress.words, rank as usize)).into()
            }
            Member::Other(_) if self.closed || self.cases(member).cheapest(costs) == IMPOSSIBLE => 0,
            Member::Other(region) => match self.regions[region as usize].size {
                Some(size) => size - progress.words[self.counters_start() + region as usize],
                None => u32::MAX.into(),
            },
        }
    }

    pub(super) fn members(&self) -> impl Iterator<Item = Member> {
        (0..self.keys.len() as u32).map(Member::Named).chain((0..self.regions.len() as u32).map(Member::Other))
    }

    /// Notes in `words` that `member` has come with this case, and returns what becomes of [`Progress::position`].
    pub fn record(&self, words: &mut [u64], position: u32, member: Member, case: usize) -> u32 {
        match member {
            Member::Named(rank) => bits::set(words, rank as usize),
            Member::Other(region) if self.regions[region as usize].size.is_some() => {
                words[self.counters_start() + region as usize] += 1;
            }
            Member::Other(_) => {}
        }
        if let Some(first) = self.cases(member).first_bit {
            bits::set(&mut words[self.required.len()..], first as usize + case);
        }
        position + u32::from(self.order.get(position as usize).is_some_and(|&due| member == Member::Named(due)))
    }

    /// Whether the object is valid if it ends here.
    pub fn can_close(&self, progress: Progress<'_>) -> bool {
        progress.count >= self.min
            && self.required.iter().zip(progress.words).all(|(required, seen)| required & !seen == 0)
            && self.diagram.as_ref().is_none_or(|diagram| diagram.holds(self, progress))
    }

    /// Whether no choice of the next key can run into `minProperties` or `maxProperties`.
    pub(super) fn counts_are_slack(&self, progress: Progress<'_>) -> bool {
        let max_needed = self.keys.len() + self.diagram.as_ref().map_or(0, |diagram| diagram.layers.len());
        self.min <= progress.count + 1 && (self.max - progress.count) as usize > max_needed
    }

    /// Whether the options follow from the required keys and the order alone.
    pub fn is_plain(&self, progress: Progress<'_>) -> bool {
        self.diagram.is_none() && self.counts_are_slack(progress)
    }

    /// Writes the *options*: the members that may come next and after which the object can still be finished. `out`
    /// must be zeroed, and gets a bit for each named key and then, from the next word, a bit for each region.
    pub fn options(&self, costs: &[Cost], progress: Progress<'_>, out: &mut [u64]) {
        let (keys, regions) = out.split_at_mut(self.required.len());
        let due = self.due(progress);
        let last = due.map_or(Key::LAST, |rank| self.keys[rank as usize].position);
        let may_come = |member| self.position(member) <= last && self.capacity(costs, progress, member) > 0;
        if !self.is_plain(progress) {
            let unaffected = self.counts_are_slack(progress);
            for member in self.members().filter(|&member| may_come(member)) {
                let cases = self.cases(member);
                let feasible = |case| self.is_feasible_after(costs, progress, member, case);
                if (unaffected && cases.first_bit.is_none()) || (0..cases.nodes.len()).any(feasible) {
                    match member {
                        Member::Named(rank) => bits::set(keys, rank as usize),
                        Member::Other(region) => bits::set(regions, region as usize),
                    }
                }
            }
            return;
        }
        if let Some(due) = due {
            let ahead = self.optional.partition_point(|&rank| self.keys[rank as usize].position < last);
            self.optional[..ahead].iter().chain([&due]).for_each(|&rank| bits::set(keys, rank as usize));
        } else {
            keys.fill(u64::MAX);
        }
        keys.iter_mut()
            .zip(self.usable.iter().zip(progress.words))
            .for_each(|(key, (usable, seen))| *key &= usable & !seen);
        for region in 0..self.regions.len() {
            if may_come(Member::Other(region as u32)) {
                bits::set(regions, region);
            }
        }
    }

    /// Whether the object can be finished after `member` has come with this case.
    pub fn is_feasible_after(&self, costs: &[Cost], progress: Progress<'_>, member: Member, case: usize) -> bool {
        let mut words = SmallVec::<[u64; 8]>::from_slice(progress.words);
        let position = self.record(&mut words, progress.position, member, case);
        costs[self.cases(member).nodes[case] as usize] != IMPOSSIBLE
            && self.plan(costs, Progress { words: &words, position, count: progress.count + 1 }).is_some()
    }
}
