//! Runs the contestants case by case in turn, so that a slow spell of the machine falls on all of them.

use std::time::Duration;

use bench_contestant::{Job, Run};

use crate::Result;
use crate::contestants::{Contestant, Role};
use crate::process::Process;
use crate::times::Times;

/// A contestant in one race.
pub struct Entrant<'a> {
    pub contestant: &'a Contestant,
    /// What tells it from another entrant of the same contestant.
    pub form: Option<&'static str>,
    /// By case. `None` where it sits out.
    pub jobs: Vec<Option<&'a Job>>,
    /// By case.
    pub runs: Vec<Run>,
    /// Microseconds that it took to prepare the vocabulary.
    pub prepared: f32,
}

/// Which of a run's times.
#[derive(Clone, Copy)]
pub enum Scope {
    Steps,
    /// The steps of each case's first text.
    ColdSteps,
    FirstMasks,
    Warming,
}

impl Scope {
    pub fn of(self, run: &Run) -> &[f32] {
        match self {
            Self::Steps => &run.steps,
            Self::ColdSteps => &run.steps[..run.cold_steps],
            Self::FirstMasks => run.first.as_slice(),
            Self::Warming => run.warming.as_slice(),
        }
    }
}

impl<'a> Entrant<'a> {
    /// It takes every `stride`th job.
    pub fn new(contestant: &'a Contestant, jobs: &'a [Job], stride: usize) -> Self {
        let jobs = jobs.iter().enumerate().map(|(index, job)| (index % stride == 0).then_some(job)).collect();
        Self { contestant, form: None, jobs, runs: Vec::new(), prepared: 0.0 }
    }

    pub fn name(&self) -> String {
        [self.contestant.role.title()].into_iter().chain(self.form).collect::<Vec<_>>().join(", ")
    }

    /// The cases that it passes, and all of `others` too.
    pub fn passed(&self, others: &[&Entrant]) -> impl Iterator<Item = usize> {
        (0..self.runs.len()).filter(|&case| self.runs[case].passed && others.iter().all(|it| it.runs[case].passed))
    }

    /// Its times on the cases that it passes, and all of `others` too.
    pub fn times(&self, scope: Scope, others: &[&Entrant]) -> Times {
        Times::new(self.passed(others).flat_map(|case| scope.of(&self.runs[case])).copied())
    }

    /// A figure of its own times over that of `other`'s, on the cases that both pass.
    pub fn ratio(&self, other: &Entrant, scope: Scope, figure: fn(&Times) -> f64) -> f64 {
        figure(&self.times(scope, &[other])) / figure(&other.times(scope, &[self]))
    }
}

pub fn find<'a, 'b>(entrants: &'a [Entrant<'b>], role: Role) -> Option<&'a Entrant<'b>> {
    entrants.iter().find(|entrant| entrant.contestant.role == role)
}

/// What all entrants of a race have in common.
pub struct Track<'a> {
    /// The line with the vocabulary.
    pub tokens: &'a str,
    pub case_time: Duration,
}

impl Track<'_> {
    /// Gives each entrant a fresh process and its jobs, and fills in its runs.
    pub fn race(&self, entrants: &mut [Entrant]) -> Result<()> {
        let start = |entrant: &Entrant| Process::start(&entrant.contestant.command, self.tokens);
        let mut processes = entrants.iter().map(|entrant| start(entrant).map(Some)).collect::<Result<Vec<_>>>()?;
        for case in 0..entrants.first().map_or(0, |entrant| entrant.jobs.len()) {
            for (entrant, slot) in entrants.iter_mut().zip(&mut processes) {
                let Some(job) = entrant.jobs[case] else {
                    entrant.runs.push(Run::default());
                    continue;
                };
                let mut process = slot.take().map_or_else(|| start(entrant), Ok)?;
                entrant.prepared = process.prepared;
                let run = process.exchange(&serde_json::to_string(job)?, self.case_time);
                match run {
                    Some(_) => *slot = Some(process),
                    None => eprintln!("{} died or took too long on {}", entrant.name(), job.id),
                }
                entrant.runs.push(run.unwrap_or_default());
            }
        }
        Ok(())
    }
}
