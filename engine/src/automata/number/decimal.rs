//! Exact decimals. Everyday ones stay in a machine word; others grow as needed.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::fmt;

use num_bigint::BigUint;
use num_integer::Integer;
use num_traits::{ToPrimitive, Zero};

/// A whole number that is `Big` only if it does not fit in `Small`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Natural {
    Small(u64),
    Big(Box<BigUint>),
}

impl From<BigUint> for Natural {
    fn from(big: BigUint) -> Self {
        big.to_u64().map_or_else(|| Self::Big(Box::new(big)), Self::Small)
    }
}

impl Natural {
    /// The number with these ASCII digits.
    pub fn from_digits(digits: impl Iterator<Item = u8> + Clone) -> Self {
        let small = digits.clone().try_fold(0u64, |sum, digit| sum.checked_mul(10)?.checked_add((digit - b'0').into()));
        small.map_or_else(
            || BigUint::parse_bytes(&digits.collect::<Vec<_>>(), 10).unwrap_or_default().into(),
            Self::Small,
        )
    }

    fn big(&self) -> Cow<'_, BigUint> {
        match self {
            Self::Small(small) => Cow::Owned((*small).into()),
            Self::Big(big) => Cow::Borrowed(big),
        }
    }

    /// Applies `small` where both operands and the result fit in a word, and `big` elsewhere.
    #[inline]
    fn apply(
        &self,
        other: &Self,
        small: impl FnOnce(u64, u64) -> Option<u64>,
        big: impl FnOnce(&BigUint, &BigUint) -> BigUint,
    ) -> Self {
        if let (Self::Small(a), Self::Small(b)) = (self, other)
            && let Some(result) = small(*a, *b)
        {
            return Self::Small(result);
        }
        big(&self.big(), &other.big()).into()
    }

    pub fn is_zero(&self) -> bool {
        *self == Self::Small(0)
    }

    pub fn add(&self, other: &Self) -> Self {
        self.apply(other, u64::checked_add, |a, b| a + b)
    }

    fn mul(&self, other: &Self) -> Self {
        self.apply(other, u64::checked_mul, |a, b| a * b)
    }

    fn div(&self, other: &Self) -> Self {
        self.apply(other, u64::checked_div, |a, b| a / b)
    }

    fn is_multiple_of(&self, other: &Self) -> bool {
        self.apply(other, u64::checked_rem, |a, b| a % b).is_zero()
    }

    /// This number times ten to the `power`, which is not negative.
    #[inline]
    fn shifted(&self, power: i64) -> Self {
        let power = power as u32;
        self.mul(&10u64.checked_pow(power).map_or_else(|| BigUint::from(10u8).pow(power).into(), Self::Small))
    }

    fn bits(&self) -> i64 {
        match self {
            Self::Small(small) => (64 - small.leading_zeros()).into(),
            Self::Big(big) => big.bits() as i64,
        }
    }

    fn digit_count(&self) -> i64 {
        match self {
            Self::Small(small) => small.checked_ilog10().map_or(0, |log| i64::from(log) + 1),
            Self::Big(big) => big.to_radix_le(10).len() as i64,
        }
    }
}

/// `digits` times ten to the `exponent`, where `digits` has no trailing zero.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Decimal {
    negative: bool,
    digits: Natural,
    exponent: i64,
    magnitude: i64,
}

impl Decimal {
    pub const ZERO: Self = Self { negative: false, digits: Natural::Small(0), exponent: 0, magnitude: 0 };

    pub fn new(digits: Natural, mut exponent: i64) -> Self {
        let digits = match digits {
            Natural::Small(0) => return Self::ZERO,
            Natural::Small(mut small) => {
                while small % 10 == 0 {
                    (small, exponent) = (small / 10, exponent + 1);
                }
                Natural::Small(small)
            }
            Natural::Big(mut big) => {
                for zeros in [9, 1] {
                    while (&*big % 10u32.pow(zeros)).is_zero() {
                        *big /= 10u32.pow(zeros);
                        exponent += i64::from(zeros);
                    }
                }
                (*big).into()
            }
        };
        Self { negative: false, magnitude: digits.digit_count() + exponent, digits, exponent }
    }

    pub const fn power_of_ten(exponent: i64) -> Self {
        Self { negative: false, digits: Natural::Small(1), exponent, magnitude: exponent + 1 }
    }

    pub fn is_zero(&self) -> bool {
        self.digits.is_zero()
    }

    pub fn is_negative(&self) -> bool {
        self.negative
    }

    pub fn negated(&self) -> Self {
        Self { negative: !self.negative && !self.is_zero(), ..self.clone() }
    }

    /// The power of ten of the last digit that is not zero.
    pub fn exponent(&self) -> i64 {
        self.exponent
    }

    /// The digits before the point: the absolute value is below ten to this power, and at least a tenth of that.
    pub fn magnitude(&self) -> i64 {
        self.magnitude
    }

    /// The digits from the first to the last that is not zero.
    pub fn significant_digits(&self) -> String {
        self.digits.big().to_string()
    }

    /// This number times ten to the `power`.
    pub fn shifted(&self, power: i64) -> Self {
        let power = if self.is_zero() { 0 } else { power };
        Self { exponent: self.exponent + power, magnitude: self.magnitude + power, ..self.clone() }
    }

    /// The value as a count, if it is a whole number that is not negative. Huge ones saturate.
    pub fn to_count(&self) -> Option<u32> {
        (!self.negative && self.exponent >= 0).then(|| match self.magnitude {
            ..=10 => self.digits.shifted(self.exponent).big().to_u32().unwrap_or(u32::MAX),
            _ => u32::MAX,
        })
    }

    /// The digits of both absolute values at one exponent, and that exponent.
    fn aligned(&self, other: &Self) -> (Natural, Natural, i64) {
        let exponent = self.exponent.min(other.exponent);
        (self.digits.shifted(self.exponent - exponent), other.digits.shifted(other.exponent - exponent), exponent)
    }

    /// The power of ten from which more zeros no longer help a number to be a multiple of this one.
    pub fn saturation(&self) -> i64 {
        self.exponent + self.digits.bits()
    }

    pub fn is_multiple_of(&self, step: &Self) -> bool {
        let zeros = self.exponent.min(step.saturation()) - step.exponent;
        self.is_zero() || (zeros >= 0 && self.digits.shifted(zeros).is_multiple_of(&step.digits))
    }

    /// The least common multiple of two positive numbers.
    pub fn lcm(&self, other: &Self) -> Self {
        if self.is_multiple_of(other) {
            return self.clone();
        }
        let (a, b, exponent) = self.aligned(other);
        Self::new(a.apply(&b, |a, b| (a / a.gcd(&b)).checked_mul(b), Integer::lcm), exponent)
    }

    /// The least multiple of `step` above this number, which is not negative.
    pub fn next_multiple(&self, step: &Self) -> Self {
        if self < step {
            return step.clone();
        }
        let (value, unit, exponent) = self.aligned(step);
        Self::new(value.div(&unit).add(&Natural::Small(1)).mul(&unit), exponent)
    }
}

impl Ord for Decimal {
    fn cmp(&self, other: &Self) -> Ordering {
        let sign = |value: &Self| if value.negative { -1 } else { i8::from(!value.is_zero()) };
        sign(self).cmp(&sign(other)).then_with(|| {
            let by_size = self.magnitude.cmp(&other.magnitude).then_with(|| {
                let (a, b, _) = self.aligned(other);
                a.cmp(&b)
            });
            if self.negative { by_size.reverse() } else { by_size }
        })
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Written out, with no exponent.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (sign, digits) = (if self.negative { "-" } else { "" }, self.significant_digits());
        let zeros = |count: i64| "0".repeat(count as usize);
        match self.magnitude {
            _ if self.exponent >= 0 => write!(f, "{sign}{digits}{}", zeros(self.exponent)),
            ..=0 => write!(f, "{sign}0.{}{digits}", zeros(-self.magnitude)),
            point => write!(f, "{sign}{}.{}", &digits[..point as usize], &digits[point as usize..]),
        }
    }
}
