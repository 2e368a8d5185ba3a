//! The nulls, booleans, numbers and strings that a schema allows.

use super::strings::StringSet;
use crate::automata::dfa::SetOp;
use crate::automata::number::NumberSet;
use crate::util::limits::{CancelFlag, TooLarge};

#[derive(Clone, Debug)]
pub(crate) struct Scalars {
    /// `null`, `true` and `false`.
    pub literals: [bool; 3],
    pub numbers: NumberSet,
    /// The numbers that may be written with a fraction or an exponent, if they differ: draft 4's `integer`.
    pub pointed: Option<NumberSet>,
    /// The strings that are surely valid.
    pub strings: StringSet,
    /// A set that has all valid strings, if a format that is not a regular language makes it differ. The two change
    /// places under negation, so what is allowed is valid either way.
    pub possible: Option<StringSet>,
    /// The strings that the plain spelling prefers, if they differ.
    pub plain: Option<StringSet>,
}

impl Scalars {
    pub const NONE: Self = Self {
        literals: [false; 3],
        numbers: NumberSet::NONE,
        pointed: None,
        strings: StringSet::NONE,
        possible: None,
        plain: None,
    };
    pub const ALL: Self = Self {
        literals: [true; 3],
        numbers: NumberSet::ALL,
        pointed: None,
        strings: StringSet::ALL,
        possible: None,
        plain: None,
    };

    pub fn pointed(&self) -> &NumberSet {
        self.pointed.as_ref().unwrap_or(&self.numbers)
    }

    pub fn possible(&self) -> &StringSet {
        self.possible.as_ref().unwrap_or(&self.strings)
    }

    fn plain(&self) -> &StringSet {
        self.plain.as_ref().unwrap_or(&self.strings)
    }

    pub fn is_plainly_empty(&self) -> bool {
        self.literals == [false; 3]
            && self.numbers.is_empty()
            && self.pointed().is_empty()
            && self.possible().is_plainly_empty()
    }

    /// A measure of the work that an operation takes.
    pub fn size(&self) -> usize {
        self.numbers.size() + self.strings.size()
    }

    pub fn combine(&self, op: SetOp, other: &Self) -> Result<Self, TooLarge> {
        let (for_sure, for_possible, for_plain) = match op {
            SetOp::Minus => (other.possible(), &other.strings, other.possible()),
            _ => (&other.strings, other.possible(), other.plain()),
        };
        let either = |has: fn(&Self) -> bool| has(self) || has(other);
        let has_plain = self.plain.is_some() || (other.plain.is_some() && op != SetOp::Minus);
        Ok(Self {
            literals: std::array::from_fn(|word| op.apply(self.literals[word], other.literals[word])),
            numbers: self.numbers.combine(op, &other.numbers)?,
            pointed: either(|set| set.pointed.is_some())
                .then(|| self.pointed().combine(op, other.pointed()))
                .transpose()?,
            strings: self.strings.combine(op, for_sure)?,
            possible: either(|set| set.possible.is_some())
                .then(|| self.possible().combine(op, for_possible))
                .transpose()?,
            plain: has_plain.then(|| self.plain().combine(op, for_plain)).transpose()?,
        })
    }

    /// The union or the intersection. Halving keeps a long `anyOf` of constants from taking quadratic time.
    pub fn fold(op: SetOp, sets: &[&Self], stop: CancelFlag<'_>) -> Result<Self, TooLarge> {
        match sets {
            [] => Ok(if op == SetOp::And { Self::ALL } else { Self::NONE }),
            [only] => Ok((*only).clone()),
            [left, right] => stop.check().and_then(|()| left.combine(op, right)),
            _ => {
                let (left, right) = sets.split_at(sets.len() / 2);
                Self::fold(op, &[&Self::fold(op, left, stop)?, &Self::fold(op, right, stop)?], stop)
            }
        }
    }

    /// What is in exactly one of the sets.
    pub fn exactly_one(sets: &[&Self], stop: CancelFlag<'_>) -> Result<Self, TooLarge> {
        /// What is in at least one, and what is in at least two.
        fn count(sets: &[&Scalars], stop: CancelFlag<'_>) -> Result<(Scalars, Scalars), TooLarge> {
            if sets.len() < 2 {
                return Ok((Scalars::fold(SetOp::Or, sets, stop)?, Scalars::NONE));
            }
            let (left, right) = (count(&sets[..sets.len() / 2], stop)?, count(&sets[sets.len() / 2..], stop)?);
            let twice = Scalars::fold(SetOp::Or, &[&left.1, &right.1, &left.0.combine(SetOp::And, &right.0)?], stop)?;
            Ok((left.0.combine(SetOp::Or, &right.0)?, twice))
        }
        let (once, twice) = count(sets, stop)?;
        once.combine(SetOp::Minus, &twice)
    }
}
