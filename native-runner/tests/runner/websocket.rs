//! Runs on the websocket: traces, pausing, forcing, forking, replaying and cancelling.

use std::collections::BTreeMap;

use railmask_chat::hermes;
use railmask_protocol::{FaultKind, FinishReason, ServerMessage, StepKind};
use serde_json::{Value, json};
use tungstenite::Message;

use crate::support::*;

const PERSON: &str = r#"{"name": "Ada", "admin": true}"#;

fn command(kind: &str, run: u32) -> Value {
    json!({"type": kind, "run": run})
}

#[test]
fn a_trace_tells_free_forced_overruled_and_steered_steps_apart() {
    let served = Served::new(scripted(|_, output, logits| {
        logits.fill(-99.0);
        let shares = if output.len() == 2 { [0.25f32, 0.75] } else { [0.75, 0.25] };
        [b'a', b'!'].into_iter().zip(shares).for_each(|(byte, share)| logits[usize::from(byte)] = share.ln());
    }));
    let mut message = start(7, None, json!({"max_tokens": 4, "temperature": 0}));
    message["request"]["constraint"] = json!({"regex": "<[ab]+>"});
    let run = served.socket().ask(message);
    let kinds: Vec<StepKind> = run.steps.iter().map(|step| step.kind).collect();
    assert_eq!(
        (run.text.as_str(), kinds),
        ("<aa>", vec![StepKind::Forced, StepKind::Free, StepKind::Overruled, StepKind::Steered])
    );
    assert_eq!((run.end().reason, run.end().steered), (FinishReason::Length, true));

    let odds = run.steps[2].odds.as_ref().unwrap();
    assert!(
        (odds.removed - 0.75).abs() < 1e-4 && (odds.logprob.exp() - 0.25).abs() < 1e-4 && odds.after[0].logprob > -1e-4
    );
    assert_eq!((odds.allowed, odds.before[0].masked, &odds.before[0].token.bytes.0[..]), (3, true, &b"!"[..]));
    let header = run.header.unwrap();
    assert_eq!(
        (header.prompt.as_str(), header.prompt_tokens, header.token_limit),
        ("<|user|>Hello<|end|><|assistant|>", 8, 4)
    );
    assert!(header.model.scripted && !header.replayed);
}

#[test]
fn several_runs_share_a_connection_and_a_cancel_hits_only_its_own() {
    let (gate, schema) = (Gate::default(), person_schema());
    let served = Served::new(gate.model());
    let mut socket = served.socket();
    (0..8).for_each(|run| socket.send(start(run, Some(&schema), json!({"seed": run}))));
    // Some of these are queued, and some may still be compiling.
    (0..8).step_by(2).for_each(|run| socket.send(command("cancel", run)));
    socket.send(command("pause", 99));
    let (mut texts, mut ends) = (BTreeMap::<u32, String>::new(), BTreeMap::new());
    while ends.len() < 8 {
        match socket.next() {
            ServerMessage::Error { .. } => gate.open(),
            ServerMessage::Step { run, text, .. } => *texts.entry(run).or_default() += &text,
            ServerMessage::Finished { run, end } => assert!(ends.insert(run, end.reason).is_none()),
            _ => {}
        }
    }
    for (run, reason) in ends {
        assert_eq!(reason, if run % 2 == 0 { FinishReason::Cancelled } else { FinishReason::Stop });
        if run % 2 == 1 {
            assert_eq!(texts[&run], served.chat(&ask(json!({"json_schema": schema, "seed": run}))).content);
        }
    }
}

#[test]
fn stepping_pausing_and_resuming_change_nothing_and_a_paused_run_holds_no_slot() {
    let (gate, schema) =
        (Gate::default(), object(json!({"name": {"type": "string", "minLength": 40, "maxLength": 40}})));
    let served = Served::new(gate.model());
    let mut socket = served.socket();
    gate.open();
    let whole = socket.ask(start(1, Some(&schema), json!({})));

    let opening = socket.ask(with(start(2, Some(&schema), json!({})), json!({"paused": true})));
    assert_eq!((opening.paused_at, opening.steps.len()), (Some(0), 0));
    (0..6).for_each(|_| socket.send(command("step", 2)));
    let mut steps: Vec<_> = (0..6).flat_map(|_| socket.segment().steps).collect();
    assert_eq!(steps.len(), 6);
    gate.allow(5);
    socket.send(command("resume", 2));
    let (mut has_paused, mut is_pause_queued) = (false, false);
    while !(has_paused && is_pause_queued) {
        match socket.next() {
            ServerMessage::Step { step, .. } => {
                steps.push(step);
                match steps.len() {
                    ..11 => {}
                    // Messages are read in order, so the error for run 99 shows that the pause is queued.
                    11 => [2, 99].into_iter().for_each(|run| socket.send(command("pause", run))),
                    // A run obeys its queued commands before it sends a step.
                    _ => gate.open(),
                }
            }
            ServerMessage::Error { .. } => {
                is_pause_queued = true;
                // The pause waits for the batch in progress, if the gate holds one.
                gate.allow(1);
            }
            ServerMessage::Paused { .. } => has_paused = true,
            other => panic!("{other:?}"),
        }
    }
    assert!((11..=12).contains(&steps.len()));
    assert_eq!((served.runner.in_flight(), served.metric("slots_busy")), (0, 0));
    gate.open();
    steps.extend(socket.ask(command("resume", 2)).steps);
    assert_eq!(steps, whole.steps);
}

#[test]
fn a_forced_token_is_taken_only_if_it_is_allowed_and_fits() {
    let served = Served::new(prefers(&[b'a'.into()]));
    let mut socket = served.socket();
    let mut message = with(start(1, None, json!({"max_tokens": 3})), json!({"paused": true}));
    message["request"]["constraint"] = json!({"regex": "a|ba|cccc"});
    socket.ask(message);
    let force = |token: u8| json!({"type": "force", "run": 1, "token": token});
    let refused = socket.refusal(force(b'x'));
    assert!(refused.kind == FaultKind::Rejected && refused.rejection.is_some() && refused.step == Some(0));
    assert_eq!(socket.refusal(force(b'c')).kind, FaultKind::Budget);
    let segment = socket.ask(force(b'b'));
    assert!(segment.steps[0].chosen && segment.paused_at == Some(1));
    assert_eq!(socket.ask(command("resume", 1)).text, "a");
}

#[test]
fn a_fork_or_a_prefix_goes_on_from_any_step() {
    let served = Served::new(babbles());
    let (mut socket, message) = (served.socket(), start(1, None, json!({"max_tokens": 12})));
    let original = socket.ask(message.clone());
    let same = socket.ask(json!({"type": "fork", "run": 2, "from": 1, "at": 5}));
    assert_eq!((same.first_index, &same.steps[..]), (Some(5), &original.steps[5..]));
    let other = socket.ask(json!({"type": "fork", "run": 3, "from": 2, "at": 5, "token": 10}));
    assert!(other.text.starts_with('\n') && other.text[1..] != same.text[1..] && other.steps.len() == 7);
    let again = served.socket().ask(with(message, json!({"prefix": original.tokens()[..5], "token": 10})));
    assert_eq!(again.steps, other.steps);
    let too_far = socket.ask(json!({"type": "fork", "run": 4, "from": 1, "at": 13}));
    assert_says(too_far.end().fault.as_ref().unwrap(), &["12 tokens"]);
}

#[test]
fn the_link_on_a_reply_replays_that_output() {
    let (served, schema) = (Served::new(babbles()), object(json!({"name": {"type": "string", "minLength": 9}})));
    let reply = served.post(CHAT, &ask(json!({"json_schema": schema, "max_tokens": 18, "n": 2}))).ok();
    let (choice, mut socket) = (&reply["choices"][1], served.socket());
    let id = choice["replay_url"].as_str().unwrap().split_once("#request=").unwrap().1;
    let replay = socket.ask(json!({"type": "replay_recent", "run": 1, "id": id}));
    let live = socket.ask(start(2, Some(&schema), json!({"max_tokens": 18, "seed": 2})));
    assert_eq!((&replay.steps, choice["message"]["content"].as_str()), (&live.steps, Some(replay.text.as_str())));
    assert!(replay.end().steered && replay.header.as_ref().unwrap().replayed);
    assert_eq!(replay.header.unwrap().request.settings.seed, Some(2));
}

#[test]
fn a_replay_stops_where_the_output_breaks_the_constraint() {
    let served = Served::new(babbles());
    let replay = |output: Value| {
        let request = start(1, Some(&person_schema()), json!({}))["request"].take();
        served.socket().ask(json!({"type": "replay", "run": 1, "request": request, "output": output}))
    };
    let whole = replay(json!({"text": PERSON}));
    assert_eq!((whole.text.as_str(), whole.end().reason), (PERSON, FinishReason::Stop));
    assert_eq!(replay(json!({"tokens": whole.tokens()})).steps, whole.steps);
    assert_eq!(replay(json!({"text": &PERSON[..12]})).end().reason, FinishReason::Length);
    let broken = replay(json!({"text": r#"{"name": 7}"#}));
    let fault = broken.end().fault.as_ref().unwrap();
    assert_eq!(
        (broken.text.as_str(), fault.kind, fault.step),
        (r#"{"name": "#, FaultKind::Rejected, Some(broken.steps.len() as u32))
    );
}

#[test]
fn another_servers_request_and_reply_can_be_replayed() {
    let served = Served::new(babbles());
    let replay = |body: Value, output: &str| {
        let run = served
            .socket()
            .ask(json!({"type": "replay_http", "run": 1, "body": ask(body).to_string(), "output": output}));
        assert_eq!(run.end().reason, FinishReason::Stop, "{run:?}");
        run.text
    };
    let whole = |message: Value| json!({"object": "chat.completion", "choices": [{"message": with(json!({"role": "assistant"}), message)}]});
    let body = json!({"json_schema": person_schema(), "max_tokens": 3});
    assert_eq!(replay(body.clone(), PERSON), PERSON);
    assert_eq!(replay(body.clone(), &whole(json!({"content": PERSON})).to_string()), PERSON);
    let other_style = r#"{"admin":   true, "name": ""}"#;
    assert_eq!(replay(body, other_style), other_style);
    let call = whole(json!({"tool_calls": [{"function": {"name": "add", "arguments": PERSON}}]}));
    assert_eq!(
        replay(json!({"tools": [tool("add", person_schema())]}), &call.to_string()),
        hermes::write("add", PERSON)
    );
}

#[test]
fn a_closed_socket_cancels_its_runs() {
    let served = Served::new(never_ends());
    let mut socket = served.socket();
    (0..6).for_each(|run| socket.send(start(run, None, json!({}))));
    served.wait_in_flight(6);
    drop(socket);
    served.wait_idle();
    assert_eq!(served.runner.metrics().limited.get(), 0);
}

#[test]
fn a_bad_message_is_answered_and_the_connection_lives_on() {
    let served = Served::new(babbles());
    let mut socket = served.socket();
    let paused = |run| with(start(run, None, json!({})), json!({"paused": true}));
    assert_says(socket.refusal(json!("hello")), &["cannot be read"]);
    assert_says(socket.refusal(start(1, None, json!({"guided_regex": "a"}))), &["guided_regex"]);
    assert_eq!(socket.refusal(command("step", 5)).kind, FaultKind::NotFound);
    socket.0.send(Message::binary(vec![1])).unwrap();
    assert!(matches!(socket.next(), ServerMessage::Error { run: None, .. }));
    let refused = socket.ask(start(1, Some(&json!({"type": "strin"})), json!({})));
    assert!(refused.header.is_none() && refused.end().fault.as_ref().unwrap().diagnostic.is_some());

    (0..64).for_each(|run| drop(socket.ask(paused(run))));
    assert_says(socket.refusal(paused(3)), &["run 3 has not finished"]);
    assert_eq!(socket.refusal(paused(64)).kind, FaultKind::Busy);
    assert_eq!(socket.ask(command("cancel", 3)).end().reason, FinishReason::Cancelled);
    assert_eq!(socket.ask(paused(3)).paused_at, Some(0));
}

#[test]
fn a_message_over_8_mib_is_refused_and_one_over_16_ends_the_connection() {
    let served = Served::new(babbles());
    let mut socket = served.socket();
    let mut refusal = |bytes: usize| {
        let message = command("step", 5).to_string();
        socket.0.send(Message::text(" ".repeat(bytes - message.len()) + &message)).unwrap();
        let ServerMessage::Error { run: Some(5), fault } = socket.next() else { panic!("it was not refused") };
        fault
    };
    assert_says(refusal((8 << 20) + 1), &["the limit is 8 MiB"]);
    assert_eq!(refusal(8 << 20).kind, FaultKind::NotFound);
    // The header of a text frame is enough: its length, and its mask.
    let header = [&[0x81, 0xFF][..], &((16u64 << 20) + 1).to_be_bytes(), &[0; 4]].concat();
    std::io::Write::write_all(socket.0.get_mut(), &header).unwrap();
    assert!(matches!(socket.next(), ServerMessage::Error { run: None, fault } if fault.message.contains("8 MiB")));
    assert!(matches!(socket.0.read(), Ok(Message::Close(_))));
}

#[test]
fn beyond_256_websockets_the_answer_is_429_until_one_closes() {
    let served = Served::new(writes("Hi"));
    let mut sockets: Vec<Socket> = (0..256).map(|_| served.socket()).collect();
    assert_eq!(served.socket_with(|request| request).err(), Some(429));
    assert_eq!(served.chat(&ask(json!({}))).content, "Hi");
    sockets.pop();
    wait_until("a place is free", || served.socket_with(|request| request).is_ok());
}
