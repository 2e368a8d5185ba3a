//! What version 1 promised must keep working: its commands, routes, messages and files, in `tests/version-1`.
//!
//! Those files are recordings. Add to them, and never change or remove a line. In the scripts, `>` starts what is asked
//! and `<` what was answered. Today's answer must [cover](covers) that one.

use std::path::Path;

use railmask_protocol::Trace;
use railmask_tiny_model::TinyModel;
use serde_json::{Value, json};

use crate::support::*;

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-1");

/// The fields whose values are words that programs compare.
const WORDS: [&str; 12] = [
    "type",
    "object",
    "role",
    "finish_reason",
    "reason",
    "kind",
    "code",
    "param",
    "status",
    "verdict",
    "outcome",
    "path",
];

fn recorded(name: &str) -> String {
    std::fs::read_to_string(Path::new(FOLDER).join(name)).unwrap()
}

/// A working directory with a copy of each recorded file.
fn workdir() -> Workdir {
    let workdir = Workdir::new(TinyModel::default());
    for entry in std::fs::read_dir(FOLDER).unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), workdir.path(entry.file_name().to_str().unwrap())).unwrap();
    }
    workdir
}

/// Each question of a script, with its answers.
fn exchanges(script: &str) -> Vec<(&str, Vec<&str>)> {
    let mut exchanges = Vec::new();
    for line in script.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line.split_at(2) {
            ("> ", question) => exchanges.push((question, Vec::new())),
            ("< ", answer) => exchanges.last_mut().unwrap().1.push(answer),
            _ => panic!("{line}"),
        }
    }
    assert!(!exchanges.is_empty());
    exchanges
}

/// Every field of `then` is in `now`, with the same type, and a list starts as it did. The error is the first place
/// that differs.
fn covers(now: &Value, then: &Value) -> Result<(), String> {
    let part = |name: String, now: Option<&Value>, then: &Value| {
        let covered = match now {
            None => Err(" is missing".into()),
            Some(now) if WORDS.contains(&name.as_str()) && then.is_string() && now != then => {
                Err(format!(" was {then}"))
            }
            Some(now) => covers(now, then),
        };
        covered.map_err(|fault| format!("/{name}{fault}"))
    };
    match (now, then) {
        (Value::Object(now), Value::Object(then)) => {
            then.iter().try_for_each(|(key, then)| part(key.clone(), now.get(key), then))
        }
        (Value::Array(now), Value::Array(then)) => {
            then.iter().enumerate().try_for_each(|(index, then)| part(index.to_string(), now.get(index), then))
        }
        (Value::String(_), Value::String(_)) | (Value::Number(_), Value::Number(_)) => Ok(()),
        _ if now == then => Ok(()),
        _ => Err(format!(" was {then}")),
    }
}

/// An answer that is not JSON must be the start of today's.
#[track_caller]
fn assert_covers(question: &str, now: &[impl AsRef<str>], then: &[&str]) {
    assert!(now.len() >= then.len(), "{question}: only {} answers", now.len());
    for (now, then) in now.iter().map(AsRef::as_ref).zip(then) {
        let covered = match serde_json::from_str::<Value>(then) {
            Ok(then) if !then.is_number() => covers(&serde_json::from_str(now).unwrap(), &then),
            _ => now.starts_with(then).then_some(()).ok_or(format!("it was {then}")),
        };
        covered.unwrap_or_else(|fault| panic!("{question}\n{fault} in\n{now}"));
    }
}

#[test]
fn a_missing_field_another_type_or_another_word_is_a_break() {
    let then = json!({"list": [{"kind": "free", "id": 1}]});
    let now = |item: Value| covers(&json!({"list": [item, 2], "new": true}), &then);
    assert_eq!(now(json!({"kind": "free", "id": 7})), Ok(()));
    assert_eq!(now(json!({"kind": "free"})), Err("/list/0/id is missing".into()));
    assert_eq!(now(json!({"kind": "free", "id": "1"})), Err("/list/0/id was 1".into()));
    assert_eq!(now(json!({"kind": "open", "id": 1})), Err("/list/0/kind was \"free\"".into()));
}

#[test]
fn commands_exit_and_print_as_they_did() {
    let (workdir, script) = (workdir(), recorded("commands.txt"));
    for (line, mut then) in exchanges(&script) {
        // That case is the regex `(a)\1`, which can be enforced.
        if let Some(answer) = then.iter_mut().find(|answer| answer.starts_with(r#"{"id":"refused","status":"refused""#))
        {
            *answer = r#"{"id":"refused","status":"pass"}"#;
        }
        let ran = workdir.shell(line);
        assert_eq!(ran.code, then[0].strip_prefix("exit ").unwrap().parse().ok(), "{line}\n{}", ran.stderr);
        assert_covers(line, &Vec::from_iter(ran.stdout.lines()), &then[1..]);
    }
}

#[test]
fn every_command_and_flag_is_in_the_script() {
    let (workdir, script) = (workdir(), recorded("commands.txt"));
    let top = workdir.run("--help", &[]).stdout;
    let commands = top.lines().skip_while(|line| *line != "Commands:").skip(1);
    let commands: Vec<&str> = commands.map_while(|line| line.split_whitespace().next()).collect();
    assert!(commands.contains(&"serve"), "{top}");
    for command in commands.into_iter().filter(|&command| command != "help") {
        // Most flags of `eval` are those of `generate`.
        let sharing = if command == "eval" { "generate" } else { command };
        let has = |line: &str, command: &str| line.contains(&format!("railmask {command} "));
        let lines = script.lines().filter(|line| has(line, command) || has(line, sharing));
        let typed: Vec<&str> = lines.flat_map(str::split_whitespace).chain(["-h", "--help"]).collect();
        assert!(typed.contains(&command), "add `railmask {command}` to commands.txt");
        let help = workdir.run(command, &["-h"]).stdout;
        for flag in help.lines().flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-'))) {
            let flag = flag.trim_end_matches(',');
            assert!(typed.contains(&flag), "add `railmask {command} {flag}` to commands.txt");
        }
    }
}

#[test]
fn routes_answer_as_they_did() {
    let ((_server, _log, client), script) = (workdir().serve("-m tiny.gguf"), recorded("http.txt"));
    for (request, then) in exchanges(&script) {
        let reply = match request.splitn(3, ' ').collect::<Vec<_>>()[..] {
            ["POST", path, body] => client.post(path, &body),
            ["GET", path] => client.get(path),
            _ => panic!("{request}"),
        };
        let body = String::from_utf8_lossy(&reply.bytes);
        let lines = body.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let (status, lines) = (reply.status.to_string(), lines.map(|line| line.trim_start_matches("data: ")));
        assert_covers(request, &Vec::from_iter([status.as_str()].into_iter().chain(lines)), &then);
    }
}

#[test]
fn the_websocket_answers_as_it_did() {
    let ((_server, _log, client), script) = (workdir().serve("-m tiny.gguf"), recorded("websocket.txt"));
    let link =
        client.post(CHAT, &ask(json!({"guided_choice": ["a"], "schema_in_prompt": false}))).ok()["replay_url"].take();
    let (_, id) = link.as_str().unwrap().split_once("/#request=").unwrap();
    let mut socket = None;
    for (message, then) in exchanges(&script) {
        match message.strip_prefix("GET ") {
            Some(path) => {
                let url = format!("ws://127.0.0.1:{}{path}", client.port);
                socket = Some(tungstenite::client(url, client.connect()).unwrap().0);
            }
            None => socket.as_mut().unwrap().send(message.replace("RECENT", id).into()).unwrap(),
        }
        let frames = std::iter::repeat_with(|| socket.as_mut().unwrap().read().unwrap());
        let now = frames.filter(|frame| frame.is_text()).take(then.len()).map(|frame| frame.to_string());
        assert_covers(message, &Vec::from_iter(now), &then);
    }
}

#[test]
fn a_saved_trace_opens_loses_nothing_and_replays() {
    let text = recorded("trace.json");
    let (trace, then) = (Trace::from_json(&text).unwrap(), serde_json::from_str::<Value>(&text).unwrap());
    let again: Value = serde_json::from_str(&serde_json::to_string(&trace).unwrap()).unwrap();
    assert_eq!((covers(&again, &then), &again["steps"]), (Ok(()), &then["steps"]));
    let output = trace.steps.iter().filter(|step| !step.token.special).flat_map(|step| step.token.bytes.0.clone());
    let output = String::from_utf8(output.collect()).unwrap();
    assert_valid(&serde_json::from_str(&recorded("score.schema.json")).unwrap(), &output);
    let replay = json!({"type": "replay", "run": 1, "request": then["header"]["request"], "output": {"text": output}});
    let run = Served::new(babbles()).socket().ask(replay);
    assert_eq!((&run.text, &run.end().fault), (&output, &None));
}

#[test]
fn a_batch_gives_the_results_that_it_gave_and_goes_on_from_them() {
    let (workdir, then) = (workdir(), recorded("results.jsonl"));
    let command = "generate -m tiny.gguf --schema score.schema.json --batch batch.jsonl --out";
    workdir.run(command, &["new.jsonl"]).fails(1, &["1 failed"]);
    let now = json_lines(&workdir.read("new.jsonl"));
    for then in json_lines(&then) {
        assert_eq!(covers(now.iter().find(|now| now["id"] == then["id"]).unwrap(), &then), Ok(()), "{now:?}");
    }
    // The error is tried again, and so is the row that was known only by its line. Its old result is set aside.
    workdir.run(command, &["results.jsonl"]).fails(1, &["2 of 5 are already", "version 0.1 wrote 2", "1 failed"]);
    let (now, then) = (json_lines(&workdir.read("results.jsonl")), json_lines(&then));
    assert_eq!(now.len(), 5);
    assert_eq!([&now[0]["timings"], &now[1]["timings"]], [&then[3]["timings"], &then[1]["timings"]]);
    assert_eq!(json_lines(&workdir.read("results.jsonl.aside")), then[2..3]);
}

#[test]
fn a_stored_format_of_calls_keeps_its_meaning() {
    let composition: railmask_protocol::Composition = serde_json::from_str(&recorded("composition.json")).unwrap();
    assert_eq!(serde_json::to_string(&composition).unwrap(), recorded("composition.json").trim_end());
    let whole = railmask_chat::compose(&composition, None, &Default::default()).unwrap().unwrap();
    let calls = "<t></t><note>So</note><do>x1:f<b>1</><a>None</>;2:f<a></><b></></do>";
    assert!(whole.matches(b"<say>So</say>") && whole.matches(calls.as_bytes()) && !whole.matches(b"<do>x1:f</do>"));
}
