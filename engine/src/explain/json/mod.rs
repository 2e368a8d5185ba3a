//! Explanations under a JSON Schema.
//!
//! A refused byte is put down to the first of these that explains it:
//!
//! 1. JSON itself (`partial`).
//! 2. A style option, if the schema takes the same text under a wider style (`style`).
//! 3. A keyword that can no longer hold (`validator`, `message`).
//! 4. The few keywords that together still refuse the byte when all others are left out (`conflict`).

mod abridged;
pub(super) mod bound;
mod conflict;
mod graph;
mod message;
mod next;
mod partial;
mod scalar;
mod style;
mod validator;

use message::MessageBuilder;
use partial::{Kind, NodeId, PartialJson, ROOT};
use validator::{Detail, KeywordId, Validator};

use super::{Cause, Counter, Position, Rejection, phrases};
use crate::automata::number::Part;
use crate::constraint::recompiled;
use crate::json::Store;
use crate::json::{JsonMachine, State};
use crate::matcher::Compiled;
use crate::schema::algebra::Algebra;
use crate::schema::keyword::{FALSE, SchemaId, TRUE};
use crate::schema::schemas::Schemas;
use crate::source::CompileInput;
use crate::source::markup::Writing;
use crate::util::context::CompileContext;
use crate::{Location, Style};

/// The most levels of an output, from the innermost, whose counters and schemas a position lists.
const MAX_LEVELS: usize = 8;

/// The text after the offending byte is not looked at beyond so many digits in a row: each digit of a tested number
/// costs more than the one before.
const MAX_DIGITS_AHEAD: usize = 200;

/// A JSON machine that has read the store's text.
pub(super) struct JsonCursor<'a> {
    constraint: &'a Compiled,
    machine: &'a JsonMachine,
    store: &'a mut Store,
    state: State,
    /// In the text of an [`abridged`] array: the index that each of its items has in the output.
    item_numbers: Vec<usize>,
}

/// Calls `look` with the schema as it is written. Reading it again costs little, since keywords are read on demand and
/// patterns are cached. The memory for it is never refused, or a cut could go unreported. `None` if the constraint has
/// no source of its own.
fn with_algebra<T>(constraint: &Compiled, look: impl FnOnce(&mut Algebra<'_>) -> Option<T>) -> Option<T> {
    let CompileInput { source, documents, .. } = constraint.input()?;
    let text = source.text();
    let cx = CompileContext::lenient(&constraint.memory());
    let mut schemas = Schemas::new(&cx, &text, documents).ok()?;
    if let Some(machine) = constraint.machine().json() {
        schemas.enforce(Some(&machine.view().program.enforced));
    }
    let mut algebra = Algebra::new(schemas, &Style::exact());
    look(&mut algebra)
}

impl<'a> JsonCursor<'a> {
    pub fn new(constraint: &'a Compiled, machine: &'a JsonMachine, store: &'a mut Store, state: State) -> Self {
        Self { constraint, machine, store, state, item_numbers: Vec::new() }
    }

    pub fn position(&mut self) -> Position {
        let expected = self.expected();
        let partial = PartialJson::new(&self.store.text, false);
        let tallies = self.machine.view().tallies(self.store, &self.state).take(MAX_LEVELS);
        Position {
            path: Some(partial.pointer(partial.current_value())),
            active: self.active(&partial, MAX_LEVELS),
            counters: tallies.map(|tally| Counter::new(tally.units, tally.count, tally.min, tally.max)).collect(),
            expected,
            complete: false,
        }
    }

    /// Up to `limit` of the schemas that apply where the text stops, innermost first.
    fn active(&self, partial: &PartialJson<'_>, limit: usize) -> Vec<Location> {
        let locations = with_algebra(self.constraint, |algebra| {
            let validator = &mut Validator::new(algebra, partial);
            let levels = applying(validator, partial.current_value());
            let schemas = &validator.algebra.schemas;
            let innermost = levels.iter().rev().flat_map(|level| level.iter().rev());
            let written =
                innermost.filter(|schema| ![TRUE, FALSE].contains(schema)).map(|&schema| schemas.value(schema));
            let mut seen = Vec::new();
            for value in written {
                seen.extend((seen.len() < limit && !seen.contains(&value)).then_some(value));
            }
            Some(seen.into_iter().map(|value| schemas.documents.member_location(value)).collect())
        });
        locations.unwrap_or_default()
    }

    /// A rejection for which no keyword is to blame. It points at the schema that applies.
    fn plain_rejection(&self, text: &[u8], offset: usize, message: String) -> Rejection {
        let partial = PartialJson::new(&text[..offset], false);
        let location = Box::new(self.active(&partial, 1).pop().unwrap_or_default());
        let cause = Cause::Source { location, keyword: None };
        Rejection { offset, path: Some(partial.pointer(partial.current_value())), message, cause }
    }

    /// Why the machine refuses `text[offset]`, or the end if `offset` is the length.
    pub fn rejection(&mut self, text: &[u8], offset: usize, ends: bool) -> Rejection {
        if let Some(rejection) = self.blame_repeat_in_long_array(text, offset) {
            return rejection;
        }
        let is_long = |run: &[u8]| run.iter().all(u8::is_ascii_digit);
        let truncated =
            text[offset..].windows(MAX_DIGITS_AHEAD).position(is_long).map(|start| offset + start + MAX_DIGITS_AHEAD);
        let (text, ends) = truncated.map_or((text, ends), |end| (&text[..end], false));
        let length = text.len().min(offset + 1);
        let shown = PartialJson::through(text, length, ends);
        if let Some(parse_error) =
            shown.parse_error.as_ref().filter(|parse_error| parse_error.offset <= offset || parse_error.is_repeated_key)
        {
            return self.plain_rejection(text, offset, parse_error.message.clone());
        }
        if offset == text.len() && shown.nodes[ROOT].end.is_none() {
            return self.plain_rejection(text, offset, self.unfinished(&shown));
        }
        if let Some(message) = self.blame_writing(&text[..length]) {
            return self.plain_rejection(text, offset, message);
        }
        if let Some(rejection) = self.blame_finished_repeat(text, offset, ends) {
            return rejection;
        }
        let length = match self.blame_style(text, offset, &shown, truncated.is_none().then_some(ends)) {
            Ok(rejection) => return rejection,
            Err(exact_offset) => text.len().min(exact_offset.max(offset) + 1),
        };
        let found = self.blame_keyword(text, length, offset, ends);
        let found = found.or_else(|| self.blame_exponent(text, offset));
        let found = found.or_else(|| self.blame_repeat(&text[..length], offset));
        found.or_else(|| self.blame_conflict(&text[..length], offset)).unwrap_or_else(|| {
            let (found, expected) = (phrases::found(text, offset), phrases::one_of(&self.expected()));
            let message = format!("after {found} no valid value could be finished; the schema expects {expected}");
            self.plain_rejection(text, offset, message)
        })
    }

    /// The rejection that names a keyword which the first `length` bytes of `text` violate, or else one which all of it
    /// violates. `offset` is the position to report, and `ends` says whether the output ends with `text`.
    fn blame_keyword(&self, text: &[u8], length: usize, offset: usize, ends: bool) -> Option<Rejection> {
        with_algebra(self.constraint, |algebra| {
            let shown = PartialJson::through(text, length, ends);
            let truncated = PartialJson::new(&text[..length], false);
            // A number is validated whole. A string is first validated where it goes wrong, since the whole of it may
            // fail for another reason.
            let truncated = (!truncated.in_number()).then_some((&truncated, &shown));
            let whole = PartialJson::new(text, ends);
            truncated.into_iter().chain([(&shown, &shown), (&whole, &whole)]).find_map(|(partial, shown)| {
                let validator = &mut Validator::new(algebra, partial);
                let mut violation = validator.verdict(validator.algebra.schemas.root, ROOT).violation()?;
                if let Detail::Pair(first, second) = &mut violation.detail {
                    [*first, *second] = [*first, *second].map(|item| *self.item_numbers.get(item).unwrap_or(&item));
                }
                Some(MessageBuilder { validator, shown }.rejection(violation, offset))
            })
        })
    }

    /// Blames `uniqueItems` where `text` goes on to finish the repeat that was refused. A wider style may have left a way
    /// out, such as one more key, but the text does not take it.
    fn blame_finished_repeat(&mut self, text: &[u8], offset: usize, ends: bool) -> Option<Rejection> {
        self.machine.view().must_repeat(self.store, &self.state, *text.get(offset)?).then_some(())?;
        let rejection = self.blame_keyword(text, text.len(), offset, ends).filter(blames_unique_items)?;
        let partial = PartialJson::new(&text[..=offset], false);
        let mut around = partial.ancestry(partial.current_value()).into_iter().map(|value| partial.pointer(value));
        around.any(|pointer| Some(pointer) == rejection.path).then_some(rejection)
    }

    /// The reason, if the schema allows `text` and only the structural tag around it does not.
    fn blame_writing(&self, text: &[u8]) -> Option<String> {
        let input = self.constraint.input().filter(|input| input.writing != Writing::default())?;
        let plain = CompileInput { writing: Writing::default(), ..input.clone() };
        // No set of wider options has the number 0.
        self.constraint.wider(0, || recompiled(self.constraint, plain))?.allows_prefix(text).then_some(())?;
        let excluded = phrases::one_of(&phrases::distinct(input.writing.excluded().map(phrases::quoted)));
        let keys =
            if input.writing.markup.is_some() { ", and a key must be one that this style can write" } else { "" };
        Some(format!("valid under the schema so far, but no string or key may hold {excluded}{keys}"))
    }

    /// Blames the limit of three digits in an exponent, the one limit of the engine's own that holds in every style.
    fn blame_exponent(&self, text: &[u8], offset: usize) -> Option<Rejection> {
        let is_full = self.state.numeral().is_some_and(|numeral| numeral.part == Part::Exponent && numeral.digits == 3);
        let message = "a number whose value the schema tests may have at most 3 digits in its exponent";
        (is_full && text.get(offset)?.is_ascii_digit()).then(|| self.plain_rejection(text, offset, message.into()))
    }

    /// The message for an output that ends before its JSON does.
    fn unfinished(&self, partial: &PartialJson<'_>) -> String {
        let innermost = partial.ancestry(partial.current_value()).into_iter().map(|node| partial.nodes[node].kind);
        let reason = match innermost.rev().find(|&kind| kind != Kind::Pending) {
            _ if partial.in_key() && self.state.decoder().is_some() => "the key is not closed",
            None => "there is no JSON value yet",
            Some(Kind::String) => "the string is not closed",
            Some(Kind::Array) => "the array is not closed",
            Some(Kind::Object) => "the object is not closed",
            Some(_) => match partial.nodes[partial.current_value()].parent.map(|parent| partial.nodes[parent].kind) {
                Some(Kind::Array) => "the array is not closed",
                Some(_) => "the object is not closed",
                None => "the value is not finished",
            },
        };
        format!("the output cannot end here: {reason}")
    }
}

fn blames_unique_items(rejection: &Rejection) -> bool {
    matches!(&rejection.cause, Cause::Source { keyword: Some(keyword), .. } if keyword == "uniqueItems")
}

/// For each value from the root down to `value`: the schemas that apply to it and can still hold.
fn applying(validator: &mut Validator<'_, '_>, value: NodeId) -> Vec<Vec<SchemaId>> {
    let (partial, path) = (validator.partial, validator.partial.ancestry(value));
    let (mut levels, mut schemas) = (Vec::new(), vec![validator.algebra.schemas.root]);
    for (depth, &value) in path.iter().enumerate() {
        let level = validator.with_verdicts(|validator| validator.in_place(&schemas, value, false));
        if let Some(&child) = path.get(depth + 1) {
            let index = partial.nodes[value].children.len() - 1;
            schemas = validator.with_verdicts(|validator| {
                let mut schemas = Vec::new();
                for &schema in &level {
                    for (at, keyword) in validator.keywords(schema).iter().enumerate() {
                        let others = validator.covering_keywords(KeywordId(schema, at), value);
                        schemas.extend(validator.schemas_for(&keyword.rule, &others, index, child));
                    }
                }
                schemas
            });
        }
        levels.push(level);
    }
    levels
}
