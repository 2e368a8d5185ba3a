//! Outputs whose answer may itself begin like a think block or a call. They are divided once they are whole, by holding
//! each reading against its constraint.

use railmask_protocol::{Composition, Thinking};

use super::{Delta, Reply, ReplyParser, Setup, State, emit};
use crate::compose::head;
use crate::pattern::Match;

/// The most whitespace after a think block that is tried as no part of the answer.
const MAX_GAP: usize = 64;

impl Setup {
    pub(super) fn is_ambiguous(&self) -> bool {
        let Composition { thinking, wrapper, calls } = &self.composition;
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

    /// Whether the output is a valid call in JSON with no marker before it, as Llama's are. An answer that may be any
    /// object matches that too.
    fn is_bare_call(&self) -> bool {
        let is_bare =
            |calls: &&railmask_protocol::Calls| calls.format.trigger.is_none() && calls.format.markup.is_none();
        let Some(calls) = self.setup.composition.calls.as_ref().filter(is_bare) else { return false };
        let (mut parser, mut reply) = (self.clone(), Reply::default());
        parser.push("").iter().for_each(|delta| reply.add(delta));
        let is_valid = |(name, arguments): &(String, String)| {
            let tool = calls.tools.iter().find(|tool| tool.name == *name && tool.grammar.is_none());
            tool.and_then(|tool| self.setup.source(calls, tool)).is_some_and(|it| it.matches(arguments.as_bytes()))
        };
        matches!(parser.state, State::Tail | State::Over)
            && Match::pattern(&calls.format.end, "", &parser.held) == Match::Yes(parser.held.len())
            && reply.calls.iter().all(is_valid)
    }
}
