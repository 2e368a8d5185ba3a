//! *Endings*: texts that take a state to acceptance, each with the fewest tokens that write it.
//!
//! Near a budget, hundreds of states need an ending at each step, and those differ only in their first bytes. So
//! endings are linked lists that share their tails, and a machine stops at the first state whose ending is known. The
//! fewest tokens are found by dynamic programming from the end, so a shared tail is tokenised once too.

use rustc_hash::FxHashMap;

use super::{FOREIGN_STATE, Machine, Segment, State, Store};
use crate::automata::alphabet::Alphabet;
use crate::automata::length_bounded::LENGTH_STRIDE;
use crate::automata::reader::ReaderState;
use crate::automata::text::TextLexeme;
use crate::json::{self, JsonMachine, Signature, Signatures, Subject};
use crate::{TokenId, TokenKind, Vocabulary};

/// An index into [`Endings::links`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Ending(u32);

impl Ending {
    pub const EMPTY: Self = Self(0);
}

#[derive(Clone, Copy)]
struct Link {
    /// A byte, [`MARKED`] plus a byte of a [`Segment::Marked`], or [`WHOLE_TOKEN`] plus a token that is read as a whole.
    symbol: u32,
    next: Ending,
    /// The fewest tokens that write the ending from here on, or `u32::MAX` if none do.
    tokens: u32,
}

const MARKED: u32 = 256;
const WHOLE_TOKEN: u32 = 512;

impl Link {
    #[inline]
    fn byte(self) -> Option<u8> {
        (self.symbol < WHOLE_TOKEN).then_some(self.symbol as u8)
    }

    #[inline]
    fn is_marked(self) -> bool {
        (MARKED..WHOLE_TOKEN).contains(&self.symbol)
    }
}

/// The endings that one output has needed.
#[derive(Clone)]
pub(crate) struct Endings {
    /// With no vocabulary, each byte counts as a token.
    vocabulary: Option<Vocabulary>,
    links: Vec<Link>,
    pub signatures: Signatures,
    /// The ending of the states with a signature, followed by a given tail.
    known: FxHashMap<(Signature, Ending), Ending>,
}

impl Endings {
    pub fn new(vocabulary: Option<Vocabulary>) -> Self {
        let links = vec![Link { symbol: WHOLE_TOKEN, next: Ending::EMPTY, tokens: 0 }];
        Self { vocabulary, links, signatures: Signatures::default(), known: FxHashMap::default() }
    }

    pub fn heap_bytes(&self) -> usize {
        size_of_val(self.links.as_slice()) + self.signatures.heap_bytes() + 24 * self.known.len()
    }

    /// The fewest tokens that write an ending.
    pub fn len(&self, ending: Ending) -> u32 {
        self.links[ending.0 as usize].tokens
    }

    /// The ending without its first byte or whole token, then without the first two, and so on. The last is empty.
    pub fn tails(&self, ending: Ending) -> impl Iterator<Item = Ending> {
        std::iter::successors(Some(ending), |&at| (at != Ending::EMPTY).then(|| self.links[at.0 as usize].next))
    }

    fn symbols(&self, ending: Ending) -> impl Iterator<Item = Link> {
        self.tails(ending).take_while(|&at| at != Ending::EMPTY).map(|at| self.links[at.0 as usize])
    }

    pub fn starts_with(&self, ending: Ending, text: &[u8]) -> bool {
        self.symbols(ending).map(Link::byte).take(text.len()).eq(text.iter().copied().map(Some))
    }

    /// The first of the fewest tokens that write an ending, and what is left after it.
    pub fn split_first(&self, ending: Ending) -> Option<(TokenId, Ending)> {
        let mut symbols = self.symbols(ending).peekable();
        let first = *symbols.peek()?;
        let Some(vocabulary) = self.vocabulary.as_ref().filter(|_| first.symbol < WHOLE_TOKEN) else {
            return Some((first.symbol.wrapping_sub(WHOLE_TOKEN), first.next));
        };
        let (mut node, mut best) = (vocabulary.usable().root(), None);
        for link in symbols {
            let Some(child) = link.byte().and_then(|byte| node.child(byte)) else { break };
            node = child;
            // Byte-fallback tokens have the lowest ids, and a model prefers the others.
            if let Some(&token) = node.tokens().last()
                && best.is_none_or(|(_, rest)| self.len(link.next) <= self.len(rest))
            {
                best = Some((token, link.next));
            }
        }
        let mut node = first.is_marked().then(|| vocabulary.markers());
        for link in self.symbols(ending) {
            node = node.filter(|_| link.is_marked()).and_then(|node| node.child(link.symbol as u8));
            let Some(node) = node else { break };
            if let Some(&token) = node.tokens().iter().find(|&&it| vocabulary.kind(it) == Some(TokenKind::Special))
                && best.is_none_or(|(_, rest)| self.len(link.next) <= self.len(rest))
            {
                best = Some((token, link.next));
            }
        }
        best
    }

    pub fn tokens(&self, ending: Ending) -> Vec<TokenId> {
        std::iter::successors(self.split_first(ending), |first| self.split_first(first.1)).map(|it| it.0).collect()
    }

    pub fn segments(&self, ending: Ending) -> Vec<Segment> {
        let mut segments = Vec::new();
        for link in self.symbols(ending) {
            match (link.byte(), link.is_marked(), segments.last_mut()) {
                (Some(byte), false, Some(Segment::Text(text))) | (Some(byte), true, Some(Segment::Marked(text))) => {
                    text.push(byte)
                }
                (Some(byte), is_marked, _) => segments.push(Segment::new(vec![byte], is_marked)),
                (None, ..) => segments.push(Segment::Token(link.symbol - WHOLE_TOKEN)),
            }
        }
        segments
    }

    fn prepend_symbol(&mut self, symbol: u32, next: Ending) -> Ending {
        let ending = Ending(self.links.len() as u32);
        self.links.push(Link { symbol, next, tokens: 0 });
        let tokens = self.split_first(ending).map_or(u32::MAX, |(_, rest)| self.len(rest).saturating_add(1));
        self.links[ending.0 as usize].tokens = tokens;
        ending
    }

    pub fn prepend_token(&mut self, token: TokenId, tail: Ending) -> Ending {
        self.prepend_symbol(WHOLE_TOKEN + token, tail)
    }

    pub fn known(&self, signature: Signature, tail: Ending) -> Option<Ending> {
        self.known.get(&(signature, tail)).copied()
    }

    /// The ending that has the `path`'s symbols and then `rest`. `rest` ends in `tail`, under which the endings of the
    /// states along the path are remembered.
    pub fn join(&mut self, store: &mut Store, mut path: EndingPath, rest: Ending, tail: Ending) -> Ending {
        store.output.work.charge(path.symbols.len());
        let mut ending = rest;
        loop {
            while let Some((_, signature)) = path.states.pop_if(|state| state.0 == path.symbols.len()) {
                self.known.insert((signature, tail), ending);
            }
            let Some(symbol) = path.symbols.pop() else { return ending };
            ending = self.prepend_symbol(symbol, ending);
        }
    }
}

/// The beginning of an ending, as a machine writes it from front to back.
#[derive(Default)]
pub(crate) struct EndingPath {
    symbols: Vec<u32>,
    /// The signatures of some of the states on the way, each with the number of symbols before it.
    states: Vec<(usize, Signature)>,
}

impl EndingPath {
    pub fn push_text(&mut self, text: &[u8], is_marked: bool) {
        self.symbols.extend(text.iter().map(|&byte| u32::from(byte) + if is_marked { MARKED } else { 0 }));
    }

    /// `is_fixed` tells that its text is a structural tag's own.
    pub fn push_segment(&mut self, segment: &Segment, is_fixed: bool) {
        match segment {
            Segment::Text(text) => self.push_text(text, is_fixed),
            Segment::Marked(text) => self.push_text(text, true),
            Segment::Token(token) => self.symbols.push(WHOLE_TOKEN + token),
        }
    }

    pub fn push_state(&mut self, signature: Signature) {
        self.states.push((self.symbols.len(), signature));
    }
}

impl Machine {
    /// A short ending for `state`, followed by `tail`. It depends on the state alone, not on what `endings` knows.
    /// Leaves the store as it was.
    pub fn ending(&self, store: &mut Store, state: &State, endings: &mut Endings, tail: Ending) -> Ending {
        self.ending_as(store, state, endings, tail, false)
    }

    /// [`Self::ending`]. If it `takes_markers`, the ending of a text is a [`Segment::Marked`].
    pub(super) fn ending_as(
        &self,
        store: &mut Store,
        state: &State,
        endings: &mut Endings,
        tail: Ending,
        takes_markers: bool,
    ) -> Ending {
        let mut path = EndingPath::default();
        let known = match (self, state) {
            (Self::Text(lexeme, alphabet), State::Text(state)) => {
                text_path(lexeme, alphabet, *state, endings, tail, &mut path, takes_markers)
            }
            (Self::Json(machine), State::Json(state)) => {
                json_path(machine, &mut store.output, state, endings, tail, &mut path)
            }
            (Self::Markup(machine), State::Markup(state)) => {
                store
                    .run(machine)
                    .finish(state)
                    .iter()
                    .for_each(|(text, is_delimiter)| path.push_text(text, *is_delimiter));
                None
            }
            (Self::Grammar(machine), State::Grammar(state)) => return machine.ending(store, state, endings, tail),
            _ => unreachable!("{FOREIGN_STATE}"),
        };
        endings.join(store, path, known.unwrap_or(tail), tail)
    }

    /// `None` if the state's ending depends on the text before it.
    pub fn signature(&self, store: &Store, state: &State, signatures: &mut Signatures) -> Option<Signature> {
        match (self, state) {
            (Self::Text(lexeme, _), State::Text(state)) => text_signature(lexeme, *state, signatures),
            (Self::Json(machine), State::Json(state)) => machine.view().signature(&store.output, state, signatures),
            (Self::Markup(machine), State::Markup(state)) => {
                machine.signature(&store.output, &store.markup, state, signatures)
            }
            (Self::Grammar(machine), State::Grammar(state)) => machine.signature(store, state, signatures),
            _ => unreachable!("{FOREIGN_STATE}"),
        }
    }
}

fn text_signature(lexeme: &TextLexeme, state: ReaderState, signatures: &mut Signatures) -> Option<Signature> {
    // The guide keeps its machines alive, so an address names a lexeme.
    let address = std::ptr::from_ref(lexeme).addr() as u64;
    signatures.intern(Subject::Text, &mut |Signatures { words, .. }| {
        words.extend([address, lexeme.automaton().state_number(state.at), state.decoder.number()]);
        Some(())
    })
}

/// Writes a text's ending into `path`, up to a state whose ending is known, and returns that ending.
fn text_path(
    lexeme: &TextLexeme,
    alphabet: &Alphabet,
    mut state: ReaderState,
    endings: &mut Endings,
    tail: Ending,
    path: &mut EndingPath,
    is_marked: bool,
) -> Option<Ending> {
    let mut char = Vec::new();
    while !lexeme.reader().accepts(state) {
        if state.at.length.is_multiple_of(LENGTH_STRIDE) {
            let signature = text_signature(lexeme, state, &mut endings.signatures)?;
            if let Some(known) = endings.known(signature, tail) {
                return Some(known);
            }
            path.push_state(signature);
        }
        char.clear();
        state = lexeme.write_towards_end(state, alphabet, &mut char)?;
        path.push_text(&char, is_marked);
    }
    None
}

/// Like [`text_path`], for JSON.
fn json_path(
    machine: &JsonMachine,
    store: &mut json::Store,
    state: &json::State,
    endings: &mut Endings,
    tail: Ending,
    path: &mut EndingPath,
) -> Option<Ending> {
    let (json, start, mut known) = (machine.view(), store.text.len(), None);
    let text = json.finish_until(store, state, &mut |store, state| {
        if let Some(signature) = json.signature(store, state, &mut endings.signatures) {
            known = endings.known(signature, tail);
            path.states.push((store.text.len() - start, signature));
        }
        known.is_some()
    });
    path.push_text(&text, false);
    known
}
