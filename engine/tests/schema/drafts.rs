//! Keywords that an older draft ignores. The default style allows what is valid both with and without them.

use railmask_engine::{Cause, Style, StyleOption};
use serde_json::{Value, json};

use crate::errors::warns;
use crate::{check, compile, styled};

/// `schema` under a draft, with the definitions `text` and `any`.
fn under(draft: &str, mut schema: Value) -> Value {
    schema["$schema"] = format!("http://json-schema.org/{draft}/schema#").into();
    schema["definitions"] = json!({"text": {"type": "string"}, "any": {}});
    schema
}

fn seven(schema: Value) -> Value {
    under("draft-07", schema)
}

/// Any string in draft 7, and one of at most two characters in later drafts.
fn short() -> Value {
    json!({"$ref": "#/definitions/text", "maxLength": 2})
}

#[test]
fn ignored_keywords_count_by_default_and_not_in_the_exact_style() {
    let required = json!({"properties": {"a": {"$ref": "#/definitions/text", "required": true}}});
    let cases = [
        (seven(json!({"items": short()})), r#"["ab"]"#, r#"["abc"]"#),
        (seven(json!({"prefixItems": [{"type": "integer"}]})), r#"[1,""]"#, r#"[""]"#),
        (seven(json!({"dependentRequired": {"a": ["b"]}})), r#"{"a":1,"b":1}"#, r#"{"a":1}"#),
        (seven(json!({"allOf": [{"items": [{}]}], "unevaluatedItems": false})), "[1]", "[1,2]"),
        (seven(required), r#"{"a":""}"#, "{}"),
        (under("draft-04", json!({"const": 1})), "1", "2"),
        (under("draft-06", json!({"if": {"minimum": 5}, "then": {"multipleOf": 2}})), "6", "7"),
        (under("draft/2019-09", json!({"prefixItems": [{"const": 1}]})), "[1]", "[2]"),
    ];
    for (schema, meant, other) in cases {
        styled(&schema).accepts([meant]).rejects([other]);
        check(&schema).accepts([meant, other]);
        let widened = compile(&schema, &Style::default().widened(StyleOption::ExtraKeys)).unwrap();
        assert_eq!(widened.check(other.as_bytes()), Ok(()));
    }
}

#[test]
fn what_the_draft_forbids_stays_forbidden() {
    let (ab, abc) = (r#""ab""#, r#""abc""#);
    styled(seven(json!({"not": short()}))).accepts(["1"]).rejects([ab, abc]);
    styled(seven(json!({"oneOf": [short(), {"minLength": 3}]}))).accepts([ab, "1"]).rejects([abc]);
    let objects = json!({"oneOf": [{"additionalProperties": short()}, {"additionalProperties": {"minLength": 3}}]});
    styled(seven(objects)).accepts([r#"{"a":"ab"}"#, r#"{"a":1}"#]).rejects([r#"{"a":"abc"}"#, "{}"]);
    styled(seven(json!({"if": short(), "then": {"pattern": "^a"}, "else": {"pattern": "c$"}})))
        .accepts([ab, abc])
        .rejects([r#""bbc""#, r#""abb""#]);
    styled(seven(json!({"contains": short(), "minContains": 0, "maxContains": 1})))
        .accepts([r#"["ab","abc"]"#])
        .rejects(["[]", r#"["a","b"]"#]);
    styled(under("draft/2019-09", json!({"prefixItems": [{}], "unevaluatedItems": {"type": "null"}})))
        .accepts(["[null]"])
        .rejects(["[1]"]);
    let tuple = seven(json!({"prefixItems": [{"minimum": 5}], "items": {"maximum": 6}}));
    styled(&tuple).accepts(["[5,1]"]).rejects(["[7]", "[4]"]);
    warns(&tuple, &[("applies to the items of", "/prefixItems")]);
}

#[test]
fn they_yield_one_by_one_where_they_leave_nothing_or_cannot_be_enforced() {
    let beside = |keyword: &str, value: Value| json!({"$ref": "#/definitions/text", keyword: value});
    let schema = seven(json!({"type": "object", "properties": {
        "a": beside("type", json!("integer")),
        "b": short(),
        "c": beside("pattern", json!(r"(.+)\1")),
        "d": beside("minLength", json!("x")),
    }}));
    styled(&schema).accepts([r#"{"a":"","b":"ab","c":"","d":""}"#]).rejects([r#"{"b":"abc"}"#, r#"{"a":1}"#]);
    let ignored = ["/properties/a/type", "/properties/c/pattern", "/properties/d/minLength"];
    warns(&schema, &ignored.map(|pointer| ("is ignored beside", pointer)));
    styled(seven(json!({"allOf": [short(), {"minLength": 3}]}))).accepts([r#""abc""#]);
}

#[test]
fn a_warning_says_that_a_keyword_is_ignored_only_where_it_is() {
    let schema = under("draft-04", json!({"items": short(), "contains": {"const": "a"}}));
    warns(&schema, &[]);
    let warnings = compile(&schema, &Style::exact()).unwrap().warnings();
    let messages: Vec<_> = warnings.iter().map(|warning| &*warning.message).collect();
    assert_eq!(
        messages,
        [
            r#"in draft 4, "maxLength" is ignored beside "$ref""#,
            r#""contains" is not a keyword of draft 4, so it is not enforced"#
        ]
    );
}

#[test]
fn a_rejection_names_the_keyword_and_the_option() {
    let schema = seven(json!({"items": short()}));
    let rejection = compile(schema, &Style::default()).unwrap().check(br#"["abc"]"#).unwrap_err();
    assert_eq!(rejection.cause, Cause::Style { option: StyleOption::ExtraKeys });
    assert_eq!((rejection.offset, rejection.path.as_deref()), (4, Some("/0")));
    for words in ["valid under the schema, but", "its draft ignores", "maxLength (/items)"] {
        assert!(rejection.message.contains(words), "{rejection}");
    }
}
