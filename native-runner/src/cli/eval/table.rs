//! A report as tables for a terminal.

use indexmap::IndexSet;

use super::report::{Band, Comparison, Report, Summary};
use super::statistics::{Estimate, Paired, Share};
use crate::cli::terminal::printable;

/// The table of fields lists at most this many. `--json` has all.
const MAX_FIELDS: usize = 50;

type Table = Vec<Vec<String>>;

pub(super) fn render(report: &Report) -> String {
    let Report { rows, settings, comparisons } = report;
    let mut tables = vec![overview(settings), paired(comparisons), fields(settings)];
    tables.extend(settings.iter().map(calibration));
    tables.push(table(["setting", "its misses"], settings.iter().map(|it| [it.name.clone(), it.misses.clone()])));
    let mut parts = vec![format!("{rows} rows. In brackets are 95% intervals; tokens and seconds are a row's mean.")];
    parts.extend(tables.iter().filter(|table| table.len() > 1).map(aligned));
    for Summary { name, at_limit, errors, .. } in settings {
        let name = printable(name);
        parts.extend((*at_limit > 0).then(|| format!("{name}: {at_limit} of the outputs reached the token limit")));
        parts.extend((*errors > 0).then(|| format!("{name}: {errors} of the rows failed, and count as wrong")));
    }
    parts.join("\n\n")
}

fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> Table {
    [header.map(String::from)].into_iter().chain(rows).map(Vec::from).collect()
}

fn overview(settings: &[Summary]) -> Table {
    let row = |Summary { name, valid, exact, tokens, seconds, .. }: &Summary| {
        [name.clone(), share(valid), share(exact), format!("{tokens:.1}"), format!("{seconds:.2}")]
    };
    table(["setting", "valid", "exact", "tokens", "seconds"], settings.iter().map(row))
}

fn paired(comparisons: &[Comparison]) -> Table {
    let row = |Comparison { setting, against, exact: Paired { won, lost, difference, p_value } }: &Comparison| {
        let [value, low, high] = percent(difference);
        let p_value = if *p_value < 0.001 { "<0.001".into() } else { format!("{p_value:.3}") };
        let difference = format!("{value:+.1} ({low:+.1} to {high:+.1})");
        [setting.clone(), against.clone(), difference, won.to_string(), lost.to_string(), p_value]
    };
    table(["setting", "against", "exact, in points", "won", "lost", "p"], comparisons.iter().map(row))
}

/// Has no rows if the answer has only one field, whose figures are those of the whole.
fn fields(settings: &[Summary]) -> Table {
    let pointers: IndexSet<&String> = settings.iter().flat_map(|setting| setting.fields.keys()).collect();
    let mut table = vec![["field".into()].into_iter().chain(settings.iter().map(|it| it.name.clone())).collect()];
    for &pointer in pointers.iter().take(if pointers.len() > 1 { MAX_FIELDS } else { 0 }) {
        let cells = settings.iter().map(|setting| setting.fields.get(pointer).map(share).unwrap_or_default());
        table.push([pointer.clone()].into_iter().chain(cells).collect());
    }
    if pointers.len() > MAX_FIELDS {
        table.push(vec![format!("and {} more in --json", pointers.len() - MAX_FIELDS)]);
    }
    table
}

fn calibration(setting: &Summary) -> Table {
    let Some(confidence) = &setting.confidence else { return Table::new() };
    let row = |Band { from, to, right }: &Band| [format!("{from:.2} to {to:.2}"), right.of.to_string(), share(right)];
    let auroc = confidence.auroc.map(|Estimate { value, low, high }| {
        ["AUROC".into(), String::new(), format!("{value:.2} ({low:.2} to {high:.2})")]
    });
    table([&format!("confidence, {}", setting.name), "fields", "right"], confidence.bands.iter().map(row).chain(auroc))
}

fn percent(estimate: &Estimate) -> [f64; 3] {
    [estimate.value, estimate.low, estimate.high].map(|part| 100.0 * part)
}

fn share(share: &Share) -> String {
    let [value, low, high] = percent(&share.estimate);
    format!("{value:.1}% ({low:.0} to {high:.0})")
}

fn aligned(table: &Table) -> String {
    let rows: Table = table.iter().map(|row| row.iter().map(|cell| printable(cell)).collect()).collect();
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(|cell: &String| cell.chars().count()).max();
    let widths = Vec::from_iter((0..).map_while(width));
    let line = |row: &Vec<String>| {
        let cells =
            row.iter().zip(&widths).map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.chars().count()));
        Vec::from_iter(cells).join("   ").trim_end().to_owned()
    };
    Vec::from_iter(rows.iter().map(line)).join("\n")
}
