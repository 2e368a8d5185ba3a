//! The body of OpenAI's `/v1/responses`.

mod input;
mod tools;

use railmask_protocol::{Chat, Message, Prompt, Request, Role};
use serde_json::{Map, Value, json};

use super::conversation::Conversation;
use super::{BadField, Body, Fields, OutputFormat, Warnings, candidates, settings, unsupported};
use input::Input;
pub use tools::{ToolKind, ToolNames};

const REFUSED: [(&str, &str); 4] = [
    ("background", "keep the connection open"),
    ("conversation", "send previous_response_id, or the whole conversation in input"),
    ("moderation", "leave it out"),
    ("prompt", "send its text in instructions and input"),
];

/// `max_tool_calls` counts only the calls of built-in tools.
const HARMLESS: [&str; 4] = ["client_metadata", "max_tool_calls", "prompt_cache_options", "stream_options"];

/// What a later request takes over from the input of the response that it follows.
#[derive(Clone, Default)]
pub struct Context {
    /// The conversation, without the instructions.
    pub messages: Vec<Message>,
    /// The JSON of each list of tools that an item has added.
    pub added_tools: Vec<String>,
}

impl Context {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        fn texts(message: &Message) -> impl Iterator<Item = &String> {
            let optional = [&message.name, &message.reasoning, &message.tool_call_id].into_iter().flatten();
            let calls = message.tool_calls.iter().flat_map(|call| [&call.id, &call.name, &call.arguments]);
            optional.chain(calls).chain([&message.content])
        }
        let texts = self.messages.iter().flat_map(texts).chain(&self.added_tools);
        size_of_val(self.messages.as_slice()) + texts.map(|text| size_of::<String>() + text.len()).sum::<usize>()
    }
}

/// The earlier responses that a body can refer to.
pub trait History {
    /// What the response `id` answered, and the JSON of each of its output items.
    fn response(&self, id: &str) -> Option<(Context, Vec<String>)>;

    /// The JSON of the output item `id`.
    fn item(&self, id: &str) -> Option<String>;
}

pub struct ResponsesBody {
    pub body: Body,
    pub tools: ToolNames,
    pub context: Context,
    /// Whether the response is to be stored.
    pub store: bool,
    /// The fields that a response repeats from its request.
    pub echoed: Map<String, Value>,
}

impl ResponsesBody {
    pub fn parse(text: &str, defaults: &Request, history: &dyn History) -> Result<Self, BadField> {
        let (mut fields, mut request) = (Fields::parse(text)?, defaults.clone());
        let echoed = echoed(&fields)?;
        unsupported::refuse_each(&mut fields, &REFUSED)?;
        HARMLESS.into_iter().for_each(|name| _ = fields.text(name));

        let mut input = Input::new(history);
        input.tools.add(fields.objects("tools")?)?;
        input.read(&mut fields)?;
        let Input { conversation: Conversation(messages), added_tools, tools, mut warnings, .. } = input;
        let instructions = fields.take("instructions")?.filter(|text: &String| !text.is_empty());
        let system = instructions.map(|text| Message::new(Role::System, text));
        let mut chat = Chat { messages: system.into_iter().chain(messages.clone()).collect(), ..Chat::default() };
        if chat.messages.is_empty() {
            return Err(fields.bad("input", "is missing or empty"));
        }
        let tools = tools.finish(&mut fields, &mut chat, &mut warnings)?;
        request.prompt = Prompt::Chat(chat);

        if let Some(mut reasoning) = fields.object("reasoning")? {
            if let Some(effort) = reasoning.take("effort")? {
                settings::set_effort(&mut request.settings, effort);
            }
            let asks = |name: &&str| !matches!(reasoning.peek(name), Some("\"auto\"" | "\"standard\""));
            reasoning.rest().filter(asks).for_each(|name| warnings.add(reasoning.bad(name, "has no effect")));
        }
        let format = fields.object("text")?.map(|text| output_format(text, &mut warnings)).transpose()?.flatten();
        for (name, neutral) in [("context_management", "[]"), ("truncation", "\"disabled\"")] {
            if fields.text(name).is_some_and(|text| text != neutral) {
                warnings.add(fields.bad(name, "has no effect: a prompt that does not fit is refused"));
            }
        }
        let (include, top) = (fields.take::<Vec<String>>("include")?.unwrap_or_default(), candidates(&mut fields)?);
        let logprobs = (top > 0 || include.iter().any(|name| name == "message.output_text.logprobs")).then_some(top);
        let store = fields.take("store")?.unwrap_or(true);
        let body = Body { logprobs, ..Body::single(fields, request, format, warnings)? };
        Ok(Self { body, tools, context: Context { messages, added_tools }, store, echoed })
    }
}

fn output_format(mut text: Fields, warnings: &mut Warnings) -> Result<Option<OutputFormat>, BadField> {
    let format = OutputFormat::take(&mut text, "format")?;
    if text.take::<String>("verbosity")?.is_some_and(|verbosity| verbosity != "medium") {
        warnings.add(text.bad("verbosity", "has no effect; ask for it in the instructions"));
    }
    match text.rest().next() {
        Some(name) => Err(text.bad(name, "is not read; a constraint goes in text.format")),
        None => Ok(format),
    }
}

fn echoed(fields: &Fields) -> Result<Map<String, Value>, BadField> {
    let defaults = [
        ("instructions", Value::Null),
        ("max_output_tokens", Value::Null),
        ("metadata", json!({})),
        ("parallel_tool_calls", json!(true)),
        ("previous_response_id", Value::Null),
        ("reasoning", json!({"effort": null, "summary": null})),
        ("text", json!({"format": {"type": "text"}})),
        ("tool_choice", json!("auto")),
        ("tools", json!([])),
    ];
    let given = |(name, default): (&str, Value)| {
        Ok((name.to_owned(), fields.peek(name).map_or(Ok(default), |text| fields.read(name, text))?))
    };
    defaults.into_iter().map(given).collect()
}
