//! Which bound, if any, is said to mask what a model wants to write.

use serde_json::json;

use super::*;

fn guide_after(constraint: &Constraint, text: &[u8]) -> Guide {
    let mut guide = Guide::new(constraint, &BYTES).unwrap();
    text.iter().for_each(|&byte| guide.advance(byte.into()).unwrap());
    guide
}

/// The pointer and keyword for the first byte of `wanted` that is masked. No token is forced in that place.
#[track_caller]
fn cut(constraint: &Constraint, wanted: &str) -> Option<String> {
    let wanted = wanted.as_bytes();
    let at = (0..wanted.len()).find(|&at| !constraint.allows_prefix(&wanted[..=at])).expect("some byte is masked");
    let mut guide = guide_after(constraint, &wanted[..at]);
    let cut = guide.cut_by(wanted[at].into())?;
    assert_eq!(guide.text(), &wanted[..at]);
    for start in 0..=at {
        let forced = guide_after(constraint, &wanted[..start]).forced_tokens();
        assert!(start + forced.len() <= at, "the cut at {at} is forced past from {start}");
    }
    assert!(!guide.must_end() || guide.ends_at_bound());
    Some(format!("{} {}", cut.pointer, cut.keyword))
}

/// The value is that of a key `a`, in each style and inside a composition.
#[track_caller]
fn check_field(schema: serde_json::Value, value: &str, expected: Option<&str>) {
    let schema = json!({"type": "object", "properties": {"a": schema}, "required": ["a"], "$defs": {"text": {"type": "string"}}});
    let compact = Style { whitespace: "compact".parse().unwrap(), ..Style::default() };
    for style in [Style::default(), compact] {
        let constraint = compile(&schema, &style).unwrap();
        assert_eq!(cut(&constraint, &format!(r#"{{"a":{value}}}"#)).as_deref(), expected, "{value} under {schema}");
        let call = Constraint::text_with_calls("<", [constraint], ">").unwrap();
        let composed = Constraint::after_thinking(None, "|", call);
        assert_eq!(cut(&composed, &format!(r#"hm|So <{{"a":{value}}}>"#)).as_deref(), expected, "{value} in a call");
    }
}

#[test]
fn each_bound_is_named_with_the_value_that_it_cuts() {
    let cases = [
        (json!({"type": "string", "maxLength": 8}), r#""San Francisco""#, "/a maxLength"),
        (json!({"type": "string", "maxLength": 2}), r#""日本語""#, "/a maxLength"),
        (json!({"type": "string", "maxLength": 1}), r#""a\n""#, "/a maxLength"),
        (json!({"type": "string", "minLength": 4}), r#""Rio""#, "/a minLength"),
        (json!({"anyOf": [{"$ref": "#/$defs/text", "maxLength": 2}, {"type": "null"}]}), r#""Rio""#, "/a maxLength"),
        (json!({"type": "string", "pattern": "\\.$", "maxLength": 4}), r#""Hello.""#, "/a maxLength"),
        (json!({"type": "string", "pattern": "^[a-z]{1,3}$"}), r#""abcd""#, "/a pattern"),
        (json!({"type": "string", "format": "date"}), r#""2024-01-02T10:00:00Z""#, "/a format"),
        (json!({"type": "integer", "maximum": 100}), "250", "/a maximum"),
        (json!({"type": "number", "exclusiveMaximum": 1}), "2.5", "/a exclusiveMaximum"),
        (json!({"type": "integer", "minimum": 1, "maximum": 5}), "7", "/a maximum"),
        (json!({"type": "integer", "minimum": 1}), "-3", "/a minimum"),
        (json!({"type": "integer", "minimum": 10}), "3", "/a minimum"),
        (json!({"type": "integer", "minimum": 10, "maximum": 20}), "3", "/a minimum"),
        (json!({"type": "integer", "minimum": 2000, "maximum": 2009}), "2024", "/a maximum"),
        (json!({"type": "integer", "minimum": 2020, "maximum": 2029}), "2019", "/a minimum"),
        (json!({"type": "integer", "maximum": 100}), "19.99", "/a type"),
        (json!({"enum": [10, 25]}), "250", "/a enum"),
        (json!({"multipleOf": 0.01}), "19.999", "/a multipleOf"),
        (json!({"type": "string", "pattern": "^[a-z]{1,3}-[0-9]+$"}), r#""abcd-1""#, "/a pattern"),
        (json!({"prefixItems": [{}], "items": false}), "[1,2]", "/a items"),
        (json!({"items": {"const": 1}, "contains": {"const": 1}, "maxContains": 2}), "[1,1,1]", "/a maxContains"),
        (json!({"contains": {"const": 1}, "minContains": 2}), "[1]", "/a minContains"),
        (json!({"type": "integer"}), "1234567890123456789012", "/a spelling"),
        (json!({"type": "array", "items": {"enum": ["x"]}, "maxItems": 2}), r#"["x","x","x"]"#, "/a maxItems"),
        (json!({"type": "array", "maxItems": 0}), "[true]", "/a maxItems"),
        (json!({"type": "array", "items": {"const": true}, "minItems": 2}), "[true]", "/a minItems"),
        (json!({"type": "array", "items": {"maxLength": 1}}), r#"["a","bc"]"#, "/a/1 maxLength"),
        (json!({"type": "object", "maxProperties": 1}), r#"{"b":1,"c":2}"#, "/a maxProperties"),
        (json!({"additionalProperties": {"maximum": 1}}), r#"{"b/c":2}"#, "/a/b~1c maximum"),
    ];
    cases.into_iter().for_each(|(schema, value, expected)| check_field(schema, value, Some(expected)));
}

#[test]
fn a_token_that_is_masked_for_another_reason_is_no_cut() {
    let cases = [
        (json!({"type": "string", "maxLength": 8}), "7"),
        (json!({"type": "string", "maxLength": 8}), "\"a\nb\""),
        (json!({"type": "string", "maxLength": 8, "pattern": "^[a-z]+$"}), r#""aB""#),
        (json!({"enum": ["ab", "cd"]}), r#""abc""#),
        (json!({"enum": [1, 2]}), "3"),
        (json!({"type": "integer", "maximum": 100}), r#""2""#),
        (json!({"type": "array", "maxItems": 1}), "[1}"),
        (json!({"type": "object", "required": ["b"], "maxProperties": 2}), "{}"),
    ];
    cases.into_iter().for_each(|(schema, value)| check_field(schema, value, None));
}

#[test]
fn a_number_that_is_the_whole_output_can_be_cut_too() {
    let constraint = compile(json!({"type": "integer", "minimum": 10, "maximum": 100}), &Style::default()).unwrap();
    assert_eq!(cut(&constraint, "250").as_deref(), Some(" maximum"));
    assert_eq!(guide_after(&constraint, b"5").cut_by(256).unwrap().keyword, "minimum");
}

#[test]
fn the_top_of_a_range_in_a_regex_or_a_grammar_is_a_bound() {
    let (regex, grammar) = (|text: &str| Source::Regex(text.into()), |text: &str| Source::Grammar(text.into()));
    let cases = [
        (regex("[A-Za-z ]{1,8}"), "San Francisco", true),
        (regex(r"Name: [a-z]{1,3}\."), "Name: abcd.", true),
        (grammar("root ::= \"(\" [a-z]{0,3} \")\" root?"), "(a)(abcd)", true),
        (regex("[a-z]{1,3}"), "abc.", false),
        (regex("[0-9]{4}"), "1989.", false),
        (regex("yes|no"), "not", false),
        (regex("[A-Z][a-z]+"), "AB", false),
        (Source::Choice(vec!["aa".into(), "a".into()]), "aaa", false),
    ];
    for (source, wanted, is_cut) in cases {
        let constraint = Constraint::compile(&source, &Style::default()).unwrap();
        assert_eq!(cut(&constraint, wanted).as_deref(), is_cut.then_some(" repeat"), "{wanted}");
    }
}
