//! Keeps the text of a message from being read as special tokens.
//!
//! A template pastes messages between its own markers, and the result is one string. So before rendering, a *fence* is
//! put inside every marker's name that a message contains; afterwards the prompt is cut at the fences and each piece is
//! tokenised alone. The model sees the same text, in ordinary tokens.

use aho_corasick::AhoCorasick;
use railmask_engine::{TokenId, TokenKind, Vocabulary};
use serde_json::Value;

use super::Tokenizer;

/// Unicode's noncharacters, which are set aside for such internal use.
const FENCES: std::ops::RangeInclusive<char> = '\u{FDD0}'..='\u{FDEF}';

/// The names that a model's tokenizer treats as markers.
pub(super) struct Markers(AhoCorasick);

impl Markers {
    /// Collects the names of control tokens, and of those ordinary tokens (`<think>`) that the template uses as
    /// markers.
    pub fn new(vocabulary: &Vocabulary, template: &str) -> Result<Self, aho_corasick::BuildError> {
        let names = (0..vocabulary.len() as TokenId).filter_map(|token| {
            let name = str::from_utf8(vocabulary.bytes(token)?).ok()?;
            let tag = name.len() > 4 && name.starts_with(['<', '[']) && name.ends_with(['>', ']']);
            let marker = vocabulary.kind(token)? != TokenKind::Ordinary || tag && template.contains(name);
            (marker && name.chars().nth(1).is_some()).then_some(name)
        });
        AhoCorasick::new(names).map(Self)
    }

    /// Puts `fence` inside each marker's name in the strings and keys of `value`, so that the name is tokenised as
    /// plain text.
    pub fn quote(&self, value: &mut Value, fence: char) {
        match value {
            Value::String(text) => *text = self.quote_text(text, fence),
            Value::Array(items) => items.iter_mut().for_each(|item| self.quote(item, fence)),
            Value::Object(members) => {
                members.values_mut().for_each(|member| self.quote(member, fence));
                *members = std::mem::take(members).into_iter().map(|(k, v)| (self.quote_text(&k, fence), v)).collect();
            }
            _ => {}
        }
    }

    fn quote_text(&self, text: &str, fence: char) -> String {
        let mut cuts: Vec<usize> =
            self.0.find_overlapping_iter(text).map(|name| text.ceil_char_boundary(name.start() + 1)).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let (mut quoted, mut done) = (String::with_capacity(text.len()), 0);
        for cut in cuts {
            quoted.push_str(&text[done..cut]);
            quoted.push(fence);
            done = cut;
        }
        quoted + &text[done..]
    }
}

/// A fence character that does not occur in `text`.
pub(super) fn free_fence(text: &str) -> Option<char> {
    FENCES.into_iter().find(|&fence| !text.contains(fence))
}

/// The tokens of a rendered prompt, without its fences.
pub(super) fn tokenize(tokenizer: &dyn Tokenizer, prompt: &str, fence: char) -> Vec<TokenId> {
    let mut pieces = prompt.split(fence);
    let mut tokens = tokenizer.tokenize(pieces.next().unwrap_or_default());
    pieces.for_each(|piece| tokens.extend(tokenizer.tokenize_rest(piece)));
    tokens
}
