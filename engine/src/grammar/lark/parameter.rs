//! llguidance's parametric rules, as in `perm::_: "a" perm::set_bit(0) %if bit_clear(0)`.
//!
//! Such a rule is a template whose one parameter is a number of 64 bits, and becomes a rule for each value that is
//! reached. This module works out the expressions and conditions on that number.

use super::Parser;
use crate::grammar::scanner::Parsed;

/// The name of the parameter among a template's arguments. No name in a grammar can be it.
pub(super) const PARAMETER: &str = "::";

/// A number, a condition as 0 or 1, or some bits of the parameter.
#[derive(Clone, Copy)]
struct Operand {
    value: u64,
    /// The bits of the parameter that it was read from.
    mask: u64,
}

impl<'a> Parser<'a> {
    /// Reads an expression or a condition, and gives its value.
    pub(super) fn evaluate(&mut self) -> Parsed<'a, u64> {
        self.operand().map(|operand| operand.value)
    }

    fn operand(&mut self) -> Parsed<'a, Operand> {
        let argument = self.arguments.iter().find(|argument| argument.0 == PARAMETER);
        let own = argument.and_then(|argument| argument.1.parse().ok()).unwrap_or(0_u64);
        if self.eat("[") {
            let (start, low) = (self.scanner.at - 1, self.evaluate_number()?);
            self.expect(":")?;
            let high = self.evaluate_number()?;
            self.expect("]")?;
            if low >= high || high > 64 {
                return Err(self.scanner.diagnostic(start..self.scanner.at, "this is not a range of the 64 bits"));
            }
            let mask = u64::MAX >> (64 - (high - low)) << low;
            return Ok(Operand { value: (own & mask) >> low, mask });
        }
        let (name, span) = self.name()?;
        let operands = if self.scanner.looking_at("(") { self.list(")", Self::operand)? } else { Vec::new() };
        let bit = |index: Operand| 1_u64.checked_shl(index.value.try_into().ok()?);
        let unit = |bits: Operand| bits.mask & bits.mask.wrapping_neg();
        let value = match (name, &operands[..]) {
            ("_", []) => return Ok(Operand { value: own, mask: u64::MAX }),
            ("true", []) => Some(1),
            (_, []) => name.strip_prefix("0x").map_or(name.parse(), |digits| u64::from_str_radix(digits, 16)).ok(),
            ("set_bit", &[index]) => bit(index).map(|bit| own | bit),
            ("clear_bit", &[index]) => bit(index).map(|bit| own & !bit),
            ("bit_set" | "bit_clear", &[index]) => {
                bit(index).map(|bit| ((own & bit != 0) == (name == "bit_set")).into())
            }
            ("bit_or", &[bits]) => Some(own | bits.value),
            ("bit_and", &[bits]) => Some(own & bits.value),
            ("incr", &[bits]) => Some(if own & bits.mask == bits.mask { own } else { own + unit(bits) }),
            ("decr", &[bits]) => Some(if own & bits.mask == 0 { own } else { own - unit(bits) }),
            ("is_ones", &[bits]) => Some((own & bits.mask == bits.mask).into()),
            ("is_zeros" | "not", &[only]) => Some((only.value == 0).into()),
            ("and", &[left, right]) => Some((left.value != 0 && right.value != 0).into()),
            ("or", &[left, right]) => Some((left.value != 0 || right.value != 0).into()),
            (_, &[left, right]) => {
                let counted = name.strip_prefix("bit_count_").map(|name| (name, left.value.count_ones().into()));
                let (comparison, left) = counted.unwrap_or((name, left.value));
                // Each comparison, by whether it holds for what is less, equal and greater.
                let holds = ["", "lt", "eq", "le", "gt", "ne", "ge"].iter().position(|known| *known == comparison);
                holds.map(|holds| holds as u64 >> (left.cmp(&right.value) as i8 + 1) & 1)
            }
            _ => None,
        };
        value.map(|value| Operand { value, mask: 0 }).ok_or_else(|| {
            let help = "write a number, `_`, or a call such as set_bit(0), incr([0:4]), bit_clear(0) or lt([0:4], 9)";
            self.scanner
                .diagnostic(span.start..self.scanner.at, "this is no expression on a rule's parameter")
                .help(help)
        })
    }

    fn evaluate_number(&mut self) -> Parsed<'a, u32> {
        self.skip();
        self.scanner.number()
    }
}
