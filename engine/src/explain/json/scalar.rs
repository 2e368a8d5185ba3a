//! Whether a string, number or literal, whole or begun, is in a set; and sets of numbers in words.

use super::partial::{Kind, Node, NodeId, PartialJson};
use crate::automata::decode::Decoder;
use crate::automata::length_bounded::{LengthBoundedDfa, LengthBoundedState};
use crate::automata::names::Names;
use crate::automata::number::{Boundary, Decimal, Digits, Notation, NumberLexeme, NumberSet, Numeral};
use crate::explain::phrases;
use crate::schema::algebra::ValueSet;
use crate::schema::strings::StringSet;
use crate::util::context::CompileContext;

/// Whether `value_set` allows a value that is not a container. `None` if that depends on how the value goes on.
pub(super) fn allows(
    cx: &CompileContext<'_>,
    value_set: &ValueSet,
    partial: &PartialJson<'_>,
    value: NodeId,
) -> Option<bool> {
    let (scalars, node) = (&value_set.scalars, &partial.nodes[value]);
    match node.kind {
        Kind::Literal(word) => Some(scalars.literals[word]),
        Kind::String => allows_string(cx, &scalars.strings, node, partial.decoder),
        Kind::Number if node.content.contains(['.', 'e', 'E']) => allows_number(cx, scalars.fractional(), node),
        Kind::Number if node.end.is_none() && scalars.fractional.is_some() => {
            Some(allows_number(cx, &scalars.numbers, node)?)
                .filter(|&is| allows_number(cx, scalars.fractional(), node) == Some(is))
        }
        Kind::Number => allows_number(cx, &scalars.numbers, node),
        _ => value_set.is_trivially_empty().then_some(false),
    }
}

/// Whether `value_set` allows some value of this kind.
pub(super) fn has_kind(value_set: &ValueSet, kind: Kind) -> bool {
    match kind {
        Kind::Literal(word) => value_set.scalars.literals[word],
        Kind::Number => !value_set.scalars.numbers.is_empty(),
        _ => !value_set.scalars.strings.is_trivially_empty(),
    }
}

/// Whether `name` can be written by going on from `start` and the unfinished character of `decoder`.
pub(super) fn begins(name: &str, start: &str, decoder: Decoder) -> bool {
    let fits = |char: char| decoder.candidates().iter().any(|&(lo, hi)| (lo..=hi).contains(&char.into()));
    name.strip_prefix(start).is_some_and(|rest| decoder == Decoder::Idle || rest.starts_with(fits))
}

/// Whether `set` has the string. `None` if that depends on how it goes on.
pub(super) fn allows_string(cx: &CompileContext<'_>, set: &StringSet, string: &Node, decoder: Decoder) -> Option<bool> {
    if string.end.is_some() || set.is_all() {
        return Some(set.contains(&string.content));
    }
    let is_listed = set.exceptions().iter().any(|name| begins(name, &string.content, decoder) && set.contains(name));
    let is_in_automaton = set.general().automata(cx, &Names::new(&[])).ok()?.iter().any(|automaton| {
        let at =
            string.content.chars().try_fold(LengthBoundedState::default(), |at, char| automaton.next(at, char.into()));
        at.is_some_and(|at| {
            decoder == Decoder::Idle || automaton.moves_among(at, decoder.candidates()).next().is_some()
        })
    });
    (!is_listed && !is_in_automaton).then_some(false)
}

/// How many characters of a string some member of the set begins with.
pub(super) fn reach(cx: &CompileContext<'_>, set: &StringSet, string: &str) -> usize {
    let names = set.exceptions().iter().filter(|name| set.contains(name));
    let listed = names.map(|name| name.chars().zip(string.chars()).take_while(|(a, b)| a == b).count());
    let automata = set.general().automata(cx, &Names::new(&[])).unwrap_or_default();
    listed.chain(automata.iter().map(|automaton| follow(automaton, string).length as usize)).max().unwrap_or(0)
}

/// The last state of an automaton that a string reaches.
pub(super) fn follow(automaton: &LengthBoundedDfa, string: &str) -> LengthBoundedState {
    let mut at = LengthBoundedState::default();
    string.chars().find(|&char| automaton.next(at, char.into()).map(|next| at = next).is_none());
    at
}

/// Whether `set` has the number. `None` if that depends on how it goes on. An open number is read as a person would: 7
/// is too large for `maximum: 5`, though `7e-1` is not.
fn allows_number(cx: &CompileContext<'_>, set: &NumberSet, number: &Node) -> Option<bool> {
    let text = number.content.as_bytes();
    let is_in = set.contains(&Digits::read(text).value());
    if number.end.is_some() || set.is_all() {
        return Some(is_in);
    }
    let lexeme = NumberLexeme::shared(cx, set, Notation::Either, !number.content.contains(['e', 'E'])).ok()?;
    let is_viable = lexeme.is_some_and(|lexeme| {
        let step =
            |numeral: Numeral, at: usize| numeral.next(text[at]).filter(|&next| lexeme.is_viable(next, &text[..=at]));
        (0..text.len()).try_fold(Numeral::default(), step).is_some()
    });
    (!is_in && !is_viable).then_some(false)
}

/// A number as a person would write it.
pub(super) fn decimal(number: &Decimal) -> String {
    let (digits, exponent) = (number.significant_digits(), number.exponent());
    let (whole, sign) = (digits.len() as i64 + exponent, if number.is_negative() { "-" } else { "" });
    let zeros = |count: i64| "0".repeat(count as usize);
    phrases::excerpt(&match exponent {
        _ if number.is_zero() => "0".into(),
        0..=20 => format!("{sign}{digits}{}", zeros(exponent)),
        ..0 if whole > 0 => format!("{sign}{}.{}", &digits[..whole as usize], &digits[whole as usize..]),
        ..0 if whole > -20 => format!("{sign}0.{}{digits}", zeros(-whole)),
        _ => format!("{sign}{digits}e{exponent}"),
    })
}

/// A bound in words, as in "at least 1" or "less than 5".
pub(super) fn bound(boundary: &Boundary, is_upper: bool) -> String {
    let relation =
        [["at least", "more than"], ["less than", "at most"]][usize::from(is_upper)][usize::from(boundary.above)];
    format!("{relation} {}", decimal(&boundary.value))
}

/// The numbers of a lexeme: "an integer from 1 to 5", or the few that there are.
pub(super) fn numbers(lexeme: &NumberLexeme) -> Vec<String> {
    let (below, above) = (lexeme.set().side(true), lexeme.set().side(false));
    // The intervals from left to right, each as its two ends.
    let negative = below.iter().rev().map(|part| (part.hi.as_ref().map(Boundary::mirrored), Some(part.lo.mirrored())));
    let zero = lexeme
        .set()
        .contains(&Decimal::ZERO)
        .then_some((Some(Boundary::below(Decimal::ZERO)), Some(Boundary::ABOVE_ZERO)));
    let positive = above.iter().map(|part| (Some(part.lo.clone()), part.hi.clone()));
    let parts: Vec<_> = negative.chain(zero).chain(positive).collect();
    let point = |(lo, hi): &(Option<Boundary>, Option<Boundary>)| {
        lo.as_ref().zip(hi.as_ref()).filter(|(lo, hi)| lo.value == hi.value).map(|(lo, _)| decimal(&lo.value))
    };
    let (Some(first), Some(last), None) =
        (parts.first(), parts.last(), parts.iter().map(point).collect::<Option<Vec<_>>>())
    else {
        return parts.iter().filter_map(point).collect();
    };
    let options = || below.iter().chain(&above).flat_map(|part| &part.options);
    let step = options().next().and_then(|first| first.of.as_ref().filter(|_| options().all(|other| other == first)));
    let noun = match step {
        Some(step) if *step != Decimal::power_of_ten(0) => format!("a multiple of {}", decimal(step)),
        _ if step.is_some() || lexeme.has_no_fraction() => "an integer".into(),
        _ => "a number".into(),
    };
    let range = match (&first.0, &last.1) {
        (None, None) => String::new(),
        (Some(lo), Some(hi)) if !lo.above && hi.above => {
            format!(" from {} to {}", decimal(&lo.value), decimal(&hi.value))
        }
        (Some(lo), Some(hi)) => format!(", {} and {}", bound(lo, false), bound(hi, true)),
        (Some(lo), None) => format!(", {}", bound(lo, false)),
        (None, Some(hi)) => format!(", {}", bound(hi, true)),
    };
    let has_gaps = parts.windows(2).any(|pair| pair[0].1 != pair[1].0)
        || options().any(|option| !option.not.is_empty() || option.of.as_ref() != step);
    vec![format!("{noun}{range}{}", if has_gaps { " (not every one)" } else { "" })]
}
