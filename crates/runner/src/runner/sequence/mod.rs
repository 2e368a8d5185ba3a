//! The state of one output being generated: which token comes next, and when it is over.
//!
//! A sequence holds all its own state and none of the model's. So it can lose its slot at any moment, and go on in
//! another slot or on another device once its tokens have been read again.
//!
//! **Invariant: only [`Sequence::new`], [`Sequence::process_logits`] and [`Sequence::take_draw`] call a guide.** A
//! guide can be slow, and the scheduler calls every other method on the model's thread, or waits for it.

mod ahead;
mod drafts;
mod scoring;
mod step;
mod whole_words;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use railmask_chat::TextStream;
use railmask_decode::confidence;
use railmask_decode::options::{OptionFinder, OptionProbabilities};
use railmask_engine::{Guide, GuideError, TokenId, TokenKind, Vocabulary};
use railmask_protocol::{End, Fault, FaultKind, FinishReason, Settings, Step, StepKind, Timings};
use serde_json::Value;
use web_time::Instant;

use super::generation::{Cancel, Continuation, Done, EventSender, GenerationPlan, PresetToken, StepOutput};
use super::{Metrics, PreparedRequest, Runner, validate};
use crate::sampling::{self, BadLogits, OddsMeter, Sampler};
pub(super) use ahead::Draw;
use ahead::FilledMask;
use drafts::SequenceDrafts;
use scoring::Scoring;

/// Where a token came from.
#[derive(Clone, Copy)]
enum Origin {
    Sampled { steered: bool },
    Forced,
    Preset(PresetToken),
}

/// Why a step was not taken.
#[derive(Debug, thiserror::Error)]
enum StepError {
    #[error(transparent)]
    Logits(#[from] BadLogits),
    #[error(transparent)]
    Guide(#[from] GuideError),
}

pub(super) struct Sequence {
    prepared: Arc<PreparedRequest>,
    vocabulary: Vocabulary,
    metrics: Arc<Metrics>,
    sender: EventSender,
    continuation: Continuation,
    end_step: bool,
    /// The most tokens that the model can hold.
    context: usize,

    /// The prompt, the output, and then the tokens that are known to come next.
    tokens: Vec<TokenId>,
    /// The origin of each token at the end of `tokens` that is not yet part of the output. Such a token waits only for
    /// the logits that give its odds, so without a meter none stays here.
    pending: VecDeque<Origin>,
    preset: Vec<PresetToken>,
    /// The rest of the run of forced tokens that the replayed tokens are matching.
    expected: VecDeque<TokenId>,

    guide: Option<Guide>,
    mask: Vec<u32>,
    /// The way back for `guide` and `mask`, while another thread has them to fill the next mask.
    lent: Option<Receiver<FilledMask>>,
    /// How filling the next step's mask went, if `mask` holds that already.
    filled_ahead: Option<Result<(), GuideError>>,
    drafts: SequenceDrafts,
    sampler: Sampler,
    meter: Option<OddsMeter>,
    /// Whether the client asked for the odds. Otherwise they are measured only for confidence.
    sends_odds: bool,
    /// With confidence, the steps so far; and once the output is over, what they come to.
    measured: Option<Vec<Step>>,
    confidence: Option<Value>,
    finder: Option<Box<OptionFinder>>,
    scoring: Scoring,
    /// The options of the values that have been scored.
    options: Vec<OptionProbabilities>,
    /// Of a particle: the logarithm of the weight of its steps here.
    log_weight: Option<f64>,
    text: TextStream,
    /// The latest step. It is sent once it is known whether it is the last, which carries the text that was held back.
    unsent: Option<StepOutput>,
    steered: bool,
    ending: Option<(FinishReason, Option<Fault>)>,
    /// The sequence has ended, with an output that satisfies its guide.
    ended_complete: bool,

    admitted: Option<Instant>,
    first_logits: Option<Instant>,
    mask_time: Duration,
    forward_passes: u32,
    cached_tokens: usize,
}

impl Sequence {
    /// Creates a sequence and advances it as far as it goes without the model, which may be to its end.
    pub fn new(
        runner: &Runner,
        prepared: Arc<PreparedRequest>,
        plan: GenerationPlan,
        sender: EventSender,
    ) -> Result<Self, Fault> {
        let (vocabulary, settings) = (&runner.model.vocabulary, &prepared.request.settings);
        let outside = plan.prefix.iter().copied().chain(plan.preset.iter().map(|preset| preset.token()));
        validate::tokens("the output", outside, vocabulary.len())?;
        if plan.prefix.len() > prepared.limit {
            let message = format!("the prefix has {} tokens, and the limit is {}", plan.prefix.len(), prepared.limit);
            return Err(Fault::new(FaultKind::Budget, message));
        }
        let guide = prepared.guide();
        // A pause would lose the rest of an option that has been picked.
        let scores = prepared.request.scores_options() && plan.continuation == Continuation::Sample;
        let finder = guide.as_ref().zip(prepared.request.constraint.as_ref()).filter(|_| scores);
        let finder = finder.and_then(|(guide, it)| OptionFinder::new(guide, vocabulary, it, &prepared.composition));
        let candidates = plan.candidates.or((settings.confidence || finder.is_some()).then_some(0));
        let seed = plan.seed(settings);
        let sampler = match plan.particle {
            Some(index) => Sampler::for_particle(settings, seed, index),
            None => Sampler::new(settings, seed),
        };
        let mut sequence = Self {
            continuation: plan.continuation,
            end_step: plan.end_step,
            context: runner.model.info.context as usize,
            tokens: prepared.prompt.clone(),
            preset: plan.preset,
            guide,
            mask: sampling::full_mask(vocabulary.len()),
            sampler: sampler.banning(&runner.model.suppressed),
            meter: candidates.map(|candidates| OddsMeter::new(vocabulary, candidates)),
            sends_odds: plan.candidates.is_some(),
            measured: (settings.confidence && plan.prefix.is_empty() && plan.particle.is_none()).then(Vec::new),
            log_weight: plan.particle.map(|_| 0.0),
            finder: finder.map(Box::new),
            steered: plan.steered,
            ..Self::blank(&prepared, vocabulary, &runner.metrics, sender)
        };
        for token in plan.prefix {
            if sequence.is_over() {
                return Ok(sequence);
            }
            if sequence.is_end(token) {
                return Err(validate::refusal(format!("the prefix holds the end token {token}; leave it out")));
            }
            sequence.advance(token)?;
            sequence.tokens.push(token);
            sequence.decode_token(token);
        }
        sequence.check_start()?;
        sequence.advance_without_logits();
        sequence.start_drafting(runner, seed);
        Ok(sequence)
    }

    /// A sequence with no tokens and no guide.
    fn blank(
        prepared: &Arc<PreparedRequest>,
        vocabulary: &Vocabulary,
        metrics: &Arc<Metrics>,
        sender: EventSender,
    ) -> Self {
        Self {
            prepared: Arc::clone(prepared),
            vocabulary: vocabulary.clone(),
            metrics: Arc::clone(metrics),
            sender,
            continuation: Continuation::Sample,
            end_step: false,
            context: 0,
            tokens: Vec::new(),
            pending: VecDeque::new(),
            preset: Vec::new(),
            expected: VecDeque::new(),
            guide: None,
            mask: Vec::new(),
            lent: None,
            filled_ahead: None,
            drafts: SequenceDrafts::default(),
            sampler: Sampler::new(&Settings::default(), 0),
            meter: None,
            sends_odds: false,
            measured: None,
            confidence: None,
            finder: None,
            scoring: Scoring::None,
            options: Vec::new(),
            log_weight: None,
            text: prepared.text_stream(),
            unsent: None,
            steered: false,
            ending: None,
            ended_complete: false,
            admitted: None,
            first_logits: None,
            mask_time: Duration::ZERO,
            forward_passes: 0,
            cached_tokens: 0,
        }
    }

    /// Checks that a token that the user chose is allowed, and that after it, or after the prefix, a valid ending still
    /// fits the budget.
    fn check_start(&mut self) -> Result<(), Fault> {
        let (output_len, limit) = (self.output_len(), self.prepared.limit);
        let budget = self.prepared.is_constrained() && self.prepared.request.settings.budget;
        let Some(guide) = &mut self.guide else { return Ok(()) };
        let fits = match self.preset.first() {
            Some(&PresetToken::Chosen(token)) if !guide.allows(token) => return Err(self.rejection(token)),
            Some(&PresetToken::Chosen(token)) => guide.fits(token),
            None if budget && output_len > 0 => output_len + guide.finishing_tokens().len() <= limit,
            _ => true,
        };
        let message = || format!("after that token no valid output fits the limit of {limit} tokens");
        if fits {
            Ok(())
        } else {
            Err(Fault { step: Some(output_len as u32), ..Fault::new(FaultKind::Budget, message()) })
        }
    }

    /// All the tokens that the model is to read.
    pub fn tokens(&self) -> &[TokenId] {
        // The token before a pause is left for the generation that resumes. Recurrent state cannot be rewound, so it
        // could not give that token's logits a second time.
        let pauses = self.continuation == Continuation::PauseAt(self.tokens.len() - self.prompt_len());
        &self.tokens[..self.tokens.len() - usize::from(pauses && !self.pending.is_empty())]
    }

    /// The position of the token after which logits are next needed. They are needed after each later one too.
    pub fn first_logits_at(&self) -> usize {
        self.tokens.len() - self.pending.len() - 1
    }

    pub fn prompt_len(&self) -> usize {
        self.prepared.prompt.len()
    }

    pub fn branch_points(&self) -> &[usize] {
        if let Scoring::Probe(probe) = &self.scoring { &probe.branch_point } else { &self.prepared.branch_points }
    }

    /// The length of the output, which is the index of the next step.
    pub fn output_len(&self) -> usize {
        self.first_logits_at() + 1 - self.prompt_len()
    }

    /// Whether the sequence has ended, been cancelled, or been suspended. It is then to [hand over](Self::hand_over).
    pub fn is_over(&self) -> bool {
        self.ending.is_some() || self.cancel().is_set() || matches!(self.scoring, Scoring::Suspended(_))
    }

    /// Whether the sequence has had a slot before, or stands in for one that has.
    pub fn has_begun(&self) -> bool {
        self.admitted.is_some() || (self.log_weight.is_some() && self.output_len() > 0)
    }

    pub fn cancel(&self) -> &Cancel {
        self.sender.cancel()
    }

    pub fn has_guide(&self) -> bool {
        self.guide.is_some() || self.lent.is_some()
    }

    /// Notes that the sequence has got a slot that already holds `cached` of its tokens.
    pub fn admit(&mut self, cached: usize) {
        if self.admitted.is_none() {
            self.admitted = Some(Instant::now());
            self.cached_tokens = cached.min(self.prompt_len());
        }
    }

    /// Sends the buffered steps. Call it when the sequence may take no more steps for a while.
    pub fn flush(&mut self) {
        self.sender.flush();
    }

    pub fn count_pass(&mut self) {
        self.forward_passes += 1;
    }

    /// The logits of the vocabulary's tokens. A model's output layer may be padded past its vocabulary.
    pub fn row<'a>(&self, logits: &'a [f32]) -> &'a [f32] {
        &logits[..self.vocabulary.len()]
    }

    /// Takes every step that needs no logits, until the sequence ends or the model is needed.
    fn advance_without_logits(&mut self) {
        while self.ending.is_none() {
            if self.pending.is_empty() {
                self.queue_known_tokens();
            }
            let (Some(&origin), None) = (self.pending.front(), &self.meter) else { break };
            let step = self.new_step(self.tokens[self.first_logits_at() + 1], origin);
            self.commit(step);
        }
        if self.ending.is_none()
            && let Some(output) = self.unsent.take()
        {
            self.sender.buffer(output);
        }
        self.ended_complete = self.ending.is_some() && self.guide.as_ref().is_some_and(Guide::is_complete);
        if let Some(steps) = self.measured.take_if(|_| self.ending.is_some()) {
            let PreparedRequest { request, composition, .. } = &*self.prepared;
            let values = confidence::of_values(&steps, request.constraint.as_ref(), composition);
            self.confidence = Some(confidence::to_json(&values, &self.options));
        }
        self.sender.flush_if_due();
    }

    /// Ends the sequence if it is over. Otherwise queues the preset tokens, or else the forced ones, as pending.
    fn queue_known_tokens(&mut self) {
        let (output_len, start) = (self.output_len(), Instant::now());
        let mut room = self.prepared.limit - output_len;
        let must_end = self.guide.as_mut().is_some_and(Guide::must_end);
        let no_more = self.preset.is_empty() && self.continuation == Continuation::End;
        // Where a bound may have ended the output, only the model's logits tell whether it had more to write.
        let at_bound = must_end && self.guide.as_mut().is_some_and(Guide::ends_at_bound);
        let shows_end = self.end_step || !self.preset.is_empty() || at_bound || (must_end && self.weighs_end());
        if must_end && ((room == 0 && !at_bound) || no_more || !shows_end) {
            self.finish_complete();
        } else if room == 0 && !must_end {
            // Free text around tool calls is valid at any point, but text that the limit stopped still counts as cut.
            let closed = self.prepared.request.settings.budget && self.guide.as_ref().is_some_and(Guide::is_complete);
            self.steered |= closed && !self.prepared.has_free_text();
            self.ending = Some((FinishReason::Length, None));
        } else if no_more && self.guide.as_ref().is_none_or(Guide::is_complete) {
            self.finish_complete();
        } else if no_more {
            self.ending = Some((FinishReason::Length, None));
        } else if matches!(self.continuation, Continuation::PauseAt(at) if at <= output_len) {
            self.ending = Some((FinishReason::Cancelled, None));
        } else {
            if let Continuation::PauseAt(at) = self.continuation {
                room = room.min(at - output_len);
            }
            let preset = self.preset.drain(..room.min(self.preset.len()));
            let mut next: Vec<_> = preset.map(|preset| (preset.token(), Origin::Preset(preset))).collect();
            if next.is_empty() {
                next.extend(self.forced().into_iter().take(room).map(|token| (token, Origin::Forced)));
            }
            self.tokens.extend(next.iter().map(|&(token, _)| token));
            self.pending.extend(next.iter().map(|&(_, origin)| origin));
        }
        if self.guide.is_some() {
            self.mask_time += start.elapsed();
        }
    }

    /// Whether the confidence of the answer counts its end token. JSON other than a number shows its end by itself.
    fn weighs_end(&self) -> bool {
        let Some(steps) = &self.measured else { return false };
        let in_number = steps.last().and_then(|step| step.token.bytes.0.last()).is_some_and(u8::is_ascii_digit);
        in_number || !railmask_decode::is_json(self.prepared.request.constraint.as_ref())
    }

    fn forced(&mut self) -> Vec<TokenId> {
        let guide = self.guide.as_mut().filter(|_| self.prepared.request.settings.forced_tokens);
        guide.map(Guide::forced_tokens).unwrap_or_default()
    }

    /// The record of the next step, without the parts that need logits.
    fn new_step(&mut self, token: TokenId, origin: Origin) -> Step {
        let kind = match origin {
            Origin::Sampled { steered: true } | Origin::Preset(PresetToken::Steered(_)) => StepKind::Steered,
            Origin::Forced => StepKind::Forced,
            Origin::Preset(PresetToken::Replayed(_)) => {
                if self.expected.is_empty() {
                    self.expected = self.forced().into();
                }
                if self.expected.front() == Some(&token) { StepKind::Forced } else { StepKind::Free }
            }
            Origin::Sampled { .. } | Origin::Preset(PresetToken::Chosen(_)) => StepKind::Free,
        };
        if self.expected.pop_front() != Some(token) {
            self.expected.clear();
        }
        let chosen = matches!(origin, Origin::Preset(PresetToken::Chosen(_)));
        Step { token: sampling::describe(&self.vocabulary, token), kind, chosen, odds: None, cut: None }
    }

    /// Makes the first pending token part of the output.
    fn commit(&mut self, mut step: Step) {
        let (token, index) = (step.token.id, self.output_len());
        if let Err(fault) = self.advance(token) {
            return self.fail(fault);
        }
        // Closing a think block at its budget does not limit the answer, so it does not count as steering the output.
        self.steered |= step.kind == StepKind::Steered && !self.is_thinking();
        self.pending.pop_front();
        let ends = self.is_end(token);
        let text = if ends { String::new() } else { self.decode_token(token) };
        if ends || self.text.has_stopped() {
            self.finish_complete();
        }
        self.metrics.generated_tokens.add(usize::from(!ends));
        self.metrics.forced_tokens.add(usize::from(!ends && step.kind == StepKind::Forced));
        self.measured.iter_mut().for_each(|steps| steps.push(step.clone()));
        step.odds.take_if(|_| !self.sends_odds);
        if let Some(earlier) = self.unsent.replace(StepOutput { index, step, text, ends }) {
            self.sender.buffer(earlier);
        }
    }

    /// Every token passes the guide here, wherever it came from, before any client sees it.
    fn advance(&mut self, token: TokenId) -> Result<(), Fault> {
        if let Some(guide) = &mut self.guide {
            let start = Instant::now();
            let advanced =
                guide.advance(token).and_then(|()| self.finder.iter_mut().try_for_each(|it| it.advance(token)));
            self.mask_time += start.elapsed();
            advanced.map_err(|error| match error {
                GuideError::NotAllowed { .. } => self.rejection(token),
                other => self.guide_fault(&other),
            })?;
        }
        self.sampler.record(token);
        Ok(())
    }

    /// The fault for a guide that could not fill a mask or take a token, as when a step needs too much work.
    fn guide_fault(&self, error: &GuideError) -> Fault {
        let step = self.output_len();
        let message = format!("the constraint cannot be enforced at step {}: {error}", step + 1);
        Fault { step: Some(step as u32), ..Fault::new(FaultKind::Constraint, message) }
    }

    fn rejection(&self, token: TokenId) -> Fault {
        let (step, rejection) = (self.output_len(), self.guide.as_ref().and_then(|guide| guide.why_not(token)));
        let text = String::from_utf8_lossy(self.vocabulary.bytes(token).unwrap_or_default());
        let reason = rejection.as_ref().map_or(String::new(), |rejection| format!(": {rejection}"));
        let message = format!("token {token} ({text:?}) is not allowed at step {}{reason}", step + 1);
        Fault {
            step: Some(step as u32),
            rejection: rejection.map(Box::new),
            ..Fault::new(FaultKind::Rejected, message)
        }
    }

    fn is_end(&self, token: TokenId) -> bool {
        self.vocabulary.kind(token) == Some(TokenKind::End)
            || self.prepared.request.settings.stop_tokens.contains(&token)
    }

    /// The text that a token adds. A control token is text only where a constraint, or a marker of the reply, names it.
    fn decode_token(&mut self, token: TokenId) -> String {
        let bytes = self.vocabulary.bytes(token).unwrap_or_default();
        let shown = self.vocabulary.kind(token) == Some(TokenKind::Ordinary)
            || self.guide.is_some()
            || self.prepared.is_marker(bytes);
        self.text.push(if shown { bytes } else { &[] })
    }

    fn is_thinking(&self) -> bool {
        let Some(think) = &self.prepared.composition.thinking else { return false };
        let output = self.tokens[self.prompt_len()..=self.first_logits_at()].iter();
        let bytes: Vec<u8> = output.filter_map(|&token| self.vocabulary.bytes(token)).flatten().copied().collect();
        let text = String::from_utf8_lossy(&bytes);
        think.open.as_ref().is_none_or(|open| text.trim_start().starts_with(open)) && !text.contains(&think.close)
    }

    fn finish_complete(&mut self) {
        self.ending = Some((if self.steered { FinishReason::Length } else { FinishReason::Stop }, None));
    }

    pub fn fail(&mut self, fault: Fault) {
        self.ending.get_or_insert((FinishReason::Error, Some(fault)));
    }

    /// Sends the last events. A sequence that had not ended was cancelled.
    fn close(mut self) {
        let (reason, fault) = self.ending.take().unwrap_or((FinishReason::Cancelled, None));
        if let Some(mut last) = self.unsent.take() {
            if reason != FinishReason::Cancelled {
                last.text.push_str(&self.text.finish());
            }
            self.sender.buffer(last);
        }
        if self.log_weight.is_none() {
            self.metrics.count_output(reason);
        }
        let now = Instant::now();
        let (admitted, first_logits) = (self.admitted.unwrap_or(now), self.first_logits.unwrap_or(now));
        let millis = |time: Duration| time.as_micros() as f64 / 1000.0;
        let timings = Timings {
            prompt_ms: millis(first_logits - admitted),
            decode_ms: millis(now - first_logits),
            mask_ms: millis(self.mask_time),
            forward_passes: self.forward_passes,
            draft_n: self.drafts.drafted,
            draft_n_accepted: self.drafts.accepted,
        };
        let whole = reason == FinishReason::Length && self.ended_complete;
        let end = End { reason, steered: self.steered && whole, fault, timings };
        let stop = self.text.stop_string().map(str::to_owned);
        let (steered, cached_tokens, confidence) = (self.steered, self.cached_tokens, self.confidence);
        let log_weight = self.log_weight.unwrap_or(0.0);
        self.sender.close(Done { end, steered, cached_tokens, stop, confidence, log_weight });
    }
}

#[cfg(test)]
mod tests {
    use railmask_engine::Source;
    use railmask_protocol::{Prompt, Request};

    use super::*;
    use crate::runner::scheduler::SchedulerCommand;
    use crate::runner::{Event, Generation, RunnerOptions, generation};
    use crate::scripted_model::Scripted;

    async fn end(mut generation: Generation) -> End {
        loop {
            if let Event::Done(done) = generation.next().await {
                return done.end;
            }
        }
    }

    #[tokio::test]
    async fn a_guide_error_ends_only_its_sequence_and_blames_the_constraint() {
        let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Ordinary));
        let vocabulary = Vocabulary::new(bytes.chain([("</s>".into(), TokenKind::End)])).unwrap();
        let constraint = Some(Source::Regex("ab[c-z]{9}".into()));
        let request = Request { prompt: Prompt::Raw("Hello".into()), constraint, ..Request::default() };
        // With odds, even a forced token needs a mask.
        for (guide_wait, candidates, step) in [(None, None, 2), (Some(Duration::ZERO), Some(1), 0)] {
            let (model, decoder) = Scripted::new(vocabulary.clone(), |_, _| {}).load();
            let runner = Runner::start(model, decoder, RunnerOptions { guide_wait, ..RunnerOptions::default() });
            let plan = GenerationPlan { candidates, ..GenerationPlan::default() };
            let healthy = runner.generate(request.clone(), plan.clone()).await.unwrap();
            let (doomed, sender) = generation::channel(runner.reserve().unwrap(), Duration::ZERO);
            let prepared = runner.prepare(request.clone()).await.unwrap();
            let mut sequence = Sequence::new(&runner, prepared, plan, sender).unwrap();
            // The guide refuses to fill a mask that is too short.
            sequence.mask.pop();
            assert!(runner.commands.send(SchedulerCommand::Run(Box::new(sequence))).is_ok());

            let fault = end(doomed).await.fault.unwrap();
            assert_eq!((fault.kind, fault.step), (FaultKind::Constraint, Some(step)));
            assert!(
                fault.message.starts_with(&format!("the constraint cannot be enforced at step {}: the mask", step + 1))
            );
            assert_eq!(end(healthy).await.reason, FinishReason::Stop);
            assert_eq!(runner.metrics().non_finite_logits.get(), 0);
        }
    }
}
