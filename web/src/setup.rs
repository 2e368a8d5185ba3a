//! What the left half of the page holds: the request, and the tests of its constraint.

use railmask_engine::Source;
use railmask_protocol::site::Test;
use railmask_protocol::{Message, Prompt, Request};
use serde::{Deserialize, Serialize};

use crate::json::pretty_json;

const FIRST_TAG: &str = r#"{
  "type": "structural_tag",
  "format": {
    "type": "tag",
    "begin": "<answer>",
    "content": {"type": "json_schema", "json_schema": {"type": "integer"}},
    "end": "</answer>"
  }
}"#;

/// The user's inputs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    /// What a run would ask for.
    pub request: Request,
    /// What was last written under the other kinds of constraint, so that switching loses nothing.
    pub drafts: Vec<Source>,
    /// Texts that must match or fail.
    pub tests: Vec<Test>,
}

/// The kinds of constraint that the editor offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Schema,
    Regex,
    Grammar,
    Choice,
    StructuralTag,
    /// No constraint.
    Free,
}

impl Kind {
    /// The kind under which a constraint is edited.
    pub fn of(source: Option<&Source>) -> Self {
        match source {
            None => Self::Free,
            Some(Source::Regex(_)) => Self::Regex,
            Some(Source::Grammar(_)) => Self::Grammar,
            Some(Source::Choice(_)) => Self::Choice,
            Some(Source::StructuralTag(_)) => Self::StructuralTag,
            Some(_) => Self::Schema,
        }
    }

    /// The constraint that the editor's text stands for. A choice has an option on each line that is not blank.
    pub fn source(self, text: &str) -> Option<Source> {
        match self {
            Self::Schema => Some(Source::Schema(text.into())),
            Self::Regex => Some(Source::Regex(text.into())),
            Self::Grammar => Some(Source::Grammar(text.into())),
            Self::Choice => {
                Some(Source::Choice(text.lines().filter(|line| !line.trim().is_empty()).map(Into::into).collect()))
            }
            Self::StructuralTag => Some(Source::StructuralTag(text.into())),
            Self::Free => None,
        }
    }

    fn first_draft(self) -> Option<Source> {
        self.source(match self {
            Self::Schema => "{\n  \"type\": \"object\"\n}",
            Self::Regex => r"\d{4}-\d{2}-\d{2}",
            Self::Grammar => "root ::= term ([-+*/] term)*\nterm ::= [0-9]+ | \"(\" root \")\"",
            Self::StructuralTag => FIRST_TAG,
            Self::Choice | Self::Free => "yes\nno",
        })
    }
}

impl Setup {
    /// The kind of the constraint.
    pub fn kind(&self) -> Kind {
        Kind::of(self.request.constraint.as_ref())
    }

    /// Goes to another kind of constraint, and puts the present one by.
    pub fn switch(&mut self, kind: Kind) {
        self.drafts.extend(self.request.constraint.take());
        let draft = self.drafts.iter().rposition(|draft| Kind::of(Some(draft)) == kind);
        self.request.constraint = draft.map(|at| self.drafts.remove(at)).or_else(|| kind.first_draft());
    }

    /// Takes over a request from elsewhere.
    pub fn adopt(&mut self, mut request: Request) {
        // A trace says whether its prompt described the constraint. Where that was the default, it stays the default,
        // so that it follows a change to another kind of constraint or prompt.
        let recorded = request.settings.schema_in_prompt.take();
        request.settings.schema_in_prompt = recorded.filter(|&shown| shown != request.shows_constraint());
        self.switch(Kind::of(request.constraint.as_ref()));
        self.request = request;
    }
}

/// The parts of a request that have no control of their own, and are set.
pub fn parts_without_controls(request: &Request) -> Vec<&'static str> {
    let mut parts = vec![(!request.documents.is_empty(), "files that the schema refers to")];
    if let Prompt::Chat(chat) = &request.prompt {
        let has = |part: fn(&Message) -> bool| chat.messages.iter().any(part);
        parts.extend([
            (has(|message| !message.tool_calls.is_empty()), "earlier calls"),
            (has(|message| message.reasoning.is_some()), "earlier reasoning"),
            (has(|message| message.name.is_some()), "speakers' names"),
            (chat.allowed_tools.is_some(), "a list of allowed tools"),
            (chat.continue_final_message, "a last message to go on from"),
            (!chat.template_kwargs.is_empty(), "variables for the chat template"),
        ]);
    }
    parts.into_iter().filter_map(|(is_set, name)| is_set.then_some(name)).collect()
}

/// Lays out a schema or a tag that came on one line, as it does from an API client, so that it can be pointed into.
pub fn spread_out(request: &mut Request) {
    if let Some(Source::Schema(schema) | Source::StructuralTag(schema)) = &mut request.constraint
        && schema.trim_start().starts_with('{')
        && !schema.trim().contains('\n')
    {
        *schema = pretty_json(schema);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn switching_kinds_loses_no_text() {
        let mut setup = Setup::default();
        setup.request.constraint = Kind::Regex.source("a+");
        for kind in [Kind::Schema, Kind::Schema, Kind::Free, Kind::Choice, Kind::Regex] {
            setup.switch(kind);
            assert_eq!(setup.kind(), kind);
        }
        assert_eq!(setup.request.constraint, Kind::Regex.source("a+"));
        assert_eq!(setup.drafts.len(), 2);
    }
}
