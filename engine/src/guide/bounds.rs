//! Whether a bound, such as a greatest length, may be what leaves only one way on.

use super::Guide;
use crate::Source;
use crate::json::JsonMachine;
use crate::matcher::earley::Leaf;
use crate::matcher::earley::inspect::ActiveTerminal;
use crate::matcher::{Compiled, Machine, State, Store};

/// A constraint with a source of its own that is reading the output: the whole constraint, or a part of it.
pub(crate) struct ActivePart<'a> {
    pub constraint: &'a Compiled,
    pub machine: &'a Machine,
    pub state: State,
    /// Where its text starts in the output.
    pub start: usize,
}

impl<'a> ActivePart<'a> {
    /// All the parts that are reading in `state`, innermost first. Adds to the store.
    pub fn all(constraint: &'a Compiled, machine: &'a Machine, store: &mut Store, state: State) -> Vec<Self> {
        let mut parts = Vec::new();
        Self { constraint, machine, state, start: 0 }.collect(store, &mut parts);
        parts
    }

    fn collect(self, store: &mut Store, parts: &mut Vec<Self>) {
        if let (Machine::Grammar(grammar), State::Grammar(state)) = (self.machine, &self.state) {
            for reading in grammar.active_terminals(store, state) {
                if let (Leaf::Part(constraint), Some((machine, state))) = (reading.leaf, reading.machine) {
                    Self { constraint, machine, state, start: reading.started_at }.collect(store, parts);
                }
            }
        }
        parts.extend(self.constraint.input().is_some().then_some(self));
    }

    /// Under a schema: whether a bound could be why nothing but `byte` may come next.
    pub fn bound_may_force(&self, store: &Store, byte: u8) -> bool {
        let Some(json) = self.machine.json().map(JsonMachine::view) else { return false };
        match &self.state {
            State::Json(state) => json.bound_may_force(&store.output, state, byte),
            // Any byte may begin the delimiter that stands for a closing quote.
            State::Markup(state) => {
                store.markup.json_states(state).any(|it| json.bound_may_force(&store.output, it, b'"'))
            }
            _ => false,
        }
    }

    /// Whether a rule has had its `max_tokens`, and could otherwise take `byte` if one is given.
    pub fn is_out_of_tokens(&self, store: &mut Store, byte: Option<u8>) -> bool {
        let (Machine::Grammar(grammar), State::Grammar(state)) = (self.machine, &self.state) else { return false };
        let limit =
            |terminal: &ActiveTerminal<'_>| byte.map_or(terminal.spent_tokens, |byte| terminal.limit_against(byte));
        grammar.has_tokens() && grammar.active_terminals(store, state).iter().any(|terminal| limit(terminal).is_some())
    }

    /// Whether a counted repeat can apply here: it is a regex or a grammar, or it is in a string that may have a
    /// pattern.
    pub fn has_repeats(&self, store: &Store) -> bool {
        match (self.machine, &self.state) {
            (Machine::Json(machine), State::Json(state)) => {
                machine.view().string_is_full(&store.output, state).is_some()
            }
            _ => self.constraint.input().is_some_and(|input| !matches!(input.source, Source::Choice(_))),
        }
    }
}

impl Guide {
    /// Whether a bound may be why the output [must end](Guide::must_end) here. A caller that reports
    /// [cuts](Guide::cut_by) then asks the model all the same.
    pub fn ends_at_bound(&mut self) -> bool {
        let state = self.state;
        !self.has_ended() && self.bound_may_force(&state, b' ', true)
    }

    /// Whether a bound could be why nothing but `byte` may follow `state`, which the store is at. A repeat leaves a
    /// choice at each round, so it is looked for only where the byte is the first to be forced.
    pub(super) fn bound_may_force(&mut self, state: &State, byte: u8, is_first: bool) -> bool {
        let mark = self.store.mark();
        let parts = ActivePart::all(&self.constraint.0, &self.machine, &mut self.store, *state);
        let may_force = parts.iter().any(|part| part.bound_may_force(&self.store, byte))
            || (is_first && parts.iter().any(|part| part.is_out_of_tokens(&mut self.store, None)))
            || (is_first && parts.iter().any(|part| part.has_repeats(&self.store)) && self.repeat_is_full(state, None));
        self.store.truncate(mark);
        may_force
    }

    /// Whether the text ends with a repeat that has reached the top of its range and would otherwise take `next`, by
    /// default its last character again.
    ///
    /// Automata keep no trace of the repeats that they were built from, so this goes by the language: `next` is refused
    /// now, but could have been each of the last two characters, and what may follow now could have come sooner.
    pub(crate) fn repeat_is_full(&self, state: &State, next: Option<char>) -> bool {
        let text = &self.store.output.text;
        let tail = text[text.len().saturating_sub(2 * char::MAX_LEN_UTF8)..].utf8_chunks().last();
        let mut chars = tail.filter(|tail| tail.invalid().is_empty()).map_or("", |tail| tail.valid()).chars();
        let (Some(last), Some(before)) = (chars.next_back(), chars.next_back()) else { return false };
        let next = next.unwrap_or(last);
        // A run of whitespace that has reached its bound is padding, and no value.
        if [before, last, next].iter().all(|char| char.is_whitespace()) {
            return false;
        }
        let machine = &self.machine;
        let after = |store: &mut Store, state: &State, char: char| {
            machine.read(store, state, char.encode_utf8(&mut [0; char::MAX_LEN_UTF8]).as_bytes()).ok()
        };
        let store = &mut self.store.clone();
        if store.try_out(|store| after(store, state, next).is_some()) {
            return false;
        }
        let (is_complete, following) = (machine.accepts(store, state), machine.viable_bytes(store, state, usize::MAX));
        let Some(earlier) = self.rewind(store, text.len() - last.len_utf8() - before.len_utf8()) else { return false };
        let repeats = store.try_out(|store| after(store, &earlier, next).and_then(|once| after(store, &once, next)));
        repeats.is_some()
            && after(store, &earlier, before).is_some_and(|shorter| {
                let followed = machine.viable_bytes(store, &shorter, usize::MAX);
                (!is_complete || machine.accepts(store, &shorter))
                    && following.iter().all(|byte| followed.contains(byte))
            })
    }

    /// Cuts `store`, a copy of the guide's, back to the first `len` bytes of the text, and gives the state there.
    fn rewind(&self, store: &mut Store, len: usize) -> Option<State> {
        let token = self.history.partition_point(|(_, mark)| mark.text_len() <= len).checked_sub(1);
        let (state, mark) = match token {
            Some(token) => self.history[token],
            None => {
                *store = Store::default();
                (self.machine.start(store), store.mark())
            }
        };
        store.truncate(mark);
        self.machine.read(store, &state, &self.store.output.text[mark.text_len()..len]).ok()
    }
}
