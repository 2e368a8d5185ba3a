//! Tools, calls and the choice of a tool, once a protocol's wrapping is off.

use railmask_engine::Source;
use railmask_protocol::{Chat, Tool, ToolChoice};
use serde_json::json;

use super::{BadField, Fields, Warnings};

const NO_PARAMETERS: &str = r#"{"type": "object", "properties": {}, "additionalProperties": false}"#;

/// A function of this name, whose schema is the member `schema_field`.
pub(super) fn function(fields: &mut Fields, name: String, schema_field: &str) -> Result<Tool, BadField> {
    // PHP writes an empty map as `[]`.
    let text = fields.text(schema_field).filter(|&text| text != "[]").unwrap_or(NO_PARAMETERS);
    let schema = fields.nested(schema_field, text)?;
    // Arguments are an object, whether or not the schema says so.
    let parameters = match schema.peek("type") {
        Some(_) => text.to_owned(),
        None if text[1..].trim_start() == "}" => NO_PARAMETERS.to_owned(),
        None => schema.with_member(text, "type", "\"object\""),
    };
    let description = fields.take("description")?;
    // That is the schema of what the client's function returns.
    fields.text("output_schema");
    match fields.rest().find(|&name| name.contains("schema") || name == "parameters") {
        Some(other) => Err(fields.bad(other, format_args!("is not read; a function's schema goes in {schema_field}"))),
        None => Ok(Tool { name, description, parameters, ..Tool::default() }),
    }
}

/// One of OpenAI's custom tools, of this name.
pub(super) fn custom(fields: &mut Fields, name: String) -> Result<Tool, BadField> {
    let grammar = fields.object("format")?.map(grammar).transpose()?.flatten();
    let description = fields.take("description")?;
    match fields.rest().find(|name| ["grammar", "definition", "parameters"].contains(name)) {
        Some(other) => Err(fields.bad(other, "is not read; a custom tool's grammar goes in format")),
        None => Ok(Tool::custom(name, description, grammar)),
    }
}

fn grammar(mut format: Fields) -> Result<Option<Source>, BadField> {
    match format.require::<String>("type")?.as_str() {
        "text" => format.rest().next().map_or(Ok(None), |name| Err(format.bad(name, "does not go with this type"))),
        "grammar" => {
            // A chat completion nests these two fields, and a response does not.
            let mut grammar = format.object("grammar")?.unwrap_or(format);
            let definition = grammar.require("definition")?;
            match grammar.require::<String>("syntax")?.as_str() {
                "lark" | "gbnf" => Ok(Some(Source::Grammar(definition))),
                "regex" => Ok(Some(Source::Regex(definition))),
                other => Err(grammar.bad("syntax", format_args!("must be lark, gbnf or regex, not {other:?}"))),
            }
        }
        other => Err(format.bad("type", format_args!("must be text or grammar, not {other:?}"))),
    }
}

/// The JSON text of a call's arguments, which are the member `name`.
pub(super) fn arguments(call: &mut Fields, name: &str) -> Result<String, BadField> {
    Ok(call.json_text(name)?.unwrap_or_else(|| "{}".into()))
}

/// The arguments that stand for the `input` of a call to a custom tool.
pub(super) fn custom_arguments(call: &mut Fields) -> Result<String, BadField> {
    Ok(format!("{{{}: {}}}", json!(Tool::INPUT), json!(call.require::<String>("input")?)))
}

/// Reads OpenAI's `tool_choice` and `parallel_tool_calls` into a chat that has its tools. `name` gives the name of the
/// tool that an object in the choice refers to.
pub(super) fn openai_choice(
    fields: &mut Fields,
    chat: &mut Chat,
    name: impl Fn(Fields) -> Result<String, BadField>,
) -> Result<(), BadField> {
    chat.parallel_tool_calls = fields.take("parallel_tool_calls")?.unwrap_or(true) && !chat.tools.is_empty();
    let mode = |text| match text {
        None | Some("\"auto\"") => Some(ToolChoice::Auto),
        Some("\"none\"") => Some(ToolChoice::None),
        Some("\"required\"") => Some(ToolChoice::Required),
        Some(_) => None,
    };
    chat.tool_choice = match fields.text("tool_choice") {
        Some(text) if text.starts_with('{') => match fields.nested("tool_choice", text)? {
            mut choice if choice.peek("type") == Some("\"allowed_tools\"") => {
                // A chat completion nests these two fields, and a response does not.
                let mut allowed = choice.object("allowed_tools")?.unwrap_or(choice);
                let list = allowed.text("tools").ok_or_else(|| allowed.bad("tools", "is missing"))?;
                chat.allowed_tools =
                    Some(allowed.list("tools", list)?.into_iter().map(name).collect::<Result<_, _>>()?);
                mode(allowed.text("mode")).ok_or_else(|| allowed.bad("mode", "must be auto or required"))?
            }
            choice => ToolChoice::Named(name(choice)?),
        },
        text => mode(text)
            .ok_or_else(|| fields.bad("tool_choice", "must be auto, none, required, a tool or allowed_tools"))?,
    };
    Ok(())
}

/// What is said of a tool of the type `kind`, which only its vendor's servers run or only its vendor's models know.
pub(super) fn built_in(tool: &Fields, kind: &str) -> BadField {
    tool.bad("type", format_args!("is {kind:?}, a built-in tool, which the model cannot call here"))
}

/// Leaves [built-in](built_in) tools out with a warning, as agents offer them unasked. A request that has no others is
/// there for their sake, and is refused.
pub(super) fn leave_out(built_in: Vec<BadField>, chat: &Chat, warnings: &mut Warnings) -> Result<(), BadField> {
    for tool in built_in {
        if chat.tools.is_empty() {
            return Err(tool);
        }
        warnings.add(tool);
    }
    Ok(())
}
