//! From what a host returned to the record of how it was written.

use std::collections::HashSet;
use std::sync::Arc;

use railmask_engine::{Cut, TokenId, TokenKind};
use railmask_protocol::{End, FinishReason, Header, ModelInfo, Request, Step, Timings, Trace};

use super::visits::{Finding, RowKey, Visit};
use super::{TrackError, Tracker};

/// One output, and what the constraint had to do with it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Outcome {
    /// The index of its constraint.
    pub constraint: usize,
    /// Its bytes. They leave out the end token, and have any other special token by its name.
    pub text: Vec<u8>,
    /// One step for each token, the first end token included.
    pub steps: Vec<Step>,
    /// Whether it satisfies the constraint. It does not if the host stopped before the tracker's limit.
    pub is_complete: bool,
    /// Whether the token limit kept the model from a token that it preferred, outside a think block.
    pub is_steered: bool,
    /// The values that a bound cut, each once.
    pub cuts: Vec<Cut>,
    /// The prompt. It is empty unless odds are recorded.
    pub prompt: Vec<TokenId>,
    /// The most tokens that it could have had.
    pub limit: Option<usize>,
}

impl Tracker {
    /// The outcome of a sequence as the host returned it: with its prompt and padding, or the output alone. It is the
    /// `index`th of `count` that were returned together.
    pub fn outcome(&mut self, sequence: &[TokenId], index: usize, count: usize) -> Result<Outcome, TrackError> {
        let constraint = index * self.guides.constraints() / count.max(index + 1);
        let keys = RowKey::of_prefixes(constraint, sequence);
        // The last token that the host took was never shown to the tracker, nor was any padding after it. Padding is
        // special tokens or, after an end token, any one token.
        let is_text = |&token: &TokenId| self.vocabulary.kind(token) == Some(TokenKind::Ordinary);
        let last_text = sequence.iter().rposition(is_text).unwrap_or(0);
        let before_run = sequence.iter().rposition(|token| Some(token) != sequence.last()).unwrap_or(0);
        for at in (last_text.min(before_run)..sequence.len()).rev() {
            let Some(parent) = self.visits.find(keys[at], index) else { continue };
            let last = if parent.has_ended { parent } else { Arc::new(self.after(&parent, sequence[at], index)) };
            if let Some(Ok(outcome)) = (at >= last_text || last.has_ended).then(|| self.outcome_of(&last)) {
                return Ok(outcome);
            }
        }
        let output = sequence.iter().take_while(|&&token| self.vocabulary.kind(token) != Some(TokenKind::End));
        let text = Vec::from_iter(output.filter_map(|&token| self.vocabulary.bytes(token)).flatten().copied());
        self.outcome_of_text(&text, index, count)
    }

    /// As [`Tracker::outcome`], for a host that returns text.
    pub fn outcome_of_text(&mut self, text: &[u8], index: usize, count: usize) -> Result<Outcome, TrackError> {
        let constraint = index * self.guides.constraints() / count.max(index + 1);
        let spells = |visit: &Visit| {
            let steps = visit.ancestors().filter(|visit| !visit.has_ended);
            let mut steps = steps.filter_map(|visit| Some((visit.text_len, &visit.step()?.token.bytes.0)));
            steps.all(|(end, bytes)| text.get(..end).is_some_and(|text| text.ends_with(bytes)))
        };
        let visits = self.visits.all().filter(|(_, visit)| visit.start.constraint == constraint);
        let mut near = Vec::from_iter(visits.filter(|(_, visit)| visit.text_len <= text.len()));
        near.sort_by_key(|(call, visit)| (visit.text_len, *call, visit.row == index));
        let found = near.into_iter().rfind(|(_, visit)| spells(visit)).map(|(_, visit)| visit.clone());
        let mut last = found.ok_or(TrackError::UnknownOutput)?;
        let rest = &text[last.text_len..];
        if !rest.is_empty() {
            let token =
                (0..self.vocabulary.len() as TokenId).rfind(|&token| self.vocabulary.bytes(token) == Some(rest));
            last = Arc::new(self.after(&last, token.ok_or(TrackError::UnknownOutput)?, index));
        }
        self.outcome_of(&last)
    }

    fn outcome_of(&self, last: &Visit) -> Result<Outcome, TrackError> {
        let mut visits = Vec::from_iter(last.ancestors().filter(|visit| visit.len == visit.taken));
        visits.reverse();
        let steps = Vec::from_iter(visits.iter().filter_map(|visit| visit.step()).cloned());
        let tokens = Vec::from_iter(steps.iter().map(|step| step.token.id));
        let guide = self.guide_at(&last.start, &tokens).map_err(|_| TrackError::UnknownOutput)?;
        // The last visit counts too: a host that returns text does not show the end token that followed it.
        let (mut is_steered, mut cuts, mut seen) = (false, Vec::new(), HashSet::new());
        for finding in visits.iter().filter_map(|visit| visit.finding.get()) {
            if let Finding::Overruled { is_steered: steered, in_thought, cut } = finding {
                is_steered |= *steered && !in_thought;
                cuts.extend(cut.iter().filter(|&cut| seen.insert(cut)).cloned());
            }
        }
        // With no room for an end token, the model was never asked whether it had more to write.
        is_steered |= last.start.limit == Some(last.len) && !last.has_ended && !guide.clone().must_end();
        let mut text = Vec::from_iter(steps.iter().flat_map(|step| &step.token.bytes.0).copied());
        text.truncate(last.text_len);
        let (constraint, prompt, limit) = (last.start.constraint, last.start.prompt.clone(), last.start.limit);
        Ok(Outcome { constraint, text, steps, is_complete: guide.is_complete(), is_steered, cuts, prompt, limit })
    }

    /// The trace of an outcome. The caller knows the `request`'s constraint and the `model`'s name; the rest is filled in.
    pub fn trace(&self, outcome: &Outcome, mut request: Request, model: ModelInfo) -> Trace {
        let vocabulary = &self.vocabulary;
        let prompt =
            Vec::from_iter(outcome.prompt.iter().filter_map(|&token| vocabulary.bytes(token)).flatten().copied());
        let prompt = String::from_utf8_lossy(&prompt).into_owned();
        let limit = outcome.limit.map(|limit| u32::try_from(limit).unwrap_or(u32::MAX));
        request.prompt = railmask_protocol::Prompt::Raw(prompt.clone());
        (request.settings.max_tokens, request.settings.budget) = (limit, limit.is_some());
        request.settings.think_budget = self.options.think_budget.and_then(|tokens| tokens.try_into().ok());
        (request.settings.forced_tokens, request.settings.schema_in_prompt) = (false, Some(false));
        let model = ModelInfo {
            vocabulary_size: vocabulary.len() as u32,
            vocabulary_hash: format!("{:016x}", vocabulary.fingerprint()),
            end_tokens: vocabulary.end_tokens().to_vec(),
            ..model
        };
        let (prompt_tokens, token_limit) = (outcome.prompt.len() as u32, limit.unwrap_or(outcome.steps.len() as u32));
        let steered = outcome.is_steered && outcome.is_complete;
        let reason = if outcome.is_complete && !steered { FinishReason::Stop } else { FinishReason::Length };
        Trace {
            steps: outcome.steps.clone(),
            end: Some(End { reason, steered, fault: None, timings: Timings::default() }),
            ..Trace::new(Header { model, request, prompt, prompt_tokens, token_limit, ..Header::default() })
        }
    }
}
