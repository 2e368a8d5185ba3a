//! Rejections under a regex or a choice.

use super::{choice, regex, rejects};

#[test]
fn a_regex_points_at_the_part_that_was_waiting() {
    let code = regex(r"(?i:id)-[0-9]{3}( kg)?");
    rejects(&code, "I»x", "id", "`x` cannot come here; the regex expects [Dd]");
    rejects(&code, "id-12»x", "[0-9]{3}", "`x` cannot come here; the regex expects [0-9]");
    rejects(&code, "id-12»", "[0-9]{3}", "the output cannot end here; the regex expects [0-9]");
    rejects(&code, "id-123»4", " kg", "`4` cannot come here; the regex expects a space or the end of the output");
    rejects(&code, "id-123 kg»!", " kg", "`!` cannot come here; the regex is over, so the output must end");
    rejects(&regex("a{0,9}"), "aaaaaaaaa»a", "a{0,9}", "`a` cannot come here; the regex allows at most 9 characters");
}

#[test]
fn classes_are_written_as_a_regex_would() {
    for (class, words) in [
        (r"\d", "[0-9]"),
        (r"\p{Nd}", r"\p{Nd}"),
        (r"[\w-]", r"[\w\-]"),
        (r"\p{Lu}", r"\p{Lu}"),
        (r#"[^"\n]"#, r#"[^\n"]"#),
        (r"(?s:.)", "any character"),
        (r"[ab\]]", r"[\]ab]"),
        ("\n", "a line break"),
    ] {
        assert_eq!(regex(class).position(b"").unwrap().expected, [words]);
    }
}

#[test]
fn a_byte_inside_a_character_is_explained_by_that_character() {
    let constraint = regex("[а-я]+");
    let rejection = constraint.check("дД".as_bytes()).unwrap_err();
    assert_eq!(
        (rejection.offset, &*rejection.message),
        (3, "`Д` cannot come here; the regex expects [а-я] or the end of the output")
    );
    assert_eq!(constraint.check(b"\xD0").unwrap_err().message, "the output stops inside a character");
    assert_eq!(constraint.check(b"\xD0a").unwrap_err().message, "the output is not valid UTF-8 here");
}

#[test]
fn a_choice_points_at_the_nearest_option() {
    let mood = choice(&["positive", "negative", "neutral"]);
    rejects(
        &mood,
        "neu»x",
        "neutral",
        r#"no choice begins with "neux"; the choices are "positive", "negative" or "neutral""#,
    );
    rejects(&mood, "ne»", "negative", r#""ne" is not a whole choice; it goes on with "gative" or "utral""#);
}

#[test]
fn a_regex_that_is_slow_to_retrace_is_named_whole() {
    let source = "(a|a*c)*b";
    let position = regex(source).position(&[b'a'; 5_000]).unwrap();
    assert_eq!((position.active[0].span.clone(), &position.expected[..]), (0..source.len(), &["[a-c]".to_owned()][..]));
}
