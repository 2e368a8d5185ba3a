//! Special tokens where a structural tag writes their names.
//!
//! A tag is text, and one vocabulary spells its `<tool_call>` in ordinary tokens while another has a special token of
//! that name. So a special token is read as the bytes of its name, but only by the terminals that
//! [take markers](super::terminal::Terminal::takes_markers): the tag's fixed texts, and never free text or a value. A
//! name may span several such terminals.

use super::recogniser::Recogniser;
use super::state::State;
use crate::matcher::Store;
use crate::vocabulary::trie::TrieNode;
use crate::{TokenId, TokenKind, Vocabulary};

impl Recogniser {
    /// Reads a special token by its name, which is added to the store's text. An end token has to finish the output.
    pub fn step_marker(&self, store: &mut Store, state: &State, token: TokenId) -> Option<State> {
        let vocabulary = self.marker_vocabulary.as_ref()?;
        let name = vocabulary.bytes(token).filter(|_| vocabulary.is_marker(token))?;
        let mark = store.mark();
        let next = name.iter().try_fold(*state, |state, &byte| self.step_name(store, &state, byte));
        let next = next.filter(|next| self.may_take(store, next, vocabulary, token));
        if next.is_none() {
            store.truncate(mark);
        }
        next
    }

    /// Calls `found` with the tokens that [`Self::step_marker`] takes.
    pub fn markers(&self, store: &mut Store, state: &State, found: &mut dyn FnMut(&[TokenId])) {
        let Some(vocabulary) = &self.marker_vocabulary else { return };
        let (root, threads) = (vocabulary.markers(), &store.grammar.threads[state.threads.range()]);
        // In free text no fixed text has begun, and then the context alone decides.
        let is_cached = threads.iter().all(|thread| !self.terminal(thread.terminal).takes_markers);
        if let Some(tokens) = store.grammar.chart(state).cached_walk(root.key(), state.ready).filter(|_| is_cached) {
            return found(tokens);
        }
        let mut tokens = Vec::new();
        self.find_markers(store, state, root, vocabulary, &mut tokens);
        found(&tokens);
        if is_cached && !store.output.work.is_over_limit() {
            store.grammar.charts[state.chart as usize].cache_walk(root.key(), state.ready, tokens);
        }
    }

    fn find_markers(
        &self,
        store: &mut Store,
        state: &State,
        node: TrieNode<'_>,
        vocabulary: &Vocabulary,
        tokens: &mut Vec<TokenId>,
    ) {
        for (byte, child) in node.children(self.next_bytes(store, state)) {
            let mark = store.mark();
            if let Some(next) = self.step_name(store, state, byte) {
                tokens.extend(child.tokens().iter().filter(|&&token| self.may_take(store, &next, vocabulary, token)));
                self.find_markers(store, &next, child, vocabulary, tokens);
            }
            store.truncate(mark);
        }
    }

    fn step_name(&self, store: &mut Store, state: &State, byte: u8) -> Option<State> {
        store.output.text.push(byte);
        store.is_in_marker = true;
        let next = self.step(store, state, byte);
        store.is_in_marker = false;
        next
    }

    /// Whether `token`, whose name has led to `state`, leaves the output completable.
    fn may_take(&self, store: &Store, state: &State, vocabulary: &Vocabulary, token: TokenId) -> bool {
        vocabulary.kind(token) == Some(TokenKind::Special) || self.accepts(store, state)
    }
}
