//! The think block and the tool calls that a runner puts around a request's own constraint, and how a model writes them.

use railmask_engine::Markup;
use serde::{Deserialize, Serialize};

use crate::{Tool, is_default};

/// The think block and the tool calls around the answer. A trace holds this so that a reader can rebuild the very
/// constraint that was enforced.
///
/// Wherever one of its texts has the name of a special token, that token may stand for it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Composition {
    /// The think block that may come first.
    #[serde(skip_serializing_if = "is_default")]
    pub thinking: Option<Thinking>,
    /// The markers that the model puts around its answer, such as those of gpt-oss's final channel.
    #[serde(skip_serializing_if = "is_default")]
    pub wrapper: Option<Wrapper>,
    /// The tool calls that may stand in for the answer.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Option<Calls>,
    /// What token healing puts between a raw prompt and the answer.
    #[serde(skip_serializing_if = "is_default")]
    pub lead_in: Option<LeadIn>,
}

/// The bytes that an output's tokens begin with, and that are no part of its text.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct LeadIn {
    /// The last token of the prompt, if that was taken off it for the output to write again.
    pub healed: String,
    /// Whether a space may follow. The answer then cannot begin with one.
    pub space: bool,
}

impl LeadIn {
    /// How many of the first bytes of `output` belong to the lead-in.
    pub fn length_in(&self, output: &[u8]) -> usize {
        let has_space = self.space && output.get(self.healed.len()) == Some(&b' ');
        output.len().min(self.healed.len() + usize::from(has_space))
    }
}

/// The markers of a think block.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Thinking {
    /// The marker that opens the block. `None` when the chat template has already opened it.
    pub open: Option<String>,
    /// The marker that closes the block.
    pub close: String,
}

/// The markers around a text. Either may be empty.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Wrapper {
    /// What stands before the text.
    pub open: String,
    /// What stands after it.
    pub close: String,
}

/// The tool calls that a reply may make.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Calls {
    /// The functions that may be called.
    pub tools: Vec<Tool>,
    /// Whether the reply is nothing but calls.
    pub required: bool,
    /// Whether a reply may hold more than one call.
    pub parallel: bool,
    /// How they are written.
    #[serde(default, skip_serializing_if = "is_default")]
    pub format: CallFormat,
}

/// How a model writes its calls: one of the `starts` and arguments, any number of times `next` and arguments, and then
/// the `end`. The default is the form of Hermes and Qwen3.
///
/// In those patterns `{name}` is the function's name, `{id}` an id of letters, digits, `_` and `-`, and `{index}` a
/// number. Whitespace before the first call may be left out.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct CallFormat {
    /// The ways to write what stands before the first call's arguments. The first is the chat template's.
    pub starts: Vec<String>,
    /// What stands between the arguments of two calls. `None` if a reply has at most one.
    pub next: Option<String>,
    /// What stands after the last call's arguments.
    pub end: String,
    /// The whitespace that the chat template writes between `end` and the end of the turn. A reply may leave it out.
    #[serde(default, skip_serializing_if = "is_default")]
    pub padding: String,
    /// The beginning of all `starts`, after which free text has to go on as a call. Without one, calls come only at the
    /// start of a reply, or after its `preamble`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub trigger: Option<String>,
    /// The markers around a text that comes before calls, for a model whose answers have a [`Wrapper`].
    #[serde(default, skip_serializing_if = "is_default")]
    pub preamble: Option<Wrapper>,
    /// How arguments are written. `None` is JSON.
    #[serde(default, skip_serializing_if = "is_default")]
    pub markup: Option<Markup>,
    /// Whether keys may come in any order, whatever the style says, because the chat template reorders them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub any_order: bool,
}

impl Default for CallFormat {
    fn default() -> Self {
        let (start, end) = ("<tool_call>\n{\"name\": \"{name}\", \"arguments\": ", "}\n</tool_call>");
        Self {
            starts: vec![start.into()],
            next: Some([end, "\n", start].concat()),
            end: end.into(),
            padding: String::new(),
            trigger: Some("<tool_call>".into()),
            preamble: None,
            markup: None,
            any_order: false,
        }
    }
}
