//! A run of tokens that finishes the output, and how it changes with each token that is taken.
//!
//! Working out an ending takes as long as all that is still owed. So a long completion is only mended at its beginning,
//! wherever the machine finds a way back onto it.

use super::Guide;
use crate::json::Bypass;
use crate::matcher::{Piece, State};
use crate::{TokenId, TokenKind};

/// So many tokens of a completion are searched first for a place to rejoin it.
const NEAREST: usize = 8;
/// Each further search is so many times as wide.
const WIDENING: usize = 4;
/// A search through more than one in so many tokens of the completion would save no time.
const FARTHEST_SHARE: usize = 8;

#[derive(Clone)]
pub(super) struct Completion {
    /// Last token first.
    reversed: Vec<TokenId>,
    /// How many tokens at the end were spelt in one piece. Those before them have seams, which can waste tokens.
    seamless: usize,
}

/// A completion, told by how it differs from the one before.
#[derive(Clone)]
pub(super) struct Change {
    /// How many tokens at the end stay.
    kept: usize,
    /// What comes before them.
    new: Vec<TokenId>,
}

impl Change {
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

    pub fn apply(&mut self, change: Change) {
        self.seamless = if change.kept == 0 { change.new.len() } else { self.seamless.min(change.kept) };
        self.reversed.truncate(change.kept);
        self.reversed.extend(change.new.into_iter().rev());
    }
}

impl Guide {
    /// A short ending for `state`, which the store is at.
    pub(super) fn ending(&mut self, state: &State) -> Vec<TokenId> {
        let pieces = self.machine.finish(&mut self.store, state);
        self.spell(pieces)
    }

    pub(super) fn spell(&self, pieces: Vec<Piece>) -> Vec<TokenId> {
        let mut tokens = Vec::new();
        for piece in pieces {
            match piece {
                Piece::Text(text) => tokens.extend(self.vocabulary.usable().fewest_tokens(&text).unwrap_or_default()),
                Piece::Token(token) => tokens.push(token),
            }
        }
        tokens
    }

    /// What `completion` becomes after `token`, if that is allowed. Old seams are never why it has more than `room` tokens.
    pub(super) fn completion_after(&mut self, completion: &Completion, token: TokenId, room: usize) -> Option<Change> {
        if completion.next() == Some(token) {
            return Some(Change { kept: completion.reversed.len() - 1, new: Vec::new() });
        }
        self.mend(completion, token)
            .filter(|change| change.len() <= room || change.kept <= completion.seamless)
            .or_else(|| Some(Change { kept: 0, new: self.try_token(token, Self::ending)? }))
    }

    fn mend(&mut self, completion: &Completion, token: TokenId) -> Option<Change> {
        let farthest = completion.reversed.len() / FARTHEST_SHARE;
        let is_text = matches!(self.state, State::Json(_)) && self.vocabulary.kind(token) == Some(TokenKind::Ordinary);
        (farthest >= NEAREST && is_text && self.allows(token)).then_some(())?;
        let taken = self.vocabulary.bytes(token)?;
        let coming = || completion.tokens().filter_map(|token| self.vocabulary.bytes(token));
        let mut reaches =
            std::iter::successors(Some(NEAREST), |reach| Some(reach * WIDENING).filter(|&next| next <= farthest));
        let Bypass { mut text, mut skipped } = reaches.find_map(|reach| {
            let known: Vec<u8> = coming().take(reach).flatten().copied().collect();
            self.machine.rejoin(&mut self.store, &self.state, &known, taken)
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
        Some(Change { kept, new: self.vocabulary.usable().fewest_tokens(&text)? })
    }
}
