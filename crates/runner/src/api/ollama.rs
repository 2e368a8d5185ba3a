//! The bodies of Ollama's `/api/chat` and `/api/generate`.

use std::collections::VecDeque;

use railmask_engine::Source;
use railmask_protocol::{Chat, Message, Prompt, Request, Role, Settings};

use super::conversation::ends_in_prefill;
use super::{BadField, Body, Fields, OutputFormat, Route, Warnings, messages, settings, top_logprobs, unsupported};

const NO_IMAGES: (&str, &str) = ("images", "only text can be read");

const REFUSED: [(&str, &str); 4] = [
    NO_IMAGES,
    ("context", "send the conversation to /api/chat"),
    ("suffix", "write the model's fill-in-the-middle tokens into a raw prompt"),
    ("template", "start the server with --chat-template, or send a raw prompt"),
];

/// The options that say how a model is loaded. Here the flags of `serve` have settled that.
const LOAD_OPTIONS: [&str; 14] = [
    "embedding_only",
    "f16_kv",
    "logits_all",
    "low_vram",
    "main_gpu",
    "num_batch",
    "num_ctx",
    "num_gpu",
    "num_keep",
    "num_thread",
    "numa",
    "use_mlock",
    "use_mmap",
    "vocab_only",
];

/// Parses a body. It is `None` if it has no prompt, which is how a client asks for the model to be loaded.
pub fn parse(text: &str, route: Route, defaults: &Request) -> Result<Option<Body>, BadField> {
    let (mut fields, mut warnings) = (Fields::parse(text)?, Warnings::default());
    unsupported::refuse_each(&mut fields, &REFUSED)?;
    let prompt = match route {
        Route::Chat => chat(&mut fields)?,
        Route::Completion => generate(&mut fields)?,
    };
    let Some(prompt) = prompt else {
        // A prompt in the other route's field must not pass for none.
        return unsupported::refuse_each(&mut fields, &[("prompt", "send messages"), ("messages", "send a prompt")])
            .map(|()| None);
    };
    let mut request = Request { prompt, ..defaults.clone() };
    if fields.peek("think").is_some_and(|think| think.starts_with('"')) {
        settings::set_effort(&mut request.settings, fields.require("think")?);
    }
    if let Some(options) = fields.object("options")? {
        read_options(options, &mut request.settings, &mut warnings)?;
    }
    for name in ["shift", "truncate"] {
        if fields.take(name)? == Some(true) {
            warnings.add(fields.bad(name, "has no effect: a prompt that does not fit is refused"));
        }
    }
    let source = match fields.text("format") {
        None | Some("\"\"") => None,
        Some("\"json\"") => Some(Source::JsonObject),
        Some(schema) if schema.starts_with('{') => Some(Source::Schema(schema.into())),
        Some(_) => return Err(fields.bad("format", "must be \"json\" or a JSON Schema")),
    };
    let format = source.map(|source| OutputFormat { path: "format".into(), source, description: None });
    let (stream, logprobs) = (fields.take("stream")?.unwrap_or(true), top_logprobs(&mut fields)?);
    Ok(Some(Body { stream, logprobs, ..Body::single(fields, request, format, warnings)? }))
}

fn generate(fields: &mut Fields) -> Result<Option<Prompt>, BadField> {
    let Some(prompt) = fields.take("prompt")?.filter(|prompt: &String| !prompt.is_empty()) else { return Ok(None) };
    let system = fields.take("system")?.filter(|system: &String| !system.is_empty());
    match fields.take("raw")? {
        Some(true) if system.is_some() => {
            Err(fields.bad("system", "cannot go with raw, which skips the chat template"))
        }
        Some(true) => Ok(Some(Prompt::Raw(prompt))),
        _ => Ok(Some(Prompt::user(system.as_deref(), &prompt))),
    }
}

fn chat(fields: &mut Fields) -> Result<Option<Prompt>, BadField> {
    let messages = fields.objects("messages")?.into_iter().map(message).collect::<Result<Vec<_>, _>>()?;
    if messages.is_empty() {
        return Ok(None);
    }
    let mut chat = Chat { messages, ..Chat::default() };
    pair_results(&mut chat.messages);
    chat.continue_final_message = ends_in_prefill(&mut chat.messages);
    messages::read_tools(fields, &mut chat)?;
    if let Some(index) = chat.tools.iter().position(|tool| tool.custom) {
        return Err(fields.bad(&format!("tools[{index}].type"), "must be \"function\": this API has no custom tools"));
    }
    Ok(Some(Prompt::Chat(chat)))
}

fn message(mut fields: Fields) -> Result<Message, BadField> {
    unsupported::refuse_each(&mut fields, &[NO_IMAGES])?;
    Ok(Message {
        role: fields.require("role")?,
        content: fields.take("content")?.unwrap_or_default(),
        name: fields.take("tool_name")?.or(fields.take("name")?),
        reasoning: fields.take("thinking")?,
        tool_calls: messages::calls(&mut fields)?,
        tool_call_id: fields.take("tool_call_id")?,
    })
}

/// Gives an id to each call that has none, and to each result that has none the id of the call that it answers: the
/// first open call to the tool that it names, or else the first open call. Chat templates pair the two by id.
fn pair_results(messages: &mut [Message]) {
    // The search for a name is limited, so that many calls and results do not take quadratic time.
    const MAX_SEARCHED: usize = 256;
    let mut open = VecDeque::new();
    for (turn, Message { role, name, tool_calls, tool_call_id, .. }) in messages.iter_mut().enumerate() {
        if *role == Role::Tool {
            let find = |is_it: &dyn Fn(&(&str, &str)) -> bool| open.iter().take(MAX_SEARCHED).position(is_it);
            let by_id = find(&|call| Some(call.0) == tool_call_id.as_deref());
            let index = by_id.or_else(|| find(&|call| Some(call.1) == name.as_deref())).unwrap_or(0);
            if let Some((id, _)) = open.remove(index) {
                *tool_call_id = Some(id.to_owned());
            }
        } else if *role == Role::Assistant {
            open.clear();
            for (number, call) in tool_calls.iter_mut().enumerate() {
                if call.id.is_empty() {
                    call.id = format!("call_{turn}_{number}");
                }
                open.push_back((call.id.as_str(), call.name.as_str()));
            }
        }
    }
}

fn read_options(mut options: Fields, settings: &mut Settings, warnings: &mut Warnings) -> Result<(), BadField> {
    settings::read(&mut options, settings)?;
    LOAD_OPTIONS.into_iter().for_each(|name| _ = options.text(name));
    unsupported::refuse(&options)?;
    warnings.0.extend(unsupported::warnings(&options));
    Ok(())
}
