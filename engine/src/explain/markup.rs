//! Explanations for arguments in a markup. What the schema refuses is explained as the JSON that it stands for.

use super::json::JsonCursor;
use super::json::bound::RefusedByte;
use super::{Cause, Cursor, Cut, Position, Rejection, phrases};
use crate::json::markup::MarkupMachine;
use crate::json::{self, JsonMachine};
use crate::matcher::{Compiled, State, Store};

/// With more bytes than this that can come next, they are shown as a class.
const MAX_LISTED_BYTES: usize = 24;
/// The most bytes of a delimiter that are shown.
const MAX_SHOWN_BYTES: usize = 48;

/// The JSON that some text in a markup may stand for, read as far as the schema allows.
pub(super) struct Meaning {
    text: Vec<u8>,
    /// Its text is the part that the schema allows.
    store: json::Store,
    state: json::State,
}

impl Meaning {
    /// What `text` and then `next` may stand for. With no `next`, the arguments end after `text`.
    fn all(constraint: &Compiled, text: &[u8], next: &[u8]) -> Vec<Self> {
        let (machine, mut store) = (constraint.machine(), Store::default());
        store.markup.log = Some(Vec::new());
        let start = machine.start(&mut store);
        let (Some(markup), Ok(State::Markup(state))) = (machine.markup(), machine.read(&mut store, &start, text))
        else {
            return Vec::new();
        };
        let meanings = store.run(markup).meanings(&state, next);
        meanings.into_iter().map(|(read, more)| Self::new(&markup.json, [read, more].concat())).collect()
    }

    /// Reads `json`, to which it adds the whitespace that the style demands and a markup does not have.
    fn new(machine: &JsonMachine, json: Vec<u8>) -> Self {
        let (view, mut store) = (machine.view(), json::Store::default());
        let (mut state, mut rest) = (view.start(&mut store), &json[..]);
        while let [byte, later @ ..] = rest {
            let mark = store.mark();
            let space =
                if byte.is_ascii_whitespace() { Vec::new() } else { view.required_whitespace(&mut store, &state) };
            let Some(next) = view.read(&mut store, &state, &[&space[..], &[*byte]].concat()) else {
                store.truncate(mark);
                state = view.read(&mut store, &state, &space).unwrap_or(state);
                break;
            };
            (state, rest) = (next, later);
        }
        Self { text: [&store.text, rest].concat(), store, state }
    }

    fn refused_at(&self) -> Option<usize> {
        Some(self.store.text.len()).filter(|&offset| offset < self.text.len())
    }

    pub fn cursor<'a>(&'a mut self, constraint: &'a Compiled, markup: &'a MarkupMachine) -> JsonCursor<'a> {
        JsonCursor::new(constraint, &markup.json, &mut self.store, self.state)
    }

    /// What `text` stands for in one of its readings.
    pub fn of(constraint: &Compiled, markup: &MarkupMachine, text: &[u8]) -> Self {
        let read = Self::all(constraint, text, &[]).into_iter().next().map(|it| it.text).unwrap_or_default();
        Self::new(&markup.json, read.strip_suffix(b"}").unwrap_or(&read).to_vec())
    }
}

/// The bound that keeps `next` from following `text`, if a bound does.
pub(super) fn cut(constraint: &Compiled, text: &[u8], next: &[u8], ends_repeat: bool) -> Option<Cut> {
    let machine = &constraint.machine().markup()?.json;
    Meaning::all(constraint, text, next).into_iter().find_map(|mut meaning| {
        let byte = meaning.text[meaning.refused_at()?];
        RefusedByte { machine, state: &meaning.state, start: 0, byte, ends_repeat }.cut(constraint, &mut meaning.store)
    })
}

impl Cursor<'_> {
    /// [`Cursor::rejection`] under a markup.
    pub(super) fn markup_rejection(&mut self, markup: &MarkupMachine, text: &[u8], offset: usize) -> Rejection {
        let end = (offset + 1..text.len()).find(|&end| text[end] & 0xC0 != 0x80).unwrap_or(text.len());
        for mut meaning in Meaning::all(self.constraint, &text[..offset], &text[offset..end]) {
            if let Some(refused_at) = meaning.refused_at() {
                let json = std::mem::take(&mut meaning.text);
                return Rejection {
                    offset,
                    ..meaning.cursor(self.constraint, markup).rejection(&json, refused_at, false)
                };
            }
        }
        let Position { path, active, expected, .. } = self.markup_position(markup);
        let message = match (offset == text.len(), phrases::one_of(&expected)) {
            (true, expected) => format!("the output cannot end here; the arguments go on with {expected}"),
            (false, expected) => {
                format!("{} cannot come here; the arguments go on with {expected}", phrases::found(text, offset))
            }
        };
        let location = Box::new(active.into_iter().next().unwrap_or_default());
        Rejection { offset, path, message, cause: Cause::Source { location, keyword: None } }
    }

    pub(super) fn markup_position(&mut self, markup: &MarkupMachine) -> Position {
        let mut meaning = Meaning::of(self.constraint, markup, &self.store.output.text);
        let position = meaning.cursor(self.constraint, markup).position();
        let mut bytes = self.machine.viable_bytes(&mut self.store, &self.state, usize::MAX);
        if bytes.len() > MAX_LISTED_BYTES {
            return position;
        }
        if !bytes.iter().all(u8::is_ascii_whitespace) {
            bytes.retain(|byte| !byte.is_ascii_whitespace());
        }
        let expected = bytes.into_iter().map(|byte| phrases::quoted(&phrases::whole_chars(&self.forced_after(byte))));
        let end = self.is_complete().then(|| phrases::THE_END.into());
        Position { expected: phrases::distinct(expected.chain(end)), ..position }
    }

    /// `byte`, and the bytes that have to follow it.
    fn forced_after(&self, byte: u8) -> Vec<u8> {
        let (mut ahead, mut next) = (self.clone(), vec![byte]);
        let start = ahead.store.output.text.len();
        while next.len() == 1 && ahead.store.output.text.len() < start + MAX_SHOWN_BYTES && ahead.read(&next) {
            next = ahead.machine.viable_bytes(&mut ahead.store, &ahead.state, 2);
        }
        ahead.store.output.text.split_off(start)
    }
}
