//! The front ends are tested by what their trees match, judged by the slow matcher of `reference`.

mod composition;
mod explanations;
mod gbnf;
mod harness;
mod lark;
mod llguidance;
mod random;
mod recogniser;
mod reference;
mod regexes;
mod spacing;
mod tokens;
mod typos;

use std::path::Path;

use serde_json::Value;

use super::syntax::{ExprKind, Grammar, MAX_DEPTH};
use crate::CompileErrorKind::{self, Malformed, TooLarge, Unsatisfiable};
use crate::util::context::CompileContext;
use crate::{CompileError, Diagnostic, Spelling};

fn parse(source: &str) -> Result<Grammar, CompileError> {
    super::parse(source, Spelling::Plain, &CompileContext::built_in().meter())
}

struct Check<'a> {
    source: &'a str,
    grammar: Grammar,
}

#[track_caller]
fn check(source: &str) -> Check<'_> {
    Check { source, grammar: parse(source).unwrap_or_else(|error| panic!("{source}\n{error}")) }
}

impl Check<'_> {
    /// The same grammar under `--spelling any`.
    fn in_any_spelling(self) -> Self {
        Self { grammar: super::parse(self.source, Spelling::Any, &CompileContext::built_in().meter()).unwrap(), ..self }
    }

    #[track_caller]
    fn verdicts<'t>(self, texts: impl IntoIterator<Item = &'t str>, expected: bool) -> Self {
        for text in texts {
            assert_eq!(reference::matches(&self.grammar, text), expected, "{text:?} under\n{}", self.source);
        }
        self
    }

    #[track_caller]
    fn accepts<'t>(self, texts: impl IntoIterator<Item = &'t str>) -> Self {
        self.verdicts(texts, true)
    }

    #[track_caller]
    fn rejects<'t>(self, texts: impl IntoIterator<Item = &'t str>) -> Self {
        self.verdicts(texts, false)
    }

    /// Each warning, as the source that it underlines and some of its words.
    #[track_caller]
    fn warns(self, expected: &[(&str, &str)]) -> Self {
        let warnings = self.grammar.warnings(self.source);
        assert_eq!(warnings.len(), expected.len(), "{warnings:#?}");
        for (warning, (underlined, words)) in warnings.iter().zip(expected) {
            assert_says(self.source, warning, underlined, words);
        }
        self
    }

    /// The expressions of the start rule that have no parts, with their source.
    fn leaves(&self) -> Vec<(&str, &ExprKind)> {
        let leaves = self.grammar.rule(self.grammar.start).body.walk().filter(|expr| expr.children().is_empty());
        leaves.map(|leaf| (&self.source[leaf.span.clone()], &leaf.kind)).collect()
    }
}

#[track_caller]
fn assert_says(source: &str, diagnostic: &Diagnostic, underlined: &str, words: &str) {
    assert!(diagnostic.to_string().contains(words), "{source}\n{diagnostic}");
    assert_eq!(&source[diagnostic.labels[0].location.span.clone()], underlined, "{diagnostic}");
}

#[track_caller]
fn refuses(source: &str, kind: CompileErrorKind, underlined: &str, words: &str) {
    let error = parse(source).expect_err(source);
    assert_says(source, error.diagnostic(), underlined, words);
    assert_eq!(error.kind(), kind, "{error}");
}

/// Holds the compiled grammar to these verdicts, and its masks along a walk to the slow truth.
#[track_caller]
fn follows(source: &str, accepted: &[&str], rejected: &[&str]) {
    let constraint = harness::grammar(source);
    composition::judges(&constraint, accepted, rejected);
    let text = harness::walk(&constraint, &harness::vocabulary(&[], &[]), &mut harness::Random(1), 8);
    assert!(constraint.matches(&text), "{} under\n{source}", text.escape_ascii());
}

fn examples() -> Vec<Value> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/grammars");
    let read = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    let cases: Vec<Value> = read("cases.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for case in &cases {
        assert_eq!(case["grammar"], read(case["id"].as_str().unwrap()), "the copy in cases.jsonl is stale");
    }
    cases
}

#[test]
fn the_examples_match_their_cases_however_they_were_saved() {
    for case in examples() {
        let texts = |key: &str| case[key].as_array().unwrap().iter().map(|text| text.as_str().unwrap());
        let source = case["grammar"].as_str().unwrap();
        for source in [source, &format!("\u{FEFF}{}", source.replace('\n', "\r\n"))] {
            check(source).accepts(texts("accept")).rejects(texts("reject")).warns(&[]);
        }
    }
}

#[test]
fn the_first_definition_decides_the_dialect() {
    check("# start: x\n\nroot\t::= \"a:\"").accepts(["a:"]);
    check("// root ::= x\nstart: \"::=\"").accepts(["::="]);
    check("%import common.INT\n?start: INT").accepts(["12"]);
    check("A.2: \"a\"\nstart: A").accepts(["a"]);
}

#[test]
fn what_is_no_grammar_is_named() {
    refuses(" # nothing\n", Malformed, "", "expected a rule, found the end");
    refuses("{\"type\": \"object\"}", Malformed, "{", "JSON Schema");
    refuses("<digit> ::= \"0\"", Malformed, "<", "without angle brackets");
    refuses("```\nroot ::= \"a\"\n```", Malformed, "`", "Markdown");
    refuses("root = \"a\"", Malformed, "=", "not defined with `=`");
    refuses("root := \"a\"", Malformed, ":=", "write `::=` for GBNF");
}

#[test]
fn errors_have_a_line_and_a_column_in_characters() {
    let error = parse("root ::= a\r\na ::= \"é\" )").unwrap_err();
    let location = &error.diagnostic().labels[0].location;
    assert_eq!((location.line, location.column), (2, 11));
}

#[test]
fn undefined_rules_are_named_with_a_guess() {
    refuses("root ::= nubmer\nnumber ::= [0-9]", Malformed, "nubmer", "did you mean `number`?");
    refuses("root ::= my_Rule\nmy-rule ::= [0-9]", Malformed, "my_Rule", "did you mean `my-rule`?");
    refuses("root ::= yes | no", Malformed, "yes", "nor is `no`");
    refuses("main ::= \"a\"", Malformed, "main", "no rule named `root`");
    refuses("main: \"a\"", Malformed, "main", "no rule named `start`");
}

#[test]
fn unreachable_and_never_ending_rules_are_named() {
    check("root ::= \"a\" | loop\nloop ::= \"(\" loop \")\"\nspare ::= other\nother ::= \"b\"").warns(&[
        ("loop", "`loop` can never end"),
        ("spare", "`spare` cannot be reached from `root`"),
        ("other", "`other` cannot be reached"),
    ]);
    check("root ::= loop* \"a\"\nloop ::= loop").accepts(["a"]).warns(&[("loop", "can never end")]);
    check("start: \"a\"\nWS: \" \"\n%ignore WS").warns(&[]);
    check("start: /a|[^\\s\\S]b|c[^\\s\\S]*/").accepts(["a", "c"]).warns(&[]);
    refuses("root ::= list\nlist ::= \"a\" list", Unsatisfiable, "root", "nor can `list`");
    refuses("root ::= [^\\x00-\\U0010FFFF]+", Unsatisfiable, "root", "no text matches");
}

#[test]
fn nesting_is_limited_before_the_stack_is() {
    let nested =
        |head: &str, open: &str, close: &str, depth| format!("{head}{}x{}", open.repeat(depth), close.repeat(depth));
    // The stack that WebAssembly has by default.
    let thread = std::thread::Builder::new().stack_size(1 << 20).spawn(move || {
        for head in ["x ::= \"x\"\nroot ::= ", "x: \"x\"\nt{a}: a\nstart: "] {
            check(&nested(head, "(x ", ")", MAX_DEPTH));
            for (open, close) in [("(", ")"), ("(x | x ", ")?")] {
                assert_eq!(parse(&nested(head, open, close, 100_000)).unwrap_err().kind(), TooLarge);
            }
            assert_eq!(parse(&nested(head, "(x | x ", ")?", MAX_DEPTH / 2)).unwrap_err().kind(), TooLarge);
        }
        for source in [
            nested("root ::= ", "", "?", 100_000),
            nested("start: ", "[", "]", 100_000),
            nested("start: ", "t{", "}", 100_000),
            nested("start: ", "~(", ")", 100_000),
            nested("start: x::", "not(", ")", 100_000),
            nested("start: /", "(", ")", 100_000) + "/",
            format!("start: \"a\"\n{}", "%extend start: \"b\"\n".repeat(100_000)),
        ] {
            assert_eq!(parse(&source).unwrap_err().kind(), TooLarge);
        }
        let chain: String = (0..50_000).map(|link| format!("T{link}: \"a\" T{}\n", link + 1)).collect();
        check(&format!("start: T0\n{chain}T50000: \"b\"")).warns(&[]);
    });
    thread.unwrap().join().unwrap();
}

#[test]
fn sizes_are_limited() {
    refuses(&format!("root ::= \"{}\"", "a".repeat(4 << 20)), TooLarge, "", "4 MiB");
    refuses("root ::= \"a\"{4294967296}", TooLarge, "4294967296", "past the limit");
    refuses(&format!("root ::= {}", ".".repeat(500_001)), TooLarge, ".", "500000 parts");
    for head in ["root ::= ", "start: "] {
        refuses(&format!("{head}{}", "|".repeat(500_001)), TooLarge, "", "500000 parts");
    }
    for (unit, count) in [(r"\w", 10_000), (r"(?i:[\S])", 200), ("a*?", 1000)] {
        let regex = format!("/{}/", unit.repeat(count));
        refuses(&format!("start: {regex}"), TooLarge, &regex, "500000 parts");
    }
    refuses("start: t{\"a\"}\nt{x}: x | t{t{x}}", TooLarge, "t{t{x}}", "templates expand");
}

#[test]
fn damaged_grammars_never_panic_and_errors_point_inside_them() {
    const SPLICES: &[&str] = &[
        "\"", "\\", "/", "(", ")", "[", "]", "{", "}", "<", ">", "|", "~", "..", "%", "\n", "é", "🌵", "\\u", "\\xé",
        "-", "^", "*?", "->", "::=", ":", "!", ",", "0", "%json", "\0", "(?", "\\p{", "&", "[lazy]", "(?=a)", "\\1",
        "(=", "::_", "%if ", "%lark {",
    ];
    let mut state = 1_u64;
    let mut below = move |bound: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (state >> 33) as usize % bound
    };
    for case in examples() {
        for _ in 0..3000 {
            let mut source = case["grammar"].as_str().unwrap().to_owned();
            for _ in 0..=below(3) {
                let start = source.floor_char_boundary(below(source.len()));
                let end = source.ceil_char_boundary(start + [0, 1, 5, 9999][below(4)]);
                source.replace_range(start..end, SPLICES[below(SPLICES.len())]);
            }
            let diagnostics = match parse(&source) {
                Ok(grammar) => grammar.warnings(&source),
                Err(error) => vec![error.diagnostic().clone()],
            };
            for diagnostic in diagnostics {
                assert!(source.get(diagnostic.labels[0].location.span.clone()).is_some(), "{source}\n{diagnostic}");
            }
        }
    }
}
