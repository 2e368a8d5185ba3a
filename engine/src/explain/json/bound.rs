//! Which bound of a schema refuses a byte, if a bound does.

use super::partial::{Kind, PartialJson, ROOT};
use super::validator::{Detail, Validator, Violation};
use super::{applying, with_algebra};
use crate::explain::Cut;
use crate::json::{JsonMachine, State, Store};
use crate::matcher::Compiled;
use crate::schema::algebra::Algebra;
use crate::schema::keyword::{Rule, SizeKind};

/// A byte that a JSON machine refuses.
pub(in crate::explain) struct RefusedByte<'a> {
    pub machine: &'a JsonMachine,
    pub state: &'a State,
    /// Where the JSON starts in the store's text.
    pub start: usize,
    pub byte: u8,
    /// Whether a counted repeat has just reached the top of its range, and would otherwise take the byte.
    pub ends_repeat: bool,
}

/// What the machine knows of the value in which a byte is refused.
#[derive(Clone, Copy)]
struct Hints {
    /// In a string: the byte is one character more than a length or a count allows.
    is_past_count: bool,
    /// In a number: the digits that would have had to follow an allowed byte.
    owed_digits: usize,
}

impl RefusedByte<'_> {
    pub fn cut(&self, constraint: &Compiled, store: &mut Store) -> Option<Cut> {
        let (json, byte) = (self.machine.view(), self.byte);
        if !self.ends_repeat && !json.bound_may_refuse(store, self.state, byte) {
            return None;
        }
        let is_full = json.string_is_full(store, self.state) == Some(true) && byte != b'"';
        let owed_digits = json.number_ending(store, self.state).len().saturating_sub(1);
        let hints = Hints { is_past_count: is_full || self.ends_repeat, owed_digits };
        let before = &store.text[self.start..];
        // A character of several bytes counts once it is whole, and in a full string any other is refused as well.
        let text = [before, &[if is_full { b'a' } else { byte }]].concat();
        with_algebra(constraint, |algebra| {
            broken_bound(algebra, &text, hints)
                .or_else(|| self.shortened_number(algebra, before))
                .or_else(|| self.contains(algebra, before))
        })
    }

    /// Whatever keeps a number from going on changes its value: `type` makes 19 of 19.99.
    fn shortened_number(&self, algebra: &mut Algebra<'_>, before: &[u8]) -> Option<Cut> {
        let partial = PartialJson::new(before, false);
        // After a number that is the whole output, a point is more likely to be the end of a sentence.
        let is_point = self.byte == b'.' && partial.current_value() != ROOT;
        self.state.numeral()?.next(self.byte).filter(|_| is_point || self.byte.is_ascii_digit())?;
        let text = [before, &[self.byte], if is_point { b"5 " } else { b" " }].concat();
        let ended = PartialJson::new(&text, false);
        let validator = &mut Validator::new(algebra, &ended);
        let keyword = validator
            .verdict(validator.algebra.schemas.root, ROOT)
            .violation()
            .map(|violation| validator.keywords(violation.keyword_id.0)[violation.keyword_id.1].clone());
        let name = keyword.as_ref().map_or("spelling", |keyword| validator.algebra.schemas.keyword_name(keyword));
        Some(Cut::new(partial.pointer(partial.current_value()), name))
    }

    /// `maxContains` refuses a comma when every further item would match, before any item is there to break it.
    fn contains(&self, algebra: &mut Algebra<'_>, before: &[u8]) -> Option<Cut> {
        let text = [before, b" "].concat();
        let partial = PartialJson::new(&text, false);
        let array = Some(partial.current_value())
            .filter(|&value| self.byte == b',' && partial.nodes[value].kind == Kind::Array)?;
        let validator = &mut Validator::new(algebra, &partial);
        let mut keywords =
            applying(validator, array).pop()?.into_iter().flat_map(|schema| validator.keywords(schema).to_vec());
        let is_capped = keywords.any(|keyword| matches!(keyword.rule, Rule::Contains { max: Some(_), .. }));
        is_capped.then(|| Cut::new(partial.pointer(array), "maxContains"))
    }
}

/// The bound that `text` breaks with its last byte.
fn broken_bound(algebra: &mut Algebra<'_>, text: &[u8], hints: Hints) -> Option<Cut> {
    let partial = PartialJson::new(text, false);
    let validator = &mut Validator::new(algebra, &partial);
    let Violation { keyword_id, value, detail, .. } =
        validator.verdict(validator.algebra.schemas.root, ROOT).violation()?;
    let blamed = validator.keywords(keyword_id.0)[keyword_id.1].clone();
    let keyword = match (&blamed.rule, detail) {
        // No number from 2000 to 2009 begins with 202, though either bound alone has one. Ended, it breaks one of them.
        (_, Detail::Together) if partial.in_number() => {
            return broken_bound(validator.algebra, &[text, &b"0".repeat(hints.owed_digits), b" "].concat(), hints);
        }
        (Rule::Minimum(_) | Rule::Maximum(_) | Rule::AtLeast(..) | Rule::AtMost(..), Detail::None) => blamed,
        // A tuple that allows no further items.
        (Rule::Items(..) | Rule::UnevaluatedItems(_), Detail::Child(_)) => blamed,
        (&Rule::Contains { min, .. }, Detail::Matches(found)) => {
            return Some(Cut::new(
                partial.pointer(value),
                if found < min as usize { "minContains" } else { "maxContains" },
            ));
        }
        // Beside a pattern or a format, a greatest length can rule a character out before it is reached.
        (_, Detail::Together) if partial.nodes[value].kind == Kind::String => {
            let schemas = validator.with_verdicts(|validator| validator.in_place(&[keyword_id.0], value, false));
            let mut keywords = schemas.into_iter().flat_map(|schema| validator.keywords(schema).to_vec());
            keywords.find(|keyword| matches!(keyword.rule, Rule::AtMost(SizeKind::String, _)))?
        }
        (Rule::Pattern(_) | Rule::Format(_), _) if hints.is_past_count => blamed,
        _ => return None,
    };
    Some(Cut::new(partial.pointer(value), validator.algebra.schemas.keyword_name(&keyword)))
}
