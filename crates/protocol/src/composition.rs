//! The think block and the tool calls that a runner puts around a request's own constraint.

use serde::{Deserialize, Serialize};

use crate::{Tool, is_default};

/// The think block and the tool calls around the answer. A trace holds this so that a reader can rebuild the very
/// constraint that was enforced.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Composition {
    /// The think block that may come first.
    #[serde(skip_serializing_if = "is_default")]
    pub thinking: Option<Thinking>,
    /// The tool calls that may stand in for the answer.
    #[serde(skip_serializing_if = "is_default")]
    pub calls: Option<Calls>,
}

/// The markers of a think block.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Thinking {
    /// The marker that opens the block. `None` when the chat template has already opened it.
    pub open: Option<String>,
    /// The marker that closes the block.
    pub close: String,
}

/// The tool calls that a reply may make. The crate `railmask-chat` knows how they are written.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Calls {
    /// The functions that may be called.
    pub tools: Vec<Tool>,
    /// Whether the reply is nothing but calls.
    pub required: bool,
    /// Whether a reply may hold more than one call.
    pub parallel: bool,
}
