//! Prompt lookup: finds earlier places where the text was as it now ends, and tells which token came next there.
//!
//! It matches bytes and not tokens, because a value that is copied into JSON loses the space before it, and is then cut
//! into other tokens. The index is a compressor's hash chains, with an entry for each place between two tokens.

use railmask_engine::{TokenId, Vocabulary};

/// The lengths of the suffixes that are indexed, in bytes. The longer ones find a good match among many poor ones.
const KEY_LENS: [usize; 3] = [12, 5, 2];
/// The most places that are compared for each length of key.
const MAX_PLACES: usize = 16;
/// A longer match is no better evidence than one of this many bytes.
const MAX_MATCH: usize = 32;
const BUCKETS: std::ops::RangeInclusive<usize> = (1 << 11)..=(1 << 17);
/// The most bytes at the end of a prompt in which the start of a value is searched for.
const MAX_SEARCHED: usize = 1 << 16;

/// An earlier place where the text was as it now ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Match {
    /// The token that followed there.
    pub token: TokenId,
    /// The bytes that are the same.
    pub len: usize,
    /// Another token followed a match that is at least half as long.
    pub is_contested: bool,
    /// The same token followed another match.
    pub is_repeated: bool,
    /// It is in the prompt, and covers all that has been written of a JSON value.
    pub is_quote: bool,
    /// The token goes on with a word or a number.
    pub is_inside_word: bool,
    /// The token has neither a letter nor a digit.
    pub is_punctuation: bool,
    /// It is punctuation in the prompt with a space beside it, where a value that is being copied may well end.
    pub ends_phrase: bool,
}

/// A place, the length of its match, and the token that followed.
type Candidate = (usize, usize, TokenId);

/// The places with each hash, the latest first. A place is the index of the token after it; 0 ends a chain.
struct Chains {
    heads: Vec<u32>,
    earlier: Vec<u32>,
}

/// A sequence's tokens and then its draft's, with their text.
pub(super) struct History {
    vocabulary: Vocabulary,
    tokens: Vec<TokenId>,
    prompt_len: usize,
    /// Where each token starts in `text`.
    starts: Vec<usize>,
    text: Vec<u8>,
    chains: [Chains; KEY_LENS.len()],
}

impl History {
    pub fn new(vocabulary: &Vocabulary, prompt: &[TokenId]) -> Self {
        let buckets = prompt.len().next_power_of_two().clamp(*BUCKETS.start(), *BUCKETS.end());
        let chains = KEY_LENS.map(|_| Chains { heads: vec![0; buckets], earlier: Vec::new() });
        let (tokens, starts, text) = Default::default();
        let mut history =
            Self { vocabulary: vocabulary.clone(), tokens, prompt_len: prompt.len(), starts, text, chains };
        prompt.iter().for_each(|&token| history.push(token));
        history.settle();
        history
    }

    pub fn tokens(&self) -> &[TokenId] {
        &self.tokens
    }

    pub fn prompt_len(&self) -> usize {
        self.prompt_len
    }

    pub fn text(&self) -> &[u8] {
        &self.text
    }

    /// The bytes of the token at `index`, and the text before it.
    pub fn split_at(&self, index: usize) -> (&[u8], &[u8]) {
        let end = self.starts.get(index + 1).copied().unwrap_or(self.text.len());
        let (before, bytes) = self.text[..end].split_at(self.starts[index]);
        (bytes, before)
    }

    /// The number of tokens that have been [settled](Self::settle).
    pub fn settled(&self) -> usize {
        self.chains[0].earlier.len()
    }

    pub fn push(&mut self, token: TokenId) {
        self.tokens.push(token);
        self.starts.push(self.text.len());
        self.text.extend_from_slice(self.vocabulary.bytes(token).unwrap_or_default());
    }

    /// Keeps the first `len` tokens, which include all that are settled.
    pub fn truncate(&mut self, len: usize) {
        self.text.truncate(self.starts.get(len).copied().unwrap_or(self.text.len()));
        self.tokens.truncate(len);
        self.starts.truncate(len);
    }

    /// Makes all the tokens final, and so fit to be copied.
    pub fn settle(&mut self) {
        for (chains, key_len) in self.chains.iter_mut().zip(KEY_LENS) {
            for place in chains.earlier.len()..self.tokens.len() {
                let bucket = bucket(&self.text[..self.starts[place]], key_len, chains.heads.len());
                chains.earlier.push(bucket.map_or(0, |at| std::mem::replace(&mut chains.heads[at], place as u32)));
            }
        }
    }

    /// What has been written of the string or the number that the text seems to end in, if that is short. It is empty at
    /// the start of a value.
    pub fn open_value(&self) -> Option<&[u8]> {
        let tail = &self.text[self.text.len().saturating_sub(MAX_MATCH + 4)..];
        let number = tail.iter().rev().take_while(|byte| byte.is_ascii_digit() || b".-".contains(byte)).count();
        let (before, value) = tail.split_at(tail.len() - number);
        if before.strip_suffix(b" ").unwrap_or(before).ends_with(b"\":") {
            return Some(value);
        }
        let quote = tail.iter().rposition(|&byte| byte == b'"')?;
        matches!(tail[..quote].trim_ascii_end().last(), Some(b':' | b'[' | b',')).then(|| &tail[quote + 1..])
    }

    /// The best match whose token `allows` lets pass: a quote if there is one, or else the longest and then the latest.
    /// Also tells whether the value so far is a quote that cannot go on, and so is likely to be whole.
    pub fn best_match(&self, mut allows: impl FnMut(TokenId) -> bool) -> (Option<Match>, bool) {
        let value = self.open_value().filter(|value| !value.is_empty());
        let quotes = value.map(|value| self.quotes(value)).unwrap_or_default();
        let has_quotes = !quotes.is_empty();
        if let Some(found) = self.choose(quotes, &mut allows) {
            return (Some(Match { is_quote: true, ..found }), false);
        }
        let mut chains = self.chains.iter().zip(KEY_LENS);
        let found = chains.find_map(|(chains, key_len)| self.choose(self.repeats(chains, key_len), &mut allows));
        // A value that is too long to be searched for is a quote if all that was compared of it is.
        let longest = || self.repeats(&self.chains[0], KEY_LENS[0]).into_iter().any(|(_, len, _)| len == MAX_MATCH);
        (found, has_quotes || found.is_none_or(|found| found.len < MAX_MATCH) && longest())
    }

    /// The latest places that end as the text does, in at least `key_len` bytes. The longest match is first.
    fn repeats(&self, chains: &Chains, key_len: usize) -> Vec<Candidate> {
        let head = bucket(&self.text, key_len, chains.heads.len()).map(|at| chains.heads[at] as usize);
        let places = std::iter::successors(head, |&place| chains.earlier.get(place).map(|&earlier| earlier as usize));
        let places = places.take_while(|&place| place > 0).take(MAX_PLACES);
        let found = places.map(|place| (place, self.match_len(place), self.tokens[place]));
        let mut found: Vec<Candidate> = found.filter(|&(_, len, _)| len >= key_len).collect();
        found.sort_by_key(|&(_, len, _)| std::cmp::Reverse(len));
        found
    }

    /// The latest places in the prompt where a word starts with `value`. If there are any at which a token ends too, the
    /// others are left out: the model would have taken the longer token.
    fn quotes(&self, value: &[u8]) -> Vec<Candidate> {
        let prompt = &self.text[..self.starts.get(self.prompt_len).copied().unwrap_or(self.text.len())];
        let skipped = prompt.len().saturating_sub(MAX_SEARCHED);
        let starts = memchr::memmem::rfind_iter(&prompt[skipped..], value).map(|start| skipped + start);
        let ends = starts.filter(|&start| !ends_in_word(&prompt[..start])).map(|start| start + value.len());
        let places = ends.filter(|&end| end < prompt.len()).take(MAX_PLACES).map(|end| {
            let place = self.starts.partition_point(|&start| start <= end) - 1;
            (place, end - self.starts[place])
        });
        let places: Vec<(usize, usize)> = places.collect();
        let has_whole = places.iter().any(|&(_, used)| used == 0);
        let next = |(place, used): (usize, usize)| match used {
            0 => Some((place, value.len(), self.tokens[place])),
            _ if has_whole => None,
            _ => Some((place, value.len(), *self.vocabulary.tokenize(&self.split_at(place).0[used..]).ok()?.first()?)),
        };
        places.into_iter().filter_map(next).collect()
    }

    /// The first of the candidates that is allowed, and what the others say of it.
    fn choose(&self, candidates: Vec<Candidate>, allows: &mut impl FnMut(TokenId) -> bool) -> Option<Match> {
        let mut rest = candidates.into_iter();
        let (place, len, token) = rest.find(|&(_, _, token)| allows(token))?;
        let bytes = self.vocabulary.bytes(token)?;
        let (is_in_prompt, is_punctuation) = (place < self.prompt_len, !bytes.iter().any(is_word_byte));
        let mut around = self.text[self.starts[place]..].iter().take(bytes.len() + 1);
        Some(Match {
            token,
            len,
            is_repeated: rest.clone().any(|(_, _, other)| other == token),
            is_contested: rest.any(|(_, other_len, other)| other != token && 2 * other_len >= len && allows(other)),
            is_quote: false,
            is_inside_word: ends_in_word(&self.text) && bytes.first().is_some_and(is_word_byte),
            is_punctuation,
            ends_phrase: is_in_prompt && is_punctuation && bytes != b" " && around.any(u8::is_ascii_whitespace),
        })
    }

    /// In how many bytes the text before the token at `place` ends as the whole text does.
    pub fn match_len(&self, place: usize) -> usize {
        let pairs = self.text[..self.starts[place]].iter().rev().zip(self.text.iter().rev());
        pairs.take(MAX_MATCH).take_while(|(then, now)| then == now).count()
    }
}

fn is_word_byte(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || !byte.is_ascii()
}

fn ends_in_word(text: &[u8]) -> bool {
    text.last().is_some_and(is_word_byte)
}

/// The bucket of the last `key_len` bytes of `text`, by FNV-1a. There is a power of two of `buckets`.
fn bucket(text: &[u8], key_len: usize, buckets: usize) -> Option<usize> {
    let key = &text[text.len().checked_sub(key_len)?..];
    let hash = key.iter().fold(0x811C_9DC5_u32, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    Some((hash ^ (hash >> 15)) as usize & (buckets - 1))
}

#[cfg(test)]
mod tests {
    use railmask_engine::TokenKind;

    use super::*;

    /// The history of a prompt and an output whose tokens `|` parts, and the text of each token.
    fn history<'a>(prompt: &'a str, output: &'a str) -> (History, Vec<&'a str>) {
        let mut words: Vec<&str> = [prompt, output, "oration"].iter().flat_map(|text| text.split('|')).collect();
        words.sort_unstable();
        words.dedup();
        let vocabulary = Vocabulary::new(words.iter().map(|word| (word.as_bytes().to_vec(), TokenKind::Ordinary)));
        let tokens =
            |text: &str| Vec::from_iter(text.split('|').map(|it| words.binary_search(&it).unwrap() as TokenId));
        let mut history = History::new(&vocabulary.unwrap(), &tokens(prompt));
        tokens(output).into_iter().for_each(|token| history.push(token));
        history.settle();
        (history, words)
    }

    /// The best match's token, its length, and whether it is a quote and contested.
    fn best<'a>(prompt: &'a str, output: &'a str, banned: &str) -> Option<(&'a str, usize, bool, bool)> {
        let (history, words) = history(prompt, output);
        let found = history.best_match(|token| words[token as usize] != banned).0?;
        Some((words[found.token as usize], found.len, found.is_quote, found.is_contested))
    }

    #[test]
    fn a_copy_is_found_however_its_start_is_cut_into_tokens() {
        assert_eq!(best("by| Ada| Byron", "So|,|Ad|a", ""), Some((" Byron", 3, false, false)));
        assert_eq!(best("by| Ada| Byron", "So|,|Eve", ""), None);
    }

    #[test]
    fn a_value_is_a_quote_from_its_first_byte_on() {
        let prompt = "Arrest|:| Restoration|,| map|,| m|.|oy|,| |1|4| euros";
        assert_eq!(best(prompt, "\"a\":| \"|Rest", ""), Some(("oration", 4, true, false)));
        assert_eq!(best(prompt, "\"a\":| [\"|m", ""), Some((".", 1, true, false)));
        assert_eq!(best(prompt, "\"a\":| |1", ""), Some(("4", 1, true, false)));
        let (history, words) = history(prompt, "\"a\":| |1|4");
        assert_eq!(history.best_match(|token| words[token as usize] != " euros"), (None, true));
    }

    #[test]
    fn the_longest_match_that_is_allowed_wins_and_then_the_latest() {
        let prompt = "a big| red| car|, my| red| hat|, his| red| pen";
        assert_eq!(best(prompt, "; a big| red", ""), Some((" car", 9, false, false)));
        assert_eq!(best(prompt, "; a big| red", " car"), Some((" pen", 4, false, true)));
    }
}
