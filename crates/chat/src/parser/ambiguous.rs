//! Outputs whose answer may itself begin like a think block or a call, or in which a custom tool's input may hold the end
//! of its call. They are divided once they are whole, by holding each reading against its constraint.

use railmask_protocol::{Calls, Composition, Thinking, Tool};
use serde_json::Value;

use super::arguments::JsonValue;
use super::{Delta, Reply, ReplyParser, Setup, State, emit};
use crate::compose::{arguments_spec, has_raw_input, head};
use crate::pattern::{self, Match};

/// The most whitespace after a think block that is tried as no part of the answer.
const MAX_GAP: usize = 64;

impl Setup {
    /// Whether the `arguments` that were read for a call to the tool `name` are whole and satisfy it.
    fn is_valid(&self, calls: &Calls, name: &str, arguments: &str) -> bool {
        let Some(tool) = calls.tools.iter().find(|tool| tool.name == name) else { return false };
        let matches = |text: &str| {
            let source = self.compiled(arguments_spec(tool, &calls.format, &self.style));
            source.is_some_and(|source| source.matches(text.as_bytes()))
        };
        if tool.grammar.is_none() {
            // A markup is checked as it is read, and its JSON is closed only if it is valid.
            return if calls.format.markup.is_some() { JsonValue::is_whole(arguments) } else { matches(arguments) };
        }
        let arguments: Value = serde_json::from_str(arguments).unwrap_or_default();
        let input = arguments.as_object().filter(|it| it.len() == 1).and_then(|it| it.get(Tool::INPUT)?.as_str());
        let is_raw = has_raw_input(tool, &calls.format);
        input.is_some_and(|input| if is_raw { matches(input) } else { matches(&pattern::escaped(input)) })
    }

    pub(super) fn is_ambiguous(&self) -> bool {
        let Composition { thinking, wrapper, calls, .. } = &self.composition;
        let Some(answer) = self.answer.as_ref().filter(|_| wrapper.is_none()) else { return false };
        let can_start_with = |start: &str| answer.allows_prefix(start.as_bytes());
        let like_thinking = thinking
            .as_ref()
            .is_some_and(|think| [" ", "\n", "\r", "\t"].into_iter().chain(think.open.as_deref()).any(can_start_with));
        like_thinking
            || calls.as_ref().is_some_and(|calls| match &calls.format.trigger {
                Some(trigger) => can_start_with(trigger),
                None => calls
                    .format
                    .starts
                    .iter()
                    .any(|start| calls.tools.iter().any(|tool| can_start_with(&head(start.trim_start(), tool)))),
            })
    }
}

impl ReplyParser {
    /// Divides the whole output so that the answer's constraint matches its content. A division with a think block is
    /// preferred. `None` if there is none, or the output is better read as calls.
    pub(super) fn split_by_checking(&self) -> Option<Vec<Delta>> {
        let (thinking, answer) = (self.setup.composition.thinking.as_ref(), self.setup.answer.as_ref()?);
        if self.is_bare_call() {
            return None;
        }
        let block = thinking.and_then(|think| {
            let inside =
                think.open.as_ref().map_or(Some(self.held.as_str()), |open| self.held.trim_start().strip_prefix(open));
            inside?.split_once(&think.close)
        });
        let with_block = block.into_iter().flat_map(|(thought, rest)| {
            let gap = rest.len() - rest.trim_ascii_start().len();
            (0..=gap.min(MAX_GAP)).rev().map(move |skipped| (thought.trim(), &rest[skipped..]))
        });
        let start = self.held.trim_start_matches(['\r', '\n']);
        let optional =
            thinking.is_none_or(|Thinking { open, .. }| open.as_ref().is_some_and(|it| !start.starts_with(it)));
        let mut readings = with_block.chain(optional.then_some(("", self.held.as_str())));
        let (thought, content) = readings.find(|(_, content)| answer.matches(content.as_bytes()))?;
        let mut deltas = Vec::new();
        emit(&mut deltas, Delta::Reasoning, thought);
        emit(&mut deltas, Delta::Content, content);
        Some(deltas)
    }

    /// Divides what follows a custom tool's raw input. It is calls if they are all whole and valid, and else content.
    pub(super) fn split_after_raw_input(&self) -> Vec<Delta> {
        let Some(calls) = &self.setup.composition.calls else { return Vec::new() };
        let (mut parser, mut deltas, mut reply) = (self.clone(), Vec::new(), Reply::default());
        while matches!(parser.state, State::AfterRawInput) {
            parser.state = State::Tail;
            deltas.extend(parser.push(""));
        }
        let end = |text: &str| Match::pattern(&calls.format.end, "", text);
        let is_whole = match parser.state {
            State::Tail | State::Over => end(&parser.held) == Match::Yes(parser.held.len()),
            State::Head | State::Arguments(_) => false,
            _ => true,
        };
        deltas.extend(parser.finish());
        deltas.iter().for_each(|delta| reply.add(delta));
        let is_valid =
            |(name, arguments): &(String, String)| calls.parallel && self.setup.is_valid(calls, name, arguments);
        if !(is_whole && reply.calls.iter().all(is_valid)) {
            deltas.clear();
            match end(&self.held) {
                Match::Yes(length) => emit(&mut deltas, Delta::Content, &self.held[length..]),
                Match::Undecided => {}
                Match::No => emit(&mut deltas, Delta::Content, &self.held),
            }
        }
        deltas
    }

    /// Whether the output is a valid call in JSON with no marker before it, as Llama's are. An answer that may be any
    /// object matches that too.
    fn is_bare_call(&self) -> bool {
        let is_bare = |calls: &&Calls| calls.format.trigger.is_none() && calls.format.markup.is_none();
        let Some(calls) = self.setup.composition.calls.as_ref().filter(is_bare) else { return false };
        let (mut parser, mut reply) = (self.clone(), Reply::default());
        parser.push("").iter().for_each(|delta| reply.add(delta));
        let is_valid = |(name, arguments): &(String, String)| self.setup.is_valid(calls, name, arguments);
        matches!(parser.state, State::Tail | State::Over)
            && Match::pattern(&calls.format.end, "", &parser.held) == Match::Yes(parser.held.len())
            && reply.calls.iter().all(is_valid)
    }
}
