//! `railmask doctor`: checks the devices and a model.

use std::path::PathBuf;

use railmask_protocol::Prompt;

use super::model_args::ModelArgs;
use super::terminal::print;
use super::{Failure, input};
use crate::doctor::{DoctorOptions, Machine, Report};
use crate::hub::{self, HubError};

/// Check the devices and a model, and say which of them is at fault
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  railmask doctor
  railmask doctor -m model.gguf --device CUDA0 --prompt-file failing.txt --json")]
pub(super) struct Args {
    /// Run this prompt, in place of a short and a long one
    #[arg(long, value_name = "FILE")]
    prompt_file: Option<PathBuf>,
    /// The system message that went with it
    #[arg(long, value_name = "TEXT", requires = "prompt_file", conflicts_with = "raw", allow_hyphen_values = true)]
    system: Option<String>,
    /// Skip the chat template for that prompt
    #[arg(long, requires = "prompt_file")]
    raw: bool,
    /// The tokens to decode and compare after each prompt
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = clap::value_parser!(u16).range(1..=1024))]
    max_tokens: u16,
    /// Print one JSON object, for a bug report. It does not hold the prompt
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    model: ModelArgs,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    args.model.hide_unwanted_gpus();
    let text = args.prompt_file.as_deref().map(|path| input::read_prompt(path, args.raw)).transpose()?;
    let options = DoctorOptions {
        prompt: text.map(|text| if args.raw { Prompt::Raw(text) } else { Prompt::user(args.system.as_deref(), &text) }),
        template: args.model.template()?,
        steps: args.max_tokens.into(),
    };
    let machine = Machine::describe(args.model.unused_gpu_hint());
    if !args.json {
        print(&machine.to_string())?;
    }
    let mut report = Report::new(machine);
    match hub::resolve(&args.model.model) {
        Ok(path) => report.examine(&args.model.place(&path, 1)?, &options).map_err(Failure::input)?,
        Err(HubError::BadFile { path, reason }) if path.exists() => report.reject_file(&reason),
        Err(error) => return Err(error.into()),
    }
    let text = if args.json { serde_json::to_string(&report).map_err(Failure::input)? } else { report.to_string() };
    let printed = print(&text);
    report.fault().map_or(printed, |fault| Err(Failure::model(fault)))
}
