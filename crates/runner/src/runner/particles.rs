//! One output from several [particles](railmask_decode::particles), with the scheduler's ordinary means.
//!
//! The particles are written in *rounds*. In a round each is a sequence that starts from its tokens so far and pauses a
//! few tokens later; between rounds they are resampled. A copy finds its original's tokens in a slot, and so shares
//! that cache. The client gets a step once all particles agree on it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use railmask_decode::confidence;
use railmask_decode::particles::Population;
use railmask_engine::TokenId;
use railmask_protocol::{End, Fault, FinishReason, Step, Timings};
use tokio::sync::mpsc::UnboundedReceiver;
use web_time::Instant;

use super::generation::{Continuation, Done, Event, EventSender, GenerationPlan, StepOutput};
use super::scheduler::SchedulerCommand;
use super::sequence::Sequence;
use super::{PreparedRequest, Runner, blocking, shutting_down};

/// The fewest tokens of a round.
const MIN_ROUND_TOKENS: usize = 8;
/// A round is at least the output so far divided by this. Each begins by taking the guides through that output again,
/// which would otherwise cost its square.
const ROUND_DIVISOR: usize = 16;
/// How often an output that waits for its turn looks whether it has been cancelled.
const CANCEL_POLL_INTERVAL: Duration = Duration::from_millis(20);

/// What is kept of a particle between rounds.
#[derive(Clone, Default)]
struct Path {
    tokens: Vec<TokenId>,
    /// The steps that the client has not been sent.
    unsent: VecDeque<Arc<StepOutput>>,
    /// How it ended, and at which stop string.
    end: Option<(End, Option<String>)>,
}

pub(super) struct ParticleRun {
    runner: Arc<Runner>,
    prepared: Arc<PreparedRequest>,
    /// The client's plan. Its preset tokens are gone after the first round.
    plan: GenerationPlan,
    sender: EventSender,
    /// With confidence, the steps that have been sent.
    measured: Option<Vec<Step>>,
    timings: Timings,
    /// The tokens of the prompt that the first particle found cached.
    cached_tokens: Option<usize>,
}

impl ParticleRun {
    /// Refuses what a single sequence with this plan would be refused for. It calls a guide.
    pub fn new(
        runner: Arc<Runner>,
        prepared: Arc<PreparedRequest>,
        plan: GenerationPlan,
        sender: EventSender,
    ) -> Result<Self, Fault> {
        let trial = GenerationPlan { particle: Some(0), candidates: Some(0), ..plan.clone() };
        Sequence::new(&runner, Arc::clone(&prepared), trial, sender.child().1)?;
        let measured = (prepared.request.settings.confidence && plan.prefix.is_empty()).then(Vec::new);
        Ok(Self { runner, prepared, plan, sender, measured, timings: Timings::default(), cached_tokens: None })
    }

    /// Writes the output, and sends its events.
    pub async fn run(mut self) {
        let mut done = self.write().await.unwrap_or_else(Done::unstarted);
        (done.end.timings, done.cached_tokens) = (self.timings, self.cached_tokens.unwrap_or(0));
        self.runner.metrics.count_output(done.end.reason);
        self.sender.close(done);
    }

    /// The error is a particle's fault, or `None` for a cancel.
    async fn write(&mut self) -> Result<Done, Option<Fault>> {
        let (runner, prepared) = (Arc::clone(&self.runner), Arc::clone(&self.prepared));
        let PreparedRequest { request, composition, .. } = &*prepared;
        let count = prepared.particles();
        let width = count.min(runner.slots);
        let mut turn = std::pin::pin!(runner.particle_slots.acquire_many(width as u32));
        let _turn = loop {
            match crate::tasks::timeout(CANCEL_POLL_INTERVAL, &mut turn).await {
                Some(turn) => break turn,
                None => self.check_cancel()?,
            }
        };

        let path = Path { tokens: self.plan.prefix.clone(), ..Path::default() };
        let mut population = Population::new(count, path, &request.settings, self.plan.seed(&request.settings));
        population.particles.iter_mut().for_each(|particle| particle.is_steered = self.plan.steered);
        let (mut len, start) = (self.plan.prefix.len() + self.plan.preset.len(), Instant::now());
        while population.particles.iter().any(|particle| particle.path.end.is_none()) {
            let copies = population.resample();
            self.send_agreed(&mut population);
            // Copies go last, so that they get the slots of the particles that were dropped.
            let mut open = Vec::from_iter((0..count).filter(|&index| population.particles[index].path.end.is_none()));
            open.sort_by_key(|index| copies.contains(index));
            len += MIN_ROUND_TOKENS.max(len / ROUND_DIVISOR);
            for indices in open.chunks(width) {
                self.extend(&mut population, indices, len).await?;
                self.timings.decode_ms = start.elapsed().as_micros() as f64 / 1000.0 - self.timings.prompt_ms;
            }
            self.plan.preset.clear();
        }

        let picked = population.pick();
        picked.path.unsent.into_iter().for_each(|output| self.send(output));
        let (end, stop) = picked.path.end.ok_or(None)?;
        let values = |steps: &Vec<Step>| confidence::of_values(steps, request.constraint.as_ref(), composition);
        let confidence = self.measured.as_ref().map(|steps| confidence::to_json(&values(steps), &[]));
        Ok(Done { end, steered: picked.is_steered, stop, confidence, ..Done::unstarted(None) })
    }

    fn check_cancel(&self) -> Result<(), Option<Fault>> {
        if self.sender.cancel().is_set() { Err(None) } else { Ok(()) }
    }

    /// Writes the particles at `indices` on until each has `len` tokens or has ended. None is left running on an error.
    async fn extend(
        &mut self,
        population: &mut Population<Path>,
        indices: &[usize],
        len: usize,
    ) -> Result<(), Option<Fault>> {
        let plan = |&index: &usize| GenerationPlan {
            choice: self.plan.choice,
            particle: Some(index),
            prefix: population.particles[index].path.tokens.clone(),
            steered: population.particles[index].is_steered,
            preset: self.plan.preset.clone(),
            continuation: Continuation::PauseAt(len),
            candidates: self.plan.candidates.or(Some(0)),
            // How likely the model was to stop is a part of the weight.
            end_step: true,
        };
        let receivers = self.start(indices.iter().map(plan).collect()).await?;
        let (mut fault, mut passes) = (None, 0);
        for (&index, mut events) in indices.iter().zip(receivers) {
            let particle = &mut population.particles[index];
            let done = loop {
                match events.recv().await {
                    Some(Event::Step(output)) => {
                        particle.logprob += output.step.odds.as_ref().map_or(0.0, |odds| f64::from(odds.logprob));
                        particle.path.tokens.push(output.step.token.id);
                        particle.path.unsent.push_back(Arc::new(output));
                    }
                    Some(Event::Done(done)) => break done,
                    None => break Done::unstarted(Some(shutting_down())),
                }
            };
            if self.cached_tokens.is_none() {
                (self.cached_tokens, self.timings.prompt_ms) = (Some(done.cached_tokens), done.end.timings.prompt_ms);
            }
            self.timings.mask_ms += done.end.timings.mask_ms;
            passes = passes.max(done.end.timings.forward_passes);
            fault = fault.or(done.end.fault.clone());
            (particle.log_weight, particle.is_steered) = (particle.log_weight + done.log_weight, done.steered);
            particle.path.end = (done.end.reason != FinishReason::Cancelled).then_some((done.end, done.stop));
        }
        self.timings.forward_passes += passes;
        if fault.is_some() { Err(fault) } else { self.check_cancel() }
    }

    /// Starts a sequence for each plan, all at once, so that they share their batches from the first on.
    async fn start(&self, plans: Vec<GenerationPlan>) -> Result<Vec<UnboundedReceiver<Event>>, Fault> {
        let (receivers, senders): (Vec<_>, Vec<_>) = plans.iter().map(|_| self.sender.child()).unzip();
        let (runner, prepared) = (Arc::clone(&self.runner), Arc::clone(&self.prepared));
        let sequences = blocking(move || {
            let sequence = |(plan, sender)| Sequence::new(&runner, Arc::clone(&prepared), plan, sender);
            plans.into_iter().zip(senders).map(sequence).collect::<Result<Vec<_>, _>>()
        });
        let sent = self.runner.commands.send(SchedulerCommand::RunTogether(sequences.await?));
        sent.map(|()| receivers).map_err(|_| shutting_down())
    }

    /// Sends the steps that every particle has, since the output will have them whichever is picked.
    fn send_agreed(&mut self, population: &mut Population<Path>) {
        let is_same = |a: &StepOutput, b: &StepOutput| {
            (a.step.token.id, a.step.kind, &a.text) == (b.step.token.id, b.step.kind, &b.text)
        };
        while let Some(next) = population.particles[0].path.unsent.front().cloned()
            && population.particles.iter().all(|it| it.path.unsent.front().is_some_and(|own| is_same(own, &next)))
        {
            population.particles.iter_mut().for_each(|particle| drop(particle.path.unsent.pop_front()));
            self.send(next);
        }
        self.sender.flush();
    }

    fn send(&mut self, output: Arc<StepOutput>) {
        let mut output = Arc::unwrap_or_clone(output);
        self.measured.iter_mut().for_each(|steps| steps.push(output.step.clone()));
        output.step.odds.take_if(|_| self.plan.candidates.is_none());
        self.sender.buffer(output);
    }
}
