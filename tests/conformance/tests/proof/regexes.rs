//! Generated regexes, held against the `regex` crate, and generated patterns against the validator's.

use fastrand::Rng;
use railmask_conformance::generate::regex;
use railmask_conformance::validator::Validator;
use railmask_conformance::{data, oracle};
use railmask_engine::{Cause, CompileErrorKind, Constraint, Guide, GuideError, Source, Style, StyleOption};
use serde_json::json;

/// Every text of up to four of these characters, and some longer ones.
fn texts(rng: &mut Rng) -> Vec<String> {
    let chars = ['a', 'b', ' ', 'é'];
    let short = (0..=4).flat_map(|length| {
        (0..1 << (2 * length)).map(move |code: usize| (0..length).map(|at| chars[code >> (2 * at) & 3]).collect())
    });
    short
        .chain((0..40).map(|_| (0..rng.usize(5..14)).map(|_| chars[rng.usize(..4) * rng.usize(..4) / 3]).collect()))
        .collect()
}

#[test]
fn regexes_match_what_the_regex_crate_matches() {
    let vocabularies = [oracle::awkward_vocabulary(&[]), oracle::awkward_vocabulary(b"b\xC3")];
    for seed in crate::seeds(600) {
        let mut rng = Rng::with_seed(seed);
        let source = regex(&mut rng, 4, false);
        let reference = regex::Regex::new(&format!("^(?:{source})$")).unwrap();
        let compiled = Constraint::compile(&Source::Regex(source.clone()), &Style::default());
        assert!(
            compiled.as_ref().err().is_none_or(|error| error.kind() == CompileErrorKind::Unsatisfiable),
            "{source}"
        );
        let texts = texts(&mut rng);
        for text in &texts {
            let accepted = compiled.as_ref().is_ok_and(|constraint| constraint.check(text.as_bytes()).is_ok());
            assert_eq!(accepted, reference.is_match(text), "{source} on {text:?}");
        }
        let (Ok(constraint), vocabulary) = (compiled, &vocabularies[seed as usize % 2]) else { continue };
        let mut guide = match Guide::new(&constraint, vocabulary) {
            Err(GuideError::Unspellable { .. }) => {
                assert!(
                    texts.iter().all(|text| !reference.is_match(text) || text.contains(['b', 'é'])),
                    "{source} can be spelt"
                );
                continue;
            }
            guide => guide.unwrap(),
        };
        for _ in 0..6 {
            let token = rng.choice(oracle::check_mask(&mut guide, vocabulary, &source)).unwrap();
            guide.advance(token).unwrap();
            let text = oracle::finish(guide.clone(), &source);
            assert!(reference.is_match(&text), "{source} wrote {text:?}");
        }
    }
}

#[test]
fn patterns_with_lookaround_match_what_the_validator_matches() {
    let mut compared = 0;
    for seed in crate::seeds(600) {
        let mut rng = Rng::with_seed(seed);
        let schema =
            json!({"pattern": regex(&mut rng, 4, true), "minLength": rng.u32(..3), "maxLength": rng.u32(3..12)})
                .to_string();
        let Some(validator) = Validator::new(&schema) else { continue };
        let constraint = crate::schema(&schema, &Style::exact());
        for text in texts(&mut rng).into_iter().map(|text| json!(text).to_string()) {
            assert_eq!(
                constraint.check(text.as_bytes()).is_ok(),
                validator.judge(&text) == Some(Ok(())),
                "{schema} on {text}"
            );
        }
        compared += 1;
    }
    assert!(compared > 400, "the validator read only {compared} patterns");
}

#[test]
fn lookaround_means_the_same_in_a_regex_as_in_a_pattern() {
    let mut too_large = 0;
    for seed in crate::seeds(200) {
        let mut rng = Rng::with_seed(seed);
        let source = regex(&mut rng, 4, true);
        let whole = Constraint::compile(&Source::Regex(source.clone()), &Style::default());
        if whole.as_ref().is_err_and(|error| error.kind() == CompileErrorKind::TooLarge) {
            too_large += 1;
            continue;
        }
        let pattern = crate::schema(json!({"pattern": format!("^(?:{source})$")}), &Style::exact());
        for text in texts(&mut rng) {
            let accepted = whole.as_ref().is_ok_and(|whole| whole.check(text.as_bytes()).is_ok());
            assert_eq!(accepted, pattern.check(json!(text).to_string().as_bytes()).is_ok(), "{source} on {text:?}");
        }
    }
    assert!(too_large * 50 < crate::seeds(200).end, "{too_large} regexes were too large");
}

#[test]
fn by_default_a_digit_is_what_both_ascii_and_unicode_make_it() {
    // Each regex, whether it matches `7`, and whether it matches `٢` by default and under `--exact`.
    let cases = [
        (r"\d", true, false, true),
        (r"(?i)[\d.]", true, false, true),
        (r"[^\D]", true, false, true),
        (r"(?=\d).", true, false, true),
        (r"(?!\D).", true, false, true),
        (r".(?<=\d)", true, false, true),
        (r"(?!(?!\d)).", true, false, true),
        (r"\D", false, false, false),
        (r"[^\d]", false, false, false),
        (r"[\w--\d]", false, false, false),
        (r"(?!\d).", false, false, false),
        (r".(?<!\d)", false, false, false),
        (r"(?-u:\d)", true, false, false),
        (r"\p{Nd}", true, true, true),
        (r"\w", true, true, true),
        (r"[\d\D]", true, true, true),
        (r"[\d&&[^0-9]]", false, true, true),
    ];
    for (source, ascii, by_default, exact) in cases {
        let [plain, any] = [Style::default(), Style::exact()]
            .map(|style| Constraint::compile(&Source::Regex(source.into()), &style).unwrap());
        let verdicts = [&plain, &any].map(|constraint| ["7", "٢"].map(|text| constraint.matches(text.as_bytes())));
        assert_eq!(verdicts, [[ascii, by_default], [ascii, exact]], "{source}");
        let cause = plain.check("٢".as_bytes()).err().map(|rejection| rejection.cause);
        assert_eq!(cause == Some(Cause::Style { option: StyleOption::Spelling }), by_default != exact, "{source}");
    }
    let year = Constraint::compile(&Source::Regex(r"\d{4}".into()), &Style::default()).unwrap();
    assert_eq!(
        year.check("٢٠٢٤".as_bytes()).unwrap_err().message,
        "valid under the regex, but excluded by `--spelling plain`: `\\d` is 0 to 9, and `\\p{Nd}` asks for the digits \
         of every script"
    );
}

/// Only a large vocabulary is swept, and only there does one state take its short tokens from another.
#[test]
fn broad_patterns_equal_the_oracle_at_every_step_on_real_vocabularies() {
    let patterns = [
        r"(\S+\s+){0,14}\S+",
        r"[^\n]{5,40}\n[a-z ]{0,9}",
        r"\p{Lu}\p{Ll}+( \p{L}+){0,3}",
        r#"[^"\\]{3,30}\\.{2,6}"#,
        r".*[a-z0-9]{28}",
        r"[a-z ]+\.[0-9]{3}",
    ];
    for (vocabulary, steps) in [(data::mistral(), 16), (data::llama3(), 5)] {
        let Some(vocabulary) = vocabulary else { continue };
        for (seed, pattern) in (0..).zip(patterns) {
            let bounded = json!({"type": "string", "pattern": format!("^{pattern}$"), "maxLength": 60});
            let whole = Constraint::compile(&Source::Regex(pattern.into()), &Style::default()).unwrap();
            for constraint in [whole, crate::schema(bounded, &Style::exact())] {
                let (mut guide, mut rng) = (Guide::new(&constraint, vocabulary).unwrap(), Rng::with_seed(seed));
                for _ in 0..steps {
                    let token = rng.choice(oracle::check_mask(&mut guide, vocabulary, &pattern)).unwrap();
                    guide.advance(token).unwrap();
                }
            }
        }
    }
}

#[test]
fn a_regex_that_cannot_be_used_is_refused_at_its_place() {
    let cases = [
        (r"(?=a)(a+)\1", CompileErrorKind::Unenforceable, r"\1"),
        (r"(?<!a\b)b", CompileErrorKind::Unenforceable, r"\b"),
        (r"(?!b)[z-a]", CompileErrorKind::Malformed, "z-a"),
        (r"/^a+$/i", CompileErrorKind::Malformed, "/"),
        (r"a^b", CompileErrorKind::Unsatisfiable, "a^b"),
    ];
    for (source, kind, place) in cases {
        let error = Constraint::compile(&Source::Regex(source.into()), &Style::default()).unwrap_err();
        assert_eq!(
            (error.kind(), &source[error.diagnostic().labels[0].location.span.clone()]),
            (kind, place),
            "{error}"
        );
    }
}
