//! The routes that describe the server, its model and its tokens.

use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use railmask_engine::TokenId;
use railmask_protocol::{Health, RecentRequest, Request, Status};
use serde_json::{Value, json};

use super::body::JsonText;
use super::error::ApiError;
use super::{App, anthropic};
use crate::api::{self, Fields};
use crate::runner::{self, PromptText, validate};
use crate::sampling;

type Answer<T> = Result<T, ApiError>;

pub(super) async fn health(app: State<Arc<App>>) -> (StatusCode, Json<Health>) {
    let model = app.runner().ok().map(|runner| runner.model().info.clone());
    let (code, status) =
        if model.is_some() { (StatusCode::OK, Status::Ok) } else { (StatusCode::SERVICE_UNAVAILABLE, Status::Loading) };
    let (key_required, lists_requests) = (app.access.needs_key(), app.recent.is_some() && app.access.private);
    (code, Json(Health { status, version: env!("CARGO_PKG_VERSION").into(), model, key_required, lists_requests }))
}

/// `/v1/models/NAME`. The server has one model, and describes it whatever name is asked for.
pub(super) async fn model(app: State<Arc<App>>, headers: HeaderMap) -> Answer<Json<Value>> {
    let info = &app.runner()?.model().info;
    if headers.contains_key(anthropic::VERSION_HEADER) {
        return Ok(Json(anthropic::model(info, app.started)));
    }
    let model = json!({"id": info.name, "object": "model", "created": app.started, "owned_by": "railmask", "max_model_len": info.context});
    Ok(Json(model))
}

pub(super) async fn models(app: State<Arc<App>>, headers: HeaderMap) -> Answer<Json<Value>> {
    let Json(model) = model(app, headers).await?;
    let id = &model["id"];
    Ok(Json(json!({"object": "list", "data": [model], "has_more": false, "first_id": id, "last_id": id})))
}

pub(super) async fn vocabulary(app: State<Arc<App>>, request: HeaderMap) -> Answer<Response> {
    let model = app.runner()?.model();
    let missing =
        || ApiError::new(StatusCode::NOT_FOUND, "not_found", "this model has no GGUF header that can be read");
    let (bytes, tag) = (model.header.clone().ok_or_else(missing)?, format!("\"{}\"", model.info.vocabulary_hash));
    let unchanged = request.get(header::IF_NONE_MATCH).is_some_and(|known| *known == tag);
    let headers = [(header::ETAG, tag.as_str()), (header::CACHE_CONTROL, "private, no-cache")];
    Ok(if unchanged {
        (StatusCode::NOT_MODIFIED, headers).into_response()
    } else {
        (headers, Bytes::from_owner(bytes)).into_response()
    })
}

pub(super) async fn recent(app: State<Arc<App>>) -> Answer<Json<Vec<RecentRequest>>> {
    match app.recent.as_ref().filter(|_| app.access.private) {
        Some(recent) => Ok(Json(recent.list(app.runner()?.model()))),
        None => {
            let message = "requests are listed only by a server on loopback that keeps them";
            Err(ApiError::new(StatusCode::FORBIDDEN, "not_listed", message))
        }
    }
}

/// Takes llama-server's fields (`content`, `add_special`, `with_pieces`) and vLLM's (`prompt`, `add_special_tokens`).
pub(super) async fn tokenize(app: State<Arc<App>>, body: JsonText) -> Answer<Json<Value>> {
    let (runner, mut fields) = (Arc::clone(app.runner()?), Fields::parse(&body.0)?);
    let (text, mut bos): (String, bool) = match fields.take("prompt")? {
        Some(prompt) => (prompt, true),
        None => (fields.require("content")?, false),
    };
    fields.update("add_special", &mut bos)?;
    fields.update("add_special_tokens", &mut bos)?;
    let with_pieces = fields.take("with_pieces")?.unwrap_or(false);
    // A long text takes seconds, so it counts as a request.
    let permit = runner.reserve()?;
    let reply = runner::blocking(move || {
        let (_permit, model) = (permit, runner.model());
        let tokens = model.tokenizer.tokenize(&text);
        let tokens = if bos { model.with_bos(tokens) } else { tokens };
        let piece = |&id: &TokenId| json!({"id": id, "piece": sampling::describe(&model.vocabulary, id).bytes});
        let list: Value = if with_pieces { tokens.iter().map(piece).collect() } else { tokens.as_slice().into() };
        Ok(json!({"tokens": list, "count": tokens.len(), "max_model_len": model.info.context}))
    });
    Ok(Json(reply.await?))
}

pub(super) async fn detokenize(app: State<Arc<App>>, body: JsonText) -> Answer<Json<Value>> {
    let (model, tokens) = (app.runner()?.model(), Fields::parse(&body.0)?.require::<Vec<TokenId>>("tokens")?);
    validate::tokens("tokens", tokens.iter().copied(), model.vocabulary.len())?;
    let text = model.detokenize(&tokens);
    Ok(Json(json!({"content": text, "prompt": text})))
}

/// The prompt that a chat completion with this body would get.
pub(super) async fn apply_template(app: State<Arc<App>>, body: JsonText) -> Answer<Json<Value>> {
    let prompt = render(&app, api::template_request(&body.0, &app.options.defaults)?).await?;
    Ok(Json(json!({"prompt": prompt.text})))
}

/// Renders a request's prompt. A long one takes seconds, so it counts as a request.
pub(super) async fn render(app: &App, request: Request) -> Answer<PromptText> {
    let runner = app.runner()?;
    let _permit = runner.reserve()?;
    Ok(runner.render_prompt(request).await?)
}
