//! Whether a style option, and not the schema, refuses a text.

use super::JsonCursor;
use super::message::subject;
use super::partial::{Kind, PartialJson};
use crate::automata::number::{Numeral, Part};
use crate::constraint::restyled;
use crate::explain::phrases::{self, quoted};
use crate::explain::{Cause, Rejection};
use crate::json::JsonMachine;
use crate::json::Store;
use crate::json::inspect::JsonToken;
use crate::{StyleOption, Whitespace};

/// The options in the order in which they are blamed, where several would let a text through: an escaped key is
/// misspelt before it is undeclared.
const OPTIONS: [StyleOption; 4] =
    [StyleOption::Whitespace, StyleOption::Spelling, StyleOption::KeyOrder, StyleOption::ExtraKeys];
/// The set of all [`OPTIONS`]. A set of options has one bit for each, by its index.
const ALL_OPTIONS: usize = 15;

impl JsonCursor<'_> {
    /// The machine for the same schema with this set of options at their widest.
    fn widened(&self, options: usize) -> Option<JsonMachine> {
        let input = self.constraint.input()?;
        let chosen = OPTIONS.iter().enumerate().filter(|(bit, _)| options >> bit & 1 == 1);
        let style = chosen.fold(input.style.clone(), |style, (_, &option)| style.widened(option));
        if style == input.style {
            return Some(self.machine.clone());
        }
        let machine = self.constraint.wider(options, || restyled(self.constraint, style))?.machine().json()?;
        machine.bound_like(&self.constraint.context(), self.machine)
    }

    /// Reads `text` with these options at their widest. The error is the offset of the refusal. A whole number at the
    /// end has to be valid as it is, or `7` would be blamed on the spelling that forbids `7e-1`.
    fn read_widened(&self, options: usize, text: &[u8], ends: bool) -> Result<(), usize> {
        let (machine, store) = (self.widened(options).ok_or(0usize)?, &mut Store::default());
        let json = machine.view();
        let start = json.start(store);
        let state = json.read(store, &start, text).ok_or_else(|| store.text.len() - 1)?;
        let is_fine = match state.numeral() {
            _ if ends => json.accepts(store, &state),
            Some(numeral) if numeral.is_whole() => json.past_number(store, &state).is_some(),
            _ => true,
        };
        if is_fine { Ok(()) } else { Err(text.len()) }
    }

    /// The option that refuses `text[offset]`; or else the offset at which the schema itself refuses what is `shown`.
    /// `ends` is `None` if the text has been cut short.
    pub(super) fn blame_style(
        &mut self,
        text: &[u8],
        offset: usize,
        shown: &PartialJson<'_>,
        ends: Option<bool>,
    ) -> Result<Rejection, usize> {
        let style = &self.constraint.input().ok_or(offset)?.style;
        let mut start = shown.text;
        if shown.in_number() && start.len() > offset + 1 {
            start = start.strip_suffix(b".").unwrap_or(start);
        }
        // Whitespace is to blame for a byte whatever follows it.
        let is_space = offset < text.len() && {
            let json = self.machine.view();
            let between = self.store.try_out(|store| {
                let state = json.past_number(store, &self.state).filter(|state| state.decoder().is_none())?;
                Some(json.required_whitespace(store, &state))
            });
            let goes_on = self.state.numeral().is_some_and(|numeral| Numeral::next(numeral, text[offset]).is_some());
            between.is_some_and(|owed| text[offset].is_ascii_whitespace() || (!owed.is_empty() && !goes_on))
        };
        if !text.get(offset).is_some_and(|byte| is_space && byte.is_ascii_whitespace())
            && self.widened(ALL_OPTIONS).is_some()
        {
            self.read_widened(ALL_OPTIONS, start, false).map_err(|at| at.min(start.len().saturating_sub(1)))?;
        }
        let option = if is_space {
            StyleOption::Whitespace
        } else {
            let is_narrow = |bit: &usize| style.widened(OPTIONS[*bit]) != *style;
            // Whitespace is widened throughout, as more of it may stand between the offending byte and the key it
            // begins.
            let suffices = |&bit: &usize| self.read_widened(1 | 1 << bit, start, false).is_ok();
            let is_needed = |&bit: &usize| {
                self.widened(ALL_OPTIONS).is_some() && self.read_widened(ALL_OPTIONS ^ 1 << bit, start, false).is_err()
            };
            let mut narrow = (1..OPTIONS.len()).filter(is_narrow);
            let bit = narrow.clone().find(suffices).or_else(|| narrow.clone().rev().find(is_needed));
            OPTIONS[bit.or(narrow.next_back().filter(|_| self.widened(ALL_OPTIONS).is_some())).ok_or(offset)?]
        };
        let so_far =
            if ends.is_some_and(|ends| self.read_widened(ALL_OPTIONS, text, ends).is_ok()) { "" } else { " so far" };
        let verdict = format!("valid under the schema{so_far}, but excluded by `{}`", style.flag(option));
        if option == StyleOption::ExtraKeys
            && let Some(Rejection { path, message, .. }) =
                self.blame_overlooked(shown.text, offset, ends == Some(true) && shown.text == text)
        {
            let message = format!("{verdict}: keywords that its draft ignores count too, and {message}");
            return Ok(Rejection { offset, path, message, cause: Cause::Style { option } });
        }
        let message = format!("{verdict}: {}", self.detail(option, &style.whitespace, shown));
        let partial = if option == StyleOption::Whitespace { &PartialJson::new(&text[..offset], false) } else { shown };
        let value = match (option, partial.nodes[partial.current_value()].kind) {
            (StyleOption::Spelling, _) => last_scalar(partial),
            (_, Kind::Pending) if option != StyleOption::Whitespace => {
                partial.nodes[partial.current_value()].parent.unwrap_or(0)
            }
            _ => partial.current_value(),
        };
        Ok(Rejection { offset, path: Some(partial.pointer(value)), message, cause: Cause::Style { option } })
    }

    /// The keyword that refuses `text[offset]`, where the schema as its draft reads it takes `text`.
    fn blame_overlooked(&mut self, text: &[u8], offset: usize, ends: bool) -> Option<Rejection> {
        (!self.machine.view().program.enforced.is_empty()).then_some(())?;
        let found = self.blame_keyword(text, text.len().min(offset + 1), offset, ends);
        found.or_else(|| self.blame_repeat(text, offset))
    }

    /// The part of the message that says which rule of `option` the text breaks.
    fn detail(&mut self, option: StyleOption, whitespace: &Whitespace, shown: &PartialJson<'_>) -> String {
        let last = last_scalar(shown);
        let is_key = shown.is_key(last) && (shown.nodes[last].end.is_some() || !shown.nodes[last].content.is_empty());
        let is_at_key = shown.in_key() || (shown.is_key(last) && shown.nodes[last].end > Some(self.store.text.len()));
        let next_keys = if option == StyleOption::KeyOrder && is_at_key { self.next_keys() } else { Vec::new() };
        match option {
            StyleOption::KeyOrder if next_keys.is_empty() => {
                "this fits only an alternative whose keys come in another order".into()
            }
            StyleOption::ExtraKeys if !is_at_key && !self.machine.view().program.enforced.is_empty() => {
                "no ending has only declared keys and also satisfies the keywords that the schema's draft ignores"
                    .into()
            }
            StyleOption::ExtraKeys if !is_at_key => {
                "this fits only an alternative that does not declare every key of the object".into()
            }
            StyleOption::Whitespace => match whitespace {
                Whitespace::Compact => "no whitespace may stand between two JSON tokens",
                Whitespace::Spaced => "one space follows each comma and colon, and there is no other whitespace",
                Whitespace::Regex(_) => "the whitespace between two JSON tokens has to match that regex",
                _ => "between two JSON tokens stands nothing, one space, or a line break and up to 40 spaces or tabs",
            }
            .into(),
            StyleOption::Spelling if shown.nodes[last].kind == Kind::Number => {
                let spelling = &shown.nodes[last].content;
                let longest = spelling.split(['-', '.', 'e', 'E']).map(str::len).max();
                match spelling {
                    _ if longest > Some(20) => "a number has at most 20 digits before its point and 20 after it",
                    _ if !spelling.contains(['e', 'E']) => "an integer is written without a fraction",
                    _ if longest > Some(3) && self.state.numeral().is_some_and(|numeral| numeral.digits == 3) => {
                        "an exponent has at most 3 digits"
                    }
                    _ if self.state.numeral().is_some_and(|numeral| numeral.part == Part::Exponent) => {
                        "a number has to be finite as a double, so at most 1.7976931348623157e308 in size"
                    }
                    _ => "a number whose value the schema tests is written without an exponent",
                }
                .into()
            }
            StyleOption::Spelling
                if shown.text.get(self.store.text.len()).is_some_and(u8::is_ascii_digit)
                    && self.state.decoder().is_some_and(|decoder| !decoder.in_escape()) =>
            {
                "a format has at most 20 digits in a row".into()
            }
            StyleOption::Spelling => {
                "keys and values that the schema lists are written without needless escapes".into()
            }
            StyleOption::KeyOrder => {
                let key = if is_key { subject(shown, last) } else { "what is written".into() };
                format!(
                    "keys come in the schema's order, in which the next is {}, not {key}",
                    phrases::one_of(&next_keys)
                )
            }
            _ if is_key => format!("{} is not among the declared ones", subject(shown, last)),
            _ => "only the declared keys may be written".into(),
        }
    }

    /// The named keys that could have come instead of the one that is being written.
    fn next_keys(&mut self) -> Vec<String> {
        let before = PartialJson::new(&self.store.text, false);
        let key = before.key(before.focus);
        let begun = self.state.decoder().filter(|_| before.in_key()).and(self.store.text.get(key.start..));
        let quote = begun.and_then(|begun| begun.iter().position(|&byte| byte == b'"'));
        let text = &self.store.text[..quote.map_or(self.store.text.len(), |quote| key.start + quote)];
        let (json, store) = (self.machine.view(), &mut Store::default());
        let start = json.start(store);
        let ways = json.read(store, &start, text).map(|state| json.next_tokens(store, &state)).unwrap_or_default();
        phrases::distinct(ways.into_iter().filter_map(|way| match way.token {
            JsonToken::Name { text, is_key: true } => Some(quoted(&text)),
            _ => None,
        }))
    }
}

/// The last key or value that has begun.
fn last_scalar(partial: &PartialJson<'_>) -> usize {
    partial.nodes.iter().rposition(|node| node.kind != Kind::Pending).unwrap_or(0)
}
