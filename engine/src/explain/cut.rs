//! Cuts: places where a bound, and not the form of the output, kept a model from writing what it wanted.
//!
//! An output that a bound has shortened is as valid as any other, so only whoever sees the logits can tell. Unlike the
//! other explanations, this one runs during ordinary decoding: a quick test on the machine comes first, and the source is
//! read only where that says a bound may be to blame.

use serde::{Deserialize, Serialize};

use super::json;
use crate::grammar::Leaf;
use crate::machine::{Machine, State};
use crate::store::Store;
use crate::{Constraint, Source};

/// A value that a bound kept from being what the model wanted. See [`Guide::cut_by`](crate::Guide::cut_by).
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Cut {
    /// The value, as a JSON pointer into the JSON that holds it. Empty for the whole, and outside JSON.
    pub pointer: String,
    /// The schema's keyword, such as `maxLength`; `spelling` for that style option's bound on digits; or `repeat` for a
    /// counted repeat of a regex or a grammar.
    pub keyword: String,
}

impl Cut {
    pub(crate) fn new(pointer: String, keyword: &str) -> Self {
        Self { pointer, keyword: keyword.to_owned() }
    }
}

/// A constraint with a source of its own that is reading the output: the whole constraint, or a part of it.
pub(crate) struct ActivePart<'a> {
    constraint: &'a Constraint,
    machine: &'a Machine,
    state: State,
    /// Where its text starts in the output.
    start: usize,
}

impl<'a> ActivePart<'a> {
    /// All the parts that are reading in `state`, innermost first. Adds to the store.
    pub fn all(constraint: &'a Constraint, machine: &'a Machine, store: &mut Store, state: State) -> Vec<Self> {
        let mut parts = Vec::new();
        Self { constraint, machine, state, start: 0 }.collect(store, &mut parts);
        parts
    }

    fn collect(self, store: &mut Store, parts: &mut Vec<Self>) {
        if let (Machine::Grammar(grammar), State::Grammar(state)) = (self.machine, &self.state) {
            for reading in grammar.readings(store, state) {
                if let (Leaf::Part(constraint), Some((machine, state))) = (reading.leaf, reading.machine) {
                    Self { constraint, machine, state, start: reading.since }.collect(store, parts);
                }
            }
        }
        parts.extend(self.constraint.written().is_some().then_some(self));
    }

    /// Under a schema: the bound that refuses `byte`.
    pub fn cut(&self, store: &mut Store, byte: u8) -> Option<Cut> {
        let (Machine::Json(machine), State::Json(state)) = (self.machine, &self.state) else { return None };
        json::bound::cut(self.constraint, (machine, store, state), self.start, byte)
    }

    /// Under a schema: whether a bound could be why nothing but `byte` may come next.
    pub fn bound_may_force(&self, store: &Store, byte: u8) -> bool {
        matches!((self.machine, &self.state), (Machine::Json(machine), State::Json(state))
            if machine.view().bound_may_force(store, state, byte))
    }

    /// Whether it is a regex or a grammar, whose bounds are counted repeats.
    pub fn has_repeats(&self) -> bool {
        self.constraint.written().is_some_and(|written| matches!(written.source, Source::Regex(_) | Source::Grammar(_)))
    }
}
