//! References, drafts, and schemas as people save them.

use std::collections::BTreeMap;

use railmask_engine::{Constraint, Source, Style};
use serde_json::json;

use crate::{Check, check};

#[test]
fn keywords_beside_a_reference_follow_the_draft() {
    let schema = |draft: &str| json!({"$schema": draft, "definitions": {"n": {"type": "integer"}}, "items": {"$ref": "#/definitions/n", "maximum": 1}});
    check(schema("http://json-schema.org/draft-07/schema#")).accepts(["[2]"]);
    check(schema("https://json-schema.org/draft/2019-09/schema")).accepts(["[1]"]).rejects(["[2]"]);
}

#[test]
fn older_spellings_work_where_no_draft_is_stated() {
    check(json!({"items": [{"minimum": 1, "exclusiveMinimum": true}], "additionalItems": {"type": "string", "nullable": true}}))
        .accepts([r#"[2,"a",null]"#])
        .rejects(["[1]", "[2,3]"]);
    check(json!({"dependencies": {"a": ["b"], "c": {"required": ["d"]}}}))
        .accepts([r#"{"a":1,"b":1}"#])
        .rejects([r#"{"a":1}"#, r#"{"c":1}"#]);
    check(json!({"definitions": {"n": {"id": "#n", "type": "null"}}, "items": {"$ref": "#n"}}))
        .accepts(["[null]"])
        .rejects(["[1]"]);
}

#[test]
fn a_recursive_reference_goes_to_the_outermost_anchor() {
    let tree = json!({"$id": "tree", "$recursiveAnchor": true, "properties": {"child": {"$recursiveRef": "#"}}});
    let strict = json!({"$schema": "https://json-schema.org/draft/2019-09/schema", "$id": "https://example.org/strict", "$recursiveAnchor": true, "$ref": "tree", "unevaluatedProperties": false, "$defs": {"tree": tree}});
    check(strict).accepts([r#"{"child":{"child":{}}}"#]).rejects([r#"{"child":{"other":1}}"#]);
}

#[test]
fn other_documents_come_from_the_caller() {
    let source = Source::Schema(json!({"items": {"$ref": "parts/name.json#/$defs/name"}}).to_string());
    let mut documents = BTreeMap::new();
    for (wanted, text) in [
        ("parts/name.json", json!({"$defs": {"name": {"$ref": "../short.json"}}})),
        ("short.json", json!({"maxLength": 1})),
    ] {
        let error = Constraint::compile_with_documents(&source, &Style::exact(), &documents).unwrap_err();
        assert_eq!(error.missing_document(), Some(wanted));
        documents.insert(wanted.to_owned(), text.to_string());
    }
    Check(Constraint::compile_with_documents(&source, &Style::exact(), &documents).unwrap())
        .accepts([r#"["a"]"#])
        .rejects([r#"["ab"]"#]);
}

#[test]
fn a_document_may_be_a_list_of_schemas() {
    let source = Source::Schema(json!({"$ref": "list.json#/1"}).to_string());
    let documents = |text: &str| BTreeMap::from([("list.json".to_owned(), text.to_owned())]);
    let compile = |text| Constraint::compile_with_documents(&source, &Style::exact(), &documents(text));
    Check(compile(r##"[{"type": "null"}, {"items": {"$ref": "#/0"}}]"##).unwrap()).accepts(["[null]"]).rejects(["[1]"]);
    assert!(compile("[]").unwrap_err().to_string().contains("leads nowhere"));
}

#[test]
fn comments_trailing_commas_and_wrappers_change_nothing() {
    let schema = json!({"type": "object", "required": ["a"], "properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"const": 1}}});
    let saved = [
        format!("\u{FEFF}// A note.\r\n{}", schema.to_string().replace("]", ", /* more */ ]")),
        json!({"type": "json_schema", "json_schema": {"name": "n", "strict": true, "schema": schema}}).to_string(),
        json!({"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}}).to_string(),
        json!({"type": "function", "function": {"name": "n", "parameters": schema}}).to_string(),
        json!({"name": "n", "description": "d", "input_schema": schema}).to_string(),
    ];
    for text in saved {
        check(text).accepts([r#"{"a":1}"#]).rejects([r#"{"a":2}"#, "{}", "1"]);
    }
}

#[test]
fn an_unresolved_reference_names_its_target_and_the_nearest_that_exists() {
    let definitions = json!({
        "Address": {"properties": {"street": {}}, "$defs": {"Postcode": {}}},
        "Buyer": {"$anchor": "customer"},
        "Item": {"$id": "https://example.org/item.json"},
    });
    let documents = BTreeMap::from([("parts.json".to_owned(), json!({"definitions": {"Name": {}}}).to_string())]);
    for (written, meant) in [
        ("#/$defs/Adress", "#/$defs/Address"),
        ("#/defs/address/properties/stret", "#/$defs/Address/properties/street"),
        ("#/definitions/Buyer", "#/$defs/Buyer"),
        ("#/$defs/ShippingAddress", "#/$defs/Address"),
        ("#/$defs/Postcode", "#/$defs/Address/$defs/Postcode"),
        ("#custmer", "#customer"),
        ("#Address", "#/$defs/Address"),
        ("Address", "#/$defs/Address"),
        ("https://example.org/items.json", "https://example.org/item.json"),
        ("parts.json#/$defs/Names", "parts.json#/definitions/Name"),
        ("part.json", "parts.json"),
    ] {
        let source = Source::Schema(json!({"$ref": written, "$defs": definitions}).to_string());
        let error = Constraint::compile_with_documents(&source, &Style::default(), &documents).unwrap_err();
        assert!(error.diagnostic().message.contains(&format!("{written:?}")), "{error}");
        assert!(error.to_string().contains(&format!("did you mean {meant:?}?")), "{error}");
    }
}
