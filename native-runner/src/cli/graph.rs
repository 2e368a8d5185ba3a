//! `railmask graph`: a constraint's automaton, for Graphviz.

use super::constraint_args::ConstraintArgs;
use super::terminal::{eprint_styled, print};
use super::{Failure, explain};

/// Print a constraint's automaton as Graphviz source
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  railmask graph --regex '(ab|cd)+[0-9]' --after ab | dot -Tsvg > automaton.svg")]
pub(super) struct Args {
    /// Draw the part around the state that this output reaches, and the path to it
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    after: String,
    #[command(flatten)]
    constraint: ConstraintArgs,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let compiled = args.constraint.require()?;
    let graph = compiled.constraint.graph(args.after.as_bytes()).map_err(|rejection| {
        eprint_styled(&explain::bad_start(&compiled, &args.after, &rejection));
        Failure::No
    })?;
    if graph.truncated {
        tracing::info!("note: distant states are left out; --after moves to another part");
    }
    print(graph.to_dot().trim_end())
}
