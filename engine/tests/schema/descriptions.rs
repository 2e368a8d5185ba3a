//! What a model is told about a schema.

use serde_json::json;

use super::*;

fn describe(schema: impl ToString, max_bytes: usize) -> Option<String> {
    let description = Source::Schema(schema.to_string()).describe(&Default::default(), max_bytes)?;
    Some(description.text().to_owned())
}

#[test]
fn a_schema_is_a_list_of_its_fields() {
    let schema = json!({
        "description": "An order.\n  Second line.",
        "type": "object",
        "properties": {
            "id": {"type": "integer", "title": "Id", "minimum": 1, "exclusiveMaximum": 100},
            "when": {"type": "string", "format": "date", "description": "Day of delivery"},
            "coupon": {"anyOf": [{"type": "string", "maxLength": 8}, {"type": "null"}], "title": "Coupon"},
            "size": {"$ref": "#/$defs/size", "description": "How large"},
            "lines": {"type": "array", "maxItems": 3, "items": {"$ref": "#/$defs/line"}},
            "tags": {"type": "array", "items": {"enum": ["a", "b"]}},
            "pay": {"oneOf": [{"properties": {"kind": {"const": "card"}}, "required": ["kind"]}, {"type": "string", "description": "IBAN"}]},
            "point": {"type": "array", "prefixItems": [{"type": "number"}, {"type": "number"}]},
            "prices": {"type": "object", "additionalProperties": {"type": "number"}},
            "never": false,
        },
        "required": ["id", "when", "coupon", "size", "lines"],
        "$defs": {
            "size": {"enum": ["S", "L", null], "description": "A size"},
            "line": {"type": "object", "properties": {"sku": {"type": "string"}, "parts": {"type": "array", "items": {"$ref": "#/$defs/line"}}}, "required": ["sku"]},
        },
    });
    let expected = r#"An order. Second line.
Answer with a JSON object with these fields:
- id (integer, at least 1, below 100)
- when (string, a date as YYYY-MM-DD): Day of delivery
- coupon (string or null, at most 8 characters). If there is none, write "coupon": null
- size (one of "S", "L" or null): How large. A size. If there is none, write "size": null
- lines (list of objects, at most 3 items)
  - sku (string)
  - parts (list of objects like lines, optional)
- tags (list of values from "a", "b", optional)
- pay (one of these, optional)
  - option 1 (object)
    - kind (always "card")
  - option 2 (string): IBAN
- point (list, optional)
  - item 1 (number)
  - item 2 (number)
- prices (object, optional)
  - any key (number)"#;
    assert_eq!(describe(schema, 4000).unwrap(), expected);
}

#[test]
fn an_answer_that_is_no_object_is_described_in_the_heading() {
    let draft_7 = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "$ref": "#/definitions/text",
        "maxLength": 8,
        "definitions": {"text": {"type": "string", "minLength": 1}},
    });
    let cases = [
        (json!({"type": "integer", "maximum": 5}), "Answer with JSON: integer, at most 5."),
        (json!({"items": {"properties": {"a": {}}}}), "Answer with JSON: list of objects:\n- a (optional)"),
        (draft_7, "Answer with JSON: string, at most 8 characters, at least 1 character."),
        (json!({"enum": ["a", null]}), r#"Answer with JSON: "a" or null."#),
        (json!({"name": "f", "description": "Why.", "schema": {}}), "Why.\nAnswer with JSON."),
    ];
    for (schema, expected) in cases {
        assert_eq!(describe(schema, 4000).unwrap(), expected);
    }
    assert_eq!(describe("{", 4000), None);
}

#[test]
fn what_does_not_fit_loses_its_deepest_fields() {
    // Written out, this has 2^40 fields.
    let level = |n: usize| {
        let next = json!({"$ref": format!("#/$defs/{}", n + 1)});
        (n.to_string(), if n == 40 { json!({}) } else { json!({"properties": {"a": next, "b": next}}) })
    };
    let schema = json!({"$ref": "#/$defs/0", "$defs": serde_json::Map::from_iter((0..=40).map(level))});
    let lines = |max_bytes| describe(&schema, max_bytes).map(|text| text.lines().count());
    assert_eq!([4000, 300, 100, 10].map(lines), [Some(15), Some(7), Some(3), None]);
}

/// The lines for a field `a` with this schema.
fn field(schema: serde_json::Value) -> String {
    let base = json!({"properties": {"id": {"type": "integer"}}, "required": ["id"]});
    let any = json!({"anyOf": [{"type": "string"}, {"type": "array", "items": {"$ref": "#/$defs/any"}}]});
    let root = json!({"allOf": [{"$ref": "#/$defs/base"}, {"properties": {"a": schema}}], "required": ["a"], "$defs": {"base": base, "any": any}});
    describe(root, 4000).unwrap().split_once("- a").unwrap().1.to_owned()
}

#[test]
fn no_line_says_what_the_schema_does_not() {
    let cases = [
        (json!({"allOf": [{"$ref": "#/$defs/base"}, {"required": ["b"]}]}), " (object)\n  - id (integer)\n  - b"),
        (json!({"type": ["string", "array"], "items": {"type": "string"}}), " (string or list of strings)"),
        (json!({"type": "array", "items": {"type": ["string", "null"]}}), " (list of strings or nulls)"),
        (json!({"allOf": [{"anyOf": [{"type": "string"}, {"type": "null"}]}, {"type": "string"}]}), " (string)"),
        (
            json!({"type": ["boolean", "null"], "description": "Paid?"}),
            r#" (boolean or null): Paid? If there is none, write "a": null"#,
        ),
        (
            json!({"type": "object", "patternProperties": {"^x": {"type": "number"}}}),
            " (object)\n  - any key matching ^x (number)",
        ),
        (
            json!({"$ref": "#/$defs/any"}),
            " (one of these)\n  - option 1 (string)\n  - option 2 (list of values like a)",
        ),
    ];
    for (schema, expected) in cases {
        assert_eq!(field(schema), expected);
    }
}

#[test]
fn one_long_description_does_not_crowd_out_the_other_fields() {
    let text = describe(json!({"properties": {"a": {"description": "x".repeat(5000)}, "b": {}}}), 4000).unwrap();
    assert!(text.ends_with("x…\n- b (optional)"), "{text}");
}

#[test]
fn a_prompt_holds_a_schema_only_if_it_defines_the_keys() {
    let schema = json!({"type": "object", "properties": {"имя": {"type": "string", "description": "Полное"}}});
    let description = Source::Schema(schema.to_string()).describe(&Default::default(), 4000).unwrap();
    let cases = [
        (format!("Use {schema:#}"), true),
        (
            r#"{"properties": {"\u0438\u043c\u044f": {"description": "\u041f\u043e\u043b\u043d\u043e\u0435"}}}"#.into(),
            true,
        ),
        ("{'properties': {'имя': {'type': 'string'}}}".into(), false),
        (r#"{"type": "Feature", "properties": {"имя": "Полное"}}"#.into(), false),
    ];
    for (prompt, holds) in cases {
        assert_eq!(description.is_in(&prompt), holds, "{prompt}");
    }
}
