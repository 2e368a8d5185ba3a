//! A sequence whose step takes long holds up no other, and can still be cancelled, preempted and shut down.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Context, Wake, Waker};
use std::thread::scope;
use std::time::Duration;

use railmask::runner::{Event, Generation, GenerationPlan, RunnerOptions};
use railmask::server::ServerOptions;
use railmask_engine::Source;
use railmask_protocol::{End, FinishReason, Prompt, Request, Settings};
use serde_json::{Value, json};

use crate::scripted_model::Scripted;
use crate::support::*;

/// No token is forced, and each is one letter.
const LETTERS: &str = "[b-d]{80}";

/// A server that waits for no guide longer than it must.
fn serve(model: &Scripted) -> Served {
    let options = RunnerOptions { guide_wait: Some(Duration::ZERO), ..RunnerOptions::default() };
    Served::with(model.load(), options, ServerOptions::default())
}

/// A server that waits for every guide.
fn serve_inline(model: &Scripted) -> Served {
    Served::with(model.load(), RunnerOptions::default(), ServerOptions::default())
}

fn submit(served: &Served, prompt: &str) -> Generation {
    let settings = Settings { seed: Some(1), ..Settings::default() };
    let constraint = Some(Source::Regex(LETTERS.into()));
    let request = Request { prompt: Prompt::Raw(prompt.into()), constraint, settings, ..Request::default() };
    served.runtime.block_on(served.runner.generate(request, GenerationPlan::default())).unwrap()
}

fn finish(served: &Served, mut generation: Generation) -> (String, End) {
    let mut text = String::new();
    loop {
        match served.runtime.block_on(generation.next()) {
            Event::Step(output) => text += &output.text,
            Event::Done(done) => return (text, done.end),
        }
    }
}

/// The text that `prompt` gives on a server of its own.
fn alone(prompt: &str) -> String {
    let served = serve_inline(&babbles());
    finish(&served, submit(&served, prompt)).0
}

/// Stands for a slow guide. A step wakes its reader on the thread that runs the guide, and this waker blocks there.
#[derive(Default)]
struct Stall {
    gate: Gate,
    is_blocking: AtomicBool,
}

impl Wake for Stall {
    fn wake(self: Arc<Self>) {
        self.is_blocking.store(true, Ordering::SeqCst);
        self.gate.pass();
        self.is_blocking.store(false, Ordering::SeqCst);
    }
}

/// A generation that is stuck in its first step.
struct Stalled {
    generation: Generation,
    stall: Arc<Stall>,
}

impl Stalled {
    /// `model_gate` is the gate of the server's model, and is left open.
    fn start(served: &Served, model_gate: &Gate, prompt: &str) -> Self {
        model_gate.allow(0);
        let (mut generation, stall) = (submit(served, prompt), Arc::<Stall>::default());
        let waker = Waker::from(Arc::clone(&stall));
        assert!(pin!(generation.next()).poll(&mut Context::from_waker(&waker)).is_pending());
        model_gate.open();
        wait_until("its step has stalled", || stall.is_blocking.load(Ordering::SeqCst));
        Self { generation, stall }
    }

    /// Lets the step end, and reads the generation to its end.
    #[track_caller]
    fn finish(self, served: &Served) -> (String, End) {
        assert!(self.stall.is_blocking.load(Ordering::SeqCst), "something waited until the stall timed out");
        self.stall.gate.open();
        finish(served, self.generation)
    }
}

#[test]
fn others_run_from_start_to_end_while_steps_are_stalled() {
    [0, 1].into_iter().for_each(check_others_run);
}

fn check_others_run(spare_cores: usize) {
    let gate = Gate::default();
    let mut model = gate.model();
    model.limits.spare_cores = spare_cores;
    let served = serve(&model);
    let prompts = ["one", "two", "three"];
    let stalled = prompts.map(|prompt| Stalled::start(&served, &gate, prompt));
    for body in [json!({"max_tokens": 20}), json!({"json_schema": person_schema(), "logprobs": true})].map(ask) {
        assert_eq!(served.chat(&body), serve_inline(&babbles()).chat(&body));
    }
    assert_eq!(served.metric("slots_busy"), 3);
    for (stalled, prompt) in stalled.into_iter().zip(prompts) {
        let (text, end) = stalled.finish(&served);
        assert_eq!((text, end.reason, end.timings.forward_passes), (alone(prompt), FinishReason::Stop, 80));
        assert!(end.timings.mask_ms > 0.0);
    }
    served.wait_idle();
}

#[test]
fn a_cancel_frees_the_slot_of_a_stalled_step_until_there_are_two_workers_for_each_slot() {
    let gate = Gate::default();
    let mut model = gate.model();
    model.limits.slots = 1;
    let served = serve(&model);
    let cancelled = |prompt| {
        let stalled = Stalled::start(&served, &gate, prompt);
        stalled.generation.cancel().set();
        wait_until("its slot is free", || served.runner.metrics().busy_slots.get() == 0);
        stalled
    };
    let first = cancelled("one");
    assert_eq!(finish(&served, submit(&served, "two")).0, alone("two"));

    let second = cancelled("three");
    let (queued, withdrawn) = (submit(&served, "four"), submit(&served, "five"));
    withdrawn.cancel().set();
    assert_eq!(finish(&served, withdrawn).1.reason, FinishReason::Cancelled);
    assert_eq!(served.runner.metrics().generated_tokens.get(), 1 + 80 + 1, "the queued one has started");
    let (text, end) = first.finish(&served);
    assert_eq!((text.as_str(), end.reason), (&alone("one")[..1], FinishReason::Cancelled));
    assert_eq!(finish(&served, queued).0, alone("four"));
    second.finish(&served);
    served.wait_idle();
}

#[test]
fn a_full_context_preempts_the_youngest_even_if_its_step_is_stalled() {
    let gate = Gate::default();
    let mut model = gate.model();
    model.limits.context = 200;
    let served = serve(&model);
    // Both prompts fit, but not with the 80 tokens of an output.
    let prompts = ["a".repeat(20), "b".repeat(105)];
    let [older, younger] = prompts.each_ref().map(|prompt| Stalled::start(&served, &gate, prompt));
    assert_eq!(older.finish(&served).0, alone(&prompts[0]));
    assert_eq!((served.metric("preemptions_total"), served.metric("slots_busy")), (1, 0));
    assert_eq!(younger.finish(&served).0, alone(&prompts[1]));
    served.wait_idle();
}

#[test]
fn shutting_down_ends_a_stalled_sequence_last() {
    let gate = Gate::default();
    let mut model = gate.model();
    model.limits.slots = 1;
    let served = serve(&model);
    let (stalled, queued) = (Stalled::start(&served, &gate, "one"), submit(&served, "two"));
    scope(|scope| {
        scope.spawn(|| served.runner.stop());
        assert_says(finish(&served, queued).1.fault.unwrap(), &["shutting down"]);
        assert_says(stalled.finish(&served).1.fault.unwrap(), &["shutting down"]);
    });
    served.wait_idle();
}

/// The workers are late now and then, so each run has other batches.
#[test]
fn late_guides_and_spare_cores_change_no_output_and_no_error() {
    let mut model = scripted(|tokens, output, logits| {
        babble(tokens, logits);
        match (tokens[1] as u8, output.len()) {
            (b'!', 3) => logits[0] = f32::NAN,
            (b'?', 3) => logits.fill(f32::NEG_INFINITY),
            _ => {}
        }
    });
    model.limits.context = 220;
    let kinds = [
        json!({"max_tokens": 60}),
        json!({"json_schema": person_schema()}),
        json!({"guided_regex": LETTERS}),
        // The bad logits are in the middle of a run of forced tokens.
        json!({"guided_regex": "forced[a-z]{40}", "logprobs": true}),
        // The budget overrules a token that was drawn.
        json!({"guided_regex": "[a-z]+[.]", "max_tokens": 12, "logit_bias": {"46": -100}}),
        json!({"guided_regex": "[a-z]+", "min_tokens": 9, "logit_bias": {END.to_string(): 100}}),
    ];
    let body = |content, kind| with(ask(json!({"messages": [{"role": "user", "content": content}]})), kind);
    let bodies =
        Vec::from_iter(["a", "!", "?", "b"].into_iter().flat_map(|it| kinds.clone().map(|kind| body(it, kind))));
    let outcome = |served: &Served, body: &Value| {
        let reply = served.post(CHAT, body).json();
        let choice = &reply["choices"][0];
        json!([choice["message"], choice["logprobs"], choice["finish_reason"], reply["error"]["message"]])
    };
    let reference = serve_inline(&model);
    let expected = Vec::from_iter(bodies.iter().map(|body| outcome(&reference, body)));
    assert_says(&expected[kinds.len() + 3], &["NaN logits at step 4"]);
    assert_says(&expected[4], &[".\"", "length"]);
    assert_eq!(expected[5][0]["content"].as_str().unwrap().len(), 9);
    for (spare_cores, serve) in [(0, serve as fn(&Scripted) -> Served), (1, serve), (3, serve), (3, serve_inline)] {
        model.limits.spare_cores = spare_cores;
        let served = serve(&model);
        assert_eq!(Vec::from_iter(bodies.iter().map(|body| outcome(&served, body))), expected);
        for _ in 0..4 {
            scope(|scope| {
                let replies = Vec::from_iter(bodies.iter().map(|body| scope.spawn(|| outcome(&served, body))));
                assert_eq!(Vec::from_iter(replies.into_iter().map(|reply| reply.join().unwrap())), expected);
            });
        }
        served.wait_idle();
    }
}
