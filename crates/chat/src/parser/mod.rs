//! Parses an output, as it streams, into reasoning, content and tool calls.
//!
//! The guide has already made sure that the output has this form; here the markers are only found again. Replies that
//! are not streamed are put together from the same deltas, so the two cannot disagree. `arguments` reads those of one
//! call, and `ambiguous` has the outputs that cannot be divided before they are whole.

mod ambiguous;
mod arguments;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use railmask_engine::{Constraint, ConstraintSpec, Style};
use railmask_protocol::{Calls, Composition, Thinking, Tool};

use crate::compose::{arguments_spec, has_raw_input, schema_spec};
use crate::partial_match;
use crate::pattern::{self, Match};
use arguments::Arguments;

/// An increment of a reply, like a `delta` of OpenAI's streaming API.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delta {
    /// More text of the think block.
    Reasoning(String),
    /// More text of the answer.
    Content(String),
    /// The start of a call to the function of this name.
    Call(String),
    /// More arguments of the latest call, as JSON however the model writes them.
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

#[derive(Clone)]
enum State {
    /// A think block may open.
    Start,
    /// In whitespace that belongs to a marker; then in reasoning, or else in the reply.
    Gap {
        thinking: bool,
    },
    Reasoning,
    /// What comes first tells whether the reply is an answer, a preamble or calls.
    Opening,
    /// Just after the marker that opens the answer or a preamble.
    Opened {
        is_preamble: bool,
    },
    /// In content that runs to the end.
    Answer,
    /// In content that a call may interrupt.
    Text,
    /// Before the arguments of a call that no other runs into.
    Head,
    Arguments(Box<Arguments>),
    /// After the arguments of a call.
    Tail,
    /// After the raw input of a custom tool, where the guide may have taken what follows for more input. That is held
    /// back, and checked once it is whole.
    AfterRawInput,
    /// After the arguments of the last call.
    Over,
}

/// A streaming parser for one output. A clone of a new one serves another output of the same request.
#[derive(Clone)]
pub struct ReplyParser {
    setup: Arc<Setup>,
    /// Whether the answer can itself start with whitespace or a marker. Only the whole output then shows where the
    /// answer starts, so nothing is emitted before `finish`.
    is_ambiguous: bool,
    state: State,
    /// Text that has been pushed and not yet emitted.
    held: String,
    /// Reasoning from before the output, until it has been emitted.
    earlier: String,
}

/// What an output is held to.
struct Setup {
    composition: Composition,
    answer: Option<Constraint>,
    style: Style,
    compiled: Vec<Constraint>,
}

impl ReplyParser {
    /// A parser for an output under [`compose`](crate::compose()) of this composition, answer and style.
    ///
    /// Arguments that are not JSON are read with their tool's schema. It is looked for among the `compiled` sources of
    /// the whole constraint, and otherwise compiled when the tool is called.
    pub fn new(
        composition: Composition,
        answer: Option<&Constraint>,
        style: &Style,
        compiled: Vec<Constraint>,
    ) -> Self {
        let state = match &composition.thinking {
            Some(Thinking { open: Some(_), .. }) => State::Start,
            Some(Thinking { open: None, .. }) => State::Gap { thinking: true },
            None => State::Opening,
        };
        let setup = Setup { composition, answer: answer.cloned(), style: style.clone(), compiled };
        Self {
            is_ambiguous: setup.is_ambiguous(),
            setup: Arc::new(setup),
            state,
            held: String::new(),
            earlier: String::new(),
        }
    }

    /// Begins the reply with reasoning that the model wrote before this output.
    #[must_use]
    pub fn after_reasoning(self, text: &str) -> Self {
        let thinks_on = self.setup.composition.thinking.is_some() && !text.is_empty();
        Self { earlier: [text, if thinks_on { "\n\n" } else { "" }].concat(), ..self }
    }

    /// Appends `text` to the output, and returns the deltas that are now certain.
    pub fn push(&mut self, text: &str) -> Vec<Delta> {
        self.held += text;
        let (mut deltas, mut done) = (Vec::new(), 0);
        emit(&mut deltas, Delta::Reasoning, &std::mem::take(&mut self.earlier));
        while !self.is_ambiguous {
            let (used, next) = self.setup.advance(&mut self.state, &self.held[done..], &mut deltas);
            done += used;
            let Some(next) = next else { break };
            self.state = next;
        }
        self.held.drain(..done);
        deltas
    }

    /// If the output so far ends in free text: how many of its last bytes may yet turn out to be a marker.
    pub(crate) fn undecided_in_free_text(&self) -> Option<usize> {
        match self.state {
            State::Start | State::Opening => Some(self.held.len()),
            State::Text => Some(partial_match(&self.held, self.setup.end_of_text())),
            State::Answer if self.setup.answer.is_none() => Some(self.held.len()),
            _ => None,
        }
    }

    /// Ends the output, and returns the deltas that were held back.
    pub fn finish(&mut self) -> Vec<Delta> {
        if let Some(deltas) = std::mem::take(&mut self.is_ambiguous).then(|| self.split_by_checking()).flatten() {
            self.held.clear();
            return deltas;
        }
        let mut deltas = self.push("");
        if matches!(self.state, State::AfterRawInput) {
            deltas.extend(self.split_after_raw_input());
        }
        let rest = std::mem::take(&mut self.held);
        match &self.state {
            State::Reasoning => emit(&mut deltas, Delta::Reasoning, rest.trim_end()),
            // Where every answer has a marker before it, this is the start of one that was cut.
            State::Start | State::Opening
                if self.setup.composition.wrapper.as_ref().is_some_and(|it| !it.open.is_empty()) => {}
            State::Start | State::Opening | State::Text => emit(&mut deltas, Delta::Content, &rest),
            State::Answer if rest != self.setup.end_of_answer() => emit(&mut deltas, Delta::Content, &rest),
            _ => {}
        }
        deltas
    }
}

/// The bytes that a state has used, and the state that follows if it is over.
type Progress = (usize, Option<State>);

impl Setup {
    /// Emits what the text `held` decides in `state`.
    fn advance(&self, state: &mut State, held: &str, deltas: &mut Vec<Delta>) -> Progress {
        let (think, calls) = (self.composition.thinking.as_ref(), self.composition.calls.as_ref());
        let rest = held.trim_ascii_start();
        let gap = held.len() - rest.len();
        match state {
            State::Start => match Match::fixed(think.and_then(|think| think.open.as_deref()).unwrap_or_default(), rest)
            {
                Match::Yes(length) => (gap + length, Some(State::Gap { thinking: true })),
                Match::Undecided => (0, None),
                Match::No => (0, Some(State::Opening)),
            },
            State::Gap { thinking } => {
                (gap, (!rest.is_empty()).then_some(if *thinking { State::Reasoning } else { State::Opening }))
            }
            State::Reasoning => {
                let close = think.map_or("", |think| &think.close);
                let (used, found) = until(held, close, |text| emit(deltas, Delta::Reasoning, text));
                found.map_or((used, None), |at| (at + close.len(), Some(State::Gap { thinking: false })))
            }
            State::Opening => self.opening(held, gap),
            State::Opened { is_preamble } => {
                (0, (!held.is_empty()).then_some(if *is_preamble { State::Text } else { State::Answer }))
            }
            State::Answer => {
                let used = held.len() - possible_end(held, self.end_of_answer());
                emit(deltas, Delta::Content, &held[..used]);
                (used, None)
            }
            State::Text => {
                let marker = self.end_of_text();
                let (used, found) = until(held, marker, |text| emit(deltas, Delta::Content, text));
                // A trigger is a part of the call, and the end of a preamble is not.
                let skipped = if self.composition.wrapper.is_some() { marker.len() } else { 0 };
                found.map_or((used, None), |at| (at + skipped, Some(State::Head)))
            }
            State::Head => match calls.map(|calls| (calls, first_call(calls, rest))) {
                Some((calls, Ok((length, tool)))) => (gap + length, Some(self.start_call(calls, tool, deltas))),
                Some((_, Err(Match::Undecided))) => (0, None),
                _ => (0, Some(State::Over)),
            },
            State::Arguments(arguments) => {
                let mut json = String::new();
                let (used, is_over) = arguments.read(held, &mut json);
                emit(deltas, Delta::Arguments, &json);
                let next = if is_over && arguments.may_go_on() { State::AfterRawInput } else { State::Tail };
                (used, is_over.then_some(next))
            }
            State::Tail => calls.map_or((0, None), |calls| self.tail(calls, held, deltas)),
            State::AfterRawInput | State::Over => (0, None),
        }
    }

    /// Decides what kind of reply begins with `held`, of which `gap` bytes are whitespace.
    fn opening(&self, held: &str, gap: usize) -> Progress {
        let (Composition { wrapper, calls, .. }, rest) = (&self.composition, &held[gap..]);
        let is_free = self.answer.is_none();
        let trigger = calls.as_ref().and_then(|calls| calls.format.trigger.as_deref());
        if is_free && wrapper.is_none() && trigger.is_some() {
            return (0, Some(State::Text));
        }
        let call = match (calls, trigger) {
            (None, _) => Match::No,
            (_, Some(trigger)) => Match::fixed(trigger, rest),
            (Some(calls), None) => first_call(calls, rest).map_or_else(|other| other, |call| Match::Yes(call.0)),
        };
        let preamble = calls.as_ref().and_then(|calls| calls.format.preamble.as_ref());
        let [preamble, answer] = [preamble.filter(|_| is_free && wrapper.is_some()), wrapper.as_ref()].map(|markers| {
            markers.filter(|it| !it.open.is_empty()).map_or(Match::No, |it| Match::fixed(&it.open, rest))
        });
        match (preamble, answer, call) {
            (Match::Yes(length), ..) => (gap + length, Some(State::Opened { is_preamble: true })),
            (_, Match::Yes(length), _) => (gap + length, Some(State::Opened { is_preamble: false })),
            (.., Match::Yes(_)) => (0, Some(State::Head)),
            (Match::No, Match::No, Match::No) => (0, Some(State::Answer)),
            _ => (0, None),
        }
    }

    /// Reads what follows a call's arguments: the next call, or the end of this one.
    fn tail(&self, calls: &Calls, held: &str, deltas: &mut Vec<Delta>) -> Progress {
        if pattern::has_separate_calls(&calls.format) {
            return match Match::pattern(&calls.format.end, "", held) {
                Match::Yes(length) => (length, Some(State::Gap { thinking: false })),
                Match::Undecided => (0, None),
                Match::No => (0, Some(State::Over)),
            };
        }
        match find_call(calls, &mut calls.format.next.iter().map(String::as_str), held) {
            Ok((length, tool)) => (length, Some(self.start_call(calls, tool, deltas))),
            Err(Match::Undecided) => (0, None),
            Err(_) => (0, Some(State::Over)),
        }
    }

    fn start_call(&self, calls: &Calls, tool: &Tool, deltas: &mut Vec<Delta>) -> State {
        deltas.push(Delta::Call(tool.name.clone()));
        let arguments = Arguments::new(tool, &calls.format, &|| self.source(calls, tool));
        arguments.map_or(State::Over, |arguments| State::Arguments(Box::new(arguments)))
    }

    /// The constraint of a tool's schema as the format writes it, or of its grammar if it has raw input.
    fn source(&self, calls: &Calls, tool: &Tool) -> Option<Constraint> {
        let spec_of = if has_raw_input(tool, &calls.format) { arguments_spec } else { schema_spec };
        self.compiled(spec_of(tool, &calls.format, &self.style))
    }

    fn compiled(&self, spec: ConstraintSpec) -> Option<Constraint> {
        let known = self.compiled.iter().find(|source| source.spec() == spec).cloned();
        known.or_else(|| railmask_engine::Compiler::shared().compile(&spec).ok())
    }

    /// The marker after which free text goes on as calls.
    fn end_of_text(&self) -> &str {
        let format = self.composition.calls.as_ref().map(|calls| &calls.format);
        let marker = match self.composition.wrapper {
            Some(_) => format.and_then(|format| Some(&format.preamble.as_ref()?.close)),
            None => format.and_then(|format| format.trigger.as_ref()),
        };
        marker.map_or("", String::as_str)
    }

    fn end_of_answer(&self) -> &str {
        self.composition.wrapper.as_ref().map_or("", |wrapper| &wrapper.close)
    }
}

/// [`find_call`] for the first call of a reply.
fn first_call<'a>(calls: &'a Calls, text: &str) -> Result<(usize, &'a Tool), Match> {
    find_call(calls, &mut calls.format.starts.iter().map(|start| start.trim_start()), text)
}

/// The bytes of `text` before the arguments of a call that starts it under one of the `patterns`, and the call's tool.
/// Of two names that both fit, it is the longer.
fn find_call<'a>(
    calls: &'a Calls,
    patterns: &mut dyn Iterator<Item = &str>,
    text: &str,
) -> Result<(usize, &'a Tool), Match> {
    let mut found = Err(Match::No);
    for pattern in patterns {
        match Match::fixed(pattern::fixed_start(pattern), text) {
            Match::Yes(_) => {}
            Match::Undecided => return Err(Match::Undecided),
            Match::No => continue,
        }
        for tool in &calls.tools {
            match Match::pattern(pattern, &pattern::spelt(pattern, &tool.name), text) {
                Match::Yes(length) if length > found.map_or(0, |known: (usize, _)| known.0) => {
                    found = Ok((length, tool))
                }
                Match::Undecided => return Err(Match::Undecided),
                _ => {}
            }
        }
    }
    found
}

fn emit(deltas: &mut Vec<Delta>, kind: fn(String) -> Delta, text: &str) {
    deltas.extend((!text.is_empty()).then(|| kind(text.to_owned())));
}

/// The length of the longest suffix of `text` that is `marker` or its start.
fn possible_end(text: &str, marker: &str) -> usize {
    if text.ends_with(marker) { marker.len() } else { partial_match(text, marker) }
}

/// Passes on the text before `marker`, less its trailing whitespace, and holds back what may yet be that whitespace or
/// the marker. Returns the bytes passed on, and where the marker is once it is found.
fn until(held: &str, marker: &str, pass: impl FnOnce(&str)) -> (usize, Option<usize>) {
    let found = held.find(marker);
    let text = held[..found.unwrap_or_else(|| held.len() - partial_match(held, marker))].trim_end();
    pass(text);
    (text.len(), found)
}
