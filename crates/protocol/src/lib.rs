//! What a runner and its clients exchange: the [`Trace`] of a generation, the websocket's messages, and the replies of
//! the routes that the playground uses.
//!
//! These types are defined once, here, so that the runner, the page and saved files cannot drift apart. Their JSON
//! is kept compatible; the Rust types may change in any release. The module [`site`] holds the files of an exported
//! playground: lessons and the catalogue.
//!
//! Within a [`VERSION`], fields and kinds are only ever added, so a reader of a trace or a reply ignores the fields
//! that it does not know. A request is the opposite: an unknown field there could be a constraint, and is refused.

mod composition;
mod message;
mod report;
mod request;
mod route;
pub mod site;
mod trace;

pub use composition::{CallFormat, Calls, Composition, LeadIn, Thinking, Wrapper};
pub use message::{ClientMessage, Launch, Output, RunId, ServerMessage};
pub use report::{ReplyFinding, Report};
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
