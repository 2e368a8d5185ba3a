//! Each model's own form of reasoning and tool calls.

mod invented;
mod published;
mod round_trip;
mod served;

use railmask_chat::{ChatTemplate, Reply, ReplyParser, Tokenizer, compose_spec};
use railmask_engine::{Compiler, Constraint, Guide, Source, Style, TokenId, TokenKind, Vocabulary};
use railmask_protocol::{Chat, Composition, Message, Role, Tool, ToolCall, ToolChoice};
use serde_json::{Value, json};

use crate::support::assert_valid;

const THOUGHT: &str = "Two things to <do>.";

/// A chat template with a vocabulary for it.
struct Model {
    name: String,
    template: ChatTemplate,
    vocabulary: Vocabulary,
    /// The names that are one token each, the longest first.
    markers: Vec<(String, TokenId)>,
    /// What ends a turn.
    ends: Vec<String>,
}

impl Model {
    /// Every tag in `source` is a token of this `kind`; with none, tags are spelt in bytes. The first of the `ends` is
    /// the template's `eos_token`.
    fn new(name: &str, source: &str, ends: &[&str], kind: Option<TokenKind>) -> Self {
        let tags = source.match_indices(['<', '[']).filter_map(|(at, open)| {
            let tag = &source[at..=at + source[at..].find(if open == "<" { '>' } else { ']' })?];
            let is_part = |char: char| match open {
                "<" => char.is_alphabetic() || "/|｜▁_:".contains(char),
                _ => char.is_ascii_uppercase() || "/_".contains(char),
            };
            (tag.len() > 4 && tag[1..tag.len() - 1].chars().all(is_part)).then_some(tag)
        });
        let mut names =
            Vec::from_iter(tags.chain(["｜DSML｜", "<|\"|>", "<|constrain|>"]).filter(|it| !ends.contains(it)));
        names.sort_by_key(|&name| (std::cmp::Reverse(name.len()), name));
        names.dedup();
        let named = names.iter().filter_map(|&name| Some((name, kind?)));
        let named = Vec::from_iter(ends.iter().map(|&end| (end, TokenKind::End)).chain(named));
        let words = ["\n\n", ">\n", "\n<", "\"}", "\",", "', ", "\")", "=\"", "True", "\\n"]
            .map(|it| (it, TokenKind::Ordinary));
        let longer = named.iter().chain(&words).map(|&(text, kind)| (text.into(), kind));
        let vocabulary =
            Vocabulary::new((0..=255).map(|byte| (vec![byte], TokenKind::Ordinary)).chain(longer)).unwrap();
        let template = ChatTemplate::new(source, &vocabulary, None, Some(256)).unwrap();
        let markers = named.iter().map(|it| it.0.to_owned()).zip(256..).collect();
        Self { name: name.into(), template, vocabulary, markers, ends: ends.iter().map(|&it| it.into()).collect() }
    }

    /// The prompt for a chat, and how the reply to it is composed.
    fn prompt(&self, chat: &Chat) -> (String, Composition) {
        let rendered =
            self.template.render(self, chat, None, Some(true)).unwrap_or_else(|it| panic!("{}: {it}", self.name));
        (rendered.text, self.template.composition(chat, rendered.thinking))
    }

    /// What the template writes of `reply` after the prompt for `chat`, up to the end of the turn.
    fn written(&self, chat: &Chat, reply: Message) -> String {
        let mut whole = Chat { messages: [&chat.messages[..], &[reply]].concat(), ..chat.clone() };
        whole.template_kwargs.insert("add_generation_prompt".into(), false.into());
        let (prompt, whole) = (self.prompt(chat).0, self.prompt(&whole).0);
        let turn = match (whole.strip_prefix(&prompt), prompt.trim_end().strip_suffix("<think>")) {
            (Some(turn), _) => turn.to_owned(),
            // The template opens a think block for a new turn, and drops it from an old one.
            (None, Some(header)) => {
                format!("</think>{}", whole.strip_prefix(header).unwrap().trim_start_matches("</think>"))
            }
            (None, None) => panic!("{}: {whole:?} does not begin with {prompt:?}", self.name),
        };
        turn[..self.ends.iter().filter_map(|end| turn.find(end)).min().unwrap_or(turn.len())].to_owned()
    }

    fn compile(&self, chat: &Chat, answer: Option<Source>) -> Turn<'_> {
        let (compiler, composition, style) = (Compiler::default(), self.prompt(chat).1, Style::default());
        let answer = answer.map(|source| Constraint::compile(&source, &style).unwrap());
        let spec = compose_spec(&composition, answer.as_ref().map(Constraint::spec), &style).unwrap();
        let stored: Composition = serde_json::from_value(json!(composition)).unwrap();
        assert_eq!(stored, composition, "{}", self.name);
        let whole = compiler.compile(&spec).unwrap_or_else(|error| panic!("{}: {error}", self.name));
        let parser = ReplyParser::new(composition, answer.as_ref(), &style, whole.sources());
        Turn { model: self, guide: Guide::new(&whole, &self.vocabulary).unwrap(), parser }
    }
}

impl Tokenizer for Model {
    fn tokenize(&self, mut text: &str) -> Vec<TokenId> {
        let mut tokens = Vec::new();
        while let Some(char) = text.chars().next() {
            let marker = self.markers.iter().find(|marker| "<[｜".contains(char) && text.starts_with(&marker.0));
            let length = marker.map_or(char.len_utf8(), |marker| marker.0.len());
            match marker {
                Some(marker) => tokens.push(marker.1),
                None => tokens.extend(text[..length].bytes().map(TokenId::from)),
            }
            text = &text[length..];
        }
        tokens
    }
}

/// A reply that has not begun.
struct Turn<'a> {
    model: &'a Model,
    guide: Guide,
    parser: ReplyParser,
}

impl Turn<'_> {
    /// Why the constraint refuses the tokens of `text` as a whole reply, if it does. Each is looked up in a mask.
    fn refusal(&self, text: &str) -> Option<String> {
        let (mut guide, mut mask) = (self.guide.clone(), vec![0; self.model.vocabulary.mask_words()]);
        for token in self.model.tokenize(text) {
            guide.fill_mask(&mut mask).unwrap();
            if mask[token as usize / 32] >> (token % 32) & 1 == 0 {
                return Some(format!("{guide:?}: {:?}", guide.why_not(token).map(|it| it.message)));
            }
            guide.advance(token).unwrap();
        }
        (!guide.is_complete()).then(|| "it is not complete".into())
    }

    fn parse<'t>(&self, chunks: impl IntoIterator<Item = &'t str>) -> Reply {
        let (mut parser, mut reply) = (self.parser.clone(), Reply::default());
        chunks.into_iter().flat_map(|chunk| parser.push(chunk)).for_each(|delta| reply.add(&delta));
        parser.finish().iter().for_each(|delta| reply.add(delta));
        reply
    }

    /// The parts of `text`, which the constraint must accept. They must be the same wherever it is split.
    #[track_caller]
    fn read(&self, text: &str) -> Reply {
        let name = &self.model.name;
        assert_eq!(self.refusal(text), None, "{name}: {text:?}");
        let reply = self.parse([text]);
        assert_eq!(self.parse(text.split_inclusive(|_| true)), reply, "{name}: {text:?} by characters");
        for (at, _) in text.char_indices() {
            assert_eq!(self.parse([&text[..at], &text[at..]]), reply, "{name}: {text:?} split at {at}");
        }
        reply
    }

    /// The parts of a random output.
    fn walk(&self, seed: u64) -> Reply {
        let mut guide = self.guide.clone();
        guide.set_think_budget(Some(3));
        let tokens = guide.random_walk(seed).unwrap_or_else(|error| panic!("{}: {error}", self.model.name));
        let bytes = tokens.iter().flat_map(|&token| self.model.vocabulary.bytes(token).unwrap());
        self.parse(String::from_utf8(bytes.copied().collect()).unwrap().split_inclusive(|_| true))
    }
}

/// One name begins the other. The keys are not in alphabetical order, and `zip` and `code` look alike.
fn schemas() -> [(&'static str, Value); 2] {
    let note = json!({
        "zip": {"type": "string", "pattern": "^[0-9]{2,5}$"}, "text": {"type": "string", "minLength": 2},
        "code": {"type": "integer", "minimum": 10}, "pinned": {"type": "boolean"}, "due": {"type": ["string", "null"]},
    });
    let tag =
        json!({"type": "object", "properties": {"name": {"type": "string"}, "on": {"type": ["boolean", "null"]}}});
    let tags = json!({"tags": {"type": "array", "items": tag, "maxItems": 3}, "kind": {"enum": ["it's", "a\"b"]}});
    [("note", crate::support::object(note)), ("note_all", crate::support::object(tags))]
}

fn arguments() -> [Value; 2] {
    [
        json!({"zip": "42", "text": "if a < b:\n  say(\"é\\\")", "code": 42, "pinned": true, "due": null}),
        json!({"tags": [{"name": "a\"<b", "on": false}, {"name": "it's\n", "on": null}], "kind": "it's"}),
    ]
}

fn chat(tool_choice: ToolChoice) -> Chat {
    let tool =
        |(name, schema): (&str, Value)| Tool { name: name.into(), parameters: schema.to_string(), ..Tool::default() };
    let (messages, tools) = (vec![Message::new(Role::User, "Go")], schemas().map(tool).into());
    Chat { messages, tools, tool_choice, parallel_tool_calls: true, ..Chat::default() }
}

fn calling(calls: &[(&str, &Value)]) -> Message {
    let call = |(index, &(name, arguments)): (usize, &(&str, &Value))| ToolCall {
        id: format!("call_{index}"),
        name: name.into(),
        arguments: arguments.to_string(),
    };
    Message { tool_calls: calls.iter().enumerate().map(call).collect(), ..Message::new(Role::Assistant, "") }
}

fn parsed(reply: &Reply) -> Vec<(&str, Value)> {
    let value = |text: &str| serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text:?}"));
    reply.calls.iter().map(|(name, arguments)| (name.as_str(), value(arguments))).collect()
}

/// Renders a turn with reasoning and two calls through the template. The constraint accepts it, and no invalid one like
/// it; the parser gives it back; and random walks are valid calls. Returns the text of the turn.
fn check_round_trip(model: &Model, is_parallel: bool, seeds: std::ops::Range<u64>) -> String {
    let (name, [first, second]) = (&model.name, arguments());
    let calls = [("note", &first), ("note_all", &second)];
    let [auto, required] = [ToolChoice::Auto, ToolChoice::Required].map(|choice| model.compile(&chat(choice), None));
    let write = |calls: &[(&str, &Value)]| {
        model.written(&chat(ToolChoice::Auto), Message { reasoning: Some(THOUGHT.into()), ..calling(calls) })
    };
    let mut texts = String::new();
    for calls in calls.chunks(if is_parallel { 2 } else { 1 }) {
        let text = write(calls);
        let reply = auto.read(&text);
        assert_eq!(
            parsed(&reply),
            Vec::from_iter(calls.iter().map(|call| (call.0, call.1.clone()))),
            "{name}: {text:?}"
        );
        let reasoning = if text.contains(THOUGHT) { THOUGHT } else { "" };
        assert_eq!((reply.reasoning.as_str(), reply.content.as_str()), (reasoning, ""), "{name}: {text:?}");
        assert_eq!((required.refusal(&text), required.parse([text.as_str()])), (None, reply), "{name}: {text:?}");
        texts += &text;
    }
    let invalid = crate::support::with(first.clone(), json!({"code": 9}));
    for call in [("note", &invalid), ("other", &first)] {
        // Where only a tool's name tells a call from text, one of an unknown tool is text.
        let text = write(&[call]);
        let is_text = call.0 == "other" && auto.parse([text.as_str()]).content.contains("[other(");
        assert!(required.refusal(&text).is_some() && (is_text || auto.refusal(&text).is_some()), "{name}: {call:?}");
    }
    for seed in seeds {
        let replies = [required.walk(seed), auto.walk(seed)];
        assert!(!replies[0].calls.is_empty(), "{name}: {replies:?}");
        for (tool, arguments) in replies.iter().flat_map(|reply| &reply.calls) {
            assert_valid(&schemas().iter().find(|schema| schema.0 == tool).unwrap().1, arguments);
        }
    }
    texts
}

/// Beside tools, the template's own answer is content: free, or under a schema.
fn check_answers(model: &Model) {
    let chat = chat(ToolChoice::Auto);
    let cases = [(None, "Try {\"name\": \"x\"} <b>"), (Some(Source::JsonObject), r#"{"name": "note"}"#)];
    for (answer, content) in cases {
        let text = model.written(&chat, Message::new(Role::Assistant, content));
        let reply = model.compile(&chat, answer).read(&text);
        assert_eq!(reply, Reply { content: content.into(), ..Reply::default() }, "{}", model.name);
    }
    let [first, _] = arguments();
    let call = model.written(&chat, calling(&[("note", &first)]));
    assert_eq!(
        parsed(&model.compile(&chat, Some(Source::JsonObject)).read(&call)),
        [("note", first)],
        "{}",
        model.name
    );
}

/// A custom tool's input keeps to its grammar, however the format escapes it.
fn check_custom_tools(model: &Model) {
    let grammar = Source::Grammar("start: \"say \\\"\" /[a-z<\\\\]+/ \"\\\"\\n\" \"!\"?".into());
    let mut chat = chat(ToolChoice::Auto);
    chat.tools
        .extend([Tool::custom("say".into(), None, Some(grammar.clone())), Tool::custom("any".into(), None, None)]);
    let turn = model.compile(&chat, None);
    let write = |name, input: &Value| model.written(&chat, calling(&[(name, input)]));
    for (name, input) in [("say", json!({"input": "say \"a<\\b\"\n!"})), ("any", json!({"input": "12"}))] {
        assert_eq!(parsed(&turn.read(&write(name, &input))), [(name, input)], "{}", model.name);
    }
    assert!(turn.refusal(&write("say", &json!({"input": "say \"A\"\n"}))).is_some(), "{}", model.name);

    let grammar = Constraint::compile(&grammar, &Style::default()).unwrap();
    let turn = model.compile(&Chat { tool_choice: ToolChoice::Named("say".into()), ..chat }, None);
    for reply in (0..3).map(|seed| turn.walk(seed)) {
        let [("say", arguments)] = &parsed(&reply)[..] else { panic!("{}: {reply:?}", model.name) };
        assert!(grammar.matches(arguments["input"].as_str().unwrap().as_bytes()), "{}: {arguments}", model.name);
    }
}
