//! From a conversation to the tokens of a prompt, through the model's own chat template.
//!
//! A prompt is what `transformers` makes of the same conversation. It differs only where the template would refuse the
//! conversation or leave out a tool, a call or a result, and in that a client's text never becomes a marker.

mod formats;
mod jinja;
mod python;
mod quote;
mod shape;
mod system;
mod think;
mod tools;
mod turns;

use railmask_engine::{TokenId, Vocabulary};
use railmask_protocol::{Chat, Composition, Message, Role, Thinking, Tool, ToolCall, ToolChoice};
use serde_json::{Value, json};

use formats::Formats;
use jinja::Jinja;
use quote::{Markers, Quoter};
use shape::{Shape, plain_messages};
use system::{DefaultPrompt, SystemRole};
use think::ThinkSwitch;

/// A word that occurs in no template, so that finding it in a prompt shows that the template rendered the input.
const PROBE: &str = "railmask_probe";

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
    /// The template leaves out the end of the message that is to be continued.
    #[error("the model's chat template does not show the last message, so it cannot be continued")]
    NotContinuable,
}

/// A model's chat template, and what probing has shown that it supports.
pub struct ChatTemplate {
    jinja: Jinja,
    bos_token: String,
    eos_token: String,
    markers: Markers,
    formats: Formats,
    think_switch: ThinkSwitch,
    shape: Shape,
    /// The model's other template, for conversations with tools.
    tool_use: Option<Box<Self>>,
}

/// A prompt, ready for the model.
pub struct RenderedPrompt {
    /// The text, with special tokens by name.
    pub text: String,
    /// The tokens. They start with BOS only if the template writes it.
    pub tokens: Vec<TokenId>,
    /// The think block that the reply may start with, or is already in.
    pub thinking: Option<Thinking>,
    /// What the template leaves out, and the client would expect the model to see.
    pub warning: Option<String>,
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
        let shape = Shape::probe(&jinja);
        let formats = Formats::probe(source, &jinja, &shape, vocabulary);
        let think_markers = formats.think_markers();
        let question = |mut variables: Value| {
            (variables["bos_token"], variables["eos_token"]) = ("".into(), "".into());
            variables["add_generation_prompt"] = true.into();
            shape.render(&jinja, &plain_messages(&[(Role::User, "?")]), &[], variables).unwrap_or_default()
        };
        let thinks = think_markers.is_some_and(|(open, _)| shape.shows_reasoning || source.contains(open));
        let own_markers = [&formats.calls.starts.concat(), &formats.calls.end, "<tool_response></tool_response>"];
        let sources = [&[source, think_markers.map_or("", |(open, _)| open)], own_markers.as_slice()].concat();
        Ok(Self {
            markers: Markers::new(vocabulary, &sources).map_err(|error| TemplateError::Invalid(error.to_string()))?,
            bos_token,
            eos_token,
            think_switch: ThinkSwitch::probe(question, thinks),
            formats,
            shape,
            tool_use: None,
            jinja,
        })
    }

    /// Adds the template that some models have for conversations with tools, under the name `tool_use`.
    #[must_use]
    pub fn with_tool_use(self, template: Self) -> Self {
        Self { tool_use: Some(Box::new(template)), ..self }
    }

    /// The template that renders conversations with tools.
    pub fn for_tools(&self) -> &Self {
        self.tool_use.as_deref().unwrap_or(self)
    }

    /// The name of the format of the model's tool calls, such as `hermes`. It is `fallback` if it has none of its own.
    pub fn format_name(&self) -> &'static str {
        self.for_tools().formats.name
    }

    /// How a reply to `chat` is written, given the think block that [`Self::render`] found.
    pub fn composition(&self, chat: &Chat, thinking: Option<Thinking>) -> Composition {
        let has_tools = chat.tool_choice != ToolChoice::None && !chat.tools.is_empty();
        let formats = &if has_tools { self.for_tools() } else { self }.formats;
        let (mut wrapper, mut calls) = (formats.wrapper.clone(), crate::allowed_calls(chat, &formats.calls));
        // An answer that is continued is between its markers already, and no call can begin there.
        if let Some(wrapper) = wrapper.as_mut().filter(|_| chat.continue_final_message && thinking.is_none()) {
            wrapper.open.clear();
            calls.take_if(|calls| !calls.required);
        }
        Composition { thinking, wrapper, calls, lead_in: None }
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
        if let Some(template) = self.tool_use.as_deref().filter(|_| !tools.is_empty()) {
            return template.render(tokenizer, chat, description, think);
        }
        // All that the client sent is quoted first, so that the markers in what is added later stay markers.
        let quoter = self.markers.quoter(&json!([chat, description]).to_string()).ok_or(TemplateError::NoFreeFence)?;
        let variables = self.variables(chat, &quoter, think);
        let mut tools = Vec::from_iter(tools.iter().map(|tool| quoter.tool(tools::with_grammar_shown(tool))));
        let mut messages =
            Vec::from_iter(chat.messages.iter().map(|it| quoter.message(it, self.formats.think_markers())));
        // A template that lists tools does so even if the form of their calls has to be ours.
        let is_told = tools.is_empty() || (self.formats.is_native() && self.shape.shows_tools);
        let unlisted = if self.shape.shows_tools { Vec::new() } else { std::mem::take(&mut tools) };
        let listed = (!is_told).then(|| self.describe_tools(&unlisted));
        let description = description.map(|text| quoter.text(text));
        let added = system::paragraphs(listed.iter().chain(&description).map(String::as_str));
        if self.shape.system_role != SystemRole::Anywhere {
            system::join(&mut messages);
        }
        self.inline_tools(&mut messages);
        let warning = self.place_system(&mut messages, &added, &tools, &variables);

        // The end of the message to continue is marked, and the prompt is cut there. Quoting never puts two fences in
        // a row.
        let end = String::from_iter([quoter.fence; 2]);
        if let Some(last) = messages.last_mut().filter(|_| chat.continue_final_message) {
            last.content.extend([&end, " "]);
        }
        let opens_turn = variables["add_generation_prompt"] == true;
        let think_markers = self.formats.think_markers().filter(|_| opens_turn);
        let prompt = self.shape.render(&self.jinja, &messages, &tools, variables.clone());
        let mut prompt = prompt.map_err(|error| TemplateError::Refused(error.to_string()))?;
        if opens_turn && messages.last().is_some_and(|last| last.role == Role::Tool) {
            prompt.extend(self.missing_header(&prompt, variables));
        }
        let thinking = if let Some(last) = messages.last().filter(|_| chat.continue_final_message) {
            let (kept, rest) = prompt.rsplit_once(&end).ok_or(TemplateError::NotContinuable)?;
            // A template that trims messages would have trimmed this one.
            prompt.truncate(if rest.starts_with(' ') { kept.len() } else { kept.trim_end().len() });
            self.formats.think_markers().and_then(|markers| think::left_open(&last.content, markers))
        } else {
            think_markers.and_then(|markers| self.think_switch.finish(&mut prompt, markers, think))
        };
        let (text, tokens) = quoter.tokenize(tokenizer, &prompt);
        Ok(RenderedPrompt { text, tokens, thinking, warning })
    }

    /// What opens the assistant's turn, if `prompt` ends as a closed turn does. Gemma 4's template closes the turn after
    /// a result if there was text beside the call, and then takes the turn for still open.
    fn missing_header(&self, prompt: &str, mut variables: Value) -> Option<String> {
        let mut render = |messages: &[(Role, &str)], opens_turn: bool| {
            variables["add_generation_prompt"] = opens_turn.into();
            self.shape.render(&self.jinja, &plain_messages(messages), &[], variables.clone()).ok()
        };
        let answered = render(&[(Role::User, "?"), (Role::Assistant, PROBE)], false)?;
        let end_of_turn = answered.rsplit_once(PROBE)?.1;
        if end_of_turn.trim().is_empty() || !prompt.ends_with(end_of_turn) {
            return None;
        }
        let (closed, open) = (render(&[(Role::User, "?")], false)?, render(&[(Role::User, "?")], true)?);
        open.strip_prefix(&closed).filter(|header| !prompt.ends_with(header)).map(String::from)
    }

    /// The text of one turn's calls, as the model is to write them.
    fn write_calls(&self, calls: &[ToolCall]) -> String {
        crate::write_calls(&self.formats.calls, calls)
    }

    fn describe_tools(&self, tools: &[Tool]) -> String {
        let arguments = if self.formats.calls.markup.is_some() { r#"{"key": "value"}"# } else { "{the arguments}" };
        let (name, arguments) = ("the function's name".into(), arguments.into());
        tools::describe(tools, &self.write_calls(&[ToolCall { id: String::new(), name, arguments }]))
    }

    /// Turns the calls and results that the template would not show into text.
    fn inline_tools(&self, messages: &mut Vec<Message>) {
        if !(self.formats.is_native() && self.shape.shows_calls) {
            turns::inline_calls(messages, |calls| self.write_calls(calls));
        }
        if !(self.formats.is_native() && self.shape.shows_results) {
            turns::inline_results(messages);
        }
    }

    /// Puts the opening system message where the template shows it, with `added` at its end. Returns a
    /// warning if it leaves it out all the same.
    fn place_system(
        &self,
        messages: &mut Vec<Message>,
        added: &str,
        tools: &[Tool],
        variables: &Value,
    ) -> Option<String> {
        let has_system = messages.first().is_some_and(|first| first.role == Role::System);
        let is_dropped =
            self.shape.drops_system_after_results && messages.last().is_some_and(|last| last.role == Role::Tool);
        let mut goes_to_user = self.shape.system_role == SystemRole::Nowhere;
        if !added.is_empty() {
            // A system message that the user did not write must not displace the template's own.
            let render = |probe: &[(Role, &str)]| {
                self.shape.render(&self.jinja, &plain_messages(probe), tools, variables.clone()).unwrap_or_default()
            };
            match if has_system { DefaultPrompt::None } else { DefaultPrompt::probe(render) } {
                DefaultPrompt::None => {}
                DefaultPrompt::Text(default) => system::append(messages, &default),
                DefaultPrompt::Opaque => goes_to_user = true,
            }
            system::append(messages, added);
            goes_to_user |= is_dropped;
        }
        if goes_to_user {
            system::fold_into_user(messages);
        }
        let warning = "the model's chat template leaves out the system message after a tool's result; \
                       put the instructions in a user message";
        (has_system && is_dropped && !goes_to_user).then(|| warning.into())
    }

    /// The template's variables, except for the messages and the tools.
    fn variables(&self, chat: &Chat, quoter: &Quoter, think: Option<bool>) -> Value {
        let mut variables = chat.template_kwargs.clone();
        variables.values_mut().for_each(|variable| quoter.value(variable));
        let mut variables = Value::Object(variables);
        // As in `transformers`, this is none rather than undefined.
        variables["documents"] = variables["documents"].take();
        variables["bos_token"] = self.bos_token.as_str().into();
        variables["eos_token"] = self.eos_token.as_str().into();
        let opens_turn = !chat.continue_final_message && variables["add_generation_prompt"] != false;
        variables["add_generation_prompt"] = opens_turn.into();
        if let Some(think) = think {
            self.think_switch.set(&mut variables, think);
        }
        variables
    }
}
