//! `railmask test`.

use serde_json::{Value, json};

use crate::support::{Folder, Run};

fn test(cases: &str, more: &[&str]) -> Run {
    Folder::new().pipe(cases, &[&["test", "-", "--vocab", "tiny.gguf"], more].concat())
}

#[track_caller]
fn check(case: &str, more: &[&str], status: &str) -> Value {
    let line = test(case, &[more, &["--json"]].concat()).exits(i32::from(status != "pass")).json_lines().remove(0);
    assert_eq!(line["status"], status, "{line}");
    line
}

#[test]
fn a_line_has_a_time_for_each_token_and_the_end_and_its_samples() {
    let case = r#"{"id": "digits", "regex": "[0-9]{3}", "accept": ["123"], "reject": ["1x3"], "note": 1}"#;
    let line = check(case, &["--samples", "5"], "pass");
    let keys: Vec<_> = line.as_object().unwrap().keys().collect();
    assert_eq!(keys, ["id", "status", "error", "first_mask_us", "mask_us", "samples"]);
    assert_eq!((&line["id"], &line["error"]), (&json!("digits"), &Value::Null));
    assert!(line["first_mask_us"].as_f64().unwrap() > 0.0);
    assert_eq!(line["mask_us"].as_array().unwrap().len(), 4 + 2);
    let samples = line["samples"].as_array().unwrap();
    assert_eq!(
        samples.iter().filter_map(Value::as_str).filter(|s| s.len() == 3 && s.parse::<u32>().is_ok()).count(),
        5
    );
    assert_eq!(check(case, &["--samples", "5"], "pass")["samples"], line["samples"]);
}

#[test]
fn of_several_faults_the_worst_is_reported() {
    check(r#"{"regex": "(", "accept": ["a"]}"#, &[], "refused");
    let line = check(r#"{"regex": "ab", "accept": ["ab", "a"]}"#, &[], "valid_rejected");
    assert!(line["error"].as_str().unwrap().starts_with(r#"accept[1]: after "a", the end token is masked"#), "{line}");
    let line = check(r#"{"regex": "ab", "accept": ["b"], "reject": ["ab"]}"#, &[], "invalid_accepted");
    assert_eq!(line["error"], r#"reject[0]: "ab" was accepted"#);
}

#[test]
fn an_unsatisfiable_constraint_passes_only_where_nothing_is_expected_of_it() {
    check(r#"{"schema": false, "reject": ["1"]}"#, &[], "pass");
    check(r#"{"schema": false, "accept": ["1"], "reject": ["2"]}"#, &[], "refused");
    check(r#"{"schema": false}"#, &[], "refused");
    check(r#"{"schema": {"type": 5}, "reject": ["1"]}"#, &[], "refused");
}

#[test]
fn style_comes_from_the_flags_or_the_case() {
    let case = json!({"schema": {"type": "integer"}, "accept": ["1.0"]});
    check(&case.to_string(), &[], "valid_rejected");
    check(&case.to_string(), &["--exact"], "pass");
    check(&case.to_string(), &["--spelling", "any"], "pass");
    check(&case.to_string().replacen('{', r#"{"exact": true, "#, 1), &[], "pass");
}

#[test]
fn big_numbers_in_a_schema_are_not_rounded() {
    let case = r#"{"schema": {"maximum": 18446744073709551617}, "accept": ["18446744073709551617"],
        "reject": ["18446744073709551618"]}"#;
    check(case, &["--exact"], "pass");
}

#[test]
fn the_name_of_a_special_token_is_text() {
    check(r#"{"regex": "<\\|im_end\\|>!", "accept": ["<|im_end|>!"]}"#, &[], "pass");
}

#[test]
fn a_structural_tag_is_an_object_or_a_string() {
    let tag = json!({"type": "structural_tag", "format": {"type": "const_string", "value": "<|im_start|>!"}});
    for tag in [tag.to_string().into(), tag] {
        let case = json!({"structural_tag": tag, "accept": ["<|im_start|>!"], "reject": ["!"]});
        assert_eq!(check(&case.to_string(), &["--samples", "2"], "pass")["samples"][1], "<|im_start|>!");
    }
}

#[test]
fn the_plain_report_lists_failures_then_counts_and_percentiles() {
    let cases = "{\"id\": \"good\", \"regex\": \"a\", \"accept\": [\"a\"]}\n{\"regex\": \"a\", \"reject\": [\"a\"]}";
    let run = test(cases, &[]).exits(1).prints("p50").prints("p99").prints("first mask");
    let lines: Vec<_> = run.out.lines().collect();
    assert_eq!(lines[0], r#"invalid_accepted line 2: reject[0]: "a" was accepted"#);
    assert_eq!(lines[1], "1 of 2 cases pass (50.00%), 0 refused, 0 valid_rejected, 1 invalid_accepted, 0 dead_end");
    assert_eq!(test(cases, &["--json"]).says(lines[1]).json_lines().len(), 2);
}

#[test]
fn a_bad_file_is_refused_by_line_before_any_case_runs() {
    for (second, cause) in [
        (r#"{"regex": "a", "accept": "a"}"#, "line 3: invalid type"),
        (r#"{"regex": "a", "schema": {}}"#, "line 3: a case needs exactly one"),
        (r#"{"regex": "a", "accept": [], "accept": []}"#, "line 3: duplicate field"),
        (r#"{"regex": "a""#, "line 3: the case does not end"),
        (r#"[{"regex": "a"}]"#, "line 3: this is a JSON array"),
    ] {
        assert_eq!(test(&format!("{{\"regex\": \"a\"}}\n\n{second}\n"), &["--json"]).exits(2).says(cause).out, "");
    }
    test("\n", &[]).exits(2).says("no cases");
}

#[test]
fn a_case_with_no_texts_and_an_unknown_field_is_refused() {
    for (fields, cause) in [
        (r#""acept": ["b"]"#, r#"line 2: the case has no texts, and "acept" is not a field; did you mean "accept"?"#),
        (r#""about": "a", "accept": [], "rejects": ["a"]"#, r#""rejects" is not a field; did you mean "reject"?"#),
        (r#""invalid": ["a"]"#, r#"did you mean "reject"?"#),
        (r#""examples": ["b"]"#, r#""examples" is not a field; texts go in "accept" and "reject""#),
    ] {
        assert_eq!(
            test(&format!("{{\"regex\": \"a\"}}\n{{\"regex\": \"a\", {fields}}}"), &[]).exits(2).says(cause).out,
            ""
        );
    }
    test(r#"{"shema": {}, "accept": ["1"]}"#, &[]).exits(2).says(r#""shema" is not a field; did you mean "schema"?"#);
    // The playground exports this for a constraint that has no tests yet.
    check(r#"{"regex": "a", "accept": [], "reject": [], "note": "run with --whitespace compact"}"#, &[], "pass");
}

#[test]
fn beside_texts_a_near_miss_gets_a_warning_and_a_note_none() {
    let case = |name: &str| json!({"regex": "a", "accept": ["a"], name: true}).to_string();
    for (name, meant) in [("acept", "accept"), ("rejects", "reject"), ("Exact", "exact"), ("shema", "schema")] {
        test(&case(name), &[]).exits(0).says(&format!("line 1: {name:?} is read as a note; did you mean {meant:?}?"));
    }
    for name in ["why", "notes", "project", "expect", "uid"] {
        assert_eq!(test(&case(name), &[]).exits(0).err, "");
    }
}

#[test]
fn a_cases_style_comes_before_the_flags_and_any_other_value_of_that_name_is_a_note() {
    let case = |style: Value| json!({"schema": {}, "accept": ["[1, 2]"], "style": style}).to_string();
    check(&case(json!({"whitespace": "compact"})), &["--exact"], "valid_rejected");
    check(&case(json!({"key_order": "any"})), &["--whitespace", "compact"], "valid_rejected");
    check(&case(json!({"whitespace": "spaced"})), &["--whitespace", "compact"], "pass");
    check(&case(json!("formal")), &[], "pass");
    test(&case(json!({"key-order": "any"})), &[]).exits(2).says(r#"line 1: in "style": unknown field `key-order`"#);
}
