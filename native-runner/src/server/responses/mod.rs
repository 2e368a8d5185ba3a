//! OpenAI's `/v1/responses`.

mod store;
mod writer;

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::sse::KeepAlive;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use super::blocks::Blocks;
use super::body::{JsonText, json_reply};
use super::choices::Choices;
use super::error::ApiError;
use super::{App, info, stream};
use crate::api::Body;
use crate::api::responses::ResponsesBody;
pub(super) use store::Store;
use writer::ResponseWriter;

pub(super) async fn create(app: State<Arc<App>>, headers: HeaderMap, text: JsonText) -> Result<Response, ApiError> {
    app.runner()?;
    let (parsed, body_bytes) = (ResponsesBody::parse(&text.0, &app.options.defaults, &app.responses)?, text.0.len());
    drop(text);
    let ResponsesBody { body, tools, context, store, mut echoed } = parsed;
    let (is_streamed, body) = (body.stream, Body { is_private: !store, ..body });
    // The request also holds what it has taken from earlier responses.
    let request_bytes = body_bytes + context.bytes();
    let to_store = (store && app.options.keep_recent).then(|| (Arc::clone(&app), context));
    let (mut choices, head) = Choices::start(&app, &headers, body, request_bytes).await?;
    for settings in choices.requests().map(|prepared| &prepared.request.settings) {
        for (name, used) in [("temperature", settings.temperature), ("top_p", settings.top_p)] {
            // Widened as a number, 0.8 would be written 0.800000011920929.
            echoed.insert(name.into(), used.and_then(|used| used.to_string().parse::<f64>().ok()).into());
        }
    }
    let mut writer = ResponseWriter { head, tools, echoed, to_store, blocks: Blocks::default(), events: 0 };
    if is_streamed {
        return Ok(stream::events(choices, writer, KeepAlive::default()));
    }
    let finish;
    (writer.blocks, finish) = Blocks::collect(&mut choices).await?;
    Ok(Json(writer.finish(&finish, &choices.usage)).into_response())
}

pub(super) async fn count_tokens(app: State<Arc<App>>, text: JsonText) -> Result<Json<Value>, ApiError> {
    let request = ResponsesBody::parse(&text.0, &app.options.defaults, &app.responses)?.body.requests.swap_remove(0);
    let tokens = info::render(&app, request).await?.tokens.len();
    Ok(Json(json!({"object": "response.input_tokens", "input_tokens": tokens})))
}

pub(super) async fn retrieve(app: State<Arc<App>>, Path(id): Path<String>) -> Result<Response, ApiError> {
    app.responses.json(&id).map(json_reply).ok_or_else(not_stored)
}

pub(super) async fn delete(app: State<Arc<App>>, Path(id): Path<String>) -> Result<Json<Value>, ApiError> {
    let deleted = || Json(json!({"id": id, "object": "response", "deleted": true}));
    if let Some((recent, reply_id)) = app.recent.as_ref().zip(id.strip_prefix("resp_")) {
        recent.forget(reply_id);
    }
    app.responses.remove(&id).then(deleted).ok_or_else(not_stored)
}

fn not_stored() -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "not_found", "no response of this id is stored")
}
