//! The vocabularies and the cases, as every contestant gets them.

use std::io::Read;

use bench_contestant::{Job, Kind, Tokens};
use railmask::cases::Case;
use railmask_engine::{Constraint, Guide, Source, Style, TokenId, TokenKind, Vocabulary};

use crate::Result;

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

fn public(name: &str) -> Result<Vec<u8>> {
    let path = railmask_test_data::path(name);
    Ok(std::fs::read(&path).map_err(|error| format!("{}: {error}; set RAILMASK_DATA", path.display()))?)
}

pub fn vocabulary(name: &str) -> Result<Vocabulary> {
    Ok(Vocabulary::from_tokenizer_json(&public(&format!("vocab/{name}.tokenizer.json"))?)?)
}

pub fn maskbench() -> Result<Vec<Case>> {
    let mut text = String::new();
    flate2::read::GzDecoder::new(&public("cases/maskbench.jsonl.gz")?[..]).read_to_string(&mut text)?;
    Ok(Case::parse_all(&text)?)
}

fn entries(vocabulary: &Vocabulary) -> impl Iterator<Item = (&[u8], TokenKind)> {
    (0..vocabulary.len() as TokenId).filter_map(|token| Some((vocabulary.bytes(token)?, vocabulary.kind(token)?)))
}

/// The vocabulary, and as many tokens again: each followed by one of the commoner ones. Texts are cut as before.
pub fn doubled(vocabulary: &Vocabulary) -> Result<Vocabulary> {
    let whole: Vec<&[u8]> = entries(vocabulary)
        .filter(|entry| entry.1 == TokenKind::Ordinary && str::from_utf8(entry.0).is_ok())
        .map(|entry| entry.0)
        .collect();
    let mut known: std::collections::HashSet<Vec<u8>> = entries(vocabulary).map(|entry| entry.0.to_vec()).collect();
    let pairs = (0..).map(|index: usize| [whole[index % whole.len()], whole[index * 7919 % 2003]].concat());
    let added =
        pairs.filter(|pair| known.insert(pair.clone())).take(vocabulary.len()).map(|pair| (pair, TokenKind::Ordinary));
    let original = vocabulary.clone();
    let tokens = entries(vocabulary).map(|(bytes, kind)| (bytes.to_vec(), kind)).chain(added);
    Ok(Vocabulary::new(tokens)?.with_tokenizer(move |text| original.tokenize(text).unwrap_or_default()))
}

pub fn tokens(vocabulary: &Vocabulary) -> Tokens {
    let bytes =
        entries(vocabulary).map(|(bytes, kind)| (kind == TokenKind::Ordinary).then(|| bytes.to_vec())).collect();
    Tokens { bytes, end: vocabulary.end_tokens()[0] }
}

/// In the default style, only the valid texts that keep to it are run.
pub fn jobs<'a>(cases: impl Iterator<Item = &'a Case>, vocabulary: &Vocabulary, kind: Kind) -> Vec<Job> {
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
        Job { id: case.id.clone(), kind, source: case.source.text().into_owned(), texts }
    };
    cases.map(job).collect()
}

/// The regexes above with random walks as their texts, or the example grammars with their own texts.
pub fn walked(kind: Kind, vocabulary: &Vocabulary) -> Result<Vec<Job>> {
    if kind == Kind::Grammar {
        let cases = Case::parse_all(include_str!("../../../examples/grammars/cases.jsonl"))?;
        let mut jobs = jobs(cases.iter(), vocabulary, kind);
        for job in &mut jobs {
            if let Some(plain) = PLAIN_GRAMMARS.iter().find(|plain| plain.0 == job.id) {
                job.source = plain.1.into();
            }
        }
        return Ok(jobs);
    }
    let job = |regex: &str| {
        let start = Guide::new(&Constraint::compile(&Source::Regex(regex.into()), &Style::default())?, vocabulary)?;
        let mut texts = Vec::new();
        for seed in 0..20 {
            let mut guide = start.clone();
            guide.random_walk(seed)?;
            texts.push((vocabulary.tokenize(guide.text())?, true));
        }
        Ok(Job { id: regex.into(), kind, source: regex.into(), texts })
    };
    REGEXES.into_iter().map(job).collect()
}
