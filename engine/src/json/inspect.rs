//! A read-only view of a state, for explanations: what is being counted, and which JSON tokens may come next.

use std::borrow::Cow;

use super::moves::Move;
use super::program::LITERALS;
use super::state::{Container, Expect, InString, Kind, Phase, State};
use super::{Json, JsonMachine};
use crate::automata::decode::Decoder;
use crate::automata::dfa::UNBOUNDED;
use crate::automata::length_bounded::{LengthBoundedDfa, LengthBoundedState};
use crate::automata::number::{NumberLexeme, Numeral};
use crate::json::Store;

/// The spellings of a number that are tried for one that an array of unique items does not have yet.
const NUMBERS_TRIED: usize = 16;

/// A JSON token that may come next, or the rest of the one that is begun.
pub(crate) struct Way<'a> {
    pub token: Token<'a>,
    /// An example, with the whitespace that has to come before it.
    bytes: Vec<u8>,
}

impl Way<'_> {
    pub fn example(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }
}

pub(crate) enum Token<'a> {
    /// One of `{}[],:`.
    Mark(u8),
    Literal(String),
    Number(&'a NumberLexeme),
    /// A key or a string that the schema lists.
    Name {
        text: String,
        is_key: bool,
    },
    /// A key or a string of an automaton.
    Text {
        automaton: &'a LengthBoundedDfa,
        at: LengthBoundedState,
        is_key: bool,
        /// Whether some that the schema lists are taken out of the automaton.
        has_exceptions: bool,
    },
}

/// A count with its least and greatest value.
pub(crate) struct Tally {
    pub units: &'static str,
    pub count: u32,
    pub min: u32,
    pub max: u32,
}

impl Tally {
    /// The widest of some bounds.
    fn new(units: &'static str, count: u32, bounds: impl Iterator<Item = (u32, u32)>) -> Option<Self> {
        let (min, max) = bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        Some(Self { units, count, min, max })
    }
}

impl JsonMachine {
    /// This machine, for the vocabulary that `other` is narrowed to.
    pub fn bound_like(&self, other: &Self) -> Option<Self> {
        self.bind(&other.alphabet).ok()
    }
}

impl State {
    /// In a string or a key: its unfinished character.
    pub fn decoder(&self) -> Option<Decoder> {
        if let Phase::String(string) = self.phase { Some(string.decoder) } else { None }
    }

    pub fn numeral(&self) -> Option<Numeral> {
        if let Phase::Number(numeral) = self.phase { Some(numeral) } else { None }
    }

    pub fn is_in_token(&self) -> bool {
        !matches!(self.phase, Phase::Gap { .. } | Phase::Done)
    }

    pub fn is_done(&self) -> bool {
        matches!(self.phase, Phase::Done)
    }
}

impl<'a> Json<'a> {
    pub fn takes(self, store: &mut Store, state: &State, bytes: &[u8]) -> bool {
        store.try_out(|store| self.read(store, state, bytes).is_some())
    }

    /// Whether `byte` is refused only because every ending after it repeats an item.
    pub fn must_repeat(self, store: &mut Store, state: &State, byte: u8) -> bool {
        store.try_out(|store| {
            store.text.push(byte);
            self.advance(store, state, byte).is_some_and(|next| self.unless_doomed(store, next).is_none())
        })
    }

    /// The state once the number that is being written, if any, has ended. `None` if it cannot end here.
    pub fn past_number(self, store: &mut Store, state: &State) -> Option<State> {
        state.numeral().map_or(Some(*state), |numeral| self.end_number(store, state, numeral, store.text.len()))
    }

    /// The fewest bytes after which the number that is being written, if any, can end.
    pub fn number_ending(self, store: &mut Store, state: &State) -> Vec<u8> {
        let first = state.numeral().and_then(|_| self.moves(store, state, 1).into_iter().next());
        if let Some(Move::EndNumber(bytes)) = first { bytes } else { Vec::new() }
    }

    /// The whitespace that has to come next.
    pub fn owed_space(self, store: &mut Store, state: &State) -> Vec<u8> {
        match state.phase {
            Phase::Gap { kind, space, .. } if !self.gaps.get(kind).automaton().accepts(space) => {
                if let Some(Move::Write(bytes)) = self.moves(store, state, 1).pop() { bytes } else { Vec::new() }
            }
            _ => Vec::new(),
        }
    }

    /// The tokens that may come next. There are none in a number: see [`Self::past_number`].
    pub fn ways(self, store: &mut Store, state: &State) -> Vec<Way<'a>> {
        let mut ways = store.try_out(|store| match state.phase {
            Phase::Gap { expect, .. } => self.ways_from_gap(store, state, expect),
            Phase::String(string) => self.ways_in_string(store, state, string),
            Phase::Literal { word, read } => vec![literal(word.into(), read.into())],
            Phase::Number(_) | Phase::Done => Vec::new(),
        });
        if state.may_repeat_item {
            ways.retain(|way| store.try_out(|store| self.follow(store, state, way).is_some()));
        }
        ways
    }

    fn ways_from_gap(self, store: &mut Store, state: &State, expect: Expect) -> Vec<Way<'a>> {
        let space = self.owed_space(store, state);
        let Some(state) = &self.read(store, state, &space) else { return Vec::new() };
        let mut ways = store.try_out(|store| {
            self.read(store, state, b"\"").map(|inside| self.ways(store, &inside)).unwrap_or_default()
        });
        ways.iter_mut().for_each(|way| way.bytes.insert(0, b'"'));
        for node in self.awaited(&store.json, state, expect) {
            for number in &self.program.nodes[node as usize].numbers {
                let mut ways_of = |bytes: Vec<u8>| {
                    let way = Way { token: Token::Number(number), bytes };
                    store.try_out(|store| self.follow(store, state, &way)).map(|_| way)
                };
                let way = ways_of(number.shortest().into());
                ways.extend(
                    way.or_else(|| {
                        number.endings(Numeral::default(), b"", NUMBERS_TRIED).into_iter().find_map(ways_of)
                    }),
                );
            }
        }
        let marks = b"{[:,}]".iter().map(|&mark| Way { token: Token::Mark(mark), bytes: vec![mark] });
        let others = [1, 2, 0].map(|word| literal(word, 0)).into_iter().chain(marks);
        ways.extend(others.filter(|way| self.takes(store, state, &way.bytes)));
        ways.iter_mut().for_each(|way| drop(way.bytes.splice(..0, space.iter().copied())));
        ways
    }

    fn ways_in_string(self, store: &mut Store, state: &State, string: InString) -> Vec<Way<'a>> {
        let (is_key, mut ways) = (string.is_key, Vec::new());
        for index in state.threads.range() {
            let thread = store.json.threads[index];
            if let (names, Some(automaton)) = self.subject(&store.json, is_key, &thread) {
                let ending = self.automaton_endings(&mut store.json, state, string, &thread, 1).into_iter().next();
                let token = Token::Text { automaton, at: thread.at, is_key, has_exceptions: names.root().is_some() };
                ways.extend(ending.map(|chars| Way { token, bytes: self.spell(string.decoder, &chars) }));
                continue;
            }
            let written = crate::automata::decode::json_chars(&store.text[state.start as usize + 1..]);
            let written: Vec<u32> = written.collect();
            let mut names = Vec::new();
            for rest in self.name_endings(&store.json, string, &thread, None, usize::MAX) {
                let text: String = written.iter().chain(&rest).copied().filter_map(char::from_u32).collect();
                let shape =
                    is_key.then(|| &self.program.objects[store.json.frames[thread.owner as usize].shape as usize]);
                let position = shape.and_then(|shape| Some(shape.keys[shape.names.rank(&text)?].position));
                names.push((
                    position,
                    Way { token: Token::Name { text, is_key }, bytes: self.spell(string.decoder, &rest) },
                ));
            }
            names.sort_by_key(|name| name.0);
            ways.extend(names.into_iter().map(|name| name.1));
        }
        ways
    }

    /// The state after a way's example.
    pub fn follow(self, store: &mut Store, state: &State, way: &Way<'_>) -> Option<State> {
        let state = self.read(store, state, &way.bytes)?;
        self.past_number(store, &state)
    }

    /// The state after a short ending of the container that `state` has just opened.
    pub fn skip_container(self, store: &mut Store, state: &State) -> Option<State> {
        let outer = store.json.containers[state.container.parent as usize];
        let is_back = |container: &Container| container.parent == outer.parent && container.kind == outer.kind;
        self.search(store, *state, |state, _| state.is_done() || (state.is_after_value() && is_back(&state.container)))
    }

    /// What is counted, innermost first.
    pub fn tallies(self, store: &Store, state: &State) -> impl Iterator<Item = Tally> {
        let arena = &store.json;
        let string = match state.phase {
            Phase::String(string) => {
                let automata = arena.threads[state.threads.range()]
                    .iter()
                    .filter_map(|thread| Some((self.subject(arena, string.is_key, thread).1?, thread.at.length)));
                let count = automata.clone().next().map_or(0, |automaton| automaton.1);
                Tally::new("characters", count, automata.map(|automaton| automaton.0.lengths()))
            }
            _ => None,
        };
        let outer = |container: &Container| arena.containers.get(container.parent as usize).copied();
        let containers = std::iter::successors(Some(state.container), outer);
        let containers = containers.take_while(|container| container.kind != Kind::Document);
        string.into_iter().chain(containers.filter_map(move |container| {
            let shapes = arena.frames[container.frames.range()].iter().map(|frame| frame.shape as usize);
            if container.kind == Kind::Array {
                return Tally::new(
                    "items",
                    container.count,
                    shapes.map(|shape| self.program.arrays[shape].automaton.lengths()),
                );
            }
            let bounds = shapes.map(|shape| &self.program.objects[shape]).map(|shape| (shape.min, shape.max));
            Tally::new("keys", container.count, bounds)
        }))
    }

    /// Equal for two states between members or items of one container if the same may follow them, as far as the next
    /// token and the least count can tell.
    pub fn outlook(self, store: &mut Store, state: &State) -> Vec<u64> {
        let Container { kind, parent, count, frames, .. } = state.container;
        let is_after_value = state.is_after_value().into();
        let mut outlooks = Vec::new();
        for index in if state.is_done() { 0..0 } else { frames.range() } {
            let (frame, arena) = (store.json.frames[index], &mut store.json);
            let can_close = kind != Kind::Document && self.satisfied_by(arena, &state.container, frame).is_some();
            let mut outlook = vec![kind as u64, parent.into(), is_after_value, frame.shape.into(), can_close.into()];
            if kind == Kind::Array {
                let automaton = &self.program.arrays[frame.shape as usize].automaton;
                let is_full = automaton.max != UNBOUNDED && count >= automaton.max;
                outlook.extend([frame.at, count.min(automaton.min), is_full.into()].map(u64::from));
            } else if kind == Kind::Object {
                outlook.push(count.min(self.program.objects[frame.shape as usize].min).into());
                let start = self.push_options(arena, frame, count);
                outlook.extend(arena.words.drain(start..));
            }
            outlooks.push(outlook);
        }
        outlooks.sort_unstable();
        outlooks.dedup();
        outlooks.concat()
    }
}

fn literal<'a>(word: usize, read: usize) -> Way<'a> {
    Way { token: Token::Literal(String::from_utf8_lossy(LITERALS[word]).into()), bytes: LITERALS[word][read..].into() }
}
