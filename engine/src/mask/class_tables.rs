//! Masks of the tokens with a simple property, from which the slicer puts masks together word by word.
//!
//! The properties are those of a token's *stem*: the token without its leading space. Half of all tokens have one, and
//! it is the character after it that tells them apart.

use std::ops::Range;
use std::sync::Arc;

use super::token_set::{TokenSet, set_bit};
use super::words;
use crate::TokenId;
use crate::automata::decode::{Decoded, Decoder};
use crate::automata::dfa::LAST_CHAR;
use crate::util::bits::ByteSet;
use crate::util::memo::Identity;
use crate::util::memory::Pool;

pub(super) const ASCII: ByteSet = ByteSet::range(0, 0x7F);
/// The tables serve the trie nodes up to this deep.
pub(super) const MAX_PREFIX_BYTES: usize = 2;
/// Sets of characters that patterns often take whole, and whose tokens are many.
const GROUPS: [ByteSet; 2] = [ByteSet::range(b'a', b'z'), ByteSet::range(b'A', b'Z')];
const ALL_WIDE: [(u32, u32); 1] = [(0x80, LAST_CHAR)];

/// Where in a stem a character stands.
#[derive(Clone, Copy, Hash)]
pub(super) enum Position {
    First,
    Later,
}

/// The precomputed masks of one vocabulary. They hold only the tokens that are UTF-8, or a beginning of it. An
/// unfinished last character counts as the least one that it can become.
pub(super) struct ClassTables {
    /// Entry `n` has the tokens whose stem has at most `n` characters, and counts the others. The last entry has all.
    by_length: Vec<(Arc<[u32]>, u32)>,
    by_position: [TokensByChar; 2],
    /// The tokens whose stem is not the whole token.
    pub spaced: Box<[u32]>,
    /// The tokens with a backslash that may start an escape. Where it does, the tables say nothing of them.
    pub escaped: Vec<TokenId>,
    /// The tokens that stop inside a character.
    pub unfinished: Vec<TokenId>,
    identity: Identity,
}

/// For each character, the tokens that have it at some [`Position`]. *Wide* characters are those beyond ASCII.
struct TokensByChar {
    /// By ASCII character, with the number of tokens.
    ascii: Vec<(TokenSet, u32)>,
    /// By index in [`GROUPS`].
    groups: [Box<[u32]>; 2],
    any_wide: Box<[u32]>,
    /// Each wide character that occurs, in order, with the start of its tokens in `wide_tokens`.
    wide_chars: Vec<(u32, u32)>,
    wide_tokens: Vec<TokenId>,
}

impl ClassTables {
    pub fn new(tokens: &[(&[u8], TokenId)], words: usize) -> Self {
        let (mut spaced, mut escaped, mut unfinished) = (vec![0; words], Vec::new(), Vec::new());
        let mut by_length: Vec<Vec<TokenId>> = vec![Vec::new()];
        let mut ascii = [(); 2].map(|()| vec![vec![0; words]; 0x80]);
        let (mut wide, mut chars) = ([Vec::new(), Vec::new()], Vec::new());
        for &(bytes, token) in tokens {
            let stem = bytes.strip_prefix(b" ").filter(|stem| !stem.is_empty()).unwrap_or(bytes);
            let Some(decoder) = decode(stem, &mut chars) else { continue };
            for (index, &char) in chars.iter().enumerate() {
                match ascii[index.min(1)].get_mut(char as usize) {
                    Some(mask) => set_bit(mask, token),
                    None => wide[index.min(1)].push((char, token)),
                }
            }
            by_length.resize(by_length.len().max(chars.len() + 1), Vec::new());
            by_length[chars.len()].push(token);
            words::set(&mut spaced, token, stem.len() < bytes.len());
            escaped.extend((stem.contains(&b'\\') && may_have_escape(bytes)).then_some(token));
            unfinished.extend((decoder != Decoder::Idle).then_some(token));
        }
        let (mut mask, mut longer) =
            (Arc::<[u32]>::from(vec![0; words]), by_length.iter().map(Vec::len).sum::<usize>());
        let by_length = by_length.iter().map(|tokens| {
            if !tokens.is_empty() {
                let mask = Arc::make_mut(&mut mask);
                tokens.iter().for_each(|&token| set_bit(mask, token));
            }
            longer -= tokens.len();
            (mask.clone(), longer as u32)
        });
        Self {
            by_length: by_length.collect(),
            by_position: [0, 1].map(|position| TokensByChar::new(&ascii[position], &wide[position])),
            spaced: spaced.into(),
            escaped,
            unfinished,
            identity: Identity::fresh(),
        }
    }

    pub fn identity(&self) -> Identity {
        self.identity
    }

    fn length_entry(&self, chars: u32) -> &(Arc<[u32]>, u32) {
        &self.by_length[(chars as usize).min(self.by_length.len() - 1)]
    }

    /// The tokens whose stem has at most this many characters.
    pub fn at_most(&self, chars: u32) -> &[u32] {
        &self.length_entry(chars).0
    }

    /// How many tokens have a stem of more than this many characters.
    pub fn count_longer(&self, chars: u32) -> u32 {
        self.length_entry(chars).1
    }

    /// About how many tokens have a character of `lo..=hi` after their first. The range is one ASCII character, or wide.
    pub fn count_later(&self, lo: u32, hi: u32) -> u32 {
        let table = &self.by_position[Position::Later as usize];
        table.ascii.get(lo as usize).map_or_else(|| table.wide_span(lo, hi).len() as u32, |entry| entry.1)
    }

    /// The tokens that have at `position` one of the `ascii` characters, or one in the ranges of `wide`.
    pub fn having(&self, pool: &Pool, position: Position, ascii: ByteSet, wide: &[(u32, u32)]) -> Arc<[u32]> {
        pool.get_or(("tokens having", self.identity, position, ascii, wide), || {
            let table = &self.by_position[position as usize];
            let mut mask = vec![0; self.spaced.len()];
            if wide == ALL_WIDE {
                words::add(&mut mask, &table.any_wide);
            } else if ascii.is_empty() {
                let tokens = wide.iter().flat_map(|&(lo, hi)| &table.wide_tokens[table.wide_span(lo, hi)]);
                tokens.for_each(|&token| set_bit(&mut mask, token));
            } else if !wide.is_empty() {
                words::add(&mut mask, &self.having(pool, position, ByteSet::EMPTY, wide));
            }
            let mut rest = ascii;
            for (group, tokens) in GROUPS.into_iter().zip(&table.groups).filter(|it| it.0.without(ascii).is_empty()) {
                words::add(&mut mask, tokens);
                rest = rest.without(group);
            }
            rest.iter().for_each(|char| table.ascii[usize::from(char)].0.add_to(&mut mask));
            (mask.into(), size_of_val(&*self.spaced))
        })
    }

    /// The tokens that have, after their first character, one of the `ascii` ones or, if `with_wide`, any wide one.
    pub fn holding(&self, pool: &Pool, ascii: ByteSet, with_wide: bool) -> Vec<u32> {
        let wide = if with_wide { &ALL_WIDE[..] } else { &[] };
        let mut mask = self.having(pool, Position::First, ascii, wide).to_vec();
        words::intersect(&mut mask, &self.spaced);
        words::add(&mut mask, &self.having(pool, Position::Later, ascii, wide));
        mask
    }
}

impl TokensByChar {
    /// `ascii` has a mask for each ASCII character, and `wide` a pair for each wide character of each token.
    fn new(ascii: &[Vec<u32>], wide: &[(u32, TokenId)]) -> Self {
        let empty = || Box::<[u32]>::from(vec![0; ascii[0].len()]);
        let groups = GROUPS.map(|group| {
            let mut mask = empty();
            group.iter().for_each(|char| words::add(&mut mask, &ascii[usize::from(char)]));
            mask
        });
        // A counting sort. `next` has the count of each character, and then where its next token goes.
        let mut next = vec![0; wide.iter().map(|pair| pair.0 as usize + 1).max().unwrap_or(0)];
        wide.iter().for_each(|pair| next[pair.0 as usize] += 1);
        let (mut wide_chars, mut total) = (Vec::new(), 0);
        for (char, count) in (0..).zip(&mut next).filter(|entry| *entry.1 > 0) {
            wide_chars.push((char, total));
            total += std::mem::replace(count, total);
        }
        let (mut wide_tokens, mut any_wide) = (vec![0; wide.len()], empty());
        for &(char, token) in wide {
            wide_tokens[next[char as usize] as usize] = token;
            next[char as usize] += 1;
            set_bit(&mut any_wide, token);
        }
        let ascii = ascii.iter().map(|mask| (TokenSet::from_mask(mask), words::count(mask) as u32));
        Self { ascii: ascii.collect(), groups, any_wide, wide_chars, wide_tokens }
    }

    /// Where the tokens of the characters `lo..=hi` are in `wide_tokens`.
    fn wide_span(&self, lo: u32, hi: u32) -> Range<usize> {
        let start = |char| {
            let entry = self.wide_chars.get(self.wide_chars.partition_point(|entry| entry.0 < char));
            entry.map_or(self.wide_tokens.len(), |entry| entry.1 as usize)
        };
        start(lo)..start(hi + 1)
    }
}

/// Whether the token has an escape and can be the content of a quoted string, after a prefix that the slicer may skip.
fn may_have_escape(token: &[u8]) -> bool {
    let is_content = |bytes: &[u8], read: fn(Decoder, u8) -> Option<Decoded>| {
        let step = |decoder, &byte: &u8| match read(decoder, byte)? {
            Decoded::Partial(decoder) => Some(decoder),
            Decoded::Char(_) => Some(Decoder::Idle),
        };
        bytes.iter().try_fold(Decoder::Idle, step).is_some()
    };
    let mut rests = (0..=MAX_PREFIX_BYTES).filter_map(|skipped| token.get(skipped..));
    rests.any(|rest| {
        rest.contains(&b'\\') && (is_content(rest, Decoder::json) || is_content(rest, Decoder::single_quoted))
    })
}

/// Puts the characters of `bytes` into `chars`, and returns what is read of an unfinished last one. `None` unless they
/// are a beginning of UTF-8.
fn decode(bytes: &[u8], chars: &mut Vec<u32>) -> Option<Decoder> {
    chars.clear();
    let decoder = bytes.iter().try_fold(Decoder::Idle, |decoder, &byte| match decoder.utf8(byte)? {
        Decoded::Partial(decoder) => Some(decoder),
        Decoded::Char(char) => {
            chars.push(char);
            Some(Decoder::Idle)
        }
    })?;
    chars.extend((decoder != Decoder::Idle).then(|| decoder.candidates()[0].0));
    Some(decoder)
}
