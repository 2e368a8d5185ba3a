//! A response, its items, and the events of its stream.

use std::sync::Arc;

use axum::response::sse::Event;
use serde_json::{Map, Value, json};

use crate::api::responses::{Context, ToolKind, ToolNames};
use crate::server::App;
use crate::server::blocks::{Block, BlockKind, Blocks, Change};
use crate::server::choices::{Finish, Head, Update, Usage};
use crate::server::error::ApiError;
use crate::server::format::token_logprobs;
use crate::server::stream::{Encoder, typed_event};

pub(super) struct ResponseWriter {
    pub head: Head,
    pub tools: ToolNames,
    /// The fields that the response repeats from its request.
    pub echoed: Map<String, Value>,
    /// Where the response is to be stored, and the conversation that it answers.
    pub to_store: Option<(Arc<App>, Context)>,
    /// Each block is one output item.
    pub blocks: Blocks,
    /// The number of events so far.
    pub events: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Status {
    InProgress,
    Completed,
    Incomplete,
}

impl Status {
    fn name(self) -> &'static str {
        match self {
            Self::InProgress => "in_progress",
            Self::Completed => "completed",
            Self::Incomplete => "incomplete",
        }
    }
}

impl ResponseWriter {
    /// The whole response. It is stored before the client sees it, so that its next request can refer to it.
    pub fn finish(&mut self, finish: &Finish, usage: &Usage) -> Value {
        let status = if finish.is_at_limit() { Status::Incomplete } else { Status::Completed };
        let mut response = self.response(status.name());
        let item = |index| self.item(index, self.closing_status(index, Some(finish)));
        response["output"] = (0..self.blocks.all.len()).map(item).collect();
        response["incomplete_details"] = finish.is_at_limit().then(|| json!({"reason": "max_output_tokens"})).into();
        response["usage"] = json!({
            "input_tokens": usage.prompt,
            "input_tokens_details": {"cached_tokens": usage.cached, "cache_write_tokens": 0},
            "output_tokens": usage.completion,
            "output_tokens_details": {"reasoning_tokens": usage.reasoning},
            "total_tokens": usage.prompt + usage.completion,
        });
        finish.write_into(&mut response);
        if let Some((app, context)) = self.to_store.take() {
            app.responses.insert(context, &response);
        }
        response
    }

    /// The response before it has any output.
    fn response(&self, status: &str) -> Value {
        let mut response = json!({
            "id": format!("resp_{}", self.head.id),
            "object": "response",
            "created_at": self.head.created,
            "model": self.head.model,
            "status": status,
            "output": [],
            "error": null,
            "incomplete_details": null,
            "usage": null,
            "background": false,
            "store": self.to_store.is_some(),
            "truncation": "disabled",
        });
        self.echoed.iter().for_each(|(name, value)| response[name] = value.clone());
        self.head.write_into(&mut response);
        response
    }

    fn closing_status(&self, index: usize, finish: Option<&Finish>) -> Status {
        let is_cut = index + 1 == self.blocks.all.len() && finish.is_some_and(Finish::is_truncated);
        if is_cut { Status::Incomplete } else { Status::Completed }
    }

    fn tool_kind(&self, name: &str) -> ToolKind {
        self.tools.get(name).map_or(ToolKind::Function, |tool| tool.kind)
    }

    fn item_id(&self, index: usize) -> String {
        let prefix = match &self.blocks.all[index].kind {
            BlockKind::Reasoning => "rs",
            BlockKind::Text => "msg",
            BlockKind::Call(name) => match self.tool_kind(name) {
                ToolKind::Function => "fc",
                ToolKind::Custom => "ctc",
                ToolKind::Search => "tsc",
            },
        };
        format!("{prefix}_{}_{index}", self.head.id)
    }

    /// An output item. One that is in progress is empty.
    fn item(&self, index: usize, status: Status) -> Value {
        let block = &self.blocks.all[index];
        let is_filled = status != Status::InProgress;
        let text = if is_filled { block.text.as_str() } else { "" };
        let content = Vec::from_iter(part(block, true).filter(|_| is_filled));
        let mut item = match &block.kind {
            BlockKind::Reasoning => json!({"type": "reasoning", "summary": [], "content": content}),
            BlockKind::Text => json!({"type": "message", "role": "assistant", "content": content}),
            BlockKind::Call(flat_name) => {
                let tool = self.tools.get(flat_name);
                let name = tool.map_or(flat_name, |tool| &tool.name);
                let mut call = match self.tool_kind(flat_name) {
                    ToolKind::Function => json!({"type": "function_call", "name": name, "arguments": text}),
                    ToolKind::Custom => json!({"type": "custom_tool_call", "name": name, "input": text}),
                    ToolKind::Search => {
                        let arguments = serde_json::from_str(text).unwrap_or_else(|_| json!({}));
                        json!({"type": "tool_search_call", "execution": "client", "arguments": arguments})
                    }
                };
                call["call_id"] = format!("call_{}_{index}", &self.head.id[..16]).into();
                if let Some(namespace) = tool.and_then(|tool| tool.namespace.as_deref()) {
                    call["namespace"] = namespace.into();
                }
                call
            }
        };
        item["id"] = self.item_id(index).into();
        item["status"] = status.name().into();
        item
    }

    /// What the events of a block's text are called, and the field that has all of that text in the last of them.
    fn text_events(&self, block: &Block) -> Option<(&'static str, &'static str)> {
        match &block.kind {
            BlockKind::Reasoning => Some(("reasoning_text", "text")),
            BlockKind::Text => Some(("output_text", "text")),
            BlockKind::Call(name) => match self.tool_kind(name) {
                ToolKind::Function => Some(("function_call_arguments", "arguments")),
                ToolKind::Custom => Some(("custom_tool_call_input", "input")),
                ToolKind::Search => None,
            },
        }
    }

    fn events_of(&self, change: Change, finish: Option<&Finish>) -> Vec<Value> {
        let (Change::Opened(index) | Change::Grew(index, ..) | Change::Closed(index)) = change;
        let block = &self.blocks.all[index];
        let of_item = |stage: &str, status| {
            let kind = format!("response.output_item.{stage}");
            json!({"type": kind, "output_index": index, "item": self.item(index, status)})
        };
        let in_item = |name: &str, stage: &str, field: &str, value: Value| {
            let kind = format!("response.{name}.{stage}");
            let mut event = json!({"type": kind, "item_id": self.item_id(index), "output_index": index, field: value});
            if !matches!(block.kind, BlockKind::Call(_)) {
                event["content_index"] = 0.into();
            }
            event
        };
        let of_part = |stage, is_filled| Some(in_item("content_part", stage, "part", part(block, is_filled)?));
        let with_logprobs = |mut event: Value, steps: &[_]| {
            if block.kind == BlockKind::Text {
                event["logprobs"] = token_logprobs(steps);
            }
            event
        };
        let text_events = self.text_events(block);
        let events = match change {
            Change::Opened(_) => vec![Some(of_item("added", Status::InProgress)), of_part("added", false)],
            Change::Grew(_, text, steps) => {
                vec![text_events.map(|(name, _)| with_logprobs(in_item(name, "delta", "delta", text.into()), &steps))]
            }
            Change::Closed(_) => {
                let done = |(name, field)| in_item(name, "done", field, block.text.as_str().into());
                let text = text_events.map(|names| with_logprobs(done(names), &block.steps));
                vec![text, of_part("done", true), Some(of_item("done", self.closing_status(index, finish)))]
            }
        };
        events.into_iter().flatten().collect()
    }

    fn numbered(&mut self, events: impl IntoIterator<Item = Value>) -> Vec<Event> {
        let number = |mut event: Value| {
            event["sequence_number"] = self.events.into();
            self.events += 1;
            typed_event(&event)
        };
        events.into_iter().map(number).collect()
    }
}

impl Encoder for ResponseWriter {
    type Frame = Event;

    fn begin(&mut self, _: &Usage) -> Vec<Event> {
        let response = self.response(Status::InProgress.name());
        self.numbered(
            ["response.created", "response.in_progress"].map(|kind| json!({"type": kind, "response": response})),
        )
    }

    fn update(&mut self, mut update: Update, usage: &Usage) -> Vec<Event> {
        let (changes, finish) = (self.blocks.add(&mut update), update.finish.as_ref());
        let mut events: Vec<Value> = changes.into_iter().flat_map(|change| self.events_of(change, finish)).collect();
        if let Some(finish) = finish {
            let kind = if finish.is_at_limit() { "response.incomplete" } else { "response.completed" };
            events.push(json!({"type": kind, "response": self.finish(finish, usage)}));
        }
        self.numbered(events)
    }

    fn fail(&mut self, error: &ApiError) -> Vec<Event> {
        self.to_store = None;
        let (mut response, mut details) = (self.response("failed"), error.body()["error"].take());
        // A failed response has a closed list of codes, so ours goes in its type.
        details["type"] = details["code"].take();
        details["code"] = if error.is_server_error() { "server_error" } else { "invalid_prompt" }.into();
        response["error"] = details;
        self.numbered([json!({"type": "response.failed", "response": response})])
    }
}

/// The one content part of a block that is no call, with its text or still empty.
fn part(block: &Block, is_filled: bool) -> Option<Value> {
    let (text, steps) = if is_filled { (block.text.as_str(), block.steps.as_slice()) } else { ("", &[][..]) };
    match block.kind {
        BlockKind::Reasoning => Some(json!({"type": "reasoning_text", "text": text})),
        BlockKind::Text => {
            Some(json!({"type": "output_text", "text": text, "annotations": [], "logprobs": token_logprobs(steps)}))
        }
        BlockKind::Call(_) => None,
    }
}
