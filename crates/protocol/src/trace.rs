//! The record of one generation, step by step. It opens without its vocabulary: every token carries its bytes.

use railmask_engine::{Cut, Diagnostic, Rejection, TokenId};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{Composition, Report, Request, Sampling, VERSION, is_default};

/// One generation: what the websocket streams as a header, steps and an end, and what a saved file holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    /// [`VERSION`].
    pub version: u32,
    /// What was known before the first token.
    pub header: Header,
    /// One step for each token, and one for the end token if the model was asked for it.
    pub steps: Vec<Step>,
    /// `None` while the generation is unfinished.
    pub end: Option<End>,
}

/// A text that is not a trace that this version can read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TraceError {
    /// It is not a trace, or it is damaged.
    #[error("this is not a Railmask trace, or it is damaged: {0}")]
    Damaged(#[from] serde_json::Error),
    /// Another version of Railmask wrote it.
    #[error("this trace has format version {0}, and this Railmask reads version {VERSION}")]
    Version(u32),
}

impl Trace {
    /// A trace with no steps yet.
    pub fn new(header: Header) -> Self {
        Self { version: VERSION, header, steps: Vec::new(), end: None }
    }

    /// Reads a saved trace.
    pub fn from_json(text: &str) -> Result<Self, TraceError> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let text = text.trim_start_matches('\u{feff}');
        match serde_json::from_str::<Versioned>(text)?.version {
            VERSION => Ok(serde_json::from_str(text)?),
            other => Err(TraceError::Version(other)),
        }
    }
}

/// What is known of a generation before its first token.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Header {
    /// The model that computed the probabilities.
    pub model: ModelInfo,
    /// What was asked, with the seed and the defaults that were used.
    pub request: Request,
    /// What the runner put around the request's constraint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub composition: Composition,
    /// The prompt as the model saw it, special tokens by name.
    pub prompt: String,
    /// The description of the constraint that the runner put into that prompt.
    #[serde(default, skip_serializing_if = "is_default")]
    pub added_to_prompt: Option<String>,
    /// The prompt's length in tokens.
    pub prompt_tokens: u32,
    /// The most tokens that the output may have: `max_tokens`, or what is left of the context if that is less.
    pub token_limit: u32,
    /// The tokens were given, and the probabilities recomputed afterwards.
    #[serde(default, skip_serializing_if = "is_default")]
    pub replayed: bool,
    /// The output that is replayed was still being written, and the steps are its start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub ongoing: bool,
    /// The output that is replayed is another server's, and this is its diagnosis.
    #[serde(default, skip_serializing_if = "is_default")]
    pub report: Option<Report>,
    /// What is probably a mistake in the request, its constraint or its tools.
    #[serde(default, skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
}

/// A loaded model and where it runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ModelInfo {
    /// Its repository, or its file's name.
    pub name: String,
    /// The logits come from a script, not from a real model, and must be labelled so.
    #[serde(skip_serializing_if = "is_default")]
    pub scripted: bool,
    /// The device that computes the logits, such as `CPU`.
    pub device: String,
    /// The layers on a GPU.
    pub layers_offloaded: u32,
    /// The total number of layers, counted as for `layers_offloaded`.
    pub layers: u32,
    /// The version of llama.cpp.
    pub llama_cpp: String,
    /// The tokens that a prompt and its output may have together.
    pub context: u32,
    /// Whether it has a chat template. Without one, only raw prompts work.
    pub chat_template: bool,
    /// The name of the format in which it writes tool calls, if its chat template can be used.
    #[serde(skip_serializing_if = "is_default")]
    pub call_format: Option<String>,
    /// The number of tokens in its vocabulary.
    pub vocabulary_size: u32,
    /// [`Vocabulary::fingerprint`](railmask_engine::Vocabulary::fingerprint) as 16 hexadecimal digits.
    pub vocabulary_hash: String,
    /// The tokens that end generation.
    pub end_tokens: Vec<TokenId>,
    /// How it is sampled where a request does not say.
    #[serde(skip_serializing_if = "is_default")]
    pub sampling: Sampling,
}

/// One token of the output, and how it came to be there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// The token taken.
    pub token: Token,
    /// What the constraint had to do with it.
    pub kind: StepKind,
    /// The user picked it, not the sampler.
    #[serde(default, skip_serializing_if = "is_default")]
    pub chosen: bool,
    /// The model's probabilities at this step. `None` in a run without tracing.
    #[serde(default, skip_serializing_if = "is_default")]
    pub odds: Option<Odds>,
    /// The bound that masked the model's first choice, if one did. It is there without tracing too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cut: Option<Cut>,
}

/// What the constraint had to do with a step. Where several apply, the last listed is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StepKind {
    /// The model's first choice was allowed. Without tracing, any sampled step is called free.
    Free,
    /// The model's first choice was masked.
    Overruled,
    /// The constraint allowed only one continuation.
    Forced,
    /// The budget turned the output towards its end.
    Steered,
}

/// The model's own distribution at one step: at temperature 1, before bias, penalties and truncation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Odds {
    /// The natural logarithm of the probability of the token taken, before masking.
    pub logprob: f32,
    /// The probability of all masked tokens together.
    pub removed: f32,
    /// How many tokens the mask allows.
    pub allowed: u32,
    /// The likeliest tokens before masking, the likeliest first.
    pub before: Vec<Candidate>,
    /// The likeliest allowed tokens, with their share of what the mask left.
    pub after: Vec<Candidate>,
}

/// A token that the model considered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Candidate {
    /// The token.
    pub token: Token,
    /// The natural logarithm of its probability.
    pub logprob: f32,
    /// The mask forbids it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub masked: bool,
}

/// A token with its bytes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Token {
    /// Its index in the vocabulary.
    pub id: TokenId,
    /// Its text; for a special token, its name.
    pub bytes: Bytes,
    /// It is a control, end or unused token, not text.
    #[serde(default, skip_serializing_if = "is_default")]
    pub special: bool,
}

/// Bytes, written as a string where they are UTF-8 and as a list of numbers where they are not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Bytes(pub Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match str::from_utf8(&self.0) {
            Ok(text) => serializer.serialize_str(text),
            Err(_) => self.0.serialize(serializer),
        }
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a string or a list of bytes")]
        enum Written {
            Text(String),
            Numbers(Vec<u8>),
        }
        Ok(Self(match Written::deserialize(deserializer)? {
            Written::Text(text) => text.into_bytes(),
            Written::Numbers(bytes) => bytes,
        }))
    }
}

/// How a generation ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    /// Why the generation ended.
    pub reason: FinishReason,
    /// The budget closed the output. It is whole and valid, though the reason is `length`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steered: bool,
    /// What went wrong, when the reason is `error`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub fault: Option<Fault>,
    /// Where the time went.
    #[serde(default)]
    pub timings: Timings,
}

/// Why a generation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FinishReason {
    /// The output is whole.
    Stop,
    /// The token limit cut it or steered it to its end.
    Length,
    /// Its client cancelled it, or left.
    Cancelled,
    /// It was refused, or it failed.
    Error,
}

/// Where the time of one generation went.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Timings {
    /// The time from getting a slot until the prompt was processed.
    pub prompt_ms: f64,
    /// The time from the end of the prompt to the last token.
    pub decode_ms: f64,
    /// The time spent in the guide.
    pub mask_ms: f64,
    /// The batches that held tokens of this generation, those of the prompt too.
    pub forward_passes: u32,
    /// The tokens that were guessed and then verified by the model.
    #[serde(skip_serializing_if = "is_default")]
    pub draft_n: u32,
    /// Those of them that were right.
    #[serde(skip_serializing_if = "is_default")]
    pub draft_n_accepted: u32,
}

impl std::ops::AddAssign for Timings {
    fn add_assign(&mut self, other: Self) {
        self.prompt_ms += other.prompt_ms;
        self.decode_ms += other.decode_ms;
        self.mask_ms += other.mask_ms;
        self.forward_passes += other.forward_passes;
        self.draft_n += other.draft_n;
        self.draft_n_accepted += other.draft_n_accepted;
    }
}

/// A refusal or a failure.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// Whose fault it is.
    pub kind: FaultKind,
    /// What happened and what to do, in full.
    pub message: String,
    /// The index of the step that could not be taken.
    #[serde(default, skip_serializing_if = "is_default")]
    pub step: Option<u32>,
    /// The place in the constraint, for [`FaultKind::Constraint`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub diagnostic: Option<Box<Diagnostic>>,
    /// Why the token is not allowed, for [`FaultKind::Rejected`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub rejection: Option<Box<Rejection>>,
}

impl Fault {
    /// A fault with nothing but its message.
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), step: None, diagnostic: None, rejection: None }
    }
}

/// The kinds of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FaultKind {
    /// The message or request is malformed, or a setting is out of range.
    Request,
    /// The constraint cannot be compiled, the vocabulary cannot write it, or its guide failed at a step.
    Constraint,
    /// The prompt does not fit the context.
    Context,
    /// The token limit is too small for the constraint.
    Budget,
    /// A replayed or chosen token is not allowed.
    Rejected,
    /// There is no such run or recent request.
    NotFound,
    /// The queue is full, or the runner is shutting down. Try again later.
    Busy,
    /// The model's logits were NaN or infinite.
    Logits,
    /// The model or the device failed in another way.
    #[serde(other)]
    Model,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_are_text_where_they_can_be() {
        for (bytes, written) in [("é".as_bytes(), r#""é""#), (&[0xC3], "[195]")] {
            assert_eq!(serde_json::to_string(&Bytes(bytes.to_vec())).unwrap(), written);
            assert_eq!(serde_json::from_str::<Bytes>(written).unwrap().0, bytes);
        }
    }

    #[test]
    fn a_trace_of_another_version_is_told_from_a_damaged_one() {
        let trace = Trace::new(Header::default());
        let text = serde_json::to_string(&trace).unwrap();
        assert_eq!(Trace::from_json(&text).unwrap(), trace);
        assert!(matches!(Trace::from_json(&text[..text.len() - 1]), Err(TraceError::Damaged(_))));
        assert!(matches!(Trace::from_json(r#"{"version": 2, "runs": []}"#), Err(TraceError::Version(2))));
    }
}
