//! What each kind of format in a structural tag means, how markers become tokens, and what errors and explanations say.

use railmask_engine::{
    Cause, CompileError, CompileErrorKind, Compiler, Constraint, ConstraintSpec, Guide, Source, Style, TokenId,
    TokenKind, Vocabulary,
};
use serde_json::{Value, json};

fn source(format: &Value) -> Source {
    Source::StructuralTag(json!({"type": "structural_tag", "format": format}).to_string())
}

#[track_caller]
fn compile(format: Value) -> Constraint {
    Constraint::compile(&source(&format), &Style::default()).unwrap_or_else(|error| panic!("{error}"))
}

#[track_caller]
fn check(format: Value, accepted: &[&str], rejected: &[&str]) {
    let constraint = compile(format);
    for text in accepted {
        assert_eq!(constraint.check(text.as_bytes()), Ok(()), "{text}");
    }
    for text in rejected {
        assert!(constraint.check(text.as_bytes()).is_err(), "{text}");
    }
}

fn fixed(text: &str) -> Value {
    json!({"type": "const_string", "value": text})
}

fn tag(begin: &str, content: Value, end: &str) -> Value {
    json!({"type": "tag", "begin": begin, "content": content, "end": end})
}

fn arguments(style: &str, schema: Value) -> Value {
    json!({"type": "json_schema", "style": style, "json_schema": schema})
}

fn calls(extra: Value) -> Value {
    let tags =
        [tag("<call>a", arguments("json", json!({"const": 1})), "</call>"), tag("<call>b", fixed("2"), "</call>")];
    let mut format = json!({"type": "triggered_tags", "triggers": ["<call>"], "tags": tags});
    format.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
    format
}

/// Token `b` is the byte `b`. The `others` have the ids from 256 on, and `</s>` comes last.
fn vocabulary(others: &[(&str, TokenKind)]) -> Vocabulary {
    let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Ordinary));
    let others = others.iter().chain(&[("</s>", TokenKind::End)]).map(|&(text, kind)| (text.into(), kind));
    Vocabulary::new(bytes.chain(others)).unwrap()
}

fn write(guide: &mut Guide, text: &str) {
    guide.advance_all(&Vec::from_iter(text.bytes().map(TokenId::from))).unwrap();
}

fn is_in_mask(guide: &mut Guide, token: TokenId) -> bool {
    let mut mask = [0; 16];
    guide.fill_mask(&mut mask).unwrap();
    mask[token as usize / 32] >> (token % 32) & 1 == 1
}

#[test]
fn leaves_and_combinators_mean_what_their_names_say() {
    check(json!({"type": "regex", "pattern": r"\d.b"}), &["1\nb"], &["١ab"]);
    check(json!({"type": "grammar", "syntax": "lark", "grammar": "start: \"a\"+"}), &["aa"], &[""]);
    check(
        json!({"type": "or", "elements": [fixed(""), fixed("ab"), fixed("aé"), fixed("aè"), fixed("a")]}),
        &["", "a", "ab", "aè"],
        &["b"],
    );
    check(json!({"elements": [{"value": "a"}, {"type": "optional", "content": fixed("b")}]}), &["a", "ab"], &["abb"]);
    check(json!({"type": "plus", "content": fixed("a")}), &["a", "aaa"], &[""]);
    check(json!({"type": "star", "content": fixed("a")}), &["", "aaa"], &["b"]);
    check(json!({"type": "repeat", "min": 2, "max": 3, "content": fixed("a")}), &["aa", "aaa"], &["a", "aaaa"]);
    check(json!({"type": "repeat", "min": 2, "max": -1, "content": fixed("a")}), &["aaaa"], &["a"]);
    check(
        json!({"type": "any_text", "excludes": ["abc", "bb"], "max_chars": 4}),
        &["", "éabé"],
        &["aabc", "abb", "aaaaa"],
    );
}

#[test]
fn free_text_holds_no_end_of_the_nearest_tag() {
    let text = json!({"type": "any_text"});
    let inner = json!({"type": "tag", "begin": "(", "content": {"type": "star", "content": text}, "end": [")", "]"]});
    check(tag("<", inner, ">"), &["<(a>b)>", "<(]>"], &["<(a])>", "<(a"]);
}

#[test]
fn a_trigger_has_to_be_followed_by_one_of_its_tags() {
    let (one, two) = ("<call>a1</call>", "<call>b2</call>");
    let both = &format!("{one} and {two}.");
    check(calls(json!({})), &["", "<call", &format!("<<{both}")], &["<call>", "x<call>c", "<call>a2</call>"]);
    check(calls(json!({"at_least_one": true})), &[both], &["", &format!(" {one}")]);
    check(calls(json!({"stop_after_first": true})), &["x", &format!("x{one}")], &[both, &format!("{one} ")]);
    check(calls(json!({"at_least_one": true, "stop_after_first": true})), &[two], &["", both]);
    check(calls(json!({"excludes": ["no"]})), &["n o"], &["no", &format!("{one}no")]);
}

#[test]
fn the_first_trigger_in_the_text_is_the_one_that_counts() {
    let rules = json!([["aa", fixed("1")], ["ab", fixed("2")], ["b", fixed("3")]]);
    check(json!({"type": "dispatch", "rules": rules}), &["aa1", "xaa1ab2b3a"], &["aaa1", "ab3", "aab2"]);
    check(json!({"type": "dispatch", "rules": rules, "loop": false}), &["x", "xb3"], &["b3x"]);
}

#[test]
fn tags_with_a_separator_have_no_other_text() {
    let list = |flag: &str| json!({"type": "tags_with_separator", "separator": ",", "tags": [tag("(", fixed("a"), ")")], flag: true});
    check(list("at_least_one"), &["(a)", "(a),(a)"], &["", "(a),", "(a)(a)"]);
    check(list("stop_after_first"), &["", "(a)"], &["(a),(a)"]);
}

#[test]
fn the_older_shape_is_text_with_triggers() {
    let structures = json!([{"begin": "<f=a>", "schema": {"const": 1}, "end": "</f>"}, {"begin": "<f=b>", "schema": "{\"const\": 2}", "end": "</f>"}]);
    let tag = Source::StructuralTag(json!({"structures": structures, "triggers": ["<f="]}).to_string());
    let constraint = Constraint::compile(&tag, &Style::default()).unwrap();
    assert!(constraint.matches(b"So <f=a>1</f><f=b>2</f>.") && !constraint.allows_prefix(b"<f=b>1"));
    assert_eq!(serde_json::to_value(Source::StructuralTag("{}".into())).unwrap(), json!({"structural_tag": "{}"}));
}

#[test]
fn a_schemas_options_change_its_style() {
    let schema = json!({"properties": {"a": {"type": "string"}, "b": {"enum": ["no", "yes"]}}, "required": ["a", "b"]});
    let with = |key: &str, value: Value| json!({"type": "json_schema", "json_schema": schema, key: value});
    check(with("any_order", json!(false)), &[], &[r#"{"b":"no","a":""}"#]);
    check(with("any_order", json!(true)), &[r#"{"b":"no","a":""}"#], &[r#"{"b":"no"}"#]);
    check(with("max_whitespace_cnt", json!(2)), &["{\n \"a\": \"\",\"b\":\"no\"}"], &["{\n  \"a\":\"\",\"b\":\"no\"}"]);
    let rejected = [r#"{"a":"","b":"no"}"#, r#"{"a":"snow","b":"yes"}"#, r#"{"a":"n\u006f","b":"yes"}"#];
    check(with("excludes", json!(["no"])), &[r#"{"a":"on","b":"yes"}"#], &rejected);
}

#[test]
fn a_marker_is_text_an_added_token_or_a_special_one() {
    for kind in [TokenKind::Ordinary, TokenKind::Special] {
        let vocabulary = vocabulary(&[("<call>", kind), ("</call>", kind), ("<other>", TokenKind::Special)]);
        let mut guide = Guide::new(&compile(calls(json!({}))), &vocabulary).unwrap();
        write(&mut guide, "Hi <");
        assert!(is_in_mask(&mut guide, 256) && !is_in_mask(&mut guide, 258));
        guide.advance(256).unwrap();
        assert!(!is_in_mask(&mut guide, b'x'.into()) && !is_in_mask(&mut guide, 257));
        write(&mut guide, "b2");
        assert!(is_in_mask(&mut guide, 257) && is_in_mask(&mut guide, b'<'.into()));
        assert_eq!(guide.finishing_tokens(), [257]);
        guide.advance(257).unwrap();
        assert_eq!((guide.text(), guide.is_complete()), (&b"Hi <<call>b2</call>"[..], true));
    }
}

#[test]
fn a_special_token_is_never_a_part_of_a_value() {
    let vocabulary = vocabulary(&[("<|\"|>", TokenKind::Special), ("<|x|>", TokenKind::Special)]);
    let mut guide =
        Guide::new(&compile(arguments("gemma", json!({"properties": {"a": {"type": "string"}}}))), &vocabulary)
            .unwrap();
    write(&mut guide, "{a:");
    guide.advance(256).unwrap();
    write(&mut guide, "<|x|>");
    assert_eq!(guide.finishing_tokens(), [256, b'}'.into()]);
    assert!(is_in_mask(&mut guide, 256) && !is_in_mask(&mut guide, 257));
}

#[test]
fn an_end_token_can_be_the_last_marker() {
    let vocabulary = vocabulary(&[("<|call|>", TokenKind::End)]);
    let list = json!({"type": "tags_with_separator", "separator": ",", "tags": [tag("f", fixed("1"), "<|call|>")]});
    let mut guide = Guide::new(&compile(list.clone()), &vocabulary).unwrap();
    guide.set_budget(Some(10)).unwrap();
    write(&mut guide, "f1");
    assert!(is_in_mask(&mut guide, 256) && !is_in_mask(&mut guide, 257));
    guide.advance(256).unwrap();
    assert!(guide.has_ended() && guide.is_complete());
    guide.rollback(1).unwrap();
    assert_eq!(guide.finishing_tokens().len(), "<|call|>".len());

    let mut guide = Guide::new(&compile(tag("", list, ".")), &vocabulary).unwrap();
    write(&mut guide, "f1");
    assert!(!is_in_mask(&mut guide, 256));
}

#[test]
fn text_ends_when_its_tokens_are_used_up() {
    let vocabulary = vocabulary(&[("word", TokenKind::Ordinary)]);
    let limited = compile(tag("<", json!({"type": "any_text", "max_tokens": 2}), ">"));
    for constraint in [Constraint::sequence([limited.clone(), Constraint::literal("!")]), limited] {
        let mut guide = Guide::new(&constraint, &vocabulary).unwrap();
        guide.advance_all(&[b'<'.into(), 256, 256]).unwrap();
        assert!(!is_in_mask(&mut guide, b'a'.into()) && is_in_mask(&mut guide, b'>'.into()));
        guide.rollback(1).unwrap();
        // A character that is begun may be finished.
        write(&mut guide, "é");
        assert!(!is_in_mask(&mut guide, b'a'.into()) && is_in_mask(&mut guide, b'>'.into()));
    }
}

#[test]
fn the_token_kinds_go_by_ids_and_not_by_text() {
    let vocabulary = vocabulary(&[("<call>", TokenKind::Ordinary), ("<done>", TokenKind::Special)]);
    let token = |token: Value| json!({"type": "token", "token": token});
    let content = json!({"type": "any_tokens", "max_tokens": 2, "exclude_tokens": ["x"]});
    let tags = json!([{"begin": token(json!("<call>")), "content": content, "end": token(json!(257))}]);
    let format = json!({"type": "token_triggered_tags", "trigger_tokens": [256], "tags": tags, "exclude_tokens": [33]});
    let mut guide = Guide::new(&compile(format), &vocabulary).unwrap();
    write(&mut guide, "é <call>x");
    assert!(guide.is_complete() && !is_in_mask(&mut guide, 33) && !is_in_mask(&mut guide, 257));
    guide.advance(256).unwrap();
    assert!(!guide.is_complete() && !is_in_mask(&mut guide, b'x'.into()));
    write(&mut guide, "é");
    assert_eq!(guide.forced_tokens(), [257]);

    let refusal = Guide::new(&compile(token(json!("<none>"))), &vocabulary).unwrap_err();
    assert!(refusal.to_string().contains("no token <none>"), "{refusal}");
}

#[test]
fn a_raw_value_may_hold_anything_but_its_end() {
    let qwen = |schema: Value| arguments("qwen_xml", json!({"properties": {"a": schema}, "required": ["a"]}));
    let [open, close] = ["<parameter=a>", "</parameter>"];
    let around = |value: &str| format!("{open}{value}{close}");
    check(
        qwen(json!({"type": "string"})),
        &[&around("\nif a < b:\n\t\"\\\"</para\n"), &around("")],
        &[&around(close), ""],
    );
    // The line break on either side is no part of the value.
    let two = qwen(json!({"type": "string", "minLength": 2, "maxLength": 2}));
    check(
        two,
        &[&around("ab"), &around("\nab\n"), &around("\n\na\n"), &around("a\n\n")],
        &[&around("\na"), &around("a\n")],
    );
    check(qwen(json!({"enum": ["x", 1]})), &[&around("x"), &around("\n1\n")], &[&around("\"x\"")]);
    let list = qwen(json!({"type": "array", "uniqueItems": true}));
    check(list, &[&around("\n[1, \"<\"]\n")], &[&around("[1, 1.0]"), &around("[\"</parameter>\"]")]);
}

#[test]
fn values_with_two_readings_do_not_pile_up() {
    let text: String = (0..200).map(|key| format!("<parameter=k{key}>1</parameter>")).collect();
    check(arguments("qwen_xml", json!(true)), &[&text], &[&(text.clone() + "<parameter=k7>1</parameter>")]);
}

/// The text that the first label of the refusal points at, its pointer, and the error.
#[track_caller]
fn refusal(format: Value) -> (String, String, CompileError) {
    let source = source(&format);
    let error = Constraint::compile(&source, &Style::default()).unwrap_err();
    let location = &error.diagnostic().labels[0].location;
    (source.text()[location.span.clone()].into(), location.pointer.clone().unwrap_or_default(), error)
}

#[test]
fn an_error_points_into_the_tag() {
    let nested = (0..200).fold(fixed("a"), |content, _| json!({"type": "plus", "content": content}));
    assert_eq!(refusal(nested).2.kind(), CompileErrorKind::TooLarge);
    let cases = [
        (json!({"type": "any_txet"}), r#""type":"any_txet""#, "/format/type", "did you mean \"any_text\"?"),
        (json!({"type": "any_text", "exclude": []}), r#""exclude""#, "/format/exclude", "did you mean \"excludes\"?"),
        (json!({"type": "plus"}), r#""format":{"type":"plus"}"#, "/format", "needs the field \"content\""),
        (json!({"type": "or", "elements": []}), r#""elements":[]"#, "/format/elements", "at least one"),
        (json!({"type": "any_text", "max_chars": -1}), r#""max_chars":-1"#, "/format/max_chars", "whole number"),
        (calls(json!({"triggers": ["<x"]})), r#""begin":"<call>a""#, "/format/tags/0/begin", "none of the triggers"),
        (json!({"type": "regex", "pattern": r"\d(a+)\1"}), r"\\1", "/format/pattern", "regex"),
        (json!({"type": "grammar", "grammar": "root ::= \"a\" b"}), "b", "/format/grammar", "not defined"),
        (
            arguments("json", json!({"minLength": "1"})),
            r#""minLength":"1""#,
            "/format/json_schema/minLength",
            "minLength",
        ),
        (arguments("qwen", json!({})), r#""style":"qwen""#, "/format/style", "qwen_xml"),
        (
            arguments("gemma", json!({"type": "array"})),
            r#"{"type":"array"}"#,
            "/format/json_schema",
            "writes an object",
        ),
        (
            arguments("qwen_xml", json!({"properties": {"a>": {}}})),
            r#""a>":{}"#,
            "/format/json_schema/properties/a>",
            "cannot be written",
        ),
        (
            arguments("glm_xml", json!({"const": {"a": "</arg_value>"}})),
            r#"{"const":{"a":"</arg_value>"}}"#,
            "/format/json_schema",
            "end too soon",
        ),
    ];
    for (format, text, pointer, says) in cases {
        let (found, found_pointer, error) = refusal(format);
        assert_eq!((found.as_str(), found_pointer.as_str()), (text, pointer), "{error}");
        assert!(error.to_string().contains(says), "{error}");
    }
}

#[test]
fn explanations_and_warnings_point_into_the_tag() {
    let schema = json!({"properties": {"a": {"type": "string", "maxLength": 2, "minLenght": 1}}, "required": ["a"]});
    let cases = [
        ("json", r#"<f>{"a":"abc"#, "/format/content/json_schema/properties/a/maxLength", "maxLength"),
        ("qwen_xml", "<f><parameter=a>\nabc", "/format/content/json_schema/properties/a/maxLength", "maxLength"),
        ("gemma", "<f>{}", "/format/content/json_schema/required", "required"),
        ("glm_xml", "<f><arg_k-", "/format/content/json_schema", r#"go on with "ey>a</arg_key>""#),
        ("json", r#"<f>{"a":""}</g"#, "/format/end", r#"`g` cannot come here; `tag` expects "f>""#),
    ];
    for (style, text, pointer, says) in cases {
        let constraint = compile(tag("<f>", arguments(style, schema.clone()), "</f>"));
        let rejection = constraint.check(text.as_bytes()).unwrap_err();
        let Cause::Source { location, .. } = &rejection.cause else { panic!("{rejection:?}") };
        assert!(
            location.pointer.as_ref().unwrap().starts_with(pointer) && rejection.message.contains(says),
            "{rejection:?}"
        );
        assert_eq!(rejection.offset, text.len() - 1);
        let warned = constraint.warnings()[0].labels[0].location.pointer.clone();
        assert_eq!(warned.unwrap(), "/format/content/json_schema/properties/a/minLenght");
    }
    let rejection = compile(arguments("glm_xml", json!({"properties": {"a": {"type": "array"}}})))
        .check(br#"<arg_key>a</arg_key><arg_value>["</arg_value>"#)
        .unwrap_err();
    assert!(rejection.message.contains(r#"no string or key may hold "</arg_value>""#), "{rejection:?}");
    let position = compile(tag("<f>", arguments("qwen_xml", schema), "</f>")).position(b"<f><parameter=a>x").unwrap();
    assert_eq!(position.path.as_deref(), Some("/a"));
    assert_eq!(position.active[0].pointer.as_deref(), Some("/format/content/json_schema/properties/a"));
}

#[test]
fn a_cut_is_seen_in_every_style() {
    let schema = json!({"properties": {"a": {"type": "string", "maxLength": 1}}});
    for (style, text) in [("json", r#"{"a":"x"#), ("minimax_xml", r#"<parameter name="a">x"#)] {
        let mut guide = Guide::new(&compile(arguments(style, schema.clone())), &vocabulary(&[])).unwrap();
        write(&mut guide, text);
        assert!(guide.forced_tokens().is_empty());
        let cut = guide.cut_by(b'y'.into()).unwrap();
        assert_eq!((cut.pointer.as_str(), cut.keyword.as_str()), ("/a", "maxLength"));
    }
}

#[test]
fn a_tag_with_one_new_tool_adds_little_more_than_that_tool() {
    let tools = |last: usize| {
        let schema = |index: usize| json!({"enum": Vec::from_iter((0..500).map(|value| format!("{value}-{index}")))});
        let tags =
            (0..15).chain([last]).map(|index| tag(&format!("<call>{index}:"), arguments("json", schema(index)), ";"));
        ConstraintSpec::new(source(&calls(json!({"tags": Vec::from_iter(tags)}))), Style::default())
    };
    let compiler = Compiler::default();
    compiler.compile(&tools(15)).unwrap();
    let first = compiler.memory_use().total();
    compiler.compile(&tools(16)).unwrap();
    assert!(compiler.memory_use().total() - first < first / 2, "{first}, then {:?}", compiler.memory_use());
}
