//! The items of a response's `input`, and those of the earlier responses that it refers to, as messages.

use railmask_protocol::{Role, ToolCall};

use super::tools::{TOOL_SEARCH, Tools, flat_name};
use super::{Context, History};
use crate::api::conversation::{Conversation, not_text, placeholder};
use crate::api::{BadField, Fields, Warnings, tools};

/// References to stored items may add this many bytes to a request, as much as a body may have.
const MAX_REFERENCED_BYTES: usize = 8 << 20;

const NOT_STORED: &str = "is not among the stored responses, of which the latest are kept in memory unless the server \
                          has --no-recent; send the whole conversation in input";

pub(super) struct Input<'h> {
    history: &'h dyn History,
    referenced_bytes: usize,
    pub conversation: Conversation,
    /// The request's tools. Items can add to them.
    pub tools: Tools,
    /// The JSON of each list of tools that an item has added.
    pub added_tools: Vec<String>,
    pub warnings: Warnings,
}

impl<'h> Input<'h> {
    pub fn new(history: &'h dyn History) -> Self {
        let (conversation, tools, added_tools, warnings) = Default::default();
        Self { history, referenced_bytes: 0, conversation, tools, added_tools, warnings }
    }

    /// Takes `previous_response_id` and `input` from a body.
    pub fn read(&mut self, body: &mut Fields) -> Result<(), BadField> {
        if let Some(id) = body.take::<String>("previous_response_id")? {
            let stored = self.history.response(&id);
            let (Context { messages, added_tools }, output) =
                stored.ok_or_else(|| body.bad("previous_response_id", NOT_STORED))?;
            self.conversation = Conversation(messages);
            let own = std::mem::take(&mut self.tools);
            added_tools.iter().try_for_each(|list| self.add_tools(body, "previous_response_id", list).map(drop))?;
            self.tools = own.over(std::mem::take(&mut self.tools));
            output.iter().try_for_each(|item| self.item(Fields::parse(item)?))?;
        }
        match body.text("input") {
            Some(list) if list.starts_with('[') => {
                body.list("input", list)?.into_iter().try_for_each(|item| self.item(item))?;
            }
            Some(text) => self.conversation.text(Role::User, body.read("input", text)?),
            None => {}
        }
        Ok(())
    }

    fn item(&mut self, mut item: Fields) -> Result<(), BadField> {
        let is_reference = item.peek("role").is_none() && item.peek("id").is_some();
        let kind = item.take::<String>("type")?;
        match kind.as_deref().unwrap_or(if is_reference { "item_reference" } else { "message" }) {
            "message" => {
                let role = item.require("role")?;
                let content = item.joined("content", |part| text(part, |part, kind| Err(not_text(part, kind))))?;
                self.conversation.text(role, content.ok_or_else(|| item.bad("content", "is missing"))?);
            }
            "reasoning" => {
                let mut read = |name| item.joined(name, |mut part| part.take("text"));
                let (content, summary) = (read("content")?, read("summary")?);
                self.conversation.reasoning(&content.filter(|text| !text.is_empty()).or(summary).unwrap_or_default());
            }
            "function_call" => self.call(flat_name(&mut item)?, tools::arguments(&mut item, "arguments")?, item)?,
            "custom_tool_call" => self.call(flat_name(&mut item)?, tools::custom_arguments(&mut item)?, item)?,
            "tool_search_call" => self.call(TOOL_SEARCH.into(), tools::arguments(&mut item, "arguments")?, item)?,
            "function_call_output" | "custom_tool_call_output" => {
                let warnings = &mut self.warnings;
                let output =
                    item.joined("output", |part| text(part, |part, kind| Ok(placeholder(part, kind, warnings))))?;
                self.conversation
                    .result(item.take("call_id")?, output.ok_or_else(|| item.bad("output", "is missing"))?);
            }
            "tool_search_output" => {
                let list = item.text("tools").unwrap_or("[]");
                let found = self.add_tools(&item, "tools", list)?.join(", ");
                let result =
                    if found.is_empty() { "No tool was found.".into() } else { format!("{found} can now be called.") };
                self.conversation.result(item.take("call_id")?, result);
            }
            "additional_tools" => {
                let list = item.text("tools").unwrap_or("[]");
                self.add_tools(&item, "tools", list)?;
            }
            "item_reference" => {
                let stored =
                    self.history.item(&item.require::<String>("id")?).ok_or_else(|| item.bad("id", NOT_STORED))?;
                self.referenced_bytes += stored.len();
                if self.referenced_bytes > MAX_REFERENCED_BYTES {
                    let limit = MAX_REFERENCED_BYTES >> 20;
                    return Err(item.bad("id", format_args!("takes the items that are referred to past {limit} MiB")));
                }
                self.item(Fields::parse(&stored)?)?;
            }
            other => {
                let known = "messages, reasoning, and the calls and outputs of function and custom tools";
                return Err(
                    item.bad("type", format_args!("is {other:?}, which is not supported; input can have {known}"))
                );
            }
        }
        Ok(())
    }

    /// Adds the tools in `list`, the member `name` of `holder`, and returns the names that the model sees.
    fn add_tools(&mut self, holder: &Fields, name: &str, list: &str) -> Result<Vec<String>, BadField> {
        self.added_tools.push(list.to_owned());
        self.tools.add(holder.list(name, list)?)
    }

    fn call(&mut self, name: String, arguments: String, mut item: Fields) -> Result<(), BadField> {
        self.conversation.call(ToolCall { id: item.take("call_id")?.unwrap_or_default(), name, arguments });
        Ok(())
    }
}

/// The text of a part. `otherwise` is given a part that is not text, and its type.
fn text(
    mut part: Fields,
    otherwise: impl FnOnce(&Fields, &str) -> Result<String, BadField>,
) -> Result<Option<String>, BadField> {
    match part.require::<String>("type")?.as_str() {
        "input_text" | "output_text" | "text" => part.require("text"),
        "refusal" => part.require("refusal"),
        other => otherwise(&part, other),
    }
    .map(Some)
}
