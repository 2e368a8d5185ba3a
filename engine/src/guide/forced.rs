//! Forced tokens: where only one continuation exists, the model need not be asked.

use super::Guide;
use crate::matcher::State;
use crate::vocabulary::trie::TrieNode;
use crate::{TokenId, TokenKind};

/// The most bytes that one call of [`Guide::forced_tokens`] forces.
const MAX_FORCED_BYTES: usize = 4096;
/// The most earlier tokens that are tokenised again with the forced text, since they can decide where it is split.
const MAX_CONTEXT_TOKENS: usize = 4;

impl Guide {
    /// Tokens that have to come next, cut as the model's tokenizer would cut them. They stop short of any place that a
    /// longer allowed token could span, so the model never sees a split that it would not have made, and of any place
    /// where a bound may be what leaves one way on, so that a [cut](Guide::cut_by) can be seen. They fit the budget.
    /// Does not advance.
    pub fn forced_tokens(&mut self) -> Vec<TokenId> {
        if self.has_ended() {
            return Vec::new();
        }
        let (mark, start) = (self.store.mark(), self.store.output.text.len());
        let (end, special) = self.read_forced_bytes();
        let text = self.store.output.text[start..].to_vec();
        let open = self.first_open_offset(&text, &end);
        self.store.truncate(mark);

        let mut tokens = self.tokenize_in_context(&text);
        let mut spelt = 0;
        tokens.retain(|&token| {
            spelt += self.vocabulary.bytes(token).map_or(0, <[u8]>::len);
            spelt <= open
        });
        tokens.extend(special.filter(|_| spelt == text.len()));
        let fitting = self.check_draft(&tokens);
        tokens.truncate(fitting);
        tokens
    }

    /// Bytes that have to come next, for a caller that tokenises them itself. They may stop inside a character. Like
    /// [`Guide::forced_tokens`], they stop where a bound may be what leaves one way on. Does not advance.
    pub fn forced_bytes(&mut self) -> Vec<u8> {
        let (mark, start) = (self.store.mark(), self.store.output.text.len());
        if !self.has_ended() {
            self.read_forced_bytes();
        }
        let text = self.store.output.text[start..].to_vec();
        self.store.truncate(mark);
        text
    }

    /// Reads the bytes that have no alternative. Also gives the special token after them, if that has none either.
    fn read_forced_bytes(&mut self) -> (State, Option<TokenId>) {
        let mut state = self.state;
        for count in 0..MAX_FORCED_BYTES {
            if self.machine.accepts(&self.store, &state) {
                break;
            }
            match (&self.viable_bytes(&state, 2)[..], &self.machine.whole_tokens(&mut self.store, &state)[..]) {
                (&[byte], []) if self.bound_may_force(&state, byte, count == 0) => break,
                (&[byte], []) => state = self.machine.read(&mut self.store, &state, &[byte]).unwrap_or(state),
                ([], &[special]) => return (state, Some(special)),
                _ => break,
            }
        }
        (state, None)
    }

    /// The first offset in `text` at which an allowed token could start and run past its end, where the state is `end`.
    fn first_open_offset(&mut self, text: &[u8], end: &State) -> usize {
        let vocabulary = self.vocabulary.clone();
        let root = vocabulary.usable().root();
        let mut offsets = text.len().saturating_sub(root.height() as usize)..text.len();
        let spans = |offset: &usize| {
            text[*offset..]
                .iter()
                .try_fold(root, |node, &byte| node.child(byte))
                .is_some_and(|node| self.goes_on(end, node))
        };
        offsets.find(spans).unwrap_or(text.len())
    }

    /// Whether some token below the trie's `node` stays viable from `state` to its end.
    fn goes_on(&mut self, state: &State, node: TrieNode<'_>) -> bool {
        node.children(self.machine.next_bytes(&self.store, state)).any(|(byte, child)| {
            let mark = self.store.mark();
            let next = self.machine.read(&mut self.store, state, &[byte]);
            let found = next.is_ok_and(|next| !child.tokens().is_empty() || self.goes_on(&next, child));
            self.store.truncate(mark);
            found
        })
    }

    /// The tokens that the tokenizer would give `text` after the output so far.
    fn tokenize_in_context(&self, text: &[u8]) -> Vec<TokenId> {
        if text.is_empty() {
            return Vec::new();
        }
        let is_ordinary = |token: &&TokenId| self.vocabulary.kind(**token) == Some(TokenKind::Ordinary);
        let count = self.tokens.iter().rev().take(MAX_CONTEXT_TOKENS).take_while(is_ordinary).count();
        // The model may have cut its last tokens otherwise than the tokenizer does; then less context is used.
        let with_context = |count: usize| {
            let first = self.tokens.len() - count;
            let start = self.history.get(first).map_or(self.store.output.text.len(), |entry| entry.1.text_len());
            let tokens = self.vocabulary.tokenize(&[&self.store.output.text[start..], text].concat()).ok()?;
            tokens.strip_prefix(&self.tokens[first..]).map(<[TokenId]>::to_vec)
        };
        (0..=count).rev().find_map(with_context).unwrap_or_default()
    }
}
