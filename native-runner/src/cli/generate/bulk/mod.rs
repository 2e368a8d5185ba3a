//! `railmask generate --batch`: many prompts, one load of the model, one line of output for each id.

mod jobs;
mod progress;
mod results;

use std::path::Path;
use std::sync::Arc;

use railmask_engine::wire::{Fault, Request};
use serde_json::Value;
use tokio::task::JoinSet;

use super::transcript::Transcript;
use super::{Args, leave};
use crate::cli::runtime::{Interrupts, runtime};
use crate::cli::{Failure, input};
use crate::openai::BadField;
use crate::runner::{Course, Event, Runner, RunnerOptions};
use jobs::request;
use progress::Progress;
use results::Results;

pub(super) fn run(args: &Args, batch: &Path, out: &Path, defaults: &Request) -> Result<(), Failure> {
    let text = input::read_text(batch)?;
    let mut jobs = jobs::parse(&text).map_err(|reason| Failure::Input(format!("{}: {reason}", input::name(batch))))?;
    let total = jobs.len();
    let (mut results, done) = Results::open(out)?;
    jobs.retain(|job| !done.contains(&job.id));
    if jobs.len() < total {
        crate::log(format_args!("{} of {total} are already in {}", total - jobs.len(), out.display()));
    }
    if jobs.is_empty() {
        return Ok(());
    }
    let runner = args.model.start(jobs.len(), RunnerOptions::default())?;
    let work = async {
        // What is wrong with every line should be said once, and leave no results that a corrected run would skip.
        runner.prepare(request(args, r#"{"prompt": "?"}"#, defaults).map_err(Fault::from)?).await?;
        let mut progress = Progress::new(total, total - jobs.len());
        let (mut interrupts, mut jobs, mut running) = (Interrupts::catch(), jobs.into_iter(), JoinSet::new());
        loop {
            // Twice the slots, so that the next prompt is tokenised by the time that one is free.
            for job in jobs.by_ref().take((2 * runner.slots()).min(runner.capacity()) - running.len()) {
                let named =
                    |bad: BadField| Fault { message: format!("line {}: {}", job.number, bad.message), ..bad.into() };
                let (request, runner) = (request(args, job.line, defaults).map_err(named), Arc::clone(&runner));
                running.spawn(async move { (job.id, generate(&runner, request).await) });
            }
            let finished = tokio::select! {
                biased;
                () = interrupts.reach(1) => return Err(progress.interrupt()),
                finished = running.join_next() => finished,
            };
            let Some((id, outcome)) = finished.transpose().map_err(Failure::model)? else {
                return progress.finish(out);
            };
            results.append(&id, &outcome)?;
            progress.count(outcome.err());
        }
    };
    let runtime = runtime()?;
    leave(runtime.block_on(work))
}

async fn generate(runner: &Arc<Runner>, request: Result<Request, Fault>) -> Result<Value, Fault> {
    let prepared = runner.prepare(request?).await?;
    let mut generation = runner.submit(&prepared, Course::default(), runner.reserve()?).await?;
    let mut transcript = Transcript::new(&prepared);
    loop {
        let event = generation.next().await;
        transcript.add(&event);
        if let Event::Done(done) = event {
            return done.end.fault.clone().map_or_else(|| Ok(transcript.json(&done.end)), Err);
        }
    }
}
