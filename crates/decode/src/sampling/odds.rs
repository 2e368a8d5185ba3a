//! The model's probabilities at one step, before and after the mask. Traces, `logprobs` and confidence pay for this.

use railmask_engine::{TokenId, TokenKind, Vocabulary};
use railmask_protocol::{Bytes, Candidate, Odds, Token};

use super::scan::{self, Scored};
use super::{BadLogits, allows, full_mask};

/// The lowest log probability that is reported, since JSON has no infinity. OpenAI's API uses the same value.
const MIN_LOGPROB: f64 = -9999.0;

/// A token with its bytes.
pub fn describe(vocabulary: &Vocabulary, id: TokenId) -> Token {
    let bytes = Bytes(vocabulary.bytes(id).unwrap_or_default().to_vec());
    Token { id, bytes, special: vocabulary.kind(id) != Some(TokenKind::Ordinary) }
}

/// Computes the [`Odds`] of steps from rows of logits, and reuses its buffers.
pub struct OddsMeter {
    vocabulary: Vocabulary,
    candidates: usize,
    all: Vec<u32>,
    before: Vec<Scored>,
    after: Vec<Scored>,
}

impl OddsMeter {
    /// A meter that lists this many candidates.
    pub fn new(vocabulary: &Vocabulary, candidates: usize) -> Self {
        let all = full_mask(vocabulary.len());
        Self { vocabulary: vocabulary.clone(), candidates, all, before: Vec::new(), after: Vec::new() }
    }

    /// The odds of a step that takes `token`, and whether the mask forbids the model's first choice.
    pub fn measure(&mut self, logits: &[f32], mask: &[u32], token: TokenId) -> Result<(Odds, bool), BadLogits> {
        let k = self.candidates.max(1);
        scan::top(logits, &self.all, k, f32::NEG_INFINITY, &mut self.before)?;
        match self.before[..] {
            [first] if k == 1 && allows(mask, first.token) => self.after.clone_from(&self.before),
            _ => scan::top(logits, mask, k, f32::NEG_INFINITY, &mut self.after)?,
        }
        self.before.sort_unstable_by(scan::likelier);
        self.after.sort_unstable_by(scan::likelier);
        let (Some(first), Some(first_allowed)) = (self.before.first(), self.after.first()) else {
            return Err(BadLogits::NoneFinite);
        };
        // The allowed and the masked tokens are each summed against their own maximum, so that neither sum underflows
        // when the other holds nearly all the probability.
        let (kept, masked) = scan::exp_sums(logits, mask, first_allowed.logit, first.logit);
        let kept = kept.ln() + f64::from(first_allowed.logit);
        let total = masked + (kept - f64::from(first.logit)).exp();
        let all = total.ln() + f64::from(first.logit);

        let logprob = |logit: f32, sum: f64| (f64::from(logit) - sum).clamp(MIN_LOGPROB, 0.0) as f32;
        let list = |scored: &[Scored], sum: f64| {
            let candidate = |&Scored { token, logit }| Candidate {
                token: describe(&self.vocabulary, token),
                logprob: logprob(logit, sum),
                masked: !allows(mask, token),
            };
            scored.iter().take(self.candidates).map(candidate).collect()
        };
        let odds = Odds {
            logprob: logprob(logits[token as usize], all),
            removed: (masked / total) as f32,
            allowed: mask.iter().map(|word| word.count_ones()).sum(),
            before: list(&self.before, all),
            after: list(&self.after, kept),
        };
        Ok((odds, first_allowed.logit < first.logit))
    }
}
