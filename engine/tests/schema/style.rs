//! What the style options take away, and where they yield.

use railmask_engine::Style;
use serde_json::json;

use crate::{Check, check, compile, styled};

fn spacing(option: &str) -> Check {
    Check(compile("true", &Style { whitespace: option.parse().unwrap(), ..Style::default() }).unwrap())
}

#[test]
fn whitespace_follows_its_option() {
    let indented = |width| format!("[\n{}1]", " ".repeat(width));
    spacing("bounded")
        .accepts(["[ 1 , {} ]".into(), indented(40), "[\r\n\t1]".into()])
        .rejects([indented(41)])
        .stops(["[  ", "[\n\n", "[ \n", " ", "[] "]);
    spacing("compact").accepts([r#"{"a":[1,2]}"#]).stops(["[ ", "[1, "]);
    spacing("spaced").accepts([r#"{"a": [1, 2]}"#]).stops(["[ ", "[1,2", r#"{"a":1"#]);
    spacing("any").accepts(["[ \n\n\r\t 1 ]"]).stops([" ", "1 "]);
    assert_eq!(spacing(r"regex:\s{2}").stops(["[ 1", "[   ", "[\x0C"]).ending("[  1"), "  ]");
}

#[test]
fn declared_keys_come_in_order_of_first_appearance() {
    let schema = json!({"allOf": [{"properties": {"z": {}, "m": {}}}], "required": ["r", "m"], "properties": {"a": {}, "z": {}}, "additionalProperties": true});
    styled(schema).accepts([r#"{"z":1,"m":1,"a":1,"r":1,"other":1}"#, r#"{"m":1,"r":1}"#]).stops([
        r#"{"r"#,
        r#"{"a"#,
        r#"{"m":1,"o"#,
    ]);
}

#[test]
fn a_skipped_optional_key_stays_allowed() {
    let read = styled(json!({"properties": {"path": {}, "limit": {}, "offset": {}}, "required": ["path"]}));
    read.accepts([r#"{"path":1,"offset":1,"limit":1}"#]).stops([r#"{"l"#, r#"{"path":1,"offset":1,"limit":1,"#]);
    let mixed = styled(
        json!({"properties": {"a": {}, "b": {}, "c": {}, "d": {}}, "required": ["d", "b"], "additionalProperties": true}),
    );
    mixed
        .accepts([r#"{"b":1,"a":1,"d":1}"#, r#"{"b":1,"d":1,"x":1,"c":1,"a":1}"#])
        .stops([r#"{"a":1,"c"#, r#"{"b":1,"a":1,"a"#]);
    assert_eq!(mixed.ending(r#"{"b":1,"c":1"#), r#","d":0}"#);
}

#[test]
fn a_skipped_key_can_still_meet_a_count_or_a_condition() {
    let properties = json!({"a": {}, "b": {}, "c": {}});
    let needs_a = styled(json!({"properties": properties, "dependentRequired": {"c": ["a"]}}));
    assert_eq!(needs_a.stops([r#"{"c":1}"#]).ending(r#"{"c":1"#), r#","a":0}"#);
    let two = styled(json!({"properties": properties, "required": ["b"], "minProperties": 2, "maxProperties": 2}));
    two.accepts([r#"{"b":1,"a":1}"#]).stops([r#"{"c"#, r#"{"b":1}"#, r#"{"b":1,"c":1,"#]);
    let flags = json!({"type": "object", "properties": {"a": {"const": 1}, "b": {"const": 1}}});
    styled(json!({"items": flags, "uniqueItems": true})).stops([r#"[{"a":1,"b":1},{"b":1,"#]);
}

#[test]
fn each_alternative_has_its_own_declared_keys() {
    let schema =
        json!({"type": "object", "anyOf": [{"properties": {"a": {}, "b": {}}}, {"properties": {"c": {}, "a": {}}}]});
    styled(schema).accepts([r#"{"a":1,"b":1}"#, r#"{"c":1,"a":1}"#]).stops([r#"{"c":1,"b"#, r#"{"x"#]);
    let conditional = json!({"properties": {"kind": {}}, "if": {"properties": {"kind": {"const": 1}}}, "then": {"properties": {"x": {}}}, "else": {"properties": {"y": {}}}});
    styled(conditional).accepts([r#"{"kind":1,"x":0}"#, r#"{"kind":2,"y":0}"#]).rejects([r#"{"kind":1,"y":0}"#]);
}

#[test]
fn keys_that_only_a_condition_requires_are_allowed_in_any_order() {
    let both = [r#"{"card":1,"cvv":1}"#, r#"{"cvv":1,"card":1}"#];
    styled(json!({"dependentRequired": {"card": ["cvv"]}})).accepts(both);
    styled(json!({"anyOf": [{"required": ["card"]}, {"required": ["cvv"]}]})).accepts(both);
    styled(json!({"properties": {"card": {}}, "dependentRequired": {"card": ["cvv"]}}))
        .accepts([both[0]])
        .stops([r#"{"card":1,"x"#]);
}

#[test]
fn extra_keys_are_dropped_only_where_the_schema_is_silent() {
    styled(json!({"properties": {"a": {}}})).stops([r#"{"a":1,"#]);
    styled(json!({"properties": {"a": {}}, "patternProperties": {"^x": {}}})).accepts([r#"{"a":1,"y":1}"#]);
    styled(json!({"type": "object", "required": ["a"]})).accepts([r#"{"a":1,"y":1}"#]);
}

#[test]
fn style_never_reaches_into_a_negation() {
    // Closing the negated object would let the second text through.
    styled(json!({"type": "object", "not": {"properties": {"a": {"const": 1}}, "required": ["a"]}}))
        .accepts([r#"{"b":1}"#])
        .rejects([r#"{"a":1,"b":1}"#]);
}

#[test]
fn style_yields_where_it_would_leave_nothing() {
    styled(json!({"type": "object", "properties": {"a": {}}, "minProperties": 2})).accepts([r#"{"a":1,"b":1}"#]);
    assert_eq!(
        styled(json!({"type": "object", "properties": {"a": {"$ref": "#"}}, "minProperties": 1})).ending(""),
        r#"{"":0}"#
    );
    styled(r#"{"type": "integer", "minimum": 1e25}"#).accepts([format!("1{}", "0".repeat(25))]);
    styled(r#"{"const": 1e-30}"#).accepts([format!("0.{}1", "0".repeat(29))]);
    assert_eq!(styled(json!({"type": "string", "format": "time", "minLength": 50})).ending("").len(), 52);
}

#[test]
fn the_plain_spelling_ends_every_run_of_digits() {
    let zeros = |count| "0".repeat(count);
    styled(json!({"type": "number"})).accepts([format!("1{}.{}e000", zeros(19), zeros(20))]).stops([
        format!("1{}", zeros(20)),
        format!("0.{}", zeros(21)),
        "1e0000".into(),
    ]);
    styled(json!({"type": "integer"})).stops(["1.", "1e"]);
    styled(json!({"format": "date-time"})).stops([format!("\"2030-01-01T00:00:00.{}", zeros(21))]);
    styled(json!({"format": "duration"})).stops([format!("\"P{}", zeros(21))]);
    check(json!({"format": "time"})).accepts([format!("\"00:00:00.{}Z\"", zeros(50))]);
}

#[test]
fn plain_numbers_are_finite_as_doubles() {
    let not_integer = json!({"$schema": "http://json-schema.org/draft-04/schema#", "not": {"type": "integer"}});
    for schema in [json!(true), json!({"type": "number"}), not_integer] {
        styled(&schema)
            .accepts(["1e308", "-1.7976931348623157E+308", "0.001e311", "10000000000000000000e289", "0e999", "5e-324"])
            .stops(["1e309", "1e999", "-2E+308", "1.797693134862316e308", "0.001e312", "99999999999999999999e289"]);
        check(&schema).accepts(["1e999"]);
    }
    styled(json!({"type": "object"})).stops([r#"{"a":[1e400"#]);
    let written_out = |first: char| format!("{first}{}", "0".repeat(308));
    styled(r#"{"minimum": 1e308}"#).accepts([written_out('1')]).rejects([written_out('2')]);
    styled(r#"{"minimum": 1e400}"#).accepts([format!("1{}", "0".repeat(400))]);
    // Nothing that would be read as 0 can be written where 0 is excluded.
    for schema in [json!({"exclusiveMinimum": 0}), json!({"not": {"const": 0}})] {
        styled(schema).stops(["1e".into(), format!("0.{}", "0".repeat(20))]);
    }
}

#[test]
fn the_plain_spelling_has_no_needless_escapes_in_names() {
    let schema = json!({"enum": ["a/é", "\n\u{1}"]});
    styled(&schema).accepts([r#""a/é""#, r#""\n\u0001""#]).stops([r#""a\"#, r#""a/\"#, r#""\u"#]);
    check(&schema).accepts([r#""\u0061\/\u00e9""#]);
    styled(json!({"type": "string"})).accepts([r#""\u0061""#]);
}
