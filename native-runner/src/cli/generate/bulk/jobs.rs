//! The input file of a batch: one request a line.

use std::collections::HashMap;

use railmask_engine::wire::{Message, Prompt, Request, Role};
use serde_json::Value;

use crate::cli::generate::Args;
use crate::openai::{self, BadField, Fields};

pub(super) struct Job<'a> {
    /// The JSON text of its id.
    pub id: String,
    pub number: usize,
    pub line: &'a str,
}

/// A line with no id, or that cannot be read, is called `line N`. A file of another kind is refused as a whole: its
/// errors would become results, which a corrected run would skip.
pub(super) fn parse(text: &str) -> Result<Vec<Job<'_>>, String> {
    if text.trim_start().starts_with('[') {
        return Err("this is a JSON array; write one request a line, as `jq -c '.[]'` does".into());
    }
    let is_request =
        |line| Fields::parse(line).is_ok_and(|mut line| line.text("prompt").or(line.text("messages")).is_some());
    if !text.lines().any(is_request) {
        return Err("no line is a JSON object with \"prompt\" or \"messages\"\n\
                    help: write each request on one line, as {\"id\": 1, \"prompt\": \"…\"}"
            .into());
    }
    let mut lines_by_id = HashMap::new();
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let jobs = lines.map(|(number, line)| {
        let id = id_of(line).unwrap_or_else(|| format!("\"line {number}\""));
        match lines_by_id.insert(id.clone(), number) {
            Some(first) => Err(format!("lines {first} and {number} both have the id {id}")),
            None => Ok(Job { id, number, line }),
        }
    });
    jobs.collect()
}

/// As it is written, so that a number of any size comes back the same.
pub(super) fn id_of(line: &str) -> Option<String> {
    let text = Fields::parse(line).ok()?.text("id")?;
    Some(serde_json::from_str::<String>(text).map_or_else(|_| text.to_owned(), |id| Value::from(id).to_string()))
}

/// A line is the body of a request to the HTTP API, over the command line's defaults.
pub(super) fn request(args: &Args, line: &str, defaults: &Request) -> Result<Request, BadField> {
    let mut fields = Fields::parse(line)?;
    let system = fields.take::<String>("system")?.or_else(|| args.system.clone());
    let prompt = match fields.take::<String>("prompt")? {
        Some(text) if args.raw => Prompt::Raw(text),
        Some(text) => Prompt::user(system.as_deref(), &text),
        None if fields.rest().any(|name| name == "messages") => {
            let mut chat = openai::chat(&mut fields)?;
            if let Some(system) = system.filter(|_| chat.messages.iter().all(|message| message.role != Role::System)) {
                chat.messages.insert(0, Message::new(Role::System, system));
            }
            Prompt::Chat(chat)
        }
        None => return Err(fields.bad("prompt", "or messages is needed")),
    };
    openai::request(fields, prompt, defaults)
}
