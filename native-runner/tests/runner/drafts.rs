//! Speculative decoding: an output is the same with drafts as without, and takes fewer passes where they are right.

use std::sync::atomic::Ordering;
use std::time::Duration;

use railmask::model::llama::LoadOptions;
use railmask::model::{Decoder, Model};
use railmask::runner::{DraftModel, Drafting, RunnerOptions};
use railmask::server::ServerOptions;
use railmask_engine::{TokenId, TokenKind, Vocabulary};
use railmask_tiny_model::{Architecture, Nan, TinyModel};
use serde_json::{Value, json};

use crate::scripted_model::Scripted;
use crate::support::*;

const TEXT: &str = "the quick brown fox jumps over the lazy dog, and the quick red fox naps";

type Loaded = (Model, Box<dyn Decoder>);

fn serve((model, decoder): Loaded, drafting: Drafting, guide_wait: Option<Duration>) -> Served {
    Served::with(
        (model, decoder),
        RunnerOptions { drafting, guide_wait, ..Default::default() },
        ServerOptions::default(),
    )
}

/// Has a draft model pass for one that costs next to nothing.
fn cheap(mut model: Scripted) -> Loaded {
    model.costs.single /= 100;
    model.load()
}

fn serve_with_draft_model(main: Loaded, draft: Loaded, guide_wait: Option<Duration>) -> Served {
    let draft = DraftModel::new((&main.0, &*main.1), draft).unwrap();
    serve(main, Drafting::Model(Box::new(draft)), guide_wait)
}

/// The guessed tokens that a server has verified, and those that were right.
fn guesses(served: &Served) -> (u64, u64) {
    let metrics = served.runner.metrics();
    (metrics.drafted_tokens.get(), metrics.accepted_tokens.get())
}

/// Mostly goes on as after the last two tokens before, and likes JSON's punctuation. Its noise depends on every token in
/// the slot, so a draft token that stayed there would change the output.
fn copies() -> Scripted {
    let punctuation = ["\":", "\",", " \"", "{\"", ","].map(|text| TOY.tokenize(text.as_bytes()).unwrap()[0]);
    scripted(move |tokens, _, logits| {
        babble(tokens, logits);
        punctuation.iter().for_each(|&token| logits[token as usize] = 24.0);
        let last_two = &tokens[tokens.len().saturating_sub(2)..];
        if let Some(earlier) = tokens.windows(3).rfind(|three| three.starts_with(last_two)) {
            logits[earlier[2] as usize] = 27.0;
        }
    })
}

fn people() -> Value {
    json!({"type": "array", "items": person_schema(), "minItems": 3, "maxItems": 5})
}

/// The choices of a completion of [`TEXT`], without their links.
fn choices(served: &Served, settings: &Value) -> Value {
    let body = with(json!({"prompt": TEXT, "seed": 1, "max_tokens": 70}), settings.clone());
    let mut choices = served.post(COMPLETIONS, &body).ok()["choices"].take();
    choices.as_array_mut().unwrap().iter_mut().for_each(|choice| choice["replay_url"] = Value::Null);
    choices
}

#[test]
fn every_output_is_the_same_with_drafts_of_any_source() {
    let requests = [
        json!({"n": 6}),
        json!({"temperature": 0, "stop": ["lazy d"]}),
        json!({"frequency_penalty": 0.3, "repeat_penalty": 1.02, "repeat_last_n": 9, "n": 2}),
        json!({"logprobs": 2, "stop_token_ids": [b'z'], "min_tokens": 30}),
        json!({"json_schema": people(), "max_tokens": 150, "n": 3}),
        json!({"json_schema": people(), "max_tokens": 150, "logprobs": 2}),
        json!({"json_schema": people(), "max_tokens": 150, "forced_tokens": false}),
        json!({"json_schema": people(), "max_tokens": 150, "confidence": true, "n": 2}),
        json!({"json_schema": people(), "max_tokens": 44, "n": 3}),
        json!({"json_schema": people(), "max_tokens": 44, "budget": false}),
        json!({"guided_regex": "(the [a-z]{5} [a-z ]{3,9}; ){3}"}),
    ];
    let plain = Served::new(copies());
    let expected = requests.each_ref().map(|request| choices(&plain, request));
    let with_limits = |spare_cores, min_batch, context| {
        let mut model = copies();
        (model.limits.spare_cores, model.limits.min_batch, model.limits.context) = (spare_cores, min_batch, context);
        model
    };
    let (waits, never_waits) = (Some(TEST_TIMEOUT), Some(Duration::ZERO));
    let servers = [
        serve(copies().load(), Drafting::Lookup, None),
        serve(with_limits(0, 4, 4096).load(), Drafting::Lookup, waits),
        serve(with_limits(2, 1, 4096).load(), Drafting::Lookup, never_waits),
        serve(with_limits(0, 1, 256).load(), Drafting::Lookup, never_waits),
        serve_with_draft_model(copies().load(), cheap(with_limits(0, 1, 256)), None),
        serve_with_draft_model(copies().load(), cheap(babbles()), waits),
        serve_with_draft_model(with_limits(2, 1, 4096).load(), cheap(copies()), never_waits),
    ];
    for (index, served) in servers.iter().enumerate() {
        for (request, expected) in requests.iter().zip(&expected) {
            assert_eq!(&choices(served, request), expected, "server {index}: {request}");
        }
        let (drafted, accepted) = guesses(served);
        assert!(drafted > accepted && accepted > 50, "server {index}: {accepted} of {drafted}");
        served.wait_idle();
    }
}

#[test]
fn a_copy_takes_few_passes_and_its_guesses_are_counted() {
    let value = "the quick brown fox jumps over the lazy dog";
    let answer = format!(r#"{{"first": "{value}", "second": 12, "third": "{value}"}}"#);
    let text = json!({"type": "string"});
    let schema = object(json!({"first": text, "second": {"type": "integer"}, "third": text}));
    let body =
        json!({"messages": [{"role": "user", "content": TEXT}], "json_schema": schema, "schema_in_prompt": false});
    let [plain, drafting] =
        [Drafting::Off, Drafting::Lookup].map(|drafting| serve(writes(&answer).load(), drafting, None));
    let [without, with] = [&plain, &drafting].map(|served| served.post(CHAT, &body).ok());
    assert_eq!(with["choices"][0]["message"]["content"], answer);
    assert_eq!(with["usage"], without["usage"]);
    let [slow, fast] = [&plain, &drafting].map(|served| served.metric("forward_passes_total"));
    assert!(3 * fast < slow, "{fast} passes for {slow}");

    let (drafted, accepted) = (with["timings"]["draft_n"].as_u64(), with["timings"]["draft_n_accepted"].as_u64());
    assert_eq!(drafted, Some(drafting.metric("spec_decode_num_draft_tokens_total")));
    assert_eq!(accepted, Some(drafting.metric("spec_decode_num_accepted_tokens_total")));
    // Each right guess saves one pass.
    assert_eq!(accepted, Some(slow - fast));
    assert!((1..fast).contains(&drafting.metric("spec_decode_num_drafts_total")));
    assert_eq!(
        (&without["timings"]["draft_n"], &with["timings"]["predicted_n"]),
        (&json!(0), &with["usage"]["completion_tokens"])
    );
}

#[test]
fn drafts_that_keep_missing_stop() {
    // Three letters at random: every ending has been seen before, and no continuation is likelier than another.
    let mut model = scripted(|tokens, _, logits| {
        babble(tokens, logits);
        logits[97..100].iter_mut().for_each(|logit| *logit = 50.0);
    });
    model.costs = railmask::model::PassCosts::on_cpu(1 << 27);
    let (costs, fed, served) = (model.costs, model.fed.clone(), serve(model.load(), Drafting::Lookup, None));
    served.post(COMPLETIONS, &json!({"prompt": "a", "seed": 1, "max_tokens": 600})).ok();
    let [passes, drafts] = ["forward_passes_total", "spec_decode_num_drafts_total"].map(|it| served.metric(it) as f32);
    let cost = passes + costs.batching * drafts + costs.token * (fed.load(Ordering::Relaxed) as f32 - passes);
    assert!(cost <= 1.03 * 600.0, "{cost} passes' worth");
}

#[test]
fn a_trace_with_pauses_and_a_fork_is_the_same() {
    let run = |drafting| {
        let served = serve(copies().load(), drafting, Some(TEST_TIMEOUT));
        let (mut socket, start) = (served.socket(), start(1, Some(&people()), json!({"max_tokens": 150})));
        let mut steps = socket.ask(with(start, json!({"paused": true}))).steps;
        (0..3).for_each(|_| steps.extend(socket.ask(json!({"type": "step", "run": 1})).steps));
        steps.extend(socket.ask(json!({"type": "resume", "run": 1})).steps);
        let fork = socket.ask(json!({"type": "fork", "run": 2, "from": 1, "at": 20}));
        assert_eq!(fork.steps, steps[20..]);
        (steps, fork.end().timings.draft_n_accepted)
    };
    let ((expected, none), (steps, accepted)) = (run(Drafting::Off), run(Drafting::Lookup));
    assert_eq!(steps, expected);
    assert!(none == 0 && accepted > 0);
}

#[test]
fn nan_after_a_wrong_guess_or_from_a_draft_model_harms_nobody() {
    let (prompt, answer) = ("a long enough start of a text!", "a long enough start of a text. And more");
    let body = json!({"messages": [{"role": "user", "content": prompt}], "n": 2});
    let breaks = scripted(move |_, output, logits| match answer.as_bytes().get(output.len()) {
        _ if output.contains(&b'!'.into()) => logits.fill(f32::NAN),
        next => logits[next.map_or(END as usize, |&byte| byte.into())] = 20.0,
    });
    let nan = scripted(|_, _, logits| logits.fill(f32::NAN));
    for served in
        [serve(breaks.load(), Drafting::Lookup, None), serve_with_draft_model(writes(answer).load(), cheap(nan), None)]
    {
        let reply = served.post(CHAT, &body).ok();
        assert!(Answer::of_reply(&reply).iter().all(|choice| choice.content == answer), "{reply}");
        assert_eq!(served.metric("non_finite_logits_total"), 0);
        assert!(guesses(&served).1 > 0);
    }
}

#[test]
fn a_draft_model_guesses_only_what_the_constraint_allows() {
    // Left to itself it would write `x`. Of the digits, it likes the one that the main model does.
    let digit = |tokens: &[TokenId]| 48 + tokens.len() * tokens.len() / 7 % 10;
    let main = scripted(move |tokens, _, logits| logits[digit(tokens)] = 30.0);
    let draft = scripted(move |tokens, _, logits| (logits[digit(tokens)], logits[120]) = (30.0, 60.0));
    for guide_wait in [None, Some(TEST_TIMEOUT)] {
        let served = serve_with_draft_model(main.load(), cheap(draft.clone()), guide_wait);
        served.post(COMPLETIONS, &json!({"prompt": "Digits:", "guided_regex": "[0-9]{40}"})).ok();
        let (drafted, accepted) = guesses(&served);
        assert!(accepted >= 30, "{accepted} of {drafted}");
    }
}

/// Outputs of a tiny model that is kept to two letters, one of them much the likelier.
fn tiny_choices(served: &Served, prompt: &str, n: usize, max_tokens: usize) -> Vec<Value> {
    let settings = json!({"n": n, "max_tokens": max_tokens, "logprobs": 0, "logit_bias": {"97": 30, "98": 28}});
    choices(served, &with(settings, json!({"prompt": prompt}))).as_array().unwrap().clone()
}

#[test]
fn llama_cpp_gives_the_logits_of_the_output_alone_with_every_kind_of_memory() {
    use Architecture::{Attention, DeltaNet, Hybrid, Recurrent, SlidingWindow};
    for architecture in [Attention, SlidingWindow, Recurrent, Hybrid, DeltaNet] {
        let recipe = TinyModel { architecture, ..TinyModel::default() };
        let load = || load_tiny(recipe, LoadOptions { slots: 3, ..LoadOptions::default() });
        let (served, (model, mut reference)) = (serve(load(), Drafting::Lookup, None), load());
        let can_rewind = matches!(architecture, Attention | SlidingWindow);
        // Enough to go round the small cache of a sliding window.
        let (prompt, max_tokens) = if can_rewind { ("x".repeat(400), 130) } else { ("x".repeat(9), 40) };
        for choice in tiny_choices(&served, &prompt, 3, max_tokens) {
            let tokens =
                Vec::from_iter([&prompt, choice["text"].as_str().unwrap()].concat().bytes().map(TokenId::from));
            let entry = |(position, &token)| railmask::model::BatchEntry { slot: 0, token, position, logits: true };
            let entries = Vec::from_iter(tokens.iter().enumerate().map(entry));
            reference.wipe();
            reference.decode(&entries[..prompt.len() - 1]).unwrap();
            reference.decode(&entries[prompt.len() - 1..]).unwrap();
            for (step, found) in choice["logprobs"]["token_logprobs"].as_array().unwrap().iter().enumerate() {
                let row = &reference.logits(step)[..model.vocabulary.len()];
                let total: f64 = row.iter().map(|&logit| f64::from(logit).exp()).sum();
                let expected = f64::from(row[tokens[prompt.len() + step] as usize]) - total.ln();
                assert!((found.as_f64().unwrap() - expected).abs() < 0.02, "{architecture:?} at {step}");
            }
        }
        let (drafted, accepted) = guesses(&served);
        assert!(if can_rewind { drafted > accepted && accepted > 0 } else { drafted == 0 }, "{architecture:?}");
    }
}

#[test]
fn nan_that_a_wrong_guess_leaves_in_llama_cpps_cache_is_wiped() {
    // The model is kept from writing `!`, and the draft model wants nothing else.
    let recipe = TinyModel { nan: Nan::AfterByte(b'!'), ..TinyModel::default() };
    let main = load_tiny(recipe, LoadOptions { slots: 2, ..LoadOptions::default() });
    let draft = Scripted::new(main.0.vocabulary.clone(), |_, logits| logits[33] = 500.0);
    let served = serve_with_draft_model(main, cheap(draft), None);
    assert!(tiny_choices(&served, "x", 2, 20).iter().all(|choice| choice["text"].as_str().unwrap().len() == 20));
    assert_eq!(served.metric("non_finite_logits_total"), 0);
    assert!(served.metric("tokens_evaluated_total") > 2 * 21);
}

#[test]
fn a_draft_model_must_have_the_vocabulary_but_for_unused_and_special_tokens() {
    use TokenKind::{End, Ordinary, Special, Unused};
    let model = |tokens: &[(&str, TokenKind)]| {
        let tokens = tokens.iter().map(|&(text, kind)| (text.into(), kind));
        Scripted::new(Vocabulary::new(tokens).unwrap(), |_, _| {}).load()
    };
    let main = model(&[("a", Ordinary), ("<end>", End), ("b", Ordinary), ("", Unused)]);
    let error = |draft: &[_]| DraftModel::new((&main.0, &*main.1), model(draft)).err().map(|error| error.to_string());
    assert_eq!(error(&[("a", Ordinary), ("<other>", Special), ("b", Ordinary)]), None);
    assert_says(error(&[("a", Ordinary), ("<end>", End)]).unwrap(), &["another vocabulary", "it has 2 tokens, not 4"]);
    assert_says(error(&[("a", Ordinary), ("<end>", End), ("c", Ordinary)]).unwrap(), &[r#"token 2 is "c", not "b""#]);
}

#[test]
fn the_command_line_drafts_unless_told_not_to_and_refuses_a_model_that_cannot() {
    let workdir = Workdir::new(TinyModel::default());
    TinyModel { architecture: Architecture::Hybrid, ..TinyModel::default() }
        .write(&workdir.path("hybrid.gguf"))
        .unwrap();
    let run = |flags: &str| {
        let words = format!("generate --json --seed 1 --regex a{{60}} --no-forced-tokens {flags}");
        workdir.run(&words, &["Hello"])
    };
    let accepted = |flags| run(flags).lines()[0]["timings"]["draft_n_accepted"].as_u64();
    assert!(accepted("-m tiny.gguf") > Some(40) && accepted("-m tiny.gguf -md tiny.gguf") > Some(40));
    assert_eq!([accepted("-m tiny.gguf --no-drafts"), accepted("-m hybrid.gguf")], [None, None]);
    run("-m hybrid.gguf --draft-model tiny.gguf").fails(2, &["hybrid has recurrent layers"]);
    run("-m tiny.gguf --draft-model hybrid.gguf").fails(2, &["hybrid has recurrent layers"]);
    run("-m tiny.gguf --draft-model absent.gguf").fails(3, &["absent.gguf"]);
}
