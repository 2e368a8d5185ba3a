//! Renders one turn of the assistant, and cuts it down to what the model itself would have written.

use railmask_engine::Vocabulary;
use railmask_protocol::{Message, Role, Tool, ToolCall, Wrapper};
use serde_json::json;

use super::families::ENDS_OF_CALLS;
use crate::template::jinja::Jinja;
use crate::template::shape::Shape;

// Words that occur in no template. They are letters alone, so that no template escapes or refuses them.
pub(super) const TOOL: &str = "railmasktool";
pub(super) const CONTENT: &str = "railmaskcontent";
pub(super) const KEYS: [&str; 3] = ["railmaskz", "railmaska", "railmaskm"];
/// They have nine characters, which Mistral's templates insist on.
pub(super) const IDS: [&str; 3] = ["railmaskX", "railmaskY", "railmaskZ"];
const QUESTION: &str = "railmaskquestion";
const THOUGHT: &str = "railmaskthought";
const RESULT: &str = "railmaskresult";
const EOS: &str = "<railmaskeos>";

pub(super) struct Probe<'a> {
    jinja: &'a Jinja,
    shape: &'a Shape,
    pub tool: Tool,
    /// The names of the tokens that end a turn.
    ends: Vec<String>,
    pub think_markers: Option<(String, String)>,
}

/// One turn, from where the model takes over.
pub(super) struct Turn {
    /// The text after any think block. It goes on past the end of the turn.
    pub text: String,
    /// The same for a turn that is an answer, before and after that answer.
    around_answer: [String; 2],
    /// Whether the turn starts where the generation prompt ends.
    follows_prompt: bool,
}

impl<'a> Probe<'a> {
    pub fn new(jinja: &'a Jinja, shape: &'a Shape, vocabulary: &Vocabulary) -> Self {
        let property = |kind| json!({"type": kind, "description": "?"});
        let properties =
            json!({KEYS[0]: property("string"), KEYS[1]: property("string"), KEYS[2]: property("integer")});
        let parameters = json!({"type": "object", "properties": properties, "required": KEYS}).to_string();
        let tool = Tool { name: TOOL.into(), description: Some("?".into()), parameters, ..Tool::default() };
        let own = vocabulary.end_tokens().iter().filter_map(|&token| str::from_utf8(vocabulary.bytes(token)?).ok());
        let ends = own.filter(|name| name.len() > 2).chain(ENDS_OF_CALLS).chain([EOS]).map(String::from).collect();
        Self { jinja, shape, tool, ends, think_markers: None }
    }

    /// The prompt for a question and these later messages.
    fn render(&self, later: &[Message], opens_turn: bool) -> Option<String> {
        let variables = json!({
            "bos_token": "", "eos_token": EOS, "documents": null, "add_generation_prompt": opens_turn,
            "enable_thinking": true, "thinking": true,
        });
        let messages = [&[Message::new(Role::User, QUESTION)], later].concat();
        self.shape.render(self.jinja, &messages, std::slice::from_ref(&self.tool), variables).ok()
    }

    /// The whole prompt for a question, with the tool.
    pub fn question(&self) -> Option<String> {
        self.render(&[], true)
    }

    fn after_question(&self, later: &[Message], opens_turn: bool) -> Option<String> {
        Some(self.render(later, opens_turn)?.rsplit_once(QUESTION)?.1.into())
    }

    /// The text after the question, if `turn` answers it and `word` is in that.
    fn with_turn(&self, turn: Message, word: &str) -> Option<String> {
        let result =
            |call: &ToolCall| Message { tool_call_id: Some(call.id.clone()), ..Message::new(Role::Tool, RESULT) };
        let mut messages = Vec::from_iter(turn.tool_calls.iter().map(result));
        if messages.is_empty() {
            messages.push(Message::new(Role::User, RESULT));
        }
        messages.insert(0, turn);
        // Some templates take a last turn for one that is to be continued, and leave out its calls.
        let shown = |messages| self.after_question(messages, false).filter(|text| text.contains(word));
        shown(&messages[..1]).or_else(|| shown(&messages))
    }

    /// The markers that the template puts around reasoning, if they are tags.
    pub fn find_think_markers(&self) -> Option<(String, String)> {
        let answer = Message::new(Role::Assistant, CONTENT);
        let text = self.with_turn(Message { reasoning: Some(THOUGHT.into()), ..answer.clone() }, THOUGHT)?;
        let (before, after) = text.split_once(THOUGHT)?;
        let between = after.split_once(CONTENT)?.0.trim();
        let open = tags(before).last().filter(|tag| before.trim_end().ends_with(tag))?;
        let close = tags(between).next().filter(|tag| between.starts_with(tag))?;
        // If the reasoning is a message of its own, it is closed by all that comes before the answer's own marker.
        let (plain, prompt) = (self.with_turn(answer, CONTENT)?, self.after_question(&[], true)?);
        let marker = plain.split_once(CONTENT)?.0.strip_prefix(&prompt).map(str::trim).filter(|it| !it.is_empty());
        let longer = marker.and_then(|marker| between.strip_suffix(marker)).filter(|it| it.len() > close.len());
        Some((open.into(), longer.unwrap_or(close).trim_end().into()))
    }

    /// A turn with `content` and `count` calls, each with these `arguments`.
    pub fn calls(&self, content: &str, count: usize, arguments: &str) -> Option<Turn> {
        let call = |id: &&str| ToolCall { id: (*id).into(), name: TOOL.into(), arguments: arguments.into() };
        let tool_calls = IDS[..count].iter().map(call).collect();
        let calling = self.with_turn(Message { tool_calls, ..Message::new(Role::Assistant, content) }, KEYS[0])?;
        let answering = self.with_turn(Message::new(Role::Assistant, CONTENT), CONTENT)?;
        let (before, after) = answering.split_once(CONTENT)?;

        let prompt = self.after_question(&[], true)?;
        let mut header = self.without_final_block(&prompt);
        let follows_prompt = [before, &calling].iter().all(|text| text.starts_with(header.trim_end()));
        if !follows_prompt {
            // The generation prompt has words of its own, so the turns are compared with each other.
            let shared = before.bytes().zip(calling.bytes()).take_while(|(a, b)| a == b).count();
            header = &before[..before.floor_char_boundary(shared)];
            header = &header[..header.rfind(['>', ']', '\n', ':']).map_or(0, |at| at + 1)];
        }
        let own = |text: &str| {
            let rest = text.strip_prefix(header).or_else(|| text.strip_prefix(header.trim_end()));
            self.without_first_block(rest.unwrap_or(text)).to_owned()
        };
        Some(Turn { text: own(&calling), around_answer: [own(before), after.into()], follows_prompt })
    }

    /// A generation prompt without the think block that it opens, or opens and closes.
    fn without_final_block<'t>(&self, prompt: &'t str) -> &'t str {
        let markers = self.think_markers.iter().flat_map(|(open, close)| [close, open]);
        markers.fold(prompt, |text, marker| text.trim_end().strip_suffix(marker).unwrap_or(text))
    }

    /// A turn without the empty think block that it starts with.
    fn without_first_block<'t>(&self, turn: &'t str) -> &'t str {
        let markers = self.think_markers.iter().flat_map(|(open, close)| [open, close]);
        let rest = markers.fold(turn, |text, marker| text.trim_start().strip_prefix(marker).unwrap_or(text));
        // A block that stands on lines of its own has the line breaks after it too.
        if turn[..turn.len() - rest.len()].trim_start().contains('\n') { rest.trim_start() } else { rest }
    }

    /// Where the turn ends in `text`, which comes after the arguments of a call, if it ends there.
    pub fn end_of_turn(&self, turn: &Turn, text: &str) -> Option<usize> {
        let after_answer = turn.around_answer[1].split(RESULT).next().unwrap_or_default().trim();
        // Words after the tags are the template's own, and may mention the tags of a call.
        let mut rest = after_answer;
        let leading = std::iter::from_fn(|| {
            let tag = tags(rest).next().filter(|tag| rest.starts_with(tag))?;
            rest = rest[tag.len()..].trim_start();
            Some(tag)
        });
        let shared = leading.chain((!after_answer.is_empty()).then_some(after_answer));
        self.ends.iter().map(String::as_str).chain(shared).filter_map(|end| text.find(end)).min()
    }

    /// What the model writes of `text`, which comes after the arguments of its last call.
    pub fn last_words<'t>(&self, turn: &Turn, text: &'t str) -> Option<&'t str> {
        Some(text[..self.end_of_turn(turn, text).unwrap_or(text.len())].trim_end()).filter(|it| !it.contains(RESULT))
    }

    /// The markers that an answer has and calls do not. `after_calls` is the text after their last arguments.
    pub fn wrapper(&self, turn: &Turn, after_calls: &str) -> Option<Wrapper> {
        let (open, after) = (turn.around_answer[0].trim_start(), &turn.around_answer[1]);
        let ends = self.ends.iter().map(String::as_str).chain(tags(after).filter(|tag| after_calls.contains(tag)));
        let close = after[..ends.filter_map(|end| after.find(end)).min().unwrap_or(0)].trim();
        (turn.follows_prompt && !open.is_empty() && !turn.text.trim_start().starts_with(open.trim_end()))
            .then(|| Wrapper { open: open.into(), close: close.into() })
    }
}

/// The words of `text` that look like the names of special tokens: `<|end|>`, `[TOOL_CALLS]`.
pub(super) fn tags(text: &str) -> impl Iterator<Item = &str> {
    const MAX_BYTES: usize = 64;
    text.match_indices(['<', '[']).filter_map(|(at, open)| {
        let rest = &text[at..text.floor_char_boundary(at + MAX_BYTES)];
        let tag = &rest[..=rest.find(if open == "<" { '>' } else { ']' })?];
        let inside = &tag[1..tag.len() - 1];
        let is_name = open == "<" || inside.bytes().all(|byte| byte.is_ascii_uppercase() || b"/_".contains(&byte));
        (is_name && !inside.is_empty() && !inside.contains(|char: char| char.is_whitespace() || char == '<'))
            .then_some(tag)
    })
}
