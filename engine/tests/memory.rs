//! A compiler's accounts, held against those of the allocator.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use peak_alloc::PeakAlloc;
use railmask_engine::*;
use serde_json::{Value, json};

#[global_allocator]
static HEAP: PeakAlloc = PeakAlloc;

const MIB: usize = 1 << 20;
const LIMIT: usize = 32 * MIB;
/// What a measurement may be off by: the test harness, and the fixed tables that a first use builds.
const NOISE: usize = 128 << 10;

/// The allocator's counts are the process's, so the tests take turns.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The bytes in use at some moment, from which growth is measured.
struct Baseline(usize);

impl Baseline {
    fn now() -> Self {
        HEAP.reset_peak_usage();
        Self(HEAP.current_usage())
    }

    fn held(&self) -> usize {
        HEAP.current_usage().saturating_sub(self.0)
    }

    fn peak(&self) -> usize {
        HEAP.peak_usage().saturating_sub(self.0)
    }
}

fn spec(source: Source) -> ConstraintSpec {
    ConstraintSpec::new(source, Style::default())
}

fn regex(regex: String) -> ConstraintSpec {
    spec(Source::Regex(regex))
}

fn schema(schema: impl ToString) -> ConstraintSpec {
    spec(Source::Schema(schema.to_string()))
}

fn grammar(grammar: String) -> ConstraintSpec {
    spec(Source::Grammar(grammar))
}

fn each<T, C: FromIterator<T>>(count: usize, item: impl Fn(usize) -> T) -> C {
    (0..count).map(item).collect()
}

fn object(count: usize, value: impl Fn(usize) -> Value) -> Value {
    json!({"type": "object", "properties": each::<_, Value>(count, |n| (format!("key{n}"), value(n)))})
}

fn list(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    each::<_, Vec<_>>(count, item).join(separator)
}

/// A word that shares little with its neighbours.
fn word(number: usize) -> String {
    (number as u64)
        .wrapping_mul(0x9E37_79B9_7F4A_7C15)
        .to_le_bytes()
        .iter()
        .map(|byte| char::from(b'a' + byte % 26))
        .collect()
}

/// An automaton of about 150 kB for each round.
fn words(rounds: usize, end: usize) -> String {
    format!(r"(\p{{L}}{{1,20}} ){{1,{rounds}}}{end}?")
}

/// Every byte but one that `\p{L}` needs, so that binding builds automata; then words, and an end token.
fn vocabulary(words: usize) -> Vocabulary {
    let bytes = (0..=255).filter(|&byte| byte != 0xF0).map(|byte| vec![byte]);
    let words = (0..words).map(|n| format!("{}{}", &word(n)[..2 + n % 7], ["", " ", "", "\","][n % 4]).into_bytes());
    let ordinary = bytes.chain(words).map(|bytes| (bytes, TokenKind::Ordinary));
    let vocabulary = Vocabulary::new(ordinary.chain([(b"</s>".to_vec(), TokenKind::End)])).unwrap();
    Compiler::default().prepare(&vocabulary);
    vocabulary
}

/// A name, the size to begin with, and the constraint of a size.
type Family = (&'static str, usize, fn(usize) -> ConstraintSpec);

const FAMILIES: &[Family] = &[
    ("transitions", 8, |n| regex(words(n, 0))),
    ("states", 8_000, |n| regex(format!("a{{{n}}}b*"))),
    ("derivatives", 256, |n| regex(format!("[ab]*a[ab]{{{}}}", n.ilog2()))),
    ("lookbehinds", 64, |n| regex(format!("[ab]*{}", list(n.ilog2() as usize, "", |k| format!("(?<!a.{{{k}}}b)"))))),
    ("back-references", 8, |n| regex(format!(r"([0-9]{{2}})[a-z]{{{n}}}{}\1", r"\pL".repeat(n / 4)))),
    ("substrings", 1_600, |n| {
        spec(Source::Grammar(format!("start: %regex {}", json!({"substring_chars": list(n, " ", word)}))))
    }),
    ("lazy rules", 16, |n| {
        let rules = list(n, "\n", |k| format!("r{k}[lazy]: /.*{}/", word(k + 1)));
        spec(Source::Grammar(format!("start: ({})* /.*/\n{rules}", list(n, " | ", |k| format!("r{k}")))))
    }),
    ("lookaround in terminals", 16, |n| {
        spec(Source::Grammar(format!("start: {}", list(n, " ", |k| format!("/{}.*?(?<!a);/ \"{k}\"", &word(k)[..3])))))
    }),
    ("a long regex", 4_000, |n| regex(list(n / 8, "|", word))),
    ("classes", 64, |n| regex(r"\w".repeat(n))),
    ("a table of lengths", 1_010, |n| {
        schema(json!({"type": "string", "pattern": "^(a{101}|b{103})+$", "minLength": n, "maxLength": n + 100}))
    }),
    ("choices", 1_000, |n| spec(Source::Choice(each(n, word)))),
    ("patterns", 4, |n| schema(object(n, |k| json!({"pattern": format!("^{}$", words(2, k))})))),
    ("products", 2, |n| {
        let branch = |k| json!({"type": "string", "pattern": format!("^{}$", words(2, k))});
        schema(json!({"anyOf": each::<_, Value>(n, branch)}))
    }),
    ("properties", 500, |n| schema(object(n, |k| json!({"type": "string", "maxLength": k})))),
    ("objects", 100, |n| schema(object(n, |k| object(3, |j| json!({"type": "array", "minItems": k + j}))))),
    ("numbers", 200, |n| schema(object(n, |k| json!({"type": "number", "minimum": k, "multipleOf": 0.25})))),
    ("an enum of strings", 2_000, |n| schema(json!({"enum": each::<_, Value>(n, word)}))),
    ("an enum of numbers", 1_000, |n| schema(json!({"enum": each::<_, Value>(n, |k| 7 * k)}))),
    ("an enum of objects", 100, |n| schema(json!({"enum": each::<_, Value>(n, |k| json!({"a": k, "b": [word(k)]}))}))),
    ("a long constant", 20_000, |n| schema(json!({"const": "ab".repeat(n)}))),
    ("annotations", 10_000, |n| schema(json!({"examples": each::<_, Value>(n, |k| json!({"a": k}))}))),
    ("branches", 8, |n| {
        let branch = |k| json!({"properties": {format!("k{k}"): {"const": k}}, "required": [format!("k{k}")]});
        schema(json!({"type": "object", "oneOf": each::<_, Value>(n, branch)}))
    }),
    ("overlooked keywords", 200, |n| {
        let mut root = object(n, |k| json!({"$ref": "#/definitions/s", "maxLength": k}));
        root["$schema"] = "http://json-schema.org/draft-07/schema#".into();
        root["definitions"] = json!({"s": {"type": "string"}});
        schema(root)
    }),
    ("identifiers", 16, |n| {
        let mut root = object(n, |k| json!({"$id": word(k), "type": "null"}));
        root["$id"] = format!("https://example.org/{}/", "a".repeat(10_000)).into();
        schema(root)
    }),
    ("unique items", 64, |n| {
        let item = json!({"type": "string", "minLength": n, "maxLength": n});
        schema(json!({"type": "array", "uniqueItems": true, "minItems": 100, "items": item}))
    }),
    ("YAML", 2_000, |n| schema(format!("enum: [{}]", list(n, ", ", word)))),
    ("YAML aliases", 64, |n| schema(format!("title: &a [{}]\nexamples:\n{}", list(n, ",", word), "- *a\n".repeat(n)))),
    ("rules", 500, |n| {
        grammar(format!(
            "root ::= r0\n{}\nr{n} ::= \"b\"",
            list(n, "\n", |k| format!("r{k} ::= \"{k}\" r{}? root?", k + 1))
        ))
    }),
    ("structural tags", 1_000, |n| {
        let schema =
            |k| format!(r#"{{"type": "json_schema", "style": "gemma", "json_schema": {{"required": ["{k}"]}}}}"#);
        let tags =
            list(n / 8, ",", |k| format!(r#"{{"begin": "<{}", "content": {}, "end": ">"}}"#, word(k), schema(k)));
        spec(Source::StructuralTag(format!(r#"{{"type": "triggered_tags", "triggers": ["<"], "tags": [{tags}]}}"#)))
    }),
    ("literals", 10_000, |n| grammar(format!("root ::= \"{}\"", list(n / 8, "", word)))),
    ("terminals", 2, |n| {
        grammar(format!("start: {}\n%ignore \"\\n\"", list(n, " | ", |k| format!("/{k}{}/", words(2, k)))))
    }),
    ("keywords", 32, |n| {
        grammar(format!(
            "start: ({} | NAME)+\nNAME: /[a-z]+/\n%ignore \" \"",
            list(n, " | ", |k| format!("\"{}\"", word(k)))
        ))
    }),
    ("lazy repeats", 64, |n| {
        grammar(format!("start: {}", list(n / 8, " | ", |k| format!(r"/{k}\w*?(x\d|y\w{{3}})/"))))
    }),
    ("token sets", 200, |n| {
        grammar(format!("root ::= {}", list(n, " | ", |k| format!("<[0-{}]> \"{k}\"", 50 + k % 50))))
    }),
    ("schemas in a grammar", 8, |n| {
        let source = Source::Grammar(format!("start: {}", list(n, " | ", |k| format!(r#"%json {{"const": {k}}}"#))));
        ConstraintSpec::with_documents(source, Style::default(), BTreeMap::from([("a".into(), " ".repeat(50_000))]))
    }),
    ("calls", 100, |n| {
        let call = |k| {
            ConstraintSpec::sequence([
                ConstraintSpec::literal(&word(k)),
                schema(object(2, |j| json!({"const": k + j}))),
            ])
        };
        let calls = ConstraintSpec::text_with_calls("<call>", each::<_, Vec<_>>(n, call), "</call>");
        ConstraintSpec::after_thinking(Some("<think>"), "</think>", calls)
    }),
    ("long markers", 4_000, |n| ConstraintSpec::text_until(&list(n / 8, "", word))),
];

/// Each family is doubled until it is refused. All along, a compile stays within its share, and what it keeps is
/// counted.
#[test]
fn every_kind_of_constraint_is_charged_its_size_and_refused_past_its_share() {
    let (_turn, vocabulary) = (alone(), vocabulary(2_000));
    let mut failures = Vec::new();
    for &(name, first, make) in FAMILIES {
        // The fixed tables are built on first use, and belong to no compiler.
        Compiler::default().compile(&make(first)).unwrap_or_else(|error| panic!("{name}: {error}"));
        for size in (0..).map(|doublings| first << doublings) {
            let (before_source, spec) = (Baseline::now(), make(size));
            let (baseline, compiler) = (Baseline::now(), Compiler::with_memory_limit(LIMIT));
            let compiled = compiler.compile(&spec);
            let peak = baseline.peak();
            let guide = compiled.as_ref().ok().map(|constraint| Guide::new(constraint, &vocabulary));
            drop(spec);
            let (held, counted) = (before_source.held(), compiler.memory_use().total());
            let figures =
                format!("{name}, {size}: peak {} kB, held {} kB, counted {} kB", peak >> 10, held >> 10, counted >> 10);
            println!("{figures}");
            if peak > LIMIT / 2 + NOISE || held > counted * 21 / 20 + NOISE || counted > 5 * held / 2 + NOISE {
                failures.push(figures);
            }
            let refusal = compiled.err();
            drop((guide, compiler));
            assert!(before_source.held() < NOISE, "{name}: {} bytes outlive the compiler", before_source.held());
            if let Some(refusal) = refusal {
                let limit = if name == "branches" { "steps to normalise" } else { "more than 16 MiB of memory" };
                if refusal.kind() != CompileErrorKind::TooLarge || !refusal.to_string().contains(limit) || size == first
                {
                    failures.push(format!("{name}, {size}: {refusal:.200}"));
                }
                break;
            }
        }
    }
    assert_eq!(failures, [""; 0]);
}

#[test]
fn large_constraints_one_after_another_leave_no_more_than_the_limit() {
    let (_turn, baseline, compiler) = (alone(), Baseline::now(), Compiler::with_memory_limit(LIMIT));
    for end in 0..20 {
        assert!(compiler.compile(&regex(words(30, end))).unwrap().matches(format!("one two {end}").as_bytes()));
    }
    assert!(baseline.peak() <= LIMIT && baseline.held() > LIMIT / 4, "{} {}", baseline.peak(), baseline.held());
    compiler.clear();
    assert_eq!(compiler.memory_use().total(), 0);
    assert!(baseline.held() < NOISE);
}

#[test]
fn constraints_in_use_count_and_leave_room_for_small_ones() {
    let (_turn, baseline, compiler) = (alone(), Baseline::now(), Compiler::with_memory_limit(LIMIT));
    let held = Mutex::new(Vec::new());
    // Several threads at once take all that they can get, in ever smaller pieces.
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let (compiler, held) = (&compiler, &held);
            scope.spawn(move || {
                for rounds in [30, 8, 1] {
                    for end in (thread..).step_by(4) {
                        match compiler.compile(&regex(words(rounds, end))) {
                            Ok(constraint) => held.lock().unwrap().push(constraint),
                            Err(error) if error.kind() == CompileErrorKind::OutOfMemory => break,
                            Err(error) => panic!("{error}"),
                        }
                    }
                }
            });
        }
    });
    assert!(baseline.peak() <= LIMIT && baseline.held() > LIMIT / 2, "{} {}", baseline.peak(), baseline.held());
    assert!(compiler.compile(&regex("[0-9]{4}".into())).is_ok());
    assert_eq!(compiler.compile(&regex(words(31, 0))).unwrap_err().kind(), CompileErrorKind::OutOfMemory);
    drop(held);
    assert!(compiler.compile(&regex(words(31, 0))).is_ok());
}

#[test]
fn a_constraint_that_is_too_large_stays_so_when_its_parts_are_cached() {
    let (_turn, compiler) = (alone(), Compiler::with_memory_limit(LIMIT));
    let spec = schema(object(12, |k| json!({"pattern": format!("^{}$", words(10, k))})));
    for _ in 0..3 {
        assert_eq!(compiler.compile(&spec).unwrap_err().kind(), CompileErrorKind::TooLarge);
    }
}

#[test]
fn masks_are_counted_and_evicted_and_stay_right() {
    let (_turn, vocabulary) = (alone(), vocabulary(40_000));
    let (mut mask, limit) = (vec![0; vocabulary.mask_words()], 8 * MIB);
    let (baseline, compiler) = (Baseline::now(), Compiler::with_memory_limit(limit));
    let mut most = 0;
    for n in 0..90 {
        let pattern = format!("([a-z]{{1,9}} ){{1,12}}{n}");
        let spec = match n % 3 {
            0 => regex(pattern),
            1 => schema(object(3, |_| json!({"type": "string", "pattern": format!("^{pattern}$")}))),
            _ => grammar(format!("start: /{pattern}/ \",\" start?")),
        };
        let mut guide = Guide::new(&compiler.compile(&spec).unwrap(), &vocabulary).unwrap();
        let start = if n % 3 == 1 { r#"{"key0":""# } else { "" };
        for byte in format!("{start}some words of a few more letters {n}").bytes() {
            guide.fill_mask(&mut mask).unwrap();
            for token in (0..vocabulary.len() as u32).step_by(97) {
                assert_eq!(mask[token as usize / 32] >> (token % 32) & 1 == 1, guide.allows(token));
            }
            guide.advance(byte.into()).unwrap();
        }
        drop(guide);
        let memory = compiler.memory_use();
        assert!(baseline.held() <= memory.total() + NOISE, "{} {memory:?}", baseline.held());
        most = most.max(memory.masks);
    }
    assert!(most > limit / 5 && baseline.peak() <= limit, "{most} {}", baseline.peak());
    drop(compiler);
    assert!(baseline.held() < NOISE, "{}", baseline.held());
}

#[test]
fn what_explanations_compile_is_counted() {
    let (_turn, baseline, compiler) = (alone(), Baseline::now(), Compiler::with_memory_limit(4 * LIMIT));
    let alternatives = list(2_000, " | ", |k| format!("\"{}\" \"!\"", word(k)));
    let keys = schema(object(4_000, |k| json!({"maxLength": k})));
    for (spec, text) in [(keys, r#"{"other""#), (grammar(format!("start: {alternatives}")), "?")] {
        let constraint = compiler.compile(&spec).unwrap();
        let before = compiler.memory_use().total();
        assert!(constraint.check(text.as_bytes()).is_err());
        let counted = compiler.memory_use().total();
        assert!(counted > before + MIB && baseline.held() <= counted + NOISE, "{before} {counted} {}", baseline.held());
    }
}

#[test]
fn a_vocabulary_with_an_ordinary_end_token_is_counted_and_cached() {
    let (_turn, vocabulary, compiler) = (alone(), vocabulary(30_000), Compiler::with_memory_limit(LIMIT));
    let baseline = Baseline::now();
    let first = compiler.with_end_tokens(&vocabulary, &[10]).unwrap();
    Compiler::default().prepare(&first);
    assert_eq!((first.end_tokens(), first.tokenize(b"a").unwrap()), (&[10][..], vec![97]));
    let counted = compiler.memory_use().total();
    assert!((counted / 3..=counted).contains(&baseline.held()), "{} {counted}", baseline.held());
    let _again = compiler.with_end_tokens(&vocabulary, &[10, 10]).unwrap();
    assert_eq!(compiler.memory_use().total(), counted);
    let others: Result<Vec<_>, _> = (11..20).map(|token| compiler.with_end_tokens(&vocabulary, &[token])).collect();
    assert_eq!(others.unwrap_err().kind(), CompileErrorKind::OutOfMemory);
}

#[test]
fn reading_a_schema_for_a_prompt_is_held_to_the_limit() {
    let (_turn, compiler) = (alone(), Compiler::with_memory_limit(LIMIT));
    let source = Source::Schema(json!({"examples": vec![0; 1_000_000]}).to_string());
    let baseline = Baseline::now();
    assert_eq!(compiler.describe(&source, &BTreeMap::new(), 1_000).unwrap_err().kind(), CompileErrorKind::TooLarge);
    assert_eq!(compiler.to_json(&source).unwrap_err().kind(), CompileErrorKind::TooLarge);
    assert!(baseline.peak() < MIB);
}

#[test]
fn the_fixed_tables_are_small() {
    let (_turn, baseline) = (alone(), Baseline::now());
    let formats = "date-time date time duration email idn-email hostname idn-hostname ipv4 ipv6 uri uri-reference iri \
                   iri-reference uuid uri-template json-pointer relative-json-pointer regex";
    for format in formats.split(' ') {
        Compiler::default().compile(&schema(json!({"format": format}))).unwrap();
    }
    println!("the formats hold {} kB", baseline.held() >> 10);
    assert!(baseline.held() < 8 * MIB, "{}", baseline.held());
}

#[test]
fn a_budget_on_a_very_long_ending_stays_within_the_limit_or_is_refused() {
    let _alone = alone();
    let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Ordinary));
    let vocabulary = Vocabulary::new(bytes.chain([("</s>".into(), TokenKind::End)])).unwrap();
    let keys = |count| json!({"type": "object", "required": each::<_, Vec<_>>(count, |n| format!("k{n}"))});
    let cases = [
        (schema(json!({"type": "string", "minLength": 100_000})), Some(100_002)),
        (schema(json!({"type": "string", "minLength": 8_000_000})), None),
        (schema(json!({"type": "string", "minLength": 200_000, "pattern": "^\u{1}*$"})), None),
        (grammar(r#"root ::= ("(" root ")" | "a"){8000000}"#.into()), None),
        (schema(keys(15_000)), Some(153_891)),
        (schema(json!({"type": "array", "items": keys(1_000), "minItems": 2})), Some(17_785)),
    ];
    for (index, (spec, needed)) in cases.into_iter().enumerate() {
        let constraint = Compiler::with_memory_limit(2 * LIMIT).compile(&spec).unwrap();
        let (mut guide, baseline) = (Guide::new(&constraint, &vocabulary).unwrap(), Baseline::now());
        match (guide.set_budget(Some(0)).unwrap_err(), needed) {
            (GuideError::BudgetTooSmall { needed, .. }, Some(wanted)) => assert_eq!(needed, wanted),
            (GuideError::Memory { error }, None) => assert_eq!(error.kind(), CompileErrorKind::TooLarge),
            (error, _) => panic!("case {index}: {error}"),
        }
        assert!(baseline.peak() < LIMIT, "case {index} took {} bytes", baseline.peak());
        if needed.is_some() {
            let ending = guide.finishing_tokens();
            assert!(guide.advance_all(&ending).is_ok() && guide.is_complete(), "case {index}");
        }
    }
}
