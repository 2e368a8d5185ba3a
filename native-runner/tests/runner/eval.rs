//! `railmask eval`. The tiny model knows nothing, so each constraint here leaves it one answer, or draws one at random.

use railmask_protocol::Trace;
use railmask_tiny_model::{Nan, TinyModel};
use serde_json::{Value, json};

use crate::support::*;

const EVAL: &str = "eval -m tiny.gguf -c 700 --json in.jsonl";

fn workdir(nan: Nan, rows: impl IntoIterator<Item = Value>) -> Workdir {
    let workdir = Workdir::new(TinyModel { nan, ..TinyModel::default() });
    workdir.write("in.jsonl", rows.into_iter().map(|row| format!("{row}\n")).collect::<String>());
    workdir
}

fn misses(workdir: &Workdir, setting: &Value) -> Vec<Value> {
    json_lines(&workdir.read(setting["misses"].as_str().unwrap()))
}

fn trace(workdir: &Workdir, miss: &Value) -> Trace {
    Trace::from_json(&workdir.read(miss["trace"].as_str().unwrap())).unwrap()
}

#[test]
fn settings_are_scored_compared_and_not_run_twice() {
    let row = |(id, n)| json!({"id": id, "prompt": format!("Row {id}"), "expected": {"n": n, "kind": "a"}});
    let workdir = workdir(Nan::Never, [1, 1, 1, 2].into_iter().enumerate().map(row));
    for n in [1, 2] {
        workdir.write(&format!("{n}.json"), object(json!({"n": {"const": n}, "kind": {"const": "a"}})));
    }
    let flags = ["--schema", "1.json", "--compare", "--schema '2.json'"];
    let report = workdir.run(EVAL, &flags).lines().remove(0);
    let [given, other, free] = [0, 1, 2].map(|index| &report["settings"][index]);
    let counts = |figure: &str| [given, other, free].map(|setting| setting[figure]["count"].as_u64().unwrap());
    assert_eq!((counts("valid"), counts("exact")), ([4, 4, 0], [3, 1, 0]));
    assert_eq!((&given["fields"]["/n"]["count"], &given["fields"]["/kind"]["count"]), (&json!(3), &json!(4)));
    let pairs = report["comparisons"].as_array().unwrap().iter();
    assert_eq!(
        Value::from_iter(pairs.map(|pair| json!([pair["setting"], pair["against"], pair["won"], pair["lost"]]))),
        json!([
            ["--schema '2.json'", "as given", 1, 3],
            ["as given", "unconstrained", 3, 0],
            ["--schema '2.json'", "unconstrained", 1, 0]
        ])
    );

    let [miss] = &misses(&workdir, given)[..] else { panic!("one row is wrong") };
    assert_eq!((&miss["id"], &miss["wrong"], &miss["found"]["n"]), (&json!(3), &json!(["/n"]), &json!(1)));
    let (masked, unmasked) = (trace(&workdir, miss), trace(&workdir, &misses(&workdir, free)[3]));
    let written: Vec<u8> = masked.steps.iter().flat_map(|step| step.token.bytes.0.clone()).collect();
    assert_eq!(written, miss["text"].as_str().unwrap().as_bytes());
    assert!(masked.steps.iter().all(|step| step.odds.is_some()));
    // The baseline differs in nothing but the mask.
    assert_says(&unmasked.header.prompt, &["- kind"]);
    assert_eq!((&unmasked.header.prompt, &unmasked.header.request.constraint), (&masked.header.prompt, &None));
    assert_eq!(unmasked.header.request.settings, masked.header.request.settings);

    // A corrected answer is scored without the model, and a setting is known however it is named.
    workdir.write("in.jsonl", workdir.read("in.jsonl").replace("\"n\":1", "\"n\":2"));
    let again = workdir.run("eval -m tiny.gguf in.jsonl --schema 2.json --no-baseline --compare", &["--schema 1.json"]);
    assert!(!again.stderr.contains("layers offloaded"), "{}", again.stderr);
    assert_says(&again.stdout, &["as given          100.0% (51 to 100)   100.0% (51 to 100)", "/kind", "-100.0 ("]);
}

#[test]
fn the_rows_of_a_table_draw_their_own_random_numbers() {
    let workdir = workdir(Nan::Never, []);
    workdir.write("in.csv", format!("text,Expected\n{}", "same,1\n".repeat(40)));
    let command = "eval -m tiny.gguf --json in.csv {text} --regex [12] --temperature 50 --top-p 1 --min-p 0 \
                   --no-baseline --no-traces --out";
    let [first, second] = ["a", "b"].map(|out| workdir.run(command, &[out]).lines().remove(0)["settings"].take());
    assert!((8..=32).contains(&first[0]["exact"]["count"].as_u64().unwrap()), "{first}");
    assert_eq!(misses(&workdir, &first[0]), misses(&workdir, &second[0]));
    assert_eq!((first.as_array().unwrap().len(), misses(&workdir, &first[0])[0].get("trace")), (1, None));
}

#[test]
fn a_row_that_fails_counts_as_wrong() {
    let rows = ["fine", "a~b"].map(|prompt| json!({"prompt": prompt, "expected": "x"}));
    let workdir = workdir(Nan::AfterByte(b'~'), rows);
    let run = workdir.run(EVAL, &["--regex", "x", "--no-forced-tokens", "--no-baseline"]);
    run.fails(3, &["1 failed"]);
    let setting = &json_lines(&run.stdout)[0]["settings"][0];
    assert_eq!([&setting["exact"]["count"], &setting["exact"]["of"], &setting["errors"]], [1, 2, 1]);
    assert_eq!(misses(&workdir, setting)[0]["error"]["kind"], "logits");
}

#[test]
fn mistakes_are_found_before_anything_is_run() {
    let workdir = workdir(Nan::Never, [json!({"prompt": "a", "expected": "x"})]);
    for (flags, saying) in [
        ("--temprature 0", "unexpected argument '--temprature'"),
        ("--system 'open", "a quote is not closed"),
        ("--out other", "for the whole command"),
        ("-m missing.gguf", "missing.gguf"),
    ] {
        let run = workdir.run(EVAL, &["--choice", "y", "--compare", flags]);
        assert!(run.code > Some(1), "{flags}");
        assert_says(&run.stderr, &[saying]);
    }
    workdir.run(EVAL, &["--choice", "y", "--compare", "--choice z --schema -"]).fails(2, &["cannot be used with"]);
    workdir.write("in.jsonl", workdir.read("in.jsonl") + r#"{"prompt": "b"}"#);
    workdir.run(EVAL, &["--choice", "x"]).fails(2, &["line 2: \"expected\" is missing"]);
    assert!(!workdir.path("in.jsonl.eval").exists());
}

#[test]
fn an_expected_answer_that_the_constraint_forbids_gets_a_warning() {
    let workdir = workdir(Nan::Never, ["yes", "Yes"].map(|label| json!({"prompt": "a", "expected": label})));
    let run = workdir.run(EVAL, &["--choice", "yes", "--no-baseline"]);
    run.fails(0, &["forbids the expected answer of 1 of the rows, first on line 2"]);
}
