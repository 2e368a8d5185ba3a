//! The body of Anthropic's `/v1/messages`.

use railmask_protocol::{Chat, Prompt, Request, Role, Settings, Tool, ToolCall, ToolChoice};

use super::conversation::{Conversation, ends_in_prefill, not_text, placeholder};
use super::{BadField, Body, Fields, OutputFormat, Warnings, settings, tools, unsupported};

/// How the signature of a thinking block starts. Where the block's text is omitted, that text follows, so that it
/// reaches the model again with the next request.
pub const SIGNATURE: &str = "railmask:";

/// Claude Code opens its system prompt with a block that is meant for Anthropic's servers. It differs from request to
/// request, so showing it to the model would also keep the rest of the prompt from being reused.
const BILLING_BLOCK: &str = "x-anthropic-billing-header:";

const REFUSED: [(&str, &str); 4] = [
    ("compaction", "shorten the messages in the client"),
    ("container", "no code is run"),
    ("mcp_servers", "let the client call them, and send their tools in tools"),
    ("thread", "send the whole conversation in messages"),
];

const HARMLESS: [&str; 6] =
    ["anthropic_version", "cache_control", "diagnostics", "fallbacks", "inference_geo", "speed"];

pub struct MessagesBody {
    pub body: Body,
    /// Whether the text of a thinking block is to be left out of the reply.
    pub omits_thinking: bool,
}

impl MessagesBody {
    pub fn parse(text: &str, defaults: &Request) -> Result<Self, BadField> {
        let (mut fields, mut warnings) = (Fields::parse(text)?, Warnings::default());
        let mut request = defaults.clone();
        unsupported::refuse_each(&mut fields, &REFUSED)?;
        HARMLESS.into_iter().for_each(|name| _ = fields.text(name));
        // In this API a model thinks only when it is asked to, and programs count on the first block being text.
        request.settings.think = Some(false);
        let mut format = OutputFormat::take(&mut fields, "output_format")?;
        if let Some(mut config) = fields.object("output_config")? {
            if let Some(newer) = OutputFormat::take(&mut config, "format")?
                && format.replace(newer).is_some()
            {
                return Err(config.bad("format", "and output_format are both constraints; send one"));
            }
            effort(config, &mut request.settings, &mut warnings)?;
        }

        let mut chat = Chat::default();
        let mut conversation = Conversation::default();
        let shown = |block| text_block(block).map(|text| Some(text).filter(|text| !text.starts_with(BILLING_BLOCK)));
        if let Some(system) = fields.joined("system", shown)?.filter(|system| !system.is_empty()) {
            conversation.text(Role::System, system);
        }
        let messages = fields.objects("messages")?;
        if messages.is_empty() {
            return Err(fields.bad("messages", "is missing or empty"));
        }
        for mut turn in messages {
            if let Some(config) = turn.object("output_config")? {
                effort(config, &mut request.settings, &mut warnings)?;
            }
            message(turn, &mut conversation, &mut warnings)?;
        }
        chat.messages = conversation.0;
        chat.continue_final_message = ends_in_prefill(&mut chat.messages);
        read_tools(&mut fields, &mut chat, &mut warnings)?;
        request.prompt = Prompt::Chat(chat);

        let omits_thinking = thinking(&mut fields, &mut request.settings)?;
        fields.update("stop_sequences", &mut request.settings.stop)?;
        if let Some(mut management) = fields.object("context_management")? {
            for edit in management.objects("edits")?.iter().filter(|edit| edit.peek("keep") != Some("\"all\"")) {
                warnings.add(edit.bad("type", "has no effect: the conversation is not edited"));
            }
        }
        Ok(Self { body: Body::single(fields, request, format, warnings)?, omits_thinking })
    }
}

/// Reads the effort from an `output_config`, and warns of all else that is left in it.
fn effort(mut config: Fields, settings: &mut Settings, warnings: &mut Warnings) -> Result<(), BadField> {
    if let Some(effort) = config.take("effort")? {
        settings::set_effort(settings, effort);
    }
    unsupported::refuse(&config)?;
    config.rest().for_each(|name| warnings.add(config.bad(name, "has no effect")));
    Ok(())
}

/// Reads `thinking`, and returns whether its text is to be omitted.
fn thinking(fields: &mut Fields, settings: &mut Settings) -> Result<bool, BadField> {
    let Some(mut thinking) = fields.object("thinking")? else { return Ok(false) };
    settings.think = match thinking.require::<String>("type")?.as_str() {
        "enabled" | "adaptive" | "between_tools" => Some(true),
        "disabled" => Some(false),
        other => return Err(thinking.bad("type", format_args!("must be enabled, adaptive or disabled, not {other:?}"))),
    };
    thinking.update("budget_tokens", &mut settings.think_budget)?;
    Ok(thinking.take::<String>("display")?.is_some_and(|display| display == "omitted"))
}

fn message(mut message: Fields, conversation: &mut Conversation, warnings: &mut Warnings) -> Result<(), BadField> {
    let role = match message.require("role")? {
        Role::Tool => return Err(message.bad("role", "must be user, assistant or system; a result is a tool_result")),
        role => role,
    };
    if message.take::<String>("clear_at")?.is_some_and(|when| when != "never") {
        warnings.add(message.bad("clear_at", "has no effect: the conversation is not edited"));
    }
    let turns = conversation.0.len();
    let content = message.joined("content", |mut block| {
        if block.object("citations").ok().flatten().is_some_and(|citations| citations.peek("enabled") == Some("true")) {
            warnings.add(block.bad("citations", "has no effect: replies have none"));
        }
        match (block.require::<String>("type")?.as_str(), role) {
            ("thinking", Role::Assistant) => {
                let (text, signature): (String, Option<String>) =
                    (block.require("thinking")?, block.take("signature")?);
                let omitted = signature.as_deref().and_then(|signature| signature.strip_prefix(SIGNATURE));
                conversation.reasoning(omitted.filter(|_| text.is_empty()).unwrap_or(&text));
            }
            // Only Anthropic can read it.
            ("redacted_thinking", Role::Assistant) => {}
            ("tool_use", Role::Assistant) => {
                let (id, name) = (block.require("id")?, block.require("name")?);
                conversation.call(ToolCall { id, name, arguments: tools::arguments(&mut block, "input")? });
            }
            ("tool_result", Role::User) => {
                let content =
                    block.joined("content", |part| result_part(part, warnings).map(Some))?.unwrap_or_default();
                let label = if block.take("is_error")? == Some(true) { "Error: " } else { "" };
                conversation.result(Some(block.require("tool_use_id")?), format!("{label}{content}"));
            }
            (kind @ ("thinking" | "redacted_thinking" | "tool_use" | "tool_result"), _) => {
                return Err(block.bad("type", format_args!("is {kind:?}, which a message of this role cannot have")));
            }
            (kind, _) => return readable(&mut block, kind)?.map(Some).ok_or_else(|| not_text(&block, kind)),
        }
        Ok(None)
    })?;
    let content = content.ok_or_else(|| message.bad("content", "is missing"))?;
    // A user's turn that only carries results is no message of its own.
    if !content.is_empty() || conversation.0.len() == turns {
        conversation.text(role, content);
    }
    Ok(())
}

fn text_block(mut block: Fields) -> Result<String, BadField> {
    match block.require::<String>("type")?.as_str() {
        "text" => block.require("text"),
        other => Err(not_text(&block, other)),
    }
}

/// The text of a block of the type `kind`, if it is made of text.
fn readable(block: &mut Fields, kind: &str) -> Result<Option<String>, BadField> {
    let blocks = |holder: &mut Fields| holder.joined("content", |block| text_block(block).map(Some));
    let text = match kind {
        "text" => return block.require("text").map(Some),
        "tool_reference" => return Ok(Some(format!("{} can now be called.", block.require::<String>("tool_name")?))),
        "search_result" => blocks(block)?,
        "document" => match block.require_object("source")? {
            mut source if source.peek("type") == Some("\"text\"") => Some(source.require("data")?),
            mut source => blocks(&mut source)?,
        },
        _ => None,
    };
    let Some(text) = text else { return Ok(None) };
    let lines: [Option<String>; 4] = [block.take("title")?, block.take("source")?, block.take("context")?, Some(text)];
    Ok(Some(Vec::from_iter(lines.into_iter().flatten()).join("\n")))
}

fn result_part(mut part: Fields, warnings: &mut Warnings) -> Result<String, BadField> {
    let kind: String = part.require("type")?;
    Ok(readable(&mut part, &kind)?.unwrap_or_else(|| placeholder(&part, &kind, warnings)))
}

fn read_tools(fields: &mut Fields, chat: &mut Chat, warnings: &mut Warnings) -> Result<(), BadField> {
    let mut built_in = Vec::new();
    for mut tool in fields.objects("tools")? {
        match tool.take::<String>("type")?.as_deref() {
            None | Some("custom") => chat.tools.push(function(tool)?),
            Some(kind) => built_in.push(tools::built_in(&tool, kind)),
        }
    }
    tools::leave_out(built_in, chat, warnings)?;
    chat.parallel_tool_calls = !chat.tools.is_empty();
    let Some(mut choice) = fields.object("tool_choice")? else { return Ok(()) };
    chat.parallel_tool_calls &= choice.take("disable_parallel_tool_use")? != Some(true);
    chat.tool_choice = match choice.require::<String>("type")?.as_str() {
        "auto" => ToolChoice::Auto,
        "any" => ToolChoice::Required,
        "none" => ToolChoice::None,
        "tool" => ToolChoice::Named(choice.require("name")?),
        other => return Err(choice.bad("type", format_args!("must be auto, any, tool or none, not {other:?}"))),
    };
    Ok(())
}

fn function(mut fields: Fields) -> Result<Tool, BadField> {
    let name = fields.require("name")?;
    let mut tool = tools::function(&mut fields, name, "input_schema")?;
    if let Some(examples) = fields.text("input_examples").filter(|&examples| examples != "[]") {
        let description = tool.description.unwrap_or_default();
        tool.description = Some(format!("{description}\n\nExamples of its input: {examples}").trim_start().into());
    }
    Ok(tool)
}
