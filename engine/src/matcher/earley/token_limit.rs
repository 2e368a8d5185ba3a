//! Free text of at most so many tokens. The machines read bytes, so its threads are counted after each token.

use smallvec::SmallVec;

use super::recogniser::Recogniser;
use super::state::{Progress, State, Thread};
use crate::automata::decode::Decoder;
use crate::matcher::{self, Machine, Store};
use crate::util::span::Span;

impl Recogniser {
    /// `state` once a token has ended there. Text that has used up its tokens can only finish its last character.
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
                        // Such text can end after any character, so the state's context has what follows it.
                        if at.decoder == Decoder::Idle {
                            continue;
                        }
                        at.at.length = lexeme.automaton().max - 1;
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
