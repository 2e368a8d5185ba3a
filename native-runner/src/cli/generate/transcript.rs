//! One output, gathered for its line of JSON.

use railmask_chat::{Delta, Reply, ReplyParser};
use railmask_engine::TokenId;
use railmask_protocol::End;
use serde_json::{Value, json};

use crate::custom_input::CustomInput;
use crate::cuts::Cuts;
use crate::runner::{Event, PreparedRequest};

pub(super) struct Transcript {
    parser: ReplyParser,
    reply: Reply,
    tokens: Vec<TokenId>,
    pub cuts: Cuts,
    pub confidence: Option<Value>,
    warnings: Vec<String>,
    custom_tools: Vec<String>,
    /// The tokens and the milliseconds of the draft that came first.
    draft: Option<(usize, f64)>,
}

impl Transcript {
    pub fn new(prepared: &PreparedRequest) -> Self {
        let (reply, tokens, cuts, confidence) = Default::default();
        let tools = prepared.composition.calls.iter().flat_map(|calls| &calls.tools);
        let custom_tools = tools.filter(|tool| tool.custom).map(|tool| tool.name.clone()).collect();
        let warnings = prepared.warnings().cloned().collect();
        let draft = prepared.draft.as_ref().map(|draft| (draft.tokens, draft.millis));
        Self { parser: prepared.parser(), reply, tokens, cuts, confidence, warnings, custom_tools, draft }
    }

    /// The deltas that the event adds.
    pub fn add(&mut self, event: &Event) -> Vec<Delta> {
        let deltas = match event {
            Event::Step(output) => {
                self.tokens.extend((!output.ends).then_some(output.step.token.id));
                self.parser.push(&output.text)
            }
            Event::Done(done) => {
                self.confidence.clone_from(&done.confidence);
                self.parser.finish()
            }
        };
        deltas.iter().for_each(|delta| self.reply.add(delta));
        if let Event::Step(output) = event {
            self.cuts.add(&output.step, self.reply.calls.len());
        }
        deltas
    }

    pub fn json(&self, end: &End) -> Value {
        let Reply { reasoning, content, calls } = &self.reply;
        let mut line =
            json!({"text": content, "tokens": self.tokens, "finish_reason": end.reason, "timings": end.timings});
        if let Some((tokens, millis)) = self.draft {
            line["timings"]["draft_first_tokens"] = tokens.into();
            line["timings"]["draft_first_ms"] = millis.into();
        }
        if end.steered {
            line["steered"] = true.into();
        }
        if !self.cuts.is_empty() {
            self.cuts.write_into(&mut line);
        }
        self.confidence.iter().for_each(|confidence| line["confidence"] = confidence.clone());
        if !self.warnings.is_empty() {
            line["warnings"] = self.warnings.as_slice().into();
        }
        if !reasoning.is_empty() {
            line["reasoning"] = reasoning.as_str().into();
        }
        if !calls.is_empty() {
            line["tool_calls"] = self.calls().collect();
        }
        line
    }

    /// Each tool call, as a JSON object.
    pub fn calls(&self) -> impl Iterator<Item = Value> {
        self.reply.calls.iter().map(|(name, arguments)| match self.custom_tools.contains(name) {
            true => json!({"name": name, "input": CustomInput::default().push(arguments)}),
            false => json!({"name": name, "arguments": arguments}),
        })
    }
}
