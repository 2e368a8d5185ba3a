//! One way to run the rows: the flags as given, those of a `--compare`, or the unconstrained baseline.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{CommandFactory, FromArgMatches};
use railmask_protocol::Fault;

use super::score::{self, Expected, Reading, Score};
use super::{Args, misses};
use crate::cli::generate::bulk::record::Record;
use crate::cli::generate::bulk::{Batch, Defaults, Executor, Input, Job, OnChange, Task, hash};
use crate::cli::generate::prompt_text;
use crate::cli::{Cli, Command, Failure, input, one_dash};
use crate::runner::Runner;

/// A limit on tokens is raised to this for the baseline, whose answer may come at the end of a long text.
const MIN_BASELINE_TOKENS: u32 = 512;

pub(super) struct Setting<'a> {
    pub name: String,
    args: &'a Args,
    template: Option<String>,
    input: Arc<Input>,
    defaults: Defaults,
    job: Job,
    expected: Arc<[Expected]>,
    is_baseline: bool,
}

/// A setting that has been run.
pub(super) struct Run {
    pub name: String,
    pub is_baseline: bool,
    /// One for each row.
    pub scores: Vec<Score>,
    /// The folder of its results, misses and traces.
    pub folder: PathBuf,
    /// A failure if a row has an error.
    pub outcome: Result<(), Failure>,
}

/// The arguments of this process, with `flags` in place of those that they repeat.
pub(super) fn with_flags(given: &Args, flags: &str) -> Result<Args, Failure> {
    let bad = |reason: &str| Failure::Input(format!("in --compare {flags:?}: {reason}"));
    let words = shlex::split(flags).ok_or_else(|| bad("a quote is not closed"))?;
    if words.is_empty() {
        return Err(bad("there is no flag to compare"));
    }
    let mut arguments: Vec<OsString> = std::env::args_os().collect();
    let end = arguments.iter().position(|argument| argument == "--").unwrap_or(arguments.len());
    arguments.splice(end..end, words.into_iter().map(OsString::from));
    let matches = Cli::command().args_override_self(true).try_get_matches_from(one_dash::long_options(arguments));
    let parsed = matches.and_then(|matches| Cli::from_arg_matches(&matches)).map_err(|error| {
        let text = error.to_string();
        bad(text.split("\n\n").next().unwrap_or_default().trim_start_matches("error: "))
    })?;
    match parsed.command {
        Command::Eval(args)
            if (&args.compare, &args.out, args.json, args.no_baseline)
                == (&given.compare, &given.out, given.json, given.no_baseline) =>
        {
            Ok(*args)
        }
        _ => Err(bad("--compare, --out, --json and --no-baseline are for the whole command")),
    }
}

impl<'a> Setting<'a> {
    /// Reads all that the arguments name. The rows of the `first` setting are not read again if they are the same.
    pub fn new(name: &str, args: &'a Args, first: Option<&Self>) -> Result<Self, Failure> {
        let mut request = args.sampling.request(&args.constraint)?;
        request.settings.seed.get_or_insert(0);
        let defaults = Defaults { request, system: args.system.clone(), raw: args.raw };
        let template = prompt_text(args.prompt.as_deref(), args.prompt_file.as_deref(), args.raw)?;
        let in_data = |message: &str| format!("{}: {message}", input::name(&args.data));
        let input = match first.filter(|first| first.template == template) {
            Some(first) => Arc::clone(&first.input),
            None => {
                let input = Input::read(&args.data, template.as_deref())?;
                input.warnings.iter().for_each(|warning| tracing::warn!("{}", in_data(warning)));
                Arc::new(input)
            }
        };
        let expected = score::read_expected(&input, &defaults).map_err(|reason| Failure::Input(in_data(&reason)))?;
        let mut impossible = input.rows.iter().zip(&expected).filter(|(_, expected)| expected.is_impossible());
        if let Some((row, _)) = impossible.next() {
            let (count, line) = (1 + impossible.count(), row.line);
            let warning =
                format!("the constraint forbids the expected answer of {count} of the rows, first on line {line}");
            tracing::warn!("{}", in_data(&warning));
        }
        let job = Job::new(&args.model, &defaults, template.as_deref())?;
        Ok(Self {
            name: name.into(),
            args,
            template,
            input,
            defaults,
            job,
            expected: expected.into(),
            is_baseline: false,
        })
    }

    /// The same model and sampling without the mask. `None` if no row has a constraint.
    pub fn baseline(&self) -> Result<Option<Self>, Failure> {
        if !self.expected.iter().any(Expected::is_constrained) {
            return Ok(None);
        }
        let mut defaults = self.defaults.clone();
        defaults.request.settings = defaults.request.settings.for_free_text();
        Ok(Some(Self {
            name: "unconstrained".into(),
            args: self.args,
            template: self.template.clone(),
            input: Arc::clone(&self.input),
            job: Job::new(&self.args.model, &defaults, self.template.as_deref())?.with("unconstrained"),
            defaults,
            expected: Arc::clone(&self.expected),
            is_baseline: true,
        }))
    }

    /// Runs the rows that have no result in its folder under `out`, and scores all.
    pub fn run(&self, out: &Path, executor: &mut Executor) -> Result<Run, Failure> {
        let folder = out.join(self.job.file_stem());
        std::fs::create_dir_all(&folder).map_err(|error| misses::cannot_write(&folder, &error))?;
        let Self { args, input, defaults, job, expected, is_baseline, .. } = self;
        let results = folder.join("results.jsonl");
        let batch = Batch { model: &args.model, input, defaults, job, out: &results, on_change: OnChange::Redo };
        let work = Arc::new(Work {
            input: Arc::clone(input),
            expected: Arc::clone(expected),
            seed: defaults.request.settings.seed,
            traces: (!args.no_traces).then(|| folder.clone()),
            is_baseline: *is_baseline,
        });
        let finished = batch.run(executor, |index, task, runner| Arc::clone(&work).answer(index, task, runner))?;
        let scores: Vec<Score> =
            finished.records.iter().enumerate().map(|(index, result)| work.score(index, result)).collect();
        misses::write_list(&folder, &input.rows, expected, &finished.records, &scores)?;
        Ok(Run { name: self.name.clone(), is_baseline: *is_baseline, scores, folder, outcome: finished.outcome })
    }
}

/// What the rows of a setting share while they run.
struct Work {
    input: Arc<Input>,
    expected: Arc<[Expected]>,
    /// The seed of the flags.
    seed: Option<u64>,
    /// The folder for traces, if they are wanted.
    traces: Option<PathBuf>,
    is_baseline: bool,
}

impl Work {
    async fn answer(self: Arc<Self>, index: usize, mut task: Task, runner: Arc<Runner>) -> Result<Record, Fault> {
        let (row, mut request) = (&self.input.rows[index], std::mem::take(&mut task.request));
        // With one seed, all rows would draw the same random numbers, and be lucky or unlucky together. The intervals
        // assume that rows are independent. A seed of 32 bits survives JavaScript.
        if let Some(seed) = request.settings.seed.as_mut().filter(|seed| Some(**seed) == self.seed) {
            let digits = hash([&seed.to_string(), &row.hash, &row.label()]);
            *seed = u64::from_str_radix(&digits, 16).unwrap_or_default() >> 32;
        }
        let prepared = if self.is_baseline {
            request.settings = request.settings.for_free_text();
            request.settings.max_tokens = request.settings.max_tokens.map(|max| max.max(MIN_BASELINE_TOKENS));
            runner.prepare_unconstrained(request).await?
        } else {
            runner.prepare(request).await?
        };
        let generated = task.generate(&runner, &prepared).await?;
        if let Some(folder) = self.traces.as_ref().filter(|_| !self.score(index, &generated.result).is_exact()) {
            let path = misses::trace_path(folder, row, &generated.result);
            misses::write_trace(path, &runner, &prepared, &generated.steps, generated.end).await?;
        }
        Ok(generated.result)
    }

    fn score(&self, index: usize, result: &Record) -> Score {
        let expected = &self.expected[index];
        let is_free = self.is_baseline || !expected.is_constrained();
        expected.score(result, if is_free { Reading::Lenient } else { Reading::Strict })
    }
}
