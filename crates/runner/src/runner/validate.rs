//! The checks on a request that need nothing but its fields and the size of the vocabulary.

use std::collections::HashSet;

use railmask_engine::TokenId;
use railmask_protocol::{Chat, Fault, FaultKind, Prompt, Request, Role, Sampling, Settings, ToolChoice};

const MAX_STOP_STRINGS: usize = 64;
const MAX_STOP_BYTES: usize = 1024;
const MAX_STOP_TOKENS: usize = 256;
const MAX_PARTICLES: u32 = 64;
pub(crate) const MAX_TOOLS: usize = 256;
pub(crate) const MAX_TOOL_NAME_BYTES: usize = 256;

pub fn refusal(message: impl Into<String>) -> Fault {
    Fault::new(FaultKind::Request, message)
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), Fault> {
    if holds { Ok(()) } else { Err(refusal(otherwise())) }
}

pub(super) fn request(request: &Request, vocabulary: usize) -> Result<(), Fault> {
    settings(&request.settings, vocabulary)?;
    require(!request.settings.draft_first || can_draft_first(request), || {
        "draft_first needs a constraint and a chat, without tools or a message to continue".into()
    })?;
    match &request.prompt {
        Prompt::Chat(conversation) => chat(conversation),
        Prompt::Raw(_) => Ok(()),
        Prompt::Tokens(ids) => {
            require(!request.shows_constraint() || request.constraint.is_none(), || {
                "schema_in_prompt needs a prompt of text, not tokens".into()
            })?;
            tokens("the prompt", ids.iter().copied(), vocabulary)
        }
    }
}

fn can_draft_first(request: &Request) -> bool {
    let is_plain =
        |chat: &Chat| (chat.tools.is_empty() || chat.tool_choice == ToolChoice::None) && !chat.continue_final_message;
    request.constraint.is_some() && matches!(&request.prompt, Prompt::Chat(chat) if is_plain(chat))
}

pub fn tokens(place: &str, tokens: impl IntoIterator<Item = TokenId>, vocabulary: usize) -> Result<(), Fault> {
    match tokens.into_iter().find(|&token| token as usize >= vocabulary) {
        Some(token) => Err(refusal(format!("{place} has token {token}, and the vocabulary has only {vocabulary}"))),
        None => Ok(()),
    }
}

fn in_range((name, value, min, max): (&str, f32, f32, f32)) -> Result<(), Fault> {
    require((min..=max).contains(&value), || format!("{name} must be from {min} to {max}, not {value}"))
}

pub fn sampling(sampling: &Sampling) -> Result<(), Fault> {
    let ranges = [
        ("temperature", sampling.temperature, 0.0, 100.0),
        ("top_p", sampling.top_p, 0.0, 1.0),
        ("min_p", sampling.min_p, 0.0, 1.0),
        ("repeat_penalty", sampling.repeat_penalty.unwrap_or(1.0), 0.01, 100.0),
    ];
    ranges.into_iter().try_for_each(in_range)
}

fn settings(settings: &Settings, vocabulary: usize) -> Result<(), Fault> {
    sampling(&settings.sampling(&Sampling::default()))?;
    let ranges = [
        ("presence_penalty", settings.presence_penalty, -100.0, 100.0),
        ("frequency_penalty", settings.frequency_penalty, -100.0, 100.0),
    ];
    let biases = settings.logit_bias.iter().map(|&(_, bias)| ("a logit_bias", bias, -1e9, 1e9));
    ranges.into_iter().chain(biases).try_for_each(in_range)?;
    let is_word =
        |effort: &String| effort.len() <= 32 && effort.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    require(settings.reasoning_effort.as_ref().is_none_or(is_word), || {
        "the reasoning effort must be a word, such as low, medium or high".into()
    })?;
    require(settings.max_tokens != Some(0), || "max_tokens must be at least 1".into())?;
    let particles = settings.particles.unwrap_or(1);
    require((1..=MAX_PARTICLES).contains(&particles), || {
        format!("particles must be from 1 to {MAX_PARTICLES}, not {particles}")
    })?;
    require(settings.draft_first_tokens != Some(0), || "draft_first_tokens must be at least 1".into())?;
    require(settings.stop.len() <= MAX_STOP_STRINGS, || format!("stop may have at most {MAX_STOP_STRINGS} strings"))?;
    let usable = settings.stop.iter().all(|stop| (1..=MAX_STOP_BYTES).contains(&stop.len()));
    require(usable, || format!("a stop string must have from 1 to {MAX_STOP_BYTES} bytes"))?;
    // Both lists are read at every step, on the thread that all requests share.
    let few = settings.stop_tokens.len() <= MAX_STOP_TOKENS;
    require(few, || format!("there may be at most {MAX_STOP_TOKENS} stop tokens"))?;
    require(settings.logit_bias.len() <= vocabulary, || "logit_bias has more entries than there are tokens".into())?;
    tokens("logit_bias", settings.logit_bias.iter().map(|&(token, _)| token), vocabulary)?;
    tokens("the list of stop tokens", settings.stop_tokens.iter().copied(), vocabulary)
}

fn chat(chat: &Chat) -> Result<(), Fault> {
    require(!chat.messages.is_empty(), || "messages must not be empty".into())?;
    require(chat.tools.len() <= MAX_TOOLS, || format!("there may be at most {MAX_TOOLS} tools"))?;
    let mut names = HashSet::new();
    for name in chat.tools.iter().map(|tool| tool.name.as_str()) {
        require((1..=MAX_TOOL_NAME_BYTES).contains(&name.len()), || {
            format!("a tool's name must have from 1 to {MAX_TOOL_NAME_BYTES} bytes")
        })?;
        require(names.insert(name), || format!("two tools are named {name:?}"))?;
    }
    if let Some(allowed) = &chat.allowed_tools {
        require(allowed.len() <= MAX_TOOLS, || format!("allowed_tools may have at most {MAX_TOOLS} names"))?;
        for name in allowed {
            require(names.contains(name.as_str()), || format!("allowed_tools names {name:?}, which is not in tools"))?;
        }
        names = allowed.iter().map(String::as_str).collect();
    }
    if chat.continue_final_message {
        let is_open =
            chat.messages.last().is_some_and(|last| last.role == Role::Assistant && last.tool_calls.is_empty());
        require(is_open, || "to be continued, the last message must be the assistant's, without tool calls".into())?;
    }
    if let Some(tool) = chat.tools.iter().find(|tool| tool.grammar.is_some() && !tool.custom) {
        return Err(refusal(format!("the tool {:?} has a grammar, which only a custom tool can have", tool.name)));
    }
    match &chat.tool_choice {
        ToolChoice::Named(name) => {
            require(names.contains(name.as_str()), || format!("tool_choice names {name:?}, which is not in tools"))
        }
        ToolChoice::Required => require(!names.is_empty(), || "tool_choice is required, but there are no tools".into()),
        ToolChoice::Auto | ToolChoice::None => Ok(()),
    }
}
