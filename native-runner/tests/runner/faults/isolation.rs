//! One request harming another, or outliving its client.

use std::thread::scope;
use std::time::Duration;

use railmask::runner::RunnerOptions;
use railmask::server::ServerOptions;
use railmask_protocol::FinishReason;
use railmask_tiny_model::{Nan, TinyModel};
use serde_json::{Value, json};

use crate::support::*;

fn say(content: &str, more: Value) -> Value {
    with(ask(json!({"messages": [{"role": "user", "content": content}], "max_tokens": 40})), more)
}

#[test]
fn bad_logits_end_their_request_with_no_further_token_and_spare_the_others() {
    for (bad, named) in
        [(f32::NAN, "NaN logits"), (f32::INFINITY, "infinite logits"), (f32::NEG_INFINITY, "no finite logit")]
    {
        let gate = Gate::default();
        let held = gate.clone();
        let served = Served::new(scripted(move |tokens, output, logits| {
            held.pass();
            babble(tokens, logits);
            if tokens[1] == u32::from(b'!') && output.len() == 3 {
                logits[usize::from(b'a')..].fill(bad);
            }
        }));
        let (good, doomed) = (say("fine", json!({})), say("!", json!({"guided_regex": "[a-z]{9}"})));
        scope(|scope| {
            let (good_reply, doomed_reply) =
                (scope.spawn(|| served.chat(&good)), scope.spawn(|| served.stream(&doomed)));
            served.wait_in_flight(2);
            gate.open();
            let reply = doomed_reply.join().unwrap();
            let events = reply.events();
            assert_eq!(events.len(), 1 + 3 + 1, "the role, three tokens and the error: {events:?}");
            assert_says(events[4], &["non_finite_logits", named, "step 4", "a scripted device", "#request="]);
            assert_eq!(good_reply.join().unwrap(), Served::new(babbles()).chat(&good));
        });
        assert_says(served.post(CHAT, &doomed).error(500), &[named]);
        assert!(served.metric("non_finite_logits_total") >= 2);
        served.wait_idle();
    }
}

/// In llama.cpp's shared cache, NaN in one sequence's cells reaches the logits of the others.
#[test]
fn nan_in_the_cache_fails_only_the_request_that_put_it_there() {
    for (flash_attention, guide_wait) in [(true, None), (false, None), (true, Some(Duration::ZERO))] {
        let options = railmask::model::llama::LoadOptions {
            slots: 4,
            flash_attention: Some(flash_attention),
            ..Default::default()
        };
        let model = load_tiny(TinyModel { nan: Nan::AfterByte(b'~'), ..TinyModel::default() }, options);
        let served =
            Served::with(model, RunnerOptions { guide_wait, ..RunnerOptions::default() }, ServerOptions::default());
        let prompts = json!(["one", "two", "three"]);
        let good = json!({"prompt": prompts, "guided_regex": "[a-z]{400}", "seed": 1});
        scope(|scope| {
            let reply = scope.spawn(|| served.post(COMPLETIONS, &good).ok());
            wait_until("they have started", || served.runner.metrics().generated_tokens.get() > 0);
            for _ in 0..3 {
                assert_says(served.post(CHAT, &say("a~b", json!({}))).error(500), &["NaN logits at step 1 on CPU"]);
            }
            let reply = reply.join().unwrap();
            assert!(reply["choices"].as_array().unwrap().iter().all(|choice| choice["finish_reason"] == "stop"));
        });
        assert_eq!(served.chat(&say("a", json!({"guided_regex": "[a-z]{9}"}))).finish, "stop");
    }
}

#[test]
fn each_request_of_a_mixed_batch_gives_what_it_gives_alone() {
    let kinds =
        [json!({}), json!({"json_schema": person_schema()}), json!({"guided_regex": "[0-9]{12}"}), json!({"top_k": 0})];
    let bodies: Vec<Value> =
        (0..12).map(|index| say(&format!("Prompt {}", index % 5), kinds[index % 4].clone())).collect();
    let alone: Vec<Answer> = bodies.iter().map(|body| Served::new(babbles()).chat(body)).collect();
    let gate = Gate::default();
    let served = Served::new(gate.model());
    scope(|scope| {
        let replies: Vec<_> = bodies.iter().map(|body| scope.spawn(|| served.chat(body))).collect();
        served.wait_in_flight(12);
        gate.open();
        assert_eq!(replies.into_iter().map(|reply| reply.join().unwrap()).collect::<Vec<_>>(), alone);
    });
    assert!(
        served.metric("forward_passes_total") < served.metric("tokens_generated_total") / 2,
        "they were not batched"
    );
    assert_eq!(bodies.iter().map(|body| served.chat(body)).collect::<Vec<_>>(), alone);
}

/// Runs `meanwhile` while a constrained stream is held in the middle, and checks that the stream is unharmed.
fn beside_a_stream(options: RunnerOptions, meanwhile: impl FnOnce(&Served)) {
    let (gate, body) = (Gate::default(), ask(json!({"json_schema": person_schema()})));
    let served = Served::with(gate.model().load(), options, ServerOptions::default());
    scope(|scope| {
        gate.allow(2);
        let stream = scope.spawn(|| Answer::of_stream(&served.stream(&body)).remove(0));
        wait_until("the stream is under way", || served.runner.metrics().forward_passes.get() >= 2);
        meanwhile(&served);
        gate.open();
        assert_eq!(stream.join().unwrap(), Served::new(babbles()).chat(&body));
    });
    assert_valid(&score_schema(), &served.chat(&ask(json!({"json_schema": score_schema()}))).content);
    served.wait_idle();
}

#[test]
fn a_malformed_grammar_harms_no_other_request() {
    beside_a_stream(RunnerOptions::default(), |served| {
        for grammar in
            ["root ::= (", "root ::= root", "root ::= [z-a]", "\0", &format!("root ::= {}", "(".repeat(100_000))]
        {
            served.post(CHAT, &ask(json!({"grammar": grammar}))).error(400);
        }
    });
}

#[test]
fn a_heavy_compile_ends_and_is_not_begun_for_a_client_that_has_left() {
    let nested = (0..40).fold(json!({"type": "string"}), |inner, depth| {
        json!({"oneOf": [{"properties": {format!("k{depth}"): {"type": "null"}}}, {"required": [format!("r{depth}")]}, inner]})
    });
    let heavy = [
        json!({"json_schema": nested}),
        json!({"guided_regex": "((a{1000}){1000}){1000}"}),
        json!({"guided_regex": "[ab]*a[ab]{900}"}),
    ];
    beside_a_stream(RunnerOptions::default(), |served| {
        // One token is too few for any of them, so each is refused whether or not it compiles, and needs no model.
        heavy.iter().for_each(|fields| {
            drop(served.post(CHAT, &with(ask(fields.clone()), json!({"max_tokens": 1}))).error(400))
        });
        let before = served.metric("constraints_compiled_total");
        let distinct = |index: usize| {
            ask(json!({"json_schema": with(nested.clone(), json!({"title": index.to_string()})), "max_tokens": 1}))
        };
        drop((0..100).map(|index| served.begin(&distinct(index))).collect::<Vec<_>>());
        served.get("/health").ok();
        served.wait_in_flight(1);
        assert!(served.metric("constraints_compiled_total") - before < 100);
    });
}

#[test]
fn the_cache_of_constraints_keeps_to_its_size() {
    beside_a_stream(RunnerOptions { cached_constraints: 16, ..RunnerOptions::default() }, |served| {
        // Each output is all forced, so it needs no step of the model, which the stream is holding.
        let constant = |number: u32| served.chat(&ask(json!({"json_schema": {"const": format!("{number}.")}}))).content;
        (0..2000).for_each(|number| assert_eq!(constant(number), format!("\"{number}.\"")));
        constant(1999);
        assert_eq!((served.metric("constraints_cached"), served.metric("constraints_compiled_total")), (16, 2001));
    });
}

/// A request whose constraint takes about 150 kB for each of its `rounds`.
fn large_regex(rounds: u32, end: u32, max_tokens: u32) -> Value {
    ask(json!({"guided_regex": format!(r"(\p{{L}}{{1,20}} ){{1,{rounds}}}{end}?"), "max_tokens": max_tokens}))
}

#[test]
fn large_constraints_are_evicted_or_refused_within_the_memory_limit() {
    const LIMIT: usize = 32 << 20;
    beside_a_stream(RunnerOptions { constraint_memory: Some(LIMIT), ..RunnerOptions::default() }, |served| {
        let used = || (served.metric("constraint_bytes") + served.metric("mask_bytes")) as usize;
        assert_eq!(served.metric("constraint_memory_limit_bytes") as usize, LIMIT);
        // One token is too few, so each is refused after it has been compiled, and needs no model.
        for end in 0..12 {
            assert_says(served.post(CHAT, &large_regex(30, end, 1)).error(400), &["a valid output needs"]);
            assert!((4 << 20..=LIMIT).contains(&used()));
        }
        assert_says(served.post(CHAT, &large_regex(290, 0, 9)).error(400), &["more than 16 MiB of memory"]);

        // These wait for the model, which the stream is holding, and so keep their constraints alive.
        let _waiting = [0, 1].map(|end| {
            let connection = served.begin(&with(large_regex(36, end, 9), json!({"stream": true})));
            // A stream's reply begins once its output has been submitted.
            assert!(connection.peek(&mut [0]).unwrap() > 0);
            connection
        });
        assert_says(served.post(CHAT, &large_regex(36, 2, 9)).error(429), &["memory limit of 32 MiB", "try again"]);
        assert_eq!(served.chat(&ask(json!({"json_schema": {"const": "a."}}))).content, "\"a.\"");
        assert!(used() <= LIMIT);
    });
}

#[test]
fn an_ambiguous_grammar_that_outgrows_the_limits_ends_only_its_own_request() {
    let options = RunnerOptions { constraint_memory: Some(8 << 20), ..RunnerOptions::default() };
    let served = Served::with(never_ends().load(), options, ServerOptions::default());
    let grammar = "root ::= node+\nnode ::= [A-Za-z ,.]+ root? \";\"? | \"(\" root \")\"";
    let reply = served.post(CHAT, &ask(json!({"grammar": grammar, "min_tokens": 100_000, "max_tokens": 100_000})));
    assert_says(reply.error(400), &["the constraint cannot be enforced at step"]);
    assert_valid(&score_schema(), &served.chat(&ask(json!({"json_schema": score_schema()}))).content);
    served.wait_idle();
}

#[test]
fn a_disconnect_frees_the_slot_within_a_step_and_leaves_it_clean() {
    let (gate, body) = (Gate::default(), ask(json!({"max_tokens": 30})));
    let mut model = gate.model();
    model.limits.slots = 2;
    let served = Served::new(model);
    let long = |stream| served.begin(&ask(json!({"stream": stream, "guided_regex": "[a-z]{3000}"})));
    let running = [long(true), long(false)];
    // The scheduler admits a sequence only between batches, so the gate has to keep letting them through.
    wait_until("both are decoding", || {
        gate.allow(1);
        served.runner.metrics().busy_slots.get() == 2
    });
    let generated = served.metric("tokens_generated_total");
    gate.allow(10);
    let queued = [long(true), long(true)];
    // A stream's reply begins once its output has been submitted and has a record.
    queued.iter().for_each(|connection| assert!(connection.peek(&mut [0]).unwrap() > 0));
    wait_until("the gate holds a batch", || served.metric("tokens_generated_total") >= generated + 9);
    assert_eq!(served.metric("queued"), 2);
    drop((running, queued));
    // Only outputs that have ended are listed.
    wait_until("the server has seen them go", || {
        let recent = served.get("/requests").ok().as_array().unwrap().clone();
        recent.iter().filter(|request| request["finish_reason"] == json!(FinishReason::Cancelled)).count() == 4
    });
    let passes = served.metric("forward_passes_total");
    gate.open();
    served.wait_idle();
    assert!(served.metric("forward_passes_total") <= passes + 1);
    assert_eq!(served.chat(&body), Served::new(babbles()).chat(&body));
}
