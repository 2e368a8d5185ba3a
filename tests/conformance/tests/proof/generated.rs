//! Generated schemas that mix all keywords, held against the validator in both directions and against the oracle.

use railmask_conformance::generate::Generator;
use railmask_conformance::oracle;
use railmask_conformance::validator::Validator;
use railmask_engine::{CompileErrorKind, Constraint, Guide, Source, Style};
use serde_json::{Value, json};

use crate::seeds;

fn styles() -> [Style; 3] {
    let mixed =
        Style { whitespace: "spaced".parse().unwrap(), extra_keys: "allow".parse().unwrap(), ..Style::default() };
    [Style::exact(), Style::default(), mixed]
}

#[test]
fn the_validator_and_the_engine_accept_the_same_documents() {
    let vocabulary = oracle::awkward_vocabulary(&[]);
    let (mut refused, mut verdicts) = (0, [0; 2]);
    for seed in seeds(3_000) {
        let mut generator = Generator::new(seed);
        let schema = generator.schema().to_string();
        let validator = Validator::new(&schema).unwrap();
        let mut documents: Vec<Value> = (0..20).map(|_| generator.document(2)).collect();
        let compiled = styles()
            .map(|style| Constraint::compile(&Source::Schema(schema.clone()), &style).map_err(|error| error.kind()));
        match &compiled[0] {
            Err(CompileErrorKind::Unenforceable | CompileErrorKind::TooLarge) => {
                refused += 1;
                continue;
            }
            Err(kind) => assert_eq!(*kind, CompileErrorKind::Unsatisfiable, "seed {seed}: {schema}"),
            Ok(_) => assert!(
                compiled.iter().all(|styled| !matches!(styled, Err(CompileErrorKind::Unsatisfiable))),
                "a style empties {schema}"
            ),
        }
        for (walk, constraint) in compiled.iter().flatten().flat_map(|constraint| [constraint; 2]).enumerate() {
            let mut guide = Guide::new(constraint, &vocabulary).unwrap();
            guide.random_walk(seed * 8 + walk as u64).unwrap_or_else(|error| panic!("seed {seed}: {schema}\n{error}"));
            let text = oracle::finish(guide, &schema);
            let Some(verdict) = validator.judge(&text) else { continue };
            assert_eq!(verdict, Ok(()), "seed {seed}: {schema}\nwrote {text}");
            let mut document: Value = serde_json::from_str(&text).unwrap();
            for _ in 0..5 {
                generator.mutate(&mut document);
                documents.push(document.clone());
            }
        }
        for text in documents.iter().map(Value::to_string) {
            let Some(verdict) = validator.judge(&text) else { continue };
            let accepted = compiled[0].as_ref().is_ok_and(|exact| exact.check(text.as_bytes()).is_ok());
            assert_eq!(accepted, verdict.is_ok(), "seed {seed}: {schema}\non {text}: {verdict:?}");
            verdicts[usize::from(accepted)] += 1;
        }
    }
    println!("{refused} schemas refused; {verdicts:?} documents rejected and accepted");
    assert!(refused * 25 < seeds(3_000).end, "{refused} schemas were refused");
    assert!(verdicts[1] * 6 > verdicts[0] && verdicts[0] * 6 > verdicts[1], "the documents are lopsided: {verdicts:?}");
}

#[test]
fn the_built_in_meta_schemas_allow_what_the_validators_do() {
    let keywords = "$schema $id id $ref $anchor $dynamicAnchor $dynamicRef $recursiveAnchor $recursiveRef $vocabulary \
        $comment $defs definitions title description default examples deprecated readOnly writeOnly type enum const \
        format pattern minLength maxLength minimum maximum exclusiveMinimum exclusiveMaximum multipleOf items \
        prefixItems additionalItems unevaluatedItems contains minContains maxContains minItems maxItems uniqueItems \
        properties patternProperties additionalProperties unevaluatedProperties propertyNames required minProperties \
        maxProperties dependencies dependentRequired dependentSchemas allOf anyOf oneOf not if then else contentSchema \
        contentEncoding contentMediaType";
    let values = json!([
        null, true, 0, -1, 2, 0.5, "a", "_a", "a:b", "a#b", "(", "a b", "null", [], ["a"], ["null"], ["null", "null"], [{}],
        [true], [{"type": 1}], {}, {"type": 1}, {"a": true}, {"a": {}}, {"a": []}, {"a": ["b"]}, {"a:b": true}, {"(": {}}
    ]);
    let mut faults = Vec::new();
    for draft in ["draft-04", "draft-06", "draft-07", "draft/2019-09", "draft/2020-12"] {
        let uri = format!("http{}://json-schema.org/{draft}/schema#", if draft.contains('/') { "s" } else { "" });
        let schema = json!({"$schema": uri, "$ref": uri}).to_string();
        let (validator, constraint) = (Validator::new(&schema).unwrap(), crate::schema(&schema, &Style::exact()));
        for keyword in keywords.split(' ') {
            for text in values.as_array().unwrap().iter().map(|value| json!({keyword: value}).to_string()) {
                if constraint.check(text.as_bytes()).is_ok() != validator.judge(&text).unwrap().is_ok() {
                    faults.push(format!("{draft} on {text}"));
                }
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn masks_equal_the_oracle_and_every_allowed_token_can_be_finished() {
    // The second has no tokens for a tab, nor for what starts `é` and `🌵`.
    let vocabularies = [oracle::awkward_vocabulary(&[]), oracle::awkward_vocabulary(b"\t\xC3\xF0")];
    for seed in seeds(600) {
        let mut generator = Generator::new(seed);
        let (schema, style) = (generator.schema().to_string(), &styles()[seed as usize % 3]);
        let Ok(constraint) = Constraint::compile(&Source::Schema(schema.clone()), style) else { continue };
        let (validator, vocabulary) = (Validator::new(&schema).unwrap(), &vocabularies[seed as usize % 2]);
        let context = format!("seed {seed}: {style:?} {schema}");
        let mut guide = Guide::new(&constraint, vocabulary).unwrap();
        for _ in 0..16 {
            let allowed = oracle::check_mask(&mut guide, vocabulary, &context);
            let mut forks = generator.0.choose_multiple(allowed, 4).into_iter().map(|token| {
                let mut fork = guide.clone();
                fork.advance(token).unwrap();
                let text = oracle::finish(fork.clone(), &context);
                assert!(validator.judge(&text).is_none_or(|verdict| verdict.is_ok()), "{context}\nwrote {text}");
                fork
            });
            let next = forks.by_ref().last().unwrap();
            // Half the steps follow a walk, which leaves a string sooner than a uniform choice does.
            match guide.clone().random_walk(generator.0.u64(..)).unwrap().first() {
                Some(&token) if generator.0.bool() => guide.advance(token).unwrap(),
                _ if next.has_ended() => break,
                _ => guide = next,
            }
        }
    }
}
