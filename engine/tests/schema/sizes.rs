//! Large schemas and outputs work, and those past a limit are refused by name, without overflowing the stack.

use railmask_engine::{CompileErrorKind, Constraint, Source, Style};
use serde_json::{Map, Value, json};

use crate::{check, compile, styled};

#[test]
fn fifty_thousand_enum_values() {
    let names: Vec<_> = (0..50_000).map(|index| format!("value {index}")).collect();
    check(json!({"enum": names})).accepts([r#""value 49999""#]).stops([r#""value 50000"#]);
    styled(json!({"enum": (0..50_000).map(|index| 3 * index).collect::<Vec<_>>()}))
        .accepts(["149997"])
        .stops(["149998"]);
}

#[test]
fn five_thousand_properties_and_a_thousand_branches() {
    let properties: Map<String, Value> =
        (0..5_000).map(|index| (format!("key{index}"), json!({"type": "integer", "minimum": index}))).collect();
    let schema =
        styled(json!({"type": "object", "required": properties.keys().collect::<Vec<_>>(), "properties": properties}));
    assert!(schema.ending("").ends_with(r#","key4999":4999}"#));

    let branch = |index| json!({"type": "object", "properties": {"kind": {"const": format!("k{index}")}, "size": {"const": index}}, "required": ["kind"]});
    check(json!({"oneOf": (0..1_000).map(branch).collect::<Vec<_>>()}))
        .accepts([r#"{"size":999,"kind":"k999"}"#])
        .stops([r#"{"size":999,"kind":"k1"#]);
}

#[test]
fn five_thousand_optional_properties_in_reverse() {
    let mut keys: Vec<_> = (0..5_000).map(|index| format!("key{index}")).chain(["last".into()]).collect();
    let properties: Map<String, Value> = keys.iter().map(|key| (key.clone(), json!({"type": "null"}))).collect();
    keys.swap(2_500, 5_000);
    keys[..2_500].reverse();
    let members: Map<String, Value> = keys.into_iter().map(|key| (key, Value::Null)).collect();
    styled(json!({"properties": properties, "required": ["last"]})).accepts([Value::Object(members).to_string()]);
}

#[test]
fn a_thousand_levels_of_schema_and_of_output() {
    let nested = format!("{}true{}", r#"{"type": "array", "minItems": 1, "items": "#.repeat(1_000), "}".repeat(1_000));
    assert_eq!(check(nested).ending(""), format!("{}0{}", "[".repeat(1_000), "]".repeat(1_000)));
    let deep = format!("{}{}", "[".repeat(20_000), "]".repeat(20_000));
    check(json!({"uniqueItems": true})).accepts([format!("[{deep},1]")]).rejects([format!("[{deep},{deep}]")]);
}

#[test]
fn large_counts_are_registers() {
    assert_eq!(check(json!({"type": "string", "pattern": "^[a-z]{100000,200000}$"})).ending("").len(), 100_002);
    assert_eq!(check(json!({"type": "array", "minItems": 100_000})).ending("").len(), 200_001);
    check(r#"{"maxLength": 1e30, "maxItems": 9007199254740991}"#).accepts([r#""a""#, "[1]"]);
}

#[test]
fn hundreds_of_unique_items() {
    let schema =
        check(json!({"type": "array", "uniqueItems": true, "minItems": 500, "items": {"type": ["integer", "string"]}}));
    assert_eq!(schema.ending("[12,13").matches(',').count(), 498);
}

#[test]
fn the_deepest_sources_fit_the_stack_of_webassembly() {
    let nested =
        |open: &str, inside: &str, close: &str, depth| [&open.repeat(depth), inside, &close.repeat(depth)].concat();
    let deepest = [
        Source::Schema(nested(r#"{"anyOf":[{"const":1},"#, "false", "]}", 127)),
        Source::Schema(json!({"pattern": nested("(a|b", "c", ")?", 100)}).to_string()),
        Source::Regex(nested("(1|b", "c", ")?", 60)),
        Source::Grammar(format!("root ::= {}", nested("(\"1\" ", "root", ")?", 249))),
    ];
    let thread = std::thread::Builder::new().stack_size(1 << 20).spawn(move || {
        for source in deepest {
            let constraint = Constraint::compile(&source, &Style::default()).unwrap();
            assert_eq!((constraint.warnings(), constraint.check(b"1~").unwrap_err().offset), (Vec::new(), 1));
        }
    });
    thread.unwrap().join().unwrap();
}

#[test]
fn what_would_take_gigabytes_to_parse_is_refused_first() {
    let sources = [
        Source::Regex(r"\w".repeat(200_000)),
        Source::Regex(format!("(?i){}", r"[\w\W]".repeat(5_000))),
        Source::Schema(json!({"pattern": r"\p{L}".repeat(90_000)}).to_string()),
        Source::Schema(format!("[{}0]", "0,".repeat(2_000_000))),
    ];
    for source in sources {
        let error = Constraint::compile(&source, &Style::default()).unwrap_err();
        assert_eq!(error.kind(), CompileErrorKind::TooLarge, "{error}");
        assert!(["500000 parts", "2000000 values"].iter().any(|limit| error.to_string().contains(limit)), "{error}");
    }
}

#[test]
fn a_blow_up_is_refused() {
    let overlapping = |index| json!({"properties": {"v": {"required": [format!("k{index}")]}, "w": {"required": [format!("k{index}")]}}});
    let doubling: Map<String, Value> = (0..40)
        .map(|level| {
            (
                format!("d{level}"),
                json!({"type": "array", "minItems": 2, "items": {"$ref": format!("#/$defs/d{}", level + 1)}}),
            )
        })
        .chain([("d40".to_owned(), json!(true))])
        .collect();
    let cases = [
        json!({"oneOf": (0..30).map(overlapping).collect::<Vec<_>>()}).to_string(),
        json!({"pattern": "^[ab]*a[ab]{30}$"}).to_string(),
        json!({"pattern": "(".repeat(50_000)}).to_string(),
        "[".repeat(1_000_000),
        format!("{}true{}", r#"{"not":"#.repeat(2_000), "}".repeat(2_000)),
        r#"{"minimum": 1e999999999}"#.to_owned(),
        json!({"$ref": "#/$defs/d0", "$defs": doubling}).to_string(),
        json!({"type": "string", "minLength": 100_000_000}).to_string(),
    ];
    for schema in cases {
        let error = compile(&schema, &Style::exact()).unwrap_err();
        assert_eq!(error.kind(), CompileErrorKind::TooLarge, "{schema:.100}: {error}");
        assert!(error.to_string().contains("more than"), "{error}");
    }
}
