//! Errors, in the body that the clients of a route's protocol expect.

use axum::Json;
use axum::extract::Request;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use railmask_protocol::{Fault, FaultKind};
use serde_json::{Value, json};

use crate::api::BadField;

const CONTEXT_EXCEEDED: &str = "context_length_exceeded";

#[derive(Clone)]
pub(super) struct ApiError {
    status: StatusCode,
    code: &'static str,
    message: String,
    param: Option<String>,
    /// The link that replays the output up to the failure.
    pub replay_url: Option<String>,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Into<String>) -> Self {
        Self { status, code, message: message.into(), param: None, replay_url: None }
    }

    /// The error as OpenAI writes it.
    pub fn body(&self) -> Value {
        let kind = match self.status {
            StatusCode::UNAUTHORIZED => "authentication_error",
            StatusCode::FORBIDDEN => "permission_error",
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        let error = json!({"message": self.message, "type": kind, "param": self.param, "code": self.code});
        json!({"error": self.with_link(error)})
    }

    pub fn anthropic_body(&self) -> Value {
        let kind = match self.status {
            StatusCode::UNAUTHORIZED => "authentication_error",
            StatusCode::FORBIDDEN => "permission_error",
            StatusCode::NOT_FOUND => "not_found_error",
            StatusCode::REQUEST_TIMEOUT => "timeout_error",
            StatusCode::PAYLOAD_TOO_LARGE => "request_too_large",
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            StatusCode::SERVICE_UNAVAILABLE => "overloaded_error",
            status if status.is_server_error() => "api_error",
            _ => "invalid_request_error",
        };
        // Anthropic's API has no code for this, so its clients look for these words before they shorten a conversation.
        let opening = if self.code == CONTEXT_EXCEEDED { "prompt is too long: " } else { "" };
        let error = json!({"type": kind, "message": format!("{opening}{}", self.message), "code": self.code});
        json!({"type": "error", "error": self.with_link(error)})
    }

    pub fn ollama_body(&self) -> Value {
        self.with_link(json!({"error": self.message, "code": self.code}))
    }

    pub fn is_server_error(&self) -> bool {
        self.status.is_server_error()
    }

    fn with_link(&self, mut error: Value) -> Value {
        if let Some(url) = &self.replay_url {
            error["replay_url"] = url.as_str().into();
        }
        error
    }
}

/// Gives an error the body of its route's protocol, whichever guard or handler it comes from.
pub(super) async fn in_route_protocol(request: Request, next: Next) -> Response {
    let body = match request.uri().path() {
        path if path.starts_with("/v1/messages") => ApiError::anthropic_body,
        path if path.starts_with("/api/") => ApiError::ollama_body,
        _ if request.headers().contains_key(super::anthropic::VERSION_HEADER) => ApiError::anthropic_body,
        _ => return next.run(request).await,
    };
    let mut response = next.run(request).await;
    if let Some(error) = response.extensions_mut().remove::<ApiError>() {
        response.headers_mut().remove(header::CONTENT_LENGTH);
        *response.body_mut() = body(&error).to_string().into();
    }
    response
}

impl From<BadField> for ApiError {
    fn from(BadField { name, message }: BadField) -> Self {
        Self {
            param: (!name.is_empty()).then_some(name),
            ..Self::new(StatusCode::BAD_REQUEST, "invalid_request", message)
        }
    }
}

impl From<Fault> for ApiError {
    fn from(fault: Fault) -> Self {
        let (status, code) = match fault.kind {
            FaultKind::Request | FaultKind::Rejected => (StatusCode::BAD_REQUEST, "invalid_request"),
            FaultKind::Constraint => (StatusCode::BAD_REQUEST, "invalid_constraint"),
            FaultKind::Context => (StatusCode::BAD_REQUEST, CONTEXT_EXCEEDED),
            FaultKind::Budget => (StatusCode::BAD_REQUEST, "budget_too_small"),
            FaultKind::NotFound => (StatusCode::NOT_FOUND, "not_found"),
            FaultKind::Busy if fault == crate::runner::shutting_down() => {
                (StatusCode::SERVICE_UNAVAILABLE, "shutting_down")
            }
            FaultKind::Busy => (StatusCode::TOO_MANY_REQUESTS, "busy"),
            FaultKind::Logits => (StatusCode::INTERNAL_SERVER_ERROR, "non_finite_logits"),
            FaultKind::Model => (StatusCode::INTERNAL_SERVER_ERROR, "model_failed"),
        };
        Self::new(status, code, fault.message)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.body())).into_response();
        let advice = match self.status {
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => Some((header::RETRY_AFTER, "1")),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response.extensions_mut().insert(self);
        response
    }
}
