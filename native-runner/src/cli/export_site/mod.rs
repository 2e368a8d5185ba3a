//! `railmask export-site`: the playground as files, for any web server.

mod folder;
mod model;
mod site;

use std::path::PathBuf;

use super::{Failure, terminal};
use crate::hub;
use site::Site;

/// Write the playground, with its examples and lessons, as a static site
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  railmask export-site site
  railmask export-site site --model
  railmask export-site site --vocab tokenizer.json --trace week-1.trace.json --lesson week-1.lesson.json

The site needs a web server and no runner. It always has the default model's vocabulary, which its recordings were made
with. Exporting again updates it, and never changes a file that railmask did not write or that was edited since.")]
pub(super) struct Args {
    /// The folder to write to
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// A tokenizer.json or a GGUF file, to offer as a vocabulary; may be repeated
    #[arg(long, value_name = "VOCAB")]
    vocab: Vec<PathBuf>,
    /// A model for visitors to run in their browsers: a GGUF file or a name on the Hub; may be repeated
    #[arg(long, short, value_name = "MODEL", num_args = 0..=1, default_missing_value = hub::DEFAULT_MODEL)]
    model: Vec<String>,
    /// A trace, to add to the examples; may be repeated. A first visit opens the first
    #[arg(long, value_name = "FILE")]
    trace: Vec<PathBuf>,
    /// A lesson, to add to the lessons; may be repeated
    #[arg(long, value_name = "FILE")]
    lesson: Vec<PathBuf>,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let mut site = Site::new()?;
    site.add_traces(&args.trace)?;
    args.lesson.iter().try_for_each(|path| site.add_lesson(path))?;
    // The default vocabulary is added first, so that the page uses it until a recording asks for another.
    match hub::default_tokenizer() {
        Ok(path) => site.add_vocabulary(&path, hub::DEFAULT_MODEL.rsplit('/').next().unwrap_or_default().into())?,
        Err(error) if args.vocab.is_empty() && args.model.is_empty() => {
            return Err(Failure::Model(format!(
                "{error}\nhelp: with --vocab, the site can do without this vocabulary"
            )));
        }
        Err(error) => tracing::warn!(
            "the site lacks the default model's vocabulary, so its lessons will use the first other one: {error}"
        ),
    }
    args.vocab.iter().try_for_each(|path| site.add_vocabulary(path, site::vocabulary_name(path)))?;
    for model in &args.model {
        site.add_model(model, &hub::resolve(model)?)?;
    }
    site.check_needs()?;
    site.missing_vocabularies().iter().for_each(|warning| tracing::warn!("{warning}"));
    let summary = site.summary();
    folder::write(&args.folder, &site.into_files())?;
    tracing::info!("wrote {summary}; serve the folder with any web server");
    terminal::print(&args.folder.display().to_string())
}
