//! `railmask generate --batch`.

use std::collections::BTreeMap;

use railmask::tiny_model::{Nan, TinyModel};
use serde_json::{Value, json};

use crate::support::*;

const BULK: &str = "generate -m tiny.gguf --schema score.json --batch in.jsonl --out out.jsonl";

fn desk(nan: Nan, lines: impl IntoIterator<Item = String>) -> Desk {
    let desk = Desk::new(TinyModel { nan, ..TinyModel::default() });
    desk.write("score.json", score_schema());
    desk.write("in.jsonl", lines.into_iter().map(|line| line + "\r\n").collect::<String>());
    desk
}

fn numbered(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|id| json!({"id": id, "prompt": format!("Review {id}")}).to_string())
}

/// Each id is there once.
fn results(desk: &Desk) -> BTreeMap<String, Value> {
    let lines = json_lines(&desk.read("out.jsonl"));
    let by_id: BTreeMap<_, _> = lines.iter().map(|line| (line["id"].to_string(), line.clone())).collect();
    assert_eq!(by_id.len(), lines.len());
    by_id
}

#[test]
fn each_id_gets_a_result_or_an_error() {
    let odd = [
        json!({"id": "chat", "messages": [{"role": "user", "content": "a"}], "source": "kept out of it"}).to_string(),
        json!({"id": "own", "prompt": "a", "guided_choice": ["x"]}).to_string(),
        json!({"id": "long", "prompt": "x".repeat(5000)}).to_string(),
        json!({"id": "empty", "text": "a"}).to_string(),
        String::new(),
        "{not JSON".into(),
        json!({"prompt": "no id"}).to_string(),
    ];
    let desk = desk(Nan::Never, odd.into_iter().chain(numbered(30)));
    desk.run(BULK, &[]).fails(1, &["36/36", "3 failed"]);
    let mut results = results(&desk);
    assert_eq!(results.remove("\"own\"").unwrap()["text"], "x");
    for (id, saying) in [
        ("\"long\"", "the context holds 4096"),
        ("\"empty\"", "line 4: prompt or messages"),
        ("\"line 6\"", "not a JSON object"),
    ] {
        assert_says(&results.remove(id).unwrap()["error"]["message"], &[saying]);
    }
    assert_eq!(results.len(), 32);
    results.values().for_each(|result| drop(assert_valid(&score_schema(), result["text"].as_str().unwrap())));
}

#[test]
fn bad_logits_fail_their_own_line_only() {
    let desk = desk(Nan::AfterByte(b'~'), numbered(10).chain([json!({"id": "nan", "prompt": "a~b"}).to_string()]));
    desk.run(BULK, &[]).fails(3, &["1 failed", "NaN logits"]);
    let results = results(&desk);
    assert_eq!((results.len(), &results["\"nan\""]["error"]["kind"]), (11, &json!("logits")));
}

#[cfg(unix)]
#[test]
fn an_interrupted_job_goes_on_where_it_stopped() {
    let desk = desk(Nan::Never, numbered(1500));
    for (signal, code) in [("INT", Some(130)), ("KILL", None)] {
        let (before, running) = (desk.read("out.jsonl"), desk.spawn(BULK, &[]));
        wait_until("there are more results", || desk.read("out.jsonl").len() > before.len());
        running.signal(signal);
        assert_eq!(running.finish().code, code);
        assert!(desk.read("out.jsonl").starts_with(&before));
    }
    let kept = desk.read("out.jsonl");
    desk.write("out.jsonl", format!("{kept}{{\"id\":1499,\"te"));
    desk.run(BULK, &[]).fails(0, &["of 1500 are already in out.jsonl"]);
    assert!(desk.read("out.jsonl").starts_with(&kept));
    assert_eq!(results(&desk).len(), 1500);
    desk.run(BULK, &[]).fails(0, &["1500 of 1500"]);
}

#[test]
fn nothing_is_written_over_another_file_or_for_a_job_that_is_wrong_throughout() {
    let desk = desk(Nan::Never, numbered(2));
    for other in [desk.read("in.jsonl"), "notes".into(), r#"{"id":1,"prompt":"a"}"#.into()] {
        desk.write("out.jsonl", &other);
        desk.run(BULK, &[]).fails(2, &["line 1 is not a result"]);
        assert_eq!(desk.read("out.jsonl"), other);
    }
    desk.write("out.jsonl", "");
    desk.run(BULK, &["--top-p", "7"]).fails(2, &["top_p"]);
    desk.run(BULK, &["--max-tokens", "2"]).fails(2, &["a valid output needs"]);
    desk.write("in.jsonl", numbered(2).chain(numbered(1)).collect::<Vec<_>>().join("\n"));
    desk.run(BULK, &[]).fails(2, &["lines 1 and 3 both have the id 0"]);
    assert_eq!(desk.read("out.jsonl"), "");
}

#[test]
fn a_file_of_another_kind_is_refused_as_a_whole() {
    let desk = desk(Nan::Never, []);
    for (other, cause) in [
        ("[\n{\"prompt\": \"a\"},\n{\"prompt\": \"b\"}\n]", "JSON array"),
        ("{\n  \"prompt\": \"a\"\n}", "on one line"),
        ("id,prompt\n1,a", "no line is a JSON object"),
        ("{\"text\": \"a\"}", "with \"prompt\" or \"messages\""),
        ("", "no line"),
    ] {
        desk.write("in.jsonl", other);
        desk.run(BULK, &[]).fails(2, &["in.jsonl", cause]);
        assert!(!desk.path("out.jsonl").exists());
    }
}

#[cfg(unix)]
#[test]
fn a_job_that_filled_the_disk_goes_on_once_there_is_room() {
    let desk = desk(Nan::Never, numbered(40));
    desk.shell(&format!("{SMALL_DISK} railmask {BULK}")).fails(2, &["cannot write to out.jsonl"]);
    desk.run(BULK, &[]).fails(0, &["of 40 are already in out.jsonl"]);
    assert_eq!(results(&desk).len(), 40);
}
