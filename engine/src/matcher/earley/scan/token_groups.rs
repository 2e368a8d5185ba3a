//! The tokens that end inside the symbols of a grammar.
//!
//! A symbol's tokens are mostly those of its parts, so they are kept as a graph of groups that refer to each other. Only
//! what a mask asks for is made into a [`TokenSet`].

use std::hash::BuildHasher;

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::tables::map_bytes;
use crate::TokenId;
use crate::mask::TokenSet;
use crate::util::memory::ALLOCATION_BYTES;
use crate::util::work::Work;

/// The index of a set in its [`TokenGroups`].
pub(super) type SetId = u32;

pub(super) const NO_SET: SetId = SetId::MAX;

/// A token, a set or a group: its index, and in the two highest bits its kind.
pub(super) type Tokens = u32;

const SET: Tokens = 1 << 30;
const GROUP: Tokens = 2 << 30;
const KIND: Tokens = 3 << 30;
pub(super) const NO_TOKENS: Tokens = KIND;

/// What a group has before its members: their number, its weight, and the last search that reached it.
const HEADER: usize = 3;
/// Tokens of this weight or more, such as all names, are made a set of their own, which many rules then share.
const MIN_SHARED_WEIGHT: u32 = 2_000;

#[derive(Default)]
pub(super) struct TokenGroups {
    /// The groups, end to end.
    groups: Vec<u32>,
    sets: Vec<TokenSet>,
    set_bytes: usize,
    /// The sets by the hash of their words. A collision only costs some sharing.
    by_hash: FxHashMap<u64, SetId>,
    /// The set that has been made of a group.
    by_group: FxHashMap<Tokens, SetId>,
    searches: u32,
}

impl TokenGroups {
    pub fn bytes(&self) -> usize {
        let lists = self.groups.capacity() * size_of::<u32>() + self.sets.capacity() * size_of::<TokenSet>();
        lists + self.set_bytes + map_bytes(&self.by_hash) + map_bytes(&self.by_group)
    }

    #[inline]
    pub fn set(&self, id: SetId) -> Option<&TokenSet> {
        self.sets.get(id as usize)
    }

    pub fn add_set(&mut self, set: &TokenSet) -> Tokens {
        if set.heap_bytes() == 0 { NO_TOKENS } else { SET | self.intern(set) }
    }

    fn intern(&mut self, set: &TokenSet) -> SetId {
        let hash = FxBuildHasher.hash_one(set);
        if let Some(&known) = self.by_hash.get(&hash).filter(|&&known| self.sets[known as usize] == *set) {
            return known;
        }
        self.set_bytes += set.heap_bytes() + 2 * ALLOCATION_BYTES;
        self.by_hash.insert(hash, self.sets.len() as SetId);
        self.sets.push(set.clone());
        self.sets.len() as SetId - 1
    }

    /// All of the `members` as one.
    pub fn join(&mut self, members: &[Tokens]) -> Tokens {
        if members.len() < 2 {
            return members.first().copied().unwrap_or(NO_TOKENS);
        }
        let weight = members.iter().fold(0u32, |sum, &member| sum.saturating_add(self.weight(member)));
        let group = GROUP | self.groups.len() as u32;
        self.groups.extend([members.len() as u32, weight, 0]);
        self.groups.extend(members);
        group
    }

    /// A measure of the work to add some tokens to a mask. What a group reaches in two ways counts twice.
    #[inline]
    fn weight(&self, tokens: Tokens) -> u32 {
        let index = (tokens & !KIND) as usize;
        match tokens & KIND {
            GROUP => self.groups[index + 1],
            SET => (self.sets[index].heap_bytes() / size_of::<u32>()) as u32,
            _ => 1,
        }
    }

    /// Up to two sets that have all of the `members` between them. `words` is the length of a mask.
    pub fn sets_of(&mut self, members: &mut Vec<Tokens>, words: usize, work: &mut Work) -> [SetId; 2] {
        members.sort_unstable();
        members.dedup();
        let heaviest = members.iter().copied().max_by_key(|&member| self.weight(member));
        let shared = heaviest.filter(|&it| self.weight(it) >= MIN_SHARED_WEIGHT).map_or(NO_SET, |heaviest| {
            members.retain(|&member| member != heaviest);
            self.flatten(&[heaviest], words, work)
        });
        [shared, self.flatten(members, words, work)]
    }

    fn flatten(&mut self, members: &[Tokens], words: usize, work: &mut Work) -> SetId {
        match *members {
            [] | [NO_TOKENS] => return NO_SET,
            [set] if set & KIND == SET => return set & !KIND,
            [group] if self.by_group.contains_key(&group) => return self.by_group[&group],
            _ => {}
        }
        self.searches += 1;
        let (mut pending, mut tokens, mut sets) = (members.to_vec(), Vec::<TokenId>::new(), Vec::new());
        while let Some(member) = pending.pop() {
            let index = (member & !KIND) as usize;
            match member & KIND {
                GROUP if self.groups[index + 2] != self.searches => {
                    self.groups[index + 2] = self.searches;
                    for &inner in &self.groups[index + HEADER..][..self.groups[index] as usize] {
                        if inner & KIND == 0 { tokens.push(inner) } else { pending.push(inner) }
                    }
                }
                SET => sets.push(index as SetId),
                0 => tokens.push(member),
                _ => {}
            }
        }
        sets.sort_unstable();
        sets.dedup();
        work.charge(tokens.len() / 8 + 16 * sets.len());
        let set = TokenSet::union(tokens, sets.iter().map(|&set| &self.sets[set as usize]), words);
        let set = self.intern(&set);
        if let [group] = *members {
            self.by_group.insert(group, set);
        }
        set
    }
}
