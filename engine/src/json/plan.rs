//! The cheapest way to finish an object, under its counts and its conditions.

use smallvec::{SmallVec, smallvec};

use super::object::{Member, ObjectShape, Progress};
use super::program::{Cost, IMPOSSIBLE};
use crate::util::bits;
use crate::util::sort::CompactSort;

/// A decision diagram for the conditions on an object that involve several members: `dependentRequired`, a negated
/// branch of `oneOf`, and the like. Each path from state 0 of the first layer through the last is a way to meet them.
/// Its order of questions has nothing to do with the order of keys in the output.
#[derive(Debug)]
pub(crate) struct Diagram {
    pub layers: Vec<Layer>,
    /// How many bits of progress it reads.
    pub case_bits: usize,
}

/// One question. About a named key: is it absent (branch 0), or of which case (branch 1 and on)? About one `case` of a
/// region: has no member that case (branch 0), or some (branch 1)?
#[derive(Debug)]
pub(crate) struct Layer {
    pub member: Member,
    pub case: usize,
    pub branches: usize,
    /// For each state and branch, a state of the next layer, or [`Layer::FAILS`].
    pub next: Vec<u32>,
}

impl Layer {
    pub const FAILS: u32 = u32::MAX;

    pub fn width(&self) -> usize {
        self.next.len() / self.branches
    }

    /// The case of a member that takes this branch, which is not 0.
    fn case_of(&self, branch: usize) -> usize {
        self.case + branch - 1
    }

    /// The branch that the members so far have taken.
    fn taken(&self, shape: &ObjectShape, progress: Progress<'_>) -> usize {
        (1..self.branches).find(|&branch| shape.occurred(progress, self.member, self.case_of(branch))).unwrap_or(0)
    }
}

impl Diagram {
    /// Whether the conditions hold if the object ends here.
    pub(super) fn holds(&self, shape: &ObjectShape, progress: Progress<'_>) -> bool {
        let follow = |state: u32, layer: &Layer| {
            Some(layer.next[state as usize * layer.branches + layer.taken(shape, progress)])
                .filter(|&next| next != Layer::FAILS)
        };
        self.layers.iter().try_fold(0, follow).is_some()
    }
}

/// The members that an object still needs, summed up as their cost and the first of them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub cost: Cost,
    /// The one that is declared first, with its position.
    first: Option<(u32, Member)>,
}

impl Plan {
    const EMPTY: Self = Self { cost: 0, first: None };
    const NONE: Self = Self { cost: IMPOSSIBLE, first: None };

    fn and(self, other: Self) -> Self {
        let first = self.first.into_iter().chain(other.first).min_by_key(|first| first.0);
        Self { cost: self.cost.saturating_add(other.cost), first }
    }

    fn keep_cheaper(&mut self, other: Self) {
        if other.cost < self.cost {
            *self = other;
        }
    }
}

/// The range in which it matters how many members a plan adds.
#[derive(Clone, Copy)]
struct CountRange {
    /// How many more members `minProperties` demands.
    need: usize,
    /// The largest number that is told apart from those above it.
    top: usize,
    /// Whether more than `top` is too many.
    strict: bool,
    /// The number of ways in which the keys of the [scarce regions](ScarceRegion) can have been spent.
    spendings: usize,
}

/// A region with so few keys left that the layers for its cases could ask for more. A plan then counts how many it has
/// spent, as one digit of the index of its cell.
#[derive(Clone, Copy)]
struct ScarceRegion {
    member: Member,
    /// The value of that digit's place.
    place: usize,
}

impl ObjectShape {
    /// The member to write next on a cheapest way to the end of an object that has its required keys, unless it can
    /// end here.
    pub fn next_member(&self, costs: &[Cost], progress: Progress<'_>) -> Option<Member> {
        Some(self.plan(costs, progress)?.first?.1)
    }

    /// The required keys that have not come.
    pub fn missing<'a>(&'a self, progress: Progress<'a>) -> impl Iterator<Item = u32> + 'a {
        self.required.iter().zip(progress.words).enumerate().flat_map(|(index, (required, seen))| {
            bits::ones_of(required & !seen).map(move |bit| (index * 64 + bit) as u32)
        })
    }

    /// The cheapest plan that finishes the object, or `None` if it cannot be finished.
    pub fn plan(&self, costs: &[Cost], progress: Progress<'_>) -> Option<Plan> {
        let mut plan = Plan::EMPTY;
        let mut count = progress.count;
        for member in self.missing(progress).map(Member::Named).filter(|&member| self.cases(member).first_bit.is_none())
        {
            (self.capacity(costs, progress, member) > 0).then_some(())?;
            plan = plan.and(self.adding(member, self.cases(member).cheapest(costs), 1));
            count += 1;
        }
        let layers = self.diagram.as_ref().map_or(&[][..], |diagram| &diagram.layers);
        let (need, room) = (self.min.saturating_sub(count) as usize, self.max.checked_sub(count)? as usize);
        let strict = room < need + layers.len();
        let (mut scarce, mut spendings) = (Vec::new(), 1);
        for (region, _) in (0..).zip(&self.regions).filter(|(_, it)| it.size.is_some() && it.cases.nodes.len() > 1) {
            let member = Member::Other(region);
            let unseen = (0..self.cases(member).nodes.len()).filter(|&case| !self.occurred(progress, member, case));
            let capacity = self.capacity(costs, progress, member) as usize;
            if capacity < need + unseen.count() {
                scarce.push(ScarceRegion { member, place: spendings });
                spendings *= capacity + 1;
            }
        }
        let counts = CountRange {
            spendings,
            need,
            strict,
            top: if layers.is_empty() {
                0
            } else if strict {
                room
            } else {
                need
            },
        };

        // For each state of the diagram and each count of added members, the cheapest members that lead there.
        let mut table: Table = smallvec![Plan::NONE; (counts.top + 1) * spendings];
        table[0] = plan;
        for (index, layer) in layers.iter().enumerate() {
            let width = layers.get(index + 1).map_or(1, Layer::width);
            let place = scarce.iter().find(|region| region.member == layer.member).map(|region| region.place);
            table = self.cross_layer(costs, progress, (layer, place), &table, width, counts);
        }
        let mut best = Plan::NONE;
        for (cell, &plan) in table.iter().enumerate().filter(|entry| entry.1.cost != IMPOSSIBLE) {
            best.keep_cheaper(plan.and(self.filling(costs, progress, counts.need.saturating_sub(cell / spendings))));
        }
        (best.cost != IMPOSSIBLE && need <= room).then_some(best)
    }

    /// Takes the table of cheapest plans across one layer of the diagram, to the `width` states of the next. The
    /// layer comes with its [place](ScarceRegion::place) if its region is scarce.
    fn cross_layer(
        &self,
        costs: &[Cost],
        progress: Progress<'_>,
        (layer, place): (&Layer, Option<usize>),
        table: &[Plan],
        width: usize,
        counts: CountRange,
    ) -> Table {
        let mut next: Table = smallvec![Plan::NONE; width * (counts.top + 1) * counts.spendings];
        let (taken, capacity) = (layer.taken(self, progress), self.capacity(costs, progress, layer.member));
        for (cell, plan) in table.iter().enumerate().filter(|entry| entry.1.cost != IMPOSSIBLE) {
            let (cell, spending) = (cell / counts.spendings, cell % counts.spendings);
            let (state, added) = (cell / (counts.top + 1), cell % (counts.top + 1));
            let left = capacity - place.map_or(0, |place| (spending / place) as u64 % (capacity + 1));
            for branch in (0..layer.branches).filter(|&branch| taken == 0 || branch == taken) {
                let target = layer.next[state * layer.branches + branch];
                if target == Layer::FAILS {
                    continue;
                }
                let value =
                    if branch == 0 { 0 } else { costs[self.cases(layer.member).nodes[layer.case_of(branch)] as usize] };
                let useful = counts.need.saturating_sub(added).max(1) as u64;
                for times in u64::from(branch != taken)..=if branch == 0 { 0 } else { left.min(useful) } {
                    let total = added + times as usize;
                    if total <= counts.top || !counts.strict {
                        let cell = target as usize * (counts.top + 1) + total.min(counts.top);
                        let cell = cell * counts.spendings + spending + place.unwrap_or(0) * times as usize;
                        next[cell].keep_cheaper(plan.and(self.adding(layer.member, value, times)));
                    }
                }
            }
        }
        next
    }

    /// The cheapest `count` members that are neither required nor of interest to the diagram.
    fn filling(&self, costs: &[Cost], progress: Progress<'_>, count: usize) -> Plan {
        if count == 0 {
            return Plan::EMPTY;
        }
        let is_optional = |member| !matches!(member, Member::Named(rank) if bits::get(&self.required, rank as usize));
        let free = self.members().filter(|&member| is_optional(member) && self.cases(member).first_bit.is_none());
        let mut offers: Vec<_> = free.map(|member| (member, self.cases(member).cheapest(costs))).collect();
        offers.compact_sort_by_key(|&(member, value)| self.adding(member, value, 1).cost);
        let (mut plan, mut wanted) = (Plan::EMPTY, count as u64);
        for (member, value) in offers {
            let times = self.capacity(costs, progress, member).min(wanted);
            plan = plan.and(self.adding(member, value, times));
            wanted -= times;
        }
        if wanted == 0 { plan } else { Plan::NONE }
    }

    /// The plan that writes `member` so many times, with a value of this cost.
    fn adding(&self, member: Member, value: Cost, times: u64) -> Plan {
        const PUNCTUATION: Cost = r#""":,"#.len() as Cost;
        let key = match member {
            Member::Named(rank) => self.names.name(rank as usize).len() as Cost,
            Member::Other(region) => self.regions[region as usize].key_cost,
        };
        let cost = value.saturating_add(key).saturating_add(PUNCTUATION).saturating_mul(times);
        Plan { cost, first: (times > 0).then_some((self.position(member), member)) }
    }
}

type Table = SmallVec<[Plan; 8]>;
