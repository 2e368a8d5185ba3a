//! One output, gathered for its line of JSON.

use railmask_engine::TokenId;
use railmask_protocol::End;
use serde_json::{Value, json};

use crate::output::{Cuts, Piece, Reply, Splitter};
use crate::runner::{Event, Prepared};

pub(super) struct Transcript {
    splitter: Splitter,
    reply: Reply,
    tokens: Vec<TokenId>,
    pub cuts: Cuts,
    warnings: Vec<String>,
}

impl Transcript {
    pub fn new(prepared: &Prepared) -> Self {
        let (reply, tokens, cuts) = Default::default();
        Self { splitter: prepared.splitter(), reply, tokens, cuts, warnings: prepared.warnings().cloned().collect() }
    }

    /// The pieces that the event adds.
    pub fn add(&mut self, event: &Event) -> Vec<Piece> {
        let pieces = match event {
            Event::Step(taken) => {
                self.tokens.extend((!taken.ends).then_some(taken.step.token.id));
                self.splitter.push(&taken.text)
            }
            Event::Done(_) => self.splitter.finish(),
        };
        pieces.iter().for_each(|piece| self.reply.add(piece));
        if let Event::Step(taken) = event {
            self.cuts.add(&taken.step, self.reply.calls.len());
        }
        pieces
    }

    pub fn json(&self, end: &End) -> Value {
        let Reply { reasoning, content, calls } = &self.reply;
        let mut line =
            json!({"text": content, "tokens": self.tokens, "finish_reason": end.reason, "timings": end.timings});
        if end.steered {
            line["steered"] = true.into();
        }
        if !self.cuts.is_empty() {
            self.cuts.write_into(&mut line);
        }
        if !self.warnings.is_empty() {
            line["warnings"] = self.warnings.as_slice().into();
        }
        if !reasoning.is_empty() {
            line["reasoning"] = reasoning.as_str().into();
        }
        if !calls.is_empty() {
            line["tool_calls"] = calls.iter().map(|(name, text)| json!({"name": name, "arguments": text})).collect();
        }
        line
    }
}
