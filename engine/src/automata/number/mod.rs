//! Numbers, by arithmetic on the digits written so far.
//!
//! The digits `D` of an unfinished number promise a value in one of the windows `D·10ˢ ≤ x < (D+1)·10ˢ`. Which scales
//! `s` are open depends on whether more integer digits or an exponent may follow. A digit is allowed only if one of its
//! windows holds a member of the set: under `maximum: 5`, `99` is still viable where it can become `99e-2`.

mod decimal;
mod endings;
mod numeral;
mod set;

use std::sync::Arc;

pub(crate) use decimal::Decimal;
use decimal::Natural;
pub(crate) use numeral::{DIGITS, Digits, Numeral, Part};
use set::Interval;
pub(crate) use set::{Boundary, NumberSet};

use super::dfa::SetOp;
use crate::util::bits::ByteSet;
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;
use crate::util::memo::Identity;
use crate::util::memory::Charge;

/// The digits that the plain spelling allows before and after the point, unless the set needs more.
pub(super) const MAX_PLAIN_DIGITS: u32 = 20;
const MAX_EXPONENT_DIGITS: u32 = 3;
const MAX_EXPONENT: i64 = 999;
const UNLIMITED: u32 = u32::MAX;

/// The largest double, as programs print it.
fn max_double() -> Decimal {
    Decimal::new(Natural::Small(17_976_931_348_623_157), 292)
}

/// Which spellings a lexeme takes. Draft 4 tells `1` from `1.0`; later drafts do not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Notation {
    Either,
    /// With neither fraction nor exponent.
    Integer,
    /// With a fraction or an exponent.
    Float,
}

/// The spellings of a set of numbers.
#[derive(Debug)]
pub(crate) struct NumberLexeme {
    identity: Identity,
    set: NumberSet,
    /// The positive members, then the negative ones.
    sides: [Side; 2],
    has_zero: bool,
    needs_point: bool,
    /// Whether an exponent may not take the value past the largest double. Where the set is constrained, the plain
    /// spelling has no exponent, and only as many digits as the set needs.
    is_finite: bool,
    /// The most digits before the point, after it, and in the exponent.
    limits: [u32; 3],
    shortest: Vec<u8>,
    #[expect(dead_code, reason = "it is held, not read")]
    charge: Charge,
}

/// The members of a set on one side of zero, by their absolute value.
#[derive(Debug)]
struct Side {
    intervals: Vec<Interval>,
    /// No bound or step is smaller than this magnitude, so all scales below it give the same answers.
    low: i64,
    /// No bound or step reaches past this scale, so all scales above it give the same answers.
    high: i64,
    /// No member has a digit other than zero below this power of ten.
    last_digit: Option<i64>,
}

impl NumberLexeme {
    /// The lexeme of a set, or `None` if no member can be spelt. Equal lexemes are shared, and with them their masks.
    pub fn shared(
        cx: &CompileContext<'_>,
        set: &NumberSet,
        notation: Notation,
        plain: bool,
    ) -> Result<Option<Arc<Self>>, TooLarge> {
        cx.cached(("number", set, notation, plain), || {
            // The lexeme has the set, and its intervals again by sign.
            let meter = cx.meter();
            meter.add(size_of::<Self>() + 4 * set.heap_bytes())?;
            let Some(lexeme) = Self::new(set, notation, plain) else { return Ok(None) };
            meter.add(lexeme.shortest.capacity())?;
            Ok(Some(Arc::new(Self { charge: meter.keep_all(), ..lexeme })))
        })
    }

    fn new(set: &NumberSet, notation: Notation, plain: bool) -> Option<Self> {
        let sides = [false, true].map(|negative| Side::new(set.side(negative)));
        let mut limits = [UNLIMITED, UNLIMITED, if set.is_all() && !plain { UNLIMITED } else { MAX_EXPONENT_DIGITS }];
        if plain {
            limits = [MAX_PLAIN_DIGITS, MAX_PLAIN_DIGITS, if set.is_all() { MAX_EXPONENT_DIGITS } else { 0 }];
            let (mut only_integers, mut needs_infinite) = (true, false);
            for Interval { lo, hi, options } in sides.iter().flat_map(|side| &side.intervals) {
                for option in options {
                    let mut members = option.members(lo, hi.as_ref(), None);
                    let first = members.next()?;
                    limits[0] = limits[0].max(first.magnitude().max(0) as u32);
                    limits[1] = limits[1].max((-first.exponent()).max(0) as u32);
                    needs_infinite |= first > max_double();
                    let on_whole_steps = option.of.as_ref().is_some_and(|step| step.exponent() >= 0);
                    only_integers &= on_whole_steps || (first.exponent() >= 0 && members.next().is_none());
                }
            }
            // With as many digits as the largest double has, a larger number could be written too.
            if i64::from(limits[0]) == max_double().magnitude() && !needs_infinite {
                let finite = set.combine(SetOp::And, &NumberSet::before(Boundary::above(max_double()))).ok()?;
                let finite =
                    finite.combine(SetOp::And, &NumberSet::after(Boundary::below(max_double().negated()))).ok()?;
                if finite != *set {
                    return Self::new(&finite, notation, plain);
                }
            }
            if only_integers && notation == Notation::Either {
                limits[1] = 0;
            }
        }
        if notation == Notation::Integer {
            (limits[1], limits[2]) = (0, 0);
        }
        let mut lexeme = Self {
            identity: Identity::fresh(),
            set: set.clone(),
            sides,
            has_zero: set.contains(&Decimal::ZERO),
            needs_point: notation == Notation::Float,
            is_finite: plain && set.is_all(),
            limits,
            shortest: Vec::new(),
            charge: Charge::default(),
        };
        lexeme.shortest = lexeme.endings(Numeral::default(), b"", 1).pop()?;
        Some(lexeme)
    }

    pub fn identity(&self) -> Identity {
        self.identity
    }

    pub fn set(&self) -> &NumberSet {
        &self.set
    }

    /// Whether no spelling has a fraction.
    pub fn has_no_fraction(&self) -> bool {
        self.limits[1] == 0
    }

    /// A short spelling of some member.
    pub fn shortest(&self) -> &[u8] {
        &self.shortest
    }

    /// Whether the set leaves some number out, so that the digits matter and not only how many there are.
    pub fn is_constrained(&self) -> bool {
        !self.set.is_all()
    }

    /// Whether `numeral` is in an exponent whose digits are limited by those before it.
    pub fn may_overflow(&self, numeral: Numeral) -> bool {
        self.is_finite && numeral.part >= Part::E
    }

    /// Whether `text` is too large for a double. More digits cannot help, since they only add to a positive exponent.
    fn overflows(&self, numeral: Numeral, text: &[u8]) -> bool {
        self.may_overflow(numeral) && Digits::read(text).size() > max_double()
    }

    /// Whether the part that `numeral` is in has room for `more` digits.
    fn has_room(&self, numeral: Numeral, more: u32) -> bool {
        let limit = match numeral.part {
            Part::Start | Part::Minus | Part::Zero | Part::Integer => self.limits[0],
            Part::Point | Part::Fraction => self.limits[1],
            Part::E | Part::ExponentSign | Part::Exponent => self.limits[2],
        };
        numeral.digits.saturating_add(more).max(1) <= limit
    }

    /// Whether `text`, which led to `numeral`, is a whole spelling.
    pub fn accepts(&self, numeral: Numeral, text: &[u8]) -> bool {
        numeral.is_whole()
            && (!self.needs_point || numeral.part > Part::Integer)
            && !self.overflows(numeral, text)
            && (!self.is_constrained() || self.set.contains(&Digits::read(text).value()))
    }

    /// Whether some spelling starts with `text`, given that one starts with all but its last byte.
    pub fn is_viable(&self, numeral: Numeral, text: &[u8]) -> bool {
        if !self.has_room(numeral, 0) {
            return false;
        }
        if !self.is_constrained() {
            return !self.overflows(numeral, text);
        }
        let digits = Digits::read(text);
        let side = &self.sides[usize::from(digits.negative)];
        if digits.significant == 0 && (self.has_zero || numeral.part >= Part::E) {
            return self.has_zero;
        }
        if numeral.part >= Part::E {
            return self.exponents(numeral, &digits).next().is_some();
        }
        self.windows(numeral, &digits).any(|(lo, hi)| {
            let mut overlaps = side.overlaps(&lo, hi.as_ref());
            overlaps.any(|(lo, hi, interval)| interval.options.iter().any(|option| option.meets(lo, hi, self.finest())))
        })
    }

    /// A superset of the digits that are viable after `text`.
    pub fn next_digits(&self, numeral: Numeral, text: &[u8]) -> ByteSet {
        let side = &self.sides[usize::from(text.first() == Some(&b'-'))];
        let greatest = side.intervals.last().and_then(|last| last.hi.as_ref()).filter(|_| numeral.part < Part::E);
        let room = greatest.zip(side.last_digit).map(|(greatest, last)| greatest.value.magnitude() - last);
        // Once there are as many significant digits as any member has, only zeros can follow.
        if room.is_some_and(|room| Digits::read(text).significant >= room) { ByteSet::of(b"0") } else { DIGITS }
    }

    /// Whether any `more` digits are sure to be viable after `text`, and to lead to different values.
    pub fn takes_any_digits(&self, numeral: Numeral, text: &[u8], more: u32) -> bool {
        if matches!(numeral.part, Part::Start | Part::Minus | Part::Zero) || !self.has_room(numeral, more) {
            return false;
        }
        if !self.is_constrained() && numeral.part < Part::E {
            return true;
        }
        let digits = Digits::read(text);
        if digits.significant == 0 || numeral.part >= Part::E {
            return !self.is_constrained() && digits.significant > 0 && (!self.is_finite || digits.exponent_negative);
        }
        let side = &self.sides[usize::from(digits.negative)];
        let (least, most) = self.scales(numeral, &digits);
        let least = if numeral.part == Part::Integer { least + i64::from(more) } else { least };
        let top = side.top_scale(digits.significant, more).min(most).max(least);
        (least.max(top - 1)..=top.min(most)).any(|scale| {
            let (lo, hi) = window(&digits.mantissa, scale);
            let width = Decimal::power_of_ten(scale - i64::from(more));
            let dense = |option: &set::Multiples| {
                option.step(self.finest()).is_none_or(|step| option.not.is_empty() && step <= width)
            };
            side.overlaps(&lo, Some(&hi)).next().is_some_and(|(from, to, interval)| {
                (from, to) == (&lo, Some(&hi)) && interval.options.iter().any(dense)
            })
        })
    }

    /// The power of ten of the last digit that can be written, where there is no exponent to shift it.
    fn finest(&self) -> Option<i64> {
        (self.limits[2] == 0).then(|| -i64::from(self.limits[1]))
    }

    /// The least and greatest scale that the digits can still take.
    fn scales(&self, numeral: Numeral, digits: &Digits) -> (i64, i64) {
        let shift = if self.limits[2] == 0 { 0 } else { MAX_EXPONENT };
        match numeral.part {
            Part::Start | Part::Minus | Part::Integer => (-shift, i64::from(self.limits[0] - numeral.digits)),
            _ => (-digits.fraction - shift, -digits.fraction + shift),
        }
    }

    /// The ranges of absolute values, zero aside, that the digits before the exponent can still become. Those that
    /// need the fewest further bytes come first; those far from every bound and step are left out, as they repeat.
    fn windows<'a>(
        &'a self,
        numeral: Numeral,
        digits: &'a Digits,
    ) -> impl Iterator<Item = (Boundary, Option<Boundary>)> + 'a {
        let side = &self.sides[usize::from(digits.negative)];
        let (least, most) = self.scales(numeral, digits);
        let natural = -digits.fraction;
        let only_zeros = (digits.significant == 0).then(|| {
            (
                Boundary::ABOVE_ZERO,
                (most < i64::from(UNLIMITED / 2)).then(|| Boundary::below(Decimal::power_of_ten(most))),
            )
        });
        // A window that ends below the least member holds none.
        let least_member = side.intervals.first().map(|first| &first.lo.value).filter(|value| !value.is_zero());
        let first = least_member.map_or(natural, |value| natural.max(value.magnitude() - digits.significant));
        let up = first..=side.top_scale(digits.significant, 0).clamp(natural, most);
        // A window that is narrower than every step can hold only its own start.
        let (lo, hi) = window(&digits.mantissa, 0);
        let least = side.last_digit.map_or(least, |last| least.max(last - lo.value.exponent()));
        let down = (side.low - digits.significant).min(natural - 1).max(least)..natural;
        let scales = up.chain(down.rev()).take_while(|_| digits.significant > 0);
        let windows = scales.map(move |scale| {
            (Boundary::below(lo.value.shifted(scale)), Some(Boundary::below(hi.value.shifted(scale))))
        });
        only_zeros.into_iter().chain(windows)
    }

    /// The exponents that can still be written and give a member, each with its number of digits. As in
    /// [`Self::windows`], a range of exponents that all give the same answer is represented by a few.
    fn exponents<'a>(&'a self, numeral: Numeral, digits: &'a Digits) -> impl Iterator<Item = (i64, u32)> + 'a {
        let side = &self.sides[usize::from(digits.negative)];
        let value = Digits { exponent: 0, ..digits.clone() }.value();
        let (low, high) = (side.low - value.magnitude(), side.high - value.exponent());
        let signs = match numeral.part {
            Part::E => &[1, -1][..],
            _ if digits.exponent_negative => &[-1],
            _ => &[1],
        };
        (numeral.digits.max(1)..=MAX_EXPONENT_DIGITS)
            .flat_map(move |count| signs.iter().map(move |&sign| (count, sign)))
            .flat_map(move |(count, sign)| {
                let unit = 10i64.pow(count - numeral.digits);
                let ends = [sign * digits.exponent * unit, sign * ((digits.exponent + 1) * unit - 1)];
                let (first, last) = (ends[0].min(ends[1]), ends[0].max(ends[1]));
                (low.clamp(first, last)..=high.clamp(first, last)).map(move |exponent| (exponent, count))
            })
            .filter(move |&(exponent, _)| self.set.contains(&value.shifted(exponent)))
    }
}

/// The range of values that start with the digits of `mantissa`, at this scale.
fn window(mantissa: &Natural, scale: i64) -> (Boundary, Boundary) {
    (
        Boundary::below(Decimal::new(mantissa.clone(), scale)),
        Boundary::below(Decimal::new(mantissa.add(&Natural::Small(1)), scale)),
    )
}

impl Side {
    fn new(intervals: Vec<Interval>) -> Self {
        let (mut low, mut high) = (0, 0);
        for Interval { lo, hi, options } in &intervals {
            let steps = options.iter().flat_map(|option| option.of.iter().chain(&option.not));
            for value in [lo].into_iter().chain(hi).map(|boundary| &boundary.value).chain(steps.clone()) {
                (low, high) = (low.min(value.magnitude() - 1), high.max(value.magnitude()));
            }
            // Excluded multiples can hide a short run of candidates, hence the margin.
            high = steps.fold(high, |high, step| high.max(step.saturation() + 2));
        }
        let options = intervals.iter().flat_map(|interval| &interval.options);
        let last_digit = options.map(|option| option.of.as_ref().map(Decimal::exponent)).min().flatten();
        Self { intervals, low, high, last_digit }
    }

    /// The largest scale worth trying for a mantissa of this many digits, with `more` to come.
    fn top_scale(&self, significant: i64, more: u32) -> i64 {
        match self.intervals.last().and_then(|last| last.hi.as_ref()) {
            Some(end) => end.value.magnitude() - significant,
            None => self.high + i64::from(more),
        }
    }

    /// The parts of the intervals that lie between two boundaries.
    fn overlaps<'a>(
        &'a self,
        lo: &'a Boundary,
        hi: Option<&'a Boundary>,
    ) -> impl Iterator<Item = (&'a Boundary, Option<&'a Boundary>, &'a Interval)> {
        let first = self.intervals.partition_point(|interval| interval.hi.as_ref().is_some_and(|end| end <= lo));
        let touching = self.intervals[first..].iter().take_while(move |interval| hi.is_none_or(|hi| interval.lo < *hi));
        touching.map(move |interval| (lo.max(&interval.lo), interval.hi.iter().chain(hi).min(), interval))
    }
}
