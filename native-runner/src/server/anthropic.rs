//! Anthropic's `/v1/messages` and `/v1/messages/count_tokens`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::Response;
use axum::response::sse::{Event, KeepAlive};
use railmask_protocol::ModelInfo;
use serde_json::{Value, json};

use super::blocks::{Block, BlockKind, Blocks, Change, with_raw};
use super::body::{JsonText, json_reply};
use super::choices::{Choices, Finish, Head, Reason, Update, Usage};
use super::error::ApiError;
use super::stream::{self, Encoder, typed_event};
use super::{App, info, timestamp};
use crate::api::anthropic::{MessagesBody, SIGNATURE};

/// Anthropic's clients send this with every request, so it tells them apart on the routes that both vendors have.
pub(super) const VERSION_HEADER: &str = "anthropic-version";

pub(super) async fn create(app: State<Arc<App>>, headers: HeaderMap, text: JsonText) -> Result<Response, ApiError> {
    app.runner()?;
    let (parsed, body_bytes) = (MessagesBody::parse(&text.0, &app.options.defaults)?, text.0.len());
    drop(text);
    let is_streamed = parsed.body.stream;
    let (mut choices, head) = Choices::start(&app, &headers, parsed.body, body_bytes).await?;
    let mut writer = MessageWriter { head, omits_thinking: parsed.omits_thinking, blocks: Blocks::default() };
    if is_streamed {
        return Ok(stream::events(choices, writer, KeepAlive::new().event(typed_event(&json!({"type": "ping"})))));
    }
    let finish;
    (writer.blocks, finish) = Blocks::collect(&mut choices).await?;
    let mut message = writer.message(&choices.usage);
    write_end(&finish, &mut message);
    let content = Vec::from_iter((0..writer.blocks.all.len()).map(|index| writer.whole_block(index))).join(",");
    Ok(json_reply(with_raw(&message, "content", &format!("[{content}]"))))
}

pub(super) async fn count_tokens(app: State<Arc<App>>, text: JsonText) -> Result<Json<Value>, ApiError> {
    let request = MessagesBody::parse(&text.0, &app.options.defaults)?.body.requests.swap_remove(0);
    Ok(Json(json!({"input_tokens": info::render(&app, request).await?.tokens.len()})))
}

/// The model, as Anthropic's `/v1/models` describes one.
pub(super) fn model(info: &ModelInfo, created: u64) -> Value {
    json!({
        "type": "model",
        "id": info.name,
        "display_name": info.name,
        "created_at": timestamp(created),
        "lifecycle": "active",
        "max_input_tokens": info.context,
        "max_tokens": info.context,
    })
}

struct MessageWriter {
    head: Head,
    omits_thinking: bool,
    blocks: Blocks,
}

impl MessageWriter {
    /// The message, without its content.
    fn message(&self, usage: &Usage) -> Value {
        let mut message = json!({
            "id": format!("msg_{}", self.head.id),
            "type": "message",
            "role": "assistant",
            "model": self.head.model,
            "stop_reason": null,
            "stop_sequence": null,
            "usage": usage_value(usage),
        });
        self.head.write_into(&mut message);
        message
    }

    /// The JSON of a block as it opens.
    fn empty_block(&self, index: usize) -> Value {
        match &self.blocks.all[index].kind {
            BlockKind::Reasoning => json!({"type": "thinking", "thinking": "", "signature": ""}),
            BlockKind::Text => json!({"type": "text", "text": ""}),
            BlockKind::Call(name) => {
                json!({"type": "tool_use", "id": format!("toolu_{}_{index}", &self.head.id[..16]), "name": name})
            }
        }
    }

    fn whole_block(&self, index: usize) -> String {
        let (block, mut value) = (&self.blocks.all[index], self.empty_block(index));
        match block.kind {
            BlockKind::Reasoning => {
                value["thinking"] = if self.omits_thinking { "" } else { &block.text }.into();
                value["signature"] = self.signature(block).into();
            }
            BlockKind::Text => value["text"] = block.text.as_str().into(),
            BlockKind::Call(_) => return with_raw(&value, "input", block.arguments().as_deref().unwrap_or("{}")),
        }
        value.to_string()
    }

    fn signature(&self, block: &Block) -> String {
        [SIGNATURE, if self.omits_thinking { &block.text } else { "" }].concat()
    }

    fn events_of(&self, change: Change) -> Vec<Value> {
        let delta = |index, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
        match change {
            Change::Opened(index) => {
                let mut block = self.empty_block(index);
                if matches!(self.blocks.all[index].kind, BlockKind::Call(_)) {
                    block["input"] = json!({});
                }
                vec![json!({"type": "content_block_start", "index": index, "content_block": block})]
            }
            Change::Grew(index, text, _) => match self.blocks.all[index].kind {
                BlockKind::Reasoning if self.omits_thinking => Vec::new(),
                BlockKind::Reasoning => vec![delta(index, json!({"type": "thinking_delta", "thinking": text}))],
                BlockKind::Text => vec![delta(index, json!({"type": "text_delta", "text": text}))],
                BlockKind::Call(_) => vec![delta(index, json!({"type": "input_json_delta", "partial_json": text}))],
            },
            Change::Closed(index) => {
                let block = &self.blocks.all[index];
                let signed = (block.kind == BlockKind::Reasoning)
                    .then(|| delta(index, json!({"type": "signature_delta", "signature": self.signature(block)})));
                signed.into_iter().chain([json!({"type": "content_block_stop", "index": index})]).collect()
            }
        }
    }
}

impl Encoder for MessageWriter {
    type Frame = Event;

    fn begin(&mut self, usage: &Usage) -> Vec<Event> {
        let mut message = self.message(usage);
        message["content"] = json!([]);
        vec![typed_event(&json!({"type": "message_start", "message": message}))]
    }

    fn update(&mut self, mut update: Update, usage: &Usage) -> Vec<Event> {
        let changes = self.blocks.add(&mut update);
        let mut events: Vec<Value> = changes.into_iter().flat_map(|change| self.events_of(change)).collect();
        if let Some(finish) = &update.finish {
            let mut delta = json!({});
            write_end(finish, &mut delta);
            events.push(json!({"type": "message_delta", "delta": delta, "usage": usage_value(usage)}));
            events.push(json!({"type": "message_stop"}));
        }
        events.iter().map(typed_event).collect()
    }

    fn fail(&mut self, error: &ApiError) -> Vec<Event> {
        vec![typed_event(&error.anthropic_body())]
    }
}

fn write_end(finish: &Finish, message: &mut Value) {
    let stop = finish.stop.as_deref().filter(|_| finish.reason == Reason::Stop);
    message["stop_reason"] = match finish.reason {
        Reason::Stop if stop.is_some() => "stop_sequence",
        Reason::Stop => "end_turn",
        Reason::ToolCalls => "tool_use",
        Reason::MaxTokens => "max_tokens",
        Reason::ContextFull => "model_context_window_exceeded",
    }
    .into();
    message["stop_sequence"] = stop.into();
    finish.write_into(message);
}

/// Anthropic's `input_tokens` leaves out those that were read from a cache. It is never 0: a client that takes 0 at the
/// end of a stream for "as before" would add the cached tokens to the whole prompt of `message_start`.
fn usage_value(usage: &Usage) -> Value {
    let cached = usage.cached.min(usage.prompt.saturating_sub(1));
    json!({
        "input_tokens": usage.prompt - cached,
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": 0,
        "output_tokens": usage.completion,
    })
}
