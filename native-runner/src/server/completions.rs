//! `/v1/chat/completions` and `/v1/completions`.

use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Response};
use railmask_chat::Reply;
use railmask_protocol::Prompt;

use super::App;
use super::body::JsonText;
use super::choices::{Choices, Update, Usage};
use super::error::ApiError;
use super::format::Format;
use super::stream::{self, Encoder};
use crate::api::{Body, Route};
use crate::runner::PreparedRequest;

pub(super) async fn chat(app: State<Arc<App>>, headers: HeaderMap, body: JsonText) -> Result<Response, ApiError> {
    complete(&app, Route::Chat, &headers, body.0).await
}

pub(super) async fn text(app: State<Arc<App>>, headers: HeaderMap, body: JsonText) -> Result<Response, ApiError> {
    complete(&app, Route::Completion, &headers, body.0).await
}

async fn complete(app: &App, route: Route, headers: &HeaderMap, text: String) -> Result<Response, ApiError> {
    let model = app.runner()?.model();
    let (body, body_bytes) = (Body::parse(&text, route, &app.options.defaults)?, text.len());
    drop(text);
    let Body { stream, include_usage, logprobs, echo, .. } = body;
    let (choices, head) = Choices::start(app, headers, body, body_bytes).await?;
    let echoed = |prepared: &PreparedRequest| match &prepared.request.prompt {
        _ if !echo => String::new(),
        Prompt::Raw(text) => text.clone(),
        _ => model.detokenize(&prepared.prompt),
    };
    let echoed_prompts: Vec<String> = choices.requests().map(echoed).collect();
    let format = Format {
        route,
        head,
        logprobs: logprobs.is_some(),
        include_usage,
        custom_tools: choices.custom_tools.clone(),
        in_custom_call: vec![false; echoed_prompts.len()],
        offsets: vec![0; echoed_prompts.len()],
    };
    if stream {
        Ok(stream::events(choices, Chunks { format, echoed_prompts }, KeepAlive::default()))
    } else {
        whole(choices, format, echoed_prompts).await
    }
}

async fn whole(mut choices: Choices, mut format: Format, echoed_prompts: Vec<String>) -> Result<Response, ApiError> {
    let start = |content| (Reply { content, ..Reply::default() }, Vec::new(), None);
    let mut outputs: Vec<_> = echoed_prompts.into_iter().map(start).collect();
    while let Some(update) = choices.next().await.transpose()? {
        let (reply, steps, finish) = &mut outputs[update.index];
        update.deltas.iter().for_each(|delta| reply.add(delta));
        steps.extend(update.step.filter(|_| format.logprobs));
        *finish = update.finish;
    }
    Ok(Json(format.reply(outputs, &choices.usage)).into_response())
}

/// A stream of chunks. One that fails ends with its error, and without `[DONE]`.
struct Chunks {
    format: Format,
    echoed_prompts: Vec<String>,
}

impl Encoder for Chunks {
    type Frame = Event;

    fn begin(&mut self, _: &Usage) -> Vec<Event> {
        let prompts = self.echoed_prompts.drain(..).enumerate();
        prompts.map(|(index, echo)| event(self.format.first_chunk(index, &echo))).collect()
    }

    fn update(&mut self, update: Update, _: &Usage) -> Vec<Event> {
        Vec::from_iter(self.format.chunk(update).map(event))
    }

    fn end(&mut self, usage: &Usage) -> Vec<Event> {
        let usage = self.format.include_usage.then(|| event(self.format.usage_chunk(usage)));
        usage.into_iter().chain([event("[DONE]")]).collect()
    }

    fn fail(&mut self, error: &ApiError) -> Vec<Event> {
        vec![event(error.body())]
    }
}

fn event(data: impl ToString) -> Event {
    Event::default().data(data.to_string())
}
