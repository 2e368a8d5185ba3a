//! What should not change with size: the cost of a step, the memory in use, and the speed of each of several threads.

use std::fmt::Write;
use std::hint::black_box;

use bench_contestant::stopwatch;
use railmask::cases::Case;
use railmask_engine::{Constraint, Guide, Source, Style, Vocabulary};
use serde_json::{Value, json};

use crate::race::{Times, rounded};
use crate::{Result, data};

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

pub fn report() -> Result<String> {
    let mut out = String::from("### Size and scale, Llama 3\n\n| | |\n|---|--:|\n");
    let (clock, before) = (stopwatch(), resident());
    let vocabulary = &data::vocabulary("llama3")?;
    let loaded = clock();
    vocabulary.prepare();
    writeln!(
        out,
        "| reading `tokenizer.json`; preparing it | {:.0} ms; {:.0} ms |",
        loaded / 1000.0,
        (clock() - loaded) / 1000.0
    )?;
    writeln!(out, "| memory for both | {:.0} MB |", resident() - before)?;

    let (source, mut mask, started) = (vec![1u32; vocabulary.mask_words()], vec![0; vocabulary.mask_words()], clock());
    (0..10_000).for_each(|_| black_box(&mut mask).copy_from_slice(black_box(&source)));
    writeln!(out, "| copying one mask | {} µs |", rounded((clock() - started) / 10_000.0))?;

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

    threads(&mut out, &row, &rows, vocabulary)?;
    // In this order, since what the many guides leave to the allocator would hide any growth.
    memory_over_many_schemas(&mut out, vocabulary)?;
    memory_of_a_guide(&mut out, vocabulary)?;
    Ok(out)
}

/// Two cores may share their units or their cache, so the baseline is two threads that have no data in common.
fn threads(out: &mut String, schema: &Value, text: &Value, vocabulary: &Vocabulary) -> Result<()> {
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
    let (first, stranger) = (&guide(schema, vocabulary)?, &guide(schema, &data::vocabulary("llama3")?)?);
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

fn memory_over_many_schemas(out: &mut String, vocabulary: &Vocabulary) -> Result<()> {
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
    Ok(writeln!(out, "| the process after 5, 10, 15 and 20 thousand different schemas | {} MB |", sizes.join(", "))?)
}

fn memory_of_a_guide(out: &mut String, vocabulary: &Vocabulary) -> Result<()> {
    let (cases, mut mask) = (data::maskbench()?, vec![0; vocabulary.mask_words()]);
    let first_text = |case: &Case| vocabulary.tokenize(case.accept.first().map_or(&[], String::as_bytes));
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
    writeln!(
        out,
        "| a compiled MaskBench schema with its guide after one output, mean | {:.0} KB |",
        (resident() - before) * 1024.0 / kept.len() as f64
    )?;
    Ok(())
}
