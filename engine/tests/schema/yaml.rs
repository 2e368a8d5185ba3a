//! Schemas in YAML, in Markdown fences, and in OpenAPI documents.

use std::collections::BTreeMap;

use railmask_engine::CompileErrorKind::{Malformed, TooLarge, Unenforceable, Unsatisfiable};
use railmask_engine::{Constraint, Source, Style};

use crate::errors::{refused, warns};
use crate::{Check, compile, styled};

const JSON: &str = r#"{"type":"object","properties":{"z":{"maximum":1},"a":{"description":"```\n"}},"required":["z"]}"#;
const YAML: &str =
    "type: object\nproperties:\n  z: {maximum: 1}  # é\n  a:\n    description: |\n      ```\nrequired:\n- z\n";
const API: &str = r##"openapi: 3.0.3
info: {title: Shop, version: 1.0.0}
paths: {}
components:
  schemas:
    Order:
      type: object
      required: [item]
      properties:
        item: {$ref: '#/components/schemas/Item'}
        note: {$ref: "parts.yml#/Note"}
    Item: {type: string, nullable: true}
"##;

fn to_json(text: &str) -> Option<String> {
    Source::Schema(text.into()).to_json()
}

#[test]
fn yaml_and_fences_give_the_same_schema_as_json() {
    let saved = [
        YAML.to_owned(),
        format!("\u{FEFF}# An order.\n%YAML 1.2\n---\n{YAML}...\n").replace('\n', "\r\n"),
        format!("{}---\n", YAML.replacen("type", "\"type\"", 1)),
        format!("---\n{JSON}"),
        format!("```json\n{JSON}\n```"),
        format!("```{JSON}```"),
        format!("```json\n{JSON}"),
        format!("# Orders\n\nHere is the schema:\n\n```yaml\n{YAML}```\n\nUse it so:\n```sh\nrailmask check\n```\n"),
        format!("Schema:\r\n~~~~\r\n{YAML}~~~~\r\n"),
        format!("1. Save this:\n   ```JSON\n   {JSON}\n   ```\n"),
    ];
    for text in saved {
        assert_eq!(to_json(&text).as_deref(), Some(JSON), "{text}");
        styled(&text).accepts([r#"{"z":1,"a":2}"#]).rejects([r#"{"z":2}"#, r#"{"a":2,"z":1}"#]);
    }
}

#[test]
fn scalars_follow_the_core_schema_and_numbers_keep_their_digits() {
    let yaml = "enum: [~, True, no, +007, -.5, 5., 1E+3, 0x1F, 0o17, 0.10000000000000000000001, 1_0, 2024-01-02, '1', !!str 1, e5]\n200: 'it''s'";
    let json = r#"{"enum":[null,true,"no",7,-0.5,5,1E+3,31,15,0.10000000000000000000001,"1_0","2024-01-02","1","1","e5"],"200":"it's"}"#;
    assert_eq!(to_json(yaml).as_deref(), Some(json));
    refused("maximum: .inf", Malformed, "no such number", &[".inf"]);
    refused("items: !include item.yaml", Malformed, "`!include`", &["!include item.yaml"]);
}

#[test]
fn aliases_and_merge_keys_are_written_out() {
    let yaml = "x-a: &a {p: 1, q: 1}\nx-b: &b {q: 2, r: 2}\nconst:\n  o: *a\n  <<: [*a, *b]\n  p: 3\n";
    assert!(to_json(yaml).unwrap().ends_with(r#""const":{"o":{"p":1,"q":1},"q":1,"r":2,"p":3}}"#));
    refused("items: &a\n  items: *a", Malformed, "$ref", &["*a"]);
    let tenfold = |level: usize| format!("x-{level}: &a{level} [{}]\n", vec![format!("*a{}", level - 1); 10].join(","));
    let laughs = |first: &str, levels| format!("x-0: &a0 {first}\n{}", (1..levels).map(tenfold).collect::<String>());
    let deep = format!("enum:\n{}1", "- ".repeat(100_000));
    for yaml in [laughs("ha", 30), laughs(&"ha".repeat(50_000), 5), deep] {
        assert_eq!(compile(yaml, &Style::default()).unwrap_err().kind(), TooLarge);
    }
}

#[test]
fn errors_point_into_the_text_that_the_user_wrote() {
    let source = "Try this:\n```yaml\ntitle: é🌵\nproperties:\n  a/b:\n    pattern: '^(.+)\\1$'  # twice\n```";
    refused(source, Unenforceable, "line 6, column 20 (/properties/a~1b/pattern)", &[r"\1"]);
    refused("Try this:\n```\n{\"minLength\": -1}\n```", Malformed, "line 3, column 2", &[r#""minLength": -1"#]);
    refused("type: &t \"str\"  # a word\n", Malformed, "string", &["type: &t \"str\""]);
    refused("type: string\nenum: [1, 2]  # none\n", Unsatisfiable, "conflict", &["type: string", "enum: [1, 2]"]);
    refused("type: string\ntype: number", Malformed, "twice", &["type"; 2]);
    refused("type: object\n  required: [a]", Malformed, "not valid YAML; at line 2", &[":"]);
    warns("properties:\n  a:\n    maxlength: 1", &[("line 3, column 5", "/properties/a/maxlength")]);
    let rejection = compile(YAML, &Style::default()).unwrap().check(br#"{"z":2}"#).unwrap_err();
    assert!(
        matches!(rejection.cause, railmask_engine::Cause::Source { location, .. } if YAML[location.span.clone()] == *"maximum: 1")
    );
}

#[test]
fn a_value_that_yaml_takes_for_a_comment_is_not_lost() {
    refused("items:\n  $ref: #/$defs/a\n", Malformed, "begins with `#`", &["$ref"]);
    refused("type: array\nitems:\nmaxLength: 3", Malformed, "indent", &["items"]);
    refused("const: #fff", Malformed, "nothing is written", &["const"]);
    assert!(compile("enum:\n- red\n- #fff\n", &Style::default()).is_err());
}

#[test]
fn what_is_not_plainly_one_schema_is_refused() {
    refused(r#"{"type": "string", maxLength:3}"#, Malformed, "not valid JSON", &["maxLength"]);
    refused("# A note.\n{\"type\": \"string\", maxLength:3}", Malformed, "not valid JSON", &["maxLength"]);
    refused("```yaml\n{type: string}\n```", Malformed, "double quotes", &["type"]);
    refused("\"type\": \"string\",\n\"maxLength\": 3", Malformed, "not valid JSON", &[":"]);
    refused(r#"Here it is: {"type": "string"}"#, Malformed, "not valid JSON", &["Here"]);
    refused(r#"Schema: {"type": "string"}"#, Malformed, "asserts nothing", &["Schema"]);
    refused("```json\n{}\n```\nFor example:\n```json\n1\n```", Malformed, "line 5", &["```"]);
    refused("```yaml\ntype: string\n", Malformed, "not closed", &["```"]);
    refused("type: string\n---\nmaxLength: 3", Malformed, "second document", &["maxLength: 3"]);
    refused("type: string\n\0maxLength: 3", Malformed, "NUL", &["\0"]);
}

#[test]
fn an_openapi_document_is_refused_until_one_of_its_schemas_is_picked() {
    refused(API, Malformed, "It has Order, Item", &["openapi"]);
    refused(r#"{"swagger": "2.0", "definitions": {"Pet": {}}}"#, Malformed, "#/definitions/Pet", &[r#""swagger""#]);
    let documents = [("api.yaml", API), ("parts.yml", "Note:\n  maxLength: 1\n")];
    let documents = BTreeMap::from(documents.map(|(uri, text)| (uri.to_owned(), text.to_owned())));
    let compile =
        |text: &str| Constraint::compile_with_documents(&Source::Schema(text.into()), &Style::default(), &documents);
    for picked in ["$ref: api.yaml#/components/schemas/Order", &format!("{API}$ref: '#/components/schemas/Order'")] {
        let order = compile(picked).unwrap();
        assert_eq!(order.warnings(), []);
        Check(order).accepts([r#"{"item":null,"note":"a"}"#]).rejects([r#"{"item":1}"#, r#"{"item":"","note":"ab"}"#]);
    }
    assert!(compile("$ref: api.yaml").unwrap_err().to_string().contains("It has Order, Item"));
    warns("$defs:\n  a: {type: string}", &[("allows every JSON value", "")]);
}

#[test]
fn a_damaged_text_is_read_or_refused_with_a_place_in_it() {
    let whole = format!(
        "A note:\n```yaml\n{YAML}x-r: &r 1\nx-a: &é !!map {{'p': \"\\n\", ? q: [*r]}}\n<<: *é\npattern: >-\n  (é\n```"
    );
    let places = whole.char_indices().map(|(at, char)| (&whole[..at], &whole[at + char.len_utf8()..]));
    for (before, after) in places {
        for middle in ["", "é", "\n", ":", "&r ", "\"", "```", "\t", "#"] {
            let text = [before, middle, after].concat();
            if let Err(error) = compile(&text, &Style::default()) {
                assert!(text.get(error.diagnostic().labels[0].location.span.clone()).is_some(), "{text}");
            }
        }
    }
}
