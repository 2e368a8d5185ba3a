//! `railmask generate`: one prompt, or a file of them.

pub(super) mod bulk;
mod screen;
mod trace_file;
mod transcript;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use railmask_protocol::{Prompt, Request, Settings, Trace};

use super::constraint_args::ConstraintArgs;
use super::description_args::DescriptionArgs;
use super::model_args::ModelArgs;
use super::runtime::{Interrupts, runtime};
use super::{Failure, input};
use crate::model::llama::exit_at_once;
use crate::runner::{Done, Event, Generation, GenerationPlan, Runner, RunnerOptions, TRACE_CANDIDATES};
use screen::Screen;
use trace_file::TraceFile;
use transcript::Transcript;

/// After Ctrl-C, how long to wait for the batch in progress before leaving without it.
const CANCEL_TIMEOUT: Duration = Duration::from_millis(100);

/// Run a model on a prompt, under a constraint or without one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  railmask generate --choice yes --choice no 'Is the sky blue?'
  railmask generate --schema poem.schema.json --seed 1 --trace poem.trace.json 'Write a poem about rain.'
  railmask generate --schema score.schema.json --batch reviews.csv --out scores.csv 'Rate this review: {text}'")]
pub(super) struct Args {
    /// What to ask; `-` reads standard input
    #[arg(required_unless_present_any = ["prompt_file", "batch", "request"], conflicts_with = "prompt_file")]
    prompt: Option<String>,
    /// Read the prompt from a file
    #[arg(long, value_name = "FILE")]
    prompt_file: Option<PathBuf>,
    /// Read the whole request as the websocket takes it, for what has no flag: turns, tools, a bias; `-` reads standard
    /// input
    #[arg(long, value_name = "FILE", conflicts_with_all = ["prompt", "prompt_file", "batch", "system", "raw"])]
    request: Option<PathBuf>,
    /// A system message
    #[arg(long, value_name = "TEXT", conflicts_with = "raw", allow_hyphen_values = true)]
    system: Option<String>,
    /// Skip the chat template. The prompt may name special tokens
    #[arg(long)]
    raw: bool,
    /// How many outputs
    #[arg(short, value_name = "K", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    n: u32,
    /// Print a line of JSON for each output, with its tokens and timings
    #[arg(long)]
    json: bool,
    /// Save the trace, which the playground opens
    #[arg(long, value_name = "FILE", conflicts_with_all = ["n", "batch"])]
    trace: Option<PathBuf>,
    #[command(flatten)]
    bulk: bulk::BulkArgs,
    #[command(flatten)]
    sampling: SamplingArgs,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    constraint: ConstraintArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Sampling")]
pub(super) struct SamplingArgs {
    /// The most tokens of an output. A constrained one is closed, valid, within them [default: the rest of the context]
    #[arg(long, value_name = "N")]
    max_tokens: Option<u32>,
    /// The same seed gives the same output [default: random]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// 0 is greedy [default: the model's, or 0.8; at most 0.2 under a constraint]
    #[arg(long, alias = "temp", value_name = "T")]
    temperature: Option<f32>,
    /// Keep this many of the likeliest tokens; 0 keeps all [default: the model's, or 40]
    #[arg(long, value_name = "K")]
    top_k: Option<u32>,
    /// Keep the likeliest tokens until they hold this much probability [default: the model's, or 0.95]
    #[arg(long, value_name = "P")]
    top_p: Option<f32>,
    /// Drop tokens that are less than this fraction as likely as the likeliest [default: the model's, or 0.05]
    #[arg(long, value_name = "P")]
    min_p: Option<f32>,
    /// Make tokens that the output already has less likely; 1 is no penalty [default: the model's, or 1]
    #[arg(long, value_name = "R")]
    repeat_penalty: Option<f32>,
    /// Count only this many of the latest tokens for the penalty [default: the model's, or the whole output]
    #[arg(long, value_name = "N")]
    repeat_last_n: Option<u32>,
    /// End an unconstrained output before this text; repeat it for more
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    stop: Vec<String>,
    #[command(flatten)]
    description: DescriptionArgs,
    /// Have the model answer freely first, and then under the constraint with that draft in view
    #[arg(long, conflicts_with = "raw")]
    draft_first: bool,
    /// The most tokens of that draft, on top of --max-tokens [default: 512]
    #[arg(long, value_name = "N", requires = "draft_first")]
    draft_first_tokens: Option<u32>,
    /// After a --raw prompt, let no token span the seam between it and the constraint
    #[arg(long)]
    no_token_healing: bool,
    /// Cut the output at the token limit, rather than close it in time
    #[arg(long)]
    no_budget: bool,
    /// Sample even the tokens that the constraint forces
    #[arg(long)]
    no_forced_tokens: bool,
    /// Let a string fill its maxLength, even if that ends it inside a word
    #[arg(long)]
    mid_word_cuts: bool,
    /// Say how sure the model was of each value, and how much the mask removed there
    #[arg(long)]
    confidence: bool,
    /// Pick a choice, an enum or a boolean by the probability of each whole option [default: for a choice, and
    /// with --confidence]
    #[arg(long, overrides_with = "no_score_options")]
    score_options: bool,
    /// Pick them token by token
    #[arg(long)]
    no_score_options: bool,
    /// Write this many outputs side by side, and pick one as the model would have, given the constraint [default: 1]
    #[arg(long, value_name = "N")]
    particles: Option<u32>,
}

impl SamplingArgs {
    /// Compiles the constraint, and gives a request with all but its prompt.
    pub(super) fn request(&self, constraint: &ConstraintArgs) -> Result<Request, Failure> {
        let compiled = constraint.compile()?;
        Ok(Request {
            documents: compiled.as_ref().map(|compiled| compiled.documents()).unwrap_or_default(),
            constraint: compiled.map(|compiled| compiled.source),
            style: constraint.style.style(),
            settings: self.settings(),
            ..Request::default()
        })
    }

    fn settings(&self) -> Settings {
        Settings {
            max_tokens: self.max_tokens,
            seed: self.seed,
            temperature: self.temperature,
            top_k: self.top_k,
            top_p: self.top_p,
            min_p: self.min_p,
            repeat_penalty: self.repeat_penalty,
            repeat_last_n: self.repeat_last_n,
            stop: self.stop.clone(),
            schema_in_prompt: self.description.setting(),
            token_healing: self.no_token_healing.then_some(false),
            draft_first: self.draft_first,
            draft_first_tokens: self.draft_first_tokens,
            budget: !self.no_budget,
            forced_tokens: !self.no_forced_tokens,
            mid_word_cuts: self.mid_word_cuts,
            confidence: self.confidence,
            score_options: (self.score_options || self.no_score_options).then_some(self.score_options),
            particles: self.particles,
            ..Settings::default()
        }
    }
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    args.model.hide_unwanted_gpus();
    let mut request = args.sampling.request(&args.constraint)?;
    let text = prompt_text(args.prompt.as_deref(), args.prompt_file.as_deref(), args.raw)?;
    if let Some(files) = args.bulk.files() {
        return bulk::run(&args, files, text.as_deref(), request);
    }
    if let Some(path) = &args.request {
        if request != Request::default() {
            return Err(Failure::input(
                "--request has the constraint, the style and the sampling; leave out their flags",
            ));
        }
        request = serde_json::from_str(&input::read_text(path)?)
            .map_err(|error| Failure::Input(format!("{} is not a request: {error}", input::name(path))))?;
    } else {
        let text = text.unwrap_or_default();
        request.prompt = if args.raw { Prompt::Raw(text) } else { Prompt::user(args.system.as_deref(), &text) };
    }
    let trace_file = args.trace.as_deref().map(TraceFile::new).transpose()?;
    let runner = args.model.start(sequences(args.n as usize, &request), RunnerOptions::default())?;
    exit_if_interrupted(runtime()?.block_on(generate(&args, &runner, request, trace_file)))
}

/// The most sequences that so many outputs can have at once. Options are scored in as many slots as there are.
fn sequences(outputs: usize, request: &Request) -> usize {
    if request.scores_options() {
        usize::MAX
    } else {
        outputs.saturating_mul(request.settings.particles.unwrap_or(1) as usize)
    }
}

/// The prompt, from its argument, its file or standard input.
pub(super) fn prompt_text(argument: Option<&str>, file: Option<&Path>, raw: bool) -> Result<Option<String>, Failure> {
    match (argument, file) {
        (_, Some(path)) => input::read_prompt(path, raw).map(Some),
        (Some("-"), None) => input::read_prompt(Path::new("-"), raw).map(Some),
        (text, None) => Ok(text.map(str::to_owned)),
    }
}

/// Exits the process at once if `outcome` is Ctrl-C. The scheduler may be in a batch that takes seconds, and nobody
/// wants its result.
fn exit_if_interrupted<T>(outcome: Result<T, Failure>) -> Result<T, Failure> {
    if matches!(outcome, Err(Failure::Interrupted)) { exit_at_once(130) } else { outcome }
}

async fn generate(
    args: &Args,
    runner: &Arc<Runner>,
    request: Request,
    mut trace_file: Option<TraceFile>,
) -> Result<(), Failure> {
    let prepared = runner.prepare(request).await?;
    // Warnings about the constraint were shown, with their source, when it was compiled.
    prepared.request_warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
    let mut interrupts = Interrupts::catch();
    let mut choices = 0..args.n;
    // Outputs are printed in order, while later ones are decoded in the same batches.
    let mut started: VecDeque<Generation> = VecDeque::new();
    loop {
        for choice in choices.by_ref().take((4 * runner.slots()).min(runner.capacity()) - started.len()) {
            let candidates = trace_file.as_ref().map(|_| TRACE_CANDIDATES);
            let plan =
                GenerationPlan { choice, candidates, end_step: candidates.is_some(), ..GenerationPlan::default() };
            started.push_back(runner.submit(&prepared, plan, runner.reserve()?).await?);
        }
        let Some(mut generation) = started.pop_front() else { return Ok(()) };
        let (mut transcript, mut screen) = (Transcript::new(&prepared), Screen::new(args.json));
        let (mut steps, mut interrupted) = (Vec::new(), false);
        let end = loop {
            let event = tokio::select! {
                biased;
                () = interrupts.reach(1), if !interrupted => {
                    interrupted = true;
                    generation.cancel().set();
                    continue;
                }
                event = generation.next() => event,
                () = async { tokio::time::sleep(CANCEL_TIMEOUT).await }, if interrupted => Event::Done(Done::unstarted(None)),
            };
            screen.show(&transcript.add(&event))?;
            match event {
                Event::Step(output) => steps.extend(trace_file.is_some().then_some(output.step)),
                Event::Done(done) => break done.end,
            }
        };
        // The trace is saved even if the output could not be printed, and the other way round.
        let shown = screen.finish(&end, &transcript);
        if let Some(file) = trace_file.take() {
            file.save(&Trace { steps, end: Some(end.clone()), ..Trace::new(prepared.header(runner)) })?;
        }
        shown?;
        if interrupted {
            return Err(Failure::Interrupted);
        }
        end.fault.map_or(Ok(()), Err)?;
    }
}
