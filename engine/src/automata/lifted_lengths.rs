//! Moves the counts that only bound the length of the whole text out of a pattern, and into the length register.
//!
//! `[a-z]{1,1000}` is `[a-z]*` with a length of 1 to 1,000, and so is `(?=.{1,1000}$)[a-z]*`.

use super::dfa::UNBOUNDED;
use super::pattern::Pattern;

type Lengths = (u32, u32);

/// The pattern for a whole text that is made of `parts`, with the least and the greatest length that it leaves out.
pub(super) fn lift(mut parts: Vec<Pattern>) -> (Pattern, u32, u32) {
    let (mut min, mut max) = lift_count(&mut parts).unwrap_or((0, UNBOUNDED));
    let leading = parts.iter().take_while(|part| part.is_assertion()).count();
    let (assertions, rest) = parts.split_at_mut(leading);
    for (least, most) in assertions.iter_mut().filter_map(|assertion| lift_lookahead(assertion, rest)) {
        (min, max) = (min.max(least), max.min(most));
    }
    (Pattern::Sequence(parts), min, max)
}

/// Removes each `^` that stands before the first character, as in `^a` and `(?=^a)`. Returns whether there was one.
pub(super) fn remove_start(parts: &mut [Pattern]) -> bool {
    let mut is_anchored = false;
    for part in parts.iter_mut().take_while(|part| part.is_assertion()) {
        let first = match part {
            Pattern::Ahead { body, negated: false } if matches!(**body, Pattern::Sequence(_)) => {
                body.parts_mut().first_mut()
            }
            part => Some(part),
        };
        if let Some(first @ Pattern::Start) = first {
            (*first, is_anchored) = (Pattern::EMPTY, true);
        }
    }
    is_anchored
}

/// Where one long counted repeat alone decides the length of the text, turns it into a star and returns the lengths.
fn lift_count(parts: &mut [Pattern]) -> Option<Lengths> {
    let at = (0..parts.len()).max_by_key(|&at| (parts[at].fixed_length().is_none(), parts[at].count()))?;
    let mut others = parts.iter().enumerate().filter(|(other, _)| *other != at);
    let rest = others.try_fold(0u32, |sum, (_, part)| sum.checked_add(part.fixed_length()?))?;
    parts[at].is_long_count().then_some(())?;
    let Pattern::Repeat { body, min, max, .. } = &mut parts[at] else { return None };
    let unit = body.fixed_length().filter(|&unit| unit > 0)?;
    let length = |count: u32| count.saturating_mul(unit).saturating_add(rest);
    Some((length(std::mem::replace(min, 0)), length(std::mem::replace(max, UNBOUNDED))))
}

/// Where a lookahead at the start of the text only counts characters, takes the count out of it and returns the
/// lengths. `rest` is what matches the text.
fn lift_lookahead(assertion: &mut Pattern, rest: &[Pattern]) -> Option<Lengths> {
    let Pattern::Ahead { body, negated } = assertion else { return None };
    body.has(Pattern::is_long_count).then_some(())?;
    let parts = body.clone().into_parts();
    let ([repeat] | [repeat, Pattern::End]) = &parts[..] else { return None };
    let &Pattern::Repeat { body: ref counted, min, max, .. } = repeat else { return None };
    let Pattern::Class(class) = &**counted else { return None };
    let reaches_end = parts.len() == 2;
    let is_implied = rest.iter().all(|part| takes_only(part, class));
    let (lengths, left) = match (*negated, reaches_end) {
        (false, _) if is_implied => ((min, if reaches_end { max } else { UNBOUNDED }), Pattern::EMPTY),
        (false, true) => {
            let run = Pattern::Sequence(vec![counted.clone().repeat(0, UNBOUNDED), Pattern::End]);
            ((min, max), Pattern::Ahead { body: Box::new(run), negated: false })
        }
        (true, _) if is_implied && (!reaches_end || max == UNBOUNDED) => ((0, min.checked_sub(1)?), Pattern::EMPTY),
        _ => return None,
    };
    *assertion = left;
    Some(lengths)
}

/// Whether every character that `pattern` can take is in `class`.
fn takes_only(pattern: &Pattern, class: &regex_syntax::hir::ClassUnicode) -> bool {
    match pattern {
        Pattern::Class(taken) => {
            let mut outside = taken.clone();
            outside.difference(class);
            outside.ranges().is_empty()
        }
        _ => pattern.is_assertion() || pattern.parts().iter().all(|part| takes_only(part, class)),
    }
}
