//! The bytes that leave a state as it is. In free text and in a think block, nearly all do.

use super::chart::EMPTY_CONTEXT;
use super::recogniser::Recogniser;
use super::state::{Progress, State};
use crate::automata::decode::Decoder;
use crate::automata::dfa::{LAST_CHAR, UNBOUNDED};
use crate::automata::reader::{Encoding, Reader, ReaderState};
use crate::matcher::{self, Machine, Store};
use crate::util::bits::ByteSet;

impl Recogniser {
    /// If `state` is in the middle of some prose, the *steady bytes*: an ordinary token of these alone, and of whole
    /// characters, leads to the same state again.
    #[inline]
    pub fn steady_bytes(&self, store: &mut Store, state: &State) -> Option<ByteSet> {
        // Nearly all states fail this test, and so cost little.
        let thread = store.grammar.threads[state.threads.range()].first()?;
        match (self.terminal(thread.terminal).machine()?, thread.progress) {
            (Machine::Text(lexeme, _), Progress::Text(ReaderState { at, .. })) => {
                (lexeme.automaton().dfa.next(at.state, ' '.into()) == Some(at.state)).then_some(())?;
            }
            (Machine::Grammar(_), _) => {}
            _ => return None,
        }
        (!store.grammar.chart(state).first(state.ready).contains(b' ')).then_some(())?;
        let mut bytes = self.steady_for_bytes(store, state)?;
        // A token that is also read as a whole leads elsewhere too.
        store.try_out(|store| {
            self.each_token_set(store, state, &mut |tokens| bytes = bytes.without(tokens.ordinary_starts()));
        });
        bytes.contains(b' ').then_some(bytes)
    }

    fn steady_for_bytes(&self, store: &mut Store, state: &State) -> Option<ByteSet> {
        let (mut bytes, mut ready) = (ByteSet::ALL, EMPTY_CONTEXT);
        for index in state.threads.range() {
            let thread = store.grammar.threads[index];
            let (machine, at) = (self.terminal(thread.terminal).machine()?, store.grammar.state_of(&thread)?);
            bytes = bytes.intersection(match (machine, &at) {
                _ if self.leaf(thread.terminal)?.max_tokens().is_some() => return None,
                (Machine::Text(lexeme, _), matcher::State::Text(at)) => looping_bytes(lexeme.reader(), *at)?,
                (Machine::Grammar(inner), matcher::State::Grammar(at)) => inner.steady_for_bytes(store, at)?,
                _ => return None,
            });
            if machine.accepts(store, &at) {
                ready = store.grammar.charts[state.chart as usize].union(&self.table, ready, thread.then);
            }
        }
        let is_steady = ready == state.ready && !state.threads.range().is_empty();
        is_steady.then(|| bytes.without(*store.grammar.chart(state).first(ready)))
    }
}

/// The bytes of the characters that lead from `state` to itself. Those beyond ASCII count only if all of them do.
fn looping_bytes(reader: Reader<'_>, ReaderState { at, decoder }: ReaderState) -> Option<ByteSet> {
    let automaton = reader.automaton;
    let is_uncounted = automaton.max == UNBOUNDED && at.length >= automaton.min;
    (is_uncounted && decoder == Decoder::Idle && reader.encoding == Encoding::Utf8).then_some(())?;
    let (mut bytes, mut non_ascii) = (ByteSet::EMPTY, 0);
    for edge in automaton.dfa.edges(at.state).iter().filter(|edge| edge.to == at.state) {
        if edge.lo < 0x80 {
            bytes.insert_range(edge.lo as u8, edge.hi.min(0x7F) as u8);
        }
        non_ascii += (edge.hi + 1).saturating_sub(edge.lo.max(0x80));
    }
    // The surrogates are no characters.
    if non_ascii == LAST_CHAR + 1 - 0x80 - 0x800 {
        bytes.insert_range(0x80, 0xFF);
    }
    Some(bytes)
}
