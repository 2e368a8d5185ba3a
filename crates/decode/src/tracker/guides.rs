//! The guides of a tracker. A guide depends only on its constraint, its budget and its tokens, so any can serve any row;
//! one that is already there is only quicker.

use std::collections::HashMap;
use std::sync::Arc;

use railmask_engine::{Constraint, Guide, GuideError, TokenId, Vocabulary};

use super::TrackerOptions;
use super::visits::{RowKey, Start};

/// Beyond the rows of a call, this many guides are kept for sequences that the host interleaves.
const MAX_IDLE_GUIDES: usize = 64;

pub(super) struct Guides {
    /// For each constraint, a guide at the start, without a budget.
    unlimited: Vec<Guide>,
    slots: Vec<Slot>,
    /// For each key, the slots that stand there and that a row of this call goes on from.
    awaited: HashMap<u64, Vec<usize>>,
    calls: u64,
}

struct Slot {
    guide: Guide,
    start: Arc<Start>,
    /// The key of the row that it served last, and the number of that call.
    key: u64,
    call: u64,
    is_awaited: bool,
}

impl Guides {
    pub fn new(
        vocabulary: &Vocabulary,
        constraints: &[Constraint],
        options: &TrackerOptions,
    ) -> Result<Self, GuideError> {
        let new = |constraint| {
            let mut guide = Guide::new(constraint, vocabulary)?;
            guide.set_think_budget(options.think_budget);
            limit(&mut guide.clone(), options.max_tokens).map(|()| guide)
        };
        let unlimited = constraints.iter().map(new).collect::<Result<_, _>>()?;
        Ok(Self { unlimited, slots: Vec::new(), awaited: HashMap::new(), calls: 0 })
    }

    pub fn constraints(&self) -> usize {
        self.unlimited.len()
    }

    pub fn unlimited(&self, constraint: usize) -> &Guide {
        &self.unlimited[constraint]
    }

    pub fn get(&mut self, index: usize) -> &mut Guide {
        &mut self.slots[index].guide
    }

    /// Begins a call whose rows go on from these keys. The indices of the last call are void.
    pub fn begin_call(&mut self, parents: impl Iterator<Item = u64>) {
        let (parents, last) = (Vec::from_iter(parents), self.calls);
        self.calls += 1;
        let idle = self.slots.iter().filter(|slot| slot.call != last).count();
        if idle > MAX_IDLE_GUIDES {
            self.slots.sort_by_key(|slot| last - slot.call);
            self.slots.truncate(self.slots.len() - idle + MAX_IDLE_GUIDES);
        }
        self.awaited = parents.into_iter().map(|key| (key, Vec::new())).collect();
        for (index, slot) in self.slots.iter_mut().enumerate() {
            slot.is_awaited = self.awaited.get_mut(&slot.key).map(|slots| slots.push(index)).is_some();
        }
    }

    /// The index of a guide that has taken `output` since `start`. No other row of this call gets it.
    pub fn seek(&mut self, start: &Arc<Start>, output: &[TokenId], key: &RowKey) -> Result<usize, GuideError> {
        let awaited = key.before.and_then(|before| self.awaited.get_mut(&before)?.pop());
        let index = match awaited.filter(|&index| self.slots[index].serves(start)) {
            Some(index) => index,
            None => self.nearest(start, output)?,
        };
        let slot = &mut self.slots[index];
        slot.is_awaited = false;
        let kept = common_len(slot.guide.tokens(), output);
        if kept < slot.guide.tokens().len() {
            slot.guide.rollback(slot.guide.tokens().len() - kept)?;
        }
        slot.guide.advance_all(&output[kept..])?;
        (slot.start, slot.key, slot.call) = (start.clone(), key.whole, self.calls);
        Ok(index)
    }

    /// A guide that no row has: one that this output or a finished one has left behind, or else a new one.
    fn nearest(&mut self, start: &Arc<Start>, output: &[TokenId]) -> Result<usize, GuideError> {
        let shared = |slot: &Slot| common_len(slot.guide.tokens(), output);
        let serving = || self.slots.iter().enumerate().filter(|(_, slot)| slot.serves(start));
        let is_spare = |slot: &Slot| {
            slot.call != self.calls && !slot.is_awaited && (Arc::ptr_eq(&slot.start, start) || slot.guide.is_complete())
        };
        if let Some((index, _)) = serving().filter(|(_, slot)| is_spare(slot)).max_by_key(|(_, slot)| shared(slot)) {
            return Ok(index);
        }
        let guide =
            match serving().map(|(_, slot)| slot).filter(|slot| shared(slot) > 0).max_by_key(|slot| shared(slot)) {
                Some(slot) => slot.guide.clone(),
                None => {
                    let mut guide = self.unlimited[start.constraint].clone();
                    limit(&mut guide, start.limit).map(|()| guide)?
                }
            };
        self.slots.push(Slot { guide, start: start.clone(), key: 0, call: 0, is_awaited: false });
        Ok(self.slots.len() - 1)
    }
}

impl Slot {
    fn serves(&self, start: &Start) -> bool {
        (self.start.constraint, self.start.limit) == (start.constraint, start.limit)
    }
}

/// Sets the budget for a host that generates at most `tokens`. Some hosts force an end token in the last place.
fn limit(guide: &mut Guide, tokens: Option<usize>) -> Result<(), GuideError> {
    guide.set_budget(tokens.map(|tokens| tokens.saturating_sub(1))).or_else(|_| guide.set_budget(tokens))
}

fn common_len(a: &[TokenId], b: &[TokenId]) -> usize {
    a.iter().zip(b).take_while(|(a, b)| a == b).count()
}
