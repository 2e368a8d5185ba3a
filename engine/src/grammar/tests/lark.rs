//! What the Lark parser accepts and refuses.

use super::harness::{Random, grammar, vocabulary, walk};
use super::{check, refuses};
use crate::CompileErrorKind::{Malformed, TooLarge, Unenforceable};
use crate::grammar::syntax::{ExprKind, TokenSet};

#[test]
fn operators_repeat_their_item() {
    check(r#"start: "a"~2 "b" ~ 1 .. 2 ["c" | "d"] "e"? ("f" "g")* "h"+"#)
        .accepts(["aabh", "aabbdefgfghh"])
        .rejects(["abh", "aabbbh", "aabcdh", "aab"]);
    check("start: x{2} X{,1}\nx: \"a\"{1,2}\nX: \"b\"").accepts(["aa", "aaaab"]).rejects(["a", "aabb"]);
}

#[test]
fn what_only_shapes_the_parse_tree_changes_nothing() {
    check("?start.2: _a -> first\n  // why\n\n  | b->second\n  |\n!_a.-1: A\n?!b: \"b\" \\\n \"c\"\nA.3: \"a\"")
        .accepts(["a", "bc", ""])
        .rejects(["b", "first"]);
}

#[test]
fn strings_have_python_escapes_ranges_and_a_case_flag() {
    check(r##"start: "\x41\u00e9\n\"\\\d//#""##).accepts(["Aé\n\"\\\\d//#"]);
    check(r#"start: "a".."c" "\u03B1" .. "ω""#).accepts(["bλ"]).rejects(["dλ", "ba"]);
    check("start: \"Né.\"i \"x\"item\nitem: \"y\"").accepts(["nÉ.xy"]).rejects(["néaxy", "né.Xy"]);
}

#[test]
fn regexes_take_flags() {
    check("start: /a./i /b./s").accepts(["Axb\n"]).rejects(["a\nbx", "axBx"]);
    check("start: /a  b # why\n  [ #]c/x").accepts(["ab c", "ab#c"]).rejects(["abc"]);
}

#[test]
fn regexes_are_pythons() {
    check(r#"start: /\/\"\<\>\é{x}a{,2}(?#why)\0\012/"#).accepts(["/\"<>é{x}aa\0\n", "/\"<>é{x}\0\n"]);
    check(r"start: /[][&&~~\b][^]a][+--]/").accepts(["[b,", "&b-", "\x08b+", "]b+", "~b+"]).rejects(["[]+", "[b."]);
    check(r"start: /[[:digit:]]\p{Lu}\w{2}/").accepts(["1Éé_"]).rejects(["1ééé"]);
}

#[test]
fn anchors_at_the_ends_are_dropped_with_a_warning() {
    check("start: /^a+$/").accepts(["aa"]).warns(&[("/^a+$/", "ends of this terminal")]);
    refuses("start: /^a/m", Unenforceable, "/^a/m", "ask for a line break");
    refuses("start: /(?m)a$/", Unenforceable, "/(?m)a$/", "ask for a line break");
    check("start: /#.*$/m").accepts(["#a"]);
}

#[test]
fn a_lazy_repeat_stops_at_its_closing_literal() {
    check(r#"start: /".*?"/"#).accepts([r#""""#, r#""a""#]).rejects([r#""a"b""#]).warns(&[]);
    check(r#"start: /<(.+?)>|x/"#).accepts(["<>>", "x"]).rejects(["<>", "<a>>"]).warns(&[]);
    check("start: C\nC: \"/*\" /(.|\\n)*?/ \"*/\"").accepts(["/***/", "/*\n*/"]).rejects(["/**/*/"]).warns(&[]);
    check("start: /[ab]*?a;/").accepts(["aa;", "a;"]).rejects(["a;a;"]).warns(&[]);
}

#[test]
fn a_lazy_repeat_of_any_shape_stops_at_the_first_chance() {
    let both = |source, accepted: &[&str], excluded: &[&str]| {
        let exact = check(source).accepts(accepted.to_vec()).rejects(excluded.to_vec()).warns(&[]).in_any_spelling();
        exact.accepts([accepted, excluded].concat());
        super::composition::judges(&grammar(source), accepted, excluded);
        walk(&grammar(source), &vocabulary(&[], &[]), &mut Random(1), 10);
    };
    both("start: /a.*?[bc]/", &["ab", "axxc"], &["abc", "acxb"]);
    both("start: /<.*?>.*?;/", &["<a>b;", "<;>>;"], &["<a>;>;"]);
    both(r#"start: /"(\\.|[^\\])*?"/"#, &[r#""a\"b""#], &[r#""a"b""#]);
    both(
        "start: /.*?a very long closing literal/",
        &["xa very long closing literal"],
        &[&"a very long closing literal".repeat(2)],
    );
    both("start: /.*?end/i /x{1,3}?[xy]/", &["aEnDxx", "endxy"], &["endENDxx", "endxxy"]);
    both(
        "start: S | \"!\" S\nS: \"'\" INNER END | \"'\"\nINNER: /.*?/\nEND: \"'\" | \"$\"",
        &["'a'", "!'a$", "'"],
        &["'a'b'"],
    );
    both("start: \"a\" \"b\"\n%ignore /<.*?[>)]/", &["a<x>b"], &["a<x>y)b"]);
    check("start: /a.*?[bc]/").in_any_spelling().warns(&[("/a.*?[bc]/", "read as a greedy one")]);
    let rejection = grammar("start: /a.*?[bc]/").check(b"abc").unwrap_err();
    assert!(rejection.message.ends_with("`--spelling plain`: a lazy repeat stops at the first chance"), "{rejection}");
}

#[test]
fn a_lazy_repeat_that_nothing_ends_is_refused() {
    refuses("start: /.*?/ \"END\"", Unenforceable, "/.*?/", "into the same terminal");
    refuses("start: A\nA: \"<\" /.+?/ \">\"?", Unenforceable, "\"<\" /.+?/ \">\"?", "ends in a lazy repeat");
    refuses("start: /.*?a.{30}b/", TooLarge, "/.*?a.{30}b/", "has to be one automaton");
}

#[test]
fn classes_match_what_they_do_both_in_python_and_to_their_author() {
    let both = |source, accepted: &[&str], excluded: &[&str]| {
        let exact = check(source).accepts(accepted.to_vec()).rejects(excluded.to_vec()).in_any_spelling();
        exact.accepts([accepted, excluded].concat());
    };
    both(r"start: /\d[\d.]/i", &["12", "1."], &["٢1", "1٢"]);
    both(r"start: /\w+/i", &["José", "東京_٢"], &["e\u{301}"]);
    both(r"start: /\S/", &["é"], &["\u{1C}"]);
    both("start: \"sk\"i \"é\"i", &["SKÉ"], &["ſké", "s\u{212A}é"]);
    check(r"start: /\p{Nd}[^\d]\D(?-u:\w)/").accepts(["٢aba"]).rejects(["٢٢aa", "٢a٢a"]);
    check(r"start: /[^\D0-9]/").accepts(["٢"]);
}

#[test]
fn a_lazy_repeat_stops_at_the_first_of_overlapping_occurrences() {
    let words = |length: u32, letters: u32| {
        let word = move |code: u32| {
            (0..length).map(|at| ['a', 'b', 'c'][(code / letters.pow(at) % letters) as usize]).collect()
        };
        (0..letters.pow(length)).map(word).collect::<Vec<String>>()
    };
    let texts: Vec<_> = (0..=6).flat_map(|length| words(length, 3)).collect();
    for close in (1..=4).flat_map(|length| words(length, 2)) {
        let ends_at_first = |text: &&str| text.find(&close).is_some_and(|at| at + close.len() == text.len());
        let (accepted, rejected): (Vec<_>, Vec<_>) = texts.iter().map(String::as_str).partition(ends_at_first);
        check(&format!("start: /.*?{close}/")).accepts(accepted).rejects(rejected);
    }
}

#[test]
fn ignored_text_goes_between_terminals_not_inside_them() {
    check("start: PAIR \"=\" /c/\nPAIR: \"a\" \"b\"\n%ignore \" \"\n%ignore /#.*\\n/")
        .accepts(["ab=c", " ab # why\n = c "])
        .rejects(["a b=c"]);
}

#[test]
fn terminals_are_imported_by_name_list_or_alias() {
    check("start: INT _W WORD\n%import common (INT, WORD)\n%import common.INT\n%import unicode.WS -> _W")
        .accepts(["1\u{A0}a"])
        .rejects(["1a"]);
    refuses("start: NUMBER", Malformed, "NUMBER", "%import common.NUMBER");
    refuses("%import common.REAL", Malformed, "REAL", "it has DIGIT");
    refuses("%import .other.rule", Unenforceable, ".other.rule", "copy the definitions");
    refuses("%import python.NAME", Unenforceable, "python.NAME", "only `common`");
}

#[test]
fn the_common_terminals_match_what_larks_do() {
    let table: &[(&str, &[&str], &[&str])] = &[
        ("SIGNED_NUMBER", &["8", "-2.5", "+1e3", "1.", ".5E-2", "007"], &["", ".", "1e", "--2"]),
        ("FLOAT", &["1.", "1e3", ".5"], &["1", "-1.0"]),
        ("DECIMAL", &["1.", "1.5"], &["1", "1.5e3"]),
        ("ESCAPED_STRING", &[r#""""#, r#""a\"b""#, r#""\\""#], &[r#""a"b""#, r#""\""#, "\"\n\""]),
        ("CNAME", &["_a1"], &["1a", "é"]),
        ("NEWLINE", &["\n\r\n"], &["\r"]),
        ("C_COMMENT", &["/**/", "/* *\n/ **/"], &["/*/", "/**/ */"]),
        ("SQL_COMMENT", &["-- a"], &["--\n"]),
    ];
    for (name, accepted, rejected) in table {
        check(&format!("start: {name}\n%import common.{name}")).accepts(accepted.to_vec()).rejects(rejected.to_vec());
    }
}

#[test]
fn templates_nest_recurse_and_take_templates() {
    check("start: list{list{A, \",\"}, /;/}\nlist{x, sep}: x | list{x, sep} sep x\nA: \"a\"")
        .accepts(["a", "a,a;a"])
        .rejects(["a,;a", ""])
        .warns(&[]);
    check("twice{f, x}: f{f{x}}\nwrap{x}: \"(\" x \")\"\nx: \"x\"\nstart: twice{wrap, \"a\"} x")
        .accepts(["((a))x"])
        .rejects(["(a)x", "((x))x"]);
    refuses("start: t{\"a\", \"b\"}\nt{x}: x", Malformed, "t{\"a\", \"b\"}", "it takes 1");
    refuses("start: t{\"a\"}", Malformed, "t{\"a\"}", "no template `t`");
    refuses("start: t\nt{x}: x", Malformed, "t", "needs arguments");
    refuses("start: \"a\"\nt{x, x}: x", Malformed, "x", "named twice");
}

#[test]
fn definitions_can_be_extended_and_overridden() {
    check("start: \"a\"\n%extend start: \"b\"").accepts(["a", "b"]);
    check("start: INT\n%import common.INT\n%override INT: \"x\"").accepts(["x"]).rejects(["1"]);
    check("start: t{\"a\"}\nt{x}: x\n%extend t{x}: x x").accepts(["a", "aa"]);
    check("start: t{\"a\"}\nt{x}: x\n%override t{y}: y y").accepts(["aa"]).rejects(["a"]);
    refuses("start: \"a\"\nstart: \"b\"", Malformed, "start", "first defined here");
    refuses("start: \"a\"\n%extend other: \"b\"", Malformed, "other", "must be defined before");
}

#[test]
fn schemas_and_tokens_are_leaves() {
    let schema = "{\"const\": \"}\\\"\", // }\n /* { */ \"items\": {}\n}";
    let source = format!("%llguidance {{}}\nstart: <|call|> %json {schema} \"!\"");
    let grammar = check(&source);
    let leaves = grammar.leaves();
    assert!(
        matches!(leaves[0].1, ExprKind::Token { set: TokenSet::Named(name), negated: false } if name == "<|call|>")
    );
    assert!(matches!(leaves[1].1, ExprKind::Json(span) if source[span.clone()] == *schema));
    assert_eq!(leaves[2].0, "\"!\"");
}

#[test]
fn terminals_must_be_regular() {
    refuses("start: A\nA: b\nb: \"b\"", Malformed, "b", "a rule cannot be part of a terminal");
    refuses("start: A\nA: %json {}", Malformed, "%json {}", "a schema cannot");
    refuses("start: \"a\"\n%ignore <pad>", Malformed, "<pad>", "a token cannot");
    refuses("start: A\nA: B\nB: \"(\" C?\nC: B \")\"", Malformed, "B", "in terms of itself");
}

#[test]
fn what_cannot_be_enforced_is_refused() {
    refuses(r"start: /\/{a(?<!\b)/", Unenforceable, r"\b", "a lookbehind can hold no");
    refuses("start: /a*+a/", Unenforceable, "+", "possessive");
    refuses("%declare _INDENT", Unenforceable, "%declare", "made by a program");
}

#[test]
fn mistakes_are_underlined() {
    refuses("start: \"a\nb: \"b\"", Malformed, "\"a", "not closed");
    refuses("start: /a\nb: /b/", Malformed, "/a", "not closed");
    refuses("start: /é[z-a]/", Malformed, "z-a", "regex is malformed");
    refuses("start: /a/g", Malformed, "g", "the flags are");
    refuses("start: \"ab\"..\"z\"", Malformed, "\"ab\"..\"z\"", "one character");
    refuses("start: \"a\"~3..2", Malformed, "\"a\"~3..2", "at least 3");
    refuses("start: [^a]", Malformed, "^", "means optional");
    refuses("start: \"a\"\n  \"b\"", Malformed, "\"", "starts with `|`");
    refuses("start: a\na ::= \"a\"", Malformed, "::=", "this is GBNF");
    refuses("start: %json {\"a\": {}", Malformed, "{", "never closed");
    refuses("%include x", Malformed, "%include", "not a directive");
}
