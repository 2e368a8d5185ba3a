//! The websocket, which carries the messages of a [`Connection`]. One task reads and one writes.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::stream::SplitSink;
use futures_util::{SinkExt, StreamExt};
use railmask_protocol::{self as protocol, Launch, ServerMessage};
use railmask_runner::connection::{Connection, MAX_MESSAGE_BYTES};
use tokio::sync::mpsc;

use super::error::ApiError;
use super::{App, ServerOptions};
use crate::runner::{Runner, validate};

pub(super) const MAX_SOCKETS: usize = 256;
/// A message that is too large is still read up to this size, so that it can be refused in words. Closing a connection
/// with unread data resets it, and a client that is still sending never sees the reason.
const MAX_READ_BYTES: usize = 2 * MAX_MESSAGE_BYTES;
/// A client that takes no message for this long is dropped.
const SEND_TIMEOUT: Duration = Duration::from_secs(60);
/// How often an idle websocket is pinged. Writing is the only way to find that a silent peer has gone.
const PING_INTERVAL: Duration = Duration::from_secs(30);

pub(super) async fn upgrade(State(app): State<Arc<App>>, upgrade: WebSocketUpgrade) -> Result<Response, ApiError> {
    let runner = Arc::clone(app.runner()?);
    let permit = Arc::clone(&app.sockets).try_acquire_owned().map_err(|_| {
        ApiError::new(StatusCode::TOO_MANY_REQUESTS, "busy", format!("all {MAX_SOCKETS} websockets are taken"))
    })?;
    let upgrade =
        upgrade.protocols([protocol::PROTOCOL]).max_message_size(MAX_READ_BYTES).max_frame_size(MAX_READ_BYTES);
    Ok(upgrade.on_upgrade(async move |socket| {
        serve(socket, app, runner).await;
        drop(permit);
    }))
}

async fn serve(socket: WebSocket, app: Arc<App>, runner: Arc<Runner>) {
    let mut closing = app.closing.subscribe();
    let (sink, mut source) = socket.split();
    let ServerOptions { defaults, model_flags, .. } = &app.options;
    let (style, schema_in_prompt) = (defaults.style.clone(), defaults.settings.schema_in_prompt);
    let launch = Launch { flags: model_flags.clone(), style, schema_in_prompt };
    let find_recent = Box::new(move |id: &str| Some(app.recent.as_ref()?.get(id)?.replay()));
    let (mut connection, messages) = Connection::open(runner, launch, find_recent);
    let read = async {
        loop {
            let message = tokio::select! {
                message = source.next() => message,
                _ = closing.wait_for(|&closing| closing) => break,
            };
            match message {
                Some(Ok(Message::Text(text))) => connection.receive(&text).await,
                Some(Ok(Message::Binary(_))) => {
                    connection.refuse(None, validate::refusal("send JSON in text frames")).await
                }
                Some(Ok(Message::Ping(_) | Message::Pong(_))) => {}
                Some(Err(error)) => {
                    let message =
                        format!("a message, of at most {} MiB, cannot be read: {error}", MAX_MESSAGE_BYTES >> 20);
                    break connection.refuse(None, validate::refusal(message)).await;
                }
                Some(Ok(Message::Close(_))) | None => break,
            }
        }
        // The writer ends once each run has sent `finished`.
        drop(connection);
        std::future::pending().await
    };
    tokio::select! {
        () = read => {}
        _ = write(sink, messages) => {}
    }
}

async fn write(mut sink: SplitSink<WebSocket, Message>, mut messages: mpsc::Receiver<ServerMessage>) -> Option<()> {
    loop {
        let frame = match tokio::time::timeout(PING_INTERVAL, messages.recv()).await {
            Ok(Some(message)) => Message::text(serde_json::to_string(&message).ok()?),
            Ok(None) => Message::Close(Some(CloseFrame { code: close_code::AWAY, reason: "".into() })),
            Err(_) => Message::Ping(Default::default()),
        };
        let last = matches!(frame, Message::Close(_));
        if tokio::time::timeout(SEND_TIMEOUT, sink.send(frame)).await.ok()?.is_err() || last {
            // This also answers a client's own closing frame.
            return tokio::time::timeout(SEND_TIMEOUT, sink.close()).await.ok()?.ok();
        }
    }
}
