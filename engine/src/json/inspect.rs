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
use crate::util::context::CompileContext;
use crate::util::sort::CompactSort;

/// How many numbers are tried in search of one that an array of unique items does not have yet.
const MAX_NUMBERS_TRIED: usize = 16;

/// A JSON token that may come next, or the rest of the one that is begun.
pub(crate) struct NextToken<'a> {
    pub token: JsonToken<'a>,
    /// An example, with the whitespace that has to come before it.
    bytes: Vec<u8>,
}

impl NextToken<'_> {
    pub fn example(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }
}

/// A token of JSON's syntax, as opposed to one of a vocabulary.
pub(crate) enum JsonToken<'a> {
    /// One of `{}[],:`.
    Punctuation(u8),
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
        /// Whether some strings that the schema lists are taken out of the automaton.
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
    /// A count with the widest of `bounds`, or `None` if there are none.
    fn new(units: &'static str, count: u32, bounds: impl Iterator<Item = (u32, u32)>) -> Option<Self> {
        let (min, max) = bounds.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))?;
        Some(Self { units, count, min, max })
    }
}

impl JsonMachine {
    /// This machine, bound to the same vocabulary as `other`.
    pub fn bound_like(&self, cx: &CompileContext<'_>, other: &Self) -> Option<Self> {
        self.bind(cx, &other.alphabet).ok()
    }
}

impl State {
    /// In a string or a key: its unfinished character.
    pub fn decoder(&self) -> Option<Decoder> {
        if let Phase::String(string) = self.phase { Some(string.decoder) } else { None }
    }

    /// Whether an open item of an array with `uniqueItems` could still turn out equal to an earlier one.
    pub fn may_repeat_item(&self) -> bool {
        self.may_repeat_item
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
    /// Whether `bytes` are viable after `state`. The store is left as it was.
    pub fn takes(self, store: &mut Store, state: &State, bytes: &[u8]) -> bool {
        store.try_out(|store| self.read(store, state, bytes).is_some())
    }

    /// Whether `byte` is refused only because every ending after it repeats an item.
    pub fn must_repeat(self, store: &mut Store, state: &State, byte: u8) -> bool {
        store.try_out(|store| {
            store.text.push(byte);
            self.advance(store, state, byte).is_some_and(|next| self.unless_must_repeat(store, next).is_none())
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
    pub fn required_whitespace(self, store: &mut Store, state: &State) -> Vec<u8> {
        match state.phase {
            Phase::Gap { kind, space, .. } if !self.gaps.get(kind).automaton().accepts(space) => {
                if let Some(Move::Write(bytes)) = self.moves(store, state, 1).pop() { bytes } else { Vec::new() }
            }
            _ => Vec::new(),
        }
    }

    /// The tokens that may come next. There are none in a number: see [`Self::past_number`].
    pub fn next_tokens(self, store: &mut Store, state: &State) -> Vec<NextToken<'a>> {
        let mut tokens = store.try_out(|store| match state.phase {
            Phase::Gap { expect, .. } => self.next_tokens_in_gap(store, state, expect),
            Phase::String(string) => self.next_tokens_in_string(store, state, string),
            Phase::Literal { word, read } => vec![literal(word.into(), read.into())],
            Phase::Number(_) | Phase::Done => Vec::new(),
        });
        if state.may_repeat_item {
            tokens.retain(|next| store.try_out(|store| self.follow(store, state, next).is_some()));
        }
        tokens
    }

    fn next_tokens_in_gap(self, store: &mut Store, state: &State, expect: Expect) -> Vec<NextToken<'a>> {
        let space = self.required_whitespace(store, state);
        let Some(state) = &self.read(store, state, &space) else { return Vec::new() };
        let mut tokens = store.try_out(|store| {
            self.read(store, state, b"\"").map(|inside| self.next_tokens(store, &inside)).unwrap_or_default()
        });
        tokens.iter_mut().for_each(|next| next.bytes.insert(0, b'"'));
        for node in self.awaited(&store.json, state, expect) {
            for number in &self.program.nodes[node as usize].numbers {
                let mut if_viable = |bytes: Vec<u8>| {
                    let next = NextToken { token: JsonToken::Number(number), bytes };
                    store.try_out(|store| self.follow(store, state, &next)).map(|_| next)
                };
                let next = if_viable(number.shortest().into());
                tokens.extend(next.or_else(|| {
                    number.endings(Numeral::default(), b"", MAX_NUMBERS_TRIED).into_iter().find_map(if_viable)
                }));
            }
        }
        let marks = b"{[:,}]".iter().map(|&mark| NextToken { token: JsonToken::Punctuation(mark), bytes: vec![mark] });
        let others = [1, 2, 0].map(|word| literal(word, 0)).into_iter().chain(marks);
        tokens.extend(others.filter(|next| self.takes(store, state, &next.bytes)));
        tokens.iter_mut().for_each(|next| drop(next.bytes.splice(..0, space.iter().copied())));
        tokens
    }

    fn next_tokens_in_string(self, store: &mut Store, state: &State, string: InString) -> Vec<NextToken<'a>> {
        let (is_key, mut tokens) = (string.is_key, Vec::new());
        for index in state.threads.range() {
            let thread = store.json.threads[index];
            if let (names, Some(automaton)) = self.names_and_automaton(&store.json, is_key, &thread) {
                let ending = self.automaton_endings(&mut store.json, state, string, &thread, 1).into_iter().next();
                let token =
                    JsonToken::Text { automaton, at: thread.at, is_key, has_exceptions: names.root().is_some() };
                tokens.extend(ending.map(|chars| NextToken { token, bytes: self.spell(string.decoder, &chars) }));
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
                    NextToken { token: JsonToken::Name { text, is_key }, bytes: self.spell(string.decoder, &rest) },
                ));
            }
            names.compact_sort_by_key(|name| name.0);
            tokens.extend(names.into_iter().map(|name| name.1));
        }
        tokens
    }

    /// The state after the example of `next`, with a number ended.
    pub fn follow(self, store: &mut Store, state: &State, next: &NextToken<'_>) -> Option<State> {
        let state = self.read(store, state, &next.bytes)?;
        self.past_number(store, &state)
    }

    /// The state after a short ending of the container that `state` has just opened.
    pub fn skip_container(self, store: &mut Store, state: &State) -> Option<State> {
        let outer = store.json.containers[state.container.parent as usize];
        let is_back = |container: &Container| container.parent == outer.parent && container.kind == outer.kind;
        self.search(store, *state, &mut |_, state| {
            state.is_done() || (state.is_after_value() && is_back(&state.container))
        })
    }

    /// The length of the open string and the counts of the open containers, each with its bounds, innermost first.
    pub fn tallies(self, store: &Store, state: &State) -> impl Iterator<Item = Tally> {
        let arena = &store.json;
        let string = match state.phase {
            Phase::String(string) => {
                let automata = arena.threads[state.threads.range()].iter().filter_map(|thread| {
                    Some((self.names_and_automaton(arena, string.is_key, thread).1?, thread.at.length))
                });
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

    /// A value that is equal for two states between members or items of one container if the same may follow them, as
    /// far as the next token and the least count can tell.
    pub fn graph_node_key(self, store: &mut Store, state: &State) -> Vec<u64> {
        let Container { kind, parent, count, frames, .. } = state.container;
        let is_after_value = state.is_after_value().into();
        let mut keys = Vec::new();
        for index in if state.is_done() { 0..0 } else { frames.range() } {
            let (frame, arena) = (store.json.frames[index], &mut store.json);
            let can_close = kind != Kind::Document && self.satisfied_by(arena, &state.container, frame).is_some();
            let mut key = vec![kind as u64, parent.into(), is_after_value, frame.shape.into(), can_close.into()];
            if kind == Kind::Array {
                let automaton = &self.program.arrays[frame.shape as usize].automaton;
                let is_full = automaton.max != UNBOUNDED && count >= automaton.max;
                key.extend([frame.at, count.min(automaton.min), is_full.into()].map(u64::from));
            } else if kind == Kind::Object {
                key.push(count.min(self.program.objects[frame.shape as usize].min).into());
                let start = self.push_options(arena, frame, count);
                key.extend(arena.words.drain(start..));
            }
            keys.push(key);
        }
        keys.compact_sort();
        keys.dedup();
        keys.concat()
    }
}

fn literal<'a>(word: usize, read: usize) -> NextToken<'a> {
    NextToken {
        token: JsonToken::Literal(String::from_utf8_lossy(LITERALS[word]).into()),
        bytes: LITERALS[word][read..].into(),
    }
}
