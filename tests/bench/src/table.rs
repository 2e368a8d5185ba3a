//! The tables of a race. Each comparison is on the cases that both sides pass, so no peer's failures shrink another's.

use crate::contestants::Role;
use crate::race::{Entrant, Scope};
use crate::times::{Times, heading, rounded, row};

/// A race with more cases than this does not list them one by one.
const MAX_LISTED_CASES: usize = 16;

fn figures(entrant: &Entrant, steps: Scope, others: &[&Entrant]) -> [f64; 6] {
    let [steps, firsts] = [steps, Scope::FirstMasks].map(|scope| entrant.times(scope, others));
    [steps.mean(), steps.at(0.5), steps.at(0.99), steps.at(0.999), firsts.at(0.5), firsts.at(0.99)]
}

/// Each entrant's times, and the ratios of each of ours to each peer. Without peers, the first entrant is the baseline.
pub fn times(entrants: &[Entrant]) -> String {
    let mut out = format!("{} cases. Times are in µs.\n\n", entrants[0].runs.len());
    out += &heading(&["cases", "step mean", "p50", "p99", "p99.9", "first mask p50", "p99"]);
    for entrant in entrants {
        let head = format!(
            "{} | {} of {}",
            entrant.name(),
            entrant.passed(&[]).count(),
            entrant.jobs.iter().flatten().count()
        );
        out += &row(&head, figures(entrant, Scope::Steps, &[]));
    }
    let (mut baselines, mut ours): (Vec<_>, Vec<_>) =
        entrants.iter().partition(|entrant| Role::PEERS.contains(&entrant.contestant.role));
    if baselines.is_empty() {
        baselines.push(ours.remove(0));
    }
    for own in ours {
        for baseline in &baselines {
            for (scope, note) in [(Scope::Steps, ""), (Scope::ColdSteps, ", on first texts")] {
                let (over, under) = (figures(own, scope, &[baseline]), figures(baseline, scope, &[own]));
                let head = format!("{} ÷ {}{note} | {}", own.name(), baseline.name(), own.passed(&[baseline]).count());
                out += &row(&head, over.iter().zip(under).map(|(over, under)| over / under));
            }
        }
    }
    let prepared = entrants.iter().map(|entrant| format!("{} {:.0}", entrant.name(), entrant.prepared / 1000.0));
    out + &format!("\nPreparing the vocabulary, in ms: {}.\n", prepared.collect::<Vec<_>>().join("; "))
}

/// For steps that were timed by the text, and so have no percentiles. The first entrant is the baseline.
pub fn means(entrants: &[Entrant]) -> String {
    let mut out = heading(&["cases", "step mean, µs", "ratio", "on first texts", "first mask p50, µs", "ratio"]);
    for entrant in entrants {
        let ratio = |scope, figure| entrant.ratio(&entrants[0], scope, figure);
        let figures = [
            entrant.times(Scope::Steps, &[]).mean(),
            ratio(Scope::Steps, Times::mean),
            ratio(Scope::ColdSteps, Times::mean),
            entrant.times(Scope::FirstMasks, &[]).at(0.5),
            ratio(Scope::FirstMasks, |times| times.at(0.5)),
        ];
        out +=
            &row(&format!("{} | {} of {}", entrant.name(), entrant.passed(&[]).count(), entrant.runs.len()), figures);
    }
    out
}

/// The time of `warm` beside GLRMask's compile, which does the like.
pub fn warming(warmed: &Entrant, glrmask: Option<&Entrant>) -> String {
    let mut out = format!("\n{}", heading(&["mean, ms", "p50", "p99", "most"]));
    let mut add = |head, entrant: &Entrant, scope, other: Option<&Entrant>| {
        let times = entrant.times(scope, other.as_slice());
        out += &row(head, [times.mean(), times.at(0.5), times.at(0.99), times.at(1.0)].map(|time| time / 1000.0));
    };
    add("`warm`", warmed, Scope::Warming, None);
    if let Some(glrmask) = glrmask {
        add("`warm`, on the cases that GLRMask passes", warmed, Scope::Warming, Some(glrmask));
        add("GLRMask's compile and first mask", glrmask, Scope::FirstMasks, Some(warmed));
    }
    out
}

/// Each case by itself, if there are few.
pub fn by_case(entrants: &[Entrant]) -> String {
    if entrants[0].runs.len() > MAX_LISTED_CASES {
        return String::new();
    }
    let names: Vec<_> = entrants.iter().map(Entrant::name).collect();
    let mut out = String::from("\nThe first mask; the mean step of the first text; that of all texts.\n\n");
    out += &heading(&names.iter().map(String::as_str).collect::<Vec<_>>());
    for (case, job) in entrants[0].jobs.iter().enumerate() {
        let cell = |entrant: &Entrant| {
            let run = &entrant.runs[case];
            let mean = |scope: Scope| rounded(Times::new(scope.of(run).iter().copied()).mean());
            if run.passed {
                [Scope::FirstMasks, Scope::ColdSteps, Scope::Steps].map(mean).join("; ")
            } else {
                "–".into()
            }
        };
        let cells: Vec<_> = entrants.iter().map(cell).collect();
        out += &format!("| {} | {} |\n", code(job.map_or("", |job| &job.id)), cells.join(" | "));
    }
    out
}

/// A case's id, which may be a regex, for a cell of a table.
pub fn code(id: &str) -> String {
    format!("`{}`", id.replace('|', "\\|"))
}
