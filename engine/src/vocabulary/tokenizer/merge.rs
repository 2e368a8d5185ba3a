//! Byte-pair encoding: start from single bytes or characters, and keep joining the best-ranked pair of neighbours.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use super::lookup::ExactLookup;
use super::{WordPart, character_len};
use crate::vocabulary::TokenId;
use crate::vocabulary::piece::PieceEncoding;
use crate::vocabulary::tokens::{Strings, Tokens};

/// Which pair is joined first.
pub(in crate::vocabulary) enum Ranking {
    /// The earliest in a list of merges, given as left and right pieces in turn. Other pairs are never joined.
    Pairs(Strings),
    /// The one that makes the token with the highest score, as in SentencePiece.
    Scores(Vec<f64>),
    /// The one that makes the token with the lowest id, as in tiktoken.
    Ids,
}

/// A [`Ranking`] as a table. The pair with the lowest rank is joined first.
enum Ranks {
    /// A merge is the token that it makes and the length of its left half, so merges are filed under their token:
    /// `merges[starts[token]..starts[token + 1]]`. That takes a quarter of the memory of a map from pairs.
    BySeam {
        starts: Vec<u32>,
        merges: Vec<Merge>,
    },
    ByToken(Vec<u32>),
}

#[derive(Clone, Copy, Default)]
struct Merge {
    left_len: u32,
    rank: u32,
}

/// The tables with which byte-pair encoding spells a word.
pub(super) struct Bpe {
    exact: ExactLookup,
    ranks: Ranks,
    starts_from_bytes: bool,
    whole_words_first: bool,
}

/// A run of the word that has been joined so far, stored at the index of its first byte.
#[derive(Clone, Copy, Default)]
struct Symbol {
    previous: usize,
    /// 0 where no symbol starts.
    end: usize,
}

impl Bpe {
    pub fn new(
        tokens: &Tokens,
        members: Vec<TokenId>,
        encoding: PieceEncoding,
        ranking: &Ranking,
        whole_words_first: bool,
    ) -> Self {
        let exact = ExactLookup::new(tokens, &members);
        let ranks = match ranking {
            Ranking::Pairs(pairs) => index_merges(tokens, &exact, encoding, pairs),
            Ranking::Scores(scores) => Ranks::ByToken(scores.iter().map(|&score| rank_of_score(score)).collect()),
            Ranking::Ids => Ranks::ByToken((0..tokens.len() as u32).collect()),
        };
        Self { exact, ranks, starts_from_bytes: encoding == PieceEncoding::ByteLevel, whole_words_first }
    }

    pub fn spell(&self, tokens: &Tokens, word: &[u8], parts: &mut Vec<WordPart>) {
        if (self.whole_words_first || word.len() == 1)
            && let Some(token) = self.exact.get(tokens, word)
        {
            return parts.push(WordPart::Token(token));
        }
        // Ordered by rank and then from the left. A pair goes stale when either half is joined to something else.
        let mut pairs = BinaryHeap::with_capacity(word.len());
        let pair = |start: usize, seam: usize, end: usize| {
            Some(Reverse((self.rank(tokens, &word[start..end], seam - start)?, start, seam, end)))
        };
        let mut symbols = SmallVec::<[Symbol; 32]>::from_elem(Symbol::default(), word.len());
        let (mut previous, mut start) = (0, 0);
        while start < word.len() {
            let end = start + if self.starts_from_bytes { 1 } else { character_len(&word[start..]) };
            symbols[start] = Symbol { previous, end };
            if start > 0 {
                pairs.extend(pair(previous, start, end));
            }
            (previous, start) = (start, end);
        }
        while let Some(Reverse((_, start, seam, end))) = pairs.pop() {
            if symbols[start].end != seam || symbols[seam].end != end {
                continue;
            }
            symbols[start].end = end;
            symbols[seam].end = 0;
            if start > 0 {
                pairs.extend(pair(symbols[start].previous, start, end));
            }
            if let Some(next) = symbols.get_mut(end) {
                next.previous = start;
                pairs.extend(pair(start, end, next.end));
            }
        }
        for (start, symbol) in symbols.iter().enumerate().filter(|(_, symbol)| symbol.end != 0) {
            let bytes = &word[start..symbol.end];
            match self.exact.get(tokens, bytes) {
                Some(token) => parts.push(WordPart::Token(token)),
                None => parts.extend(bytes.iter().copied().map(WordPart::Byte)),
            }
        }
    }

    fn rank(&self, tokens: &Tokens, joined: &[u8], left_len: usize) -> Option<u32> {
        let token = self.exact.get(tokens, joined)? as usize;
        match &self.ranks {
            Ranks::ByToken(ranks) => Some(ranks[token]),
            Ranks::BySeam { starts, merges } => {
                let merges = &merges[starts[token] as usize..starts[token + 1] as usize];
                merges.iter().find(|merge| merge.left_len as usize == left_len).map(|merge| merge.rank)
            }
        }
    }
}

/// Turns a list of merges into [`Ranks::BySeam`]. A merge that makes no token is left out.
fn index_merges(tokens: &Tokens, exact: &ExactLookup, encoding: PieceEncoding, pairs: &Strings) -> Ranks {
    let (mut joined, mut right) = (Vec::new(), Vec::new());
    let mut found = Vec::with_capacity(pairs.len() / 2);
    let mut starts = vec![0; tokens.len() + 1];
    for rank in 0..pairs.len() / 2 {
        encoding.decode(pairs.get(2 * rank), &mut joined);
        encoding.decode(pairs.get(2 * rank + 1), &mut right);
        let merge = Merge { left_len: joined.len() as u32, rank: rank as u32 };
        joined.extend_from_slice(&right);
        if let Some(token) = exact.get(tokens, &joined) {
            starts[token as usize] += 1;
            found.push((token, merge));
        }
    }
    // A counting sort: each count becomes the end of its token's range, and filling from the back leaves its start.
    for token in 1..starts.len() {
        starts[token] += starts[token - 1];
    }
    let mut merges = vec![Merge::default(); found.len()];
    for (token, merge) in found.into_iter().rev() {
        starts[token as usize] -= 1;
        merges[starts[token as usize] as usize] = merge;
    }
    Ranks::BySeam { starts, merges }
}

/// A rank that is lower for a higher score, and equal for equal scores.
fn rank_of_score(score: f64) -> u32 {
    // Adding zero turns -0 into 0. The bits of a negative float grow as it falls; those of a positive one as it rises.
    let bits = (score as f32 + 0.0).to_bits();
    if bits >> 31 == 1 { bits } else { bits ^ (u32::MAX >> 1) }
}
