//! Where an output stands.

use super::{choice, regex, schema};
use crate::Constraint;

const POEM: &str = r#"{"type": "object", "required": ["title", "poem"], "properties": {
    "title": {"enum": ["sea", "sky", null]},
    "tags": {"type": "array", "items": {"enum": ["a", "b"]}, "uniqueItems": true, "maxItems": 3},
    "poem": {"type": "string", "minLength": 5, "maxLength": 9},
    "day": {"type": "string", "format": "date"},
    "score": {"type": "integer", "minimum": 1, "maximum": 15}
}}"#;

#[track_caller]
fn stands(constraint: &Constraint, prefix: &str, path: &str, expected: &str) {
    let position = constraint.position(prefix.as_bytes()).unwrap();
    assert_eq!((position.path.as_deref().unwrap_or("-"), &*position.expected.join("; ")), (path, expected), "{prefix}");
}

#[test]
fn a_position_has_the_path_and_what_may_come_next() {
    let poem = &schema(POEM);
    stands(poem, "", "", "an object");
    stands(poem, "{", "", r#"the key "title"; whitespace"#);
    stands(poem, r#"{"ti"#, "", r#"the rest of the key "title""#);
    stands(poem, r#"{"title"#, "", "the closing quote");
    stands(poem, r#"{"title": "#, "/title", r#""sea" or "sky"; null"#);
    stands(poem, r#"{"title": nu"#, "/title", "the rest of null");
    stands(poem, r#"{"title": null, "#, "", r#"the key "tags" or "poem""#);
    stands(poem, r#"{"title": null, "tags": ["a", "#, "/tags/1", r#""b""#);
    stands(poem, r#"{"title": null, "poem": "#, "/poem", "a string of 5 to 9 characters");
    stands(poem, r#"{"title": null, "poem": "ros"#, "/poem", "any character");
    let start = r#"{"title": null, "poem": "roses"#;
    stands(poem, start, "/poem", "any character; the closing quote");
    stands(poem, &format!(r#"{start}", "day": "#), "/day", r#"a string like "0000-01-01""#);
    stands(poem, &format!(r#"{start}", "day": "2024-"#), "/day", "[01]");
    stands(poem, &format!(r#"{start}", "score": "#), "/score", "an integer from 1 to 15");
    stands(poem, &format!(r#"{start}", "score": 1"#), "/score", "[0-5]; `,`; `}`; whitespace");
    stands(poem, &format!(r#"{start}"}}"#), "", "the end of the output");
    stands(&regex("a[0-9]*"), "a", "-", "[0-9]; the end of the output");
    stands(&choice(&["no", "none"]), "no", "-", r#""ne"; the end of the output"#);
}

#[test]
fn numbers_are_described_by_their_set() {
    for (keywords, words) in [
        (r#""enum": [-1.5, 0, 20]"#, "-1.5, 0 or 20"),
        (r#""type": "number", "exclusiveMinimum": 0, "maximum": 0.05"#, "a number, more than 0 and at most 0.05"),
        (r#""type": "number", "maximum": -2"#, "a number, at most -2"),
        (r#""type": "integer", "multipleOf": 5"#, "a multiple of 5"),
        (r#""type": "integer", "not": {"const": 3}"#, "an integer (not every one)"),
    ] {
        stands(&schema(&format!("{{{keywords}}}")), "", "", words);
    }
}

#[test]
fn counters_and_schemas_come_innermost_first() {
    let position = schema(POEM).position(r#"{"title": null, "poem": "é\n"#.as_bytes()).unwrap();
    let counters: Vec<_> = position.counters.iter().map(|it| (&*it.name, it.value, it.min, it.max)).collect();
    assert_eq!(counters, [("characters", 2, 5, Some(9)), ("keys", 2, 0, None)]);
    let active: Vec<_> = position.active.iter().map(|location| location.pointer.as_deref().unwrap()).collect();
    assert_eq!((&active[..], position.complete), (&["/properties/poem", ""][..], false));
}

#[test]
fn a_branch_that_the_text_has_ruled_out_is_not_active() {
    let pet = schema(
        r#"{"oneOf": [{"properties": {"kind": {"const": "cat"}, "age": {"maximum": 30}}},
                      {"properties": {"kind": {"const": "dog"}, "age": {"maximum": 20}}}]}"#,
    );
    let position = pet.position(br#"{"kind": "dog", "age": "#).unwrap();
    let active: Vec<_> = position.active.iter().map(|location| location.pointer.as_deref().unwrap()).collect();
    assert_eq!(active, ["/oneOf/1/properties/age", "/oneOf/1", ""]);
}
