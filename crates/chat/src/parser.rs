//! Parses an output, as it streams, into reasoning, content and tool calls.
//!
//! The guide has already made sure that the output has this form; here the markers are only found again. Replies that
//! are not streamed are put together from the same deltas, so the two cannot disagree.

use railmask_engine::Constraint;
use railmask_protocol::{Calls, Thinking};

use crate::{hermes, partial_match};

/// An increment of a reply, like a `delta` of OpenAI's streaming API.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delta {
    /// More text of the think block.
    Reasoning(String),
    /// More text of the answer.
    Content(String),
    /// The start of a call to the function of this name.
    Call(String),
    /// More arguments of the latest call.
    Arguments(String),
}

/// A whole reply: its deltas, joined.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reply {
    pub reasoning: String,
    pub content: String,
    /// The function name and the arguments of each tool call.
    pub calls: Vec<(String, String)>,
}

impl Reply {
    /// Appends one delta.
    pub fn add(&mut self, delta: &Delta) {
        match delta {
            Delta::Reasoning(text) => self.reasoning += text,
            Delta::Content(text) => self.content += text,
            Delta::Call(name) => self.calls.push((name.clone(), String::new())),
            Delta::Arguments(text) => self.calls.last_mut().into_iter().for_each(|(_, arguments)| *arguments += text),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// A think block may open.
    Start,
    /// In whitespace that belongs to a marker; then in reasoning, or else in the answer.
    Gap {
        thinking: bool,
    },
    Reasoning,
    /// A constrained answer, or a call in its place.
    AnswerOrCall,
    /// In content that runs to the end.
    Answer,
    /// In content that a call may interrupt.
    Text,
    /// Between the opening marker of a call and its arguments.
    Head,
    Arguments {
        depth: usize,
        in_string: bool,
        escaped: bool,
    },
    /// Between the arguments of a call and its closing marker.
    Tail,
}

/// A streaming parser for one output.
pub struct ReplyParser {
    thinking: Option<Thinking>,
    /// The names of the tools.
    tools: Vec<String>,
    constrained: bool,
    /// The answer's constraint, if the answer can itself start with whitespace or a marker. Only the whole output then
    /// shows where the answer starts, so nothing is emitted before `finish`.
    ambiguous: Option<Constraint>,
    state: State,
    /// Text that has been pushed and not yet emitted.
    held: String,
}

impl ReplyParser {
    /// A parser for an output under [`compose`](crate::compose()) of this think block, these calls and this answer.
    pub fn new(thinking: Option<Thinking>, calls: Option<&Calls>, answer: Option<&Constraint>) -> Self {
        let after_thinking =
            thinking.iter().flat_map(|think| [" ", "\n", "\r", "\t"].into_iter().chain(think.open.as_deref()));
        let starts: Vec<&str> = after_thinking.chain(calls.map(|_| hermes::OPEN)).collect();
        let ambiguous =
            answer.filter(|answer| starts.iter().any(|start| answer.allows_prefix(start.as_bytes()))).cloned();
        let tools = calls.iter().flat_map(|calls| &calls.tools).map(|tool| tool.name.clone()).collect();
        let mut parser = Self {
            thinking,
            tools,
            constrained: answer.is_some(),
            ambiguous,
            state: State::Start,
            held: String::new(),
        };
        parser.state = match &parser.thinking {
            Some(Thinking { open: Some(_), .. }) => State::Start,
            Some(Thinking { open: None, .. }) => State::Gap { thinking: true },
            None => parser.answer_state(),
        };
        parser
    }

    /// Appends `text` to the output, and returns the deltas that are now certain.
    pub fn push(&mut self, text: &str) -> Vec<Delta> {
        self.held += text;
        let mut deltas = Vec::new();
        while self.ambiguous.is_none() && self.advance(&mut deltas) {}
        deltas
    }

    /// If the output so far ends in free text: how many of its last bytes may yet turn out to be a marker.
    pub(crate) fn undecided_in_free_text(&self) -> Option<usize> {
        match self.state {
            State::Start => Some(self.held.len()),
            State::Text => Some(partial_match(&self.held, hermes::OPEN)),
            _ => None,
        }
    }

    /// Ends the output, and returns the deltas that were held back.
    pub fn finish(&mut self) -> Vec<Delta> {
        if let Some(deltas) = self.ambiguous.take().and_then(|answer| self.split_by_checking(&answer)) {
            self.held.clear();
            return deltas;
        }
        let mut deltas = self.push("");
        let rest = std::mem::take(&mut self.held);
        match self.state {
            State::Reasoning => emit(&mut deltas, Delta::Reasoning, rest.trim_end()),
            State::Start | State::AnswerOrCall | State::Text => emit(&mut deltas, Delta::Content, &rest),
            _ => {}
        }
        deltas
    }

    /// Splits the whole output so that `answer` matches its content. A split with a think block is preferred.
    fn split_by_checking(&self, answer: &Constraint) -> Option<Vec<Delta>> {
        let block = self.thinking.as_ref().and_then(|think| {
            let inside =
                think.open.as_ref().map_or(Some(self.held.as_str()), |open| self.held.trim_start().strip_prefix(open));
            inside?.split_once(&think.close)
        });
        let with_block = block.into_iter().flat_map(|(thought, rest)| {
            let gap = rest.len() - rest.trim_ascii_start().len();
            (0..=gap.min(64)).rev().map(move |skipped| (thought.trim(), &rest[skipped..]))
        });
        let unopened = |think: &Thinking| think.open.as_ref().is_some_and(|open| !self.held.starts_with(open));
        let optional = self.thinking.as_ref().is_none_or(unopened);
        let mut readings = with_block.chain(optional.then_some(("", self.held.as_str())));
        let (thought, content) = readings.find(|(_, content)| answer.matches(content.as_bytes()))?;
        let mut deltas = Vec::new();
        emit(&mut deltas, Delta::Reasoning, thought);
        emit(&mut deltas, Delta::Content, content);
        Some(deltas)
    }

    fn answer_state(&self) -> State {
        match (self.tools.is_empty(), self.constrained) {
            (true, _) => State::Answer,
            (false, true) => State::AnswerOrCall,
            (false, false) => State::Text,
        }
    }

    /// Emits what the buffered text decides in the current state. Returns whether the state has changed.
    fn advance(&mut self, deltas: &mut Vec<Delta>) -> bool {
        let (held, think) = (self.held.as_str(), self.thinking.as_ref());
        let (used, next) = match self.state {
            State::Start => {
                let open = think.and_then(|think| think.open.as_deref()).unwrap_or_default();
                branch(held, open, State::Gap { thinking: true }, self.answer_state())
            }
            State::AnswerOrCall => branch(held, hermes::OPEN, State::Head, State::Answer),
            State::Gap { thinking } => {
                let rest = held.trim_ascii_start();
                let next = if thinking { State::Reasoning } else { self.answer_state() };
                (held.len() - rest.len(), (!rest.is_empty()).then_some(next))
            }
            State::Reasoning => {
                let close = think.map_or("", |think| &think.close);
                until(held, close, State::Gap { thinking: false }, |text| emit(deltas, Delta::Reasoning, text))
            }
            State::Text => until(held, hermes::OPEN, State::Head, |text| emit(deltas, Delta::Content, text)),
            State::Answer => {
                emit(deltas, Delta::Content, held);
                (held.len(), None)
            }
            State::Head => match self.tools.iter().find(|name| held.starts_with(&hermes::head(name))) {
                Some(name) => {
                    deltas.push(Delta::Call(name.clone()));
                    (hermes::head(name).len(), Some(State::Arguments { depth: 0, in_string: false, escaped: false }))
                }
                None => (0, None),
            },
            State::Arguments { mut depth, mut in_string, mut escaped } => {
                // A string among the arguments may hold the closing marker, so it is the call's own brace that ends
                // them.
                let end = held.bytes().position(|byte| {
                    match byte {
                        _ if escaped => escaped = false,
                        b'\\' => escaped = true,
                        b'"' => in_string = !in_string,
                        b'{' if !in_string => depth += 1,
                        b'}' if !in_string && depth == 0 => return true,
                        b'}' if !in_string => depth -= 1,
                        _ => {}
                    }
                    false
                });
                let used = end.unwrap_or(held.len());
                emit(deltas, Delta::Arguments, &held[..used]);
                self.state = State::Arguments { depth, in_string, escaped };
                (used, end.map(|_| State::Tail))
            }
            State::Tail => until(held, hermes::CLOSE, State::Gap { thinking: false }, |_| {}),
        };
        self.held.drain(..used);
        next.map(|next| self.state = next).is_some()
    }
}

fn emit(deltas: &mut Vec<Delta>, kind: fn(String) -> Delta, text: &str) {
    deltas.extend((!text.is_empty()).then(|| kind(text.to_owned())));
}

/// The bytes consumed and the next state, by whether `held` starts with `marker`. There is no next state while `held`
/// is too short to tell.
fn branch(held: &str, marker: &str, with: State, without: State) -> (usize, Option<State>) {
    match held.trim_ascii_start() {
        rest if rest.starts_with(marker) => (held.len() - rest.len() + marker.len(), Some(with)),
        rest if marker.starts_with(rest) => (0, None),
        _ => (0, Some(without)),
    }
}

/// Passes on the text before `marker`, less its trailing whitespace, and holds back what may yet be that whitespace or
/// the marker. Returns the bytes consumed, and the state `then` once the marker is found.
fn until(held: &str, marker: &str, then: State, pass: impl FnOnce(&str)) -> (usize, Option<State>) {
    let found = held.find(marker);
    let text = held[..found.unwrap_or_else(|| held.len() - partial_match(held, marker))].trim_end();
    pass(text);
    found.map_or((text.len(), None), |at| (at + marker.len(), Some(then)))
}

#[cfg(test)]
mod tests {
    use railmask_engine::{Source, Style};
    use railmask_protocol::Tool;

    use super::*;

    struct Case {
        open: Option<Option<&'static str>>,
        tools: bool,
        answer: Option<Source>,
    }

    const THINKS: Case = Case { open: Some(Some("<think>")), tools: false, answer: None };
    const CALLS: Case = Case { open: None, tools: true, answer: None };

    /// The reply is the same wherever the output is cut.
    #[track_caller]
    fn check(case: Case, output: &str, reasoning: &str, content: &str, calls: &[(&str, &str)]) {
        let thinking = case.open.map(|open| Thinking { open: open.map(Into::into), close: "</think>".into() });
        let tool = |name: &str| Tool { name: name.into(), parameters: "{}".into(), ..Tool::default() };
        let tools = Calls { tools: vec![tool("f"), tool("fg")], required: false, parallel: true };
        let answer = case.answer.map(|source| Constraint::compile(&source, &Style::default()).unwrap());
        let calls = calls.iter().map(|&(name, arguments)| (name.into(), arguments.into())).collect();
        let expected = Reply { reasoning: reasoning.into(), content: content.into(), calls };
        let characters: Vec<char> = output.chars().collect();
        for size in 1..=characters.len() {
            let mut parser = ReplyParser::new(thinking.clone(), case.tools.then_some(&tools), answer.as_ref());
            let mut deltas: Vec<_> =
                characters.chunks(size).flat_map(|chunk| parser.push(&String::from_iter(chunk))).collect();
            deltas.extend(parser.finish());
            let mut reply = Reply::default();
            deltas.iter().for_each(|delta| reply.add(delta));
            assert_eq!(reply, expected, "in chunks of {size}");
        }
    }

    #[test]
    fn a_think_block_is_reasoning_and_the_rest_is_content() {
        check(THINKS, "<think>\né <b>\n</think>\n\na </think> ", "é <b>", "a </think> ", &[]);
        check(Case { open: Some(None), ..THINKS }, "hm</think>a", "hm", "a", &[]);
        check(THINKS, "<think>cut </th", "cut </th", "", &[]);
    }

    #[test]
    fn without_a_think_block_all_is_content() {
        check(THINKS, " <thin air> <think>a</think>", "", " <thin air> <think>a</think>", &[]);
        check(THINKS, "<thi", "", "<thi", &[]);
    }

    #[test]
    fn calls_are_cut_out_of_text() {
        let tricky = r#"{"a": {"b": "}\"\\"}, "c": "}\n</tool_call>"}"#;
        let output = format!("Let me see. \n{}\n{}\n", hermes::write("fg", tricky), hermes::write("f", "{}"));
        check(CALLS, &output, "", "Let me see.", &[("fg", tricky), ("f", "{}")]);
        check(CALLS, "no call < here \n", "", "no call < here \n", &[]);
    }

    #[test]
    fn a_marker_inside_a_constrained_answer_is_content() {
        let object = || Case { answer: Some(Source::JsonObject), ..CALLS };
        check(object(), r#"{"a": "<tool_call>"}"#, "", r#"{"a": "<tool_call>"}"#, &[]);
        check(
            object(),
            &[hermes::write("f", "{}"), hermes::write("f", "{ }")].join("\n"),
            "",
            "",
            &[("f", "{}"), ("f", "{ }")],
        );
    }

    #[test]
    fn an_answer_keeps_the_whitespace_and_markers_that_its_constraint_asks_for() {
        let regex = |regex: &str| Case { answer: Some(Source::Regex(regex.into())), ..THINKS };
        check(regex(" [a-z]+"), "<think>hm</think>\n\n yes", "hm", " yes", &[]);
        check(regex(".+"), " <think>a</think>", "", " <think>a</think>", &[]);
        check(regex(".+"), "<think>cut", "cut", "", &[]);
    }
}
