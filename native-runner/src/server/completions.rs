//! `/v1/chat/completions` and `/v1/completions`.
//!
//! All that can refuse a request happens before the first byte of the reply. When a client leaves, hyper drops the
//! handler or the stream, and that cancels its outputs.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use railmask_chat::Reply;
use railmask_protocol::{LINK_PREFIX, Prompt};

use super::App;
use super::body::JsonText;
use super::choices::{Choice, Choices, Usage};
use super::error::ApiError;
use super::format::Format;
use super::recent::random_id;
use crate::openai::{BadField, Body, Route};
use crate::runner::GenerationPlan;

pub(super) async fn chat(app: State<Arc<App>>, headers: HeaderMap, body: JsonText) -> Result<Response, ApiError> {
    complete(&app, Route::Chat, &headers, body.0).await
}

pub(super) async fn text(app: State<Arc<App>>, headers: HeaderMap, body: JsonText) -> Result<Response, ApiError> {
    complete(&app, Route::Completion, &headers, body.0).await
}

async fn complete(app: &App, route: Route, headers: &HeaderMap, text: String) -> Result<Response, ApiError> {
    let runner = app.runner()?;
    let (body, body_bytes) = (Body::parse(&text, route, &app.options.defaults)?, text.len());
    drop(text);
    let (count, created) = (body.requests.len() * body.n, super::now());
    if count > runner.capacity() {
        let message = format!("n asks for {count} outputs, and the slots and the queue hold {}", runner.capacity());
        return Err(BadField { name: "n".into(), message }.into());
    }
    let permits = (0..count).map(|_| runner.reserve()).collect::<Result<Vec<_>, _>>()?;
    let mut requests = Vec::new();
    for request in body.requests {
        requests.push(runner.prepare(request).await?);
    }

    let usage = Usage { prompt: requests.iter().map(|prepared| prepared.prompt.len()).sum(), ..Usage::default() };
    let steered_as_stop = body.steered_as_stop.unwrap_or(app.options.steered_as_stop);
    let mut choices = Choices { all: Vec::new(), n: body.n, steered_as_stop, usage };
    let mut echoed_prompts = Vec::new();
    for (index, permit) in permits.into_iter().enumerate() {
        let (prepared, choice) = (&requests[index / body.n], (index % body.n) as u32);
        let plan = GenerationPlan { choice, candidates: body.logprobs, ..GenerationPlan::default() };
        let generation = runner.submit(prepared, plan, permit).await?;
        let record = app.recent.as_ref().and_then(|recent| recent.open(prepared, choice, created, body_bytes / body.n));
        let url = record.as_ref().map(|record| format!("{}{LINK_PREFIX}{}", app.access.page_url(headers), record.id));
        choices.all.push(Choice::new(generation, prepared.parser(), record.zip(url)));
        echoed_prompts.push(match &prepared.request.prompt {
            _ if !body.echo => String::new(),
            Prompt::Raw(text) => text.clone(),
            _ => runner.model().detokenize(&prepared.prompt),
        });
    }
    let mut warnings = body.warnings;
    for warning in requests.iter().flat_map(|prepared| prepared.warnings()) {
        warnings.extend((!warnings.contains(warning)).then(|| warning.clone()));
    }
    let format = Format {
        route,
        id: random_id().unwrap_or_else(|| format!("{:032x}", fastrand::u128(..))),
        created,
        model: runner.model().info.name.clone(),
        replay_url: choices.replay_url(),
        warnings,
        logprobs: body.logprobs.is_some(),
        include_usage: body.include_usage,
        offsets: vec![0; count],
    };
    if body.stream {
        Ok(stream(choices, format, &echoed_prompts))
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

/// Replies with server-sent events. A stream that fails ends with its error, and without `[DONE]`.
fn stream(choices: Choices, mut format: Format, echoed_prompts: &[String]) -> Response {
    let opening = echoed_prompts.iter().enumerate().map(|(index, echo)| format.first_chunk(index, echo).to_string());
    let state = (opening.collect::<VecDeque<String>>(), Some(choices), format);
    let events = futures_util::stream::unfold(state, async |(mut ready, mut live, mut format)| {
        while let Some(choices) = live.as_mut().filter(|_| ready.is_empty()) {
            match choices.next().await {
                Some(Ok(update)) => ready.extend(format.chunk(update).map(|chunk| chunk.to_string())),
                Some(Err(error)) => {
                    ready.push_back(error.body().to_string());
                    live = None;
                }
                None => {
                    ready.extend(format.include_usage.then(|| format.usage_chunk(&choices.usage).to_string()));
                    ready.push_back("[DONE]".into());
                    live = None;
                }
            }
        }
        let event = Event::default().data(ready.pop_front()?);
        Some((Ok::<_, Infallible>(event), (ready, live, format)))
    });
    Sse::new(events).keep_alive(KeepAlive::default()).into_response()
}
