//! What a second run does with the results of the first.

use super::*;

const FILES: &str = "--batch in.jsonl --out out.jsonl";

/// Runs rows that are written `prompt` or `id=prompt`, and gives the lines of the output.
#[track_caller]
fn run(workdir: &Workdir, rows: &str, saying: &[&str]) -> Vec<Value> {
    let line = |row: &str| match row.split_once('=') {
        Some((id, prompt)) => format!("{}\n", json!({"id": id, "prompt": prompt})),
        None => format!("{}\n", json!({"prompt": row})),
    };
    workdir.write("in.jsonl", rows.split(' ').map(line).collect::<String>());
    workdir.run(&format!("{RANDOM} {FILES}"), &[]).fails(0, saying);
    json_lines(&workdir.read("out.jsonl"))
}

/// For each line, the index of the earlier one whose text it has.
fn origins(now: &[Value], then: &[Value]) -> Vec<Option<usize>> {
    now.iter().map(|now| then.iter().position(|then| then["text"] == now["text"])).collect()
}

#[test]
fn rows_without_ids_may_be_inserted_moved_repeated_and_removed() {
    let workdir = workdir(Nan::Never, []);
    let first = run(&workdir, "a b c", &[]);
    let second = run(&workdir, "new c a b a", &["3 of 5 are already"]);
    assert_eq!(origins(&second, &first), [None, Some(2), Some(0), Some(1), None]);
    assert_eq!(column(&second, "prompt"), ["new", "c", "a", "b", "a"]);
    assert_eq!(column(&second, "id"), ["line 1", "line 2", "line 3", "line 4", "line 5"]);

    assert_eq!(origins(&run(&workdir, "b a", &["2 of 2", "moved to out.jsonl.aside: 3"]), &second), [Some(3), Some(2)]);
    assert_eq!(run(&workdir, "new c a b a", &["5 of 5", "3 of them came back"]), second);
    assert!(!workdir.path("out.jsonl.aside").exists());
}

#[test]
fn rows_with_ids_may_be_too_and_an_edited_one_is_run_again() {
    let workdir = workdir(Nan::Never, []);
    let first = run(&workdir, "1=a 2=a 3=c 4=d", &[]);
    let second = run(&workdir, "0=a 2=a 1=a 1=a 3=edited", &["2 of 5", "ids the input does not have: 1"]);
    assert_eq!(origins(&second, &first), [None, Some(1), Some(0), None, None, Some(3)]);
    assert_eq!(column(&second, "id"), ["0", "2", "1", "1", "3", "4"]);
    assert_eq!(json_lines(&workdir.read("out.jsonl.aside")), first[2..3]);
}

#[test]
fn rows_that_are_numbered_anew_keep_their_results() {
    let workdir = workdir(Nan::Never, []);
    let first = run(&workdir, "1=a 2=b", &[]);
    let second = run(&workdir, "1=new 2=a 3=b", &["2 of 3"]);
    assert_eq!(origins(&second, &first), [None, Some(0), Some(1)]);
    assert_eq!(column(&second, "id"), ["1", "2", "3"]);
}

#[test]
fn a_row_is_known_by_its_request_and_not_by_its_spelling_or_its_other_data() {
    let workdir = workdir(Nan::Never, [r#"{"id": 1, "prompt": "é", "top_k": 9, "shop": "old"}"#.into()]);
    workdir.run(BULK, &[]).fails(0, &[]);
    workdir.write("in.jsonl", r#"{"top_k":9,"shop":"new","prompt":"\u00e9","id":1}"#);
    workdir.run(BULK, &[]).fails(0, &["1 of 1"]);
    assert_eq!(results(&workdir)["1"]["shop"], "new");
    workdir.write("in.jsonl", r#"{"id": 1, "prompt": "é", "guided_choice": ["x"]}"#);
    workdir.run(BULK, &[]).fails(0, &[]);
    assert_eq!(results(&workdir)["1"]["value"], "x");
}

#[test]
fn an_error_is_tried_again_until_a_result_takes_its_place() {
    let workdir = workdir(Nan::Never, [json!({"prompt": "x".repeat(300)}).to_string()].into_iter().chain(numbered(1)));
    for _ in 0..2 {
        workdir.run(BULK, &["-c", "256"]).fails(1, &["1 failed", "the first: the prompt has"]);
        assert_eq!(results(&workdir)["\"line 1\""]["error"]["kind"], "context");
    }
    workdir.run(BULK, &[]).fails(0, &["1 of 2"]);
    assert_eq!(column(&json_lines(&workdir.read("out.jsonl")), "finish_reason"), ["stop", "stop"]);
}

#[test]
fn another_job_is_told_what_differs_and_changes_nothing() {
    let workdir = workdir(Nan::Never, numbered(2));
    workdir.write("score.json", r#"{"$ref": "part.json"}"#);
    workdir.write("part.json", score_schema());
    workdir.write("chat.jinja", "{{ messages[0].content }}");
    workdir.run(BULK, &[]).fails(0, &[]);
    let first = workdir.read("out.jsonl");
    let refused = |more: &[&str], difference| {
        workdir.run(BULK, more).fails(2, &["another job produced 2", difference, "--on-change redo"]);
        assert_eq!(workdir.read("out.jsonl"), first);
    };
    refused(&["--temperature", "0"], "temperature was the default and is now 0.0");
    refused(&["--seed", "7"], "seed was the default and is now 7");
    refused(&["--whitespace", "compact"], "whitespace was the default and is now compact");
    refused(&["--think", "off"], "think was");
    refused(&["--raw"], "raw was");
    refused(&["--system", "Be brief."], "the system message differs");
    refused(&["--chat-template", "chat.jinja"], "the chat template differs");
    refused(&["Rate {prompt}"], "the prompt differs");
    workdir.write("part.json", person_schema());
    refused(&[], "the constraint differs");

    workdir.write("part.json", format!("{:#}\r\n", score_schema()));
    std::fs::rename(workdir.path("tiny.gguf"), workdir.path("moved.gguf")).unwrap();
    workdir.run(&BULK.replace("tiny", "moved"), &["-t", "2", "-np", "3", "-c", "512"]).fails(0, &["2 of 2"]);
    // The same name, size and header, and other weights.
    TinyModel { nan: Nan::AfterByte(b'~'), ..TinyModel::default() }.write(&workdir.path("tiny.gguf")).unwrap();
    refused(&[], "the model differs");
}

#[test]
fn another_jobs_results_can_be_kept_or_done_again_and_are_never_lost() {
    let workdir = workdir(Nan::Never, []);
    let first = run(&workdir, "a b", &[]);
    workdir.write("in.jsonl", workdir.read("in.jsonl") + r#"{"prompt": "c"}"#);
    let other = |action, saying: &[&str]| {
        workdir.run(&format!("{RANDOM} {FILES} --top-k 30 --on-change"), &[action]).fails(0, saying);
        json_lines(&workdir.read("out.jsonl"))
    };
    let kept = other("keep", &["another job produced 2"]);
    assert_eq!(kept[..2], first);
    let redone = other("redo", &["1 of 3"]);
    assert_eq!(origins(&redone, &kept), [None, None, Some(2)]);
    assert_eq!(other("redo", &["3 of 3"]), redone);
    workdir.run(&format!("{RANDOM} {FILES} --on-change redo"), &[]).fails(0, &["2 of them came back"]);
    assert_eq!(json_lines(&workdir.read("out.jsonl"))[..2], first);
    assert_eq!(json_lines(&workdir.read("out.jsonl.aside")), redone);
}

#[test]
fn results_that_do_not_say_what_produced_them_are_checked_and_marked() {
    let workdir = workdir(Nan::Never, numbered(1));
    let old =
        |score| format!("{}\n", json!({"id": 0, "text": json!({"score": score}).to_string(), "finish_reason": "stop"}));
    workdir.write("out.jsonl", old(9));
    workdir.run(BULK, &[]).fails(2, &["its result for 0 does not satisfy this job's constraint"]);
    assert_eq!(workdir.read("out.jsonl"), old(9));

    workdir.write("out.jsonl", old(5));
    for _ in 0..2 {
        workdir.run(BULK, &[]).fails(0, &["1 of 1", "warning: version 0.1 wrote 1"]);
        assert_eq!(results(&workdir)["0"]["value"], json!({"score": 5}));
    }
    workdir.run(BULK, &["--on-change", "redo"]).fails(0, &["moved to out.jsonl.aside: 1"]);
    assert!(
        workdir.read("out.jsonl.aside").contains("unverified") && !workdir.read("out.jsonl").contains("unverified")
    );
}
