//! The pre-tokenizer: cuts text into words, which no token spans.

use super::pattern::SplitRegex;

/// GPT-2's pattern, which is built into the byte-level pre-tokenizer.
pub(in crate::vocabulary) const GPT2_WORDS: &str =
    r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+";

/// Real pre-tokenizers have a handful of steps. Any beyond this many are left out.
const MAX_SPLITS: usize = 32;

/// Where the text is cut at each match. The names are those of Hugging Face's `SplitDelimiterBehavior`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::vocabulary) enum SplitBehavior {
    /// Before and after the match.
    Isolated,
    /// Before and after the match, but not between matches that touch.
    Contiguous,
    /// Before the match.
    MergedWithNext,
    /// After the match.
    MergedWithPrevious,
}

/// One step of a pre-tokenizer.
pub(in crate::vocabulary) struct Split {
    pattern: String,
    behavior: SplitBehavior,
}

impl Split {
    pub fn new(pattern: &str, behavior: SplitBehavior) -> Self {
        Self { pattern: pattern.to_owned(), behavior }
    }
}

/// The compiled steps, each of which cuts the pieces that the one before has left.
pub(super) struct PreTokenizer {
    steps: Vec<(SplitRegex, SplitBehavior)>,
}

impl PreTokenizer {
    /// Compiles the steps, leaving out any whose pattern cannot be compiled. The tokens still spell the text, if not
    /// always in the usual way.
    pub fn new(splits: &[Split]) -> Self {
        let steps =
            splits.iter().take(MAX_SPLITS).filter_map(|split| Some((SplitRegex::new(&split.pattern)?, split.behavior)));
        Self { steps: steps.collect() }
    }

    /// The words, none empty, which join to `text`. A run of invalid UTF-8 is a word of its own.
    pub fn words<'a>(&self, text: &'a [u8]) -> Vec<&'a [u8]> {
        let mut words = Vec::new();
        let (mut invalid_start, mut at) = (0, 0);
        for chunk in text.utf8_chunks() {
            if !chunk.valid().is_empty() {
                words.push(&text[invalid_start..at]);
                self.split(0, chunk.valid(), &mut words);
                invalid_start = at + chunk.valid().len();
            }
            at += chunk.valid().len() + chunk.invalid().len();
        }
        words.push(&text[invalid_start..]);
        words.retain(|word| !word.is_empty());
        words
    }

    fn split<'a>(&self, step: usize, text: &'a str, words: &mut Vec<&'a [u8]>) {
        let Some((pattern, behavior)) = self.steps.get(step) else { return words.push(text.as_bytes()) };
        let mut start = 0;
        let mut split_at = |end: usize| {
            if end > start {
                self.split(step + 1, &text[start..end], words);
                start = end;
            }
        };
        let mut matches = pattern.matches(text).peekable();
        while let Some(mut found) = matches.next() {
            while let Some(next) =
                matches.next_if(|next| *behavior == SplitBehavior::Contiguous && next.start == found.end)
            {
                found.end = next.end;
            }
            if *behavior != SplitBehavior::MergedWithPrevious {
                split_at(found.start);
            }
            if *behavior != SplitBehavior::MergedWithNext {
                split_at(found.end);
            }
        }
        split_at(text.len());
    }
}
