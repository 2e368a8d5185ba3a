//! What one row asks of the model: its fields, read as the body of an HTTP request, and the result of running that.

use std::sync::Arc;

use railmask_engine::Source;
use railmask_protocol::{End, Fault, FinishReason, Message, Prompt, Request, Role, Step};
use serde_json::json;

use super::record::{self, Record};
use crate::api::{self, BadField, Fields, MAX_TOP_LOGPROBS, Route};
use crate::cli::generate::transcript::Transcript;
use crate::near_miss;
use crate::runner::{Event, GenerationPlan, PreparedRequest, Runner};

/// The request fields whose misspellings are looked for. Those that are everyday words, such as `budget`, are left out.
const SETTINGS: &[&str] = &[
    "add_special_tokens",
    "chat_template_kwargs",
    "draft_first",
    "draft_first_tokens",
    "enable_thinking",
    "extra_keys",
    "forced_tokens",
    "frequency_penalty",
    "grammar",
    "ignore_eos",
    "key_order",
    "logit_bias",
    "logprobs",
    "max_completion_tokens",
    "max_new_tokens",
    "max_tokens",
    "mid_word_cuts",
    "min_p",
    "min_tokens",
    "n_predict",
    "presence_penalty",
    "reasoning_effort",
    "repeat_last_n",
    "repeat_penalty",
    "repetition_penalty",
    "response_format",
    "score_options",
    "seed",
    "stop",
    "stop_token_ids",
    "system",
    "temperature",
    "think_budget",
    "token_healing",
    "top_k",
    "top_logprobs",
    "top_p",
];

/// What other tools call a setting, and its name here.
const SYNONYMS: [(&str, &str); 3] = [("stop_sequences", "stop"), ("stop_strings", "stop"), ("system_prompt", "system")];

/// Names that some servers have for a setting, and many data sets for a column. As a text or a list they are data.
const COMMON_COLUMNS: [&str; 5] = ["documents", "options", "particles", "reasoning", "thinking"];

/// The setting that a field of this name was meant to be. `temperature_c` is a name of its own, and no slip.
pub(super) fn setting_like(name: &str) -> Option<&'static str> {
    let is_typo = |known: &str| {
        let is_qualified = name.strip_prefix(known).is_some_and(|rest| rest.starts_with('_'));
        let initial = |name: &str| name.bytes().next().map(|letter| letter.to_ascii_lowercase());
        !is_qualified && initial(name) == initial(known) && near_miss::is_near(name, known)
    };
    let mut known = SETTINGS.iter().map(|&setting| (setting, setting)).chain(SYNONYMS);
    known.find(|(known, _)| is_typo(known)).map(|(_, setting)| setting)
}

/// What the command line says of every row.
#[derive(Clone, Default)]
pub(in crate::cli) struct Defaults {
    pub request: Request,
    pub system: Option<String>,
    pub raw: bool,
}

pub(in crate::cli) struct Task {
    pub request: Request,
    /// The fields that are no part of the request.
    pub data_fields: Vec<String>,
    /// If log probabilities were asked for: the route whose format they take, and how many candidates to list with each
    /// token.
    logprobs: Option<(Route, usize)>,
    steered_as_stop: bool,
}

/// The output of a row.
pub(in crate::cli) struct Generated {
    /// The fields of `--json`, then `value` and `logprobs` where they apply.
    pub result: Record,
    pub steps: Vec<Step>,
    pub end: End,
}

impl Task {
    pub fn read(row: &Record, defaults: &Defaults) -> Result<Self, BadField> {
        // Many data sets have a `confidence` of their own, which is seldom a boolean.
        let is_column = |name: &str, value: &str| match name {
            "confidence" => !matches!(value, "true" | "false"),
            _ => COMMON_COLUMNS.contains(&name) && value.starts_with(['"', '[']),
        };
        let mut body = row.clone();
        body.retain(|name, value| !is_column(name, value));
        // As a conversation, a prompt can have tools and the template's variables too.
        if let Some(text) = row.get("prompt").filter(|text| text.starts_with('"') && !defaults.raw) {
            body.insert("messages".into(), format!(r#"[{{"role": "user", "content": {text}}}]"#));
        }
        let body = record::to_json(&body);
        let mut fields = Fields::parse(&body)?;
        let prompt = prompt(&mut fields, defaults)?;
        let logprobs = logprobs(&mut fields)?;
        for name in ["n", "best_of"] {
            if fields.text(name).is_some_and(|count| count != "1") {
                return Err(fields.bad(name, "must be 1 in a batch; repeat the line for more outputs"));
            }
        }
        for name in ["echo", "stream"] {
            if fields.text(name) == Some("true") {
                return Err(fields.bad(name, "is not supported in a batch"));
            }
        }
        let steered_as_stop = fields.take("steered_as_stop")?.unwrap_or(false);
        let request = api::request(&mut fields, prompt, &defaults.request).map_err(|bad| {
            let advice = if row.contains_key(&bad.name) { ". If it is data, rename it" } else { "" };
            BadField { message: bad.message + advice, ..bad }
        })?;

        let is_data = |(name, value): &(&String, &String)| {
            *value == "null" || is_column(name, value) || fields.text(name).is_some()
        };
        let data_fields: Vec<String> = row.iter().filter(is_data).map(|(name, _)| name.clone()).collect();
        for name in data_fields.iter().filter(|&name| row[name] != "null") {
            match setting_like(name) {
                Some(setting) if setting == name => return Err(fields.bad(name, "is not supported on this line")),
                Some(setting) if !row.contains_key(setting) => {
                    let advice = format!("is not a setting; did you mean {setting}? If it is data, rename it");
                    return Err(fields.bad(name, advice));
                }
                _ => {}
            }
        }
        Ok(Self { request, data_fields, logprobs, steered_as_stop })
    }

    /// Generates the row's output, and gives its result.
    pub async fn run(mut self, runner: &Arc<Runner>) -> Result<Record, Fault> {
        let prepared = runner.prepare(std::mem::take(&mut self.request)).await?;
        Ok(self.generate(runner, &prepared).await?.result)
    }

    /// Generates the row's output from its prepared request.
    pub async fn generate(&self, runner: &Arc<Runner>, prepared: &Arc<PreparedRequest>) -> Result<Generated, Fault> {
        let plan =
            GenerationPlan { candidates: self.logprobs.map(|(_, candidates)| candidates), ..GenerationPlan::default() };
        let mut generation = runner.submit(prepared, plan, runner.reserve()?).await?;
        let (mut transcript, mut steps) = (Transcript::new(prepared), Vec::new());
        let mut ends = false;
        let end = loop {
            let event = generation.next().await;
            transcript.add(&event);
            match event {
                Event::Step(output) => {
                    ends = output.ends;
                    steps.push(output.step);
                }
                Event::Done(done) => break done.end,
            }
        };
        if let Some(fault) = end.fault {
            return Err(fault);
        }
        let mut result = record::parse(&transcript.json(&end).to_string()).unwrap_or_default();
        if self.steered_as_stop && end.steered {
            result.insert("finish_reason".into(), json!(FinishReason::Stop).to_string());
        }
        add_value(&mut result, &prepared.request);
        if let Some((route, _)) = self.logprobs {
            let of_text = &steps[..steps.len() - usize::from(ends)];
            result.insert("logprobs".into(), crate::server::logprobs(route, of_text, &mut 0).to_string());
        }
        Ok(Generated { result, steps, end })
    }
}

/// The text of a result, unless it was cut off at the token limit or is a tool call.
pub(super) fn whole_answer(result: &Record) -> Option<String> {
    let is_whole = result.get("finish_reason")? == "\"stop\"" || result.contains_key("steered");
    result.get("text").filter(|_| is_whole && !result.contains_key("tool_calls")).map(|text| record::plain(text))
}

/// Gives a constrained result its `value`: the JSON that a schema asks for, or else the text.
pub(super) fn add_value(result: &mut Record, request: &Request) {
    let value = request.constraint.as_ref().zip(whole_answer(result)).and_then(|(source, text)| match source {
        Source::Schema(_) | Source::JsonObject => record::compact(&text),
        _ => Some(record::quote(&text)),
    });
    result.extend(value.map(|value| ("value".into(), value)));
}

fn prompt(fields: &mut Fields, defaults: &Defaults) -> Result<Prompt, BadField> {
    match fields.take("prompt")? {
        Some(text) if defaults.raw => return Ok(Prompt::Raw(text)),
        None if fields.rest().all(|name| name != "messages") => {
            return Err(fields.bad("prompt", "or messages is needed"));
        }
        _ => {}
    }
    let mut chat = api::chat(fields)?;
    let has_system = chat.messages.iter().any(|message| message.role == Role::System);
    if let Some(system) = fields.take("system")?.or_else(|| defaults.system.clone().filter(|_| !has_system)) {
        chat.messages.insert(0, Message::new(Role::System, system));
    }
    Ok(Prompt::Chat(chat))
}

/// Reads the request for log probabilities: `true` and `top_logprobs` as in a chat, or the number of candidates as in a
/// completion.
fn logprobs(fields: &mut Fields) -> Result<Option<(Route, usize)>, BadField> {
    let top: usize = fields.take("top_logprobs")?.unwrap_or(0);
    let (route, name, candidates) = match fields.text("logprobs") {
        Some("true") => (Route::Chat, "top_logprobs", top),
        _ if top > 0 => return Err(fields.bad("top_logprobs", "needs \"logprobs\": true")),
        None | Some("false") => return Ok(None),
        Some(count) => (Route::Completion, "logprobs", fields.read("logprobs", count)?),
    };
    if candidates > MAX_TOP_LOGPROBS {
        return Err(fields.bad(name, format_args!("may be at most {MAX_TOP_LOGPROBS}")));
    }
    Ok(Some((route, candidates)))
}
