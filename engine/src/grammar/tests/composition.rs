//! Compositions, think blocks and their budgets.

use super::harness::{Random, allowed, compile, grammar, run_on, schema, texts, token, vocabulary, walk};
use crate::{CompileErrorKind, Constraint, Guide, GuideError, Source, Vocabulary};

pub const PAIR: &str = r#"{"type": "object", "properties": {"a": {"type": "string", "maxLength": 3}, "b": {"type": "integer"}},
    "required": ["a"]}"#;

#[track_caller]
pub fn judges(constraint: &Constraint, accepted: &[&str], rejected: &[&str]) {
    accepted.iter().for_each(|text| assert_eq!(constraint.check(text.as_bytes()), Ok(()), "{text}"));
    rejected.iter().for_each(|text| assert!(constraint.check(text.as_bytes()).is_err(), "{text}"));
}

fn regex(source: &str) -> Constraint {
    compile(Source::Regex(source.into()))
}

pub fn calls() -> Constraint {
    let named = |name, arguments| Constraint::sequence([Constraint::literal(name), schema(arguments)]);
    Constraint::text_with_calls("<c>", [named("", PAIR), named("n", r#"{"type": "integer"}"#)], "</c>").unwrap()
}

/// The markers as one ordinary token, as several, and as special tokens.
pub fn vocabularies() -> [(Vocabulary, [&'static str; 2]); 3] {
    let special = ["<s>", "</s>", "<c>", "</c>"];
    [
        (vocabulary(&[], &[]), ["<t>", "</t>"]),
        (vocabulary(b"\xA9", &[]), ["<think>", "</think>"]),
        (vocabulary(&[], &special), ["<s>", "</s>"]),
    ]
}

fn advance(guide: &mut Guide, vocabulary: &Vocabulary, marker: &str) {
    let tokens = vocabulary.special_token(marker).map(|token| vec![token]);
    for token in tokens.unwrap_or_else(|| vocabulary.tokenize(marker.as_bytes()).unwrap()) {
        guide.advance(token).unwrap();
    }
}

#[test]
fn parts_follow_alternate_and_repeat() {
    let number = schema(r#"{"type": "integer", "maximum": 20}"#);
    judges(&Constraint::sequence([number.clone(), number.clone()]), &["12", "2020", "1-3"], &["1", "2121", "1 2"]);
    judges(&Constraint::choice([number, regex("a+")]).unwrap(), &["7", "aa"], &["", "7a", "21"]);
    judges(&grammar("root ::= \"(\" root? \")\"").repeat(2, Some(3)).unwrap(), &["()(())"], &["()", "()()()()"]);
    judges(&regex("a?").repeat(4_000_000_000, None).unwrap(), &["", "aaa"], &["b"]);
    judges(&regex("a").repeat(0, Some(0)).unwrap(), &[""], &["a"]);
    judges(&Constraint::sequence([]), &[""], &["a"]);
    judges(&Constraint::literal(""), &[""], &["a"]);
}

#[test]
fn what_nothing_satisfies_is_refused() {
    assert_eq!(Constraint::choice([]).unwrap_err().kind(), CompileErrorKind::Unsatisfiable);
    assert_eq!(Constraint::text_with_calls("<", [], ">").unwrap_err().kind(), CompileErrorKind::Unsatisfiable);
    assert_eq!(regex("a").repeat(2, Some(1)).unwrap_err().kind(), CompileErrorKind::Unsatisfiable);
    assert_eq!(regex("a").repeat(u32::MAX, None).unwrap_err().kind(), CompileErrorKind::TooLarge);
    let error = Guide::new(&Constraint::special_token("<x>"), &vocabulary(&[], &[])).unwrap_err();
    assert!(error.to_string().contains("no token <x>"), "{error}");
}

#[test]
fn free_text_stops_at_the_first_marker_even_if_that_overlaps_itself() {
    for marker in ["a", "aab", "abab", "éaé"] {
        let (until, without) = (Constraint::text_until(marker), Constraint::text_without(marker));
        for text in texts(&["a", "b", "é"], 6) {
            let end = text.find(marker).map(|start| start + marker.len());
            assert_eq!(until.check(text.as_bytes()).is_ok(), end == Some(text.len()), "{text} until {marker}");
            assert_eq!(without.check(text.as_bytes()).is_ok(), end.is_none(), "{text} without {marker}");
        }
    }
}

#[test]
fn a_think_block_comes_before_the_answer() {
    let optional = Constraint::after_thinking(Some("<t>"), "</t>", regex("[0-9]"));
    judges(&optional, &["1", "<t></t>1", "<t>a </ b</t>\n\n1"], &["<t>1", " 1", "<t></t></t>1", "<t></t>      1"]);
    judges(&Constraint::after_thinking(None, "</t>", regex("[0-9]")), &["</t>1", "a 1</t>\n1"], &["1"]);
}

#[test]
fn a_think_block_cannot_pass_for_the_answer() {
    let long = Constraint::after_thinking(Some("<t>"), "</t>", regex(".{5,}"));
    judges(&long, &["<taaa", "a<t>a", "<t></t>aaaaa"], &["<t>aaaaa", "<t>aaaaa</t>a"]);
}

#[test]
fn line_breaks_may_come_before_a_think_block() {
    let long = Constraint::after_thinking(Some("<t>"), "</t>", regex("(?s).{5,}"));
    judges(&long, &["\n<t></t>aaaaa", "\n\n<t></t>aaaaa", "\naaaa"], &["\n<t>aaaaa", "\r\n<t>aaaaa"]);
    let digit = Constraint::after_thinking(Some("<t>"), "</t>", regex("[0-9]"));
    judges(&digit, &["\n<t></t>1"], &["\n1", "\n\n\n<t></t>1"]);
    let alike = Constraint::after_thinking(Some("<t>"), "</t>", Constraint::literal("\n<t>"));
    (0..4).for_each(|seed| drop(walk(&alike, &vocabulary(&[], &[]), &mut Random(seed), 8)));
}

#[test]
fn a_think_marker_may_be_several_special_tokens_and_text() {
    let vocabulary = vocabulary(&[], &["<s>", "</s>", "<c>"]);
    let constraint = Constraint::after_thinking(Some("<s>b"), "</s><c>b", regex("aaa"));
    (0..8).for_each(|seed| drop(walk(&constraint, &vocabulary, &mut Random(seed), 12)));
    let mut guide = Guide::new(&constraint, &vocabulary).unwrap();
    guide.set_think_budget(Some(2));
    ["<s>", "b"].iter().for_each(|text| advance(&mut guide, &vocabulary, text));
    assert_eq!(shares(&mut guide, &vocabulary), (2, 3));
    assert_eq!(guide.tokens()[4..7], ["</s>", "<c>", "b"].map(|text| token(&vocabulary, text)));
}

#[test]
fn a_think_block_takes_nothing_from_the_parts_around_it() {
    let thinking = || Constraint::after_thinking(Some("<t>"), "</t>", Constraint::literal("<t>"));
    judges(&Constraint::choice([regex("<t>b"), thinking()]).unwrap(), &["<t>b", "<t></t><t>"], &["<t>a"]);
    for constraint in [thinking(), Constraint::sequence([regex("a"), thinking()])] {
        (0..4).for_each(|seed| drop(walk(&constraint, &vocabulary(&[], &[]), &mut Random(seed), 8)));
    }
}

#[test]
fn think_markers_may_be_empty_or_alike() {
    let digit = |open, close| Constraint::after_thinking(Some(open), close, regex("[0-9]"));
    judges(&digit("", "</t>"), &["a</t>1"], &["1"]);
    judges(&digit("<t>", ""), &["1", "<t>1"], &["<t>a1"]);
    judges(&digit("aa", "aa"), &["aaaa1", "aaabaa1"], &["aaa1", "aaaaa1"]);
    judges(&digit("1", "\n"), &["2", "1\n\n1"], &["1"]);
    for constraint in [digit("", ""), digit("<t>", ""), digit("aa", "aa"), digit("1", "\n")] {
        (0..4).for_each(|seed| drop(walk(&constraint, &vocabulary(&[], &[]), &mut Random(seed), 8)));
    }
}

#[test]
fn each_call_is_under_its_own_schema() {
    judges(
        &calls(),
        &["", "a <c", r#"a<c>{"a":"b"}</c> b <c>n12</c>"#],
        &["<c>", "<c>12</c>", r#"<c>n{"a":"b"}</c>"#, r#"<c>{"a":"bbbb"}</c>"#, "<c>n1</c><c>"],
    );
}

#[test]
fn a_special_token_is_allowed_only_where_it_is_named_and_is_no_part_of_the_text() {
    let vocabulary = vocabulary(&[], &["<s>", "</s>"]);
    let [open, close] = ["<s>", "</s>"].map(|name| token(&vocabulary, name));
    let mut guide = Guide::new(&Constraint::after_thinking(Some("<s>"), "</s>", regex("ab")), &vocabulary).unwrap();
    assert!(guide.allows(open) && !guide.allows(close));
    for text in ["<s>", "é", "</s>", "ab"] {
        assert_eq!(allowed(&mut guide, &vocabulary).contains(&open), text == "<s>");
        guide.advance(token(&vocabulary, text)).unwrap();
    }
    assert!(guide.must_end());
    assert_eq!(guide.text(), "éab".as_bytes());

    let tagged = Constraint::sequence([Constraint::literal("ab"), Constraint::special_token("<s>")]);
    let mut guide = Guide::new(&tagged, &vocabulary).unwrap();
    guide.advance(token(&vocabulary, "ab")).unwrap();
    assert_eq!(guide.forced_tokens(), [open]);
}

pub fn samples([open, close]: [&str; 2]) -> Vec<Constraint> {
    let unique = schema(r#"{"type": "array", "items": {"enum": [1, 2, 12, "a"]}, "uniqueItems": true}"#);
    let nested = grammar("root ::= \"(\" root* \")\" | [a-z]+");
    vec![
        Constraint::after_thinking(Some(open), close, schema(PAIR)),
        Constraint::after_thinking(None, close, schema(PAIR)),
        Constraint::after_thinking(Some(open), close, calls()),
        Constraint::after_thinking(Some(open), close, regex("<[ts]>[^1]*|<think>")),
        calls(),
        Constraint::sequence([schema(r#"{"type": "number"}"#), regex("[0-9a],?"), schema(r#"{"minimum": 12}"#)]),
        Constraint::sequence([unique, regex(",?")]).repeat(1, Some(5)).unwrap(),
        Constraint::choice([nested, Constraint::marker(open), regex("[ab ]*")]).unwrap().repeat(2, None).unwrap(),
    ]
}

#[test]
fn masks_are_exact_across_the_seams() {
    for (vocabulary, markers) in vocabularies() {
        for constraint in samples(markers) {
            (0..12).for_each(|seed| drop(walk(&constraint, &vocabulary, &mut Random(seed), 25)));
        }
    }
}

#[test]
fn every_budget_from_the_least_up_is_kept() {
    let examples = super::examples().into_iter().map(|case| grammar(case["grammar"].as_str().unwrap()));
    let examples: Vec<_> = examples.collect();
    for (vocabulary, markers) in vocabularies() {
        for constraint in samples(markers).iter().chain(&examples) {
            let start = Guide::new(constraint, &vocabulary).unwrap();
            let least = start.clone().finishing_tokens().len();
            if let Some(budget) = least.checked_sub(1) {
                let refusal = GuideError::BudgetTooSmall { budget, needed: least };
                assert_eq!(start.clone().set_budget(Some(budget)), Err(refusal));
            }
            for budget in least..least + 40 {
                let mut guide = start.clone();
                guide.set_budget(Some(budget)).unwrap();
                run_on(&mut guide, &vocabulary, &mut Random(budget as u64));
                let spent = guide.tokens().len() - usize::from(guide.has_ended());
                assert!(guide.is_complete() && spent <= budget, "{guide:?} in {budget} under {constraint:?}");
            }
        }
    }
}

/// How many `a`s a model that writes nothing else gets into the think block and into the answer.
fn shares(guide: &mut Guide, vocabulary: &Vocabulary) -> (usize, usize) {
    let (a, mut mask, mut counts) = (token(vocabulary, "a"), vec![0; vocabulary.mask_words()], vec![0]);
    while !guide.must_end() {
        guide.fill_mask(&mut mask).unwrap();
        let pick = guide.pick(&mut mask, |_| Ok::<_, ()>(a)).unwrap();
        guide.advance(pick.token).unwrap();
        if pick.closes_thought {
            counts.resize(2, 0);
        }
        *counts.last_mut().unwrap() += usize::from(pick.token == a);
    }
    (counts[0], counts[1])
}

#[test]
fn a_think_block_cannot_use_up_the_answers_budget() {
    for (vocabulary, [open, close]) in vocabularies() {
        for (open, answer) in [(None, regex("a*")), (Some(open), regex("a*")), (Some(open), Constraint::text())] {
            let mut guide = Guide::new(&Constraint::after_thinking(open, close, answer), &vocabulary).unwrap();
            guide.set_budget(Some(100)).unwrap();
            advance(&mut guide, &vocabulary, open.unwrap_or_default());
            let (thought, answer) = shares(&mut guide, &vocabulary);
            assert!((45..=50).contains(&thought) && answer >= 35, "{thought} and {answer} with {close}");
        }
    }
}

#[test]
fn a_think_budget_works_with_or_without_a_budget_and_after_a_rollback() {
    for (vocabulary, [open, close]) in vocabularies() {
        for (budget, think_budget) in [(None, 0), (None, 7), (Some(100), 0), (Some(100), 70)] {
            let constraint = Constraint::after_thinking(Some(open), close, regex("aaa"));
            let mut guide = Guide::new(&constraint, &vocabulary).unwrap();
            guide.set_budget(budget).unwrap();
            guide.set_think_budget(Some(think_budget));
            advance(&mut guide, &vocabulary, open);
            let opened = guide.tokens().len();
            assert_eq!(guide.check_draft(&[token(&vocabulary, "a"); 80]), think_budget);
            assert_eq!(shares(&mut guide, &vocabulary), (think_budget, 3));
            guide.rollback(guide.tokens().len() - opened - think_budget / 2).unwrap();
            assert_eq!(shares(&mut guide, &vocabulary), (think_budget.div_ceil(2), 3));
        }
    }
}

#[test]
fn compositions_nest_without_using_the_stack() {
    let thread = std::thread::Builder::new().stack_size(256 << 10).spawn(|| {
        let a = regex("a");
        let deep = (0..400).fold(a.clone(), |inner, _| Constraint::sequence([inner, a.clone()]));
        let shared = (0..60).fold(regex("a?"), |inner, _| Constraint::choice([inner.clone(), inner]).unwrap());
        judges(&deep, &[&"a".repeat(401)], &[&"a".repeat(400)]);
        judges(&shared, &["", "a"], &["aa"]);
    });
    thread.unwrap().join().unwrap();
}
