//! Ollama's routes: `/api/chat`, `/api/generate`, and those that describe the model.

use std::sync::Arc;
use std::time::Instant;

use axum::Json;
use axum::body::Body;
use axum::extract::State;
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use railmask_protocol::{Prompt, Request, Settings, Step};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::blocks::{BlockKind, Blocks, Change, with_raw};
use super::body::{JsonText, json_reply};
use super::choices::{Choices, Finish, Head, Update, Usage};
use super::error::ApiError;
use super::format::token_logprobs;
use super::stream::{self, Encoder};
use super::{App, now, timestamp};
use crate::api::{self, Fields, Route};
use crate::model::Model;

/// The release of Ollama whose API these routes follow. Clients refuse a server whose version is too low.
const API_VERSION: &str = "0.14.0";
/// Clients find the size of the context under the name of the model's architecture.
const ARCHITECTURE: &str = "railmask";

type Answer<T> = Result<T, ApiError>;

pub(super) async fn chat(app: State<Arc<App>>, headers: HeaderMap, body: JsonText) -> Answer<Response> {
    reply(&app, Route::Chat, &headers, body.0).await
}

pub(super) async fn generate(app: State<Arc<App>>, headers: HeaderMap, body: JsonText) -> Answer<Response> {
    reply(&app, Route::Completion, &headers, body.0).await
}

async fn reply(app: &App, route: Route, headers: &HeaderMap, text: String) -> Answer<Response> {
    let (info, started) = (&app.runner()?.model().info, Instant::now());
    let (body, body_bytes) = (api::ollama::parse(&text, route, &app.options.defaults)?, text.len());
    drop(text);
    let Some(body) = body else {
        let loaded = json!({"model": info.name, "created_at": timestamp(now()), "done": true, "done_reason": "load"});
        return Ok(json_reply(Part::default().into_line(route, loaded)));
    };
    let is_streamed = body.stream;
    let (mut choices, head) = Choices::start(app, headers, body, body_bytes).await?;
    let mut writer = LineWriter { route, head, started, blocks: Blocks::default() };
    if is_streamed {
        let lines = Body::from_stream(stream::frames(choices, writer));
        return Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], lines).into_response());
    }
    let finish;
    (writer.blocks, finish) = Blocks::collect(&mut choices).await?;
    let mut part = Part::default();
    for (index, block) in writer.blocks.all.iter().enumerate() {
        writer.add(&mut part, Change::Grew(index, block.text.clone(), block.steps.clone()));
        writer.add(&mut part, Change::Closed(index));
    }
    Ok(json_reply(writer.line(part, Some((&finish, &choices.usage)))))
}

/// What one line of a reply adds to it.
#[derive(Default)]
struct Part {
    thinking: String,
    content: String,
    /// The JSON of each call.
    calls: Vec<String>,
    steps: Vec<Step>,
}

impl Part {
    fn is_empty(&self) -> bool {
        self.thinking.is_empty() && self.content.is_empty() && self.calls.is_empty() && self.steps.is_empty()
    }

    /// The text of `line` with this part in it.
    fn into_line(self, route: Route, mut line: Value) -> String {
        if !self.steps.is_empty() {
            line["logprobs"] = token_logprobs(&self.steps);
        }
        let mut message = json!({"role": "assistant", "content": self.content});
        if !self.thinking.is_empty() {
            (if route == Route::Chat { &mut message } else { &mut line })["thinking"] = self.thinking.into();
        }
        let text = match route {
            Route::Completion => with_raw(&line, "response", &message["content"].to_string()),
            Route::Chat if self.calls.is_empty() => with_raw(&line, "message", &message.to_string()),
            Route::Chat => {
                with_raw(&line, "message", &with_raw(&message, "tool_calls", &format!("[{}]", self.calls.join(","))))
            }
        };
        text + "\n"
    }
}

struct LineWriter {
    route: Route,
    head: Head,
    started: Instant,
    blocks: Blocks,
}

impl LineWriter {
    fn add(&self, part: &mut Part, change: Change) {
        match change {
            Change::Opened(_) => {}
            Change::Grew(index, text, steps) => {
                match self.blocks.all[index].kind {
                    BlockKind::Reasoning => part.thinking += &text,
                    BlockKind::Text => part.content += &text,
                    BlockKind::Call(_) => {}
                }
                part.steps.extend(steps);
            }
            // A call's arguments are an object here, so it is sent once it is whole.
            Change::Closed(index) => {
                let block = &self.blocks.all[index];
                if let BlockKind::Call(name) = &block.kind
                    && let Some(arguments) = block.arguments()
                {
                    let function =
                        with_raw(&json!({"index": block.earlier_calls, "name": name}), "arguments", &arguments);
                    let id = format!("call_{}_{index}", &self.head.id[..16]);
                    part.calls.push(with_raw(&json!({"id": id}), "function", &function));
                }
            }
        }
    }

    fn line(&self, part: Part, end: Option<(&Finish, &Usage)>) -> String {
        let mut line = json!({"model": self.head.model, "created_at": timestamp(now()), "done": end.is_some()});
        if let Some((finish, usage)) = end {
            let nanoseconds = |milliseconds: f64| Value::from((milliseconds * 1e6) as u64);
            line["done_reason"] = if finish.is_at_limit() { "length" } else { "stop" }.into();
            line["total_duration"] = nanoseconds(self.started.elapsed().as_secs_f64() * 1e3);
            line["load_duration"] = 0.into();
            line["prompt_eval_count"] = usage.prompt.into();
            line["prompt_eval_duration"] = nanoseconds(finish.timings.prompt_ms);
            line["eval_count"] = usage.completion.into();
            line["eval_duration"] = nanoseconds(finish.timings.decode_ms);
            self.head.write_into(&mut line);
            finish.write_into(&mut line);
        }
        part.into_line(self.route, line)
    }
}

impl Encoder for LineWriter {
    type Frame = String;

    fn update(&mut self, mut update: Update, usage: &Usage) -> Vec<String> {
        let mut part = Part::default();
        self.blocks.add(&mut update).into_iter().for_each(|change| self.add(&mut part, change));
        // The last line has no text of its own, since some clients read none from it.
        let last = update.finish.map(|finish| self.line(Part::default(), Some((&finish, usage))));
        (!part.is_empty()).then(|| self.line(part, None)).into_iter().chain(last).collect()
    }

    fn fail(&mut self, error: &ApiError) -> Vec<String> {
        vec![format!("{}\n", error.ollama_body())]
    }
}

pub(super) async fn version() -> Json<Value> {
    Json(json!({"version": API_VERSION, "railmask": env!("CARGO_PKG_VERSION")}))
}

/// `/api/tags` and `/api/ps`: the one model, which is always loaded. Typed clients need every field, so those that are
/// not known are empty.
pub(super) async fn models(app: State<Arc<App>>) -> Answer<Json<Value>> {
    let model = app.runner()?.model();
    let info = &model.info;
    let digest = Sha256::new_with_prefix(&info.name).chain_update(&info.vocabulary_hash).finalize();
    let model = json!({
        "name": info.name,
        "model": info.name,
        "modified_at": timestamp(app.started),
        "size": model.weight_bytes,
        "digest": format!("{digest:x}"),
        "details": details(model),
        "context_length": info.context,
    });
    Ok(Json(json!({"models": [model]})))
}

/// `/api/show`. The server has one model, and describes it whatever name is asked for.
pub(super) async fn show(app: State<Arc<App>>, body: JsonText) -> Answer<Json<Value>> {
    Fields::parse(&body.0)?;
    let runner = app.runner()?;
    let (_permit, model) = (runner.reserve()?, runner.model());
    let settings = Settings { think: Some(true), ..Settings::default() };
    let probe = runner.prepare(Request { prompt: Prompt::user(None, "Hi"), settings, ..Request::default() }).await;
    let thinks = probe.as_ref().is_ok_and(|probe| probe.composition.thinking.is_some());
    let capabilities = [("completion", true), ("tools", probe.is_ok()), ("thinking", thinks)];
    Ok(Json(json!({
        "modified_at": timestamp(app.started),
        "template": model.template.as_deref().unwrap_or_default(),
        "details": details(model),
        "model_info": {
            "general.architecture": ARCHITECTURE,
            "general.basename": model.info.name,
            "general.parameter_count": model.parameters,
            format!("{ARCHITECTURE}.context_length"): model.info.context,
        },
        "capabilities": Vec::from_iter(capabilities.into_iter().filter_map(|(name, has)| has.then_some(name))),
    })))
}

fn details(model: &Model) -> Value {
    let parameter_size = match model.parameters as f64 {
        count @ 1e9.. => format!("{:.1}B", count / 1e9),
        count @ 1e6.. => format!("{:.2}M", count / 1e6),
        count => format!("{:.0}K", count / 1e3),
    };
    json!({
        "parent_model": "",
        "format": "gguf",
        "family": ARCHITECTURE,
        "families": [ARCHITECTURE],
        "parameter_size": parameter_size,
        "quantization_level": "",
    })
}
