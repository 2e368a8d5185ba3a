//! Whether a style option, and not the regex or the grammar itself, refuses a text.

use std::sync::Arc;

use super::{Cause, Rejection};
use crate::constraint::restyled;
use crate::grammar::{self, Features};
use crate::matcher::Compiled;
use crate::source::CompileInput;
use crate::{Source, Style, StyleOption, Whitespace};

/// The options to widen, in the order in which they are tried. The first of each set is blamed.
const WIDENINGS: [&[StyleOption]; 3] =
    [&[StyleOption::Whitespace], &[StyleOption::Spelling], &[StyleOption::Spelling, StyleOption::Whitespace]];

/// The rejection of `text[offset]`, or of the end, if a wider style would allow it. `ends` says that nothing more is to
/// come after `text`.
pub(super) fn blame(constraint: &Compiled, text: &[u8], offset: usize, ends: bool) -> Option<Rejection> {
    let input = constraint.input()?;
    let what = match input.source {
        Source::Regex(_) => "regex",
        Source::Grammar(_) => "grammar",
        _ => return None,
    };
    // The whole of the offending character must fit.
    let end = (offset + 1..text.len()).find(|&end| text[end] & 0xC0 != 0x80).unwrap_or(text.len());
    let allows = |it: &Compiled| if offset == text.len() { it.matches(text) } else { it.allows_prefix(&text[..end]) };
    let (option, wider) = WIDENINGS.iter().enumerate().find_map(|(index, options)| {
        let wider = constraint.wider(index, || widened(constraint, options))?;
        allows(wider).then_some((options[0], wider))
    })?;
    // A text that the constraint allows too was refused for the vocabulary, or for the tokens that it was written in.
    if allows(constraint) {
        return None;
    }
    let so_far = if ends && wider.matches(text) { "" } else { " so far" };
    let detail = match option {
        StyleOption::Whitespace => whitespace_rule(&input.style.whitespace),
        _ => spelling_rules(
            constraint,
            input,
            text.get(offset).is_none_or(|byte| byte.is_ascii() && !(0x1C..0x20).contains(byte)),
        ),
    };
    let message = format!("valid under the {what}{so_far}, but excluded by `{}`: {detail}", input.style.flag(option));
    Some(Rejection { offset, path: None, message, cause: Cause::Style { option } })
}

/// `None` if these options cannot make a difference.
fn widened(constraint: &Compiled, options: &[StyleOption]) -> Option<Arc<Compiled>> {
    let CompileInput { source, style, .. } = constraint.input()?;
    let (has_whitespace, has_spelling) = match source {
        Source::Grammar(source) => {
            let features = Features::of(source, style.spelling, &constraint.context());
            (features.has_ignored || features.has_schemas, features.is_lark)
        }
        other => (false, other.text().contains(r"\d") || other.text().contains(r"\D")),
    };
    let matters = |&option: &StyleOption| {
        style.widened(option) != *style && if option == StyleOption::Whitespace { has_whitespace } else { has_spelling }
    };
    let wider = options.iter().fold(style.clone(), |style: Style, &option| style.widened(option));
    options.iter().all(matters).then(|| restyled(constraint, wider))?
}

fn whitespace_rule(whitespace: &Whitespace) -> String {
    match whitespace {
        Whitespace::Compact => {
            "ignored text is one space or line break, between terminals that could run together".into()
        }
        Whitespace::Spaced => "ignored text is one space or line break at a time".into(),
        Whitespace::Regex(_) => "ignored text is whitespace that matches that regex".into(),
        _ => grammar::BOUNDED_GAP_RULE.into(),
    }
}

/// The rules of the plain spelling that may be at work. `is_plain` tells that all definitions of `\d`, `\w` and `\s`
/// agree on the offending character.
fn spelling_rules(constraint: &Compiled, CompileInput { source, style, .. }: &CompileInput, is_plain: bool) -> String {
    const DIGITS: &str = r"`\d` is 0 to 9, and `\p{Nd}` asks for the digits of every script";
    let Source::Grammar(source) = source else { return DIGITS.into() };
    let features = Features::of(source, style.spelling, &constraint.context());
    let rules = [
        (!is_plain, DIGITS),
        (!is_plain, r"`\w` and `\S` are Python's, and the flag i keeps an ASCII literal ASCII"),
        (
            features.has_ignored,
            "ignored text must keep apart terminals that would run together, and a comment holds none",
        ),
        (features.has_lazy_repeats, "a lazy repeat stops at the first chance"),
        (features.has_schemas, "under a schema, numbers have bounded digits and keys no needless escapes"),
    ];
    let rules: Vec<_> = rules.into_iter().filter(|rule| rule.0).map(|rule| rule.1).collect();
    rules.join("; ")
}
