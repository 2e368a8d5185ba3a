//! Refusals and warnings: what they say, and what they point at.

use std::sync::atomic::AtomicBool;

use railmask_engine::CompileErrorKind::{self, *};
use railmask_engine::{Constraint, Diagnostic, Source, Style};
use serde_json::json;

use crate::compile;

fn underlined<'a>(source: &'a str, diagnostic: &Diagnostic) -> Vec<&'a str> {
    diagnostic.labels.iter().map(|label| &source[label.location.span.clone()]).collect()
}

#[track_caller]
pub(crate) fn refused(schema: impl ToString, kind: CompileErrorKind, words: &str, places: &[&str]) {
    let source = schema.to_string();
    let error = compile(&source, &Style::default()).unwrap_err();
    assert_eq!((error.kind(), &underlined(&source, error.diagnostic())[..]), (kind, places), "{error}");
    assert!(error.to_string().contains(words), "{error}");
}

#[track_caller]
pub(crate) fn warns(schema: impl ToString, expected: &[(&str, &str)]) {
    let source = schema.to_string();
    let warnings = compile(&source, &Style::default()).unwrap().warnings();
    assert_eq!(warnings.len(), expected.len(), "{warnings:#?}");
    for (warning, (words, pointer)) in warnings.iter().zip(expected) {
        assert!(warning.to_string().contains(words), "{warning}");
        assert_eq!(warning.labels[0].location.pointer.as_deref(), Some(*pointer), "{warning}");
    }
}

#[test]
fn a_reference_that_is_not_closed_is_blamed_and_not_the_group_around_it() {
    refused(json!({"pattern": r"(a\k<b)"}), Unenforceable, "back-reference", &[r"\\k<b"]);
    refused(json!({"pattern": r"(a\k<b)>"}), Unenforceable, "back-reference", &[r"\\k<b"]);
    refused(json!({"pattern": r"(a\k<b>)"}), Unenforceable, "back-reference", &[r"\\k<b>"]);
}

#[test]
fn an_error_has_a_pointer_a_line_a_column_and_a_way_out() {
    let source = "{\"properties\": {\n  \"é/x\": {\"pattern\": \"^(.)\\\\1$\"}}}";
    let error = compile(source, &Style::default()).unwrap_err();
    let location = &error.diagnostic().labels[0].location;
    assert_eq!(
        (location.pointer.as_deref(), location.line, location.column),
        (Some("/properties/é~1x/pattern"), 2, 27)
    );
    assert_eq!((error.kind(), &source[location.span.clone()]), (Unenforceable, r"\\1"));
    assert!(error.diagnostic().help.as_ref().unwrap().contains("enum"));
}

#[test]
fn text_that_is_not_json_is_named_for_what_it_is() {
    refused("{'type': 'string'}", Malformed, "Python dict", &["'"]);
    refused(r#"{"uniqueItems": True}"#, Malformed, "is Python", &["True"]);
    refused("type:string", Malformed, "YAML", &["type"]);
    refused(r#"{"pattern": "\d"}"#, Malformed, "backslash", &[r"\d"]);
    refused(r#"{"type": "string", "type": "null"}"#, Malformed, "twice", &[r#""type""#; 2]);
    for list in ["[]", "[[]]", "[1]", r#"[{"type": "function"}]"#] {
        refused(list, Malformed, "expected a schema, not an array", &[list]);
    }
    refused("", Malformed, "the text ends", &[""]);
}

#[test]
fn a_malformed_keyword_is_refused_not_dropped() {
    refused(json!({"type": "str"}), Malformed, r#"did you mean "string"?"#, &[r#""type":"str""#]);
    refused(json!({"minLength": "3"}), Malformed, "a whole number", &[r#""minLength":"3""#]);
    refused(json!({"multipleOf": 0}), Malformed, "above zero", &[r#""multipleOf":0"#]);
    refused(json!({"properties": {"a": "string"}}), Malformed, r#"{"type": "string"}"#, &[r#""a":"string""#]);
    refused(json!({"items": {"required": true}}), Malformed, "array", &[r#""required":true"#]);
    refused(json!({"patternProperties": {"[z-a]": {}}}), Malformed, "backwards", &["z-a"]);
    refused(
        json!({"$ref": "#/$defs/Adress", "$defs": {"Address": {}}}),
        Malformed,
        "#/$defs/Address",
        &[r##""$ref":"#/$defs/Adress""##],
    );
    refused(json!({"not": {"$ref": "#"}}), Malformed, "refers back to itself", &[r##"{"not":{"$ref":"#"}}"##]);
}

#[test]
fn an_unsatisfiable_schema_names_the_keywords_that_conflict() {
    let lengths = json!({"type": "string", "pattern": "a", "minLength": 5, "maxLength": 4});
    refused(
        lengths,
        Unsatisfiable,
        r#""minLength" and "maxLength" conflict"#,
        &[r#""type":"string""#, r#""minLength":5"#, r#""maxLength":4"#],
    );
    let closed = json!({"type": "object", "minProperties": 1, "required": ["a"], "additionalProperties": false, "properties": {"b": {}}});
    refused(
        closed,
        Unsatisfiable,
        "conflict",
        &[r#""type":"object""#, r#""required":["a"]"#, r#""additionalProperties":false"#],
    );
    let endless = json!({"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#"}}});
    refused(endless, Unsatisfiable, "a way to stop", &[r#""type":"object""#, r#""required":["a"]"#, r##""$ref":"#""##]);
    let scarce = json!({"type": "array", "items": {"type": "boolean"}, "uniqueItems": true, "minItems": 3});
    refused(
        scarce,
        Unsatisfiable,
        "uniqueItems",
        &[r#""type":"array""#, r#""type":"boolean""#, r#""uniqueItems":true"#, r#""minItems":3"#],
    );
    refused("false", Unsatisfiable, "allows none", &["false"]);
}

#[test]
fn what_could_strand_an_output_is_refused() {
    let rivals = json!({"prefixItems": [{"enum": [1, 2]}, {"const": 1}], "minItems": 2, "uniqueItems": true});
    refused(rivals, Unenforceable, "could use up", &[r#""uniqueItems":true"#]);
}

#[test]
fn a_compile_can_be_stopped() {
    let sources = [
        Source::Schema(json!({"type": "object"}).to_string()),
        Source::Regex("stop(ped)?".into()),
        Source::Grammar(r#"root ::= "stop" "ped"?"#.into()),
    ];
    for source in &sources {
        let stopped = Constraint::compile_until(source, &Style::default(), &Default::default(), &AtomicBool::new(true));
        assert_eq!(stopped.unwrap_err().kind(), Stopped);
    }
    // Nothing that was cut short is remembered.
    for source in &sources[1..] {
        assert_eq!(Constraint::compile(source, &Style::default()).unwrap().check(b"stopped"), Ok(()));
    }
}

#[test]
fn a_code_point_has_no_sign() {
    refused(json!({"pattern": r"^\u{+7F}"}), Malformed, "a code point in hexadecimal", &[r"\\u{"]);
}

#[test]
fn a_pattern_that_was_written_for_another_syntax_gets_a_warning() {
    for (pattern, words) in [
        ("^[[:alpha:]]+$", "write the ranges"),
        ("^a{,3}$", "write `{0,`"),
        (r"^\pL\h$", r"`\p` is plain text"),
        (r"\x{41}", "two hexadecimal digits"),
        ("/^a+$/i", "slashes"),
    ] {
        warns(json!({"pattern": pattern}), &[(words, "/pattern")]);
    }
    warns(json!({"pattern": r"^/[\w\-.:\[\]]+\/a{b,}/$"}), &[]);
}

#[test]
fn likely_mistakes_get_a_warning() {
    warns(
        json!({"type": "string", "max_length": 3, "format": "datetime", "x-note": 1, "title": "t"}),
        &[(r#"did you mean "maxLength"?"#, "/max_length"), (r#"did you mean "date-time"?"#, "/format")],
    );
    warns(
        json!({"properties": {"address": {}}, "required": ["adress"]}),
        &[(r#"did you mean "address"?"#, "/required/0")],
    );
    warns(
        json!({"type": "string", "anyOf": [{"type": "integer"}, {"not": {}}, {"maxLength": 1}]}),
        &[("no value can take this branch", "/anyOf/0")],
    );
    warns(
        json!({"allOf": [{"properties": {"a": {}}, "additionalProperties": false}, {"properties": {"b": {}, "c": false}}]}),
        &[("can never occur", "/allOf/1/properties/b")],
    );
    warns(json!({"name": "Ada"}), &[("example of the output", ""), ("not a keyword", "/name")]);
    warns(json!({"properties": {"a": {}, "b": {}}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]}), &[]);
}
