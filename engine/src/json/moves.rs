//! The moves by which the machine can write on from a state itself, one JSON token at a time, cheapest first.
//!
//! They are the steps of the search for a completion in [`super::finish`]. Masks need them only under `uniqueItems`.

use super::Json;
use super::object::Member;
use super::program::{Cost, IMPOSSIBLE, LITERALS, Node};
use super::state::{Arena, Container, Expect, Frame, InString, Kind, Phase, State, Thread};
use super::string::Track;
use crate::automata::decode::Decoder;
use crate::automata::excluding::{ExcludingDfa, Prefix};
use crate::automata::number::Numeral;
use crate::automata::reader::ReaderState;
use crate::json::Store;
use crate::util::bits;
use crate::util::sort::CompactSort;
use crate::util::span::Span;

/// One step towards a completion.
///
/// A move may drop alternatives from the state. What is then written is right for the whole state too, and following
/// one alternative to its end cannot go round in circles.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Move {
    /// Keeps only the frame at this offset.
    Commit(usize),
    /// Chooses to add an item to the array, without writing anything yet.
    StartItem,
    Write(Vec<u8>),
    /// Writes the last bytes of a number, and ends it.
    EndNumber(Vec<u8>),
}

impl Json<'_> {
    /// The state after a move, whose bytes are added to the store's text. `None` if the move is not viable.
    pub(super) fn apply(self, store: &mut Store, state: &State, action: &Move) -> Option<State> {
        let write = |store: &mut Store, bytes: &[u8]| {
            bytes.iter().try_fold(*state, |state, &byte| {
                store.text.push(byte);
                self.advance(store, &state, byte)
            })
        };
        match (action, state.phase) {
            (Move::Commit(offset), _) => {
                Some(state.with_frames(Span::only(state.container.frames.start as usize + offset)))
            }
            (Move::StartItem, Phase::Gap { kind, space, .. }) => Some(State {
                phase: Phase::Gap { expect: Expect::Value, kind, space },
                ..self.start_item(&mut store.json, state)?
            }),
            (Move::StartItem, _) => None,
            (Move::Write(bytes), _) => write(store, bytes),
            (Move::EndNumber(bytes), _) => {
                let written = write(store, bytes)?;
                let Phase::Number(numeral) = written.phase else { return None };
                self.end_number(store, &written, numeral, store.text.len())
            }
        }
    }

    /// The moves from `state`. Where there are many, a larger `limit` gives more; with 1, only the first counts.
    pub(super) fn moves(self, store: &mut Store, state: &State, limit: usize) -> Vec<Move> {
        match state.phase {
            Phase::Done => Vec::new(),
            Phase::Literal { word, read } => vec![Move::Write(LITERALS[word as usize][read as usize..].into())],
            Phase::String(string) => self.string_moves(store, state, string, limit),
            Phase::Number(numeral) => {
                let threads = store.json.threads[state.threads.range()].iter();
                let endings = threads.flat_map(|thread| {
                    self.number(thread).endings(numeral, &store.text[state.start as usize..], limit)
                });
                cheapest_first(endings.map(|ending| (ending.len() as Cost, Move::EndNumber(ending))))
            }
            Phase::Gap { kind, space, .. } if !self.gaps.get(kind).automaton().accepts(space) => {
                let mut bytes = Vec::new();
                self.gaps.get(kind).finish(
                    ReaderState { at: space, decoder: Decoder::Idle },
                    self.alphabet,
                    &mut bytes,
                );
                vec![Move::Write(bytes)]
            }
            Phase::Gap { expect, .. } => match store.json.frames[state.container.frames.range()] {
                [frame] => self.frame_moves(&store.json, state, frame, expect, limit),
                ref frames => {
                    let costs =
                        frames.iter().map(|&frame| self.frame_cost(&store.json, &state.container, frame, expect));
                    cheapest_first(costs.enumerate().map(|(offset, cost)| (cost, Move::Commit(offset))))
                }
            },
        }
    }

    /// A *detour* for a random walk: the bytes of one move, picked by `choose`, which returns a number below its
    /// argument.
    pub fn detour(self, store: &mut Store, state: &State, choose: &mut dyn FnMut(usize) -> usize) -> Vec<u8> {
        if let Phase::String(string) = state.phase {
            let thread = store.json.threads[state.threads.start as usize + choose(state.threads.range().len())];
            let mut endings = self.name_endings(&store.json, string, &thread, None, usize::MAX);
            endings.extend(self.automaton_endings(&mut store.json, state, string, &thread, 1));
            return endings
                .get(choose(endings.len().max(1)))
                .map_or_else(Vec::new, |chars| self.spell(string.decoder, chars));
        }
        let mut moves = self.moves(store, state, 2);
        // Closing is the first move where it is possible. The document's own container is closed less often.
        let is_outermost = store
            .json
            .containers
            .get(state.container.parent as usize)
            .is_some_and(|outer| outer.kind == Kind::Document);
        let skipped = usize::from(moves.len() == 2 && is_outermost && choose(4) > 0);
        match (!moves.is_empty()).then(|| moves.swap_remove(choose(moves.len()).max(skipped))) {
            Some(Move::Write(bytes) | Move::EndNumber(bytes)) => bytes,
            Some(silent) => {
                self.apply(store, state, &silent).map_or_else(Vec::new, |next| self.detour(store, &next, choose))
            }
            None => Vec::new(),
        }
    }

    /// What it costs to finish the container by this frame.
    fn frame_cost(self, arena: &Arena, container: &Container, frame: Frame, expect: Expect) -> Cost {
        let costs = &self.program.costs;
        let rest = match container.kind {
            Kind::Document => 0,
            Kind::Array => {
                self.program.arrays[frame.shape as usize].remaining_cost(costs, frame.array_state(container))
            }
            Kind::Object => {
                let shape = &self.program.objects[frame.shape as usize];
                shape
                    .plan(costs, frame.progress(shape, &arena.words, container.count))
                    .map_or(IMPOSSIBLE, |plan| plan.cost)
            }
        };
        rest.saturating_add(if matches!(expect, Expect::Value | Expect::Colon) {
            costs[frame.waiting as usize]
        } else {
            0
        })
    }

    fn frame_moves(self, arena: &Arena, state: &State, frame: Frame, expect: Expect, limit: usize) -> Vec<Move> {
        let write = |byte: u8| Move::Write(vec![byte]);
        let grow = match expect {
            Expect::Value => {
                let mut moves = value_moves(&self.program.nodes[frame.waiting as usize], limit);
                // Among many unique numbers, the item's own position is likelier to be new than the shortest number is.
                if state.may_repeat_item
                    && state.container.count > 9
                    && matches!(moves.first(), Some(Move::EndNumber(_)))
                {
                    moves.insert(0, Move::EndNumber(state.container.count.to_string().into_bytes()));
                }
                return moves;
            }
            Expect::Colon => return vec![write(b':')],
            Expect::Item => return vec![Move::StartItem],
            Expect::Key => return vec![write(b'"')],
            Expect::ItemOrEnd => Move::StartItem,
            Expect::KeyOrEnd => write(b'"'),
            Expect::CommaOrEnd => write(b','),
        };
        let end = write(if state.container.kind == Kind::Array { b']' } else { b'}' });
        self.satisfied_by(arena, &state.container, frame).map(|_| end).into_iter().chain([grow]).collect()
    }

    fn string_moves(self, store: &mut Store, state: &State, string: InString, limit: usize) -> Vec<Move> {
        // The strings of earlier items are worth avoiding only while an item could repeat.
        let string = InString { item_string: string.item_string.filter(|_| state.may_repeat_item), ..string };
        let is_unwritten = store.text.len() == state.start as usize + 1;
        let mut endings = Vec::new();
        for index in state.threads.range() {
            let thread = store.json.threads[index];
            let (planned, is_binding) = self.planned_key(&store.json, state, string, &thread);
            // A key that every ending has loses nothing by coming first.
            let only_planned = is_unwritten && planned.is_some() && (limit == 1 || is_binding);
            let texts = match (self.track(&store.json, string.is_key, &thread), planned) {
                (Track::Names(names, _), Some(Member::Named(rank))) if only_planned => {
                    vec![names.name(rank as usize).chars().map(u32::from).collect()]
                }
                (Track::Names(..), _) if only_planned => continue,
                (Track::Names(..), _) => self.name_endings(&store.json, string, &thread, planned, limit),
                (Track::Automaton(_), _) if only_planned && planned != self.region_of(&store.json, &thread) => {
                    continue;
                }
                (Track::Automaton(_), _) => {
                    store.try_out(|store| self.automaton_endings(&mut store.json, state, string, &thread, limit))
                }
            };
            endings.extend(texts.into_iter().map(|chars| self.spell(string.decoder, &chars)));
        }
        let is_choice = endings.len() > 1;
        if is_choice {
            // Only one of them is written, and so counted, but each was spelt out.
            store.work.charge(endings.iter().map(Vec::len).sum());
        }
        cheapest_first(endings.into_iter().map(|ending| {
            let (length, action) = (ending.len() as Cost, Move::Write(ending));
            let rest = if string.is_key && is_choice { self.cost_after_key(store, state, &action) } else { 0 };
            (rest.saturating_add(length), action)
        }))
    }

    /// The least cost of finishing the object once `action` has ended its key.
    fn cost_after_key(self, store: &mut Store, state: &State, action: &Move) -> Cost {
        store
            .try_out(|store| {
                let container = self.apply(store, state, action)?.container;
                let frames = store.json.frames[container.frames.range()].iter();
                frames.map(|&frame| self.frame_cost(&store.json, &container, frame, Expect::Colon)).min()
            })
            .unwrap_or(IMPOSSIBLE)
    }

    /// In a key: the member that the thread's frame would write next, and whether no other need be tried.
    fn planned_key(self, arena: &Arena, state: &State, string: InString, thread: &Thread) -> (Option<Member>, bool) {
        if !string.is_key {
            return (None, false);
        }
        let frame = arena.frames[thread.owner as usize];
        let shape = &self.program.objects[frame.shape as usize];
        let progress = frame.progress(shape, &arena.words, state.container.count);
        match shape.due(progress).or_else(|| shape.missing(progress).next()) {
            Some(rank) => (Some(Member::Named(rank)), true),
            None => (shape.next_member(&self.program.costs, progress), false),
        }
    }

    /// For a key's thread that follows an automaton: the region of keys that the automaton belongs to.
    fn region_of(self, arena: &Arena, thread: &Thread) -> Option<Member> {
        let shape = &self.program.objects[arena.frames[thread.owner as usize].shape as usize];
        shape.automata.get(thread.track as usize).map(|automaton| Member::Other(automaton.1))
    }

    /// The rests of the shortest available names, and of those that the object needs.
    pub(super) fn name_endings(
        self,
        arena: &Arena,
        string: InString,
        thread: &Thread,
        planned: Option<Member>,
        limit: usize,
    ) -> Vec<Vec<u32>> {
        let (Track::Names(names, available), Some(at)) = (self.track(arena, string.is_key, thread), thread.name) else {
            return Vec::new();
        };
        let prefixes = match string.decoder {
            Decoder::Idle => vec![at],
            decoder => self.names_ahead(names, available, at, decoder).collect(),
        };
        let ranks =
            prefixes.into_iter().flat_map(|prefix| names.ranks(prefix)).filter(|&rank| bits::get(available, rank));
        let rest = |rank: usize| names.rest(at, rank).chars().map(u32::from);
        // A string that no item has yet makes this item unique, so it is tried first.
        let is_new = |&rank: &usize| !arena.sets.contains(string.item_string, rest(rank));
        if let Some(rank) =
            (limit == 1 && !string.is_key && string.item_string.is_some()).then(|| ranks.clone().find(is_new)).flatten()
        {
            return vec![rest(rank).collect()];
        }
        if limit == 1 && !string.is_key && string.decoder == Decoder::Idle && bits::get(available, names.shortest(at)) {
            return vec![rest(names.shortest(at)).collect()];
        }
        let mut ranks: Vec<usize> = ranks.collect();
        let shape = string.is_key.then(|| &self.program.objects[arena.frames[thread.owner as usize].shape as usize]);
        let cost = |&rank: &usize| {
            let is_needed = planned == Some(Member::Named(rank as u32))
                || shape.is_some_and(|shape| bits::get(&shape.required, rank));
            let value = shape.map_or(0, |shape| shape.keys[rank].cases.cheapest(&self.program.costs));
            (!is_needed, value.saturating_add(names.name(rank).len() as Cost), rank)
        };
        if ranks.len() > limit {
            ranks.compact_sort_least_by_key(limit, cost);
            ranks.truncate(limit);
        }
        ranks.into_iter().map(|rank| rest(rank).collect()).collect()
    }

    /// Up to `limit` different endings in the thread's automaton. Adds to the arena's sets.
    pub(super) fn automaton_endings(
        self,
        arena: &mut Arena,
        state: &State,
        string: InString,
        thread: &Thread,
        limit: usize,
    ) -> Vec<Vec<u32>> {
        let (names, Some(automaton)) = self.names_and_automaton(arena, string.is_key, thread) else {
            return Vec::new();
        };
        let first = (string.decoder != Decoder::Idle).then(|| string.decoder.candidates());
        let mut prefix = thread.prefix(string);
        let mut endings = Vec::new();
        if state.may_repeat_item && !string.is_key && string.item_string.is_some() {
            // A string that no item has yet makes this item unique, so it is tried first.
            endings.extend(
                ExcludingDfa { automaton, names, sets: &arena.sets }
                    .ending(Prefix { seen: string.item_string, ..prefix }, first),
            );
        }
        while endings.len() < limit
            && let Some(ending) = (ExcludingDfa { automaton, names, sets: &arena.sets }).ending(prefix, first)
        {
            if limit > 1 {
                prefix.seen = arena.sets.insert(prefix.seen, ending.iter().copied());
            }
            endings.push(ending);
        }
        endings
    }

    /// The bytes of `chars`, the first of which `decoder` may have begun, and the closing quote.
    pub(super) fn spell(self, mut decoder: Decoder, chars: &[u32]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for &char in chars {
            std::mem::take(&mut decoder).finish_json(char, self.needs_escape(char), &mut bytes);
        }
        bytes.push(b'"');
        bytes
    }
}

/// The moves that begin a value of `node`, cheapest first.
fn value_moves(node: &Node, limit: usize) -> Vec<Move> {
    let literals = LITERALS.iter().zip(node.literals).filter(|word| word.1);
    let literals = literals.map(|(word, _)| (word.len() as Cost, Move::Write(word.to_vec())));
    let numbers = node.numbers.iter().flat_map(|number| match limit {
        1 => vec![number.shortest().to_vec()],
        _ => number.endings(Numeral::default(), b"", limit),
    });
    let numbers = numbers.map(|text| (text.len() as Cost, Move::EndNumber(text)));
    let string_cost = node.strings.as_ref().map_or(IMPOSSIBLE, |strings| strings.cost);
    let opened = [(string_cost, b'"'), (node.array_cost, b'['), (node.object_cost, b'{')].into_iter();
    let opened = opened.filter(|first| first.0 != IMPOSSIBLE).map(|(cost, byte)| (cost, Move::Write(vec![byte])));
    cheapest_first(literals.chain(numbers).chain(opened))
}

fn cheapest_first(moves: impl Iterator<Item = (Cost, Move)>) -> Vec<Move> {
    let mut moves: Vec<_> = moves.collect();
    moves.compact_sort_by_key(|entry| entry.0);
    moves.into_iter().map(|entry| entry.1).collect()
}
