//! The body of a `POST`: JSON, of bounded size, sent in bounded time.

use std::time::Duration;

use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use super::error::ApiError;

/// The largest body, and the largest websocket message.
pub(super) const MAX_BYTES: usize = 8 << 20;
const READ_TIMEOUT: Duration = Duration::from_secs(60);

/// A body that claims to be JSON. It has not been parsed.
pub(super) struct JsonText(pub String);

impl<S: Sync> FromRequest<S> for JsonText {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self, ApiError> {
        let declared = request.headers().get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let media_type = declared.and_then(|value| value.split(';').next()).unwrap_or_default();
        if !media_type.trim().eq_ignore_ascii_case("application/json") {
            let message = "send the header `Content-Type: application/json`";
            return Err(ApiError::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "not_json", message));
        }
        let bytes = tokio::time::timeout(READ_TIMEOUT, axum::body::to_bytes(request.into_body(), MAX_BYTES))
            .await
            .map_err(|_| ApiError::new(StatusCode::REQUEST_TIMEOUT, "timeout", "the body took too long to arrive"))?
            .map_err(|error| {
                let message =
                    format!("the body, which may have at most {} MiB, cannot be read: {error}", MAX_BYTES >> 20);
                ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "too_large", message)
            })?;
        String::from_utf8(bytes.into()).map(Self).map_err(|error| {
            ApiError::new(StatusCode::BAD_REQUEST, "invalid_request", format!("the body is not UTF-8: {error}"))
        })
    }
}

/// A reply whose body is this JSON text.
pub(super) fn json_reply(json: String) -> Response {
    ([(header::CONTENT_TYPE, "application/json")], json).into_response()
}
