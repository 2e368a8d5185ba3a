//! Sets of numbers that bounds, `multipleOf` and `enum` describe, closed under union, intersection and complement.

use std::sync::Arc;

use super::decimal::Decimal;
use crate::automata::dfa::SetOp;
use crate::automata::step_function::StepFunction;
use crate::util::limits::{self, TooLarge};
use crate::util::memo::content_bytes;
use crate::util::sort::CompactSort;

/// A position on the number line just below or just above a value.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Boundary {
    pub value: Decimal,
    pub above: bool,
}

impl Boundary {
    pub const ABOVE_ZERO: Self = Self::above(Decimal::ZERO);

    pub const fn below(value: Decimal) -> Self {
        Self { value, above: false }
    }

    pub const fn above(value: Decimal) -> Self {
        Self { value, above: true }
    }

    pub fn mirrored(&self) -> Self {
        Self { value: self.value.negated(), above: !self.above }
    }

    /// Whether `value` lies before this boundary.
    pub fn is_after(&self, value: &Decimal) -> bool {
        if self.above { *value <= self.value } else { *value < self.value }
    }
}

/// The multiples of `of`, or all numbers, that are multiples of nothing in `not`. Never empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Multiples {
    pub of: Option<Decimal>,
    pub not: Vec<Decimal>,
}

impl Multiples {
    pub fn contains(&self, value: &Decimal) -> bool {
        self.of.as_ref().is_none_or(|step| value.is_multiple_of(step)) && !self.excludes(value)
    }

    fn excludes(&self, value: &Decimal) -> bool {
        self.not.iter().any(|step| value.is_multiple_of(step))
    }

    fn and(&self, other: &Self) -> Option<Self> {
        let of = self.of.iter().chain(&other.of).cloned().reduce(|a, b| a.lcm(&b));
        let mut not = [&self.not[..], &other.not].concat();
        not.compact_sort();
        not.dedup();
        Some(Self { of, not }).filter(|both| !both.of.as_ref().is_some_and(|step| both.excludes(step)))
    }

    fn includes(&self, other: &Self) -> bool {
        let step_fits =
            self.of.as_ref().is_none_or(|mine| other.of.as_ref().is_some_and(|step| step.is_multiple_of(mine)));
        step_fits && self.not.iter().all(|step| other.excludes(step))
    }

    /// The distance between candidates that have no digit below ten to the `finest`.
    pub fn step(&self, finest: Option<i64>) -> Option<Decimal> {
        let grid = finest.map(Decimal::power_of_ten);
        match (&self.of, grid) {
            (Some(step), Some(grid)) => Some(step.lcm(&grid)),
            (step, grid) => step.clone().or(grid),
        }
    }

    /// The members between two positive boundaries that are multiples of `step`, upwards.
    fn on_grid<'a>(
        &'a self,
        lo: &Boundary,
        hi: Option<&'a Boundary>,
        step: Decimal,
    ) -> impl Iterator<Item = Decimal> + 'a {
        let first =
            if !lo.above && lo.value.is_multiple_of(&step) { lo.value.clone() } else { lo.value.next_multiple(&step) };
        let mut last: Option<Decimal> = None;
        let possible = !self.excludes(&step);
        std::iter::from_fn(move || {
            last = Some(last.as_ref().map_or_else(|| first.clone(), |last| last.next_multiple(&step)));
            last.clone()
        })
        .take_while(move |value| possible && hi.is_none_or(|hi| hi.is_after(value)))
        .filter(|value| !self.excludes(value))
    }

    /// Whether there is a member between two positive boundaries, `lo < hi`, with no digit below ten to the `finest`.
    pub fn meets(&self, lo: &Boundary, hi: Option<&Boundary>, finest: Option<i64>) -> bool {
        match self.step(finest) {
            Some(step) => self.on_grid(lo, hi, step).next().is_some(),
            None => hi.is_none_or(|hi| hi.value != lo.value) || !self.excludes(&lo.value),
        }
    }

    /// The members that [`Self::meets`] asks about, each once: whole numbers first, then those with one digit after the
    /// point, and so on.
    pub fn members<'a>(
        &'a self,
        lo: &'a Boundary,
        hi: Option<&'a Boundary>,
        finest: Option<i64>,
    ) -> impl Iterator<Item = Decimal> + 'a {
        let point = hi.is_some_and(|hi| hi.value == lo.value).then(|| lo.value.exponent());
        let limits = [finest, point, self.of.as_ref().map(Decimal::exponent)];
        let last = limits.into_iter().flatten().max().unwrap_or(i64::MIN).min(0);
        let first = point.or(hi.map(|hi| hi.value.magnitude())).unwrap_or(0).clamp(last, 0);
        (last..=first).rev().flat_map(move |power| {
            let step = self.step(Some(power)).unwrap_or(Decimal::power_of_ten(power));
            self.on_grid(lo, hi, step).filter(move |value| power == first || value.exponent() == power)
        })
    }
}

/// Which numbers of an interval belong to a set: those of any of the [`Multiples`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Rule {
    Never,
    Always,
    Any(Arc<[Multiples]>),
}

impl Rule {
    fn new(options: Vec<Multiples>) -> Result<Self, TooLarge> {
        TooLarge::check(options.len(), limits::MAX_VALUE_CASES, "combinations of multiples")?;
        let mut kept: Vec<Multiples> = Vec::new();
        for option in options {
            if !kept.iter().any(|wider| wider.includes(&option)) {
                kept.retain(|narrower| !option.includes(narrower));
                kept.push(option);
            }
        }
        Ok(match &kept[..] {
            [] => Self::Never,
            [Multiples { of: None, not }] if not.is_empty() => Self::Always,
            _ => Self::Any(kept.into()),
        })
    }

    fn options(&self) -> &[Multiples] {
        static ALL: [Multiples; 1] = [Multiples { of: None, not: Vec::new() }];
        match self {
            Self::Never => &[],
            Self::Always => &ALL,
            Self::Any(options) => options,
        }
    }

    fn combine(&self, op: SetOp, other: &Self) -> Result<Self, TooLarge> {
        let both = |left: &[Multiples], right: &[Multiples]| {
            Self::new(left.iter().flat_map(|a| right.iter().filter_map(|b| a.and(b))).collect())
        };
        match op {
            SetOp::And => both(self.options(), other.options()),
            SetOp::Or => Self::new([self.options(), other.options()].concat()),
            SetOp::Minus => other.options().iter().try_fold(self.clone(), |rest, option| {
                let off_step = option.of.iter().map(|step| Multiples { of: None, not: vec![step.clone()] });
                let excluded = option.not.iter().map(|step| Multiples { of: Some(step.clone()), not: Vec::new() });
                both(rest.options(), &off_step.chain(excluded).collect::<Vec<_>>())
            }),
        }
    }
}

/// An interval on one side of zero, by absolute value. Its members are the numbers in it that one of the `options` has.
#[derive(Clone, Debug)]
pub(crate) struct Interval {
    pub lo: Boundary,
    pub hi: Option<Boundary>,
    pub options: Vec<Multiples>,
}

/// The positive part, or the mirrored negative part, of what lies between two boundaries.
fn one_side(lo: Option<&Boundary>, hi: Option<&Boundary>, negative: bool) -> Option<(Boundary, Option<Boundary>)> {
    let (lo, hi) =
        if negative { (hi.map(Boundary::mirrored), lo.map(Boundary::mirrored)) } else { (lo.cloned(), hi.cloned()) };
    let lo = lo.map_or(Boundary::ABOVE_ZERO, |lo| lo.max(Boundary::ABOVE_ZERO));
    hi.as_ref().is_none_or(|hi| lo < *hi).then_some((lo, hi))
}

/// A set of numbers. An interval without members is always marked so, which makes [`NumberSet::is_empty`] exact.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NumberSet(StepFunction<Boundary, Rule>);

impl NumberSet {
    pub const NONE: Self = Self(StepFunction::constant(Rule::Never));
    pub const ALL: Self = Self(StepFunction::constant(Rule::Always));

    pub fn after(boundary: Boundary) -> Self {
        Self(StepFunction::new(Rule::Never, [(boundary, Rule::Always)]))
    }

    pub fn before(boundary: Boundary) -> Self {
        Self(StepFunction::new(Rule::Always, [(boundary, Rule::Never)]))
    }

    pub fn multiples(step: Decimal) -> Self {
        Self(StepFunction::constant(Rule::Any([Multiples { of: Some(step), not: Vec::new() }].into())))
    }

    pub fn of(mut values: Vec<Decimal>) -> Self {
        values.compact_sort();
        values.dedup();
        let around =
            |value: Decimal| [(Boundary::below(value.clone()), Rule::Always), (Boundary::above(value), Rule::Never)];
        Self(StepFunction::new(Rule::Never, values.into_iter().flat_map(around)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.as_constant() == Some(&Rule::Never)
    }

    pub fn is_all(&self) -> bool {
        self.0.as_constant() == Some(&Rule::Always)
    }

    /// A measure of the work that an operation on the set takes.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// An estimate of its memory. A number's digits and a rule's steps are allocations of their own.
    pub fn heap_bytes(&self) -> usize {
        self.size() * size_of::<(Boundary, Rule)>() + 2 * content_bytes(self)
    }

    pub fn contains(&self, value: &Decimal) -> bool {
        self.0.at(&Boundary::below(value.clone())).options().iter().any(|option| option.contains(value))
    }

    pub fn combine(&self, op: SetOp, other: &Self) -> Result<Self, TooLarge> {
        let known = |set: &Self| (set.is_all() || set.is_empty()).then(|| set.is_all());
        if let Some(simple) = op.shortcut((self, known(self)), (other, known(other)), [Self::NONE, Self::ALL]) {
            return Ok(simple);
        }
        let steps = self.0.merge(&other.0, |lo, hi, left, right| {
            let rule = left.combine(op, right)?;
            let Rule::Any(options) = &rule else { return Ok(rule) };
            let zero = Decimal::ZERO;
            let spans_zero = lo.is_none_or(|lo| !lo.is_after(&zero)) && hi.is_none_or(|hi| hi.is_after(&zero));
            let sides = [false, true].map(|negative| one_side(lo, hi, negative));
            let inhabited = |option: &&Multiples| {
                (spans_zero && option.contains(&zero))
                    || sides.iter().flatten().any(|(lo, hi)| option.meets(lo, hi.as_ref(), None))
            };
            Rule::new(options.iter().filter(inhabited).cloned().collect())
        })?;
        Ok(Self(steps))
    }

    /// The members on one side of zero, outwards.
    pub fn side(&self, negative: bool) -> Vec<Interval> {
        let intervals = self.0.intervals().filter_map(|(lo, hi, rule)| {
            let (lo, hi) = one_side(lo, hi, negative)?;
            let options = rule.options().iter().filter(|option| option.meets(&lo, hi.as_ref(), None));
            Some(Interval { options: options.cloned().collect(), lo, hi })
                .filter(|interval| !interval.options.is_empty())
        });
        let mut intervals: Vec<Interval> = intervals.collect();
        if negative {
            intervals.reverse();
        }
        intervals
    }
}
