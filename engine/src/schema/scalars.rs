//! The nulls, booleans, numbers and strings that a schema allows.

use super::strings::StringSet;
use crate::automata::dfa::SetOp;
use crate::automata::number::NumberSet;
use crate::util::context::CompileContext;
use crate::util::limits::TooLarge;

/// A set of JSON values that are not containers.
#[derive(Clone, Debug)]
pub(crate) struct Scalars {
    /// Whether `null`, `true` and `false` are in the set, in this order.
    pub literals: [bool; 3],
    pub numbers: NumberSet,
    /// The numbers that may be written with a fraction or an exponent, if they differ: draft 4's `integer`.
    pub fractional: Option<NumberSet>,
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
        fractional: None,
        strings: StringSet::NONE,
        possible: None,
        plain: None,
    };
    pub const ALL: Self = Self {
        literals: [true; 3],
        numbers: NumberSet::ALL,
        fractional: None,
        strings: StringSet::ALL,
        possible: None,
        plain: None,
    };

    pub fn fractional(&self) -> &NumberSet {
        self.fractional.as_ref().unwrap_or(&self.numbers)
    }

    pub fn possible(&self) -> &StringSet {
        self.possible.as_ref().unwrap_or(&self.strings)
    }

    fn plain(&self) -> &StringSet {
        self.plain.as_ref().unwrap_or(&self.strings)
    }

    pub fn is_trivially_empty(&self) -> bool {
        self.literals == [false; 3]
            && self.numbers.is_empty()
            && self.fractional().is_empty()
            && self.possible().is_trivially_empty()
    }

    /// A measure of the work that an operation on the set takes.
    pub fn size(&self) -> usize {
        self.numbers.size() + self.strings.size()
    }

    /// An estimate of its memory, without the automata.
    pub fn heap_bytes(&self) -> usize {
        let numbers = [&self.numbers].into_iter().chain(&self.fractional).map(NumberSet::heap_bytes);
        let strings = [&self.strings].into_iter().chain(&self.possible).chain(&self.plain).map(StringSet::heap_bytes);
        numbers.chain(strings).sum()
    }

    pub fn combine(&self, cx: &CompileContext<'_>, op: SetOp, other: &Self) -> Result<Self, TooLarge> {
        let (for_sure, for_possible, for_plain) = match op {
            SetOp::Minus => (other.possible(), &other.strings, other.possible()),
            _ => (&other.strings, other.possible(), other.plain()),
        };
        let either = |has: fn(&Self) -> bool| has(self) || has(other);
        let has_plain = self.plain.is_some() || (other.plain.is_some() && op != SetOp::Minus);
        Ok(Self {
            literals: std::array::from_fn(|word| op.apply(self.literals[word], other.literals[word])),
            numbers: self.numbers.combine(op, &other.numbers)?,
            fractional: either(|set| set.fractional.is_some())
                .then(|| self.fractional().combine(op, other.fractional()))
                .transpose()?,
            strings: self.strings.combine(cx, op, for_sure)?,
            possible: either(|set| set.possible.is_some())
                .then(|| self.possible().combine(cx, op, for_possible))
                .transpose()?,
            plain: has_plain.then(|| self.plain().combine(cx, op, for_plain)).transpose()?,
        })
    }

    /// The union or the intersection. Halving keeps a long `anyOf` of constants from taking quadratic time.
    pub fn fold(op: SetOp, sets: &[&Self], cx: &CompileContext<'_>) -> Result<Self, TooLarge> {
        match sets {
            [] => Ok(if op == SetOp::And { Self::ALL } else { Self::NONE }),
            [only] => Ok((*only).clone()),
            [left, right] => cx.check().and_then(|()| left.combine(cx, op, right)),
            _ => {
                let (left, right) = sets.split_at(sets.len() / 2);
                Self::fold(op, &[&Self::fold(op, left, cx)?, &Self::fold(op, right, cx)?], cx)
            }
        }
    }

    /// The values that are in exactly one of the sets.
    pub fn exactly_one(sets: &[&Self], cx: &CompileContext<'_>) -> Result<Self, TooLarge> {
        /// The values that are in at least one of the sets, and those that are in at least two.
        fn count(sets: &[&Scalars], cx: &CompileContext<'_>) -> Result<(Scalars, Scalars), TooLarge> {
            if sets.len() < 2 {
                return Ok((Scalars::fold(SetOp::Or, sets, cx)?, Scalars::NONE));
            }
            let (left, right) = (count(&sets[..sets.len() / 2], cx)?, count(&sets[sets.len() / 2..], cx)?);
            let twice = Scalars::fold(SetOp::Or, &[&left.1, &right.1, &left.0.combine(cx, SetOp::And, &right.0)?], cx)?;
            Ok((left.0.combine(cx, SetOp::Or, &right.0)?, twice))
        }
        let (once, twice) = count(sets, cx)?;
        once.combine(cx, SetOp::Minus, &twice)
    }
}
