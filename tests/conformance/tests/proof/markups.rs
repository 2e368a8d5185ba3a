//! The JSON that a markup's reader gives back, against the validator; and Python's literals and escaped grammars,
//! against the oracle.

use railmask_conformance::generate::Generator;
use railmask_conformance::oracle;
use railmask_conformance::validator::Validator;
use railmask_engine::{Compiler, Constraint, ConstraintSpec, Guide, Markup, Source, Style, Vocabulary};
use serde_json::{Value, json};

use crate::seeds;
use crate::structural_tags::{arguments, checked_walk, has_plain_keys, vocabulary};

const END: &str = "</c>";
const PYTHON_SAMPLE: &str = r#"[{'a': 'b"\'', "ab": True}, 'a\nb', None, 'é'],b='a', c="'")</c>"#;

/// The JSON of `text`, read a character at a time.
fn read(constraint: &Constraint, text: &str) -> String {
    let (mut reader, mut held, mut json) = (constraint.markup_reader(END).unwrap(), String::new(), String::new());
    for char in text.chars() {
        held.push(char);
        held.drain(..reader.read(&held, &mut json));
    }
    assert!(reader.is_over() && held == END, "{text:?} leaves {held:?}");
    json
}

fn followed_by_end(compiler: &Compiler, spec: ConstraintSpec, end: &str) -> Constraint {
    compiler.compile(&ConstraintSpec::sequence([spec, ConstraintSpec::marked(end)])).unwrap()
}

#[test]
fn what_a_markup_allows_is_read_back_as_valid_json() {
    let patterns = ["python:~<p={key}>^{value}^</p>", "<k>{key}</k>~<v>{value}</v>", "python:gemma"];
    let (compiler, mut judged) = (Compiler::default(), 0);
    for (index, markup) in (0..).zip(Markup::named().chain(patterns.map(|it| it.parse().unwrap()))) {
        let sample = json!({"a": "ab\n<é", "b": [1, "a", {"a": null}], "ab": true});
        let vocabulary = vocabulary(&[markup.write(&sample) + END, PYTHON_SAMPLE.into()], &[]);
        for seed in seeds(8).map(|seed| seed + (index << 32)) {
            let mut generator = Generator::new(seed);
            let schema = arguments(&mut generator, seed % 2 == 0).to_string();
            let spec = ConstraintSpec::in_markup(&schema, Style::exact(), markup.clone());
            let (Some(validator), Ok(alone)) = (Validator::new(&schema), compiler.compile(&spec)) else { continue };
            let (whole, context) = (followed_by_end(&compiler, spec, END), format!("{markup} {schema}"));
            let mut guide = Guide::new(&whole, &vocabulary).unwrap();
            guide.random_walk(seed).unwrap_or_else(|error| panic!("{context}\n{error}"));
            let mut texts = vec![oracle::finish(guide, &context)];
            texts.extend((seed % 4 == 1).then(|| checked_walk(&whole, &vocabulary, seed, &context)));
            for document in (0..6).map(|_| json!({"a": generator.document(2)})) {
                let is_writable = has_plain_keys(&document) && !document.to_string().contains('<');
                if is_writable && validator.judge(&document.to_string()) == Some(Ok(())) {
                    texts.push(markup.write(&document) + END);
                }
            }
            for text in texts {
                assert_eq!(whole.check(text.as_bytes()), Ok(()), "{context}\n{text}");
                let verdict = validator.judge(&read(&alone, &text));
                assert!(verdict.as_ref().is_none_or(Result::is_ok), "{context}\n{text}\n{verdict:?}");
                judged += u64::from(verdict.is_some());
            }
        }
    }
    assert!(judged > seeds(100).end, "{judged}");
}

/// Follows `text` a byte at a time, and holds each mask against the oracle and each ending against the constraint.
fn check_along(constraint: &Constraint, vocabulary: &Vocabulary, text: &str) {
    let mut guide = Guide::new(constraint, vocabulary).unwrap();
    for byte in text.bytes() {
        oracle::check_mask(&mut guide, vocabulary, &text);
        oracle::finish(guide.clone(), &text);
        guide.advance(vocabulary.tokenize(&[byte]).unwrap()[0]).unwrap_or_else(|_| panic!("{guide:?}"));
    }
    assert!(guide.is_complete(), "{text}");
}

#[test]
fn pythons_literals_mean_what_they_do_in_python() {
    let item = json!({"type": ["object", "string", "null"], "minLength": 1, "maxLength": 3});
    let schema =
        json!({"properties": {"a": {"items": item}, "b": {"enum": ["a", "a'\""]}, "c": {"pattern": "^['\"]+$"}}});
    let (compiler, spec) = (
        Compiler::default(),
        ConstraintSpec::in_markup(&schema.to_string(), Style::default(), "python".parse().unwrap()),
    );
    let (alone, whole) = (compiler.compile(&spec).unwrap(), followed_by_end(&compiler, spec, END));
    let vocabulary = vocabulary(&[PYTHON_SAMPLE.into(), r#"'a\'"', c='"\'\"')"#.into()], &[]);
    let cases = [
        (
            format!("(a={PYTHON_SAMPLE}"),
            json!({"a": [{"a": "b\"'", "ab": true}, "a\nb", null, "é"], "b": "a", "c": "'"}),
        ),
        (r#"(b='a\'"', c='"\'\"')</c>"#.into(), json!({"b": "a'\"", "c": "\"'\""})),
    ];
    for (text, value) in cases {
        check_along(&whole, &vocabulary, &text);
        assert_eq!(serde_json::from_str::<Value>(&read(&alone, &text)).unwrap(), value);
    }
    for text in ["(a=['abcd'])", "(a=[True])", "(a=['a\"])", "(a=[''])", r#"(c="\'")"#] {
        assert!(!alone.matches(text.as_bytes()), "{text}");
    }
}

#[test]
fn an_escaped_grammar_is_the_content_of_a_json_string() {
    let (compiler, text) = (Compiler::default(), r#"(\"a\\\né\u00e9\")\t""#);
    let vocabulary = vocabulary(&[text.into(), "(\"a\n".into()], &[]);
    let grammar = "start: \"(\" (start | STRING) \")\" \"\\t\"\nSTRING: /\"[^\"]*\"/";
    for source in [Source::Grammar(grammar.into()), Source::Regex(r#"\("[^"]{2,9}"\)\t"#.into())] {
        let plain = Constraint::compile(&source, &Style::default()).unwrap();
        let whole = followed_by_end(&compiler, ConstraintSpec::escaped(source, Style::default()), "\"");
        check_along(&whole, &vocabulary, text);
        for seed in seeds(6) {
            let written = checked_walk(&whole, &vocabulary, seed, text);
            assert!(
                plain.matches(serde_json::from_str::<String>(&format!("\"{written}")).unwrap().as_bytes()),
                "{written}"
            );
        }
    }
    let limited = Source::Grammar("start: word \"\\n\"\nword[max_tokens=2]: /[a\"]+é/".into());
    let whole = followed_by_end(&compiler, ConstraintSpec::escaped(limited, Style::default()), "\"");
    for seed in seeds(20) {
        let written = checked_walk(&whole, &vocabulary, seed, "max_tokens");
        assert!(serde_json::from_str::<String>(&format!("\"{written}")).unwrap().ends_with("é\n"), "{written}");
    }
    let with_schema = ConstraintSpec::escaped(Source::Grammar("start: %json {}".into()), Style::default());
    assert!(compiler.compile(&with_schema).unwrap_err().to_string().contains("inside a JSON string"));
}
