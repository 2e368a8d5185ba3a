//! Finishes a document, by a search over [`Move`]s.
//!
//! The first move of each state is the cheapest, and taking it again and again ends the document. Only `uniqueItems`
//! can make it fail, so only inside an item that might repeat does the search keep the means to try others.

use rustc_hash::FxHashSet;

use super::Json;
use super::moves::Move;
use super::program::NodeId;
use super::state::{Expect, Phase, State};
use crate::json::{Mark, Store};

/// Moves that may be taken back in one search. Each failure spells an item that the array has, so a search comes near
/// this only where one value can be written in very many orders. It then counts as having found nothing.
const MAX_BACKTRACKS: usize = 200_000;

/// A state that the search can backtrack to, with the moves that it has and has not tried from there.
struct ChoicePoint {
    state: State,
    mark: Mark,
    limit: usize,
    untried: Vec<Move>,
    tried: FxHashSet<Move>,
}

impl Json<'_> {
    /// A short completion: bytes that make the output a whole, valid document.
    pub fn finish(self, store: &mut Store, state: &State) -> Vec<u8> {
        self.begin_finishing(store, state, usize::MAX)
    }

    /// The beginning of a short completion: whole moves, until they have written `length` bytes. If they stop before
    /// the document's end, they may lead to a repeated item.
    pub(super) fn begin_finishing(self, store: &mut Store, state: &State, length: usize) -> Vec<u8> {
        store.try_out(|store| {
            let start = store.text.len();
            self.search(store, *state, |state, written| matches!(state.phase, Phase::Done) || written >= length);
            store.text[start..].to_vec()
        })
    }

    /// Whether the open items can end as values that their arrays do not have yet.
    pub(super) fn can_differ(self, store: &mut Store, state: &State) -> bool {
        store.try_out(|store| self.search(store, *state, |state, _| !state.may_repeat_item).is_some())
    }

    /// How many items, up to `limit`, fit in an array of `node`, which allows only arrays of unique items.
    pub fn count_unique_items(self, node: NodeId, limit: u32) -> u32 {
        let store = &mut Store::default();
        let mut state = self.start_at(store, node);
        for count in 0..limit {
            let opened = self.apply(store, &state, &Move::Write(if count == 0 { b"[" } else { b"," }.into()));
            let started = opened.and_then(|opened| self.apply(store, &opened, &Move::StartItem));
            let depth = started.map(|started| started.container.parent);
            match started.and_then(|started| {
                self.search(store, started, |state, _| state.is_after_value() && Some(state.container.parent) == depth)
            }) {
                Some(ended) => state = ended,
                None => return count,
            }
        }
        limit
    }

    /// Makes moves, with backtracking, until `is_goal` holds, and leaves their bytes in the store's text. `is_goal` is
    /// also told how many bytes the search has written.
    pub(super) fn search(
        self,
        store: &mut Store,
        mut state: State,
        is_goal: impl Fn(&State, usize) -> bool,
    ) -> Option<State> {
        let mut choices: Vec<ChoicePoint> = Vec::new();
        let (mut backtracks_left, start) = (MAX_BACKTRACKS, store.text.len());
        while !is_goal(&state, store.text.len() - start) {
            let first =
                self.repetition(store, &state, start).or_else(|| self.moves(store, &state, 1).into_iter().next());
            if state.may_repeat_item {
                let tried = first.iter().cloned().collect();
                choices.push(ChoicePoint { state, mark: store.mark(), limit: 1, untried: Vec::new(), tried });
            } else {
                choices.clear();
            }
            let mut next = first.and_then(|first| self.apply(store, &state, &first));
            state = loop {
                if let Some(next) = next {
                    break next;
                }
                backtracks_left = backtracks_left.checked_sub(1)?;
                let choice = choices.last_mut()?;
                store.truncate(choice.mark);
                match self.another_move(store, choice) {
                    Some(other) => next = self.apply(store, &choice.state, &other),
                    None => drop(choices.pop()),
                }
            };
        }
        Some(state)
    }

    /// For an array that must have a repeated item and has none yet: the move that writes its last item again, if that
    /// was written from `start` on, and so is short. The cheapest moves would not do, since near an array of unique
    /// items they look for something new.
    fn repetition(self, store: &Store, state: &State, start: usize) -> Option<Move> {
        let (Phase::Gap { expect: Expect::Item, kind, space }, array) = (state.phase, &state.container) else {
            return None;
        };
        let [frame] = store.json.frames[array.frames.range()] else { return None };
        let is_owed = self.program.arrays[frame.shape as usize].repeats && !array.has_repeat;
        (is_owed && array.item_start as usize >= start && self.gaps.get(kind).automaton().accepts(space))
            .then_some(())?;
        let item = store.text[array.item_start as usize..].trim_ascii_end().strip_suffix(b",")?;
        Some(Move::Write(item.to_vec()))
    }

    /// The next untried move of a choice point. When those that are listed run out, it lists four times as many.
    fn another_move(self, store: &mut Store, choice: &mut ChoicePoint) -> Option<Move> {
        if choice.untried.is_empty() {
            choice.limit *= 4;
            choice.untried = self.moves(store, &choice.state, choice.limit);
            choice.untried.retain(|other| !choice.tried.contains(other));
            choice.untried.reverse();
        }
        choice.untried.pop().inspect(|other| choice.tried.extend([other.clone()]))
    }
}
