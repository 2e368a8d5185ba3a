//! `railmask generate --batch`: many rows, one load of the model, and one result for each row.
//!
//! `input` reads the rows and `output` the results so far. `resume` pairs them by their `provenance`, and each row
//! that is left becomes a `task`.

mod input;
mod output;
mod progress;
mod provenance;
pub(in crate::cli) mod record;
mod resume;
mod table;
mod task;
mod template;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use railmask_engine::TokenKind;
use railmask_protocol::{Fault, Request};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use super::{Args, exit_if_interrupted};
use crate::cli::Failure;
use crate::cli::model_args::ModelArgs;
use crate::cli::runtime::{Interrupts, runtime};
use crate::runner::validate::refusal;
use crate::runner::{Runner, RunnerOptions};
pub(in crate::cli) use input::{Input, Row};
use output::{Output, aside_path};
use progress::{Progress, ResumeSummary};
pub(in crate::cli) use provenance::{Job, hash};
use record::Record;
use resume::{Destination, Resume};
pub(in crate::cli) use task::{Defaults, Task};

#[derive(clap::Args)]
#[command(next_help_heading = "Bulk work")]
pub(super) struct BulkArgs {
    /// Run every row of a CSV, TSV or JSON Lines file. The prompt is then a template, with {column} for a row's cell
    #[arg(long, value_name = "FILE", requires = "out", conflicts_with = "n")]
    batch: Option<PathBuf>,
    /// Where --batch writes a result for each row: .csv, .tsv, or else JSON Lines. Rows that are done are skipped
    #[arg(long, value_name = "FILE", requires = "batch", conflicts_with_all = ["n", "trace"])]
    out: Option<PathBuf>,
    /// What to do when --out has results of another model, constraint, prompt or settings
    #[arg(long, value_name = "ACTION", default_value = "stop", requires = "batch")]
    on_change: OnChange,
}

impl BulkArgs {
    /// The input and the output, if this is a batch.
    pub fn files(&self) -> Option<(&Path, &Path)> {
        self.batch.as_deref().zip(self.out.as_deref())
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(in crate::cli) enum OnChange {
    /// Say what differs, and run nothing
    Stop,
    /// Set those results aside, and run their rows again
    Redo,
    /// Count those results as done
    Keep,
}

pub(super) fn run(
    args: &Args,
    (batch, out): (&Path, &Path),
    template: Option<&str>,
    request: Request,
) -> Result<(), Failure> {
    let input = Input::read(batch, template)?;
    for warning in &input.warnings {
        tracing::warn!("{}: {warning}", crate::cli::input::name(batch));
    }
    if out.is_file() && same_file::is_same_file(batch, out).unwrap_or(false) {
        return Err(Failure::input("--out is the input file; name another"));
    }
    let has_ending = |ending: &str| out.extension().is_some_and(|found| found.eq_ignore_ascii_case(ending));
    if let Some(ending) = ["xlsx", "xls", "ods", "parquet", "gz", "zip"].into_iter().find(|ending| has_ending(ending)) {
        return Err(Failure::input(format!("--out cannot be a .{ending} file; name a .csv, .tsv or .jsonl file")));
    }
    let defaults = Defaults { request, system: args.system.clone(), raw: args.raw };
    let job = Job::new(&args.model, &defaults, template)?;
    let batch = Batch {
        model: &args.model,
        input: &input,
        defaults: &defaults,
        job: &job,
        out,
        on_change: args.bulk.on_change,
    };
    batch.run(&mut Executor::new()?, |_, task, runner| async move { task.run(&runner).await })?.outcome
}

/// One job over the rows of an input, and the file of its results.
pub(in crate::cli) struct Batch<'a> {
    pub model: &'a ModelArgs,
    pub input: &'a Input,
    pub defaults: &'a Defaults,
    pub job: &'a Job,
    pub out: &'a Path,
    pub on_change: OnChange,
}

/// A batch in which every row has a result or an error.
pub(in crate::cli) struct Finished {
    /// The output's record for each row.
    pub records: Vec<Record>,
    /// How the command is to exit: with a failure if a row has an error.
    pub outcome: Result<(), Failure>,
}

/// The threads that run batches. Ctrl-C is caught from the first row on, so that one between two batches is not lost.
pub(in crate::cli) struct Executor {
    runtime: Runtime,
    interrupts: Option<Interrupts>,
}

impl Executor {
    pub fn new() -> Result<Self, Failure> {
        Ok(Self { runtime: runtime()?, interrupts: None })
    }
}

impl Batch<'_> {
    /// Gives each row that has no result yet to `answer`, with its index. The model is loaded only if there is one.
    pub fn run<F>(
        self,
        executor: &mut Executor,
        answer: impl Fn(usize, Task, Arc<Runner>) -> F,
    ) -> Result<Finished, Failure>
    where
        F: Future<Output = Result<Record, Fault>> + Send + 'static,
    {
        let Self { model, input, defaults, job, out, on_change } = self;
        let (mut output, mut saved) = Output::open(out, input, job)?;
        let resume = Resume { job, rows: &input.rows, defaults, on_change };
        let destinations = resume.plan(&mut saved).map_err(|reason| another_job(out, &reason))?;
        let mut is_done = vec![false; input.rows.len()];
        for destination in &destinations {
            if let Destination::Row(index) = destination {
                is_done[*index] = true;
            }
        }
        let waiting: Vec<(usize, &Row)> = input.rows.iter().enumerate().filter(|&(index, _)| !is_done[index]).collect();
        let arrange = |output: &mut Output| {
            let summary = ResumeSummary::new(job, &saved, &destinations);
            output.arrange(saved, &destinations).map(|()| summary.log(out, input.rows.len()))
        };
        if waiting.is_empty() {
            arrange(&mut output)?;
            return Ok(Finished { records: output.into_row_records(), outcome: Ok(()) });
        }
        let runner = model.start(super::sequences(waiting.len(), &defaults.request), RunnerOptions::default())?;
        let Executor { runtime, interrupts } = executor;
        let work = async {
            // A trial request finds a fault that every row would have, so that it is reported once and before the
            // output is touched.
            let trial = Task::read(&Record::from([("prompt".into(), record::quote("?"))]), defaults);
            let mut trial = trial.map_err(Fault::from)?.request;
            // These two need a constraint, which each row may bring.
            trial.settings.draft_first = false;
            trial.settings.particles.take_if(|_| trial.constraint.is_none());
            let trial = runner.prepare(trial).await?;
            trial.request_warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
            arrange(&mut output)?;
            let mut progress = Progress::new(input.rows.len(), input.rows.len() - waiting.len());
            let interrupts = interrupts.get_or_insert_with(Interrupts::catch);
            let (mut waiting, mut running) = (waiting.into_iter(), JoinSet::new());
            loop {
                // Twice as many rows as slots are in flight, so that the next prompt is tokenised by the time that a
                // slot is free.
                for (index, row) in waiting.by_ref().take((2 * runner.slots()).min(runner.capacity()) - running.len()) {
                    let task = task(row, defaults, &runner).map_err(|why| refusal(format!("line {}: {why}", row.line)));
                    let answer = task.map(|task| answer(index, task, Arc::clone(&runner)));
                    running.spawn(async move { (index, async { answer?.await }.await) });
                }
                let finished = tokio::select! {
                    biased;
                    () = interrupts.reach(1) => return Err(progress.interrupt()),
                    finished = running.join_next() => finished,
                };
                let Some((index, outcome)) = finished.transpose().map_err(Failure::model)? else {
                    output.rewrite()?;
                    return Ok(Finished { records: output.into_row_records(), outcome: progress.finish(out) });
                };
                progress.count(&outcome);
                output.add(index, outcome)?;
            }
        };
        exit_if_interrupted(runtime.block_on(work))
    }
}

fn task(row: &Row, defaults: &Defaults, runner: &Runner) -> Result<Task, String> {
    let model = runner.model();
    // A raw prompt may name special tokens, but a cell that is put into it must stay text.
    let mut tokens = row.cells.iter().filter(|_| defaults.raw).flat_map(|cell| model.tokenizer.tokenize(cell));
    if let Some(token) = tokens.find(|&token| model.vocabulary.kind(token) != Some(TokenKind::Ordinary)) {
        return Err(format!(
            "a cell has {:?}, which a --raw prompt would read as a special token",
            model.detokenize(&[token])
        ));
    }
    Task::read(row.body.as_ref()?, defaults).map_err(|bad| bad.message)
}

fn another_job(out: &Path, reason: &str) -> Failure {
    Failure::Input(format!(
        "{} is left as it is, because {reason}\n\
         help: name another --out to have both jobs; or add `--on-change redo` to move those results to {} and run \
         their rows again; or add `--on-change keep` to count them as done",
        out.display(),
        aside_path(out).display()
    ))
}

/// A file's extension in lower case; that of `a.csv.gz` is `csv`.
fn extension(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    name.trim_end_matches(".gz").rsplit_once('.').map(|(_, extension)| extension.to_owned()).unwrap_or_default()
}

fn decode(bytes: Vec<u8>) -> Result<String, String> {
    crate::cli::input::into_text(bytes).map_err(not_utf8)
}

fn not_utf8(place: String) -> String {
    format!("it is not UTF-8: {place}\nhelp: save it as UTF-8; in Excel, as \"CSV UTF-8\"")
}
