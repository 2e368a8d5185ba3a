//! Finishes a document, by a search over [`Move`]s.
//!
//! The first move of each state is the cheapest, and taking it again and again ends the document. Only `uniqueItems`
//! can make it fail, so only inside an item that might repeat does the search keep the means to try others.

use rustc_hash::FxHashSet;

use super::Json;
use super::moves::Move;
use super::program::NodeId;
use super::state::{ArenaMark, Expect, Frame, InString, Kind, Phase, State};
use super::string::Track;
use crate::automata::excluding::{ExcludingDfa, Prefix};
use crate::automata::length_bounded::LENGTH_STRIDE;
use crate::json::{Mark, Store};
use crate::util::span::Span;

/// Moves that may be taken back in one search. Each failure spells an item that the array has, so a search comes near
/// this only where one value can be written in very many orders. It then counts as having found nothing.
const MAX_BACKTRACKS: usize = 200_000;

/// The units of [work](crate::util::work) that a move counts as.
const WORK_PER_MOVE: usize = 10;

/// An object whose progress takes at least this many words is wide enough to [reclaim](Json::reclaim) its memory.
const WIDE_OBJECT_WORDS: usize = 8;

/// A state that the search can backtrack to, with the moves that it has and has not tried from there.
struct ChoicePoint {
    state: State,
    mark: Mark,
    limit: usize,
    untried: Vec<Move>,
    tried: FxHashSet<Move>,
}

impl<'a> Json<'a> {
    /// A short completion: bytes that make the output a whole, valid document.
    pub fn finish(self, store: &mut Store, state: &State) -> Vec<u8> {
        self.finish_until(store, state, &mut |_, _| false)
    }

    /// The beginning of a short completion, up to the first state for which `is_known` holds. That is asked after each
    /// value and along each long string, except where the search may still take back what it has written.
    pub fn finish_until(
        self,
        store: &mut Store,
        state: &State,
        is_known: &mut dyn FnMut(&Store, &State) -> bool,
    ) -> Vec<u8> {
        store.try_out(|store| {
            let start = store.text.len();
            self.search(store, *state, &mut |store, state| {
                let is_shared = state.is_after_value() || self.long_string(store, state).is_some();
                matches!(state.phase, Phase::Done) || (is_shared && !state.may_repeat_item && is_known(store, state))
            });
            store.text[start..].to_vec()
        })
    }

    /// Whether the open items can end as values that their arrays do not have yet.
    pub(super) fn can_differ(self, store: &mut Store, state: &State) -> bool {
        store.try_out(|store| self.search(store, *state, &mut |_, state| !state.may_repeat_item).is_some())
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
                self.search(store, started, &mut |_, state| {
                    state.is_after_value() && Some(state.container.parent) == depth
                })
            }) {
                Some(ended) => state = ended,
                None => return count,
            }
        }
        limit
    }

    /// Makes moves, with backtracking, until `is_goal` holds, and leaves their bytes in the store's text.
    pub(super) fn search(
        self,
        store: &mut Store,
        mut state: State,
        is_goal: &mut dyn FnMut(&Store, &State) -> bool,
    ) -> Option<State> {
        let mut choices: Vec<ChoicePoint> = Vec::new();
        let (mut backtracks_left, start) = (MAX_BACKTRACKS, store.text.len());
        let mut open_objects = Vec::new();
        while !is_goal(store, &state) {
            if state.is_after_value() && !state.may_repeat_item {
                self.reclaim(store, &mut state, &mut open_objects);
            }
            let first = self.repetition(store, &state, start).or_else(|| self.stride(store, &state));
            let first = first.or_else(|| self.moves(store, &state, 1).into_iter().next());
            if state.may_repeat_item {
                let tried = first.iter().cloned().collect();
                choices.push(ChoicePoint { state, mark: store.mark(), limit: 1, untried: Vec::new(), tried });
            } else {
                choices.clear();
            }
            let mut next = first.and_then(|first| self.apply(store, &state, &first));
            state = loop {
                store.work.charge(WORK_PER_MOVE);
                (!store.work.is_over_limit()).then_some(())?;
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

    /// Drops what the members of a wide object have added to the arena during a search, but for its present frame. Each
    /// member copies a bit for every key, which would add up to the square of the object's size. `open` has the depth of
    /// each such object around `state`, and the size of the arena when the search first came there.
    fn reclaim(self, store: &mut Store, state: &mut State, open: &mut Vec<(u16, ArenaMark)>) {
        let (arena, container) = (&mut store.json, &mut state.container);
        open.truncate(open.partition_point(|object| object.0 <= container.depth));
        let (Kind::Object, [frame]) = (container.kind, &arena.frames[container.frames.range()]) else { return };
        let (frame, shape) = (*frame, &self.program.objects[frame.shape as usize]);
        if shape.progress_words() < WIDE_OBJECT_WORDS || container.depth == u16::MAX {
            return;
        }
        match open.last() {
            Some(&(depth, mark)) if depth == container.depth => {
                let progress = frame.progress(shape, &arena.words, container.count).words.to_vec();
                arena.truncate_but_sets(mark);
                (container.frames, state.threads) = (Span::only(arena.frames.len()), Span::default());
                arena.frames.push(Frame { words: arena.words.len() as u32, ..frame });
                arena.words.extend(progress);
            }
            _ => open.push((container.depth, arena.mark())),
        }
    }

    /// The only automaton of the string that `state` is in, if that is far from its least length.
    fn long_string<'s>(self, store: &'s Store, state: &State) -> Option<(ExcludingDfa<'s>, InString, Prefix)>
    where
        'a: 's,
    {
        let (Phase::String(string), false) = (state.phase, state.may_repeat_item) else { return None };
        let [thread] = store.json.threads[state.threads.range()] else { return None };
        let Track::Automaton(excluding) = self.track(&store.json, string.is_key, &thread) else { return None };
        let is_long = excluding.automaton.min.saturating_sub(thread.at.length) > LENGTH_STRIDE;
        is_long.then(|| (excluding, string, thread.prefix(string)))
    }

    /// In a long string: the move that writes on to the next multiple of [`LENGTH_STRIDE`], where the endings of
    /// different states meet.
    fn stride(self, store: &Store, state: &State) -> Option<Move> {
        let (excluding, InString { mut decoder, .. }, mut prefix) = self.long_string(store, state)?;
        let mut bytes = Vec::new();
        while bytes.is_empty() || !prefix.at.length.is_multiple_of(LENGTH_STRIDE) {
            let (char, next) = excluding.towards_end(prefix, decoder.candidates())?;
            std::mem::take(&mut decoder).finish_json(char, self.needs_escape(char), &mut bytes);
            prefix = next;
        }
        Some(Move::Write(bytes))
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
