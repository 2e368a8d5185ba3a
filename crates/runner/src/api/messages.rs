//! The conversation and the tools of a chat completion.

use railmask_protocol::{Chat, Message, Role, Tool, ToolCall};
use serde_json::json;

use super::conversation::not_text;
use super::{BadField, Fields, tools};

pub fn chat(fields: &mut Fields) -> Result<Chat, BadField> {
    let messages = fields.objects("messages")?.into_iter().map(message).collect::<Result<Vec<_>, _>>()?;
    if messages.is_empty() {
        return Err(fields.bad("messages", "is missing or empty"));
    }
    let mut chat = Chat {
        messages,
        template_kwargs: fields.take("chat_template_kwargs")?.unwrap_or_default(),
        continue_final_message: fields.take("continue_final_message")?.unwrap_or(false),
        ..Chat::default()
    };
    read_tools(fields, &mut chat)?;
    if chat.continue_final_message && fields.take("add_generation_prompt")? == Some(true) {
        return Err(
            fields.bad("add_generation_prompt", "opens a new turn, so it cannot go with continue_final_message")
        );
    }
    Ok(chat)
}

pub(super) fn read_tools(fields: &mut Fields, chat: &mut Chat) -> Result<(), BadField> {
    chat.tools = fields.objects("tools")?.into_iter().map(tool).collect::<Result<_, _>>()?;
    tools::openai_choice(fields, chat, |choice| unwrap(choice)?.1.require("name"))
}

fn message(mut fields: Fields) -> Result<Message, BadField> {
    let role: Role = fields.require("role")?;
    let content = match fields.joined("content", part)? {
        Some(content) => content,
        None if role == Role::Assistant => String::new(),
        None => return Err(fields.bad("content", "is missing")),
    };
    Ok(Message {
        role,
        content,
        name: fields.take("name")?,
        reasoning: fields.take("reasoning_content")?.or(fields.take("reasoning")?),
        tool_calls: calls(&mut fields)?,
        tool_call_id: fields.take("tool_call_id")?,
    })
}

fn part(mut fields: Fields) -> Result<Option<String>, BadField> {
    match fields.require::<String>("type")?.as_str() {
        kind @ ("text" | "refusal") => fields.require(kind).map(Some),
        other => Err(not_text(&fields, other)),
    }
}

/// Whether a tool, call or choice is custom, and what is inside its `{"type": "function", "function": {…}}` or
/// `{"type": "custom", "custom": {…}}`.
fn unwrap(mut fields: Fields) -> Result<(bool, Fields), BadField> {
    match fields.take::<String>("type")?.as_deref() {
        None | Some("function") => Ok((false, fields.require_object("function")?)),
        Some("custom") => Ok((true, fields.require_object("custom")?)),
        Some(other) => Err(fields.bad("type", format_args!("must be \"function\" or \"custom\", not {other:?}"))),
    }
}

pub(super) fn calls(message: &mut Fields) -> Result<Vec<ToolCall>, BadField> {
    let call = |mut fields: Fields| {
        let id = fields.take("id")?.unwrap_or_default();
        let (is_custom, mut call) = unwrap(fields)?;
        let arguments =
            if is_custom { tools::custom_arguments(&mut call)? } else { tools::arguments(&mut call, "arguments")? };
        Ok(ToolCall { id, name: call.require("name")?, arguments })
    };
    message.objects("tool_calls")?.into_iter().map(call).collect()
}

fn tool(fields: Fields) -> Result<Tool, BadField> {
    let is_type_last = fields.in_order().last().is_some_and(|&(name, _)| name == "type");
    let (is_custom, mut tool) = unwrap(fields)?;
    let layout = layout(&tool, is_type_last);
    let name = tool.require("name")?;
    if is_custom {
        return tools::custom(&mut tool, name);
    }
    Ok(Tool { layout, ..tools::function(&mut tool, name, "parameters")? })
}

/// The [layout](Tool::layout) of a function, unless it is the usual one.
fn layout(function: &Fields, is_type_last: bool) -> Option<String> {
    const USUAL: [&str; 3] = ["name", "description", "parameters"];
    let members = function.in_order();
    let names = Vec::from_iter(members.iter().map(|member| member.0));
    if !is_type_last && (names == USUAL || names == ["name", "parameters"]) {
        return None;
    }
    let member = |&(name, text)| format!("{}:{}", json!(name), if USUAL.contains(&name) { "null" } else { text });
    let function = format!(r#""function":{{{}}}"#, Vec::from_iter(members.iter().map(member)).join(","));
    let kind = r#""type":"function""#;
    Some(if is_type_last { format!("{{{function},{kind}}}") } else { format!("{{{kind},{function}}}") })
}
