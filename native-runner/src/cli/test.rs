//! `railmask test`: runs a case file.

use std::path::PathBuf;

use super::constraint_args::{MAX_WARNINGS, StyleArgs};
use super::terminal::{print, printable};
use super::vocabulary_args::VocabularyArgs;
use super::{Failure, input};
use crate::cases::{Case, Status, Summary};

/// Run a file of cases: texts that a constraint must accept or reject, token by token. Needs no model
#[derive(clap::Args)]
#[command(after_help = r#"A case is one line of JSON, with "schema", "regex", "grammar" or "structural_tag":
  {"id": "digits", "regex": "[0-9]+", "accept": ["12"], "reject": ["x"]}

Examples:
  railmask test cases.jsonl --samples 20
  railmask test cases.jsonl.gz --exact --vocab tokenizer.json --json"#)]
pub(super) struct Args {
    /// The case file, which may be gzipped; `-` reads standard input
    cases: PathBuf,
    /// Also take this many random walks through each constraint; each must finish
    #[arg(long, value_name = "K", default_value_t = 0)]
    samples: u64,
    /// Print a line of JSON for each case; the summary goes to standard error
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    vocabulary: VocabularyArgs,
    #[command(flatten)]
    style: StyleArgs,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let (name, mut warnings) = (input::name(&args.cases), Vec::new());
    let cases = Case::parse_with_warnings(&input::read_text(&args.cases)?, |warning| warnings.push(warning))
        .map_err(|error| Failure::Input(format!("{name}: {error}")))?;
    for warning in warnings.iter().take(MAX_WARNINGS) {
        tracing::warn!("{name}: {warning}");
    }
    if warnings.len() > MAX_WARNINGS {
        tracing::info!("and {} more warnings", warnings.len() - MAX_WARNINGS);
    }
    let vocabulary = args.vocabulary.load()?;
    // What is computed once for a vocabulary is no part of the first case's time.
    vocabulary.prepare();
    let style = args.style.style();
    let mut summary = Summary::default();
    let printed = cases.iter().try_for_each(|case| {
        let outcome = case.run(&vocabulary, &style, args.samples);
        summary.add(&outcome);
        if args.json {
            print(&serde_json::to_string(&outcome).map_err(Failure::input)?)
        } else if outcome.status == Status::Pass {
            Ok(())
        } else {
            print(&printable(&format!("{} {}: {}", outcome.status, outcome.id, outcome.error.unwrap_or_default())))
        }
    });
    let printed = printed.and_then(|()| match args.json {
        true => {
            tracing::info!("{summary}");
            Ok(())
        }
        false => print(&summary.to_string()),
    });
    match printed {
        Ok(()) | Err(Failure::ClosedPipe) if !summary.all_passed() => Err(Failure::No),
        other => other,
    }
}
