//! `railmask pull`: fetches a model and prints its path.

use super::{Failure, terminal};
use crate::hub;

/// Fetch a model from Hugging Face, and print its path
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  railmask pull
  railmask pull Qwen/Qwen3-4B-GGUF:Q4_K_M

HF_TOKEN, HF_ENDPOINT, HF_HOME, HF_HUB_CACHE and HF_HUB_OFFLINE work as in Hugging Face's own tools.")]
pub(super) struct Args {
    /// owner/repo, with a quant or a file's name after a colon
    #[arg(default_value = hub::DEFAULT_MODEL)]
    model: String,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    terminal::print(&hub::pull(&args.model, &hub::Settings::from_env())?.display().to_string())
}
