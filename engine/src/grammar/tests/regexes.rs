//! Lookaround, back-references and Python's spellings: in a terminal, in a `--regex` and in a `pattern`.

use super::composition::judges;
use super::harness::{compile, schema, styled};
use super::{follows, refuses};
use crate::CompileErrorKind::{self, TooLarge, Unenforceable};
use crate::{Cause, Constraint, Source, Style};

#[track_caller]
fn regex(source: &str, accepted: &[&str], rejected: &[&str]) {
    judges(&compile(Source::Regex(source.into())), accepted, rejected);
}

#[track_caller]
fn regex_is_refused(source: &str, kind: CompileErrorKind, place: &str) {
    let error = Constraint::compile(&Source::Regex(source.into()), &Style::default()).expect_err(source);
    assert_eq!((error.kind(), &source[error.diagnostic().labels[0].location.span.clone()]), (kind, place), "{error}");
}

#[test]
fn lookaround_inside_a_terminal_is_enforced() {
    follows(r"start: /'.*?(?<!\\)'/", &["''", r"'a\'b'"], &[r"'a\'", "'a'b'"]);
    follows("start: /(?=.*b;)[ab]+;/", &["ab;"], &["ba;"]);
    follows(r"start: /a\b.b/", &["a b"], &["aab"]);
    let string = r#"
        start: STRING ("," STRING)*
        STRING: "\"" ESCAPED "\""
        ESCAPED: INNER /(?<!\\)(\\\\)*?/
        INNER: /.*?/"#;
    follows(string, &[r#""a\"b","\\""#], &[r#""\""#, r#""a"b""#, r#""\\\""#]);
    follows(r#"start: /"(?!"").*?"/ "x""#, &[r#"""x"#, r#""a"x"#], &[r#""""x"#]);
    follows("start: \"a\" \"b\"\n%ignore /<.*?(?<!-)>/", &["a<->>b"], &["a<->b"]);
}

#[test]
fn lookaround_may_see_the_text_around_a_terminal_if_that_changes_nothing() {
    follows(r#"start: /(?!if\b)[a-z]+/ "=" /\b[a-z]+(?<!ing)/"#, &["iff=in", "i=ng"], &["if=a", "a=sing"]);
    follows(r#"start: /[a-z]+(?=\()/ "(" /0(?![0-9])/"#, &["f(0"], &["f("]);
    follows("start: /^a|^b/ /c$|d$/", &["ad"], &["a"]);
    for (source, terminal) in [
        ("start: /0(?![0-9])/ /[0-9a-z]/", "/0(?![0-9])/"),
        (r#"start: /[a-z]+(?=\()/ ("(" | ";")"#, r"/[a-z]+(?=\()/"),
        ("start: /[a-z]?/ IF\nIF: /\\bif/", r"/\bif/"),
        (r#"start: /(?!.*--)[a-z-]+/ "=" /.*/"#, "/(?!.*--)[a-z-]+/"),
        ("start: /a(?=;)/ \";\"\n%ignore \" \"", "/a(?=;)/"),
    ] {
        refuses(source, Unenforceable, terminal, "looks outside");
    }
}

#[test]
fn ignored_text_keeps_away_what_a_lookahead_objects_to() {
    let names = "start: (NAME | \"if\" \"(\")+\nNAME: /(?!if\\b)[a-z]+/\n%ignore \" \"";
    follows(names, &["i f if( iff"], &["if", "a if b"]);
    let query = r#"
        start: "select"i NAME ("," NAME)* "from"i NAME
        NAME: /(?!(?:select|from)\b)[a-z_]\w*/i
        %ignore /\s+/"#;
    follows(query, &["select a, fromé FROM t"], &["select From from t"]);
    let zero = "start: /0(?![0-9])/ /[0-9a-z]/\n%ignore \" \"";
    follows(zero, &["0 1", "0x"], &["01"]);
    judges(&styled(zero, &Style::exact()), &["0 1", "0x"], &["01"]);
    judges(&styled(names, &Style::exact()), &["i f"], &["if"]);
}

#[test]
fn a_back_reference_to_a_group_with_few_values_is_enforced() {
    let cases: [(&str, &[&str], &[&str]); 9] = [
        (r"([a-e])-\1", &["a-a", "e-e"], &["a-b", "f-f"]),
        (r"(?:(ab?|c)\1)+", &["aaababcc"], &["aab", "ac"]),
        (r"([ab])([cd])\1\2\1{2}", &["adadaa"], &["adacaa", "adada"]),
        (r"(([ab])c)\2\1", &["bcbbc"], &["bcbac", "bcabc"]),
        (r"([ab])(c\1)\2", &["acaca"], &["acacb"]),
        (r"(?<q>['!]?)(?:(?!\k<q>).)*\k<q>", &["'a!'", ""], &["'a'b'", "'a!"]),
        (r"(?!.*([abc]).*\1)[abc]{3}", &["cab"], &["aba"]),
        (r"([ab])(?i:\1)\1", &["aAa"], &["aAA", "aBa"]),
        (r"(\d{2})=\1", &["07=07"], &["07=70"]),
    ];
    for (source, accepted, rejected) in cases {
        regex(source, accepted, rejected);
        follows(&format!("start: /{source}/"), accepted, rejected);
        let constraint =
            schema(&serde_json::json!({"type": "string", "pattern": format!("^(?:{source})$")}).to_string());
        for text in accepted.iter().chain(rejected) {
            assert_eq!(constraint.matches(format!("{text:?}").as_bytes()), accepted.contains(text), "{source} {text}");
        }
    }
    regex(r"(?P<tag>b|i)(?P=tag)", &["ii"], &["ib"]);
    follows(r#"start: /(''|').*?\1/ "!""#, &["''a'b''!", "'a'!"], &["'a'b'!"]);
}

#[test]
fn other_back_references_are_refused() {
    for source in
        [r"(a+)\1", r"(.)\1", r"(a)?\1", r"(a)*\1", r"(?:(a)|b)\1", r"(a)|\1", r"\1(a)", r"(a\1)", r"a\1", r"(?=(a))\1"]
    {
        regex_is_refused(source, Unenforceable, r"\1");
    }
    regex_is_refused(r"(a)(?P=b)", Unenforceable, "(?P=b)");
    regex_is_refused(r"(\d{3})(\d{3})(\d{3})\1\2\3", TooLarge, r"\2");
    refuses(r"start: /([a-z]+)=\1/", Unenforceable, r"\1", "at most 1024 values");
}

#[test]
fn a_regex_may_be_spelt_as_in_python() {
    regex(r#"{ "a": \d{1,2} }{}a{x}b{1,2,3}c{"#, &[r#"{ "a": 35 }{}a{x}b{1,2,3}c{"#], &[]);
    regex(r"a{,2}b{,}\Z(?#why)", &["aabbb", ""], &["aaa"]);
    regex(r"\0\101[\b\1]\é\<a\>", &["\0A\x08é<a>", "\0A\x01é<a>"], &[]);
    regex(r"[^[\]]+[[]", &["a["], &["]["]);
    regex(r"(?a)\w\b[\W\d]", &["aé"], &["é-", "a1"]);
    regex("(?x) a # not [ a ( class {\n b{ 2 }", &["abb"], &["ab"]);
    regex(r"{[a-c&&[^b]]\b{end}}", &["{a}"], &["{b}"]);
    regex_is_refused("(?a)(?i:k)", Unenforceable, "(?i");
    regex_is_refused("(?>a)", Unenforceable, "(?>");
    regex_is_refused("(a)?(?(1)b)", Unenforceable, "(?(");
    regex_is_refused("{é[z-a]", CompileErrorKind::Malformed, "z-a");

    let source = "{ (yes|no)[0-9]+}";
    let Cause::Source { location, .. } = compile(Source::Regex(source.into())).check(b"{ nox").unwrap_err().cause
    else {
        panic!("the regex is not blamed");
    };
    assert_eq!(&source[location.span.clone()], "[0-9]+");
}
