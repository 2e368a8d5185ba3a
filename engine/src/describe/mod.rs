//! A constraint in a few words, for a model's prompt.
//!
//! A mask only takes tokens away: it never tells the model what a field means, or that it may be null. A schema's own
//! text would, but small models follow it poorly and it is long. So a schema becomes a list of its fields. The wording
//! was chosen by measuring; `docs/prompts.md` has the figures and the command that repeats them.

mod evidence;
mod outline;
mod summary;

use std::collections::BTreeMap;

use crate::Source;
use crate::util::context::CompileContext;
use crate::util::memory::Memory;
use evidence::Evidence;
use outline::{Detail, Outline};

/// From the fullest outline to the shortest that is still of use.
const DETAILS: [Detail; 6] = [
    Detail { depth: 16, values: usize::MAX, characters: usize::MAX },
    Detail { depth: 16, values: 12, characters: usize::MAX },
    Detail { depth: 16, values: 12, characters: 200 },
    Detail { depth: 3, values: 12, characters: 200 },
    Detail { depth: 2, values: 12, characters: 200 },
    Detail { depth: 1, values: 12, characters: 80 },
];

/// What to tell a model about its constraint. See [`Source::describe`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description {
    text: String,
    is_shortened: bool,
    /// For a schema: what a text has that holds it.
    evidence: Option<Evidence>,
}

impl Source {
    /// Says what an answer must be like, in at most `max_bytes`. For a schema that is a list of its fields with their
    /// descriptions and allowed values, from which long lists of values, long descriptions and the deepest fields
    /// are cut until it fits. `None` if nothing fits, or if the schema cannot be read. `documents` are those that its
    /// `$ref`s name.
    ///
    /// ```
    /// use railmask_engine::Source;
    ///
    /// let schema = r#"{"properties": {"score": {"enum": [1, 2, 3], "description": "Stars given"}}, "required": ["score"]}"#;
    /// let description = Source::Schema(schema.into()).describe(&Default::default(), 4096).unwrap();
    /// assert!(description.text().ends_with("\n- score (one of 1, 2, 3): Stars given"));
    /// ```
    pub fn describe(&self, documents: &BTreeMap<String, String>, max_bytes: usize) -> Option<Description> {
        self.describe_within(&CompileContext::lenient(Memory::shared()), documents, max_bytes)
    }

    /// [`Self::describe`], within a compiler's memory.
    pub(crate) fn describe_within(
        &self,
        cx: &CompileContext<'_>,
        documents: &BTreeMap<String, String>,
        max_bytes: usize,
    ) -> Option<Description> {
        let text = match self {
            Self::Schema(schema) => return describe_schema(cx, schema, documents, max_bytes),
            Self::JsonObject => "Answer with a JSON object.".to_owned(),
            Self::Regex(regex) => format!("Answer with text that matches this regular expression:\n{regex}"),
            Self::Grammar(grammar) => format!("Answer with text that matches this grammar:\n{grammar}"),
            Self::StructuralTag(tag) => format!("Answer with text that matches this structural tag:\n{tag}"),
            Self::Choice(options) => format!("Answer with exactly one of these:\n{}", options.join("\n")),
        };
        let description = Description { text, is_shortened: false, evidence: None };
        (description.text.len() <= max_bytes).then_some(description)
    }
}

fn describe_schema(
    cx: &CompileContext<'_>,
    schema: &str,
    documents: &BTreeMap<String, String>,
    max_bytes: usize,
) -> Option<Description> {
    let mut schemas = outline::read(cx, schema, documents)?;
    let outline = DETAILS.into_iter().find_map(|detail| Outline::of(&mut schemas, detail, max_bytes))?;
    let Outline { text, is_shortened, keys, quoted } = outline;
    Some(Description { text, is_shortened, evidence: Some(Evidence::new(schema, &keys, &quoted)) })
}

impl Description {
    /// The words for the model.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Whether parts of the schema were left out to make it fit.
    pub fn is_shortened(&self) -> bool {
        self.is_shortened
    }

    /// Whether `prompt` says all this already: in these words, or by holding the schema in any layout.
    pub fn is_in(&self, prompt: &str) -> bool {
        prompt.contains(&self.text) || self.evidence.as_ref().is_some_and(|evidence| evidence.is_in(prompt))
    }
}
