//! What a budget costs a step, by how many tokens it has to spare beyond the text.

use std::fmt::Write;

use bench_contestant::{Job, Kind, stopwatch};
use railmask_engine::{Constraint, Guide, Source, Style, TokenId, Vocabulary};

use crate::times::{Times, rounded};
use crate::{Result, workloads};

const SPARE_TOKENS: [usize; 5] = [100_000, 4_096, 1_024, 256, 32];
const PASSES: usize = 3;

/// A way to compile a constraint afresh, and a valid output.
type Output<'a> = (Box<dyn Fn() -> Result<Constraint> + 'a>, Vec<TokenId>);

fn compile(job: &Job) -> Result<Constraint> {
    let source = if job.kind == Kind::Grammar { Source::Grammar } else { Source::Schema };
    Ok(Constraint::compile(&source(job.source.clone()), &Style::default())?)
}

fn valid_texts(job: &Job) -> impl Iterator<Item = &Vec<TokenId>> {
    job.texts.iter().filter(|text| text.1).map(|text| &text.0)
}

fn outputs(jobs: &[Job], per_job: usize) -> Vec<Output<'_>> {
    let texts = jobs
        .iter()
        .filter(|job| compile(job).is_ok())
        .flat_map(|job| valid_texts(job).take(per_job).map(move |text| (job, text)));
    texts.map(|(job, text)| -> Output<'_> { (Box::new(move || compile(job)), text.clone()) }).collect()
}

/// The same output as a tool call after a think block.
fn as_call<'a>((arguments, text): Output<'a>, vocabulary: &Vocabulary) -> Result<Output<'a>> {
    let before = vocabulary.tokenize(b"<think>The user wants this tool to be called.</think><tool_call>")?;
    let constraint = move || {
        let calls = Constraint::text_with_calls("<tool_call>", [arguments()?], "</tool_call>")?;
        Ok(Constraint::after_thinking(Some("<think>"), "</think>", calls))
    };
    Ok((Box::new(constraint), [before, text, vocabulary.tokenize(b"</tool_call>")?].concat()))
}

/// The time of each step: the least of a few passes, each with a constraint that is compiled afresh.
fn steps(outputs: &[Output<'_>], spare: Option<usize>, vocabulary: &Vocabulary) -> Result<Times> {
    let (clock, mut mask, mut all) = (stopwatch(), vec![0; vocabulary.mask_words()], Vec::new());
    for (constraint, tokens) in outputs {
        let mut times = vec![f32::MAX; tokens.len()];
        for _ in 0..PASSES {
            let mut guide = Guide::new(&constraint()?, vocabulary)?;
            guide.set_budget(spare.map(|spare| tokens.len() + spare))?;
            guide.set_think_budget(Some(tokens.len()));
            for (&token, time) in tokens.iter().zip(&mut times) {
                let started = clock();
                guide.fill_mask(&mut mask)?;
                guide.advance(token)?;
                *time = time.min((clock() - started) as f32);
            }
        }
        all.extend(times);
    }
    Ok(Times::new(all.into_iter()))
}

pub fn report(vocabulary: &Vocabulary, schemas: &[Job]) -> Result<String> {
    let grammars = workloads::grammars(vocabulary)?;
    let calls = outputs(schemas, 1).into_iter().step_by(5).map(|output| as_call(output, vocabulary));
    let workloads = [
        ("MaskBench, default style", outputs(schemas, 1)),
        ("A think block and a tool call", calls.collect::<Result<_>>()?),
        ("The example grammars", outputs(&grammars, usize::MAX)),
    ];
    let mut out = String::from("Mean step in µs (÷ with no budget), and p99.\n\n| tokens to spare | no budget |");
    SPARE_TOKENS.iter().try_for_each(|spare| write!(out, " {spare} |"))?;
    writeln!(out, "\n|---|{}", "--:|".repeat(SPARE_TOKENS.len() + 1))?;
    for (name, outputs) in workloads {
        let plain = steps(&outputs, None, vocabulary)?;
        write!(out, "| {name} | {}; {} |", rounded(plain.mean()), rounded(plain.at(0.99)))?;
        for spare in SPARE_TOKENS {
            let times = steps(&outputs, Some(spare), vocabulary)?;
            let [mean, ratio, tail] = [times.mean(), times.mean() / plain.mean(), times.at(0.99)].map(rounded);
            write!(out, " {mean} ({ratio}); {tail} |")?;
        }
        out.push('\n');
    }
    Ok(out)
}
