//! `check`, `sample`, `explain` and `graph`.

use std::io::{BufRead, BufReader};

use serde_json::{Value, json};

use crate::support::{Folder, Run, binary};

const POEM: &str = r#"{
  "type": "object",
  "properties": {
    "title": {"type": "string"},
    "poem": {"type": "string", "minLength": 5, "maxLength": 9}
  },
  "required": ["title", "poem"]
}"#;

fn poem() -> Folder {
    let folder = Folder::new();
    folder.write("poem.json", POEM);
    folder
}

const TAG: &str = r#"{"format": {"begin": "<a>", "content": {"json_schema": {"type": "integer"}}, "end": "</a>"}}"#;

#[test]
fn check_answers_for_every_kind_of_constraint() {
    let folder = poem();
    folder.write("list.gbnf", r#"root ::= "x" ("," "x")*"#);
    folder.write("tag.json", TAG);
    for (constraint, yes, no) in [
        (&["--schema", "poem.json"][..], r#"{"title": "", "poem": "roses"}"#, "{}"),
        (&["--json-object"], r#"{"a": [1]}"#, "[1]"),
        (&["--regex", "-?[0-9]+"], "-12", "12a"),
        (&["--grammar", "list.gbnf"], "x,x", "x,"),
        (&["--structural-tag", "tag.json"], "<a>1</a>", "<a>x</a>"),
        (&["--choice", "yes", "--choice", "no"], "no", "maybe"),
    ] {
        folder.run(&[&["check"], constraint].concat()).exits(0).prints("ok");
        folder.pipe(yes, &[&["check"], constraint, &["-"]].concat()).exits(0).prints("matches");
        folder.pipe(no, &[&["check"], constraint, &["-"]].concat()).exits(1).prints("no match");
    }
}

#[test]
fn check_gives_advice_with_its_place_and_still_succeeds() {
    let folder = poem();
    folder.write("team.json", r#"{"properties": {"topic": {"enum": ["billing", "shipping"]}}, "required": ["topic"]}"#);
    let ran = folder.run(&["check", "--schema", "team.json"]);
    ran.exits(0).prints("ok").says("advice: this enum has no way out").says("team.json:1:27").says("\"other\"");
    assert_eq!(folder.pipe(r#"{"topic": "billing"}"#, &["check", "--schema", "team.json", "-"]).exits(0).err, "");
    assert_eq!(folder.run(&["check", "--schema", "poem.json"]).exits(0).err, "");
}

#[test]
fn bad_usage_exits_2() {
    let folder = poem();
    folder.run(&["check"]).exits(2).says("--schema");
    folder.run(&["check", "--regex", "a", "--json-object"]).exits(2).says("cannot be used with");
    folder.run(&["check", "--schema", "absent.json"]).exits(2).says("absent.json");
    folder.run(&["check", "--schema", "{}"]).exits(2).says("takes a file");
    folder.run(&["check", "--json-object", "--whitespace", "loose"]).exits(2).says("bounded");
    folder.pipe(POEM, &["check", "--schema", "-", "-"]).exits(2).says("only one file");
}

#[test]
fn a_refusal_underlines_the_source() {
    let folder = Folder::new();
    folder.write("bad.json", "{\n  \"properties\": {\"code\": {\"pattern\": \"^(.)\\\\1$\"}}\n}");
    let run = folder.run(&["check", "--schema", "bad.json"]).exits(2);
    assert_eq!(run.out, "");
    run.says("bad.json:2:").says("(/properties/code/pattern)").says("2 |   \"properties\"").says("^^").says("help:");
}

#[test]
fn a_warning_goes_to_standard_error_and_changes_no_answer() {
    let run = Folder::new().pipe(r#"{"type": "string", "maxLenght": 3}"#, &["check", "--schema", "-"]);
    run.exits(0).says("warning:").says("maxLength").says("standard input:1:");
}

#[test]
fn a_mismatch_shows_the_place_in_the_text_and_the_keyword() {
    let run = poem().write("out.json", "{\"title\": \"é\",\n \"poem\": \"ros\"}").run(&[
        "check",
        "--schema",
        "poem.json",
        "out.json",
    ]);
    run.exits(1).prints("out.json:2:14 (/poem)").prints("minLength").prints("poem.json:5:");
}

#[test]
fn a_style_option_is_named_as_the_cause_and_can_be_widened() {
    let (folder, text) = (poem(), r#"{"poem": "roses", "title": ""}"#);
    let check = |style: &[&str]| folder.pipe(text, &[&["check", "--schema", "poem.json", "-"], style].concat());
    check(&[]).exits(1).prints("--key-order any");
    check(&["--key-order", "any"]).exits(0);
    check(&["--exact"]).exits(0);
    check(&["--exact", "--whitespace", "compact"]).exits(1).prints("--whitespace any");
}

#[test]
fn references_name_files_beside_the_schema() {
    let folder = Folder::new();
    folder.write("api/parts/the id.json", r#"{"$ref": "../../common.json#/$defs/id"}"#);
    folder.write("common.json", r#"{"$defs": {"id": {"type": "integer", "maximum": 9}}}"#);
    for id in [json!({}), json!({"$id": "https://schemas.invalid/api/list.json"})] {
        let mut schema = id;
        schema["items"] = json!({"$ref": "parts/the%20id.json"});
        folder.write("api/list.json", schema.to_string());
        folder.pipe("[9]", &["check", "--schema", "api/list.json", "-"]).exits(0);
        folder.pipe("[10]", &["check", "--schema", "api/list.json", "-"]).exits(1).prints("common.json:1:");
    }
    folder
        .pipe(r#"{"$ref": "absent.json"}"#, &["check", "--schema", "-"])
        .exits(2)
        .says("there is no file absent.json");
    folder.pipe(r#"{"$ref": "comon.yaml"}"#, &["check", "--schema", "-"]).exits(2).says("did you mean common.json?");
    folder.pipe(r#"{"$ref": "https://schemas.invalid/common.json"}"#, &["check", "--schema", "-"]).exits(2);
}

#[test]
fn a_fragment_picks_one_schema_of_an_openapi_document() {
    let folder = Folder::new();
    let api = "openapi: 3.1.0\ncomponents:\n  schemas:\n    Order:\n      items: {$ref: '#/components/schemas/Id'}\n    Id:\n      $ref: id.yml\n";
    folder.write("shop/api 100%.yaml", api).write("shop/id.yml", "type: integer\nmaximum: 9\n");
    let check = |fragment: &str, text: &str| {
        folder.pipe(text, &["check", "--schema", &format!("shop/api 100%.yaml{fragment}"), "-"])
    };
    check("#/components/schemas/Order", "[9]").exits(0);
    check("#/components/schemas/Order", "[10]").exits(1).prints("id.yml:2:1");
    check("", "[9]").exits(2).says("It has Order, Id");
    check("#Order", "[9]").exits(2).says("#/components/schemas/Order");
    folder.pipe("$defs:\n  a: {const: 1}", &["check", "--schema=-#/$defs/a"]).exits(0);
}

#[test]
fn colour_is_for_terminals_and_users_text_never_drives_one() {
    let folder = Folder::new();
    folder.write("any.json", r#"{"additionalProperties": {"type": "null"}}"#);
    folder.write("out.json", "{\"\\u001b[31m\": \u{1b}[31m}");
    let check = |variables: &[(&str, &str)]| {
        let arguments = ["check", "--exact", "--schema", "any.json", "out.json"];
        Run::of(folder.command(binary()).args(arguments).envs(variables.iter().copied())).exits(1).out
    };
    assert!(!check(&[]).contains('\u{1b}'));
    assert!(!check(&[("CLICOLOR_FORCE", "1"), ("NO_COLOR", "1")]).contains('\u{1b}'));
    let coloured = check(&[("CLICOLOR_FORCE", "1")]);
    assert!(coloured.contains('\u{1b}') && !coloured.contains("\u{1b}[31m"), "{coloured:?}");
}

#[test]
fn samples_are_valid_varied_and_seeded() {
    let folder = poem();
    let sample =
        |seed| folder.run(&["sample", "--schema", "poem.json", "--vocab", "tiny.gguf", "-n", "20", "--seed", seed]);
    let samples = sample("1").exits(0).json_lines();
    let validator = jsonschema::validator_for(&serde_json::from_str(POEM).unwrap()).unwrap();
    for text in &samples {
        assert!(validator.is_valid(&serde_json::from_str(text.as_str().unwrap()).unwrap()), "{text}");
    }
    assert_eq!(samples.len(), 20);
    assert!(samples.iter().collect::<std::collections::HashSet<_>>().len() > 10);
    assert_eq!(sample("1").json_lines(), samples);
    assert_ne!(sample("2").json_lines(), samples);
}

#[test]
fn samples_end_within_the_budget_or_the_budget_is_refused() {
    // Each digit is a token of its own.
    let arguments = ["sample", "--regex", "[0-9]{4,}", "--vocab", "tiny.gguf", "-n", "30", "--max-tokens"];
    let sample = |budget| Folder::new().run(&[&arguments[..], &[budget]].concat());
    assert!(sample("6").exits(0).json_lines().iter().all(|text| (4..=6).contains(&text.as_str().unwrap().len())));
    sample("3").exits(2).says("needs 4");
}

#[test]
fn end_tokens_can_be_named_where_none_is_recognised() {
    let folder = Folder::new();
    let tokenizer = json!({
        "added_tokens": [{"id": 2, "content": "<halt>", "special": true}],
        "decoder": {"type": "ByteLevel"},
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
        "model": {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []},
    });
    folder.write("tokenizer.json", tokenizer.to_string());
    let sample =
        |more: &[&str]| folder.run(&[&["sample", "--regex", "ab", "--vocab", "tokenizer.json"], more].concat());
    sample(&[]).exits(2).says("--end-token");
    sample(&["--end-token", "<stop>"]).exits(2).says("no token \"<stop>\"");
    assert_eq!(sample(&["--end-token", "<halt>"]).exits(0).out, "\"ab\"\n");
    assert_eq!(sample(&["--end-token", "2"]).exits(0).out, "\"ab\"\n");
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let folder = Folder::new();
    let arguments = ["sample", "--regex", "a+", "--vocab", "tiny.gguf", "-n", "1000000"];
    let mut child = folder.command(binary()).args(arguments).spawn().unwrap();
    assert!(BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap().starts_with("\"a"));
    assert_eq!(Run::from(child.wait_with_output().unwrap()).exits(0).err, "");
}

#[test]
fn explain_says_where_an_output_stands_and_why_a_token_is_masked() {
    let folder = poem();
    let explain =
        |after, more: &[&str]| folder.run(&[&["explain", "--schema", "poem.json", "--after", after], more].concat());
    let after = r#"{"title": "", "poem": "ros"#;
    explain(after, &[]).exits(0).prints("at: /poem").prints("3 characters, of 5 to 9").prints("complete: no");
    explain(after, &["--token", "es\"}"]).exits(0).prints("allowed");
    explain(after, &["--token", "e\"}"]).exits(1).prints("not allowed").prints("minLength").prints("poem.json:5:");
    explain("[", &[]).exits(1).prints("--after:1:1");
    let report: Value = explain(after, &["--token", "e\"}", "--json"]).exits(1).json_lines().remove(0);
    assert_eq!((&report["allowed"], &report["position"]["path"]), (&json!(false), &json!("/poem")));
    assert_eq!(report["rejection"]["offset"], after.len() + 1);
}

#[test]
fn graph_prints_graphviz() {
    let folder = poem();
    let graph = folder.run(&["graph", "--schema", "poem.json"]).exits(0).prints("->").prints("title").out;
    assert!(graph.starts_with("digraph") && graph.ends_with("}\n"), "{graph}");
    folder.run(&["graph", "--regex", "ab", "--after", "b"]).exits(1).says("--after:1:1");
}

#[test]
fn completions_know_the_commands_and_flags() {
    for shell in ["bash", "zsh", "fish", "powershell"] {
        Folder::new().run(&["completions", shell]).exits(0).prints("explain").prints("key-order");
    }
}

#[test]
fn control_characters_in_data_reach_a_pipe_unchanged() {
    let folder = Folder::new();
    let sample = folder.run(&["sample", "--regex", r"a\x7F\x1B\x{9B}b", "--vocab", "tiny.gguf"]).exits(0);
    assert_eq!(sample.json_lines(), ["a\u{7F}\u{1B}\u{9B}b"]);
    let case = folder.pipe(r#"{"regex": "\\x7F"}"#, &["test", "-", "--samples", "1", "--json", "--vocab", "tiny.gguf"]);
    assert_eq!(case.exits(0).json_lines()[0]["samples"], json!(["\u{7F}"]));
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_under_either_stream_is_no_crash() {
    let (folder, full) = (Folder::new(), || std::fs::File::create("/dev/full").unwrap());
    for line in [
        "check --json-object",
        "completions bash",
        "sample --json-object --vocab tiny.gguf",
        "generate -m tiny.gguf --choice a Hello",
    ] {
        Run::of(folder.command(binary()).args(line.split(' ')).stdout(full())).exits(2).says("cannot write the output");
    }
    Run::of(folder.command(binary()).args(["check", "--schema", "absent.json"]).stderr(full())).exits(2);
    Run::of(folder.command(binary()).args(["generate", "-m", "tiny.gguf", "--choice", "a", "Hello"]).stderr(full()))
        .exits(0);
}

#[test]
fn every_help_has_examples() {
    let folder = Folder::new();
    let top = folder.run(&["--help"]).exits(0).prints("Examples:").out;
    let listed =
        top.lines().skip_while(|line| *line != "Commands:").skip(1).map_while(|line| line.split_whitespace().next());
    let commands: Vec<&str> = listed.filter(|&command| command != "help").collect();
    assert!(commands.contains(&"completions"), "{top}");
    for command in commands {
        folder.run(&[command, "--help"]).exits(0).prints("Example").prints(&format!("  railmask {command}"));
    }
}
