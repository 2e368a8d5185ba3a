//! Runs the contestants case by case in turn, so that a slow spell of the machine falls on all of them.

use std::fmt;

use bench_contestant::{Job, Run};
use railmask_engine::Vocabulary;

use crate::process::Process;
use crate::{Result, data};

pub struct Entrant {
    pub name: String,
    prepared: f32,
    /// By case.
    runs: Vec<Run>,
}

/// Railmask is the first entrant.
pub struct Race(pub Vec<Entrant>);

/// Times in microseconds, in order.
pub struct Times(Vec<f32>);

impl Times {
    pub fn new(times: impl Iterator<Item = f32>) -> Self {
        let mut times: Vec<f32> = times.collect();
        times.sort_unstable_by(f32::total_cmp);
        Self(times)
    }

    pub fn mean(&self) -> f64 {
        self.0.iter().map(|&time| f64::from(time)).sum::<f64>() / self.0.len() as f64
    }

    /// The time that this share of them does not exceed.
    pub fn at(&self, share: f64) -> f64 {
        self.0
            .get(((self.0.len() as f64 * share).ceil() as usize).saturating_sub(1))
            .map_or(f64::NAN, |&time| time.into())
    }
}

impl Race {
    pub fn run(programs: &[(String, Vec<String>)], vocabulary: &Vocabulary, jobs: Vec<Job>) -> Result<Self> {
        let tokens = serde_json::to_string(&data::tokens(vocabulary))?;
        let mut processes =
            programs.iter().map(|program| Process::start(&program.1, &tokens)).collect::<Result<Vec<_>>>()?;
        let entrants = programs.iter().zip(&processes);
        let mut entrants: Vec<_> = entrants
            .map(|(program, process)| Entrant { name: program.0.clone(), prepared: process.prepared, runs: Vec::new() })
            .collect();
        for job in &jobs {
            let line = serde_json::to_string(job)?;
            for ((entrant, process), program) in entrants.iter_mut().zip(&mut processes).zip(programs) {
                let run = process.run(&line);
                if run.is_none() {
                    eprintln!("{} died or took too long on {}", entrant.name, job.id);
                    *process = Process::start(&program.1, &tokens)?;
                }
                entrant.runs.push(run.unwrap_or_default());
            }
        }
        Ok(Self(entrants))
    }

    fn all_pass(&self, case: usize) -> bool {
        self.0.iter().all(|entrant| entrant.runs[case].passed)
    }

    /// An entrant's steps and first masks, on the cases that all pass.
    pub fn shared(&self, entrant: &Entrant) -> [Times; 2] {
        entrant.times(|case| self.all_pass(case), every_step)
    }
}

impl Entrant {
    fn times(&self, counts: impl Fn(usize) -> bool, steps: fn(&Run) -> &[f32]) -> [Times; 2] {
        let runs = || self.runs.iter().enumerate().filter(|run| counts(run.0)).map(|run| run.1);
        [Times::new(runs().flat_map(steps).copied()), Times::new(runs().filter_map(|run| run.first))]
    }

    fn passed(&self) -> usize {
        self.runs.iter().filter(|run| run.passed).count()
    }
}

fn every_step(run: &Run) -> &[f32] {
    &run.steps
}

fn cold_steps(run: &Run) -> &[f32] {
    &run.steps[..run.cold_steps]
}

fn figures([steps, firsts]: &[Times; 2]) -> [f64; 6] {
    [steps.mean(), steps.at(0.5), steps.at(0.99), steps.at(0.999), firsts.at(0.5), firsts.at(0.99)]
}

/// With three significant digits, or as a whole number.
pub fn rounded(figure: f64) -> String {
    format!("{figure:.*}", (2.0 - figure.log10().floor()).clamp(0.0, 4.0) as usize)
}

impl fmt::Display for Race {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (ours, cases) = (&self.0[0], self.0[0].runs.len());
        let (count, steps) = ((0..cases).filter(|&case| self.all_pass(case)).count(), self.shared(ours)[0].0.len());
        writeln!(f, "{cases} cases. Times are in µs, on the {count} that all pass ({steps} steps).\n")?;
        writeln!(f, "| | cases passed | step mean | p50 | p99 | p99.9 | first mask p50 | p99 | vocabulary, ms |")?;
        writeln!(f, "|---|--:|--:|--:|--:|--:|--:|--:|--:|")?;
        let cells = |figures: [f64; 6]| figures.map(rounded).join(" | ");
        for entrant in &self.0 {
            let (name, times) = (&entrant.name, cells(figures(&self.shared(entrant))));
            writeln!(f, "| {name} | {} | {times} | {:.0} |", entrant.passed(), entrant.prepared / 1000.0)?;
        }
        for peer in &self.0[1..] {
            let mut ratio = |scope: &str, counts: &dyn Fn(usize) -> bool, steps| {
                let [own, theirs] = [ours, peer].map(|entrant| figures(&entrant.times(counts, steps)));
                let (ratios, count) =
                    (std::array::from_fn(|at| own[at] / theirs[at]), (0..cases).filter(|&case| counts(case)));
                writeln!(f, "| {} ÷ {}{scope} | {} | {} | |", ours.name, peer.name, count.count(), cells(ratios))
            };
            ratio("", &|case| self.all_pass(case), every_step)?;
            ratio(", first texts only", &|case| self.all_pass(case), cold_steps)?;
            if self.0.len() > 2 {
                ratio(", on all that both pass", &|case| ours.runs[case].passed && peer.runs[case].passed, every_step)?;
            }
        }
        if self.0.len() > 1 {
            let own = figures(&ours.times(|case| ours.runs[case].passed, every_step));
            writeln!(f, "| {}, on all that it passes | {} | {} | |", ours.name, ours.passed(), cells(own))?;
        }
        Ok(())
    }
}
