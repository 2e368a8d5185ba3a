//! One client's runs, under the messages of [`railmask_protocol`]. The caller carries the messages.
//!
//! Each run has a task of its own. A client that reads slowly holds up only its own runs' tasks, never the scheduler.

mod run;
mod spec;

use std::collections::VecDeque;
use std::sync::Arc;

use railmask_protocol::{ClientMessage, End, Fault, FaultKind, Launch, Request, RunId, ServerMessage, VERSION};
use tokio::sync::mpsc;

use crate::runner::{PresetToken, Runner, validate};
use run::{Command, Run};
use spec::RunSpec;

/// The most bytes of a message.
pub const MAX_MESSAGE_BYTES: usize = 8 << 20;
/// The most unfinished runs on a connection. As many finished ones are remembered, to be forked.
const MAX_RUNS: usize = 64;
const MAX_UNREAD_MESSAGES: usize = 256;

/// Finds an earlier request by its id, with its output so far, and its end if it has one.
pub type FindRecent = Box<dyn Fn(&str) -> Option<(Request, Vec<PresetToken>, Option<End>)> + Send>;

/// Dropping it cancels its runs. Its channel closes once each of them has sent `finished`.
pub struct Connection {
    find_recent: FindRecent,
    runner: Arc<Runner>,
    outbox: mpsc::Sender<ServerMessage>,
    /// The connection's runs, the oldest first.
    runs: VecDeque<(RunId, Run)>,
}

impl Connection {
    /// A connection, and the channel of its messages to the client, of which the first is `hello`.
    pub fn open(runner: Arc<Runner>, launch: Launch, find_recent: FindRecent) -> (Self, mpsc::Receiver<ServerMessage>) {
        let (outbox, messages) = mpsc::channel(MAX_UNREAD_MESSAGES);
        let _ = outbox.try_send(ServerMessage::Hello { version: VERSION, model: runner.model().info.clone(), launch });
        (Self { find_recent, runner, outbox, runs: VecDeque::new() }, messages)
    }

    /// Acts on a message from the client.
    pub async fn receive(&mut self, text: &str) {
        #[derive(serde::Deserialize)]
        struct Named {
            run: RunId,
        }
        let message = match text.len() {
            ..=MAX_MESSAGE_BYTES => serde_json::from_str(text).map_err(|error| error.to_string()),
            bytes => Err(format!("it has {bytes} bytes, and the limit is {} MiB", MAX_MESSAGE_BYTES >> 20)),
        };
        let message = message.map_err(|reason| validate::refusal(format!("this message cannot be read: {reason}")));
        let outcome = message.and_then(|message| self.handle(message));
        if let Err(fault) = outcome {
            self.refuse(serde_json::from_str(text).ok().map(|Named { run }| run), fault).await;
        }
    }

    /// Tells the client that a message had no effect.
    pub async fn refuse(&mut self, run: Option<RunId>, fault: Fault) {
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
            ClientMessage::ReplayRecent { run, id } => (run, RunSpec::recent(&self.find_recent, &id)),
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
