//! The moves of a markup: for each place in an object, the delimiters that can come there, with the JSON that each
//! stands for.

use crate::automata::alphabet::Alphabet;
use crate::json::gaps::SPACE;
use crate::source::markup::{Delimiters, GAP, KEY, Markup, PAD, TYPE};
use crate::util::bits::ByteSet;

/// What ends each delimiter in [`Table::text`].
pub(super) const END: u8 = 0;

/// The first bytes of the values of each type, in the order of [`Delimiters::types`].
const FIRST_BYTES: [&str; 6] = ["\"", "-0123456789", "tf", "n", "{", "["];
/// The words of JSON and of Python for the same values, each with the index of its type.
const PYTHON_WORDS: [(&str, &str, usize); 3] = [("true", "True", 2), ("false", "False", 2), ("null", "None", 3)];

/// The rest of a delimiter, as an offset into [`Table::text`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Piece(pub u32);

impl Piece {
    pub const NONE: Self = Self(0);
}

#[derive(Debug, Default)]
pub(super) struct Move {
    /// What the JSON machine reads for it. A move that begins a value has that value's first byte, so that the JSON
    /// machine knows its type.
    pub json: String,
    pub piece: Piece,
    /// A superset of the bytes that can come first.
    pub first: ByteSet,
    pub begins_value: bool,
    /// Whether it opens a string between single quotes.
    pub is_single_quote: bool,
}

/// The moves from one place.
#[derive(Debug, Default)]
pub(super) struct Moves {
    pub all: Vec<Move>,
    pub first: ByteSet,
}

#[derive(Debug, Default)]
pub(super) struct Table {
    text: String,
    pub is_nested: bool,
    pub has_json_strings: bool,
    pub has_python_literals: bool,
    /// The key that an item counts as having. `None` unless ends repeat their keys.
    pub item_key: Option<String>,
    pub start: Move,
    /// Before the first member or item of a container, and after one.
    pub in_whole: [Moves; 2],
    pub in_object: [Moves; 2],
    pub in_array: [Moves; 2],
    pub after_key: Moves,
    pub after_string: Moves,
    /// Its one move also has what follows any other value in JSON.
    pub after_number: Moves,
    /// Between the tokens of JSON, the literals of Python.
    pub in_json: Moves,
    /// Its first move ends the string.
    pub in_single_quotes: Moves,
    pub none: Moves,
}

impl Table {
    pub fn new(markup: &Markup) -> Self {
        let (has_python_literals, markup) = (markup.has_python_literals(), &markup.delimiters());
        let nested = markup.nested.as_ref();
        let item_key = nested.map(|nested| nested.item_key).filter(|key| !key.is_empty()).map(String::from);
        let mut table = Self {
            text: char::from(END).into(),
            is_nested: nested.is_some(),
            has_json_strings: markup.has_json_strings(),
            has_python_literals,
            item_key,
            ..Self::default()
        };
        table.start = table.add("{", markup.whole[0]);
        table.after_key = table.values(markup, "\":", markup.after_key);
        table.after_string = Moves::default().with(table.add("\"", markup.string[1]));
        table.after_number = Moves::default().with(table.add("", markup.json[1]));
        for (index, (comma, separator)) in [("", ""), (",", markup.separator)].into_iter().enumerate() {
            let key = |table: &mut Self| table.add(&[comma, "\""].concat(), &[separator, markup.before_key].concat());
            // Where no delimiter opens a container, a gap in an empty one would be read as a string.
            let is_bare = index == 0 && markup.hides_containers();
            let closer = |text: &str| text.trim_start_matches(|char| is_bare && char == char::from(GAP)).to_owned();
            table.in_whole[index] =
                Moves::default().with(table.add("}", &closer(markup.whole[1]))).with(key(&mut table));
            let Some(nested) = nested else { continue };
            table.in_object[index] =
                Moves::default().with(table.add("}", &closer(nested.object[1]))).with(key(&mut table));
            let items = table.values(markup, comma, &[separator, nested.before_item[index]].concat());
            table.in_array[index] = items.with(table.add("]", &closer(nested.array[1])));
        }
        if has_python_literals && !table.is_nested {
            let quote = Moves::default().with(Move { is_single_quote: true, ..table.add("\"", "'") });
            table.in_json = PYTHON_WORDS.iter().fold(quote, |moves, word| moves.with(table.add(word.0, word.1)));
            table.in_single_quotes = Moves::default().with(table.add("\"", "'")).with(table.add("'", "\\'"));
        }
        table
    }

    /// The moves that begin a value of each type, after `json` and the delimiter `before`.
    fn values(&mut self, markup: &Delimiters<'_>, json: &str, before: &str) -> Moves {
        let typed = |kind| before.replace(char::from(TYPE), markup.types.split(' ').nth(kind).unwrap_or_default());
        let mut moves = Moves::default();
        for (kind, bytes) in FIRST_BYTES.into_iter().enumerate() {
            for first in (0..bytes.len()).map(|at| &bytes[at..=at]) {
                let (open, written) = match (first, &markup.nested) {
                    ("\"", _) if !self.has_json_strings => (markup.string[0], ""),
                    ("{", Some(nested)) => (nested.object[0], ""),
                    ("[", Some(nested)) => (nested.array[0], ""),
                    _ => (markup.json[0], first),
                };
                let opening = self.add(&[json, first].concat(), &[&typed(kind), open, written].concat());
                moves = moves.with(Move { begins_value: true, ..opening });
            }
        }
        for (word, python, kind) in PYTHON_WORDS.into_iter().take(if self.has_python_literals { usize::MAX } else { 0 })
        {
            let whole = [&typed(kind), markup.json[0], python, markup.json[1]].concat();
            moves = moves.with(Move { begins_value: true, ..self.add(&[json, word].concat(), &whole) });
        }
        if self.has_json_strings {
            let opening = self.add(&[json, "\""].concat(), &[before, "'"].concat());
            moves = moves.with(Move { begins_value: true, is_single_quote: true, ..opening });
        }
        moves
    }

    fn add(&mut self, json: &str, delimiter: &str) -> Move {
        let piece = if delimiter.is_empty() { Piece::NONE } else { Piece(self.text.len() as u32) };
        self.text.push_str(delimiter);
        self.text.push(END.into());
        Move { json: json.into(), piece, first: self.first(piece), ..Move::default() }
    }

    /// The rest of a delimiter, then [`END`], and then others.
    #[inline]
    pub fn rest(&self, piece: Piece) -> &[u8] {
        &self.text.as_bytes()[piece.0 as usize..]
    }

    /// What comes after the first byte of `piece`.
    pub fn after(&self, piece: Piece) -> Piece {
        if self.rest(piece)[1] == END { Piece::NONE } else { Piece(piece.0 + 1) }
    }

    /// A superset of the bytes that can come first from `piece` on.
    pub fn first(&self, piece: Piece) -> ByteSet {
        match self.rest(piece)[0] {
            GAP => self.first(self.after(piece)).union(SPACE),
            PAD => self.first(self.after(piece)).union(ByteSet::of(b"\n")),
            END | KEY => ByteSet::ALL,
            byte => ByteSet::of(&[byte]),
        }
    }

    /// The most bytes of a delimiter, in which a gap and a key have at most so many.
    pub fn widest(&self, gap: u64, key: u64) -> u64 {
        let bytes = |&code: &u8| {
            if code == GAP {
                gap
            } else if code == KEY {
                key
            } else {
                1
            }
        };
        self.text.as_bytes().split(|&code| code == END).map(|piece| piece.iter().map(bytes).sum()).max().unwrap_or(0)
    }

    pub fn can_be_spelt(&self, alphabet: &Alphabet) -> bool {
        self.text.chars().map(u32::from).all(|char| match u8::try_from(char) {
            Ok(END | GAP | KEY) => true,
            Ok(PAD) => alphabet.spells(b'\n'.into()),
            _ => alphabet.spells(char),
        })
    }
}

impl Moves {
    fn with(mut self, one: Move) -> Self {
        self.first = self.first.union(one.first);
        self.all.push(one);
        self
    }
}
