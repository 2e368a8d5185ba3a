//! Terminals of at most so many tokens. The machines read bytes, so their threads are counted after each token.

use smallvec::SmallVec;

use super::recogniser::Recogniser;
use super::state::{Progress, State, Thread};
use super::terminal::Leaf;
use crate::automata::decode::Decoder;
use crate::automata::dfa::UNBOUNDED;
use crate::matcher::{self, Machine, Store};
use crate::util::span::Span;

impl Recogniser {
    /// `state` once a token has ended there. A terminal that has used up its tokens keeps just the characters that it
    /// needs to end, so it stays viable, and its ending stays what it was.
    pub fn after_token(&self, store: &mut Store, state: State) -> State {
        if !self.has_token_limits {
            return state;
        }
        let mut threads = SmallVec::<[Thread; 8]>::new();
        for index in state.threads.range() {
            let mut thread = store.grammar.threads[index];
            let limit = self.leaf(thread.terminal).and_then(|leaf| leaf.max_tokens());
            match (self.terminal(thread.terminal).machine(), store.grammar.state_of(&thread), limit) {
                (Some(Machine::Grammar(inner)), Some(matcher::State::Grammar(at)), _) => {
                    let at = inner.after_token(store, at);
                    thread.progress = Progress::Nested(store.grammar.states.len() as u32);
                    store.grammar.states.push(matcher::State::Grammar(at));
                }
                (Some(Machine::Text(lexeme, _)), Some(matcher::State::Text(mut at)), Some(limit)) => {
                    thread.tokens += 1;
                    if thread.tokens >= limit {
                        let automaton = lexeme.automaton();
                        let moves = automaton.moves_among(at.at, at.decoder.candidates());
                        let needed = match at.decoder {
                            Decoder::Idle => automaton.remaining(at.at),
                            _ => moves.filter_map(|(_, next)| Some(automaton.remaining(next)? + 1)).min(),
                        };
                        // The state's context has what follows a terminal that can end. A grammar's own is kept with no
                        // room left, so that an explanation can name its limit.
                        let is_kept =
                            matches!(self.leaf(thread.terminal), Some(Leaf::Limited(..))) && automaton.max != UNBOUNDED;
                        if needed == Some(0) && !is_kept {
                            continue;
                        }
                        at.at.length = automaton.max - needed.unwrap_or(0);
                        thread.progress = Progress::Text(at);
                    }
                }
                _ => {}
            }
            threads.push(thread);
        }
        let start = store.grammar.threads.len();
        store.grammar.threads.extend_from_slice(&threads);
        State { threads: Span::since(start, &store.grammar.threads).unwrap_or_default(), ..state }
    }
}
