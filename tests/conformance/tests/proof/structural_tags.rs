//! Structural tags against the oracle, and arguments in every style against the validator.

use railmask_conformance::generate::Generator;
use railmask_conformance::markup::{self, STYLES};
use railmask_conformance::oracle;
use railmask_conformance::validator::Validator;
use railmask_engine::{
    CompileError, CompileErrorKind, Constraint, Guide, Source, Style, TokenId, TokenKind, Vocabulary,
};
use serde_json::{Value, json};

use crate::seeds;

const SPECIAL: [&str; 9] =
    ["<c>", "</c>", "<|\"|>", "<|open|>", "<|close|>", "<|sep|>", "｜DSML｜", "<arg_key>", "]<]minimax[>["];

fn compile(format: Value, style: &Style) -> Result<Constraint, CompileError> {
    Constraint::compile(&Source::StructuralTag(json!({"type": "structural_tag", "format": format}).to_string()), style)
}

/// Every byte but those `lacking`, special tokens for some delimiters, and tokens that cut across the `samples`.
pub fn vocabulary(samples: &[String], lacking: &[u8]) -> Vocabulary {
    let lengths = [2, 3, 5, 14, 30];
    let pieces = samples.iter().flat_map(|sample| lengths.iter().flat_map(|&length| sample.as_bytes().windows(length)));
    let mut tokens: Vec<Vec<u8>> = (0..=255).map(|byte| vec![byte]).chain(pieces.map(<[u8]>::to_vec)).collect();
    tokens.retain(|token| !token.iter().any(|byte| lacking.contains(byte)));
    tokens.sort();
    tokens.dedup();
    let special = SPECIAL.iter().map(|&name| (name.into(), TokenKind::Special));
    let ends = ["</s>", "<end>"].map(|name| (name.into(), TokenKind::End));
    Vocabulary::new(tokens.into_iter().map(|token| (token, TokenKind::Ordinary)).chain(special).chain(ends)).unwrap()
}

/// Walks under a tight budget, holds each mask against the oracle and each narrowed one against [`Guide::fits`], and
/// returns the output.
pub fn checked_walk(constraint: &Constraint, vocabulary: &Vocabulary, seed: u64, context: &str) -> String {
    let (mut guide, mut random) = (Guide::new(constraint, vocabulary).unwrap(), fastrand::Rng::with_seed(seed));
    let budget = guide.finishing_tokens().len() + random.usize(0..40);
    guide.set_budget(Some(budget)).unwrap();
    let mut mask = vec![0; vocabulary.mask_words()];
    while !guide.must_end() {
        let mut plain = guide.clone();
        plain.set_budget(None).unwrap();
        let mut allowed = oracle::check_mask(&mut plain, vocabulary, &context);
        let asked = random.u32(..vocabulary.len() as TokenId);
        assert_eq!(guide.why_not(asked).is_none(), allowed.contains(&asked), "{context}\n{asked} after {guide:?}");
        oracle::finish(plain, &context);

        guide.fill_mask(&mut mask).unwrap();
        for token in (0..8).map(|_| allowed[random.usize(..allowed.len())]) {
            assert!(!oracle::is_set(&mask, token) || guide.fits(token), "{context}\n{token} after {guide:?}");
        }
        allowed.retain(|&token| oracle::is_set(&mask, token));
        // Most tokens are single bytes, and an end token would stop most walks early.
        let is_rare = |token: &TokenId| vocabulary.bytes(*token).unwrap().len() > 1;
        let goes_on = |token: &TokenId| vocabulary.kind(*token) != Some(TokenKind::End);
        for (keep, tenths) in [(&goes_on as &dyn Fn(&TokenId) -> bool, 9), (&is_rare, 7)] {
            if random.u8(..10) < tenths && allowed.iter().any(keep) {
                allowed.retain(keep);
            }
        }
        guide.advance(allowed[random.usize(..allowed.len())]).unwrap();
        assert!(guide.tokens().len() - usize::from(guide.has_ended()) <= budget, "{context}\n{guide:?}");
    }
    oracle::finish(guide, &context)
}

/// A random format of any kind.
fn format(random: &mut fastrand::Rng, depth: u32) -> Value {
    let text =
        |random: &mut fastrand::Rng| random.choice(["a", "ab", "aa", "é", "<c>", "</c>", "<c>a", "b<end>"]).unwrap();
    let tags = |random: &mut fastrand::Rng, begins: [Value; 2]| {
        begins.map(|begin| json!({"begin": begin, "content": format(random, depth - 1), "end": [text(random), "</c>"]}))
    };
    let token = |name: &str| json!({"type": "token", "token": name});
    let (first, second) = (random.bool(), random.bool());
    match random.u8(..if depth == 0 { 9 } else { 21 }) {
        0 => json!({"type": "const_string", "value": text(random)}),
        1 => json!({"type": "regex", "pattern": "[ab]{1,3}"}),
        2 => json!({"type": "grammar", "grammar": "root ::= \"a\" root \"b\" | \"\""}),
        3 => {
            json!({"type": "any_text", "excludes": [text(random)], "max_chars": first.then_some(4), "max_tokens": second.then_some(2)})
        }
        4 => json!({"type": "json_schema", "json_schema": {"type": ["integer", "array"], "maxItems": 1}}),
        5 => json!({"type": "qwen_xml_parameter", "json_schema": {"properties": {"a": {}}}}),
        6 => token(if first { "<c>" } else { "ab" }),
        7 => json!({"type": "exclude_token", "exclude_tokens": ["ab", 3]}),
        8 => json!({"type": "any_tokens", "exclude_tokens": ["a"], "max_tokens": first.then_some(3)}),
        9 | 10 => {
            let elements = [format(random, depth - 1), format(random, depth - 1)];
            json!({"type": if first { "sequence" } else { "or" }, "elements": elements})
        }
        11 | 12 => json!({"type": random.choice(["optional", "plus", "star"]), "content": format(random, depth - 1)}),
        13 => {
            json!({"type": "repeat", "min": 1, "max": if first { 2 } else { -1 }, "content": format(random, depth - 1)})
        }
        14 => json!({"type": "tag", "begin": text(random), "content": format(random, depth - 1), "end": text(random)}),
        15 | 16 => json!({
            "type": "triggered_tags", "triggers": ["<c", "aa"], "tags": tags(random, [json!("<c>"), json!("aab")]),
            "at_least_one": first, "stop_after_first": second,
        }),
        17 => json!({
            "type": "tags_with_separator", "separator": text(random), "tags": tags(random, [json!("<c>a"), json!("<c>b")]),
            "at_least_one": first, "stop_after_first": second,
        }),
        18 => json!({"type": "dispatch", "rules": [[text(random), format(random, depth - 1)]], "loop": first}),
        19 => json!({"type": "token_dispatch", "rules": [["<c>", format(random, depth - 1)]], "loop": first}),
        _ => json!({
            "type": "token_triggered_tags", "trigger_tokens": ["<c>", "ab"], "tags": tags(random, [token("<c>"), token("ab")]),
            "at_least_one": first, "stop_after_first": second,
        }),
    }
}

#[test]
fn the_masks_of_every_kind_of_format_are_the_oracles() {
    let samples = ["aab<c>ab</c>é<c>a[1]</c>baaéa", "b<c>b<parameter=a>\n1\n</parameter></c>b<end>"].map(String::from);
    let vocabulary = vocabulary(&samples, &[]);
    for seed in seeds(150) {
        let format = format(&mut fastrand::Rng::with_seed(seed), 2);
        let (constraint, context) = (compile(format.clone(), &Style::default()).unwrap(), format.to_string());
        let text = checked_walk(&constraint, &vocabulary, seed, &context);
        assert!(
            context.contains("token\"") || context.contains("token_") || constraint.matches(text.as_bytes()),
            "{context}\n{text}"
        );
    }
}

/// A schema of arguments: a generated one for the whole, or for one of them.
pub fn arguments(generator: &mut Generator, is_whole: bool) -> Value {
    let mut schema = generator.schema();
    if let Some(keywords) = schema.as_object_mut() {
        keywords.insert("$id".into(), "https://example.com/a".into());
        keywords.retain(|keyword, _| !is_whole || keyword != "type");
    }
    if is_whole { schema } else { json!({"properties": {"a": schema, "b": {"type": "string"}}, "required": ["a"]}) }
}

/// Whether each key is one that every style can write.
pub fn has_plain_keys(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().all(has_plain_keys),
        Value::Object(members) => members
            .iter()
            .all(|(key, value)| !key.is_empty() && key.chars().all(char::is_alphanumeric) && has_plain_keys(value)),
        _ => true,
    }
}

#[test]
fn all_of_json_schema_holds_in_every_style() {
    let sample = json!({"a": "ab\n<é", "b": [1, 12, "a", "a", {"a": null}], "ab": {"b": true, "c": "\""}, "c": -2.5});
    for (index, style) in (0..).zip(STYLES) {
        let samples = [markup::write(style, &sample) + "</c>", "a\n</parameter>b\n\n<".into()];
        let vocabularies = [vocabulary(&samples, &[]), vocabulary(&samples, b"\x00\t\xC3")];
        let (mut compiled, mut accepted) = (0, 0);
        for seed in seeds(30).map(|seed| seed + (index << 32)) {
            let mut generator = Generator::new(seed);
            let schema = arguments(&mut generator, seed % 2 == 0);
            let Some(validator) = Validator::new(&schema.to_string()) else { continue };
            let content = json!({"type": "json_schema", "style": style, "json_schema": schema});
            let (tag, context) =
                (json!({"type": "tag", "begin": "", "content": content, "end": "</c>"}), content.to_string());
            let spaced = Style { whitespace: "spaced".parse().unwrap(), ..Style::default() };
            let narrow = if seed % 3 == 0 { spaced } else { Style::default() };
            let constraints = match [Style::exact(), narrow].map(|style| compile(tag.clone(), &style)) {
                [Ok(exact), Ok(narrow)] => [exact, narrow],
                [Err(error), _] | [_, Err(error)] => {
                    assert_ne!(error.kind(), CompileErrorKind::Malformed, "{context}\n{error}");
                    continue;
                }
            };
            compiled += 1;
            // Whether some reading of a text is valid. `None` if that cannot be judged.
            let is_valid = |text: &str| {
                let verdicts =
                    markup::read(style, text)?.iter().map(|json| validator.judge(json)).collect::<Option<Vec<_>>>()?;
                Some(verdicts.iter().any(Result::is_ok))
            };
            let mut documents = Vec::from_iter((0..6).map(|_| json!({"a": generator.document(2)})));
            for (constraint, vocabulary) in constraints.iter().zip(&vocabularies) {
                // The second vocabulary cannot write every schema.
                let Ok(mut guide) = Guide::new(constraint, vocabulary) else { continue };
                guide.random_walk(seed).unwrap_or_else(|error| panic!("{context}\n{error}"));
                let checked = (seed % 5 < 2).then(|| checked_walk(constraint, vocabulary, seed, &context));
                for text in checked.into_iter().chain([oracle::finish(guide, &context)]) {
                    let text = text.strip_suffix("</c>").unwrap();
                    assert_ne!(is_valid(text), Some(false), "{context}\nwrote {text}");
                    let read = markup::read(style, text).into_iter().flatten().take(2);
                    documents.extend(read.filter_map(|json| serde_json::from_str(&json).ok()));
                }
            }
            for mut document in documents {
                if seed % 4 == 0 {
                    generator.mutate(&mut document);
                }
                let is_writable =
                    document.is_object() && has_plain_keys(&document) && !document.to_string().contains('<');
                let Some(text) = is_writable.then(|| markup::write(style, &document)) else { continue };
                let Some(is_valid) = is_valid(&text) else { continue };
                let verdict = constraints[0].check((text.clone() + "</c>").as_bytes());
                assert_eq!(verdict.is_ok(), is_valid, "{context}\non {text}\n{verdict:?}");
                accepted += u64::from(is_valid);
            }
        }
        assert!(
            compiled * 5 > seeds(30).end && accepted > 2 * compiled,
            "{style}: {compiled} schemas, {accepted} texts"
        );
    }
}

#[test]
fn a_damaged_tag_is_refused_with_its_place_or_can_be_walked() {
    let (vocabulary, mut refused) = (vocabulary(&["ab".into()], &[]), 0);
    for seed in seeds(1_000) {
        let mut format = format(&mut fastrand::Rng::with_seed(seed), 2);
        Generator::new(seed).mutate(&mut format);
        match compile(format.clone(), &Style::default()) {
            Ok(constraint) => {
                let Ok(mut guide) = Guide::new(&constraint, &vocabulary) else { continue };
                guide.random_walk(seed).unwrap_or_else(|error| panic!("{format}\n{error}"));
                assert!(!guide.position().expected.is_empty() && !guide.graph().nodes.is_empty(), "{format}");
            }
            Err(error) => {
                let pointer = error.diagnostic().labels[0].location.pointer.as_deref();
                assert!(json!({"format": format}).pointer(pointer.unwrap()).is_some(), "{format}\n{error}");
                refused += 1;
            }
        }
    }
    assert!((seeds(100).end..seeds(950).end).contains(&refused), "{refused} tags were refused");
}
