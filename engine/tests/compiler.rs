//! The compiler's cache and limits, and constraints as data.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;

use railmask_engine::*;
use serde_json::json;

fn spec(source: Source) -> ConstraintSpec {
    ConstraintSpec::new(source, Style::default())
}

fn regex(regex: &str) -> ConstraintSpec {
    spec(Source::Regex(regex.into()))
}

fn limited(change: impl FnOnce(&mut Limits)) -> Compiler {
    let mut limits = Limits::default();
    change(&mut limits);
    Compiler::new(limits)
}

fn vocabulary() -> Vocabulary {
    let words = ["ab", "<think>", "k>", "{\"", "\":", "1}", "e<", "</c", "ll>"].map(|word| word.as_bytes().to_vec());
    let ordinary = (0..=255).map(|byte| vec![byte]).chain(words).map(|bytes| (bytes, TokenKind::Ordinary));
    let special = ["</think>", "<call>", "<sep>"].map(|name| (name.into(), TokenKind::Special));
    Vocabulary::new(ordinary.chain(special).chain([("</s>".into(), TokenKind::End)])).unwrap()
}

/// A constraint of each kind of source and of composition, built without a spec.
fn every_kind() -> Result<Vec<Constraint>, CompileError> {
    let compile = |source| Constraint::compile(&source, &Style::default());
    let documents = BTreeMap::from([("n.json".to_owned(), r#"{"enum": [1, 22]}"#.to_owned())]);
    let schema =
        Source::Schema(r#"{"type": "object", "properties": {"n": {"$ref": "n.json"}}, "required": ["n"]}"#.into());
    let compact = Style { whitespace: Whitespace::Compact, ..Style::default() };
    let object = Constraint::compile_with_documents(&schema, &compact, &documents)?;
    let (word, choice) =
        (compile(Source::Regex("[a-c]{1,3}".into()))?, compile(Source::Choice(vec!["ab".into(), "e".into()]))?);
    let calls = Constraint::text_with_calls("<call>", [object.clone(), word.clone()], "</call>")?;
    let thought = Constraint::after_thinking(Some("<think>"), "</think>", calls.clone());
    Ok(vec![
        compile(Source::JsonObject)?,
        compile(Source::Grammar(r#"root ::= "(" root? ")""#.into()))?,
        Constraint::literal("abe"),
        Constraint::special_token("<sep>"),
        Constraint::marker("<call>"),
        Constraint::text(),
        Constraint::text_until("</think>"),
        Constraint::text_without("ab"),
        Constraint::sequence([]),
        Constraint::sequence([word.clone(), object.clone(), word.clone()]),
        Constraint::choice([choice.clone(), thought.clone()])?,
        word.clone().repeat(2, Some(4))?,
        Constraint::sequence([choice.clone(), Constraint::special_token("<sep>")]).repeat(1, None)?,
        Constraint::after_thinking(None, "</think>", object.clone()),
        object,
        word,
        choice,
        calls,
        thought,
    ])
}

#[test]
fn every_kind_of_constraint_has_the_same_masks_after_a_round_trip() {
    let (vocabulary, compiler) = (vocabulary(), Compiler::default());
    for original in every_kind().unwrap() {
        let json = serde_json::to_string(&original.spec()).unwrap();
        let copy = compiler.compile(&serde_json::from_str(&json).unwrap()).unwrap();
        assert_eq!(copy.spec(), original.spec());
        assert_eq!(Vec::from_iter(copy.sources().iter().map(Constraint::spec)), original.spec().sources());
        for seed in 0..20 {
            let mut guides = [&original, &copy].map(|constraint| Guide::new(constraint, &vocabulary).unwrap());
            for token in guides[0].clone().random_walk(seed).unwrap() {
                let masks = guides.each_mut().map(|guide| {
                    let mut mask = vec![0; vocabulary.mask_words()];
                    guide.fill_mask(&mut mask).and_then(|()| guide.advance(token)).unwrap();
                    mask
                });
                assert_eq!(masks[0], masks[1], "{json}");
            }
            assert!(guides[1].is_complete());
        }
    }
}

#[test]
fn a_spec_is_written_as_a_list_of_nodes() {
    let documents = BTreeMap::from([("a".to_owned(), "{}".to_owned())]);
    let object = ConstraintSpec::with_documents(Source::JsonObject, Style::exact(), documents);
    let parts = [ConstraintSpec::literal("l"), ConstraintSpec::special_token("s"), ConstraintSpec::text(), object];
    let calls = ConstraintSpec::text_with_calls("o", parts, "c");
    let style = json!({"whitespace": "any", "key_order": "any", "extra_keys": "allow", "spelling": "any"});
    let expected = json!([
        {"text_until": "o"},
        {"literal": "l"},
        {"special_token": "s"},
        "text",
        {"compile": {"source": "json_object", "style": style, "documents": {"a": "{}"}}},
        {"choice": [1, 2, 3, 4]},
        {"marker": "c"},
        {"sequence": [0, 5, 6]},
        {"repeat": {"item": 7, "min": 0, "max": null}},
        {"text_without": "o"},
        {"sequence": [8, 9]},
        {"after_thinking": {"open": "t", "close": "u", "answer": 10}},
    ]);
    assert_eq!(json!(ConstraintSpec::after_thinking(Some("t"), "u", calls)), expected);
}

#[test]
fn a_malformed_spec_is_refused() {
    let error = |json| serde_json::from_value::<ConstraintSpec>(json).unwrap_err().to_string();
    assert_eq!(error(json!([])), "a constraint has at least one node");
    assert_eq!(error(json!(["text", {"sequence": [0, 1]}])), "node 1 names node 1, which does not come before it");
    assert!(error(json!([{"compile": {"source": "json_object", "stile": {}}}])).contains("unknown field"));

    let refusal = |spec: ConstraintSpec| Compiler::default().compile(&spec).unwrap_err();
    assert_eq!(refusal(ConstraintSpec::choice([])).kind(), CompileErrorKind::Unsatisfiable);
    assert_eq!(refusal(regex("a").repeat(2, Some(1))).kind(), CompileErrorKind::Unsatisfiable);
    assert_eq!(refusal(regex("a").repeat(u32::MAX, None)).kind(), CompileErrorKind::TooLarge);
    let error = refusal(ConstraintSpec::sequence([regex("a"), ConstraintSpec::text(), regex("a"), regex("(")]));
    assert_eq!((error.kind(), error.source_index()), (CompileErrorKind::Malformed, Some(1)));
}

#[test]
fn deep_nesting_takes_no_stack_and_is_refused_past_the_limit_on_parts() {
    let nested = |depth: usize| {
        let levels = (0..depth).map(|inner| format!(r#",{{"{}": [{inner}]}}"#, ["sequence", "choice"][inner % 2]));
        serde_json::from_str::<ConstraintSpec>(&format!(r#"[{{"literal": "ab"}}{}]"#, String::from_iter(levels)))
            .unwrap()
    };
    let test = move || {
        let constraint = Compiler::shared().compile(&nested(50_000)).unwrap();
        let mut guide = Guide::new(&constraint, &vocabulary()).unwrap();
        guide.random_walk(0).unwrap();
        assert!(constraint.matches(b"ab") && constraint.check(b"ac").is_err());
        assert_eq!(serde_json::to_value(constraint.spec()).unwrap().as_array().unwrap().len(), 50_001);
        let refusal = Compiler::shared().compile(&nested(500_000)).unwrap_err();
        assert_eq!(refusal.to_string(), "this constraint needs more than 500000 parts");
    };
    std::thread::Builder::new().stack_size(512 << 10).spawn(test).unwrap().join().unwrap();
}

#[test]
fn a_part_that_is_used_twice_is_there_once() {
    let doubled = (0..60).fold(Constraint::literal("a"), |inner, _| {
        let with = |text| Constraint::sequence([inner.clone(), Constraint::literal(text)]);
        Constraint::choice([with("x"), with("y")]).unwrap()
    });
    assert_eq!(json!(doubled.spec()).as_array().unwrap().len(), 3 + 3 * 60);
    assert!(doubled.matches(format!("a{}", "xy".repeat(30)).as_bytes()));
}

#[test]
fn constraints_are_cached_by_source_style_and_documents() {
    let compiler = limited(|limits| limits.cached_constraints = 3);
    let source = || Source::Schema(r#"{"$ref": "a"}"#.into());
    let with = |text: &str, style| {
        ConstraintSpec::with_documents(source(), style, BTreeMap::from([("a".to_owned(), text.to_owned())]))
    };
    let (one, two) = (r#"{"const": 1}"#, r#"{"const": 2}"#);
    let specs = [with(one, Style::default()), with(two, Style::default()), with(one, Style::exact())];
    for spec in &specs {
        assert!(compiler.cached(spec).is_none());
        compiler.compile(spec).unwrap();
    }
    let matches = |spec| ["1", "2", "1.0"].map(|text| compiler.cached(spec).unwrap().matches(text.as_bytes()));
    assert_eq!(specs.each_ref().map(matches), [[true, false, false], [false, true, false], [true, false, true]]);
    let before = compiler.memory_use();
    assert!(compiler.compile_until(&specs[0], &AtomicBool::new(true)).is_ok() && compiler.memory_use() == before);

    compiler.compile(&regex("new")).unwrap();
    assert!(compiler.cached(&regex("new")).is_some() && compiler.memory_use().cached_constraints == 3);
}

#[test]
fn a_composition_belongs_to_the_compiler_of_its_parts() {
    let (compiler, vocabulary) = (Compiler::default(), vocabulary());
    let whole = Constraint::sequence([Constraint::text_until("="), compiler.compile(&regex("[0-9]")).unwrap()]);
    let mut guide = Guide::new(&whole, &vocabulary).unwrap();
    guide.fill_mask(&mut vec![0; vocabulary.mask_words()]).unwrap();
    assert!(compiler.memory_use().masks > 0);
    compiler.clear();
    assert!(guide.random_walk(0).is_ok() && compiler.memory_use().constraints > 0);
    drop((whole, guide));
    compiler.clear();
    assert_eq!(compiler.memory_use().total(), 0);
}

#[test]
fn lower_limits_refuse_and_never_change_what_matches() {
    let refuses = |compiler: Compiler, spec: ConstraintSpec, words: &str| {
        assert!(Compiler::default().compile(&spec).is_ok());
        let error = compiler.compile(&spec).unwrap_err();
        assert!(error.kind() == CompileErrorKind::TooLarge && error.to_string().contains(words), "{error}");
    };
    let (long, few_states) = ("a".repeat(50), || limited(|limits| limits.automaton_states = 20));
    refuses(limited(|limits| limits.source_bytes = 10), regex(&long), "10 bytes");
    refuses(limited(|limits| limits.pattern_steps = 100), regex("[ab]*a[ab]{6}"), "100 steps");
    refuses(few_states(), regex(&long), "20 automaton states");
    refuses(few_states(), spec(Source::Choice(vec![long.clone()])), "20 automaton states");
    refuses(few_states(), spec(Source::Grammar(format!(r#"root ::= "b" | "{long}""#))), "20 automaton states");
    refuses(few_states(), ConstraintSpec::choice([regex("b"), ConstraintSpec::literal(&long)]), "20 automaton states");
    let values = json!({"enum": Vec::from_iter(0..1_000)});
    refuses(limited(|limits| limits.schema_steps = 100), spec(Source::Schema(values.to_string())), "100 steps");
    assert_eq!(limited(|limits| limits.automaton_states = usize::MAX).limits(), Limits::default());
}

#[test]
fn a_limit_that_is_not_strict_only_evicts() {
    let compiler = limited(|limits| (limits.memory, limits.is_memory_strict) = (1 << 20, false));
    let large = |end: u32| compiler.compile(&regex(&format!(r"(\p{{L}}{{1,20}} ){{1,10}}{end}"))).unwrap();
    let held: Vec<_> = (0..3).map(large).collect();
    assert!(compiler.memory_use().total() > 4 << 20);
    drop(held);
    compiler.compile(&regex("a")).unwrap();
    assert!(compiler.memory_use().total() < 2 << 20);
}
