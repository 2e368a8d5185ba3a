//! `railmask sample`: random walks through a constraint's masks.

use railmask_engine::Guide;

use super::Failure;
use super::constraint_args::ConstraintArgs;
use super::terminal::print;
use super::vocabulary_args::VocabularyArgs;
use crate::cases;

/// Print random texts that a constraint allows, each as one JSON string on a line. Needs no model
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  railmask sample --regex '[A-Z]{3}-[0-9]{4}' -n 5 --seed 1
  railmask sample --schema order.schema.json --max-tokens 60 | jq -r .")]
pub(super) struct Args {
    /// How many texts
    #[arg(short, value_name = "K", default_value_t = 1)]
    n: u64,
    /// The same seed gives the same texts [default: random]
    #[arg(long, value_name = "S")]
    seed: Option<u64>,
    /// Finish each text within this many tokens
    #[arg(long, value_name = "N")]
    max_tokens: Option<usize>,
    #[command(flatten)]
    constraint: ConstraintArgs,
    #[command(flatten)]
    vocabulary: VocabularyArgs,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let compiled = args.constraint.require()?;
    let vocabulary = args.vocabulary.load()?;
    let mut guide = Guide::new(&compiled.constraint, &vocabulary).map_err(Failure::input)?;
    guide.set_budget(args.max_tokens).map_err(Failure::input)?;
    let mut seeds = args.seed.map_or_else(fastrand::Rng::new, fastrand::Rng::with_seed);
    for _ in 0..args.n {
        let text = cases::walk(&guide, &vocabulary, seeds.u64(..)).map_err(Failure::Input)?;
        print(&serde_json::Value::from(text).to_string())?;
    }
    Ok(())
}
