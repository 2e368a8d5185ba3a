//! The slowest step of an entrant.
//!
//! Among a million steps, the slowest is easily one in which the process was preempted. So the cases with the slowest
//! steps are run again in fresh processes, and each of their steps counts with the least of its times. That goes on until
//! the slowest step is in a case that was run again.

use std::collections::BTreeSet;

use crate::Result;
use crate::race::{Entrant, Track};
use crate::table::code;
use crate::times::rounded;

/// How many cases a fresh process runs again.
const CASES_PER_ROUND: usize = 4;
const MAX_ROUNDS: usize = 4;

#[derive(Clone)]
pub struct Step {
    /// In microseconds.
    pub time: f64,
    case: String,
    /// Counted from 0 through all texts of the case.
    index: usize,
    /// How many processes it is the least of.
    processes: usize,
}

impl Step {
    pub fn place(&self) -> String {
        format!("{}, step {}, least of {}", code(&self.case), self.index, self.processes)
    }
}

/// The cases with their slowest steps, the slowest first.
fn ranked(steps: &[(usize, Vec<f32>)]) -> Vec<(usize, usize, f32)> {
    let slowest = |(case, times): &(usize, Vec<f32>)| {
        times.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1)).map(|(index, &time)| (*case, index, time))
    };
    let mut ranked: Vec<_> = steps.iter().filter_map(slowest).collect();
    ranked.sort_by(|a, b| b.2.total_cmp(&a.2));
    ranked
}

/// The slowest step in the race, and that after `repeats` more processes. `None` if it passed no case.
pub fn find(entrant: &Entrant, track: &Track, repeats: usize) -> Result<Option<[Step; 2]>> {
    let mut steps: Vec<_> = entrant.passed(&[]).map(|case| (case, entrant.runs[case].steps.clone())).collect();
    let slowest = |steps: &[_], repeated: &BTreeSet<usize>| {
        let &(case, index, time) = ranked(steps).first()?;
        let processes = if repeated.contains(&case) { 1 + repeats } else { 1 };
        Some(Step { time: time.into(), case: entrant.jobs[case]?.id.clone(), index, processes })
    };
    let mut repeated = BTreeSet::new();
    let seen = slowest(&steps, &repeated);
    for _ in 0..MAX_ROUNDS {
        let unsure = ranked(&steps).into_iter().map(|step| step.0).take_while(|case| !repeated.contains(case));
        let cases: BTreeSet<_> = unsure.take(CASES_PER_ROUND).collect();
        if cases.is_empty() {
            break;
        }
        for _ in 0..repeats {
            let jobs = cases.iter().map(|&case| entrant.jobs[case]).collect();
            let mut again = [Entrant { jobs, runs: Vec::new(), ..*entrant }];
            track.race(&mut again)?;
            let chosen = steps.iter_mut().filter(|(case, _)| cases.contains(case));
            for ((_, times), run) in chosen.zip(&again[0].runs) {
                times.iter_mut().zip(&run.steps).for_each(|(time, again)| *time = time.min(*again));
            }
        }
        repeated.extend(cases);
    }
    Ok(seen.zip(slowest(&steps, &repeated)).map(Into::into))
}

pub const HEADING: &str = "
| | slowest step seen, µs | where | slowest that repeats, µs | where |
|---|--:|---|--:|---|
";

pub fn row(entrant: &Entrant, [seen, repeated]: &[Step; 2]) -> String {
    let [seen, repeated] = [seen, repeated].map(|step| format!("{} | {}", rounded(step.time), step.place()));
    format!("| {} | {seen} | {repeated} |\n", entrant.name())
}
