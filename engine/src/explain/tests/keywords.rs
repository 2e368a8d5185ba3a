//! Rejections under a schema: for each keyword, the byte, the piece of the source, and the sentence.

use super::{compile, exact, rejects, schema};
use crate::{Cause, Constraint, Source, Style, Whitespace};

#[test]
fn a_repeated_object_is_not_put_down_to_the_keys_that_it_could_have_had() {
    let rows =
        schema(r#"{"uniqueItems": true, "items": {"properties": {"a": {"type": "string"}}, "required": ["a"]}}"#);
    let message = "item 1 equals item 0, counting from 0; uniqueItems asks that all differ";
    rejects(&rows, r#"[{"a":"x"},{"a":"x»"}]"#, r#""uniqueItems": true"#, message);
    let with_extra_key = rows.check(br#"[{"a":"x"},{"a":"x","b":1}]"#).unwrap_err();
    assert!(matches!(with_extra_key.cause, Cause::Style { .. }), "{}", with_extra_key.message);
}

#[test]
fn a_repeat_in_a_long_array_is_explained_as_in_a_short_one() {
    let rows = |row: fn(usize) -> String| (0..300).map(row).collect::<Vec<_>>().join(", ");
    let (unique, piece) = (r#"{"additionalProperties": {"uniqueItems": true}}"#, r#""uniqueItems": true"#);
    let equals = |first| {
        format!(
            "item 300 equals item {first}, counting from 0; uniqueItems (/additionalProperties) asks that all differ"
        )
    };
    let objects = rows(|id| format!(r#"{{"id":{id},"text":["\"],{{"]}}"#));
    for last in [r#"{"id":17,"text":["\"],{"]»}"#, r#"{ "text":["\"],{"], "id":1.7e1»}"#] {
        let rejection =
            rejects(&exact(unique), &format!(r#"{{"a":[1],"b":[{objects},{last},7]}}"#), piece, &equals(17));
        assert_eq!(rejection.path.as_deref(), Some("/b"));
    }
    rejects(&schema(unique), &format!(r#"{{"a":[{},2»]}}"#, rows(|id| id.to_string())), piece, &equals(2));

    let listed = rows(|id| format!(r#""name {id}""#));
    rejects(
        &schema(&format!(r#"{{"uniqueItems": true, "items": {{"enum": [{listed}, "name x"]}}}}"#)),
        &format!(r#"[{listed},"name »2…"#),
        piece,
        "the array already has every item that begins this way; uniqueItems asks that all differ",
    );
}

#[test]
fn a_scalar_keyword_is_named_with_what_it_asks_for() {
    rejects(
        &schema(r#"{"type": ["string", "null"]}"#),
        "»12",
        r#""type": ["string", "null"]"#,
        "the number 12 is not allowed; type asks for null or a string",
    );
    rejects(
        &schema(r#"{"type": "string"}"#),
        "»1…",
        r#""type": "string""#,
        "a number is not allowed; type asks for a string",
    );
    rejects(
        &schema(r#"{"type": "integer"}"#),
        "1».5",
        r#""type": "integer""#,
        "the number 1.5 is not allowed; type asks for an integer",
    );
    rejects(
        &schema(r#"{"$schema": "http://json-schema.org/draft-04/schema#", "type": "integer"}"#),
        "1».0",
        r#""type": "integer""#,
        "the number 1.0 is not allowed; type asks for an integer, which in draft 4 has no point or exponent",
    );
    rejects(
        &schema(r#"{"enum": ["red", "green", 3]}"#),
        r#""gr»ay""#,
        r#""enum": ["red", "green", 3]"#,
        r#"the string "gray" is not allowed; enum asks for "red", "green" or 3"#,
    );
    rejects(
        &schema(r#"{"const": "red"}"#),
        r#""»b…"#,
        r#""const": "red""#,
        r#"a string that begins with "b" is not allowed; const asks for "red""#,
    );
    rejects(
        &schema(r#"{"const": {"a": [1]}}"#),
        r#"{"a":[»2]}"#,
        r#""const": {"a": [1]}"#,
        r#"this object is not allowed; const asks for {"a": [1]}"#,
    );
    rejects(
        &schema(r#"{"minimum": 10}"#),
        "9»",
        r#""minimum": 10"#,
        "the number 9 is too small; minimum asks for at least 10",
    );
    rejects(
        &schema(r#"{"exclusiveMinimum": 0}"#),
        "»-…",
        r#""exclusiveMinimum": 0"#,
        "a negative number is too small; exclusiveMinimum asks for more than 0",
    );
    rejects(
        &schema(r#"{"maximum": 5}"#),
        "»7…",
        r#""maximum": 5"#,
        "a number that begins with 7 is too large; maximum asks for at most 5",
    );
    rejects(
        &schema(r#"{"exclusiveMaximum": 0.5}"#),
        "0.»5",
        r#""exclusiveMaximum": 0.5"#,
        "the number 0.5 is too large; exclusiveMaximum asks for less than 0.5",
    );
    rejects(
        &schema(r#"{"multipleOf": 0.25}"#),
        "0.»3",
        r#""multipleOf": 0.25"#,
        "the number 0.3 is not allowed; multipleOf asks for a multiple of 0.25",
    );
    rejects(
        &schema(r#"{"minLength": 3}"#),
        r#""é»""#,
        r#""minLength": 3"#,
        "the string has 1 character; minLength asks for 3",
    );
    rejects(
        &schema(r#"{"maxLength": 2}"#),
        r#""ab»cd""#,
        r#""maxLength": 2"#,
        "the string has 4 characters; maxLength allows 2",
    );
    rejects(
        &schema(r#"{"maxLength": 2}"#),
        r#""ab»\…"#,
        r#""maxLength": 2"#,
        "the string would have more than 2 characters; maxLength allows 2",
    );
    rejects(
        &schema(r#"{"pattern": "^[A-Z]{2}-\\d+$"}"#),
        r#""AB»1""#,
        r#""pattern": "^[A-Z]{2}-\\d+$""#,
        r#"the string "AB1" does not fit; pattern asks for a match of `^[A-Z]{2}-\d+$`, which after "AB" goes on with `-`"#,
    );
    rejects(
        &schema(r#"{"format": "date"}"#),
        r#""2023-02-2»9""#,
        r#""format": "date""#,
        r#"the string "2023-02-29" does not fit; format asks for "date", which after "2023-02-2" goes on with [0-8]"#,
    );
}

#[test]
fn an_array_keyword_is_named_with_what_it_asks_for() {
    rejects(&schema(r#"{"minItems": 2}"#), "[1»]", r#""minItems": 2"#, "the array has 1 item; minItems asks for 2");
    rejects(
        &schema(r#"{"maxItems": 1}"#),
        "[1»,…",
        r#""maxItems": 1"#,
        "the array would have more than 1 item; maxItems allows 1",
    );
    rejects(
        &schema(r#"{"items": {"type": "string"}}"#),
        r#"["a",»null]"#,
        r#""type": "string""#,
        "null is not allowed; type (/items) asks for a string",
    );
    rejects(
        &schema(r#"{"prefixItems": [true], "items": false}"#),
        "[1»,2]",
        r#""items": false"#,
        "the array would have more than 1 item; items allows no more",
    );
    rejects(
        &schema(r#"{"contains": {"const": 1}}"#),
        "[2»]",
        r#""contains": {"const": 1}"#,
        r#"the array has 0 items matching {"const": 1}; contains asks for 1"#,
    );
    rejects(
        &schema(r#"{"contains": {"const": 1}, "maxContains": 1}"#),
        "[1,1»]",
        r#""maxContains": 1"#,
        r#"the array has 2 items matching {"const": 1}; maxContains allows 1"#,
    );
    rejects(
        &exact(r#"{"uniqueItems": true}"#),
        r#"[{"a":1},{"a":1.0»}]"#,
        r#""uniqueItems": true"#,
        "item 1 equals item 0, counting from 0; uniqueItems asks that all differ",
    );
    rejects(
        &schema(r#"{"uniqueItems": true, "items": {"enum": ["up", "down"]}}"#),
        r#"["up","»u…"#,
        r#""uniqueItems": true"#,
        "the array already has every item that begins this way; uniqueItems asks that all differ",
    );
    rejects(
        &schema(r#"{"uniqueItems": true, "items": {"type": "boolean"}}"#),
        "[true,false»,…",
        r#""uniqueItems": true"#,
        "the array already has every item that it may have; uniqueItems asks that all differ",
    );
    rejects(
        &schema(r#"{"allOf": [{"prefixItems": [true]}], "unevaluatedItems": false}"#),
        "[1»,2]",
        r#""unevaluatedItems": false"#,
        "item 1, counting from 0, is not allowed; unevaluatedItems is false, and no other keyword covers it",
    );
}

#[test]
fn an_object_keyword_is_named_with_what_it_asks_for() {
    rejects(
        &schema(r#"{"required": ["a", "b", "c"]}"#),
        r#"{"a":1»}"#,
        r#""required": ["a", "b", "c"]"#,
        r#"the object lacks the keys "b" and "c"; required asks for them"#,
    );
    rejects(
        &schema(r#"{"minProperties": 1}"#),
        "{»}",
        r#""minProperties": 1"#,
        "the object has 0 keys; minProperties asks for 1",
    );
    rejects(
        &schema(r#"{"maxProperties": 1}"#),
        r#"{"a":1»,…"#,
        r#""maxProperties": 1"#,
        "the object would have more than 1 key; maxProperties allows 1",
    );
    rejects(
        &schema(r#"{"properties": {"a": {}, "b": {}}, "additionalProperties": false}"#),
        r#"{"»x":1}"#,
        r#""additionalProperties": false"#,
        r#"the key "x" is not allowed; additionalProperties is false, so the key has to be "a" or "b""#,
    );
    rejects(
        &schema(r#"{"properties": {"a": {}}, "additionalProperties": false}"#),
        r#"{"a":1»,…"#,
        r#""additionalProperties": false"#,
        "another key is not allowed; additionalProperties is false, and every key that is allowed has been written",
    );
    rejects(
        &schema(r#"{"properties": {"a": false}, "additionalProperties": true}"#),
        r#"{"a»":1}"#,
        r#""a": false"#,
        r#"the key "a" is not allowed; properties forbids it"#,
    );
    rejects(
        &schema(r#"{"patternProperties": {"^x-": {"type": "string"}}}"#),
        r#"{"x-a":»1}"#,
        r#""type": "string""#,
        "the number 1 is not allowed; type (/patternProperties/^x-) asks for a string",
    );
    rejects(
        &schema(r#"{"propertyNames": {"maxLength": 2}}"#),
        r#"{"ab»c":1}"#,
        r#""maxLength": 2"#,
        "the key has 3 characters; maxLength (/propertyNames) allows 2",
    );
    rejects(
        &exact(r#"{"dependentRequired": {"card": ["cvv"]}}"#),
        r#"{"card":1»}"#,
        r#""card": ["cvv"]"#,
        r#"the object lacks the key "cvv"; dependentRequired asks for it beside "card""#,
    );
    rejects(
        &exact(r#"{"dependentSchemas": {"card": {"required": ["cvv"]}}}"#),
        r#"{"card":1»}"#,
        r#""required": ["cvv"]"#,
        r#"the object lacks the key "cvv"; required (/dependentSchemas/card) asks for it, since the object has the key "card""#,
    );
    rejects(
        &schema(r#"{"allOf": [{"properties": {"a": {}}}], "unevaluatedProperties": false}"#),
        r#"{"»b":1}"#,
        r#""unevaluatedProperties": false"#,
        r#"the key "b" is not allowed; unevaluatedProperties is false, so the key has to be "a""#,
    );
}

#[test]
fn a_combination_is_followed_to_the_keyword_that_fails() {
    rejects(
        &schema(r##"{"$ref": "#/$defs/n", "$defs": {"n": {"type": "null"}}}"##),
        "»true",
        r#""type": "null""#,
        "true is not allowed; type (/$defs/n) asks for null",
    );
    rejects(
        &schema(r#"{"anyOf": [{"type": "string"}, {"type": "null"}]}"#),
        "»1",
        r#""anyOf": [{"type": "string"}, {"type": "null"}]"#,
        "the number 1 fits no alternative; anyOf asks for a string or null",
    );
    rejects(
        &schema(r#"{"anyOf": [{"const": "cat"}, {"maxLength": 4}]}"#),
        r#""hors»e""#,
        r#""maxLength": 4"#,
        "the string has 5 characters; maxLength (/anyOf/1) allows 4",
    );
    rejects(
        &schema(r#"{"oneOf": [{"minimum": 1}, {"maximum": 5}]}"#),
        "3»",
        r#""oneOf": [{"minimum": 1}, {"maximum": 5}]"#,
        "the number 3 fits both alternative 0 and alternative 1, counting from 0; oneOf allows only one",
    );
    rejects(
        &schema(
            r#"{"oneOf": [{"properties": {"k": {"const": 1}}}, {"properties": {"k": {"const": 2}, "n": {"minimum": 0}}}]}"#,
        ),
        r#"{"k":2,"n":-»1}"#,
        r#""minimum": 0"#,
        "the number -1 is too small; minimum (/oneOf/1/properties/n) asks for at least 0",
    );
    rejects(
        &schema(r#"{"oneOf": [{"properties": {"k": {"const": "a"}}}, {"properties": {"k": {"const": "b"}}}]}"#),
        r#"{"k":"»c"}"#,
        r#""oneOf": [{"properties": {"k": {"const": "a"}}}, {"properties": {"k": {"const": "b"}}}]"#,
        r#"the string "c" fits no alternative; oneOf asks for "a" or "b""#,
    );
    rejects(
        &schema(r#"{"anyOf": [{"required": ["a"]}, {"required": ["b"]}]}"#),
        "{»}",
        r#""required": ["a"]"#,
        r#"the object lacks the key "a"; required (/anyOf/0) asks for it; no other alternative of anyOf fits either"#,
    );
    rejects(
        &schema(r#"{"not": {"enum": ["root"]}}"#),
        r#""root»""#,
        r#""not": {"enum": ["root"]}"#,
        r#"the string "root" matches {"enum": ["root"]}; not forbids that"#,
    );
    rejects(
        &schema(r#"{"not": {"required": ["a"]}}"#),
        r#"{"a»":1}"#,
        r#""not": {"required": ["a"]}"#,
        r#"the object has "a"; not forbids that"#,
    );
    rejects(
        &schema(r#"{"if": {"type": "string"}, "then": {"minLength": 1}, "else": {"type": "null"}}"#),
        r#""»""#,
        r#""minLength": 1"#,
        "the string has 0 characters; minLength (/then) asks for 1, since the condition under if holds",
    );
    rejects(
        &schema(r#"{"if": {"type": "string"}, "then": {"minLength": 1}, "else": {"type": "null"}}"#),
        "»[]",
        r#""type": "null""#,
        "an array is not allowed; type (/else) asks for null, since the condition under if does not hold",
    );
}

#[test]
fn keywords_that_fail_only_together_are_all_named() {
    rejects(
        &schema(r#"{"minimum": 20, "maximum": 30}"#),
        "»7…",
        r#""maximum": 30"#,
        "a number that begins with 7 cannot meet all of these: minimum asks for at least 20 and maximum asks for at most 30",
    );
    rejects(
        &schema(r#"{"pattern": "^(ab)+$", "maxLength": 3}"#),
        r#""ab»a…"#,
        r#""maxLength": 3"#,
        r#"a string that begins with "aba" cannot meet all of these: pattern asks for a match of `^(ab)+$` and maxLength asks for at most 3 characters"#,
    );
    rejects(
        &schema(r#"{"properties": {"a": {"type": "null", "const": 1}}, "additionalProperties": true}"#),
        r#"{"a»"…"#,
        r#""const": 1"#,
        r#"no value for the key "a" can meet all of these: type (/properties/a) asks for null and const (/properties/a) asks for 1"#,
    );
    rejects(
        &schema(r#"{"dependentRequired": {"a": ["b"]}, "maxProperties": 1}"#),
        r#"{"a»"…"#,
        r#""maxProperties": 1"#,
        "after a quote, dependentRequired and maxProperties together leave no way to finish",
    );
}

#[test]
fn a_text_that_is_not_json_is_told_so() {
    rejects(&schema("{}"), "»Sure!", "{}", "JSON needs a value here, not `S`");
    rejects(&schema("{}"), "» 1", "{}", "no whitespace may stand before or after the whole JSON value");
    rejects(&schema("{}"), "[1]» ", "{}", "no whitespace may stand before or after the whole JSON value");
    rejects(&schema("{}"), "[1]»]", "{}", "the JSON value is complete, so `]` cannot follow");
    rejects(&schema("{}"), "[1,»]", "{}", "JSON allows no comma before `]`");
    rejects(&schema("{}"), "{»'a':1}", "{}", "JSON needs a key in double quotes or `}` here, not `'`");
    rejects(&schema("{}"), r#"{"a"»=1}"#, "{}", "JSON needs `:` here, not `=`");
    rejects(&schema("{}"), "[1 »2]", "{}", "JSON needs `,` or `]` here, not `2`");
    rejects(&schema("{}"), "0»1", "{}", "a JSON number cannot have a leading zero");
    rejects(&schema("{}"), "1.»e", "{}", "JSON needs a digit here, not `e`");
    rejects(&schema("{}"), "tru»th", "{}", "JSON needs the rest of `true` here, not `t`");
    rejects(&schema("{}"), r#""a\»x""#, "{}", "JSON has no escape with `x` after the backslash");
    rejects(&schema("{}"), r#""\u12»g4""#, "{}", r#"`\u` needs four hex digits"#);
    rejects(&schema("{}"), r#""\ud800»a""#, "{}", "a surrogate escape needs its other half, the high one first");
    rejects(&schema("{}"), r#"{"a":1,"a»":2}"#, "{}", r#"the object already has the key "a""#);
    rejects(&schema("{}"), "»", "{}", "the output cannot end here: there is no JSON value yet");
    rejects(&schema("{}"), r#"{"a":["b»"#, "{}", "the output cannot end here: the string is not closed");
    rejects(&schema("{}"), r#"{"a":[1»"#, "{}", "the output cannot end here: the array is not closed");
    rejects(
        &exact(r#"{"minimum": 0}"#),
        "1e100»0",
        r#"{"minimum": 0}"#,
        "a number whose value the schema tests may have at most 3 digits in its exponent",
    );
}

#[test]
fn a_style_option_is_named_when_the_schema_would_take_the_text() {
    rejects(
        &schema("{}"),
        "[ » 1]",
        "--whitespace bounded",
        "valid under the schema, but excluded by `--whitespace bounded`: between two JSON tokens stands nothing, one space, or a line break and up to 40 spaces or tabs",
    );
    rejects(
        &schema(r#"{"properties": {"a": {}, "b": {}, "c": {}, "d": {}}, "required": ["b", "c"]}"#),
        r#"{"b":1,"»d":1,"c":1}"#,
        "--key-order declared",
        r#"valid under the schema, but excluded by `--key-order declared`: keys come in the schema's order, in which the next is "a" or "c", not the key "d""#,
    );
    rejects(
        &schema(r#"{"properties": {"a": {}, "b": {}}, "required": ["a"]}"#),
        r#"{"»b":1,"a":2}"#,
        "--key-order declared",
        r#"valid under the schema, but excluded by `--key-order declared`: keys come in the schema's order, in which the next is "a", not the key "b""#,
    );
    rejects(
        &schema(r#"{"properties": {"a": {}, "b": {}}, "required": ["a"]}"#),
        r#"{"»b":1}"#,
        "--key-order declared",
        r#"valid under the schema so far, but excluded by `--key-order declared`: keys come in the schema's order, in which the next is "a", not the key "b""#,
    );
    rejects(
        &schema(r#"{"properties": {"a": {}, "b": {}}, "required": ["a"]}"#),
        r#"{"»x":1,"a":2}"#,
        "--extra-keys auto",
        r#"valid under the schema, but excluded by `--extra-keys auto`: the key "x" is not among the declared ones"#,
    );
    rejects(
        &schema(r#"{"properties": {"a": {}}}"#),
        r#"{"a":1»,…"#,
        "--extra-keys auto",
        "valid under the schema, but excluded by `--extra-keys auto`: only the declared keys may be written",
    );
    rejects(
        &schema(r#"{"properties": {"a": {}}}"#),
        r#"{"»\u0061":1}"#,
        "--spelling plain",
        "valid under the schema, but excluded by `--spelling plain`: keys and values that the schema lists are written without needless escapes",
    );
    rejects(
        &schema(r#"{"type": "integer"}"#),
        "1».0",
        "--spelling plain",
        "valid under the schema, but excluded by `--spelling plain`: an integer is written without a fraction",
    );
    rejects(
        &schema("{}"),
        "[1e99»9]",
        "--spelling plain",
        "valid under the schema, but excluded by `--spelling plain`: a number has to be finite as a double, so at most 1.7976931348623157e308 in size",
    );
    rejects(
        &schema(r#"{"maximum": 500}"#),
        "1»e2",
        "--spelling plain",
        "valid under the schema, but excluded by `--spelling plain`: a number whose value the schema tests is written without an exponent",
    );
}

#[test]
fn a_rejection_names_its_keyword_and_its_place_in_the_output() {
    let constraint = schema(r#"{"properties": {"a/b": {"items": {"required": ["c"], "maxProperties": 1}}}}"#);
    let rejection = constraint.check(br#"{"a/b": [{"c": 1}, {}]}"#).unwrap_err();
    let Cause::Source { location, keyword } = rejection.cause else { panic!("{rejection:?}") };
    assert_eq!(rejection.path.as_deref(), Some("/a~1b/1"));
    assert_eq!(
        (keyword.as_deref(), location.pointer.as_deref()),
        (Some("required"), Some("/properties/a~1b/items/required"))
    );
}

#[test]
fn a_keyword_in_another_document_is_named_with_that_document() {
    let documents = [("id.json".to_owned(), r#"{"maximum": 9}"#.to_owned())].into();
    let source = Source::Schema(r#"{"$ref": "id.json"}"#.into());
    let constraint = Constraint::compile_with_documents(&source, &Style::default(), &documents).unwrap();
    let rejection = constraint.check(b"10").unwrap_err();
    assert_eq!(rejection.message, "the number 10 is too large; maximum (id.json#) asks for at most 9");
    assert!(
        matches!(rejection.cause, Cause::Source { location, .. } if location.document.as_deref() == Some("id.json"))
    );
}

#[test]
fn missing_whitespace_is_the_styles_fault_only_before_a_valid_value() {
    let style = Style { whitespace: Whitespace::Spaced, ..Style::default() };
    let constraint = compile(Source::Schema(r#"{"items": {"type": "integer"}}"#.into()), &style);
    let message = "valid under the schema, but excluded by `--whitespace spaced`: one space follows each comma and \
                   colon, and there is no other whitespace";
    rejects(&constraint, "[1,»2]", "--whitespace spaced", message);
    rejects(&constraint, "[1,»null]", r#""type": "integer""#, "null is not allowed; type (/items) asks for an integer");
}

#[test]
fn a_sentence_stays_short_and_on_one_line() {
    let constraint = schema(r#"{"properties": {"a\nb": {"const": "x"}}}"#);
    let text = format!(r#"{{"a\nb": "{}"}}"#, r"\u202e\n".repeat(10_000));
    let message = constraint.check(text.as_bytes()).unwrap_err().message;
    assert!(message.len() < 400 && !message.contains(['\n', '\u{202E}']), "{message}");
}

#[test]
fn a_deep_output_is_explained_on_a_small_stack() {
    let explain = || {
        let constraint = schema(r##"{"anyOf": [{"type": "null"}, {"type": "array", "items": {"$ref": "#"}}]}"##);
        let opened = "[".repeat(5_000);
        let rejection = constraint.check(format!("{opened}1").as_bytes()).unwrap_err();
        assert_eq!(rejection.message, "the number 1 fits no alternative; anyOf asks for null or an array");
        assert_eq!(rejection.path, Some("/0".repeat(5_000)));
        assert_eq!(constraint.position(opened.as_bytes()).unwrap().expected[0], "null");
        assert!(constraint.graph(opened.as_bytes()).unwrap().nodes.len() < 30);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(explain).unwrap().join().unwrap();
}

#[test]
fn a_huge_number_after_the_offending_byte_is_not_worked_through() {
    let constraint = schema(r#"{"items": {"multipleOf": 7}}"#);
    let rejection = constraint.check(format!("[  {}]", "7".repeat(1_000_000)).as_bytes()).unwrap_err();
    assert!(
        rejection.message.starts_with("valid under the schema so far, but excluded by `--whitespace"),
        "{rejection}"
    );
    let rejection = constraint.check(b"[1e99999999999999999999999]").unwrap_err();
    assert!(rejection.message.ends_with("multipleOf (/items) asks for a multiple of 7"), "{rejection}");
}
