//! The loop that every engine in the benchmark runs, in a process of its own, so that one that hangs or eats all memory
//! can be ended. It reads a [`Tokens`] and then one [`Job`] a line, and answers each with a [`Run`].

#[cfg(feature = "railmask")]
pub mod railmask;

use serde::{Deserialize, Serialize};

/// A vocabulary.
#[derive(Clone, Serialize, Deserialize)]
pub struct Tokens {
    /// By id. `None` for a token that is not text.
    pub bytes: Vec<Option<Vec<u8>>>,
    pub end: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    /// Every valid text, as far as the engine goes.
    Schema,
    /// In Railmask's default style.
    StyledSchema,
    Regex,
    Grammar,
    StructuralTag,
    /// Railmask's `ConstraintSpec` as JSON, which is how the runner composes think blocks and tool calls.
    Composition,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub id: String,
    pub kind: Kind,
    pub source: String,
    /// Each text as tokens, and whether it must be accepted.
    pub texts: Vec<(Vec<u32>, bool)>,
    /// Whether to read the clock only around each text, and give its steps their mean. A browser's clock ticks every few
    /// microseconds, and takes as long to read as a short step.
    #[serde(default)]
    pub is_timed_by_text: bool,
}

impl Job {
    pub fn new(id: String, kind: Kind, source: String, texts: Vec<(Vec<u32>, bool)>) -> Self {
        Self { id, kind, source, texts, is_timed_by_text: false }
    }
}

/// Times are in microseconds.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Run {
    pub passed: bool,
    /// From the source text to the first filled mask. In the answer to [`Tokens`]: to a prepared vocabulary.
    pub first: Option<f32>,
    /// The part of `first` that went into [`Engine::warm`].
    #[serde(default)]
    pub warming: Option<f32>,
    /// One mask and one advance each.
    pub steps: Vec<f32>,
    /// How many of them belong to the first text, which no earlier one has prepared the way for.
    pub cold_steps: usize,
}

pub trait Engine {
    type Compiled;
    type Sequence<'a>;

    fn prepare(tokens: &Tokens) -> Self;
    fn compile(&self, kind: Kind, source: &str) -> Option<Self::Compiled>;
    /// Does the work ahead that a host may ask for, and says whether there is any.
    fn warm(&self, _compiled: &Self::Compiled) -> bool {
        false
    }
    fn start<'a>(&self, compiled: &'a Self::Compiled) -> Option<Self::Sequence<'a>>;
    /// Computes the whole mask, and takes `token` if it is in it.
    fn step(&mut self, sequence: &mut Self::Sequence<'_>, token: u32) -> bool;
}

pub fn is_set(mask: &[u32], token: u32) -> bool {
    mask.get(token as usize / 32).is_some_and(|word| word >> (token % 32) & 1 == 1)
}

/// Compiles afresh and runs every text once.
fn run<E: Engine>(engine: &mut E, job: &Job, end: u32, clock: impl Fn() -> f64) -> Run {
    let started = clock();
    let Some(compiled) = engine.compile(job.kind, &job.source) else { return Run::default() };
    let compiled_at = clock();
    let warming = engine.warm(&compiled).then(|| (clock() - compiled_at) as f32);
    let Some(mut sequence) = engine.start(&compiled) else { return Run::default() };
    engine.step(&mut sequence, end);
    let mut run = Run { passed: true, first: Some((clock() - started) as f32), warming, ..Run::default() };
    for (index, (tokens, is_valid)) in job.texts.iter().enumerate() {
        let Some(mut sequence) = engine.start(&compiled) else { return Run::default() };
        let mut tokens = tokens.iter().copied().chain([end]);
        let accepted = if job.is_timed_by_text {
            let (mut count, started) = (0, clock());
            let accepted = tokens.inspect(|_| count += 1).all(|token| engine.step(&mut sequence, token));
            run.steps.extend(std::iter::repeat_n(((clock() - started) / count as f64) as f32, count));
            accepted
        } else {
            tokens.all(|token| {
                let started = clock();
                let allowed = engine.step(&mut sequence, token);
                run.steps.push((clock() - started) as f32);
                allowed
            })
        };
        run.passed &= accepted == *is_valid;
        if index == 0 {
            run.cold_steps = run.steps.len();
        }
    }
    run
}

/// Microseconds since it was made.
pub fn stopwatch() -> impl Fn() -> f64 + Copy {
    let origin = std::time::Instant::now();
    move || origin.elapsed().as_nanos() as f64 / 1000.0
}

/// A contestant: the engine and the end token, once the vocabulary has come.
pub struct Session<E>(Option<(E, u32)>);

impl<E> Default for Session<E> {
    fn default() -> Self {
        Self(None)
    }
}

impl<E: Engine> Session<E> {
    /// `clock` gives microseconds.
    pub fn answer(&mut self, line: &str, clock: impl Fn() -> f64) -> serde_json::Result<String> {
        if let Some((engine, end)) = &mut self.0 {
            return serde_json::to_string(&run(engine, &serde_json::from_str(line)?, *end, clock));
        }
        let (tokens, started): (Tokens, _) = (serde_json::from_str(line)?, clock());
        self.0 = Some((E::prepare(&tokens), tokens.end));
        serde_json::to_string(&Run { passed: true, first: Some((clock() - started) as f32), ..Run::default() })
    }
}

/// Answers standard input until it ends.
pub fn serve<E: Engine>() -> std::io::Result<()> {
    let (mut session, clock) = (Session::<E>::default(), stopwatch());
    for line in std::io::stdin().lines() {
        println!("{}", session.answer(&line?, clock)?);
    }
    Ok(())
}
