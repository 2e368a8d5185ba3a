//! The habits that make answers worse, and the ordinary schemas that have none.

use railmask_engine::Style;
use serde_json::{Value, json};

use crate::compile;

/// An object in which every property is required.
fn record(properties: Value) -> Value {
    let required = Vec::from_iter(properties.as_object().unwrap().keys());
    json!({"type": "object", "properties": properties, "required": required})
}

/// Each piece of advice has these words, and points at this place.
#[track_caller]
fn advises(schema: impl ToString, expected: &[(&str, &str)]) {
    let advice = compile(schema, &Style::default()).unwrap().advice();
    assert_eq!(advice.len(), expected.len(), "{advice:#?}");
    for (advice, (words, pointer)) in advice.iter().zip(expected) {
        assert!(advice.to_string().contains(words) && advice.help.is_some(), "{advice}");
        assert_eq!(advice.labels[0].location.pointer.as_deref(), Some(*pointer), "{advice}");
    }
}

#[test]
fn an_answer_belongs_after_its_reasoning() {
    let (text, list) = (json!({"type": "string"}), json!({"type": "array"}));
    let fix = r#"put "steps" before "finalAnswer""#;
    advises(record(json!({"finalAnswer": text, "steps": list})), &[(fix, "/properties/finalAnswer")]);
    let optional = json!({"properties": {"spam": {"type": "boolean"}, "Chain-of-Thought": text}});
    advises(json!({"items": optional}), &[("add it to \"required\"", "/items/properties/spam")]);
    advises("properties:\n  score: {type: integer}\n  reason: {type: string}", &[("line 2", "/properties/score")]);
    for properties in [
        json!({"reasoning": text, "answer": text, "explanation": text}),
        json!({"category": text, "steps": list}),
        json!({"id": {"type": "integer"}, "kind": {"const": "a"}, "explanation": text, "answer": text}),
        json!({"answer": text, "reasoning": {"enum": ["deductive", "inductive"]}}),
        json!({"paid": {"type": "boolean"}, "reason": text}),
    ] {
        advises(record(properties), &[]);
    }
}

#[test]
fn a_field_that_may_be_absent_needs_a_way_to_say_so() {
    let age = json!({"type": "integer", "description": "Age, if mentioned."});
    let person = record(json!({"name": {"type": "string"}, "age": age, "work_email": {"type": "string"}}));
    let (of_age, of_email) = (r#"["integer", "null"]"#, r#"["string", "null"]"#);
    advises(&person, &[(of_age, "/properties/age"), (of_email, "/properties/work_email")]);
    advises(json!({"name": "add", "parameters": person}), &[(of_age, "/parameters/properties/age")]);
    advises(json!({"properties": {"age": age}}), &[]);
    for email in [
        json!({"type": ["string", "null"]}),
        json!({"type": "string", "nullable": true}),
        json!({"anyOf": [{"type": "string"}, {"const": null}]}),
        json!({"type": "string", "description": "Empty if there is none"}),
        json!({"type": "array"}),
        json!(true),
    ] {
        advises(record(json!({"email": email})), &[]);
    }
}

#[test]
fn a_list_of_classes_needs_a_way_out() {
    let teams = json!({"enum": ["billing", "shipping"]});
    advises(&teams, &[("\"other\"", "/enum")]);
    let mut shared = record(json!({"category": {"$ref": "#/$defs/team"}, "subCategory": {"$ref": "#/$defs/team"}}));
    shared["$defs"] = json!({"team": teams});
    advises(shared, &[("no way out", "/$defs/team/enum")]);
    advises(json!({"properties": {"category": teams}}), &[]);
    advises(json!({"if": record(json!({"category": teams})), "then": {"required": ["id"]}}), &[]);
    advises(record(json!({"unit": {"enum": ["celsius", "fahrenheit"]}})), &[]);
    advises(record(json!({"category": {"anyOf": [teams, {"type": "null"}]}})), &[]);
    for values in
        [json!(["a", "b", "NOT_SURE"]), json!(["a", "b", null]), json!(["yes", "no"]), json!([1, 2]), json!(["a"])]
    {
        advises(record(json!({"label": {"enum": values}})), &[]);
    }
}

#[test]
fn a_large_or_recursive_schema_gets_little_advice() {
    let properties = (0..500).map(|index| (format!("{index}_email"), json!({"type": "string"})));
    let mut schema = record(properties.collect());
    schema["additionalProperties"] = json!({"$ref": "#"});
    assert_eq!(compile(schema, &Style::default()).unwrap().advice().len(), 8);
    advises(json!({"properties": {"next": {"$ref": "#"}}}), &[]);
}
