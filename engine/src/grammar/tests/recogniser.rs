//! Tokens, embedded schemas, large counts, and what a step costs.

use super::composition::{PAIR, judges};
use super::harness::{Random, allowed, grammar, token, vocabulary, walk};
use crate::matcher::Store;
use crate::{CompileErrorKind, Constraint, Guide, Source, Style};

/// The threads and items that reading `unit` makes, after it has been read `before` times.
fn work(constraint: &Constraint, unit: &str, before: usize) -> usize {
    let size = |store: &Store| store.grammar.size();
    let (machine, store) = (constraint.machine(), &mut Store::default());
    let start = machine.start(store);
    let state = machine.read(store, &start, unit.repeat(before).as_bytes()).unwrap();
    let earlier = size(store);
    machine.read(store, &state, unit.as_bytes()).unwrap();
    size(store) - earlier
}

#[test]
fn the_cost_of_a_step_does_not_grow_with_the_output() {
    const ITEM: &str = "item ::= [a-z]+ | \"(\" root \")\"";
    for (rules, unit) in [
        ("root ::= (item \",\")*", "ab,"),
        ("root ::= (item \",\"){0,100000}", "ab,"),
        ("root ::= root \",\" item | item", "ab,a"),
        ("root ::= item \",\" root | item", "ab,"),
        ("root ::= item rest | \"!\" rest\nrest ::= (\",\" root)?", "ab,"),
        ("root ::= list | \"!\" list\nlist ::= root \",\" item | item", "a,b"),
        ("root ::= root \"+\" root | \"-\" root | item", "a+-"),
        ("root ::= sum | product | item\nsum ::= root \"+\" root\nproduct ::= root \"*\" root", "a+b*"),
        ("root ::= (item* \" \"?)*", "ab "),
        ("root ::= item{1,100000}", "ab"),
        ("root ::= ([a-z]{1,100000} | \"<\" root)*", "ab"),
        ("root ::= item", "("),
    ] {
        let constraint = grammar(&format!("{rules}\n{ITEM}"));
        let (early, late) = (work(&constraint, unit, 20), work(&constraint, unit, 2000));
        assert!(late <= early, "{early} and then {late} under\n{rules}");
    }
}

#[test]
fn keeping_terminals_apart_adds_no_cost_that_grows_with_the_output() {
    for (rules, unit) in [
        ("start: (\"in\" | /[a-z]+/ | /[a-z]+/ \"(\" start \")\")*", "in a "),
        ("start: e\ne: e e | \"-\" | \"--\" | /[a-z]+/", "a-- "),
    ] {
        let constraint = grammar(&format!("{rules}\n%ignore \" \""));
        let (early, late) = (work(&constraint, unit, 20), work(&constraint, unit, 2000));
        assert!(late <= early, "{early} and then {late} under\n{rules}");
    }
}

#[test]
fn large_counts_are_exact() {
    for (source, unit) in [("root ::= [a-z]{3000,5000}", "a"), ("root ::= (\"ab\" | [a-z]+ \";\"){3000,5000}", "c;")] {
        let [short, least, most, long] = [2999, 3000, 5000, 5001].map(|count| unit.repeat(count));
        judges(&grammar(source), &[&least, &most], &[&short, &long]);
    }
    judges(&grammar("root ::= (\"a\"{0,4000000000}){0,4000000000} \"b\""), &["aab"], &["aa"]);
    let error = Constraint::compile(&Source::Grammar("root ::= (\"ab\"{9999}){9999}".into()), &Style::default());
    assert_eq!(error.unwrap_err().kind(), CompileErrorKind::TooLarge);
}

#[test]
fn a_long_run_of_characters_and_escapes_is_counted_exactly() {
    for (count, min, max) in [("{300,99999}", 300, 99_999), ("{0,76800}", 0, 76_800), ("{70000,}", 70_000, usize::MAX)]
    {
        let constraint = grammar(&format!("root ::= ([a-z] | \"<\" [ab]){count}"));
        let near = |bound: usize| bound.saturating_sub(1)..bound.saturating_add(2).min(100_001);
        for length in near(min).chain(near(max)).chain(near(512)) {
            let text: String = ["a", "<b"].into_iter().cycle().take(length).collect();
            let (machine, store) = (constraint.machine(), &mut Store::default());
            let start = machine.start(store);
            let matches = machine.read(store, &start, text.as_bytes()).is_ok_and(|end| machine.accepts(store, &end));
            assert_eq!(matches, (min..=max).contains(&length), "{length} of {count}");
        }
    }
}

#[test]
fn a_regular_part_whose_automaton_would_explode_stays_rules() {
    for source in ["root ::= [ab]* \"a\" [ab]{30}", "start: /[ab]*a[ab]{30}/"] {
        let constraint = grammar(source);
        judges(&constraint, &[&format!("bba{}", "b".repeat(30))], &[&format!("ba{}", "b".repeat(31))]);
        walk(&constraint, &vocabulary(&[], &[]), &mut Random(1), 30);
    }
}

#[test]
fn neither_long_chains_of_rules_nor_deep_outputs_use_the_stack() {
    let thread = std::thread::Builder::new().stack_size(1 << 20).spawn(|| {
        let vocabulary = vocabulary(&[], &[]);
        for link in ["\"a\" r{}", "r{} \"a\"", "r{} \"a\" | root \"b\""] {
            let rules = (0..5000).map(|at| format!("r{at} ::= {}\n", link.replace("{}", &(at + 1).to_string())));
            let constraint = grammar(&format!("root ::= r0\n{}r5000 ::= \"\"", rules.collect::<String>()));
            assert_eq!(Guide::new(&constraint, &vocabulary).unwrap().finishing_tokens().len(), 5000 / 8);
            judges(&constraint, &[&"a".repeat(5000)], &["a"]);
        }
        let nested = format!("root ::= {}x{}\nx ::= [ab]", "(x ".repeat(499), ")".repeat(499));
        judges(&grammar(&nested), &[&"a".repeat(500)], &["a"]);

        let mut guide = Guide::new(&grammar("root ::= \"(\" root? \")\""), &vocabulary).unwrap();
        let open = token(&vocabulary, "((");
        (0..50_000).for_each(|_| guide.advance(open).unwrap());
        assert_eq!(guide.finishing_tokens(), [token(&vocabulary, "))"); 50_000]);
    });
    thread.unwrap().join().unwrap();
}

#[test]
fn a_token_in_a_grammar_is_that_very_token() {
    let vocabulary = vocabulary(&[], &["<s>"]);
    let [open, close, special, a, ab] = ["<t>", "</t>", "<s>", "a", "ab"].map(|text| token(&vocabulary, text));
    let constraint = grammar(&format!("root ::= (<t> | <s>) (!</t>){{0,2}} </t> (<[{ab}]> | \"aa\") <end>"));
    let mut guide = Guide::new(&constraint, &vocabulary).unwrap();
    assert_eq!(allowed(&mut guide, &vocabulary), [open, special]);
    assert_eq!(guide.check_draft(&[open, ab, ab, ab]), 3);
    assert_eq!(guide.check_draft(&[open, special]), 1);
    assert_eq!(guide.check_draft(&[special, close, close]), 2);
    assert_eq!(guide.check_draft(&[special, close, a, token(&vocabulary, "b")]), 3);
    [open, a, close, ab].into_iter().for_each(|token| guide.advance(token).unwrap());
    assert!(guide.must_end());
    assert_eq!(guide.text(), b"<t>a</t>ab");

    let mixed = grammar("root ::= (<t> \"a\" | \"<t>b\" | \"a\" <s>? | !<t> \"é\")+");
    for constraint in [Constraint::sequence([mixed.clone(), mixed.clone()]), mixed, constraint] {
        (0..20).for_each(|seed| drop(walk(&constraint, &vocabulary, &mut Random(seed), 10)));
    }
}

#[test]
fn tokens_that_cannot_be_written_are_named() {
    let refusal = |source| Guide::new(&grammar(source), &vocabulary(b"x", &[])).unwrap_err().to_string();
    assert!(refusal("root ::= \"a\" | <typo>").contains("no token <typo>"));
    assert!(refusal("root ::= <[99999]>").contains("no token with the id 99999"));
    assert!(refusal("root ::= <end> \"a\"").contains("ends generation"));
    assert!(refusal("root ::= \"(\" root \")\" | \"x\"").contains("no tokens"));
}

#[test]
fn a_schema_is_a_terminal() {
    let constraint = grammar(&format!("start: (\"a\" %json {PAIR} | %json {{\"type\": \"integer\"}})+\n%ignore \" \""));
    judges(&constraint, &[r#"a {"a": "b"} 12 1a{"a":""}"#], &["a", "a{}", r#"a{"a":"bbbb"}"#]);
    (0..20).for_each(|seed| drop(walk(&constraint, &vocabulary(&[], &[]), &mut Random(seed), 20)));
}

#[test]
fn what_is_said_about_an_embedded_schema_points_into_the_grammar() {
    let source = "start: \"é\" x\nx: %json {\"minLength\": -1}";
    let error = Constraint::compile(&Source::Grammar(source.into()), &Style::default()).unwrap_err();
    let location = &error.diagnostic().labels[0].location;
    assert_eq!((location.line, location.pointer.as_deref()), (2, Some("/minLength")));
    assert!(source[location.span.clone()].ends_with("-1"), "{error}");

    let source = "start: x\nx: %json {\"type\": \"string\", \"minLenght\": 1}\nspare: \"a\"";
    let warnings = grammar(source).warnings();
    let underlined: Vec<_> = warnings.iter().map(|warning| &source[warning.labels[0].location.span.clone()]).collect();
    assert!(matches!(underlined[..], ["spare", keyword] if keyword.contains("minLenght")), "{underlined:?}");
}
