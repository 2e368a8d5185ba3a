//! A thousand mixed requests from sixteen clients against the binary, beside fifty paused runs.
//!
//! The model is a tiny one, unless `RAILMASK_SOAK_MODEL` names another.

use std::io::Read;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use railmask_protocol::FinishReason;
use railmask_tiny_model::TinyModel;
use serde_json::{Value, json};

use crate::support::*;

/// Most are new to the server, so that its cache turns over.
fn schema(random: &mut fastrand::Rng) -> Value {
    let value = match random.u8(..4) {
        0 => json!({"type": "integer", "minimum": 0, "maximum": random.u32(1..1000)}),
        1 => json!({"type": "string", "maxLength": random.u32(1..40)}),
        2 => json!({"type": "array", "items": {"enum": ["red", "green", null]}, "maxItems": random.u32(1..5)}),
        _ => json!({"anyOf": [{"type": "boolean"}, score_schema()]}),
    };
    object(json!({format!("k{}", random.u8(..40)): value}))
}

/// Sends one request, and returns how many constrained outputs it checked.
fn one_request(client: &Client, number: u64) -> usize {
    let mut random = fastrand::Rng::with_seed(number);
    let schema = schema(&mut random);
    let content = format!("{}Request {number}.", "A shared start. ".repeat(random.usize(..4)));
    let base = ask(json!({"messages": [{"role": "user", "content": content}], "seed": number, "max_tokens": 30}));
    let constrained = with(
        base.clone(),
        json!({"json_schema": schema, "n": 1 + number % 8 / 7, "logprobs": number.is_multiple_of(5)}),
    );
    let texts: Vec<String> = match random.u8(..10) {
        0 => {
            client.stream(&with(base, json!({"json_schema": {"type": "object", "required": number}}))).error(400);
            return 0;
        }
        1 | 2 => {
            let mut stream = client
                .begin(&with(constrained, json!({"stream": random.bool(), "max_tokens": 2000, "min_tokens": 2000})));
            stream.set_read_timeout(Some(Duration::from_millis(random.u64(1..30)))).unwrap();
            let _ = stream.read_exact(&mut vec![0; random.usize(..1000)]);
            return 0;
        }
        3 => {
            assert_eq!(Answer::of_stream(&client.stream(&base)).len(), 1);
            return 0;
        }
        4 => {
            let more = json!({"tools": [tool("f", schema.clone())], "tool_choice": "required", "max_tokens": 60});
            client.chat(&with(base, more)).calls.into_iter().map(|(_, arguments)| arguments).collect()
        }
        5 => vec![client.socket().ask(start(1, Some(&schema), json!({"seed": number, "max_tokens": 30}))).text],
        6 | 7 => Answer::of_stream(&client.stream(&constrained)).into_iter().map(|answer| answer.content).collect(),
        _ => Answer::of_reply(&client.post(CHAT, &constrained).ok()).into_iter().map(|answer| answer.content).collect(),
    };
    assert!(!texts.is_empty());
    texts.iter().for_each(|text| drop(assert_valid(&schema, text)));
    texts.len()
}

fn requests(client: &Client, numbers: Range<usize>) -> usize {
    let (next, checked) = (AtomicUsize::new(numbers.start), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                let mine = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
                    .take_while(|number| numbers.contains(number));
                checked.fetch_add(mine.map(|number| one_request(client, number as u64)).sum(), Ordering::Relaxed);
            });
        }
    });
    wait_until("every slot is free", || client.metric("slots_busy") + client.metric("queued") == 0);
    checked.into_inner()
}

/// The server's resident memory in KiB, where the system tells.
fn resident(server: &Running) -> Option<u64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", server.0.id())).ok()?;
    status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.trim_end_matches("kB").trim().parse().ok())
}

#[test]
fn a_soak_ends_with_every_output_valid_no_slot_lost_and_flat_memory() {
    let model = std::env::var("RAILMASK_SOAK_MODEL").unwrap_or("tiny.gguf".into());
    let workdir = Workdir::new(TinyModel::default());
    let (server, _log, client) = workdir.serve(&format!("-m {model}"));
    let mut sockets: Vec<Socket> = (0..5).map(|_| client.socket()).collect();
    let mut paused = Vec::new();
    for run in 0..50 {
        let socket = &mut sockets[run as usize % 5];
        socket.ask(with(
            start(run, Some(&person_schema()), json!({"seed": run, "max_tokens": 30})),
            json!({"paused": true}),
        ));
        paused.push((0..3).map(|_| socket.ask(json!({"type": "step", "run": run})).text).collect::<String>());
    }

    // By the first reading the caches and the list of recent requests are full.
    let mut checked = requests(&client, 0..500);
    let halfway = resident(&server);
    checked += requests(&client, 500..1000);
    let at_the_end = resident(&server);
    println!("{checked} outputs were valid; resident KiB after 500 and 1,000 requests: {halfway:?}, {at_the_end:?}");
    assert!(checked > 550 && client.metric("outputs_total{reason=\"error\"}") == 0);
    assert!(at_the_end <= halfway.map(|halfway| halfway + halfway / 10 + 4096));

    for (run, start) in paused.into_iter().enumerate() {
        let rest = sockets[run % 5].ask(json!({"type": "resume", "run": run}));
        assert!(rest.end().reason == FinishReason::Stop || rest.end().steered);
        assert_valid(&person_schema(), &(start + &rest.text));
    }
    // All eight slots can still be used at once.
    let _held = client.begin(&ask(json!({"n": 8, "ignore_eos": true})));
    wait_until("eight slots are busy", || client.metric("slots_busy") == 8);
}
