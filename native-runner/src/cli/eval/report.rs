//! The figures of an evaluation. `--json` prints this as it is, and `table` lays it out.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::{Serialize, Serializer};

use super::misses;
use super::score::Score;
use super::setting::Run;
use super::statistics::{Estimate, Paired, Share, auroc};

/// Where each band of confidence starts.
const BANDS: [f64; 4] = [0.0, 0.5, 0.8, 0.95];

#[derive(Serialize)]
pub(super) struct Report {
    pub rows: usize,
    pub settings: Vec<Summary>,
    /// Each setting of `--compare` against the one as given, and each against the baseline.
    pub comparisons: Vec<Comparison>,
}

#[derive(Serialize)]
pub(super) struct Summary {
    pub name: String,
    pub valid: Share,
    pub exact: Share,
    #[serde(serialize_with = "as_object")]
    pub fields: IndexMap<String, Share>,
    /// The mean of a row.
    pub tokens: f64,
    /// The mean of a row, from getting its slot to its last token.
    pub seconds: f64,
    /// The outputs that the token limit cut or closed.
    pub at_limit: usize,
    /// The rows that failed. They count as wrong.
    pub errors: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confidence: Option<Calibration>,
    /// The path of the list of misses.
    pub misses: String,
}

/// How well the confidence of a field predicts whether it is right.
#[derive(Serialize)]
pub(super) struct Calibration {
    pub auroc: Option<Estimate>,
    /// The bands that have any fields.
    pub bands: Vec<Band>,
}

#[derive(Serialize)]
pub(super) struct Band {
    pub from: f64,
    pub to: f64,
    pub right: Share,
}

#[derive(Serialize)]
pub(super) struct Comparison {
    pub setting: String,
    pub against: String,
    #[serde(flatten)]
    pub exact: Paired,
}

fn as_object<S: Serializer>(fields: &IndexMap<String, Share>, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(fields)
}

impl Report {
    /// The first run is the setting as given.
    pub fn new(runs: &[Run]) -> Self {
        let (baselines, constrained): (Vec<&Run>, Vec<&Run>) = runs.iter().partition(|run| run.is_baseline);
        let against_given = constrained.iter().skip(1).map(|run| Comparison::new(run, &runs[0]));
        let against_baseline =
            baselines.iter().flat_map(|baseline| constrained.iter().map(|run| Comparison::new(run, baseline)));
        Self {
            rows: runs.first().map_or(0, |run| run.scores.len()),
            settings: runs.iter().map(Summary::new).collect(),
            comparisons: against_given.chain(against_baseline).collect(),
        }
    }
}

impl Summary {
    fn new(Run { name, scores, folder, .. }: &Run) -> Self {
        let mut fields: IndexMap<&str, Vec<bool>> = IndexMap::new();
        for field in scores.iter().flat_map(|score| &score.fields) {
            fields.entry(&field.pointer).or_default().push(field.is_right);
        }
        let answered = Vec::from_iter(scores.iter().filter(|score| !score.has_error));
        let mean = |of: fn(&Score) -> f64| {
            answered.iter().fold(0.0, |sum, score| sum + of(score)) / answered.len().max(1) as f64
        };
        Self {
            name: name.clone(),
            valid: Share::new(scores.iter().map(|score| score.is_valid)),
            exact: Share::new(scores.iter().map(Score::is_exact)),
            fields: fields.into_iter().map(|(pointer, trials)| (pointer.into(), Share::new(trials))).collect(),
            tokens: mean(|score| score.tokens as f64),
            seconds: mean(|score| score.seconds),
            at_limit: scores.iter().filter(|score| score.is_at_limit).count(),
            errors: scores.len() - answered.len(),
            confidence: Calibration::new(scores),
            misses: folder.join(misses::LIST).display().to_string(),
        }
    }
}

impl Calibration {
    fn new(scores: &[Score]) -> Option<Self> {
        let fields = scores.iter().flat_map(|score| &score.fields);
        let scored = Vec::from_iter(fields.filter_map(|field| Some((field.confidence?, field.is_right))));
        let mut bands: BTreeMap<usize, Vec<bool>> = BTreeMap::new();
        for &(confidence, is_right) in &scored {
            bands.entry(BANDS.iter().rposition(|&from| confidence >= from).unwrap_or(0)).or_default().push(is_right);
        }
        let band = |(index, trials): (usize, Vec<bool>)| Band {
            from: BANDS[index],
            to: BANDS.get(index + 1).copied().unwrap_or(1.0),
            right: Share::new(trials),
        };
        (!scored.is_empty()).then(|| Self { auroc: auroc(&scored), bands: bands.into_iter().map(band).collect() })
    }
}

impl Comparison {
    fn new(run: &Run, against: &Run) -> Self {
        let pairs = run.scores.iter().zip(&against.scores).map(|(a, b)| (a.is_exact(), b.is_exact()));
        Self { setting: run.name.clone(), against: against.name.clone(), exact: Paired::new(&Vec::from_iter(pairs)) }
    }
}
