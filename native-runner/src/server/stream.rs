//! Streams the updates of a request in the frames of its protocol.

use std::collections::VecDeque;
use std::convert::Infallible;

use axum::response::sse::{Event, KeepAlive, Sse};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt};
use serde_json::Value;

use super::choices::{Choices, Update, Usage};
use super::error::ApiError;

/// How one protocol writes a stream.
pub(super) trait Encoder: Send + 'static {
    type Frame: Send + 'static;

    /// The frames that come before the first token.
    fn begin(&mut self, _: &Usage) -> Vec<Self::Frame> {
        Vec::new()
    }

    fn update(&mut self, update: Update, usage: &Usage) -> Vec<Self::Frame>;

    /// The frames that come after the last update.
    fn end(&mut self, _: &Usage) -> Vec<Self::Frame> {
        Vec::new()
    }

    /// The frames that end a stream that has failed.
    fn fail(&mut self, error: &ApiError) -> Vec<Self::Frame>;
}

pub(super) fn frames<E: Encoder>(choices: Choices, mut encoder: E) -> impl Stream<Item = Result<E::Frame, Infallible>> {
    let state = (VecDeque::from(encoder.begin(&choices.usage)), Some(choices), encoder);
    let frames = futures_util::stream::unfold(state, async |(mut ready, mut live, mut encoder)| {
        while let Some(mut choices) = live.take_if(|_| ready.is_empty()) {
            match choices.next().await {
                Some(Ok(update)) => {
                    ready.extend(encoder.update(update, &choices.usage));
                    live = Some(choices);
                }
                Some(Err(error)) => ready.extend(encoder.fail(&error)),
                None => ready.extend(encoder.end(&choices.usage)),
            }
        }
        Some((ready.pop_front()?, (ready, live, encoder)))
    });
    frames.map(Ok)
}

/// Replies with server-sent events.
pub(super) fn events(choices: Choices, encoder: impl Encoder<Frame = Event>, keep_alive: KeepAlive) -> Response {
    Sse::new(frames(choices, encoder)).keep_alive(keep_alive).into_response()
}

/// An event that is named after the `type` of its data.
pub(super) fn typed_event(data: &Value) -> Event {
    Event::default().event(data["type"].as_str().unwrap_or_default()).data(data.to_string())
}
