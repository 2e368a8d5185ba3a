//! The Unigram model: of all the spellings of a word, the one whose scores add up highest.

use super::lookup::PrefixLookup;
use super::{WordPart, character_len};
use crate::vocabulary::TokenId;
use crate::vocabulary::tokens::Tokens;

/// SentencePiece scores a character that has no token this far below the worst token.
const UNKNOWN_PENALTY: f64 = 10.0;

pub(super) struct Unigram {
    prefixes: PrefixLookup,
    scores: Vec<f64>,
    unknown_score: f64,
}

/// The last step of the best spelling of a prefix of the word.
#[derive(Clone, Copy)]
struct Step {
    total: f64,
    start: usize,
    token: Option<TokenId>,
}

impl Unigram {
    pub fn new(tokens: &Tokens, mut members: Vec<TokenId>, scores: &[f64]) -> Self {
        members.retain(|&token| (token as usize) < scores.len());
        let unknown_score = scores.iter().copied().fold(0.0, f64::min) - UNKNOWN_PENALTY;
        Self { prefixes: PrefixLookup::new(tokens, members), scores: scores.to_vec(), unknown_score }
    }

    pub fn spell(&self, tokens: &Tokens, word: &[u8], parts: &mut Vec<WordPart>) {
        let mut best: Vec<Option<Step>> = vec![None; word.len() + 1];
        let mut start = 0;
        while start < word.len() {
            let so_far = best[start].map_or(0.0, |step| step.total);
            let mut offer = |length: usize, score: f64, token| {
                let (total, best) = (so_far + score, &mut best[start + length]);
                if best.is_none_or(|step| total > step.total) {
                    *best = Some(Step { total, start, token });
                }
            };
            let character = character_len(&word[start..]);
            let mut is_known = false;
            for token in self.prefixes.of(tokens, &word[start..]) {
                let length = tokens.bytes(token).len();
                is_known |= length == character;
                offer(length, self.scores[token as usize], Some(token));
            }
            if !is_known {
                offer(character, self.unknown_score, None);
            }
            start += character;
        }
        let (first, mut end) = (parts.len(), word.len());
        while let Some(step) = best[end] {
            match step.token {
                Some(token) => parts.push(WordPart::Token(token)),
                None => parts.extend(word[step.start..end].iter().rev().copied().map(WordPart::Byte)),
            }
            end = step.start;
        }
        parts[first..].reverse();
    }
}
