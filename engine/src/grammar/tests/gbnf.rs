//! What the GBNF parser accepts and refuses.

use super::harness::{grammar, vocabulary};
use super::{check, follows, refuses};
use crate::CompileErrorKind::Malformed;
use crate::Guide;
use crate::grammar::syntax::{ExprKind, TokenSet};

#[test]
fn escapes_are_code_points() {
    check(r#"root ::= "\x41\xE9\u20AC\U0001F335\t\r\n\\\"\[\]\-""#).accepts(["Aé€🌵\t\r\n\\\"[]-"]);
    check("root ::= \"a\nb # c\"").accepts(["a\nb # c"]);
}

#[test]
fn classes_read_as_in_llama_cpp() {
    check("root ::= [-a-c^[x-]").accepts(["-", "b", "^", "[", "x"]).rejects(["d", "y", ""]);
    check(r"root ::= [a\-z\]]").accepts(["a", "-", "]"]).rejects(["b"]);
    check(r"root ::= [^\n#ぁ-ゟ]").accepts(["a", "🌵"]).rejects(["\n", "#", "の"]);
    check("root ::= . .").accepts(["\n🌵"]).rejects(["a"]);
    check(r"root ::= [\u0100-\uDFFF\U00100000-\UFFFFFFFF]").accepts(["\u{D7FF}", "\u{10FFFF}"]).rejects(["\u{E000}"]);
    check(r"root ::= [^\u0100-\uFFFF]").accepts(["a", "🌵"]).rejects(["\u{D7FF}", "\u{E000}"]);
}

#[test]
fn oddities_that_llama_cpp_accepts_get_a_warning() {
    check("root ::= \"a\" []").accepts(["a"]).warns(&[("[]", "empty text")]);
    check("root ::= [0z-a]").accepts(["0"]).rejects(["z", "-"]).warns(&[("z-a", "backwards")]);
    check(r#"root ::= "a" | "\uD800""#).accepts(["a"]).rejects([""]).warns(&[(r#""\uD800""#, "matches nothing")]);
    check("root ::= \"a\"\nroot ::= \"b\"").accepts(["b"]).rejects(["a"]).warns(&[("root", "only the last")]);
}

#[test]
fn repeats_apply_to_the_whole_item_and_stack() {
    check(r#"root ::= "ab"{2} "c" { 1 , 2 } "d"{1,}"#).accepts(["ababcd", "ababccdd"]).rejects(["abbcd", "ababcccd"]);
    check(r#"root ::= "a"{2}+ "b"{0} "c" ?"#).accepts(["aa", "aaaac"]).rejects(["aaa", "aab"]);
    check(r#"root ::= "a"{0,2001}"#).accepts([&*"a".repeat(2001)]).rejects([&*"a".repeat(2002)]);
}

#[test]
fn alternatives_may_be_empty_and_rules_left_recursive() {
    check("root ::= \"<\" (\"\" | \"x\" | pad)* \">\" tail\npad ::= \".\"*\ntail ::= | \"!\"\n")
        .accepts(["<>", "<x..x>!"])
        .rejects(["<y>", "<>!!"]);
    check("root ::= root \"/\" 1-x | 1-x\n1-x ::= [a-z]").accepts(["a", "a/b/c"]).rejects(["a/", ""]);
}

#[test]
fn rules_go_on_over_line_breaks() {
    check("root ::=\n  \"a\" |  # why\n  ( \"b\"\n \"c\" )\rnext ::= \"d\"").accepts(["a", "bc"]).rejects(["bcd"]);
    check("root ::= \"a\"\n  | \"b\"\n    c\nc\n  ::= \"c\"").accepts(["a", "bc"]).rejects(["b", "ac"]);
    check("root ::= \"a\" rest # one\nrest ::= \"b\" |\n").accepts(["ab", "a"]);
}

#[test]
fn near_misses_are_accepted() {
    check("root ::= day_part // a comment\nday_part ::= \"a\"{,2}").accepts(["", "aa"]).rejects(["aaa"]);
    check(r#"root ::= "\'\/" [\.\^] "\uD83C\uDF35""#).accepts(["'/.🌵", "'/^🌵"]).rejects(["'/\\🌵"]);
}

#[test]
fn tokens_are_named_or_numbered() {
    let grammar = check("root ::= <think> !</think>* <[7]> !<[8]> <[^1-3,5]> <[*]>");
    let tokens = grammar.leaves().into_iter().map(|(source, kind)| match kind {
        ExprKind::Token { set, negated } => (source, set, *negated),
        other => panic!("{other:?}"),
    });
    assert_eq!(
        tokens.collect::<Vec<_>>(),
        [
            ("<think>", &TokenSet::Named("<think>".into()), false),
            ("!</think>", &TokenSet::Named("</think>".into()), true),
            ("<[7]>", &TokenSet::Ids(vec![7..=7]), false),
            ("!<[8]>", &TokenSet::Ids(vec![8..=8]), true),
            ("<[^1-3,5]>", &TokenSet::Ids(vec![1..=3, 5..=5]), true),
            ("<[*]>", &TokenSet::Ids(vec![]), true),
        ]
    );
}

#[test]
fn spans_cover_exactly_their_expressions() {
    let source = "root ::= \"a\" ( [b] | x ){1,2} # why\nx ::= .";
    let grammar = check(source).grammar;
    let spans: Vec<_> = grammar.rule(grammar.start).body.walk().map(|expr| &source[expr.span.clone()]).collect();
    assert_eq!(spans, ["\"a\" ( [b] | x ){1,2}", "\"a\"", "( [b] | x ){1,2}", "( [b] | x )", "[b]", "x"]);
}

#[test]
fn mistakes_are_underlined() {
    refuses("root ::= \"abc\nx ::= [a]", Malformed, "\"abc", "literal is not closed");
    refuses("root ::= [a-", Malformed, "[a-", "class is never closed");
    refuses("root ::= (\"a\"\nx ::= \"b\"", Malformed, "(", "never closed");
    refuses("root ::= (\"a\"; x", Malformed, ";", "opened here");
    refuses("root ::= x\nx ::= \"hello | \"hi\"\ny ::= \"b\"", Malformed, "\"hello | \"hi\"", "not closed");
    refuses("root ::= [a-z+ x\nx ::= [0-9] y\n", Malformed, "[a-z+ x", "not closed");
    refuses("root ::= \"a\nb\"\nx ::= y", Malformed, "y", "not defined");
    refuses("root := \"a\"", Malformed, ":=", "write `::=`");
    refuses(r"root ::= [\d]+", Malformed, r"\d", "[0-9]");
    refuses(r#"root ::= "\u12""#, Malformed, r"\u", "4 hexadecimal digits");
    refuses("root ::= 'a'", Malformed, "'", "double quotes");
    refuses("root ::= \"a\";", Malformed, ";", "needs no `;`");
    refuses("root ::= * \"a\"", Malformed, "*", "expected a literal");
    refuses("root ::= \"a\"{3,2}", Malformed, "\"a\"{3,2}", "at least 3");
    refuses("root ::= \"a\"{x}", Malformed, "x", "expected a number");
    refuses("root ::= x\nx: \"a\"", Malformed, ":", "name ::= …");
    refuses("root ::= <think", Malformed, "<think", "token's name");
    refuses("root ::= <[5-2]>", Malformed, "5-2", "backwards");
}

#[test]
fn xgrammars_lookahead_hints_change_nothing() {
    let source = "root ::= (a.b \",\") (=(\"x\"))\na.b ::= [a-z]+ (= \",\" root | [^]) # why\nc ::= \"\\0\\a\\e\" [^]";
    check(source).accepts(["ab,"]).rejects(["ab", "ab,x"]);
    check("root ::= \"\\0\\a\\b\\v\\f\\e\" [^]").accepts(["\0\x07\x08\x0B\x0C\x1B\n"]).warns(&[]);
    check("root ::= a.a Token(\"b\")\na ::= \"a\"\nToken ::= \"t\"").accepts(["a-atb"]);
    refuses("root ::= \"a\" (= \"b\") \"b\"", Malformed, "\"", "a new rule");
}

#[test]
fn rules_take_xgrammars_options() {
    follows("root[capture] ::= a [a-z]\na[lazy, capture=\"a\"] ::= b* \";\"\nb ::= [a-z;]", &["ab;c"], &["a;b;c"]);
    follows("root ::= a [0-9]\na[max_chars=2] ::= [^0-9]*", &["éé1", "1"], &["abc1"]);
    follows("root ::= a | [a-z]+\na[lazy] ::= [a-z]+", &["abc"], &[""]);
}

#[test]
fn xgrammars_macros_are_read() {
    follows(r#"root ::= Regex("^\\w.{2}$") Regex("a.", flags="i")"#, &["a\n\nAb"], &["é\n\nab", "abca\n"]);
    follows(r#"root ::= Regex("\\S+", json_string=true)"#, &["a'"], &["a\"", "a\\"]);
    follows(r#"root ::= Substring("abc", "de", "fg")"#, &["", "defg"], &["ab", "abcfg"]);
    let dispatch = |options| format!("root ::= TagDispatch(\n (\"<a>\", n),\n (\"bb\", n){options})\nn ::= [0-9]");
    follows(&dispatch(""), &["", "x<a>1bb2<a"], &["<a>", "bbb1", "bb<a>1"]);
    follows(&dispatch(", loop_after_dispatch=false, excludes=(\"!\",)"), &["x", "x<a>1"], &["<a>1x", "!"]);

    let constraint =
        grammar("root ::= Token(97, 98) ExcludeToken(97) TokenTagDispatch((99, n), excludes=(100))\nn ::= [0-9]");
    let vocabulary = vocabulary(&[], &[]);
    let takes = |text: &str| {
        let mut guide = Guide::new(&constraint, &vocabulary).unwrap();
        text.bytes().all(|byte| guide.advance(byte.into()).is_ok()) && guide.is_complete()
    };
    assert_eq!(["ab", "bbxc1y", "cb", "aa", "abcx", "abd"].map(takes), [true, true, false, false, false, false]);
    refuses(r#"root ::= Token("a")"#, Malformed, "\"a\"", "Token(1, 2)");
    refuses("root ::= Regex()", Malformed, "Regex()", "number of arguments");
    refuses(r#"root ::= Regex("(")"#, Malformed, r#"Regex("(")"#, "regex is malformed");
}
