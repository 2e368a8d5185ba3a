//! The fields of a body that nothing has read. None is dropped in silence: one that would change the result is refused,
//! one that is known not to is passed over, and any other gets a warning.

use serde_json::Value;

use super::{BadField, Fields, MAX_WARNINGS};

const WHY: &str = "is not supported here, and ignoring it could give an output that you did not ask for";

/// A field with one of these in its name is taken for a constraint.
const CONSTRAINT_WORDS: [&str; 8] =
    ["guided", "grammar", "schema", "regex", "structur", "constrain", "response_f", "responsef"];

/// Other fields that limit or shape the output.
const CONSTRAINTS: [&str; 11] = [
    "allowed_token_ids",
    "bad_words",
    "choice",
    "choices",
    "extra_body",
    "format",
    "function_call",
    "functions",
    "logits_processors",
    "tool_choice",
    "tools",
];

/// Fields of OpenAI, llama-server, vLLM, SGLang and Ollama that change the result and are not honoured. Each has the
/// values, as a JSON list, with which it changes nothing; clients send those unasked.
const SETTINGS: [(&str, &str); 58] = [
    // Samplers.
    ("adaptive_target", "[-1]"),
    ("custom_logit_processor", "[]"),
    ("do_sample", "[true]"),
    ("dry_multiplier", "[0]"),
    ("dynatemp_range", "[0]"),
    ("length_penalty", "[1]"),
    ("min_keep", "[0, 1]"),
    ("mirostat", "[0]"),
    ("mirostat_mode", "[0]"),
    ("no_repeat_ngram_size", "[0]"),
    ("options", "[]"),
    ("samplers", "[]"),
    ("sampling_params", "[]"),
    ("tfs_z", "[1]"),
    ("top_a", "[0]"),
    ("top_n_sigma", "[-1, 0]"),
    ("typ_p", "[1]"),
    ("typical_p", "[1]"),
    ("use_beam_search", "[false]"),
    ("watermarking", "[false]"),
    ("xtc_probability", "[0]"),
    // The prompt and the model.
    ("add_generation_prompt", "[true]"),
    ("chat_template", "[]"),
    ("continue_final_message", "[false]"),
    ("documents", "[]"),
    ("images", "[]"),
    ("lora", "[]"),
    ("lora_path", "[]"),
    ("messages", "[]"),
    ("prompt", "[]"),
    ("prompt_embeds", "[]"),
    ("reasoning", "[]"),
    ("suffix", "[]"),
    ("system", "[]"),
    ("thinking", "[]"),
    ("truncate_prompt_tokens", "[]"),
    ("verbosity", r#"["medium"]"#),
    ("web_search_options", "[]"),
    // Where the output ends.
    ("include_stop_str_in_output", "[false]"),
    ("n_indent", "[0]"),
    ("no_stop_trim", "[false]"),
    ("stop_sequences", "[]"),
    ("t_max_predict_ms", "[-1, 0]"),
    // What the reply holds.
    ("audio", "[]"),
    ("echo", "[false]"),
    ("logprob_token_ids", "[]"),
    ("logprobs", "[false]"),
    ("modalities", r#"[["text"]]"#),
    ("n_cmpl", "[1]"),
    ("n_probs", "[0]"),
    ("post_sampling_probs", "[false]"),
    ("prompt_logprobs", "[]"),
    ("return_logprob", "[false]"),
    ("return_token_ids", "[false]"),
    ("return_tokens", "[false]"),
    ("return_tokens_as_token_ids", "[false]"),
    ("skip_special_tokens", "[true]"),
    ("top_logprobs", "[0]"),
];

/// Fields that leave the result as it is: bookkeeping, hints for speed, and the parameters of samplers that are off.
const HARMLESS: [&str; 29] = [
    "adaptive_decay",
    "cache_prompt",
    "cache_salt",
    "dry_allowed_length",
    "dry_base",
    "dry_penalty_last_n",
    "dry_sequence_breakers",
    "dynatemp_exponent",
    "id_slot",
    "keep_alive",
    "metadata",
    "mirostat_eta",
    "mirostat_tau",
    "model",
    "n_keep",
    "prediction",
    "priority",
    "prompt_cache_key",
    "prompt_cache_retention",
    "request_id",
    "return_progress",
    "safety_identifier",
    "service_tier",
    "spaces_between_special_tokens",
    "speculative",
    "store",
    "timings_per_token",
    "user",
    "xtc_threshold",
];

/// Refuses a field that is left, if it would change the result or looks like a constraint.
pub(super) fn refuse(fields: &Fields) -> Result<(), BadField> {
    if let Some(name) = fields.rest().find(|name| looks_like_constraint(name)) {
        let advice = "for a constraint use response_format, structured_outputs, grammar or, with messages, tools";
        return Err(fields.bad(name, format_args!("{WHY}; {advice}")));
    }
    let changes = |&(name, neutral): &(&str, &str)| fields.peek(name).is_some_and(|text| !is_neutral(text, neutral));
    let refusal = |(name, _)| Err(fields.bad(name, format_args!("{WHY}; leave it out")));
    SETTINGS.into_iter().find(changes).map_or(Ok(()), refusal)
}

/// Refuses the first of these fields that is there and not empty. Each comes with what to do instead.
pub(super) fn refuse_each(fields: &mut Fields, names: &[(&str, &str)]) -> Result<(), BadField> {
    for (name, advice) in names {
        if fields.text(name).is_some_and(|text| !is_neutral(text, "[]")) {
            return Err(fields.bad(name, format_args!("is not supported here; {advice}")));
        }
    }
    Ok(())
}

/// A warning for each field that is left and is not known.
pub(super) fn warnings(fields: &Fields) -> Vec<String> {
    let is_known = |name: &str| CONSTRAINTS.contains(&name) || HARMLESS.contains(&name) || is_setting(name);
    let unknown = fields.names().filter(|name| !is_known(name)).take(MAX_WARNINGS);
    unknown.map(|name| format!("the field {:?} is not known, and has no effect", fields.path_of(name))).collect()
}

/// Whether a field is a setting of another server that is not honoured here.
pub fn is_setting(name: &str) -> bool {
    SETTINGS.iter().any(|known| known.0 == name)
}

fn looks_like_constraint(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    CONSTRAINTS.contains(&name.as_str()) || CONSTRAINT_WORDS.iter().any(|word| name.contains(word))
}

/// Whether the JSON `text` is empty, or in the list `neutral`.
fn is_neutral(text: &str, neutral: &str) -> bool {
    let same = |a: &Value, b: &Value| a == b || a.as_f64().is_some_and(|number| Some(number) == b.as_f64());
    let (value, neutral) = (serde_json::from_str::<Value>(text), serde_json::from_str::<Vec<Value>>(neutral));
    match (value, neutral) {
        (Ok(Value::Bool(false)), Ok(neutral)) => !neutral.contains(&Value::Bool(true)),
        (Ok(Value::Array(items)), _) if items.is_empty() => true,
        (Ok(Value::Object(members)), _) => members.is_empty(),
        (Ok(value), Ok(neutral)) => value == "" || neutral.iter().any(|known| same(known, &value)),
        _ => false,
    }
}
