//! `railmask generate --batch`.

mod reruns;
mod sheets;

use std::collections::{BTreeMap, BTreeSet};

use railmask_tiny_model::{Nan, TinyModel};
use serde_json::{Value, json};

use crate::support::*;

const BULK: &str = "generate -m tiny.gguf --schema score.json --batch in.jsonl --out out.jsonl";

/// Each output is twenty letters drawn at random, so a row that is run again gets another.
const RANDOM: &str = "generate -m tiny.gguf --regex [a-z]{20} --temperature 50";

fn workdir(nan: Nan, lines: impl IntoIterator<Item = String>) -> Workdir {
    let workdir = Workdir::new(TinyModel { nan, ..TinyModel::default() });
    workdir.write("score.json", score_schema());
    workdir.write("in.jsonl", lines.into_iter().map(|line| line + "\r\n").collect::<String>());
    workdir
}

fn numbered(count: usize) -> impl Iterator<Item = String> {
    (0..count).map(|id| json!({"id": id, "prompt": format!("Review {id}")}).to_string())
}

/// Each id is there once.
fn results(workdir: &Workdir) -> BTreeMap<String, Value> {
    let lines = json_lines(&workdir.read("out.jsonl"));
    let by_id: BTreeMap<_, _> = lines.iter().map(|line| (line["id"].to_string(), line.clone())).collect();
    assert_eq!(by_id.len(), lines.len());
    by_id
}

fn column(lines: &[Value], name: &str) -> Vec<Value> {
    lines.iter().map(|line| line[name].clone()).collect()
}

#[track_caller]
fn assert_keeps(before: &str, after: &str) {
    let after = BTreeSet::from_iter(after.lines());
    before.lines().for_each(|line| assert!(after.contains(line), "{line} is lost"));
}

#[test]
fn each_id_gets_a_result_or_an_error() {
    let odd = [
        json!({"id": "chat", "messages": [{"role": "user", "content": "a"}], "source": "carried"}).to_string(),
        json!({"id": "own", "prompt": "a", "guided_choice": ["x"]}).to_string(),
        json!({"id": "long", "prompt": "x".repeat(5000)}).to_string(),
        json!({"id": "empty", "text": "a"}).to_string(),
        String::new(),
        "{not JSON".into(),
        json!({"prompt": "no id"}).to_string(),
    ];
    let workdir = workdir(Nan::Never, odd.into_iter().chain(numbered(30)));
    workdir.run(BULK, &[]).fails(1, &["36/36", "3 failed"]);
    let mut results = results(&workdir);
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
    let workdir =
        workdir(Nan::AfterByte(b'~'), numbered(10).chain([json!({"id": "nan", "prompt": "a~b"}).to_string()]));
    workdir.run(BULK, &[]).fails(3, &["1 failed", "NaN logits"]);
    let results = results(&workdir);
    assert_eq!((results.len(), &results["\"nan\""]["error"]["kind"]), (11, &json!("logits")));
}

#[cfg(unix)]
#[test]
fn an_interrupted_job_goes_on_where_it_stopped() {
    let workdir = workdir(Nan::Never, numbered(1500));
    for (signal, code) in [("INT", Some(130)), ("KILL", None)] {
        let (before, running) = (workdir.read("out.jsonl"), workdir.spawn(BULK, &[]));
        wait_until("there are more results", || workdir.read("out.jsonl").len() > before.len());
        running.signal(signal);
        assert_eq!(running.finish().code, code);
        assert_keeps(&before, &workdir.read("out.jsonl"));
    }
    let kept = workdir.read("out.jsonl");
    workdir.write("out.jsonl", format!("{kept}{{\"id\":1499,\"te"));
    workdir.run(BULK, &[]).fails(0, &["of 1500 are already in out.jsonl"]);
    assert_keeps(&kept, &workdir.read("out.jsonl"));
    assert_eq!(column(&json_lines(&workdir.read("out.jsonl")), "id"), Vec::from_iter(0..1500));
    workdir.run(BULK, &[]).fails(0, &["1500 of 1500"]);
}

#[test]
fn nothing_is_written_over_another_file_or_for_a_job_that_is_wrong_throughout() {
    let workdir = workdir(Nan::Never, numbered(2));
    for other in [workdir.read("in.jsonl"), "notes".into(), r#"{"id":1,"prompt":"a"}"#.into()] {
        workdir.write("out.jsonl", &other);
        workdir.run(BULK, &[]).fails(2, &["line 1 is not a result"]);
        assert_eq!(workdir.read("out.jsonl"), other);
    }
    workdir.write("out.jsonl", "");
    workdir.run(BULK, &["--top-p", "7"]).fails(2, &["top_p"]);
    workdir.run(BULK, &["--max-tokens", "2"]).fails(2, &["a valid output needs"]);
    workdir.write("in.jsonl", numbered(2).chain([r#"{"id": 0, "prompt": "a"}"#.into()]).collect::<Vec<_>>().join("\n"));
    workdir.run(BULK, &[]).fails(2, &["lines 1 and 3 both have the id 0"]);
    assert_eq!(workdir.read("out.jsonl"), "");
    workdir.write("in.jsonl", numbered(1).collect::<String>());
    workdir.run("generate -m tiny.gguf --batch in.jsonl --out ./in.jsonl", &[]).fails(2, &["--out is the input file"]);
}

#[test]
fn a_file_of_another_kind_is_refused_as_a_whole() {
    let workdir = workdir(Nan::Never, []);
    for (other, cause) in [
        ("[\n{\"prompt\": \"a\"},\n{\"prompt\": \"b\"}\n]", "JSON array"),
        ("{\n  \"prompt\": \"a\"\n}", "on one line"),
        ("id,prompt\n1,a", "no line is a JSON object"),
        ("{\"text\": \"a\"}", "with \"prompt\" or \"messages\""),
        ("", "no line"),
    ] {
        workdir.write("in.jsonl", other);
        workdir.run(BULK, &[]).fails(2, &["in.jsonl", cause]);
        assert!(!workdir.path("out.jsonl").exists());
    }
}

#[cfg(unix)]
#[test]
fn a_job_that_filled_the_disk_goes_on_once_there_is_room() {
    let workdir = workdir(Nan::Never, numbered(40));
    workdir.shell(&format!("{SMALL_DISK} railmask {BULK}")).fails(2, &["cannot write to out.jsonl"]);
    workdir.run(BULK, &[]).fails(0, &["of 40 are already in out.jsonl"]);
    assert_eq!(results(&workdir).len(), 40);
}

#[cfg(unix)]
#[test]
fn a_second_run_is_refused_while_the_first_has_the_file() {
    let workdir = workdir(Nan::Never, numbered(20_000));
    // The first row of a table replaces the file, and the lock must pass to the new one.
    let command = BULK.replace("out.jsonl", "out.csv");
    let first = workdir.spawn(&command, &[]);
    wait_until("there are results", || workdir.read("out.csv").matches(" row=").count() > 2);
    first.signal("STOP");
    workdir.run(&command, &[]).fails(2, &["another run is writing to it"]);
}

#[cfg(unix)]
#[test]
fn a_link_stays_a_link_a_private_file_private_and_a_pipe_gets_each_line_once() {
    let workdir = workdir(Nan::Never, numbered(3));
    let table = BULK.replace("out.jsonl", "link.csv");
    let ran = workdir
        .shell(&format!(": > out.csv; chmod 600 out.csv; ln -s out.csv link.csv; railmask {table}; ls -l out.csv"));
    assert!(ran.stdout.starts_with("-rw-------") && workdir.path("link.csv").is_symlink(), "{}", ran.stdout);
    assert_eq!(workdir.read("out.csv").matches(" row=").count(), 3);
    assert_eq!(workdir.run(&BULK.replace("out.jsonl", "/dev/stdout"), &[]).lines().len(), 3);
}

#[test]
fn other_fields_and_the_value_keep_their_digits_and_their_order() {
    let data = r#""z":18446744073709551617,"a":{"y":1.50,"x":null},"step":false,"options":["a"],"temperature_c":39"#;
    let workdir = workdir(Nan::Never, [format!(r#"{{"prompt":"a",{data},"text":"mine","value":1,"seed":1}}"#)]);
    let properties = r#""z": {"const": 18446744073709551617}, "a": {"const": "b"}"#;
    workdir.write(
        "score.json",
        format!(r#"{{"type": "object", "properties": {{{properties}}}, "required": ["z", "a"]}}"#),
    );
    workdir.run(BULK, &["--whitespace", r"regex:\n"]).fails(0, &[]);
    let carried = format!(r#""prompt":"a",{data},"input_text":"mine","input_value":1,"produced_by""#);
    assert_says(workdir.read("out.jsonl"), &[r#""value":{"z":18446744073709551617,"a":"b"},"#, &carried]);
    assert_eq!(results(&workdir).len(), 1);
}

#[test]
fn an_output_that_was_cut_off_has_no_value() {
    let line =
        |limit, budget| json!({"prompt": "a", "json_schema": {"const": 123}, "max_tokens": limit, "budget": budget});
    let workdir = workdir(Nan::Never, [line(2, false).to_string(), line(3, true).to_string()]);
    workdir.run(BULK, &[]).fails(0, &["a limit shortened"]);
    let lines = json_lines(&workdir.read("out.jsonl"));
    assert_eq!(column(&lines, "text"), ["12", "123"]);
    assert_eq!(column(&lines, "value"), [Value::Null, json!(123)]);
}

#[test]
fn a_setting_on_a_line_is_honoured_or_fails_the_line() {
    let refused = [
        (json!({"n": 2}), "n must be 1"),
        (json!({"best_of": 2}), "best_of must be 1"),
        (json!({"echo": true}), "echo is not supported"),
        (json!({"stream": true}), "stream is not supported"),
        (json!({"top_logprobs": 2}), "needs \"logprobs\": true"),
        (json!({"logprobs": 21}), "at most 20"),
        (json!({"temprature": 0}), "did you mean temperature?"),
        (json!({"maxTokens": 9}), "did you mean max_tokens?"),
        (json!({"system_prompt": "a"}), "did you mean system?"),
        (json!({"guided_jsno": {}}), "guided_jsno is not supported"),
    ];
    let honoured = [
        json!({"logprobs": true, "top_logprobs": 2, "n": 1, "stream": false}),
        json!({"logprobs": 0}),
        json!({"guided_regex": "a+b", "logit_bias": {"97": 100}, "max_tokens": 3, "steered_as_stop": true}),
    ];
    let lines = honoured.iter().chain(refused.iter().map(|(fields, _)| fields));
    let workdir = workdir(Nan::Never, lines.map(|fields| with(json!({"prompt": "a"}), fields.clone()).to_string()));
    workdir.run(BULK, &[]).fails(1, &["10 failed"]);
    let lines = json_lines(&workdir.read("out.jsonl"));
    let entries = lines[0]["logprobs"]["content"].as_array().unwrap();
    assert_eq!(entries.iter().map(|entry| entry["token"].as_str().unwrap()).collect::<String>(), lines[0]["text"]);
    for entry in entries {
        assert!(entry["logprob"].as_f64().unwrap() < 0.0 && entry["top_logprobs"].as_array().unwrap().len() == 2);
    }
    let count = |list: &Value| list.as_array().unwrap().len();
    assert_eq!(count(&lines[1]["logprobs"]["token_logprobs"]), count(&lines[1]["tokens"]));
    assert_eq!((&lines[2]["finish_reason"], &lines[2]["steered"]), (&json!("stop"), &json!(true)));
    for (line, (_, saying)) in lines[honoured.len()..].iter().zip(refused) {
        assert_says(line["error"]["message"].as_str().unwrap(), &[saying]);
    }
}

#[test]
fn a_call_to_a_custom_tool_has_its_input_as_text() {
    let format = json!({"type": "grammar", "grammar": {"syntax": "regex", "definition": "say \"on\""}});
    let tools = json!([{"type": "custom", "custom": {"name": "lamp", "format": format}}]);
    let row = json!({"prompt": "Go", "tools": tools, "tool_choice": "required", "parallel_tool_calls": false});
    let workdir = workdir(Nan::Never, [row.to_string()]);
    workdir.run(BULK, &[]).fails(0, &[]);
    assert_eq!(
        json_lines(&workdir.read("out.jsonl"))[0]["tool_calls"],
        json!([{"name": "lamp", "input": "say \"on\""}])
    );
}
