//! The websocket: one connection, with any number of runs. The messages are those of [`railmask_protocol`].
//!
//! One task reads, one writes, and each run has its own. A client that reads slowly holds up only its own runs' tasks,
//! never the scheduler.

mod run;
mod spec;

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::extract::ws::{CloseFrame, Message, WebSocket, WebSocketUpgrade, close_code};
use axum::http::StatusCode;
use axum::response::Response;
use futures_util::stream::SplitSink;
use futures_util::{SinkExt, StreamExt};
use railmask_protocol::{self as protocol, ClientMessage, Fault, FaultKind, Launch, RunId, ServerMessage};
use tokio::sync::mpsc;

use super::error::ApiError;
use super::{App, ServerOptions, body};
use crate::runner::{Runner, validate};
use run::{Command, Run};
use spec::RunSpec;

pub(super) const MAX_SOCKETS: usize = 256;
/// The most unfinished runs on a connection. As many finished ones are remembered, to be forked.
const MAX_RUNS: usize = 64;
/// A message that is too large is still read up to this size, so that it can be refused in words. Closing a connection
/// with unread data resets it, and a client that is still sending never sees the reason.
const MAX_READ_BYTES: usize = 2 * body::MAX_BYTES;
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
    let (outbox, messages) = mpsc::channel(256);
    let ServerOptions { defaults, model_flags, .. } = &app.options;
    let (style, schema_in_prompt) = (defaults.style.clone(), defaults.settings.schema_in_prompt);
    let (model, launch) = (runner.model().info.clone(), Launch { flags: model_flags.clone(), style, schema_in_prompt });
    let _ = outbox.send(ServerMessage::Hello { version: protocol::VERSION, model, launch }).await;
    let mut connection = Connection { app, runner, outbox, runs: VecDeque::new() };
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
                        format!("a message, of at most {} MiB, cannot be read: {error}", body::MAX_BYTES >> 20);
                    break connection.refuse(None, validate::refusal(message)).await;
                }
                Some(Ok(Message::Close(_))) | None => break,
            }
        }
        // Dropping the connection cancels its runs. Once each has sent `finished`, the channel closes and the writer
        // ends.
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

struct Connection {
    app: Arc<App>,
    runner: Arc<Runner>,
    outbox: mpsc::Sender<ServerMessage>,
    /// The connection's runs, the oldest first.
    runs: VecDeque<(RunId, Run)>,
}

impl Connection {
    async fn receive(&mut self, text: &str) {
        #[derive(serde::Deserialize)]
        struct Named {
            run: RunId,
        }
        let message = match text.len() {
            ..=body::MAX_BYTES => serde_json::from_str(text).map_err(|error| error.to_string()),
            bytes => Err(format!("it has {bytes} bytes, and the limit is {} MiB", body::MAX_BYTES >> 20)),
        };
        let message = message.map_err(|reason| validate::refusal(format!("this message cannot be read: {reason}")));
        let outcome = message.and_then(|message| self.handle(message));
        if let Err(fault) = outcome {
            self.refuse(serde_json::from_str(text).ok().map(|Named { run }| run), fault).await;
        }
    }

    async fn refuse(&mut self, run: Option<RunId>, fault: Fault) {
        let _ = self.outbox.send(ServerMessage::Error { run, fault }).await;
    }

    fn handle(&mut self, message: ClientMessage) -> Result<(), Fault> {
        let (run, spec) = match message {
            ClientMessage::Start { run, request, prefix, token, paused, trace } => {
                (run, Ok(RunSpec::start(*request, prefix, token, paused, trace)))
            }
            ClientMessage::Fork { run, from, at, token, paused } => {
                (run, self.find(from).and_then(|from| from.fork(at as usize, token, paused)))
            }
            ClientMessage::Replay { run, request, output } => (run, Ok(RunSpec::replay(*request, output))),
            ClientMessage::ReplayHttp { run, body, output } => (run, RunSpec::pasted(&body, &output)),
            ClientMessage::ReplayRecent { run, id } => (run, RunSpec::recent(&self.app, &id)),
            ClientMessage::Pause { run } => return self.find(run)?.command(Command::Pause),
            ClientMessage::Resume { run } => return self.find(run)?.command(Command::Resume),
            ClientMessage::Step { run } => return self.find(run)?.command(Command::Step),
            ClientMessage::Force { run, token } => return self.find(run)?.command(Command::Force(token)),
            ClientMessage::Cancel { run } => return self.find(run).map(Run::cancel),
        };
        if self.find(run).is_ok_and(|run| !run.has_finished()) {
            return Err(validate::refusal(format!("run {run} has not finished; pick another number")));
        }
        self.runs.retain(|&(id, _)| id != run);
        let unfinished = self.runs.iter().filter(|(_, run)| !run.has_finished()).count();
        if unfinished >= MAX_RUNS {
            return Err(Fault::new(
                FaultKind::Busy,
                format!("a connection may have {MAX_RUNS} unfinished runs; cancel one"),
            ));
        }
        if self.runs.len() - unfinished >= MAX_RUNS {
            self.runs.iter().position(|(_, run)| run.has_finished()).and_then(|oldest| self.runs.remove(oldest));
        }
        self.runs.push_back((run, Run::spawn(run, spec, Arc::clone(&self.runner), self.outbox.clone())));
        Ok(())
    }

    fn find(&self, id: RunId) -> Result<&Run, Fault> {
        let found = self.runs.iter().find(|&&(known, _)| known == id).map(|(_, run)| run);
        found.ok_or_else(|| Fault::new(FaultKind::NotFound, format!("there is no run {id} on this connection")))
    }
}
