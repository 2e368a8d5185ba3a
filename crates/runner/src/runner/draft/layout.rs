//! Guesses from the constraint, for the places where it leaves little choice but forces no token.
//!
//! Most of these are JSON's punctuation. Whitespace may stand around each colon and comma, so none is forced, yet a
//! model writes them the same way throughout. A right guess here is worth much, since the next key is forced after it.

use railmask_engine::{Guide, TokenId, Vocabulary};

use super::acceptance::{Basis, Guess};
use super::lookup::History;

/// What usually comes next, the likeliest first. The constraint allows only one of those that are not spaces.
const USUAL: [&str; 6] = ["\":", "\",", ":", ",", " \"", " "];
/// How many of the output's latest tokens are searched for its layout.
const HABIT_WINDOW: usize = 128;

pub(super) struct Layout {
    vocabulary: Vocabulary,
    /// Those of [`USUAL`] that are one token.
    usual: Vec<(&'static [u8], TokenId)>,
    /// Two letters that hardly any keyword or name could both go on with.
    rare_letters: [Option<TokenId>; 2],
    digit: Option<TokenId>,
}

/// Whether a token is only JSON's punctuation and whitespace.
fn is_layout(bytes: &[u8]) -> bool {
    !bytes.is_empty() && bytes.iter().all(|byte| b"{}[],:\" \t\r\n".contains(byte))
}

/// The last byte of a text, as far as it bears on the layout: the same follows an opening bracket and a comma.
fn last_mark(text: &[u8]) -> Option<u8> {
    text.last().map(|&byte| if matches!(byte, b'{' | b'[') { b',' } else { byte })
}

impl Layout {
    pub fn new(vocabulary: &Vocabulary) -> Self {
        let token = |text: &str| match vocabulary.tokenize(text.as_bytes()).ok()?[..] {
            [token] => Some(token),
            _ => None,
        };
        Self {
            vocabulary: vocabulary.clone(),
            usual: USUAL.iter().filter_map(|text| Some((text.as_bytes(), token(text)?))).collect(),
            rare_letters: ["q", "j"].map(token),
            digit: token("1"),
        }
    }

    /// Whether nearly anything may come next, as inside a string.
    pub fn is_free_text(&self, guide: &mut Guide) -> bool {
        self.rare_letters.iter().flatten().all(|&letter| guide.allows(letter))
    }

    /// The punctuation or the forced text that is likeliest to come next.
    pub fn guess(&self, guide: &mut Guide, history: &History) -> Option<Guess> {
        let (forced, last) = (guide.forced_bytes(), last_mark(history.text()));
        let takes_digit = self.digit.is_some_and(|digit| guide.allows(digit));
        let opens_item = matches!(last_mark(history.text().trim_ascii_end()), Some(b':' | b','));
        // A tokenizer leaves a space by itself before a number or in an indent, and joins it to `true` or `null`.
        let is_indent = last.is_some_and(|last| last.is_ascii_whitespace());
        let mut allows = |bytes: &[u8], token| (bytes != b" " || takes_digit || is_indent) && guide.allows(token);
        let is_usual = |bytes: &[u8]| match bytes {
            b" " => takes_digit,
            // A bracket is one token with a quote that follows it, so one by itself is likelier to end its line.
            b" \"" => !history.text().ends_with(b"{") && !history.text().ends_with(b"["),
            // Before a string, `":` is allowed too, as its opening quote and its first character.
            _ => !opens_item,
        };
        let usual = self.usual.iter().copied().find(|&(bytes, token)| is_usual(bytes) && allows(bytes, token));
        let punctuation = usual.map(|(bytes, _)| bytes).filter(|bytes| bytes[0] != b' ');
        let end = history.tokens().len();
        let recent = history.prompt_len().max(end.saturating_sub(HABIT_WINDOW))..end;
        let alike = recent.filter(|&index| {
            let (bytes, before) = history.split_at(index);
            is_layout(bytes) && punctuation.map_or(last_mark(before) == last, |it| bytes.starts_with(it))
        });
        let mut alike: Vec<(usize, usize)> = alike.map(|index| (history.match_len(index), index)).collect();
        alike.sort_unstable();
        let habit = alike.into_iter().rfind(|&(_, index)| allows(history.split_at(index).0, history.tokens()[index]));
        let (token, basis) = match (habit, usual) {
            (Some((0 | 1, index)), _) if punctuation.is_none() => (history.tokens()[index], Basis::Spacing),
            (Some((_, index)), _) => (history.tokens()[index], Basis::Habit),
            (None, Some((_, token))) if punctuation.is_some() => (token, Basis::Punctuation),
            (None, Some((_, token))) => (token, Basis::Spacing),
            (None, None) if forced.is_empty() => return None,
            (None, None) => (*self.vocabulary.tokenize(&forced).ok()?.first()?, Basis::ForcedText),
        };
        let number_may_go_on = takes_digit && last.is_some_and(|last| last.is_ascii_digit());
        Some(Guess { token, basis: if number_may_go_on { Basis::AfterNumber } else { basis } })
    }
}
