//! Text to tokens, as the model's own tokenizer would cut it.
//!
//! Masks do not need this: they allow every spelling. Forced tokens do, since a model that is fed a spelling which it
//! never saw in training writes worse. The stages are those of Hugging Face's `tokenizers`, less the ones that change
//! the text: take out added tokens, cut the rest into words (`split`), and spell each word (`merge` or `unigram`).
//! All of it works on the tokens' real bytes, so one implementation serves every encoding.

mod lookup;
mod merge;
mod pattern;
mod split;
mod unigram;

use std::sync::OnceLock;

use self::lookup::PrefixLookup;
use self::merge::Bpe;
pub(super) use self::merge::Ranking;
#[cfg(test)]
pub(super) use self::pattern::SplitRegex;
use self::split::PreTokenizer;
pub(super) use self::split::{GPT2_WORDS, Split, SplitBehavior};
use self::unigram::Unigram;
use super::piece::PieceEncoding;
use super::tokens::Tokens;
use super::{TokenId, TokenKind, VocabularyError, VocabularyErrorKind};

/// What a file says about tokenising, kept as it was read until a text has to be tokenised.
#[derive(Default)]
pub(super) struct TokenizerConfig {
    /// Added tokens, which are found in the text before it is cut into words.
    pub added_tokens: Vec<TokenId>,
    /// Tokens such as `<0x0A>`, in ascending order. They spell only what no other token can.
    pub byte_tokens: Vec<TokenId>,
    pub splits: Vec<Split>,
    pub method: Method,
}

/// How a word is spelt.
#[derive(Default)]
pub(super) enum Method {
    #[default]
    LongestMatch,
    /// Byte-pair encoding.
    Bpe { encoding: PieceEncoding, ranking: Ranking, whole_words_first: bool },
    /// The run of tokens with the highest total score.
    Unigram { scores: Vec<f64> },
}

/// A [`TokenizerConfig`] made into tables.
pub(super) struct Tokenizer {
    added_tokens: PrefixLookup,
    pre_tokenizer: PreTokenizer,
    model: Option<WordModel>,
    byte_tokens: Box<[Option<TokenId>; 256]>,
    all_tokens: OnceLock<PrefixLookup>,
}

enum WordModel {
    Bpe(Bpe),
    Unigram(Unigram),
}

impl Tokenizer {
    pub fn new(tokens: &Tokens, config: &TokenizerConfig) -> Self {
        let ordinary =
            |list: &[TokenId]| -> Vec<_> { list.iter().copied().filter(|&token| tokens.is_ordinary(token)).collect() };
        let word_tokens = || {
            tokens
                .of_kind(TokenKind::Ordinary)
                .filter(|token| config.byte_tokens.binary_search(token).is_err())
                .collect()
        };
        let mut byte_tokens = Box::new([None; 256]);
        for token in ordinary(&config.byte_tokens) {
            byte_tokens[usize::from(tokens.bytes(token)[0])] = Some(token);
        }
        Self {
            added_tokens: PrefixLookup::new(tokens, ordinary(&config.added_tokens)),
            pre_tokenizer: PreTokenizer::new(&config.splits),
            model: match &config.method {
                Method::LongestMatch => None,
                Method::Bpe { encoding, ranking, whole_words_first } => {
                    Some(WordModel::Bpe(Bpe::new(tokens, word_tokens(), *encoding, ranking, *whole_words_first)))
                }
                Method::Unigram { scores } => Some(WordModel::Unigram(Unigram::new(tokens, word_tokens(), scores))),
            },
            byte_tokens,
            all_tokens: OnceLock::new(),
        }
    }

    pub fn tokenize(&self, tokens: &Tokens, text: &[u8]) -> Result<Vec<TokenId>, VocabularyError> {
        match self.as_the_model_does(tokens, text) {
            Some(run) => Ok(run),
            None => self.by_longest_match(tokens, text),
        }
    }

    fn as_the_model_does(&self, tokens: &Tokens, mut text: &[u8]) -> Option<Vec<TokenId>> {
        let model = self.model.as_ref()?;
        let (mut run, mut parts) = (Vec::new(), Vec::new());
        while !text.is_empty() {
            let whole = (0..text.len()).find_map(|at| Some((at, self.added_tokens.of(tokens, &text[at..]).last()?)));
            let (before, rest) = text.split_at(whole.map_or(text.len(), |(at, _)| at));
            for word in self.pre_tokenizer.words(before) {
                match model {
                    WordModel::Bpe(bpe) => bpe.spell(tokens, word, &mut parts),
                    WordModel::Unigram(unigram) => unigram.spell(tokens, word, &mut parts),
                }
            }
            for part in parts.drain(..) {
                match part {
                    WordPart::Token(token) => run.push(token),
                    WordPart::Byte(byte) => run.push(self.byte_tokens[usize::from(byte)]?),
                }
            }
            run.extend(whole.map(|(_, token)| token));
            text = &rest[whole.map_or(0, |(_, token)| tokens.bytes(token).len())..];
        }
        Some(run)
    }

    /// Takes the longest token after which the rest can still be spelt.
    fn by_longest_match(&self, tokens: &Tokens, text: &[u8]) -> Result<Vec<TokenId>, VocabularyError> {
        let all =
            self.all_tokens.get_or_init(|| PrefixLookup::new(tokens, tokens.of_kind(TokenKind::Ordinary).collect()));
        let length = |token| tokens.bytes(token).len();
        let mut dead_end = vec![false; text.len() + 1];
        let (mut run, mut at, mut furthest) = (Vec::new(), 0, 0);
        while at < text.len() {
            furthest = furthest.max(at);
            if let Some(token) = all.of(tokens, &text[at..]).filter(|&token| !dead_end[at + length(token)]).last() {
                run.push(token);
                at += length(token);
            } else if let Some(token) = run.pop() {
                dead_end[at] = true;
                at -= length(token);
            } else {
                let message = format!(
                    "the vocabulary cannot spell this text: no token fits at byte {furthest} (0x{:02X})",
                    text[furthest]
                );
                return Err(VocabularyError::new(VocabularyErrorKind::Unspellable, message));
            }
        }
        Ok(run)
    }
}

/// A part of a spelt word.
enum WordPart {
    Token(TokenId),
    /// A byte that is left to the byte tokens.
    Byte(u8),
}

/// The length of the first character of `text`, which is not empty; 1 if it starts with invalid UTF-8.
fn character_len(text: &[u8]) -> usize {
    let length = text[0].leading_ones() as usize;
    if length > 1 && text.get(..length).is_some_and(|bytes| str::from_utf8(bytes).is_ok()) { length } else { 1 }
}
