//! Token healing: lets a token span the seam between a raw prompt and its constraint.
//!
//! Most tokenizers put a space at the start of a word. So after `Label: ` a model has hardly ever seen `spam`, and after
//! `Label:` it expects ` spam`, which the constraint forbids. Either way the mask picks among tokens that the model gave
//! no weight. Healing takes the last token off the prompt and has the output write it again, or lets the output begin
//! with a space. That [`LeadIn`] is no part of the answer.

use railmask_engine::{Constraint, TokenId, TokenKind, Vocabulary};
use railmask_protocol::{Fault, LeadIn, Prompt, Request};

use super::compile::Compiled;
use super::{Runner, blocking};

impl Runner {
    /// The lead-in for a request with this `prompt` and token `limit`. `None` if it needs none, or wants none.
    ///
    /// JSON needs none, since its first token is punctuation that seldom decides anything.
    pub(super) async fn lead_in(
        &self,
        request: &Request,
        prompt: &[TokenId],
        compiled: &Compiled,
        limit: usize,
    ) -> Result<Option<LeadIn>, Fault> {
        let is_wanted = request.has_bare_constraint() && request.settings.token_healing != Some(false);
        let (Prompt::Raw(text), Some(answer), true) = (&request.prompt, &compiled.answer, is_wanted) else {
            return Ok(None);
        };
        let (text, answer, vocabulary) = (text.clone(), answer.clone(), self.model.vocabulary.clone());
        let (prompt, mut guide) = (prompt.to_vec(), compiled.guide.clone());
        blocking(move || {
            // Each part of a lead-in may take a token, which a limit that just fits the answer cannot spare.
            let shortest = guide.finishing_tokens().len();
            let fits = |it: &LeadIn| shortest + usize::from(!it.healed.is_empty()) + usize::from(it.space) <= limit;
            Ok(find(&text, &prompt, &answer, &vocabulary).filter(fits))
        })
        .await
    }
}

/// The lead-in between a prompt, as its `text` and its `tokens`, and the `answer`.
fn find(text: &str, tokens: &[TokenId], answer: &Constraint, vocabulary: &Vocabulary) -> Option<LeadIn> {
    let (&last, before) = tokens.split_last()?;
    let last = str::from_utf8(ordinary_bytes(vocabulary, last)?).ok().filter(|last| text.ends_with(last))?;
    let first_bytes: [bool; 256] = std::array::from_fn(|byte| answer.allows_prefix(&[byte as u8]));
    // Whether a token is `start` and then a beginning of the answer.
    let is_spanned = |start: &str| {
        let all = (0..vocabulary.len() as TokenId).filter_map(|token| ordinary_bytes(vocabulary, token));
        all.filter_map(|bytes| bytes.strip_prefix(start.as_bytes()))
            .any(|rest| rest.first().is_some_and(|&byte| first_bytes[usize::from(byte)]) && answer.allows_prefix(rest))
    };
    // A word stays. Otherwise the "isn" of "isn't" would turn "The answer is" into a vote for "no".
    let is_healed = !before.is_empty() && !last.ends_with(char::is_alphanumeric) && is_spanned(last);
    let may_add_space = !last.ends_with(char::is_whitespace) && !first_bytes[usize::from(b' ')];
    // Where a space before a digit is a token of its own, only a colon shows that one is due.
    let space = may_add_space && (last.ends_with(':') || is_spanned(" "));
    (is_healed || space).then(|| LeadIn { healed: if is_healed { last.into() } else { String::new() }, space })
}

fn ordinary_bytes(vocabulary: &Vocabulary, token: TokenId) -> Option<&[u8]> {
    vocabulary.bytes(token).filter(|_| vocabulary.kind(token) == Some(TokenKind::Ordinary))
}
