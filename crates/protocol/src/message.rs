//! The websocket's messages: one JSON object in each text frame, its kind in `type`.
//!
//! A *run* is one generation on a connection, under a number that the client picks. Each message that makes a run is
//! answered by `started` (unless it is refused or cancelled first), then `step`s and `paused`s, and exactly one
//! `finished`.

use railmask_engine::{Style, TokenId};
use serde::{Deserialize, Serialize};

use crate::{End, Fault, Header, ModelInfo, Request, Step, is_default};

/// The client's number for a run. It must not be that of an unfinished run on the same connection.
pub type RunId = u32;

/// A message from the client to the runner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", deny_unknown_fields)]
pub enum ClientMessage {
    /// Starts a run.
    Start {
        /// The new run.
        run: RunId,
        /// What to generate.
        request: Box<Request>,
        /// Tokens that the output starts with. They are not sent back. With these a client can go on from any trace,
        /// or after it has lost its connection.
        #[serde(default, skip_serializing_if = "is_default")]
        prefix: Vec<TokenId>,
        /// A token to take next, as a step of the new run.
        #[serde(default, skip_serializing_if = "is_default")]
        token: Option<TokenId>,
        /// Pause before the first sampled token.
        #[serde(default, skip_serializing_if = "is_default")]
        paused: bool,
        /// Send [`Odds`](crate::Odds) with each step. On unless it is `false`.
        #[serde(default = "on")]
        trace: bool,
    },
    /// Makes a run that shares its request and its first `at` steps with another, which is left as it is.
    Fork {
        /// The new run.
        run: RunId,
        /// The run to fork, finished or not.
        from: RunId,
        /// The index of the first step that may differ.
        at: u32,
        /// The token to take there.
        #[serde(default, skip_serializing_if = "is_default")]
        token: Option<TokenId>,
        /// Pause before the first sampled token.
        #[serde(default, skip_serializing_if = "is_default")]
        paused: bool,
    },
    /// Makes a run that feeds a given output through the model and the guide, and so recomputes its trace.
    Replay {
        /// The new run.
        run: RunId,
        /// What was asked.
        request: Box<Request>,
        /// What was answered.
        output: Output,
    },
    /// Like `Replay`, for a request that was sent to any OpenAI-compatible server.
    ReplayHttp {
        /// The new run.
        run: RunId,
        /// The text of the body that was sent to `/v1/chat/completions` or `/v1/completions`.
        body: String,
        /// The output, or the text of the whole reply.
        output: String,
    },
    /// Like `Replay`, for one of this runner's recent requests.
    ReplayRecent {
        /// The new run.
        run: RunId,
        /// The id in the request's link.
        id: String,
    },
    /// Pauses a run, which gives up its slot.
    Pause {
        /// The run.
        run: RunId,
    },
    /// Lets a paused run go on.
    Resume {
        /// The run.
        run: RunId,
    },
    /// Lets a paused run take one step.
    Step {
        /// The run.
        run: RunId,
    },
    /// Makes a paused run take one step with this token.
    Force {
        /// The run.
        run: RunId,
        /// The token. If it is not allowed, the answer is `error` and the run stays as it was.
        token: TokenId,
    },
    /// Ends a run.
    Cancel {
        /// The run.
        run: RunId,
    },
}

fn on() -> bool {
    true
}

/// An output to replay.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Output {
    /// Text, which the model's tokenizer splits.
    Text(String),
    /// Token ids, used unchanged.
    Tokens(Vec<TokenId>),
}

/// What a runner's flags add to a request, so that a client can make the same request in another way.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// The flags with which `railmask generate` runs the same model in the same way, each with its value.
    pub flags: Vec<(String, String)>,
    /// The style of an HTTP request that names none.
    pub style: Style,
    /// The `schema_in_prompt` of an HTTP request that leaves it out.
    pub schema_in_prompt: Option<bool>,
}

/// A message from the runner to the client.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", try_from = "ServerFields")]
pub enum ServerMessage {
    /// The first message on a connection.
    Hello {
        /// [`VERSION`](crate::VERSION).
        version: u32,
        /// The model.
        model: ModelInfo,
        /// How the runner was started.
        launch: Launch,
    },
    /// A run was accepted.
    Started {
        /// The run.
        run: RunId,
        /// The header of its trace.
        header: Box<Header>,
    },
    /// A run took a token.
    Step {
        /// The run.
        run: RunId,
        /// The step's index in the output, from 0; a prefix counts.
        index: u32,
        /// The step.
        step: Step,
        /// The text that it adds. An unfinished character is held back until the step that finishes it.
        text: String,
    },
    /// A run has paused and holds no slot.
    Paused {
        /// The run.
        run: RunId,
        /// The index of its next step.
        at: u32,
    },
    /// A run has ended, or was refused.
    Finished {
        /// The run.
        run: RunId,
        /// How the run ended.
        end: End,
    },
    /// A message was refused and had no effect.
    Error {
        /// The run that it named, if that could be read.
        run: Option<RunId>,
        /// Why the message was refused.
        fault: Fault,
    },
}

/// The fields of all kinds of [`ServerMessage`]. A derived reader would first buffer each message to find its `type`,
/// which costs time at every step and compiles the readers of all these types a second time into the playground.
#[derive(Deserialize)]
struct ServerFields {
    #[serde(rename = "type")]
    kind: String,
    version: Option<u32>,
    model: Option<ModelInfo>,
    #[serde(default)]
    launch: Launch,
    run: Option<RunId>,
    header: Option<Box<Header>>,
    index: Option<u32>,
    step: Option<Step>,
    text: Option<String>,
    at: Option<u32>,
    end: Option<End>,
    fault: Option<Fault>,
}

impl TryFrom<ServerFields> for ServerMessage {
    type Error = String;

    fn try_from(fields: ServerFields) -> Result<Self, String> {
        fn required<T>(value: Option<T>, name: &str) -> Result<T, String> {
            value.ok_or_else(|| format!("missing field `{name}`"))
        }
        let ServerFields { kind, version, model, launch, run, header, index, step, text, at, end, fault } = fields;
        Ok(match kind.as_str() {
            "hello" => Self::Hello { version: required(version, "version")?, model: required(model, "model")?, launch },
            "started" => Self::Started { run: required(run, "run")?, header: required(header, "header")? },
            "step" => Self::Step {
                run: required(run, "run")?,
                index: required(index, "index")?,
                step: required(step, "step")?,
                text: required(text, "text")?,
            },
            "paused" => Self::Paused { run: required(run, "run")?, at: required(at, "at")? },
            "finished" => Self::Finished { run: required(run, "run")?, end: required(end, "end")? },
            "error" => Self::Error { run, fault: required(fault, "fault")? },
            _ => return Err(format!("unknown type of message `{kind}`")),
        })
    }
}
