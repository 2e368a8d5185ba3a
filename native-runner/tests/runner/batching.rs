//! The scheduler: shared prefixes, a full context, the queue, slow readers and shutting down.

use std::sync::atomic::Ordering;
use std::thread::scope;
use std::time::Duration;

use railmask::model::llama::LoadOptions;
use railmask::runner::RunnerOptions;
use railmask::server::ServerOptions;
use railmask_protocol::{FinishReason, ServerMessage};
use railmask_tiny_model::{Architecture, TinyModel};
use serde_json::{Value, json};

use crate::support::*;

fn texts(reply: &Value) -> Vec<&str> {
    reply["choices"].as_array().unwrap().iter().map(|choice| choice["text"].as_str().unwrap()).collect()
}

#[test]
fn a_shared_prefix_is_computed_once_across_choices_requests_and_forks() {
    let model = babbles();
    let (fed, served, prefix) = (model.fed.clone(), Served::new(model), "x".repeat(500));
    let cost = |body: Value| {
        let reply = served.post(COMPLETIONS, &with(body, json!({"max_tokens": 1}))).ok();
        (fed.swap(0, Ordering::Relaxed), reply["usage"]["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap())
    };
    // Each reads the prompt's last token itself, for the logits after it.
    assert_eq!(cost(json!({"prompt": prefix, "n": 6})), (500 + 5, 0));
    assert_eq!(cost(json!({"prompt": [format!("{prefix}ab"), format!("{prefix}cd")]})), (4, 1000));

    let mut socket = served.socket();
    socket.ask(start(1, None, json!({"max_tokens": 50})));
    fed.store(0, Ordering::Relaxed);
    assert_eq!(socket.ask(json!({"type": "fork", "run": 2, "from": 1, "at": 45})).steps.len(), 5);
    assert_eq!(fed.load(Ordering::Relaxed), 5);
}

#[test]
fn state_that_cannot_be_cut_is_recomputed_or_extended() {
    let mut model = babbles();
    model.recurrent = true;
    let (fed, served, plain) = (model.fed.clone(), Served::new(model), Served::new(babbles()));
    for prompt in ["a shared start, one", "a shared start, two", "a shared start, two"] {
        let body = json!({"prompt": prompt, "n": 3, "seed": 1, "max_tokens": 10});
        assert_eq!(texts(&served.post(COMPLETIONS, &body).ok()), texts(&plain.post(COMPLETIONS, &body).ok()));
    }
    let mut socket = served.socket();
    socket.ask(with(start(1, None, json!({})), json!({"paused": true, "token": 65})));
    fed.store(0, Ordering::Relaxed);
    (0..5).for_each(|_| drop(socket.ask(json!({"type": "step", "run": 1}))));
    assert_eq!(fed.load(Ordering::Relaxed), 5);
}

#[test]
fn every_kind_of_memory_gives_on_a_used_server_what_it_gives_on_a_fresh_one() {
    use Architecture::{Attention, Hybrid, Recurrent, SlidingWindow};
    for architecture in [Attention, Recurrent, Hybrid, SlidingWindow] {
        let recipe = TinyModel { architecture, context: Some(512), ..TinyModel::default() };
        let used = Served::tiny(recipe);
        // Enough to go round the cache, so that a sliding window has lost its start.
        for (round, ending) in ["one", "two", "two", "", "three and more", "one"].into_iter().enumerate() {
            let prompt = format!("{}{ending}", "A start that they share. ".repeat(8));
            let body = json!({"prompt": prompt, "n": 1 + round % 3, "temperature": 0, "max_tokens": 80, "ignore_eos": true, "logprobs": 0});
            let fresh = Served::tiny(recipe).post(COMPLETIONS, &with(body.clone(), json!({"n": 1}))).ok();
            let first = |choice: &Value| choice["logprobs"]["token_logprobs"].as_array().unwrap()[..3].to_vec();
            for choice in used.post(COMPLETIONS, &body).ok()["choices"].as_array().unwrap() {
                // Batches of other shapes round differently, so the two may part later on.
                for (found, expected) in first(choice).iter().zip(first(&fresh["choices"][0])) {
                    assert!(
                        (found.as_f64().unwrap() - expected.as_f64().unwrap()).abs() < 0.02,
                        "{architecture:?}, round {round}"
                    );
                }
            }
        }
        let answer = used.chat_both_ways(&ask(json!({"json_schema": person_schema(), "temperature": 0})));
        assert_valid(&person_schema(), &answer.content);
    }
}

#[test]
fn conversations_that_take_turns_are_remembered_though_the_context_holds_only_one() {
    let serve = || {
        let options = LoadOptions { slots: 4, context: Some(512), ..LoadOptions::default() };
        Served::with(load_tiny(TinyModel::default(), options), RunnerOptions::default(), ServerOptions::default())
    };
    let read = |served: &Served, prompt: &[u32]| {
        let body = json!({"prompt": prompt, "temperature": 0, "max_tokens": 1, "ignore_eos": true, "logprobs": 0});
        let reply = served.post(COMPLETIONS, &body).ok();
        let cached = reply["usage"]["prompt_tokens_details"]["cached_tokens"].as_u64().unwrap();
        (cached, reply["choices"][0]["logprobs"]["token_logprobs"][0].as_f64().unwrap())
    };
    let tokens = |step: u32, len: u32| Vec::from_iter((1..=len).map(|index| 40 + index * step % 83));
    let aside = [tokens(1, 50), tokens(5, 300)].concat();
    let turns = [
        (tokens(1, 300), 0),
        (tokens(2, 300), 0),
        (tokens(1, 320), 300),
        (tokens(2, 280), 279),
        (aside, 50),
        (tokens(1, 340), 320),
    ];
    let used = serve();
    for (turn, (prompt, remembered)) in turns.iter().enumerate() {
        let ((cached, found), (_, expected)) = (read(&used, prompt), read(&serve(), prompt));
        assert_eq!(cached, *remembered, "turn {turn}");
        assert!((found - expected).abs() < 0.02, "turn {turn}: {found} for {expected}");
    }
}

#[test]
fn gathered_steps_come_with_the_end_but_the_first_comes_at_once() {
    let gate = Gate::default();
    let options = RunnerOptions { stream_interval: Duration::from_secs(3600), ..RunnerOptions::default() };
    let served = Served::with(gate.model().load(), options, ServerOptions::default());
    let mut socket = served.socket();
    socket.send(start(1, None, json!({"max_tokens": 30})));
    assert!(matches!(socket.next(), ServerMessage::Started { .. }));
    gate.allow(5);
    assert!(matches!(socket.next(), ServerMessage::Step { index: 0, .. }));
    wait_until("five steps", || served.runner.metrics().generated_tokens.get() == 5);
    socket.send(json!({"type": "pause", "run": 99}));
    assert!(matches!(socket.next(), ServerMessage::Error { .. }));
    gate.open();
    let rest = socket.segment();
    assert_eq!((rest.first_index, rest.steps.len()), (Some(1), 29));
}

#[test]
fn one_request_may_use_the_whole_context_while_the_others_wait() {
    let mut model = babbles();
    model.limits.context = 200;
    let gate = Gate::default();
    let mut gated = gate.model();
    gated.limits = model.limits;
    let served = Served::new(gated);
    let prompts = ["a".repeat(20), "b".repeat(30), "c".repeat(150), "d".repeat(10)];
    let reply = std::thread::scope(|scope| {
        let reply = scope.spawn(|| served.post(COMPLETIONS, &json!({"prompt": prompts, "seed": 1})).ok());
        // At full speed, the first output could end before the second is submitted.
        wait_until("two share the context", || {
            gate.allow(1);
            served.runner.metrics().busy_slots.get() > 1
        });
        gate.open();
        reply.join().unwrap()
    });
    assert_eq!(reply["usage"]["total_tokens"], 4 * 200);
    assert!(served.metric("preemptions_total") > 0);
    for (prompt, text) in prompts.iter().zip(texts(&reply)) {
        assert_eq!(
            texts(&Served::new(model.clone()).post(COMPLETIONS, &json!({"prompt": prompt, "seed": 1})).ok()),
            [text]
        );
    }

    let options = LoadOptions { slots: 4, context: Some(512), ..LoadOptions::default() };
    let served =
        Served::with(load_tiny(TinyModel::default(), options), RunnerOptions::default(), ServerOptions::default());
    let reply = served.post(COMPLETIONS, &json!({"prompt": prompts, "ignore_eos": true})).ok();
    assert_eq!(reply["usage"]["total_tokens"], 4 * 512);
    assert!(served.metric("preemptions_total") > 0);
}

#[test]
fn a_prompt_that_is_too_long_is_a_400_with_both_numbers() {
    let served = Served::new(babbles());
    let reply = served.post(COMPLETIONS, &json!({"prompt": "x".repeat(5000), "stream": true}));
    assert_says(reply.error(400), &["5000", "4096"]);
    assert_eq!(reply.json()["error"]["code"], "context_length_exceeded");
    let tight = json!({"prompt": "x".repeat(4094), "json_schema": person_schema()});
    assert_says(served.post(COMPLETIONS, &tight).error(400), &["leaves 2 tokens"]);
    let closed = served.post(COMPLETIONS, &json!({"prompt": "x".repeat(4076), "json_schema": person_schema()})).ok();
    assert_valid(&person_schema(), texts(&closed)[0]);
}

#[test]
fn beyond_the_queue_the_answer_is_429() {
    let gate = Gate::default();
    let served = Served::with(
        gate.model().load(),
        RunnerOptions { queue: 2, ..RunnerOptions::default() },
        ServerOptions::default(),
    );
    let body = ask(json!({"max_tokens": 2}));
    scope(|scope| {
        let accepted = scope.spawn(|| served.post(CHAT, &with(body.clone(), json!({"n": 5}))).ok());
        served.wait_in_flight(5);
        let refused = served.post(CHAT, &with(body.clone(), json!({"n": 2})));
        assert_says(refused.error(429), &["4 slots", "2 places"]);
        assert_eq!((&refused.headers["retry-after"], served.runner.in_flight()), (&"1".parse().unwrap(), 5));
        gate.open();
        accepted.join().unwrap();
    });
    served.post(CHAT, &with(body.clone(), json!({"n": 6}))).ok();
    assert_says(served.post(CHAT, &with(body, json!({"n": 7}))).error(400), &["hold 6"]);
}

#[test]
fn a_reader_that_never_reads_stalls_nobody() {
    let mut model = babbles();
    model.limits.context = 8192;
    let served = Served::new(model);
    // Some ten megabytes each, which is more than the system buffers.
    let _stream =
        served.begin(&ask(json!({"stream": true, "n": 8, "max_tokens": 800, "logprobs": true, "top_logprobs": 20})));
    let mut socket = served.socket();
    (0..8).for_each(|run| socket.send(start(run, None, json!({"max_tokens": 800}))));
    wait_until("all have been decoded", || served.runner.metrics().limited.get() == 16);
    served.wait_idle();
    assert_eq!(served.chat(&ask(json!({"max_tokens": 2}))).finish, "length");
}

#[test]
fn a_cancel_lands_between_the_chunks_of_a_long_prompt() {
    let (gate, long) = (Gate::default(), "x".repeat(4000));
    let model = gate.model();
    let fed = model.fed.clone();
    let served = Served::new(model);
    let mut socket = served.socket();
    // The short run's steps hold each batch of the long prompt at the gate, so it has to reach the scheduler first.
    let long_run = json!({"type": "start", "run": 2, "request": {"prompt": {"raw": long}}});
    for run in [start(1, None, json!({"max_tokens": 30})), long_run] {
        socket.send(run);
        assert!(matches!(socket.next(), ServerMessage::Started { .. }));
    }
    wait_until("the long prompt is being read", || {
        gate.allow(1);
        fed.load(Ordering::Relaxed) >= 64
    });
    socket.send(json!({"type": "cancel", "run": 2}));
    socket.send(json!({"type": "pause", "run": 99}));
    while !matches!(socket.next(), ServerMessage::Error { .. }) {}
    gate.open();
    served.wait_idle();
    assert!((64..=30 + 6 * 64).contains(&fed.load(Ordering::Relaxed)), "{fed:?}");
    assert_eq!((served.runner.metrics().cancelled.get(), served.runner.metrics().limited.get()), (1, 1));
}

#[test]
fn closing_lets_requests_finish_and_ends_websocket_runs() {
    let gate = Gate::default();
    let mut served = Served::new(gate.model());
    let (server, mut socket) = (served.server.take().unwrap(), served.socket());
    socket.ask(with(start(1, None, json!({})), json!({"paused": true})));
    scope(|scope| {
        let reply = scope.spawn(|| Answer::of_stream(&served.stream(&ask(json!({"max_tokens": 20})))));
        served.wait_in_flight(1);
        let closed = scope.spawn(|| served.runtime.block_on(server.close(std::future::pending())));
        assert_eq!(socket.segment().end().reason, FinishReason::Cancelled);
        assert!(socket.0.read().unwrap().is_close());
        gate.open();
        assert_eq!(reply.join().unwrap()[0].content.len(), 20);
        closed.join().unwrap();
    });
}

#[test]
fn requests_that_outlast_the_closing_get_an_error() {
    let mut served = Served::new(never_ends());
    let server = served.server.take().unwrap();
    scope(|scope| {
        let reply = scope.spawn(|| served.post(CHAT, &ask(json!({}))));
        served.wait_in_flight(1);
        served.runtime.block_on(server.close(async {}));
        assert_says(reply.join().unwrap().error(503), &["shutting down"]);
    });
}
