//! Objects and arrays: what is masked so that they never strand.

use serde_json::{Map, Value, json};

use crate::{check, styled};

#[test]
fn a_key_is_never_repeated_however_it_is_escaped() {
    check(json!({"type": "object"})).accepts([r#"{"a":1,"ab":{"a":2}}"#]).stops([
        r#"{"a":1,"a""#,
        r#"{"é":1,"\u00e9""#,
        r#"{"/":1,"\/""#,
    ]);
}

#[test]
fn a_prefix_or_a_comma_needs_an_unused_key() {
    check(json!({"type": "object", "propertyNames": {"pattern": "^[ab]x?$"}}))
        .stops([r#"{"a":1,"ax":1,"a"#, r#"{"a":1,"ax":1,"b":1,"bx":1,"#]);
}

#[test]
fn counts_leave_room_for_the_required_keys() {
    check(json!({"type": "object", "required": ["z"], "maxProperties": 2})).stops([r#"{"a":1,"b"#, r#"{"z":1,"a":1,"#]);
    styled(json!({"type": "object", "properties": {"a": {}, "b": {}, "c": {}}, "minProperties": 2}))
        .accepts([r#"{"c":1,"a":1}"#])
        .stops([r#"{"a":1}"#]);
}

#[test]
fn conditions_on_keys_add_up_instead_of_multiplying() {
    let dependencies: Map<String, Value> =
        (0..40).map(|index| (format!("a{index}"), json!([format!("b{index}")]))).collect();
    let schema = check(json!({"type": "object", "dependentRequired": dependencies}));
    schema.accepts([r#"{"b7":1,"a39":1,"a7":1,"b39":1}"#]).stops([r#"{"a3":1,"b4":1}"#]);
    assert_eq!(schema.ending(r#"{"a3":1"#), r#","b3":0}"#);

    let rule = |index| json!({"if": {"properties": {format!("k{index}"): {"const": 1}}, "required": [format!("k{index}")]}, "then": {"properties": {format!("v{index}"): {"type": "string"}}}});
    check(json!({"type": "object", "allOf": (0..30).map(rule).collect::<Vec<_>>()}))
        .accepts([r#"{"k9":2,"v9":0}"#])
        .stops([r#"{"k9":1,"v9":0"#, r#"{"v9":0,"k9":1}"#]);
}

#[test]
fn a_key_that_only_leads_to_a_contradiction_is_masked() {
    let exclusive = json!({"type": "object", "properties": {"x": {}, "y": {}}, "additionalProperties": false, "oneOf": [{"required": ["x"]}, {"required": ["y"]}]});
    check(exclusive).stops(["{}", r#"{"x":1,"#]);
    check(json!({"type": "object", "properties": {"a": false, "b": {}}, "additionalProperties": false}))
        .stops([r#"{"a"#]);
}

#[test]
fn ambiguous_alternatives_do_not_multiply_with_depth() {
    let operation = |name: &str| json!({"type": "object", "properties": {"of": {"$ref": "#"}, "op": {"const": name}}, "required": ["op"]});
    let text = format!("{}1{}", r#"{"of":"#.repeat(200), r#","op":"b"}"#.repeat(200));
    check(json!({"anyOf": [operation("a"), operation("b"), operation("c"), {"type": "integer"}]})).accepts([text]);
}

#[test]
fn contains_keeps_room_for_its_matches() {
    let schema = check(
        json!({"type": "array", "contains": {"type": "string"}, "minContains": 2, "maxContains": 2, "maxItems": 3}),
    );
    schema.accepts([r#"["a",1,"b"]"#]).stops(["[1,2", r#"["a","b",""#, r#"["a"]"#]);
}

#[test]
fn unique_items_compare_values_not_spellings() {
    check(json!({"type": "array", "uniqueItems": true})).accepts([r#"[1,"1",[1],{"a":1},true,1e400,1e401]"#]).stops([
        "[1,10e-1]",
        "[0,-0e",
        r#"["a","\u0061""#,
        r#"[{"a":1,"b":[2]},{"b":[2.0],"a":1}"#,
        "[null,n",
    ]);
}

#[test]
fn negated_uniqueness_needs_a_repeat() {
    let schema = check(json!({"type": "array", "items": {"type": "string"}, "not": {"uniqueItems": true}}));
    schema.accepts([r#"["a","b","a"]"#]).stops(["[]", r#"["a","b"]"#]);
    assert_eq!(schema.ending(r#"["a"#), r#"","",""]"#);
}

#[test]
fn a_repeat_is_reached_inside_and_around_arrays_of_unique_items() {
    let repeating = |items| json!({"type": "array", "items": items, "not": {"uniqueItems": true}});
    let unique = |items, least| json!({"type": "array", "items": items, "uniqueItems": true, "minItems": least});
    let inside = check(unique(repeating(json!({"type": "integer"})), 0));
    assert_eq!(inside.ending("[[1,1],[0,1,2,3,4,5,6,7,8,9,"), "11,11]]");
    let around = check(repeating(unique(json!({"type": "string"}), 2)));
    assert_eq!(around.ending(""), r#"[["","a"],["","a"]]"#);
}

#[test]
fn an_item_is_masked_as_soon_as_it_can_only_repeat() {
    let flags = json!({"type": "object", "properties": {"a": {"type": "boolean"}, "b": {"type": "boolean"}}, "required": ["a", "b"]});
    let schema = styled(json!({"type": "array", "uniqueItems": true, "items": flags}));
    let [tt, tf, ft, ff] =
        [(true, true), (true, false), (false, true), (false, false)].map(|(a, b)| json!({"a": a, "b": b}));
    schema.stops([
        format!(r#"[{tt},{{"a":true,"b":t"#),
        format!(r#"[{tt},{tf},{{"a":t"#),
        format!("[{tt},{tf},{ft},{ff},"),
    ]);

    let digits = styled(
        json!({"type": "array", "uniqueItems": true, "minItems": 4, "items": {"type": "integer", "minimum": 9, "maximum": 12}}),
    );
    digits.stops(["[10,11,12,1", "[9,9"]);
    assert_eq!(digits.ending("[10,1"), "1,9,12]");
    check(json!({"type": "array", "uniqueItems": true, "items": {"type": "string", "pattern": "^a[bc]$"}}))
        .stops([r#"["ab","ab"#, r#"["ab","ac","#]);
}
