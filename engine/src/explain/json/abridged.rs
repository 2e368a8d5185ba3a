//! Explains a repeated item of a long array by a short array that has the same repeat.
//!
//! An explanation parses and validates the whole output, and reads it again under wider styles. Of the earlier items,
//! only those that the new one may equal have a part in this one, so the others are left out first.

use std::ops::Range;

use super::partial::{Kind, PartialJson};
use super::{JsonCursor, blames_unique_items};
use crate::explain::Rejection;
use crate::json::Store;
use crate::json::canonical::canonical;

/// An array is abridged if the items before its last have at least this many bytes.
const MIN_ABRIDGED_BYTES: usize = 1024;

impl JsonCursor<'_> {
    /// Why `text[offset]` is refused, if that is for a repeated item of a long array.
    pub(super) fn blame_repeat_in_long_array(&mut self, text: &[u8], offset: usize) -> Option<Rejection> {
        let (json, byte) = (self.machine.view(), *text.get(offset)?);
        (offset > MIN_ABRIDGED_BYTES && self.item_numbers.is_empty()).then_some(())?;
        (self.state.may_repeat_item() || json.must_repeat(self.store, &self.state, byte)).then_some(())?;
        let (open, start) = longest_open_array(&text[..offset])?;
        let end = items(text, start).next().map(|item| item.end);
        let begun = text[start..offset].trim_ascii_start();
        let whole = end.map(|end| canonical(text[start..end].trim_ascii()));

        // Most repeats are written in the same way twice, which is much cheaper to see.
        let is_written_alike = |item: &[u8]| item.starts_with(begun);
        let is_equal = |item: &[u8]| whole.as_ref().is_some_and(|whole| canonical(item) == *whole);
        [&is_written_alike as &dyn Fn(&[u8]) -> bool, &is_equal].into_iter().find_map(|is_kept| {
            let (mut short, mut item_numbers, mut count) = (text[..=open].to_vec(), Vec::new(), 0);
            for item in items(&text[..start], open + 1) {
                if is_kept(text[item.clone()].trim_ascii()) {
                    short.extend(&text[item.start..=item.end]);
                    item_numbers.push(count);
                }
                count += 1;
            }
            item_numbers.push(count);
            let at = short.len() + offset - start;
            short.extend(&text[start..end.map_or(text.len(), |end| end.max(offset) + 1)]);

            let store = &mut Store::default();
            let first = json.start(store);
            let state = json.read(store, &first, &short[..at])?;
            (!json.takes(store, &state, &[byte])).then_some(())?;
            let rejection = JsonCursor { store, state, item_numbers, ..*self }.rejection(&short, at, false);
            // The last value of a text that ends with a bracket is the array's first item, which has not begun.
            let opened = PartialJson::new(&text[..=open], false);
            let array = opened.nodes.iter().rposition(|node| node.kind == Kind::Array)?;
            let is_about_it = blames_unique_items(&rejection) && rejection.path == Some(opened.pointer(array));
            is_about_it.then_some(Rejection { offset, ..rejection })
        })
    }
}

/// The brackets, braces and commas of a JSON text from `start` on, with their offsets. `start` is outside any string.
fn punctuation(text: &[u8], start: usize) -> impl Iterator<Item = (usize, u8)> + '_ {
    let (mut in_string, mut is_escaped) = (false, false);
    (start..).zip(text[start..].iter().copied()).filter(move |&(_, byte)| {
        in_string ^= byte == b'"' && !is_escaped;
        is_escaped = byte == b'\\' && !is_escaped;
        !in_string && matches!(byte, b'[' | b']' | b'{' | b'}' | b',')
    })
}

/// Of the arrays that are open at the end of `text`, the one with the most bytes before its last item, if it is long:
/// the offset of its bracket, and the offset after its last comma.
fn longest_open_array(text: &[u8]) -> Option<(usize, usize)> {
    let mut open = Vec::new();
    for (at, byte) in punctuation(text, 0) {
        match byte {
            b',' => open.last_mut().map(|(_, start): &mut (usize, usize)| *start = at + 1)?,
            b'[' | b'{' => open.push((at, at + 1)),
            _ => drop(open.pop()),
        }
    }
    let long =
        open.into_iter().filter(|&(bracket, start)| text[bracket] == b'[' && start - bracket > MIN_ABRIDGED_BYTES);
    long.max_by_key(|(bracket, start)| start - bracket)
}

/// The items of an array from the one at `start` on, each with its whitespace and up to its comma or the bracket.
fn items(text: &[u8], mut start: usize) -> impl Iterator<Item = Range<usize>> + '_ {
    let mut depth = 0isize;
    punctuation(text, start).filter_map(move |(at, byte)| {
        let ends_item = depth == 0 && matches!(byte, b',' | b']');
        depth += isize::from(matches!(byte, b'[' | b'{')) - isize::from(matches!(byte, b']' | b'}'));
        ends_item.then(|| std::mem::replace(&mut start, at + 1)..at)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::explain::Cursor;
    use crate::matcher::{Machine, State};
    use crate::{Constraint, Source, Style};

    /// The slow way gives the same words, so only a direct call shows that this one is taken.
    #[test]
    fn a_long_array_is_abridged_in_either_style() {
        let schema = r#"{"uniqueItems": true, "items": {"properties": {"a": {"type": "string"}}, "required": ["a"]}}"#;
        let rows = Vec::from_iter((0..300).chain([5]).map(|id| format!(r#"{{"a": "row {id}"}}"#)));
        let text = format!("[{}]", rows.join(", ")).into_bytes();
        for style in [Style::default(), Style::exact()] {
            let constraint = Constraint::compile(&Source::Schema(schema.into()), &style).unwrap();
            let mut cursor = Cursor::start(&constraint.0);
            assert!(!cursor.read(&text));
            let (Machine::Json(machine), State::Json(state)) = (cursor.machine, cursor.state) else { panic!() };
            let offset = cursor.store.output.text.len();
            let mut json = JsonCursor::new(cursor.constraint, machine, &mut cursor.store.output, state);
            let message = json.blame_repeat_in_long_array(&text, offset).unwrap().message;
            assert_eq!(message, "item 300 equals item 5, counting from 0; uniqueItems asks that all differ");
        }
    }
}
