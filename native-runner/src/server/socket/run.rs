//! One run on a websocket.
//!
//! A run is a chain of *legs*, each an ordinary generation that starts from the tokens so far. Pausing cancels the
//! leg, so a paused run holds nothing but its tokens; a step is a leg of one token.

use std::sync::{Arc, Mutex};

use railmask_engine::TokenId;
use railmask_protocol::{End, Fault, FaultKind, FinishReason, Header, RunId, ServerMessage, Timings};
use tokio::sync::{Notify, mpsc};

use super::opening::Opening;
use crate::lock;
use crate::runner::{Cancel, Course, Done, Event, Generation, Given, Prepared, Runner, Taken, Then, validate};

/// The commands that may wait while a run takes a step.
const MAX_WAITING: usize = 256;

pub(super) enum Command {
    Pause,
    Resume,
    Step,
    Force(TokenId),
}

/// What the connection and the run's task both see.
#[derive(Default)]
struct Progress {
    /// The request, and whether it is traced.
    subject: Option<(Arc<Prepared>, bool)>,
    tokens: Vec<TokenId>,
    /// Through this a cancel reaches the scheduler even while the task waits for a slow reader.
    leg: Cancel,
    cancelled: bool,
    finished: bool,
}

#[derive(Default)]
struct Shared {
    progress: Mutex<Progress>,
    /// Wakes the task when it is cancelled between legs.
    cancelled: Notify,
}

/// The connection's hold on a run. Dropping it cancels the run.
pub(super) struct Run {
    shared: Arc<Shared>,
    commands: mpsc::Sender<Command>,
}

impl Run {
    pub fn spawn(
        id: RunId,
        opening: Result<Opening, Fault>,
        runner: Arc<Runner>,
        outbox: mpsc::Sender<ServerMessage>,
    ) -> Self {
        let (shared, (sender, commands)) = (Arc::<Shared>::default(), mpsc::channel(MAX_WAITING));
        let task = Task { id, runner, outbox, commands, shared: Arc::clone(&shared), timings: Timings::default() };
        tokio::spawn(task.run(opening));
        Self { shared, commands: sender }
    }

    pub fn has_finished(&self) -> bool {
        lock(&self.shared.progress).finished
    }

    pub fn command(&self, command: Command) -> Result<(), Fault> {
        match self.commands.try_send(command) {
            Err(mpsc::error::TrySendError::Full(_)) => {
                Err(Fault::new(FaultKind::Busy, format!("{MAX_WAITING} messages are waiting for this run")))
            }
            // It may have finished while the message was on its way, which is nobody's mistake.
            _ => Ok(()),
        }
    }

    pub fn cancel(&self) {
        let mut progress = lock(&self.shared.progress);
        progress.cancelled = true;
        progress.leg.set();
        self.shared.cancelled.notify_one();
    }

    pub fn fork(&self, at: usize, token: Option<TokenId>, paused: bool) -> Result<Opening, Fault> {
        let progress = lock(&self.shared.progress);
        let (prepared, trace) =
            progress.subject.clone().ok_or_else(|| validate::refusal("that run has not started"))?;
        let too_far =
            || validate::refusal(format!("cannot fork at step {at}: that run has {} tokens", progress.tokens.len()));
        Ok(Opening::fork(prepared, progress.tokens.get(..at).ok_or_else(too_far)?.to_vec(), token, paused, trace))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.cancel();
    }
}

struct Task {
    id: RunId,
    runner: Arc<Runner>,
    outbox: mpsc::Sender<ServerMessage>,
    commands: mpsc::Receiver<Command>,
    shared: Arc<Shared>,
    timings: Timings,
}

impl Task {
    async fn run(mut self, opening: Result<Opening, Fault>) {
        let end = self.drive(opening).await.unwrap_or_else(|fault| Done::unstarted(fault).end);
        lock(&self.shared.progress).finished = true;
        self.send(ServerMessage::Finished { run: self.id, end: End { timings: self.timings, ..end } }).await;
    }

    /// The error is a refusal, or `None` for a cancel between legs.
    async fn drive(&mut self, opening: Result<Opening, Fault>) -> Result<End, Option<Fault>> {
        let mut opening = opening?;
        let recorded_end = opening.recorded_end.take();
        let (runner, shared) = (Arc::clone(&self.runner), Arc::clone(&self.shared));
        let begin = async {
            let ticket = runner.reserve()?;
            let (prepared, course) = opening.prepare(&runner).await?;
            Ok::<_, Fault>((runner.submit(&prepared, course.clone(), ticket).await?, prepared, course))
        };
        let (mut generation, prepared, mut course) = tokio::select! {
            biased;
            () = shared.cancelled.notified() => return Err(None),
            begun = begin => begun?,
        };
        let replayed = course.then == Then::End;
        {
            let mut progress = lock(&shared.progress);
            progress.subject = Some((Arc::clone(&prepared), course.candidates.is_some()));
            progress.tokens = course.prefix.clone();
        }
        self.send(ServerMessage::Started {
            run: self.id,
            header: Box::new(Header { replayed, ..prepared.header(&runner) }),
        })
        .await;
        loop {
            let done = self.follow(generation, &mut course).await;
            if done.end.reason != FinishReason::Cancelled {
                return Ok(recorded_end.filter(|_| done.end.fault.is_none()).unwrap_or(done.end));
            }
            if lock(&shared.progress).cancelled {
                return Err(None);
            }
            course.steered = done.steered;
            generation = tokio::select! {
                biased;
                () = shared.cancelled.notified() => return Err(None),
                next = self.next_leg(&prepared, &mut course, replayed) => next.ok_or(None)?,
            };
        }
    }

    /// Passes on a leg's steps, and moves `course` along with them.
    async fn follow(&mut self, mut generation: Generation, course: &mut Course) -> Done {
        {
            let mut progress = lock(&self.shared.progress);
            progress.leg = generation.cancel().clone();
            if progress.cancelled {
                progress.leg.set();
            }
        }
        // Once a pause is certain, commands wait for it; so a client need not wait for `paused` between steps.
        let (mut pausing, mut steps) = (matches!(course.then, Then::PauseAt(_)), 0);
        loop {
            let event = tokio::select! {
                biased;
                Some(command) = self.commands.recv(), if !pausing => {
                    match command {
                        Command::Pause => {
                            pausing = true;
                            generation.cancel().set();
                        }
                        Command::Resume => {}
                        Command::Step | Command::Force(_) => self.refuse(validate::refusal("pause the run first")).await,
                    }
                    continue;
                }
                event = generation.next() => event,
            };
            match event {
                Event::Step(Taken { index, step, text, ends }) => {
                    steps += 1;
                    if !ends {
                        course.prefix.push(step.token.id);
                        lock(&self.shared.progress).tokens.push(step.token.id);
                    }
                    self.send(ServerMessage::Step { run: self.id, index: index as u32, step, text }).await;
                }
                Event::Done(done) => {
                    course.given.drain(..steps.min(course.given.len()));
                    let Timings { prompt_ms, decode_ms, mask_ms, forward_passes } = done.end.timings;
                    self.timings.prompt_ms += prompt_ms;
                    self.timings.decode_ms += decode_ms;
                    self.timings.mask_ms += mask_ms;
                    self.timings.forward_passes += forward_passes;
                    return done;
                }
            }
        }
    }

    /// Says that the run has paused, and waits for a command that can be followed.
    async fn next_leg(&mut self, prepared: &Arc<Prepared>, course: &mut Course, replayed: bool) -> Option<Generation> {
        let paused = ServerMessage::Paused { run: self.id, at: course.prefix.len() as u32 };
        self.send(paused.clone()).await;
        loop {
            let one_step = Then::PauseAt(course.prefix.len() + 1);
            let (then, given) = match self.commands.recv().await? {
                Command::Pause => {
                    self.send(paused.clone()).await;
                    continue;
                }
                Command::Force(_) if replayed => {
                    self.refuse(validate::refusal("a replay keeps to its output; fork it to take another token")).await;
                    continue;
                }
                Command::Force(token) => (one_step, vec![Given::Chosen(token)]),
                Command::Step if !replayed || course.given.len() > 1 => (one_step, course.given.clone()),
                Command::Resume | Command::Step => {
                    (if replayed { Then::End } else { Then::Sample }, course.given.clone())
                }
            };
            let leg = Course { then, given, ..course.clone() };
            let submitted = async { self.runner.submit(prepared, leg.clone(), self.runner.reserve()?).await };
            match submitted.await {
                Ok(generation) => {
                    *course = leg;
                    return Some(generation);
                }
                Err(fault) => self.refuse(fault).await,
            }
        }
    }

    async fn refuse(&self, fault: Fault) {
        self.send(ServerMessage::Error { run: Some(self.id), fault }).await;
    }

    /// If the connection has gone, so has its hold on the run, which is then cancelled.
    async fn send(&self, message: ServerMessage) {
        let _ = self.outbox.send(message).await;
    }
}
