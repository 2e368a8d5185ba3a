//! One output as a list of blocks, which open, grow and close in turn. The replies of the Responses API, of Anthropic's
//! and of Ollama's are written from these, streamed or not, so the two ways cannot disagree.

use railmask_chat::Delta;
use railmask_protocol::Step;
use serde_json::Value;
use serde_json::value::RawValue;

use super::choices::{Choices, Finish, Update};
use super::error::ApiError;

#[derive(PartialEq, Eq)]
pub(super) enum BlockKind {
    Reasoning,
    Text,
    /// A call to the tool of this name.
    Call(String),
}

pub(super) struct Block {
    pub kind: BlockKind,
    /// Its text; of a call, the arguments.
    pub text: String,
    /// The number of calls before it.
    pub earlier_calls: usize,
    /// Its steps, if they have odds.
    pub steps: Vec<Step>,
}

impl Block {
    /// The arguments of a call as JSON on one line, or `None` if they were cut short. They are not parsed into a
    /// [`Value`], which would round their numbers.
    pub fn arguments(&self) -> Option<String> {
        // A line break in JSON is always between its tokens.
        serde_json::from_str::<&RawValue>(&self.text).ok().map(|json| json.get().replace(['\n', '\r'], " "))
    }
}

/// What has happened to the block of an index.
pub(super) enum Change {
    Opened(usize),
    /// It has gained this text, by these steps.
    Grew(usize, String, Vec<Step>),
    Closed(usize),
}

#[derive(Default)]
pub(super) struct Blocks {
    pub all: Vec<Block>,
    /// Steps whose text the parser still holds back.
    pending: Vec<Step>,
}

impl Blocks {
    /// Waits for the whole of a request's one output.
    pub async fn collect(choices: &mut Choices) -> Result<(Self, Finish), ApiError> {
        let mut blocks = Self::default();
        loop {
            let mut update = choices.next().await.ok_or_else(crate::runner::shutting_down)??;
            blocks.add(&mut update);
            if let Some(finish) = update.finish {
                return Ok((blocks, finish));
            }
        }
    }

    /// Takes the deltas and the step of an update. If that is the last, every block is then closed.
    pub fn add(&mut self, update: &mut Update) -> Vec<Change> {
        let mut changes = Vec::new();
        self.pending.extend(update.step.take().filter(|step| step.odds.is_some()));
        for delta in update.deltas.drain(..) {
            let is_in = |kind| self.all.last().is_some_and(|last| last.kind == kind);
            let (opens, text) = match delta {
                Delta::Reasoning(text) => ((!is_in(BlockKind::Reasoning)).then_some(BlockKind::Reasoning), text),
                Delta::Content(text) => ((!is_in(BlockKind::Text)).then_some(BlockKind::Text), text),
                Delta::Call(name) => (Some(BlockKind::Call(name)), String::new()),
                Delta::Arguments(text) => (None, text),
            };
            if let Some(kind) = opens {
                self.open(kind, &mut changes);
            }
            if let Some(block) = self.all.last_mut().filter(|_| !text.is_empty()) {
                block.text += &text;
                block.steps.extend_from_slice(&self.pending);
                changes.push(Change::Grew(self.all.len() - 1, text, std::mem::take(&mut self.pending)));
            }
        }
        if update.finish.is_some() {
            // Programs read the last block without asking whether there is one.
            if self.all.iter().all(|block| block.kind == BlockKind::Reasoning) {
                self.open(BlockKind::Text, &mut changes);
            }
            changes.push(Change::Closed(self.all.len() - 1));
        }
        changes
    }

    fn open(&mut self, kind: BlockKind, changes: &mut Vec<Change>) {
        changes.extend(self.all.len().checked_sub(1).map(Change::Closed));
        changes.push(Change::Opened(self.all.len()));
        let calls_up_to = |last: &Block| last.earlier_calls + usize::from(matches!(last.kind, BlockKind::Call(_)));
        let earlier_calls = self.all.last().map_or(0, calls_up_to);
        self.all.push(Block { kind, text: String::new(), earlier_calls, steps: Vec::new() });
    }
}

/// The text of `object`, which has members, with one more, whose value is the JSON text `json`.
pub(super) fn with_raw(object: &Value, name: &str, json: &str) -> String {
    let mut text = object.to_string();
    text.pop();
    format!("{text},\"{name}\":{json}}}")
}
