//! Schemas that the standard calls malformed: those with one reading get it and a warning, and the others are refused.

use railmask_engine::CompileErrorKind::Malformed;
use serde_json::json;

use crate::errors::{refused, warns};
use crate::{check, compile, styled};

#[test]
fn a_boolean_required_speaks_of_the_property_that_has_it() {
    let schema = json!({"type": "object", "properties": {
        "a": {"type": "integer", "required": true},
        "b": {"required": false},
        "properties": {"required": true, "properties": {"c": {"required": true}}},
    }});
    for schema in [check(&schema), styled(&schema)] {
        schema.accepts([r#"{"a":1,"properties":{"c":1}}"#, r#"{"a":1,"b":1,"properties":0}"#]).rejects([
            r#"{"a":1}"#,
            r#"{"properties":0}"#,
            r#"{"a":"","properties":0}"#,
            r#"{"a":1,"properties":{}}"#,
        ]);
    }
    let rejection = compile(&schema, &Default::default()).unwrap().check(b"{}").unwrap_err();
    assert!(rejection.message.contains("required (/properties/a)"), "{rejection}");
    warns(
        json!({"properties": {"a": {"required": true}, "b": {"required": false}}}),
        &[("requiring the property", "/properties/a/required"), ("no effect", "/properties/b/required")],
    );
    check(json!({"properties": {"a": {"required": false}}, "required": ["a"]})).rejects(["{}"]);
}

#[test]
fn null_is_an_absent_keyword() {
    let keywords = "properties required items enum additionalProperties pattern format minimum exclusiveMaximum \
        multipleOf maxLength minItems uniqueItems patternProperties dependencies allOf anyOf oneOf not $ref contains \
        propertyNames if then minContains unevaluatedProperties prefixItems";
    for keyword in keywords.split(' ') {
        let schema = json!({"type": ["object", "array", "string"], keyword: null});
        styled(&schema).accepts([r#"{"a":1}"#, "[1,1]", r#""a""#]).rejects(["null"]);
        warns(&schema, &[("read as absent", &format!("/{keyword}"))]);
    }
    styled(json!({"properties": {"a": {}}, "additionalProperties": null})).rejects([r#"{"b":1}"#]);
    check(json!({"contains": {"const": 1}, "minContains": null, "if": true, "then": null}))
        .accepts(["[1]"])
        .rejects(["[]"]);
    check(json!({"$schema": "http://json-schema.org/draft-07/schema#", "$ref": null, "type": "string"})).rejects(["1"]);
    check(json!({"const": null})).accepts(["null"]).rejects(["1"]);
}

#[test]
fn an_empty_list_and_an_empty_map_stand_for_each_other() {
    let schema = json!({"type": "object", "properties": [], "required": {}, "dependentRequired": {"a": {}, "b": null}});
    styled(&schema).accepts(["{}", r#"{"a":1,"b":1}"#]).rejects(["[]"]);
    warns(
        &schema,
        &[
            ("read as `{}`", "/properties"),
            ("read as `[]`", "/required"),
            ("read as `[]`", "/dependentRequired/a"),
            ("read as `[]`", "/dependentRequired/b"),
        ],
    );
    let schema = json!({"properties": {"a": []}, "additionalProperties": [], "required": ["a"]});
    styled(&schema).accepts([r#"{"a":[1],"b":1}"#]).rejects(["{}"]);
    warns(&schema, &[("read as `{}`", "/properties/a"), ("read as `{}`", "/additionalProperties")]);
    warns(json!({"name": "now", "parameters": []}), &[("read as `{}`", "/parameters")]);
}

#[test]
fn null_among_the_types_is_the_type_of_that_name() {
    check(json!({"type": ["string", null]})).accepts(["null", r#""""#]).rejects(["1"]);
    warns(json!({"type": ["string", null]}), &[(r#"read as "null""#, "/type/1")]);
}

#[test]
fn what_has_two_readings_is_refused() {
    refused(json!({"type": null}), Malformed, "in quotes", &[r#""type":null"#]);
    refused(json!({"properties": {"a": null}}), Malformed, "expected a schema", &[r#""a":null"#]);
    refused(json!({"properties": ["a"]}), Malformed, "expected an object", &[r#""properties":["a"]"#]);
    refused(json!({"anyOf": {}}), Malformed, "an array of schemas", &[r#""anyOf":{}"#]);
    refused(json!({"enum": {}}), Malformed, "an array", &[r#""enum":{}"#]);
    // No property has these: the second is in the `items` of a property whose name is "properties".
    for schema in [json!({"required": true}), json!({"properties": {"properties": {"items": {"required": true}}}})] {
        refused(schema, Malformed, "array of key names", &[r#""required":true"#]);
    }
}
