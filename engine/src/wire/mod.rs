//! What a runner and its clients exchange: the [`Trace`] of a generation, the websocket's messages, and the replies of
//! the routes that the playground uses.
//!
//! These types are defined once, here, so that the runner, the page and saved files cannot drift apart. Their JSON
//! is kept compatible. The Rust types are not part of the library's API: they are public, behind the cargo feature
//! `wire`, only because the runner and the page are other crates.
//!
//! Within a [`VERSION`], fields and kinds are only ever added, so a reader of a trace or a reply ignores the fields
//! that it does not know. A request is the opposite: an unknown field there could be a constraint, and is refused.

mod composition;
mod message;
mod request;
mod route;
mod trace;

pub use composition::{Calls, Composition, Thinking};
pub use message::{ClientMessage, Output, RunId, ServerMessage};
pub use request::{Chat, Message, Prompt, Request, Role, Sampling, Settings, Tool, ToolCall, ToolChoice};
pub use route::{
    HEALTH_PATH, Health, LINK_PREFIX, PROTOCOL, RECENT_PATH, RecentRequest, Status, VOCABULARY_PATH, WEBSOCKET_PATH,
    key_protocol,
};
pub use trace::{
    Bytes, Candidate, End, Fault, FaultKind, FinishReason, Header, ModelInfo, Odds, Step, StepKind, Timings, Token,
    Trace, TraceError,
};

/// The version of the trace format and of the websocket's messages.
pub const VERSION: u32 = 1;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
