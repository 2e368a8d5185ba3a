//! What llguidance adds to Lark.

use super::harness::{Random, allowed, grammar, run_on, styled, texts, token, vocabulary, walk};
use super::{check, follows, refuses};
use crate::CompileErrorKind::{Malformed, TooLarge, Unenforceable, Unsatisfiable};
use crate::{Guide, Style};

#[test]
fn terminals_can_be_intersected_and_negated() {
    follows("start: NAME\nNAME: /[a-z]+/ & ~/if|else/", &["iff", "i", "els"], &["if", "else", "", "A"]);
    follows("start: T\nT: /[ab]+/ & /.*b/ & ~\"ab\" | \"c\"", &["b", "aab", "c"], &["ab", "a", "cb"]);
    follows("start: \"<\" ~/(?s).*>.*/ \">\"", &["<é>", "<>"], &["<>>"]);
    follows("start: T\nT: \"a\"~2 (~B & /[ab]/)+ \";\"\nB: \"b\"", &["aaa;", "aaaa;"], &["aab;", "aa;"]);
    follows("start: T\nT: /[ab]{9,12}/ & ~/.*bb.*/", &["ababababa"], &["abababab", "abbababab", "ababababababa"]);
    follows("start: N+\nN: /[a-z]+/ & ~\"if\"\n%ignore \" \"", &["a iff", "i f"], &["a if", "if"]);
    refuses("start: A\nA: /a/ & /b/", Unsatisfiable, "start", "no text matches this terminal");
    refuses("start: ~ | \"a\"", Malformed, "|", "a terminal to negate");
    refuses("start: /a/ & b\nb: \"a\"\n%ignore \" \"", Unenforceable, "b", "make one terminal");
}

#[test]
fn a_negated_class_excludes_what_it_has_under_either_reading() {
    follows(r"start: /./ & ~/\d/", &["a"], &["1", "٢"]);
    follows("start: a\na[lazy]: /.*\\d/", &["a1"], &["٢", "٢1"]);
}

#[test]
fn a_lazy_rule_ends_with_its_first_match() {
    follows("start: a \"!\"\na[lazy]: /.*<end>/", &["x<end>!", "<<end>!"], &["<end><end>!", "x!"]);
    follows("start: a /[a-z]/\na[capture, lazy]: /[0-9]+/", &["1a"], &["12a"]);
    follows("start: a \"!\"\na[lazy]: /.*/", &["!"], &["a!"]);
    follows("start: a\na[lazy]: /.{9,}b/", &["bbbbbbbbbb"], &["ab", "aaaaaaaaabb"]);
}

#[test]
fn a_suffix_is_a_literal_a_regex_or_a_terminal() {
    for suffix in ["\"ab\"", "/ab+/", "END"] {
        let source = format!("start: a \"=\"\na[suffix={suffix}, stop_capture=\"end\"]: /[a-c]*/\nEND: \"a\" \"b\"");
        follows(&source, &["ab=", "caab="], &["abb=", "abab=", "c="]);
    }
    follows("start: a+\na[suffix=\";\"]: \"<\" /[a; ]*/\n%ignore \" \"", &["< a; <;"], &["<a;a;"]);
}

#[test]
fn a_stop_is_in_the_output_once() {
    let rule = "\na[stop=\"!\"]: /[a-z]*/\nMARK: \"!\"";
    for (start, accepted, rejected) in
        [("a", "ab!", "ab"), ("a \"B\"", "ab!B", "abB"), ("a \"!B\"", "ab!B", "ab!!B"), ("a MARK", "ab!", "ab!!")]
    {
        follows(&format!("start: {start}{rule}"), &[accepted], &[rejected]);
    }
    follows("start: a \"B\"\na[stop=\"\"]: /[a-z]*/", &["abB"], &["ab"]);
    refuses(&format!("start: a mark\nmark: MARK{rule}"), Unenforceable, "a", "use `suffix`");
}

#[test]
fn a_lazy_rule_ends_the_terminals_that_start_beside_it() {
    let rules = r#"
        TEXT: /(.|\n)*/
        tail: TEXT
        foo_head[lazy]: TEXT "<f"
        foo: foo_head "=foo>" %json {"type": "null"}
        bar_head[lazy]: TEXT "<g"
        bar: bar_head /[0-9]/
        space: " "?"#;
    let with = |start: &str| format!("start: {start}{rules}");
    let calls = ["", "a <", "a<f=foo>null b<g1<", "<g1<f=foo>null"];
    follows(&with("(foo | bar)* tail"), &calls, &["<f", "a<f=foo>1", "<g<f=foo>null", "<g1<gx"]);
    follows(&with("\"a\" bar | \"a\" TEXT"), &["a<g1", "a<f"], &["a<gx"]);
    follows(&with("(bar | TEXT)*"), &["a<g1<b"], &["a<gx", "<g<g1"]);
    follows(&with("space bar space TEXT"), &[" <g1 <gx<g"], &["<g<g1"]);
}

#[test]
fn many_lazy_rules_can_stand_side_by_side() {
    let rules = (0..40).map(|n| format!("\nh{n}[lazy]: /.*<tool{n}>/\n%extend call: h{n} \"{n}\""));
    let source = format!("start: call* /.*/\ncall: \"!\"{}", String::from_iter(rules));
    follows(&source, &["a<tool7>7 <tool39>39<tool40>"], &["<tool7>8", "<tool1><tool2>2"]);
}

#[test]
fn what_cannot_be_in_an_attribute_is_refused() {
    refuses("start[greedy]: /a/", Malformed, "greedy", "not an attribute");
    refuses("start[stop=\"a\", suffix=\"b\"]: /a/", Malformed, "suffix", "only one");
    refuses("start: A\nA[lazy]: /a/", Malformed, "A", "in lower case");
    refuses("start[max_tokens=5]: %json {}", Unenforceable, "%json {}", "put this beside it");
    refuses("start[lazy]: \"a\" start?", Unenforceable, "start", "make one terminal");
    refuses("start[lazy]: a\na[max_tokens=2]: /a+/", Unenforceable, "/a+/", "only one of the two");
    refuses("start: @other", Unenforceable, "@", "write it in place");
    check("start[capture=\"all\", temperature=0.7]: start? \"a\"")
        .accepts(["aa"])
        .warns(&[("temperature", "no effect")]);
}

/// The texts of single bytes that may come after `text`, which is taken a byte at a time.
fn next_bytes(source: &str, text: &[u8]) -> String {
    let vocabulary = vocabulary(&[], &[]);
    let mut guide = Guide::new(&grammar(source), &vocabulary).unwrap();
    text.iter().for_each(|&byte| guide.advance(byte.into()).unwrap());
    let bytes = allowed(&mut guide, &vocabulary).into_iter().filter_map(|token| u8::try_from(token).ok());
    Vec::from_iter(bytes).escape_ascii().to_string()
}

#[test]
fn after_its_tokens_a_rule_goes_to_its_end_by_a_shortest_way() {
    let free = "start: (a \";\")+\na[max_tokens=2]: /[abé]*/";
    assert_eq!(
        [&b"a"[..], b"ab", b"ab;a", b"a\xC3", b"a\xC3\xA9"].map(|text| next_bytes(free, text)),
        [r";ab\xc3", ";", r";ab\xc3", r"\xa9", ";"]
    );
    assert_eq!(next_bytes("start[suffix=\"<>\", max_tokens=2]: /[ab]*/", b"ab"), "<");
    assert_eq!(next_bytes("start[max_tokens=2]: /[ab]{9,}c/", b"ababababa"), "c");
    assert_eq!(next_bytes("start: a \";\"\na[max_tokens=1]: /a{1,3}/", b"a"), ";");
    assert_eq!(next_bytes("start: a \";\"\na[max_tokens=2]: /[ab]+/\n%ignore \" \"", b" ab"), " ;");
    assert_eq!(next_bytes("start: a \";\"\na[max_tokens=0]: /[ab]+/", b""), ";");

    let vocabulary = vocabulary(&[], &[]);
    let mut guide = Guide::new(&grammar(free), &vocabulary).unwrap();
    guide.advance_all(&[token(&vocabulary, "abababab"); 2]).unwrap();
    let rejection = guide.why_not(token(&vocabulary, "a")).unwrap();
    assert_eq!(rejection.message, "`a` cannot come here; `a` has had its 2 tokens, so the grammar expects `;`");
    assert_eq!(guide.cut_by(token(&vocabulary, "a")).map(|cut| cut.keyword), Some("max_tokens".into()));
}

#[test]
fn a_limit_on_tokens_leaves_no_dead_end_and_keeps_the_budget() {
    let sources = [
        "start: (a \"1\")+\na[max_tokens=3, suffix=\"</t>\"]: /[^1]*/",
        "start: a+ \",\"\na[max_tokens=2]: /(ab|é ?){2,}/\n%ignore \" \"",
        "start: a \"1\"\na[max_tokens=4, max_chars=9]: /[abé ]+/",
    ];
    for (source, vocabulary) in sources.iter().flat_map(|it| [&[][..], b"z"].map(|lacks| (it, vocabulary(lacks, &[]))))
    {
        let (constraint, mut random) = (grammar(source), Random(2));
        for budget in [8, 14] {
            assert!(constraint.matches(&walk(&constraint, &vocabulary, &mut random, 12)));
            let mut guide = Guide::new(&constraint, &vocabulary).unwrap();
            guide.set_budget(Some(budget)).unwrap();
            run_on(&mut guide, &vocabulary, &mut random);
            assert!(constraint.matches(guide.text()) && guide.tokens().len() <= budget + 1, "{guide:?}");
        }
    }
}

#[test]
fn a_substring_is_some_chunks_in_a_row() {
    let words = r#"start: %regex {"substring_words": "né bar.. né_2"}"#;
    follows(words, &["", "né bar", "..", " né_2"], &["ba", "bar.", "né_", "né né_2"]);
    follows("start: Q\nQ: \"'\" (%regex {\"substring_chars\": \"abé\"} & /.+/) \"'\"", &["'bé'"], &["''", "'aé'"]);
    let chunks = ["ab", "a", "", "ba", "ab", "b"];
    let passages = Vec::from_iter((0..=6).flat_map(|start| (start..=6).map(move |end| chunks[start..end].concat())));
    let constraint = grammar(&format!("start: %regex {{\"substring_chunks\": {chunks:?}}}"));
    for text in texts(&["a", "b"], 9) {
        assert_eq!(constraint.matches(text.as_bytes()), passages.contains(&text), "{text}");
    }
    refuses("start: %regex {\"substring\": \"a\"}", Malformed, " {\"substring\": \"a\"}", "substring_words");
    refuses("start: %regex {\"substring_chunks\": [1]}", Malformed, " {\"substring_chunks\": [1]}", "list of texts");
}

#[test]
fn options_say_where_ignored_text_may_stand() {
    let rules = "\nstart: \"a\" \"!\"\n%ignore / {1,2}/";
    for style in [Style::default(), Style::exact()] {
        let verdicts = |options: &str| {
            let constraint = styled(&format!("%llguidance {options}{rules}"), &style);
            [" a!", "a  !", "a   !"].map(|text| constraint.matches(text.as_bytes()))
        };
        assert_eq!(verdicts(r#"{"no_forcing": true}"#), [false, true, true]);
        assert_eq!(verdicts("{\"allow_initial_skip\": true}\n%llguidance {}"), [true, true, true]);
        assert_eq!(verdicts(r#"{"ignore_once": true}"#), [false, true, false]);
    }
    check("%llguidance {}\nstart: \"\\/\\b\" /[a-c&&[^b]]/").accepts(["/\x08c"]).rejects(["/\x08b"]);
    refuses(r#"%llguidance {"allow_invalid_utf8": true}"#, Unenforceable, "\"allow_invalid_utf8\"", "UTF-8");
    refuses(r#"%llguidance {"ignore_twice": true}"#, Malformed, "\"ignore_twice\"", "ignore_once");
}

#[test]
fn a_grammar_inside_another_has_its_own_names_and_ignored_text() {
    let source = "start: \"[\" %lark {\n  start: a+\n  a: \"}\" | \"b\"\n  %ignore \" \"\n} a\na: \"]\"";
    follows(source, &["[} b]"], &["[]", " [b]"]);
    follows("start: \"<\" %lark { start: \"a\" \"b\" } \">\"\n%ignore \" \"", &["< ab >"], &["<a b>"]);
    let location = match grammar(source).check(b"[c").unwrap_err().cause {
        crate::Cause::Source { location, .. } => location,
        other => panic!("{other:?}"),
    };
    assert_eq!(&source[location.span.clone()], "\"}\"");
    refuses("start: %lark { a: \"a\" }", Malformed, "{", "no rule named `start`");
    refuses(&"start: %lark {".repeat(9), TooLarge, "{", "nested deeper");
}

#[test]
fn a_parametric_rule_is_a_rule_for_each_value() {
    let permutations = r#"
        start: perm::0x0
        perm::_: "" %if is_ones([0:3])
            | "a" perm::set_bit(0) %if bit_clear(0)
            | "b" perm::set_bit(1) %if bit_clear(1)
            | "c" perm::bit_or(4) %if not(bit_set(2))"#;
    check(permutations).accepts(["abc", "cab"]).rejects(["ab", "aab", "abca"]).warns(&[]);
    let counts = r#"
        list::_: "a" list::incr([0:3]) %if lt([0:3], 2) | "b" list::incr([3:6]) %if and(le([3:6], 0), ne(_, 0))
            | "" %if bit_count_ge(_, 1)
        start: list::0"#;
    check(counts).accepts(["a", "aba", "aab"]).rejects(["", "b", "aaa", "abb"]).warns(&[]);
    refuses("start: a\na::_: \"a\"", Malformed, "a", "needs its parameter");
    refuses("start: a::set_bit(64)\na::_: \"a\"", Malformed, "set_bit(64)", "no expression");
    refuses("start: a::0\na::_: \"a\" | a::incr(_)", TooLarge, "a::incr(_)", "few values");
}
