//! Reads a reply of OpenAI, vLLM, llama-server or Ollama, streamed or not.
//!
//! A stream is a list of chunks that have the shapes of whole replies, so a whole reply is read as a stream of one.

use std::collections::BTreeMap;

use railmask_engine::Source;
use railmask_protocol::{Message, Prompt, Request, Role, ToolCall};
use serde_json::Value;

use crate::api::{BadField, Fields};

pub(super) struct Reply {
    pub message: Message,
    pub finish_reason: Option<String>,
    pub completion_tokens: Option<u32>,
    /// The error that the server sent.
    pub error: Option<String>,
    /// Whether only the output was given, with nothing around it.
    pub is_bare: bool,
    pub is_stream: bool,
    /// The place in `message` of the call with each index of a stream.
    call_places: BTreeMap<u32, usize>,
}

impl Reply {
    pub fn parse(text: &str, request: &Request) -> Result<Self, BadField> {
        let text = text.trim_start_matches('\u{feff}');
        let mut reply = Self {
            message: Message::new(Role::Assistant, ""),
            finish_reason: None,
            completion_tokens: None,
            error: None,
            is_bare: false,
            is_stream: false,
            call_places: BTreeMap::new(),
        };
        let mut chunks = text.lines().filter_map(chunk_of).peekable();
        match Fields::parse(text) {
            Ok(whole) if is_reply(&whole, request) => reply.add(whole)?,
            Err(_)
                if chunks.peek().is_some_and(|first| Fields::parse(first).is_ok_and(|it| is_reply(&it, request))) =>
            {
                reply.is_stream = true;
                while let Some(chunk) = chunks.next() {
                    match Fields::parse(chunk) {
                        Ok(chunk) => reply.add(chunk)?,
                        // A stream may break off in the middle of a chunk.
                        Err(_) if chunks.peek().is_none() => {}
                        Err(bad) => return Err(bad),
                    }
                }
            }
            Err(bad) if has_marks_of_a_reply(text) => {
                return Err(BadField {
                    message: format!("it was copied in part, has other text around it, or is damaged; {}", bad.message),
                    ..bad
                });
            }
            _ => (reply.message.content, reply.is_bare) = (text.into(), true),
        }
        Ok(reply)
    }

    /// Whether the server says that it stopped at a token limit.
    pub fn hit_limit(&self) -> bool {
        matches!(self.finish_reason.as_deref(), Some("length" | "limit" | "max_output_tokens"))
    }

    fn add(&mut self, mut chunk: Fields) -> Result<(), BadField> {
        let kind = chunk.take::<String>("type").ok().flatten().unwrap_or_default();
        if let Some(event) = kind.strip_prefix("response.") {
            return self.add_response_event(event, chunk);
        }
        // vLLM has sent its errors bare.
        let is_bare_error = kind == "error" || chunk.peek("object") == Some("\"error\"");
        if let Some(error) = chunk.take::<Value>(if is_bare_error { "message" } else { "error" })? {
            let message = error.get("message").unwrap_or(&error);
            self.error = Some(message.as_str().map_or_else(|| message.to_string(), str::to_owned));
        }
        if let Some(mut usage) = chunk.object("usage")? {
            self.completion_tokens = usage.take("completion_tokens")?.or(usage.take("output_tokens")?);
        }
        for name in ["eval_count", "tokens_predicted"] {
            self.completion_tokens = chunk.take(name)?.or(self.completion_tokens);
        }
        for mut choice in chunk.objects("choices")? {
            if choice.take("index")?.is_none_or(|index: u32| index == 0) {
                self.add_choice(choice)?;
                break;
            }
        }
        if chunk.peek("object") == Some("\"response\"") {
            return self.add_response(chunk);
        }
        self.add_choice(chunk)
    }

    /// One of OpenAI's choices, or the top level of a reply that has none.
    fn add_choice(&mut self, mut choice: Fields) -> Result<(), BadField> {
        for name in ["message", "delta"] {
            choice.object(name)?.map_or(Ok(()), |message| self.add_message(message))?;
        }
        for (name, reason) in [("done", "stop"), ("stop", "stop"), ("stopped_limit", "limit")] {
            if choice.peek(name) == Some("true") {
                self.finish_reason = Some(reason.into());
            }
        }
        for name in ["finish_reason", "done_reason", "stop_type"] {
            let reason = choice.take::<String>(name)?.filter(|reason| !reason.is_empty() && reason != "none");
            self.finish_reason = reason.or(self.finish_reason.take());
        }
        self.add_message(choice)
    }

    fn add_message(&mut self, mut fields: Fields) -> Result<(), BadField> {
        for name in ["content", "text", "response"] {
            self.message.content.extend(fields.take::<String>(name)?);
        }
        // Some servers send the same reasoning under two names.
        let reasoning: Option<String> =
            fields.take("reasoning_content")?.or(fields.take("reasoning")?).or(fields.take("thinking")?);
        if let Some(reasoning) = reasoning.filter(|text| !text.is_empty()) {
            self.message.reasoning.get_or_insert_default().push_str(&reasoning);
        }
        if let Some(refusal) = fields.take::<String>("refusal")?.filter(|text| !text.is_empty()) {
            self.error.get_or_insert_with(|| "the model refused: ".into()).push_str(&refusal);
        }
        for mut call in fields.objects("tool_calls")? {
            let index = call.take("index")?.filter(|_| self.is_stream);
            let function = call.object("function")?.or(call.object("custom")?);
            function.map_or(Ok(()), |function| self.add_call(function, index))?;
        }
        Ok(())
    }

    /// A call, or with an index the next part of one.
    fn add_call(&mut self, mut function: Fields, index: Option<u32>) -> Result<(), BadField> {
        let calls = &mut self.message.tool_calls;
        let place = index.map_or(calls.len(), |index| *self.call_places.entry(index).or_insert(calls.len()));
        calls.resize_with(calls.len().max(place + 1), ToolCall::default);
        if let Some(name) = function.take::<String>("name")?.filter(|name| !name.is_empty()) {
            calls[place].name = name;
        }
        calls[place].arguments.extend(function.json_text("arguments")?);
        if let Some(input) = function.take::<String>("input")? {
            calls[place].arguments = serde_json::json!({ "input": input }).to_string();
        }
        Ok(())
    }

    /// An event of the Responses API. The last one holds the whole response.
    fn add_response_event(&mut self, event: &str, mut chunk: Fields) -> Result<(), BadField> {
        match event {
            "output_text.delta" => self.message.content.extend(chunk.take::<String>("delta")?),
            "completed" | "incomplete" | "failed" => {
                self.message = Message::new(Role::Assistant, "");
                self.add(chunk.require_object("response")?)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn add_response(&mut self, mut response: Fields) -> Result<(), BadField> {
        for mut item in response.objects("output")? {
            match item.take::<String>("type")?.as_deref() {
                Some("message") => item.objects("content")?.into_iter().try_for_each(|part| self.add_message(part))?,
                Some("function_call" | "custom_tool_call") => self.add_call(item, None)?,
                _ => {}
            }
        }
        let reason = response.object("incomplete_details")?.map(|mut details| details.take("reason")).transpose()?;
        self.finish_reason = reason.flatten().or(response.take("status")?);
        Ok(())
    }
}

/// The JSON of a line of server-sent events or of Ollama's stream.
fn chunk_of(line: &str) -> Option<&str> {
    let line = line.trim();
    let data = line.strip_prefix("data:").map_or(line, str::trim_start);
    let is_framing = line.starts_with("event:") || line.starts_with("id:") || line.starts_with(':');
    (!(is_framing || data.is_empty() || data == "[DONE]")).then_some(data)
}

/// Whether an object is a server's reply. An output may well have a member `choices` or `content` of its own, so this
/// takes a second sign: another of the protocol's members, or a constraint that never names that member.
fn is_reply(fields: &Fields, request: &Request) -> bool {
    let has = |name: &str| fields.peek(name).is_some();
    let source = request.constraint.as_ref().map(|source| source.text()).unwrap_or_default();
    // In a schema, only a key names a member. Words such as "object" and "done" are common as values.
    let is_schema = matches!(request.constraint, Some(Source::Schema(_)));
    let is_key = |after: &str| after.strip_prefix('"').is_some_and(|rest| rest.trim_start().starts_with(':'));
    let is_foreign = |name: &str| has(name) && !source.split(name).skip(1).any(|after| !is_schema || is_key(after));
    let beside = |name: &str, others: &[&str]| has(name) && others.iter().any(|&other| is_foreign(other));
    let starts = |name: &str, start: &str| fields.peek(name).is_some_and(|text| text.starts_with(start));
    let is_alone = |name: &str| is_foreign(name) && fields.names().count() == 1;
    let first_choice = || fields.list("choices", fields.peek("choices")?).ok()?.into_iter().next();
    let is_choice =
        |choice: Fields| ["message", "delta", "finish_reason"].iter().any(|name| choice.peek(name).is_some());
    beside("choices", &["object", "usage", "model"])
        || (is_foreign("choices") && first_choice().is_some_and(is_choice))
        || ((starts("message", "{") || starts("response", "\"")) && is_foreign("done"))
        || (starts("content", "\"") && beside("content", &["stop", "stop_type", "tokens_predicted", "timings"]))
        || (starts("content", "\"") && is_alone("content") && !matches!(request.prompt, Prompt::Chat(_)))
        || starts("type", "\"response.")
        || (starts("object", "\"response\"") && has("output"))
        || starts("object", "\"error\"")
        || is_alone("error")
}

fn has_marks_of_a_reply(text: &str) -> bool {
    ["\"chat.completion", "\"text_completion\"", "\"system_fingerprint\"", "\"done_reason\"", "\"tokens_predicted\""]
        .iter()
        .any(|mark| text.contains(mark))
}
