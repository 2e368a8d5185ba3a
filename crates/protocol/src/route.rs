//! The routes that the playground uses, and their replies.
//!
//! Where the runner has a key, all but [`HEALTH_PATH`] need it: as `Authorization: Bearer KEY`, or on the websocket,
//! where a browser cannot set headers, as the subprotocol [`key_protocol`].

use serde::{Deserialize, Serialize};

use crate::{FinishReason, ModelInfo};

/// `GET`: a [`Health`]. The status is 503 while the model loads.
pub const HEALTH_PATH: &str = "/health";

/// `GET`: the header of the model's GGUF file, for [`Vocabulary::from_gguf`](railmask_engine::Vocabulary::from_gguf).
/// Its `ETag` is the vocabulary's hash.
pub const VOCABULARY_PATH: &str = "/vocabulary";

/// `GET`: a list of [`RecentRequest`]s, the newest first. The status is 403 where [`Health::lists_requests`] is false.
pub const RECENT_PATH: &str = "/requests";

/// The websocket.
pub const WEBSOCKET_PATH: &str = "/ws/v1";

/// The websocket's subprotocol. A client that offers [`key_protocol`] must offer this one too.
pub const PROTOCOL: &str = "railmask.v1";

/// The link on an API reply is the playground's address, then this, then the id that
/// [`ClientMessage::ReplayRecent`](crate::ClientMessage::ReplayRecent) takes.
pub const LINK_PREFIX: &str = "#request=";

/// The subprotocol that carries an API key: `railmask.key.` and the key's bytes in lower-case hexadecimal.
pub fn key_protocol(key: &str) -> String {
    let digits: String = key.bytes().map(|byte| format!("{byte:02x}")).collect();
    format!("railmask.key.{digits}")
}

/// The state of a runner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Health {
    /// Whether the runner takes requests.
    pub status: Status,
    /// The version of Railmask.
    pub version: String,
    /// The model, once it is loaded.
    pub model: Option<ModelInfo>,
    /// Whether the other routes need a key.
    pub key_required: bool,
    /// Whether [`RECENT_PATH`] lists anything. Links may work even where it does not.
    pub lists_requests: bool,
}

/// Whether a runner takes requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// The model is still loading.
    Loading,
    /// The model is loaded, and requests are served.
    Ok,
}

/// An output of the HTTP API that the runner still remembers.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecentRequest {
    /// The id in its link.
    pub id: String,
    /// When it arrived, in seconds since 1970.
    pub created: u64,
    /// The start of its last message, or of its raw prompt.
    pub prompt: String,
    /// The start of its output.
    pub output: String,
    /// The length of the output in tokens.
    pub tokens: u32,
    /// Whether it had a constraint or tools.
    pub constrained: bool,
    /// How it ended.
    pub finish_reason: FinishReason,
}
