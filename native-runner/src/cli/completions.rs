//! `railmask completions`: a completion script for a shell.

use clap::CommandFactory;

use super::{Cli, Failure, terminal};

/// Print a script that completes railmask's commands and flags in a shell
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  source <(railmask completions bash)
  railmask completions fish > ~/.config/fish/completions/railmask.fish")]
pub(super) struct Args {
    /// The shell
    shell: clap_complete::Shell,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    // The generator panics on a failed write, so it gets a buffer and not a pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "railmask", &mut script);
    terminal::print(String::from_utf8_lossy(&script).trim_end())
}
