//! Reads a request's settings, under the names that OpenAI, llama-server, vLLM and Ollama have for them.

use railmask_engine::TokenId;
use railmask_protocol::Settings;
use serde::Deserialize;
use serde_json::Value;

use super::{BadField, Fields};

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum Stop {
    One(String),
    Many(Vec<String>),
}

pub(super) fn read(fields: &mut Fields, settings: &mut Settings) -> Result<(), BadField> {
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
    fields.update("mid_word_cuts", &mut settings.mid_word_cuts)?;
    fields.update("schema_in_prompt", &mut settings.schema_in_prompt)?;
    fields.update("confidence", &mut settings.confidence)?;
    fields.update("score_options", &mut settings.score_options)?;
    fields.update("particles", &mut settings.particles)?;
    fields.update("token_healing", &mut settings.token_healing)?;
    fields.update("draft_first", &mut settings.draft_first)?;
    fields.update("draft_first_tokens", &mut settings.draft_first_tokens)?;
    if fields.take("ignore_eos")? == Some(true) {
        settings.min_tokens = u32::MAX;
    }
    if let Some(effort) = fields.take::<String>("reasoning_effort")? {
        set_effort(settings, effort);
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

/// An effort also switches thinking on, and the effort `none` switches it off.
pub(super) fn set_effort(settings: &mut Settings, effort: String) {
    settings.reasoning_effort = Some(effort).filter(|effort| effort != "none");
    settings.think = Some(settings.reasoning_effort.is_some());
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
