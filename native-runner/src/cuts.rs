//! The values of one output that a bound has cut, as replies list them.

use std::collections::HashSet;

use railmask_engine::Cut;
use railmask_protocol::Step;
use serde_json::Value;

/// A cut, with the index of the tool call in whose arguments it is.
type Placed = (Cut, Option<usize>);

/// The cuts of one output, each once, in the order in which they occurred.
#[derive(Default)]
pub(crate) struct Cuts {
    all: Vec<Placed>,
    seen: HashSet<Placed>,
}

impl Cuts {
    /// Notes a step's cut, if it has one. `calls` tool calls have begun by the end of that step.
    pub fn add(&mut self, step: &Step, calls: usize) {
        let placed = step.cut.clone().map(|cut| (cut, calls.checked_sub(1)));
        self.all.extend(placed.filter(|placed| self.seen.insert(placed.clone())));
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    /// Gives `reply` the lists `cut` (pointers) and `cut_by` (keywords), and `cut_in_call` if they are in tool calls.
    pub fn write_into(&self, reply: &mut Value) {
        reply["cut"] = self.all.iter().map(|(cut, _)| cut.pointer.as_str()).collect();
        reply["cut_by"] = self.all.iter().map(|(cut, _)| cut.keyword.as_str()).collect();
        if self.all.iter().any(|(_, call)| call.is_some()) {
            reply["cut_in_call"] = self.all.iter().map(|&(_, call)| call).collect();
        }
    }

    /// A sentence for each cut, to warn a user with.
    pub fn sentences(&self) -> impl Iterator<Item = String> {
        self.all.iter().map(|(Cut { pointer, keyword, .. }, _)| {
            let value = if pointer.is_empty() { "the output".into() } else { pointer.escape_debug().to_string() };
            let bound = match keyword.as_str() {
                "repeat" => "a counted repeat",
                "max_tokens" => "a rule's `max_tokens`",
                "spelling" => "the bound on digits of `--spelling plain`",
                keyword => keyword,
            };
            format!("{value} was cut by {bound}: the model wanted to write something that this bound forbids")
        })
    }
}
