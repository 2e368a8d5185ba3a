//! A valid ending within every budget, under models that never want to stop.

use railmask_conformance::generate::Generator;
use railmask_conformance::validator::Validator;
use railmask_conformance::{data, oracle};
use railmask_engine::{Constraint, Guide, GuideError, Source, Style, TokenId, TokenKind, Vocabulary};
use serde_json::{Map, Value, json};

fn nested() -> [Value; 3] {
    let address = json!({
        "properties": {"street": {"type": "string", "minLength": 12}, "zip": {"type": "string", "pattern": "^[0-9]{5}$"}},
        "required": ["street", "zip"],
        "type": "object"
    });
    [
        json!({
            "type": "object",
            "properties": {"note": {"type": "string"}, "homes": {"type": "array", "items": address}, "day": {"type": "string", "format": "date"}},
            "required": ["day"]
        }),
        json!({
            "type": "object",
            "properties": {"value": {"type": "number"}, "children": {"type": "array", "items": {"$ref": "#"}, "maxItems": 3}},
            "required": ["value", "children"]
        }),
        json!({"type": "array", "uniqueItems": true, "minItems": 3, "contains": {"const": "end"}, "items": {"type": ["string", "array"]}}),
    ]
}

/// Takes the allowed token that has the most of the `liked` bytes and the fewest others, and an end token last of all.
fn stubborn<'a>(vocabulary: &'a Vocabulary, liked: &[u8]) -> impl Fn(&[u32]) -> Result<TokenId, ()> + use<'a> {
    let mut ranking: Vec<TokenId> = (0..vocabulary.len() as TokenId).collect();
    ranking.sort_by_key(|&token| {
        let score = |byte: &u8| {
            if liked.contains(byte) {
                -1
            } else if b"}]".contains(byte) {
                9
            } else {
                2
            }
        };
        (
            vocabulary.kind(token) == Some(TokenKind::End),
            vocabulary.bytes(token).unwrap().iter().map(score).sum::<i32>(),
        )
    });
    move |mask| ranking.iter().copied().find(|&token| oracle::is_set(mask, token)).ok_or(())
}

#[test]
fn budgets_from_the_least_upward_give_whole_documents() {
    let awkward = oracle::awkward_vocabulary(&[]);
    for (vocabulary, stride) in [(&awkward, 1)].into_iter().chain(data::mistral().map(|mistral| (mistral, 7))) {
        let models = [&b" \n"[..], b"0", b"[{,", b"\\u\xF0"].map(|liked| stubborn(vocabulary, liked));
        let mut mask = vec![0; vocabulary.mask_words()];
        for (schema, style) in
            nested().into_iter().flat_map(|schema| [(schema.clone(), Style::default()), (schema, Style::exact())])
        {
            let validator = Validator::new(&schema.to_string()).unwrap();
            let start = Guide::new(&crate::schema(&schema, &style), vocabulary).unwrap();
            let Err(GuideError::BudgetTooSmall { needed, .. }) = start.clone().set_budget(Some(0)) else {
                panic!("{schema} fits in nothing")
            };
            assert_eq!(
                start.clone().set_budget(Some(needed - 1)),
                Err(GuideError::BudgetTooSmall { budget: needed - 1, needed })
            );
            // Among unique items each token needs an ending of its own, so masks near the limit take milliseconds.
            let (stride, mut steered) = (if schema["uniqueItems"] == true { 9 * stride } else { stride }, 0);
            for (budget, model) in
                (needed..needed + 50).step_by(stride).flat_map(|budget| models.iter().map(move |model| (budget, model)))
            {
                let mut guide = start.clone();
                guide.set_budget(Some(budget)).unwrap();
                while !guide.must_end() {
                    guide.fill_mask(&mut mask).unwrap();
                    let pick = guide.pick(&mut mask, model).unwrap();
                    steered += usize::from(pick.steered);
                    guide.advance(pick.token).unwrap();
                    assert!(guide.tokens().len() <= budget, "{schema}: {guide:?} is over {budget}");
                }
                let text = str::from_utf8(guide.text()).unwrap();
                assert!(validator.judge(text).is_none_or(|verdict| verdict.is_ok()), "{schema} wrote {text}");
            }
            assert!(steered > 0, "no model tested the budget of {schema}");
        }
    }
}

#[test]
fn an_output_that_fits_is_never_steered() {
    let vocabulary = oracle::awkward_vocabulary(&[]);
    let mut guide = Guide::new(&crate::schema(&nested()[1], &Style::default()), &vocabulary).unwrap();
    let wanted = vocabulary.tokenize(br#"{"value":1,"children":[{"value":2.50,"children":[]}]}"#).unwrap();
    guide.set_budget(Some(wanted.len())).unwrap();
    assert_eq!(guide.check_draft(&wanted), wanted.len());
    guide.set_budget(Some(wanted.len() - 1)).unwrap();
    assert!(guide.check_draft(&wanted) < wanted.len());
    guide.set_budget(None).unwrap();
    assert_eq!(guide.check_draft(&wanted), wanted.len());
}

#[test]
fn a_rollback_gives_the_budget_back() {
    let vocabulary = oracle::awkward_vocabulary(&[]);
    let mut guide = Guide::new(&crate::schema(&nested()[0], &Style::default()), &vocabulary).unwrap();
    guide.set_budget(Some(40)).unwrap();
    for seed in 0..60 {
        guide.random_walk(seed).unwrap();
        assert!(guide.is_complete() && guide.tokens().len() <= 40, "{guide:?}");
        guide.rollback(seed as usize * 7 % (guide.tokens().len() + 1)).unwrap();
    }
}

/// A schema that owes hundreds of tokens after a few values of `first`.
fn owing_much(first: &Value) -> Value {
    let mut first = first.clone();
    first["$id"] = json!("urn:first");
    let value = json!({"$ref": "urn:first"});
    json!({
        "$defs": {"first": first},
        "type": "object",
        "properties": {"a": value, "b": value, "c": {"type": "array", "items": value, "minItems": 2}, "z": {"const": "~".repeat(400)}},
        "required": ["a", "c", "z"],
        "additionalProperties": value
    })
}

#[test]
fn a_long_ending_is_right_after_every_token() {
    let vocabulary = oracle::awkward_vocabulary(&[]);
    let generated = crate::seeds(300).map(|seed| Generator::new(seed).schema());
    let mut checked = 0;
    for (seed, schema) in (0..).zip(nested().into_iter().cycle().take(30).chain(generated)) {
        let source = Source::Schema(owing_much(&schema).to_string());
        let style = if seed % 2 == 0 { Style::default() } else { Style::exact() };
        let Ok(constraint) = Constraint::compile(&source, &style) else { continue };
        let mut guide = Guide::new(&constraint, &vocabulary).unwrap();
        let (walk, needed) = (guide.clone().random_walk(seed).unwrap(), guide.finishing_tokens().len());
        // Enough for the walk, or for some of it.
        let budget = needed + walk.len().saturating_sub(needed) / (1 + seed as usize % 3);
        guide.set_budget(Some(budget)).unwrap();
        for &token in walk.iter().take(60) {
            if !guide.fits(token) {
                break;
            }
            guide.advance(token).unwrap();
            let ending = guide.finishing_tokens();
            let rest = ending.iter().flat_map(|&token| vocabulary.bytes(token).unwrap());
            let text: Vec<u8> = guide.text().iter().chain(rest).copied().collect();
            assert!(constraint.check(&text).is_ok(), "{schema}: {guide:?} ends as {}", String::from_utf8_lossy(&text));
            assert!(guide.tokens().len() + ending.len() <= budget, "{schema}: {guide:?} is over {budget}");
            checked += 1;
        }
    }
    assert!(checked > 5_000, "only {checked} endings were checked");
}

#[test]
fn a_long_output_that_just_fits_is_not_steered() {
    let Some(vocabulary) = data::mistral() else { return };
    let members: Map<String, Value> = (0..300).map(|index| (format!("key{index}"), json!("some text"))).collect();
    let wide = json!({"additionalProperties": {"type": "string"}, "required": members.keys().collect::<Vec<_>>()});
    let deep = format!("{}{{}}{}", r#"{"next":"#.repeat(600), "}".repeat(600));
    for (schema, text) in [(wide, Value::from(members).to_string()), (json!({"type": "object"}), deep)] {
        let mut guide = Guide::new(&crate::schema(&schema, &Style::default()), vocabulary).unwrap();
        let wanted = vocabulary.tokenize(text.as_bytes()).unwrap();
        guide.set_budget(Some(wanted.len())).unwrap();
        assert_eq!(guide.check_draft(&wanted), wanted.len());
    }
}
