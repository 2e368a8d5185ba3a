//! The command line. Each command is one file, with its `Args` and its `run`.
//!
//! Results go to standard output and all else to standard error. [`Failure`] holds the exit codes.

mod allocator;
mod check;
mod completions;
mod constraint_args;
mod description_args;
mod diagnose;
mod doctor;
mod draft_args;
mod eval;
mod explain;
mod export_site;
mod failure;
mod generate;
mod graph;
mod input;
mod logging;
mod model_args;
mod one_dash;
mod pull;
mod references;
mod render;
mod runtime;
mod sample;
mod serve;
mod terminal;
mod test;
mod vocabulary_args;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use failure::Failure;

/// Run language models under a JSON Schema, regex or grammar, and see what the constraint does.
#[derive(Parser)]
#[command(
    name = "railmask",
    version,
    after_help = "\
Examples:
  railmask serve
  railmask generate --choice yes --choice no 'Is the sky blue?'
  railmask check --schema order.schema.json order.json

`railmask COMMAND --help` has the flags of each command, and more examples."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Generate(Box<generate::Args>),
    Eval(Box<eval::Args>),
    Check(check::Args),
    Explain(explain::Args),
    Diagnose(diagnose::Args),
    Graph(graph::Args),
    Sample(sample::Args),
    Test(test::Args),
    Pull(pull::Args),
    Doctor(doctor::Args),
    ExportSite(export_site::Args),
    Completions(completions::Args),
}

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    logging::init();
    run(Cli::parse_from(one_dash::long_options(std::env::args_os())).command)
        .map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn run(command: Command) -> Result<(), Failure> {
    match command {
        Command::Serve(args) => serve::run(args),
        Command::Generate(args) => generate::run(*args),
        Command::Eval(args) => eval::run(*args),
        Command::Check(args) => check::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Diagnose(args) => diagnose::run(args),
        Command::Graph(args) => graph::run(args),
        Command::Sample(args) => sample::run(args),
        Command::Test(args) => test::run(args),
        Command::Pull(args) => pull::run(args),
        Command::Doctor(args) => doctor::run(args),
        Command::ExportSite(args) => export_site::run(args),
        Command::Completions(args) => completions::run(args),
    }
}
