//! `railmask explain`: where an output stands, and why a token may or may not come next.

use railmask_engine::{Counter, Position, Rejection};
use serde_json::json;

use super::Failure;
use super::constraint_args::{Compiled, ConstraintArgs};
use super::render::Named;
use super::terminal::{print, print_styled, printable};

/// Say where an unfinished output stands in a constraint, and why a token may or may not come next
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  railmask explain --schema poem.schema.json --after '{"poem": "Roses'
  railmask explain --schema poem.schema.json --after '{"poem": "Roses' --token '"}'"#)]
pub(super) struct Args {
    /// The output so far
    #[arg(long, value_name = "TEXT", default_value = "", hide_default_value = true, allow_hyphen_values = true)]
    after: String,
    /// The token, or any text, to try next. Exit 1 if it is not allowed
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    token: Option<String>,
    /// Print one JSON object: {"allowed", "position", "rejection"}
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    constraint: ConstraintArgs,
}

pub(super) fn run(args: Args) -> Result<(), Failure> {
    let compiled = args.constraint.require()?;
    let text = [&args.after, args.token.as_deref().unwrap_or_default()].concat();
    let position = compiled.constraint.position(args.after.as_bytes()).ok();
    let rejection = compiled.constraint.position(text.as_bytes()).err();
    let printed = if args.json {
        print(&json!({"allowed": rejection.is_none(), "position": position, "rejection": rejection}).to_string())
    } else {
        let mut parts = Vec::from_iter(position.as_ref().map(|position| describe(&compiled, position)));
        parts.extend(match (&rejection, &args.token) {
            (Some(rejection), _) if position.is_none() => Some(bad_start(&compiled, &args.after, rejection)),
            (Some(rejection), _) => {
                Some(compiled.sources.rejection("not allowed", &Named { name: "the output".into(), text }, rejection))
            }
            (None, Some(token)) => Some(format!("allowed: {token:?} may come next")),
            (None, None) => None,
        });
        print_styled(&parts.join("\n\n"))
    };
    if rejection.is_some() { Err(Failure::No) } else { printed }
}

/// Why no output can begin with the text of `--after`.
pub(super) fn bad_start(compiled: &Compiled, after: &str, rejection: &Rejection) -> String {
    compiled.sources.rejection("no match", &Named { name: "--after".into(), text: after.into() }, rejection)
}

fn describe(compiled: &Compiled, position: &Position) -> String {
    let mut rows = Vec::new();
    rows.extend(
        position.path.as_deref().map(|path| ("at", if path.is_empty() { "the top level" } else { path }.into())),
    );
    rows.extend(position.counters.iter().map(|counter| ("count", count(counter))));
    rows.extend(position.expected.iter().map(|expected| ("next", expected.clone())));
    rows.push(("complete", if position.complete { "yes" } else { "no" }.into()));
    let mut lines: Vec<_> = rows.iter().map(|(label, value)| format!("{label:>8}: {}", printable(value))).collect();
    // The outer parts contain the innermost one, and the path names them.
    lines.extend(position.active.first().map(|at| format!("\n{}", compiled.sources.excerpt("this part applies", at))));
    lines.join("\n")
}

fn count(Counter { name, value, min, max, .. }: &Counter) -> String {
    let name = name.strip_suffix('s').filter(|_| *value == 1).unwrap_or(name);
    match (min, max) {
        (0, None) => format!("{value} {name}"),
        (_, None) => format!("{value} {name}, of at least {min}"),
        (0, Some(max)) => format!("{value} {name}, of at most {max}"),
        (_, Some(max)) if min == max => format!("{value} {name}, of exactly {max}"),
        (_, Some(max)) => format!("{value} {name}, of {min} to {max}"),
    }
}
