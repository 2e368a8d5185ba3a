//! Numbers, strings, patterns and formats.

use serde_json::json;

use crate::{check, styled};

fn quoted<const N: usize>(texts: [&str; N]) -> [String; N] {
    texts.map(|text| json!(text).to_string())
}

#[test]
fn an_exponent_can_still_bring_digits_into_range() {
    let small = json!({"type": "number", "minimum": 0.5, "maximum": 5});
    check(&small)
        .accepts(["99e-2", "0.05e1", "5.000", "500E-2"])
        .rejects(["99"])
        .stops(["99e+", "99e-3", "-", "0e", "5e0001"]);
    styled(&small).stops(["9", "5.01", "0.4", "1e"]);
}

#[test]
fn numbers_are_exact_at_any_size() {
    check(r#"{"multipleOf": 0.01, "maximum": 123456789012345678901234567890.01}"#)
        .accepts(["0.07", "19.99", "123456789012345678901234567890.01"])
        .rejects(["0.071", "123456789012345678901234567890.02"]);
    check(r#"{"type": "number", "exclusiveMinimum": 0, "maximum": 1e-1200}"#)
        .accepts([format!("0.{}1e-999", "0".repeat(200))])
        .rejects(["1e-999"]);
    assert_eq!(check(r#"{"type": "number", "minimum": 1e308}"#).ending(""), "1e308");
    check(json!({"type": "number"})).accepts(["1e123456789012345678901234567890"]);
}

#[test]
fn an_integer_is_a_value_except_in_draft_4() {
    check(json!({"type": "integer"})).accepts(["1.0", "15e1", "1.5e1", "-0", "10e-1"]).rejects(["1.5", "1e-1"]);
    let four = "http://json-schema.org/draft-04/schema#";
    check(json!({"$schema": four, "type": "integer"})).accepts(["1"]).stops(["1.", "1e"]);
    check(json!({"$schema": four, "type": "number", "not": {"type": "integer"}}))
        .accepts(["1.0", "1e0"])
        .rejects(["1"]);
}

#[test]
fn length_counts_characters_not_escapes() {
    check(json!({"type": "string", "maxLength": 1})).accepts([r#""\n""#, r#""é""#, r#""\ud83c\udf35""#]).stops([
        r#""a\"#,
        r#""\udc"#,
        r#""\ud83c""#,
    ]);
}

#[test]
fn a_half_written_escape_knows_what_it_can_become() {
    check(json!({"type": "string", "pattern": "^[é🌵]$"})).accepts([r#""\u00E9""#]).stops([
        r#""\n"#,
        r#""\u1"#,
        r#""\u00d"#,
        r#""\ud83d"#,
        r#""\ud83c\udf4"#,
    ]);
}

#[test]
fn lengths_and_patterns_leave_no_dead_end() {
    check(json!({"type": "string", "pattern": "^(aaa|bbbbb)+$", "minLength": 7, "maxLength": 9}))
        .accepts(quoted(["aaabbbbb", "aaaaaaaaa"]))
        .stops([r#""aaaaaab"#, r#""bbbbbb"#]);
    check(json!({"type": "string", "pattern": "x$", "maxLength": 3})).stops([r#""aaa"#]);
    check(json!({"type": "string", "pattern": "^[ab]$", "not": {"const": "a"}})).stops([r#""a"#, r#""\u0061"#]);
}

#[test]
fn patterns_mean_what_they_mean_in_javascript() {
    let pattern = |source: &str| check(json!({"type": "string", "pattern": source}));
    pattern(r"^\d\w\s.$").accepts(quoted(["1_\u{FEFF}🌵"])).rejects(quoted([
        "٣a x",
        "1é x",
        "1a\u{85}x",
        "1a \u{2028}",
        "1a x\n",
    ]));
    pattern(r"\bcat\b").accepts(quoted(["a cat.", "écaté"])).rejects(quoted(["cats", "bobcat"]));
    pattern(r"^(?=.*\d)(?=.*[A-Z])(?!.*\s).{4,}$")
        .accepts(quoted(["aB3d"]))
        .rejects(quoted(["abc3", "ABCD", "aB 3", "B3"]));
    pattern(r"(?<!\$)\b\d+").accepts(quoted(["x 12"])).rejects(quoted(["$12"]));
    pattern(r"^[\w-.]+x{a}]\:\cJ[^]$").accepts(quoted(["a-.x{a}]:\n\n"]));
    pattern(r"^\uD83C\uDF35\u{1F335}\p{Lu}$").accepts(quoted(["🌵🌵Ж"]));
    pattern("^a(?i:b)c$").accepts(quoted(["aBc"])).rejects(quoted(["aBC"]));
}

#[test]
fn a_negated_class_leaves_out_exactly_its_members() {
    let pattern = |source: &str| check(json!({"type": "string", "pattern": source}));
    pattern(r"^[^ -\uD7FF\uE000-\uFFFD]$").accepts(quoted(["\n", "🌵"])).rejects(quoted(["\u{D7FF}", "\u{E000}"]));
    pattern(r"^(?i:\W)$").accepts(quoted(["-"])).rejects(quoted(["s", "K", "ſ"]));
    pattern(r"^(?i:[^\W])$").accepts(quoted(["s", "K", "ſ"]));
    pattern(r"^[^\p{Cc}\p{Cs}]$").accepts(quoted(["🌵"])).rejects(quoted(["\n"]));
}

#[test]
fn the_anchors_of_python_and_ruby_are_anchors() {
    for source in [r"\Aa+\Z", r"(?m)\Aa+\z"] {
        check(json!({"pattern": source})).accepts(quoted(["aa"])).rejects(quoted(["AaZ", "Aaz", "a\n", "\na"]));
    }
}

#[test]
fn leap_seconds_exist_only_at_midnight_utc() {
    check(json!({"format": "time"})).accepts(quoted(["23:59:60Z", "01:29:60.5+01:30"])).stops([
        r#""12:00:60Z"#,
        r#""12:00:60+12:00"#,
        r#""12:00:61"#,
    ]);
    check(json!({"format": "date"})).stops([r#""1900-02-29"#, r#""2023-02-3"#]);
}

#[test]
fn the_formats_that_the_public_cases_lack() {
    let format = |name: &str| check(json!({"type": "string", "format": name}));
    format("iri").accepts(quoted(["https://例え.jp/ü?q=é#ß"])).rejects(quoted(["/ü", "http://a b"]));
    format("iri-reference").accepts(quoted(["../ü", ""])).rejects(quoted(["\\ü", "#a#b"]));
    format("uri-template").accepts(quoted(["/a/{id}{?x,y*}{z:3}"])).rejects(quoted(["/a/{id", "{}", "{a:0}"]));
    format("relative-json-pointer")
        .accepts(quoted(["0", "12/a~1b", "1#"]))
        .rejects(quoted(["/a", "01", "1#/a", "0/~2"]));
    format("regex").accepts(quoted([r"^(?:[a-z0-9_]+|\d{2,3})*\.$"])).rejects(quoted(["(a", "[z-a]", "a{3,2}", "*"]));
    format("idn-hostname").accepts(quoted(["münchen.example", "example.org"])).rejects(quoted(["-a", "a..b", "a b"]));
    format("idn-email").accepts(quoted(["почта@пример.рф", "a@example.org"])).rejects(quoted(["a", "a@"]));
}

#[test]
fn what_a_format_cannot_decide_is_allowed_neither_under_it_nor_under_its_negation() {
    let undecided = quoted(["xn--zca29lwxobi7a.example"]);
    check(json!({"format": "hostname"})).rejects(&undecided);
    check(json!({"type": "string", "not": {"format": "hostname"}}))
        .accepts(quoted(["a b"]))
        .rejects(&undecided)
        .rejects(quoted(["a.b"]));
    check(json!({"type": "object", "not": {"propertyNames": {"format": "hostname"}}}))
        .accepts([r#"{"a b":1}"#])
        .rejects([r#"{"xn--qmbc":1}"#]);
}
