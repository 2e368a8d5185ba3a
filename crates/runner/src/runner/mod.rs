//! From a request to a stream of events. The command line, the HTTP API and the websocket all go through here.
//!
//! [`Runner::prepare`] does all that can refuse a request: it renders the prompt and compiles the constraint, off the
//! model's thread. [`Runner::submit`] then hands a sequence to the `scheduler`, the one thread that owns the model and
//! steps all live sequences in one batch. In a server, their guides run on `workers`.

mod active;
mod checkpoints;
mod compile;
mod compile_queue;
mod draft;
mod draft_first;
mod generation;
mod healing;
mod metrics;
mod particles;
mod prefill;
mod prepare;
mod prompt;
mod scheduler;
mod sequence;
mod slots;
pub mod validate;
mod workers;

use std::sync::mpsc::Sender;
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::Duration;

use railmask_chat::ChatTemplate;
use railmask_engine::{Compiler, Limits};
use railmask_protocol::{Fault, FaultKind, Request};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::model::{Decoder, Model};
use crate::tasks;
use compile_queue::CompileQueue;
pub use draft::{DraftModel, DraftModelError, Drafting};
pub use generation::{Cancel, Continuation, Done, Event, Generation, GenerationPlan, PresetToken, StepOutput};
pub use metrics::Metrics;
use particles::ParticleRun;
pub use prepare::PreparedRequest;
pub use prompt::PromptText;
pub use scheduler::Scheduler;
use scheduler::{Inbox, Pacing, SchedulerCommand};
use sequence::Sequence;

/// The stack size of each thread that runs the engine, whose limits on nesting assume no less than a main thread's.
pub const STACK_BYTES: usize = 16 << 20;

/// How many candidates a traced step lists, before masking and after.
pub const TRACE_CANDIDATES: usize = 10;

/// Loads the model again on a device that can be trusted, and names that device. It is called at most once, when the
/// first sequence gets logits that are not finite; that sequence, and any later one, then goes on there.
pub type Fallback = Box<dyn FnOnce() -> Result<(Box<dyn Decoder>, String), String> + Send>;

/// How a [`Runner`] works.
pub struct RunnerOptions {
    /// The sequences that may wait for a slot.
    pub queue: usize,
    /// The compiled constraints to keep.
    pub cached_constraints: usize,
    /// The most bytes for constraints, compiles and cached masks. With `None` nothing is refused for its memory.
    pub constraint_memory: Option<usize>,
    /// How long a forward pass over a prompt should take, which is how long a cancel and other streams wait for it.
    /// `None` fills every batch, so that results do not depend on timing.
    pub pass_time: Option<Duration>,
    /// How long the next forward pass waits for the guides of the last one: this, or a quarter of that pass's time if
    /// that is longer. A sequence whose guide is late sits out passes until it is ready. `None` waits for every
    /// guide, so that results do not depend on timing.
    pub guide_wait: Option<Duration>,
    /// How long an output buffers steps before its reader is woken again. Where the model's threads fill the cores,
    /// each waking stalls them all.
    pub stream_interval: Duration,
    /// Whether a reasoning model thinks, for requests that do not say.
    pub think: Option<bool>,
    /// The most tokens of a think block, for requests that do not say.
    pub think_budget: Option<u32>,
    /// Where to go on after logits that are not finite. `None` fails the request.
    pub fallback: Option<Fallback>,
    /// Where draft tokens come from. Their number follows the measured time of passes only if there is a `pass_time`.
    pub drafting: Drafting,
}

impl Default for RunnerOptions {
    fn default() -> Self {
        Self {
            queue: 128,
            cached_constraints: 64,
            constraint_memory: None,
            pass_time: None,
            guide_wait: None,
            stream_interval: Duration::ZERO,
            think: None,
            think_budget: None,
            fallback: None,
            drafting: Drafting::Off,
        }
    }
}

/// A loaded model with its scheduler thread, its queue and its compiler.
pub struct Runner {
    model: Model,
    template: Result<ChatTemplate, Fault>,
    /// Whether the model goes back in a prompt only by checkpoints.
    takes_checkpoints: bool,
    makes_drafts: bool,
    has_draft_model: bool,
    stream_interval: Duration,
    think: Option<bool>,
    think_budget: Option<u32>,
    compiler: Compiler,
    compile_queue: CompileQueue,
    /// One permit, since a second thread that warms constraints would take a core from the model.
    warming: Arc<Semaphore>,
    /// One permit for each slot and each place in the queue. They bound the channel to the scheduler.
    permits: Arc<Semaphore>,
    capacity: usize,
    slots: usize,
    /// One permit for each slot. Outputs with particles wait for these, since between their rounds they would otherwise
    /// take each other's cache.
    particle_slots: Semaphore,
    commands: Sender<SchedulerCommand>,
    scheduler: Mutex<Option<JoinHandle<()>>>,
    metrics: Arc<Metrics>,
}

/// The right to have one sequence being prepared, waiting or running.
pub struct QueuePermit(#[expect(dead_code, reason = "it is held, not read")] Option<OwnedSemaphorePermit>);

impl Runner {
    /// Starts the scheduler's thread.
    pub fn start(model: Model, decoder: Box<dyn Decoder>, options: RunnerOptions) -> Arc<Self> {
        let (runner, scheduler) = Self::new(model, decoder, options);
        *crate::lock(&runner.scheduler) = scheduler::spawn(move || scheduler.run());
        runner
    }

    /// A runner for a host without threads, which gives the scheduler its [turns](Scheduler::turn) itself.
    pub fn new(mut model: Model, decoder: Box<dyn Decoder>, options: RunnerOptions) -> (Arc<Self>, Scheduler) {
        let metrics = Arc::new(Metrics::default());
        let (slots, takes_checkpoints) = (decoder.limits().slots, decoder.checkpoint_limits().is_some());
        let drafting = if decoder.is_recurrent() { Drafting::Off } else { options.drafting };
        let (makes_drafts, has_draft_model) =
            (!matches!(drafting, Drafting::Off), matches!(drafting, Drafting::Model(_)));
        let mut limits = Limits::default();
        limits.cached_constraints = options.cached_constraints;
        limits.memory = options.constraint_memory.unwrap_or(limits.memory);
        limits.is_memory_strict = options.constraint_memory.is_some();
        let compiler = Compiler::new(limits);
        let device = model.info.device.clone();
        let pacing = Pacing { pass_time: options.pass_time, guide_wait: options.guide_wait };
        let (commands, inbox) = Inbox::new();
        let scheduler =
            Scheduler::new(decoder, device, pacing, drafting, options.fallback, Arc::clone(&metrics), inbox);
        let template = model.compile_template();
        model.info.call_format = template.as_ref().ok().map(|template| template.format_name().into());
        let runner = Self {
            template,
            model,
            takes_checkpoints,
            makes_drafts,
            has_draft_model,
            stream_interval: options.stream_interval,
            think: options.think,
            think_budget: options.think_budget,
            compiler,
            compile_queue: CompileQueue::new(),
            warming: Arc::new(Semaphore::new(1)),
            permits: Arc::new(Semaphore::new(slots + options.queue)),
            capacity: slots + options.queue,
            slots,
            particle_slots: Semaphore::new(slots),
            commands,
            scheduler: Mutex::new(None),
            metrics,
        };
        (Arc::new(runner), scheduler)
    }

    /// The model.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Why the model cannot take conversations, if it cannot.
    pub fn chat_fault(&self) -> Option<&Fault> {
        self.template.as_ref().err()
    }

    /// How many sequences are decoded at once.
    pub fn slots(&self) -> usize {
        self.slots
    }

    /// How many sequences may be in flight at once: the slots and the queue together.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// How many sequences are being prepared, waiting or running.
    pub fn in_flight(&self) -> usize {
        self.capacity - self.permits.available_permits()
    }

    /// The compiler of all its constraints.
    pub fn compiler(&self) -> &Compiler {
        &self.compiler
    }

    /// Its counters.
    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    /// A permit for one sequence, unless the queue is full. Take it before `prepare`, so that a full server does no
    /// work for a request.
    pub fn reserve(&self) -> Result<QueuePermit, Fault> {
        Arc::clone(&self.permits).try_acquire_owned().map(Some).map(QueuePermit).map_err(|_| {
            let (slots, queue) = (self.slots, self.capacity - self.slots);
            Fault::new(
                FaultKind::Busy,
                format!("all {slots} slots and {queue} places in the queue are taken; try again"),
            )
        })
    }

    /// Starts one output of a prepared request.
    pub async fn submit(
        self: &Arc<Self>,
        prepared: &Arc<PreparedRequest>,
        plan: GenerationPlan,
        permit: QueuePermit,
    ) -> Result<Generation, Fault> {
        let (generation, sender) = generation::channel(permit, self.stream_interval);
        let (runner, prepared) = (Arc::clone(self), Arc::clone(prepared));
        if prepared.particles() > 1 && plan.continuation == Continuation::Sample {
            tasks::spawn(blocking(move || ParticleRun::new(runner, prepared, plan, sender)).await?.run());
            return Ok(generation);
        }
        let sequence = blocking(move || Sequence::new(&runner, prepared, plan, sender)).await?;
        if sequence.is_over() {
            sequence.hand_over(0);
        } else if self.commands.send(SchedulerCommand::Run(Box::new(sequence))).is_err() {
            return Err(shutting_down());
        }
        Ok(generation)
    }

    /// Reserves, prepares and submits.
    pub async fn generate(self: &Arc<Self>, request: Request, plan: GenerationPlan) -> Result<Generation, Fault> {
        let permit = self.reserve()?;
        self.submit(&self.prepare(request).await?, plan, permit).await
    }

    /// Ends every sequence with an error, waits for the batch and the steps in progress, and frees the model's context.
    pub fn stop(&self) {
        let _ = self.commands.send(SchedulerCommand::Stop);
        if let Some(thread) = crate::lock(&self.scheduler).take() {
            let _ = thread.join();
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.stop();
    }
}

pub fn shutting_down() -> Fault {
    Fault::new(FaultKind::Busy, "the runner is shutting down")
}

fn internal_error() -> Fault {
    Fault::new(FaultKind::Model, "an internal error ended this request; please report it with the runner's log")
}

/// Runs slow work where it holds up neither the model nor other connections.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> Result<T, Fault> + Send + 'static) -> Result<T, Fault> {
    tasks::run_blocking(work).await.unwrap_or_else(|| Err(internal_error()))
}
