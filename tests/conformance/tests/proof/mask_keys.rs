//! A mask is kept for the next state with the same mask key. Here many outputs go through one constraint, over so few
//! tokens that their keys often repeat, and each mask is held against the oracle.

use railmask_conformance::generate::Generator;
use railmask_conformance::oracle;
use railmask_engine::{Constraint, Guide, Source, Style, TokenId, TokenKind, Vocabulary};
use serde_json::{Value, json};

use crate::{schema, seeds};

/// What the walks write. The other bytes of JSON are tokens too, but are not taken.
const WRITTEN: [&str; 13] = ["{", "}", "[", "]", ",", ":", "\"", "a", "b", "1", "2", " ", "\":"];

/// Each list reaches in a way of its own, so that nothing else in it keeps a mask from being shared.
const REACHING: [&[&str]; 6] = [
    &["],", "},", "]]", "}}", "]}", "\",", "1,", "1}", "1]", ",\"", "aa", "  "],
    &["]]],", "}}},", "1,1,1", ",[],[]", "\":1,\"", ":1,", "111"],
    &["\"a\"", ",\"b\":", "},\"a\"", "\"\"", "],\"b\""],
    &["a\"", "b\":", "ab\""],
    &["\":1,\"a\"", "\":1,\"\"", "\":1,\"b", "b\":1,\"b\""],
    &["\"\\u0061\"", "\\u0062\""],
];

fn vocabulary(reaching: &[&str]) -> Vocabulary {
    let others = "\\-.03456789cdeflnrstu\n".split_inclusive(|_| true);
    let ordinary = WRITTEN.into_iter().chain(reaching.iter().copied()).chain(others);
    let tokens = ordinary.map(|token| (token, TokenKind::Ordinary)).chain([("</s>", TokenKind::End)]);
    Vocabulary::new(tokens.map(|(token, kind)| (token.as_bytes().to_vec(), kind))).unwrap()
}

fn check(constraint: &Constraint, context: &str, reaching: &[&str], walks: u64) {
    check_over(vocabulary(reaching), constraint, context, reaching, walks);
}

fn check_over(vocabulary: Vocabulary, constraint: &Constraint, context: &str, reaching: &[&str], walks: u64) {
    let mut random = Generator::new(walks).0;
    for _ in 0..walks {
        let mut guide = Guide::new(constraint, &vocabulary).unwrap();
        for _ in 0..40 {
            let mut allowed = oracle::check_mask(&mut guide, &vocabulary, &context);
            allowed.retain(|&token| token < (WRITTEN.len() + reaching.len()) as TokenId);
            // Strings stay short, so that keys repeat.
            let quote = allowed.iter().copied().find(|&token| vocabulary.bytes(token) == Some(b"\""));
            let Some(token) = quote.filter(|_| random.bool()).or_else(|| random.choice(allowed)) else { break };
            guide.advance(token).unwrap();
        }
    }
}

#[test]
fn outputs_share_a_mask_only_where_nothing_in_reach_differs() {
    let number = json!({"type": "integer", "minimum": 12, "maximum": 211});
    let list = |items| json!({"type": "array", "items": items, "minItems": 2, "maxItems": 3});
    let map = |values| json!({"type": "object", "additionalProperties": values});
    let one = json!({"const": 1});
    let schemas = [
        map(one.clone()),
        map(map(one.clone())),
        map(json!({"type": "array", "maxItems": 0})),
        json!({"type": "object", "additionalProperties": one, "minProperties": 2, "maxProperties": 3}),
        json!({"type": "object", "additionalProperties": one, "minProperties": 3}),
        json!({"type": "object", "additionalProperties": one, "propertyNames": {"pattern": "^[ab]{1,2}$"}}),
        json!({"type": "object", "additionalProperties": one, "propertyNames": {"maxLength": 1}}),
        json!({"type": "object", "properties": {"a": one, "ab": number, "b": list(one.clone())}, "required": ["b"]}),
        json!({"type": "object", "properties": {"a": one, "b": one, "ab": one}, "dependentRequired": {"a": ["ab"]}}),
        list(list(list(one.clone()))),
        json!({"type": "array", "items": {"type": "string", "minLength": 3}, "minItems": 3}),
        list(number.clone()),
        list(json!({"type": "string", "minLength": 1, "maxLength": 2})),
        list(json!({"enum": ["a", "ab", "bb", true]})),
        list(json!({"type": "string", "pattern": "^(ab)*$"})),
        json!({"type": "array", "items": {"enum": ["a", "b", "ab", "aa"]}, "uniqueItems": true}),
        json!({"type": "array", "prefixItems": [one, number], "items": map(one.clone())}),
        json!({"anyOf": [list(number), {"type": "array", "items": {"enum": [1, 12, "a"]}}]}),
    ];
    for (source, style) in schemas.iter().flat_map(|source| [(source, Style::exact()), (source, Style::default())]) {
        for reaching in REACHING {
            check(&schema(source, &style), &format!("{style:?} {source}"), reaching, 30);
        }
    }
}

#[test]
fn members_share_a_mask_only_where_no_token_can_tell_their_names_apart() {
    let (one, two) = (json!({"const": 1}), json!({"const": 2}));
    let reaching: [&[&str]; 9] = [
        &["1}", "1,", ",\"", ",\"1", "\":2}"],
        &["1,\"a", "1}"],
        &[", \"b"],
        &[",\"\\"],
        &[",\"\\n"],
        &[",\"\\u0061"],
        &[",\"\"", "\":1}"],
        &["\"a\":1", "\":1}"],
        &["b\":1", "\":2,\""],
    ];
    // With one name that is empty or needs an escape, `,"\` is allowed or not by whether the other has come.
    for names in [["a", "b", "ab"].as_slice(), &["", "a"], &["a", "\""], &["a", "\n", "b"]] {
        let properties = Value::from_iter(names.iter().map(|&name| (name, one.clone())));
        let object = json!({"type": "object", "properties": properties, "additionalProperties": false});
        for more in [
            json!({}),
            json!({"required": [names[1]]}),
            json!({"minProperties": 2}),
            json!({"patternProperties": {"^[12]": two}, "required": [names[0], "2"]}),
            json!({"additionalProperties": two}),
            json!({"additionalProperties": two, "minProperties": 2}),
            json!({"additionalProperties": two, "required": [names[1]]}),
        ] {
            let mut source = object.clone();
            source.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
            for style in [Style::exact(), Style::default()] {
                let context = format!("{style:?} {source}");
                reaching.iter().for_each(|reaching| check(&schema(&source, &style), &context, reaching, 20));
            }
        }
    }
}

#[test]
fn outputs_under_generated_schemas_share_only_right_masks() {
    for seed in seeds(300) {
        let source = Generator::new(seed).schema().to_string();
        let style = if seed % 5 == 0 { Style::default() } else { Style::exact() };
        if let Ok(constraint) = Constraint::compile(&Source::Schema(source.clone()), &style) {
            check(&constraint, &format!("seed {seed}: {source}"), REACHING[seed as usize % REACHING.len()], 12);
        }
    }
}

#[test]
fn the_splits_that_a_prepared_vocabulary_shares_give_right_masks() {
    let reaching = REACHING.concat();
    let prepared = vocabulary(&reaching);
    prepared.prepare();
    for seed in seeds(100) {
        let source = Generator::new(seed).schema().to_string();
        for style in [Style::default(), Style::exact()] {
            if let Ok(constraint) = Constraint::compile(&Source::Schema(source.clone()), &style) {
                check_over(prepared.clone(), &constraint, &format!("seed {seed}: {source}"), &reaching, 4);
            }
        }
    }
}

#[test]
fn a_schema_that_a_grammar_uses_twice_is_followed_by_what_each_place_allows() {
    let grammar = "start: value \"]\" | \"b\" value \",\" value \"1\"\n\
                   value: %json {\"anyOf\": [{\"const\": 1}, {\"type\": \"array\", \"maxItems\": 1}]}";
    let constraint = Constraint::compile(&Source::Grammar(grammar.into()), &Style::exact()).unwrap();
    REACHING.iter().for_each(|reaching| check(&constraint, grammar, reaching, 100));
}
