//! `railmask diagnose`: what is wrong with another server's reply.

use std::path::PathBuf;

use railmask_engine::Compiler;

use super::render::{Named, Sources};
use super::terminal::{print, print_styled, printable};
use super::{Failure, input};
use crate::pasted::{Diagnosis, Pasted};

/// Say whether another server's reply satisfies its request, and why not. Needs no model
#[derive(clap::Args)]
#[command(after_help = "\
It reads the requests and replies of OpenAI, vLLM, llama-server and Ollama, streamed or not. Exit 1 if the output is
not valid.

Examples:
  railmask diagnose request.json reply.json
  railmask diagnose --json request.json - < stream.txt")]
pub(super) struct Args {
    /// The JSON body that was sent; `-` reads standard input
    request: PathBuf,
    /// The whole reply, or only its output; `-` reads standard input
    reply: PathBuf,
    /// Print one JSON object: {"valid", "max_tokens", "finish_reason", "completion_tokens", "findings"}
    #[arg(long)]
    json: bool,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let pasted = Pasted::parse(&input::read_text(&args.request)?, &input::read_text(&args.reply)?);
    let pasted = pasted.map_err(|bad| Failure::Input(printable(&bad.message)))?;
    let diagnosis = pasted.diagnose(&Compiler::shared());
    let diagnosis =
        diagnosis.map_err(|error| Failure::Input(format!("the request's constraint cannot be used: {error}")))?;
    let printed = match args.json {
        true => print(&serde_json::to_string(&diagnosis.report).map_err(Failure::input)?),
        false => print_styled(&describe(&diagnosis, pasted.is_constrained())),
    };
    if diagnosis.report.valid { printed } else { Err(Failure::No) }
}

fn describe(Diagnosis { report, places, .. }: &Diagnosis, is_constrained: bool) -> String {
    let mut parts = vec![
        match (report.valid, is_constrained) {
            (true, true) => "ok: the output is valid",
            (true, false) => "ok: the request has no constraint and no tools, so any output is valid",
            (false, _) => "the output is not valid",
        }
        .to_owned(),
    ];
    for (index, finding) in report.findings.iter().enumerate() {
        let sentences = [&finding.evidence, &finding.advice].into_iter().filter(|text| !text.is_empty());
        parts.push(sentences.fold(printable(&finding.title), |text, more| text + "\n  " + &printable(more)));
        for (_, place) in places.iter().filter(|place| place.0 == index) {
            let main = Named { name: "the constraint".into(), text: place.source.text().into_owned() };
            let output = Named { name: "the output".into(), text: place.text.clone() };
            parts.push(Sources { main, ..Sources::default() }.rejection("no match", &output, &place.rejection));
        }
    }
    parts.join("\n\n")
}
