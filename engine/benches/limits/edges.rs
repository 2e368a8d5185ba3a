//! Each limit of `docs/constraints.md`, with a size that must work and one that must be refused by name.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use cpu_time::ProcessTime;
use railmask_engine::{CompileErrorKind, Constraint, Guide, Source, Style, TokenKind, Vocabulary};
use serde_json::{Value, json};

use crate::{Result, peak_megabytes, timed};

pub const HEADING: &str =
    "| limit | used at | ms | refused at | ms | stopped in, ms | peak MB |\n|---|--:|--:|--:|--:|--:|--:|";

pub struct Case {
    pub name: &'static str,
    /// What the refusal must say.
    words: &'static str,
    sizes: [usize; 2],
    source: fn(usize) -> Source,
}

const fn case(name: &'static str, words: &'static str, sizes: [usize; 2], source: fn(usize) -> Source) -> Case {
    Case { name, words, sizes, source }
}

fn schema(text: impl ToString) -> Source {
    Source::Schema(text.to_string())
}

fn pattern(pattern: String) -> Source {
    schema(json!({"type": "string", "pattern": pattern}))
}

fn nested(open: &str, inside: &str, close: &str, depth: usize) -> String {
    [&open.repeat(depth), inside, &close.repeat(depth)].concat()
}

fn each(count: usize, item: impl Fn(usize) -> Value) -> Vec<Value> {
    (0..count).map(item).collect()
}

const MIB: usize = 1 << 20;

pub const CASES: &[Case] = &[
    case("source", "64 MiB", [63 * MIB, 64 * MIB], |n| schema(format!(r#"{{"title": "{}"}}"#, "a".repeat(n)))),
    case("values in a schema", "2000000 values", [1_999_990, 30_000_000], |n| {
        schema(format!(r#"{{"examples": [{}0]}}"#, "0,".repeat(n)))
    }),
    case("nesting of items", "4096 deep", [4_095, 1_000_000], |n| {
        schema(nested(r#"{"type":"array","minItems":1,"items":"#, "{}", "}", n))
    }),
    case("nesting of a constant", "4096 deep", [4_095, 4_096], |n| {
        schema(format!(r#"{{"const": {}}}"#, nested(r#"{"a":"#, "1", "}", n)))
    }),
    case("nesting of applicators", "128 levels", [127, 1_000], |n| {
        schema(nested(r#"{"unevaluatedProperties":false,"anyOf":[{"type":"null"},"#, r#"{"required":["a"]}"#, "]}", n))
    }),
    case("steps to normalise", "16000000 steps", [8, 400], |n| {
        let branch = |index| json!({"patternProperties": {format!("^{index}-"): {"const": index}}, "minProperties": 1});
        schema(json!({"type": "object", "oneOf": each(n, branch)}))
    }),
    case("digits of a number", "5000 digits", [4_999, 999_999_999], |n| {
        schema(format!(r#"{{"type": "number", "minimum": 1e{n}, "multipleOf": 7}}"#))
    }),
    case("cases of a value", "512 cases", [6, 30], |n| {
        let has = |index| json!({"required": [format!("k{index}")]});
        let branch = |index| json!({"properties": {"v": has(index), "w": has(index)}});
        schema(json!({"type": "object", "oneOf": each(n, branch)}))
    }),
    case("states of conditions", "20000 states", [19_000, 21_000], |n| {
        schema(json!({"type": "array", "contains": {"const": 1}, "maxContains": n}))
    }),
    case("unique items", "1000 items", [1_000, 1_001], |n| {
        schema(json!({"type": "array", "items": {"type": "integer"}, "uniqueItems": true, "minItems": n}))
    }),
    case("shortest text of a schema", "16777216 bytes", [MIB, 17 * MIB], |n| {
        schema(json!({"type": "string", "minLength": n}))
    }),
    case("nesting of a pattern", "100 deep", [100, 50_000], |n| pattern(nested("(a|b", "c", ")?", n))),
    case("nesting of a regex", "250", [60, 50_000], |n| Source::Regex(nested("(a|b", "c", ")?", n))),
    case("groups of a regex", "250", [249, 251], |n| Source::Regex(nested("(", "a", ")", n))),
    case("parts of a pattern", "500000 parts", [390_000, 60 * MIB], |n| pattern(format!("^{}", "a".repeat(n)))),
    case("parts of a regex", "500000 parts", [390_000, 60 * MIB], |n| Source::Regex("a".repeat(n))),
    case("classes of a pattern", "500000 parts", [2_000, 100_000], |n| pattern(format!("^{}", r"\p{L}".repeat(n)))),
    case("classes of a regex", "500000 parts", [2_000, 100_000], |n| Source::Regex(r"\w".repeat(n))),
    case("folded classes of a pattern", "500000 parts", [100, 50_000], |n| {
        pattern(format!("(?i)^{}", r"[ -\u{10FFFF}]".repeat(n)))
    }),
    case("folded classes of a regex", "500000 parts", [90, 50_000], |n| {
        Source::Regex(format!("(?i){}", r"[\w\W]".repeat(n)))
    }),
    case("lookarounds of a regex", "100 lookarounds", [100, 101], |n| Source::Regex("(?!b).".repeat(n))),
    case("states of an automaton", "400000 automaton states", [390_000, 400_000], |n| {
        Source::Regex(format!("a{{{n}}}b*"))
    }),
    case("states of a choice", "400000 automaton states", [50_000, 2_000_000], |n| {
        Source::Choice((0..n).map(|index| format!("option {index}")).collect())
    }),
    case("transitions of an automaton", "4000000 automaton transitions", [2_000, 20_000], |n| {
        Source::Regex(format!(r"\w{{{n}}}-*"))
    }),
    case("steps of an automaton", "12000000 steps", [12, 30], |n| pattern(format!("^[ab]*a[ab]{{{n}}}$"))),
    case("table of lengths", "16000000", [10_000, 1_000_000], |n| {
        schema(json!({"type": "string", "pattern": "^(a{101}|b{103})+$", "minLength": n, "maxLength": n + 1}))
    }),
    case("source of a grammar", "4 MiB", [4 * MIB - 20, 4 * MIB], |n| {
        Source::Grammar(format!(r#"root ::= "{}"?"#, "ab".repeat(n / 2)))
    }),
    case("templates of a grammar", "4 MiB", [10, 30], |n| {
        let level = |level| format!("t{level}{{x}}: t{}{{pair{{x, x}}}}\n", level + 1);
        let levels: String = (0..n).map(level).collect();
        Source::Grammar(format!("start: t0{{\"a\"}}\npair{{x, y}}: x y\n{levels}t{n}{{x}}: x"))
    }),
    case("parts of a grammar", "500000 parts", [80_000, 130_000], |n| {
        let rules: String = (0..n).map(|rule| format!("r{rule} ::= \"a\" r{}?\n", rule + 1)).collect();
        Source::Grammar(format!("root ::= r0\n{rules}r{n} ::= \"b\""))
    }),
    case("nesting of GBNF", "500", [249, 100_000], |n| {
        Source::Grammar(format!("root ::= {}", nested("(\"a\" ", "root", ")?", n)))
    }),
    case("nesting of Lark", "500", [499, 100_000], |n| {
        Source::Grammar(format!("start: {}", nested("(\"a\" ", &format!("/{}/", nested("(", "b", ")", 99)), ")", n)))
    }),
    case("nesting of a terminal's regex", "100", [99, 100_000], |n| {
        Source::Grammar(format!("start: /{}/", nested("(", "a", ")", n)))
    }),
    case("count in a grammar", "4294967295", [4_294_967_294, 4_294_967_296], |n| {
        Source::Grammar(format!("root ::= [a-z]{{1,{n}}}"))
    }),
    case("shortest text of a grammar", "16 MiB", [MIB, 17 * MIB], |n| {
        Source::Grammar(format!("root ::= \"a\"{{{n}}}"))
    }),
];

impl Case {
    pub fn run(&self) -> Result<String> {
        let [within, past] = self.sizes;
        let source = (self.source)(past);
        let stopping = time_to_stop(&source).max(time_to_stop(&(self.source)(within)));
        let (refusal, refusing) = timed(|| Constraint::compile(&source, &Style::exact()).err());
        let refusal = refusal.ok_or("it was not refused")?;
        if refusal.kind() != CompileErrorKind::TooLarge || !refusal.to_string().contains(self.words) {
            return Err(refusal.to_string().into());
        }
        let source = (self.source)(within);
        let (used, using) = timed(|| put_to_use(&source));
        used.map_err(|error| format!("within the limit: {error}"))?;
        Ok(format!("{within} | {using:.0} | {past} | {refusing:.0} | {stopping:.0} | {}", peak_megabytes()?))
    }
}

/// The milliseconds for which a compile goes on after it is told to stop, 20 ms in.
fn time_to_stop(source: &Source) -> f64 {
    let (stop, started) = (AtomicBool::new(false), ProcessTime::now());
    std::thread::scope(|scope| {
        let waiter = scope.spawn(|| {
            while started.elapsed().as_millis() < 20 && !stop.load(Ordering::Relaxed) {
                std::thread::sleep(Duration::from_millis(2));
            }
            stop.store(true, Ordering::Relaxed);
            started.elapsed()
        });
        drop(Constraint::compile_until(source, &Style::exact(), &Default::default(), &stop));
        let ended = started.elapsed();
        stop.store(true, Ordering::Relaxed);
        ended.saturating_sub(waiter.join().unwrap_or_default()).as_secs_f64() * 1e3
    })
}

/// Does once all that the playground does: compiles, warns, masks, finishes and explains.
fn put_to_use(source: &Source) -> Result<()> {
    let bytes = (0..=255).map(|byte| (vec![byte], TokenKind::Ordinary));
    let vocabulary = Vocabulary::new(bytes.chain([(b"</s>".to_vec(), TokenKind::End)]))?;
    let constraint = Constraint::compile(source, &Style::exact())?;
    std::hint::black_box(constraint.warnings());
    let mut guide = Guide::new(&constraint, &vocabulary)?;
    guide.fill_mask(&mut vec![0; vocabulary.mask_words()])?;
    let ending = guide.finishing_tokens();
    let (first, rest) = ending.split_at(ending.len() / 2);
    first.iter().try_for_each(|&token| guide.advance(token))?;
    std::hint::black_box((guide.why_not(b'~'.into()), guide.position(), guide.graph()));
    rest.iter().try_for_each(|&token| guide.advance(token))?;
    Ok(constraint.check(guide.text())?)
}
