//! What the style makes of `%ignore`.

use super::composition::judges;
use super::harness::{Random, grammar, run_on, styled, vocabulary, walk};
use crate::{Cause, CompileErrorKind, Constraint, Guide, Source, Spelling, Style, StyleOption, Whitespace};

const IMPORTS: &str = "%import common (INT, NUMBER, FLOAT, CNAME, WS, WS_INLINE, NEWLINE, SH_COMMENT, SQL_COMMENT, \
                       C_COMMENT, CPP_COMMENT, ESCAPED_STRING)";

fn lark(rules: &str, style: &Style) -> Constraint {
    styled(&format!("{rules}\n{IMPORTS}"), style)
}

/// The default style accepts the first texts. It rejects the others and blames `option`, whose widest value has them.
/// Masks, endings and budgets hold too.
#[track_caller]
fn narrows(rules: &str, option: StyleOption, accepted: &[&str], excluded: &[&str]) {
    let constraint = lark(rules, &Style::default());
    judges(&constraint, accepted, excluded);
    judges(&lark(rules, &Style::default().widened(option)), &[accepted, excluded].concat(), &[]);
    judges(&lark(rules, &Style::exact()), &[accepted, excluded].concat(), &[]);
    for text in excluded {
        assert_eq!(constraint.check(text.as_bytes()).unwrap_err().cause, Cause::Style { option }, "{text:?}");
    }
    let vocabulary = vocabulary(&[], &[]);
    for seed in 0..4 {
        assert!(constraint.matches(&walk(&constraint, &vocabulary, &mut Random(seed), 12)), "seed {seed}");
        let mut guide = Guide::new(&constraint, &vocabulary).unwrap();
        let budget = guide.finishing_tokens().len() + 3 * seed as usize;
        guide.set_budget(Some(budget)).unwrap();
        run_on(&mut guide, &vocabulary, &mut Random(seed));
        assert!(constraint.matches(guide.text()), "{guide:?}");
        assert!(guide.tokens().len() <= budget + usize::from(guide.has_ended()), "{guide:?}");
    }
}

#[track_caller]
fn keeps_apart(rules: &str, accepted: &[&str], excluded: &[&str]) {
    narrows(rules, StyleOption::Spelling, accepted, excluded);
}

#[track_caller]
fn bounds(rules: &str, accepted: &[&str], excluded: &[&str]) {
    narrows(rules, StyleOption::Whitespace, accepted, excluded);
}

#[test]
fn whitespace_is_bounded_whatever_ignores_it() {
    let (most, more) = (" ".repeat(40), " ".repeat(41));
    for ignored in ["WS", "WS_INLINE", "\" \"", r"/\s+/", r"/\s/", "/ */", "WS\n%ignore WS_INLINE\n%ignore \" \""] {
        bounds(
            &format!("start: \"(\" \")\"\n%ignore {ignored}"),
            &["()", " ( ) ", &format!("{most}({most}){most}")],
            &[&format!("{more}()"), &format!("({more})"), &format!("(){more}")],
        );
    }
    for ignored in ["WS", r"/\s+/", "NEWLINE\n%ignore \" \"", "\"\\n\"\n%ignore \"\\r\"\n%ignore WS_INLINE"] {
        bounds(
            &format!("start: \"(\" \")\"\n%ignore {ignored}"),
            &["(\n    )\n", "(\r\n\r\n  )", "( \n  \n\n)", &format!("(\n{most})")],
            &["\n\n\n\n()", "(\n \n \n \n)", "()\n\n\n\n", &format!("(\n{more})")],
        );
    }
}

#[test]
fn terminals_that_can_be_empty_do_not_multiply_the_bound() {
    bounds("start: (/a*/ \"\")* \".\"\n%ignore \" \"", &[".", "a  aa ."], &[&format!("{}.", " ".repeat(41))]);
}

#[test]
fn comments_are_bounded_and_are_never_the_whole_output() {
    let (long, many) = (format!("#{}\na;", "x".repeat(200)), format!("a;{}", "/**/".repeat(51)));
    bounds(
        "start: (CNAME \";\")*\n%ignore WS\n%ignore SH_COMMENT\n%ignore C_COMMENT",
        &["", "# first\n# second\na; /* why */ b; # last", &format!("#{}\na;", "x".repeat(198))],
        &[&long, &many, "/* a; */", &format!("#\n{}a;", " ".repeat(41))],
    );
    assert!(!lark("start: CNAME*\n%ignore SH_COMMENT", &Style::default()).matches(b"# a"));
}

#[test]
fn counts_in_an_ignored_terminal_hold() {
    judges(&grammar("start: \"(\" \")\"\n%ignore /<a{9,12}>/"), &["(<aaaaaaaaa>)"], &["(<a>)", "(<aaaaaaaaaaaaa>)"]);
}

#[test]
fn each_whitespace_value_has_a_meaning() {
    let with = |whitespace: &str| {
        let style = Style { whitespace: whitespace.parse().unwrap(), ..Style::default() };
        let constraint = lark("start: \"let\" CNAME \"=\" INT\n%ignore WS\n%ignore SH_COMMENT", &style);
        (0..4).for_each(|seed| drop(walk(&constraint, &vocabulary(&[], &[]), &mut Random(seed), 10)));
        constraint
    };
    judges(&with("compact"), &["let a=1"], &["leta=1", "let  a=1", "let a =1", "let a= 1", " let a=1", "let a=1 "]);
    judges(&with("spaced"), &["let a = 1", "let a=1\n"], &["leta=1", "let  a=1", "let a=1#"]);
    judges(&with("regex: {2}"), &["let  a  =1"], &["leta=1", "let a=1", "let  a=1#"]);
    judges(&with("regex:"), &["let a=1"], &["leta=1", "let a =1"]);
    judges(&with("any"), &[&format!("let{}a=1 #{}", "\n".repeat(99), "x".repeat(999))], &["leta=1"]);

    let style = Style { whitespace: Whitespace::Regex("(".into()), ..Style::default() };
    let error = Constraint::compile(&Source::Grammar("start: \"a\"\n%ignore \" \"".into()), &style).unwrap_err();
    assert!(error.to_string().contains("--whitespace regex:("), "{error}");
}

#[test]
fn words_are_kept_apart() {
    let excluded = ["SELECTnameFROMusers", "SELECTname FROM users", "SELECT nameFROM users", "SELECT name FROMusers"];
    for (column, table) in [("CNAME", "CNAME"), ("/[a-z]+/", "/[a-z]+/"), ("(\"name\" | \"id\")", "\"users\"")] {
        keeps_apart(
            &format!("start: \"SELECT\"i ({column} | \"*\") \"FROM\"i {table} [\"LIMIT\" INT]\n%ignore WS"),
            &["SELECT name FROM users", "select*from\nusers LIMIT 5"],
            &[&excluded[..], &["SELECT * FROM users LIMIT5"]].concat(),
        );
    }
    keeps_apart(
        "start: VAR \"und\" \"нет\" VAR\nVAR: /[x-z]/\n%ignore \" \"",
        &["x und нет y"],
        &["xund нет y", "x undнет y", "x und нетy"],
    );
}

#[test]
fn a_terminal_is_kept_from_what_it_would_go_on_into() {
    keeps_apart("start: INT INT\n%ignore WS", &["5 56", "55\n6"], &["556"]);
    keeps_apart("start: NUMBER CNAME\n%ignore WS", &["10px", "1 e5", "1.5 em"], &["1e5"]);
    keeps_apart("start: /\\d+(\\.\\d+)?/ \".\" INT\n%ignore WS", &["1 .5"], &["1.5"]);
    keeps_apart("start: /'([^']|'')*'/ /'([^']|'')*'/\n%ignore WS", &["'a' 'b'"], &["'a''b'"]);
    keeps_apart("start: /[^\\n]+/ \";\"\n%ignore WS", &["a b\n;"], &["a;", "a ;"]);
    keeps_apart("start: %json {\"type\": \"integer\"} %json {}\n%ignore WS", &["1 2", "1 []"], &["12"]);
}

#[test]
fn what_would_not_run_together_may_touch() {
    let touches = |rules: &str, texts: &[&str]| keeps_apart(&format!("{rules}\n%ignore WS"), texts, &[]);
    touches(
        "start: e\ne: CNAME | NUMBER | e OP e | \"-\" e | CNAME \"(\" e (\",\" e)* \")\"\nOP: \"+\" | \"-\" | \"and\"",
        &["a+b", "f(x)", "f(1,2)", "a--1", "f(a)and-b"],
    );
    touches("start: N \"..\" N \".\"\nN: /\\d+(\\.\\d+)?/", &["1..2."]);
    touches("start: FLOAT | INT \".\" INT \".\" INT \".\" INT", &["10.0.0.1"]);
    touches("start: \"0x\" /[0-9a-f]{2}/+ | \"v\" INT | (/[a-h]/ /[1-8]/)~2", &["0xff00", "v1", "e2e4"]);
    touches("start: \"COUNT(*)\" | (\"COUNT\" | \"SUM\" | CNAME) \"(\" CNAME \")\"", &["COUNT(a)", "SUM(a)", "f(a)"]);
    touches("start: CNAME \"=\" /[^\\n]+/", &["a=b c", "a = b"]);
    touches("start: type CNAME \"=\" INT \">>\" INT\ntype: CNAME [\"<\" type \">\"]", &["a<b<c>>d=1>>2"]);
    touches("start: /\\d{8}/ /\\d{8}/", &["2024010120241231"]);
}

#[test]
fn terminals_do_not_join_into_another() {
    keeps_apart(
        "start: e\ne: INT | e OP e | \"-\" e | \"*\" e\nOP: \"+\" | \"-\" | \"/\"\n\
         %ignore WS\n%ignore SQL_COMMENT\n%ignore C_COMMENT",
        &["1- -2", "1+-2", "1/ *2", "1--why\n-2", "1/-2"],
        &["1+--2", "1/*2", "1---why\n2"],
    );
    keeps_apart("start: e\ne: CNAME | e \"-\" e | \"-\" e | e \"--\"\n%ignore \" \"", &["a- -b", "a--"], &["a--b"]);
}

#[test]
fn no_terminal_is_written_inside_a_comment() {
    keeps_apart(
        "start: CNAME \"=\" INT\n%ignore WS\n%ignore SH_COMMENT",
        &["# why\na = 1", "a = # why\n1 # more"],
        &["# a = 1", "a # = 1", "a = #1"],
    );
    keeps_apart(
        "start: (CNAME \"=\" INT NEWLINE)+\n%ignore WS_INLINE\n%ignore SH_COMMENT",
        &["a = 1 # why\nb=2#\r\n"],
        &["a = # 1\n"],
    );
    assert!(!lark("start: \"a\" \"=\" NEWLINE\n%ignore SH_COMMENT", &Style::default()).allows_prefix(b"a#"));
    keeps_apart(
        "start: CNAME \"=\" INT _NL CNAME\n_NL: (/\\n */ | SH_COMMENT)+\n%ignore \" \"",
        &["a = 1 # why\n  b"],
        &["a = 1 # why b"],
    );
}

#[test]
fn free_text_does_not_begin_with_a_comment_unless_it_asks_for_one() {
    keeps_apart(
        "start: \"=\" /[^;]+/ \";\" | \"!\" /#[0-9a-f]{3}/\n%ignore \" \"\n%ignore SH_COMMENT\n%ignore CPP_COMMENT",
        &["=a#b;", "= /usr;", "! #fff"],
        &["=#a;", "= //a;"],
    );
}

#[test]
fn terminals_that_nothing_could_part_may_touch() {
    judges(&grammar("start: /[a-z ]+/ \"end\"\n%ignore \" \""), &["a end", "aend"], &[]);
    judges(&grammar("start: /[^\\n]+\\n?/+\n%ignore \" \""), &["a\nb"], &[]);
    judges(&grammar("start: \"un\" \"do\"\n%ignore /#.*/"), &["undo", "undo#"], &[]);
}

#[test]
fn a_vocabulary_that_cannot_part_two_terminals_is_refused() {
    let vocabulary = vocabulary(b" ", &[]);
    let error = Guide::new(&grammar("start: /[0-9]+/ /[0-9]+/\n%ignore \" \""), &vocabulary).unwrap_err();
    assert!(error.to_string().contains("keeps two terminals apart"), "{error}");
    walk(&grammar("start: /[0-9]+/ \",\" /[0-9]+/\n%ignore \" \""), &vocabulary, &mut Random(1), 8);
}

#[test]
fn a_list_of_thousands_of_names_is_kept_apart_too() {
    let names: Vec<_> = (0..20_000).map(|number| format!("\"city{number}\"")).collect();
    let constraint = grammar(&format!("start: city+\ncity: {}\n%ignore \" \"", names.join(" | ")));
    judges(&constraint, &["city1 city19999"], &["city1city2", "city20000"]);

    let terminals: String = (0..2000).map(|number| format!("K{number}: \"key{number}\"i\n")).collect();
    for (after, texts) in [("", ["key1 KEY1999", "key1key2"]), (" \"!\"?", ["key1!key19 KEY1999", "key1key2"])] {
        let options: Vec<_> = (0..2000).map(|number| format!("K{number}{after}")).collect();
        let constraint = grammar(&format!("start: ({})+\n{terminals}%ignore \" \"", options.join(" | ")));
        judges(&constraint, &texts[..1], &texts[1..]);
    }
}

#[test]
fn a_terminal_that_is_no_automaton_is_refused_at_its_place() {
    let source = Source::Grammar("start: \"x\" /[ab]*a[ab]{30}/\n%ignore \" \"".into());
    let error = Constraint::compile(&source, &Style::default()).unwrap_err();
    let place = &source.text()[error.diagnostic().labels[0].location.span.clone()];
    assert_eq!((error.kind(), place), (CompileErrorKind::TooLarge, "/[ab]*a[ab]{30}/"));
    assert!(Constraint::compile(&source, &Style::exact()).is_ok());
}

#[test]
fn the_style_is_blamed_in_words() {
    let constraint = lark("start: INT INT\n%ignore WS", &Style::default());
    assert_eq!(
        constraint.check(b"556").unwrap_err().message,
        "valid under the grammar, but excluded by `--spelling plain`: ignored text must keep apart terminals that \
         would run together, and a comment holds none"
    );
    let message = constraint.check(b"5\n\n\n\n").unwrap_err().message;
    assert!(message.starts_with("valid under the grammar so far, but excluded by `--whitespace bounded`"), "{message}");
    assert!(matches!(constraint.check(b"5 x").unwrap_err().cause, Cause::Source { .. }));
    let joined = lark("start: INT INT\n%ignore WS", &Style { spelling: Spelling::Any, ..Style::default() });
    assert!(joined.matches(b"556"));
}
