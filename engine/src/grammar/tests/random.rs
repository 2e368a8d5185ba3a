//! Seeded random grammars, against their definition and against the slow mask.

use super::harness::{Random, allowed, run_on, styled, texts, vocabulary, walk};
use super::{parse, reference};
use crate::{CompileErrorKind, Constraint, Guide, GuideError, Source, Style};

const RULES: usize = 4;

fn expression(random: &mut Random, is_lark: bool, depth: usize) -> String {
    let part = |random: &mut Random| expression(random, is_lark, depth - 1);
    match random.below(if depth == 0 { 3 } else { 9 }) {
        0 => format!("r{}", random.below(RULES)),
        1 => random.pick(&["\"a\"", "\"b\"", "\"ab\"", "\"é\"", "\" \"", "\"ba\"", "\"\""]).into(),
        2 if is_lark => random.pick(&["/[ab]+/", "/[^b]{1,3}/", "/a*/", "WORD", "/(ab|a)b?/", "/[a-z]{2,9}/"]).into(),
        2 => random.pick(&["[ab]", "[^b]", "[a-z]", "[aé]", "[a-z]+", "r1", "r2"]).into(),
        3 | 4 => format!("{} {}", part(random), part(random)),
        5 => format!("{} {} {}", part(random), part(random), part(random)),
        6 => format!("({} | {})", part(random), part(random)),
        7 => format!("({}){}", part(random), random.pick(&["*", "+", "?"])),
        _ => {
            let (min, more) = (random.below(3), random.pick(&[0, 1, 2, 200]));
            let count = if is_lark { format!("~{min}..{}", min + more) } else { format!("{{{min},{}}}", min + more) };
            format!("({}){count}", part(random))
        }
    }
}

fn source(random: &mut Random) -> String {
    let is_lark = random.below(3) == 0;
    let mut source = String::from(if is_lark { "start: r0\nWORD: \"a\" /[ab]/*\n" } else { "root ::= r0\n" });
    for rule in 0..RULES {
        let alternatives: Vec<String> = (0..=random.below(3)).map(|_| expression(random, is_lark, 2)).collect();
        source += &format!("r{rule}{} {}\n", if is_lark { ":" } else { " ::=" }, alternatives.join(" | "));
    }
    if is_lark && random.below(2) == 0 {
        source +=
            random.pick(&["%ignore \" \"\n", "%ignore / +/\n%ignore \"éb\"\n", "%ignore \" \"\n%ignore /é[ab]*/\n"]);
    }
    source
}

/// Those that some text matches.
fn grammars(seeds: std::ops::Range<u64>) -> impl Iterator<Item = (String, Constraint, Random)> {
    seeds.filter_map(|seed| {
        let mut random = Random(seed);
        let source = source(&mut random);
        match Constraint::compile(&Source::Grammar(source.clone()), &Style::default()) {
            Ok(constraint) => Some((source, constraint, random)),
            Err(error) if error.kind() == CompileErrorKind::Unsatisfiable => None,
            Err(error) => panic!("{source}\n{error}"),
        }
    })
}

#[test]
fn the_recogniser_matches_what_the_definition_does() {
    let (short, mut matched) = (texts(&["a", "b", "é", " "], 3), 0);
    for (source, constraint, mut random) in grammars(0..600) {
        let (tree, exact) = (parse(&source).unwrap(), styled(&source, &Style::exact()));
        let long: Vec<String> =
            (0..20).map(|_| (0..4 + random.below(4)).map(|_| random.pick(&["a", "a", "b", " "])).collect()).collect();
        for text in short.iter().chain(&long) {
            let matches = exact.check(text.as_bytes()).is_ok();
            assert_eq!(matches, reference::matches(&tree, text), "{text:?} under\n{source}");
            let is_allowed = constraint.check(text.as_bytes()).is_ok();
            assert!(is_allowed == matches || (matches && !tree.ignored.is_empty()), "{text:?} under\n{source}");
            matched += usize::from(matches);
        }
    }
    assert!(matched > 5_000, "only {matched} texts matched");
}

#[test]
fn masks_are_exact_and_have_no_dead_ends_whatever_the_vocabulary_lacks() {
    let vocabularies = [vocabulary(&[], &[]), vocabulary(b"b", &[]), vocabulary(b"\xA9 ", &[])];
    let mut walked = [0; 3];
    for (source, constraint, mut random) in grammars(1000..1500) {
        let tree = parse(&source).unwrap();
        for (vocabulary, walked) in vocabularies.iter().zip(&mut walked) {
            if let Err(GuideError::Unspellable { .. }) = Guide::new(&constraint, vocabulary) {
                continue;
            }
            let text = String::from_utf8(walk(&constraint, vocabulary, &mut random, 6)).unwrap();
            assert!(reference::matches(&tree, &text), "{text:?} under\n{source}");
            *walked += 1;
        }
    }
    assert!(walked[0] > walked[1] && walked[1] > 300 && walked[2] > 300, "{walked:?}");
}

#[test]
fn no_whitespace_style_makes_a_dead_end_or_a_text_outside_the_grammar() {
    let (vocabulary, mut walked) = (vocabulary(&[], &[]), 0);
    for (source, _, mut random) in grammars(2000..3500).filter(|grammar| grammar.0.contains("%ignore")) {
        let whitespace =
            random.pick(&["bounded", "bounded", "compact", "spaced", "any", "regex: {2}"]).parse().unwrap();
        let constraint = styled(&source, &Style { whitespace, ..Style::default() });
        let text = walk(&constraint, &vocabulary, &mut random, 8);
        assert!(styled(&source, &Style::exact()).matches(&text), "{} under\n{source}", text.escape_ascii());
        walked += 1;
    }
    assert!(walked > 150, "only {walked} grammars have %ignore");
}

#[test]
fn a_budget_masks_the_token_with_the_longest_ending_exactly_when_that_does_not_fit() {
    let (vocabulary, mut checked) = (vocabulary(&[], &[]), 0);
    for (source, constraint, mut random) in grammars(4000..4400) {
        let mut guide = Guide::new(&constraint, &vocabulary).unwrap();
        for _ in 0..5 {
            let mut tokens = allowed(&mut guide, &vocabulary);
            tokens.retain(|token| !vocabulary.end_tokens().contains(token));
            let owed = tokens.iter().map(|&token| {
                let mut fork = guide.clone();
                fork.advance(token).unwrap();
                (fork.finishing_tokens().len(), token)
            });
            let Some((most, worst)) = owed.max() else { break };
            let ending = guide.finishing_tokens();
            for budget in [most, most + 1].into_iter().filter(|&budget| budget >= ending.len()) {
                let mut fork = guide.clone();
                fork.set_budget(Some(budget)).unwrap();
                let fits = budget > most || ending.first() == Some(&worst);
                assert_eq!(
                    allowed(&mut fork, &vocabulary).contains(&worst),
                    fits,
                    "{worst} after {guide:?} under\n{source}"
                );
                run_on(&mut fork, &vocabulary, &mut random);
                assert!(fork.tokens().len() - usize::from(fork.has_ended()) <= guide.tokens().len() + budget);
                checked += 1;
            }
            guide.advance(if random.below(2) == 0 { worst } else { random.pick(&tokens) }).unwrap();
        }
    }
    assert!(checked > 1_000, "only {checked} budgets were checked");
}
