//! Long counts that overlap, whose automata are lazy, and patterns that a limited number of keys match. All are held
//! against the validator in both directions.

use fastrand::Rng;
use railmask_conformance::generate::regex;
use railmask_conformance::oracle;
use railmask_conformance::validator::Validator;
use railmask_engine::{CompileErrorKind, Constraint, Guide, Source, Style, Vocabulary};
use serde_json::{Map, Value, json};

/// Checks that the constraint and the validator agree on each text, and returns how many of them are valid.
#[track_caller]
fn agree(schema: &Value, constraint: Option<&Constraint>, texts: impl IntoIterator<Item = Value>) -> usize {
    let validator = Validator::new(&schema.to_string()).unwrap();
    let is_valid = |text: &String| {
        let is_valid = validator.judge(text) == Some(Ok(()));
        assert_eq!(constraint.is_some_and(|it| it.matches(text.as_bytes())), is_valid, "{schema} on {text}");
        is_valid
    };
    texts.into_iter().map(|text| text.to_string()).filter(is_valid).count()
}

/// Takes random tokens, holds each mask against the oracle, and returns the output that an ending makes of each prefix.
fn walk(constraint: &Constraint, vocabulary: &Vocabulary, rng: &mut Rng, steps: usize, schema: &Value) -> Vec<Value> {
    let mut guide = Guide::new(constraint, vocabulary).unwrap();
    let step = |_| {
        let allowed = oracle::check_mask(&mut guide, vocabulary, schema);
        let stays = |token: &&u32| !vocabulary.bytes(**token).unwrap().contains(&b'"');
        let staying: Vec<u32> = allowed.iter().filter(stays).copied().collect();
        guide.advance(rng.choice(if staying.is_empty() { allowed } else { staying }).unwrap()).unwrap();
        serde_json::from_str(&oracle::finish(guide.clone(), schema)).unwrap()
    };
    (0..steps).map(step).collect()
}

/// Patterns as authors write them, each with the pieces of a text and how often each may come.
const WRITTEN: &[(&str, &[(&str, usize)])] = &[
    (r"^.{1,256}:.{1,1024}$", &[("a", 128), (":", 128), (":", 1), ("b", 1024)]),
    (r"^(\w{1,20} ?){1,40}$", &[("a", 400), (" ", 1), ("b ", 20)]),
    (r"^(\d{1,10},?){3,100}$", &[("1", 500), ("2,", 50)]),
    (
        r"^arn:aws[^:]*:.{0,63}:.{0,63}:.{0,63}:.{1,1023}$",
        &[("arn:aws:", 1), ("s", 63), (":", 2), ("é", 63), (":", 1), ("x:", 511), ("y", 1)],
    ),
    (r"^[\w.%+-]{1,64}@[\w.-]{1,255}\.[a-zA-Z]{2,63}$", &[("a", 64), ("@", 1), ("b.c", 85), (".", 1), ("d", 63)]),
    (r"[\w.%+-]{2,64}@[\w.-]{1,255}\.[a-zA-Z]{2,63}", &[("a", 2), ("@", 1), ("b-1", 85), (".", 1), ("d", 2)]),
    (
        r"^https?://(www\.)?[-a-z0-9@:%._+~#=]{1,256}\.[a-z]{2,6}\b([-a-z0-9@:%_+.~#?&/=]{0,512})$",
        &[("http://", 1), ("www.", 1), ("a", 256), (".", 1), ("c", 6), ("/", 512)],
    ),
    (r"(?=^.{4,253}$)(^((?!-)[a-z0-9-]{1,63}(?<!-)\.)+[a-z]{2,63}$)", &[("a", 62), ("-", 1), ("b.", 64), ("c", 62)]),
    (r"^(?!.{256})(?=.{1,64}@)[a-z.@]+@[a-z]{2,200}$", &[("a", 64), ("@", 1), ("b", 190)]),
    (r"^(?=.*\d)(?=.{12,})[^!]{0,128}$", &[("a", 11), ("\n", 0), ("1", 1), ("b", 116)]),
];

#[test]
fn overlapping_counts_hold_at_their_bounds() {
    let vocabulary = oracle::awkward_vocabulary(&[]);
    for (seed, &(pattern, pieces)) in (0..).zip(WRITTEN) {
        let mut rng = Rng::with_seed(seed);
        let mut piece = |&(piece, most): &(&str, usize)| {
            piece.repeat(
                [most, most, most, most, most + 1, most.saturating_sub(1), most.min(2), most / 8][rng.usize(..8)],
            )
        };
        let texts: Vec<String> = (0..30).map(|_| pieces.iter().map(&mut piece).collect()).collect();
        let (whole, other) = (json!({"type": "string", "pattern": pattern}), json!({"pattern": "^[ah1].*[^y]$"}));
        let valid = agree(&whole, Some(&crate::schema(&whole, &Style::exact())), texts.iter().map(|it| json!(it)));
        assert!((1..texts.len()).contains(&valid), "{pattern} takes {valid} of its texts");
        for schema in [
            json!({"type": "string", "pattern": pattern, "minLength": 40, "maxLength": 200}),
            json!({"type": "string", "not": whole}),
            json!({"allOf": [whole, other]}),
        ] {
            let constraint = crate::schema(&schema, &Style::exact());
            let written = walk(&constraint, &vocabulary, &mut rng, 4, &schema);
            assert!(
                agree(&schema, Some(&constraint), written.into_iter().chain(texts.iter().map(|it| json!(it)))) >= 4
            );
        }
        let keys =
            json!({"patternProperties": {pattern: {"type": "null"}, "^!-\n": true}, "additionalProperties": false});
        let constraint = crate::schema(&keys, &Style::exact());
        assert_eq!(agree(&keys, Some(&constraint), texts.iter().map(|it| json!({it: null}))), valid);
    }
}

#[test]
fn lazy_automata_combine_as_whole_ones_do() {
    let (vocabulary, mut refused, mut unjudged) = (oracle::awkward_vocabulary(&[]), 0, 0);
    for seed in crate::seeds(120) {
        let mut rng = Rng::with_seed(seed);
        // The second alternative makes the automaton lazy, and leaves short texts to the first. There is no
        // lookaround, since the validator would then backtrack, and give up on these nested repeats.
        let mut lazy = |other: &str| {
            let counted = format!("(?:{}){{{},{}}}", regex(&mut rng, 2, false), rng.u32(..3), rng.u32(3..10));
            json!({"pattern": format!("^(?:{counted}{}|{other}{{1,30}}.{{1,30}}{other})$", regex(&mut rng, 3, false))})
        };
        let (a, b, small) = (lazy("y"), lazy("z"), json!({"pattern": regex(&mut rng, 3, false)}));
        let mut schema = match seed % 6 {
            0 => a,
            1 => json!({"not": a}),
            2 => json!({"allOf": [a, b]}),
            3 => json!({"anyOf": [a, b], "not": small}),
            4 => json!({"oneOf": [a, small]}),
            _ => json!({"anyOf": [{"not": a}, b], "allOf": [small]}),
        };
        schema["type"] = json!("string");
        if rng.bool() {
            let least = rng.u32(..6);
            (schema["minLength"], schema["maxLength"]) = (json!(least), json!(least + rng.u32(..4)));
        }
        // The validator's `\b` is Unicode, and that of ECMA-262 is ASCII.
        let schema: Value = serde_json::from_str(&schema.to_string().replace(r"\\b", "b")).unwrap();
        if Validator::new(&schema.to_string()).is_none() {
            unjudged += 1;
            continue;
        }
        let compiled = Constraint::compile(&Source::Schema(schema.to_string()), &Style::exact());
        if compiled.as_ref().is_err_and(|error| error.kind() != CompileErrorKind::Unsatisfiable) {
            refused += 1;
            continue;
        }
        let written = compiled.iter().flat_map(|it| walk(it, &vocabulary, &mut rng, 5, &schema)).collect::<Vec<_>>();
        assert_eq!(agree(&schema, compiled.as_ref().ok(), written.clone()), written.len());
        let text =
            |_| (0..rng.usize(..9)).map(|_| rng.choice("aaabb éyz".chars().collect::<Vec<_>>()).unwrap()).collect();
        agree(&schema, compiled.as_ref().ok(), (0..200).map(text).map(Value::String));
    }
    assert!(refused * 30 < crate::seeds(120).end, "{refused} schemas were refused");
    assert!(unjudged * 4 < crate::seeds(120).end, "the validator cannot read {unjudged} schemas");
}

#[test]
fn a_negated_rule_keeps_the_keys_that_it_needs() {
    let keys = |kind: &str| json!({"patternProperties": {"^[a-t]{2}$": {"not": {"type": kind}}}});
    // Some member is a string, and another is null.
    let schema = json!({
        "type": "object",
        "propertyNames": {"pattern": "^[a-t]{2}$"},
        "allOf": [{"not": keys("string")}, {"not": keys("null")}]
    });
    let constraint = crate::schema(&schema, &Style::exact());
    let names: Vec<String> = ('a'..='t').flat_map(|a| ('a'..='t').map(move |b| format!("{a}{b}"))).collect();
    let object = |values: &[Value]| -> Map<String, Value> {
        let numbers = std::iter::repeat_n(json!(1), names.len() - values.len());
        names.iter().cloned().zip(numbers.chain(values.iter().cloned())).collect()
    };
    let lasts = [json!([1, 1]), json!(["s", null]), json!([null, "s"]), json!(["s", "s"]), json!(["s", 1, null])];
    assert_eq!(agree(&schema, Some(&constraint), lasts.map(|it| object(it.as_array().unwrap()).into())), 3);

    let text = Value::from(object(&[json!("s"), json!(null)])).to_string();
    let before = &text[..text.find(r#""s""#).unwrap()];
    let allowed = ["1", "\"", "n"].map(|next| constraint.allows_prefix([before, next].concat().as_bytes()));
    assert_eq!(allowed, [false, true, true]);
    let vocabulary = oracle::awkward_vocabulary(&[]);
    for prefix in [before, &before[..before.len() - 8]] {
        let mut guide = Guide::new(&constraint, &vocabulary).unwrap();
        guide.advance_all(&vocabulary.tokenize(prefix.as_bytes()).unwrap()).unwrap();
        oracle::check_mask(&mut guide, &vocabulary, &schema);
        assert_eq!(agree(&schema, Some(&constraint), [oracle::finish(guide, &schema).parse().unwrap()]), 1);
    }

    let million = json!({"type": "object", "not": {"patternProperties": {"^[0-9]{6}$": {"type": "string"}}}});
    let constraint = crate::schema(&million, &Style::exact());
    let mut texts = walk(&constraint, &vocabulary, &mut Rng::with_seed(0), 6, &million);
    texts.extend([json!({"123456": 1}), json!({"123456": "a"}), json!({"12345": 1}), json!({})]);
    assert_eq!(agree(&million, Some(&constraint), texts), 7);
}

#[test]
fn punycode_is_allowed_where_it_is_known_to_be_valid() {
    let schema = json!({"type": "string", "format": "hostname"});
    let constraint = crate::schema(&schema, &Style::exact());
    let long = format!("xn--{}-8yf", "a".repeat(55));
    let names = ["xn--bcher-kva.example", "WWW.xn--mnchen-3ya.DE", "xn--strae-oqa.de", "xn--caf-crme-60a", &long];
    assert_eq!(agree(&schema, Some(&constraint), names.map(|name| json!(name))), names.len());

    // Each number that is allowed after a name is valid, and there is one for each letter in each place.
    let (validator, digits) = (Validator::new(&schema.to_string()).unwrap(), ('a'..='z').chain('0'..='9'));
    for name in ["a", "ab-cde", &"x".repeat(55)] {
        let mut texts = vec![format!("\"xn--{name}-")];
        for _ in 0..3 {
            texts = texts.iter().flat_map(|text| digits.clone().map(move |digit| format!("{text}{digit}"))).collect();
            texts.retain(|text| !text.ends_with(char::is_numeric) || text.len() < name.len() + 9);
        }
        texts.iter_mut().for_each(|text| text.push('"'));
        texts.retain(|text| constraint.matches(text.as_bytes()));
        assert_eq!(texts.len(), 32 * (name.len() + 1));
        assert!(texts.iter().all(|text| validator.judge(text) == Some(Ok(()))), "{name}");
    }

    let old = json!({"$schema": "http://json-schema.org/draft-04/schema#", "type": "string", "format": "hostname"});
    let names = ["xn--80ak6aa92e.xn--p1ai", "r3--sn-4g5.example", "xn--X", "xn--", "a..b"].map(|name| json!(name));
    assert_eq!(agree(&old, Some(&crate::schema(&old, &Style::exact())), names), 3);
}
