//! The ratios that Railmask has to reach, and the table that holds a run against them.

use serde::{Deserialize, Serialize};

use crate::contestants::Role;
use crate::race::{Entrant, Scope, find};
use crate::slowest::Step;
use crate::times::{Times, rounded};

/// What one part of the benchmark found.
#[derive(Default, Serialize, Deserialize)]
pub struct Section {
    /// In Markdown.
    pub text: String,
    pub targets: Vec<Target>,
}

#[derive(Serialize, Deserialize)]
pub struct Target {
    what: String,
    /// `None` if the two sides have no case in common.
    ratio: Option<f64>,
    max: f64,
    aim: Option<f64>,
}

impl Target {
    pub fn new(what: impl Into<String>, ratio: f64, max: f64, aim: Option<f64>) -> Self {
        Self { what: what.into(), ratio: Some(ratio).filter(|ratio| !ratio.is_nan()), max, aim }
    }

    pub fn row(&self, part: &str) -> String {
        let verdict = match self.ratio {
            None => "not measured",
            Some(ratio) if ratio > self.max => "**missed**",
            Some(ratio) if self.aim.is_some_and(|aim| ratio <= aim) => "met, and the aim",
            Some(_) => "met",
        };
        let [ratio, max, aim] = [self.ratio, Some(self.max), self.aim].map(|it| rounded(it.unwrap_or(f64::NAN)));
        format!("| {part} | {} | {ratio} | {max} | {aim} | {verdict} |\n", self.what)
    }
}

pub const HEADING: &str = "| | | ratio | at most | aim | |\n|---|---|--:|--:|--:|---|\n";

/// A figure of a list of times, with its name.
type Figure = (&'static str, fn(&Times) -> f64);

const MEAN: Figure = ("mean", Times::mean);
const P50: Figure = ("p50", |times| times.at(0.5));
const P99: Figure = ("p99", |times| times.at(0.99));
const P999: Figure = ("p99.9", |times| times.at(0.999));

/// The targets for one of our entrants against another entrant, if both took part.
fn against(entrants: &[Entrant], roles: [Role; 2], scope: Scope, limits: &[(Figure, f64, f64)]) -> Vec<Target> {
    let [Some(own), Some(other)] = roles.map(|role| find(entrants, role)) else { return Vec::new() };
    let what = match scope {
        Scope::Steps => "step",
        Scope::ColdSteps => "step of first texts",
        Scope::FirstMasks => "first mask",
        Scope::Warming => "`warm`",
    };
    let cases = own.passed(&[other]).count();
    let target = |&((name, figure), max, aim): &(Figure, f64, f64)| {
        let what = format!("{what}, {name}: {} ÷ {}, on {cases} cases", own.name(), other.name());
        Target::new(what, own.ratio(other, scope, figure), max, Some(aim))
    };
    limits.iter().map(target).collect()
}

fn first_masks(entrants: &[Entrant]) -> Vec<Target> {
    against(entrants, [Role::Railmask, Role::Llguidance], Scope::FirstMasks, &[(P50, 0.2, 0.1), (P99, 0.2, 0.1)])
}

/// `mask_copy` is the time of one, in microseconds.
pub fn schemas(entrants: &[Entrant], mask_copy: f64) -> Vec<Target> {
    let limits = [(MEAN, 0.5, 1.0 / 3.0), (P99, 1.0, 0.5), (P999, 1.5, 1.0)];
    let mut targets = against(entrants, [Role::Railmask, Role::Glrmask], Scope::Steps, &limits);
    let median = find(entrants, Role::Railmask).map(|own| own.times(Scope::Steps, &[]).at(0.5));
    targets.extend(median.map(|median| Target::new("step, p50, in mask copies", median / mask_copy, 4.0, Some(2.0))));
    targets.extend(first_masks(entrants));
    targets
}

/// For regexes and grammars.
pub fn patterns(entrants: &[Entrant]) -> Vec<Target> {
    let on_first_texts =
        |roles, max, aim| against(entrants, roles, Scope::ColdSteps, &[(MEAN, max, aim), (P99, max, aim)]);
    let mut targets = on_first_texts([Role::Railmask, Role::Llguidance], 1.0 / 3.0, 0.1);
    targets.extend(first_masks(entrants));
    targets.extend(on_first_texts([Role::Warmed, Role::Glrmask], 1.0, 0.5));
    if let [Some(warmed), Some(glrmask)] = [Role::Warmed, Role::Glrmask].map(|role| find(entrants, role)) {
        let ratio =
            warmed.times(Scope::Warming, &[glrmask]).mean() / glrmask.times(Scope::FirstMasks, &[warmed]).mean();
        targets.push(Target::new("`warm` ÷ GLRMask's compile, mean", ratio, 0.1, None));
    }
    targets
}

pub fn webassembly(entrants: &[Entrant]) -> Vec<Target> {
    let build = |role| against(entrants, [role, Role::Railmask], Scope::Steps, &[(MEAN, 1.8, 1.3)]);
    [Role::Playground, Role::Npm].into_iter().flat_map(build).collect()
}

/// Of Railmask's slowest step in all races on one vocabulary, and llguidance's.
pub fn slowest(own: &Step, llguidance: Option<&Step>, mask_copy: f64) -> Vec<Target> {
    let what = format!("the slowest step ({}), in mask copies", own.place());
    let mut targets = vec![Target::new(what, own.time / mask_copy, 5_000.0, Some(1_000.0))];
    targets.extend(llguidance.map(|theirs| {
        Target::new(format!("the same ÷ llguidance's slowest ({})", theirs.place()), own.time / theirs.time, 1.0, None)
    }));
    targets
}
