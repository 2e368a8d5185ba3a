//! `railmask eval`: how often a model is right, under a constraint and without it.
//!
//! Each [`setting`] is a batch over the same rows, with a file of results that is named after its job. So a run resumes,
//! and two commands share the settings that they have in common. Results are [scored](score) only when they are read
//! back, so a corrected `expected` costs no run.

mod lenient;
mod misses;
mod report;
mod score;
mod setting;
mod statistics;
mod table;

use std::path::{Path, PathBuf};

use super::constraint_args::ConstraintArgs;
use super::generate::SamplingArgs;
use super::generate::bulk::Executor;
use super::model_args::ModelArgs;
use super::{Failure, terminal};
use report::Report;
use setting::Setting;

/// Measure how often a model's answers are right, beside the same model unconstrained
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  railmask eval --schema order.schema.json orders.jsonl
  railmask eval --choice spam --choice ham mails.csv 'Is this spam or ham? {text}'
  railmask eval --schema order.schema.json orders.jsonl --compare '--temperature 0.8' --compare '-m other.gguf'")]
pub(super) struct Args {
    /// The rows, as for `generate --batch`. Each also has `expected`: the right answer, or the right fields of it
    data: PathBuf,
    /// A template for the prompt, with {column} for a row's cell [default: each row's `prompt` or `messages`]
    #[arg(conflicts_with = "prompt_file")]
    prompt: Option<String>,
    /// Read the template from a file
    #[arg(long, value_name = "FILE")]
    prompt_file: Option<PathBuf>,
    /// A system message
    #[arg(long, value_name = "TEXT", conflicts_with = "raw", allow_hyphen_values = true)]
    system: Option<String>,
    /// Skip the chat template. The prompt may name special tokens
    #[arg(long)]
    raw: bool,
    /// Run the rows with these flags on top of the others too, and compare row by row; repeat it for more settings
    #[arg(long, value_name = "FLAGS", allow_hyphen_values = true)]
    compare: Vec<String>,
    /// Do not run the model unconstrained
    #[arg(long)]
    no_baseline: bool,
    /// Write no traces of the misses. Each costs reading its output once more
    #[arg(long)]
    no_traces: bool,
    /// The folder for results, misses and traces. What is in it is not run again [default: DATA.eval]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print the report as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    constraint: ConstraintArgs,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let others = args.compare.iter().map(|flags| setting::with_flags(&args, flags)).collect::<Result<Vec<_>, _>>()?;
    if others.iter().all(|other| !other.model.wants_gpu()) {
        args.model.hide_unwanted_gpus();
    }
    let folder = match &args.out {
        Some(folder) => folder.clone(),
        None if args.data == Path::new("-") => return Err(Failure::input("rows from standard input need --out DIR")),
        None => args.data.with_added_extension("eval"),
    };

    // Every setting is checked before the first is run.
    let mut settings = vec![Setting::new("as given", &args, None)?];
    for (flags, other) in args.compare.iter().zip(&others) {
        settings.push(Setting::new(flags, other, settings.first())?);
    }
    if !args.no_baseline {
        settings.extend(settings[0].baseline()?);
    }
    std::fs::create_dir_all(&folder)
        .map_err(|error| Failure::Input(format!("cannot write to {}: {error}", folder.display())))?;

    let (mut executor, mut runs) = (Executor::new()?, Vec::new());
    for (number, setting) in (1..).zip(&settings) {
        tracing::info!("setting {number} of {}: {}", settings.len(), terminal::printable(&setting.name));
        runs.push(setting.run(&folder, &mut executor)?);
    }
    let report = Report::new(&runs);
    let text = if args.json { serde_json::to_string(&report).map_err(Failure::input)? } else { table::render(&report) };
    terminal::print(&text)?;
    runs.into_iter().try_for_each(|run| run.outcome)
}
