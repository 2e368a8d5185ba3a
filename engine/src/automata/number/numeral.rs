//! The syntax of a JSON number, whole or begun.

use super::decimal::{Decimal, Natural};
use crate::util::bits::ByteSet;

/// The part of a number that its last byte belongs to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Part {
    #[default]
    Start,
    Minus,
    /// A leading zero, which no digit may follow.
    Zero,
    Integer,
    Point,
    Fraction,
    E,
    ExponentSign,
    Exponent,
}

/// How far a number has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Numeral {
    pub part: Part,
    /// The digits of this part so far.
    pub digits: u32,
}

pub(crate) const DIGITS: ByteSet = ByteSet::of(b"0123456789");

impl Numeral {
    #[inline]
    pub fn next(self, byte: u8) -> Option<Self> {
        use Part::*;
        let part = match (self.part, byte) {
            (Start, b'-') => Minus,
            (Start | Minus, b'0') => Zero,
            (Start | Minus | Integer, b'0'..=b'9') => Integer,
            (Zero | Integer, b'.') => Point,
            (Point | Fraction, b'0'..=b'9') => Fraction,
            (Zero | Integer | Fraction, b'e' | b'E') => E,
            (E, b'+' | b'-') => ExponentSign,
            (E | ExponentSign | Exponent, b'0'..=b'9') => Exponent,
            _ => return None,
        };
        Some(Self { part, digits: if byte.is_ascii_digit() { self.digits.saturating_add(1) } else { 0 } })
    }

    /// Where `text` leads from here.
    pub fn after(self, text: &[u8]) -> Option<Self> {
        text.iter().try_fold(self, |numeral, &byte| numeral.next(byte))
    }

    /// Whether the syntax lets the number end here.
    pub fn is_whole(self) -> bool {
        matches!(self.part, Part::Zero | Part::Integer | Part::Fraction | Part::Exponent)
    }

    /// The bytes that the syntax allows next.
    pub fn next_bytes(self) -> ByteSet {
        match self.part {
            Part::Start => DIGITS.union(ByteSet::of(b"-")),
            Part::Zero => ByteSet::of(b".eE"),
            Part::Integer => DIGITS.union(ByteSet::of(b".eE")),
            Part::Fraction => DIGITS.union(ByteSet::of(b"eE")),
            Part::E => DIGITS.union(ByteSet::of(b"+-")),
            Part::Minus | Part::Point | Part::ExponentSign | Part::Exponent => DIGITS,
        }
    }
}

/// The text of a number, or of its beginning, taken apart.
#[derive(Clone, Debug)]
pub(crate) struct Digits {
    pub negative: bool,
    /// The digits before the exponent, without the point.
    pub mantissa: Natural,
    /// How many of those there are from the first that is not zero.
    pub significant: i64,
    /// How many of them follow the point.
    pub fraction: i64,
    pub exponent_negative: bool,
    /// The exponent, without its sign. It saturates far beyond any exponent that is tested.
    pub exponent: i64,
}

impl Digits {
    /// Takes `text` apart, which must be a JSON number or the beginning of one.
    pub fn read(text: &[u8]) -> Self {
        let (mantissa, exponent) =
            text.split_at(text.iter().position(|byte| byte | 0x20 == b'e').unwrap_or(text.len()));
        let digits = mantissa.iter().copied().filter(u8::is_ascii_digit).skip_while(|&digit| digit == b'0');
        let exponent_digits = exponent.iter().filter(|byte| byte.is_ascii_digit());
        Self {
            negative: mantissa.first() == Some(&b'-'),
            significant: digits.clone().count() as i64,
            mantissa: Natural::from_digits(digits),
            fraction: mantissa.iter().position(|&byte| byte == b'.').map_or(0, |at| mantissa.len() - at - 1) as i64,
            exponent_negative: exponent.get(1) == Some(&b'-'),
            exponent: exponent_digits.fold(0, |sum, digit| (sum * 10 + i64::from(digit - b'0')).min(1 << 58)),
        }
    }

    /// The absolute value, if the text stopped here.
    pub fn size(&self) -> Decimal {
        let exponent = if self.exponent_negative { -self.exponent } else { self.exponent };
        Decimal::new(self.mantissa.clone(), exponent - self.fraction)
    }

    pub fn value(&self) -> Decimal {
        if self.negative { self.size().negated() } else { self.size() }
    }
}
