//! The conversation and the tools of a chat request.

use railmask_protocol::{Chat, Message, Role, Tool, ToolCall, ToolChoice};

use super::{BadField, Fields};

const NO_PARAMETERS: &str = r#"{"type": "object", "properties": {}, "additionalProperties": false}"#;

pub(crate) fn chat(fields: &mut Fields) -> Result<Chat, BadField> {
    let messages = fields.objects("messages")?.into_iter().map(message).collect::<Result<Vec<_>, _>>()?;
    if messages.is_empty() {
        return Err(fields.bad("messages", "is missing or empty"));
    }
    let tools = fields.objects("tools")?.into_iter().map(tool).collect::<Result<Vec<_>, _>>()?;
    let tool_choice = match fields.text("tool_choice") {
        None | Some("\"auto\"") => ToolChoice::Auto,
        Some("\"none\"") => ToolChoice::None,
        Some("\"required\"") => ToolChoice::Required,
        Some(named) if named.starts_with('{') => {
            ToolChoice::Named(function(fields.nested("tool_choice", named)?)?.require("name")?)
        }
        Some(_) => return Err(fields.bad("tool_choice", "must be auto, none, required or a function")),
    };
    Ok(Chat {
        messages,
        parallel_tool_calls: fields.take("parallel_tool_calls")?.unwrap_or(true) && !tools.is_empty(),
        tools,
        tool_choice,
        template_kwargs: fields.take("chat_template_kwargs")?.unwrap_or_default(),
        ..Chat::default()
    })
}

pub(super) fn message(mut fields: Fields) -> Result<Message, BadField> {
    let role: Role = fields.require("role")?;
    let content = match fields.text("content") {
        Some(parts) if parts.starts_with('[') => {
            fields.list("content", parts)?.into_iter().map(part).collect::<Result<Vec<_>, _>>()?.join("\n")
        }
        Some(text) => fields.read("content", text)?,
        None if role == Role::Assistant => String::new(),
        None => return Err(fields.bad("content", "is missing")),
    };
    Ok(Message {
        role,
        content,
        name: fields.take("name")?,
        reasoning: fields.take("reasoning_content")?.or(fields.take("reasoning")?),
        tool_calls: fields.objects("tool_calls")?.into_iter().map(call).collect::<Result<_, _>>()?,
        tool_call_id: fields.take("tool_call_id")?,
    })
}

fn part(mut fields: Fields) -> Result<String, BadField> {
    match fields.require::<String>("type")?.as_str() {
        kind @ ("text" | "refusal") => fields.require(kind),
        other => {
            Err(fields.bad("type", format_args!("is {other:?}, and only text can be read: no images, audio or files")))
        }
    }
}

/// What is inside `{"type": "function", "function": {…}}`.
fn function(mut fields: Fields) -> Result<Fields, BadField> {
    match fields.take::<String>("type")?.as_deref() {
        None | Some("function") => fields.require_object("function"),
        Some(other) => Err(fields.bad("type", format_args!("must be \"function\", not {other:?}"))),
    }
}

fn call(mut fields: Fields) -> Result<ToolCall, BadField> {
    let id = fields.take("id")?.unwrap_or_default();
    let mut function = function(fields)?;
    let arguments = match function.text("arguments").unwrap_or("{}") {
        quoted if quoted.starts_with('"') => function.read("arguments", quoted)?,
        object => object.to_owned(),
    };
    Ok(ToolCall { id, name: function.require("name")?, arguments })
}

fn tool(fields: Fields) -> Result<Tool, BadField> {
    let mut function = function(fields)?;
    // PHP writes an empty map as `[]`.
    let text = function.text("parameters").filter(|&text| text != "[]").unwrap_or(NO_PARAMETERS);
    let schema = function.nested("parameters", text)?;
    // Arguments are an object, whether or not the schema says so.
    let parameters = match schema.peek("type") {
        Some(_) => text.to_owned(),
        None if text[1..].trim_start() == "}" => NO_PARAMETERS.to_owned(),
        None => schema.with_member(text, "type", "\"object\""),
    };
    let (name, description) = (function.require("name")?, function.take("description")?);
    match function.rest().find(|name| name.contains("schema")) {
        Some(misplaced) => Err(function.bad(misplaced, "is not read; a function's schema goes in parameters")),
        None => Ok(Tool { name, description, parameters, ..Tool::default() }),
    }
}
