//! One run on a websocket.
//!
//! A run is a chain of ordinary generations, each of which starts from the tokens so far. Pausing cancels the current
//! generation, so a paused run holds nothing but its tokens; a step is a generation of one token.

use std::sync::{Arc, Mutex};

use railmask_engine::TokenId;
use railmask_protocol::{End, Fault, FaultKind, FinishReason, RunId, ServerMessage, Timings};
use tokio::sync::{Notify, mpsc};

use super::spec::RunSpec;
use crate::lock;
use crate::runner::{
    Cancel, Continuation, Done, Event, Generation, GenerationPlan, PreparedRequest, PresetToken, Runner, StepOutput,
    validate,
};

/// The most commands that may be queued while a run takes a step.
const MAX_QUEUED_COMMANDS: usize = 256;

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
    request: Option<(Arc<PreparedRequest>, bool)>,
    tokens: Vec<TokenId>,
    /// Cancels the current generation. It reaches the scheduler even while the task waits for a slow reader.
    cancel_generation: Cancel,
    cancelled: bool,
    finished: bool,
}

#[derive(Default)]
struct Shared {
    progress: Mutex<Progress>,
    /// Wakes the task when the run is cancelled between two generations.
    cancelled: Notify,
}

/// The connection's handle to a run. Dropping it cancels the run.
pub(super) struct Run {
    shared: Arc<Shared>,
    commands: mpsc::Sender<Command>,
}

impl Run {
    pub fn spawn(
        id: RunId,
        spec: Result<RunSpec, Fault>,
        runner: Arc<Runner>,
        outbox: mpsc::Sender<ServerMessage>,
    ) -> Self {
        let (shared, (sender, commands)) = (Arc::<Shared>::default(), mpsc::channel(MAX_QUEUED_COMMANDS));
        let task = Task { id, runner, outbox, commands, shared: Arc::clone(&shared), timings: Timings::default() };
        crate::tasks::spawn(task.run(spec));
        Self { shared, commands: sender }
    }

    pub fn has_finished(&self) -> bool {
        lock(&self.shared.progress).finished
    }

    pub fn command(&self, command: Command) -> Result<(), Fault> {
        match self.commands.try_send(command) {
            Err(mpsc::error::TrySendError::Full(_)) => {
                Err(Fault::new(FaultKind::Busy, format!("{MAX_QUEUED_COMMANDS} messages are waiting for this run")))
            }
            // The run may have finished while the message was on its way, which is not an error.
            _ => Ok(()),
        }
    }

    pub fn cancel(&self) {
        let mut progress = lock(&self.shared.progress);
        progress.cancelled = true;
        progress.cancel_generation.set();
        self.shared.cancelled.notify_one();
    }

    pub fn fork(&self, at: usize, token: Option<TokenId>, paused: bool) -> Result<RunSpec, Fault> {
        let progress = lock(&self.shared.progress);
        let (prepared, trace) =
            progress.request.clone().ok_or_else(|| validate::refusal("that run has not started"))?;
        let too_far = || {
            validate::refusal(format!("cannot fork after {at} tokens: that run has {} tokens", progress.tokens.len()))
        };
        Ok(RunSpec::fork(prepared, progress.tokens.get(..at).ok_or_else(too_far)?.to_vec(), token, paused, trace))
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
    async fn run(mut self, spec: Result<RunSpec, Fault>) {
        let end = self.drive(spec).await.unwrap_or_else(|fault| Done::unstarted(fault).end);
        lock(&self.shared.progress).finished = true;
        self.send(ServerMessage::Finished { run: self.id, end: End { timings: self.timings, ..end } }).await;
    }

    /// Runs generations until the run ends. The error is a refusal, or `None` for a cancel between two generations.
    async fn drive(&mut self, spec: Result<RunSpec, Fault>) -> Result<End, Option<Fault>> {
        let mut spec = spec?;
        let recorded_end = spec.recorded_end.take();
        let (runner, shared) = (Arc::clone(&self.runner), Arc::clone(&self.shared));
        let begin = async {
            let permit = runner.reserve()?;
            let (prepared, plan, header) = spec.prepare(&runner).await?;
            Ok::<_, Fault>((runner.submit(&prepared, plan.clone(), permit).await?, prepared, plan, header))
        };
        let (mut generation, prepared, mut plan, header) = tokio::select! {
            biased;
            () = shared.cancelled.notified() => return Err(None),
            begun = begin => begun?,
        };
        let replayed = header.replayed;
        {
            let mut progress = lock(&shared.progress);
            progress.request = Some((Arc::clone(&prepared), plan.candidates.is_some()));
            progress.tokens = plan.prefix.clone();
        }
        self.expose_to_cancel(&generation);
        self.send(ServerMessage::Started { run: self.id, header: Box::new(header) }).await;
        loop {
            let done = self.forward_steps(generation, &mut plan).await;
            if done.end.reason != FinishReason::Cancelled {
                return Ok(recorded_end.filter(|_| done.end.fault.is_none()).unwrap_or(done.end));
            }
            if lock(&shared.progress).cancelled {
                return Err(None);
            }
            plan.steered = done.steered;
            generation = tokio::select! {
                biased;
                () = shared.cancelled.notified() => return Err(None),
                next = self.next_generation(&prepared, &mut plan, replayed) => next.ok_or(None)?,
            };
            self.expose_to_cancel(&generation);
        }
    }

    /// Lets a cancel of the run reach `generation`. This comes before any message is sent, since sending may wait.
    fn expose_to_cancel(&self, generation: &Generation) {
        let mut progress = lock(&self.shared.progress);
        progress.cancel_generation = generation.cancel().clone();
        if progress.cancelled {
            progress.cancel_generation.set();
        }
    }

    /// Sends a generation's steps to the client, and moves `plan` along with them.
    async fn forward_steps(&mut self, mut generation: Generation, plan: &mut GenerationPlan) -> Done {
        // Once a pause is certain, commands wait for it; so a client need not wait for `paused` between steps.
        let (mut pausing, mut steps) = (matches!(plan.continuation, Continuation::PauseAt(_)), 0);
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
                Event::Step(StepOutput { index, step, text, ends }) => {
                    steps += 1;
                    if !ends {
                        plan.prefix.push(step.token.id);
                        lock(&self.shared.progress).tokens.push(step.token.id);
                    }
                    self.send(ServerMessage::Step { run: self.id, index: index as u32, step, text }).await;
                }
                Event::Done(done) => {
                    plan.preset.drain(..steps.min(plan.preset.len()));
                    self.timings += done.end.timings;
                    return done;
                }
            }
        }
    }

    /// Tells the client that the run has paused, and starts the next generation on the first command that can be
    /// followed.
    async fn next_generation(
        &mut self,
        prepared: &Arc<PreparedRequest>,
        plan: &mut GenerationPlan,
        replayed: bool,
    ) -> Option<Generation> {
        let paused = ServerMessage::Paused { run: self.id, at: plan.prefix.len() as u32 };
        self.send(paused.clone()).await;
        loop {
            let one_step = Continuation::PauseAt(plan.prefix.len() + 1);
            let (continuation, preset) = match self.commands.recv().await? {
                Command::Pause => {
                    self.send(paused.clone()).await;
                    continue;
                }
                Command::Force(_) if replayed => {
                    self.refuse(validate::refusal("a replay keeps to its output; fork it to take another token")).await;
                    continue;
                }
                Command::Force(token) => (one_step, vec![PresetToken::Chosen(token)]),
                Command::Step if !replayed || plan.preset.len() > 1 => (one_step, plan.preset.clone()),
                Command::Resume | Command::Step => {
                    (if replayed { Continuation::End } else { Continuation::Sample }, plan.preset.clone())
                }
            };
            let next_plan = GenerationPlan { continuation, preset, ..plan.clone() };
            let submitted = async { self.runner.submit(prepared, next_plan.clone(), self.runner.reserve()?).await };
            match submitted.await {
                Ok(generation) => {
                    *plan = next_plan;
                    return Some(generation);
                }
                Err(fault) => self.refuse(fault).await,
            }
        }
    }

    async fn refuse(&self, fault: Fault) {
        self.send(ServerMessage::Error { run: Some(self.id), fault }).await;
    }

    /// Sends a message to the client. A failure is ignored: the connection has gone, which cancels the run.
    async fn send(&self, message: ServerMessage) {
        let _ = self.outbox.send(message).await;
    }
}
