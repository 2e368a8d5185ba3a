//! The shape in which a template wants a conversation. A template does not declare it, so short conversations are
//! rendered to find out.
//!
//! The default is what `transformers` would be given. Each departure from it is made only for a template that fails on
//! the default, or silently leaves something out.

use minijinja::{Error, ErrorKind};
use railmask_protocol::{Message, Role, Tool, ToolCall};
use serde_json::{Value, json};

use super::PROBE;
use super::jinja::Jinja;
use super::system::SystemRole;
use super::tools::{self, Repair};
use super::turns::{self, IdStyle};

/// Where a template looks for a message's reasoning.
#[derive(Clone, Copy, PartialEq)]
enum Reasoning {
    /// Under `reasoning_content` or `thinking`, which `transformers` both fills.
    Usual,
    Field(&'static str),
    /// In a part of the content, of type `thinking`.
    Part,
}

#[derive(Clone, Copy)]
pub(super) struct Shape {
    pub system_role: SystemRole,
    /// It shows a system message only while the user speaks last.
    pub drops_system_after_results: bool,
    pub shows_tools: bool,
    pub shows_calls: bool,
    pub shows_results: bool,
    pub shows_reasoning: bool,
    /// It shows content only as a list of parts, as some that are made for images do.
    needs_parts: bool,
    needs_arguments_as_text: bool,
    /// Beside calls, it takes empty content for a turn of its own.
    needs_null_content: bool,
    ids: IdStyle,
    reasoning: Reasoning,
    has_one_call_per_turn: bool,
    /// Beside calls, it takes reasoning or content, and not both.
    has_one_text_per_call: bool,
    needs_alternating_roles: bool,
    needs_answer_after_results: bool,
}

/// The text that stands for one part of a probe.
fn word(part: &str) -> String {
    format!("{PROBE}_{part}")
}

/// A question, a turn with a call for each id, and the results.
fn tool_loop(ids: &[&str]) -> Vec<Message> {
    let call = |id: &&str| {
        let arguments = json!({"key": word(&format!("argument_{id}"))}).to_string();
        ToolCall { id: (*id).into(), name: word("function"), arguments }
    };
    let result = |id: &&str| Message {
        tool_call_id: Some((*id).into()),
        ..Message::new(Role::Tool, word(&format!("result_{id}")))
    };
    let calls = Message { tool_calls: ids.iter().map(call).collect(), ..Message::new(Role::Assistant, "") };
    [Message::new(Role::User, "?"), calls].into_iter().chain(ids.iter().map(result)).collect()
}

pub(super) fn plain_messages(messages: &[(Role, &str)]) -> Vec<Message> {
    messages.iter().map(|&(role, text)| Message::new(role, text)).collect()
}

impl Shape {
    const DEFAULT: Self = Self {
        system_role: SystemRole::Anywhere,
        drops_system_after_results: false,
        shows_tools: false,
        shows_calls: false,
        shows_results: false,
        shows_reasoning: false,
        needs_parts: false,
        needs_arguments_as_text: false,
        needs_null_content: false,
        ids: IdStyle::Any,
        reasoning: Reasoning::Usual,
        has_one_call_per_turn: false,
        has_one_text_per_call: false,
        needs_alternating_roles: false,
        needs_answer_after_results: false,
    };

    pub fn probe(jinja: &Jinja) -> Self {
        use Role::{Assistant, User};
        let mut shape = Self::DEFAULT;
        let parameters = r#"{"type": "object", "properties": {"key": {"type": "string"}}}"#.into();
        let tools = [Tool { name: word("tool"), parameters, ..Tool::default() }];
        // A template that is only for conversations with tools may fail without them.
        let needs_tools = shape.try_render(jinja, &plain_messages(&[(User, "?")]), &[]).is_empty();
        let text = |shape: Self, messages: &[(Role, &str)]| {
            shape.try_render(jinja, &plain_messages(messages), if needs_tools { &tools } else { &[] })
        };
        let shows_question = |needs_parts| text(Self { needs_parts, ..shape }, &[(User, PROBE)]).contains(PROBE);
        shape.needs_parts = !shows_question(false) && shows_question(true);
        shape.system_role = SystemRole::probe(|messages| text(shape, messages));
        shape.needs_alternating_roles = text(shape, &[(User, "?"), (User, "?")]).is_empty()
            && !text(shape, &[(User, "?"), (Assistant, "!"), (User, "?")]).is_empty();
        shape.shows_tools = shape.try_render(jinja, &plain_messages(&[(User, "?")]), &tools).contains(&word("tool"));
        let render = |shape: Self, messages: &[Message]| shape.try_render(jinja, messages, &tools);
        shape.probe_calls(render);
        shape.probe_reasoning(render);
        shape
    }

    fn probe_calls(&mut self, render: impl Fn(Self, &[Message]) -> String) {
        let one = tool_loop(&["aaaa00001"]);
        // A template that wants text prints a map as Python does, which is not what the model writes.
        let with_calls = |shape| {
            Some(render(shape, &one)).filter(|text| text.contains(&word("argument")) && !text.contains("{'key'"))
        };
        let variants = [(false, false), (false, true), (true, false), (true, true)].map(
            |(needs_arguments_as_text, needs_null_content)| Self {
                needs_arguments_as_text,
                needs_null_content,
                ..*self
            },
        );
        let Some((shape, text)) = variants.into_iter().find_map(|shape| Some((shape, with_calls(shape)?))) else {
            self.shows_results = render(*self, &one).contains(&word("result"));
            return;
        };
        *self = Self { shows_calls: true, shows_results: text.contains(&word("result")), ..shape };
        let visible = |text: &str| text.split_whitespace().map(str::len).sum::<usize>();
        let with_null = with_calls(Self { needs_null_content: true, ..shape });
        self.needs_null_content |= with_null.is_some_and(|with_null| visible(&with_null) < visible(&text));
        if render(*self, &tool_loop(&["call_with_a_long_id"])).is_empty() {
            self.ids = IdStyle::NineCharacters;
        } else if !text.contains(&word("function")) {
            self.ids = IdStyle::NameAndIndex;
        }
        let two = render(*self, &tool_loop(&["aaaa00001", "aaaa00002"]));
        self.has_one_call_per_turn = two.matches(&word("argument")).count() < 2;
        let interrupted = [one.as_slice(), &[Message::new(Role::User, "?")]].concat();
        self.needs_answer_after_results = render(*self, &interrupted).is_empty();
        let instructed = [&[Message::new(Role::System, word("system"))], one.as_slice()].concat();
        self.drops_system_after_results =
            self.system_role != SystemRole::Nowhere && !render(*self, &instructed).contains(&word("system"));
    }

    fn probe_reasoning(&mut self, render: impl Fn(Self, &[Message]) -> String) {
        let (mut calling, mut answering) = (tool_loop(&["aaaa00001"]), tool_loop(&[]));
        (calling[1].reasoning, answering[1].reasoning) = (Some(word("thought")), Some(word("thought")));
        answering[1].content = "!".into();
        let shows = |&reasoning: &Reasoning| {
            let texts = [&calling, &answering].map(|messages| render(Self { reasoning, ..*self }, messages));
            // A template that knows no parts may print them as data.
            let is_data = |text: &str| ["'thinking':", "\"thinking\":"].iter().any(|key| text.contains(key));
            texts.iter().any(|text| text.contains(&word("thought")) && !is_data(text))
        };
        let fields = ["reasoning", "thought", "tool_plan"].map(Reasoning::Field);
        let Some(reasoning) = [Reasoning::Usual].into_iter().chain(fields).chain([Reasoning::Part]).find(shows) else {
            return;
        };
        (self.shows_reasoning, self.reasoning) = (true, reasoning);
        calling[1].content = "!".into();
        self.has_one_text_per_call = self.shows_calls && render(*self, &calling).is_empty();
    }

    /// The prompt for a probe, or nothing if the template refuses it.
    fn try_render(&self, jinja: &Jinja, messages: &[Message], tools: &[Tool]) -> String {
        let variables = json!({"bos_token": "", "eos_token": "", "enable_thinking": true, "thinking": true});
        self.render(jinja, messages, tools, variables).unwrap_or_default()
    }

    /// Renders a conversation in this shape. `variables` is an object with the template's other variables.
    pub fn render(
        &self,
        jinja: &Jinja,
        messages: &[Message],
        tools: &[Tool],
        mut variables: Value,
    ) -> Result<String, Error> {
        let mut attempt = |repair| {
            let messages = self.arrange(messages, repair);
            variables["messages"] = messages.iter().map(|message| self.message_value(message, repair)).collect();
            let values = Vec::from_iter(tools.iter().map(|tool| tools::value(tool, repair)));
            variables["tools"] = if tools.is_empty() { Value::Null } else { values.into() };
            jinja.render(&variables)
        };
        let has_tools = !tools.is_empty() || messages.iter().any(|message| !message.tool_calls.is_empty());
        match attempt(Repair::None) {
            Err(error) if has_tools && error.kind() != ErrorKind::OutOfFuel => {
                attempt(Repair::Completed).or_else(|_| attempt(Repair::Simplified)).map_err(|_| error)
            }
            rendered => rendered,
        }
    }

    fn arrange(&self, messages: &[Message], repair: Repair) -> Vec<Message> {
        let mut messages = messages.to_vec();
        turns::link_results(&mut messages, self.ids, repair > Repair::None);
        if self.needs_alternating_roles {
            turns::merge_repeated_roles(&mut messages);
        }
        if self.has_one_call_per_turn {
            turns::split_calls(&mut messages);
        }
        if self.has_one_text_per_call {
            turns::fold_content_into_reasoning(&mut messages);
        }
        if self.needs_answer_after_results {
            turns::answer_results(&mut messages);
        }
        messages
    }

    fn message_value(&self, message: &Message, repair: Repair) -> Value {
        let mut value = json!({"role": message.role, "content": message.content});
        let text = json!({"type": "text", "text": message.content});
        if self.needs_null_content && message.content.is_empty() && !message.tool_calls.is_empty() {
            value["content"] = Value::Null;
        } else if self.needs_parts {
            value["content"] = json!([text]);
        }
        match (self.reasoning, message.reasoning.as_deref()) {
            (_, None) | (Reasoning::Part, Some("")) => {}
            (Reasoning::Usual, Some(thought)) => {
                value["reasoning_content"] = thought.into();
                value["thinking"] = thought.into();
            }
            (Reasoning::Field(key), Some(thought)) => value[key] = thought.into(),
            (Reasoning::Part, Some(thought)) => {
                value["content"] = json!([{"type": "thinking", "thinking": thought}, text]);
            }
        }
        for (key, text) in [("name", &message.name), ("tool_call_id", &message.tool_call_id)] {
            text.iter().for_each(|text| value[key] = text.as_str().into());
        }
        if !message.tool_calls.is_empty() {
            value["tool_calls"] = message.tool_calls.iter().map(|call| self.call_value(call, repair)).collect();
        }
        value
    }

    fn call_value(&self, call: &ToolCall, repair: Repair) -> Value {
        let text = if call.arguments.trim().is_empty() { "{}" } else { &call.arguments };
        let arguments = match tools::parsed(text) {
            _ if self.needs_arguments_as_text => text.into(),
            // An agent sends back a call that was cut short, together with the error that it caused.
            broken if !broken.is_object() && repair > Repair::None => json!({"arguments": broken}),
            arguments => arguments,
        };
        json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": arguments}})
    }
}
