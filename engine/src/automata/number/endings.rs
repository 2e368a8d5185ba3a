//! The endings that finish a number which has been begun, for completions and for examples.

use super::set::Interval;
use super::{Decimal, Digits, MAX_EXPONENT_DIGITS, NumberLexeme, Numeral, Part};
use crate::util::sort::CompactSort;

impl NumberLexeme {
    /// Endings for the viable `text`, short ones first. They give at least `limit` different values, or else all.
    pub fn endings(&self, numeral: Numeral, text: &[u8], limit: usize) -> Vec<Vec<u8>> {
        let mut endings = Vec::new();
        if self.accepts(numeral, text) {
            endings.push(Vec::new());
            if limit == 1 {
                return endings;
            }
        }
        let digits = Digits::read(text);
        if numeral.part >= Part::E {
            endings.extend(
                self.exponent_endings(numeral, text).take(limit.saturating_mul(MAX_EXPONENT_DIGITS as usize * 2)),
            );
        } else if text.is_empty() {
            for negative in [false, true] {
                endings.extend(self.mantissa_endings(numeral, text, &Digits { negative, ..digits.clone() }, limit));
            }
            endings.compact_sort_by_key(Vec::len);
        } else {
            endings.extend(self.mantissa_endings(numeral, text, &digits, limit));
        }
        if limit == 1 {
            endings.truncate(1);
        }
        endings
    }

    /// An upper bound on the bytes of the first of the [endings](Self::endings), whatever the text.
    pub fn longest_ending(&self) -> u64 {
        // A sign, a point, a digit on each side of it, and an exponent.
        const MARKS: i64 = 9;
        let mut longest = 0;
        for side in &self.sides {
            for Interval { lo, hi, options } in &side.intervals {
                let steps = options.iter().flat_map(|option| option.of.iter().chain(&option.not));
                let values = [lo].into_iter().chain(hi).map(|boundary| &boundary.value).chain(steps);
                // No digit is needed above the highest scale, or below the last digit of a bound or a step.
                longest = values.map(|value| side.high - value.exponent().min(side.low)).fold(longest, i64::max);
            }
        }
        (longest + MARKS) as u64
    }

    fn exponent_endings<'a>(&'a self, numeral: Numeral, text: &'a [u8]) -> impl Iterator<Item = Vec<u8>> + 'a {
        let signs = if numeral.part == Part::E { &["", "-"][..] } else { &[""] };
        let widths = 1..=MAX_EXPONENT_DIGITS as usize;
        let numbers =
            widths.flat_map(|width| (0..10usize.pow(width as u32)).map(move |number| format!("{number:0width$}")));
        let endings =
            numbers.flat_map(move |number| signs.iter().map(move |sign| format!("{sign}{number}").into_bytes()));
        endings.filter(move |ending| self.finishes(numeral, text, ending))
    }

    fn mantissa_endings(&self, numeral: Numeral, text: &[u8], digits: &Digits, limit: usize) -> Vec<Vec<u8>> {
        let mut values = Vec::from_iter((digits.significant == 0 && self.has_zero).then_some(Decimal::ZERO));
        let side = &self.sides[usize::from(digits.negative)];
        // The windows that viability skips as repeats hold further values.
        let (_, most) = self.scales(numeral, digits);
        let top = side.top_scale(digits.significant, 0).max(-digits.fraction);
        let beyond = (top + 1..=most.min(top + 12)).filter(|_| digits.significant > 0).map(|scale| {
            let (lo, hi) = super::window(&digits.mantissa, scale);
            (lo, Some(hi))
        });
        for (lo, hi) in self.windows(numeral, digits).chain(beyond) {
            for (lo, hi, interval) in side.overlaps(&lo, hi.as_ref()) {
                for option in interval.options.iter().filter(|option| option.meets(lo, hi, self.finest())) {
                    for size in option.members(lo, hi, self.finest()) {
                        let value = if digits.negative { size.negated() } else { size };
                        if values.len() < limit && (interval.options.len() == 1 || !values.contains(&value)) {
                            values.push(value);
                        }
                        if values.len() == limit {
                            return values
                                .iter()
                                .filter_map(|value| self.spell(numeral, text, digits, value))
                                .collect();
                        }
                    }
                }
            }
        }
        values.iter().filter_map(|value| self.spell(numeral, text, digits, value)).collect()
    }

    /// The shortest ending that makes `text` spell `value`, which lies in one of its windows.
    fn spell(&self, numeral: Numeral, text: &[u8], digits: &Digits, value: &Decimal) -> Option<Vec<u8>> {
        let mut written_out = value.to_string().into_bytes();
        if text.starts_with(b"-") && value.is_zero() {
            written_out.insert(0, b'-');
        }
        if !written_out.contains(&b'.') && (self.needs_point || numeral.part >= Part::Point) {
            written_out.extend(b".0");
        }
        if numeral.part >= Part::Point {
            written_out.resize(written_out.len().max(text.len() + usize::from(numeral.part == Part::Point)), b'0');
        }

        let mut scientific = text.to_vec();
        if text.is_empty() && value.is_negative() {
            scientific.push(b'-');
        }
        for digit in value.significant_digits().bytes().skip(digits.significant as usize) {
            if !scientific.contains(&b'.') && scientific.last().is_some_and(u8::is_ascii_digit) {
                scientific.push(b'.');
            }
            scientific.push(digit);
        }
        if scientific.ends_with(b".") {
            scientific.push(b'0');
        }
        let exponent = value.magnitude() - Digits::read(&scientific).size().magnitude();
        scientific.extend(format!("e{exponent}").bytes());

        let endings =
            [written_out, scientific].into_iter().filter_map(|whole| Some(whole.strip_prefix(text)?.to_vec()));
        endings.filter(|ending| self.finishes(numeral, text, ending)).min_by_key(Vec::len)
    }

    /// Whether `ending` makes `text` a whole spelling, within the limits on digits.
    fn finishes(&self, numeral: Numeral, text: &[u8], ending: &[u8]) -> bool {
        let end =
            ending.iter().try_fold(numeral, |numeral, &byte| numeral.next(byte).filter(|&next| self.has_room(next, 0)));
        end.is_some_and(|end| self.accepts(end, &[text, ending].concat()))
    }
}
