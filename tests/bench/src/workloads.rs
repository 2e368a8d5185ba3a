//! The jobs that the contestants get: schemas, regexes and grammars, with their texts as tokens.

use bench_contestant::{Job, Kind};
use railmask_engine::{Constraint, Guide, Source, Style, Vocabulary};

use crate::Result;
use crate::data::{Case, parse_cases};

/// Regexes of the kinds that people constrain a whole output with.
const REGEXES: [&str; 8] = [
    r"[0-9]{4}-[0-9]{2}-[0-9]{2}",
    r"[a-z0-9._%+-]+@[a-z0-9.-]+\.[a-z]{2,6}",
    r"(Yes|No), because [^\n]{20,200}\.",
    r"https?://[a-z0-9.-]+(/[A-Za-z0-9_.-]*){0,5}",
    r"(- [A-Z][^\n]{5,80}\n){3,6}",
    r"-?(0|[1-9][0-9]{0,8})(\.[0-9]{1,4})?",
    r"[A-Z][a-z]+( [a-z]+){4,20}[.!?]",
    r"\p{Lu}\p{Ll}+( \p{L}+){0,8}",
];

/// The peers read neither GBNF nor Lark's templates, so every contestant gets these examples in plain Lark.
const PLAIN_GRAMMARS: [(&str, &str); 3] = [
    ("arithmetic.gbnf", include_str!("../grammars/arithmetic.lark")),
    ("chess.gbnf", include_str!("../grammars/chess.lark")),
    ("sql.lark", include_str!("../grammars/sql.lark")),
];

/// Each with its grammar and its programs.
const LANGUAGES: [(&str, &str, [&str; 3]); 2] = [
    (
        "C",
        include_str!("../grammars/c.lark"),
        [
            include_str!("../programs/c/hash_table.c"),
            include_str!("../programs/c/calculator.c"),
            include_str!("../programs/c/statistics.c"),
        ],
    ),
    (
        "JavaScript",
        include_str!("../grammars/javascript.lark"),
        [
            include_str!("../programs/javascript/cache.js"),
            include_str!("../programs/javascript/client.js"),
            include_str!("../programs/javascript/markdown.js"),
        ],
    ),
];

/// In the default style, only the valid texts that keep to it are run.
pub fn jobs<'a>(cases: impl IntoIterator<Item = &'a Case>, vocabulary: &Vocabulary, kind: Kind) -> Vec<Job> {
    let job = |case: &Case| {
        let styled =
            (kind == Kind::StyledSchema).then(|| Constraint::compile(&case.source, &Style::default()).ok()).flatten();
        let valid = case
            .accept
            .iter()
            .filter(|text| styled.as_ref().is_none_or(|styled| styled.check(text.as_bytes()).is_ok()));
        let texts = valid.map(|text| (text, true)).chain(case.reject.iter().map(|text| (text, false)));
        let texts =
            texts.filter_map(|(text, is_valid)| Some((vocabulary.tokenize(text.as_bytes()).ok()?, is_valid))).collect();
        Job::new(case.id.clone(), kind, case.source.text().into_owned(), texts)
    };
    cases.into_iter().map(job).collect()
}

/// The schemas with the largest automata: ours, and all of MaskBench's that have `format: regex` or a Unicode class.
pub fn large_automata(maskbench: &[Case], vocabulary: &Vocabulary) -> Result<Vec<Job>> {
    let own = parse_cases(include_str!("../large_automata.jsonl"))?;
    let is_large = |case: &&Case| {
        let schema = case.source.text();
        [r#""format":"regex""#, r#""format": "regex""#, r"\\p{"].iter().any(|sign| schema.contains(sign))
    };
    Ok(jobs(own.iter().chain(maskbench.iter().filter(is_large)), vocabulary, Kind::Schema))
}

/// Their texts are random walks.
pub fn regexes(vocabulary: &Vocabulary) -> Result<Vec<Job>> {
    let job = |regex: &str| {
        let start = Guide::new(&Constraint::compile(&Source::Regex(regex.into()), &Style::default())?, vocabulary)?;
        let mut texts = Vec::new();
        for seed in 0..20 {
            let mut guide = start.clone();
            guide.random_walk(seed)?;
            texts.push((vocabulary.tokenize(guide.text())?, true));
        }
        Ok(Job::new(regex.into(), Kind::Regex, regex.into(), texts))
    };
    REGEXES.into_iter().map(job).collect()
}

/// The example grammars, with their own texts.
pub fn grammars(vocabulary: &Vocabulary) -> Result<Vec<Job>> {
    let cases = parse_cases(include_str!("../../../examples/grammars/cases.jsonl"))?;
    let mut jobs = jobs(&cases, vocabulary, Kind::Grammar);
    for job in &mut jobs {
        if let Some(plain) = PLAIN_GRAMMARS.iter().find(|plain| plain.0 == job.id) {
            job.source = plain.1.into();
        }
    }
    Ok(jobs)
}

/// The programming languages. The engines differ on ignored text after the last terminal, so the programs have none.
pub fn languages(vocabulary: &Vocabulary) -> Vec<Job> {
    let cases = LANGUAGES.map(|(name, grammar, programs)| Case {
        id: name.into(),
        source: Source::Grammar(grammar.into()),
        accept: programs.map(|program| program.trim_end().into()).into(),
        reject: Vec::new(),
    });
    jobs(&cases, vocabulary, Kind::Grammar)
}
