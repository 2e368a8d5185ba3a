//! Which bound of a schema refuses a byte, if a bound does.

use super::partial::{Kind, PartialJson, ROOT};
use super::validator::{Detail, Validator, Violation};
use super::with_algebra;
use crate::automata::number::{MAX_PLAIN_DIGITS, Part};
use crate::explain::Cut;
use crate::json::Store;
use crate::json::{JsonMachine, State};
use crate::matcher::Compiled;
use crate::schema::algebra::Algebra;
use crate::schema::keyword::{Rule, SizeKind};

/// The bound for which `machine`, in `state` after the store's text from `start` on, refuses `byte`.
pub(in crate::explain) fn cut(
    constraint: &Compiled,
    (machine, store, state): (&JsonMachine, &mut Store, &State),
    start: usize,
    byte: u8,
) -> Option<Cut> {
    if !machine.view().bound_may_refuse(store, state, byte) {
        return None;
    }
    // A character of several bytes counts once it is whole, and any character is as long as any other.
    let is_full = machine.view().string_is_full(store, state) && byte != b'"';
    let owed_digits = machine.view().number_ending(store, state).len().saturating_sub(1);
    let before = &store.text[start..];
    let text = [before, &[if is_full { b'a' } else { byte }]].concat();
    let found = with_algebra(constraint, |algebra| blame(algebra, &text, is_full, owed_digits));
    found.or_else(|| {
        let is_long =
            state.numeral().is_some_and(|numeral| numeral.part == Part::Integer && numeral.digits >= MAX_PLAIN_DIGITS);
        (is_long && byte.is_ascii_digit()).then(|| {
            let partial = PartialJson::new(before, false);
            Cut::new(partial.pointer(partial.current_value()), "spelling")
        })
    })
}

/// The bound that `text` breaks with its last byte. `is_full` says that this is one character more than fits a string.
/// In a number, `owed_digits` more would have followed an allowed byte.
fn blame(algebra: &mut Algebra<'_>, text: &[u8], is_full: bool, owed_digits: usize) -> Option<Cut> {
    let partial = PartialJson::new(text, false);
    let judge = &mut Validator::new(algebra, &partial);
    let Violation { keyword_id: site, value, detail, .. } =
        judge.verdict(judge.algebra.schemas.root, ROOT).violation()?;
    let blamed = judge.keywords(site.0)[site.1].clone();
    let keyword = match (&blamed.rule, detail) {
        // No number from 2000 to 2009 begins with 202, though either bound alone has one. Ended, it breaks one of them.
        (_, Detail::Together) if partial.in_number() => {
            return blame(judge.algebra, &[text, &b"0".repeat(owed_digits), b" "].concat(), false, 0);
        }
        (Rule::Minimum(_) | Rule::Maximum(_) | Rule::AtLeast(..) | Rule::AtMost(..), Detail::None) => blamed,
        // Beside a pattern or a format, a greatest length can rule a character out before it is reached.
        (_, Detail::Together) if partial.nodes[value].kind == Kind::String => {
            let schemas = judge.with_verdicts(|judge| judge.in_place(&[site.0], value, false));
            let mut keywords = schemas.into_iter().flat_map(|schema| judge.keywords(schema).to_vec());
            keywords.find(|keyword| matches!(keyword.rule, Rule::AtMost(SizeKind::String, _)))?
        }
        (Rule::Pattern(_) | Rule::Format(_), _) if is_full => blamed,
        _ => return None,
    };
    Some(Cut::new(partial.pointer(value), judge.algebra.schemas.keyword_name(&keyword)))
}
