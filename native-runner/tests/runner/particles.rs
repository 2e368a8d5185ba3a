//! Particles in the runner. How they converge is tested beside their weights, in `railmask-decode`.

use std::sync::atomic::Ordering;

use railmask::model::llama::LoadOptions;
use railmask::runner::RunnerOptions;
use railmask::server::ServerOptions;
use railmask_tiny_model::{Architecture, TinyModel};
use serde_json::{Value, json};

use crate::scripted_model::Scripted;
use crate::support::*;

/// Three rounds long, and all forced but the first letter and the last.
const REGEX: &str = "[ab]x{17}[cd]";

/// Likes `a` best, but mostly as the start of a text that [`REGEX`] forbids: after it, the first `x` has 2%. At the end it
/// likes `c` and `d` alike, and mostly will not stop after `c`.
fn garden_path() -> Scripted {
    scripted(|_, output, logits| {
        let next: &[(usize, f32)] = match output {
            [] => &[(97, 0.8), (98, 0.2)],
            [97] => &[(120, 0.02), (121, 0.98)],
            [.., 99] => &[(END as usize, 0.25), (121, 0.75)],
            [.., 100] => &[(END as usize, 1.0)],
            _ if output.len() == 18 => &[(99, 0.5), (100, 0.5)],
            _ => &[(120, 1.0)],
        };
        logits.fill(-40.0);
        next.iter().for_each(|&(token, probability)| logits[token] = probability.ln());
    })
}

fn body(more: Value) -> Value {
    ask(with(json!({"guided_regex": REGEX, "temperature": 1, "top_p": 1, "min_p": 0, "particles": 16}), more))
}

#[test]
fn outputs_follow_the_model_given_the_constraint_where_a_mask_alone_does_not() {
    let mut model = garden_path();
    model.limits.slots = 16;
    let served = Served::new(model);
    let shares = |particles: u32| {
        let answers = Answer::of_reply(&served.post(CHAT, &body(json!({"particles": particles, "n": 100}))).ok());
        assert!(answers.iter().all(|answer| answer.content[1..18] == "x".repeat(17) && answer.content.len() == 19));
        ['b', 'd'].map(|letter| answers.iter().filter(|it| it.content.contains(letter)).count() as f64 / 100.0)
    };
    let is_near = |found: [f64; 2], expected: [f64; 2]| found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.12);
    let (masked, weighed) = (shares(1), shares(16));
    assert!(is_near(masked, [0.2, 0.5]), "{masked:?}");
    assert!(is_near(weighed, [0.2 / (0.2 + 0.8 * 0.02), 0.8]), "{weighed:?}");
    served.wait_idle();
    let metrics = served.runner.metrics();
    assert_eq!((metrics.stopped.get(), metrics.cancelled.get()), (200, 0));
}

#[test]
fn the_result_is_the_same_in_any_slots_and_in_a_stream_and_has_its_own_odds() {
    let best = format!("b{}d", "x".repeat(17));
    for (slots, recurrent) in [(1, false), (5, false), (16, false), (16, true)] {
        let mut model = garden_path();
        (model.limits.slots, model.recurrent) = (slots, recurrent);
        let served = Served::new(model);
        let greedy = body(json!({"temperature": 0, "confidence": true}));
        let reply = served.post(CHAT, &greedy).ok();
        let choice = &reply["choices"][0];
        assert_eq!((&choice["message"]["content"], &choice["finish_reason"]), (&json!(best), &json!("stop")));
        assert!((choice["confidence"][""]["probability"].as_f64().unwrap() - 0.2 * 0.5).abs() < 1e-3);
        assert_eq!((&choice["logprobs"], &reply["usage"]["completion_tokens"]), (&Value::Null, &json!(19)));

        let stream = served.stream(&with(greedy, json!({"logprobs": true})));
        let events = stream.events();
        let chunks = Vec::from_iter(events.iter().filter_map(|event| serde_json::from_str::<Value>(event).ok()));
        let text = String::from_iter(chunks.iter().filter_map(|it| it["choices"][0]["delta"]["content"].as_str()));
        let steps = chunks.iter().filter_map(|it| it["choices"][0]["logprobs"]["content"].as_array()).flatten();
        let logprob: f64 = steps.map(|step| step["logprob"].as_f64().unwrap()).sum();
        assert!(text == best && (logprob.exp() - 0.2 * 0.5).abs() < 1e-3, "{text} {logprob}");
    }
}

#[test]
fn particles_read_the_prompt_once_and_each_token_once_in_shared_batches() {
    let mut model = garden_path();
    model.limits.slots = 8;
    let (fed, served) = (model.fed.clone(), Served::new(model));
    let prompt = |first: u32| Vec::from_iter([first].into_iter().chain([65; 58]).chain([ASSISTANT]));
    let request =
        json!({"prompt": [prompt(0), prompt(1), prompt(2)], "guided_regex": REGEX, "particles": 8, "seed": 1});
    served.post(COMPLETIONS, &request).ok();
    // Each particle but the first reads the prompt's last token again, for its logits.
    assert_eq!(fed.load(Ordering::Relaxed), 3 * (60 + 7 + 8 * 19));
    assert!(served.metric("forward_passes_total") <= 3 * 12, "{}", served.metric("forward_passes_total"));
}

#[test]
fn a_budget_still_closes_the_output_and_a_particle_that_fits_by_itself_wins() {
    let served = Served::new(scripted(|_, output, logits| {
        logits.fill(-40.0);
        (logits[97], logits[98]) = (0.0, 0.0);
        logits[46] = if output == [98] { 0.0 } else { -30.0 };
        logits[END as usize] = if output.last() == Some(&46) { 30.0 } else { -40.0 };
    }));
    let choice = |regex: &str| {
        served.post(CHAT, &body(json!({"guided_regex": regex, "max_tokens": 12, "particles": 32}))).ok()["choices"][0]
            .take()
    };
    let (free, steered) = (choice("[ab]+\\."), choice("a[ab]+\\."));
    assert_eq!((&free["message"]["content"], &free["steered"]), (&json!("b."), &json!(false)));
    assert_eq!((&steered["finish_reason"], &steered["steered"]), (&json!("length"), &json!(true)));
    assert!(steered["message"]["content"].as_str().is_some_and(|text| text.len() == 12 && text.ends_with('.')));
}

#[test]
fn a_fault_or_a_cancel_ends_every_particle() {
    let served = Served::new(scripted(|_, output, logits| logits[0] = if output == [98] { f32::NAN } else { 0.0 }));
    assert_says(served.post(CHAT, &body(json!({}))).error(500), &["NaN logits"]);
    served.wait_idle();
    assert_eq!(served.runner.metrics().failed.get(), 1);

    let served = Served::new(never_ends());
    let connection = served.begin(&body(json!({"guided_regex": "[a-z]+", "n": 2})));
    wait_until("a round has ended", || served.runner.metrics().generated_tokens.get() > 16 * 8);
    drop(connection);
    served.wait_idle();
    assert_eq!(served.runner.metrics().cancelled.get(), 2);
}

#[test]
fn a_bad_count_is_refused_and_a_useless_one_gets_a_warning() {
    let served = Served::new(garden_path());
    for particles in [0, 65] {
        assert_says(served.post(CHAT, &body(json!({"particles": particles}))).error(400), &["particles", "1 to 64"]);
    }
    let warnings = |body: Value| served.post(CHAT, &body).ok()["warnings"].take();
    assert_says(warnings(ask(json!({"particles": 4, "max_tokens": 1}))), &["particles has no effect"]);
    let choice = json!({"guided_choice": ["a", "b"], "particles": 4});
    assert_says(warnings(ask(with(choice.clone(), json!({"confidence": true})))), &["not scored"]);
    assert_eq!(warnings(ask(choice)), Value::Null);
}

#[test]
fn llama_cpp_gives_copies_the_logits_of_their_own_tokens_with_every_kind_of_memory() {
    use Architecture::{Attention, Hybrid, Recurrent, SlidingWindow};
    for architecture in [Attention, SlidingWindow, Hybrid, Recurrent] {
        let model = load_tiny(
            TinyModel { architecture, ..TinyModel::default() },
            LoadOptions { slots: 4, ..Default::default() },
        );
        let served = Served::with(model, RunnerOptions::default(), ServerOptions::default());
        let prompt = "z".repeat(100);
        let logprobs = |more: Value| {
            let request =
                json!({"prompt": prompt, "logprobs": 0, "seed": 1, "temperature": 0.1, "top_k": 0, "min_p": 0});
            let mut choice = served.post(COMPLETIONS, &with(request, more)).ok()["choices"][0].take();
            let values = choice["logprobs"]["token_logprobs"].as_array().unwrap().iter();
            (Vec::from_iter(values.filter_map(Value::as_f64)), choice["text"].take())
        };
        let (found, text) = logprobs(json!({"guided_regex": "[q-s]{30}", "particles": 4}));
        let read = served.runner.metrics().evaluated_tokens.get();
        assert!(read < 100 + 4 * 36, "{architecture:?} read {read} tokens");
        let (expected, _) = logprobs(json!({"guided_choice": [text]}));
        assert_eq!(found.len(), 30);
        assert!(found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.02), "{architecture:?}");
    }
}
