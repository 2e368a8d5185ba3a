//! OpenAI's request bodies, with the fields that llama-server and vLLM add, read into a [`Request`].
//!
//! Clients send many fields that mean nothing here. One that could change the result is honoured or refused.

mod constraint;
mod fields;
mod messages;
mod pasted;
mod unsupported;

use railmask_engine::TokenId;
use railmask_protocol::{Prompt, Request, Settings};
use serde::Deserialize;
use serde_json::Value;

pub(crate) use fields::{BadField, Fields};
pub(crate) use messages::chat;
pub(crate) use pasted::Pasted;

/// The most outputs of one request: `n`, times the prompts.
const MAX_CHOICES: usize = 128;
pub(crate) const MAX_TOP_LOGPROBS: usize = 20;

/// Which of the two routes a body is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Route {
    Chat,
    Completion,
}

/// A parsed request body.
pub(crate) struct Body {
    /// One request for each prompt.
    pub requests: Vec<Request>,
    /// The number of outputs for each prompt.
    pub n: usize,
    pub stream: bool,
    pub include_usage: bool,
    /// The candidates to list with each token's log probability.
    pub logprobs: Option<usize>,
    pub echo: bool,
    pub steered_as_stop: Option<bool>,
    /// A warning for each unknown field.
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, a list of tokens, or a list of either")]
enum Prompts {
    Text(String),
    Texts(Vec<String>),
    Tokens(Vec<TokenId>),
    TokenLists(Vec<Vec<TokenId>>),
}

impl Body {
    /// Parses a body. What it leaves out is taken from `defaults`.
    pub fn parse(text: &str, route: Route, defaults: &Request) -> Result<Self, BadField> {
        let mut fields = Fields::parse(text)?;
        let (prompts, logprobs, echo) = match route {
            Route::Chat => {
                let (wanted, top) = (fields.take("logprobs")?.unwrap_or(false), fields.take("top_logprobs")?);
                if !wanted && top.is_some_and(|top| top > 0) {
                    return Err(fields.bad("top_logprobs", "needs \"logprobs\": true"));
                }
                (vec![Prompt::Chat(chat(&mut fields)?)], wanted.then_some(top.unwrap_or(0)), false)
            }
            Route::Completion => {
                let prompts = match fields.require("prompt")? {
                    Prompts::Text(text) => vec![Prompt::Raw(text)],
                    Prompts::Texts(texts) => texts.into_iter().map(Prompt::Raw).collect(),
                    Prompts::Tokens(tokens) => vec![Prompt::Tokens(tokens)],
                    Prompts::TokenLists(lists) => lists.into_iter().map(Prompt::Tokens).collect(),
                };
                (prompts, fields.take("logprobs")?, fields.take("echo")?.unwrap_or(false))
            }
        };
        // `n_probs` is llama-server's field for the top log probabilities.
        let n_probs = fields.take("n_probs")?.filter(|&top: &usize| top > 0);
        let name = match route {
            _ if n_probs > logprobs => "n_probs",
            Route::Chat => "top_logprobs",
            Route::Completion => "logprobs",
        };
        let logprobs = logprobs.max(n_probs);
        if logprobs.is_some_and(|top| top > MAX_TOP_LOGPROBS) {
            return Err(fields.bad(name, format!("may be at most {MAX_TOP_LOGPROBS}")));
        }
        if echo && logprobs.is_some() {
            return Err(fields.bad("echo", "cannot be used with logprobs: those of the prompt are not computed"));
        }
        let n: usize = fields.take("n")?.unwrap_or(1);
        if prompts.is_empty() {
            return Err(fields.bad("prompt", "must not be an empty list"));
        }
        if !(1..=MAX_CHOICES).contains(&n.saturating_mul(prompts.len())) {
            return Err(fields.bad("n", format!("must be at least 1, and at most {MAX_CHOICES} over all prompts")));
        }
        if fields.take("best_of")?.is_some_and(|best_of: usize| best_of > n) {
            return Err(fields.bad("best_of", "is not supported"));
        }
        let include_usage = match fields.object("stream_options")? {
            Some(mut options) => options.take("include_usage")?.unwrap_or(false),
            None => false,
        };
        let (stream, steered_as_stop) = (fields.take("stream")?.unwrap_or(false), fields.take("steered_as_stop")?);
        // vLLM adds BOS to a raw prompt and leaves that of a chat to the template, as is done here, unless told
        // otherwise.
        if fields.take("add_special_tokens")?.is_some_and(|adds: bool| adds != (route == Route::Completion)) {
            return Err(fields.bad("add_special_tokens", "is not supported; a prompt of token ids is taken as it is"));
        }
        let shared = request(&mut fields, Prompt::default(), defaults)?;
        let requests = prompts.into_iter().map(|prompt| Request { prompt, ..shared.clone() }).collect();
        Ok(Self {
            requests,
            n,
            stream,
            include_usage,
            logprobs,
            echo,
            steered_as_stop,
            warnings: unsupported::warnings(&fields),
        })
    }
}

/// Reads the constraint, the style and the settings from the fields that are left once the prompt has been taken.
pub(crate) fn request(fields: &mut Fields, prompt: Prompt, defaults: &Request) -> Result<Request, BadField> {
    let mut request = Request { prompt, ..defaults.clone() };
    constraint::read(fields, &mut request)?;
    settings(fields, &mut request.settings)?;
    unsupported::refuse(fields)?;
    Ok(request)
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum Stop {
    One(String),
    Many(Vec<String>),
}

fn settings(fields: &mut Fields, settings: &mut Settings) -> Result<(), BadField> {
    // llama-server and vLLM write "none" as -1.
    let unsigned = |number: i64| u64::try_from(number).ok().map(|number| number.min(u32::MAX.into()) as u32);
    for name in
        ["n_predict", "num_predict", "max_new_tokens", "max_output_tokens", "max_tokens", "max_completion_tokens"]
    {
        if let Some(max) = fields.integer(name)? {
            settings.max_tokens = unsigned(max);
        }
    }
    if let Some(top_k) = fields.integer("top_k")? {
        settings.top_k = Some(unsigned(top_k).unwrap_or(0));
    }
    if let Some(window) = fields.integer("repeat_last_n")? {
        settings.repeat_last_n = Some(unsigned(window).unwrap_or(u32::MAX));
    }
    if let Some(seed) = fields.take::<i128>("seed")? {
        settings.seed = (seed != -1).then_some(seed as u64);
    }
    fields.update("temperature", &mut settings.temperature)?;
    fields.update("top_p", &mut settings.top_p)?;
    fields.update("min_p", &mut settings.min_p)?;
    fields.update("presence_penalty", &mut settings.presence_penalty)?;
    fields.update("frequency_penalty", &mut settings.frequency_penalty)?;
    fields.update("repeat_penalty", &mut settings.repeat_penalty)?;
    fields.update("repetition_penalty", &mut settings.repeat_penalty)?;
    fields.update("min_tokens", &mut settings.min_tokens)?;
    fields.update("stop_token_ids", &mut settings.stop_tokens)?;
    fields.update("budget", &mut settings.budget)?;
    fields.update("forced_tokens", &mut settings.forced_tokens)?;
    fields.update("schema_in_prompt", &mut settings.schema_in_prompt)?;
    if fields.take("ignore_eos")? == Some(true) {
        settings.min_tokens = u32::MAX;
    }
    if let Some(effort) = fields.take::<String>("reasoning_effort")? {
        settings.think = Some(effort != "none");
    }
    for name in ["reasoning", "thinking"] {
        if matches!(fields.peek(name), Some("true" | "false")) {
            fields.update(name, &mut settings.think)?;
        }
    }
    fields.update("enable_thinking", &mut settings.think)?;
    fields.update("think", &mut settings.think)?;
    for name in ["thinking_budget_tokens", "thinking_token_budget", "think_budget"] {
        if let Some(budget) = fields.integer(name)? {
            settings.think_budget = unsigned(budget);
        }
    }
    match fields.take("stop")? {
        Some(Stop::One(stop)) => settings.stop = vec![stop],
        Some(Stop::Many(stops)) => settings.stop = stops,
        None => {}
    }
    settings.stop.retain(|stop| !stop.is_empty());
    if let Some(biases) = fields.take("logit_bias")? {
        let expected = || fields.bad("logit_bias", "must map token ids to numbers");
        settings.logit_bias = logit_bias(&biases).ok_or_else(expected)?;
    }
    Ok(())
}

/// OpenAI's object, or llama-server's list of pairs, in which `false` bans a token.
fn logit_bias(biases: &Value) -> Option<Vec<(TokenId, f32)>> {
    let bias = |value: &Value| {
        if *value == false { Some(crate::sampling::BAN) } else { value.as_f64().map(|bias| bias as f32) }
    };
    match biases {
        Value::Object(biases) => biases.iter().map(|(token, value)| token.parse().ok().zip(bias(value))).collect(),
        Value::Array(pairs) => {
            pairs.iter().map(|pair| TokenId::try_from(pair[0].as_u64()?).ok().zip(bias(&pair[1]))).collect()
        }
        _ => None,
    }
}
