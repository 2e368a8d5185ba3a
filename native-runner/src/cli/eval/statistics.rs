//! Estimates with their 95% confidence intervals.

use serde::Serialize;

/// The quantile of the normal distribution that leaves 2.5% on each side.
const Z: f64 = 1.959_963_984_540_054;

#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Estimate {
    pub value: f64,
    pub low: f64,
    pub high: f64,
}

/// A share of some trials, with Wilson's interval, which stays honest near 0 and 1.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Share {
    pub count: usize,
    pub of: usize,
    #[serde(flatten)]
    pub estimate: Estimate,
}

impl Share {
    pub fn new(trials: impl IntoIterator<Item = bool>) -> Self {
        let (count, of) = trials.into_iter().fold((0, 0), |(count, of), hit| (count + usize::from(hit), of + 1));
        let n = of.max(1) as f64;
        let value = count as f64 / n;
        let (centre, scale) = (value + Z * Z / (2.0 * n), 1.0 + Z * Z / n);
        let half = Z * (value * (1.0 - value) / n + Z * Z / (4.0 * n * n)).sqrt();
        let (low, high) = (((centre - half) / scale).clamp(0.0, value), ((centre + half) / scale).clamp(value, 1.0));
        Self { count, of, estimate: Estimate { value, low, high } }
    }
}

/// How much more often one setting is right than another, on the same rows.
#[derive(Clone, Copy, Debug, Serialize)]
pub(super) struct Paired {
    /// The rows that only the first has right.
    pub won: usize,
    /// The rows that only the second has right.
    pub lost: usize,
    /// With the interval of Agresti and Min, which adds half a row to each of the four outcomes.
    pub difference: Estimate,
    /// Of McNemar's exact test: how often two equal settings would differ by this much.
    pub p_value: f64,
}

impl Paired {
    pub fn new(pairs: &[(bool, bool)]) -> Self {
        let [won, lost] = [(true, false), (false, true)].map(|kind| pairs.iter().filter(|&&pair| pair == kind).count());
        let (lead, n) = (won as f64 - lost as f64, pairs.len() as f64 + 2.0);
        let half = Z * ((won + lost + 1) as f64 - lead * lead / n).sqrt() / n;
        let value = lead / pairs.len().max(1) as f64;
        let difference =
            Estimate { value, low: (lead / n - half).clamp(-1.0, value), high: (lead / n + half).clamp(value, 1.0) };
        Self { won, lost, difference, p_value: (2.0 * binomial_tail(won.min(lost), won + lost)).min(1.0) }
    }
}

/// The probability of at most `heads` in `tosses` of a fair coin.
fn binomial_tail(heads: usize, tosses: usize) -> f64 {
    let mut log_term = -(tosses as f64) * std::f64::consts::LN_2;
    let mut sum = log_term.exp();
    for k in 1..=heads {
        log_term += ((tosses - k + 1) as f64 / k as f64).ln();
        sum += log_term.exp();
    }
    sum
}

/// The probability that a right answer has a higher score than a wrong one, with ties counted as half. The interval is
/// Hanley and McNeil's. `None` unless there are answers of both kinds.
pub(super) fn auroc(scored: &[(f64, bool)]) -> Option<Estimate> {
    let mut sorted = scored.to_vec();
    sorted.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut right, mut wrong, mut ordered) = (0.0, 0.0, 0.0);
    for tied in sorted.chunk_by(|a, b| a.0 == b.0) {
        let tied_right = tied.iter().filter(|answer| answer.1).count() as f64;
        let tied_wrong = tied.len() as f64 - tied_right;
        ordered += tied_right * (wrong + tied_wrong / 2.0);
        (right, wrong) = (right + tied_right, wrong + tied_wrong);
    }
    (right > 0.0 && wrong > 0.0).then(|| {
        let value = ordered / (right * wrong);
        // Half a pair of each order is added, or a perfect order of three answers would be called certain.
        let a = (ordered + 0.5) / (right * wrong + 1.0);
        let (q1, q2) = (a / (2.0 - a), 2.0 * a * a / (1.0 + a));
        let variance = (a * (1.0 - a) + (right - 1.0) * (q1 - a * a) + (wrong - 1.0) * (q2 - a * a)) / (right * wrong);
        let half = Z * variance.sqrt();
        Estimate { value, low: (a - half).clamp(0.0, value), high: (a + half).clamp(value, 1.0) }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_near(estimate: Estimate, expected: [f64; 3]) {
        let found = [estimate.value, estimate.low, estimate.high];
        assert!(found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-3), "{found:?}");
    }

    #[test]
    fn a_share_has_wilsons_interval() {
        let share = |count, of| Share::new((0..of).map(|trial| trial < count)).estimate;
        assert_near(share(50, 100), [0.5, 0.4038, 0.5962]);
        assert_near(share(0, 10), [0.0, 0.0, 0.2775]);
        assert_near(share(10, 10), [1.0, 0.7225, 1.0]);
    }

    #[test]
    fn only_the_rows_that_differ_decide_a_comparison() {
        let paired = |won, lost, same| {
            Paired::new(&[vec![(true, false); won], vec![(false, true); lost], vec![(true, true); same]].concat())
        };
        // Of the 1024 ways for ten rows to fall, 11 on each side are as uneven as 9 to 1.
        assert!((paired(9, 1, 88).p_value - 22.0 / 1024.0).abs() < 1e-12);
        assert_near(paired(9, 1, 88).difference, [8.0 / 98.0, 0.0169, 0.1431]);
        assert_eq!(paired(0, 0, 5).p_value, 1.0);
        assert!((paired(2600, 2400, 0).p_value - 0.0049).abs() < 1e-4);
    }

    #[test]
    fn auroc_is_the_share_of_pairs_in_order() {
        let scored = [(0.9, true), (0.5, true), (0.5, false), (0.1, false), (0.3, true)];
        assert_eq!(auroc(&scored).unwrap().value, 4.5 / 6.0);
        assert!(auroc(&scored[..2]).is_none());
        assert!(auroc(&[(0.9, true), (0.1, false)]).unwrap().low < 0.5);
    }
}
