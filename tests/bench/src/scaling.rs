//! What should not change with size: the cost of a step, the memory in use, and the speed of each of several threads.

use std::fmt::Write;

use bench_contestant::stopwatch;
use railmask_engine::{Constraint, Guide, Source, Style, Vocabulary};
use serde_json::{Value, json};

use crate::Result;
use crate::data::{self, Case, Model};
use crate::targets::{Section, Target};
use crate::times::{Times, mask_copy, rounded};

/// What may be used with 128k tokens, and twice over with 262k: MB for a prepared vocabulary, MB for the process after
/// 20,000 patterns, and KB for a compiled schema with its guide.
const MAX_MEMORY: [(&str, f64); 3] =
    [("a prepared vocabulary", 25.0), ("the process after 20,000 patterns", 164.0), ("a schema with its guide", 156.0)];

/// The resident memory of this process, in MB. Known only on Linux.
fn resident() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse().ok());
    kib.unwrap_or(f64::NAN) / 1024.0
}

fn guide(schema: &Value, vocabulary: &Vocabulary) -> Result<Guide> {
    Ok(Guide::new(&Constraint::compile(&Source::Schema(schema.to_string()), &Style::exact())?, vocabulary)?)
}

/// The time of each step through `text`: the least of a few passes.
fn steps(schema: &Value, text: &Value, vocabulary: &Vocabulary) -> Result<Vec<f32>> {
    let (tokens, clock) = (vocabulary.tokenize(text.to_string().as_bytes())?, stopwatch());
    let (mut mask, mut times) = (vec![0; vocabulary.mask_words()], vec![f32::MAX; tokens.len()]);
    for _ in 0..5 {
        let mut guide = guide(schema, vocabulary)?;
        for (&token, time) in tokens.iter().zip(&mut times) {
            let started = clock();
            guide.fill_mask(&mut mask)?;
            guide.advance(token)?;
            *time = time.min((clock() - started) as f32);
        }
    }
    Ok(times)
}

fn mean(times: &[f32]) -> f64 {
    Times::new(times.iter().copied()).mean()
}

/// It reads the resident memory, so it wants a process of its own. Every `stride`th MaskBench case is measured.
pub fn report(model: Model, stride: usize) -> Result<Section> {
    let mut out = String::from("| | |\n|---|--:|\n");
    let (clock, before) = (stopwatch(), resident());
    let vocabulary = &model.vocabulary()?;
    let loaded = clock();
    vocabulary.prepare();
    writeln!(
        out,
        "| reading the vocabulary; preparing it | {:.0} ms; {:.0} ms |",
        loaded / 1000.0,
        (clock() - loaded) / 1000.0
    )?;
    let prepared = resident() - before;
    writeln!(out, "| memory for both | {prepared:.0} MB |")?;
    writeln!(out, "| copying one mask | {} µs |", rounded(mask_copy(vocabulary)))?;

    let sentence = json!("The tide keeps time against the wall, and the gulls keep count of the boats that come in.");
    for (keyword, text) in [("maxLength", sentence), ("maxItems", json!((0..90).collect::<Vec<_>>()))] {
        let [small, large] = [100, 100_000].map(|limit| steps(&json!({keyword: limit}), &text, vocabulary));
        writeln!(out, "| step with `{keyword}` 100,000 ÷ with 100 | {} |", rounded(mean(&large?) / mean(&small?)))?;
    }
    let rows = json!((0..1_500).map(|index| json!({"id": index % 900, "name": "a few words"})).collect::<Vec<_>>());
    let row =
        json!({"items": {"properties": {"id": {"type": "integer"}, "name": {"type": "string"}}, "required": ["id"]}});
    let map = Value::Object((0..3_000).map(|index| (format!("key {index}"), json!("some text"))).collect());
    for (name, schema, text) in
        [("an array", &row, &rows), ("an object with ever more keys", &json!({"type": "object"}), &map)]
    {
        let times = steps(schema, text, vocabulary)?;
        writeln!(
            out,
            "| steps around 10,000 ÷ around 100, in {name} | {} |",
            rounded(mean(&times[9_950..10_050]) / mean(&times[50..150]))
        )?;
    }

    threads(&mut out, &row, &rows, [vocabulary, &model.vocabulary()?])?;
    // In this order, since what the many guides leave to the allocator would hide any growth.
    let process = memory_over_many_schemas(&mut out, vocabulary)?;
    let memory = [prepared, process, memory_of_a_guide(&mut out, stride, vocabulary)?];
    let factor = if model == Model::Gemma4 { 2.0 } else { 1.0 };
    let target = |((what, max), used): ((&str, f64), f64)| {
        Target::new(format!("memory of {what} ÷ {max}, its ceiling at 128k"), used / max, factor, None)
    };
    let mut targets: Vec<_> = MAX_MEMORY.into_iter().zip(memory).map(target).collect();
    targets.extend(many_properties(vocabulary)?);
    Ok(Section { text: out, targets })
}

/// An object with 5,000 optional properties, all of them written, against one with 500.
fn many_properties(vocabulary: &Vocabulary) -> Result<[Target; 2]> {
    let times = |count: usize| -> Result<[f64; 2]> {
        let members =
            |value: fn(usize) -> Value| Value::Object((0..count).map(|at| (format!("key{at}"), value(at))).collect());
        let schema = json!({"properties": members(|at| json!({"type": "integer", "maximum": at}))});
        let (source, mut compile) = (Source::Schema(schema.to_string()), f64::MAX);
        for _ in 0..3 {
            let clock = stopwatch();
            let _constraint = Constraint::compile(&source, &Style::exact())?;
            compile = compile.min(clock());
        }
        Ok([compile, mean(&steps(&schema, &members(|_| json!(0)), vocabulary)?)])
    };
    let (few, many) = (times(500)?, times(5_000)?);
    Ok([
        Target::new("compiling 5,000 optional properties ÷ 500", many[0] / few[0], 12.0, None),
        Target::new("a step among 5,000 optional properties ÷ 500", many[1] / few[1], 1.5, None),
    ])
}

/// Two cores may share their units or their cache, so the baseline is two threads that have no data in common.
fn threads(out: &mut String, schema: &Value, text: &Value, [vocabulary, twin]: [&Vocabulary; 2]) -> Result<()> {
    let tokens = vocabulary.tokenize(text.to_string().as_bytes())?;
    let work = |start: Guide| {
        let mut mask = vec![0; vocabulary.mask_words()];
        for mut guide in std::iter::repeat_n(start, 10) {
            assert!(tokens.iter().all(|&token| guide.fill_mask(&mut mask).is_ok() && guide.advance(token).is_ok()));
        }
    };
    let timed = |starts: &[&Guide]| {
        let clock = stopwatch();
        std::thread::scope(|scope| {
            starts.iter().map(|&start| start.clone()).for_each(|start| drop(scope.spawn(move || work(start))))
        });
        clock()
    };
    let (first, stranger) = (&guide(schema, vocabulary)?, &guide(schema, twin)?);
    let mut least = [f64::MAX; 3];
    for _ in 0..9 {
        let times = [timed(&[first]), timed(&[first, stranger]), timed(&[first, first])];
        least = std::array::from_fn(|at| times[at].min(least[at]));
    }
    let [one, apart, together] = least;
    let [by_apart, by_one] = [together / apart, together / one].map(rounded);
    Ok(writeln!(
        out,
        "| two threads on one constraint ÷ two that share nothing; ÷ one thread | {by_apart}; {by_one} |"
    )?)
}

fn memory_over_many_schemas(out: &mut String, vocabulary: &Vocabulary) -> Result<f64> {
    let mut mask = vec![0; vocabulary.mask_words()];
    // Each schema has a pattern of its own, so each brings new masks for the caches to hold or to drop.
    let mut sizes = Vec::new();
    for index in 1..=20_000 {
        let schema = json!({"type": "string", "pattern": format!("^[a-z ]+{index}$")});
        let mut guide = guide(&schema, vocabulary)?;
        for token in vocabulary.tokenize(b"\"a few words")? {
            guide.fill_mask(&mut mask)?;
            guide.advance(token)?;
        }
        sizes.extend((index % 5_000 == 0).then(|| format!("{:.0}", resident())));
    }
    writeln!(out, "| the process after 5, 10, 15 and 20 thousand different schemas | {} MB |", sizes.join(", "))?;
    Ok(resident())
}

fn memory_of_a_guide(out: &mut String, stride: usize, vocabulary: &Vocabulary) -> Result<f64> {
    let (cases, mut mask) = (data::maskbench()?, vec![0; vocabulary.mask_words()]);
    let cases: Vec<_> = cases.iter().step_by(stride).collect();
    let first_text = |case: &&Case| vocabulary.tokenize(case.accept.first().map_or(&[], String::as_bytes));
    let texts = cases.iter().map(first_text).collect::<std::result::Result<Vec<_>, _>>()?;
    let (before, mut kept) = (resident(), Vec::new());
    for (case, tokens) in cases.iter().zip(&texts) {
        if let Ok(constraint) = Constraint::compile(&case.source, &Style::exact()) {
            let mut guide = Guide::new(&constraint, vocabulary)?;
            for &token in tokens {
                guide.fill_mask(&mut mask)?;
                if guide.advance(token).is_err() {
                    break;
                }
            }
            kept.push(guide);
        }
    }
    let each = (resident() - before) * 1024.0 / kept.len() as f64;
    writeln!(out, "| a compiled MaskBench schema with its guide after one output, mean | {each:.0} KB |")?;
    Ok(each)
}
