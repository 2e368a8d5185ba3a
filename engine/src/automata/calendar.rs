//! The dates and times of RFC 3339, with real calendars.
//!
//! Second 60 is valid only in the last minute of the day in UTC. As a regex that is 1,440 alternatives, so these
//! automata are written as state machines.

use super::dfa::{Dfa, Language};
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;

/// What is still to be written, and what of the past decides it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Field {
    /// After `read` digits. `value` is what matters of them for leap years.
    Year {
        read: u8,
        value: u16,
    },
    Month {
        leap: bool,
        tens: Option<u16>,
    },
    BeforeDay {
        days: u16,
    },
    Day {
        days: u16,
        tens: Option<u16>,
    },
    BeforeTime,
    /// After `read` characters of `hh:mm:ss`. `minutes` is the time of day so far.
    Clock {
        read: u8,
        minutes: u16,
    },
    /// After a `6` in the tens of seconds.
    LeapSecond {
        minutes: u16,
    },
    /// After the seconds: `point` is 1 just after the decimal point and 2 after a digit of the fraction.
    Fraction {
        leap_at: Option<u16>,
        point: u8,
    },
    /// After `read` characters of `hh:mm`, which are free; `high` says that the hour began with 2.
    Offset {
        read: u8,
        high: bool,
    },
    /// An offset that a leap second has fixed: the digits `hhmm` still to come, with `read` characters behind.
    FixedOffset {
        read: u8,
        digits: u16,
    },
    End,
}

const DAY: u16 = 24 * 60;
const MIDNIGHT: Field = Field::Clock { read: 0, minutes: 0 };

pub(super) fn date() -> Result<Language, TooLarge> {
    build(Field::Year { read: 0, value: 0 }, Field::End)
}

pub(super) fn time() -> Result<Language, TooLarge> {
    build(MIDNIGHT, Field::End)
}

pub(super) fn date_time() -> Result<Language, TooLarge> {
    build(Field::Year { read: 0, value: 0 }, Field::BeforeTime)
}

fn build(start: Field, after_date: Field) -> Result<Language, TooLarge> {
    Dfa::explore(&CompileContext::built_in(), start, |&field, moves| {
        for &byte in b"+-.0123456789:TZtz" {
            let next =
                if byte.is_ascii_digit() { digit(field, (byte - b'0').into(), after_date) } else { mark(field, byte) };
            moves.extend(next.map(|next| (byte.into(), byte.into(), next)));
        }
        Ok(field == Field::End)
    })
}

/// The state after a digit, if one may come. `after_date` is the state that follows a whole date.
fn digit(field: Field, digit: u16, after_date: Field) -> Option<Field> {
    use Field::*;
    Some(match field {
        Year { read: 0, .. } => Year { read: 1, value: digit % 2 },
        // Whether the century is a multiple of four.
        Year { read: 1, value } => Year { read: 2, value: u16::from((value * 10 + digit).is_multiple_of(4)) },
        // 4 and 5 stand for a zero in the tens, in such a century or not; 0 and 1 for the parity of other tens.
        Year { read: 2, value } => Year { read: 3, value: if digit == 0 { 4 + value } else { digit % 2 } },
        Year { read: 3, value } => {
            let tens = if value >= 4 { 0 } else { value };
            let leap = if value >= 4 && digit == 0 { value == 5 } else { (tens * 10 + digit).is_multiple_of(4) };
            Year { read: 4, value: leap.into() }
        }
        Month { leap, tens: None } if digit <= 1 => Month { leap, tens: Some(digit) },
        Month { leap, tens: Some(tens) } => BeforeDay {
            days: match tens * 10 + digit {
                2 => 28 + u16::from(leap),
                4 | 6 | 9 | 11 => 30,
                1..=12 => 31,
                _ => return None,
            },
        },
        Day { days, tens: None } if digit <= 3 => Day { days, tens: Some(digit) },
        Day { days, tens: Some(tens) } if (1..=days).contains(&(tens * 10 + digit)) => after_date,
        Clock { read: read @ (0 | 1 | 3 | 4), minutes } if read != 3 || digit <= 5 => {
            let minutes = minutes + digit * [600, 60, 0, 10, 1][read as usize];
            (minutes < DAY).then_some(Clock { read: read + 1, minutes })?
        }
        Clock { read: 6, minutes } if digit == 6 => LeapSecond { minutes },
        Clock { read: 6, .. } if digit <= 5 => Clock { read: 7, minutes: 0 },
        Clock { read: 7, .. } => Fraction { leap_at: None, point: 0 },
        LeapSecond { minutes } if digit == 0 => Fraction { leap_at: Some(minutes), point: 0 },
        Fraction { leap_at, point: 1 | 2 } => Fraction { leap_at, point: 2 },
        Offset { read: 0, .. } if digit <= 2 => Offset { read: 1, high: digit == 2 },
        Offset { read: 1, high } if !high || digit <= 3 => Offset { read: 2, high: false },
        Offset { read: 3, .. } if digit <= 5 => Offset { read: 4, high: false },
        Offset { read: 4, .. } => End,
        FixedOffset { read: read @ (0 | 1 | 3 | 4), digits } => {
            let place = [1000, 100, 0, 10, 1][read as usize];
            let next = if read == 4 { End } else { FixedOffset { read: read + 1, digits: digits % place } };
            (digits / place == digit).then_some(next)?
        }
        _ => return None,
    })
}

/// The state after a character that is not a digit, if it may come.
fn mark(field: Field, byte: u8) -> Option<Field> {
    use Field::*;
    let fixed = |minutes: u16| FixedOffset { read: 0, digits: minutes / 60 * 100 + minutes % 60 };
    Some(match (field, byte) {
        (Year { read: 4, value }, b'-') => Month { leap: value == 1, tens: None },
        (BeforeDay { days }, b'-') => Day { days, tens: None },
        (BeforeTime, b'T' | b't') => MIDNIGHT,
        (Clock { read: read @ (2 | 5), minutes }, b':') => Clock { read: read + 1, minutes },
        (Fraction { leap_at, point: 0 }, b'.') => Fraction { leap_at, point: 1 },
        (Fraction { point: 1, .. }, _) => return None,
        (Fraction { leap_at, .. }, b'Z' | b'z') if leap_at.is_none_or(|minutes| minutes == DAY - 1) => End,
        (Fraction { leap_at: None, .. }, b'+' | b'-') => Offset { read: 0, high: false },
        (Fraction { leap_at: Some(minutes), .. }, b'+') => fixed((minutes + 1) % DAY),
        (Fraction { leap_at: Some(minutes), .. }, b'-') => fixed(DAY - 1 - minutes),
        (Offset { read: 2, .. }, b':') => Offset { read: 3, high: false },
        (FixedOffset { read: 2, digits }, b':') => FixedOffset { read: 3, digits },
        _ => return None,
    })
}
