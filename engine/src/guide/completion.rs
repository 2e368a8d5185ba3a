//! A run of tokens that finishes the output, and how it changes with each token that is taken.
//!
//! Working out an ending takes time in proportion to its length. So a long completion is only repaired at its
//! beginning, wherever the machine finds a way to rejoin it.

use super::Guide;
use crate::json::Splice;
use crate::matcher::{Segment, State};
use crate::{TokenId, TokenKind};

/// The first search for a point at which to rejoin a completion looks at this many of its tokens.
const FIRST_WINDOW_TOKENS: usize = 8;
/// Each further search looks at this many times as many tokens.
const WINDOW_GROWTH: usize = 4;
/// A search looks at no more than the completion's length divided by this. A wider one would save no time.
const MAX_WINDOW_DIVISOR: usize = 8;

/// Tokens that take the output from the guide's state to acceptance, without an end token.
#[derive(Clone)]
pub(super) struct Completion {
    /// The tokens, last first, so that taking the next one is a pop.
    reversed: Vec<TokenId>,
    /// How many tokens at the end were tokenised in one go. Those before them come from repairs, whose seams can waste
    /// tokens.
    seamless: usize,
}

/// A completion, as its difference from the one before.
#[derive(Clone)]
pub(super) struct CompletionEdit {
    /// How many tokens at the end stay.
    kept: usize,
    /// The tokens that come before the kept ones.
    new: Vec<TokenId>,
}

impl CompletionEdit {
    pub fn len(&self) -> usize {
        self.kept + self.new.len()
    }
}

impl Completion {
    pub fn new(mut tokens: Vec<TokenId>) -> Self {
        tokens.reverse();
        Self { seamless: tokens.len(), reversed: tokens }
    }

    pub fn tokens(&self) -> impl Iterator<Item = TokenId> {
        self.reversed.iter().rev().copied()
    }

    pub fn next(&self) -> Option<TokenId> {
        self.reversed.last().copied()
    }

    pub fn apply(&mut self, edit: CompletionEdit) {
        self.seamless = if edit.kept == 0 { edit.new.len() } else { self.seamless.min(edit.kept) };
        self.reversed.truncate(edit.kept);
        self.reversed.extend(edit.new.into_iter().rev());
    }
}

impl Guide {
    /// A short ending for `state`, which the store is at.
    pub(super) fn ending(&mut self, state: &State) -> Vec<TokenId> {
        let segments = self.machine.finish(&mut self.store, state);
        self.spell(segments)
    }

    /// The fewest tokens that write an ending.
    pub(super) fn spell(&self, segments: Vec<Segment>) -> Vec<TokenId> {
        let mut tokens = Vec::new();
        for segment in segments {
            match segment {
                Segment::Text(text) => tokens.extend(self.vocabulary.usable().fewest_tokens(&text).unwrap_or_default()),
                Segment::Token(token) => tokens.push(token),
            }
        }
        tokens
    }

    /// What `completion` becomes after `token`, if that is allowed. Old seams are never why it has more than `room`
    /// tokens.
    pub(super) fn completion_after(
        &mut self,
        completion: &Completion,
        token: TokenId,
        room: usize,
    ) -> Option<CompletionEdit> {
        if completion.next() == Some(token) {
            return Some(CompletionEdit { kept: completion.reversed.len() - 1, new: Vec::new() });
        }
        self.repair(completion, token)
            .filter(|edit| edit.len() <= room || edit.kept <= completion.seamless)
            .or_else(|| Some(CompletionEdit { kept: 0, new: self.try_token(token, Self::ending)? }))
    }

    /// `completion` with a new beginning that follows `token`. `None` if it is too short for that to pay, or if the
    /// machine finds no way to rejoin it.
    fn repair(&mut self, completion: &Completion, token: TokenId) -> Option<CompletionEdit> {
        let max_window = completion.reversed.len() / MAX_WINDOW_DIVISOR;
        let is_text = matches!(self.state, State::Json(_)) && self.vocabulary.kind(token) == Some(TokenKind::Ordinary);
        (max_window >= FIRST_WINDOW_TOKENS && is_text && self.allows(token)).then_some(())?;
        let taken = self.vocabulary.bytes(token)?;
        let coming = || completion.tokens().filter_map(|token| self.vocabulary.bytes(token));
        let mut windows = std::iter::successors(Some(FIRST_WINDOW_TOKENS), |window| {
            Some(window * WINDOW_GROWTH).filter(|&next| next <= max_window)
        });
        let Splice { mut text, mut skipped } = windows.find_map(|window| {
            let known: Vec<u8> = coming().take(window).flatten().copied().collect();
            self.machine.splice_completion(&mut self.store, &self.state, &known, taken)
        })?;
        // The token in which the bypass ends is spelt again together with it.
        let mut kept = completion.reversed.len();
        for bytes in coming() {
            kept -= 1;
            if skipped < bytes.len() {
                text.extend(&bytes[skipped..]);
                break;
            }
            skipped -= bytes.len();
        }
        Some(CompletionEdit { kept, new: self.vocabulary.usable().fewest_tokens(&text)? })
    }
}
