//! From a conversation to the tokens of a prompt, through the model's own chat template.

mod jinja;
mod messages;
mod quote;
mod system;

use railmask_engine::{TokenId, Vocabulary};
use railmask_protocol::{Chat, Message, Role, Thinking, Tool, ToolChoice};
use serde_json::{Value, json};

use crate::hermes;
use jinja::Jinja;
use quote::Markers;
use system::{DefaultPrompt, SystemRole};

/// A word that occurs in no template, so that finding it in a prompt shows that the template rendered the input.
const PROBE: &str = "railmask_probe";

/// The ways in which templates open and close a think block.
const THINK_MARKERS: [(&str, &str); 5] = [
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
    ("<|channel>thought", "<channel|>"),
];

/// A model's own way of splitting a prompt. The names of special tokens become those tokens; BOS is not added.
pub trait Tokenizer: Send + Sync {
    /// The tokens of a text that starts a prompt. A SentencePiece model puts a space in front.
    fn tokenize(&self, text: &str) -> Vec<TokenId>;

    /// The tokens of a text that follows other text, with nothing put in front.
    fn tokenize_rest(&self, text: &str) -> Vec<TokenId> {
        self.tokenize(text)
    }
}

/// Why a template cannot be used, or cannot render one conversation.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TemplateError {
    /// The template's source cannot be compiled.
    #[error("{0}")]
    Invalid(String),
    /// The template raised an error for this conversation.
    #[error("the model's chat template refuses this conversation: {0}")]
    Refused(String),
    /// The messages use every character that could keep special tokens' names in them as plain text.
    #[error("the messages hold every noncharacter from U+FDD0 to U+FDEF; remove them")]
    NoFreeFence,
}

/// A model's chat template, and what probing has shown that it supports.
pub struct ChatTemplate {
    jinja: Jinja,
    bos_token: String,
    eos_token: String,
    markers: Markers,
    think_markers: Option<(&'static str, &'static str)>,
    /// Whether it shows tools, and asks for calls in the [`hermes`] format.
    supports_tools: bool,
    system_role: SystemRole,
    /// Whether it shows content only as a list of parts, as some that are made for images do.
    needs_parts: bool,
}

/// A prompt, ready for the model.
pub struct RenderedPrompt {
    /// The tokens. They start with BOS only if the template writes it.
    pub tokens: Vec<TokenId>,
    /// The think block that the reply may start with, or is already in.
    pub thinking: Option<Thinking>,
}

impl ChatTemplate {
    /// Compiles the Jinja `source`. `bos` and `eos` are the tokens that it knows as `bos_token` and `eos_token`.
    pub fn new(
        source: &str,
        vocabulary: &Vocabulary,
        bos: Option<TokenId>,
        eos: Option<TokenId>,
    ) -> Result<Self, TemplateError> {
        let jinja = Jinja::new(source).map_err(|error| TemplateError::Invalid(error.to_string()))?;
        let [bos_token, eos_token] = [bos, eos].map(|token| {
            String::from_utf8_lossy(token.and_then(|token| vocabulary.bytes(token)).unwrap_or_default()).into_owned()
        });
        // A template does not declare what it supports, so short conversations are rendered to find out.
        let probe = |messages: &[(Role, &str)], in_parts: bool, tools: Value| {
            render_probe(&jinja, json!({"tools": tools, "bos_token": "", "eos_token": ""}), messages, in_parts)
        };
        let shows_question = |in_parts| probe(&[(Role::User, PROBE)], in_parts, Value::Null).contains(PROBE);
        let needs_parts = !shows_question(false) && shows_question(true);
        let tool = Tool { name: PROBE.into(), parameters: r#"{"properties": {}}"#.into(), ..Tool::default() };
        let with_tool = probe(&[(Role::User, "?")], needs_parts, json!([messages::tool_value(&tool)]));
        Ok(Self {
            markers: Markers::new(vocabulary, source).map_err(|error| TemplateError::Invalid(error.to_string()))?,
            bos_token,
            eos_token,
            think_markers: THINK_MARKERS
                .into_iter()
                .find(|(open, close)| source.contains(open) || source.contains(close)),
            supports_tools: [PROBE, hermes::OPEN, "\"arguments\""].iter().all(|part| with_tool.contains(part)),
            system_role: SystemRole::probe(|messages| probe(messages, needs_parts, Value::Null)),
            needs_parts,
            jinja,
        })
    }

    /// Renders `chat`, with `description` at the end of its system message. `think` overrides the template's default.
    pub fn render(
        &self,
        tokenizer: &dyn Tokenizer,
        chat: &Chat,
        description: Option<&str>,
        think: Option<bool>,
    ) -> Result<RenderedPrompt, TemplateError> {
        let tools = if chat.tool_choice == ToolChoice::None { &[] } else { chat.tools.as_slice() };
        let mut variables = self.variables(chat, tools, think);
        let listed = (!self.supports_tools && !tools.is_empty()).then(|| messages::describe_tools(tools));
        let added = system::paragraphs(listed.as_deref().into_iter().chain(description));
        let fence = quote::free_fence(&json!([variables, chat.messages, added]).to_string())
            .ok_or(TemplateError::NoFreeFence)?;
        self.markers.quote(&mut variables, fence);
        variables["bos_token"] = self.bos_token.as_str().into();
        variables["eos_token"] = self.eos_token.as_str().into();
        variables["messages"] = self.messages(chat, &added, &variables, fence);
        let mut prompt = self.jinja.render(&variables).map_err(|error| TemplateError::Refused(error.to_string()))?;

        let thinking = self.think_markers.and_then(|(open, close)| {
            let (opened, closed) = (prompt.trim_end().ends_with(open), prompt.trim_end().ends_with(close));
            if opened && think == Some(false) {
                // This template always opens a think block, so thinking is turned off by closing the block in the
                // prompt.
                prompt.extend(["\n", close, "\n\n"]);
            }
            let open = (!opened).then(|| open.to_owned());
            (!closed && think != Some(false)).then(|| Thinking { open, close: close.to_owned() })
        });
        Ok(RenderedPrompt { tokens: quote::tokenize(tokenizer, &prompt, fence), thinking })
    }

    /// The `messages` variable: the conversation as this template can show it, with `added` in its system message and
    /// its markers fenced.
    fn messages(&self, chat: &Chat, added: &str, variables: &Value, fence: char) -> Value {
        let mut messages = chat.messages.clone();
        if let Some((open, close)) = self.think_markers {
            messages.iter_mut().for_each(|message| messages::extract_reasoning(message, open, close));
        }
        system::join(&mut messages, self.system_role);
        if !self.supports_tools {
            messages::inline_tool_calls(&mut messages);
        }
        // A system message that the user did not write must not displace the template's own.
        let mut default = DefaultPrompt::None;
        if !added.is_empty() {
            if messages.first().is_none_or(|first| first.role != Role::System) {
                default =
                    DefaultPrompt::probe(|probe| render_probe(&self.jinja, variables.clone(), probe, self.needs_parts));
            }
            system::append(&mut messages, added);
        }
        if self.system_role == SystemRole::Nowhere || matches!(default, DefaultPrompt::Opaque) {
            system::fold_into_user(&mut messages);
        }
        let mut values: Value =
            messages.iter().map(|message| messages::message_value(message, self.needs_parts)).collect();
        self.markers.quote(&mut values, fence);
        // The template's default system prompt is put in after quoting, since any markers in it are meant as markers.
        let first_text = values.pointer_mut(if self.needs_parts { "/0/content/0/text" } else { "/0/content" });
        if let (DefaultPrompt::Text(default), Some(Value::String(text))) = (default, first_text) {
            *text = system::paragraphs([default.as_str(), text]);
        }
        values
    }

    /// The template's variables, except for the messages and the special tokens.
    fn variables(&self, chat: &Chat, tools: &[Tool], think: Option<bool>) -> Value {
        let mut variables = Value::Object(chat.template_kwargs.clone());
        let shown_tools = self.supports_tools && !tools.is_empty();
        variables["tools"] = if shown_tools { tools.iter().map(messages::tool_value).collect() } else { Value::Null };
        variables["add_generation_prompt"] = true.into();
        if let Some(think) = think {
            variables["enable_thinking"] = think.into();
            variables["thinking"] = think.into();
        }
        variables
    }
}

/// The prompt for a short conversation, or nothing if the template refuses it.
fn render_probe(jinja: &Jinja, mut variables: Value, messages: &[(Role, &str)], in_parts: bool) -> String {
    let value = |&(role, text): &(Role, &str)| messages::message_value(&Message::new(role, text), in_parts);
    variables["messages"] = messages.iter().map(value).collect();
    jinja.render(&variables).unwrap_or_default()
}
