//! Errors, in the body that OpenAI's clients expect.

use axum::Json;
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use railmask_protocol::{Fault, FaultKind};
use serde_json::{Value, json};

use crate::openai::BadField;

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

    pub fn body(&self) -> Value {
        let kind = match self.status {
            StatusCode::UNAUTHORIZED => "authentication_error",
            StatusCode::FORBIDDEN => "permission_error",
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        let mut error = json!({"message": self.message, "type": kind, "param": self.param, "code": self.code});
        if let Some(url) = &self.replay_url {
            error["replay_url"] = url.as_str().into();
        }
        json!({"error": error})
    }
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
            FaultKind::Context => (StatusCode::BAD_REQUEST, "context_length_exceeded"),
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
        response
    }
}
